//! Starts each search for the modes from the last ones.

use std::sync::{Arc, Mutex, PoisonError};

use super::mode::ModeState;
use crate::optimize::{
    Constraints, DerivativeOrder, EvaluationError, FunctionEvaluation, Objective,
    delegate_objective,
};

/// An objective whose evaluation searches for the mode of each chunk.
pub trait ModeObjective: Objective {
    /// `starts` is empty, or has the modes at another point. Returns the modes, if the value is finite.
    fn evaluate_from(
        &self,
        starts: &[ModeState],
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<Option<Vec<ModeState>>, EvaluationError>;
}

pub struct WarmStarted<'a> {
    objective: &'a dyn ModeObjective,
    modes: Mutex<Arc<Vec<ModeState>>>,
}

impl<'a> WarmStarted<'a> {
    pub fn new(objective: &'a dyn ModeObjective) -> Self {
        WarmStarted { objective, modes: Mutex::default() }
    }

    fn get_modes(&self) -> Arc<Vec<ModeState>> {
        self.modes.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Objective for WarmStarted<'_> {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        if let Some(modes) =
            self.objective.evaluate_from(&self.get_modes(), point, order, output)?
        {
            *self.modes.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(modes);
        }
        Ok(())
    }

    delegate_objective!(objective);

    fn exact_order(&self) -> DerivativeOrder {
        self.objective.exact_order()
    }

    fn fork(&self) -> Option<Box<dyn Objective + '_>> {
        Some(Box::new(WarmStarted {
            objective: self.objective,
            modes: Mutex::new(self.get_modes()),
        }))
    }
}
