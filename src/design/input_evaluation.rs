//! Reads or computes each input of a model on all the rows of a table.

use std::borrow::Cow;

use super::binding::ColumnBinding;
use super::input_columns::InputColumns;
use super::inputs::find_column_inputs;
use super::missing::flag_missing;
use super::series::{
    SeriesOrder, compute_series_column, create_placeholder_observations, sort_into_series,
};
use super::text_comparison::compare_labels;
use crate::data::{Column, Labels, Numbers, Table};
use crate::error::{DesignError, Error};
use crate::expr::{Expr, Leaf};
use crate::model::{CheckedModel, InputSource, PendingTerm, SeriesFunction};
use crate::syntax::Relation;

/// Also returns the order of the rows, if the model has series. `binding` records what new rows need.
pub fn evaluate_inputs<'a>(
    model: &CheckedModel,
    binding: &mut ColumnBinding,
    table: &'a Table<'a>,
) -> Result<(InputColumns<'a>, Option<SeriesOrder>), Error> {
    let values = vec![None; binding.scope.inputs.len()];
    let mut columns = InputColumns { table, row_count: table.rows(), values };
    let (mut deferred, mut placeholders) = (Vec::new(), Vec::new());
    for input in binding.evaluation_order.clone() {
        let source = &binding.scope.inputs[input].source;
        let operands = source.get_formula().map(find_column_inputs).unwrap_or_default();
        match source {
            InputSource::Recursive(_) => {}
            InputSource::Series(_) => deferred.push(input),
            _ if operands.iter().any(|operand| deferred.contains(operand)) => deferred.push(input),
            InputSource::Column if binding.input_requests[input].is_none() => {
                let values = Numbers::new(create_placeholder_observations(model, table.rows()));
                columns.values[input] = Some(Cow::Owned(Column::Numbers(values)));
                placeholders.push(input);
            }
            _ => columns.values[input] = Some(compute_input(&columns, binding, input)?),
        }
    }
    let Some(series) = binding.series.clone() else { return Ok((columns, None)) };
    let order = sort_into_series(model, binding, &columns)?;
    for input in deferred {
        let definition = &binding.scope.inputs[input];
        let InputSource::Series(function) = &definition.source else {
            columns.values[input] = Some(compute_input(&columns, binding, input)?);
            continue;
        };
        let values = match binding.names.summaries.get(&definition.name) {
            Some(&fitted) => Numbers::new(vec![fitted; table.rows()]),
            None => compute_series_column(function, input, (&series, &order), &columns),
        };
        // With one series, new rows must use the summary of the fitted ones.
        let is_shared = model.series.by.is_empty() && binding.group_input.is_none();
        if is_shared
            && !matches!(function, SeriesFunction::Lag(_))
            && values.summary.min.is_finite()
        {
            binding.names.summaries.insert(definition.name.clone(), values.summary.min);
        }
        columns.values[input] = Some(Cow::Owned(Column::Numbers(values)));
    }
    placeholders.into_iter().for_each(|input| columns.values[input] = None);
    Ok((columns, Some(order)))
}

/// Fits the summaries and bases of the regression terms to the retained rows in `columns`, and
/// computes the inputs that use them.
pub fn fit_term_constants(
    columns: &mut InputColumns,
    binding: &mut ColumnBinding,
    get_source_row: impl Fn(usize) -> usize,
) -> Result<(), Error> {
    let mut results: Vec<Expr> = Vec::new();
    let fill = |formula: &Expr, results: &[Expr]| {
        formula.substitute(|leaf| {
            if let Leaf::Aggregate(id) = leaf { results.get(id.0).cloned() } else { None }
        })
    };
    for PendingTerm { function, argument, span } in
        std::mem::take(&mut binding.scope.term_fits.pending)
    {
        let argument = fill(&argument, &results);
        let (is_missing, column) =
            (columns.build_missing_predicate(&argument), columns.evaluate_formula(&argument));
        let rows = (0..columns.row_count).filter(|&row| !is_missing(row));
        if let Some(row) = rows.clone().find(|&row| !column.values[row].is_finite()) {
            let (place, value) =
                (columns.table.place(get_source_row(row)), column.values[row].to_string());
            let (column, fault) = (span.as_str().to_owned(), "is not a finite number".to_owned());
            return Err(DesignError::InvalidValue { place, column, value, fault }.into());
        }
        let constants = function.fit_constants(rows.map(|row| column.values[row]).collect());
        let constants =
            constants.ok_or_else(|| DesignError::TooFewDistinctValues { span: span.clone() })?;
        results.extend(function.build_columns(&constants, &argument));
        binding.names.term_constants.insert(span.as_str().to_owned(), constants);
    }
    for input in binding.evaluation_order.clone().into_iter().filter(|_| !results.is_empty()) {
        if let InputSource::Formula(formula) | InputSource::CategoricalFormula(formula) =
            &mut binding.scope.inputs[input].source
            && has_pending_terms(formula)
        {
            *formula = fill(formula, &results);
            columns.values[input] = Some(compute_input(columns, binding, input)?);
        }
    }
    Ok(())
}

fn has_pending_terms(formula: &Expr) -> bool {
    formula.collect_leaves().iter().any(|leaf| matches!(leaf, Leaf::Aggregate(_)))
}

fn compute_input<'a>(
    columns: &InputColumns<'a>,
    binding: &mut ColumnBinding,
    input: usize,
) -> Result<Cow<'a, Column<'a>>, Error> {
    let source = binding.scope.inputs[input].source.clone();
    let (table, request) = (columns.table, binding.input_requests[input]);
    let indicators = match (&source, request) {
        (InputSource::EqualsLevel(text), Some(request)) => {
            Some(compare_labels(table, request, binding, input, text)?)
        }
        (InputSource::ComparesDate(relation, text), Some(request)) => {
            let holds = |days: f64| match relation {
                Relation::Less => days < 0.0,
                Relation::LessEqual => days <= 0.0,
                Relation::Greater => days > 0.0,
                _ => days >= 0.0,
            };
            let differences = table.subtract_date(request.index, text)?.into_iter();
            Some(
                differences
                    .map(|days| if days.is_nan() { days } else { holds(days).into() })
                    .collect(),
            )
        }
        _ => None,
    };
    if let Some(indicators) = indicators {
        return Ok(Cow::Owned(Column::Numbers(Numbers::new(indicators))));
    }
    let read = request.map(|request| table.get(request.index, request.kind)).transpose()?;
    if let Some(column) = &read
        && let Some(recoded) = binding.recode_levels(input, column, table)?
    {
        return Ok(Cow::Owned(recoded));
    }
    Ok(Cow::Owned(match (&source, read) {
        (_, None) if source.get_formula().is_some_and(has_pending_terms) => {
            Column::Numbers(Numbers::new(vec![0.0; columns.row_count]))
        }
        (InputSource::IsMissing, Some(column)) => {
            let mut flags = flag_missing(&column, false);
            flags.resize(columns.row_count, 0.0);
            Column::Numbers(Numbers::new(flags))
        }
        (_, Some(Cow::Borrowed(Column::Numbers(numbers)))) => Column::Numbers(Numbers {
            values: Cow::Borrowed(&numbers.values),
            summary: numbers.summary,
        }),
        (_, Some(column)) => return Ok(column),
        (InputSource::CategoricalFormula(formula), _) => {
            Column::Labels(Labels::from_numbers(&columns.evaluate_formula(formula).values))
        }
        (InputSource::IntervalBound(formula, open), _) => {
            let missing = columns.build_missing_predicate(formula);
            let bound_value =
                |(row, value): (usize, &f64)| if missing(row) { *open } else { *value };
            Column::Numbers(Numbers::new(
                columns
                    .evaluate_formula(formula)
                    .values
                    .iter()
                    .enumerate()
                    .map(bound_value)
                    .collect::<Vec<_>>(),
            ))
        }
        (InputSource::Formula(formula), _) => Column::Numbers(columns.evaluate_formula(formula)),
        _ => Column::Numbers(Numbers::new(Vec::new())),
    }))
}
