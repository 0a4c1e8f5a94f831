//! Newton's method on the stack, for up to four free variables.
//!
//! Thousands of groups or replicates each start near their maximum, where the trust-region
//! bookkeeping would cost more than the objective. Any irregular case returns `None`.

use nalgebra::{SMatrix, SVector};

use super::convergence::{is_converged, is_pivot_negligible};
use super::quadratic_model::compute_hessian_entry;
use super::trust_region::{LocalResult, Termination};
use crate::optimize::objective::{DerivativeOrder, FunctionEvaluation};
use crate::optimize::problem::{Iterate, Problem};
use crate::optimize::roundoff::{Tolerance, is_below_resolution};

const MAX_ITERATIONS: usize = 10;

/// The maximum, if every step from `start` is an ascent and every Hessian is definite.
pub fn maximize_with_small_newton(problem: &Problem, start: &[f64]) -> Option<LocalResult> {
    if !problem.equalities.is_empty() || problem.has_kinks() {
        return None;
    }
    let mut free = (0..start.len()).filter(|&i| !problem.is_fixed(i));
    match [(); 5].map(|()| free.next()) {
        [Some(a), None, ..] => run_newton(problem, [a], start),
        [Some(a), Some(b), None, ..] => run_newton(problem, [a, b], start),
        [Some(a), Some(b), Some(c), None, _] => run_newton(problem, [a, b, c], start),
        [Some(a), Some(b), Some(c), Some(d), None] => run_newton(problem, [a, b, c, d], start),
        _ => None,
    }
}

fn run_newton<const N: usize>(
    problem: &Problem,
    free: [usize; N],
    start: &[f64],
) -> Option<LocalResult> {
    let variables = problem.variables;
    let mut iterate =
        Iterate { value: -f64::INFINITY, ..problem.create_unevaluated_iterate(start) };
    let mut function = FunctionEvaluation::zero(start.len());
    for iterations in 0..MAX_ITERATIONS {
        problem.evaluate(&iterate.point, DerivativeOrder::Hessian, &mut function);
        let FunctionEvaluation { value, roundoff_error, .. } = function;
        if !value.is_finite()
            || Tolerance::STEP.is_significant(iterate.value - value, roundoff_error)
        {
            return None;
        }
        let derivatives =
            free.map(|i| variables[i].compute_transform_derivatives(iterate.point[i]));
        let gradient =
            SVector::<f64, N>::from_fn(|j, _| function.gradient[free[j]] * derivatives[j].0);
        let curvature = SMatrix::<f64, N, N>::from_fn(|j, k| {
            -compute_hessian_entry(&function, &free, &derivatives, j, k)
        });
        let factor = curvature.cholesky()?;
        let step = factor.solve(&gradient);
        let (decrement, length) = (gradient.dot(&step), step.amax());
        for (&i, step) in free.iter().zip(&step) {
            iterate.point[i] = variables[i].apply_step(iterate.point[i], step / length.max(1.0));
        }
        iterate.value = value;
        if is_converged(decrement, length, problem.objective.sample_size()) {
            let is_irregular = is_below_resolution(problem, &iterate, &function.hessian)
                || (0..N).any(|j| is_pivot_negligible(factor.l_dirty()[(j, j)], curvature[(j, j)]));
            iterate.value += 0.5 * decrement;
            return (!is_irregular).then(|| LocalResult {
                iterate,
                termination: Termination::Converged,
                iterations,
                roundoff_error,
                history: Vec::new(),
                hessian: function.hessian,
                is_ill_conditioned: false,
            });
        }
    }
    None
}
