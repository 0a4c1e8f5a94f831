//! Profile likelihoods as curves.

use rayon::prelude::*;

use super::empirical::build_grid;
use super::types::{Curve, Profile};
use crate::error::Error;
use crate::expr::ParameterIndex;
use crate::fit::options::Options;
use crate::fit::results::{Estimate, Fit, Position};
use crate::inference::driver::FitContext;
use crate::inference::profile::Profiler;
use crate::inference::summary_context::SummaryContext;

/// Of parameters, and again of reports.
const MAX_PROFILES: usize = 6;
/// The extent of a curve, as a multiple of the confidence interval's.
const OVERSHOOT: f64 = 1.5;
/// The extent towards an unbounded confidence limit, in unconstrained coordinates.
const UNBOUNDED_EXTENT: f64 = 4.0;
/// Refits on each side for a large sample, whose profile is nearly quadratic.
const LARGE_SAMPLE_REFITS: usize = 3;
const LARGE_SAMPLE: usize = 20_000;
/// Points on each side, including those interpolated between refits.
const POINTS_PER_SIDE: usize = 27;

impl FitContext<'_> {
    pub(crate) fn compute_profiles(
        &self,
        fit: &Fit,
        options: &Options,
    ) -> Result<Vec<Profile>, Error> {
        let summary = SummaryContext::new(self.fitter.model, self.fitter.data, options)?;
        let summary =
            fit.residual_df.map(|df| summary.with_residual_df(fit.sample.n, df)).unwrap_or(summary);
        let parameters = fit.get_independent_parameters().iter().enumerate();
        let parameters = parameters.filter(|(_, parameter)| {
            !matches!(parameter.position, Position::Fixed | Position::Discrete)
        });
        let reports = fit.parameters[fit.get_independent_parameters().len()..]
            .iter()
            .chain(&fit.reports)
            .zip(&summary.reports);
        let reports = reports.filter(|(report, _)| {
            report.position != Position::Limit && report.lower.or(report.upper).is_some()
        });
        let FitContext { fitter, restrictions, solution, .. } = self;
        let mut subjects: Vec<(&Estimate, Profiler)> = Vec::new();
        for (index, parameter) in parameters.take(MAX_PROFILES) {
            subjects.push((
                parameter,
                Profiler::for_parameter(
                    fitter,
                    restrictions,
                    solution,
                    ParameterIndex(index),
                    parameter.se,
                ),
            ));
        }
        for (report, (_, function)) in reports.take(MAX_PROFILES) {
            subjects.push((
                report,
                Profiler::for_function(fitter, restrictions, solution, function.clone(), report.se),
            ));
        }

        let profile = |(parameter, profiler): (&Estimate, Profiler)| {
            let refits = match fitter.data.row_count < LARGE_SAMPLE {
                true => POINTS_PER_SIDE,
                false if parameter.position == Position::Interior => LARGE_SAMPLE_REFITS,
                false => 3 * LARGE_SAMPLE_REFITS,
            };
            let cutoff = summary.compute_deviance_cutoff(parameter.position);
            let interval = profiler.compute_interval(cutoff);
            let (lower, upper) = (interval.lower.value, interval.upper.value);
            let mut deviance = match parameter.position {
                Position::Limit => trace_to_limit(&profiler, (lower, upper), parameter.estimate),
                _ => [(-1.0, lower), (1.0, upper)]
                    .map(|(sign, end)| trace_side(&profiler, sign, end, refits))
                    .concat(),
            };
            deviance.sort_by(|a, b| a.0.total_cmp(&b.0));
            // The reported estimate of an angle differs by a multiple of its period.
            let period_shift = if parameter.position.is_regular() {
                parameter.estimate - profiler.estimate
            } else {
                0.0
            };
            deviance.iter_mut().for_each(|point| point.0 += period_shift);
            let interval = (lower + period_shift, upper + period_shift);
            Profile {
                name: parameter.name.clone(),
                estimate: parameter.estimate,
                deviance,
                cutoff,
                interval,
            }
        };
        Ok(subjects.into_par_iter().map(profile).collect())
    }
}

/// Traces the deviance from the estimate to beyond the confidence limit `end`.
fn trace_side(profiler: &Profiler, sign: f64, end: f64, refits: usize) -> Curve {
    let (axis, estimate) = (&profiler.axis, profiler.estimate);
    let value = |fraction: f64| match axis.is_interior(end) {
        false => profiler.value_at(sign * fraction * UNBOUNDED_EXTENT),
        true if axis.is_interior(estimate) => profiler
            .value_at(fraction * (axis.to_unconstrained(end) - axis.to_unconstrained(estimate))),
        true => estimate + fraction * (end - estimate),
    };
    let (mut curve, mut warm_start) = (vec![(estimate, 0.0)], profiler.get_start());
    let (between, mut before) = (POINTS_PER_SIDE / refits, 0.0);
    for refit in (0..refits).filter(|_| end != estimate) {
        let at = |point: usize| {
            value(OVERSHOOT * (refit * between + point) as f64 / POINTS_PER_SIDE as f64)
        };
        if !axis.contains(at(between)) {
            break;
        }
        // The square root of the deviance is nearly linear, so interpolate that.
        let root = profiler.compute_deviance(at(between), &mut warm_start).sqrt();
        let interpolate = |point: usize| {
            (at(point), (before + (root - before) * point as f64 / between as f64).powi(2))
        };
        curve.extend((if root.is_finite() { 1 } else { between }..=between).map(interpolate));
        if !root.is_finite() {
            break;
        }
        before = root;
    }
    curve
}

/// Traces the deviance from beyond the finite confidence limit towards `limit`.
fn trace_to_limit(profiler: &Profiler, (lower, upper): (f64, f64), limit: f64) -> Curve {
    let (end, sign) = if limit >= profiler.estimate { (lower, 1.0) } else { (upper, -1.0) };
    let (axis, mut warm_start) = (&profiler.axis, profiler.get_start());
    let from = if axis.is_interior(end) { end } else { axis.hints.nominal_value };
    let steps = build_grid(UNBOUNDED_EXTENT, -1.0, POINTS_PER_SIDE, false).into_iter();
    let values = steps.map(|steps| axis.apply_step(from, sign * steps));
    values.map(|value| (value, profiler.compute_deviance(value, &mut warm_start))).collect()
}
