//! The steps that series add to the construction of a model frame.

use std::borrow::Cow;

use super::binding::{SeriesBinding, list_observed_sources};
use super::columns::{compute_lag, compute_summaries, spread_over_series};
use super::order::SeriesOrder;
use super::selection::{RowRetention, SeriesSelection, list_recursion_reads};
use crate::data::{Column, Kind, Numbers, Summary};
use crate::design::binding::ColumnBinding;
use crate::design::input_columns::InputColumns;
use crate::design::inputs::to_column_leaf;
use crate::design::missing::{ReadAnalysis, flag_missing};
use crate::error::{DesignError, Error};
use crate::expr::{Expr, Leaf, ParameterId};
use crate::model::{CheckedModel, InputSource, Lag, SeriesFunction, find_inputs};

/// Sorts the table's rows. Each group of a fit by groups has its own series.
pub fn sort_into_series(
    model: &CheckedModel,
    binding: &ColumnBinding,
    columns: &InputColumns,
) -> Result<SeriesOrder, Error> {
    let (structure, table) = (&model.series, columns.table);
    for &input in structure.by.iter().chain(&structure.order_by) {
        let flags = columns.get(input).map(|column| flag_missing(column, true)).unwrap_or_default();
        if let Some(row) = flags.iter().position(|flag| *flag != 0.0) {
            let column = columns.get_name(binding, input).to_owned();
            return Err(DesignError::UnorderedRow { place: table.place(row), column }.into());
        }
    }
    let keys = binding.group_input.iter().chain(&structure.by);
    let keys: Vec<_> = keys.filter_map(|&input| columns.get_categorical(input)).collect();
    let times = structure.order_by.and_then(|input| columns.get_numeric(input));
    let order = match SeriesOrder::new(table.rows(), &keys, times.map(|times| &times.values[..])) {
        Ok(order) => order,
        Err([first, second]) => {
            let input = structure.order_by.unwrap_or_default();
            let labels =
                binding.input_requests[input].and_then(|it| table.get(it.index, Kind::Labels).ok());
            let value = match labels.as_deref() {
                Some(Column::Labels(labels)) => labels.levels[labels.codes[first] as usize].clone(),
                _ => times.map_or(f64::NAN, |times| times.values[first]).to_string(),
            };
            let (column, earlier) =
                (columns.get_name(binding, input).to_owned(), table.place(first));
            return Err(DesignError::DuplicateTime {
                place: table.place(second),
                column,
                value,
                earlier,
            }
            .into());
        }
    };
    // A recursion on the observations starts at the first one, as on returns computed from prices.
    let inputs = &binding.scope.inputs;
    let mut read: Vec<usize> = structure.iter_formulas(inputs).flat_map(find_inputs).collect();
    for index in 0.. {
        let Some(source) = read.get(index).map(|&input| &inputs[input].source) else { break };
        let operands = source
            .get_formula()
            .into_iter()
            .chain(source.get_series_function().and_then(SeriesFunction::get_argument));
        let new: Vec<usize> =
            operands.flat_map(find_inputs).filter(|input| !read.contains(input)).collect();
        read.extend(new);
    }
    let is_tested = |input: usize| {
        read.iter().any(|&it| {
            inputs[it].source == InputSource::IsMissing && inputs[it].name == inputs[input].name
        })
    };
    let sources = list_observed_sources(model, inputs).into_iter();
    let sources = sources.filter(|input| {
        read.contains(input) && !is_tested(*input) && !structure.has_latent_series()
    });
    let incomplete: Vec<&Numbers> = sources
        .filter_map(|input| columns.get_numeric(input))
        .filter(|it| it.summary.missing > 0)
        .collect();
    Ok(match incomplete.is_empty() {
        true => order,
        false => order
            .trim_leading_rows(|row| incomplete.iter().any(|column| column.values[row].is_nan())),
    })
}

/// The column of a lag or a summary of the data.
pub fn compute_series_column(
    function: &SeriesFunction,
    input: usize,
    (series, order): (&SeriesBinding, &SeriesOrder),
    columns: &InputColumns,
) -> Numbers<'static> {
    let Some(argument) = function.get_argument() else { return Numbers::new(Vec::new()) };
    let column = if let Some(Leaf::Column(id)) = argument.as_leaf() {
        columns.get_numeric(id.0)
    } else {
        None
    };
    let mut values = match column {
        Some(column) => Numbers { values: Cow::Borrowed(&column.values), summary: column.summary },
        None => columns.evaluate_formula(argument),
    };
    if values.summary.missing > 0 && argument.as_leaf().is_none() {
        // An invalid operation must not pass for a missing value, so it is reported as not finite.
        let is_missing = columns.build_missing_predicate(argument);
        let undefined = values.values.to_mut().iter_mut().enumerate();
        undefined
            .filter(|(row, value)| value.is_nan() && !is_missing(*row))
            .for_each(|(_, value)| *value = f64::INFINITY);
    }
    if let SeriesFunction::Lag(Lag { order: lag, default, .. }) = function {
        // A simulation computes the lags again, and only needs them not to be missing here.
        let default = default.as_ref().or(series.is_simulated.then_some(argument));
        let constant = default.map_or(Some(f64::NAN), Expr::as_constant);
        let defaults =
            default.filter(|_| constant.is_none()).map(|it| columns.evaluate_formula(it));
        let get_default = |row: usize| {
            constant.or_else(|| Some(defaults.as_ref()?.values[row])).unwrap_or(f64::NAN)
        };
        let start = if series.is_simulated { 0 } else { series.depths.argument_starts[input] };
        return Numbers::new(compute_lag(
            order,
            values.values.into_owned(),
            (start, *lag),
            get_default,
        ));
    }
    let summaries =
        compute_summaries(order, &values.values, matches!(function, SeriesFunction::Variance(_)));
    Numbers {
        values: spread_over_series(order, &summaries, columns.row_count).into(),
        summary: Summary::of(&summaries),
    }
}

/// Chooses the frame's rows, given the table's rows that are `counted` in the likelihood.
pub fn select_series_rows(
    model: &CheckedModel,
    (binding, series, order): (&ColumnBinding, &SeriesBinding, &SeriesOrder),
    columns: &InputColumns,
    counted: Option<&[usize]>,
) -> Result<SeriesSelection, DesignError> {
    let mut analysis =
        ReadAnalysis::new(model, binding, &columns.values, |_, column| flag_missing(column, true));
    let reads = list_recursion_reads(model, &series.depths).into_iter();
    let mut missing_reads: Vec<_> = reads
        .map(|read| {
            let is_missing = analysis.find_rows(std::slice::from_ref(&read.formula));
            (read, is_missing)
        })
        .collect();
    missing_reads.retain(|(_, is_missing)| !is_missing.is_empty());
    let counted_flags = counted.map(|rows| {
        let mut flags = vec![false; columns.table.rows()];
        rows.iter().for_each(|&row| flags[row] = true);
        flags
    });
    let retention = match model.series.is_sequential() || series.is_simulated {
        _ if series.has_future_rows => RowRetention::All,
        true => RowRetention::Computable,
        false => RowRetention::Counted,
    };
    SeriesSelection::new(
        order,
        series.depths.clone(),
        counted_flags.as_deref(),
        retention,
        &missing_reads,
    )
    .map_err(|(row, read)| {
        let mut inputs = Vec::new();
        for leaf in missing_reads[read].0.formula.collect_leaves() {
            let regressions = model.regressions.iter().zip(&binding.regressions);
            let terms =
                regressions.filter(|(it, _)| leaf == Leaf::Predictor(ParameterId(it.parameter)));
            inputs.extend(terms.flat_map(|(_, terms)| terms.list_inputs()));
            inputs.extend(if let Leaf::Column(id) = leaf { Some(id.0) } else { None });
        }
        let is_missing =
            |input: &usize| analysis.find_rows(&[to_column_leaf(*input)]).get(row) == Some(&true);
        let column =
            columns.get_name(binding, inputs.into_iter().find(is_missing).unwrap_or_default());
        DesignError::MissingInRecursion {
            place: columns.table.place(row),
            column: column.to_owned(),
        }
    })
}

/// The sorted rows of the table that come before the first position that the likelihood counts.
pub fn list_conditioned_rows(series: &SeriesBinding, order: &SeriesOrder) -> Vec<usize> {
    let count = if series.is_simulated { 0 } else { series.depths.conditioned_count };
    let mut rows: Vec<usize> =
        order.iter_series().flat_map(|it| it.take(count)).map(|it| order.get_row(it)).collect();
    rows.sort_unstable();
    rows
}

/// Valid and varied values that stand for observations that are not drawn yet.
pub fn create_placeholder_observations(model: &CheckedModel, row_count: usize) -> Vec<f64> {
    /// More levels than this are not treated as a factor.
    const MAX_MEMBERS: usize = 32;
    let members =
        model.distribution.variables.first().and_then(|x| x.domain.list_members(MAX_MEMBERS));
    let create = |row: usize| {
        let fraction = ((row % 1024).pow(2) as f64 * std::f64::consts::SQRT_2).fract();
        match &members {
            Some(members) => {
                members[if row < members.len() {
                    row
                } else {
                    (fraction * members.len() as f64) as usize
                }]
            }
            None => 0.25 + 0.5 * fraction,
        }
    };
    (0..row_count).map(create).collect()
}
