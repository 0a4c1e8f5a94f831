//! The Cholesky factorization of a [`SymmetricMatrix`], with its diagonal block eliminated first.

use nalgebra::{DMatrix, DVector};

use super::cholesky::CholeskyFactor;
use super::low_rank::LowRankMatrix;
use super::symmetric::SymmetricMatrix;

pub struct SymmetricFactor {
    /// Of the Schur complement of the diagonal block, which is the matrix itself if it has none.
    complement: CholeskyFactor,
    eliminated: Option<Box<EliminatedBlock>>,
}

/// The inverse is diag(`inverse_diagonal`) + `directions` S⁻¹ `directions`', for the complement S.
struct EliminatedBlock {
    border: Vec<usize>,
    inverse_diagonal: DVector<f64>,
    /// For each border index: its unit vector, and the response of the block's variables to it.
    directions: DMatrix<f64>,
}

impl SymmetricFactor {
    /// `None` unless `matrix` is positive definite.
    pub fn new(SymmetricMatrix { columns, block }: SymmetricMatrix) -> Option<SymmetricFactor> {
        let Some(block) = block else {
            return Some(SymmetricFactor {
                complement: CholeskyFactor::new(columns)?,
                eliminated: None,
            });
        };
        let (border, mut inverse_diagonal) = (block.border, block.diagonal);
        border.iter().for_each(|&i| inverse_diagonal[i] = f64::INFINITY);
        inverse_diagonal.iter().all(|entry| *entry > 0.0).then_some(())?;
        inverse_diagonal.apply(|entry| *entry = entry.recip());
        let directions = DMatrix::from_fn(columns.nrows(), border.len(), |i, k| {
            f64::from(i == border[k]) - columns[(i, k)] * inverse_diagonal[i]
        });
        let complement = CholeskyFactor::new(columns.transpose() * &directions)?;
        let eliminated = Some(Box::new(EliminatedBlock { border, inverse_diagonal, directions }));
        Some(SymmetricFactor { complement, eliminated })
    }

    pub fn dimension(&self) -> usize {
        self.eliminated
            .as_ref()
            .map_or(self.complement.dimension(), |block| block.directions.nrows())
    }

    /// The factor's diagonal entry for the variable at `index`.
    pub fn get_pivot(&self, index: usize) -> f64 {
        let Some(block) = &self.eliminated else { return self.complement.get_pivot(index) };
        match block.border.binary_search(&index) {
            Ok(position) => self.complement.get_pivot(position),
            Err(_) => block.inverse_diagonal[index].sqrt().recip(),
        }
    }

    pub fn solve(&self, vector: &DVector<f64>) -> DVector<f64> {
        let block = self.eliminated.as_ref();
        let mut reduced =
            block.map_or_else(|| vector.clone(), |block| block.directions.tr_mul(vector));
        self.complement.solve_in_place(reduced.as_mut_slice());
        match block {
            Some(block) => {
                &block.directions * reduced + block.inverse_diagonal.component_mul(vector)
            }
            None => reduced,
        }
    }

    pub fn compute_inverse(self) -> LowRankMatrix {
        let inverse = self.complement.compute_inverse();
        let Some(block) = self.eliminated else { return inverse.into() };
        LowRankMatrix::Factored {
            diagonal: block.inverse_diagonal,
            left: &block.directions * inverse,
            right: block.directions,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::symmetric::tests::{DIMENSION, build_bordered};

    #[test]
    fn elimination_agrees_with_the_dense_inverse() {
        for border in [&[][..], &[0, 7, 73]] {
            let matrix = build_bordered(border);
            let expected = matrix.to_dense().try_inverse().unwrap();
            let factor = SymmetricFactor::new(matrix).unwrap();
            let vector = DVector::from_fn(DIMENSION, |i, _| (i as f64).cos());
            assert!((factor.solve(&vector) - &expected * vector).amax() < 1e-14);
            let log_determinant: f64 = (0..DIMENSION).map(|i| 2.0 * factor.get_pivot(i).ln()).sum();
            assert!((log_determinant + expected.determinant().ln()).abs() < 1e-10);
            assert!((factor.compute_inverse().to_dense() - expected).amax() < 1e-14);
        }
    }

    #[test]
    fn zero_in_the_diagonal_block_is_not_definite() {
        let mut matrix = build_bordered(&[0]);
        matrix[(5, 5)] = 0.0;
        assert!(SymmetricFactor::new(matrix).is_none());
    }
}
