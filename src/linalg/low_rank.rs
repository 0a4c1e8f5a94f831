//! A square matrix that is dense, or a diagonal plus a product of two thin matrices.
//!
//! The covariance of a large factor's coefficients has the second form. Every entry is nonzero, but
//! its memory grows linearly in the number of levels.

use nalgebra::{DMatrix, DVector};

use super::symmetric::SymmetricMatrix;

#[derive(Clone, Debug)]
pub enum LowRankMatrix {
    Dense(DMatrix<f64>),
    /// diag(`diagonal`) + `left` `right`'
    Factored {
        diagonal: DVector<f64>,
        left: DMatrix<f64>,
        right: DMatrix<f64>,
    },
}

use LowRankMatrix::{Dense, Factored};

impl LowRankMatrix {
    #[inline]
    pub fn get(&self, i: usize, j: usize) -> f64 {
        match self {
            Dense(matrix) => matrix[(i, j)],
            Factored { diagonal, left, right } => {
                let products = (0..left.ncols()).map(|k| left[(i, k)] * right[(j, k)]);
                products.fold(if i == j { diagonal[i] } else { 0.0 }, |sum, term| sum + term)
            }
        }
    }

    pub fn is_finite(&self) -> bool {
        let are_finite = |entries: &[f64]| entries.iter().all(|entry| entry.is_finite());
        match self {
            Dense(matrix) => are_finite(matrix.as_slice()),
            Factored { diagonal, left, right } => {
                [diagonal.as_slice(), left.as_slice(), right.as_slice()].into_iter().all(are_finite)
            }
        }
    }

    pub fn scale(mut self, factor: f64) -> LowRankMatrix {
        match &mut self {
            Dense(matrix) => *matrix *= factor,
            Factored { diagonal, left, .. } => {
                *diagonal *= factor;
                *left *= factor;
            }
        }
        self
    }

    pub fn multiply_vector(&self, vector: &DVector<f64>) -> DVector<f64> {
        match self {
            Dense(matrix) => matrix * vector,
            Factored { diagonal, left, right } => {
                left * right.tr_mul(vector) + diagonal.component_mul(vector)
            }
        }
    }

    pub fn multiply_dense(&self, other: &DMatrix<f64>) -> DMatrix<f64> {
        match self {
            Dense(matrix) => matrix * other,
            Factored { diagonal, left, right } => {
                left * (right.transpose() * other) + scale_rows(diagonal, other)
            }
        }
    }

    pub fn multiply(&self, other: &LowRankMatrix) -> LowRankMatrix {
        match (self, other) {
            (_, Dense(other)) => Dense(self.multiply_dense(other)),
            (Dense(matrix), Factored { diagonal, left, right }) => Dense(
                matrix * left * right.transpose()
                    + scale_rows(diagonal, &matrix.transpose()).transpose(),
            ),
            (
                Factored { diagonal: first, left: first_left, right: first_right },
                Factored { diagonal, left, right },
            ) => Factored {
                diagonal: first.component_mul(diagonal),
                left: join_columns(first_left, &self.multiply_dense(left)),
                right: join_columns(&scale_rows(diagonal, first_right), right),
            },
        }
    }

    /// T M T', where `map` applies T to a vector. T must move a variable that has a nonzero
    /// `diagonal` entry to one index only, so `map_diagonal` gives the new diagonal.
    pub fn transform(
        self,
        map: impl Fn(&[f64]) -> Vec<f64>,
        map_diagonal: impl FnOnce(DVector<f64>) -> DVector<f64>,
    ) -> LowRankMatrix {
        let map_columns = |matrix: &DMatrix<f64>| {
            let row_count = map(&vec![0.0; matrix.nrows()]).len();
            let entries = matrix.column_iter().flat_map(|column| map(column.as_slice()));
            DMatrix::from_iterator(row_count, matrix.ncols(), entries)
        };
        match self {
            Dense(matrix) => Dense(map_columns(&map_columns(&matrix).transpose()).transpose()),
            Factored { diagonal, left, right } => Factored {
                diagonal: map_diagonal(diagonal),
                left: map_columns(&left),
                right: map_columns(&right),
            },
        }
    }

    pub fn to_dense(&self) -> DMatrix<f64> {
        match self {
            Dense(matrix) => matrix.clone(),
            Factored { diagonal, left, right } => {
                let mut matrix = left * right.transpose();
                diagonal.iter().enumerate().for_each(|(i, entry)| matrix[(i, i)] += entry);
                matrix
            }
        }
    }
}

impl From<DMatrix<f64>> for LowRankMatrix {
    fn from(matrix: DMatrix<f64>) -> LowRankMatrix {
        Dense(matrix)
    }
}

impl From<SymmetricMatrix> for LowRankMatrix {
    fn from(SymmetricMatrix { columns, block }: SymmetricMatrix) -> LowRankMatrix {
        let Some(block) = block else { return Dense(columns) };
        let units = DMatrix::from_fn(columns.nrows(), columns.ncols(), |i, k| {
            f64::from(i == block.border[k])
        });
        let mut outside = columns.clone();
        block.border.iter().for_each(|&i| outside.fill_row(i, 0.0));
        Factored {
            diagonal: block.diagonal,
            left: join_columns(&columns, &units),
            right: join_columns(&units, &outside),
        }
    }
}

fn scale_rows(factors: &DVector<f64>, matrix: &DMatrix<f64>) -> DMatrix<f64> {
    matrix.map_with_location(|i, _, entry| factors[i] * entry)
}

fn join_columns(first: &DMatrix<f64>, second: &DMatrix<f64>) -> DMatrix<f64> {
    DMatrix::from_vec(
        first.nrows(),
        first.ncols() + second.ncols(),
        [first.as_slice(), second.as_slice()].concat(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::symmetric::tests::build_bordered;

    #[test]
    fn products_agree_with_dense_ones() {
        let [a, b] = [&[0, 7][..], &[7, 30, 73]].map(build_bordered);
        let expected = a.to_dense() * b.to_dense();
        let list_forms = |matrix: SymmetricMatrix| [Dense(matrix.to_dense()), matrix.into()];
        for first in list_forms(a) {
            for second in list_forms(b.clone()) {
                let product = first.multiply(&second);
                assert!((product.to_dense() - &expected).amax() < 1e-10);
                assert!((product.get(5, 5) - expected[(5, 5)]).abs() < 1e-10);
            }
        }
    }
}
