//! Builds the profile grids that a problem requires: finite sets, integer ranges and breakpoints.

use rayon::prelude::*;

use super::grid_search::{GridKind, ProfileGrid};
use crate::optimize::coordinates::get_generic_direction;
use crate::optimize::diagnose::outcome::Plateau;
use crate::optimize::objective::{Breakpoints, ConstraintKind};
use crate::optimize::problem::{Iterate, Problem, VariableStatus};
use crate::optimize::variable::VariableKind;

/// The number of coarse points is the work budget over this many evaluations, within this range.
const EVALUATIONS_PER_POINT: f64 = 16.0 / 3.0;
const COARSE_COUNT_RANGE: (f64, f64) = (24.0, 4096.0);
/// A continuous profile needs no more coarse points than this.
const MAX_CONTINUOUS_COARSE_COUNT: usize = 40;
const BREAKPOINT_RELEASE_COUNT: usize = 2;
/// A longer range of integers is searched from its relaxed maximum only.
const MAX_INTEGER_RANGE: f64 = 1e6;
/// With more kinks than this the objective is effectively smooth, unless starts disagree.
const MAX_DISTINCT_KINKS: usize = 2000;
/// The number of evenly spaced breakpoints that are tested for a jump.
const JUMP_TEST_COUNT: usize = 5;
/// A jump exceeds this absolute size plus this fraction of the objective.
const JUMP_TOLERANCE: (f64, f64) = (1e-3, 1e-9);
/// The test is made this far from the start, where a model may treat both sides alike.
const JUMP_TEST_OFFSET: f64 = 0.1;

/// `start` is a feasible iterate, near which the breakpoints are classified.
pub fn build_grids(problem: &Problem, start: &Iterate) -> Vec<ProfileGrid> {
    let mut merged: Vec<Breakpoints> = Vec::new();
    let kinks = problem.list_groups(ConstraintKind::Kink);
    for breakpoints in kinks.filter_map(|group| problem.constraints().find_breakpoints(group)) {
        match merged.iter_mut().find(|known| known.variable == breakpoints.variable) {
            Some(known) => known.values.extend(breakpoints.values),
            None => merged.push(breakpoints),
        }
    }
    merged.retain(|x| {
        let kind = &problem.variables[x.variable].kind;
        start.is_free(x.variable) && matches!(kind, VariableKind::Real | VariableKind::Integer)
    });
    let sets = problem.variables.iter().enumerate().filter_map(|(i, variable)| {
        match (&variable.kind, start.statuses[i]) {
            (VariableKind::FiniteSet(members), Some(VariableStatus::Discrete)) => {
                Some((i, GridKind::FiniteSet, members.clone()))
            }
            _ => None,
        }
    });
    let classified =
        merged.into_iter().map(|breakpoints| classify_breakpoints(problem, start, breakpoints));
    classified.chain(sets).map(|grid| create_grid(problem, grid)).collect()
}

/// The grid of every value of the integer variable at `index`, if its range is finite.
pub fn build_integer_grid(problem: &Problem, index: usize) -> Option<ProfileGrid> {
    let [lower, upper] = [-1.0, 1.0].map(|sign| problem.variables[index].get_bound(sign).value);
    (upper - lower <= MAX_INTEGER_RANGE).then(|| {
        let values = (lower.ceil() as i64..=upper.floor() as i64).map(|value| value as f64);
        create_grid(problem, (index, GridKind::FiniteSet, values.collect()))
    })
}

fn create_grid(
    problem: &Problem,
    (variable, kind, values): (usize, GridKind, Vec<f64>),
) -> ProfileGrid {
    let budget = problem.settings.work_budget_ns / problem.objective.estimate_cost_ns();
    let max_count =
        (budget / EVALUATIONS_PER_POINT).clamp(COARSE_COUNT_RANGE.0, COARSE_COUNT_RANGE.1) as usize;
    let (coarse_count, release_count) = match kind {
        GridKind::Kinks => (max_count.min(MAX_CONTINUOUS_COARSE_COUNT), BREAKPOINT_RELEASE_COUNT),
        GridKind::Jumps => (max_count, BREAKPOINT_RELEASE_COUNT),
        _ => (max_count, 0),
    };
    ProfileGrid { variable, values, kind, coarse_count, release_count }
}

/// The variable, kind and values of the grid for `breakpoints`.
fn classify_breakpoints(
    problem: &Problem,
    start: &Iterate,
    breakpoints: Breakpoints,
) -> (usize, GridKind, Vec<f64>) {
    let Breakpoints { variable: index, mut values, is_piecewise_constant } = breakpoints;
    let variable = &problem.variables[index];
    let is_integer = variable.kind == VariableKind::Integer;
    if is_integer {
        values = values.iter().flat_map(|x| [x.ceil() - 1.0, x.round(), x.floor() + 1.0]).collect();
    }
    values.retain(
        |&value| if is_integer { variable.contains(value) } else { variable.is_interior(value) },
    );
    let bounds = variable.bounds.iter().map(|bound| bound.value);
    values.extend(bounds.filter(|_| is_piecewise_constant && !is_integer));
    values.par_sort_unstable_by(f64::total_cmp);
    values.dedup();
    if is_integer {
        // Between breakpoints the objective is smooth, so the integer search covers the rest.
        return (index, GridKind::FiniteSet, values);
    }
    let list_midpoints = || values.array_windows().map(|[a, b]| 0.5 * (a + b)).collect();
    if is_piecewise_constant {
        return (index, GridKind::PiecewiseConstant(values.clone()), list_midpoints());
    }
    let get_sides = |&value: &f64| {
        let gap =
            4.0 * f64::EPSILON * value.abs().max(variable.compute_transform_derivatives(value).0);
        [value - gap, value + gap]
    };
    let mut point = start.point.clone();
    for i in start.list_free_variables() {
        point[i] =
            problem.variables[i].apply_step(point[i], JUMP_TEST_OFFSET * get_generic_direction(i));
    }
    let mut evaluate_at = |value: f64| {
        point[index] = value;
        problem.evaluate_value(&point)
    };
    let tested =
        (1..=JUMP_TEST_COUNT).filter_map(|k| values.get(values.len() * k / (JUMP_TEST_COUNT + 1)));
    let has_jumps =
        tested.map(|value| get_sides(value).map(&mut evaluate_at)).any(|[below, above]| {
            (below - above).is_finite()
                && (below - above).abs() > JUMP_TOLERANCE.0 + JUMP_TOLERANCE.1 * below.abs()
        });
    if has_jumps {
        (index, GridKind::Jumps, values.iter().flat_map(get_sides).collect())
    } else if values.get(values.len() / 2).is_some_and(|&value| evaluate_at(value).is_finite()) {
        (index, GridKind::Kinks, values)
    } else {
        // The density vanishes at each breakpoint, so the maxima lie between them.
        (index, GridKind::Kinks, list_midpoints())
    }
}

pub fn is_effectively_smooth(grid: &ProfileGrid) -> bool {
    grid.kind == GridKind::Kinks && grid.values.len() > MAX_DISTINCT_KINKS
}

/// Moves a change point to the middle of the interval on which the objective is constant.
pub fn centre_change_point(grid: &ProfileGrid, point: &mut [f64]) -> Option<Plateau> {
    let GridKind::PiecewiseConstant(breakpoints) = &grid.kind else { return None };
    let above = breakpoints.partition_point(|&value| value < point[grid.variable]);
    let ends = [*breakpoints.get(above.checked_sub(1)?)?, *breakpoints.get(above)?];
    let endpoints = ends.map(|end| {
        point[grid.variable] = end;
        point.to_vec()
    });
    point[grid.variable] = 0.5 * (ends[0] + ends[1]);
    Some(Plateau { endpoints })
}
