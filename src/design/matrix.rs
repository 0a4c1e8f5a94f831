//! The design matrix of one linear predictor, in the standardised basis.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::basis::{Alias, ColumnScaling, DesignBasis, Standardization};
use super::conditioning::{fit_standardization, is_well_conditioned, orthogonalize};
use super::contrasts::{RowSelection, select_values};
use super::frame::ModelFrame;
use super::redundant_dummies::{find_dependences, is_dummy_term, is_examined};
use super::terms::RegressionTerms;
use crate::error::{DesignError, format_name_list};
use crate::expr::ParameterId;
use crate::linalg::dense;

/// A term with at most this many coefficients, or this many entries, is encoded as dense columns.
const MAX_DENSE_COLUMNS: usize = 3;
const MAX_DENSE_ENTRIES: usize = 20_000;
/// Enough rows to estimate the scale and the conditioning of a few columns.
const MIN_SAMPLE_ROWS: usize = 1024;
/// Copying more entries than this is worth the cost of using threads.
const MIN_PARALLEL_ENTRIES: usize = 50_000;

#[derive(Clone)]
pub struct DesignMatrix<'a> {
    pub basis: Arc<DesignBasis>,
    pub dense: Vec<DenseColumn<'a>>,
    pub sparse: Vec<SparseTerm<'a>>,
    pub offset: Option<Cow<'a, [f64]>>,
}

#[derive(Clone)]
pub struct DenseColumn<'a> {
    /// The index of its coefficient in the parameter vector.
    pub coefficient: usize,
    /// `None` for the intercept.
    values: Option<Cow<'a, [f64]>>,
    standardization: Standardization,
}

#[derive(Clone)]
pub struct SparseTerm<'a> {
    pub coefficients: Range<usize>,
    /// Offsets from the first coefficient. A code past the last marks a row with no coefficient.
    pub codes: Cow<'a, [u32]>,
    pub multiplier: Option<Cow<'a, [f64]>>,
}

impl<'a> DesignMatrix<'a> {
    /// Encodes `rows`, and sets `basis` to the scaling that suits them. `names` are those of the
    /// parameter vector.
    pub(super) fn fit_basis(
        terms: &RegressionTerms,
        frame: &'a ModelFrame,
        rows: RowSelection,
        basis: &mut Arc<DesignBasis>,
        names: &[String],
    ) -> Result<DesignMatrix<'a>, DesignError> {
        let row_count = rows.map_or(frame.row_count, <[usize]>::len);
        let is_dense = |term: &Range<usize>| {
            term.len() <= MAX_DENSE_COLUMNS || term.len() * row_count <= MAX_DENSE_ENTRIES
        };
        let mut design = DesignMatrix::encode(terms, frame, rows, basis, is_dense)?;
        let stride = row_count.div_ceil(MIN_SAMPLE_ROWS.max(8 * design.dense.len()));
        let sample_rows = Vec::from_iter((0..row_count).step_by(stride));
        let (mut columns, mut aliases) = (vec![None; basis.coefficients.len()], Vec::new());
        let (first, coding) = (basis.coefficients.start, &basis.coding);
        let find_term = |index: usize| {
            coding.terms.iter().find(|term| term.coefficients.contains(&(index - first)))
        };
        // Dummy columns have a test of their own, which also covers those that are stored as codes.
        let is_covered =
            |index: usize| is_examined(coding) && find_term(index).is_none_or(is_dummy_term);
        let has_factors = |index: usize| find_term(index).is_none_or(|term| term.has_factors());
        if is_examined(coding) {
            let mut coded = Vec::new();
            for term in coding.terms.iter().filter(|term| is_dummy_term(term)) {
                coded.extend(term.encode_rows(terms, frame, rows)?.map(|codes| (term, codes)));
            }
            for direction in find_dependences(
                &coded,
                terms.has_intercept || terms.has_implicit_intercept,
                terms.has_intercept,
            ) {
                let (offset, names) = (
                    direction[direction.len() - 1].0,
                    format_name_list(direction.iter().map(|entry| &names[first + entry.0])),
                );
                aliases.push(Alias {
                    offset,
                    names,
                    constant: None,
                    is_dummy: true,
                    direction: Some(direction),
                });
            }
        }
        for column in &mut design.dense {
            if let Some(values) = &column.values {
                let fitted = fit_standardization(values, &sample_rows, terms.has_intercept);
                column.standardization = fitted.unwrap_or_else(|| {
                    let (centre, is_zero) = (values[0], values[0] == 0.0);
                    aliases.extend((!is_covered(column.coefficient)).then(|| Alias {
                        is_dummy: has_factors(column.coefficient),
                        direction: None,
                        offset: column.coefficient - first,
                        names: format_name_list([&names[column.coefficient]]),
                        constant: Some(if is_zero { "zero" } else { "the same" }),
                    }));
                    Standardization {
                        centre,
                        scale: if is_zero { 1.0 } else { centre.abs().recip() },
                    }
                });
            }
            columns[column.coefficient - first] = Some(column.standardization);
        }
        let mut rotation = None;
        if !is_well_conditioned(&design.gather_dense(&sample_rows)) {
            let standardizations = Vec::from_iter(columns.iter().flatten().copied());
            let found =
                orthogonalize(&standardizations, row_count, |rows| design.gather_dense(rows));
            for dependence in found.dependences.iter().filter(|columns| columns.len() > 1) {
                let indices = dependence.iter().map(|&k| design.dense[k].coefficient);
                let offset = indices.clone().max().unwrap_or(first) - first;
                if indices.clone().all(is_covered) {
                    continue;
                }
                let is_interaction = find_term(first + offset)
                    .is_some_and(|term| term.has_factors() && !is_dummy_term(term));
                let is_dummy = is_interaction || indices.clone().all(has_factors);
                let names = format_name_list(indices.map(|index| &names[index]));
                aliases.push(Alias { offset, names, constant: None, is_dummy, direction: None });
            }
            rotation = Some(found.rotation.data.into());
        }
        Arc::make_mut(basis).aliases = aliases;
        Arc::make_mut(basis).set_scaling(ColumnScaling { columns, rotation })?;
        Ok(DesignMatrix { basis: basis.clone(), ..design }.apply_rotation(row_count))
    }

    /// Encodes all of a frame's rows in an existing basis.
    pub(super) fn with_basis(
        terms: &RegressionTerms,
        frame: &'a ModelFrame,
        basis: &Arc<DesignBasis>,
    ) -> Result<DesignMatrix<'a>, DesignError> {
        let columns = &basis.scaling.columns;
        let is_dense = |term: &Range<usize>| columns[term.clone()].iter().all(Option::is_some);
        let mut design = DesignMatrix::encode(terms, frame, None, basis, is_dense)?;
        for (column, standardization) in design.dense.iter_mut().zip(columns.iter().flatten()) {
            column.standardization = *standardization;
        }
        Ok(design.apply_rotation(frame.row_count))
    }

    /// Unscaled columns, each with the index of its coefficient. `None` is a column of ones.
    pub fn from_columns(
        predictor: ParameterId,
        columns: Vec<(usize, Option<Cow<'a, [f64]>>)>,
    ) -> DesignMatrix<'a> {
        let dense =
            columns.into_iter().map(|(index, values)| DenseColumn::new(index, values)).collect();
        let basis = Arc::new(DesignBasis::new(predictor.0, 0, Default::default()));
        DesignMatrix { basis, dense, sparse: Vec::new(), offset: None }
    }

    /// The unscaled columns. `is_dense` decides from a factor term's coefficients how it is stored.
    fn encode(
        terms: &RegressionTerms,
        frame: &'a ModelFrame,
        rows: RowSelection,
        basis: &Arc<DesignBasis>,
        is_dense: impl Fn(&Range<usize>) -> bool,
    ) -> Result<DesignMatrix<'a>, DesignError> {
        let first = basis.coefficients.start;
        let mut dense = Vec::from_iter(terms.has_intercept.then(|| DenseColumn::new(first, None)));
        let mut sparse = Vec::new();
        for coded in &basis.coding.terms {
            let coefficients = first + coded.coefficients.start..first + coded.coefficients.end;
            let multiplier = coded.compute_multiplier(terms, frame, rows)?;
            let Some(codes) = coded.encode_rows(terms, frame, rows)? else {
                dense.push(DenseColumn::new(coefficients.start, multiplier));
                continue;
            };
            let term = SparseTerm { coefficients, codes: codes.into(), multiplier };
            if is_dense(&coded.coefficients) {
                dense.extend(term.coefficients.clone().map(|index| term.to_dense(index)));
            } else {
                sparse.push(term);
            }
        }
        let offsets = (terms.offsets.iter())
            .filter_map(|&input| Some(select_values(&frame.get_numeric(input)?.values, rows)));
        let offset = offsets.reduce(|a, b| a.iter().zip(b.iter()).map(|(a, b)| a + b).collect());
        Ok(DesignMatrix { basis: basis.clone(), dense, sparse, offset })
    }

    fn gather_dense(&self, rows: &[usize]) -> DMatrix<f64> {
        DMatrix::from_fn(rows.len(), self.dense.len(), |i, j| self.dense[j].get_value(rows[i]))
    }

    fn apply_rotation(mut self, row_count: usize) -> Self {
        if let Some(rotation) = self.basis.scaling.get_rotation() {
            let rotated = self.gather_dense(&Vec::from_iter(0..row_count)) * rotation;
            for (column, values) in self.dense.iter_mut().zip(rotated.column_iter()) {
                *column =
                    DenseColumn::new(column.coefficient, Some(values.iter().copied().collect()));
            }
        }
        self
    }

    /// Replaces the original columns of some coefficients. `None` if one of them is stored as codes.
    pub fn replace_columns(
        mut self,
        columns: Vec<(usize, Vec<f64>)>,
        row_count: usize,
    ) -> Option<Self> {
        if columns.is_empty() {
            return Some(self);
        }
        let basis = self.basis.clone();
        if let Some(rotation) = basis.scaling.get_rotation() {
            let inverse = rotation.into_owned().try_inverse()?;
            let standardized = self.gather_dense(&Vec::from_iter(0..row_count)) * inverse;
            for (column, values) in self.dense.iter_mut().zip(standardized.column_iter()) {
                column.values = Some(values.iter().copied().collect());
            }
        }
        for (coefficient, values) in columns {
            let column = self.dense.iter_mut().find(|it| it.coefficient == coefficient)?;
            column.standardization = basis.scaling.columns[coefficient - basis.coefficients.start]?;
            column.values = Some(values.into());
        }
        Some(self.apply_rotation(row_count))
    }

    /// Borrows all the rows, or copies a subset.
    pub fn select_rows(&self, rows: RowSelection) -> DesignMatrix<'_> {
        let column = |index: usize| {
            let source = &self.dense[index];
            DenseColumn {
                values: source.values.as_ref().map(|values| select_values(values, rows)),
                ..*source
            }
        };
        let is_parallel =
            rows.is_some_and(|rows| rows.len() * self.dense.len() > MIN_PARALLEL_ENTRIES);
        let dense = if is_parallel {
            (0..self.dense.len()).into_par_iter().map(column).collect()
        } else {
            (0..self.dense.len()).map(column).collect()
        };
        let sparse = self.sparse.iter().map(|term| SparseTerm {
            coefficients: term.coefficients.clone(),
            codes: select_values(&term.codes, rows),
            multiplier: term.multiplier.as_ref().map(|values| select_values(values, rows)),
        });
        let offset = self.offset.as_ref().map(|values| select_values(values, rows));
        DesignMatrix { basis: self.basis.clone(), dense, sparse: sparse.collect(), offset }
    }

    /// The linear predictor on a block of rows.
    pub fn compute_predictor(&self, point: &[f64], rows: Range<usize>, out: &mut [f64]) {
        match &self.offset {
            Some(offset) => out.copy_from_slice(&offset[rows.clone()]),
            None => out.fill(0.0),
        }
        for column in &self.dense {
            match &column.values {
                Some(values) => dense::add_centred(
                    out,
                    &values[rows.clone()],
                    column.standardization.centre,
                    column.standardization.scale * point[column.coefficient],
                ),
                None => out.iter_mut().for_each(|out| *out += point[column.coefficient]),
            }
        }
        for term in &self.sparse {
            let coefficients = &point[term.coefficients.clone()];
            for (out, row) in out.iter_mut().zip(rows.clone()) {
                *out += coefficients
                    .get(term.codes[row] as usize)
                    .map_or(0.0, |coefficient| coefficient * term.get_multiplier(row));
            }
        }
    }

    /// The nonzero entries of one row, each with its coefficient's index.
    pub fn iter_row_entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let sparse = self
            .sparse
            .iter()
            .filter_map(move |term| Some((term.get_coefficient(row)?, term.get_multiplier(row))));
        self.dense
            .iter()
            .map(move |column| (column.coefficient, column.get_value(row)))
            .chain(sparse)
    }
}

impl SparseTerm<'_> {
    fn to_dense(&self, coefficient: usize) -> DenseColumn<'static> {
        let code = (coefficient - self.coefficients.start) as u32;
        let entry =
            |row: usize| if self.codes[row] == code { self.get_multiplier(row) } else { 0.0 };
        DenseColumn::new(coefficient, Some((0..self.codes.len()).map(entry).collect()))
    }

    #[inline]
    pub fn get_coefficient(&self, row: usize) -> Option<usize> {
        Some(self.coefficients.start + self.codes[row] as usize)
            .filter(|index| *index < self.coefficients.end)
    }

    #[inline]
    pub fn get_multiplier(&self, row: usize) -> f64 {
        self.multiplier.as_ref().map_or(1.0, |values| values[row])
    }
}

impl<'a> DenseColumn<'a> {
    pub(super) fn new(coefficient: usize, values: Option<Cow<'a, [f64]>>) -> DenseColumn<'a> {
        DenseColumn { coefficient, values, standardization: Standardization::IDENTITY }
    }

    fn get_value(&self, row: usize) -> f64 {
        let Standardization { centre, scale } = self.standardization;
        self.values.as_ref().map_or(1.0, |values| (values[row] - centre) * scale)
    }

    pub fn get_raw_values(&self, rows: Range<usize>) -> Option<&[f64]> {
        self.values.as_ref()?.get(rows)
    }

    pub fn write_standardized(&self, rows: Range<usize>, out: &mut [f64]) {
        let Standardization { centre, scale } = self.standardization;
        match &self.values {
            Some(values) => dense::set_centred(out, &values[rows], centre, scale),
            None => out.fill(1.0),
        }
    }
}
