//! Classifies each estimate: interior, on a bound, at a limit, on the support boundary, at a kink,
//! or nonregular.

use std::ops::RangeInclusive;

use super::fitter::Fitter;
use super::restrictions::Restrictions;
use super::results::Position;
use super::warning::Warning;

use crate::expr::ParameterIndex;
use crate::model::ConstraintKind;
use crate::optimize::{Maximum, VariableStatus};

/// Near a parameter-dependent support bound, a density is proportional to a power of the distance.
/// Below exponent 1 the bound's estimate is not asymptotically normal. At 1 it is, but the expected
/// information is infinite.
const UNIT_EXPONENT_RANGE: RangeInclusive<f64> = 0.999..=1.001;

impl Fitter<'_> {
    /// The parameters of support bounds at which the density is so steep that their estimates are
    /// not asymptotically normal.
    pub fn find_nonregular_parameters(&self, point: &[f64]) -> Vec<usize> {
        self.filter_boundary_parameters(point, |exponent| exponent < *UNIT_EXPONENT_RANGE.start())
    }

    /// The parameters whose expected information is infinite.
    pub fn find_infinite_information(&self, point: &[f64]) -> Vec<usize> {
        self.filter_boundary_parameters(point, |exponent| exponent <= *UNIT_EXPONENT_RANGE.end())
    }

    fn filter_boundary_parameters(
        &self,
        point: &[f64],
        predicate: impl Fn(f64) -> bool,
    ) -> Vec<usize> {
        let boundaries = self.compiled.boundary_exponents();
        if boundaries.parameters.is_empty() {
            return Vec::new();
        }
        // A row exactly on the bound gives no exponent, so several rows are evaluated.
        let exponents: Vec<Vec<f64>> = (0..self.data.row_count.min(3))
            .map(|row| self.data.evaluate_row(&boundaries.exponents, point, row))
            .collect();
        let steep = boundaries
            .parameters
            .iter()
            .enumerate()
            .filter(|(bound, _)| exponents.iter().any(|row| predicate(row[*bound])));
        steep
            .flat_map(|(_, parameters)| parameters)
            .flat_map(|&parameter| self.data.layout.ranges[parameter].clone())
            .collect()
    }

    pub fn classify_estimates(
        &self,
        restrictions: &Restrictions,
        maximum: &Maximum,
    ) -> Vec<Position> {
        let (iterate, layout) = (&maximum.iterate, &self.data.layout);
        let mut positions: Vec<Position> = (iterate.statuses.iter().enumerate())
            .map(|(index, status)| match status {
                _ if restrictions.is_fixed(ParameterIndex(index)) => Position::Fixed,
                Some(VariableStatus::AtBound) => Position::Boundary,
                Some(VariableStatus::Discrete) => Position::Discrete,
                _ => Position::Interior,
            })
            .collect();
        self.list_undefined_correlations(restrictions, &iterate.point)
            .into_iter()
            .for_each(|index| positions[index] = Position::Fixed);
        let mut mark = |index: usize, position| {
            if positions[index] == Position::Interior {
                positions[index] = position;
            }
        };
        for &(index, sign) in &maximum.limits {
            mark(
                index,
                if self.variables()[index].get_bound(sign).inclusive {
                    Position::Boundary
                } else {
                    Position::Limit
                },
            );
        }
        let mut active = iterate.active.clone();
        active.sort_by_key(|constraint| constraint.group);
        for constraint in active {
            let position = match self
                .model
                .row
                .constraints
                .get(constraint.group)
                .map(|inequality| inequality.kind)
            {
                Some(ConstraintKind::Support) => Position::Edge,
                Some(ConstraintKind::InclusiveBound) => Position::Boundary,
                Some(ConstraintKind::ExclusiveBound) => Position::Limit,
                None => Position::Kink,
            };
            let gradient = layout.gradient_to_original_basis(
                self.likelihood
                    .constraints()
                    .differentiate_constraint(constraint, &iterate.point)
                    .gradient
                    .as_slice(),
            );
            let effect = |index: usize| {
                (gradient[index]
                    * layout.get_scale(ParameterIndex(index))
                    * self.variables()[index].compute_transform_derivatives(iterate.point[index]).0)
                    .abs()
            };
            let largest = (0..gradient.len()).map(effect).fold(0.0, f64::max);
            (0..gradient.len())
                .filter(|&index| effect(index) > 1e-10 * largest)
                .for_each(|index| mark(index, position));
        }
        maximum.superefficient.iter().for_each(|&index| mark(index, Position::Edge));
        self.find_nonregular_parameters(&iterate.point)
            .into_iter()
            .for_each(|index| mark(index, Position::Nonregular));
        for plateau in &maximum.plateaus {
            self.find_plateau_parameters(&plateau.endpoints)
                .into_iter()
                .for_each(|(index, _)| mark(index, Position::Kink));
        }
        positions
    }

    /// The original parameters that differ between the endpoints of a plateau.
    fn find_plateau_parameters(&self, [from, to]: &[Vec<f64>; 2]) -> Vec<(usize, f64)> {
        let displacement = |index: usize| {
            (to[index] - from[index])
                / self.variables()[index].compute_transform_derivatives(from[index]).0
        };
        let longest = (0..from.len()).map(|index| displacement(index).abs()).fold(0.0, f64::max);
        let change = |index: usize| {
            if displacement(index).abs() > 1e-4 * longest { to[index] - from[index] } else { 0.0 }
        };
        self.find_significant_components(&(0..from.len()).map(change).collect::<Vec<_>>())
    }

    /// A warning for each kind of estimate that is not at a regular maximum.
    pub fn collect_warnings(&self, maximum: &Maximum, positions: &[Position]) -> Vec<Warning> {
        use Position::*;
        let (layout, mut warnings) = (&self.data.layout, Vec::new());
        let has_standard_errors = positions.iter().any(|position| position.is_regular());
        for position in [Boundary, Edge, Nonregular, Limit, Kink, Discrete] {
            if positions.contains(&position) && (position != Discrete || has_standard_errors) {
                let indices = (0..positions.len()).filter(|&index| positions[index] == position);
                let parameters = indices.map(|index| layout.names[index].clone()).collect();
                warnings.push(Warning::Irregular { position, parameters });
            }
        }
        for plateau in &maximum.plateaus {
            let [from, to] = plateau.endpoints.each_ref().map(|end| layout.to_original_basis(end));
            for (index, _) in self.find_plateau_parameters(&plateau.endpoints) {
                let (lower, upper) = (from[index].min(to[index]), from[index].max(to[index]));
                warnings.push(Warning::Plateau {
                    parameter: layout.names[index].clone(),
                    lower,
                    upper,
                });
            }
        }
        warnings.extend(maximum.is_unbounded_elsewhere.then_some(Warning::Singularity));
        warnings
    }
}
