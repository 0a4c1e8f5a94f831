//! A symmetric matrix that is dense, or diagonal but for a few rows and columns.
//!
//! The information about a factor's coefficients has the second form, a bordered diagonal, since no
//! row has two levels. Its time and memory then grow linearly in the number of levels.

use std::ops::{AddAssign, Index, IndexMut, MulAssign, Neg};

use nalgebra::{DMatrix, DVector};

/// A diagonal block of fewer entries than this saves no time.
pub const MIN_DIAGONAL_BLOCK: usize = 64;

#[derive(Clone, Debug)]
pub struct SymmetricMatrix {
    /// The whole column of each index in the border.
    pub(super) columns: DMatrix<f64>,
    /// `None` if every index is in the border.
    pub(super) block: Option<Box<DiagonalBlock>>,
}

#[derive(Clone, Debug)]
pub(super) struct DiagonalBlock {
    /// The indices outside the block, in ascending order.
    pub border: Vec<usize>,
    /// An entry for every index, which is 0 in the border.
    pub diagonal: DVector<f64>,
}

impl SymmetricMatrix {
    pub fn zeros(dimension: usize) -> SymmetricMatrix {
        SymmetricMatrix::from_fn(dimension, Some(Vec::new()), |_, _| 0.0)
    }

    /// `compute_entry` must be 0 off the diagonal, unless an index is in the ascending `border`.
    /// `None` is a border of all the indices.
    pub fn from_fn(
        dimension: usize,
        border: Option<Vec<usize>>,
        mut compute_entry: impl FnMut(usize, usize) -> f64,
    ) -> SymmetricMatrix {
        let Some(border) = border.filter(|border| border.len() + MIN_DIAGONAL_BLOCK <= dimension)
        else {
            return DMatrix::from_fn(dimension, dimension, compute_entry).into();
        };
        let columns = DMatrix::from_fn(dimension, border.len(), |i, k| compute_entry(i, border[k]));
        let diagonal = DVector::from_fn(dimension, |i, _| {
            if border.binary_search(&i).is_ok() { 0.0 } else { compute_entry(i, i) }
        });
        SymmetricMatrix { columns, block: Some(Box::new(DiagonalBlock { border, diagonal })) }
    }

    /// Zero except among the ascending `indices`. `get_entry` takes two positions in that list.
    pub fn from_submatrix(
        dimension: usize,
        indices: &[usize],
        get_entry: impl Fn(usize, usize) -> f64,
    ) -> SymmetricMatrix {
        SymmetricMatrix::from_fn(dimension, Some(indices.to_vec()), |i, j| {
            let positions = indices.binary_search(&i).ok().zip(indices.binary_search(&j).ok());
            positions.map_or(0.0, |(a, b)| get_entry(a, b))
        })
    }

    pub fn dimension(&self) -> usize {
        self.columns.nrows()
    }

    /// The indices whose rows may be nonzero off the diagonal; `None` for all.
    pub fn get_border(&self) -> Option<&[usize]> {
        Some(&self.block.as_ref()?.border)
    }

    /// The positions in the ascending `indices` of those in the border.
    pub fn find_border_in(&self, indices: &[usize]) -> Option<Vec<usize>> {
        Some(self.get_border()?.iter().filter_map(|i| indices.binary_search(i).ok()).collect())
    }

    pub fn to_dense(&self) -> DMatrix<f64> {
        std::mem::take(self.clone().as_dense_mut())
    }

    /// Converts the storage to a dense matrix.
    pub fn as_dense_mut(&mut self) -> &mut DMatrix<f64> {
        if self.block.is_some() {
            *self = SymmetricMatrix::from_fn(self.dimension(), None, |i, j| self[(i, j)]);
        }
        &mut self.columns
    }

    /// The stored entries, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &f64> {
        self.columns
            .as_slice()
            .iter()
            .chain(self.block.iter().flat_map(|block| block.diagonal.as_slice()))
    }

    /// Applies `update`, which must leave 0 unchanged, to each entry.
    pub fn apply(&mut self, update: impl Fn(&mut f64)) {
        self.columns.as_mut_slice().iter_mut().for_each(&update);
        self.block.iter_mut().flat_map(|block| block.diagonal.as_mut_slice()).for_each(update);
    }

    /// Applies `update`, which must map two zeros to 0, to each entry and that of `other`.
    pub fn zip_apply(&mut self, other: &SymmetricMatrix, update: impl Fn(&mut f64, f64)) {
        if self.block.is_none() && other.block.is_none() {
            return self.columns.zip_apply(&other.columns, update);
        }
        let border = self.get_border().zip(other.get_border()).map(|(a, b)| merge_borders(a, b));
        *self = SymmetricMatrix::from_fn(self.dimension(), border, |i, j| {
            let mut entry = self[(i, j)];
            update(&mut entry, other[(i, j)]);
            entry
        });
    }

    pub fn multiply_vector(&self, vector: &DVector<f64>) -> DVector<f64> {
        let Some(block) = &self.block else { return &self.columns * vector };
        let mut product = block.diagonal.component_mul(vector);
        product.gemv(1.0, &self.columns, &vector.select_rows(&block.border), 1.0);
        for (&i, column) in block.border.iter().zip(self.columns.column_iter()) {
            product[i] = column.dot(vector);
        }
        product
    }

    /// v' M v
    pub fn compute_quadratic_form(&self, vector: &DVector<f64>) -> f64 {
        match self.block {
            Some(_) => self.multiply_vector(vector).dot(vector),
            None => self
                .columns
                .column_iter()
                .zip(vector)
                .map(|(column, v)| v * column.dot(vector))
                .sum(),
        }
    }

    /// The largest absolute sum of a row, which bounds the eigenvalues.
    pub fn compute_max_row_sum(&self) -> f64 {
        let mut absolute = self.clone();
        absolute.apply(|entry| *entry = entry.abs());
        absolute
            .multiply_vector(&DVector::repeat(self.dimension(), 1.0))
            .iter()
            .copied()
            .fold(0.0, f64::max)
    }
}

/// The ascending union of two lists of indices.
pub fn merge_borders(first: &[usize], second: &[usize]) -> Vec<usize> {
    let mut merged = [first, second].concat();
    merged.sort_unstable();
    merged.dedup();
    merged
}

impl From<DMatrix<f64>> for SymmetricMatrix {
    fn from(columns: DMatrix<f64>) -> SymmetricMatrix {
        SymmetricMatrix { columns, block: None }
    }
}

impl Index<(usize, usize)> for SymmetricMatrix {
    type Output = f64;

    #[inline]
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        let Some(block) = &self.block else { return &self.columns[(i, j)] };
        match (block.border.binary_search(&j), block.border.binary_search(&i)) {
            (Ok(k), _) => &self.columns[(i, k)],
            (_, Ok(k)) => &self.columns[(j, k)],
            _ if i == j => &block.diagonal[i],
            _ => &0.0,
        }
    }
}

/// Writing off the diagonal makes the storage dense, and the caller keeps it symmetric.
impl IndexMut<(usize, usize)> for SymmetricMatrix {
    #[inline]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        if i != j {
            return &mut self.as_dense_mut()[(i, j)];
        }
        let Some(block) = &mut self.block else { return &mut self.columns[(i, i)] };
        match block.border.binary_search(&i) {
            Ok(k) => &mut self.columns[(i, k)],
            Err(_) => &mut block.diagonal[i],
        }
    }
}

impl AddAssign<&SymmetricMatrix> for SymmetricMatrix {
    fn add_assign(&mut self, other: &SymmetricMatrix) {
        self.zip_apply(other, |entry, other| *entry += other);
    }
}

impl MulAssign<f64> for SymmetricMatrix {
    fn mul_assign(&mut self, factor: f64) {
        self.apply(|entry| *entry *= factor);
    }
}

impl Neg for SymmetricMatrix {
    type Output = SymmetricMatrix;

    fn neg(mut self) -> SymmetricMatrix {
        self *= -1.0;
        self
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const DIMENSION: usize = MIN_DIAGONAL_BLOCK + 10;

    /// A positive definite matrix.
    pub fn build_bordered(border: &[usize]) -> SymmetricMatrix {
        SymmetricMatrix::from_fn(DIMENSION, Some(border.to_vec()), |i, j| match i == j {
            true => 50.0 + i as f64,
            false => ((i * j + i + j) as f64).sin(),
        })
    }

    #[test]
    fn bordered_operations_agree_with_dense_ones() {
        let (mut a, b) = (build_bordered(&[0, 7]), build_bordered(&[7, 30, 73]));
        let mut expected = a.to_dense() + b.to_dense();
        a += &b;
        for i in [3, 7] {
            a[(i, i)] += 2.0;
            expected[(i, i)] += 2.0;
        }
        assert_eq!((a.get_border(), a.to_dense()), (Some(&[0, 7, 30, 73][..]), expected.clone()));
        let vector = DVector::from_fn(DIMENSION, |i, _| (i as f64).cos());
        assert!((a.multiply_vector(&vector) - &expected * &vector).amax() < 1e-11);
        assert!((a.compute_max_row_sum() - expected.abs().row_sum().max()).abs() < 1e-11);
    }
}
