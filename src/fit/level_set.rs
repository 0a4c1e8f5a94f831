//! Rewrites the equation `f(θ) = v` in a form that stays well conditioned for every `v`.
//!
//! Monotone functions on the outside are inverted, so `exp(g) = v` becomes `g = ln v`. A quotient
//! whose denominator can change sign becomes `N - v D = 0`, as in Fieller's theorem. That equation
//! is smooth across the pole and for infinite `v`, where `N / D = v` is not.

use crate::expr::{Binary, Expr, Interval, Leaf, Op, Unary};
use crate::quadrature::ScalarFunction;

/// Bounds the time of the conversion to one fraction, which does not share subexpressions.
const MAX_FRACTION_DEPTH: usize = 10;
const MAX_POLE_ITERATIONS: usize = 60;
/// A numerator or denominator that shrinks by these factors near a pole is zero there.
const ZERO_RATIOS: [f64; 2] = [1e-5, 1e-10];

/// A formula as a strictly monotone function of an inner formula.
#[derive(Clone)]
pub struct MonotoneDecomposition {
    pub inner: Expr,
    /// From the outside in.
    maps: Vec<MonotoneMap>,
}

#[derive(Clone, Copy)]
enum MonotoneMap {
    Affine {
        offset: f64,
        slope: f64,
    },
    /// Of a positive base.
    Power(f64),
    Increasing {
        function: Unary,
        inverse: fn(f64) -> f64,
    },
}

impl MonotoneDecomposition {
    pub fn new(formula: &Expr) -> MonotoneDecomposition {
        let (mut inner, mut maps) = (formula.clone(), Vec::new());
        while let Some((map, argument)) = match_monotone_map(&inner) {
            maps.push(map);
            inner = argument;
        }
        MonotoneDecomposition { inner, maps }
    }

    pub fn is_affine(&self) -> bool {
        self.maps.iter().all(|map| matches!(map, MonotoneMap::Affine { .. }))
    }

    pub fn is_increasing(&self) -> bool {
        let is_decreasing = |map: &&MonotoneMap| {
            matches!(map, MonotoneMap::Affine { slope: ..0.0, .. } | MonotoneMap::Power(..0.0))
        };
        self.maps.iter().filter(is_decreasing).count().is_multiple_of(2)
    }

    pub fn to_outer(&self, inner: f64) -> f64 {
        self.maps.iter().rev().fold(inner, |value, map| match *map {
            MonotoneMap::Affine { offset, slope } => offset + slope * value,
            MonotoneMap::Power(exponent) => value.powf(exponent),
            MonotoneMap::Increasing { function, .. } => function.apply(value),
        })
    }

    /// Not finite if the formula cannot have the value `outer`.
    pub fn to_inner(&self, outer: f64) -> f64 {
        self.maps.iter().fold(outer, |value, map| match *map {
            MonotoneMap::Affine { offset, slope } => (value - offset) / slope,
            MonotoneMap::Power(_) if value < 0.0 => f64::NAN,
            MonotoneMap::Power(exponent) => value.powf(exponent.recip()),
            MonotoneMap::Increasing { inverse, .. } => inverse(value),
        })
    }
}

fn match_monotone_map(formula: &Expr) -> Option<(MonotoneMap, Expr)> {
    let (constants, terms): (Vec<_>, Vec<_>) =
        formula.collect_terms().into_iter().partition(|(term, _)| term.as_constant().is_some());
    let offset = constants.first().map_or(0.0, |constant| constant.1);
    if let [(term, slope)] = &terms[..]
        && term != formula
    {
        return Some((MonotoneMap::Affine { offset, slope: *slope }, term.clone()));
    } else if offset != 0.0 && !terms.is_empty() {
        return Some((MonotoneMap::Affine { offset, slope: 1.0 }, Expr::from_terms(terms)));
    }
    match (formula.op(), formula.args()) {
        (Op::Binary(Binary::Pow), [base, exponent]) => {
            match (base.as_constant(), exponent.as_constant()) {
                (Some(base @ 0.0..), _) if base.ln().is_normal() => Some((
                    MonotoneMap::Increasing { function: Unary::Exp, inverse: f64::ln },
                    base.ln() * exponent,
                )),
                (_, Some(exponent)) if base.range().lo >= 0.0 && exponent.is_normal() => {
                    Some((MonotoneMap::Power(exponent), base.clone()))
                }
                _ => None,
            }
        }
        (&Op::Unary(function), [argument]) => {
            let inverse: fn(f64) -> f64 = match function {
                Unary::Exp => f64::ln,
                Unary::ExpM1 => f64::ln_1p,
                Unary::InvLogit => |p| (p / (1.0 - p)).ln(),
                Unary::Phi => crate::math::phi_inverse,
                Unary::Tanh => f64::atanh,
                Unary::Ln if argument.range().lo >= 0.0 => f64::exp,
                _ => return None,
            };
            Some((MonotoneMap::Increasing { function, inverse }, argument.clone()))
        }
        _ => None,
    }
}

/// The numerator and denominator of `formula`, if it has a pole across which it changes sign.
pub fn split_at_pole(formula: &Expr) -> Option<[Expr; 2]> {
    let fraction = convert_to_fraction(formula, 0);
    (fraction[1].as_constant().is_none() && has_pole(&fraction)).then_some(fraction)
}

/// An equation that is zero where `residual` is, and is better conditioned.
pub fn precondition_equation(residual: &Expr) -> Expr {
    let decomposition = MonotoneDecomposition::new(residual);
    let level = decomposition.to_inner(0.0);
    match split_at_pole(&decomposition.inner) {
        _ if !level.is_finite() => residual.clone(),
        Some([numerator, denominator]) => numerator - level * denominator,
        None => decomposition.inner - level,
    }
}

/// Only factors that can change sign go into the denominator.
fn convert_to_fraction(formula: &Expr, depth: usize) -> [Expr; 2] {
    let convert = |argument| convert_to_fraction(argument, depth + 1);
    let divide =
        |[a, b]: [Expr; 2], [c, d]: [Expr; 2]| match c.range().lo < 0.0 && c.range().hi > 0.0 {
            true => [a * d, b * c],
            false => [a * d / c, b],
        };
    match (formula.op(), formula.args()) {
        _ if depth >= MAX_FRACTION_DEPTH => [formula.clone(), 1.0.into()],
        (Op::Unary(Unary::Neg), [argument]) => {
            let [a, b] = convert(argument);
            [-a, b]
        }
        (Op::Unary(Unary::Recip), [argument]) => {
            divide([1.0.into(), 1.0.into()], convert(argument))
        }
        (Op::Binary(Binary::Div), [left, right]) => divide(convert(left), convert(right)),
        (&Op::Binary(operation @ (Binary::Add | Binary::Sub | Binary::Mul)), [left, right]) => {
            match (operation, convert(left), convert(right)) {
                (Binary::Mul, [a, b], [c, d]) => [a * c, b * d],
                (_, [a, b], [c, d]) if b == d => [a.combine(operation, c), b],
                (_, [a, b], [c, d]) => [(a * &d).combine(operation, c * &b), b * d],
            }
        }
        _ => [formula.clone(), 1.0.into()],
    }
}

/// Whether the numerator is nonzero at a generic root of the denominator. Otherwise the singularity
/// is removable, as in `(y^k - 1) / k`, and `N - v D = 0` would also hold wherever `D = 0`.
fn has_pole(fraction: &[Expr; 2]) -> bool {
    let leaves = fraction[1].collect_leaves();
    let Some(&leaf @ Leaf::Estimate(moving)) = leaves.first() else { return false };
    let mut point = Vec::new();
    for node in fraction.iter().flat_map(Expr::collect_nodes) {
        if let Some(Leaf::Estimate(index)) = node.as_leaf() {
            point.resize(point.len().max(index.0 + 1), 0.0);
            point[index] = choose_generic_value(node.range(), index.0);
        }
    }
    let function =
        ScalarFunction::new(&[&fraction[..], &fraction[1].compute_gradient(&[leaf])].concat());
    let initial = function.evaluate(&point);
    for _ in 0..MAX_POLE_ITERATIONS {
        let values = function.evaluate(&point);
        let [numerator, denominator] =
            [0, 1].map(|i| (values[i] / initial[i]).abs() / ZERO_RATIOS[i]);
        if denominator <= 1.0 {
            return numerator > 1.0;
        }
        point[moving] -= values[1] / values[2];
    }
    false
}

fn choose_generic_value(range: Interval, index: usize) -> f64 {
    let fraction = 0.6 + 0.3 * (1.0 + index as f64).sin();
    match (range.lo > f64::MIN, range.hi < f64::MAX) {
        (true, true) => range.lo + fraction * (range.hi - range.lo),
        (true, false) => range.lo + fraction,
        (false, true) => range.hi - fraction,
        (false, false) => fraction,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::ParameterIndex;

    fn create_leaves() -> [Expr; 4] {
        [0, 1, 2, 3].map(|i| Expr::leaf(Leaf::Estimate(ParameterIndex(i)), Interval::ANY))
    }

    fn evaluate(formula: &Expr, point: &[f64]) -> f64 {
        ScalarFunction::new(std::slice::from_ref(formula)).evaluate(point)[0]
    }

    #[test]
    fn decomposition_inverts_the_outer_functions() {
        let [a, b, ..] = create_leaves();
        let formula = 3.0 - 2.0 * Expr::from(10.0).pow(&a / &b);
        let decomposition = MonotoneDecomposition::new(&formula);
        let (inner, outer) =
            (evaluate(&decomposition.inner, &[1.0, 4.0]), evaluate(&formula, &[1.0, 4.0]));
        assert!(!decomposition.is_affine() && split_at_pole(&decomposition.inner).is_some());
        assert!(!decomposition.is_increasing());
        assert!((decomposition.to_outer(inner) - outer).abs() < 1e-14);
        assert!((decomposition.to_inner(outer) - inner).abs() < 1e-14);
        assert!(decomposition.to_inner(4.0).is_nan());
    }

    #[test]
    fn fraction_equals_the_formula() {
        let [a, b, c, d] = create_leaves();
        let point = [0.3, -2.0, 5.0, 0.7];
        for formula in [-&a / &b, &a / &b - &c / &d, &c + 2.0 / (&a - &b), &a / (&b / &c + &d)] {
            let [numerator, denominator] = split_at_pole(&formula).unwrap();
            let quotient = evaluate(&numerator, &point) / evaluate(&denominator, &point);
            assert!((quotient - evaluate(&formula, &point)).abs() < 1e-13);
        }
    }

    #[test]
    fn removable_singularity_and_positive_denominator_are_not_poles() {
        let [a, b, c, _] = create_leaves();
        let return_level = &a + &b / &c * (Expr::from(99.5).pow(&c) - 1.0);
        assert!(split_at_pole(&return_level).is_none());
        assert!(split_at_pole(&(&a / b.exp())).is_none());
    }
}
