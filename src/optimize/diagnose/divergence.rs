//! Detects that a local result is heading for an infinite objective, or is an artifact of
//! rounding far from the nominal values. Distances are in unconstrained units.

use super::outcome::Failure;
use crate::optimize::coordinates::{
    compute_direction, compute_displacement, compute_distance, compute_offset_from_nominal,
    get_nominal_point,
};
use crate::optimize::local::active_set::find_nearly_active;
use crate::optimize::local::projection::move_variable;
use crate::optimize::local::trust_region::{HISTORY_INTERVAL, LocalResult, Termination};
use crate::optimize::problem::{Iterate, Problem, VariableStatus};
use crate::optimize::roundoff::{Tolerance, is_below_resolution, measure_roundoff};
use crate::optimize::variable::{DecisionVariable, VariableKind};

/// A variable diverges with the fastest one if it moves at least this fraction as far.
pub const DIVERGENCE_RATIO: f64 = 0.2;
/// The same, for a displacement from the nominal values, which includes the ordinary part.
const NOMINAL_DIVERGENCE_RATIO: f64 = 0.5;
/// An objective that still grows by this much per unit after `DIVERGENCE_DISTANCE` is unbounded.
const MIN_UNBOUNDED_GROWTH: f64 = 0.05;
pub const DIVERGENCE_DISTANCE: f64 = 10.0;
/// A run that was cut off before this many iterations may yet converge, within this distance.
const UNFINISHED_RUN: (usize, f64) = (1000, 30.0);
/// Beyond this distance from its nominal value, a variable may be following rounding errors.
const ROUNDOFF_DISTANCE: f64 = 15.0;
/// A rounding error above this absolute and this relative size makes a value meaningless.
const MAX_ROUNDOFF: (f64, f64) = (0.05, 1e-9);
/// A variable is still well determined if its curvature is this multiple of the rounding error.
const RESOLVED_CURVATURE: f64 = 1e6;
/// A curvature above this size predicts a measurable decrease over a unit step.
const MEASURABLE_CURVATURE: f64 = 1e-3;
/// At a true maximum, a unit step decreases the objective by this fraction of the curvature.
const MIN_DECREASE_RATIO: f64 = 0.02;
/// A decrease of the log-likelihood that cannot be due to rounding.
const CLEAR_DECREASE: f64 = 0.1;
/// An unfinished run this near to an inactive constraint is converging to a singularity on it.
const SINGULAR_APPROACH: f64 = 1e-6;
/// A support narrower than this fraction of the value, or of the scale, has collapsed.
const COLLAPSED_WIDTH: (f64, f64) = (64.0 * f64::EPSILON, 1e-9);

/// The failure, if `result` shows that the objective is unbounded or the start was infeasible.
pub fn detect_divergence(problem: &Problem, result: &LocalResult) -> Option<Failure> {
    let (LocalResult { iterate, termination, .. }, variables) = (result, problem.variables);
    if iterate.value == f64::NEG_INFINITY {
        return Some(Failure::Infeasible);
    } else if let Some(gradient) = detect_singularity(problem, result) {
        return Some(Failure::Singularity(gradient));
    }
    let is_infinite = *termination == Termination::Unbounded;
    let is_unfinished =
        *termination == Termination::MaxIterations && result.iterations < UNFINISHED_RUN.0;
    let min_distance = if is_unfinished { UNFINISHED_RUN.1 } else { DIVERGENCE_DISTANCE };
    let is_growing = |rate: f64| {
        rate > MIN_UNBOUNDED_GROWTH
            && compute_distance(variables, &result.history[0].0, &iterate.point) > min_distance
            && (*termination != Termination::Converged || is_ridge_unresolved(problem, iterate))
    };
    let (from, ratio) = match compute_terminal_growth_rate(variables, result) {
        Some((rate, from)) if is_infinite || is_growing(rate) => (from.to_vec(), DIVERGENCE_RATIO),
        _ if is_infinite || is_value_unresolved(problem, result) => {
            (get_nominal_point(variables), NOMINAL_DIVERGENCE_RATIO)
        }
        _ => return None,
    };
    Some(Failure::Unbounded(compute_direction(variables, &from, &iterate.point, ratio)))
}

/// Whether `result` is a stationary point that is not part of a divergence.
pub fn is_valid_result(problem: &Problem, result: &LocalResult) -> bool {
    result.is_stationary() && detect_divergence(problem, result).is_none()
}

/// The increase per unit of distance over the last part of a run, and where that part began.
pub fn compute_terminal_growth_rate<'r>(
    variables: &[DecisionVariable],
    LocalResult { iterate, history, .. }: &'r LocalResult,
) -> Option<(f64, &'r [f64])> {
    history.iter().rev().find_map(|(point, value)| {
        let distance = compute_displacement(variables, point, &iterate.point).amax();
        (distance >= HISTORY_INTERVAL).then(|| ((iterate.value - value) / distance, &point[..]))
    })
}

/// The gradient of the constraint on which the objective is infinite, if there is one.
fn detect_singularity(problem: &Problem, result: &LocalResult) -> Option<Vec<f64>> {
    let iterate = &result.iterate;
    let constraint = match result.termination {
        Termination::Unbounded => iterate.active.last().copied(),
        _ if result.is_stationary() => None,
        _ => find_nearly_active(problem, iterate, SINGULAR_APPROACH).first().copied(),
    };
    let differentiate = |id| problem.constraints().differentiate_constraint(id, &iterate.point);
    (constraint.map(|id| differentiate(id).gradient.as_slice().to_vec()))
        .or_else(|| detect_degenerate_support(problem, iterate))
}

/// Marks with 1 each breakpoint variable in which the objective drops at once on both sides, as
/// when the two bounds of a uniform density close on one observation.
fn detect_degenerate_support(problem: &Problem, iterate: &Iterate) -> Option<Vec<f64>> {
    let is_collapsed = |(i, variable): (usize, &DecisionVariable)| {
        let width =
            (COLLAPSED_WIDTH.0 * iterate.point[i].abs()).max(COLLAPSED_WIDTH.1 * variable.scale);
        iterate.statuses[i] == Some(VariableStatus::Discrete)
            && variable.kind == VariableKind::Real
            && [-width, width].into_iter().all(|shift| {
                let mut point = iterate.point.clone();
                point[i] += shift;
                problem.evaluate_value(&point) < iterate.value - CLEAR_DECREASE
            })
    };
    let marks: Vec<_> =
        problem.variables.iter().enumerate().map(is_collapsed).map(f64::from).collect();
    marks.contains(&1.0).then_some(marks)
}

/// Whether several bounded variables have diverged together until rounding hides their ridge.
fn is_ridge_unresolved(problem: &Problem, iterate: &Iterate) -> bool {
    let offset = compute_offset_from_nominal(problem.variables, &iterate.point);
    let is_far =
        |&i: &usize| offset[i].abs() > ROUNDOFF_DISTANCE && !problem.variables[i].is_unbounded();
    (0..offset.len()).filter(is_far).count() > 1
        && Tolerance::MAXIMUM.is_significant(measure_roundoff(problem, iterate), 0.0)
}

/// Whether a distant result is dominated by rounding, or narrower than floating-point spacing.
fn is_value_unresolved(problem: &Problem, result: &LocalResult) -> bool {
    let LocalResult { iterate, roundoff_error, hessian, .. } = result;
    let is_noisy = *roundoff_error > MAX_ROUNDOFF.0.max(MAX_ROUNDOFF.1 * iterate.value.abs());
    let is_too_narrow = iterate.active.is_empty() && is_below_resolution(problem, iterate, hessian);
    (is_noisy || is_too_narrow) && {
        let offset = compute_offset_from_nominal(problem.variables, &iterate.point);
        (0..offset.len()).filter(|&i| offset[i].abs() > DIVERGENCE_DISTANCE).any(|i| {
            let is_resolved =
                compute_curvature(problem, result, i) > RESOLVED_CURVATURE * roundoff_error;
            is_too_narrow || !(is_resolved && result.is_regular())
        })
    }
}

/// The magnitude of the second derivative in one unconstrained coordinate, at a stationary point.
fn compute_curvature(problem: &Problem, result: &LocalResult, index: usize) -> f64 {
    let (derivative, _) =
        problem.variables[index].compute_transform_derivatives(result.iterate.point[index]);
    result.hessian[(index, index)].abs() * derivative.powi(2)
}

/// Whether a distant maximum has a high curvature, yet is no higher than a unit step inward.
pub fn is_roundoff_artifact(problem: &Problem, result: &LocalResult) -> bool {
    let iterate = &result.iterate;
    let offset = compute_offset_from_nominal(problem.variables, &iterate.point);
    (0..offset.len()).filter(|&i| iterate.is_free(i) && offset[i].abs() > ROUNDOFF_DISTANCE).any(
        |i| {
            let (variable, value) = (&problem.variables[i], iterate.point[i]);
            let curvature = compute_curvature(problem, result, i);
            let inward =
                move_variable(problem, iterate, i, variable.apply_step(value, -offset[i].signum()));
            curvature > MEASURABLE_CURVATURE
                && iterate.value - inward.value
                    < (MIN_DECREASE_RATIO * curvature).min(CLEAR_DECREASE)
        },
    )
}
