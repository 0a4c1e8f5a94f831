//! The derivative rule of each operation. The rules are closed: they use only operations that have
//! rules themselves, so a derivative of any order is an expression.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};
use std::sync::Arc;

use num_dual::{DualNum, HyperDual};

use super::function::{Binary, Special, Unary};
use super::integral::LIMIT_COUNT;
use super::interval::Interval;
use super::leaf::{ArgumentId, Leaf};
use super::node::{Expr, ExprMap, Integral, IntegralKind, Measure, Op};
use super::number::Number;
use crate::math::Tail;

const INF: f64 = f64::INFINITY;

/// Applies `op`, whose result is `value`, to dual numbers; `None` if it is piecewise constant.
pub fn differentiate_op<T: Number>(
    op: &Op,
    value: &T,
    args: &[HyperDual<T>],
) -> Option<HyperDual<T>> {
    let get_values = || args.iter().map(|arg| arg.re.clone()).collect::<Vec<_>>();
    match (op, args) {
        (Op::Unary(function), [a]) => differentiate_unary(*function, value, a),
        (Op::Binary(operation), [a, b]) => differentiate_binary(*operation, value, a, b),
        (Op::Select, [condition, a, b]) => Some(select(&condition.re, a, b)),
        (Op::Special(function, index), _) => Some(apply_chain_rule(args, |more| {
            let mut variables = [function.list_partials()[*index], more].concat();
            variables.sort_unstable();
            build_special_partial(*function, &variables, &get_values())
        })),
        (Op::Integral(integral), _) => Some(apply_chain_rule(args, |variables| {
            build_integral_partial(integral, variables, value, &get_values())
        })),
        _ => None,
    }
}

/// `partial` returns the derivative in one argument, or in two in ascending order.
fn apply_chain_rule<T: Number>(
    args: &[HyperDual<T>],
    partial: impl Fn(&[usize]) -> T,
) -> HyperDual<T> {
    let mut total = HyperDual::from_re(T::zero());
    for (i, a) in args.iter().enumerate() {
        if !(a.eps1.is_zero() && a.eps2.is_zero() && a.eps1eps2.is_zero()) {
            total += HyperDual { re: T::zero(), ..a.clone() }.scale(&partial(&[i]));
        }
        for (j, b) in args.iter().enumerate() {
            if !a.eps1.is_zero() && !b.eps2.is_zero() {
                total.eps1eps2 += a.eps1.clone() * &b.eps2 * partial(&[i.min(j), i.max(j)]);
            }
        }
    }
    total
}

fn select<T: Number>(condition: &T, a: &HyperDual<T>, b: &HyperDual<T>) -> HyperDual<T> {
    let pick = |a: &T, b: &T| T::from_op(Op::Select, &[condition.clone(), a.clone(), b.clone()]);
    let (first, second) = (pick(&a.eps1, &b.eps1), pick(&a.eps2, &b.eps2));
    HyperDual::new(T::zero(), first, second, pick(&a.eps1eps2, &b.eps1eps2))
}

fn differentiate_unary<T: Number>(
    function: Unary,
    f: &T,
    a: &HyperDual<T>,
) -> Option<HyperDual<T>> {
    use Unary::*;
    let x = &a.re;
    let square = |value: &T| value.clone() * value;
    // num-dual's rule where that is numerically safe; otherwise [f', f''].
    let derivatives = match function {
        Neg => return Some(-a),
        Recip => return Some(a.recip()),
        Exp => return Some(a.exp()),
        ExpM1 => return Some(a.exp_m1()),
        Ln => return Some(a.ln()),
        Ln1p => return Some(a.ln_1p()),
        Sin => return Some(a.sin()),
        Cos => return Some(a.cos()),
        Asin => return Some(a.asin()),
        Acos => return Some(a.acos()),
        Atan => return Some(a.atan()),
        Sinh => return Some(a.sinh()),
        Cosh => return Some(a.cosh()),
        Asinh => return Some(a.asinh()),
        Atanh => return Some(a.atanh()),
        Sign | Floor | Not | StopGradient | GammaSign => return None,
        Sqrt => [f.recip() * 0.5, square(&f.recip()) * f.recip() * -0.25],
        Abs => [x.unary(Sign), T::zero()],
        Tan => [square(f) + 1.0, (square(f) + 1.0) * f * 2.0],
        Tanh => {
            let first = square(&x.cosh().recip());
            [first.clone(), first * f * -2.0]
        }
        Softplus => [x.unary(InvLogit), x.unary(InvLogit) * (-x.clone()).unary(InvLogit)],
        Ln1mExp => {
            let first = -(-x.clone()).exp_m1().recip();
            [first.clone(), first.clone() - square(&first)]
        }
        InvLogit => {
            let complement = (-x.clone()).unary(InvLogit);
            [f.clone() * &complement, f.clone() * &complement * (complement - f)]
        }
        LnGamma => [1, 2].map(|order| build_ln_gamma_derivative(order, x)),
        Digamma => [2, 3].map(|order| build_ln_gamma_derivative(order, x)),
        Trigamma => [3, 4].map(|order| build_ln_gamma_derivative(order, x)),
        Erf => {
            let first = (-square(x)).exp() * FRAC_2_SQRT_PI;
            [first.clone(), first * x * -2.0]
        }
        Phi => {
            let first = (square(x) * -0.5).exp() / (2.0 * PI).sqrt();
            [first.clone(), -first * x]
        }
        LnPhi => [x.unary(InverseMillsRatio), x.unary(InverseMillsRatioDerivative)],
        InverseMillsRatio | InverseMillsRatioDerivative => {
            // Derivatives of m' = -m (x + m).
            let (m, m1) = (x.unary(InverseMillsRatio), x.unary(InverseMillsRatioDerivative));
            let factor = m.clone() * 2.0 + x;
            let m2 = -(m1.clone() * &factor + m);
            let m3 = -(m2.clone() * factor + (m1.clone() + 1.0) * &m1 * 2.0);
            if function == InverseMillsRatio { [m1, m2] } else { [m2, m3] }
        }
        LnBesselI0 => [x.unary(BesselRatio(0)), x.unary(BesselRatio(1))],
        BesselRatio(order) => [1, 2].map(|more| x.unary(BesselRatio(order + more))),
        Ln1pRatio => differentiate_ratio(Binary::Ln1pRatioDerivative, 0, x, f),
        ExpM1Ratio => differentiate_ratio(Binary::ExpM1RatioDerivative, 0, x, f),
    };
    Some(compose(a, derivatives))
}

fn compose<T: Number>(a: &HyperDual<T>, derivatives: [T; 2]) -> HyperDual<T> {
    apply_chain_rule(std::slice::from_ref(a), |variables| derivatives[variables.len() - 1].clone())
}

/// The next two derivatives of a ratio whose derivative of this `order` at `x` is `f`.
fn differentiate_ratio<T: Number>(ratio: fn(u32) -> Binary, order: u32, x: &T, f: &T) -> [T; 2] {
    let first = x.binary(ratio(order + 1), f);
    [first.clone(), x.binary(ratio(order + 2), &first)]
}

/// For an `order` of 1 or more.
fn build_ln_gamma_derivative<T: Number>(order: u32, x: &T) -> T {
    match order {
        1 => x.unary(Unary::Digamma),
        2 => x.unary(Unary::Trigamma),
        _ => {
            let coefficient: f64 = (1..order).map(|k| -f64::from(k)).product();
            T::from(f64::from(order)).binary(Binary::Zeta(0), x) * -coefficient
        }
    }
}

fn differentiate_binary<T: Number>(
    operation: Binary,
    f: &T,
    a: &HyperDual<T>,
    b: &HyperDual<T>,
) -> Option<HyperDual<T>> {
    use Binary::*;
    let (x, y) = (&a.re, &b.re);
    let chain =
        |partial: &dyn Fn(&[usize]) -> T| apply_chain_rule(&[a.clone(), b.clone()], partial);
    Some(match operation {
        Less | LessEqual | Equal | And | Or => return None,
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a * b.recip(),
        Min => select(&x.binary(LessEqual, y), a, b),
        Max => select(&y.binary(LessEqual, x), a, b),
        Pow => {
            let lower_power = |decrement: f64| x.binary(Pow, &(y.clone() - decrement));
            chain(&|variables| match variables {
                [0] => lower_power(1.0) * y,
                [_] => x.ln() * f,
                [0, 0] => lower_power(2.0) * (y.clone() * (y.clone() - 1.0)),
                [0, _] => lower_power(1.0) * (x.ln() * y + 1.0),
                _ => x.ln() * x.ln() * f,
            })
        }
        LnRising | DigammaDifference | TrigammaDifference => chain(&|variables| {
            let base =
                u32::from(operation != LnRising) + u32::from(operation == TrigammaDifference);
            let order = base + variables.len() as u32;
            let at_end = || build_ln_gamma_derivative(order, &(x.clone() + y));
            match order {
                _ if variables.contains(&1) => at_end(),
                1 => x.binary(DigammaDifference, y),
                2 => x.binary(TrigammaDifference, y),
                _ => at_end() - build_ln_gamma_derivative(order, x),
            }
        }),
        Ln1pRatioDerivative(n) => compose(a, differentiate_ratio(Ln1pRatioDerivative, n, x, f)),
        ExpM1RatioDerivative(n) => compose(a, differentiate_ratio(ExpM1RatioDerivative, n, x, f)),
        Zeta(order) => chain(&|variables| {
            let q_order = variables.iter().sum::<usize>() as u32;
            build_zeta_partial(order + variables.len() as u32 - q_order, q_order, x, y)
        }),
    })
}

/// Applies d/dq zeta(s, q) = -s zeta(s + 1, q), with the product rule in s.
fn build_zeta_partial<T: Number>(s_order: u32, q_order: u32, s: &T, q: &T) -> T {
    let Some(q_order) = q_order.checked_sub(1) else { return s.binary(Binary::Zeta(s_order), q) };
    let shifted = |s_order| build_zeta_partial(s_order, q_order, &(s.clone() + 1.0), q);
    -(shifted(s_order) * s + shifted(s_order.saturating_sub(1)) * f64::from(s_order))
}

fn create_argument(index: usize) -> Expr {
    Expr::leaf(Leaf::Argument(ArgumentId(index)), Interval::ANY)
}

/// Evaluates `template` with `args[i]` for `Argument(i)` and `variable` for `IntegrationVariable`.
fn instantiate<T: Number>(template: &Expr, args: &[T], variable: &T) -> T {
    let mut values = ExprMap::<T>::default();
    for node in template.collect_nodes() {
        let operands: Vec<T> = node.args().iter().map(|arg| values[arg].clone()).collect();
        let value = match node.as_leaf() {
            Some(Leaf::Argument(ArgumentId(index))) => args[index].clone(),
            Some(_) => variable.clone(),
            None => T::from_op(node.op().clone(), &operands),
        };
        values.insert(node.clone(), value);
    }
    values[template].clone()
}

/// The partial derivative in `variables`, which are sorted. Orders that have no numerical method
/// come from a closed form of a first derivative, or from the function's integral or series.
fn build_special_partial<T: Number>(function: Special, variables: &[usize], args: &[T]) -> T {
    if let Some(index) = function.list_partials().iter().position(|listed| *listed == variables) {
        return T::from_op(Op::Special(function, index), args);
    }
    let symbols: Vec<Expr> = (0..args.len()).map(create_argument).collect();
    let (a, b, x) = (&symbols[0], &symbols[1], &symbols[args.len() - 1]);
    let (last, value) =
        (variables[variables.len() - 1], Expr::from_op(Op::Special(function, 0), &symbols));
    let (ln, ln_gamma) = (|x: &Expr| x.apply(Unary::Ln), |x: &Expr| x.apply(Unary::LnGamma));
    let t = Expr::leaf(Leaf::IntegrationVariable, Interval::ANY);
    let ln_integral = |log_density, measure, limits: [Expr; 2]| {
        Integral { log_density, measure, kind: IntegralKind::LogMass, is_strict: false }
            .into_node(Leaf::IntegrationVariable, &limits)
    };
    // Each template has the variables that remain to be differentiated.
    let (all, rest) = (variables, &variables[..variables.len() - 1]);
    let ((template, variables), is_interior) = match function {
        Special::Gamma(tail) | Special::Beta(tail) => {
            let is_gamma = args.len() == 2;
            let end = if is_gamma { INF } else { 1.0 };
            let ln_constant =
                if is_gamma { ln_gamma(a) } else { ln_gamma(b) - a.combine(Binary::LnRising, b) };
            let ln_kernel = |x: &Expr| {
                (a - 1.0) * ln(x) + if is_gamma { -x } else { (b - 1.0) * (-x).apply(Unary::Ln1p) }
            };
            let limits =
                if tail == Tail::Lower { [0.0.into(), x.clone()] } else { [x.clone(), end.into()] };
            let template = if last == args.len() - 1 {
                (tail.sign() * (ln_kernel(x) - ln_constant - value).exp(), rest)
            } else {
                (ln_integral(ln_kernel(&t), Measure::Continuous, limits) - ln_constant, all)
            };
            (template, Expr::from(0.0).less(x).and(x.less(end)))
        }
        Special::BesselI => {
            let term =
                (2.0 * &t + a) * ln(&(0.5 * x)) - ln_gamma(&(&t + 1.0)) - ln_gamma(&(&t + a + 1.0));
            ((ln_integral(term, Measure::Counting, [0.0.into(), INF.into()]), all), 1.0.into())
        }
        Special::BesselK => {
            let exponent = a * &t - x * t.apply(Unary::Cosh);
            (
                (ln_integral(exponent, Measure::Continuous, [-INF, INF].map(Expr::from)), all),
                1.0.into(),
            )
        }
        Special::Phi2 => {
            let (a, b) = if last == 1 { (b, a) } else { (a, b) };
            let variance = (1.0 - x) * (1.0 + x);
            let z = (b - x * a) / variance.apply(Unary::Sqrt);
            let ln_normal = |z: &Expr| -0.5 * z * z - 0.5 * (2.0 * PI).ln();
            let conditional =
                if last == 2 { ln_normal(&z) - 0.5 * ln(&variance) } else { z.apply(Unary::LnPhi) };
            let is_finite = a.apply(Unary::Abs).less(INF);
            (((ln_normal(a) + conditional - value).exp(), rest), is_finite)
        }
    };
    let differentiate = |partial: Expr, &i| partial.differentiate(Leaf::Argument(ArgumentId(i)));
    let partial = variables.iter().fold(template, differentiate);
    instantiate(&is_interior.select(partial, 0.0), args, &T::zero())
}

/// The partial derivative in one or two of `args` of an integral whose result is `value`.
fn build_integral_partial<T: Number>(
    integral: &Integral,
    variables: &[usize],
    value: &T,
    args: &[T],
) -> T {
    let to_leaf = |index: &usize| Leaf::Argument(ArgumentId(index - LIMIT_COUNT));
    if variables[0] < LIMIT_COUNT {
        return build_limit_partial(integral, variables, args);
    }
    let (first, second) = (to_leaf(&variables[0]), variables.get(1).map(to_leaf));
    let pick = |dual: HyperDual<T>| if second.is_some() { dual.eps1eps2 } else { dual.eps1 };
    let map = |dual: HyperDual<Expr>, convert: &dyn Fn(Expr) -> T| {
        let [re, a, b, ab] = [dual.re, dual.eps1, dual.eps2, dual.eps1eps2].map(convert);
        HyperDual::new(re, a, b, ab)
    };
    // Every term is a mean under the same density, so all of them share one set of nodes.
    let create_node =
        |kind| T::from_op(Op::Integral(Arc::new(Integral { kind, ..integral.clone() })), args);
    let to_mean = |part: Expr| {
        part.as_constant().map_or_else(|| create_node(IntegralKind::Mean(part)), T::from)
    };
    let tilt = || HyperDual { re: 0.0.into(), ..integral.log_density.to_dual(first, second) }.exp();
    pick(match &integral.kind {
        IntegralKind::LogMass => map(tilt(), &to_mean).ln(),
        IntegralKind::Mean(averaged) => {
            map(averaged.to_dual(first, second) * tilt(), &to_mean) * map(tilt(), &to_mean).recip()
        }
        IntegralKind::Total(factor) => map(factor.to_dual(first, second) * tilt(), &|part| {
            if part.is_constant(0.0) { T::zero() } else { create_node(IntegralKind::Total(part)) }
        }),
        IntegralKind::Quantile(iteration) => map(iteration.to_dual(first, second), &|part| {
            instantiate(&part, &args[LIMIT_COUNT..], value)
        }),
    })
}

/// Leibniz's rule for the limit `variables[0]`, differentiated again in any second variable.
fn build_limit_partial<T: Number>(integral: &Integral, variables: &[usize], args: &[T]) -> T {
    // A sum is piecewise constant in its limits, and a quantile's iteration includes them.
    if integral.measure == Measure::Counting || matches!(integral.kind, IntegralKind::Quantile(_)) {
        return T::zero();
    }
    let symbols: Vec<Expr> = (0..args.len()).map(create_argument).collect();
    let limit = &symbols[variables[0]];
    let at_limit = |closed: &Expr| instantiate(closed, &symbols[LIMIT_COUNT..], limit);
    let create_node = |kind: IntegralKind| {
        Expr::from_op(Op::Integral(Arc::new(Integral { kind, ..integral.clone() })), &symbols)
    };
    let log_density = at_limit(&integral.log_density);
    let density = || (&log_density - create_node(IntegralKind::LogMass)).exp();
    let mut partial = match &integral.kind {
        IntegralKind::Total(factor) => log_density.exp() * at_limit(factor),
        IntegralKind::Mean(averaged) => {
            density() * (at_limit(averaged) - create_node(integral.kind.clone()))
        }
        _ => density(),
    };
    if let Some(&second) = variables.get(1) {
        partial = partial.differentiate(Leaf::Argument(ArgumentId(second)));
    }
    let is_finite = limit.apply(Unary::Abs).less(INF);
    let sign = if variables[0] == 0 { -1.0 } else { 1.0 };
    instantiate(&is_finite.select(sign * partial, 0.0), args, &T::zero())
}
