//! Approaches a maximum with gradients only, where a Hessian costs several of them.
//!
//! The method is L-BFGS (Nocedal and Wright, algorithm 7.4), with a subsample's Hessian as its
//! initial matrix. That is nearly exact, so every step has full length.

use nalgebra::DVector;

use super::surrogate::EXACT_INCREASE;
use crate::linalg::{SymmetricFactor, SymmetricMatrix};
use crate::optimize::objective::{DerivativeOrder, FunctionEvaluation};
use crate::optimize::problem::{Iterate, Problem};

const MAX_ITERATIONS: usize = 12;
/// Newton's method is faster unless a Hessian costs this many gradients.
const MIN_COST_RATIO: f64 = 2.0;

/// A point at least as high as `start`, to be finished by Newton's method. `hessian` is that of a
/// sample of `hessian_sample_size` observations, near `start`.
pub fn approach_maximum(
    problem: &Problem,
    mut start: Iterate,
    hessian: &SymmetricMatrix,
    hessian_sample_size: f64,
) -> Iterate {
    let (objective, free) = (problem.objective, start.list_free_variables());
    if objective.estimate_cost_ns() < MIN_COST_RATIO * objective.estimate_gradient_cost_ns()
        || problem.has_constraints()
        || !problem.equalities.is_empty()
    {
        return start;
    }
    let scale = -objective.sample_size() / hessian_sample_size;
    let get_entry = |j: usize, k: usize| scale * hessian[(free[j], free[k])];
    let curvature = SymmetricMatrix::from_fn(free.len(), hessian.find_border_in(&free), get_entry);
    let Some(factor) = SymmetricFactor::new(curvature) else { return start };
    let (mut point, mut best_value) = (start.point.clone(), f64::NEG_INFINITY);
    let mut evaluation = FunctionEvaluation::zero(point.len());
    let (mut updates, mut previous) = (Vec::new(), None::<(DVector<f64>, DVector<f64>)>);
    let mut previous_increase = 0.0;
    for _ in 0..MAX_ITERATIONS {
        problem.evaluate(&point, DerivativeOrder::Gradient, &mut evaluation);
        if !(evaluation.value > best_value && evaluation.value.is_finite()) {
            break;
        }
        (best_value, start.point) = (evaluation.value, point.clone());
        let gradient = evaluation.gradient.select_rows(&free[..]);
        let update = previous.map(|(step, before)| (step, before - &gradient));
        updates.extend(update.filter(|(step, change)| step.dot(change) > 0.0));
        let step = apply_inverse(&factor, &updates, gradient.clone());
        free.iter().zip(&step).for_each(|(&i, step)| point[i] += step);
        if !free.iter().all(|&i| problem.variables[i].is_interior(point[i])) {
            break;
        }
        // The increase that will remain after this step, if the convergence is linear.
        let increase = 0.5 * gradient.dot(&step);
        let remaining = increase * (increase / previous_increase).min(1.0);
        if remaining < 0.5 * EXACT_INCREASE * objective.sample_size() {
            return Iterate { point, ..start };
        }
        (previous, previous_increase) = (Some((step, gradient)), increase);
    }
    start
}

/// The two-loop recursion. Each update is a step and the decrease of the gradient along it.
fn apply_inverse(
    factor: &SymmetricFactor,
    updates: &[(DVector<f64>, DVector<f64>)],
    vector: DVector<f64>,
) -> DVector<f64> {
    let Some(((step, change), earlier)) = updates.split_last() else {
        return factor.solve(&vector);
    };
    let weight = step.dot(&vector) / step.dot(change);
    let inner = apply_inverse(factor, earlier, vector - weight * change);
    (weight - change.dot(&inner) / step.dot(change)) * step + inner
}
