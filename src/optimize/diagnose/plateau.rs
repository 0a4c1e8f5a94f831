//! Finds a segment of maxima between two kinks or constraints, as for the median of an even sample.

use super::outcome::Plateau;
use crate::optimize::local::active_set::{find_crossings, step_off_constraint};
use crate::optimize::local::projection::project_and_evaluate;
use crate::optimize::local::quadratic_model::ReducedQuadraticModel;
use crate::optimize::local::subproblem::find_min_curvature_direction;
use crate::optimize::local::trust_region::LocalResult;
use crate::optimize::problem::{Iterate, Problem, VariableStatus};
use crate::optimize::roundoff::Tolerance;

/// The distances, in unconstrained units, within which each end of a plateau is sought.
const END_SEARCH_DISTANCES: [f64; 4] = [1e-4, 1e-2, 1.0, 8.0];
/// A kink is left by this fraction of the spacing of the kinks, 1 / `sample_size`, and at most by
/// this distance.
const ENTRY_DISTANCE: (f64, f64) = (0.01, 1e-4);
/// A derivative below this size is zero, since each row contributes about 1.
const FLAT_DERIVATIVE: f64 = 1e-3;

/// An iterate just off an active kink with the same value, if the kink is the end of a plateau.
pub fn enter_plateau(problem: &Problem, result: &LocalResult) -> Option<Iterate> {
    let iterate = &result.iterate;
    let distance = (ENTRY_DISTANCE.0 / problem.objective.sample_size()).min(ENTRY_DISTANCE.1);
    let tolerance = (FLAT_DERIVATIVE * distance).max(4.0 * result.roundoff_error);
    (0..iterate.active.len())
        .filter(|&index| !problem.is_inequality(iterate.active[index]))
        .flat_map(|index| {
            [1.0, -1.0].map(|sign| step_off_constraint(problem, iterate, index, distance, sign))
        })
        .find(|moved| (moved.value - iterate.value).abs() < tolerance)
}

/// The plateau through `iterate`, and its midpoint with one variable fixed there.
pub fn find_plateau(problem: &Problem, iterate: &Iterate) -> Option<(Plateau, Iterate)> {
    let model =
        problem.has_constraints().then(|| ReducedQuadraticModel::evaluate_at(problem, iterate))?;
    let direction = find_min_curvature_direction(&model)?;
    let find_end = |sign: f64| {
        let (step, id) = END_SEARCH_DISTANCES.into_iter().find_map(|distance| {
            let step = &direction * (sign * distance);
            let trial = model.apply_step(problem, iterate, &step)?;
            let &(fraction, id) = find_crossings(problem, iterate, &trial.point).first()?;
            Some((step * fraction, id))
        })?;
        let mut end = model.apply_step(problem, iterate, &step)?;
        end.active.push(id);
        let end = project_and_evaluate(problem, end);
        let tolerance = Tolerance::TIE.get_threshold(model.roundoff_error);
        ((end.value - iterate.value).abs() < tolerance).then_some(end.point)
    };
    let endpoints = [find_end(1.0)?, find_end(-1.0)?];
    let point = endpoints[0].iter().zip(&endpoints[1]).map(|(a, b)| a + 0.5 * (b - a)).collect();
    let mut midpoint = Iterate { point, ..iterate.clone() };
    midpoint.statuses[model.independent_variables[direction.iamax()]] =
        Some(VariableStatus::AtLimit);
    Some((Plateau { endpoints }, project_and_evaluate(problem, midpoint)))
}
