//! Finds where one variable's profile falls to a given level, by Newton's method on the level and
//! the other variables' optimality together (Venzon and Moolgavkar, 1988).
//!
//! On a nearly quadratic objective this takes two or three evaluations, where a continuation takes
//! a dozen. Any irregular case returns `None`.

use nalgebra::DVector;

use super::quadratic_model::ReducedQuadraticModel;
use super::subproblem::compute_newton_step;
use crate::optimize::objective::FunctionEvaluation;
use crate::optimize::problem::{Iterate, Problem};
use crate::optimize::roundoff::Tolerance;

const MAX_ITERATIONS: usize = 6;
/// The first step is at most this long in unconstrained units, and each later one at most this
/// fraction of the one before, measured in standard errors.
const MAX_STEPS: (f64, f64) = (1.0, 0.3);
/// The error after a step of this many standard errors is about its square, over the square root
/// of the sample size.
const STEP_TOLERANCE: f64 = 1e-4;

/// The value of variable `index`, on the side `sign` of a regular `maximum`, at which its profile
/// equals `level`. `evaluation` has the derivatives at the maximum.
pub fn find_level_crossing(
    problem: &Problem,
    (maximum, evaluation): (&Iterate, &FunctionEvaluation),
    (index, sign): (usize, f64),
    level: f64,
) -> Option<f64> {
    let is_regular = (0..maximum.point.len()).all(|i| maximum.is_free(i) || problem.is_fixed(i));
    (is_regular && problem.equalities.is_empty() && !problem.has_constraints()).then_some(())?;
    let mut model = ReducedQuadraticModel::new(problem, maximum, evaluation);
    let position = model.free_variables.iter().position(|&i| i == index)?;
    let unit = DVector::from_fn(model.gradient.len(), |j, _| f64::from(j == position));
    let (mut iterate, mut previous_length) = (maximum.clone(), f64::INFINITY);
    for _ in 0..MAX_ITERATIONS {
        let newton = model.is_finite().then(|| compute_newton_step(&model))??;
        let tangent = newton.factor.solve(&unit);
        let height = 2.0 * (model.value - level) + newton.decrement;
        let step = newton.step + sign * (height / tangent[position]).sqrt() * tangent;
        let length = model.curvature.compute_quadratic_form(&step).sqrt();
        (step.amax() <= MAX_STEPS.0 && length <= MAX_STEPS.1 * previous_length).then_some(())?;
        iterate = model.apply_step(problem, &iterate, &step)?;
        if length < STEP_TOLERANCE.max(Tolerance::STEP.get_threshold(model.roundoff_error)) {
            return Some(iterate.point[index]);
        }
        (model, previous_length) = (ReducedQuadraticModel::evaluate_at(problem, &iterate), length);
    }
    None
}
