//! Elementwise functions of slices, with a scalar fallback outside the range of the SIMD formula.

use std::convert::identity;

use fearless_simd::{Level, dispatch, mask64x8, prelude::*};

use super::lanes::{self, Lanes, MAX_FAST_EXP_ARGUMENT, MAX_FAST_LN_1P_ARGUMENT, WIDTH};
use super::trigonometry::{ANGLES, finish_atan, finish_sin, reduce_atan, reduce_cos, reduce_sin};
use crate::math::gamma::{positive_digamma, positive_ln_gamma, positive_trigamma};
use crate::math::normal::{NormalTails, SQUARE_OVERFLOW_THRESHOLD};
use crate::math::ratio::{EXP_OVERFLOW_THRESHOLD, next_exp_m1_ratio, next_ln_1p_ratio};
use crate::math::real::Real;

/// Defines a slice function from its formula on lanes, in two stages. If a range follows, the
/// elements outside it go to a scalar function.
///
/// Each row of lanes is started before the last is finished: the formulas are long chains of
/// dependent steps, and the processor does not look far enough ahead to overlap them by itself.
macro_rules! elementwise {
    ($(#[$doc:meta])* $name:ident: $start:path => $finish:path) => {
        $(#[$doc])*
        pub fn $name(level: Level, values: &mut [f64]) {
            debug_assert!(values.len().is_multiple_of(WIDTH));
            let Some((mut row, rest)) = values.as_chunks_mut::<WIDTH>().0.split_first_mut() else {
                return;
            };
            dispatch!(level, simd => {
                let mut started = $start(Lanes::load_array_ref(simd, row));
                for next_row in rest {
                    let next = $start(Lanes::load_array_ref(simd, next_row));
                    $finish(started).store_array(row);
                    (row, started) = (next_row, next);
                }
                $finish(started).store_array(row);
            })
        }
    };
    ($(#[$doc:meta])* $name:ident: $start:path => $finish:path, in $range:expr, else $fallback:path) => {
        $(#[$doc])*
        pub fn $name(level: Level, values: &mut [f64]) {
            elementwise!(fast_path: $start => $finish);
            if dispatch!(level, simd => all_within(simd, values, $range)) {
                fast_path(level, values);
            } else {
                apply_with_fallback(level, values, $range, fast_path, $fallback);
            }
        }
    };
}

elementwise! {
    /// The exponential.
    exp: identity => Real::exponential
}
elementwise! {
    /// `exp(x) - 1`.
    exp_m1: lanes::start_exp_m1 => lanes::finish_exp_m1,
    in (f64::NEG_INFINITY, MAX_FAST_EXP_ARGUMENT), else f64::exp_m1
}
elementwise! {
    /// The natural logarithm.
    ln: lanes::reduce_ln => lanes::finish_ln, in POSITIVE, else f64::ln
}
elementwise! {
    /// `ln(1 + x)`.
    ln_1p: lanes::start_ln_1p => lanes::finish_ln_1p,
    in (-1.0, MAX_FAST_LN_1P_ARGUMENT), else f64::ln_1p
}
elementwise! {
    /// [`ln_gamma`](crate::math::ln_gamma), with an absolute error near its zeros at 1 and 2.
    ln_gamma: identity => positive_ln_gamma, in POSITIVE, else crate::math::ln_gamma
}
elementwise! {
    /// [`digamma`](crate::math::digamma).
    digamma: identity => positive_digamma, in POSITIVE, else crate::math::digamma
}
elementwise! {
    /// [`trigamma`](crate::math::trigamma).
    trigamma: identity => positive_trigamma, in POSITIVE, else crate::math::trigamma
}
elementwise! {
    /// [`ln_phi`](crate::math::ln_phi).
    ln_phi: NormalTails::new => NormalTails::ln_phi,
    in (-SQUARE_OVERFLOW_THRESHOLD, SQUARE_OVERFLOW_THRESHOLD), else crate::math::ln_phi
}
elementwise! {
    /// [`inverse_mills_ratio`](crate::math::inverse_mills_ratio).
    inverse_mills_ratio: NormalTails::new => NormalTails::inverse_mills_ratio
}
elementwise! {
    /// The sine.
    sin: reduce_sin => finish_sin, in ANGLES, else f64::sin
}
elementwise! {
    /// The cosine.
    cos: reduce_cos => finish_sin, in ANGLES, else f64::cos
}
elementwise! {
    /// The arctangent.
    atan: reduce_atan => finish_atan
}

/// Defines a slice function that raises the order of a ratio's derivative by one.
macro_rules! ratio_derivative {
    ($(#[$doc:meta])* $name:ident: $next:ident, in $range:expr, else $fallback:path) => {
        $(#[$doc])*
        pub fn $name(level: Level, y: &[f64], lower: &mut [f64], order: u32) {
            debug_assert!(y.len() == lower.len() && y.len().is_multiple_of(WIDTH));
            let rows = y.as_chunks::<WIDTH>().0.iter().zip(lower.as_chunks_mut::<WIDTH>().0);
            let is_in_range = dispatch!(level, simd => {
                for (y, row) in rows {
                    let y = Lanes::load_array_ref(simd, y);
                    let lower = Lanes::load_array_ref(simd, row);
                    if order == 1 { $next::<1, _>(y, lower) } else { $next::<2, _>(y, lower) }
                        .store_array(row);
                }
                all_within(simd, y, $range)
            });
            if !is_in_range {
                recompute_outside($range, y, lower, |y| $fallback(order, y));
            }
        }
    };
}

ratio_derivative! {
    /// Raises `lower` from `ln_1p_ratio(order - 1, y)` to `order`, which is 1 or 2.
    ln_1p_ratio_derivative: next_ln_1p_ratio, in (-1.0, f64::INFINITY), else crate::math::ln_1p_ratio
}
ratio_derivative! {
    /// Raises `lower` from `exp_m1_ratio(order - 1, y)` to `order`, which is 1 or 2.
    exp_m1_ratio_derivative: next_exp_m1_ratio,
    in (f64::NEG_INFINITY, EXP_OVERFLOW_THRESHOLD), else crate::math::exp_m1_ratio
}

/// An open interval.
type OpenInterval = (f64, f64);

const POSITIVE: OpenInterval = (f64::MIN_POSITIVE, f64::INFINITY);

#[inline(always)]
fn all_within<S: Simd>(simd: S, values: &[f64], (low, high): OpenInterval) -> bool {
    let mut within = mask64x8::splat(simd, true);
    for row in values.as_chunks::<WIDTH>().0 {
        let x = Lanes::load_array_ref(simd, row);
        within &= x.simd_gt(low) & x.simd_lt(high);
    }
    within.all_true()
}

/// Runs `fast_path` on all elements, so that those in `range` get identical bits, then recomputes
/// the rest.
#[cold]
fn apply_with_fallback(
    level: Level,
    values: &mut [f64],
    range: OpenInterval,
    fast_path: fn(Level, &mut [f64]),
    fallback: fn(f64) -> f64,
) {
    let mut inputs = [0.0; 16 * WIDTH];
    for block in values.chunks_mut(inputs.len()) {
        inputs[..block.len()].copy_from_slice(block);
        fast_path(level, block);
        recompute_outside(range, &inputs, block, fallback);
    }
}

fn recompute_outside(
    (low, high): OpenInterval,
    inputs: &[f64],
    results: &mut [f64],
    fallback: impl Fn(f64) -> f64,
) {
    for (result, &x) in results.iter_mut().zip(inputs) {
        if !(low < x && x < high) {
            *result = fallback(x);
        }
    }
}
