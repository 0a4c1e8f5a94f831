//! The active-set method: adds and drops inequality constraints, kinks and inclusive bounds.
//!
//! A constraint is dropped by trial, not by the sign of its multiplier, since the derivatives on
//! it may be infinite. Distances are in unconstrained units.

use nalgebra::DVector;
use rayon::prelude::*;

use super::projection::{project, project_and_evaluate};
use super::quadratic_model::ReducedQuadraticModel;
use crate::optimize::objective::{ConstraintId, ConstraintKind, FunctionEvaluation};
use crate::optimize::problem::{Iterate, Problem, VariableStatus};
use crate::optimize::roundoff::{Tolerance, compute_resolution};

/// The distances at which a constraint or a bound is released on trial.
const RELEASE_STEP_SIZES: [f64; 5] = [1e-9, 1e-7, 1e-5, 1e-3, 1e-1];
/// The fraction of a rejected step that is tried next, if no constraint blocked it.
const SHRINK_FACTOR: f64 = 0.25;
/// After a blocked step, this fraction of the distance to the constraint is tried next...
const FRACTION_TO_BOUNDARY: f64 = 0.7;
/// ...within these limits on the fraction of the step.
const BLOCKED_SHRINK_RANGE: (f64, f64) = (0.01, 0.5);
/// A point is distinguishable from a constraint beyond this multiple of the resolution.
const MIN_CLEARANCE: f64 = 256.0;
/// The distance from a constraint at which the objective is compared with its value on it.
const SINGULARITY_DISTANCE: f64 = 1e-7;
/// A jump onto a constraint is singular above this multiple of the change nearby, plus this size.
const SINGULAR_JUMP: (f64, f64) = (3.0, 1e-3);
/// A constraint passes through a vertex if its value is this fraction of its group's largest.
const VERTEX_TOLERANCE: f64 = 1e-12;
const MAX_VERTEX_CONSTRAINTS: usize = 1024;
const MAX_VERTEX_PIVOTS: usize = 64;
/// A bound is tried within this fraction of its distance from the nominal value...
const BOUND_PROXIMITY: f64 = 1e-2;
/// ...if the variable is nearer to it than at the start, or within this fraction.
const BOUND_CONTACT: f64 = 1e-6;

pub enum BlockingResult {
    /// A better iterate, with the blocking constraint added to its active set.
    Activated(Iterate),
    /// The objective is infinite on the blocking constraint.
    Singular(Iterate),
    /// No constraint improves the iterate; this fraction of the step is to be tried.
    Shrink(f64),
}

/// The constraints crossed between two points, in order, each with its fraction of the way.
pub fn find_crossings(problem: &Problem, from: &Iterate, to: &[f64]) -> Vec<(f64, ConstraintId)> {
    let (constraints, mut crossings) = (problem.constraints(), Vec::new());
    for (group, &kind) in constraints.constraint_kinds().iter().enumerate() {
        let [before, after] =
            [&from.point, to].map(|at| constraints.evaluate_constraints(group, at));
        // A row that duplicates an active one is the same constraint.
        let active = from.active.iter().filter(|id| id.group == group);
        let duplicates: Vec<_> = active.map(|id| (before[id.row], after[id.row])).collect();
        for (row, (&a, &b)) in before.iter().zip(&after).enumerate() {
            let is_crossed =
                if kind == ConstraintKind::Inequality { b < 0.0 } else { a * b <= 0.0 && a != b };
            if is_crossed && (a - b).is_finite() && !duplicates.contains(&(a, b)) {
                crossings.push((a / (a - b), ConstraintId { group, row }));
            }
        }
    }
    crossings.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    crossings.dedup_by(|later, first| later.0 == first.0 && !problem.is_inequality(later.1));
    crossings
}

/// Looks for the best constraint to activate along a `step` that led to the rejected `trial`.
pub fn find_blocking_constraint(
    problem: &Problem,
    iterate: &Iterate,
    model: &ReducedQuadraticModel,
    step: &DVector<f64>,
    trial: Option<&Iterate>,
) -> BlockingResult {
    let mut crossings = trial.map_or(Vec::new(), |to| find_crossings(problem, iterate, &to.point));
    let inequality = crossings.iter().position(|crossing| problem.is_inequality(crossing.1));
    crossings.truncate(inequality.map_or(usize::MAX, |index| index + 1));
    let Some(&(max_fraction, _)) = crossings.last() else {
        return BlockingResult::Shrink(SHRINK_FACTOR);
    };
    let activate = |index: usize| {
        let moved = model.apply_step(problem, iterate, &(step * crossings[index].0));
        let mut moved = moved.unwrap_or_else(|| iterate.clone());
        moved.active.push(crossings[index].1);
        project_and_evaluate(problem, moved)
    };
    // Bisection for the best crossing, since the objective is usually unimodal along a line.
    let (mut lo, mut hi) = (0, crossings.len() - 1);
    while lo < hi {
        let middle = (lo + hi) / 2;
        if activate(middle + 1).value > activate(middle).value {
            lo = middle + 1
        } else {
            hi = middle
        }
    }
    let best = activate(lo);
    let is_zero_step = crossings[lo].0 * step.amax() < RELEASE_STEP_SIZES[0];
    let slack =
        if is_zero_step { Tolerance::STEP.get_threshold(model.roundoff_error) } else { 0.0 };
    if best.value == f64::INFINITY {
        return BlockingResult::Singular(best);
    } else if best.value > iterate.value - slack
        && count_degrees_of_freedom(problem, &best) < model.gradient.len()
    {
        match (inequality == Some(lo)).then(|| measure_singular_jump(problem, &best)).flatten() {
            None => return BlockingResult::Activated(best),
            Some(0.0..) => {
                return BlockingResult::Singular(Iterate { value: f64::INFINITY, ..best });
            }
            Some(_) => {}
        }
    }
    let (min, max) = BLOCKED_SHRINK_RANGE;
    let blocked_fraction = (FRACTION_TO_BOUNDARY * max_fraction).clamp(min, max);
    BlockingResult::Shrink(inequality.map_or(SHRINK_FACTOR, |_| blocked_fraction))
}

fn count_degrees_of_freedom(problem: &Problem, iterate: &Iterate) -> usize {
    let zero = FunctionEvaluation::zero(iterate.point.len());
    ReducedQuadraticModel::new(problem, iterate, &zero).gradient.len()
}

/// The jump in the objective onto the newest constraint, if only rounding keeps it finite.
fn measure_singular_jump(problem: &Problem, iterate: &Iterate) -> Option<f64> {
    let newest = iterate.active.len() - 1;
    let [near, far] = [1.0, 2.0]
        .map(|factor| step_off_constraint(problem, iterate, newest, SINGULARITY_DISTANCE, factor));
    let threshold = SINGULAR_JUMP.0 * (near.value - far.value).abs() + SINGULAR_JUMP.1;
    Some(iterate.value - near.value).filter(|jump| jump.is_finite() && jump.abs() > threshold)
}

/// The inequality constraint with the smallest value in each group, and that value.
pub fn find_tightest_constraints(problem: &Problem, point: &[f64]) -> Vec<(ConstraintId, f64)> {
    let find_tightest = |group| {
        let values = problem.constraints().evaluate_constraints(group, point).into_iter();
        let (row, value) = values.enumerate().min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((ConstraintId { group, row }, value))
    };
    problem.list_groups(ConstraintKind::Inequality).filter_map(find_tightest).collect()
}

/// The tightest inequality constraints that are within `distance` but not in the active set.
pub fn find_nearly_active(
    problem: &Problem,
    iterate: &Iterate,
    distance: f64,
) -> Vec<ConstraintId> {
    let tightest = find_tightest_constraints(problem, &iterate.point).into_iter();
    let is_nearly_active = |&(id, value): &(ConstraintId, f64)| {
        !iterate.active.contains(&id)
            && value.abs() <= compute_clearance(problem, iterate, id, distance)
    };
    tightest.filter(is_nearly_active).map(|(id, _)| id).collect()
}

/// The value of a constraint at `distance` from its zero, or the least that rounding allows.
fn compute_clearance(problem: &Problem, iterate: &Iterate, id: ConstraintId, distance: f64) -> f64 {
    let function = problem.constraints().differentiate_constraint(id, &iterate.point);
    let derivatives = iterate.list_free_variables().into_iter().map(|i| {
        function.gradient[i]
            * problem.variables[i].compute_transform_derivatives(iterate.point[i]).0
    });
    let steepest = derivatives.map(f64::abs).fold(0.0, f64::max);
    (distance * steepest).max(MIN_CLEARANCE * compute_resolution(&function, &iterate.point))
}

/// Moves to `factor` times the clearance from `iterate.active[index]`, and drops that constraint.
pub fn step_off_constraint(
    problem: &Problem,
    iterate: &Iterate,
    index: usize,
    distance: f64,
    factor: f64,
) -> Iterate {
    let target = factor * compute_clearance(problem, iterate, iterate.active[index], distance);
    let mut moved = iterate.clone();
    let is_feasible = project(problem, &mut moved, Some((index, target)));
    moved.active.remove(index);
    moved.value = if is_feasible { problem.evaluate_value(&moved.point) } else { -f64::INFINITY };
    moved
}

/// A better iterate with one bound or constraint fewer, if there is one.
pub fn drop_constraint(problem: &Problem, iterate: &Iterate, roundoff: f64) -> Option<Iterate> {
    let drop_bound = |i: usize| {
        search_release_steps(iterate.value, roundoff, |fraction| {
            let mut moved = iterate.clone();
            moved.point[i] +=
                fraction * (problem.variables[i].hints.nominal_value - moved.point[i]);
            moved = project_and_evaluate(problem, moved);
            moved.statuses[i] = None;
            moved
        })
    };
    (0..iterate.point.len())
        .filter(|&i| iterate.statuses[i] == Some(VariableStatus::AtBound))
        .find_map(drop_bound)
        .or_else(|| drop_active_constraint(problem, iterate, roundoff))
        .or_else(|| pivot_degenerate_vertex(problem, iterate, roundoff))
}

/// Tries the oldest constraint first, since the newest has just improved the objective.
fn drop_active_constraint(problem: &Problem, iterate: &Iterate, roundoff: f64) -> Option<Iterate> {
    iterate.active.iter().enumerate().find_map(|(index, &id)| {
        let signs: &[f64] = if problem.is_inequality(id) { &[1.0] } else { &[1.0, -1.0] };
        signs.iter().find_map(|&sign| {
            let step_off = |distance| step_off_constraint(problem, iterate, index, distance, sign);
            search_release_steps(iterate.value, roundoff, step_off)
        })
    })
}

/// Where more constraints meet than the active set holds, an ascent may follow the others.
fn pivot_degenerate_vertex(problem: &Problem, iterate: &Iterate, roundoff: f64) -> Option<Iterate> {
    let (constraints, active_count) = (problem.constraints(), iterate.active.len());
    if active_count < 2 {
        return None;
    }
    let get_gradient = |id| constraints.differentiate_constraint(id, &iterate.point).gradient;
    let mut gradients: Vec<_> = iterate.active.iter().copied().map(get_gradient).collect();
    let mut inactive = Vec::new();
    for group in 0..constraints.constraint_kinds().len() {
        let values = constraints.evaluate_constraints(group, &iterate.point);
        let largest = values.iter().map(|v| v.abs()).filter(|v| v.is_finite()).fold(0.0, f64::max);
        let rows = (0..values.len()).filter(|&row| values[row].abs() <= VERTEX_TOLERANCE * largest);
        for id in rows.take(MAX_VERTEX_CONSTRAINTS).map(|row| ConstraintId { group, row }) {
            let gradient = get_gradient(id);
            if !gradients.contains(&gradient) {
                gradients.push(gradient);
                inactive.push(id);
            }
        }
    }
    let (mut pivoted, freedom) = (iterate.clone(), count_degrees_of_freedom(problem, iterate));
    (0..(4 * active_count * inactive.len()).min(MAX_VERTEX_PIVOTS)).find_map(|pivot| {
        let leaving = (pivot + pivot / inactive.len()) % active_count;
        let entering = pivot % inactive.len();
        std::mem::swap(&mut pivoted.active[leaving], &mut inactive[entering]);
        if count_degrees_of_freedom(problem, &pivoted) > freedom {
            std::mem::swap(&mut pivoted.active[leaving], &mut inactive[entering]);
            return None;
        }
        drop_active_constraint(problem, &pivoted, roundoff)
    })
}

/// The best iterate over `RELEASE_STEP_SIZES`, if it is significantly above `value`.
fn search_release_steps(
    mut value: f64,
    roundoff: f64,
    release: impl Fn(f64) -> Iterate,
) -> Option<Iterate> {
    let mut best = None;
    for trial in RELEASE_STEP_SIZES.into_iter().map(release) {
        if Tolerance::STEP.is_significant(trial.value - value, roundoff) {
            (value, best) = (trial.value, Some(trial));
        } else if Tolerance::STEP.is_significant(value - trial.value, roundoff) {
            break;
        }
    }
    best
}

/// Moves a variable onto an inclusive bound that it has approached since `start`, if that is no
/// worse. The transform would otherwise take infinitely many steps to reach it.
pub fn activate_bound(problem: &Problem, iterate: &Iterate, start: &[f64]) -> Option<Iterate> {
    (0..start.len()).filter(|&i| iterate.is_free(i)).find_map(|i| {
        let variable = &problem.variables[i];
        let bound = variable.bounds.iter().filter(|bound| bound.inclusive).find(|bound| {
            let [current, initial, nominal] =
                [iterate.point[i], start[i], variable.hints.nominal_value]
                    .map(|value| (value - bound.value).abs());
            current < BOUND_PROXIMITY * nominal && current < initial.max(BOUND_CONTACT * nominal)
        })?;
        let mut moved = iterate.clone();
        (moved.point[i], moved.statuses[i]) = (bound.value, Some(VariableStatus::AtBound));
        Some(project_and_evaluate(problem, moved))
            .filter(|moved| moved.value >= iterate.value && moved.value.is_finite())
    })
}
