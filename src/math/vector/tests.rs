use super::lanes::WIDTH;
use super::*;
use crate::math::tests::{EDGE_CASES, assert_close, generate_low_discrepancy};
use crate::math::{self, exp_m1_ratio, ln_1p_ratio};

/// Every level that this processor can run.
fn get_supported_levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let between = [best.as_sse4_2().map(Level::Sse4_2), best.as_avx2().map(Level::Avx2)];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let between = [None];
    between.into_iter().flatten().chain([Level::baseline(), best]).collect()
}

/// Typical values, with an edge case at every seventh index.
fn create_inputs() -> Vec<f64> {
    let mut values: Vec<f64> = [0.3, 2.0, 40.0, 760.0]
        .into_iter()
        .flat_map(|r| generate_low_discrepancy(-r, r, 400))
        .collect();
    values.extend(generate_low_discrepancy(-745.0, 709.0, 400).map(f64::exp));
    for (index, edge_case) in EDGE_CASES.iter().flat_map(|&x| [x, -x]).enumerate() {
        values[7 * index] = edge_case;
    }
    values
}

/// A name, both forms, and the error allowed: in ulp, of the result or of this floor if greater.
type Case = (&'static str, fn(Level, &mut [f64]), fn(f64) -> f64, f64, f64);

const CASES: [Case; 12] = [
    ("exp", exp, f64::exp, 2.0, 0.0),
    ("exp_m1", exp_m1, f64::exp_m1, 2.0, 0.0),
    ("ln", ln, f64::ln, 2.0, 0.0),
    ("ln_1p", ln_1p, f64::ln_1p, 2.0, 0.0),
    ("ln_gamma", ln_gamma, math::ln_gamma, 10.0, 1.0),
    ("digamma", digamma, math::digamma, 10.0, 1.0),
    ("trigamma", trigamma, math::trigamma, 6.0, 0.0),
    ("ln_phi", ln_phi, math::ln_phi, 6.0, 0.0),
    ("inverse_mills_ratio", inverse_mills_ratio, math::inverse_mills_ratio, 6.0, 0.0),
    ("sin", sin, f64::sin, 4.0, 0.0),
    ("cos", cos, f64::cos, 4.0, 0.0),
    ("atan", atan, f64::atan, 4.0, 0.0),
];

#[test]
fn slices_agree_with_scalars() {
    for level in get_supported_levels() {
        for (name, vector, scalar, ulp, floor) in CASES {
            let mut results = create_inputs();
            vector(level, &mut results);
            for (x, result) in create_inputs().into_iter().zip(results) {
                assert_close((name, x, level), result, scalar(x), ulp * f64::EPSILON, floor);
                if x == 0.0 && result == 0.0 && floor == 0.0 {
                    assert_eq!(result.to_bits(), scalar(x).to_bits(), "{name} at {x}");
                }
            }
        }
    }
}

#[test]
fn results_do_not_depend_on_neighbouring_elements() {
    for level in get_supported_levels() {
        for (name, vector, ..) in CASES {
            let mut results = create_inputs();
            vector(level, &mut results);
            for (x, result) in create_inputs().into_iter().zip(results) {
                let mut isolated = [x; WIDTH];
                vector(level, &mut isolated);
                assert_close((name, x, level), result, isolated[0], 0.0, 0.0);
            }
        }
    }
}

#[test]
fn log_gamma_is_exactly_zero_at_one() {
    for level in get_supported_levels() {
        let mut values = [1.0; WIDTH];
        ln_gamma(level, &mut values);
        assert_eq!(values, [0.0; WIDTH]);
    }
}

#[test]
fn ratio_derivatives_agree_with_scalars() {
    type Raise = fn(Level, &[f64], &mut [f64], u32);
    let check = |level, raise: Raise, scalar: fn(u32, f64) -> f64| {
        let y = create_inputs();
        let mut values: Vec<f64> = y.iter().map(|&y| scalar(0, y)).collect();
        for order in [1, 2] {
            raise(level, &y, &mut values, order);
            for (&y, &value) in y.iter().zip(&values) {
                assert_close((order, y, level), value, scalar(order, y), 1e-14, 0.0);
            }
        }
    };
    for level in get_supported_levels() {
        check(level, ln_1p_ratio_derivative, ln_1p_ratio);
        check(level, exp_m1_ratio_derivative, exp_m1_ratio);
    }
}

fn check_sums(values: &[f64]) {
    type Sum = fn(Level, &[f64]) -> f64;
    let check = |sum: Sum, log: fn(f64) -> f64, floor: f64| {
        let expected = values.iter().map(|&x| log(x)).sum();
        let size = values.iter().map(|&x| log(x).abs() + floor).sum();
        for level in get_supported_levels() {
            assert_close((values, level), sum(level, values), expected, 3e-15, size);
        }
    };
    check(sum_ln, f64::ln, 0.05);
    check(sum_ln_1p, f64::ln_1p, 0.0);
}

#[test]
fn sums_agree_with_elementwise_logarithms() {
    for length in [0, 1, 7, 8, 24, 129, 300] {
        for (low, high) in [(0.0, 9.0), (-1e-20, 3e-20), (-0.1, 0.1), (-1.0, -0.5), (-1.0, 2.0)] {
            check_sums(&generate_low_discrepancy(low, high, length).collect::<Vec<_>>());
        }
        check_sums(
            &generate_low_discrepancy(-300.0, 300.0, length).map(f64::exp).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn sums_handle_edge_cases_in_one_lane() {
    let edge_case = || EDGE_CASES.iter().flat_map(|&x| [x, -x]);
    for first in edge_case() {
        for second in edge_case() {
            let mut values = [0.75; 20];
            (values[2], values[2 + WIDTH]) = (first, second);
            check_sums(&values);
        }
    }
}
