//! Multistart on subsamples of increasing size.

use super::candidates::{
    count_agreeing_results, count_starts_at, has_lower_maximum, select_candidates,
};
use super::grid_search::{ProfileGrid, fix_discontinuous_variables};
use super::grids::{build_grids, is_effectively_smooth};
use super::proposals::{ProposalSource, search_proposals};
use super::selection::select_maximum;
use super::start_points::{complete_start, sample_start};
use super::warm_start::transfer_start;

use crate::optimize::diagnose::divergence::detect_divergence;
use crate::optimize::diagnose::outcome::{Failure, Maximum, SearchSummary};
use crate::optimize::local::feasibility::create_nominal_iterate;
use crate::optimize::local::quasi_newton::approach_maximum;
use crate::optimize::local::surrogate::maximize_with_surrogate;
use crate::optimize::local::trust_region::{LocalResult, Termination, maximize_locally};
use crate::optimize::objective::Objective;
use crate::optimize::problem::{Iterate, Problem};
use crate::optimize::variable::VariableKind;

/// The least and greatest number of starts: a base, plus a number for each variable.
const MIN_STARTS: (usize, usize) = (3, 1);
const MAX_STARTS: (usize, usize) = (24, 12);
/// Variables beyond this count add no starts.
const MAX_COUNTED_VARIABLES: usize = 8;
/// If the work budget covers fewer evaluations than this, the numbers of starts are these.
const EXPENSIVE_SEARCH: (f64, (usize, usize)) = (200.0, (2, 8));
/// A later stage runs new starts only if the work budget covers this many evaluations.
const MIN_RESTART_EVALUATIONS: f64 = 400.0;
/// Starts run in batches of a fixed size, so that the thread count does not affect the result.
const BATCH_SIZE: usize = 4;
/// Beyond the minimum, one start in this many is crossed with the best result.
const CROSSOVER_INTERVAL: usize = 3;
/// The work of generating a start, in evaluations.
const START_EVALUATIONS: usize = 4;

pub struct Multistart<'a> {
    pub problem: Problem<'a>,
    /// The objective on subsamples, in order of increasing size.
    pub subsamples: &'a [&'a dyn Objective],
    /// The starts to try first, in order. The first wins ties.
    pub partial_starts: &'a [Vec<Option<f64>>],
    /// Scans that relocate the model's components, after the starts and on all the rows.
    pub proposal_sources: &'a [&'a dyn ProposalSource],
    /// A regular interior maximum is known to be the global one, so the search may stop there.
    pub is_unimodal: bool,
}

impl<'a> Multistart<'a> {
    pub fn new(problem: Problem<'a>) -> Multistart<'a> {
        Multistart {
            problem,
            subsamples: &[],
            partial_starts: &[],
            proposal_sources: &[],
            is_unimodal: false,
        }
    }

    pub fn run(&self) -> Result<Maximum, Failure> {
        let problem = &self.problem;
        let objectives = self.subsamples.iter().copied().chain([problem.objective]);
        let stages: Vec<_> =
            objectives.map(|objective| Problem { objective, ..*problem }).collect();
        let nominal = create_nominal_iterate(&stages[0]);
        let mut grids = build_grids(problem, &nominal);
        let (mut is_unique, mut is_multimodal) = (false, false);
        let mut results: Vec<LocalResult> = Vec::new();
        let (mut start_count, mut start_counts) = (0, Vec::new());
        let list_values =
            |results: &[LocalResult]| Vec::from_iter(results.iter().map(|x| x.iterate.value));
        for (index, stage) in stages.iter().enumerate() {
            let is_last = index == self.subsamples.len();
            stage.write_trace(format_args!(
                "multistart on {} observations",
                stage.objective.sample_size()
            ));
            let (candidates, values) = (select_candidates(stage, &results), list_values(&results));
            let count_starts = |x: &LocalResult| {
                count_starts_at(&values, &start_counts, x.iterate.value, x.roundoff_error)
            };
            start_counts = candidates.iter().map(count_starts).collect();
            results = candidates
                .iter()
                .map(|x| self.refine_candidate(&stages[index - 1], stage, x, &grids, is_last))
                .collect();
            if !is_unique
                && (index == 0 || !self.relies_on_proposals())
                && count_budgeted_evaluations(stage) > MIN_RESTART_EVALUATIONS
                || results.iter().all(|result| !result.iterate.value.is_finite())
            {
                self.run_starts(stage, &grids, &mut results);
                start_count += results.len() - start_counts.len();
                start_counts.resize(results.len(), 1);
                let best = select_candidates(stage, &results);
                is_unique = matches!(&best[..], [only] if only.termination == Termination::Converged
                    && only.iterate.statuses == nominal.statuses);
                is_multimodal |=
                    best.first().is_some_and(|best| has_lower_maximum(stage, &results, best));
            }
        }
        let (first_proposed, values) = (results.len(), list_values(&results));
        let is_complete = search_proposals(problem, self.proposal_sources, &grids, &mut results);
        if results.len() > first_proposed
            && let Some(best) = select_candidates(problem, &results).first()
        {
            is_multimodal |= has_lower_maximum(problem, &results, best);
        }
        grids.retain(|grid| is_multimodal || !is_effectively_smooth(grid));
        is_multimodal |= grids.iter().any(ProfileGrid::is_discontinuous);
        let outcome = select_maximum(problem, results, &grids);
        problem.check_error().map_err(Failure::Evaluation)?;
        let maximum = outcome?;
        let agreeing_count =
            count_starts_at(&values, &start_counts, maximum.iterate.value, maximum.roundoff_error);
        let enumerated_variable = match &grids[..] {
            [grid] if grid.is_exhaustive() => Some(grid.variable),
            _ => None,
        };
        let search =
            SearchSummary { start_count, agreeing_count, enumerated_variable, is_complete };
        Ok(Maximum { is_multimodal, search, ..maximum })
    }

    fn relies_on_proposals(&self) -> bool {
        self.proposal_sources.iter().any(|source| source.replaces_random_starts())
    }

    /// Continues a result from the `previous` subsample on the rows of `stage`.
    fn refine_candidate(
        &self,
        previous: &Problem,
        stage: &Problem,
        candidate: &LocalResult,
        grids: &[ProfileGrid],
        is_last: bool,
    ) -> LocalResult {
        let mut start =
            fix_discontinuous_variables(transfer_start(stage, &candidate.iterate), grids);
        let is_smooth =
            candidate.termination == Termination::Converged && candidate.iterate.active.is_empty();
        if is_smooth {
            start = approach_maximum(
                stage,
                start,
                &candidate.hessian,
                previous.objective.sample_size(),
            );
        }
        match self.subsamples.last() {
            Some(subsample) if is_last && is_smooth => {
                maximize_with_surrogate(stage, *subsample, start)
            }
            _ => maximize_locally(stage, start, stage.settings.max_iterations),
        }
    }

    /// Adds results until enough of them agree, or a limit on the starts or the work is reached.
    fn run_starts(&self, stage: &Problem, grids: &[ProfileGrid], results: &mut Vec<LocalResult>) {
        let (min_starts, max_starts) = choose_start_counts(stage);
        let max_starts = if self.relies_on_proposals() { min_starts } else { max_starts };
        let (empty_start, seed) = (vec![None; stage.variables.len()], results.len() << 16);
        let first_batch_end = min_starts.max(self.partial_starts.len() + 1);
        let (mut batch, mut evaluation_count) =
            (0..if self.is_unimodal { 1 } else { first_batch_end }, 0);
        while batch.start < max_starts
            && evaluation_count as f64 <= count_budgeted_evaluations(stage)
        {
            let best = find_best_iterate(stage, results);
            let new_results = stage.map_tasks(batch.clone().collect(), |index| {
                let is_crossed = index >= min_starts && index.is_multiple_of(CROSSOVER_INTERVAL);
                let start = match self.partial_starts.iter().chain([&empty_start]).nth(index) {
                    Some(partial) => complete_start(stage, partial),
                    None => sample_start(stage, seed, index, best.as_ref().filter(|_| is_crossed)),
                };
                stage.write_trace(format_args!("start {} at {:?}", index + 1, start.point));
                maximize_locally(
                    stage,
                    fix_discontinuous_variables(start, grids),
                    stage.settings.max_iterations,
                )
            });
            evaluation_count +=
                new_results.iter().map(|x| x.iterations + START_EVALUATIONS).sum::<usize>();
            let is_global = |result: &LocalResult| {
                let iterate = &result.iterate;
                result.is_regular()
                    && iterate.active.is_empty()
                    && detect_divergence(stage, result).is_none()
                    && (0..iterate.point.len()).all(|i| iterate.is_free(i) || stage.is_fixed(i))
            };
            let is_finished = self.is_unimodal && new_results.iter().any(is_global);
            results.extend(new_results);
            // Each result that ends elsewhere requires two more that agree, up to a limit.
            let agreeing = count_agreeing_results(stage, results);
            let others =
                results.iter().filter(|x| x.iterate.value > f64::NEG_INFINITY).count() - agreeing;
            if is_finished || agreeing >= min_starts + (2 * others).min(3 * min_starts / 2) {
                break;
            }
            batch = batch.end..if batch.end < first_batch_end {
                first_batch_end
            } else {
                batch.end + BATCH_SIZE
            };
        }
    }
}

fn count_budgeted_evaluations(problem: &Problem) -> f64 {
    problem.settings.work_budget_ns / problem.objective.estimate_cost_ns()
}

fn choose_start_counts(problem: &Problem) -> (usize, usize) {
    if count_budgeted_evaluations(problem) < EXPENSIVE_SEARCH.0 {
        return EXPENSIVE_SEARCH.1;
    }
    let searched = problem.variables.iter().filter(|variable| variable.kind != VariableKind::Slope);
    let count = searched.count().min(MAX_COUNTED_VARIABLES);
    (MIN_STARTS.0 + MIN_STARTS.1 * count, MAX_STARTS.0 + MAX_STARTS.1 * count)
}

fn find_best_iterate(problem: &Problem, results: &[LocalResult]) -> Option<Iterate> {
    select_candidates(problem, results).into_iter().next().map(|result| result.iterate)
}
