//! The columns of a dataset, numbered as the inputs of a recursion.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::design::dataset::Dataset;
use crate::design::series::SeriesIndex;
use crate::model::SeriesDepths;
use crate::recursion::SeriesColumns;

pub const WEIGHT_INPUT: usize = 0;
pub const OBSERVED_INPUT: usize = 1;

/// All that a compiled recursion depends on, besides the model.
#[derive(Clone, PartialEq)]
pub struct InputLayout {
    pub column_count: usize,
    /// The entries of the parameter vector for each declared parameter.
    pub ranges: Vec<Range<usize>>,
    /// Whether each input has values. Those that have none are 1, or 0 if they are offsets.
    is_present: Vec<bool>,
    pub depths: Arc<SeriesDepths>,
}

/// The weights, the observed flags, the model's columns, the design column of each entry of the
/// parameter vector, and the offset of each declared parameter.
pub struct SeriesInputs<'a> {
    pub layout: InputLayout,
    pub index: &'a SeriesIndex,
    columns: Vec<Cow<'a, [f64]>>,
}

impl InputLayout {
    pub fn parameter_count(&self) -> usize {
        self.ranges.last().map_or(0, |range| range.end)
    }

    pub fn locate_column(&self, input: usize) -> usize {
        OBSERVED_INPUT + 1 + input
    }

    pub fn locate_design_column(&self, coefficient: usize) -> usize {
        self.locate_column(self.column_count) + coefficient
    }

    pub fn locate_offset(&self, parameter: usize) -> usize {
        self.locate_design_column(self.parameter_count()) + parameter
    }

    /// The index of the first input that a caller adds.
    pub fn input_count(&self) -> usize {
        self.locate_offset(self.ranges.len())
    }

    pub fn is_present(&self, input: usize) -> bool {
        self.is_present[input]
    }
}

impl<'a> SeriesInputs<'a> {
    pub fn new(data: &'a Dataset, index: &'a SeriesIndex) -> SeriesInputs<'a> {
        let (column_count, ranges) = (data.columns.len(), data.layout.ranges.clone());
        let mut layout = InputLayout {
            column_count,
            ranges,
            is_present: Vec::new(),
            depths: index.depths.clone(),
        };
        let mut columns = vec![Cow::Borrowed(&[][..]); layout.input_count()];
        columns[WEIGHT_INPUT] = data.weights.as_deref().unwrap_or_default().into();
        columns[OBSERVED_INPUT] = index.observed_flags.as_deref().unwrap_or_default().into();
        for input in 0..column_count {
            columns[layout.locate_column(input)] = data.get_column(input).into();
        }
        for design in &data.designs {
            columns[layout.locate_offset(design.basis.parameter)] =
                design.offset.as_deref().unwrap_or_default().into();
            let coefficients = design.basis.coefficients.clone();
            let mut dense = vec![vec![0.0; data.row_count]; coefficients.len()];
            let entries = (0..data.row_count)
                .flat_map(|row| design.iter_row_entries(row).map(move |entry| (row, entry)));
            entries
                .for_each(|(row, (index, value))| dense[index - coefficients.start][row] = value);
            for (index, values) in
                coefficients.zip(dense).filter(|(_, it)| it.iter().any(|value| *value != 1.0))
            {
                columns[layout.locate_design_column(index)] = values.into();
            }
        }
        layout.is_present = columns.iter().map(|column| !column.is_empty()).collect();
        SeriesInputs { layout, index, columns }
    }

    /// Calls `run` with these inputs followed by the `added` ones.
    pub fn with_columns<T>(
        &self,
        added: &[&[Cow<[f64]>]],
        run: impl FnOnce(SeriesColumns) -> T,
    ) -> T {
        let all = self
            .columns
            .iter()
            .map(|it| &it[..])
            .chain(added.iter().copied().flatten().map(|it| &it[..]));
        run(SeriesColumns { offsets: &self.index.offsets, inputs: &all.collect::<Vec<_>>() })
    }
}
