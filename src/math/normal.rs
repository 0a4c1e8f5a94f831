//! The standard normal distribution.
//!
//! Everything is computed from the mean excess E(Z - z | Z > z) for z >= 0. Adding z gives the
//! hazard, from which both tails follow without cancellation.

use std::f64::consts::SQRT_2;

use super::real::Real;

/// The standard normal cdf.
pub fn phi(x: f64) -> f64 {
    let NormalTails { density, hazard, .. } = NormalTails::new(x);
    let tail = density / hazard;
    if x == 0.0 { 0.5 } else { x.select_below(0.0, tail, 1.0 - tail) }
}

/// The logarithm of [`phi`].
pub fn ln_phi(x: f64) -> f64 {
    NormalTails::new(x.clamp(-SQUARE_OVERFLOW_THRESHOLD, SQUARE_OVERFLOW_THRESHOLD)).ln_phi()
}

/// The normal density over its cdf: the derivative of [`ln_phi`].
pub fn inverse_mills_ratio(x: f64) -> f64 {
    NormalTails::new(x).inverse_mills_ratio()
}

/// The derivative of [`inverse_mills_ratio`].
pub fn inverse_mills_ratio_derivative(x: f64) -> f64 {
    if x < 0.0 {
        let z = (-x).min(MAX_EXCESS_ARGUMENT);
        let excess = mean_excess(z);
        -(z + excess) * excess
    } else if x == f64::INFINITY {
        0.0
    } else {
        let ratio = inverse_mills_ratio(x);
        -ratio * (x + ratio)
    }
}

/// The standard normal quantile function.
pub fn phi_inverse(p: f64) -> f64 {
    let tail = p.min(1.0 - p);
    if !(0.0..=1.0).contains(&p) || tail == 0.0 {
        return if tail == 0.0 { f64::INFINITY.copysign(p - 0.5) } else { f64::NAN };
    }
    // Halley's method: on erf near the middle, where the logarithm would lose digits, and on
    // ln_phi, which is concave, in the tail.
    let mut x = if tail > 0.2 { SQRT_2PI * (tail - 0.5) } else { -(-2.0 * tail.ln() - 2.0).sqrt() };
    for _ in 0..4 {
        let (step, curvature) = match tail > 0.2 {
            true => ((0.5 * erf(x / SQRT_2) + (0.5 - tail)) * SQRT_2PI * (0.5 * x * x).exp(), -x),
            false => {
                ((ln_phi(x) - tail.ln()) / inverse_mills_ratio(x), -x - inverse_mills_ratio(x))
            }
        };
        x -= step / (1.0 - 0.5 * step * curvature);
    }
    x.copysign(p - 0.5)
}

/// The error function.
pub fn erf(x: f64) -> f64 {
    libm::erf(x)
}

const SQRT_2PI: f64 = 2.506_628_274_631_000_7;
/// Beyond this, x² / 2 is infinite.
pub(super) const SQUARE_OVERFLOW_THRESHOLD: f64 = 1e155;
/// Beyond this, the mean excess is 1 / z to the last bit, and adds nothing to z.
const MAX_EXCESS_ARGUMENT: f64 = 1e10;
/// Beyond this, the density is 0.
const MAX_DENSITY_ARGUMENT: f64 = 40.0;

/// The factors of both tail probabilities at x. The smaller tail is `density / hazard`.
pub(super) struct NormalTails<R> {
    x: R,
    density: R,
    hazard: R,
}

impl<R: Real> NormalTails<R> {
    #[inline(always)]
    pub fn new(x: R) -> Self {
        let z = x.magnitude();
        Self { x, density: density(z), hazard: z + mean_excess(z) }
    }

    /// For |x| up to [`SQUARE_OVERFLOW_THRESHOLD`].
    #[inline(always)]
    pub fn ln_phi(self) -> R {
        let Self { x, density, hazard } = self;
        let left = hazard.multiply_add(x.constant(SQRT_2PI), x.constant(-1.0));
        let log = x.select_below(0.0, left, -density / hazard).logarithm_1p();
        x.select_below(0.0, (x * -0.5).multiply_add(x, -log), log)
    }

    #[inline(always)]
    pub fn inverse_mills_ratio(self) -> R {
        let Self { x, density, hazard } = self;
        x.select_below(0.0, hazard, density / (x.constant(1.0) - density / hazard))
    }
}

#[inline(always)]
fn density<R: Real>(z: R) -> R {
    // Rounding z² would cost up to 400 ulp, so its error is found from the halves of z (Dekker).
    const SPLITTER: f64 = 134_217_729.0;
    let z = z.select_below(MAX_DENSITY_ARGUMENT, z, z.constant(MAX_DENSITY_ARGUMENT));
    let high = z * SPLITTER - (z * SPLITTER - z);
    let error = (z - high).multiply_add(z + high, high.multiply_add(high, -(z * z)));
    let scale = error.multiply_add(z.constant(-0.5 / SQRT_2PI), z.constant(1.0 / SQRT_2PI));
    (z * z * -0.5).exponential() * scale
}

/// A rational least-squares fit on the whole half line, with relative error 3e-17.
#[inline(always)]
fn mean_excess<R: Real>(z: R) -> R {
    const NUMERATOR: [f64; 11] = [
        0.7978845608028654,
        1.146950748045262,
        0.8324544891263698,
        0.39369856269387776,
        0.1329513591239455,
        0.033314498217637774,
        0.006260835143823198,
        0.000872335027561906,
        8.662410723769946e-05,
        5.585591966737451e-06,
        1.8072127729366875e-07,
    ];
    const DENOMINATOR: [f64; 12] = [
        1.0,
        1.8929191638423544,
        1.7687985806874988,
        1.0643549307920925,
        0.45532817147505794,
        0.14496087420253762,
        0.0350256547398785,
        0.006432999030358039,
        0.0008835062114978313,
        8.698554979227553e-05,
        5.585591966737471e-06,
        1.8072127729366872e-07,
    ];
    let z = z.select_below(MAX_EXCESS_ARGUMENT, z, z.constant(MAX_EXCESS_ARGUMENT));
    z.polynomial(&NUMERATOR) / z.polynomial(&DENOMINATOR)
}
