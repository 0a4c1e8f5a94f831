//! The logarithm of the modified Bessel function I0, and its derivatives.

use super::gamma::LN_SQRT_2PI;

/// The logarithm of I0(x).
pub fn ln_bessel_i0(x: f64) -> f64 {
    compute_derivatives(x.abs())[0]
}

/// The derivative of this `order` of I1(x) / I0(x), which is the derivative of [`ln_bessel_i0`].
pub fn bessel_ratio(order: u32, x: f64) -> f64 {
    let [_, ratio, derivative] = compute_derivatives(x.abs());
    let value = match order {
        0 => ratio,
        1 => derivative,
        _ => compute_higher_derivative(order as usize, x.abs(), [ratio, derivative]),
    };
    if order.is_multiple_of(2) { value * x.signum() } else { value }
}

/// Below this, the Maclaurin series of the ratio, whose radius is 2.4, converges quickly.
const MACLAURIN_THRESHOLD: f64 = 1.0;

/// Solves the Riccati equation r' = 1 - r² - r / x as a power series, about 0 or about `x`.
fn compute_higher_derivative(order: usize, x: f64, initial: [f64; 2]) -> f64 {
    let square = |c: &[f64], n: usize| (0..=n).map(|k| c[k] * c[n - k]).sum::<f64>();
    let falling = |n: usize| (n + 1 - order..=n).map(|k| k as f64).product::<f64>();
    if x < MACLAURIN_THRESHOLD {
        let mut series = vec![0.0, 0.5];
        for n in 2..order + usize::from(MAX_TERMS) {
            series.push(-square(&series, n - 1) / (n + 1) as f64);
        }
        return (order..series.len()).rfold(0.0, |sum, n| sum * x + series[n] * falling(n));
    }
    let (mut series, mut quotient) = (initial.to_vec(), initial[0] / x);
    for n in 1..order {
        quotient = (series[n] - quotient) / x;
        series.push(-(square(&series, n) + quotient) / (n + 1) as f64);
    }
    series[order] * falling(order)
}

/// From here up, the asymptotic series reaches full precision before it starts to diverge.
const ASYMPTOTIC_THRESHOLD: f64 = 25.0;
/// A term this small relative to the sum is negligible, even with the weight k² of the second
/// derivative.
const SERIES_TOLERANCE: f64 = 1e-19;
/// More terms than either series needs.
const MAX_TERMS: u8 = 60;

fn compute_derivatives(x: f64) -> [f64; 3] {
    if x.is_nan() {
        [x; 3]
    } else if x == f64::INFINITY {
        [x, 1.0, 0.0]
    } else if x < ASYMPTOTIC_THRESHOLD {
        sum_power_series(x)
    } else {
        sum_asymptotic_series(x)
    }
}

fn sum_power_series(x: f64) -> [f64; 3] {
    // The sums for I0 - 1, for I1 / x, and for the second moment of the power 2k about x.
    let (mut term, mut rest, mut first, mut second_moment) = (1.0, 0.0, 0.5, x * x);
    for k in (1..MAX_TERMS).map(f64::from) {
        term *= 0.25 * x * x / (k * k);
        rest += term;
        first += term / (2.0 * k + 2.0);
        second_moment += term * (2.0 * k - x).powi(2);
        if term <= SERIES_TOLERANCE * rest {
            break;
        }
    }
    let over_x = first / (1.0 + rest);
    let ratio = x * over_x;
    // Bessel's equation gives the derivative but cancels as x grows; the variance of the power does
    // not.
    let derivative = if x < 2.0 {
        1.0 - over_x - ratio * ratio
    } else {
        second_moment / (1.0 + rest) / (x * x) - (1.0 - ratio).powi(2) - over_x
    };
    [rest.ln_1p(), ratio, derivative]
}

fn sum_asymptotic_series(x: f64) -> [f64; 3] {
    let (mut term, mut sum, mut first, mut second) = (1.0, 1.0, 0.0, 0.0);
    for k in (1..MAX_TERMS).map(f64::from) {
        term *= (2.0 * k - 1.0).powi(2) / (8.0 * k * x);
        sum += term;
        first += k * term;
        second += k * (k + 1.0) * term;
        if term <= SERIES_TOLERANCE {
            break;
        }
    }
    let (first, second) = (first / sum, second / sum);
    [
        x + (sum / x.sqrt()).ln() - LN_SQRT_2PI,
        1.0 - (0.5 + first) / x,
        (0.5 + second - first * first) / x / x,
    ]
}
