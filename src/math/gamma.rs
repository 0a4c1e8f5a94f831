//! The gamma function, its logarithm and the first two derivatives of that.

use std::f64::consts::PI;

use super::real::Real;

/// The gamma function; NaN at the negative integers, where it has no sign.
pub fn gamma(x: f64) -> f64 {
    libm::tgamma(x)
}

/// The logarithm of |gamma(x)|; +inf at 0, -1, -2 and so on.
pub fn ln_gamma(x: f64) -> f64 {
    if x == f64::NEG_INFINITY { f64::NAN } else { libm::lgamma(x) }
}

/// The derivative of [`ln_gamma`]; -inf at 0 and NaN at the negative integers.
pub fn digamma(x: f64) -> f64 {
    if x >= 0.0 {
        positive_digamma(x.abs())
    } else if x == x.round() {
        f64::NAN
    } else {
        positive_digamma(1.0 - x) - PI / (PI * (x - x.round())).tan()
    }
}

/// The second derivative of [`ln_gamma`]; +inf at 0, -1, -2 and so on.
pub fn trigamma(x: f64) -> f64 {
    if x >= 0.0 {
        positive_trigamma(x)
    } else {
        (PI / (PI * (x - x.round())).sin()).powi(2) - positive_trigamma(1.0 - x)
    }
}

pub(super) const LN_SQRT_2PI: f64 = 0.918_938_533_204_672_8;

/// From here up, eight terms of Stirling's series reach full precision.
pub(super) const STIRLING_THRESHOLD: f64 = 10.0;

/// The Bernoulli numbers B(2) to B(16). Trigamma is 1/x + 1/(2x²) + this series in 1/x², over x³.
pub(super) const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];
/// Digamma is ln x - 1/(2x) - this series in 1/x², over x².
pub(super) const DIGAMMA_SERIES: [f64; 8] = integrate_series(BERNOULLI, 2.0);
/// Log-gamma is (x - 1/2) ln x - x + ln sqrt(2 pi) + this series in 1/x², over x.
pub(super) const LN_GAMMA_SERIES: [f64; 8] = integrate_series(DIGAMMA_SERIES, 1.0);

const fn integrate_series(mut series: [f64; 8], first_power: f64) -> [f64; 8] {
    let mut k = 0;
    while k < series.len() {
        series[k] /= first_power + 2.0 * k as f64;
        k += 1;
    }
    series
}

/// The remainder of Stirling's formula for log-gamma, at `x = 1 / u`.
#[inline(always)]
pub(super) fn ln_gamma_remainder<R: Real>(u: R) -> R {
    u * (u * u).polynomial(&LN_GAMMA_SERIES)
}

/// ln x - digamma(x), at `x = 1 / u`.
#[inline(always)]
pub(super) fn digamma_remainder<R: Real>(u: R) -> R {
    u * u.multiply_add((u * u).polynomial(&DIGAMMA_SERIES), u.constant(0.5))
}

/// Log-gamma with one logarithm and one division. Near its zeros the error is absolute.
#[inline(always)]
pub(super) fn positive_ln_gamma<R: Real>(x: R) -> R {
    // A rational least-squares fit on [0, 10] to ln gamma(x + 1) / (x (x - 1)).
    const NUMERATOR: [f64; 10] = [
        0.5772156649015326,
        1.6976544046411461,
        1.9463544912067359,
        1.1086619573747616,
        0.33271801023729564,
        0.05184553909076751,
        0.0039045765566912017,
        0.00012215606952499405,
        1.1277011190894502e-06,
        5.78889150156661e-10,
    ];
    const DENOMINATOR: [f64; 10] = [
        1.0,
        3.365996266742168,
        4.5328558722546655,
        3.139738848836475,
        1.2015023180388082,
        0.25515127521949793,
        0.028881817224416313,
        0.001593721959904956,
        3.606024744084598e-05,
        2.243978684182765e-07,
    ];
    let numerator = x.select_below(STIRLING_THRESHOLD, x.polynomial(&NUMERATOR), x.constant(1.0));
    let quotient = numerator / x.select_below(STIRLING_THRESHOLD, x.polynomial(&DENOMINATOR), x);
    let log = x.logarithm();
    let small = (x * (x - 1.0)).multiply_add(quotient, -log);
    let large =
        (x - 0.5).multiply_add(log - 1.0, ln_gamma_remainder(quotient) + (LN_SQRT_2PI - 0.5));
    x.select_below(STIRLING_THRESHOLD, small, large)
}

/// With q = x(x + 9), the ten factors x, ..., x + 9 pair up as q and q + each of these.
const PAIR_OFFSETS: [f64; 4] = [8.0, 14.0, 18.0, 20.0];

#[inline(always)]
pub(super) fn positive_digamma<R: Real>(x: R) -> R {
    let q = x * (x + 9.0);
    let (mut numerator, mut denominator) = (x.constant(1.0), q);
    for offset in PAIR_OFFSETS {
        numerator = numerator.multiply_add(q + offset, denominator);
        denominator = denominator * (q + offset);
    }
    let shift_sum = numerator * (x + x + 9.0) / denominator;
    let shifted = x.select_below(STIRLING_THRESHOLD, x + STIRLING_THRESHOLD, x);
    shifted.logarithm()
        - x.select_below(STIRLING_THRESHOLD, shift_sum, x.constant(0.0))
        - digamma_remainder(shifted.inverse())
}

#[inline(always)]
pub(super) fn positive_trigamma<R: Real>(x: R) -> R {
    // 1/(x + k)² + 1/(x + 9 - k)² = ((2x + 9)² - 2 pair) / pair², with pair = q + offset.
    let q = x * (x + 9.0);
    let (mut numerator, mut denominator) = (q + q + 81.0, q * q);
    for offset in PAIR_OFFSETS {
        let square = (q + offset) * (q + offset);
        numerator = numerator.multiply_add(square, denominator * (q + q + (81.0 - 2.0 * offset)));
        denominator = denominator * square;
    }
    let u = x.select_below(STIRLING_THRESHOLD, x + STIRLING_THRESHOLD, x).inverse();
    let series = u.multiply_add((u * u).polynomial(&BERNOULLI), u.constant(0.5));
    x.select_below(STIRLING_THRESHOLD, numerator / denominator, x.constant(0.0))
        + (u * u).multiply_add(series, u)
}
