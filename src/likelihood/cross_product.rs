//! The chain rule from the linear predictors to their coefficients: X'g and X'WX over blocks of
//! rows.

use std::ops::Range;

use crate::design::matrix::DesignMatrix;
use crate::design::parameter_layout::ParameterLayout;
use crate::expr::{Leaf, ParameterId, upper_triangle_indices};
use crate::linalg::dense::{
    AlignedBuffer, compute_column_dots, compute_weighted_cross_product, prefetch,
};
use crate::linalg::{MIN_DIAGONAL_BLOCK, SymmetricMatrix};

/// A gradient followed by a symmetric matrix, in one slice. Each off-diagonal pair is accumulated
/// in one triangle only.
pub struct DerivativeSums<'a> {
    parameter_count: usize,
    /// The coefficients among which the matrix is diagonal. They share its last stored column.
    block: Range<usize>,
    values: &'a mut [f64],
}

impl<'a> DerivativeSums<'a> {
    pub fn new(parameter_count: usize, values: &'a mut [f64]) -> DerivativeSums<'a> {
        DerivativeSums::with_diagonal_block(parameter_count, 0..0, values)
    }

    /// `values` has the length that [`Self::count_values`] gives.
    pub fn with_diagonal_block(
        parameter_count: usize,
        block: Range<usize>,
        values: &'a mut [f64],
    ) -> DerivativeSums<'a> {
        DerivativeSums { parameter_count, block, values }
    }

    pub fn count_values(parameter_count: usize, block: &Range<usize>) -> usize {
        parameter_count * (parameter_count + 1 - block.len().saturating_sub(1))
    }

    pub fn add_to_gradient(&mut self, index: usize, value: f64) {
        self.values[index] += value;
    }

    #[inline]
    pub fn add_to_hessian(&mut self, a: usize, b: usize, value: f64) {
        self.values[self.locate(a, b)] += value;
    }

    pub fn get_gradient(&self) -> &[f64] {
        &self.values[..self.parameter_count]
    }

    pub fn to_hessian(&self) -> SymmetricMatrix {
        let border = (0..self.block.start).chain(self.block.end..self.parameter_count).collect();
        SymmetricMatrix::from_fn(self.parameter_count, Some(border), |a, b| {
            let (first, second) = (self.locate(a, b), self.locate(b, a));
            self.values[first] + if first == second { 0.0 } else { self.values[second] }
        })
    }

    #[inline]
    fn locate(&self, a: usize, b: usize) -> usize {
        let (column, row) = if self.block.contains(&a) { (b, a) } else { (a, b) };
        let position = match column {
            _ if column < self.block.start => column,
            _ if column < self.block.end => self.parameter_count - self.block.len(),
            _ => column - self.block.len(),
        };
        self.parameter_count * (position + 1) + row
    }
}

/// The coefficients of the largest factor, among which X'WX is diagonal; empty if it is small.
pub fn find_diagonal_block(designs: &[DesignMatrix]) -> Range<usize> {
    let blocks =
        designs.iter().flat_map(|design| &design.sparse).map(|term| term.coefficients.clone());
    blocks.filter(|block| block.len() >= MIN_DIAGONAL_BLOCK).max_by_key(Range::len).unwrap_or(0..0)
}

/// The dense columns of each design matrix on one block of rows, padded with zeros.
pub struct DesignBlock {
    rows: Range<usize>,
    padded_length: usize,
    columns: Vec<AlignedBuffer>,
    /// Scratch buffers for one vector and for the cross-product kernel.
    padded: Vec<f64>,
    panel: AlignedBuffer,
}

impl DesignBlock {
    pub fn new(designs: &[DesignMatrix]) -> DesignBlock {
        DesignBlock {
            rows: 0..0,
            padded_length: 0,
            columns: vec![AlignedBuffer::default(); designs.len()],
            padded: Vec::new(),
            panel: AlignedBuffer::default(),
        }
    }

    pub fn load_rows(&mut self, designs: &[DesignMatrix], rows: Range<usize>) {
        self.padded_length = rows.len().next_multiple_of(8);
        for (design, columns) in designs.iter().zip(&mut self.columns) {
            columns.resize(design.dense.len() * self.padded_length);
            for (column, out) in design.dense.iter().zip(columns.chunks_mut(self.padded_length)) {
                column.write_standardized(rows.clone(), &mut out[..rows.len()]);
                out[rows.len()..].fill(0.0);
            }
        }
        self.rows = rows;
    }

    /// Applies the chain rule to the coefficients. `row_outputs` are the derivatives in each predictor,
    /// and then any of the upper triangle in `variables` that involve a predictor.
    pub fn add_row_derivatives<'e>(
        &mut self,
        designs: &[DesignMatrix],
        layout: &ParameterLayout,
        variables: &[Leaf],
        mut row_outputs: impl Iterator<Item = &'e [f64]>,
        totals: &mut DerivativeSums,
    ) {
        let design_of = |variable: usize| {
            designs.iter().position(|design| {
                Leaf::Predictor(ParameterId(design.basis.parameter)) == variables[variable]
            })
        };
        let scalar_index = |variable: usize| match variables[variable] {
            Leaf::Param(parameter) => Some(layout.get_first_index(parameter).0),
            _ => None,
        };
        let mut vectors: Vec<Vec<_>> = row_outputs
            .by_ref()
            .take(designs.len())
            .map(|derivative| vec![(None, derivative)])
            .collect();
        let pairs = upper_triangle_indices(variables.len())
            .filter(|&(i, j)| design_of(i).or(design_of(j)).is_some());
        for ((i, j), derivative) in pairs.zip(row_outputs) {
            match (design_of(i), design_of(j)) {
                (None, None) => {}
                (Some(k), None) => vectors[k].push((scalar_index(j), derivative)),
                (None, Some(l)) => vectors[l].push((scalar_index(i), derivative)),
                (Some(k), Some(l)) => {
                    self.add_weighted_cross_product(designs, (k, l), derivative, totals)
                }
            }
        }
        vectors
            .iter()
            .enumerate()
            .for_each(|(k, vectors)| self.add_vector_products(designs, k, vectors, totals));
    }

    fn load_padded_vector(&mut self, vector: &[f64]) {
        self.padded.clear();
        self.padded.extend_from_slice(vector);
        self.padded.resize(self.padded_length, 0.0);
    }

    /// Adds X'v of design `k` for each vector: to the gradient, or to the Hessian row of the given
    /// parameter.
    pub fn add_vector_products(
        &mut self,
        designs: &[DesignMatrix],
        k: usize,
        vectors: &[(Option<usize>, &[f64])],
        sums: &mut DerivativeSums,
    ) {
        let mut add = |vector: usize, parameter: usize, value: f64| match vectors[vector].0 {
            Some(other) => sums.add_to_hessian(other, parameter, value),
            None => sums.add_to_gradient(parameter, value),
        };
        for (index, (_, vector)) in vectors.iter().enumerate() {
            self.load_padded_vector(vector);
            compute_column_dots(&self.padded, &self.columns[k], |j, dot| {
                add(index, designs[k].dense[j].coefficient, dot)
            });
        }
        for term in &designs[k].sparse {
            for (index, (_, vector)) in vectors.iter().enumerate() {
                for (row, value) in self.rows.clone().zip(*vector) {
                    term.get_coefficient(row).into_iter().for_each(|parameter| {
                        add(index, parameter, value * term.get_multiplier(row))
                    });
                }
            }
        }
    }

    /// Adds X'WX for the designs `k` and `l`.
    pub fn add_weighted_cross_product(
        &mut self,
        designs: &[DesignMatrix],
        (k, l): (usize, usize),
        weights: &[f64],
        sums: &mut DerivativeSums,
    ) {
        let (length, left, right) = (self.padded_length, &designs[k], &designs[l]);
        self.load_padded_vector(weights);
        let band = if k == l { 0 } else { usize::MAX };
        let next = self.rows.end..self.rows.end + length;
        let mut prefetch_columns = left
            .dense
            .iter()
            .filter(|_| k == l)
            .filter_map(|column| column.get_raw_values(next.clone()));
        compute_weighted_cross_product(
            [&self.columns[k], &self.columns[l]],
            &self.padded,
            band,
            &mut prefetch_columns,
            &mut self.panel,
            |i, j, dot| {
                sums.add_to_hessian(left.dense[i].coefficient, right.dense[j].coefficient, dot)
            },
        );

        prefetch_columns.for_each(prefetch);

        let mixed = [(left, l), (right, k)];
        for &(sparse_design, dense_design) in &mixed[..if k == l { 1 } else { 2 }] {
            let (dense, columns) = (&designs[dense_design].dense, &self.columns[dense_design]);
            for term in &sparse_design.sparse {
                for (block_row, row) in self.rows.clone().enumerate() {
                    let Some(coefficient) = term.get_coefficient(row) else { continue };
                    let weight = weights[block_row] * term.get_multiplier(row);
                    for (j, column) in dense.iter().enumerate() {
                        sums.add_to_hessian(
                            coefficient,
                            column.coefficient,
                            weight * columns[j * length + block_row],
                        );
                    }
                }
            }
        }
        for (i, first) in left.sparse.iter().enumerate() {
            for second in &right.sparse[if k == l { i } else { 0 }..] {
                for (row, weight) in self.rows.clone().zip(weights) {
                    if let (Some(a), Some(b)) =
                        (first.get_coefficient(row), second.get_coefficient(row))
                    {
                        sums.add_to_hessian(
                            a,
                            b,
                            weight * first.get_multiplier(row) * second.get_multiplier(row),
                        );
                    }
                }
            }
        }
    }
}
