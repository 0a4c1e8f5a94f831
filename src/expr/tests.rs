//! Folding, interval bounds, rewrites and derivatives, checked through the compiled evaluators.

use std::f64::consts::PI;

use super::*;
use crate::kernel::{Outputs, ScalarValues};
use crate::math::Tail;
use crate::quadrature::{ScalarFunction, compile_program};

const INF: f64 = f64::INFINITY;
#[rustfmt::skip]
const EDGE_CASES: [f64; 21] = [
    0.0, 5e-324, 1e-160, 1e-17, 0.3, 0.5, 1.0, 2.0, 7.5, 40.0, 710.0, 1e17, 1e300, INF, f64::NAN,
    -1e-17, -0.5, -1.0, -3.0, -800.0, -INF,
];
#[rustfmt::skip]
const UNARY: [Unary; 41] = { use Unary::*; [
    Neg, Recip, Sqrt, Abs, Sign, Floor, Not, StopGradient, Exp, ExpM1, Ln, Ln1p, Softplus, Ln1mExp,
    InvLogit, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Atanh, GammaSign, LnGamma,
    Digamma, Trigamma, Erf, Phi, LnPhi, InverseMillsRatio, InverseMillsRatioDerivative, LnBesselI0,
    BesselRatio(0), BesselRatio(1), BesselRatio(2), Ln1pRatio, ExpM1Ratio,
]};
#[rustfmt::skip]
const BINARY: [Binary; 17] = { use Binary::*; [
    Add, Sub, Mul, Div, Pow, Min, Max, Less, LessEqual, Equal, And, Or, LnRising, DigammaDifference,
    TrigammaDifference, Zeta(0), Zeta(1),
]};

fn create_parameter(index: usize) -> Expr {
    Expr::leaf(Leaf::Param(ParameterId(index)), Interval::ANY)
}

fn create_column(index: usize) -> Expr {
    Expr::leaf(Leaf::Column(ColumnId(index)), Interval::ANY)
}

fn evaluate(expr: &Expr, point: &[f64]) -> f64 {
    ScalarFunction::new(std::slice::from_ref(expr)).evaluate(point)[0]
}

/// Evaluates on the block kernel, with one row for each of `points`.
fn evaluate_rows(expr: &Expr, points: &[[f64; 2]]) -> Vec<f64> {
    let row_outputs = std::slice::from_ref(expr);
    let program = compile_program(Outputs { row_outputs, ..Outputs::default() });
    let columns = [0, 1].map(|i| points.iter().map(|point| point[i]).collect::<Vec<_>>());
    let (mut scalars, mut values) = (ScalarValues::default(), vec![0.0; points.len()]);
    program.evaluate_scalars(&[], &[], &mut scalars);
    let get_column = |leaf| &columns[usize::from(leaf == Leaf::Column(ColumnId(1)))][..];
    program.run(&scalars, points.len(), get_column, &mut [], &mut values);
    values
}

fn is_close(actual: f64, expected: f64, tolerance: f64) -> bool {
    actual == expected
        || actual.is_nan() && expected.is_nan()
        || (actual - expected).abs() <= tolerance * (1.0 + expected.abs()) && expected.is_finite()
}

#[test]
fn evaluators_and_intervals_agree_on_edge_cases() {
    let points: Vec<_> = EDGE_CASES.iter().flat_map(|&a| EDGE_CASES.map(|b| [a, b])).collect();
    let mut failures = Vec::new();
    for op in UNARY.map(Op::Unary).into_iter().chain(BINARY.map(Op::Binary)) {
        let arity = if matches!(op, Op::Unary(_)) { 1 } else { 2 };
        let build = |args: [Expr; 2]| Expr::from_op(op.clone(), &args[..arity]);
        let scalar = ScalarFunction::new(&[build([0, 1].map(create_parameter))]);
        let block = evaluate_rows(&build([0, 1].map(create_column)), &points);
        for (point, block) in points.iter().zip(block).filter(|(p, _)| arity == 2 || p[1] == 0.0) {
            let expected = op.apply(point).unwrap();
            let folded = build(point.map(Expr::constant)).as_constant().unwrap();
            // The block form of this ratio overflows with exp, slightly before the ratio itself does.
            let overflows_early = op == Op::Unary(Unary::ExpM1Ratio) && point[0] == 710.0;
            let block = if overflows_early && block == INF { expected } else { block };
            let results = [folded, scalar.evaluate(point)[0], block];
            if !results.iter().all(|&actual| is_close(actual, expected, 1e-13)) {
                failures.push(format!("{op:?}{point:?}: {results:?}, expected {expected}"));
            }
            let bound = |i| Expr::leaf(Leaf::Param(ParameterId(i)), Interval::point(point[i]));
            let range = build([0, 1].map(bound)).range();
            let is_outside =
                |value: f64| !is_close(value, value.clamp(range.lo, range.hi.max(range.lo)), 1e-15);
            if point.iter().all(|x| x.is_finite()) && expected.is_finite() && is_outside(expected) {
                failures.push(format!("{op:?}{point:?}: {expected} is outside {range:?}"));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

/// Compares each partial derivative up to `order` with a central difference of the one below, and
/// each Hessian with the repeated gradient.
fn assert_derivatives(expr: &Expr, point: &[f64], order: usize) {
    let leaves: Vec<Leaf> = (0..point.len()).map(|i| Leaf::Param(ParameterId(i))).collect();
    let mut lower = vec![(expr.clone(), 0)];
    for current in 1..=order {
        let mut higher = Vec::new();
        for (partial, first) in &lower {
            let function = ScalarFunction::new(std::slice::from_ref(partial));
            for i in *first..point.len() {
                let shifted = |step: f64| {
                    let mut shifted = point.to_vec();
                    shifted[i] += step;
                    function.evaluate(&shifted)[0]
                };
                let difference = |step: f64| (shifted(step) - shifted(-step)) / (2.0 * step);
                let expected = (4.0 * difference(5e-4) - difference(1e-3)) / 3.0;
                let derivative = partial.differentiate(leaves[i]);
                let actual = evaluate(&derivative, point);
                let context = format!("order {current} in {i} of {:?} at {point:?}", expr.op());
                assert!(actual.is_finite(), "{context}");
                assert!(is_close(actual, expected, 1e-6), "{context}: {actual} != {expected}");
                if current < order {
                    let second = &partial.compute_derivatives(&leaves[i..=i]).hessian[0];
                    let repeated = evaluate(&derivative.differentiate(leaves[i]), point);
                    assert!(is_close(evaluate(second, point), repeated, 1e-7), "{context}");
                }
                higher.push((derivative, i));
            }
        }
        lower = higher;
    }
}

#[test]
fn unary_functions_have_derivatives_of_every_order() {
    for function in UNARY.into_iter().filter(|&function| function != Unary::StopGradient) {
        for x in [-2.3, -0.6, 0.15, 0.4, 1.3, 3.7, 30.3] {
            if function.apply(x).is_finite() && !(function == Unary::Tan && x == 1.3) {
                assert_derivatives(&create_parameter(0).apply(function), &[x], 5);
            }
        }
    }
}

#[test]
fn derivatives_are_finite_at_removable_singularities() {
    for function in [Unary::Ln1pRatio, Unary::ExpM1Ratio, Unary::LnBesselI0] {
        assert_derivatives(&create_parameter(0).apply(function), &[0.0], 6);
    }
}

#[test]
fn binary_functions_have_derivatives_of_every_order() {
    for operation in BINARY {
        let expr = create_parameter(0).combine(operation, create_parameter(1));
        assert_derivatives(&expr, &[2.6, 0.7], 4);
    }
    assert_derivatives(&create_parameter(0).combine(Binary::Zeta(0), 1.0), &[-2.5], 5);
}

#[test]
fn special_functions_have_derivatives_of_every_order() {
    let args = [0, 1, 2].map(create_parameter);
    let create_node = |function, arity| Expr::from_op(Op::Special(function, 0), &args[..arity]);
    for point in [[0.3, 0.8], [4.5, 30.0], [-0.4, 2.0]] {
        assert_derivatives(&create_node(Special::BesselI, 2), &point, 3);
        assert_derivatives(&create_node(Special::BesselK, 2), &point, 3);
    }
    for point in [[0.3, -0.8, 0.5], [-4.0, -3.0, -0.6], [2.0, 1.0, -0.9]] {
        assert_derivatives(&create_node(Special::Phi2, 3), &point, 3);
    }
    for tail in [Tail::Lower, Tail::Upper] {
        let gamma = Expr::from_op(Op::Special(Special::Gamma(tail), 0), &args[..2]);
        assert_derivatives(&gamma, &[2.5, 1.7], 4);
        assert_derivatives(&gamma, &[0.6, 3.0], 3);
        let beta = Expr::from_op(Op::Special(Special::Beta(tail), 0), &args);
        assert_derivatives(&beta, &[2.5, 1.8, 0.4], 4);
    }
}

#[test]
fn integrals_have_derivatives_in_inputs_and_limits() {
    let (x, [rate, lo, hi]) = (create_column(0), [0, 1, 2].map(create_parameter));
    let wave = (&x * &rate).apply(Unary::Sin);
    for kind in [IntegralKind::LogMass, IntegralKind::Mean(wave.clone()), IntegralKind::Total(wave)]
    {
        let log_density = -(&rate * &x * &x);
        let integral =
            Integral { log_density, measure: Measure::Continuous, kind, is_strict: false };
        let node = integral.into_node(Leaf::Column(ColumnId(0)), &[lo.clone(), hi.clone()]);
        assert_derivatives(&node, &[0.8, -0.3, 1.2], 3);
        assert_derivatives(&node.stabilize(), &[0.8, -0.3, 1.2], 2);
    }
}

#[test]
fn logarithm_does_not_underflow() {
    let (x, weight) = (create_parameter(0), create_parameter(1));
    let mixture = &weight * (-&x).exp() + (1.0 - &weight) * (-2.0 * &x).exp();
    assert!(is_close(evaluate(&mixture.ln(), &[5000.0, 0.25]), 0.25f64.ln() - 5000.0, 1e-15));
    assert!(is_close(evaluate(&x.apply(Unary::Phi).ln(), &[-40.0]), -804.608_442_013_753_8, 1e-14));
}

#[test]
fn stabilization_removes_singularities_and_cancellation() {
    let (a, z) = (create_parameter(0), create_parameter(1));
    assert_eq!(evaluate(&((1.0 + &a * &z).ln() / &a).stabilize(), &[0.0, 3.0]), 3.0);
    let rising = ((&a + 2.0).apply(Unary::LnGamma) - a.apply(Unary::LnGamma)).stabilize();
    assert!(is_close(evaluate(&rising, &[1e18]), 1e36f64.ln(), 1e-15));
}

#[test]
fn decompositions_recover_terms_factors_and_affine_forms() {
    let (x, y) = (create_column(0), create_parameter(0));
    let sum = 2.0 * (&x - &y / 4.0) + PI;
    assert_eq!(sum.collect_terms(), [(x.clone(), 2.0), (y.clone(), -0.5), (1.0.into(), PI)]);
    assert_eq!((&x * &x / &y).collect_factors(), [(x.clone(), 2.0), (y.clone(), -1.0)]);
    assert_eq!(((&x - &y) * 3.0).as_affine_in(&x).map(|form| form.slope), Some(3.0.into()));
    assert!((&x * &x).as_affine_in(&x).is_none());
}

#[test]
fn centred_expansion_separates_a_sum_of_squares() {
    let square = (create_column(0) - create_parameter(0)).pow(2.0);
    let terms = Expander::with_centring().expand(&square);
    assert_eq!(terms.len(), 3);
    assert!(terms.iter().all(|(monomial, _)| !monomial.to_expr().depends_on_parameters()));
}
