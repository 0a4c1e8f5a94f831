//! Symmetric band matrices: the LDL' factorisation, the band of the inverse, and their derivatives.

use crate::math::vector::{self, SIMD_LEVEL};

/// Calls `$method` with the bandwidth, as a constant for a tridiagonal matrix.
macro_rules! with_bandwidth {
    ($matrix:expr, |$bandwidth:ident| $body:expr) => {
        match $matrix.bandwidth {
            1 => {
                let $bandwidth = 1;
                $body
            }
            $bandwidth => $body,
        }
    };
}

/// Column j holds the entries (j + k, j) for k up to the bandwidth. As many columns of zeros follow
/// the last, so that no loop needs a special case, and vectors have the same padding.
#[derive(Clone, Default)]
pub struct BandMatrix {
    pub size: usize,
    pub bandwidth: usize,
    pub values: Vec<f64>,
}

/// A factorisation L D L', with the inverse of D in place of the unit diagonal of L.
pub struct BandFactor(BandMatrix);

impl BandMatrix {
    pub fn zeros(size: usize, bandwidth: usize) -> BandMatrix {
        BandMatrix { size, bandwidth, values: vec![0.0; (size + bandwidth) * (bandwidth + 1)] }
    }

    /// The index in `values` of the entry (i, j), which must be inside the band.
    pub fn locate(&self, i: usize, j: usize) -> usize {
        i.min(j) * (self.bandwidth + 1) + i.abs_diff(j)
    }

    /// `Err` returns the storage if the matrix is not positive definite.
    pub fn factorize(mut self) -> Result<BandFactor, BandMatrix> {
        let is_definite = match self.bandwidth {
            1 => factorize_tridiagonal(&mut self.values[..2 * self.size]),
            bandwidth => factorize_band(&mut self.values, self.size, bandwidth),
        };
        if is_definite { Ok(BandFactor(self)) } else { Err(self) }
    }
}

/// Keeps the recurrence in registers, which halves its latency.
fn factorize_tridiagonal(values: &mut [f64]) -> bool {
    let (mut correction, mut is_definite) = (0.0, true);
    for [diagonal, below] in values.as_chunks_mut().0 {
        let pivot = *diagonal - correction;
        is_definite &= pivot > 0.0;
        correction = *below * *below / pivot;
        *diagonal = 1.0 / pivot;
        *below *= *diagonal;
    }
    is_definite
}

fn factorize_band(values: &mut [f64], size: usize, bandwidth: usize) -> bool {
    let width = bandwidth + 1;
    (0..size).all(|j| {
        let (column, trailing) = values[j * width..][..width * width].split_at_mut(width);
        column[0] = 1.0 / column[0];
        for (k, target) in (1..width).zip(trailing.chunks_mut(width)) {
            let multiplier = column[k] * column[0];
            target
                .iter_mut()
                .zip(&column[k..])
                .for_each(|(entry, below)| *entry -= multiplier * below);
            column[k] = multiplier;
        }
        column[0] > 0.0 && column[0] < f64::INFINITY
    })
}

impl BandFactor {
    pub fn into_storage(self) -> BandMatrix {
        self.0
    }

    pub fn compute_log_determinant(&self) -> f64 {
        let BandMatrix { size, bandwidth, values } = &self.0;
        let inverse_pivots: Vec<f64> =
            values.iter().step_by(bandwidth + 1).take(*size).copied().collect();
        -vector::sum_ln(*SIMD_LEVEL, &inverse_pivots)
    }

    /// Replaces `vector` by the solution, and returns its inner product with the original.
    pub fn solve_in_place(&self, vector: &mut [f64]) -> f64 {
        let (BandMatrix { size, bandwidth, values }, mut quadratic_form) = (&self.0, 0.0);
        if *bandwidth == 1 {
            let (columns, mut carried) = (&values.as_chunks::<2>().0[..*size], 0.0);
            for (entry, [inverse_pivot, multiplier]) in vector.iter_mut().zip(columns) {
                let reduced = *entry - carried;
                (*entry, carried) = (reduced * inverse_pivot, reduced * multiplier);
                quadratic_form += reduced * *entry;
            }
            vector[..*size].iter_mut().zip(columns).rfold(0.0, |next, (entry, [_, multiplier])| {
                *entry -= multiplier * next;
                *entry
            });
            return quadratic_form;
        }
        let columns = || values.chunks(bandwidth + 1).take(*size).enumerate();
        for (j, column) in columns() {
            let reduced = vector[j];
            vector[j + 1..]
                .iter_mut()
                .zip(&column[1..])
                .for_each(|(entry, l)| *entry -= l * reduced);
            vector[j] *= column[0];
            quadratic_form += reduced * vector[j];
        }
        for (j, column) in columns().rev() {
            vector[j] -= vector[j + 1..].iter().zip(&column[1..]).map(|(x, l)| x * l).sum::<f64>();
        }
        quadratic_form
    }

    /// The entries of the inverse that lie in the band (Takahashi, Fagan and Chen, 1973).
    pub fn invert_band(&self) -> BandMatrix {
        let mut inverse = BandMatrix::zeros(self.0.size, self.0.bandwidth);
        with_bandwidth!(self.0, |bandwidth| {
            let width = bandwidth + 1;
            for (j, factor) in self.0.values.chunks_exact(width).take(self.0.size).enumerate().rev()
            {
                let (column, trailing) =
                    inverse.values[j * width..][..width * width].split_at_mut(width);
                column[0] = factor[0];
                for k in 1..width {
                    column[k] = -multiply_trailing(trailing, width, k, factor);
                    column[0] -= column[k] * factor[k];
                }
            }
        });
        inverse
    }

    /// Replaces a direction in which the matrix moves by the derivatives of D and of L.
    pub fn differentiate_in_place(&self, direction: &mut BandMatrix) {
        with_bandwidth!(self.0, |bandwidth| {
            let width = bandwidth + 1;
            for (j, factor) in self.0.values.chunks_exact(width).take(self.0.size).enumerate() {
                let (column, trailing) =
                    direction.values[j * width..][..width * width].split_at_mut(width);
                for k in 1..width {
                    let remainder = column[k] - factor[k] * column[0];
                    for i in k..width {
                        trailing[(k - 1) * width + i - k] -=
                            factor[k] * column[i] + remainder * factor[i];
                    }
                    column[k] = remainder * factor[0];
                }
            }
        });
    }

    /// tr(S A S B) for the `inverse` S, given the results of `differentiate_in_place` for A and B.
    ///
    /// It is minus the second derivative of the log-determinant, to which each elimination step adds
    /// that of its pivot's logarithm and that of its update of the trailing matrix.
    pub fn compute_trace_product(
        &self,
        inverse: &BandMatrix,
        a: &BandMatrix,
        b: &BandMatrix,
    ) -> f64 {
        let mut trace = 0.0;
        with_bandwidth!(self.0, |bandwidth| {
            let width = bandwidth + 1;
            let columns = self
                .0
                .values
                .chunks_exact(width)
                .zip(a.values.chunks_exact(width).zip(b.values.chunks_exact(width)));
            for (j, (factor, (a, b))) in columns.take(self.0.size).enumerate() {
                let trailing = &inverse.values[(j + 1) * width..][..bandwidth * width];
                let update: f64 =
                    (1..width).map(|k| a[k] * multiply_trailing(trailing, width, k, b)).sum();
                trace += a[0] * b[0] * factor[0] * factor[0] + 2.0 * update / factor[0];
            }
        });
        trace
    }
}

/// Entry `k` of the product of the columns that follow one with that column's entries below the diagonal.
#[inline(always)]
fn multiply_trailing(trailing: &[f64], width: usize, k: usize, column: &[f64]) -> f64 {
    let get_term = |i: usize| trailing[(i.min(k) - 1) * width + i.abs_diff(k)] * column[i];
    (2..width).map(get_term).fold(get_term(1), |sum, term| sum + term)
}

#[cfg(test)]
mod tests {
    use nalgebra::{DMatrix, DVector};

    use super::*;

    fn create_matrices(bandwidth: usize, seed: f64, diagonal: f64) -> (BandMatrix, DMatrix<f64>) {
        let mut band = BandMatrix::zeros(7, bandwidth);
        let dense = DMatrix::from_fn(7, 7, |i, j| {
            if i.abs_diff(j) > bandwidth {
                return 0.0;
            }
            let index = band.locate(i, j);
            band.values[index] = (seed * index as f64).sin() + if i == j { diagonal } else { 0.0 };
            band.values[index]
        });
        (band, dense)
    }

    #[test]
    fn agrees_with_dense_algebra() {
        for bandwidth in [0, 1, 3] {
            let (band, dense) = create_matrices(bandwidth, 1.3, 6.0);
            let (factor, expected) =
                (band.factorize().ok().unwrap(), dense.clone().try_inverse().unwrap());
            assert!((factor.compute_log_determinant() - dense.determinant().ln()).abs() < 1e-12);

            let right = DVector::from_fn(7, |i, _| i as f64 - 2.0);
            let mut solution = [right.as_slice(), &vec![0.0; bandwidth]].concat();
            let form = factor.solve_in_place(&mut solution);
            assert!(
                (DVector::from_column_slice(&solution[..7]) - &expected * &right).amax() < 1e-12
            );
            assert!((form - right.dot(&(&expected * &right))).abs() < 1e-12);

            let inverse = factor.invert_band();
            assert!(
                (inverse.values[inverse.locate(2, 2 + bandwidth)] - expected[(2, 2 + bandwidth)])
                    .abs()
                    < 1e-12
            );
            let [(mut a, dense_a), (mut b, dense_b)] =
                [0.7, 2.9].map(|seed| create_matrices(bandwidth, seed, 0.0));
            factor.differentiate_in_place(&mut a);
            factor.differentiate_in_place(&mut b);
            let trace = (&expected * dense_a * &expected * dense_b).trace();
            assert!((factor.compute_trace_product(&inverse, &a, &b) - trace).abs() < 1e-12);
        }
    }

    #[test]
    fn rejects_an_indefinite_matrix() {
        assert!(
            [1, 2]
                .into_iter()
                .all(|bandwidth| create_matrices(bandwidth, 1.3, 0.1).0.factorize().is_err())
        );
    }
}
