//! Converts the expression graph to sums of products, with each function in its usual notation.

use std::collections::HashMap;

use super::simplifier::{Atom, Simplifier, SymbolKind};
use super::sum::Sum;
use crate::expr::{
    Binary, Expr, ExprMap, Integral, IntegralKind, Leaf, Measure, Op, Special, Unary,
    ensure_sufficient_stack, traverse_postorder,
};
use crate::math::Tail;
use crate::syntax::Relation;

pub struct Converter {
    pub simplifier: Simplifier,
    pub leaves: HashMap<Leaf, Sum>,
    cache: ExprMap<Sum>,
    /// The prefix of the names of integration variables.
    bound_variable: String,
    integral_depth: usize,
}

impl Converter {
    pub fn new(bound_variable: String) -> Converter {
        let (simplifier, leaves, cache) = Default::default();
        Converter { simplifier, leaves, cache, bound_variable, integral_depth: 0 }
    }

    pub fn convert(&mut self, formula: &Expr) -> Sum {
        for node in traverse_postorder([formula], |node| !self.cache.contains_key(node)) {
            if !self.cache.contains_key(node) {
                let args: Vec<Sum> =
                    node.args().iter().map(|arg| self.get_converted(arg)).collect();
                let sum = self.convert_node(node, &args);
                self.cache.insert(node.clone(), sum);
            }
        }
        self.get_converted(formula)
    }

    /// Interns the groups of the model's formula, so that derivatives do not expand them.
    pub fn intern_groups(&mut self, model: &Expr) {
        for node in model.collect_nodes() {
            let is_linear = match (node.op(), node.args()) {
                (Op::Binary(Binary::Add | Binary::Sub) | Op::Unary(Unary::Neg) | Op::Select, _) => {
                    true
                }
                (Op::Binary(Binary::Mul), [a, b]) => a.as_constant().or(b.as_constant()).is_some(),
                (Op::Binary(Binary::Div), [_, b]) => b.as_constant().is_some(),
                _ => false,
            };
            for arg in node.args().iter().filter(|_| !is_linear) {
                let sum = self.convert(arg);
                self.simplifier.group_terms(&sum);
            }
        }
    }

    /// Forgets the converted formulas, but keeps the interned groups.
    pub fn clear_cache(&mut self) {
        self.cache.clear();
    }

    /// Substitutes `name` for `formula` in later results. Returns its definition, unless it is too
    /// short to need a name.
    pub fn define_symbol(&mut self, name: &str, formula: &Expr) -> Option<Sum> {
        let value = self.convert(formula);
        if self.simplifier.compute_cost(&value) <= 1 {
            return None;
        }
        let symbol = self.simplifier.define_symbol(name, &value, formula.range().lo >= 0.0);
        self.cache.insert(formula.clone(), symbol);
        Some(value)
    }

    /// The condition that `column` equals `text`.
    pub fn make_text_condition(&mut self, column: &str, relation: Relation, text: &str) -> Sum {
        let quote = if text.contains('"') { '\'' } else { '"' };
        let column = self.simplifier.make_symbol(column, SymbolKind::Column, false);
        let text = self.simplifier.make_symbol(
            &format!("{quote}{text}{quote}"),
            SymbolKind::Constant,
            false,
        );
        self.simplifier.make_atom(match relation {
            Relation::Less => Atom::Condition("<", column, text),
            Relation::LessEqual => Atom::Condition("<=", column, text),
            Relation::Greater => Atom::Condition("<", text, column),
            Relation::GreaterEqual => Atom::Condition("<=", text, column),
            Relation::Equal => Atom::Condition("==", column, text),
            Relation::NotEqual => Atom::Condition("!=", column, text),
        })
    }

    /// The condition that `column` has a missing value.
    pub fn make_missing_condition(&mut self, column: &str) -> Sum {
        let column = self.simplifier.make_symbol(column, SymbolKind::Column, false);
        self.simplifier.make_call("missing", &[column])
    }

    fn get_converted(&self, node: &Expr) -> Sum {
        self.simplifier.apply_aliases(&self.cache[node])
    }

    fn convert_node(&mut self, node: &Expr, args: &[Sum]) -> Sum {
        let simplifier = &mut self.simplifier;
        match node.op() {
            Op::Const(value) => simplifier.recognize_constant(*value),
            Op::Leaf(leaf) => self.leaves.get(leaf).cloned().unwrap_or_default(),
            Op::Unary(function) => simplifier.apply_unary(*function, &args[0]),
            Op::Binary(operation) => simplifier.apply_binary(*operation, &args[0], &args[1]),
            Op::Select => simplifier.make_conditional(&args[0], &args[1], &args[2]),
            Op::Special(function, member) => simplifier.make_special(*function, *member, args),
            Op::Integral(integral) => {
                ensure_sufficient_stack(|| self.convert_integral(integral, node.args(), args))
            }
        }
    }

    fn convert_integral(&mut self, integral: &Integral, nodes: &[Expr], args: &[Sum]) -> Sum {
        let leaf = Leaf::Placeholder(self.integral_depth);
        self.integral_depth += 1;
        let name = self.bound_variable.repeat(self.integral_depth);
        let variable = self.simplifier.make_symbol(&name, SymbolKind::Bound, false);
        self.leaves.insert(leaf, variable.clone());
        let open = integral.open(nodes, |range| Expr::leaf(leaf, range));
        self.intern_groups(&open.log_density);
        let log_density = self.convert(&open.log_density);
        let density = self.simplifier.exp(&log_density);
        let name = if open.measure == Measure::Counting { "sum" } else { "integral" };
        let over = |simplifier: &mut Simplifier, name: &str, body: Sum, more: &[Sum]| {
            simplifier.make_call(name, &[&[body, variable.clone()], &args[..2], more].concat())
        };
        let mass = over(&mut self.simplifier, name, density.clone(), &[]);
        let result = match &open.kind {
            IntegralKind::LogMass => self.simplifier.log(&mass),
            IntegralKind::Quantile(_) => {
                over(&mut self.simplifier, "quantile", density, &args[args.len() - 1..])
            }
            IntegralKind::Mean(formula) | IntegralKind::Total(formula) => {
                let formula = self.convert(formula);
                let formula = self.simplifier.minimize_length(&formula);
                let formula = self.simplifier.group_terms(&formula);
                let body = density.times(&formula.scale(formula.coefficient.recip()).into());
                let total = over(&mut self.simplifier, name, body, &[]).scale(formula.coefficient);
                if matches!(open.kind, IntegralKind::Total(_)) {
                    total
                } else {
                    self.simplifier.divide(&total, &mass)
                }
            }
        };
        self.integral_depth -= 1;
        result
    }
}

impl Simplifier {
    fn divide(&mut self, a: &Sum, b: &Sum) -> Sum {
        let inverse = self.pow_number(b, -1.0);
        self.multiply(a, &inverse)
    }

    fn apply_unary(&mut self, function: Unary, a: &Sum) -> Sum {
        use Unary::*;
        let one = Sum::from_number(1.0);
        let args = std::slice::from_ref(a);
        let mut apply = |function, a: &Sum| self.apply_unary(function, a);
        match function {
            Neg => a.scale(-1.0),
            StopGradient => a.clone(),
            ExpM1 => {
                let excess = apply(Exp, a).minus(&one);
                // The graph has rewritten the model's `1 - exp(-z)` as a negated `expm1`.
                self.group_terms(&excess.scale(a.compute_content().signum()));
                excess
            }
            Ln1p => apply(Ln, &one.plus(a)),
            Softplus | Ln1mExp => {
                let power = apply(Exp, a).scale(if function == Softplus { 1.0 } else { -1.0 });
                apply(Ln1p, &power)
            }
            InvLogit if a.compute_content() < 0.0 => one.minus(&apply(InvLogit, &a.scale(-1.0))),
            InverseMillsRatio | BesselRatio(0) => {
                let [numerator, denominator] = if function == InverseMillsRatio {
                    ["phi", "Phi"]
                } else {
                    ["bessel_i1", "bessel_i0"]
                };
                let (numerator, denominator) =
                    (self.make_call(numerator, args), self.make_call(denominator, args));
                self.divide(&numerator, &denominator)
            }
            InverseMillsRatioDerivative => {
                let ratio = apply(InverseMillsRatio, a);
                self.multiply(&ratio, &a.plus(&ratio)).scale(-1.0)
            }
            BesselRatio(order @ 2..) => {
                self.make_call(&format!("d{}_log_bessel_i0", "1".repeat(order as usize + 1)), args)
            }
            BesselRatio(_) => {
                let ratio = apply(BesselRatio(0), a);
                one.minus(&ratio.times(&ratio)).minus(&self.divide(&ratio, a))
            }
            Ln1pRatio | ExpM1Ratio => {
                let numerator = apply(if function == Ln1pRatio { Ln1p } else { ExpM1 }, a);
                self.divide(&numerator, a)
            }
            LnPhi | LnBesselI0 => {
                let inside =
                    self.make_call(if function == LnPhi { "Phi" } else { "bessel_i0" }, args);
                self.log(&inside)
            }
            Abs | Sign => {
                let (size, rest) = self.split_positive_factors(a);
                let called = self.make_call(if function == Abs { "abs" } else { "sign" }, &[rest]);
                if function == Abs { called.times(&size.into()) } else { called }
            }
            // The exponential of lgamma is written as gamma, which has the sign.
            GammaSign => one,
            Recip => self.pow_number(a, -1.0),
            Sqrt => self.pow_number(a, 0.5),
            Not => self.negate_condition(a),
            Exp => self.exp(a),
            Ln => self.log(a),
            InvLogit => self.make_call("inv_logit", args),
            LnGamma => self.make_call("lgamma", args),
            Phi => self.make_call("Phi", args),

            Floor | Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Atanh
            | Digamma | Trigamma | Erf => {
                self.make_call(&format!("{function:?}").to_lowercase(), args)
            }
        }
    }

    fn apply_binary(&mut self, operation: Binary, a: &Sum, b: &Sum) -> Sum {
        use Binary::*;
        let both = || [a.clone(), b.clone()];
        let mut condition = |word| self.make_atom(Atom::Condition(word, a.clone(), b.clone()));
        match operation {
            Less => condition("<"),
            LessEqual => condition("<="),
            Equal => condition("=="),
            And => condition("and"),
            Or => condition("or"),
            Add => self.add(a, b),
            Sub => self.add(a, &b.scale(-1.0)),
            Mul => self.multiply(a, b),
            Div => self.divide(a, b),
            Pow => self.pow_sum(a, b),
            Min => self.make_call("min", &both()),
            Max => self.make_call("max", &both()),
            LnRising => self.make_difference(Unary::LnGamma, a, b),
            DigammaDifference => self.make_difference(Unary::Digamma, a, b),
            TrigammaDifference => self.make_difference(Unary::Trigamma, a, b),
            // With r = f/a, the k-th derivative of r is (f's k-th - k times r's one before) / a.
            Ln1pRatioDerivative(order) | ExpM1RatioDerivative(order) => {
                let derivative = if operation == ExpM1RatioDerivative(order) {
                    self.exp(a)
                } else {
                    let coefficient = (1..order).map(|k| -f64::from(k)).product();
                    self.pow_number(&a.plus(&Sum::from_number(1.0)), -f64::from(order))
                        .scale(coefficient)
                };
                self.divide(&derivative.minus(&b.scale(order.into())), a)
            }
            Zeta(order) => {
                let prefix = if order == 0 {
                    String::new()
                } else {
                    format!("d{}_", "1".repeat(order as usize))
                };
                let count = if *b == Sum::from_number(1.0) { 1 } else { 2 };
                self.make_call(&format!("{prefix}zeta"), &both()[..count])
            }
        }
    }

    fn make_difference(&mut self, function: Unary, from: &Sum, by: &Sum) -> Sum {
        self.apply_unary(function, &from.plus(by)).minus(&self.apply_unary(function, from))
    }

    /// The logarithm of a special function, or one of that logarithm's partial derivatives.
    fn make_special(&mut self, function: Special, member: usize, args: &[Sum]) -> Sum {
        let (name, sign) = match function {
            Special::Gamma(Tail::Lower) => ("gamma_p", 1.0),
            Special::Gamma(Tail::Upper) => ("gamma_q", 1.0),
            Special::Beta(Tail::Lower) => ("beta_inc", 1.0),
            Special::Beta(Tail::Upper) => ("beta_inc", -1.0),
            Special::BesselI => ("bessel_i", 1.0),
            Special::BesselK => ("bessel_k", 1.0),
            Special::Phi2 => ("Phi2", 1.0),
        };
        let value = self.make_call(name, args);
        let value = if sign < 0.0 { Sum::from_number(1.0).minus(&value) } else { value };
        let mut log_derivative = |by: &[usize]| {
            let by: String = by.iter().map(|i| (i + 1).to_string()).collect();
            let partial = self.make_call(&format!("d{by}_{name}"), args).scale(sign);
            self.divide(&partial, &value)
        };
        match *function.list_partials()[member] {
            [] => self.log(&value),
            [i, j] => {
                log_derivative(&[i, j]).minus(&log_derivative(&[i]).times(&log_derivative(&[j])))
            }
            [i, ..] => log_derivative(&[i]),
        }
    }
}
