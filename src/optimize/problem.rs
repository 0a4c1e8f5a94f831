//! An optimization problem, and a point in its search space.

use std::sync::OnceLock;

use rayon::prelude::*;
use smallvec::SmallVec;

use super::finite_difference::evaluate_to_order;
use super::objective::{
    ConstraintId, ConstraintKind, Constraints, DerivativeOrder, EqualityConstraint,
    EvaluationError, FunctionEvaluation, Objective,
};
use super::settings::Settings;
use super::variable::{DecisionVariable, VariableKind};
use crate::kernel::check_cancellation;

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub objective: &'a dyn Objective,
    pub variables: &'a [DecisionVariable],
    /// The index and value of each fixed variable.
    pub fixed: &'a [(usize, f64)],
    pub equalities: &'a [EqualityConstraint<'a>],
    pub settings: &'a Settings,
    /// The first evaluation error. Once it is set the objective is not called again and every
    /// value is minus infinity, so each algorithm stops and its entry point returns the error.
    pub first_error: &'a OnceLock<EvaluationError>,
}

/// A point with its objective value and its active set.
#[derive(Clone, Debug)]
pub struct Iterate {
    pub point: Vec<f64>,
    pub value: f64,
    /// `None` for a free variable.
    pub statuses: Vec<Option<VariableStatus>>,
    /// The inequality constraints and kinks that are kept at zero.
    pub active: Vec<ConstraintId>,
}

/// Why a variable is not free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableStatus {
    Fixed,
    AtBound,
    Discrete,
    AtLimit,
}

impl Iterate {
    pub fn is_free(&self, index: usize) -> bool {
        self.statuses[index].is_none()
    }

    pub fn list_free_variables(&self) -> SmallVec<usize, 8> {
        (0..self.point.len()).filter(|&i| self.is_free(i)).collect()
    }
}

impl<'a> Problem<'a> {
    pub fn evaluate(&self, point: &[f64], order: DerivativeOrder, output: &mut FunctionEvaluation) {
        check_cancellation();
        let result = self
            .check_error()
            .and_then(|()| evaluate_to_order(self.objective, self.variables, point, order, output));
        if let Err(error) = result {
            self.first_error.get_or_init(|| error);
            output.value = f64::NEG_INFINITY;
        }
    }

    pub fn check_error(&self) -> Result<(), EvaluationError> {
        self.first_error.get().cloned().map_or(Ok(()), Err)
    }

    pub fn evaluate_value(&self, point: &[f64]) -> f64 {
        let mut output = FunctionEvaluation::zero(0);
        self.evaluate(point, DerivativeOrder::Value, &mut output);
        output.value
    }

    pub fn evaluate_with_hessian(&self, point: &[f64]) -> FunctionEvaluation {
        let mut output = FunctionEvaluation::zero(point.len());
        self.evaluate(point, DerivativeOrder::Hessian, &mut output);
        output
    }

    /// An iterate at `point`, moved to the interior and to the fixed values, with no value yet.
    pub fn create_unevaluated_iterate(&self, point: &[f64]) -> Iterate {
        let (mut point, mut statuses) = (point.to_vec(), vec![None; point.len()]);
        for (i, variable) in self.variables.iter().enumerate() {
            match variable.kind {
                VariableKind::FiniteSet(_) => statuses[i] = Some(VariableStatus::Discrete),
                _ => point[i] = variable.move_to_interior(point[i]),
            }
        }
        for &(i, value) in self.fixed {
            (point[i], statuses[i]) = (value, Some(VariableStatus::Fixed));
        }
        Iterate { point, value: 0.0, statuses, active: Vec::new() }
    }

    pub fn is_fixed(&self, index: usize) -> bool {
        self.fixed.iter().any(|fixed| fixed.0 == index)
    }

    pub fn constraints(&self) -> &'a dyn Constraints {
        self.objective.constraints()
    }

    /// Whether there is any inequality constraint or kink.
    pub fn has_constraints(&self) -> bool {
        !self.constraints().constraint_kinds().is_empty()
    }

    pub fn has_kinks(&self) -> bool {
        self.constraints().constraint_kinds().contains(&ConstraintKind::Kink)
    }

    pub fn is_inequality(&self, id: ConstraintId) -> bool {
        self.constraints().constraint_kinds()[id.group] == ConstraintKind::Inequality
    }

    pub fn list_groups(&self, kind: ConstraintKind) -> impl Iterator<Item = usize> {
        let kinds = self.constraints().constraint_kinds();
        (0..kinds.len()).filter(move |&group| kinds[group] == kind)
    }

    pub fn write_trace(&self, line: std::fmt::Arguments) {
        self.settings.trace.iter().for_each(|trace| trace(&line.to_string()));
    }

    /// Maps `items` in order, in parallel if evaluations are expensive enough.
    pub fn map_tasks<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        task: impl Fn(T) -> U + Send + Sync,
    ) -> Vec<U> {
        let is_expensive = self.objective.estimate_cost_ns() > self.settings.parallel_threshold_ns;
        if is_expensive && self.settings.trace.is_none() {
            items.into_par_iter().map(task).collect()
        } else {
            items.into_iter().map(task).collect()
        }
    }
}
