//! Finds the maximum of one likelihood on one dataset.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::compiled::CompiledModel;
use super::concavity::Concavity;
use super::partitioned::{PartitionedLikelihood, RemoteModel};
use super::restrictions::Restrictions;
use crate::design::dataset::Dataset;
use crate::expr::ParameterId;
use crate::initialize::mixture::MixtureSearch;
use crate::initialize::recentering::Recentering;
use crate::initialize::reparameterization::Reparameterization;
use crate::initialize::start_values::InitialValues;
use crate::likelihood::{Likelihood, RidgePenalty, SummationMode};
use crate::model::CheckedModel;
use crate::optimize::{
    DecisionVariable, EqualityConstraint, Failure, FunctionEvaluation, Iterate, Maximum,
    Multistart, Objective, Problem, Settings, Tolerance, Trace, VariableKind, create_iterate,
    maximize_from_warm_start, maximize_locally, verify_maximum,
};

/// The numbers of units on which starts are searched, and on which the best are then refined, so
/// that two passes over all the units finish the fit.
const SUBSAMPLE_SIZES: [usize; 2] = [1000, 32_000];
/// The least number of units per parameter in each subsample.
const MIN_UNITS_PER_PARAMETER: [usize; 2] = [20, 1600];
/// The subsamples are a quarter of the size if a unit costs more nanoseconds than this.
const EXPENSIVE_UNIT_NS: f64 = 300.0;
/// A subsample saves time only if the next stage is this many times as large.
const MIN_STAGE_RATIO: usize = 3;
/// The largest roundoff error of sufficient statistics, relative to that of a sum over the units.
const MAX_CANCELLATION: f64 = 1e3;
/// The log-likelihood that may be lost in mapping a recentred maximum back: this much, plus this
/// many roundoff errors.
const MAX_RECENTERING_LOSS: (f64, f64) = (1e-3, 100.0);

pub struct Fitter<'a> {
    pub compiled: &'a CompiledModel,
    pub model: &'a CheckedModel,
    /// For reading only: subsamples and resamples come from `likelihood`.
    pub data: &'a Dataset<'a>,
    pub likelihood: Box<dyn Likelihood + 'a>,
    pub initial_values: Cow<'a, InitialValues>,
    pub settings: Settings,
    /// Present if `data` is only a pilot sample, and `likelihood` sums over partitions elsewhere.
    pub remote: Option<Arc<RemoteModel<'a>>>,
}

impl<'a> Fitter<'a> {
    pub fn new(compiled: &'a CompiledModel, data: &'a Dataset<'a>) -> Fitter<'a> {
        Fitter::with_initial_values(
            compiled,
            data,
            Cow::Owned(compiled.compute_initial_values(data)),
        )
    }

    /// A fitter for similar data, which reuses the scales and start values.
    pub fn with_data<'b>(&'b self, data: &'b Dataset<'b>) -> Fitter<'b> {
        Fitter::with_initial_values(self.compiled, data, Cow::Borrowed(&self.initial_values))
    }

    fn with_initial_values(
        compiled: &'a CompiledModel,
        data: &'a Dataset<'a>,
        initial_values: Cow<'a, InitialValues>,
    ) -> Fitter<'a> {
        let likelihood = compiled.likelihood.bind(data, SummationMode::SufficientStatistics);
        let (model, settings) = (compiled.model(), Settings::default());
        Fitter { compiled, model, data, likelihood, initial_values, settings, remote: None }
    }

    /// Another fitter of the same likelihood.
    pub fn duplicate(&self) -> Fitter<'_> {
        self.with_data(self.data).with_remote(self.remote.clone())
    }

    pub(super) fn with_remote(self, remote: Option<Arc<RemoteModel<'a>>>) -> Fitter<'a> {
        let Some(remote) = remote else { return self };
        let pilot = self.compiled.likelihood.bind(self.data, SummationMode::PerRow);
        let likelihood = Box::new(PartitionedLikelihood { remote: Arc::clone(&remote), pilot });
        Fitter { likelihood, remote: Some(remote), ..self }
    }

    pub fn with_trace(self, trace: &Option<Trace>) -> Fitter<'a> {
        Fitter { settings: Settings { trace: trace.clone(), ..self.settings }, ..self }
    }

    pub fn variables(&self) -> &[DecisionVariable] {
        &self.initial_values.variables
    }

    /// Stops using centred sufficient statistics, which can lose precision.
    pub fn use_exact_sums(&mut self) {
        if self.remote.is_none() {
            self.likelihood = self.compiled.likelihood.bind(self.data, SummationMode::PerRow);
        }
    }

    pub fn with_problem<T>(
        &self,
        restrictions: &Restrictions,
        work: impl FnOnce(Problem) -> T,
    ) -> T {
        let closures: Vec<_> = restrictions
            .equality_constraints
            .iter()
            .map(|(function, value)| |point: &[f64]| function.evaluate_with_hessian(point, *value))
            .collect();
        let equalities: Vec<EqualityConstraint> =
            closures.iter().map(|closure| closure as EqualityConstraint).collect();
        work(Problem {
            objective: &*self.likelihood,
            variables: self.variables(),
            fixed: &restrictions.fixed_variables,
            equalities: &equalities,
            settings: &self.settings,
            first_error: &OnceLock::new(),
        })
    }

    pub fn evaluate_with_hessian(&self, point: &[f64]) -> FunctionEvaluation {
        self.with_problem(&Restrictions::default(), |problem| problem.evaluate_with_hessian(point))
    }

    pub fn evaluate_value(&self, point: &[f64]) -> f64 {
        self.with_problem(&Restrictions::default(), |problem| problem.evaluate_value(point))
    }

    /// The highest maximum that the search finds, in a recentred model where the covariates call for
    /// one. A maximum reached from one of the partial `starts` wins ties.
    pub fn find_global_maximum(
        &mut self,
        restrictions: &Restrictions,
        starts: &[Vec<Option<f64>>],
    ) -> Result<Maximum, Failure> {
        if self.remote.is_some() {
            return self.find_partitioned_maximum(restrictions, starts);
        }
        if self.model.has_random_effects() {
            return self.find_marginal_maximum(restrictions, starts);
        }
        let is_free = |parameter: usize| {
            self.model.has_independent_rows()
                && self.model.sample_terms.is_empty()
                && !self.data.integration.is_restricted
                && restrictions.equality_constraints.is_empty()
                && !restrictions.is_fixed(self.data.layout.get_first_index(ParameterId(parameter)))
        };
        let Some((model, recentering)) = Recentering::find(self.model, self.data, is_free) else {
            return self.search_with_precision_fallback(restrictions, starts);
        };
        let recentered = CompiledModel::new(model);
        let outcome = Fitter::new(&recentered, self.data)
            .with_trace(&self.settings.trace)
            .search_with_precision_fallback(restrictions, &[]);
        let found = match outcome {
            Ok(found) => found,
            Err(Failure::NotConverged(point)) if starts.is_empty() => {
                return Err(Failure::NotConverged(recentering.map_point(&point)));
            }
            // Only the original model can use `starts` and name the parameters of a failure.
            Err(_) => return self.search_with_precision_fallback(restrictions, starts),
        };
        let point = recentering.map_point(&found.iterate.point);
        let maximum =
            match starts.is_empty().then(|| self.maximize_from(restrictions, &point)).flatten() {
                Some(maximum) => maximum,
                None => {
                    let starts = [starts, &[to_partial_start(&point)]].concat();
                    self.search_with_precision_fallback(restrictions, &starts)?
                }
            };
        let roundoff_error = found.roundoff_error + maximum.roundoff_error;
        let max_loss = MAX_RECENTERING_LOSS.0 + MAX_RECENTERING_LOSS.1 * roundoff_error;
        if maximum.iterate.value < found.iterate.value - max_loss {
            return Err(Failure::NotConverged(point));
        }
        Ok(maximum.with_findings_of(&found))
    }

    fn search_with_precision_fallback(
        &mut self,
        restrictions: &Restrictions,
        starts: &[Vec<Option<f64>>],
    ) -> Result<Maximum, Failure> {
        let found = self.run_multistart(restrictions, starts);
        if !self.likelihood.uses_centered_statistics()
            || found.as_ref().is_ok_and(|maximum| !self.has_cancellation(maximum))
        {
            return found;
        }
        // Sufficient statistics have lost precision, as in a regression with tiny residuals.
        self.use_exact_sums();
        let refined = found.ok().and_then(|near| {
            Some(self.maximize_from(restrictions, &near.iterate.point)?.with_findings_of(&near))
        });
        refined.map_or_else(|| self.run_multistart(restrictions, starts), Ok)
    }

    /// The regular maximum that one local run reaches, unless its value has lost precision.
    pub fn maximize_from(&self, restrictions: &Restrictions, start: &[f64]) -> Option<Maximum> {
        let maximum =
            self.with_problem(restrictions, |problem| maximize_from_warm_start(&problem, start))?;
        let maximum = self
            .resolve_correlations(restrictions, Ok(maximum))
            .and_then(|it| self.refine_quadrature(restrictions, it));
        maximum.ok().filter(|maximum| !self.has_cancellation(maximum))
    }

    fn has_cancellation(&self, maximum: &Maximum) -> bool {
        self.likelihood.uses_centered_statistics()
            && maximum.roundoff_error
                > MAX_CANCELLATION * f64::EPSILON * self.likelihood.sample_size()
    }

    pub fn run_multistart(
        &self,
        restrictions: &Restrictions,
        starts: &[Vec<Option<f64>>],
    ) -> Result<Maximum, Failure> {
        let mut starts = starts.to_vec();
        let declared = &self.initial_values.start;
        starts.extend(declared.iter().any(Option::is_some).then(|| declared.clone()));
        let samples: Vec<Dataset> =
            self.choose_subsample_sizes().map(|size| self.likelihood.subsample(size)).collect();
        let bind = |sample| self.compiled.likelihood.bind(sample, SummationMode::PerRow);
        let penalized: Vec<RidgePenalty> = samples
            .iter()
            .map(|sample| RidgePenalty::new(bind(sample), self.variables()))
            .collect();
        let subsamples: Vec<&dyn Objective> =
            penalized.iter().map(|objective| objective as _).collect();
        let mut scans = self.compiled.initializer().bind_proposal_sources(self.model, self.data);
        scans.extend(self.bind_mixture().map(|search| Box::new(search) as _));
        let proposal_sources: &Vec<_> = &scans.iter().map(AsRef::as_ref).collect();
        self.with_problem(restrictions, |problem| {
            Multistart {
                subsamples: &subsamples,
                partial_starts: &starts,
                proposal_sources,
                is_unimodal: self.prove_global(restrictions, None, true),
                ..Multistart::new(problem)
            }
            .run()
        })
    }

    /// Whether concavity shows that a maximum is global, for each value of the `enumerated` variable.
    pub(super) fn prove_global(
        &self,
        restrictions: &Restrictions,
        enumerated: Option<usize>,
        is_interior: bool,
    ) -> bool {
        let is_fixed = |i: usize| restrictions.fixed_variables.iter().any(|fixed| fixed.0 == i);
        let is_free = |i: usize| !is_fixed(i) && Some(i) != enumerated;
        let is_discrete = |i: usize| {
            matches!(self.variables()[i].kind, VariableKind::Integer | VariableKind::FiniteSet(_))
        };
        if !self.model.has_independent_rows()
            || !self.model.sample_terms.is_empty()
            || self.data.integration.is_restricted
            || !restrictions.equality_constraints.is_empty()
            || (0..self.variables().len()).any(|i| is_free(i) && is_discrete(i))
        {
            return false;
        }
        let ranges = self.data.layout.ranges.iter();
        match self
            .compiled
            .classify_concavity(ranges.map(|range| range.clone().any(is_free)).collect())
        {
            Concavity::Concave => true,
            Concavity::ExponentialFamily => {
                is_interior && enumerated.is_none() && self.model.distribution.is_density
            }
            Concavity::Unknown => false,
        }
    }

    pub fn is_mixture(&self) -> bool {
        self.bind_mixture().is_some()
    }

    fn bind_mixture(&self) -> Option<MixtureSearch<'_>> {
        let mixture = self.compiled.initializer().mixture.as_ref()?;
        Some(MixtureSearch { mixture, likelihood: &self.compiled.likelihood, data: self.data })
    }

    /// `maximum` with the exchangeable components of a mixture labelled as they are at `reference`.
    pub fn align_components(
        &self,
        restrictions: &Restrictions,
        maximum: Maximum,
        reference: &[f64],
    ) -> Maximum {
        let Iterate { point, value, .. } = &maximum.iterate;
        let aligned = self.bind_mixture().and_then(|mixture| {
            self.with_problem(restrictions, |problem| {
                let start = create_iterate(
                    &problem,
                    &mixture.align_components(&problem, point, reference)?,
                );
                verify_maximum(
                    &problem,
                    maximize_locally(&problem, start, self.settings.max_iterations),
                )
                .ok()
            })
        });
        let is_equivalent = |other: &Maximum| {
            !Tolerance::MAXIMUM.is_significant(value - other.iterate.value, other.roundoff_error)
        };
        aligned
            .filter(is_equivalent)
            .map(|aligned| aligned.with_findings_of(&maximum))
            .unwrap_or(maximum)
    }

    fn choose_subsample_sizes(&self) -> impl Iterator<Item = usize> {
        let unit_count = self.likelihood.unit_count();
        let is_expensive =
            self.likelihood.estimate_cost_ns() > EXPENSIVE_UNIT_NS * unit_count as f64;
        let [small, large] = [0, 1].map(|stage| {
            let size = SUBSAMPLE_SIZES[stage] / if is_expensive { 4 } else { 1 };
            size.max(MIN_UNITS_PER_PARAMETER[stage] * self.data.layout.len())
        });
        // The third derivatives of a persistent recursion vary more between subsamples.
        let is_long_series = self.model.series.is_sequential() && unit_count >= 64 * large;
        let large = if is_long_series { 2 * large } else { large };
        let large = Some(large.min(unit_count / 12)).filter(|size| *size > MIN_STAGE_RATIO * small);
        [small].into_iter().chain(large).filter(move |size| {
            self.likelihood.passes_over_units() && MIN_STAGE_RATIO * size <= unit_count
        })
    }

    /// The maximum, given one on similar data. If the model `is_unimodal`, one local run is enough
    /// where it ends at a regular maximum.
    pub fn refit(
        &mut self,
        restrictions: &Restrictions,
        start: &[f64],
        is_unimodal: bool,
    ) -> Result<Maximum, Failure> {
        if is_unimodal && let Some(maximum) = self.maximize_from(restrictions, start) {
            return Ok(maximum);
        }
        self.initial_values = Cow::Owned(self.compiled.compute_initial_values(self.data));
        self.find_global_maximum(restrictions, &[to_partial_start(start)])
    }

    /// Whether the search finds only one maximum even on tiny samples, where several are likeliest.
    pub fn is_unimodal(&self, restrictions: &Restrictions, found: &Maximum) -> bool {
        let count = self.data.layout.len();
        let sizes = [count + 1, count + 2, count + 3, count + 5, 3 * count + 4, 6 * count + 8];
        let is_unimodal_on = |size| {
            let sample = self.likelihood.subsample(size);
            let found = Fitter::new(self.compiled, &sample).find_global_maximum(restrictions, &[]);
            !found.is_ok_and(|maximum| maximum.is_multimodal)
        };
        let is_smaller = |size: &usize| *size < self.likelihood.unit_count();
        !found.is_multimodal
            && (self.model.has_random_effects()
                || sizes.into_par_iter().filter(is_smaller).all(is_unimodal_on))
    }
}

pub fn to_partial_start(point: &[f64]) -> Vec<Option<f64>> {
    point.iter().copied().map(Some).collect()
}
