//! The search for the maximum of a marginal likelihood.
//!
//! The model without its random effects gives a start. The starts are then compared on a subsample
//! of units by the Laplace approximation, whose gradient is exact for its value, and the best is
//! finished on all the units with the chosen method.

use super::fitter::{Fitter, to_partial_start};
use super::options::{Errors, Intervals, Options};
use super::restrictions::Restrictions;
use crate::error::{Error, UsageError};
use crate::likelihood::RidgePenalty;
use crate::optimize::{
    DecisionVariable, Failure, Maximum, Multistart, Problem, Settings, Tolerance, VariableStatus,
    maximize_from_hessian, verify_maximum,
};

/// The least numbers of rows, of units, and of units for each parameter in the subsample.
const SAMPLE_SIZE: (f64, usize, usize) = (2000.0, 150, 15);
/// A subsample saves time only if the data are this many times as large.
const MIN_SAMPLE_RATIO: usize = 4;
/// The work of the starts. Unlike those of a mixture, they nearly always agree.
const WORK_BUDGET_NS: f64 = 3e7;
/// Above this cost of a Hessian, a regular maximum from the first start is accepted.
const SINGLE_START_NS: f64 = 3e6;
/// A variable that is on a bound in the subsample restarts this fraction of the way to its nominal value.
const RELEASE_FRACTION: f64 = 0.3;
/// A ridge is sought at this fraction of the nominal value.
const RIDGE_FRACTION: f64 = 0.15;

type PartialStart = Vec<Option<f64>>;

impl Fitter<'_> {
    /// Rejects the data and the options that the model's integral does not allow.
    pub fn check_integration(
        &self,
        options: &Options,
        restrictions: &Restrictions,
    ) -> Result<(), Error> {
        self.likelihood.validate()?;
        let is_resampled = options.errors != Errors::Observed && options.errors != Errors::Expected
            || options.intervals == Intervals::Bootstrap
            || options.cluster.is_some();
        let (operation, requirement) = match self.model.has_random_effects() {
            _ if options.reml && self.restricts_mean(restrictions) => {
                ("the restricted likelihood (REML)", "every coefficient of the mean to be free")
            }
            _ if options.reml && options.small_sample => {
                ("the small-sample correction", "the unrestricted likelihood")
            }
            _ if self.model.latents.is_empty() && options.random_effects => {
                ("a table of random effects", "a model with random effects")
            }
            true if options.small_sample => {
                ("the small-sample correction", "a model without random effects")
            }
            true if is_resampled && self.likelihood.unit_count() <= self.data.layout.len() => (
                "a robust, outer-product or resampled covariance",
                "more independent groups of rows than parameters, and crossed levels form one group",
            ),
            _ => return Ok(()),
        };
        Err(UsageError::Unavailable { operation, requirement }.into())
    }

    /// Whether `restrictions` involve a coefficient that the restricted likelihood integrates out.
    pub fn restricts_mean(&self, restrictions: &Restrictions) -> bool {
        let mut indices = restrictions
            .fixed_values
            .iter()
            .map(|fixed| &fixed.0)
            .chain(restrictions.equations.iter().flat_map(|it| &it.parameters));
        indices.any(|&index| {
            self.compiled
                .likelihood
                .get_mean_parameters()
                .contains(&self.data.layout.get_declared_parameter(index).0)
        })
    }

    pub(super) fn find_marginal_maximum(
        &self,
        restrictions: &Restrictions,
        starts: &[PartialStart],
    ) -> Result<Maximum, Failure> {
        self.likelihood.get_rule_selection().into_iter().for_each(|rules| rules.set_index(0));
        let is_discrete = self.model.latents.iter_priors().any(|prior| prior.is_discrete());
        let search = |starts: &[PartialStart]| match is_discrete {
            true => self.run_multistart(restrictions, starts),
            false => self.search_with_problem(restrictions, starts, |problem, starts| {
                Multistart { partial_starts: starts, ..Multistart::new(problem) }.run()
            }),
        };
        let found =
            (!is_discrete).then(|| self.search_from_subsample(restrictions, starts)).flatten();
        let outcome = found.map_or_else(|| search(starts), Ok);
        let outcome = self
            .resolve_correlations(restrictions, outcome)
            .and_then(|it| self.refine_quadrature(restrictions, it));
        // The approximation of the search may have no maximum where the integral has one.
        let outcome = match self.likelihood.get_rule_selection() {
            Some(rules)
                if outcome.as_ref().is_err_and(|it| !matches!(it, Failure::Evaluation(_))) =>
            {
                rules.set_index(0);
                let nominal: Vec<f64> =
                    self.variables().iter().map(|it| it.hints.nominal_value).collect();
                self.select_rule(&nominal, 1.0);
                rules.set_index((rules.get_index() + 1).min(rules.rule_count - 2));
                self.resolve_correlations(restrictions, search(starts))
                    .and_then(|it| self.refine_quadrature(restrictions, it))
            }
            _ => outcome,
        };
        // A probability is at most 1, however long it keeps increasing.
        let is_bounded =
            self.model.distribution.is_discrete() && self.model.distribution.is_density;
        match outcome.and_then(|maximum| self.reject_ridge_end(restrictions, maximum)) {
            Ok(maximum) if is_bounded => Ok(Maximum { is_unbounded_elsewhere: false, ..maximum }),
            Err(Failure::Unbounded(direction)) if is_bounded => Err(Failure::Diverges(direction)),
            other => other,
        }
    }

    /// Fails if a parameter can leave a bound of 0 with no loss. The score in a standard deviation is
    /// always 0 there, so the end of a ridge passes for a maximum.
    fn reject_ridge_end(
        &self,
        restrictions: &Restrictions,
        maximum: Maximum,
    ) -> Result<Maximum, Failure> {
        let (iterate, variables) = (&maximum.iterate, self.variables());
        let bounded = (0..variables.len())
            .filter(|&index| iterate.statuses[index] == Some(VariableStatus::AtBound));
        let held: Vec<(usize, f64)> = bounded.map(|index| (index, iterate.point[index])).collect();
        for &(index, _) in held.iter().filter(|it| it.1 == 0.0 && !variables[it.0].is_interior(0.0))
        {
            let mut probe = restrictions.clone();
            probe.fixed_variables.extend(held.iter().filter(|it| it.0 != index));
            probe
                .fixed_variables
                .push((index, RIDGE_FRACTION * variables[index].hints.nominal_value));
            let result = self.with_problem(&probe, |problem| {
                maximize_from_hessian(&problem, &iterate.point, None)
            });
            let change = (iterate.value - result.iterate.value).abs();
            if change.is_finite()
                && !Tolerance::MAXIMUM.is_significant(change, maximum.roundoff_error)
            {
                let point = result.iterate.point;
                let direction =
                    point.iter().zip(&iterate.point).map(|(to, from)| to - from).collect();
                return Err(Failure::Unidentified { direction, point });
            }
        }
        Ok(maximum)
    }

    /// Runs `search` with the starts that the model suggests after `starts`.
    fn search_with_problem<T>(
        &self,
        restrictions: &Restrictions,
        starts: &[PartialStart],
        search: impl FnOnce(Problem, &[PartialStart]) -> T,
    ) -> T {
        let mut starts = starts.to_vec();
        starts.push(
            self.fit_without_effects(restrictions)
                .unwrap_or_else(|| self.initial_values.start.clone()),
        );
        let settings =
            Settings { work_budget_ns: WORK_BUDGET_NS, ..self.limit_iterations(restrictions) };
        self.with_problem(restrictions, |problem| {
            search(Problem { settings: &settings, ..problem }, &starts)
        })
    }

    /// The estimates with each normal variable at its mean, and nominal values for the parameters that
    /// then have no effect.
    fn fit_without_effects(&self, restrictions: &Restrictions) -> Option<PartialStart> {
        let compiled = self.compiled.get_model_without_effects()?;
        let (used, mut restrictions) =
            (compiled.model().row.stabilized.collect_leaves(), restrictions.clone());
        restrictions.equality_constraints.clear();
        for (leaf, range) in self.model.get_parameter_leaves().iter().zip(&self.data.layout.ranges)
        {
            let unused = range.clone().filter(|&index| {
                !used.contains(leaf) && restrictions.fixed_variables.iter().all(|it| it.0 != index)
            });
            let get_start = |index: usize| {
                (
                    index,
                    self.initial_values.start[index]
                        .unwrap_or(self.variables()[index].hints.nominal_value),
                )
            };
            restrictions.fixed_variables.extend(Vec::from_iter(unused.map(get_start)));
        }
        let mut data = self.data.select_rows(None);
        data.integration = Default::default();
        let mut fitter = Fitter::new(compiled, &data).with_trace(&self.settings.trace);
        fitter.settings.work_budget_ns = WORK_BUDGET_NS;
        let maximum = fitter.find_global_maximum(&restrictions, &[]).ok()?;
        maximum
            .limits
            .is_empty()
            .then(|| to_partial_start(&self.release_bounds(&maximum.iterate.point)))
    }

    pub(super) fn release_bounds(&self, point: &[f64]) -> Vec<f64> {
        let release =
            |(&value, variable): (&f64, &DecisionVariable)| match variable.is_interior(value) {
                true => value,
                false => value + RELEASE_FRACTION * (variable.hints.nominal_value - value),
            };
        point.iter().zip(self.variables()).map(release).collect()
    }

    /// One local run on all the units. `None` if evaluations are cheap, or if that run fails.
    fn search_from_subsample(
        &self,
        restrictions: &Restrictions,
        starts: &[PartialStart],
    ) -> Option<Maximum> {
        let (unit_count, (min_rows, min_units, per_parameter)) =
            (self.likelihood.unit_count(), SAMPLE_SIZE);
        let size = ((min_rows * unit_count as f64 / self.data.row_count as f64) as usize)
            .max(min_units)
            .max(per_parameter * self.data.layout.len());
        let finish = |start: &[f64], hessian| {
            let settings = self.limit_iterations(restrictions);
            let outcome = self.with_problem(restrictions, |problem| {
                let problem = Problem { settings: &settings, ..problem };
                match maximize_from_hessian(&problem, start, hessian) {
                    result if result.is_stationary() => verify_maximum(&problem, result),
                    result => Err(Failure::NotConverged(result.iterate.point)),
                }
            });
            outcome.or_else(|failure| self.resolve_correlations(restrictions, Err(failure))).ok()
        };
        let is_expensive = self.likelihood.estimate_cost_ns() > SINGLE_START_NS;
        // The unrestricted maximum is close to the restricted one, and costs far less to find.
        if self.data.integration.is_restricted && is_expensive {
            let mut data = self.data.select_rows(None);
            data.integration.is_restricted = false;
            let fitter = self.with_data(&data).with_trace(&self.settings.trace);
            let found = fitter
                .find_marginal_maximum(restrictions, starts)
                .ok()
                .filter(|it| it.limits.is_empty())?;
            let start = self.release_bounds(&found.iterate.point);
            let hessian = (start == found.iterate.point).then(|| found.hessian.to_dense());
            return finish(&start, hessian).map(|maximum| maximum.with_findings_of(&found));
        }
        if MIN_SAMPLE_RATIO * size > unit_count {
            let pilot = || {
                self.fit_without_effects(restrictions)
                    .unwrap_or_else(|| self.initial_values.start.clone())
            };
            let start = is_expensive.then(|| starts.first().cloned().unwrap_or_else(pilot))?;
            let values = start
                .iter()
                .zip(self.variables())
                .map(|(value, it)| value.unwrap_or(it.hints.nominal_value));
            return finish(&values.collect::<Vec<_>>(), None);
        }
        let sample = self.likelihood.subsample(size);
        let fitter = self.with_data(&sample).with_trace(&self.settings.trace);
        let penalized = RidgePenalty::new(self.with_data(&sample).likelihood, self.variables());
        let found = fitter.search_with_problem(restrictions, starts, |problem, partial_starts| {
            Multistart {
                partial_starts,
                ..Multistart::new(Problem { objective: &penalized, ..problem })
            }
            .run()
        });
        let found = fitter
            .resolve_correlations(restrictions, found)
            .ok()
            .filter(|it| it.limits.is_empty())?;
        let (start, scale) = (
            self.release_bounds(&found.iterate.point),
            self.data.total_weight / sample.total_weight,
        );
        if let Some((rules, sample_rules)) =
            self.likelihood.get_rule_selection().zip(fitter.likelihood.get_rule_selection())
        {
            fitter.select_rule(&start, scale);
            rules.set_index(sample_rules.get_index().min(rules.rule_count - 2));
        }
        let hessian = (start == found.iterate.point).then(|| found.hessian.to_dense() * scale);
        let maximum = finish(&start, hessian).map(|maximum| maximum.with_findings_of(&found));
        self.likelihood
            .get_rule_selection()
            .filter(|_| maximum.is_none())
            .into_iter()
            .for_each(|rules| rules.set_index(0));
        maximum
    }
}
