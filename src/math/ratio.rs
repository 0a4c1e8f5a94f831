//! `ln(1 + y) / y` and `(exp(y) - 1) / y`, whose singularities at 0 are removable.

use super::real::Real;

/// The derivative of `ln(1 + y) / y` of this `order`.
pub fn ln_1p_ratio(order: u32, y: f64) -> f64 {
    let n = f64::from(order);
    match order {
        _ if y == f64::INFINITY => 0.0,
        0 if y == 0.0 => 1.0,
        0 => y.ln_1p() / y,
        _ if y == -1.0 => (-1f64).powf(n) * f64::INFINITY,
        1 => next_ln_1p_ratio::<1, _>(y, ln_1p_ratio(0, y)),
        2 => next_ln_1p_ratio::<2, _>(y, ln_1p_ratio(1, y)),
        _ if y.abs() < HIGH_ORDER_LN_RADIUS => {
            let first = (1..=order).map(|k| -f64::from(k)).product();
            sum_series(n, first, |k| -y * (k + n) / k)
        }
        _ => {
            let power: f64 = (1..order).map(|k| -f64::from(k) / (1.0 + y)).product();
            (power / (1.0 + y) - n * ln_1p_ratio(order - 1, y)) / y
        }
    }
}

/// The derivative of `(exp(y) - 1) / y` of this `order`.
pub fn exp_m1_ratio(order: u32, y: f64) -> f64 {
    let n = f64::from(order);
    match order {
        _ if y == f64::INFINITY => y,
        _ if y > EXP_OVERFLOW_THRESHOLD => {
            let root = (0.5 * y).exp();
            root / y * (1..=order).fold(1.0, |factor, k| 1.0 - f64::from(k) * factor / y) * root
        }
        0 if y == 0.0 => 1.0,
        0 => y.exp_m1() / y,
        1 => next_exp_m1_ratio::<1, _>(y, exp_m1_ratio(0, y)),
        2 => next_exp_m1_ratio::<2, _>(y, exp_m1_ratio(1, y)),
        _ if y.abs() < n => sum_series(n, 1.0, |k| y / k),
        _ => (y.exp() - n * exp_m1_ratio(order - 1, y)) / y,
    }
}

/// The sum over k >= 0 of `first * ratio(1) ... ratio(k) / (k + order + 1)`.
fn sum_series(order: f64, first: f64, ratio: impl Fn(f64) -> f64) -> f64 {
    (1..=MAX_SERIES_TERMS)
        .rev()
        .map(f64::from)
        .fold(0.0, |sum, k| sum * ratio(k) + first / (k + order))
}

/// Above order 2, the series for the logarithm's ratio is used within this radius.
const HIGH_ORDER_LN_RADIUS: f64 = 0.5;
/// Enough for full precision up to order 20.
const MAX_SERIES_TERMS: u8 = 160;

/// A little above this, `exp(y)` overflows while `exp(y) / y` does not.
pub(super) const EXP_OVERFLOW_THRESHOLD: f64 = 709.0;

/// The recurrence loses a factor 1/y of precision per order, so the series is used within these
/// radii.
const LN_SERIES_RADIUS: f64 = 0.2;
const EXP_SERIES_RADIUS: f64 = 0.75;

/// The derivative of this order, from the one below it.
#[inline(always)]
pub(super) fn next_ln_1p_ratio<const ORDER: usize, R: Real>(y: R, lower: R) -> R {
    let series = y.polynomial(&const { differentiate_series::<24>(ORDER, false) });
    let u = (y + 1.0).inverse();
    let numerator = if ORDER == 1 { u - lower } else { -u.multiply_add(u, lower + lower) };
    y.magnitude().select_below(LN_SERIES_RADIUS, series, numerator / y)
}

/// The derivative of this order, from the one below it.
#[inline(always)]
pub(super) fn next_exp_m1_ratio<const ORDER: usize, R: Real>(y: R, lower: R) -> R {
    let series = y.polynomial(&const { differentiate_series::<16>(ORDER, true) });
    let numerator = y.exponential() - lower * ORDER as f64;
    y.magnitude().select_below(EXP_SERIES_RADIUS, series, numerator / y)
}

/// The Taylor coefficients of a derivative of one ratio or the other.
const fn differentiate_series<const N: usize>(order: usize, exponential: bool) -> [f64; N] {
    let mut series = [0.0; N];
    let (mut k, mut factor) = (0, 1.0);
    while k < N {
        let sign = if (k + order).is_multiple_of(2) { 1.0 } else { -1.0 };
        let falling = if order == 1 { k + 1 } else { (k + 1) * (k + 2) } as f64;
        series[k] = if exponential { factor } else { sign * falling } / (k + order + 1) as f64;
        k += 1;
        factor /= k as f64;
    }
    series
}

/// `2 atanh(s) / s - 2`, for |s| up to 0.1716: a Chebyshev fit in s².
#[inline(always)]
pub(super) fn atanh_excess<R: Real>(s: R) -> R {
    const FIT: [f64; 7] = [
        0.666666666666667,
        0.3999999999989945,
        0.28571428626001427,
        0.22222211130560726,
        0.18182889433757515,
        0.15331711346672997,
        0.14616576421644387,
    ];
    (s * s) * (s * s).polynomial(&FIT)
}

/// `ln(1 + y) - y`, with full relative accuracy near 0.
pub(super) fn ln_1p_minus(y: f64) -> f64 {
    // ln(1 + y) = 2 atanh(s) and 2s = y - sy; the bounds keep s within the fit.
    if (-0.29..0.41).contains(&y) {
        let s = y / (2.0 + y);
        s * (atanh_excess(s) - y)
    } else {
        y.ln_1p() - y
    }
}
