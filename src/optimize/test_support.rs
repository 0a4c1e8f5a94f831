//! Analytic objectives for the unit tests, differentiated with hyper-dual numbers.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use num_dual::{DualNum, HyperDual64 as Number};

use super::local::projection::create_iterate;
use super::local::trust_region::{LocalResult, maximize_locally};
use super::objective::*;
use super::problem::Problem;
use super::settings::Settings;
use super::variable::{DecisionVariable, VariableBound, VariableKind};

type Function = Box<dyn Fn(&[Number]) -> Number + Sync>;

/// An objective that owns everything that a [`Problem`] borrows.
pub struct AnalyticProblem {
    function: Function,
    pub variables: Vec<DecisionVariable>,
    pub settings: Settings,
    pub exact_order: DerivativeOrder,
    pub sample_size: f64,
    /// The evaluation that fails, counting from 0.
    pub failing_evaluation: Option<usize>,
    pub evaluation_count: AtomicUsize,
    kinds: Vec<ConstraintKind>,
    groups: Vec<Vec<Function>>,
    /// For each group of kinks in one variable: that variable, the values, and `is_piecewise_constant`.
    breakpoints: Vec<Option<(usize, Vec<f64>, bool)>>,
    first_error: OnceLock<EvaluationError>,
}

impl AnalyticProblem {
    pub fn new(
        variables: impl Into<Vec<DecisionVariable>>,
        function: impl Fn(&[Number]) -> Number + Sync + 'static,
    ) -> Self {
        AnalyticProblem {
            function: Box::new(function),
            variables: variables.into(),
            settings: Settings::default(),
            exact_order: DerivativeOrder::Hessian,
            sample_size: 1.0,
            failing_evaluation: None,
            evaluation_count: AtomicUsize::new(0),
            kinds: Vec::new(),
            groups: Vec::new(),
            breakpoints: Vec::new(),
            first_error: OnceLock::new(),
        }
    }

    pub fn with_constraint(
        mut self,
        kind: ConstraintKind,
        function: impl Fn(&[Number]) -> Number + Sync + 'static,
    ) -> Self {
        self.kinds.push(kind);
        self.groups.push(vec![Box::new(function)]);
        self.breakpoints.push(None);
        self
    }

    pub fn with_breakpoints(
        mut self,
        index: usize,
        values: &[f64],
        is_piecewise_constant: bool,
    ) -> Self {
        let kink = |&value: &f64| Box::new(move |x: &[Number]| x[index] - value) as Function;
        self.kinds.push(ConstraintKind::Kink);
        self.groups.push(values.iter().map(kink).collect());
        self.breakpoints.push(Some((index, values.to_vec(), is_piecewise_constant)));
        self
    }

    pub fn problem(&self) -> Problem<'_> {
        let AnalyticProblem { variables, settings, first_error, .. } = self;
        Problem { objective: self, variables, fixed: &[], equalities: &[], settings, first_error }
    }

    pub fn maximize_from(&self, start: &[f64]) -> LocalResult {
        let problem = self.problem();
        maximize_locally(&problem, create_iterate(&problem, start), self.settings.max_iterations)
    }

    pub fn count_evaluations(&self) -> usize {
        self.evaluation_count.load(Ordering::Relaxed)
    }
}

fn evaluate_real(function: &dyn Fn(&[Number]) -> Number, point: &[f64]) -> f64 {
    function(&point.iter().map(|&value| Number::from(value)).collect::<Vec<_>>()).re
}

pub fn differentiate(function: &dyn Fn(&[Number]) -> Number, point: &[f64]) -> FunctionEvaluation {
    let mut output = FunctionEvaluation::zero(point.len());
    for i in 0..point.len() {
        for j in 0..point.len() {
            let mut x: Vec<Number> = point.iter().map(|&value| value.into()).collect();
            (x[i].eps1, x[j].eps2) = (1.0, 1.0);
            let y = function(&x);
            (output.value, output.gradient[i], output.hessian[(i, j)]) = (y.re, y.eps1, y.eps1eps2);
        }
    }
    output
}

impl Objective for AnalyticProblem {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        assert!(order <= self.exact_order, "{order:?} is above the exact order");
        if Some(self.evaluation_count.fetch_add(1, Ordering::Relaxed)) == self.failing_evaluation {
            return Err(EvaluationError { reason: "cancelled".into() });
        }
        if order > DerivativeOrder::Value {
            let exact = differentiate(&self.function, point);
            output.gradient = exact.gradient;
            output.hessian = exact.hessian;
            output.hessian *= f64::from(order == DerivativeOrder::Hessian);
        }
        let is_violated = |group: usize| {
            self.kinds[group] == ConstraintKind::Inequality
                && self.evaluate_constraints(group, point)[0] < 0.0
        };
        output.value = evaluate_real(&self.function, point);
        output.roundoff_error = f64::EPSILON * (1.0 + output.value.abs().min(1e12));
        if output.value.is_nan() || (0..self.kinds.len()).any(is_violated) {
            (output.value, output.roundoff_error) = (f64::NEG_INFINITY, 0.0);
        }
        Ok(())
    }

    fn exact_order(&self) -> DerivativeOrder {
        self.exact_order
    }

    fn sample_size(&self) -> f64 {
        self.sample_size
    }

    fn estimate_cost_ns(&self) -> f64 {
        1000.0
    }

    fn constraints(&self) -> &dyn Constraints {
        self
    }
}

impl Constraints for AnalyticProblem {
    fn constraint_kinds(&self) -> &[ConstraintKind] {
        &self.kinds
    }

    fn evaluate_constraints(&self, group: usize, point: &[f64]) -> Vec<f64> {
        self.groups[group].iter().map(|function| evaluate_real(function, point)).collect()
    }

    fn differentiate_constraint(&self, id: ConstraintId, point: &[f64]) -> FunctionEvaluation {
        FunctionEvaluation {
            roundoff_error: f64::EPSILON,
            ..differentiate(&self.groups[id.group][id.row], point)
        }
    }

    fn find_breakpoints(&self, group: usize) -> Option<Breakpoints> {
        let (variable, values, is_piecewise_constant) = self.breakpoints[group].clone()?;
        Some(Breakpoints { variable, values, is_piecewise_constant })
    }
}

pub fn create_real() -> DecisionVariable {
    DecisionVariable::new_unbounded(VariableKind::Real, 0.0, 1.0)
}

pub fn create_coefficient() -> DecisionVariable {
    DecisionVariable::new_unbounded(VariableKind::Coefficient, 0.0, 1.0)
}

/// A variable with a lower bound of 0 and a nominal value of 1.
pub fn create_positive(inclusive: bool) -> DecisionVariable {
    let mut variable = create_real();
    variable.bounds.lower = Some(VariableBound { value: 0.0, inclusive });
    variable.hints.nominal_value = 1.0;
    variable
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_close && actual.len() == expected.len(), "{actual:?} is not {expected:?}");
}
