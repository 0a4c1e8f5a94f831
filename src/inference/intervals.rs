//! Each parameter's and report's estimate, standard error and interval.

use rayon::prelude::*;

use super::bootstrap::BootstrapReplicates;
use super::covariance::Solution;
use crate::linalg::LowRankMatrix;

use super::interval_scale::{
    IntervalScale, close_range, compute_wald_interval, map_interval, open_interval,
};
use super::profile::{ProfileInterval, Profiler};
use super::summary_context::SummaryContext;
use crate::expr::{ParameterIndex, mul_strong_zero};
use crate::fit::fitter::Fitter;
use crate::fit::parameter_function::ParameterFunction;
use crate::fit::restrictions::Restrictions;
use crate::fit::{Errors, Estimate, Intervals, Position, Sides, Warning};

/// Profiles are computed in parallel if an evaluation takes more nanoseconds than this.
const PARALLEL_THRESHOLD_NS: f64 = 5e3;
/// A parameter at a limit is irrelevant to a report if a unit step in it changes the report by less
/// than this fraction of its standard error.
const MIN_LIMIT_EFFECT: f64 = 1e-4;
/// A report has converged if a unit step towards the limits changes it by less than this fraction.
const MAX_LIMIT_CHANGE: f64 = 1e-3;

/// Up to this many observations for each such estimate, Wald intervals beside a nonregular estimate
/// and beside an edge estimate cover too rarely, and are widened.
const WIDENING_SAMPLE_SIZES: [(Position, f64); 2] =
    [(Position::Nonregular, 1000.0), (Position::Edge, 25.0)];

/// Where a limit puts more parameters than this on an edge, the profile's points do not converge.
const MAX_PROFILED_EDGES: usize = 2;

pub struct EstimateBuilder<'a> {
    pub summary: &'a SummaryContext<'a>,
    pub fitter: &'a Fitter<'a>,
    pub restrictions: &'a Restrictions,
    pub solution: &'a Solution,
    /// The reported estimates.
    pub values: Vec<f64>,
    /// In the original basis.
    pub covariance: Option<LowRankMatrix>,
    pub replicates: Option<&'a BootstrapReplicates>,
    /// The result of [`needs_wider_intervals`].
    pub widens_intervals: bool,
}

/// An estimate, and the warnings about its interval.
type QualifiedEstimate = (Estimate, Vec<Warning>);

impl EstimateBuilder<'_> {
    /// The parameters and the reports.
    pub fn build_estimates(&self, warnings: &mut Vec<Warning>) -> [Vec<Estimate>; 2] {
        let mut parameters = self
            .build_each(self.values.len(), warnings, |i| self.build_parameter(ParameterIndex(i)));
        let mut reports = self.build_each(self.summary.reports.len(), warnings, |i| {
            self.build_report(i, &parameters)
        });
        let sides = self.summary.options.sides;
        for (estimate, variable) in parameters.iter_mut().zip(self.fitter.variables()) {
            open_interval(
                estimate,
                sides,
                (variable.get_bound(-1.0).value, variable.get_bound(1.0).value),
            );
        }
        for (estimate, (_, function)) in reports.iter_mut().zip(&self.summary.reports) {
            open_interval(estimate, sides, close_range(function.formula().range()));
        }
        let omitted = |is_upper| if is_upper { Sides::Lower } else { Sides::Upper };
        warnings.retain(|warning| !matches!(warning, Warning::ProfileLimitNotFound { is_upper, .. } if sides == omitted(*is_upper)));
        [parameters, reports]
    }

    fn build_each(
        &self,
        count: usize,
        warnings: &mut Vec<Warning>,
        build: impl Fn(usize) -> QualifiedEstimate + Sync + Send,
    ) -> Vec<Estimate> {
        let is_expensive = self.summary.options.intervals == Intervals::Profile
            && self.fitter.likelihood.estimate_cost_ns() > PARALLEL_THRESHOLD_NS;
        let (estimates, found): (Vec<_>, Vec<_>) = match is_expensive {
            true => (0..count).into_par_iter().map(build).unzip(),
            false => (0..count).map(build).unzip(),
        };
        warnings.extend(found.into_iter().flatten());
        estimates
    }

    /// The requested interval for a column of the replicates; `None` if it needs the profile.
    fn select_interval(&self, column: usize, wald: Option<(f64, f64)>) -> Option<(f64, f64)> {
        match (self.summary.options.intervals, self.replicates) {
            (Intervals::Profile, _) => None,
            (Intervals::Bootstrap, Some(replicates)) => {
                Some(replicates.compute_percentile_interval(
                    column,
                    self.summary.options.sides.to_two_sided_level(self.summary.options.level),
                ))
            }
            _ => wald,
        }
    }

    fn build_parameter(&self, index: ParameterIndex) -> QualifiedEstimate {
        let (position, value) = (self.solution.positions[index], self.values[index]);
        let covariance = self.covariance.as_ref().filter(|_| position.is_regular());
        let se = covariance.map(|matrix| matrix.get(index.0, index.0).max(0.0).sqrt());
        let estimate = Estimate {
            se,
            ..Estimate::new(&self.fitter.data.layout.names[index], value, position)
        };
        let wald = se.map(|se| {
            compute_wald_interval(&self.fitter.variables()[index], value, self.summary.z * se)
        });
        let create_profiler =
            || Profiler::for_parameter(self.fitter, self.restrictions, self.solution, index, se);
        let edges = &self.solution.maximum.superefficient;
        match self.select_interval(index.0, wald).filter(|_| position.is_regular()) {
            _ if matches!(position, Position::Fixed | Position::Discrete) => (estimate, Vec::new()),
            _ if edges.len() > MAX_PROFILED_EDGES && edges.contains(&index.0) => {
                let name = estimate.name.clone();
                (estimate, vec![Warning::NoIntervalAtLimit { name }])
            }
            Some(interval) => {
                attach_interval(estimate, self.widen(interval, value, create_profiler))
            }
            None => {
                let profiler = create_profiler();
                let interval =
                    profiler.compute_interval(self.summary.compute_deviance_cutoff(position));
                // The reported estimate of an angle differs by a multiple of its period.
                let shift = if position.is_regular() { value - profiler.estimate } else { 0.0 };
                attach_profile_interval(estimate, interval, shift)
            }
        }
    }

    fn build_report(&self, report: usize, parameters: &[Estimate]) -> QualifiedEstimate {
        let ((name, function), column) = (&self.summary.reports[report], parameters.len() + report);
        // A report may be undefined exactly at a limit, so limits keep the last iterate's value.
        let mut finite_values =
            self.fitter.data.layout.to_original_basis(&self.solution.maximum.iterate.point);
        let is_usable = |(_, value): &(&mut f64, &f64)| value.is_finite() && **value != 0.0;
        finite_values
            .iter_mut()
            .zip(&self.values)
            .filter(is_usable)
            .for_each(|(finite, value)| *finite = *value);
        let (finite_value, gradient) = function.evaluate(&finite_values);
        let terms: Vec<(ParameterIndex, f64)> =
            function.parameters.iter().copied().zip(gradient).collect();
        let value = (finite_values != self.values
            && !self.is_converged_at_limit(&terms, finite_value))
        .then(|| function.evaluate(&self.values).0)
        .filter(|value| !value.is_nan())
        .unwrap_or(finite_value);

        let delta_se = self.covariance.as_ref().map(|matrix| compute_delta_error(matrix, &terms));
        let is_relevant =
            |&&(index, derivative): &&(ParameterIndex, f64)| match parameters[index].position {
                Position::Fixed => false,
                Position::Limit => {
                    self.scale_derivative(index, derivative).abs()
                        >= MIN_LIMIT_EFFECT * delta_se.unwrap_or(0.0)
                }
                _ => true,
            };
        let free: Vec<ParameterIndex> =
            terms.iter().filter(is_relevant).map(|term| term.0).collect();
        let mut positions = free.iter().map(|&index| parameters[index].position);
        let regular = if free.is_empty() { Position::Fixed } else { Position::Interior };
        let position = positions.clone().find(|position| !position.is_regular()).unwrap_or(regular);
        let is_locally_constant = terms.iter().all(|term| term.1 == 0.0);
        let replicates =
            self.replicates.filter(|_| self.summary.options.errors == Errors::Bootstrap);
        let se = (replicates
            .map(|replicates| {
                replicates.compute_standard_error(column) * self.summary.variance_scale.sqrt()
            })
            .or(delta_se))
        .filter(|se| {
            position.is_regular() && se.is_finite() && value.is_finite() && !is_locally_constant
        });
        let estimate = Estimate { se, ..Estimate::new(name, value, position) };

        if matches!(position, Position::Fixed | Position::Discrete) || !finite_value.is_finite() {
            return (estimate, Vec::new());
        } else if let [index] = free[..]
            && let Some(interval) =
                map_through_report(function, &parameters[index], index, finite_values)
        {
            return attach_interval(estimate, interval);
        } else if is_locally_constant {
            return (estimate, Vec::new());
        }
        let wald = se.map(|se| {
            IntervalScale::from_formula(function.formula())
                .compute_wald_interval(value, self.summary.z * se)
        });
        let create_profiler = || {
            Profiler::for_function(
                self.fitter,
                self.restrictions,
                self.solution,
                function.clone(),
                se,
            )
        };
        if let Some(interval) = self.select_interval(column, wald).filter(|_| position.is_regular())
        {
            return attach_interval(estimate, self.widen(interval, value, create_profiler));
        }
        // One regular parameter among them makes the deviance chi-square with 1 degree of freedom.
        let is_on_edge = positions.all(|position| position == Position::Edge);
        let cutoff =
            self.summary.compute_deviance_cutoff(if is_on_edge { Position::Edge } else { regular });
        attach_profile_interval(estimate, create_profiler().compute_interval(cutoff), 0.0)
    }

    /// Extends `interval` to the profile's crossings, in a small sample in which the support depends
    /// on the parameters. An open profile limit is ignored, since it is due to the singularity.
    fn widen<'p>(
        &self,
        interval: (f64, f64),
        value: f64,
        create_profiler: impl Fn() -> Profiler<'p>,
    ) -> (f64, f64) {
        if !self.widens_intervals {
            return interval;
        }
        let profiler = create_profiler();
        let ProfileInterval { lower, upper, .. } =
            profiler.compute_interval(self.summary.compute_deviance_cutoff(Position::Interior));
        let [lower, upper] =
            [lower, upper].map(|limit| match profiler.axis.is_interior(limit.value) {
                true => limit.value + (value - profiler.estimate),
                false => value,
            });
        (interval.0.min(lower), interval.1.max(upper))
    }

    /// A derivative in a parameter, converted to one in its unconstrained coordinate.
    fn scale_derivative(&self, index: ParameterIndex, derivative: f64) -> f64 {
        let value = self.solution.maximum.iterate.point[index];
        derivative * self.fitter.variables()[index].compute_transform_derivatives(value).0
    }

    /// Whether a report tends to `value` while its parameters tend to their limits together.
    fn is_converged_at_limit(&self, terms: &[(ParameterIndex, f64)], value: f64) -> bool {
        let compute_change = |&(limit, sign): &(usize, f64)| {
            let &(index, derivative) = terms.iter().find(|term| term.0 == ParameterIndex(limit))?;
            Some(sign * self.scale_derivative(index, derivative))
        };
        let change: f64 = self.solution.maximum.limits.iter().filter_map(compute_change).sum();
        change.abs() < MAX_LIMIT_CHANGE * value.abs()
    }
}

/// Whether the sample is too small for Wald intervals beside its estimates on or near a support bound.
pub fn needs_wider_intervals(positions: &[Position], sample_size: f64) -> bool {
    WIDENING_SAMPLE_SIZES.iter().any(|&(kind, size)| {
        sample_size <= size * positions.iter().filter(|position| **position == kind).count() as f64
    })
}

/// The delta method's standard error, from each parameter's derivative.
pub fn compute_delta_error(covariance: &LowRankMatrix, terms: &[(ParameterIndex, f64)]) -> f64 {
    // Scaled, since the square of a derivative of 1e-200 underflows.
    let scale = terms.iter().fold(f64::MIN_POSITIVE, |max, term| max.max(term.1.abs()));
    let pairs = terms.iter().flat_map(|a| terms.iter().map(move |b| (a, b)));
    let products = pairs.map(|((i, a), (j, b))| {
        mul_strong_zero(covariance.get(i.0, j.0), (a / scale) * (b / scale))
    });
    scale * products.sum::<f64>().max(0.0).sqrt()
}

fn map_through_report(
    function: &ParameterFunction,
    parameter: &Estimate,
    index: ParameterIndex,
    mut values: Vec<f64>,
) -> Option<(f64, f64)> {
    map_interval(parameter, values[index], |value| {
        values[index] = value;
        vec![function.evaluate(&values).0]
    })?[0]
}

fn attach_interval(estimate: Estimate, (lower, upper): (f64, f64)) -> QualifiedEstimate {
    (Estimate { lower: Some(lower), upper: Some(upper), ..estimate }, Vec::new())
}

fn attach_profile_interval(
    estimate: Estimate,
    interval: ProfileInterval,
    shift: f64,
) -> QualifiedEstimate {
    let mut warnings = Vec::new();
    let [lower, upper] =
        [(interval.lower, false), (interval.upper, true)].map(|(limit, is_upper)| {
            let clamp = if is_upper { f64::max } else { f64::min };
            let value = clamp(limit.value + shift, estimate.estimate);
            if !limit.is_verified {
                warnings.push(Warning::ProfileLimitNotFound {
                    name: estimate.name.clone(),
                    is_upper,
                    reached: value,
                });
            }
            limit.is_verified.then_some(value)
        });
    warnings.extend(
        interval
            .wraps_around
            .then(|| Warning::DisjointConfidenceSet { name: estimate.name.clone() }),
    );
    (Estimate { lower, upper, ..estimate }, warnings)
}
