//! Standard errors and intervals of functions of a fitted model's estimates, with no refit.

use crate::design::parameter_layout::ParameterLayout;
use crate::expr::ParameterIndex;
use crate::fit::parameter_function::ParameterFunction;
use crate::fit::{Estimate, FittedModel, Position, RowFunction, Sides};
use crate::inference::interval_scale::{IntervalScale, close_range, map_interval, open_interval};
use crate::inference::intervals::compute_delta_error;
use crate::linalg::LowRankMatrix;
use crate::math::{phi_inverse, student_t_critical_value};

impl FittedModel {
    /// The value, standard error, lower limit and upper limit of `function` on each row.
    pub(super) fn estimate_row_function(&self, function: &RowFunction) -> [Vec<f64>; 4] {
        let (arguments, covariance) = self.to_original_basis();
        let [values, errors] = function.evaluate_rows(&arguments, |terms| {
            self.compute_standard_error(covariance.as_ref(), terms).unwrap_or(f64::NAN)
        });
        let indices = function.variables.iter().flatten().map(|term| term.0);
        let mapped = self.map_single_interval(indices, arguments, |arguments| {
            let [values, _] = function.evaluate_rows(arguments, |_| 0.0);
            values
        });
        let (scale, z) =
            (IntervalScale::from_formula(&function.source), self.compute_critical_value());
        let interval = |row: usize| match mapped.as_ref().and_then(|mapped| mapped[row]) {
            Some(interval) => interval,
            None if errors[row].is_nan() => (f64::NAN, f64::NAN),
            None => scale.compute_wald_interval(values[row], z * errors[row]),
        };
        let (lower, upper) = (0..values.len()).map(interval).unzip();
        [values, errors, lower, upper]
    }

    /// A report that needs no rows, with its Wald interval.
    pub(crate) fn estimate_report(&self, name: &str, function: &ParameterFunction) -> Estimate {
        let (arguments, covariance) = self.to_original_basis();
        let (value, gradient) = function.evaluate(&arguments);
        let indices = function.parameters.iter().map(|&ParameterIndex(index)| index);
        let terms: Vec<(usize, f64)> =
            indices.clone().zip(gradient).filter(|term| term.1 != 0.0).collect();
        let mut positions = indices
            .clone()
            .map(|index| self.fit.parameters[index].position)
            .filter(|position| *position != Position::Fixed)
            .peekable();
        let regular = if positions.peek().is_some() { Position::Interior } else { Position::Fixed };
        let position = positions.find(|position| !position.is_regular()).unwrap_or(regular);
        let se = self
            .compute_standard_error(covariance.as_ref(), &terms)
            .filter(|_| position.is_regular());
        let mapped = self.map_single_interval(indices, arguments, |arguments| {
            vec![function.evaluate(arguments).0]
        });
        let scale = IntervalScale::from_formula(function.formula());
        let z = self.compute_quantile(self.fit.sides.to_two_sided_level(self.fit.level));
        let wald = se.map(|se| scale.compute_wald_interval(value, z * se));
        let (lower, upper) = mapped.and_then(|mapped| mapped[0]).or(wald).unzip();
        let mut estimate = Estimate { se, lower, upper, ..Estimate::new(name, value, position) };
        open_interval(&mut estimate, self.fit.sides, close_range(function.formula().range()));
        estimate
    }

    /// The finite estimates and their covariance.
    fn to_original_basis(&self) -> (Vec<f64>, Option<LowRankMatrix>) {
        let transform = |matrix| {
            self.layout.transform_symmetric_matrix(matrix, ParameterLayout::to_original_basis)
        };
        (self.layout.to_original_basis(&self.point), self.covariance.clone().map(transform))
    }

    /// The image of the interval of the only free parameter among `indices`, if there is just one.
    pub(super) fn map_single_interval(
        &self,
        indices: impl Iterator<Item = usize>,
        mut arguments: Vec<f64>,
        evaluate: impl Fn(&[f64]) -> Vec<f64>,
    ) -> Option<Vec<Option<(f64, f64)>>> {
        let mut free =
            indices.filter(|&index| self.fit.parameters[index].position != Position::Fixed);
        let index = free
            .next()
            .filter(|&first| self.fit.sides == Sides::Both && free.all(|other| other == first))?;
        map_interval(&self.fit.parameters[index], arguments[index], |value| {
            arguments[index] = value;
            evaluate(&arguments)
        })
    }

    pub(super) fn compute_critical_value(&self) -> f64 {
        self.compute_quantile(self.fit.level)
    }

    /// The critical value of a two-sided interval at `level`.
    fn compute_quantile(&self, level: f64) -> f64 {
        self.fit
            .residual_df
            .map_or(-phi_inverse(0.5 * (1.0 - level)), |df| student_t_critical_value(level, df))
    }

    /// From the nonzero derivatives in `terms`. `None` if there are none, or if one is in an estimate
    /// that is not asymptotically normal.
    pub(super) fn compute_standard_error(
        &self,
        covariance: Option<&LowRankMatrix>,
        terms: &[(usize, f64)],
    ) -> Option<f64> {
        use Position::*;
        let is_normal = |&(index, derivative): &(usize, f64)| {
            derivative.is_finite()
                && !matches!(self.fit.parameters[index].position, Edge | Nonregular | Boundary)
        };
        let covariance = covariance.filter(|_| !terms.is_empty() && terms.iter().all(is_normal))?;
        let terms: Vec<_> =
            terms.iter().map(|&(index, derivative)| (ParameterIndex(index), derivative)).collect();
        Some(compute_delta_error(covariance, &terms)).filter(|se| se.is_finite())
    }
}
