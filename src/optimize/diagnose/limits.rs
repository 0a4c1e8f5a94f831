//! Records the variables that tend to a limit in which the objective has a finite supremum.
//! Distances are in unconstrained units.

use super::divergence::{DIVERGENCE_DISTANCE, DIVERGENCE_RATIO, compute_terminal_growth_rate};
use super::outcome::Failure;
use crate::optimize::coordinates::{
    compute_direction, compute_displacement, compute_distance, compute_offset_from_nominal,
    get_nominal_point,
};
use crate::optimize::local::feasibility::count_violations;
use crate::optimize::local::trust_region::LocalResult;
use crate::optimize::problem::{Iterate, Problem, VariableStatus};

/// A variable is stationary if it moves less than this fraction as far as the fastest one.
pub const STATIONARY_RATIO: f64 = 0.01;
/// An unfinished run is at a limit beyond this distance, if it gains less than this per unit.
const SLOW_LIMIT: (f64, f64) = (5.0, 5e-3);
/// A curvature diverges if it grows by this factor, and exceeds this size per observation.
const DIVERGENT_CURVATURE: (f64, f64) = (2.0, 1e4);
/// An edge is discontinuous if this step loses 1 more than this multiple of the predicted decrease.
const EDGE_TEST: (f64, f64) = (1e-4, 2e3);

#[derive(Default)]
pub struct Limits {
    /// Each variable with the sign of its direction.
    pub divergent: Vec<(usize, f64)>,
    pub superefficient: Vec<usize>,
}

impl Limits {
    /// For a run that could not converge: it may be far along a ridge that has almost stopped
    /// rising, where several variables diverge together.
    pub fn record_slow_limit(
        &mut self,
        problem: &Problem,
        result: &LocalResult,
    ) -> Result<Iterate, Failure> {
        let (variables, iterate) = (problem.variables, &result.iterate);
        let distance = compute_distance(variables, &get_nominal_point(variables), &iterate.point);
        match compute_terminal_growth_rate(variables, result) {
            Some((rate, from)) if distance > SLOW_LIMIT.0 && rate < SLOW_LIMIT.1 => {
                self.record_limit(problem, from, iterate.clone())
            }
            _ => Err(Failure::NotConverged(iterate.point.clone())),
        }
    }

    /// Records the variables that diverge between `from` and `to`, and fixes the fastest in `to`.
    pub fn record_limit(
        &mut self,
        problem: &Problem,
        from: &[f64],
        mut to: Iterate,
    ) -> Result<Iterate, Failure> {
        let variables = problem.variables;
        let direction = compute_direction(variables, from, &to.point, DIVERGENCE_RATIO);
        let divergent: Vec<usize> = (0..from.len()).filter(|&i| direction[i] != 0.0).collect();
        if divergent.iter().any(|&i| variables[i].is_linear()) {
            return Err(Failure::Diverges(compute_direction(
                variables,
                from,
                &to.point,
                STATIONARY_RATIO,
            )));
        }
        // Two signs of rounding: several unbounded variables diverge, or a distant one moves inward.
        let offset = compute_offset_from_nominal(variables, &to.point);
        if divergent.len() > 1 && divergent.iter().all(|&i| variables[i].is_unbounded())
            || divergent.iter().any(|&i| offset[i] * direction[i].signum() < -DIVERGENCE_DISTANCE)
        {
            return Err(Failure::NotConverged(to.point));
        }
        self.divergent.extend(divergent.iter().map(|&i| (i, direction[i].signum())));
        let [before, after] = [from, &to.point].map(|at| problem.evaluate_with_hessian(at).hessian);
        for i in to.list_free_variables().into_iter().filter(|i| !divergent.contains(i)) {
            let derivative = variables[i].compute_transform_derivatives(to.point[i]).0;
            let curvature = after[(i, i)].abs() * derivative.powi(2);
            if after[(i, i)].abs() > DIVERGENT_CURVATURE.0 * before[(i, i)].abs()
                && curvature > DIVERGENT_CURVATURE.1 * problem.objective.sample_size()
                || is_on_edge(problem, &to, i, curvature)
            {
                self.superefficient.push(i);
            }
        }
        let mut displacement = compute_displacement(variables, from, &to.point);
        (0..from.len()).filter(|&i| !to.is_free(i)).for_each(|i| displacement[i] = 0.0);
        to.statuses[displacement.iamax()] = Some(VariableStatus::AtLimit);
        Ok(to)
    }
}

/// Whether a short step loses far more than `curvature` predicts. Far into a limit, an edge is too
/// sharp for any floating-point number to lie on it.
fn is_on_edge(problem: &Problem, iterate: &Iterate, index: usize, curvature: f64) -> bool {
    [EDGE_TEST.0, -EDGE_TEST.0].into_iter().any(|step| {
        let mut point = iterate.point.clone();
        point[index] = problem.variables[index].apply_step(point[index], step);
        let threshold = 1.0 + EDGE_TEST.1 * 0.5 * curvature * step * step;
        count_violations(problem, &point) == 0
            && iterate.value - problem.evaluate_value(&point) > threshold
    })
}
