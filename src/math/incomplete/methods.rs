//! Numerical methods shared by the incomplete gamma and beta functions.

use super::jet::Jet;
use crate::math::gamma::{LN_SQRT_2PI, STIRLING_THRESHOLD, digamma_remainder, ln_gamma_remainder};
use crate::math::gauss_kronrod::{KRONROD, NODES};
use crate::math::ratio::ln_1p_minus;
use crate::math::{
    digamma, digamma_difference, ln_gamma, ln_rising, trigamma, trigamma_difference,
};

/// The power series is used where the shape and the scaled x are both below this. The continued
/// fractions converge slowly there, and the series has little cancellation.
pub(super) const SERIES_THRESHOLD: f64 = 2.0;
/// The continued fractions converge slowly near the mean for large shapes, so quadrature is used
/// for shapes from `MIN_QUADRATURE_SHAPE`, within `MAX_QUADRATURE_DEVIATIONS` standard deviations
/// of the mean.
pub(super) const MIN_QUADRATURE_SHAPE: f64 = 100.0;
pub(super) const MAX_QUADRATURE_DEVIATIONS: f64 = 3.0;
/// Several times what any series or fraction needs in its own region.
const MAX_TERMS: u16 = 500;

/// The logarithm of 1 + the sum over n >= 1 of `ratio(1) ... ratio(n) a / (a + n)`.
///
/// It is of the order of `a`, so that the tail's complement keeps its digits at tiny shapes.
pub(super) fn ln_power_series<const N: usize>(a: Jet<N>, ratio: impl Fn(f64) -> Jet<N>) -> Jet<N> {
    let (mut product, mut sum) = (Jet::constant(1.0), Jet::constant(0.0));
    for n in (1..MAX_TERMS).map(f64::from) {
        product = product * ratio(n);
        let term = product / (a + n);
        sum = sum + term;
        if term.is_negligible_in(&sum) {
            break;
        }
    }
    (a * sum).ln_1p()
}

/// `a(1) / (b(1) + a(2) / (b(2) + ...))` by Steed's method, where `terms(n)` is `(a(n), b(n))`.
pub(super) fn evaluate_continued_fraction<const N: usize>(
    terms: impl Fn(f64) -> (Jet<N>, Jet<N>),
) -> Jet<N> {
    let (partial_numerator, mut denominator) = terms(1.0);
    let mut change = partial_numerator / denominator;
    let mut sum = change;
    for n in (2..MAX_TERMS).map(f64::from) {
        let (partial_numerator, partial_denominator) = terms(n);
        let carried = partial_numerator / denominator;
        denominator = partial_denominator + carried;
        change = change * (carried / denominator) * -1.0;
        sum = sum + change;
        if change.is_negligible_in(&sum) {
            break;
        }
    }
    sum
}

/// The logarithm of the integral of `exp(exponent(u))` from 0 outwards, where that is close to a
/// normal density with this `deviation` (signed to give the direction), falling from near 0.
pub(super) fn ln_integral<const N: usize>(
    deviation: f64,
    exponent: impl Fn(f64) -> Jet<N>,
) -> Jet<N> {
    // The middle and half width of two panels, in deviations. The second reaches far enough for
    // the most skewed density that comes here.
    const PANELS: [(f64, f64); 2] = [(2.25, 2.25), (8.75, 4.25)];
    let mut sum = Jet::constant(0.0);
    for (middle, half) in PANELS {
        for (node, weight) in NODES.iter().zip(KRONROD) {
            let log = exponent(deviation * (middle + half * node));
            // A node beyond the end of the support gives NaN.
            if log.value.is_finite() {
                sum = sum + log.exp() * (half * weight);
            }
        }
    }
    sum.ln() + deviation.abs().ln()
}

/// ln(x^a exp(-x) / gamma(a)) as a function of `a`, at `x = scale * part = a + gap`.
///
/// At large shapes the three terms cancel, so it is built on `gap`, which the caller knows well.
pub(super) fn ln_kernel<const N: usize>(shape: Jet<N>, scale: f64, part: f64, gap: f64) -> Jet<N> {
    let a = shape.value;
    let ln_over = |divisor: f64| match scale * part / divisor {
        ratio if ratio.is_normal() && (scale * part).is_normal() => ratio.ln(),
        _ => part.ln() + (scale.ln() - divisor.ln()),
    };
    if a < STIRLING_THRESHOLD {
        let log = ln_over(1.0);
        return shape
            .chain(a * log - scale * part - ln_gamma(a), || [log - digamma(a), -trigamma(a)]);
    }
    let t = gap / a;
    let (log, deviance) = if t.abs() < 0.5 {
        let excess = ln_1p_minus(t);
        (t + excess, a * excess)
    } else {
        let log = ln_over(a);
        (log, a * log - gap)
    };
    let value = deviance + 0.5 * a.ln() - LN_SQRT_2PI - ln_gamma_remainder(1.0 / a);
    shape.chain(value, || [log + digamma_remainder(1.0 / a), -trigamma(a)])
}

/// ln gamma(1 + a), with relative accuracy at tiny `a`.
pub(super) fn ln_factorial<const N: usize>(shape: Jet<N>) -> Jet<N> {
    let a = shape.value;
    shape.chain(ln_rising(1.0, a), || [digamma(1.0 + a), trigamma(1.0 + a)])
}

/// ln gamma(a + d) - ln gamma(a), where `a` and `d` are different shapes.
pub(super) fn ln_rising_shapes<const N: usize>(base: Jet<N>, step: Jet<N>) -> Jet<N> {
    let (a, d) = (base.value, step.value);
    let value = ln_rising(a, d);
    if N == 0 {
        return Jet::constant(value);
    }
    let (gradient, hessian) =
        ([digamma_difference(a, d), digamma(a + d)], [trigamma_difference(a, d), trigamma(a + d)]);
    let is_step = |i: usize| step.gradient[i] != 0.0;
    Jet::new(
        value,
        |i| gradient[usize::from(is_step(i))],
        |i, j| hessian[usize::from(is_step(i) || is_step(j))],
    )
}
