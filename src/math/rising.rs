//! Differences of log-gamma and its derivatives, without cancellation for a small step.
//!
//! Each shifts its argument into the range of Stirling's series, and differences that term by term.

use super::gamma::{
    BERNOULLI, DIGAMMA_SERIES, LN_GAMMA_SERIES, STIRLING_THRESHOLD, digamma, ln_gamma, trigamma,
};
use super::ratio::ln_1p_minus;

/// `ln_gamma(a + d) - ln_gamma(a)`.
pub fn ln_rising(a: f64, d: f64) -> f64 {
    compute_difference(a, d, ln_gamma, f64::INFINITY, |mut a, d| {
        // The product of the factors 1 + d / a, less 1.
        let mut shift_sum = 0.0;
        while a < STIRLING_THRESHOLD {
            shift_sum += d / a * (1.0 + shift_sum);
            a += 1.0;
        }
        let t = d / a;
        d * (a + d).ln() + a * ln_1p_minus(t) - 0.5 * t.ln_1p()
            + compute_series_difference(&LN_GAMMA_SERIES, 1, a, d)
            - shift_sum.ln_1p()
    })
}

/// `digamma(a + d) - digamma(a)`.
pub fn digamma_difference(a: f64, d: f64) -> f64 {
    compute_difference(a, d, digamma, 0.0, |mut a, d| {
        let mut shift_sum = 0.0;
        while a < STIRLING_THRESHOLD {
            shift_sum += d / (a + d) / a;
            a += 1.0;
        }
        let t = d / a;
        shift_sum + t.ln_1p() + 0.5 * t / (a + d)
            - compute_series_difference(&DIGAMMA_SERIES, 2, a, d)
    })
}

/// `trigamma(a + d) - trigamma(a)`.
pub fn trigamma_difference(a: f64, d: f64) -> f64 {
    compute_difference(a, d, trigamma, 0.0, |mut a, d| {
        let mut shift_sum = 0.0;
        while a < STIRLING_THRESHOLD {
            let (u, v) = (1.0 / a, 1.0 / (a + d));
            shift_sum += d * v * u * (u + v);
            a += 1.0;
        }
        let (u, v) = (1.0 / a, 1.0 / (a + d));
        compute_series_difference(&BERNOULLI, 3, a, d)
            - d * v * u * (1.0 + 0.5 * (u + v))
            - shift_sum
    })
}

/// A step of this many times its start cancels nothing, and could overflow the shift's product.
const MAX_RELATIVE_STEP: f64 = 1e15;

/// Calls `upward` with a positive start and a positive step, or else subtracts two values of
/// `function`. `asymptotic_slope` is the derivative of `function` at infinity.
fn compute_difference(
    a: f64,
    d: f64,
    function: fn(f64) -> f64,
    asymptotic_slope: f64,
    upward: impl Fn(f64, f64) -> f64,
) -> f64 {
    let end = a + d;
    let start = a.min(end);
    if d == 0.0 && a > 0.0 {
        0.0
    } else if a == f64::INFINITY && d.is_finite() {
        d * asymptotic_slope
    } else if start >= f64::MIN_POSITIVE && end.is_finite() && d.abs() < MAX_RELATIVE_STEP * start {
        d.signum() * upward(start, d.abs())
    } else {
        function(end) - function(a)
    }
}

/// The change from `x = a` to `x = a + d` in `series(1 / x²) / x^power`, by divided differences.
fn compute_series_difference(series: &[f64; 8], power: u8, a: f64, d: f64) -> f64 {
    let (u, v) = (1.0 / a, 1.0 / (a + d));
    let (mut value, mut divided) = (0.0, 0.0);
    for coefficient in series.iter().rev() {
        divided = divided * (v * v) + value;
        value = value * (u * u) + coefficient;
    }
    divided *= u + v;
    for _ in 0..power {
        divided = divided * v + value;
        value *= u;
    }
    -d * v * u * divided
}
