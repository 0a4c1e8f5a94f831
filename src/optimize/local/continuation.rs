//! Predictor-corrector continuation of a profile: the maximum of the objective as a function of
//! one variable, or of one function of the variables.

use nalgebra::DVector;

use super::projection::project_and_evaluate;
use super::trust_region::{LocalResult, Termination};
use crate::optimize::objective::{EqualityConstraint, FunctionEvaluation};
use crate::optimize::problem::{Iterate, Problem, VariableStatus};

#[derive(Clone, Copy)]
pub enum ProfileTarget<'a> {
    Variable(usize),
    Function(EqualityConstraint<'a>),
    /// A numerator and a denominator. The constraint `N - v D = 0` stays smooth where `D` is zero.
    Quotient(EqualityConstraint<'a>, EqualityConstraint<'a>),
}

#[derive(Clone, Debug)]
pub struct ProfilePoint {
    pub target_value: f64,
    /// The maximum there. Its value is minus infinity if no feasible point was found.
    pub iterate: Iterate,
    pub roundoff_error: f64,
    pub termination: Termination,
}

pub struct Continuation<'a> {
    pub problem: Problem<'a>,
    pub target: ProfileTarget<'a>,
    /// Maximizes a problem that fixes the target, from the predicted iterate.
    pub corrector: fn(&Problem, Iterate) -> LocalResult,
    /// The origin, followed by each point in the order in which it was computed.
    pub trace: Vec<ProfilePoint>,
}

impl<'a> Continuation<'a> {
    pub fn new(
        problem: &Problem<'a>,
        target: ProfileTarget<'a>,
        corrector: fn(&Problem, Iterate) -> LocalResult,
        origin: Iterate,
    ) -> Continuation<'a> {
        let target_value = match target {
            ProfileTarget::Variable(index) => origin.point[index],
            ProfileTarget::Function(function) => function(&origin.point).value,
            ProfileTarget::Quotient(numerator, denominator) => {
                numerator(&origin.point).value / denominator(&origin.point).value
            }
        };
        let termination = Termination::Converged;
        let origin =
            ProfilePoint { target_value, iterate: origin, roundoff_error: 0.0, termination };
        Continuation { problem: *problem, target, corrector, trace: vec![origin] }
    }

    /// Appends the point at `target_value`, starting from `trace[from]`. The `predicted_step` of
    /// each variable, in unconstrained units, is used if it gives the better start. Without it, the
    /// corrector must project and evaluate the start.
    pub fn advance(
        &mut self,
        from: usize,
        target_value: f64,
        predicted_step: Option<&DVector<f64>>,
    ) -> &ProfilePoint {
        let (mut fixed, mut equalities) =
            (self.problem.fixed.to_vec(), self.problem.equalities.to_vec());
        let previous = &self.trace[from].iterate;
        let mut start = previous.clone();
        let (shifted, cross_multiplied);
        match self.target {
            ProfileTarget::Variable(i) => {
                fixed.push((i, target_value));
                (start.point[i], start.statuses[i]) = (target_value, Some(VariableStatus::Fixed));
            }
            ProfileTarget::Function(function) => {
                shifted = move |point: &[f64]| {
                    let evaluation = function(point);
                    FunctionEvaluation { value: evaluation.value - target_value, ..evaluation }
                };
                equalities.push(&shifted);
            }
            ProfileTarget::Quotient(numerator, denominator) => {
                cross_multiplied = move |point: &[f64]| {
                    let (mut n, d) = (numerator(point), denominator(point));
                    n.hessian.zip_apply(&d.hessian, |n, d| *n -= target_value * d);
                    FunctionEvaluation {
                        value: n.value - target_value * d.value,
                        roundoff_error: n.roundoff_error + target_value.abs() * d.roundoff_error,
                        gradient: n.gradient - target_value * d.gradient,
                        hessian: n.hessian,
                    }
                };
                equalities.push(&cross_multiplied);
            }
        }
        let problem = Problem { fixed: &fixed, equalities: &equalities, ..self.problem };
        if let Some(step) = predicted_step {
            let mut predicted = start.clone();
            for i in start.list_free_variables() {
                predicted.point[i] = problem.variables[i].apply_step(start.point[i], step[i]);
            }
            let [predicted, unmoved] =
                [predicted, start].map(|x| project_and_evaluate(&problem, x));
            start = if predicted.value >= unmoved.value { predicted } else { unmoved };
        }
        problem.write_trace(format_args!("profile point at {target_value}"));
        let LocalResult { mut iterate, roundoff_error, termination, .. } =
            (self.corrector)(&problem, start);
        if let ProfileTarget::Variable(i) = self.target {
            iterate.statuses[i] =
                previous.statuses[i].filter(|status| *status == VariableStatus::Discrete);
        }
        self.trace.push_mut(ProfilePoint { target_value, iterate, roundoff_error, termination })
    }
}
