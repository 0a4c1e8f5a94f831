//! The exponential and the logarithm on eight lanes, for arguments in the fast-path range.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::{f64x8, prelude::*, u64x8};

use crate::math::ratio::atanh_excess;
use crate::math::real::Real;

/// Eight lanes at every level: narrower registers then hold independent chains of work.
pub(super) type Lanes<S> = f64x8<S>;
pub(super) const WIDTH: usize = 8;

/// Within this, exp(x) and every product on the way to it are normal numbers.
pub(super) const MAX_FAST_EXP_ARGUMENT: f64 = 650.0;
/// Below this, the inverse of the power of two in 1 + y is a normal number.
pub(super) const MAX_FAST_LN_1P_ARGUMENT: f64 = 1e300;

/// ln 2 in two parts. The first is short enough for its multiples to be exact without FMA.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0xf_ffff);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

const MANTISSA_BITS: u32 = 52;
const BIAS: f64 = 1023.0;
/// Adding this rounds to an integer, which is left in the lowest bits.
pub(super) const ROUND_TO_INTEGER: f64 = (3_u64 << (MANTISSA_BITS - 1)) as f64;
/// The same, with the exponent's bias added.
const ROUND_TO_BIASED_INTEGER: f64 = ROUND_TO_INTEGER + BIAS;

impl<S: Simd> Real for Lanes<S> {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.simd, value)
    }

    #[inline(always)]
    fn multiply_add(self, factor: Self, term: Self) -> Self {
        self.mul_add(factor, term)
    }

    #[inline(always)]
    fn select_below(self, limit: f64, then: Self, otherwise: Self) -> Self {
        self.simd_lt(limit).select(then, otherwise)
    }

    #[inline(always)]
    fn magnitude(self) -> Self {
        self.abs()
    }

    /// Valid for every argument. Both paths give the same bits in the fast-path range.
    #[inline(always)]
    fn exponential(self) -> Self {
        /// Beyond this the result is 0 or infinite.
        const SATURATED: f64 = 750.0;
        if self.abs().simd_lt(MAX_FAST_EXP_ARGUMENT).all_true() {
            finish_exp(reduce_exp(self))
        } else {
            // Lanes that vanish are kept from underflowing, which is slow on many processors.
            let x = self.select_below(-SATURATED, self.constant(0.0), self);
            let reduced = reduce_exp(x.simd_gt(SATURATED).select(x.constant(SATURATED), x));
            let half =
                (reduced.rounded - ROUND_TO_BIASED_INTEGER).mul_add(0.5, ROUND_TO_BIASED_INTEGER);
            let value = finish_exp(ReducedExp { rounded: half, ..reduced })
                * power_of_two(reduced.rounded - half + ROUND_TO_BIASED_INTEGER);
            self.select_below(-SATURATED, self.constant(0.0), value)
        }
    }

    #[inline(always)]
    fn logarithm(self) -> Self {
        finish_ln(reduce_ln(self))
    }

    #[inline(always)]
    fn logarithm_1p(self) -> Self {
        finish_ln(reduce_ln_1p(self))
    }
}

/// x as k ln 2 + rest, with k + [`ROUND_TO_BIASED_INTEGER`] in `rounded`.
pub(super) struct ReducedExp<S: Simd> {
    rounded: Lanes<S>,
    rest: Lanes<S>,
}

#[inline(always)]
fn reduce_exp<S: Simd>(x: Lanes<S>) -> ReducedExp<S> {
    let rounded = x.mul_add(LOG2_E, ROUND_TO_BIASED_INTEGER);
    let k = rounded - ROUND_TO_BIASED_INTEGER;
    ReducedExp { rounded, rest: k.mul_add(-LN_2_LOW, k.mul_add(-LN_2_HIGH, x)) }
}

#[inline(always)]
pub(super) fn start_exp_m1<S: Simd>(x: Lanes<S>) -> (ReducedExp<S>, Lanes<S>) {
    /// Below this the result is -1.
    const SATURATED: f64 = -40.0;
    (reduce_exp(x.max(SATURATED)), x)
}

#[inline(always)]
fn finish_exp<S: Simd>(x: ReducedExp<S>) -> Lanes<S> {
    let scale = power_of_two(x.rounded);
    small_exp_m1(x.rest).mul_add(scale, scale)
}

#[inline(always)]
pub(super) fn finish_exp_m1<S: Simd>((x, sign): (ReducedExp<S>, Lanes<S>)) -> Lanes<S> {
    let scale = power_of_two(x.rounded);
    small_exp_m1(x.rest).mul_add(scale, scale - 1.0).copysign(sign)
}

#[inline(always)]
fn small_exp_m1<S: Simd>(r: Lanes<S>) -> Lanes<S> {
    // A Chebyshev fit to (exp(r) - 1 - r) / r² for |r| up to ln(2) / 2.
    const FIT: [f64; 10] = [
        0.5000000000000001,
        0.16666666666666669,
        0.041666666666624136,
        0.008333333333330063,
        0.001388888891720967,
        0.00019841269863050506,
        2.4801521302241082e-05,
        2.7557268464831627e-06,
        2.7620085455018414e-07,
        2.510038319586702e-08,
    ];
    (r * r).mul_add(r.polynomial(&FIT), r)
}

#[inline(always)]
fn power_of_two<S: Simd>(rounded: Lanes<S>) -> Lanes<S> {
    Lanes::from_bits(rounded.to_bits() << MANTISSA_BITS)
}

/// x as 2^power (1 + fraction), with 1 + fraction between sqrt(1/2) and sqrt(2).
pub(super) struct ReducedLn<S: Simd> {
    pub power: Lanes<S>,
    pub fraction: Lanes<S>,
    s: Lanes<S>,
}

impl<S: Simd> ReducedLn<S> {
    #[inline(always)]
    pub fn new(power: Lanes<S>, fraction: Lanes<S>) -> Self {
        Self { power, fraction, s: fraction / (fraction + 2.0) }
    }
}

#[inline(always)]
pub(super) fn reduce_ln<S: Simd>(x: Lanes<S>) -> ReducedLn<S> {
    let (power, shift) = find_nearest_power(x);
    ReducedLn::new(power, Lanes::from_bits(x.to_bits() + shift) - 1.0)
}

/// The factors of 1 + y, with a fraction that does not suffer from rounding the sum.
#[inline(always)]
pub(super) fn reduce_ln_1p<S: Simd>(y: Lanes<S>) -> ReducedLn<S> {
    let (power, shift) = find_nearest_power(y + 1.0);
    let scale = Lanes::from_bits(shift + 1_f64.to_bits());
    ReducedLn::new(power, y.mul_add(scale, scale - 1.0))
}

/// The integer nearest to log2(x), and the offset to a number's bits that divides it by that power
/// of 2.
#[inline(always)]
fn find_nearest_power<S: Simd>(x: Lanes<S>) -> (Lanes<S>, u64x8<S>) {
    const INTEGER_OFFSET: f64 = (1_u64 << MANTISSA_BITS) as f64;
    let biased = (x.to_bits() + (1_f64.to_bits() - FRAC_1_SQRT_2.to_bits())) >> MANTISSA_BITS;
    let power = Lanes::from_bits(biased | INTEGER_OFFSET.to_bits()) - (INTEGER_OFFSET + BIAS);
    (power, x.constant(1.0).to_bits() - (biased << MANTISSA_BITS))
}

/// ln(1 + f) is 2 atanh(s), where s = f / (2 + f) and so 2s = f - sf.
#[inline(always)]
pub(super) fn finish_ln<S: Simd>(ReducedLn { power, fraction, s }: ReducedLn<S>) -> Lanes<S> {
    power.mul_add(LN_2, s.mul_add(atanh_excess(s) - fraction, fraction))
}

#[inline(always)]
pub(super) fn start_ln_1p<S: Simd>(y: Lanes<S>) -> (ReducedLn<S>, Lanes<S>) {
    (reduce_ln_1p(y), y)
}

/// The sign is the argument's, even at -0.
#[inline(always)]
pub(super) fn finish_ln_1p<S: Simd>((factors, sign): (ReducedLn<S>, Lanes<S>)) -> Lanes<S> {
    finish_ln(factors).copysign(sign)
}
