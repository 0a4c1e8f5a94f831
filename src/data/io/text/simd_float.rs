//! Parses ordinary decimal numbers with SIMD instructions, without branching on their digits.
//!
//! A block of cells is first aligned as digits, and then multiplied out. Two short loops pipeline
//! better than one long loop.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x64, u16x32, u32x16, u64x2};

/// The number of cells in a block.
pub const BLOCK_CELLS: usize = 64;

/// Sixteen bytes from offset `n` are a mask of the last `n` lanes.
static SUFFIX_MASKS: [[u8; 16]; 2] = [[0; 16], [0xff; 16]];

/// The divisor for each number of decimals. Index 16 is for a number with no decimal separator.
static SCALES: [f64; 17] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e0];

/// Numbers as sixteen digits and a signed divisor each.
pub struct DigitBlock {
    digits: [[u8; 16]; BLOCK_CELLS],
    divisors: [f64; BLOCK_CELLS],
}

impl DigitBlock {
    pub const EMPTY: Self = Self { digits: [[0; 16]; BLOCK_CELLS], divisors: [1.0; BLOCK_CELLS] };

    /// Stores a cell in `lane`, if it is an optional minus sign followed by at most 16 digits and
    /// separators, with at most one separator.
    #[inline(always)]
    pub fn set_cell<S: Simd>(
        &mut self,
        simd: S,
        lane: usize,
        text: &[u8],
        cell: Range<usize>,
        separator: u8,
    ) -> Option<()> {
        let AlignedDigits { digits, decimals, negative } =
            align_digits(simd, text, cell, separator)?;
        digits.store_slice(&mut self.digits[lane]);
        self.divisors[lane] = apply_sign(SCALES[decimals], negative);
        Some(())
    }

    /// Computes the value of each lane that was set; the others are unspecified.
    ///
    /// The result is correctly rounded: with a separator there are at most 15 digits, so their
    /// integer and the power of ten are exact, and without one only the last addition rounds.
    #[inline(always)]
    pub fn compute_values<S: Simd>(&self, simd: S, values: &mut [f64]) {
        let mut fours = [[0u32; 4]; BLOCK_CELLS];
        let groups = self.digits.as_flattened().as_chunks::<64>().0.iter();
        for (digits, fours) in groups.zip(fours.as_flattened_mut().as_chunks_mut::<16>().0) {
            // Each product adds ten, then a hundred, times a lane's first half to its second.
            let pairs =
                (u8x64::from_slice(simd, digits).bitcast::<u16x32<S>>() * (1 + (10 << 8))) >> 8;
            ((pairs.bitcast::<u32x16<S>>() * (1 + (100 << 16))) >> 16).store_slice(fours);
        }
        let eight = |high: u32, low: u32| f64::from((high * 10_000 + low).cast_signed());
        for ((value, &[a, b, c, d]), divisor) in values.iter_mut().zip(&fours).zip(&self.divisors) {
            *value = (eight(a, b) * 1e8 + eight(c, d)) / divisor;
        }
    }
}

/// Parses a number written to full precision: up to 19 digits, with 8 to 22 decimals. Returns
/// `None` for anything else, and for a value too close to a tie to be rounded reliably.
#[inline(always)]
pub fn parse_long_decimal<S: Simd>(
    simd: S,
    text: &[u8],
    cell: Range<usize>,
    separator: u8,
) -> Option<f64> {
    /// Far more than the error in the correction, which is rounded twice.
    const MARGIN: f64 = 1e-12;
    let tail = u64::from_le_bytes(*text.get(cell.clone())?.last_chunk()?) ^ 0x3030_3030_3030_3030;
    let AlignedDigits { digits, decimals, negative } =
        align_digits(simd, text, cell.start..cell.end - 8, separator)?;
    let is_digits = (tail | tail.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 == 0;
    let eight = |digits: u64| {
        let pairs = (digits.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
        fours.wrapping_mul(1 + (10_000 << 32)) >> 32
    };
    let halves = digits.bitcast::<u64x2<S>>();
    let head = eight(halves[0]) * 100_000_000 + eight(halves[1]);
    if !is_digits || decimals > 14 || head >= 100_000_000_000 {
        return None;
    }
    let integer = head * 100_000_000 + eight(tail);

    // Both parts and the scale are exact, and so is the remainder of the first division.
    let low = if integer >> 53 == 0 { 0 } else { integer & 0x7ff };
    let (high, scale) = ((integer - low) as f64, SCALES[decimals] * 1e8);
    let quotient = high / scale;
    let correction = (quotient.mul_add(-scale, high) + low as f64) / scale;
    let value = quotient + correction * (1.0 + MARGIN);
    (value == quotient + correction * (1.0 - MARGIN)).then_some(apply_sign(value, negative))
}

/// A number's digits, at the end of sixteen lanes.
struct AlignedDigits<S: Simd> {
    digits: u8x16<S>,
    /// Sixteen if there is no decimal separator.
    decimals: usize,
    negative: bool,
}

#[inline(always)]
fn align_digits<S: Simd>(
    simd: S,
    text: &[u8],
    cell: Range<usize>,
    separator: u8,
) -> Option<AlignedDigits<S>> {
    let window: &[u8; 17] = text.get(..cell.end)?.last_chunk()?;
    let negative = *text.get(cell.start)? == b'-';
    let length = cell.end.wrapping_sub(cell.start + usize::from(negative));
    if length > 16 {
        return None;
    }
    let last =
        |lanes: usize| u8x16::from_slice(simd, &SUFFIX_MASKS.as_flattened()[lanes..lanes + 16]);
    let (bytes, shifted) =
        (u8x16::from_slice(simd, &window[1..]), u8x16::from_slice(simd, &window[..16]));

    let separator_mask = (bytes & last(length)).simd_eq(separator).to_bitmask() as u16;
    let decimals = separator_mask.leading_zeros() as usize;
    let count = length.wrapping_sub(usize::from(separator_mask != 0));
    if count.wrapping_sub(1) > 15 {
        return None;
    }
    // The digits before the separator move up one lane, to close the gap.
    let closed = shifted ^ ((shifted ^ bytes) & last(decimals));
    let digits = (closed ^ b'0') & last(count);
    digits.min(9).simd_eq(digits).all_true().then_some(AlignedDigits { digits, decimals, negative })
}

fn apply_sign(magnitude: f64, negative: bool) -> f64 {
    f64::from_bits(magnitude.to_bits() | u64::from(negative) << 63)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::data::create_proptest_config(20_000))]
        #[test]
        fn agrees_with_the_standard_library(
            before in "[-0-9.,]{17}",
            field in "-?[0-9]{0,17}|-?[0-9]{0,9}\\.[0-9]{0,9}|0?\\.[0-9]{12,16}|[-0-9./: ]{0,6}",
        ) {
            let (text, mut block, mut value) = (format!("{before}{field}\n"), DigitBlock::EMPTY, [0.0]);
            let actual = fearless_simd::dispatch!(fearless_simd::Level::new(), simd => {
                let set = block.set_cell(simd, 0, text.as_bytes(), 17..text.len() - 1, b'.');
                block.compute_values(simd, &mut value);
                set.map(|()| value[0])
            });
            let short = field.trim_start_matches('-').len() <= 16;
            let expected = field.parse::<f64>().ok().filter(|_| short);
            prop_assert_eq!(actual.map(f64::to_bits), expected.map(f64::to_bits));
        }

        #[test]
        fn long_numbers_are_rounded_correctly(field in "-?[0-9]{1,4}\\.[0-9]{8,15}|0\\.000[0-9]{17,19}") {
            let text = format!("{:17}{field}\n", "");
            let actual = fearless_simd::dispatch!(fearless_simd::Level::new(), simd => {
                parse_long_decimal(simd, text.as_bytes(), 17..text.len() - 1, b'.')
            });
            prop_assert_eq!(actual, field.parse::<f64>().ok());
        }
    }

    #[test]
    fn rounds_correctly_near_a_tie() {
        // 2^36 + 2^-17, cut to 19 digits, is near a tie; 2^45 + 2^-8 is one, but has too many.
        let read = |field: &str| {
            let text = format!("{:17}{field}", "");
            fearless_simd::dispatch!(fearless_simd::Level::new(), simd => parse_long_decimal(simd, text.as_bytes(), 17..text.len(), b'.'))
        };
        for near in ["68719476736.00000762", "68719476736.00000763"] {
            assert_eq!(read(near), near.parse().ok());
        }
        assert_eq!(read("35184372088832.00390625"), None);
    }
}
