//! Relocates one component of a model at a time, to the positions that a scan proposes.
//!
//! Away from its maximum the objective is flat or oscillating in a frequency, a peak's location or
//! a change point, so no local method finds it. A [`ProposalSource`] knows the model's structure and
//! lists the few values that are worth a local maximization.

use super::candidates::{is_below, select_candidates};
use super::grid_search::{GridKind, ProfileGrid, fix_discontinuous_variables};
use crate::optimize::coordinates::{get_nominal_point, reset_extreme_coordinates};
use crate::optimize::diagnose::divergence::is_valid_result;
use crate::optimize::local::feasibility::{count_violations, restore_feasibility};
use crate::optimize::local::projection::project_and_evaluate;
use crate::optimize::local::trust_region::{LocalResult, maximize_locally};
use crate::optimize::problem::{Iterate, Problem, VariableStatus};

/// Each source is scanned at most this many times.
const MAX_CYCLES: usize = 8;
/// The objective is expensive if the work budget covers fewer evaluations than this.
const MIN_BUDGETED_EVALUATIONS: f64 = 500.0;
/// The iterations for an expensive objective before the relocated variables are released.
const SCREENING_ITERATIONS: usize = 8;
/// An expensive trial is then abandoned if it is further below the best result than this multiple
/// of its predicted increase, plus this margin.
const SCREENING_MARGIN: (f64, f64) = (2.0, 20.0);
/// An unfinished trial is scanned further if it is this much higher, which noise seldom explains.
const MIN_PARTIAL_INCREASE: f64 = 8.0;
/// A third start for a component's variables is this unconstrained distance from the nominal one,
/// which turns a phase by about half a cycle.
const ALTERNATIVE_START_STEP: f64 = -2.0;

pub trait ProposalSource: Sync {
    /// Scans for better positions of the component, given the best `point` so far.
    fn propose(&self, problem: &Problem, point: &[f64]) -> Proposals;

    /// The component's variables, starting with the one that positions it. Sources with equally
    /// many are taken to be exchangeable. Empty if the proposals relabel the components themselves.
    fn list_variables(&self) -> &[usize];

    /// How many of the first of those variables set the component's position and width. The objective
    /// is nearly quadratic in the rest, such as amplitudes.
    fn count_shape_variables(&self) -> usize {
        self.list_variables().len()
    }

    /// Whether random starts seldom find the component, so that more of them are a waste.
    fn replaces_random_starts(&self) -> bool {
        false
    }

    /// Whether `point` has an equivalent that should be reported instead.
    fn is_alias(&self, _point: &[f64]) -> bool {
        false
    }
}

#[derive(Default)]
pub struct Proposals {
    pub moves: Vec<Proposal>,
    /// The scan reached its work limit before it covered the range that the model requires.
    pub is_truncated: bool,
}

#[derive(Clone, Debug)]
pub struct Proposal {
    /// These variables are fixed at these values until the others have adapted.
    pub values: Vec<(usize, f64)>,
    /// The approximate increase from adding a component there.
    pub predicted_increase: f64,
    /// Noise alone would rarely predict so large an increase.
    pub is_significant: bool,
}

/// Adds to `results` until no source improves on the best. Returns whether every scan was complete.
pub fn search_proposals(
    problem: &Problem,
    sources: &[&dyn ProposalSource],
    grids: &[ProfileGrid],
    results: &mut Vec<LocalResult>,
) -> bool {
    let evaluation_budget = problem.settings.work_budget_ns / problem.objective.estimate_cost_ns();
    let is_expensive = evaluation_budget < MIN_BUDGETED_EVALUATIONS;
    let (mut is_complete, mut unchanged_count) = (true, 0);
    // A trial that placed its component but did not finish, because other components still cancel.
    let mut partial_fit: Option<LocalResult> = None;
    for &source in sources.iter().cycle().take(MAX_CYCLES * sources.len()) {
        // An unfinished run may be on a ridge where two components cancel, which is a poor base.
        let valid: Vec<_> =
            results.iter().filter(|x| is_valid_result(problem, x)).cloned().collect();
        let candidates =
            select_candidates(problem, if valid.is_empty() { results } else { &valid });
        let best = candidates.into_iter().next().map(|best| best.iterate);
        partial_fit.take_if(|fit| {
            best.as_ref().is_some_and(|best| fit.iterate.value < best.value + MIN_PARTIAL_INCREASE)
        });
        let best = partial_fit.as_ref().map(|fit| fit.iterate.clone()).or(best);
        let (point, best_value) = best.map_or_else(
            || (get_nominal_point(problem.variables), f64::NEG_INFINITY),
            |best| (best.point, best.value),
        );
        let Proposals { mut moves, is_truncated } = source.propose(problem, &point);
        moves.retain(|proposal| proposal.is_significant || !is_expensive);
        problem.write_trace(format_args!("scan proposes {moves:?}"));
        let relocation =
            Relocation { problem, sources, source, grids, point: &point, best_value, is_expensive };
        let trials = problem.map_tasks(moves, |proposal| relocation.maximize(&proposal));
        (is_complete, unchanged_count) = (is_complete && !is_truncated, unchanged_count + 1);
        for trial in trials.into_iter().flatten() {
            let gain = trial.iterate.value - best_value;
            if !is_valid_result(problem, &trial) {
                let is_highest =
                    partial_fit.as_ref().is_none_or(|fit| trial.iterate.value > fit.iterate.value);
                if source.replaces_random_starts()
                    && trial.iterate.value.is_finite()
                    && gain > MIN_PARTIAL_INCREASE
                    && is_highest
                {
                    (partial_fit, unchanged_count) = (Some(trial), 0);
                }
                continue;
            }
            if gain > 0.0 && is_below(&trial, trial.iterate.value + gain) {
                unchanged_count = 0;
            }
            // The earliest result wins a tie.
            let replaces_alias = source.is_alias(&point) && !source.is_alias(&trial.iterate.point);
            results.insert(if replaces_alias { 0 } else { results.len() }, trial);
        }
        if unchanged_count == sources.len() {
            break;
        }
    }
    // If it is still the best, a lower maximum must not be reported.
    results.extend(partial_fit);
    is_complete
}

/// The move of the component of `source` away from its position in `point`.
struct Relocation<'a> {
    problem: &'a Problem<'a>,
    sources: &'a [&'a dyn ProposalSource],
    source: &'a dyn ProposalSource,
    grids: &'a [ProfileGrid],
    point: &'a [f64],
    best_value: f64,
    is_expensive: bool,
}

impl Relocation<'_> {
    /// Maximizes with every component's shape fixed, then with only the proposed values, then freely.
    fn maximize(&self, proposal: &Proposal) -> Option<LocalResult> {
        let problem = self.problem;
        let mut point = reset_extreme_coordinates(problem.variables, self.point);
        let mut proposed = Vec::new();
        for &(i, value) in proposal.values.iter().filter(|(i, _)| !problem.is_fixed(*i)) {
            point[i] = value;
            proposed.push(i);
        }
        let mut component = self.source.list_variables();
        if count_violations(problem, &point) > 0
            && let Some(relabelled) = self.restore_order(&mut point)
        {
            let map_index = |i: usize| Some(relabelled[component.iter().position(|j| *j == i)?]);
            proposed.iter_mut().for_each(|i| *i = map_index(*i).unwrap_or(*i));
            component = relabelled;
        }
        let shapes =
            self.sources.iter().flat_map(|x| &x.list_variables()[..x.count_shape_variables()]);
        let fixed: Vec<usize> = shapes.chain(&proposed).copied().collect();
        let adapted: Vec<usize> =
            component.iter().copied().filter(|i| !fixed.contains(i)).collect();
        if !adapted.is_empty() {
            let steps = [None, Some(0.0), Some(ALTERNATIVE_START_STEP)];
            let fits = steps[..if self.is_expensive { 2 } else { 3 }].iter().map(|step| {
                let mut start = point.clone();
                for (&i, step) in adapted.iter().filter_map(|i| Some((i, (*step)?))) {
                    let variable = &problem.variables[i];
                    start[i] = variable.apply_step(variable.hints.nominal_value, step);
                }
                self.maximize_subset(&start, &fixed)
            });
            let best = fits.max_by(|a, b| a.value.total_cmp(&b.value))?;
            point = reset_extreme_coordinates(problem.variables, &best.point);
            proposed.iter().for_each(|&i| point[i] = best.point[i]);
        }
        let screened = self.maximize_subset(&point, &proposed);
        let margin = SCREENING_MARGIN.0 * proposal.predicted_increase + SCREENING_MARGIN.1;
        let is_promising = !self.is_expensive || screened.value + margin > self.best_value;
        (is_promising && screened.value.is_finite()).then(|| {
            let start = project_and_evaluate(problem, self.create_start(&screened.point));
            maximize_locally(problem, start, 2 * problem.settings.max_iterations)
        })
    }

    fn create_start(&self, point: &[f64]) -> Iterate {
        let mut start = self.problem.create_unevaluated_iterate(point);
        // A discrete variable may stay on its bound, which a continuous one has just left.
        for grid in self.grids.iter().filter(|grid| grid.kind == GridKind::FiniteSet) {
            start.point[grid.variable] = point[grid.variable];
        }
        fix_discontinuous_variables(start, self.grids)
    }

    fn maximize_subset(&self, point: &[f64], fixed: &[usize]) -> Iterate {
        let (problem, mut start) = (self.problem, self.create_start(point));
        for &i in fixed {
            start.statuses[i] = Some(VariableStatus::Fixed);
        }
        let start = restore_feasibility(problem, project_and_evaluate(problem, start));
        let max_iterations = match self.is_expensive {
            true => SCREENING_ITERATIONS,
            false => problem.settings.max_grid_iterations / 2,
        };
        maximize_locally(problem, start, max_iterations).iterate
    }

    /// Relabels the exchangeable components so that their positions are in their former order.
    /// Returns the variables that the moved component now has.
    fn restore_order(&self, point: &mut [f64]) -> Option<&[usize]> {
        let moved = self.source.list_variables();
        let mut targets: Vec<&[usize]> = self.sources.iter().map(|s| s.list_variables()).collect();
        targets.retain(|variables| variables.len() == moved.len() && !moved.is_empty());
        let (mut origins, unordered) = (targets.clone(), point.to_vec());
        targets.sort_by(|a, b| self.point[a[0]].total_cmp(&self.point[b[0]]));
        origins.sort_by(|a, b| unordered[a[0]].total_cmp(&unordered[b[0]]));
        for (target, origin) in targets.iter().zip(&origins) {
            target.iter().zip(*origin).for_each(|(&i, &j)| point[i] = unordered[j]);
        }
        Some(targets[origins.iter().position(|origin| *origin == moved)?])
    }
}
