//! Infers each parameter's order of magnitude from the formula, by dimensional analysis.
//!
//! The terms of a sum have similar magnitudes, and the argument of `exp` is about 1. Each such rule
//! is a linear equation in the log-magnitudes, and least squares solves them together. Start values
//! therefore scale with the data's units, as the estimates do.

use std::collections::BTreeMap;

use crate::expr::{Binary, Expr, ExprMap, Leaf, Op, ParameterId, Unary, ensure_sufficient_stack};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScaleTerm {
    Param(usize),
    Constant,
    /// Of the i-th data expression: the logarithms of its magnitude and spread, and its median.
    LogMagnitude(usize),
    LogSpread(usize),
    Median(usize),
}

/// A log-magnitude, as a linear combination of terms.
pub type LinearForm = BTreeMap<ScaleTerm, f64>;

#[derive(Default)]
pub struct ScaleEquations {
    /// Linear forms that should be zero, each with its least-squares weight.
    pub equations: Vec<(LinearForm, f64)>,
    pub data_expressions: Vec<Expr>,
    /// For each location parameter: the data expression that it is subtracted from, and the
    /// multiplier.
    pub locations: BTreeMap<usize, (usize, f64)>,
    cache: ExprMap<Magnitude>,
}

#[derive(Clone)]
enum Magnitude {
    Value(LinearForm),
    /// The logarithm of a value with this magnitude.
    Log(LinearForm),
}

use Magnitude::{Log, Value};

fn add_scaled_form(a: &LinearForm, b: &LinearForm, multiplier: f64) -> LinearForm {
    let mut sum = a.clone();
    b.iter().for_each(|(unknown, weight)| *sum.entry(*unknown).or_default() += multiplier * weight);
    sum
}

fn scale_form(form: &LinearForm, multiplier: f64) -> LinearForm {
    add_scaled_form(&LinearForm::new(), form, multiplier)
}

fn constant_form(value: f64) -> LinearForm {
    LinearForm::from([(
        ScaleTerm::Constant,
        Some(value.abs().ln()).filter(|log| log.is_finite()).unwrap_or(0.0),
    )])
}

impl ScaleEquations {
    pub fn from_log_density(log_density: &Expr) -> ScaleEquations {
        let mut equations = ScaleEquations::default();
        equations.infer_exp_magnitude(log_density);
        equations
    }

    fn add_equation(&mut self, a: &LinearForm, b: &LinearForm, weight: f64) {
        self.equations.push((add_scaled_form(a, b, -1.0), weight));
    }

    fn intern_data_expression(&mut self, formula: &Expr) -> usize {
        self.data_expressions.iter().position(|existing| existing == formula).unwrap_or_else(|| {
            self.data_expressions.push(formula.clone());
            self.data_expressions.len() - 1
        })
    }

    /// The magnitude of exp(`formula`). Each term that is not a logarithm is assumed to be about 1.
    fn infer_exp_magnitude(&mut self, formula: &Expr) -> LinearForm {
        let has_data_operand = |node: &Expr| {
            let is_linear_data = |arg: &Expr| {
                arg.is_data_only() && !arg.collect_nodes().iter().any(|part| is_logarithm(part))
            };
            matches!(node.op(), Op::Binary(Binary::Add | Binary::Sub))
                && node.args().iter().any(is_linear_data)
        };
        let is_additive = |node: &Expr| {
            matches!(
                node.op(),
                Op::Binary(Binary::Add | Binary::Sub) | Op::Unary(Unary::Neg) | Op::Select
            ) && !has_data_operand(node)
                && node.depends_on_parameters()
        };
        let nodes = crate::expr::traverse_postorder([formula], is_additive);
        let mut logs = ExprMap::<LinearForm>::default();
        for node in nodes {
            let arg = |i: usize| &logs[&node.args()[i]];
            let log = match (is_additive(node), node.op()) {
                (true, Op::Binary(sign)) => {
                    add_scaled_form(arg(0), arg(1), if *sign == Binary::Add { 1.0 } else { -1.0 })
                }
                (true, Op::Select) => arg(1).clone(),
                (true, _) => scale_form(arg(0), -1.0),
                _ => match self.infer_magnitude(node) {
                    Log(form) => form,
                    Value(form) => {
                        self.add_equation(&form, &LinearForm::new(), 1.0);
                        LinearForm::new()
                    }
                },
            };
            logs.insert(node.clone(), log);
        }
        logs.remove(formula).unwrap_or_default()
    }

    fn infer_magnitude(&mut self, formula: &Expr) -> Magnitude {
        if let Some(cached) = self.cache.get(formula) {
            return cached.clone();
        }
        let magnitude = ensure_sufficient_stack(|| self.infer_magnitude_uncached(formula));
        self.cache.insert(formula.clone(), magnitude.clone());
        magnitude
    }

    /// The log-magnitude of `formula`. A logarithm is assumed to be about 1.
    fn infer_log_magnitude(&mut self, formula: &Expr) -> LinearForm {
        if let Value(form) = self.infer_magnitude(formula) { form } else { LinearForm::new() }
    }

    fn infer_magnitude_uncached(&mut self, formula: &Expr) -> Magnitude {
        use {Binary::*, Unary::*};
        match (formula.op(), formula.args()) {
            (Op::Const(value), _) => Value(constant_form(*value)),
            (Op::Leaf(Leaf::Param(ParameterId(i))), _) => {
                Value(LinearForm::from([(ScaleTerm::Param(*i), 1.0)]))
            }
            (op, _) if formula.is_data_only() && op.is_condition() => Value(LinearForm::new()),
            _ if formula.is_data_only() => {
                let index = self.intern_data_expression(formula);
                match is_logarithm(formula) {
                    true => Log(LinearForm::from([(ScaleTerm::Median(index), 1.0)])),
                    false => Value(LinearForm::from([(ScaleTerm::LogMagnitude(index), 1.0)])),
                }
            }
            (Op::Binary(Add | Sub), _) => self.infer_sum_magnitude(formula),
            (Op::Binary(Less | LessEqual | Equal), [a, b]) => {
                self.infer_sum_magnitude(&(a - b));
                Value(LinearForm::new())
            }
            (Op::Binary(Min | Max), [a, b]) => self.infer_sum_magnitude(&(a - b)),
            (Op::Binary(operation @ (Mul | Div)), [a, b]) => {
                match (self.infer_magnitude(a), self.infer_magnitude(b)) {
                    (Value(a), Value(b)) => {
                        Value(add_scaled_form(&a, &b, if *operation == Mul { 1.0 } else { -1.0 }))
                    }
                    // A non-constant exponent is assumed to be 1.
                    (Log(form), _) => Log(scale_form(
                        &form,
                        b.as_constant().map_or(1.0, |by| operation.apply(1.0, by)),
                    )),
                    (_, Log(form)) if *operation == Mul => {
                        Log(scale_form(&form, a.as_constant().unwrap_or(1.0)))
                    }
                    (numerator, _) => numerator,
                }
            }
            (Op::Binary(Pow), [base, power]) => {
                let size = self.infer_log_magnitude(power);
                self.add_equation(&size, &LinearForm::new(), 1.0);
                let negative = power.match_unary(Neg).is_some() || power.range().hi < 0.0;
                Value(scale_form(
                    &self.infer_log_magnitude(base),
                    power.as_constant().unwrap_or(if negative { -1.0 } else { 1.0 }),
                ))
            }
            (Op::Select, [condition, a, b]) => {
                self.infer_magnitude(condition);
                let (first, second) = (self.infer_magnitude(a), self.infer_magnitude(b));
                if a.as_constant().is_some() { second } else { first }
            }
            (Op::Unary(Neg), [a]) => match self.infer_magnitude(a) {
                Log(form) => Log(scale_form(&form, -1.0)),
                same => same,
            },
            (Op::Unary(Abs), [a]) => self.infer_magnitude(a),
            (Op::Unary(Recip), [a]) => Value(scale_form(&self.infer_log_magnitude(a), -1.0)),
            (Op::Unary(Sqrt), [a]) => Value(scale_form(&self.infer_log_magnitude(a), 0.5)),
            (Op::Unary(Ln), [a]) => Log(self.infer_log_magnitude(a)),
            (Op::Unary(Exp), [a]) => Value(self.infer_exp_magnitude(a)),
            (Op::Unary(Softplus | InvLogit | ExpM1 | Ln1mExp), [a]) => {
                let size = self.infer_exp_magnitude(a);
                self.add_equation(&size, &LinearForm::new(), 1.0);
                Value(LinearForm::new())
            }
            (Op::Unary(StopGradient), _) => Log(LinearForm::new()),
            (Op::Integral(_), _) => Log(LinearForm::new()),
            (op, args) => {
                let weight = match op {
                    Op::Unary(Sign | Not | GammaSign) | Op::Binary(And | Or) => 0.0,
                    Op::Unary(LnGamma) => 0.2,
                    _ => 1.0,
                };
                for arg in args {
                    let size = self.infer_log_magnitude(arg);
                    self.add_equation(&size, &LinearForm::new(), weight);
                }
                if is_logarithm(formula) {
                    Log(LinearForm::new())
                } else {
                    Value(LinearForm::new())
                }
            }
        }
    }

    fn infer_sum_magnitude(&mut self, formula: &Expr) -> Magnitude {
        let mut terms = formula.collect_terms();
        terms.retain(|(_, weight)| weight.is_finite());
        let (data, mut rest): (Vec<_>, Vec<_>) =
            terms.into_iter().partition(|(term, _)| term.is_data_only());
        let mut reference = None;
        if let Some((_, first)) =
            data.first().filter(|_| rest.iter().any(|(term, _)| term.depends_on_parameters()))
        {
            let data_sum =
                Expr::from_terms(data.iter().map(|(term, weight)| (term.clone(), weight / first)));
            let index = self.intern_data_expression(&data_sum);
            let scaled_term = |unknown| {
                add_scaled_form(&LinearForm::from([(unknown, 1.0)]), &constant_form(*first), 1.0)
            };
            let location = rest
                .iter()
                .position(|(term, weight)| self.record_location(term, index, -first / weight));
            let logs: Vec<_> = rest
                .iter()
                .filter_map(|(term, weight)| {
                    if let Log(form) = self.infer_magnitude(term) {
                        Some(scale_form(&form, *weight))
                    } else {
                        None
                    }
                })
                .collect();
            if location.is_none() && is_logarithm(&data_sum) && !logs.is_empty() {
                let total = logs
                    .iter()
                    .fold(LinearForm::from([(ScaleTerm::Median(index), *first)]), |sum, form| {
                        add_scaled_form(&sum, form, 1.0)
                    });
                self.add_equation(&total, &LinearForm::new(), 2.0);
                return Value(scaled_term(ScaleTerm::LogSpread(index)));
            }
            if let Some((term, weight)) = location.map(|position| rest.remove(position)) {
                let size =
                    add_scaled_form(&self.infer_log_magnitude(&term), &constant_form(weight), 1.0);
                self.add_equation(&size, &scaled_term(ScaleTerm::LogMagnitude(index)), 0.5);
            }
            reference = Some((
                scaled_term(if location.is_some() {
                    ScaleTerm::LogSpread(index)
                } else {
                    ScaleTerm::LogMagnitude(index)
                }),
                scaled_term(ScaleTerm::LogSpread(index)),
            ));
        }
        let mut logs = None;
        for (term, weight) in rest {
            match self.infer_magnitude(&term) {
                Log(form) => logs = Some(add_scaled_form(&logs.unwrap_or_default(), &form, weight)),
                Value(form) => {
                    let size = add_scaled_form(&form, &constant_form(weight), 1.0);
                    let (term_magnitude, _) =
                        reference.get_or_insert_with(|| (size.clone(), size.clone())).clone();
                    self.add_equation(&size, &term_magnitude, 1.0);
                }
            }
        }
        match (logs, reference) {
            (Some(form), _) if data.is_empty() => Log(form),
            (_, reference) => {
                Value(reference.map_or_else(LinearForm::new, |(_, sum_magnitude)| sum_magnitude))
            }
        }
    }

    /// Records `term` as a location among the values of a data expression, if it is a parameter.
    fn record_location(&mut self, term: &Expr, data_expression: usize, multiplier: f64) -> bool {
        match (term.op(), term.args()) {
            (Op::Leaf(Leaf::Param(ParameterId(i))), _) => {
                self.locations.entry(*i).or_insert((data_expression, multiplier));
                true
            }
            (Op::Select, [_, a, b]) if term.depth() < 24 => {
                self.record_location(a, data_expression, multiplier)
                    | self.record_location(b, data_expression, multiplier)
            }
            _ => false,
        }
    }
}

fn is_logarithm(formula: &Expr) -> bool {
    matches!(formula.op(), Op::Unary(Unary::Ln | Unary::LnGamma | Unary::LnPhi | Unary::LnBesselI0))
}
