//! Quasi-Newton updates of a Hessian, for an objective that has only an exact gradient.

use std::sync::{Mutex, PoisonError};

use nalgebra::{DMatrix, DVector};

use crate::optimize::coordinates::compute_displacement;
use crate::optimize::finite_difference::{Differences, difference_gradients};
use crate::optimize::objective::{
    Constraints, DerivativeOrder, EvaluationError, FunctionEvaluation, Objective,
    delegate_objective,
};
use crate::optimize::variable::DecisionVariable;

/// Over a longer step, in unconstrained units, the Hessian changes too much for an update.
const MAX_SECANT_LENGTH: f64 = 0.6;
/// An update is skipped if its denominator is this small against its terms (Nocedal and Wright, 6.26).
const MIN_DENOMINATOR_RATIO: f64 = 1e-3;
/// A rank-one update that changes a definite Hessian by more than this fraction in some direction
/// could make it singular, so the BFGS update replaces it.
const MAX_RELATIVE_UPDATE: f64 = 0.5;

/// For one local run: each Hessian depends on the evaluations before it.
pub struct SecantObjective<'a> {
    objective: &'a dyn Objective,
    variables: &'a [DecisionVariable],
    initial_hessian: Option<DMatrix<f64>>,
    best: Mutex<Option<Anchor>>,
}

/// The highest point so far, with the current Hessian.
struct Anchor {
    point: Vec<f64>,
    value: f64,
    gradient: DVector<f64>,
    hessian: DMatrix<f64>,
}

impl<'a> SecantObjective<'a> {
    /// Without an `initial_hessian`, the first is a difference of gradients.
    pub fn new(
        objective: &'a dyn Objective,
        variables: &'a [DecisionVariable],
        initial_hessian: Option<DMatrix<f64>>,
    ) -> Self {
        SecantObjective { objective, variables, initial_hessian, best: Mutex::default() }
    }

    fn is_near(&self, from: &[f64], to: &[f64]) -> bool {
        let is_released = |i: usize| !self.variables[i].is_interior(from[i]) && from[i] != to[i];
        compute_displacement(self.variables, from, to).amax() <= MAX_SECANT_LENGTH
            && !(0..from.len()).any(is_released)
    }
}

impl Anchor {
    fn update_hessian(&mut self, point: &[f64], gradient: &DVector<f64>) {
        let step = DVector::from_column_slice(point) - DVector::from_column_slice(&self.point);
        let (change, predicted) = (gradient - &self.gradient, &self.hessian * &step);
        let residual = &change - &predicted;
        let denominator = residual.dot(&step);
        let is_large = (-&self.hessian).cholesky().is_some_and(|factor| {
            factor.solve(&residual).dot(&residual) > MAX_RELATIVE_UPDATE * denominator.abs()
        });
        if is_large && change.dot(&step) < 0.0 {
            self.hessian.ger(change.dot(&step).recip(), &change, &change, 1.0);
            self.hessian.ger(-predicted.dot(&step).recip(), &predicted, &predicted, 1.0);
        } else if denominator.abs() > MIN_DENOMINATOR_RATIO * residual.abs().dot(&step.abs()) {
            self.hessian.ger(denominator.recip(), &residual, &residual, 1.0);
        }
    }
}

impl Objective for SecantObjective<'_> {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        self.objective.evaluate(point, order.min(DerivativeOrder::Gradient), output)?;
        if order < DerivativeOrder::Hessian || !output.value.is_finite() {
            return Ok(());
        }
        let mut best = self.best.lock().unwrap_or_else(PoisonError::into_inner).take();
        let is_best =
            best.as_ref().is_none_or(|best| output.value >= best.value - output.roundoff_error);
        let hessian = match (&mut best, &self.initial_hessian) {
            (Some(best), _) if self.is_near(&best.point, point) => {
                best.update_hessian(point, &output.gradient);
                best.hessian.clone()
            }
            (Some(best), _) if !is_best => best.hessian.clone(),
            (None, Some(initial)) => initial.clone(),
            _ => difference_gradients(
                self.objective,
                self.variables,
                point,
                &output.gradient,
                Differences::Forward,
            )?,
        };
        output.hessian = hessian.clone().into();
        let anchor = Anchor {
            point: point.to_vec(),
            value: output.value,
            gradient: output.gradient.clone(),
            hessian,
        };
        *self.best.lock().unwrap_or_else(PoisonError::into_inner) =
            if is_best { Some(anchor) } else { best };
        Ok(())
    }

    fn exact_order(&self) -> DerivativeOrder {
        DerivativeOrder::Hessian
    }

    delegate_objective!(objective);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_anchor() -> Anchor {
        Anchor {
            point: vec![0.0; 2],
            value: 0.0,
            gradient: DVector::zeros(2),
            hessian: -DMatrix::identity(2, 2),
        }
    }

    #[test]
    fn a_residual_almost_orthogonal_to_the_step_leaves_the_hessian_definite() {
        let mut anchor = create_anchor();
        anchor.update_hessian(&[1.0, 0.0], &DVector::from_column_slice(&[-0.999, 0.3]));
        assert!((-&anchor.hessian).cholesky().is_some());
        assert!((anchor.hessian[(1, 0)] - 0.3).abs() < 1e-12);
    }

    #[test]
    fn updates_along_independent_steps_recover_a_quadratic() {
        let exact = DMatrix::from_row_slice(2, 2, &[-1.3, 0.1, 0.1, -1.2]);
        let mut anchor = create_anchor();
        for point in [[0.1, 0.02], [-0.03, 0.2]] {
            anchor.update_hessian(&point, &(&exact * DVector::from_column_slice(&point)));
        }
        assert!((anchor.hessian - exact).amax() < 1e-12);
    }
}
