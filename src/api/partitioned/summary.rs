//! A partition's summary, and its part of the pilot sample.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::plan::get_column;
use crate::data::{Column, Kind, Labels, Request, Table};
use crate::design::binding::ColumnBinding;
use crate::design::dataset::{Dataset, draw_stratified_indices};
use crate::design::frame::ModelFrame;
use crate::design::grouping::compact_levels;
use crate::error::Error;
use crate::fit::partitioned::protocol::Selection;
use crate::fit::serde_fields::real;
use crate::fit::{Analysis, Sample};
use crate::model::InputSource;

/// More levels than any design that can be partitioned has, so that the pilot sample is refused too.
const MAX_LEVELS: usize = 8192;
/// Enough dropped rows for the checks on missing values to see a typical one.
const DROPPED_ROW_COUNT: usize = 8;
/// A longer level or series is cut to this many rows in the pilot sample.
const MAX_UNIT_ROWS: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub sample: Sample,
    pub weight_sum: f64,
    /// The levels of the unit column, or else the rows.
    pub unit_count: usize,
    pub cluster_count: usize,
    pub level_counts: Vec<usize>,
    /// The minimum and the maximum of each input; NaN unless it is numeric.
    #[serde(with = "real")]
    pub ranges: Vec<Vec<f64>>,
    /// The columns of either kind that hold labels, and those that hold numbers.
    pub columns_by_kind: [BTreeSet<usize>; 2],
    /// By the name of each input that compares a column with text.
    pub compared_columns: BTreeMap<String, ComparedColumn>,
    /// A row for each case that the pilot sample must show, such as a level.
    pub witnesses: BTreeMap<String, usize>,
}

/// What shows whether a column is a flag: one label, and blanks for its absence.
#[derive(Default, Serialize, Deserialize)]
pub struct ComparedColumn {
    /// Up to two of each partition's.
    pub labels: BTreeSet<String>,
    pub has_blank: bool,
    /// Whether some label is not a number, a date or a truth value.
    pub has_text: bool,
}

impl Summary {
    pub fn new(analysis: &Analysis, unit_column: Option<usize>) -> Result<Summary, Error> {
        let (model, frame) = (analysis.compiled.model(), &analysis.frame);
        let mut summary = Summary::default();
        summary.witnesses.insert("row".into(), 0);
        let stride = frame.dropped_rows.len().div_ceil(DROPPED_ROW_COUNT).max(1);
        for (index, &row) in frame.dropped_rows.iter().step_by(stride).enumerate() {
            summary.witnesses.insert(format!("dropped {index}"), row);
        }
        summary.describe_columns(frame)?;
        (summary.sample.rows_dropped, summary.sample.rows_filtered) =
            (frame.dropped_rows.len(), frame.filtered_count);
        if frame.row_count == 0 {
            return Ok(summary);
        }
        let rows: Vec<usize> = (0..frame.row_count).collect();
        let data = Dataset::without_columns(model, 0).select_frame_rows(model, frame, &rows);
        let count_levels = |codes: Option<&[u32]>| compact_levels(codes, frame.row_count).1;
        summary.sample = analysis.describe_sample(&data);
        summary.weight_sum = frame.get_weights(model).map_or(0.0, |it| it.values.iter().sum());
        summary.level_counts =
            data.groupings.iter().map(|it| count_levels(it.as_deref())).collect();
        summary.unit_count = find_unit_labels(frame, unit_column)
            .map_or(frame.row_count, |labels| count_levels(Some(&labels.codes)));
        let clusters = frame.binding.cluster_input.and_then(|input| frame.get_categorical(input));
        summary.cluster_count = clusters.map_or(0, |labels| count_levels(Some(&labels.codes)));
        let get_range = |input| {
            frame
                .get_numeric(input)
                .map_or(vec![f64::NAN; 2], |it| vec![it.summary.min, it.summary.max])
        };
        summary.ranges = (0..frame.binding.scope.inputs.len()).map(get_range).collect();
        for input in list_level_inputs(&frame.binding) {
            let labels =
                Labels::from_numbers(frame.get_numeric(input).map_or(&[], |it| &it.values));
            summary.add_level_witnesses(&format!("index {input}"), &[&labels], |row| {
                frame.get_source_row(row)
            });
        }
        for inputs in list_factor_combinations(analysis) {
            let factors: Vec<_> =
                inputs.iter().filter_map(|&it| frame.get_categorical(it)).collect();
            summary.add_level_witnesses(&format!("{inputs:?}"), &factors, |row| {
                frame.get_source_row(row)
            });
        }
        Ok(summary)
    }

    /// Records what depends on all the table's rows, whether they are used or not.
    fn describe_columns(&mut self, frame: &ModelFrame) -> Result<(), Error> {
        for (input, request) in frame.binding.input_requests.iter().enumerate() {
            let Some(Request { index, kind }) = *request else { continue };
            let is_compared =
                matches!(frame.binding.scope.inputs[input].source, InputSource::EqualsLevel(_));
            if kind != Kind::Either && !is_compared {
                continue;
            }
            match &*frame.table().get(index, kind)? {
                Column::Labels(labels) if is_compared => {
                    let column_type = frame.table().get_column_type(Request { index, kind })?;
                    let column = ComparedColumn {
                        labels: labels.levels.iter().take(2).cloned().collect(),
                        has_blank: labels.codes.contains(&Labels::MISSING),
                        has_text: !column_type.is_numeric() && !labels.levels.is_empty(),
                    };
                    self.compared_columns
                        .insert(frame.binding.scope.inputs[input].name.clone(), column);
                    self.add_level_witnesses(&format!("column {index}"), &[labels], |row| row);
                    if let InputSource::EqualsLevel(text) =
                        &frame.binding.scope.inputs[input].source
                    {
                        let is_match = |&code: &u32| labels.levels.get(code as usize) == Some(text);
                        let row = labels.codes.iter().position(is_match);
                        self.witnesses.extend(row.map(|row| (format!("match {input}"), row)));
                    }
                }
                Column::Labels(labels) if !labels.levels.is_empty() => {
                    self.columns_by_kind[0].insert(index);
                }
                Column::Numbers(numbers) if numbers.summary.missing < numbers.values.len() => {
                    self.columns_by_kind[1].insert(index);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Adds the first row of each combination of the levels of `factors`.
    fn add_level_witnesses(
        &mut self,
        prefix: &str,
        factors: &[&Labels],
        to_source: impl Fn(usize) -> usize,
    ) {
        let mut seen = HashSet::default();
        for row in 0..factors.first().map_or(0, |labels| labels.codes.len()) {
            let cell = factors.iter().fold(0u128, |cell, labels| {
                let code = u128::from(labels.codes[row].wrapping_add(1));
                cell.wrapping_mul(labels.levels.len() as u128 + 1).wrapping_add(code)
            });
            if seen.len() < MAX_LEVELS && seen.insert(cell) {
                let levels = factors.iter().map(|it| it.levels.get(it.codes[row] as usize));
                self.witnesses
                    .insert(format!("{prefix} {:?}", Vec::from_iter(levels)), to_source(row));
            }
        }
    }
}

/// The inputs whose values are the indices of levels.
fn list_level_inputs(binding: &ColumnBinding) -> impl Iterator<Item = usize> {
    let inputs = binding.scope.inputs.iter().enumerate();
    inputs
        .filter(|(_, input)| matches!(input.source, InputSource::LevelIndex(_)))
        .map(|(index, _)| index)
}

/// The first row of each level of the columns whose levels the model counts.
pub fn select_level_rows(binding: &ColumnBinding, table: &Table) -> Result<Vec<usize>, Error> {
    let mut summary = Summary::default();
    for Request { index, kind } in
        list_level_inputs(binding).filter_map(|input| binding.input_requests[input])
    {
        if let Column::Labels(labels) = &*table.get(index, kind)? {
            summary.add_level_witnesses(&index.to_string(), &[labels], |row| row);
        }
    }
    Ok(BTreeSet::from_iter(summary.witnesses.into_values()).into_iter().collect())
}

/// The inputs of each regression term, and each random slope.
fn list_factor_combinations(analysis: &Analysis) -> BTreeSet<Vec<usize>> {
    let is_factor = |input: &usize| analysis.frame.get_categorical(*input).is_some();
    let terms = analysis.frame.binding.regressions.iter().flat_map(|terms| {
        let to_inputs = |product: &Vec<usize>| {
            product
                .iter()
                .map(|&variable| terms.variables[variable].input)
                .filter(is_factor)
                .collect()
        };
        terms.products.iter().map(to_inputs)
    });
    let slopes = analysis.compiled.model().latents.slope_inputs.iter().map(|&input| vec![input]);
    terms.chain(slopes).collect()
}

fn find_unit_labels<'a>(frame: &'a ModelFrame, unit_column: Option<usize>) -> Option<&'a Labels> {
    let unit_column = unit_column?;
    (0..frame.binding.input_requests.len())
        .filter(|&input| get_column(&frame.binding, input) == Some(unit_column))
        .find_map(|input| frame.get_categorical(input))
}

/// The table's rows for `selection`, in order. Each brings the first rows of its unit.
pub fn select_rows(
    frame: &ModelFrame,
    unit_column: Option<usize>,
    selection: Selection,
) -> Result<Vec<usize>, Error> {
    let mut rows = BTreeSet::from_iter(selection.rows);
    for (input, is_maximum) in selection.extremes {
        let Some(column) = frame.get_numeric(input) else { continue };
        let extreme = if is_maximum { column.summary.max } else { column.summary.min };
        let row = column.values.iter().position(|value| *value == extreme);
        rows.extend(row.map(|row| frame.get_source_row(row)));
    }
    let draw = |count: usize| draw_stratified_indices(count, selection.random_count.min(count), 1);
    let Some(index) = unit_column else {
        rows.extend(draw(frame.row_count).map(|row| frame.get_source_row(row)));
        return Ok(rows.into_iter().collect());
    };
    let column = frame.table().get(index, Kind::Labels)?;
    let Column::Labels(Labels { codes, levels }) = &*column else { return Ok(Vec::new()) };
    let source_rows = || (0..frame.row_count).map(|row| frame.get_source_row(row));
    let used = Vec::from_iter(BTreeSet::from_iter(source_rows().map(|row| codes[row])));
    let chosen = rows.iter().map(|&row| codes[row]).chain(draw(used.len()).map(|unit| used[unit]));
    let mut quotas = vec![0; levels.len()];
    for code in chosen.filter(|&code| code != Labels::MISSING) {
        quotas[code as usize] = MAX_UNIT_ROWS;
    }
    for row in frame.conditioned_rows.iter().copied().chain(source_rows()) {
        if let Some(quota) = quotas.get_mut(codes[row] as usize).filter(|quota| **quota > 0) {
            *quota -= 1;
            rows.insert(row);
        }
    }
    Ok(rows.into_iter().collect())
}
