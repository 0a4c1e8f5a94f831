//! Maximizes from a point that was a maximum on other rows or under other constraints.

use super::grid_search::{fix_discontinuous_variables, search_grids};
use super::grids::build_grids;
use super::integers::round_integers;
use crate::optimize::coordinates::reset_extreme_coordinates;
use crate::optimize::diagnose::optimality::verify_maximum;
use crate::optimize::diagnose::outcome::Maximum;
use crate::optimize::local::feasibility::{count_violations, restore_feasibility};
use crate::optimize::local::projection::{create_iterate, project_and_evaluate};
use crate::optimize::local::small_newton::maximize_with_small_newton;
use crate::optimize::local::trust_region::{LocalResult, maximize_locally};
use crate::optimize::objective::DerivativeOrder;
use crate::optimize::problem::{Iterate, Problem, VariableStatus};
use crate::optimize::variable::VariableKind;

/// Extreme variables are reset unless that loses this much, plus this much per observation.
const MAX_RESET_LOSS: (f64, f64) = (1.0, 1e-3);

/// The maximum that one run from `point` reaches, if it is regular. For a unimodal objective.
pub fn maximize_from_warm_start(problem: &Problem, point: &[f64]) -> Option<Maximum> {
    let mut kinds = problem.variables.iter().map(|variable| &variable.kind);
    if kinds.any(|kind| matches!(kind, VariableKind::Integer | VariableKind::FiniteSet(_))) {
        return None;
    } else if problem.objective.exact_order() == DerivativeOrder::Hessian
        && let Some(result) = maximize_with_small_newton(problem, point)
    {
        return Some(result.into());
    }
    let mut start = problem.create_unevaluated_iterate(point);
    if may_be_infeasible(problem, &start) {
        start = restore_feasibility(problem, project_and_evaluate(problem, start));
    }
    let result = maximize_locally(problem, start, problem.settings.max_iterations);
    result.is_regular().then(|| verify_maximum(problem, result).ok())?
}

/// The best result, verified or not, from a maximum under slightly different constraints. Its
/// value is minus infinity if no feasible point is found.
pub fn reoptimize(problem: &Problem, mut start: Iterate) -> LocalResult {
    let has_status = |status| start.statuses.contains(&Some(status));
    let grids = match has_status(VariableStatus::Discrete) {
        true => build_grids(problem, &create_iterate(problem, &start.point)),
        false => Vec::new(),
    };
    let is_integer = |&i: &usize| {
        problem.variables[i].kind == VariableKind::Integer
            && start.statuses[i] == Some(VariableStatus::Discrete)
    };
    let integers: Vec<usize> = (0..start.point.len()).filter(is_integer).collect();
    // A variable that was at a limit may now have a maximum, which is not visible from there.
    let reset_start = has_status(VariableStatus::AtLimit).then(|| {
        create_iterate(problem, &reset_extreme_coordinates(problem.variables, &start.point))
    });
    start
        .statuses
        .iter_mut()
        .for_each(|status| _ = status.take_if(|x| *x == VariableStatus::AtLimit));
    for &(i, value) in problem.fixed {
        (start.point[i], start.statuses[i]) = (value, Some(VariableStatus::Fixed));
    }
    start = project_and_evaluate(problem, start);
    if start.value == f64::NEG_INFINITY {
        start = fix_discontinuous_variables(create_iterate(problem, &start.point), &grids);
    }
    let maximize = |start: Iterate| {
        let max_iterations = 2 * problem.settings.max_profile_iterations;
        let result = maximize_locally(problem, restore_feasibility(problem, start), max_iterations);
        round_integers(problem, &integers, search_grids(problem, &grids, result))
    };
    let best = maximize(start);
    reset_start
        .map(maximize)
        .filter(|other| other.iterate.value > best.iterate.value)
        .unwrap_or(best)
}

/// Converts an iterate on a subsample to a start on more rows.
pub fn transfer_start(problem: &Problem, from: &Iterate) -> Iterate {
    let reset_point = reset_extreme_coordinates(problem.variables, &from.point);
    let start = problem.create_unevaluated_iterate(&from.point);
    if reset_point == from.point && from.active.is_empty() && !may_be_infeasible(problem, &start) {
        return start;
    }
    let (start, reset) =
        (project_and_evaluate(problem, start), create_iterate(problem, &reset_point));
    let max_loss = MAX_RESET_LOSS.0 + MAX_RESET_LOSS.1 * problem.objective.sample_size();
    restore_feasibility(problem, if reset.value > start.value - max_loss { reset } else { start })
}

/// A test that needs no evaluation of the objective.
fn may_be_infeasible(problem: &Problem, start: &Iterate) -> bool {
    !problem.equalities.is_empty() || count_violations(problem, &start.point) > 0
}
