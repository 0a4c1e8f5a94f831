//! The mathematical functions of the language.

use std::f64::consts::{LN_2, LN_10, PI, SQRT_2};

use crate::expr::{Binary, Expr, Op, Special, Unary};
use crate::math::{self, Tail};

type FunctionBuilder = fn(&[Expr]) -> Expr;

/// Each function's name, its number of arguments, and its formula.
pub(super) const FUNCTIONS: &[(&str, usize, FunctionBuilder)] = &[
    ("I", 1, |a| if a[0].op().is_condition() { a[0].clone() } else { a[0].not().not() }),
    ("exp", 1, |a| a[0].exp()),
    ("log", 1, |a| a[0].ln()),
    ("ln", 1, |a| a[0].ln()),
    ("log2", 1, |a| a[0].ln() / LN_2),
    ("log10", 1, |a| a[0].ln() / LN_10),
    ("log1p", 1, |a| (1.0 + &a[0]).ln()),
    ("expm1", 1, |a| a[0].apply(Unary::ExpM1)),
    ("sqrt", 1, |a| a[0].apply(Unary::Sqrt)),
    ("pow", 2, |a| a[0].pow(&a[1])),
    ("abs", 1, |a| a[0].apply(Unary::Abs)),
    ("sign", 1, |a| a[0].apply(Unary::Sign)),
    ("floor", 1, |a| a[0].apply(Unary::Floor)),
    ("ceil", 1, |a| -(-&a[0]).apply(Unary::Floor)),
    ("sin", 1, |a| a[0].apply(Unary::Sin)),
    ("cos", 1, |a| a[0].apply(Unary::Cos)),
    ("tan", 1, |a| a[0].apply(Unary::Tan)),
    ("asin", 1, |a| a[0].apply(Unary::Asin)),
    ("acos", 1, |a| a[0].apply(Unary::Acos)),
    ("atan", 1, |a| a[0].apply(Unary::Atan)),
    ("sinh", 1, |a| a[0].apply(Unary::Sinh)),
    ("cosh", 1, |a| a[0].apply(Unary::Cosh)),
    ("tanh", 1, |a| a[0].apply(Unary::Tanh)),
    ("sech", 1, |a| 1.0 / a[0].apply(Unary::Cosh)),
    ("asinh", 1, |a| a[0].apply(Unary::Asinh)),
    ("atanh", 1, |a| a[0].apply(Unary::Atanh)),
    ("logit", 1, |a| a[0].ln() - (1.0 - &a[0]).ln()),
    ("inv_logit", 1, |a| a[0].apply(Unary::InvLogit)),
    ("gamma", 1, |a| gamma(&a[0])),
    ("Γ", 1, |a| gamma(&a[0])),
    ("lgamma", 1, |a| ln_gamma(&a[0])),
    ("beta", 2, |a| gamma(&a[0]) * gamma(&a[1]) / gamma(&(&a[0] + &a[1]))),
    ("lbeta", 2, |a| ln_gamma(&a[0]) + ln_gamma(&a[1]) - ln_gamma(&(&a[0] + &a[1]))),
    ("choose", 2, |a| ln_choose(&a[0], &a[1]).exp()),
    ("lchoose", 2, |a| ln_choose(&a[0], &a[1])),
    ("factorial", 1, |a| gamma(&(&a[0] + 1.0))),
    ("erf", 1, |a| a[0].apply(Unary::Erf)),
    ("erfc", 1, |a| 2.0 * (-SQRT_2 * &a[0]).apply(Unary::Phi)),
    ("Phi", 1, |a| a[0].apply(Unary::Phi)),
    ("Φ", 1, |a| a[0].apply(Unary::Phi)),
    ("gamma_p", 2, |a| build_special(Special::Gamma(Tail::Lower), a)),
    ("gamma_q", 2, |a| build_special(Special::Gamma(Tail::Upper), a)),
    ("beta_inc", 3, |a| build_special(Special::Beta(Tail::Lower), a)),
    ("bessel_i0", 1, |a| a[0].apply(Unary::LnBesselI0).exp()),
    ("bessel_i1", 1, |a| a[0].apply(Unary::LnBesselI0).exp() * a[0].apply(Unary::BesselRatio(0))),
    ("bessel_i", 2, |a| bessel_i(&a[0], &a[1])),
    ("bessel_k", 2, |a| build_special(Special::BesselK, a)),
    ("Phi2", 3, |a| build_special(Special::Phi2, a)),
    ("zeta", 1, |a| a[0].combine(Binary::Zeta(0), 1.0)),
    ("zeta", 2, |a| a[0].combine(Binary::Zeta(0), &a[1])),
    ("digamma", 1, |a| a[0].apply(Unary::Digamma)),
    ("trigamma", 1, |a| a[0].apply(Unary::Trigamma)),
];

pub(super) fn gamma(a: &Expr) -> Expr {
    match a.as_constant().map(math::gamma) {
        Some(value) if value.is_finite() => value.into(),
        _ => a.apply(Unary::GammaSign) * ln_gamma(a).exp(),
    }
}

fn ln_gamma(a: &Expr) -> Expr {
    a.apply(Unary::LnGamma)
}

fn ln_choose(n: &Expr, k: &Expr) -> Expr {
    let rest = Expr::from_terms((n - k + 1.0).collect_terms());
    ln_gamma(&(n + 1.0)) - ln_gamma(&(k + 1.0)) - ln_gamma(&rest)
}

/// The series has positive terms above order -1. Lower orders use the reflection formula.
fn bessel_i(order: &Expr, x: &Expr) -> Expr {
    let evaluate = |function, order: Expr| build_special(function, &[order, x.clone()]);
    if order.range().is_integer {
        return evaluate(Special::BesselI, order.apply(Unary::Abs));
    }
    let has_series = Expr::from(-1.0).less(order);
    // The argument is reduced so that the sine is exactly 0 at an integer order.
    let nearest = (order + 0.5).apply(Unary::Floor);
    let sine = (PI * (order - &nearest)).apply(Unary::Sin) * Expr::from(-1.0).pow(nearest);
    let reflection = -2.0 / PI * sine * evaluate(Special::BesselK, order.clone());
    evaluate(Special::BesselI, has_series.select(order, -order))
        + has_series.select(0.0, reflection)
}

fn build_special(function: Special, args: &[Expr]) -> Expr {
    Expr::from_op(Op::Special(function, 0), args).exp()
}
