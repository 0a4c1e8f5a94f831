//! Selects, from the results of a multistart, the highest maximum that can be verified.

use super::candidates::is_below;
use super::grid_search::{ProfileGrid, search_grids};
use super::grids::{build_integer_grid, centre_change_point};
use super::integers::round_integers;
use crate::optimize::diagnose::divergence::detect_divergence;
use crate::optimize::diagnose::optimality::verify_maximum;
use crate::optimize::diagnose::outcome::{Failure, Maximum};
use crate::optimize::local::trust_region::{LocalResult, Termination, resume};
use crate::optimize::problem::Problem;
use crate::optimize::roundoff::{Tolerance, measure_roundoff};
use crate::optimize::variable::VariableKind;

/// The number of best unfinished runs that are extended, besides the first.
const EXTENDED_RUN_COUNT: usize = 2;
/// Each may use this many work budgets.
const EXTENSION_BUDGETS: f64 = 10.0;
/// A run is extended while this multiple of its last increase would make it the best. The first
/// start is the user's, and has the larger multiple because it wins ties.
const EXTENSION_HORIZONS: (f64, f64) = (10.0, 1e3);
/// Results within this multiple of the measured rounding error, and within this gap, are tied.
const MEASURED_TIE: (f64, f64) = (10.0, 0.5);

/// Verifies `results` in descending order, and returns the first maximum or definite failure.
pub fn select_maximum(
    problem: &Problem,
    mut results: Vec<LocalResult>,
    grids: &[ProfileGrid],
) -> Result<Maximum, Failure> {
    extend_unfinished_runs(problem, &mut results);
    let (mut unbounded, mut unconverged) = (None, None::<(f64, Failure)>);
    while let Some(result) = pop_best_result(problem, &mut results)
        && !unconverged.as_ref().is_some_and(|(value, _)| is_below(&result, *value))
    {
        let value = result.iterate.value;
        match complete_result(problem, result, grids) {
            Ok(maximum) => {
                return Ok(Maximum { is_unbounded_elsewhere: unbounded.is_some(), ..maximum });
            }
            Err(failure @ (Failure::Unbounded(_) | Failure::Singularity(_))) => {
                _ = unbounded.get_or_insert(failure)
            }
            Err(Failure::Infeasible) if unbounded.is_some() => {
                unconverged = None;
                break;
            }
            Err(Failure::Infeasible) => break,
            // These are probably on the side of the singularity.
            Err(Failure::NotConverged(_) | Failure::Unidentified { .. }) if unbounded.is_some() => {
            }
            Err(failure @ Failure::NotConverged(_)) => {
                _ = unconverged.get_or_insert((value, failure))
            }
            Err(failure) => return Err(failure),
        }
    }
    Err(unconverged.map(|(_, failure)| failure).or(unbounded).unwrap_or(Failure::Infeasible))
}

/// Repeatedly doubles the iterations of the best unfinished runs, while they could become the best.
fn extend_unfinished_runs(problem: &Problem, results: &mut [LocalResult]) {
    let Problem { objective, settings, .. } = problem;
    let budget =
        (EXTENSION_BUDGETS * settings.work_budget_ns / objective.estimate_cost_ns()) as usize;
    let max_iterations = budget.clamp(settings.max_iterations, settings.max_extended_iterations);
    let is_unfinished = |result: &LocalResult| {
        result.termination == Termination::MaxIterations
            && detect_divergence(problem, result).is_none()
    };
    let mut unfinished: Vec<usize> =
        (0..results.len()).filter(|&i| is_unfinished(&results[i])).collect();
    unfinished.sort_by(|&a, &b| results[b].iterate.value.total_cmp(&results[a].iterate.value));
    let stationary = results.iter().filter(|result| result.is_stationary());
    let best_value = stationary.map(|result| result.iterate.value).fold(-f64::INFINITY, f64::max);
    for (_, i) in
        unfinished.into_iter().enumerate().filter(|&(rank, i)| rank < EXTENDED_RUN_COUNT || i == 0)
    {
        let horizon = if i == 0 { EXTENSION_HORIZONS.1 } else { EXTENSION_HORIZONS.0 };
        let (result, mut increase) = (&mut results[i], f64::INFINITY);
        while result.iterations < max_iterations
            && result.iterate.value + horizon * increase > best_value
            && is_unfinished(result)
        {
            let extended = resume(problem, result.clone(), result.iterations);
            (increase, *result) = (extended.iterate.value - result.iterate.value, extended);
        }
    }
}

/// Removes the best result. Of those tied within rounding, that is the earliest converged one.
fn pop_best_result(problem: &Problem, results: &mut Vec<LocalResult>) -> Option<LocalResult> {
    let best = results.iter().max_by(|a, b| a.iterate.value.total_cmp(&b.iterate.value))?;
    let get_gap = |result: &LocalResult| best.iterate.value - result.iterate.value;
    let mut margin = Tolerance::TIE.get_threshold(best.roundoff_error);
    if best.iterate.active.is_empty()
        && results.iter().any(|x| (margin..MEASURED_TIE.1).contains(&get_gap(x)))
    {
        let measured = MEASURED_TIE.0 * measure_roundoff(problem, &best.iterate);
        margin = margin.max(if measured < 2.0 * MEASURED_TIE.1 { measured } else { 0.0 });
    }
    let is_tied = |x: &LocalResult| get_gap(x) <= margin || x.iterate.value == best.iterate.value;
    let tied = results.iter().enumerate().filter(|(_, result)| is_tied(result));
    let (index, _) =
        tied.min_by_key(|(_, x)| (x.termination != Termination::Converged, !x.is_stationary()))?;
    Some(results.remove(index))
}

/// Searches the grids, rounds the integer variables and verifies the outcome.
fn complete_result(
    problem: &Problem,
    mut result: LocalResult,
    grids: &[ProfileGrid],
) -> Result<Maximum, Failure> {
    if detect_divergence(problem, &result).is_none() {
        result = search_grids(problem, grids, result);
    }
    let plateaus: Vec<_> = grids
        .iter()
        .filter_map(|grid| centre_change_point(grid, &mut result.iterate.point))
        .collect();
    let is_integer =
        |&i: &usize| problem.variables[i].kind == VariableKind::Integer && !problem.is_fixed(i);
    let mut integers: Vec<usize> = (0..problem.variables.len()).filter(is_integer).collect();
    let relaxed = (!integers.is_empty()).then(|| result.clone());
    let mut outcome = verify_maximum(problem, result);
    if let Ok(maximum) = &outcome {
        integers.retain(|&i| maximum.limits.iter().all(|limit| limit.0 != i));
    }
    if let Some(relaxed) = relaxed.filter(|_| !integers.is_empty())
        && !matches!(
            outcome,
            Err(Failure::Unbounded(_) | Failure::Singularity(_) | Failure::Infeasible)
        )
    {
        let is_unsearched = |i: &&usize| grids.iter().all(|grid| grid.variable != **i);
        let ranges: Vec<_> = integers
            .iter()
            .filter(is_unsearched)
            .filter_map(|&i| build_integer_grid(problem, i))
            .collect();
        let rounded = round_integers(problem, &integers, relaxed);
        outcome = verify_maximum(problem, search_grids(problem, &ranges, rounded));
    }
    outcome.map(|maximum| Maximum { plateaus: [maximum.plateaus, plateaus].concat(), ..maximum })
}
