//! The Cholesky factorization of a dense matrix.

use faer::{MatMut, MatRef, Par};
use nalgebra::DMatrix;

/// From this dimension, faer's blocked algorithms are faster than nalgebra's.
const MIN_BLOCKED_DIMENSION: usize = 32;

/// The lower triangular L of a positive definite matrix L L'.
#[derive(Clone, Debug)]
pub struct CholeskyFactor {
    /// The entries above the diagonal are arbitrary.
    lower: DMatrix<f64>,
}

impl CholeskyFactor {
    /// Reads the lower triangle. `None` unless `matrix` is positive definite.
    pub fn new(mut matrix: DMatrix<f64>) -> Option<CholeskyFactor> {
        use faer::dyn_stack::{MemBuffer, MemStack};
        use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
        let dimension = matrix.nrows();
        if dimension < MIN_BLOCKED_DIMENSION {
            return Some(CholeskyFactor { lower: matrix.cholesky()?.unpack_dirty() });
        }
        let scratch = cholesky_in_place_scratch::<f64>(dimension, Par::Seq, Default::default());
        let mut buffer = MemBuffer::new(scratch);
        let (view, stack) = (view_mut(&mut matrix), MemStack::new(&mut buffer));
        cholesky_in_place(view, Default::default(), Par::Seq, stack, Default::default()).ok()?;
        Some(CholeskyFactor { lower: matrix })
    }

    pub fn dimension(&self) -> usize {
        self.lower.nrows()
    }

    /// A diagonal entry of L.
    pub fn get_pivot(&self, index: usize) -> f64 {
        self.lower[(index, index)]
    }

    /// Replaces `vector` by the solution of L L' x = `vector`.
    pub fn solve_in_place(&self, vector: &mut [f64]) {
        let mut vector = nalgebra::DVectorViewMut::from_slice(vector, self.dimension());
        self.lower.solve_lower_triangular_unchecked_mut(&mut vector);
        self.lower.tr_solve_lower_triangular_unchecked_mut(&mut vector);
    }

    /// The inverse of L L'.
    pub fn compute_inverse(&self) -> DMatrix<f64> {
        use faer::dyn_stack::{MemBuffer, MemStack};
        use faer::linalg::cholesky::llt::inverse::{inverse, inverse_scratch};
        let dimension = self.dimension();
        let mut result = DMatrix::identity(dimension, dimension);
        if dimension < MIN_BLOCKED_DIMENSION {
            let columns = result.as_mut_slice().chunks_mut(dimension.max(1));
            columns.for_each(|column| self.solve_in_place(column));
            return result;
        }
        let mut buffer = MemBuffer::new(inverse_scratch::<f64>(dimension, Par::Seq));
        inverse(view_mut(&mut result), view(&self.lower), Par::Seq, MemStack::new(&mut buffer));
        result.fill_upper_triangle_with_lower_triangle();
        result
    }
}

pub(super) fn view(matrix: &DMatrix<f64>) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(matrix.as_slice(), matrix.nrows(), matrix.ncols())
}

pub(super) fn view_mut(matrix: &mut DMatrix<f64>) -> MatMut<'_, f64> {
    let (row_count, column_count) = matrix.shape();
    MatMut::from_column_major_slice_mut(matrix.as_mut_slice(), row_count, column_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_matrix(dimension: usize) -> DMatrix<f64> {
        DMatrix::from_fn(dimension, dimension, |i, j| 0.6f64.powi(i.abs_diff(j) as i32))
    }

    #[test]
    fn factor_inverts_small_and_large_matrices() {
        for dimension in [0, 3, 2 * MIN_BLOCKED_DIMENSION] {
            let matrix = build_matrix(dimension);
            let factor = CholeskyFactor::new(matrix.clone()).unwrap();
            let residual =
                factor.compute_inverse() * &matrix - DMatrix::identity(dimension, dimension);
            assert!(residual.norm() < 1e-12);
            let mut sums: Vec<f64> = matrix.row_iter().map(|row| row.sum()).collect();
            factor.solve_in_place(&mut sums);
            assert!(sums.iter().all(|entry| (entry - 1.0).abs() < 1e-12));
        }
    }

    #[test]
    fn indefinite_or_undefined_matrix_has_no_factor() {
        for dimension in [3, 2 * MIN_BLOCKED_DIMENSION] {
            for entry in [-1.0, f64::NAN] {
                let mut matrix = build_matrix(dimension);
                matrix[(2, 2)] = entry;
                assert!(CholeskyFactor::new(matrix).is_none());
            }
        }
    }
}
