//! Phase one: finds a point at which the objective is defined.

use super::active_set::find_tightest_constraints;
use super::projection::{create_iterate, move_variable, project};
use crate::optimize::coordinates::get_nominal_point;
use crate::optimize::objective::ConstraintKind;
use crate::optimize::problem::{Iterate, Problem};
use crate::optimize::variable::VariableKind;

/// Trial steps along one variable, in unconstrained units. A factor of e^96 covers any unit.
pub const COORDINATE_STEP_SIZES: [f64; 8] = [0.5, 1.5, 3.0, 6.0, 12.0, 24.0, 48.0, 96.0];
/// The projections onto violated constraints for each variable, and in total.
const MAX_PROJECTIONS: (usize, usize) = (8, 200);

/// A feasible iterate near the nominal values, if there is one.
pub fn create_nominal_iterate(problem: &Problem) -> Iterate {
    restore_feasibility(problem, create_iterate(problem, &get_nominal_point(problem.variables)))
}

/// Moves one variable at a time to reduce the number of violated constraints, and then projects
/// onto those that remain. An iterate whose value is finite is returned unchanged.
pub fn restore_feasibility(problem: &Problem, mut iterate: Iterate) -> Iterate {
    if iterate.value > f64::NEG_INFINITY || !project(problem, &mut iterate.clone(), None) {
        return iterate;
    }
    let mut violation_count = usize::MAX;
    while iterate.value == f64::NEG_INFINITY {
        let (from, free) = (&iterate, iterate.list_free_variables().into_iter());
        let trials =
            free.filter(|&i| problem.variables[i].kind != VariableKind::Slope).flat_map(|i| {
                let variable = &problem.variables[i];
                let steps = COORDINATE_STEP_SIZES.into_iter().flat_map(|size| [size, -size]);
                let stepped = steps.map(move |step| variable.apply_step(from.point[i], step));
                let values = variable.hints.candidates.iter().copied().chain(stepped);
                values.map(move |value| move_variable(problem, from, i, value))
            });
        let scored = trials.filter(|trial| trial.value < f64::INFINITY).map(|trial| {
            (
                if trial.value.is_finite() { 0 } else { count_violations(problem, &trial.point) },
                trial,
            )
        });
        // The first of equal trials is the shortest move.
        let best = scored.min_by(|a, b| a.0.cmp(&b.0).then(b.1.value.total_cmp(&a.1.value)));
        match best.filter(|(count, trial)| *count < violation_count || trial.value.is_finite()) {
            Some(best) => (violation_count, iterate) = best,
            None => return project_onto_violated_constraints(problem, iterate),
        }
    }
    iterate
}

fn project_onto_violated_constraints(problem: &Problem, mut iterate: Iterate) -> Iterate {
    for _ in 0..(MAX_PROJECTIONS.0 * iterate.point.len()).min(MAX_PROJECTIONS.1) {
        let tightest = find_tightest_constraints(problem, &iterate.point);
        let Some(&(violated, _)) = tightest.iter().find(|(_, value)| *value < 0.0) else { break };
        iterate.active.push(violated);
        let mut moved = iterate.clone();
        while !project(problem, &mut moved, None) && !iterate.active.is_empty() {
            iterate.active.remove(0);
            moved = iterate.clone();
        }
        if moved.active.is_empty() {
            break;
        }
        iterate = Iterate { value: problem.evaluate_value(&moved.point), ..moved };
    }
    iterate
}

/// The number of violated inequality constraints.
pub fn count_violations(problem: &Problem, point: &[f64]) -> usize {
    let groups = problem.list_groups(ConstraintKind::Inequality);
    let values = groups.flat_map(|group| problem.constraints().evaluate_constraints(group, point));
    values.filter(|value| *value < 0.0).count()
}
