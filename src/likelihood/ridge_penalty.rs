//! A log-likelihood with a weak ridge penalty on its regression slopes.

use super::interface::Likelihood;
use crate::optimize::{
    Constraints, DecisionVariable, DerivativeOrder, EvaluationError, FunctionEvaluation, Objective,
    VariableKind, delegate_objective,
};

/// The penalty's curvature in a slope's own scale: a twentieth of that of one typical unit.
const RELATIVE_WEIGHT: f64 = 0.05;

/// For a subsample, on which a rare level or a chance separation would make a slope diverge.
pub struct RidgePenalty<'a> {
    likelihood: Box<dyn Objective + 'a>,
    /// The index of each slope, and the curvature of its penalty.
    weights: Vec<(usize, f64)>,
}

impl<'a> RidgePenalty<'a> {
    pub fn new(likelihood: Box<dyn Likelihood + 'a>, variables: &[DecisionVariable]) -> Self {
        let weight = RELATIVE_WEIGHT * likelihood.sample_size() / likelihood.unit_count() as f64;
        let slopes = (0..variables.len()).filter(|&i| variables[i].kind == VariableKind::Slope);
        let weights = slopes.map(|i| (i, weight / variables[i].scale.powi(2))).collect();
        RidgePenalty { likelihood, weights }
    }
}

impl Objective for RidgePenalty<'_> {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        self.likelihood.evaluate(point, order, output)?;
        for &(i, weight) in self.weights.iter().filter(|(i, _)| point[*i].is_finite()) {
            output.value -= 0.5 * weight * point[i] * point[i];
            if order >= DerivativeOrder::Gradient {
                output.gradient[i] -= weight * point[i];
            }
            if order == DerivativeOrder::Hessian {
                output.hessian[(i, i)] -= weight;
            }
        }
        Ok(())
    }

    fn exact_order(&self) -> DerivativeOrder {
        self.likelihood.exact_order()
    }

    delegate_objective!(likelihood);

    fn fork(&self) -> Option<Box<dyn Objective + '_>> {
        Some(Box::new(RidgePenalty {
            likelihood: self.likelihood.fork()?,
            weights: self.weights.clone(),
        }))
    }
}
