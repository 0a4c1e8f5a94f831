//! Coarse-to-fine profile grid search, for variables whose gradient does not lead to the maximum.
//!
//! The variable is fixed at grid values while the others are maximized. The best grid points are
//! then released, since the maximum may lie between them.

use crate::optimize::diagnose::divergence::is_valid_result;
use crate::optimize::local::feasibility::restore_feasibility;
use crate::optimize::local::projection::project_and_evaluate;
use crate::optimize::local::trust_region::{LocalResult, Termination, maximize_locally};
use crate::optimize::problem::{Iterate, Problem, VariableStatus};
use crate::optimize::roundoff::Tolerance;

/// The smallest increase that replaces the best grid point, so that the first of equals is kept.
pub const MIN_INCREASE: f64 = 1e-9;
/// The grid is refined around this many of the best points, and around the incumbent.
const REFINED_POINT_COUNT: usize = 3;
/// Each refinement divides the stride by the coarse count over this number, and at least by half it.
const REFINEMENT_DIVISOR: usize = 8;
/// The most cycles over several grids.
const MAX_CYCLES: usize = 8;

/// The values of one variable to try, and how to search them.
pub struct ProfileGrid {
    pub variable: usize,
    /// In increasing order.
    pub values: Vec<f64>,
    pub kind: GridKind,
    /// The number of points in the first pass.
    pub coarse_count: usize,
    /// The number of best points that are released.
    pub release_count: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GridKind {
    FiniteSet,
    /// The values are the midpoints of these breakpoints, between which the objective is constant.
    PiecewiseConstant(Vec<f64>),
    /// The values are on both sides of each discontinuity.
    Jumps,
    Kinks,
}

impl ProfileGrid {
    /// Whether the first pass tries every value that gives a different objective.
    pub fn is_exhaustive(&self) -> bool {
        matches!(self.kind, GridKind::FiniteSet | GridKind::PiecewiseConstant(_))
            && self.coarse_count >= self.values.len()
    }

    /// Whether the objective is discontinuous in the variable, so Newton steps must not move it.
    pub fn is_discontinuous(&self) -> bool {
        matches!(self.kind, GridKind::FiniteSet | GridKind::PiecewiseConstant(_) | GridKind::Jumps)
    }
}

/// Marks the variable of each discontinuous grid as discrete, and moves it to a member of its set.
pub fn fix_discontinuous_variables(mut iterate: Iterate, grids: &[ProfileGrid]) -> Iterate {
    for grid in grids.iter().filter(|grid| grid.is_discontinuous()) {
        let value = &mut iterate.point[grid.variable];
        let members = grid.values.iter().filter(|_| grid.kind == GridKind::FiniteSet);
        let nearest = members.min_by(|a, b| (*a - *value).abs().total_cmp(&(*b - *value).abs()));
        *value = nearest.copied().unwrap_or(*value);
        iterate.statuses[grid.variable] = Some(VariableStatus::Discrete);
    }
    iterate
}

/// The best result over all `grids`, searching one variable at a time.
pub fn search_grids(
    problem: &Problem,
    grids: &[ProfileGrid],
    mut best: LocalResult,
) -> LocalResult {
    for _ in 0..if grids.len() > 1 { MAX_CYCLES } else { 1 } {
        let previous_value = best.iterate.value;
        for grid in grids.iter().filter(|grid| !grid.values.is_empty()) {
            for result in search_grid(problem, grid, &best.iterate.clone()) {
                if is_improvement(problem, grid, &result, &best) {
                    best = result;
                }
            }
        }
        if best.iterate.value <= previous_value + MIN_INCREASE {
            break;
        }
    }
    best
}

fn is_improvement(
    problem: &Problem,
    grid: &ProfileGrid,
    result: &LocalResult,
    best: &LocalResult,
) -> bool {
    let min_increase = match result.iterate.statuses[grid.variable] {
        Some(VariableStatus::Discrete) => MIN_INCREASE,
        _ => Tolerance::PROFILE.get_threshold(0.0),
    };
    result.iterate.value > best.iterate.value + min_increase || !is_valid_result(problem, best)
}

/// The valid maxima that `grid` leads to from `base`: the best grid point if the objective is
/// discontinuous, followed by the results from the released points.
fn search_grid(problem: &Problem, grid: &ProfileGrid, base: &Iterate) -> Vec<LocalResult> {
    problem.write_trace(format_args!(
        "grid of {} values of variable {}",
        grid.values.len(),
        grid.variable
    ));
    let (best, starts) = profile_grid(problem, grid, base);
    let mut released = problem.map_tasks(starts, |mut start| {
        start.statuses[grid.variable] = None;
        maximize_locally(problem, start, 2 * problem.settings.max_iterations)
    });
    released.retain(|result| {
        let is_smooth =
            result.termination == Termination::Converged && result.iterate.active.is_empty();
        (is_smooth || !grid.is_discontinuous()) && is_valid_result(problem, result)
    });
    best.filter(|_| grid.is_discontinuous()).into_iter().chain(released).collect()
}

/// The best valid point of the profile, and the `release_count` best iterates.
fn profile_grid(
    problem: &Problem,
    grid: &ProfileGrid,
    base: &Iterate,
) -> (Option<LocalResult>, Vec<Iterate>) {
    let last_index = grid.values.len() - 1;
    let incumbent = grid.values.partition_point(|&value| value < base.point[grid.variable]);
    let (mut points, mut best) = (Vec::<(usize, f64, Iterate)>::new(), None::<LocalResult>);
    let (mut windows, mut stride) =
        (Vec::from_iter(Some(0..=last_index)), grid.values.len().div_ceil(grid.coarse_count));
    loop {
        for window in windows {
            let leader =
                best.as_ref().map(|best| &best.iterate).filter(|best| best.value > base.value);
            let mut previous = leader.unwrap_or(base).clone();
            for index in window.clone().step_by(stride).chain([*window.end()]) {
                if points.iter().any(|point| point.0 == index) {
                    continue;
                }
                let starts = &[&previous, base];
                let result =
                    maximize_with_fixed(problem, starts, grid.variable, grid.values[index]);
                let (iterate, is_valid) = (&result.iterate, is_valid_result(problem, &result));
                points.push((
                    index,
                    if is_valid { iterate.value } else { -f64::INFINITY },
                    iterate.clone(),
                ));
                if is_valid
                    && result.termination == Termination::Converged
                    && !iterate.statuses.contains(&Some(VariableStatus::AtBound))
                {
                    previous = iterate.clone();
                }
                if is_valid
                    && best
                        .as_ref()
                        .is_none_or(|best| iterate.value > best.iterate.value + MIN_INCREASE)
                {
                    best = Some(result);
                }
            }
        }
        points.sort_by(|a, b| b.1.total_cmp(&a.1));
        if stride == 1 {
            return (
                best,
                points.into_iter().take(grid.release_count).map(|point| point.2).collect(),
            );
        }
        let centres = points.iter().take(REFINED_POINT_COUNT).map(|point| point.0);
        let surround =
            |index: usize| index.saturating_sub(stride)..=(index + stride).min(last_index);
        windows = centres.chain([incumbent.min(last_index)]).map(surround).collect();
        stride =
            stride.div_ceil((grid.coarse_count / REFINEMENT_DIVISOR).max(REFINEMENT_DIVISOR / 2));
    }
}

/// Maximizes with the variable at `index` fixed at `value`, from the best of `starts`.
pub fn maximize_with_fixed(
    problem: &Problem,
    starts: &[&Iterate],
    index: usize,
    value: f64,
) -> LocalResult {
    let fix = |start: &Iterate| {
        let mut start = Iterate { active: Vec::new(), ..start.clone() };
        (start.point[index], start.statuses[index]) = (value, Some(VariableStatus::Discrete));
        project_and_evaluate(problem, start)
    };
    let others = starts[1..].iter().map(|start| fix(start));
    let start = others.fold(fix(starts[0]), |a, b| if b.value > a.value { b } else { a });
    let start = match problem.variables[index].contains(value) {
        true => restore_feasibility(problem, start),
        false => Iterate { value: f64::NEG_INFINITY, ..start },
    };
    maximize_locally(problem, start, problem.settings.max_grid_iterations)
}
