//! The L D L' factorization of a matrix whose leading columns are sparse and whose trailing block
//! is dense, and the entries of its inverse on the same pattern (Takahashi's recurrence).

use nalgebra::DMatrix;

use super::cholesky::CholeskyFactor;

/// The ridge, relative to the diagonal, with which a dense block that is not positive definite is
/// first retried, and its growth at each further attempt.
const RIDGE_SCHEDULE: (f64, f64) = (1e-3, 10.0);
const MAX_RIDGE_ATTEMPTS: i32 = 12;

/// The nonzero entries of a lower triangle. Eliminating the sparse columns in order must fill in
/// nothing outside the dense block.
#[derive(Default)]
pub struct SparsePattern {
    dimension: usize,
    /// The range of each sparse column in `rows`. Its diagonal entry comes first.
    column_starts: Vec<u32>,
    rows: Vec<u32>,
}

/// The lower triangle of a symmetric matrix on a pattern.
#[derive(Clone)]
pub struct PatternMatrix {
    sparse: Vec<f64>,
    dense: DMatrix<f64>,
}

pub struct SparseFactor {
    /// D on the diagonal, and L below it.
    sparse: Vec<f64>,
    dense: CholeskyFactor,
    /// The columns whose pivot was not positive. The factor is that of a modified matrix.
    pub modified_columns: Vec<usize>,
}

impl SparsePattern {
    /// `entries` are distinct (row, column) pairs with row >= column, and include the diagonal. Also
    /// returns the slot of each in a [`PatternMatrix`].
    pub fn new(
        dimension: usize,
        sparse_count: usize,
        entries: &[(u32, u32)],
    ) -> (SparsePattern, Vec<u32>) {
        let is_sparse = |entry: &(u32, u32)| (entry.1 as usize) < sparse_count;
        let mut column_starts = vec![0; sparse_count + 1];
        entries
            .iter()
            .filter(|it| is_sparse(it))
            .for_each(|it| column_starts[it.1 as usize + 1] += 1);
        (0..sparse_count).for_each(|column| column_starts[column + 1] += column_starts[column]);
        let (mut next, mut rows) =
            (column_starts.clone(), vec![0; column_starts[sparse_count] as usize]);
        for &(row, column) in entries.iter().filter(|it| is_sparse(it)) {
            rows[next[column as usize] as usize] = row;
            next[column as usize] += 1;
        }
        for &[start, end] in column_starts.array_windows() {
            rows[start as usize..end as usize].sort_unstable();
        }
        let pattern = SparsePattern { dimension, column_starts, rows };
        let slots = entries
            .iter()
            .map(|&(row, column)| pattern.find_slot(row, column as usize) as u32)
            .collect();
        (pattern, slots)
    }

    fn sparse_count(&self) -> usize {
        self.column_starts.len() - 1
    }

    pub fn dense_count(&self) -> usize {
        self.dimension - self.sparse_count()
    }

    fn get_column(&self, column: usize) -> std::ops::Range<usize> {
        self.column_starts[column] as usize..self.column_starts[column + 1] as usize
    }

    fn find_slot(&self, row: u32, column: usize) -> usize {
        let first_dense = self.sparse_count();
        if column >= first_dense {
            return self.rows.len() + (column - first_dense) * self.dense_count() + row as usize
                - first_dense;
        }
        let range = self.get_column(column);
        range.start + self.rows[range].partition_point(|&other| other < row)
    }

    /// The approximate number of operations to factor and invert.
    pub fn count_operations(&self) -> f64 {
        let sparse =
            (0..self.sparse_count()).map(|column| (self.get_column(column).len() as f64).powi(2));
        30.0 * sparse.sum::<f64>() + (self.dense_count() as f64).powi(3)
    }

    /// The matrix with each of `values` at its slot.
    pub fn assemble(&self, slots: &[u32], values: &[f64]) -> PatternMatrix {
        let (mut sparse, size) = (vec![0.0; self.rows.len()], self.dense_count());
        let mut dense = DMatrix::zeros(size, size);
        for (&slot, &value) in slots.iter().zip(values) {
            match (slot as usize).checked_sub(sparse.len()) {
                Some(offset) => dense.as_mut_slice()[offset] = value,
                None => sparse[slot as usize] = value,
            }
        }
        PatternMatrix { sparse, dense }
    }

    /// A pivot that is not positive is replaced by its magnitude, or by `min_pivot` if that is larger.
    /// `None` if the dense block is not finite.
    pub fn factor(&self, matrix: PatternMatrix, min_pivot: f64) -> Option<SparseFactor> {
        let PatternMatrix { mut sparse, mut dense } = matrix;
        let (first_dense, size, mut modified_columns) =
            (self.sparse_count(), self.dense_count(), Vec::new());
        for column in 0..first_dense {
            let range = self.get_column(column);
            if sparse[range.start] <= 0.0 || sparse[range.start].is_nan() {
                sparse[range.start] = sparse[range.start].abs().max(min_pivot);
                modified_columns.push(column);
            }
            for slot in range.start + 1..range.end {
                let (target, multiplier) =
                    (self.rows[slot] as usize, sparse[slot] / sparse[range.start]);
                if let Some(offset) = target.checked_sub(first_dense) {
                    let updated = &mut dense.as_mut_slice()[offset * size..][..size];
                    for (&row, value) in
                        self.rows[slot..range.end].iter().zip(&sparse[slot..range.end])
                    {
                        updated[row as usize - first_dense] -= multiplier * value;
                    }
                } else {
                    for source in slot..range.end {
                        sparse[self.find_slot(self.rows[source], target)] -=
                            multiplier * sparse[source];
                    }
                }
                sparse[slot] = multiplier;
            }
        }
        let dense = CholeskyFactor::new(dense.clone()).or_else(|| {
            modified_columns.extend(first_dense..self.dimension);
            let diagonal = dense.diagonal().map(|entry| entry.abs().max(min_pivot));
            (0..MAX_RIDGE_ATTEMPTS).find_map(|attempt| {
                dense.set_diagonal(
                    &(&diagonal * (1.0 + RIDGE_SCHEDULE.0 * RIDGE_SCHEDULE.1.powi(attempt))),
                );
                CholeskyFactor::new(dense.clone())
            })
        })?;
        Some(SparseFactor { sparse, dense, modified_columns })
    }

    /// An entry of D.
    pub fn get_pivot(&self, factor: &SparseFactor, column: usize) -> f64 {
        match column.checked_sub(self.sparse_count()) {
            Some(offset) => factor.dense.get_pivot(offset).powi(2),
            None => factor.sparse[self.column_starts[column] as usize],
        }
    }

    /// Replaces `vector` by the inverse of the factored matrix times it.
    pub fn solve_in_place(&self, factor: &SparseFactor, vector: &mut [f64]) {
        for column in 0..self.sparse_count() {
            let (range, value) = (self.get_column(column), vector[column]);
            (range.start + 1..range.end)
                .for_each(|slot| vector[self.rows[slot] as usize] -= factor.sparse[slot] * value);
            vector[column] = value / factor.sparse[range.start];
        }
        factor.dense.solve_in_place(&mut vector[self.sparse_count()..]);
        self.substitute_backward(factor, vector);
    }

    /// Solves L' x = `vector` for the entries of the sparse columns.
    pub fn substitute_backward(&self, factor: &SparseFactor, vector: &mut [f64]) {
        for column in (0..self.sparse_count()).rev() {
            let range = self.get_column(column);
            for slot in range.start + 1..range.end {
                vector[column] -= factor.sparse[slot] * vector[self.rows[slot] as usize];
            }
        }
    }

    /// The inverse's entry at each of `slots`.
    pub fn invert_selected(&self, factor: &SparseFactor, slots: &[u32]) -> Vec<f64> {
        let (mut sparse, dense) = (vec![0.0; self.rows.len()], factor.dense.compute_inverse());
        let (first_dense, size, lower) = (self.sparse_count(), self.dense_count(), &factor.sparse);
        for column in (0..first_dense).rev() {
            let range = self.get_column(column);
            let mut diagonal = lower[range.start].recip();
            for slot in range.start + 1..range.end {
                // Each entry of the inverse's lower triangle serves its mirror image too.
                let (target, multiplier, mut sum) = (self.rows[slot] as usize, lower[slot], 0.0);
                let dense_column = target
                    .checked_sub(first_dense)
                    .map(|offset| &dense.as_slice()[offset * size..][..size]);
                for other in slot..range.end {
                    let entry = match dense_column {
                        Some(entries) => entries[self.rows[other] as usize - first_dense],
                        None => sparse[self.find_slot(self.rows[other], target)],
                    };
                    sum += entry * lower[other];
                    if other > slot {
                        sparse[other] -= entry * multiplier;
                    }
                }
                sparse[slot] -= sum;
                diagonal -= multiplier * sparse[slot];
            }
            sparse[range.start] = diagonal;
        }
        let get_entry = |&slot: &u32| match (slot as usize).checked_sub(sparse.len()) {
            Some(offset) => dense.as_slice()[offset],
            None => sparse[slot as usize],
        };
        slots.iter().map(get_entry).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Columns 0 to 2 are nested in column 3, and all are crossed with the dense columns 4 and 5.
    const ENTRIES: [(u32, u32); 15] = [
        (0, 0),
        (1, 1),
        (2, 2),
        (3, 3),
        (4, 4),
        (5, 5),
        (3, 0),
        (3, 1),
        (3, 2),
        (4, 0),
        (5, 0),
        (5, 1),
        (4, 2),
        (4, 3),
        (5, 3),
    ];

    fn list_values() -> [f64; 15] {
        ENTRIES.map(|(i, j)| if i == j { 5.0 + f64::from(i) } else { f64::from(3 * i + j).sin() })
    }

    #[test]
    fn solution_determinant_and_selected_inverse_match_a_dense_factorization() {
        let (pattern, slots) = SparsePattern::new(6, 4, &ENTRIES);
        let mut dense = DMatrix::zeros(6, 6);
        ENTRIES
            .iter()
            .zip(list_values())
            .for_each(|(&(i, j), value)| dense[(i as usize, j as usize)] = value);
        dense.fill_upper_triangle_with_lower_triangle();
        let factor = pattern.factor(pattern.assemble(&slots, &list_values()), 1.0).unwrap();
        assert!(factor.modified_columns.is_empty());
        let determinant: f64 = (0..6).map(|column| pattern.get_pivot(&factor, column)).product();
        assert!((determinant / dense.determinant() - 1.0).abs() < 1e-12);
        let mut sums: Vec<f64> = dense.row_iter().map(|row| row.sum()).collect();
        pattern.solve_in_place(&factor, &mut sums);
        assert!(sums.iter().all(|entry| (entry - 1.0).abs() < 1e-12));
        let inverse = dense.try_inverse().unwrap();
        for (&(i, j), entry) in ENTRIES.iter().zip(pattern.invert_selected(&factor, &slots)) {
            assert!((entry - inverse[(i as usize, j as usize)]).abs() < 1e-12, "{i} {j}");
        }
    }

    #[test]
    fn negative_pivots_are_modified_and_reported() {
        let (pattern, slots) = SparsePattern::new(6, 4, &ENTRIES);
        for (column, expected) in [(1, vec![1]), (5, vec![4, 5])] {
            let mut values = list_values();
            values[column] = -3.0;
            let factor = pattern.factor(pattern.assemble(&slots, &values), 1.0).unwrap();
            assert_eq!(factor.modified_columns, expected);
        }
    }
}
