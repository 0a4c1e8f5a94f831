//! Products of columns, for linear predictors and X'WX.

use fearless_simd::{dispatch, prelude::*};

use crate::math::vector::SIMD_LEVEL;

/// A buffer aligned to a cache line, because a load across two lines costs twice as much.
#[derive(Clone, Default)]
pub struct AlignedBuffer {
    storage: Vec<f64>,
    used: std::ops::Range<usize>,
}

impl AlignedBuffer {
    pub fn resize(&mut self, length: usize) {
        self.storage.resize(length + 8, 0.0);
        let start = self.storage.as_ptr().align_offset(64).min(8);
        self.used = start..start + length;
    }
}

impl std::ops::Deref for AlignedBuffer {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.storage[self.used.clone()]
    }
}

impl std::ops::DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.storage[self.used.clone()]
    }
}

/// `out += scale * (column - centre)`
pub fn add_centred(out: &mut [f64], column: &[f64], centre: f64, scale: f64) {
    dispatch!(*SIMD_LEVEL, _simd => {
        for (out, value) in out.iter_mut().zip(column) {
            *out += (value - centre) * scale;
        }
    });
}

/// `out = scale * (column - centre)`
pub fn set_centred(out: &mut [f64], column: &[f64], centre: f64, scale: f64) {
    dispatch!(*SIMD_LEVEL, _simd => {
        for (out, value) in out.iter_mut().zip(column) {
            *out = (value - centre) * scale;
        }
    });
}

/// Calls `add(i, j, dot)` with the weighted dot product of column i of `left` and column j of
/// `right`, for each j up to i + `band`. Columns have the length of `weights`, a multiple of 8. The
/// slices in `upcoming` are prefetched meanwhile.
pub fn compute_weighted_cross_product<'a>(
    [left, right]: [&[f64]; 2],
    weights: &[f64],
    band: usize,
    upcoming: &mut impl Iterator<Item = &'a [f64]>,
    panel: &mut AlignedBuffer,
    mut add: impl FnMut(usize, usize, f64),
) {
    let length = weights.len();
    let (left_count, right_count) = (left.len() / length, right.len() / length);
    panel.resize(3 * length);
    let panel = &mut panel[..];
    dispatch!(*SIMD_LEVEL, simd => {
        for i in (0..left_count).step_by(3) {
            for (out, column) in panel.chunks_exact_mut(length).zip(left[i * length..].chunks_exact(length)) {
                for ((out, value), weight) in out.iter_mut().zip(column).zip(weights) {
                    *out = value * weight;
                }
            }
            let a = [&panel[..length], &panel[length..2 * length], &panel[2 * length..]];
            for j in (0..right_count.min((i + 3).saturating_add(band))).step_by(4) {
                upcoming.next().into_iter().for_each(prefetch);
                let dots = multiply_tile(simd, a, get_four_columns(right, length, j));
                for row in i..left_count.min(i + 3) {
                    for other in j..right_count.min(j + 4).min((row + 1).saturating_add(band)) {
                        add(row, other, dots[row - i][other - j]);
                    }
                }
            }
        }
    });
}

/// Calls `add(j, dot)` with the dot product of `vector` and each column j.
pub fn compute_column_dots(vector: &[f64], columns: &[f64], mut add: impl FnMut(usize, f64)) {
    let count = columns.len() / vector.len();
    dispatch!(*SIMD_LEVEL, simd => {
        for j in (0..count).step_by(4) {
            let [dots] = multiply_tile(simd, [vector], get_four_columns(columns, vector.len(), j));
            (j..count).zip(dots).for_each(|(j, dot)| add(j, dot));
        }
    });
}

/// Four columns starting at `first`, padded by repeating the last column.
#[inline(always)]
fn get_four_columns(columns: &[f64], length: usize, first: usize) -> [&[f64]; 4] {
    let column =
        |k: usize| &columns[((first + k) * length).min(columns.len() - length)..][..length];
    [column(0), column(1), column(2), column(3)]
}

/// The hardware prefetcher does not track twenty short streams at once.
#[inline(always)]
pub fn prefetch(values: &[f64]) {
    #[cfg(target_arch = "x86_64")]
    for line in values.chunks(8) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it is only a hint.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast()) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}

/// A 3 by 4 tile: twelve accumulators and four operands fill sixteen registers.
#[inline(always)]
fn multiply_tile<S: Simd, const ROWS: usize>(
    simd: S,
    a: [&[f64]; ROWS],
    b: [&[f64]; 4],
) -> [[f64; 4]; ROWS] {
    let (lanes, length) = (S::f64s::LEN, b[0].len());
    assert!(a.iter().chain(&b).all(|column| column.len() == length));
    let mut totals = [[S::f64s::splat(simd, 0.0); 4]; ROWS];
    let mut offset = 0;
    while offset + lanes <= length {
        let mut left = [totals[0][0]; ROWS];
        for i in 0..ROWS {
            left[i] = S::f64s::from_slice(simd, &a[i][..length][offset..offset + lanes]);
        }
        for j in 0..4 {
            let right = S::f64s::from_slice(simd, &b[j][..length][offset..offset + lanes]);
            for i in 0..ROWS {
                totals[i][j] = left[i].mul_add(right, totals[i][j]);
            }
        }
        offset += lanes;
    }
    let mut dots = [[0.0; 4]; ROWS];
    for i in 0..ROWS {
        for j in 0..4 {
            dots[i][j] = totals[i][j].reduce_sum();
        }
    }
    dots
}
