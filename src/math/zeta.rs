//! Hurwitz's zeta function and its derivatives in s, from truncated Taylor series.

use std::f64::consts::{FRAC_PI_2, LN_2, PI, TAU};

use smallvec::SmallVec;

use super::gamma::{BERNOULLI, STIRLING_THRESHOLD, digamma, ln_gamma};

/// Below this the Euler-Maclaurin sum cancels; above it, the reflected argument is near the pole.
const REFLECTION_THRESHOLD: f64 = -0.25;
/// Without the reflection formula, fewer than ten digits survive the cancellation below this.
const MIN_HURWITZ_EXPONENT: f64 = -3.0;
/// For s > 2, a term this small relative to the sum bounds a negligible tail.
const SERIES_TOLERANCE: f64 = 1e-19;

/// Taylor coefficients in s.
type Series = SmallVec<f64, 4>;

/// The derivative of this `order` in s of the sum of (q + k)^-s over k >= 0, continued analytically.
/// `q = 1` gives Riemann's function. A negative `q` requires order 0 and an integer `s > 1`.
pub fn zeta(order: u32, s: f64, q: f64) -> f64 {
    let factorial: f64 = (1..=order).map(f64::from).product();
    if q < 0.0 && order == 0 && s > 1.0 && s.fract() == 0.0 {
        let fraction = q - q.floor();
        let negative_terms = zeta(0, s, 1.0 - fraction) - zeta(0, s, 1.0 - q);
        zeta(0, s, fraction) + (-1f64).powf(s) * negative_terms
    } else if s.is_nan() || q.is_nan() || q < 0.0 || s < MIN_HURWITZ_EXPONENT && q != 1.0 {
        f64::NAN
    } else if s == 1.0 {
        f64::INFINITY * (-1f64).powf(order.into())
    } else if s < REFLECTION_THRESHOLD && q == 1.0 {
        apply_reflection(order as usize + 1, s) * factorial
    } else {
        sum_euler_maclaurin(order as usize + 1, s, q)[order as usize] * factorial
    }
}

/// The first `length` coefficients of `scale * exp(rate * h)`.
fn expand_exponential(length: usize, scale: f64, rate: f64) -> Series {
    let mut series = Series::from_iter([scale]);
    for k in 1..length {
        series.push(if scale == 0.0 || rate == 0.0 {
            0.0
        } else {
            series[k - 1] * rate / k as f64
        });
    }
    series
}

fn multiply_series(a: &[f64], b: &[f64]) -> Series {
    (0..a.len()).map(|n| b.iter().zip(a[..=n].iter().rev()).map(|(b, a)| a * b).sum()).collect()
}

fn add_scaled(sum: &mut [f64], terms: &[f64], scale: f64) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += scale * term);
}

fn sum_euler_maclaurin(length: usize, s: f64, q: f64) -> Series {
    let power =
        |x: f64| expand_exponential(length, x.powf(-s), if length > 1 { -x.ln() } else { 0.0 });
    let (mut sum, mut x) = (expand_exponential(length, 0.0, 0.0), q);
    while x < STIRLING_THRESHOLD + s.max(0.0) {
        let term = power(x);
        add_scaled(&mut sum, &term, 1.0);
        if s > 2.0 && x > 2.0 && term[length - 1].abs() <= SERIES_TOLERANCE * sum[length - 1].abs()
        {
            return sum;
        }
        x += 1.0;
    }
    if x.powf(-s) == 0.0 && (x.is_infinite() || s > 2.0 && x.powf(1.0 - s) == 0.0) {
        return sum;
    }
    // The tail is x^(1 - s) (1 / (s - 1) + 1 / (2 x) + the Bernoulli terms).
    let mut tail: Series = (0..length).map(|k| -(1.0 - s).powi(-1 - k as i32)).collect();
    tail[0] += 0.5 / x;
    let mut factor = multiply_series(&expand_exponential(length, 0.5 / x / x, 0.0), &[s, 1.0]);
    for (k, bernoulli) in (1..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
        add_scaled(&mut tail, &factor, bernoulli);
        let (a, b) = (s + k - 1.0, s + k);
        let step = [a * b, a + b, 1.0].map(|c| c / ((k + 1.0) * (k + 2.0) * x * x));
        factor = multiply_series(&factor, &step);
    }
    let scale = expand_exponential(length, x.powf(1.0 - s), -x.ln());
    add_scaled(&mut sum, &multiply_series(&tail, &scale), 1.0);
    sum
}

/// The last coefficient of zeta(s) = 2 (2 pi)^(s - 1) gamma(1 - s) sin(pi s / 2) zeta(1 - s).
fn apply_reflection(length: usize, s: f64) -> f64 {
    let t = 1.0 - s;
    let log_derivative =
        |k: usize| if k == 1 { TAU.ln() - digamma(t) } else { zeta(0, k as f64, t) };
    let mut magnitude = Series::from_iter([1.0]);
    for n in 1..length {
        magnitude
            .push((1..=n).map(|k| log_derivative(k) * magnitude[n - k]).sum::<f64>() / n as f64);
    }
    // Exact argument reduction, so that the zeros at -2, -4, ... are exact.
    let half_periods = (0.5 * s).round();
    let (sin, cos) = (PI * (0.5 * s - half_periods)).sin_cos();
    let mut sine = expand_exponential(length, (-1f64).powf(half_periods), FRAC_PI_2);
    sine.iter_mut().zip([sin, cos, -sin, -cos].iter().cycle()).for_each(|(c, wave)| *c *= wave);
    let mut reflected = sum_euler_maclaurin(length, t, 1.0);
    reflected.iter_mut().skip(1).step_by(2).for_each(|c| *c = -*c);
    let shape = multiply_series(&multiply_series(&magnitude, &sine), &reflected)[length - 1];
    // The scale is applied last, because it may overflow.
    if shape == 0.0 { 0.0 } else { shape * (LN_2 + ln_gamma(t) - t * TAU.ln()).exp() }
}
