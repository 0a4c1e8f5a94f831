//! Widens a float32 or float16 to the double nearest its shortest decimal, so that the float32 that
//! was written as 0.2 compares equal to 0.2.

use fearless_simd::{Level, dispatch};

/// The powers of ten that a double represents exactly.
static POWERS_OF_TEN: [f64; 23] = {
    let (mut powers, mut exponent) = ([1.0; 23], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10.0;
        exponent += 1;
    }
    powers
};

/// For each exponent field of a float32, the 10^-(k+1) of [`find_shortest`], or NaN where that is
/// below 1 or ten times it is not exact.
static COARSE_SCALES: [f64; 256] = {
    let (mut scales, mut field) = ([f64::NAN; 256], 1);
    while field < 150 {
        let power = -1 - compute_decimal_exponent(field as i32 - 150);
        if power < 22 {
            scales[field] = POWERS_OF_TEN[power as usize];
        }
        field += 1;
    }
    scales
};

/// Widens `values` into `output`. The usual magnitudes take a branch-free loop, which vectorises.
pub fn widen_f32_slice(values: &[f32], output: &mut [f64]) {
    let mut is_complete = true;
    dispatch!(Level::new(), _ => {
        for (slot, &value) in output.iter_mut().zip(values) {
            let (wide, scale) = (f64::from(value), COARSE_SCALES[(value.to_bits() >> 23 & 0xff) as usize]);
            let (coarse, fine) = (round(wide * scale) / scale, round(wide * (scale * 10.0)) / (scale * 10.0));
            *slot = if coarse as f32 == value { coarse } else { fine };
            is_complete &= *slot as f32 == value;
        }
    });
    if is_complete {
        return;
    }
    for (slot, &value) in
        output.iter_mut().zip(values).filter(|(slot, value)| **slot as f32 != **value)
    {
        *slot = widen_f32(value);
    }
}

fn widen_f32(value: f32) -> f64 {
    let ulp_exponent = (value.to_bits() >> 23 & 0xff).max(1).cast_signed() - 150;
    find_shortest(value.into(), ulp_exponent, |candidate| candidate as f32 == value).unwrap_or_else(
        || {
            if value == 0.0 || !value.is_finite() {
                return value.into();
            }
            zmij::Buffer::new().format(value).parse().unwrap_or(value.into())
        },
    )
}

pub fn widen_f16(value: half::f16) -> f64 {
    let ulp_exponent = i32::from(value.to_bits() >> 10 & 0x1f).max(1) - 25;
    let round_trips = |candidate| half::f16::from_f64(candidate) == value;
    find_shortest(value.into(), ulp_exponent, round_trips).unwrap_or(value.into())
}

/// With 10^k <= ulp < 10^(k+1), at most one multiple of 10^(k+1) rounds to `value`, and it is the
/// shortest decimal; otherwise the nearest multiple of 10^k is (as in Giulietti's Schubfach).
/// Returns `None` if 10^k is not exact, or at a power of two whose narrower interval excludes both.
#[inline]
fn find_shortest(value: f64, ulp_exponent: i32, round_trips: impl Fn(f64) -> bool) -> Option<f64> {
    let round_to_power = |exponent: i32| {
        let scale = POWERS_OF_TEN.get(exponent.unsigned_abs() as usize)?;
        Some(if exponent < 0 { round(value * scale) / scale } else { round(value / scale) * scale })
    };
    let exponent = compute_decimal_exponent(ulp_exponent);
    let (coarse, fine) = (round_to_power(exponent + 1)?, round_to_power(exponent)?);
    let shortest = std::hint::select_unpredictable(round_trips(coarse), coarse, fine);
    round_trips(shortest).then_some(shortest)
}

/// Returns the k with 10^k <= 2^`exponent` < 10^(k+1). 1233 / 4096 approximates log10(2).
const fn compute_decimal_exponent(exponent: i32) -> i32 {
    (exponent * 1233) >> 12
}

/// Rounds a value below 2^51 to an integer, with no library call.
#[inline(always)]
fn round(value: f64) -> f64 {
    const OFFSET: f64 = (3u64 << 51) as f64;
    (value + OFFSET) - OFFSET
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn float32_agrees_with_the_standard_library() {
        for value in
            (0..u32::MAX).step_by(100_003).map(f32::from_bits).filter(|value| !value.is_nan())
        {
            let mut output = [0.0];
            widen_f32_slice(&[value], &mut output);
            let (actual, expected) = (output[0], format!("{value:e}").parse::<f64>().unwrap());
            // Two shortest decimals may be equally near.
            let is_tie = (actual + expected) / 2.0 == f64::from(value)
                || (actual + expected - 2.0 * f64::from(value)).abs() < 1e-15 * expected.abs();
            assert!(
                actual == expected || is_tie && actual as f32 == value,
                "{value:e}: {actual:e}"
            );
        }
    }

    #[test]
    fn float16_round_trips() {
        for value in (0..=u16::MAX).map(half::f16::from_bits).filter(|value| !value.is_nan()) {
            assert_eq!(half::f16::from_f64(widen_f16(value)), value);
        }
        for decimal in [0.1, 0.2, 3.15, 1e-3, 65500.0] {
            assert_eq!(widen_f16(half::f16::from_f64(decimal)), decimal);
        }
    }
}
