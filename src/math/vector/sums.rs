//! Sums of logarithms, as logarithms of products.

use fearless_simd::{Level, dispatch, prelude::*};

use super::lanes::{
    Lanes, MAX_FAST_LN_1P_ARGUMENT, ReducedLn, WIDTH, finish_ln, reduce_ln, reduce_ln_1p,
};
use crate::math::real::Real;

/// The sum of `ln(x)`. Each value adds an absolute error of at most 1e-16 or so.
pub fn sum_ln(level: Level, values: &[f64]) -> f64 {
    dispatch!(level, simd => sum_logarithms::<_, false>(simd, values))
}

/// The sum of `ln(1 + y)`. Tiny values keep their relative accuracy.
pub fn sum_ln_1p(level: Level, values: &[f64]) -> f64 {
    dispatch!(level, simd => sum_logarithms::<_, true>(simd, values))
}

/// Sixteen factors a lane: they can average 1e18 or 1e-18 before the product leaves the range.
const BLOCK: usize = 16 * WIDTH;
/// A product that falls below this is known better than its difference from 1.
const NEAR_ONE: f64 = 0.5;

#[inline(always)]
fn sum_logarithms<S: Simd, const PLUS_ONE: bool>(simd: S, values: &[f64]) -> f64 {
    let mut total = Lanes::splat(simd, 0.0);
    for block in values.chunks(BLOCK) {
        let mut product = RunningProduct::<S, PLUS_ONE>::new(simd);
        let (rows, rest) = block.as_chunks::<WIDTH>();
        for row in rows {
            product.multiply(Lanes::load_array_ref(simd, row));
        }
        if !rest.is_empty() {
            product.multiply(Lanes::load_array(simd, pad_values::<_, PLUS_ONE>(rest)));
        }
        total += if product.stayed_in_range() {
            product.ln()
        } else {
            Lanes::load_array(simd, sum_elementwise::<PLUS_ONE>(simd.level(), block))
        };
    }
    total.reduce_sum()
}

/// A running product in each lane, of x or of 1 + x.
struct RunningProduct<S: Simd, const PLUS_ONE: bool> {
    value: Lanes<S>,
    /// `value - 1`, accumulated separately.
    excess: Lanes<S>,
    /// The minimum of `value` so far.
    minimum: Lanes<S>,
}

impl<S: Simd, const PLUS_ONE: bool> RunningProduct<S, PLUS_ONE> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let one = Lanes::splat(simd, 1.0);
        Self { value: one, excess: one.constant(0.0), minimum: one }
    }

    #[inline(always)]
    fn multiply(&mut self, x: Lanes<S>) {
        let factor = if PLUS_ONE { x + 1.0 } else { x };
        self.value *= factor;
        self.excess = self.excess.mul_add(factor, x);
        self.minimum = self.minimum.min(self.value);
    }

    /// A negative factor or an underflow shows in `minimum`; a NaN or an overflow stays in `value`.
    #[inline(always)]
    fn stayed_in_range(&self) -> bool {
        (self.minimum.simd_ge(f64::MIN_POSITIVE) & self.value.simd_lt(MAX_FAST_LN_1P_ARGUMENT))
            .all_true()
    }

    #[inline(always)]
    fn ln(&self) -> Lanes<S> {
        let ReducedLn { mut power, mut fraction, .. } = reduce_ln(self.value);
        if PLUS_ONE {
            let near = reduce_ln_1p(self.excess);
            power = self.minimum.select_below(NEAR_ONE, power, near.power);
            fraction = self.minimum.select_below(NEAR_ONE, fraction, near.fraction);
        }
        finish_ln(ReducedLn::new(power, fraction))
    }
}

/// Each lane's sum, with a logarithm for every value.
#[cold]
fn sum_elementwise<const PLUS_ONE: bool>(level: Level, block: &[f64]) -> [f64; WIDTH] {
    let logs = &mut pad_values::<BLOCK, PLUS_ONE>(block)[..block.len().next_multiple_of(WIDTH)];
    if PLUS_ONE {
        super::elementwise::ln_1p(level, logs)
    } else {
        super::elementwise::ln(level, logs)
    }
    std::array::from_fn(|lane| logs.iter().skip(lane).step_by(WIDTH).sum())
}

/// `values`, then the value whose logarithm is 0.
#[inline(always)]
fn pad_values<const N: usize, const PLUS_ONE: bool>(values: &[f64]) -> [f64; N] {
    let mut padded = [if PLUS_ONE { 0.0 } else { 1.0 }; N];
    padded[..values.len()].copy_from_slice(values);
    padded
}
