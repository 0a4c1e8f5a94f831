//! Node constructors, with constant folding and algebraic simplification.

use std::f64::consts::SQRT_2;
use std::ops;

use super::function::{Binary, Special, Unary};
use super::interval::Interval;
use super::node::{Expr, IntegralKind, Op};

impl Expr {
    /// The node `op(args)`, after constant folding and algebraic simplification.
    pub fn from_op(op: Op, args: &[Expr]) -> Expr {
        if args.iter().all(|arg| arg.as_constant().is_some()) {
            let numbers: smallvec::SmallVec<f64, 4> =
                args.iter().filter_map(Expr::as_constant).collect();
            if let Some(value) = op.apply(&numbers) {
                return Expr::constant(value);
            }
        }
        let folded = match (&op, args) {
            (Op::Unary(function), [a]) => fold_unary(*function, a),
            (Op::Binary(operation), [a, b]) => fold_binary(*operation, a, b),
            (Op::Select, [condition, a, b]) => fold_select(condition, a, b),
            _ => None,
        };
        folded.unwrap_or_else(|| {
            let range = infer_range(&op, args);
            Expr::from_parts(op, args.iter().cloned().collect(), range)
        })
    }

    /// The same operation on other arguments.
    pub fn with_args(&self, args: &[Expr]) -> Expr {
        let unchanged = |(new, old): (&Expr, &Expr)| new == old && new.range() == old.range();
        if args.iter().zip(self.args()).all(unchanged) {
            self.clone()
        } else {
            Expr::from_op(self.op().clone(), args)
        }
    }

    pub fn apply(&self, function: Unary) -> Expr {
        Expr::from_op(Op::Unary(function), std::slice::from_ref(self))
    }

    pub fn combine(&self, operation: Binary, other: impl Into<Expr>) -> Expr {
        Expr::from_op(Op::Binary(operation), &[self.clone(), other.into()])
    }

    /// `then` where this condition holds, and `otherwise` elsewhere.
    pub fn select(&self, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
        Expr::from_op(Op::Select, &[self.clone(), then.into(), otherwise.into()])
    }

    pub fn exp(&self) -> Expr {
        self.apply(Unary::Exp)
    }

    pub fn pow(&self, exponent: impl Into<Expr>) -> Expr {
        self.combine(Binary::Pow, exponent)
    }

    pub fn less(&self, other: impl Into<Expr>) -> Expr {
        self.combine(Binary::Less, other)
    }

    pub fn less_equal(&self, other: impl Into<Expr>) -> Expr {
        self.combine(Binary::LessEqual, other)
    }

    pub fn equals(&self, other: impl Into<Expr>) -> Expr {
        self.combine(Binary::Equal, other)
    }

    pub fn and(&self, other: impl Into<Expr>) -> Expr {
        self.combine(Binary::And, other)
    }

    pub fn or(&self, other: impl Into<Expr>) -> Expr {
        self.combine(Binary::Or, other)
    }

    pub fn not(&self) -> Expr {
        self.apply(Unary::Not)
    }

    /// Reduces `items` with `operation` as a tree of logarithmic depth.
    pub fn reduce_balanced(operation: Binary, items: &[Expr]) -> Option<Expr> {
        if items.len() <= 16 {
            return items.iter().cloned().reduce(|a, b| a.combine(operation, b));
        }
        let (left, right) = items.split_at(items.len() / 2);
        let right = Expr::reduce_balanced(operation, right)?;
        Some(Expr::reduce_balanced(operation, left)?.combine(operation, right))
    }

    fn is_boolean(&self) -> bool {
        let range = self.range();
        range.is_integer && range.lo >= 0.0 && range.hi <= 1.0
    }
}

fn infer_range(op: &Op, args: &[Expr]) -> Interval {
    match (op, args) {
        _ if op.is_condition() => Interval::BOOLEAN,
        (Op::Unary(function), [a]) => a.range().apply_unary(*function),
        (Op::Binary(Binary::Mul), [a, b]) if a == b => a.range().pow(Interval::point(2.0)),
        (Op::Binary(operation), [a, b]) => a.range().apply_binary(*operation, b.range()),
        (Op::Select, [_, a, b]) => a.range().hull(b.range()),
        (Op::Special(Special::Gamma(_) | Special::Beta(_) | Special::Phi2, 0), _) => {
            Interval::new(f64::NEG_INFINITY, 0.0)
        }
        (Op::Integral(integral), _) if let IntegralKind::Mean(averaged) = &integral.kind => {
            averaged.range().with_integer(false)
        }
        _ => Interval::ANY,
    }
}

fn fold_unary(function: Unary, a: &Expr) -> Option<Expr> {
    use Unary::*;
    let range = a.range();
    match function {
        Neg | Recip if a.match_unary(function).is_some() => a.match_unary(function).cloned(),
        Not => a.match_unary(Not).filter(|inner| inner.is_boolean()).cloned(),
        Abs if range.lo >= 0.0 => Some(a.clone()),
        Abs => a.match_unary(Neg).map(|inner| inner.apply(Abs)),
        Sign if range.lo > 0.0 => Some(1.0.into()),
        GammaSign if range.lo >= 0.0 || range.is_integer => Some(1.0.into()),
        StopGradient if !a.depends_on_parameters() => Some(a.clone()),
        Floor if range.is_integer => Some(a.clone()),
        Ln => a.match_unary(Exp).cloned(),
        Exp => a.match_unary(Ln).filter(|inner| inner.range().lo >= 0.0).cloned(),
        _ => None,
    }
}

fn fold_binary(operation: Binary, a: &Expr, b: &Expr) -> Option<Expr> {
    use Binary::*;
    let (left, right) = (a.range(), b.range());
    let (minus_a, minus_b) = (a.match_unary(Unary::Neg), b.match_unary(Unary::Neg));
    Some(match operation {
        Add if a.is_constant(0.0) => b.clone(),
        Add | Sub if b.is_constant(0.0) => a.clone(),
        Add if minus_b.is_some() => a - minus_b?,
        Add if minus_a.is_some() => b - minus_a?,
        Add if a.is_constant(1.0) => fold_one_plus(b)?,
        Add if b.is_constant(1.0) => fold_one_plus(a)?,
        Sub if a.is_constant(0.0) => -b,
        Sub if a == b => 0.0.into(),
        Sub if minus_b.is_some() => a + minus_b?,
        Sub if a.is_constant(1.0) => fold_one_minus(b)?,
        Sub if b.is_constant(1.0) => a.match_unary(Unary::Exp)?.apply(Unary::ExpM1),
        Mul if a.is_constant(0.0) || b.is_constant(0.0) => 0.0.into(),
        Mul if a.is_constant(1.0) => b.clone(),
        Mul | Div | Pow if b.is_constant(1.0) => a.clone(),
        Mul if a.is_constant(-1.0) => -b,
        Mul | Div if b.is_constant(-1.0) => -a,
        Mul | Div if minus_a.is_some() => -minus_a?.combine(operation, b),
        Mul | Div if minus_b.is_some() => -a.combine(operation, minus_b?),
        Div if a.is_constant(0.0) => 0.0.into(),
        Pow if b.is_constant(0.0) || a.is_constant(1.0) => 1.0.into(),
        Pow if a.is_constant(std::f64::consts::E) => b.exp(),
        Pow if b.is_constant(0.5) => a.apply(Unary::Sqrt),
        Pow if b.is_constant(-1.0) => a.apply(Unary::Recip),
        Min | Max if a == b => a.clone(),
        Min if left.hi <= right.lo => a.clone(),
        Min if right.hi <= left.lo => b.clone(),
        Max if left.lo >= right.hi => a.clone(),
        Max if right.lo >= left.hi => b.clone(),
        Less if left.hi < right.lo => 1.0.into(),
        Less if left.lo >= right.hi || a == b => 0.0.into(),
        LessEqual if left.hi <= right.lo => 1.0.into(),
        LessEqual if left.lo > right.hi => 0.0.into(),
        Equal if a == b => 1.0.into(),
        Equal if left.hi < right.lo || left.lo > right.hi => 0.0.into(),
        And if a.is_constant(0.0) || b.is_constant(0.0) => 0.0.into(),
        Or if a.is_constant(1.0) || b.is_constant(1.0) => 1.0.into(),
        And | Or if a.is_constant(f64::from(operation == And)) && b.is_boolean() => b.clone(),
        And | Or if b.is_constant(f64::from(operation == And)) && a.is_boolean() => a.clone(),
        _ => return None,
    })
}

/// Rewrites `1 + a` to avoid cancellation when the result is near zero.
fn fold_one_plus(a: &Expr) -> Option<Expr> {
    match a.op() {
        Op::Unary(Unary::ExpM1) => Some(a.args()[0].exp()),
        Op::Unary(Unary::Erf) => Some(2.0 * (SQRT_2 * &a.args()[0]).apply(Unary::Phi)),
        _ => None,
    }
}

/// Rewrites `1 - a` to avoid cancellation when the result is near zero.
fn fold_one_minus(a: &Expr) -> Option<Expr> {
    match (a.op(), a.args()) {
        (Op::Unary(Unary::Exp), [log]) => Some(match log.op() {
            Op::Special(function, 0) if let Some(complement) = function.complement() => {
                Expr::from_op(Op::Special(complement, 0), log.args()).exp()
            }
            _ => -log.apply(Unary::ExpM1),
        }),
        (Op::Unary(symmetric @ (Unary::Phi | Unary::InvLogit)), [z]) => {
            Some((-z).apply(*symmetric))
        }
        (Op::Unary(Unary::Erf), [z]) => fold_one_plus(&(-z).apply(Unary::Erf)),
        (Op::Binary(Binary::Sub), [one, rest]) if one.is_constant(1.0) => Some(rest.clone()),
        (Op::Binary(Binary::Div), [numerator, denominator]) => {
            Some(denominator.remove_term(numerator)? / denominator)
        }
        _ => None,
    }
}

fn fold_select(condition: &Expr, a: &Expr, b: &Expr) -> Option<Expr> {
    if let Some(truth) = condition.as_constant() {
        return Some(if truth != 0.0 { a.clone() } else { b.clone() });
    }
    if a == b {
        return Some(a.clone());
    }
    condition.match_unary(Unary::Not).map(|opposite| opposite.select(b, a))
}

impl From<f64> for Expr {
    fn from(value: f64) -> Expr {
        Expr::constant(value)
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Expr {
        expr.clone()
    }
}

macro_rules! operator {
    ($Trait:ident, $method:ident, $Assign:ident, $assign:ident, $build:expr) => {
        impl<T: Into<Expr>> ops::$Trait<T> for &Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                $build(self, other.into())
            }
        }
        impl<T: Into<Expr>> ops::$Trait<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                $build(&self, other.into())
            }
        }
        impl<T: Into<Expr>> ops::$Assign<T> for Expr {
            fn $assign(&mut self, other: T) {
                *self = $build(&*self, other.into());
            }
        }
        impl ops::$Trait<&Expr> for f64 {
            type Output = Expr;
            fn $method(self, other: &Expr) -> Expr {
                $build(&Expr::constant(self), other.clone())
            }
        }
        impl ops::$Trait<Expr> for f64 {
            type Output = Expr;
            fn $method(self, other: Expr) -> Expr {
                $build(&Expr::constant(self), other)
            }
        }
    };
}

operator!(Add, add, AddAssign, add_assign, |a: &Expr, b| a.combine(Binary::Add, b));
operator!(Sub, sub, SubAssign, sub_assign, |a: &Expr, b| a.combine(Binary::Sub, b));
operator!(Mul, mul, MulAssign, mul_assign, |a: &Expr, b| a.combine(Binary::Mul, b));
operator!(Div, div, DivAssign, div_assign, |a: &Expr, b| a.combine(Binary::Div, b));
operator!(Rem, rem, RemAssign, rem_assign, |a: &Expr, b| a - (a / &b).apply(Unary::Floor) * b);

impl ops::Neg for &Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self.apply(Unary::Neg)
    }
}

impl ops::Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        -&self
    }
}

impl std::iter::Sum for Expr {
    fn sum<I: Iterator<Item = Expr>>(terms: I) -> Expr {
        Expr::reduce_balanced(Binary::Add, &terms.collect::<Vec<_>>()).unwrap_or_else(|| 0.0.into())
    }
}

impl std::iter::Product for Expr {
    fn product<I: Iterator<Item = Expr>>(factors: I) -> Expr {
        Expr::reduce_balanced(Binary::Mul, &factors.collect::<Vec<_>>())
            .unwrap_or_else(|| 1.0.into())
    }
}
