//! The linear recurrence x(t) = a(t) x(t - 1) + b(t), which every sensitivity of a scalar state obeys.

use crate::expr::mul_strong_zero;

/// The steps that are composed into one, so that the loop is not bound by the latency of each.
const UNROLL: usize = 4;

#[derive(Clone, Copy)]
pub enum Coefficient<'a> {
    Constant(f64),
    ByRow(&'a [f64]),
}

/// Writes x on each row of `offsets`, given its value on the `previous` row.
pub fn solve_recurrence(coefficient: Coefficient, offsets: &[f64], previous: f64, out: &mut [f64]) {
    let last = match coefficient {
        Coefficient::Constant(0.0) => return out.copy_from_slice(offsets),
        Coefficient::Constant(a) => {
            solve_unrolled(std::iter::repeat([a; UNROLL]), offsets, previous, out)
        }
        Coefficient::ByRow(all) => {
            solve_unrolled(all.as_chunks().0.iter().copied(), offsets, previous, out)
        }
    };
    // A NaN persists to the last row, and may come from 0 times infinity at the start of a series.
    let (first, mut state) =
        if last.is_finite() { (out.len() / UNROLL * UNROLL, last) } else { (0, previous) };
    for row in first..out.len() {
        let a = match coefficient {
            Coefficient::Constant(a) => a,
            Coefficient::ByRow(all) => all[row],
        };
        state = mul_strong_zero(a, state) + offsets[row];
        out[row] = state;
    }
}

/// Solves the whole groups of `UNROLL` rows, and returns the last value.
#[inline(always)]
fn solve_unrolled(
    coefficients: impl Iterator<Item = [f64; UNROLL]>,
    offsets: &[f64],
    mut state: f64,
    out: &mut [f64],
) -> f64 {
    let groups = out.as_chunks_mut::<UNROLL>().0.iter_mut().zip(offsets.as_chunks::<UNROLL>().0);
    for ((out, b), a) in groups.zip(coefficients) {
        let (early_product, late_product) = (a[1] * a[0], a[3] * a[2]);
        let (early_offset, late_offset) = (a[1] * b[0] + b[1], a[3] * b[2] + b[3]);
        let middle = early_product * state + early_offset;
        let last =
            late_product * early_product * state + (late_product * early_offset + late_offset);
        *out = [a[0] * state + b[0], middle, a[2] * middle + b[2], last];
        state = last;
    }
    state
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_geometric_series() {
        let mut out = [0.0; 11];
        solve_recurrence(Coefficient::Constant(0.5), &[1.0; 11], 0.0, &mut out);
        assert_eq!(out, std::array::from_fn(|row| 2.0 - 0.5f64.powi(row as i32)));
    }

    #[test]
    fn a_zero_coefficient_discards_an_infinite_state() {
        let (coefficients, mut out) = ([1.0, 0.0, 2.0, 1.0, 1.0], [0.0; 5]);
        solve_recurrence(Coefficient::ByRow(&coefficients), &[1.0; 5], f64::INFINITY, &mut out);
        assert_eq!(out, [f64::INFINITY, 1.0, 3.0, 4.0, 5.0]);
    }
}
