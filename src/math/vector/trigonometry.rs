//! The sine, cosine and arctangent on eight lanes.

use std::f64::consts::{FRAC_1_PI, FRAC_PI_2, FRAC_PI_4, SQRT_2};

use fearless_simd::prelude::*;

use super::lanes::{Lanes, ROUND_TO_INTEGER};
use crate::math::real::Real;

/// Within this range, the multiple of each part of pi is exact.
pub(super) const ANGLES: (f64, f64) = (-1e6, 1e6);
/// Three parts of 30 bits, and the rest.
const PI_PARTS: [f64; 4] = [
    3_373_259_428.0 / (1 << 30) as f64,
    -1.7411031384001463e-9,
    -7.006868793909636e-19,
    -2.2702237215044403e-28,
];

/// The angle in [-pi/2, pi/2] that has the same sine as x.
#[inline(always)]
pub(super) fn reduce_sin<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    // Reducing |x| keeps the sign of -0.
    let rounded = x.abs().mul_add(FRAC_1_PI, ROUND_TO_INTEGER);
    subtract_pi_multiple(x.abs(), rounded - ROUND_TO_INTEGER, rounded) * x.constant(1.0).copysign(x)
}

/// The angle in [-pi/2, pi/2] whose sine is the cosine of x.
#[inline(always)]
pub(super) fn reduce_cos<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let rounded = x.mul_add(FRAC_1_PI, 0.5) + ROUND_TO_INTEGER;
    subtract_pi_multiple(x, rounded - ROUND_TO_INTEGER - 0.5, rounded)
}

/// x - count pi, negated where the lowest bit of `parity` is set.
#[inline(always)]
fn subtract_pi_multiple<S: Simd>(mut x: Lanes<S>, count: Lanes<S>, parity: Lanes<S>) -> Lanes<S> {
    for part in PI_PARTS {
        x = count.mul_add(-part, x);
    }
    Lanes::from_bits(x.to_bits() ^ (parity.to_bits() << 63))
}

#[inline(always)]
pub(super) fn finish_sin<S: Simd>(r: Lanes<S>) -> Lanes<S> {
    // A Chebyshev fit in r² to (sin r - r) / r³, for |r| up to pi / 2.
    const FIT: [f64; 8] = [
        -0.16666666666666666,
        0.008333333333333316,
        -0.00019841269841254971,
        2.7557319219162273e-06,
        -2.5052107616873647e-08,
        1.6058977304519656e-10,
        -7.643970043159376e-13,
        2.731441604451164e-15,
    ];
    (r * r * r).mul_add((r * r).polynomial(&FIT), r).copysign(r)
}

/// atan |x| as the nearest multiple of pi / 4 plus the arctangent of a small number; and x.
#[inline(always)]
pub(super) fn reduce_atan<S: Simd>(x: Lanes<S>) -> [Lanes<S>; 3] {
    let (z, one) = (x.abs(), x.constant(1.0));
    let (low, middle) = (z.simd_lt(SQRT_2 - 1.0), z.simd_lt(SQRT_2 + 1.0));
    let base =
        low.select(x.constant(0.0), middle.select(x.constant(FRAC_PI_4), x.constant(FRAC_PI_2)));
    let numerator = low.select(z, middle.select(z - 1.0, -one));
    let denominator = low.select(one, middle.select(z + 1.0, z));
    [base, numerator / denominator, x]
}

#[inline(always)]
pub(super) fn finish_atan<S: Simd>([base, t, sign]: [Lanes<S>; 3]) -> Lanes<S> {
    // A Chebyshev fit in t² to (atan t - t) / t³, for |t| up to tan(pi / 8).
    const FIT: [f64; 11] = [
        -0.3333333333333333,
        0.19999999999995513,
        -0.1428571428466518,
        0.11111111015146714,
        -0.0909090457366906,
        0.07692183087342026,
        -0.06664509989818045,
        0.058581362519061465,
        -0.05085383488842831,
        0.03922974453661223,
        -0.019174543572021332,
    ];
    (base + (t * t * t).mul_add((t * t).polynomial(&FIT), t)).copysign(sign)
}
