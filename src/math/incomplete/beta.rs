//! The incomplete beta function.

use super::jet::Jet;
use super::methods::{
    MAX_QUADRATURE_DEVIATIONS, MIN_QUADRATURE_SHAPE, SERIES_THRESHOLD, evaluate_continued_fraction,
    ln_factorial, ln_integral, ln_kernel, ln_power_series, ln_rising_shapes,
};
use super::partials::{DirectTail, Partials, Tail};
use crate::math::ratio::ln_1p_minus;
use crate::math::trigamma_difference;

/// The logarithm of a tail at `x` of the beta distribution with shapes `a` and `b`.
pub fn ln_beta_inc(tail: Tail, a: f64, b: f64, x: f64) -> f64 {
    compute_partials::<0>(tail, a, b, x).log.value
}

/// [`ln_beta_inc`] and its derivatives: `[value, a, b, x, aa, ab, ax, bb, bx, xx]`.
pub fn ln_beta_inc_partials(tail: Tail, a: f64, b: f64, x: f64) -> [f64; 10] {
    let Partials { log, x, shape_x: [ax, bx], xx } = compute_partials::<2>(tail, a, b, x);
    let Jet { value, gradient: [a, b], hessian: [[aa, ab], [_, bb]] } = log;
    [value, a, b, x, aa, ab, ax, bb, bx, xx]
}

fn compute_partials<const N: usize>(tail: Tail, a: f64, b: f64, x: f64) -> Partials<N> {
    let mean = 1.0 / (1.0 + b / a);
    if x.is_nan() || mean.is_nan() || a < 0.0 || b < 0.0 {
        return Partials::undefined();
    } else if x <= 0.0 || x >= 1.0 {
        return Partials::degenerate(tail, if x <= 0.0 { Tail::Upper } else { Tail::Lower });
    } else if a == 0.0 || b == 0.0 || a + b == f64::INFINITY {
        return Partials::degenerate(tail, if x < mean { Tail::Upper } else { Tail::Lower });
    }
    let y = 1.0 - x;
    // Only the smaller of x and y is exact. The rounding error of a + b is compensated.
    let rounding_error = a.min(b) - ((a + b) - a.max(b));
    let deficit = if x < y {
        (a + b).mul_add(-x, a) - rounding_error * x
    } else {
        (a + b).mul_add(y, -b) + rounding_error * y
    };
    let lower = BetaTail {
        tail: Tail::Lower,
        a: Jet::variable(0, a),
        b: Jet::variable(1, b),
        x,
        y,
        deficit,
    };
    let near = if x < y { lower } else { lower.reflect() };
    let outer = if deficit >= 0.0 { lower } else { lower.reflect() };
    let direct = if near.a.value < SERIES_THRESHOLD && near.b.value * near.x < SERIES_THRESHOLD {
        near.sum_series()
    } else if a.min(b) >= MIN_QUADRATURE_SHAPE
        && deficit.abs() * lower.deviation() < MAX_QUADRATURE_DEVIATIONS
    {
        outer.integrate()
    } else {
        outer.evaluate_fraction()
    };
    direct.into_partials(tail, x * y, lower.ln_density_derivative())
}

/// Up to this ratio of the shapes, a plain difference of trigammas loses only three digits.
const MAX_SHAPE_RATIO: f64 = 1e3;

/// A tail, seen as the lower one: the upper tail swaps `a` with `b` and `x` with `y = 1 - x`.
#[derive(Clone, Copy)]
struct BetaTail<const N: usize> {
    tail: Tail,
    a: Jet<N>,
    b: Jet<N>,
    x: f64,
    y: f64,
    /// ay - bx, which is positive below the mean.
    deficit: f64,
}

impl<const N: usize> BetaTail<N> {
    fn reflect(self) -> Self {
        let Self { a, b, x, y, deficit, .. } = self;
        Self { tail: Tail::Upper, a: b, b: a, x: y, y: x, deficit: -deficit }
    }

    fn ln_density(self) -> Jet<N> {
        let Self { a, b, x, y, deficit, .. } = self;
        // Loader's (2000) form of x^a y^b / B(a, b), in which nothing large cancels.
        let total = a.value + b.value;
        let mut log = ln_kernel(a, total, x, -deficit) + ln_kernel(b, total, y, deficit)
            - ln_kernel(a + b, total, 1.0, 0.0);
        // The exception is the second derivative in a shape much larger than the other.
        let (large, small) = if a.value > b.value { (a, b) } else { (b, a) };
        if large.value > MAX_SHAPE_RATIO * small.value
            && let Some(index) = large.gradient.iter().position(|&slope| slope != 0.0)
        {
            log.hessian[index][index] = trigamma_difference(large.value, small.value);
        }
        log
    }

    fn ln_density_derivative(self) -> f64 {
        let (a, b) = (self.a.value, self.b.value);
        if a.min(b) < SERIES_THRESHOLD {
            (a - 1.0) * self.y - (b - 1.0) * self.x
        } else {
            self.deficit + (self.x - self.y)
        }
    }

    fn sum_series(self) -> DirectTail<N> {
        let Self { tail, a, b, x, .. } = self;
        let sum = ln_power_series(a, |n| (b - n) * (-x / n));
        let log = a * x.ln() + ln_rising_shapes(b, a) - ln_factorial(a) + sum;
        DirectTail { tail, log, ratio: a.ln() + b * (-x).ln_1p() - sum, curvature: None }
    }

    /// The standard deviation near the mean, in units of xy.
    fn deviation(self) -> f64 {
        1.0 / (self.a.value * self.y * self.y + self.b.value * self.x * self.x).sqrt()
    }

    /// Integrates over u < 0 the density at x + xyu, over that at x.
    fn integrate(self) -> DirectTail<N> {
        let (Self { a, b, x, y, .. }, slope) = (self, self.ln_density_derivative());
        let integral = ln_integral(-self.deviation(), |u| {
            let (left, right) = (ln_1p_minus(y * u), ln_1p_minus(-x * u));
            let value = (a.value - 1.0) * left + (b.value - 1.0) * right + slope * u;
            (a * (left + y * u) + b * (right - x * u)).with_value(value)
        });
        DirectTail::from_ratio(self.tail, self.ln_density(), integral * -1.0, None)
    }

    /// DiDonato and Morris's (1992) fraction, which loses nothing when x is close to 1.
    fn evaluate_fraction(self) -> DirectTail<N> {
        let Self { a, b, x, y, deficit, .. } = self;
        let lead = (a * y - b * x).with_value(deficit) + 1.0;
        let rest = evaluate_continued_fraction(|n| {
            let odd = a + (2.0 * n - 1.0);
            let shared = (b - n) * (n * x) / odd;
            let numerator = (a + (n - 1.0)) / odd * ((a + b + (n - 1.0)) * x) * shared;
            (numerator, shared + (a + n) / (odd + 2.0) * (lead + n * (1.0 + y)) + n)
        });
        let curvature = lead.value / (a.value + 1.0) - 2.0 * y - rest.value;
        let ratio = (a / (a + 1.0) * lead + rest).ln();
        DirectTail::from_ratio(
            self.tail,
            self.ln_density(),
            ratio,
            Some(self.tail.sign() * curvature),
        )
    }
}
