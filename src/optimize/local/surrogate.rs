//! Maximizes an expensive objective through a subsample's, corrected to match its value, gradient
//! and Hessian at a point.
//!
//! The subsample then supplies only the third and higher derivatives. Its maximum is about a
//! hundred times nearer to the true one than a Newton step is, which saves a pass over the rows.

use nalgebra::DVector;

use super::feasibility::count_violations;
use super::quadratic_model::ReducedQuadraticModel;
use super::subproblem::compute_newton_step;
use super::trust_region::{LocalResult, maximize_locally};
use crate::optimize::coordinates::compute_displacement;
use crate::optimize::objective::{
    Constraints, DerivativeOrder, EvaluationError, FunctionEvaluation, Objective,
};
use crate::optimize::problem::{Iterate, Problem};

const MAX_CORRECTIONS: usize = 3;
const MAX_SURROGATE_ITERATIONS: usize = 8;
/// The correction is not trusted beyond this distance, in unconstrained units.
const MAX_SURROGATE_DISTANCE: f64 = 1.0;
/// Below this increase per observation, the surrogate's Hessian is accurate to six digits and its
/// maximum to ten.
pub(super) const EXACT_INCREASE: f64 = 5e-9;

/// That assumes a representative subsample. It has no rows of a rare level, so the relative error of
/// the Hessian is also estimated, in every direction.
const MAX_HESSIAN_ERROR: f64 = 2e-5;

/// Corrects the surrogate once for each pass over all the rows, and falls back to the objective.
pub fn maximize_with_surrogate(
    problem: &Problem,
    subsample: &dyn Objective,
    mut start: Iterate,
) -> LocalResult {
    for pass_count in 1..=MAX_CORRECTIONS {
        let Some(surrogate) = Surrogate::new(problem, subsample, &start.point) else { break };
        let surrogate_problem = Problem { objective: &surrogate, ..*problem };
        let result = maximize_locally(&surrogate_problem, start.clone(), MAX_SURROGATE_ITERATIONS);
        let Iterate { point, value, active, .. } = &result.iterate;
        let distance = compute_displacement(problem.variables, &start.point, point).amax();
        let is_trusted = result.is_regular() && distance < MAX_SURROGATE_DISTANCE;
        // The subsample may lack the rows that determine a constraint.
        if !is_trusted || !active.is_empty() || count_violations(problem, point) > 0 {
            break;
        } else if value - result.history[0].1 < EXACT_INCREASE * surrogate.sample_size()
            && !problem.has_kinks()
            && surrogate.estimate_hessian_error(problem, &result) < MAX_HESSIAN_ERROR
        {
            return LocalResult { iterations: pass_count, ..result };
        }
        start = result.iterate;
    }
    maximize_locally(problem, start, problem.settings.max_iterations)
}

struct Surrogate<'a> {
    subsample: &'a dyn Objective,
    /// The full sample size over the subsample's.
    scale: f64,
    origin: DVector<f64>,
    /// The objective minus the scaled subsample's, at `origin`.
    difference: FunctionEvaluation,
}

impl<'a> Surrogate<'a> {
    /// `None` unless both functions are smooth at `point`.
    fn new(problem: &Problem, subsample: &'a dyn Objective, point: &[f64]) -> Option<Self> {
        let scale = problem.objective.sample_size() / subsample.sample_size();
        let mut difference = problem.evaluate_with_hessian(point);
        let approximation =
            Problem { objective: subsample, ..*problem }.evaluate_with_hessian(point);
        difference.value -= scale * approximation.value;
        difference.gradient -= scale * approximation.gradient;
        difference
            .hessian
            .zip_apply(&approximation.hessian, |entry, other| *entry -= scale * other);
        let is_smooth = difference.hessian.iter().chain([&difference.value]).all(|x| x.is_finite());
        let origin = DVector::from_column_slice(point);
        is_smooth.then_some(Surrogate { subsample, scale, origin, difference })
    }

    /// The step to `result`, times the subsample's relative error in the curvature. Its third
    /// derivatives are about as wrong as its second.
    fn estimate_hessian_error(&self, problem: &Problem, result: &LocalResult) -> f64 {
        let step = DVector::from_column_slice(&result.iterate.point) - &self.origin;
        let mismatch = FunctionEvaluation {
            gradient: self.difference.hessian.multiply_vector(&step),
            hessian: result.hessian.clone(),
            ..FunctionEvaluation::zero(0)
        };
        let model = ReducedQuadraticModel::new(problem, &result.iterate, &mismatch);
        compute_newton_step(&model).map_or(f64::INFINITY, |newton| {
            newton.step.iter().fold(0.0, |max, entry| entry.abs().max(max))
        })
    }
}

impl Objective for Surrogate<'_> {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        self.subsample.evaluate(point, order, output)?;
        let FunctionEvaluation { value, gradient, hessian, .. } = &self.difference;
        let step = DVector::from_column_slice(point) - &self.origin;
        let gradient_change = hessian.multiply_vector(&step);
        let correction = value + step.dot(&(gradient + 0.5 * &gradient_change));
        output.value = self.scale * output.value + correction;
        output.roundoff_error *= self.scale;
        if order > DerivativeOrder::Value {
            output.gradient = self.scale * &output.gradient + (gradient + gradient_change);
            output
                .hessian
                .zip_apply(hessian, |entry, difference| *entry = self.scale * *entry + difference);
        }
        Ok(())
    }

    fn exact_order(&self) -> DerivativeOrder {
        self.subsample.exact_order()
    }

    fn sample_size(&self) -> f64 {
        self.scale * self.subsample.sample_size()
    }

    fn estimate_cost_ns(&self) -> f64 {
        self.subsample.estimate_cost_ns()
    }

    fn constraints(&self) -> &dyn Constraints {
        self.subsample.constraints()
    }
}
