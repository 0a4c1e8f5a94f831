//! The reports and the confidence level that every fit of one analysis shares.

use super::covariance::Solution;
use crate::design::dataset::Dataset;
use crate::error::Error;
use crate::fit::fitter::Fitter;
use crate::fit::parameter_function::ParameterFunction;
use crate::fit::restrictions::Restrictions;
use crate::fit::{FunctionBuilder, Options, Position};
use crate::math::{chi_square_quantile, phi_inverse, student_t_critical_value};
use crate::model::CheckedModel;

#[derive(Clone)]
pub struct SummaryContext<'a> {
    pub options: &'a Options,
    pub reports: Vec<(String, ParameterFunction)>,
    /// The normal quantile for the level, or Student's t with the small-sample correction.
    pub z: f64,
    /// The deviance at the limits of a regular estimate's profile interval.
    pub cutoff: f64,
    /// The small-sample correction's factor for the covariance, or 1.
    pub variance_scale: f64,
}

impl<'a> SummaryContext<'a> {
    pub fn new(
        model: &CheckedModel,
        data: &Dataset,
        options: &'a Options,
    ) -> Result<SummaryContext<'a>, Error> {
        let reports = match model.reports.is_empty() {
            true => Vec::new(),
            false => FunctionBuilder::new(model, data).build_reports()?,
        };
        let z = -phi_inverse(0.5 * (1.0 - options.sides.to_two_sided_level(options.level)));
        Ok(SummaryContext { options, reports, z, cutoff: z * z, variance_scale: 1.0 })
    }

    /// With the small-sample correction for `n` observations. The cutoff is the one that makes a
    /// profile interval the exact t interval in a normal linear model.
    pub fn with_residual_df(&self, n: f64, df: f64) -> SummaryContext<'a> {
        let z =
            student_t_critical_value(self.options.sides.to_two_sided_level(self.options.level), df);
        SummaryContext {
            z,
            cutoff: n * (z * z / df).ln_1p(),
            variance_scale: n / df,
            ..self.clone()
        }
    }

    /// The deviance at the bounds of a likelihood interval.
    pub fn compute_deviance_cutoff(&self, position: Position) -> f64 {
        if position == Position::Edge {
            chi_square_quantile(self.options.level, 2.0)
        } else {
            self.cutoff
        }
    }
}

impl Fitter<'_> {
    /// The estimates in the original basis, with limits at their bounds and angles within one
    /// period.
    pub fn compute_reported_values(
        &self,
        restrictions: &Restrictions,
        solution: &Solution,
    ) -> Vec<f64> {
        let mut values = self.data.layout.to_original_basis(&solution.maximum.iterate.point);
        for &(parameter, period) in self.compiled.periodic_parameters() {
            // Use the period in which the data are recorded.
            let observed = self.data.get_observed_column(self.model);
            let from_zero = observed.is_some_and(|column| {
                column.summary.min >= 0.0 && column.summary.max > 0.5 * period
            });
            let value = &mut values[self.data.layout.ranges[parameter].start];
            *value -= period * (*value / period + if from_zero { 0.0 } else { 0.5 }).floor();
        }
        solution.maximum.limits.iter().for_each(|&(index, sign)| {
            values[index] = self.variables()[index].get_bound(sign).value
        });
        restrictions.fixed_values.iter().for_each(|&(index, value)| values[index] = value);
        values
    }
}
