//! Evaluates the columns and linear forms of resolved formulas on rows of a frame.

use std::borrow::Cow;
use std::sync::Arc;

use super::basis::DesignBasis;
use super::binding::ColumnBinding;
use super::contrasts::{RowSelection, select_values};
use super::frame::ModelFrame;
use super::inputs::{evaluate_data_formula, find_column_inputs};
use super::linear_form::{FormFactor, FormTerm, LinearForm};
use super::matrix::{DenseColumn, DesignMatrix, SparseTerm};
use crate::data::Labels;
use crate::expr::{ColumnId, Expr, ExprMap, Leaf};

/// A view of the rows of a frame from which a dataset was built.
pub struct FrameRows<'a> {
    pub binding: &'a ColumnBinding,
    pub row_count: usize,
    /// Whether the rows are only a sample of the data, so that an average over them would be wrong.
    pub is_sample: bool,
    /// The number of rows in the frame, of which these may be a part.
    pub frame_row_count: usize,
    rows: Option<Vec<usize>>,
    columns: Vec<FrameColumn<'a>>,
}

struct FrameColumn<'a> {
    numbers: Option<&'a [f64]>,
    labels: Option<&'a Labels>,
    /// The sorted rows of the frame on which the value is a placeholder.
    placeholder_rows: &'a [usize],
}

impl<'a> FrameRows<'a> {
    pub fn new(frame: &'a ModelFrame, rows: RowSelection) -> FrameRows<'a> {
        let view = |input| FrameColumn {
            numbers: frame.get_numeric(input).map(|numbers| &numbers.values[..]),
            labels: frame.get_categorical(input),
            placeholder_rows: frame.get_placeholder_rows(input),
        };
        FrameRows {
            binding: &frame.binding,
            is_sample: frame.table().population.is_some(),
            row_count: rows.map_or(frame.row_count, <[usize]>::len),
            frame_row_count: frame.row_count,
            rows: rows.map(<[usize]>::to_vec),
            columns: (0..frame.binding.scope.inputs.len()).map(view).collect(),
        }
    }

    /// An input's numbers on all the rows of the frame.
    pub fn get_frame_numbers(&self, input: usize) -> Option<&'a [f64]> {
        self.columns[input].numbers
    }

    pub fn get_frame_labels(&self, input: usize) -> Option<&'a Labels> {
        self.columns[input].labels
    }

    /// Whether an input's value on a row of the frame stands for a missing one.
    pub fn is_placeholder(&self, input: usize, frame_row: usize) -> bool {
        self.columns[input].placeholder_rows.binary_search(&frame_row).is_ok()
    }

    /// Selects the rows from a column of the frame, with `missing` for its placeholders.
    fn select<T: Copy>(&self, values: &'a [T], input: usize, missing: T) -> Cow<'a, [T]> {
        let mut selected = select_values(values, self.rows.as_deref());
        let placeholders = self.columns[input].placeholder_rows;
        for row in (0..self.row_count).filter(|_| !placeholders.is_empty()) {
            if placeholders.binary_search(&self.rows.as_ref().map_or(row, |rows| rows[row])).is_ok()
            {
                selected.to_mut()[row] = missing;
            }
        }
        selected
    }
}

/// Why a formula cannot be evaluated on the rows.
pub enum RowsError {
    /// The frame has no numbers for this input.
    UnavailableInput(usize),
    MissingValue(usize),
    UnseenLevel {
        factor: String,
        level: String,
        levels: String,
    },
}

pub type SharedColumn = Arc<Vec<f64>>;

/// A weighted sum of entries of the parameter vector.
pub type Combination = Vec<(usize, f64)>;

/// The design matrix of a linear form, in the original basis. It owns its columns.
pub struct EncodedForm {
    basis: Arc<DesignBasis>,
    /// The coefficient of each column: the constant, the dense columns, then the levels.
    pub coefficients: Vec<Combination>,
    dense: Vec<SharedColumn>,
    /// The number of levels, the codes and the multiplier of each term with factors.
    sparse: Vec<(usize, Vec<u32>, Option<SharedColumn>)>,
    offset: Option<SharedColumn>,
}

impl EncodedForm {
    /// The matrix whose coefficients are numbered from `first`.
    pub fn to_matrix(&self, first: usize) -> DesignMatrix<'_> {
        fn borrow(column: &SharedColumn) -> Cow<'_, [f64]> {
            Cow::Borrowed(&column[..])
        }
        let columns =
            [None].into_iter().chain(self.dense.iter().map(|column| Some(borrow(column))));
        let dense: Vec<_> =
            (first..).zip(columns).map(|(index, values)| DenseColumn::new(index, values)).collect();
        let mut end = first + dense.len();
        let sparse = self.sparse.iter().map(|(count, codes, multiplier)| {
            end += count;
            SparseTerm {
                coefficients: end - count..end,
                codes: codes.into(),
                multiplier: multiplier.as_ref().map(borrow),
            }
        });
        DesignMatrix {
            basis: self.basis.clone(),
            sparse: sparse.collect(),
            dense,
            offset: self.offset.as_ref().map(borrow),
        }
    }
}

/// Evaluates data-only formulas on rows, each once.
pub struct RowEncoder<'a> {
    pub rows: &'a FrameRows<'a>,
    cache: ExprMap<SharedColumn>,
}

impl<'a> RowEncoder<'a> {
    pub fn new(rows: &'a FrameRows<'a>) -> RowEncoder<'a> {
        RowEncoder { rows, cache: ExprMap::default() }
    }

    /// Fails if an input of `formula` has a missing value.
    pub fn evaluate(&mut self, formula: &Expr) -> Result<SharedColumn, RowsError> {
        if let Some(known) = self.cache.get(formula) {
            return Ok(known.clone());
        }
        let mut columns = Vec::new();
        for input in find_column_inputs(formula) {
            let numbers = self.rows.columns.get(input).and_then(|column| column.numbers);
            let values = self.rows.select(
                numbers.ok_or(RowsError::UnavailableInput(input))?,
                input,
                f64::NAN,
            );
            if values.iter().any(|value| value.is_nan()) {
                return Err(RowsError::MissingValue(input));
            }
            columns.push((input, values));
        }
        let values = match columns.pop_if(|_| formula.as_leaf().is_some()) {
            Some((_, values)) => values.into_owned(),
            None => evaluate_data_formula(formula, self.rows.row_count, |input| {
                columns.iter().find(|(other, _)| *other == input).map_or(&[], |(_, values)| values)
            }),
        };
        Ok(self.cache.entry(formula.clone()).or_insert(Arc::new(values)).clone())
    }

    pub fn encode_form(&mut self, form: &LinearForm) -> Result<EncodedForm, RowsError> {
        let (mut constant, mut dense, mut sparse) = (Vec::new(), Vec::new(), Vec::new());
        let (mut dense_coefficients, mut level_coefficients) = (Vec::new(), Vec::new());
        for term @ FormTerm { first_coefficient, multiplier, factors } in &form.terms {
            match multiplier.as_constant() {
                _ if !factors.is_empty() => {
                    let (coefficients, codes) = self.encode_levels(form, term)?;
                    let multiplier =
                        (!multiplier.is_constant(1.0)).then(|| self.evaluate(multiplier));
                    sparse.push((coefficients.len(), codes, multiplier.transpose()?));
                    level_coefficients.extend(coefficients);
                }
                Some(value) => constant.push((*first_coefficient, value)),
                None => {
                    dense.push(self.evaluate(multiplier)?);
                    dense_coefficients.push(*first_coefficient);
                }
            }
        }
        let singles = dense_coefficients
            .into_iter()
            .chain(level_coefficients)
            .map(|index| vec![(index, 1.0)]);
        let offset =
            (!form.offset.is_constant(0.0)).then(|| self.evaluate(&form.offset)).transpose()?;
        let coefficients = [constant].into_iter().chain(singles).collect();
        Ok(EncodedForm { basis: form.basis.clone(), coefficients, dense, sparse, offset })
    }

    /// The coefficients that a term's factors can select, and each row's index into them. The index
    /// is out of range at a reference level.
    fn encode_levels(
        &mut self,
        form: &LinearForm,
        term: &FormTerm,
    ) -> Result<(Vec<usize>, Vec<u32>), RowsError> {
        let (mut coefficients, mut codes) =
            (vec![term.first_coefficient], vec![0u32; self.rows.row_count]);
        for factor in &term.factors {
            let (coding, stride) = (form.get_factor(factor), coefficients.len() as u32);
            let labels = self.read_labels(factor)?;
            let translation = coding.translate_levels(&labels.levels);
            for (combined, &label) in codes.iter_mut().zip(&labels.codes) {
                let code = translation.get(label as usize).copied().flatten().ok_or_else(|| {
                    RowsError::UnseenLevel {
                        factor: factor.name.clone(),
                        level: labels
                            .levels
                            .get(label as usize)
                            .map_or("NaN", String::as_str)
                            .to_owned(),
                        levels: coding.format_levels(),
                    }
                })?;
                *combined = code.map_or(u32::MAX, |code| combined.saturating_add(stride * code));
            }
            let shift = |level| coefficients.iter().map(move |index| index + level * factor.stride);
            coefficients = (0..coding.level_count()).flat_map(shift).collect();
        }
        Ok((coefficients, codes))
    }

    fn read_labels(&mut self, factor: &FormFactor) -> Result<Labels, RowsError> {
        if let Some(Leaf::Column(ColumnId(input))) = factor.value.as_leaf()
            && let Some(labels) = self.rows.columns.get(input).and_then(|column| column.labels)
        {
            let codes = self.rows.select(&labels.codes, input, Labels::MISSING).into_owned();
            return match codes.contains(&Labels::MISSING) {
                true => Err(RowsError::MissingValue(input)),
                false => Ok(Labels { codes, levels: labels.levels.clone() }),
            };
        }
        Ok(Labels::from_numbers(&self.evaluate(&factor.value)?))
    }
}
