//! The function to maximize and its constraints, as the optimizer sees them.

use nalgebra::DVector;

use crate::linalg::SymmetricMatrix;

/// A function to maximize. Its value is minus infinity wherever it is undefined or an inequality
/// constraint is violated.
pub trait Objective: Sync {
    /// Writes the value and the derivatives up to `order`, which is at most
    /// [`exact_order`](Self::exact_order). `output` has room for those derivatives only.
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError>;

    /// The highest order that is exact. The optimizer takes finite differences for the rest.
    fn exact_order(&self) -> DerivativeOrder;

    /// The number of observations, which sets the scale of the curvature.
    fn sample_size(&self) -> f64;

    /// The approximate time of one evaluation with the Hessian, in nanoseconds.
    fn estimate_cost_ns(&self) -> f64;

    /// The same for an evaluation with only the gradient.
    fn estimate_gradient_cost_ns(&self) -> f64 {
        self.estimate_cost_ns()
    }

    fn constraints(&self) -> &dyn Constraints;

    /// For an objective with inner iterations: a copy that starts them where its last evaluation
    /// ended, and at first where this objective's would start. Its last digits depend on the order of
    /// its evaluations, so each sequential task takes its own.
    fn fork(&self) -> Option<Box<dyn Objective + '_>> {
        None
    }
}

/// Implements the methods of [`Objective`] that a wrapper takes from the objective in `$field`.
macro_rules! delegate_objective {
    ($field:ident) => {
        fn sample_size(&self) -> f64 {
            self.$field.sample_size()
        }

        fn estimate_cost_ns(&self) -> f64 {
            self.$field.estimate_cost_ns()
        }

        fn estimate_gradient_cost_ns(&self) -> f64 {
            self.$field.estimate_gradient_cost_ns()
        }

        fn constraints(&self) -> &dyn Constraints {
            self.$field.constraints()
        }
    };
}
pub(crate) use delegate_objective;

/// Inequality constraints and kinks, in groups that have one member for each of some rows.
pub trait Constraints: Sync {
    /// The kind of each group.
    fn constraint_kinds(&self) -> &[ConstraintKind];

    /// The value of each constraint function in `group`.
    fn evaluate_constraints(&self, group: usize, point: &[f64]) -> Vec<f64>;

    fn differentiate_constraint(&self, id: ConstraintId, point: &[f64]) -> FunctionEvaluation;

    /// Where a group of kinks is crossed, if that depends on one variable only.
    fn find_breakpoints(&self, group: usize) -> Option<Breakpoints>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DerivativeOrder {
    Value,
    Gradient,
    Hessian,
}

/// A failure to compute the objective, as opposed to a point outside its domain.
#[derive(Clone, Debug)]
pub struct EvaluationError {
    pub reason: String,
}

#[derive(Clone, Debug)]
pub struct FunctionEvaluation {
    pub value: f64,
    /// The expected rounding error of `value`.
    pub roundoff_error: f64,
    pub gradient: DVector<f64>,
    pub hessian: SymmetricMatrix,
}

impl FunctionEvaluation {
    /// A `dimension` of 0 holds a value only, and does not allocate.
    pub fn zero(dimension: usize) -> FunctionEvaluation {
        FunctionEvaluation {
            value: 0.0,
            roundoff_error: 0.0,
            gradient: DVector::zeros(dimension),
            hessian: SymmetricMatrix::zeros(dimension),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstraintKind {
    /// The constraint function must not be negative.
    Inequality,
    /// The objective may be nondifferentiable or discontinuous where the function is zero.
    Kink,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConstraintId {
    pub group: usize,
    pub row: usize,
}

/// The values of one variable at which the objective has kinks.
pub struct Breakpoints {
    pub variable: usize,
    pub values: Vec<f64>,
    /// The variable has no other effect on the objective.
    pub is_piecewise_constant: bool,
}

/// A function of the variables that must be zero.
pub type EqualityConstraint<'a> = &'a (dyn Fn(&[f64]) -> FunctionEvaluation + Sync);
