//! An objective in which angles replace the correlations among three or more random effects.
//!
//! Each row of the Cholesky factor is a unit vector in spherical coordinates, and a standard deviation
//! may have either sign. Every point is then feasible, and a singular matrix is an interior point.

use std::f64::consts::PI;

use nalgebra::DMatrix;
use num_dual::{Dual64, DualNum};

use crate::optimize::{
    Breakpoints, ConstraintId, ConstraintKind, Constraints, DerivativeOrder, EvaluationError,
    FunctionEvaluation, Objective,
};

/// An angle this near to a multiple of pi has converged to it.
const ANGLE_TOLERANCE: f64 = 1e-4;
/// A smaller squared pivot makes a correlation matrix singular.
const SINGULAR_PIVOT: f64 = 1e-8;

/// The indices of the variables of one covariance matrix.
pub struct CovarianceBlock {
    pub sds: Vec<usize>,
    /// The strict lower triangle, by rows.
    pub correlations: Vec<usize>,
}

impl CovarianceBlock {
    fn iter_pairs(&self) -> impl Iterator<Item = ((usize, usize), usize)> {
        let pairs = (0..self.sds.len()).flat_map(|i| (0..i).map(move |j| (i, j)));
        pairs.zip(self.correlations.iter().copied())
    }

    /// The Cholesky factor, with the correlations at `point` multiplied by `scale`.
    fn factor_correlations(&self, point: &[f64], scale: f64) -> Option<DMatrix<f64>> {
        let mut matrix = DMatrix::identity(self.sds.len(), self.sds.len());
        self.iter_pairs().for_each(|(pair, index)| matrix[pair] = scale * point[index]);
        matrix.cholesky().map(|factor| factor.unpack())
    }

    pub fn is_singular(&self, point: &[f64]) -> bool {
        self.factor_correlations(point, 1.0)
            .is_none_or(|factor| factor.diagonal().min().powi(2) < SINGULAR_PIVOT)
    }

    /// Replaces the correlations in `point`, multiplied by a `scale` below 1, by their angles.
    pub fn convert_to_angles(&self, point: &mut [f64], scale: f64) {
        let factor = self.factor_correlations(point, scale);
        for ((i, j), index) in self.iter_pairs() {
            point[index] = factor.as_ref().map_or(0.5 * PI, |factor| {
                factor.view((i, j + 1), (1, i - j)).norm().atan2(factor[(i, j)])
            });
        }
    }

    pub fn round_angles(&self, point: &mut [f64]) {
        for &index in &self.correlations {
            if point[index].sin().abs() < ANGLE_TOLERANCE {
                point[index] = (point[index] / PI).round() * PI;
            }
        }
    }

    /// The correlations, with their derivatives in the angle at `seed_index`.
    fn compute_correlations(&self, point: &[f64], seed_index: Option<usize>) -> Vec<Dual64> {
        let mut rows: Vec<Vec<Dual64>> =
            self.sds.iter().map(|&sd| vec![point[sd].signum().into()]).collect();
        for ((i, j), index) in self.iter_pairs() {
            let (sin, cos) =
                Dual64::new(point[index], f64::from(seed_index == Some(index))).sin_cos();
            let remainder = rows[i][j];
            rows[i][j] = remainder * cos;
            rows[i].push(remainder * sin);
        }
        let multiply = |((i, j), _): ((usize, usize), usize)| {
            rows[i].iter().zip(&rows[j]).map(|(a, b)| *a * *b).sum()
        };
        self.iter_pairs().map(multiply).collect()
    }
}

/// The standard deviations and correlations for a `point` in angles.
pub fn convert_from_angles(blocks: &[CovarianceBlock], point: &[f64]) -> Vec<f64> {
    let mut converted = point.to_vec();
    for block in blocks {
        block.sds.iter().for_each(|&index| converted[index] = point[index].abs());
        for (&index, value) in
            block.correlations.iter().zip(block.compute_correlations(point, None))
        {
            converted[index] = value.re.clamp(-1.0, 1.0);
        }
    }
    converted
}

/// It declares no constraints: beyond any other one of the model, its value is minus infinity.
pub struct AngleObjective<'a> {
    pub objective: &'a dyn Objective,
    /// Replaces `objective`, if present.
    pub fork: Option<Box<dyn Objective + 'a>>,
    pub blocks: &'a [CovarianceBlock],
}

impl AngleObjective<'_> {
    fn get_inner(&self) -> &dyn Objective {
        self.fork.as_deref().unwrap_or(self.objective)
    }
}

impl Objective for AngleObjective<'_> {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        self.get_inner().evaluate(&convert_from_angles(self.blocks, point), order, output)?;
        if order == DerivativeOrder::Value || !output.value.is_finite() {
            return Ok(());
        }
        for block in self.blocks {
            block.sds.iter().for_each(|&index| output.gradient[index] *= point[index].signum());
            let slopes = output.gradient.select_rows(&block.correlations);
            for &index in &block.correlations {
                let correlations = block.compute_correlations(point, Some(index));
                output.gradient[index] =
                    correlations.iter().zip(&slopes).map(|(it, slope)| it.eps * slope).sum();
            }
        }
        Ok(())
    }

    fn exact_order(&self) -> DerivativeOrder {
        DerivativeOrder::Gradient
    }

    fn sample_size(&self) -> f64 {
        self.objective.sample_size()
    }

    fn estimate_cost_ns(&self) -> f64 {
        self.objective.estimate_cost_ns()
    }

    fn constraints(&self) -> &dyn Constraints {
        self
    }

    fn fork(&self) -> Option<Box<dyn Objective + '_>> {
        Some(Box::new(AngleObjective {
            objective: self.objective,
            fork: self.get_inner().fork(),
            blocks: self.blocks,
        }))
    }
}

impl Constraints for AngleObjective<'_> {
    fn constraint_kinds(&self) -> &[ConstraintKind] {
        &[]
    }

    fn evaluate_constraints(&self, _: usize, _: &[f64]) -> Vec<f64> {
        Vec::new()
    }

    fn differentiate_constraint(&self, _: ConstraintId, point: &[f64]) -> FunctionEvaluation {
        FunctionEvaluation::zero(point.len())
    }

    fn find_breakpoints(&self, _: usize) -> Option<Breakpoints> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn angles_round_trip_and_a_zero_angle_is_singular() {
        let blocks = [CovarianceBlock { sds: vec![0, 1, 2], correlations: vec![3, 4, 5] }];
        let mut point = [1.0, -2.0, 3.0, 0.5, -0.2, 0.4];
        blocks[0].convert_to_angles(&mut point, 0.5);
        let converted = convert_from_angles(&blocks, &point);
        for (actual, expected) in converted.iter().zip([1.0, 2.0, 3.0, -0.25, -0.1, -0.2]) {
            assert!((actual - expected).abs() < 1e-14);
        }
        assert!(!blocks[0].is_singular(&converted));
        point[5] = 0.0;
        assert!(blocks[0].is_singular(&convert_from_angles(&blocks, &point)));
    }
}
