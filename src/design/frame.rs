//! The model frame: the rows that a fit uses, with every input evaluated and validated.

use std::borrow::Cow;
use std::sync::Arc;

use super::binding::ColumnBinding;
use super::input_columns::InputColumns;
use super::input_evaluation::{evaluate_inputs, fit_term_constants};
use super::inputs::{find_column_inputs, to_column_leaf};
use super::missing::{ReadAnalysis, fill_placeholders, flag_missing};
use super::series::{SeriesIndex, SeriesOrder, list_conditioned_rows, select_series_rows};

use crate::data::{Column, Labels, Numbers, Place, Table};
use crate::error::DesignError;
use crate::error::Error;
use crate::expr::{ColumnId, Expr, Interval, Leaf};
use crate::model::{Censoring, CheckedModel, InputSource};

pub struct ModelFrame<'a> {
    pub binding: ColumnBinding,
    pub row_count: usize,
    columns: InputColumns<'a>,
    /// Present if the rows form series, in whose order they then are.
    pub series: Option<Arc<SeriesIndex>>,
    /// The table's first rows of each series, which are conditioned on.
    pub conditioned_rows: Vec<usize>,
    /// For each input, the sorted rows on which a value that is missing but not read was replaced.
    placeholder_rows: Vec<Vec<usize>>,
    /// Each row's index in the table; `None` if all are retained.
    retained_rows: Option<Vec<usize>>,
    /// The table's rows that have a missing value.
    pub dropped_rows: Vec<usize>,
    pub filtered_count: usize,
    /// The group of each dropped row.
    pub dropped_groups: Vec<u32>,
}

impl<'a> ModelFrame<'a> {
    /// Rows outside the sorted list `allowed_rows` are treated as having a missing value.
    pub fn new(
        model: &CheckedModel,
        mut binding: ColumnBinding,
        table: &'a Table<'a>,
        allowed_rows: Option<&[usize]>,
    ) -> Result<ModelFrame<'a>, Error> {
        let (columns, order) = evaluate_inputs(model, &mut binding, table)?;
        let mut frame = ModelFrame {
            binding,
            series: None,
            conditioned_rows: Vec::new(),
            row_count: table.rows(),
            columns,
            placeholder_rows: Vec::new(),
            retained_rows: None,
            dropped_rows: Vec::new(),
            filtered_count: 0,
            dropped_groups: Vec::new(),
        };
        let is_partition = frame.binding.partition_flag_inputs.is_some();
        if !is_partition {
            frame.check_censoring_flags(model)?;
        }
        frame.retain_usable_rows(model, allowed_rows, order.as_ref())?;
        if frame.row_count == 0 && is_partition {
            return Ok(frame);
        } else if frame.row_count == 0 {
            let why = match (frame.dropped_rows.len(), frame.filtered_count) {
                (0, 0) if frame.conditioned_rows.is_empty() => String::new(),
                (0, 0) => ": no series is longer than the lags that have no `default`".into(),
                (dropped, 0) => {
                    format!(": all {dropped} lack a value that the model uses, or have no weight")
                }
                _ => ": none with all its values satisfies the row filter".into(),
            };
            return Err(
                DesignError::NoRows { origin: table.header().origin().to_owned(), why }.into()
            );
        }
        let source_rows = frame.retained_rows.as_deref();
        fit_term_constants(&mut frame.columns, &mut frame.binding, |row| {
            source_rows.map_or(row, |rows| rows[row])
        })?;
        frame.replace_unread_values(model);
        frame.validate_values(model)?;
        Ok(frame)
    }

    pub fn get_numeric(&self, input: usize) -> Option<&Numbers<'a>> {
        self.columns.get_numeric(input)
    }

    pub fn get_categorical(&self, input: usize) -> Option<&Labels> {
        self.columns.get_categorical(input)
    }

    /// The sorted rows of the table that are dropped or conditioned on.
    pub fn list_excluded_rows(&self) -> Vec<usize> {
        let mut rows = [&self.dropped_rows[..], &self.conditioned_rows].concat();
        rows.sort_unstable();
        rows
    }

    /// Whether a row is in the likelihood, and not only read by a recursion.
    pub fn is_observed(&self, row: usize) -> bool {
        self.series.as_ref().is_none_or(|series| series.is_observed(row))
    }

    /// A row's 0-based index in the table.
    pub fn get_source_row(&self, row: usize) -> usize {
        self.retained_rows.as_ref().map_or(row, |kept| kept[row])
    }

    pub fn locate_row(&self, row: usize) -> Place {
        self.table().place(self.get_source_row(row))
    }

    pub fn table(&self) -> &'a Table<'a> {
        self.columns.table
    }

    /// An input's column name in the file, or the text that defines it.
    pub fn get_input_name(&self, input: usize) -> &str {
        self.columns.get_name(&self.binding, input)
    }

    fn iter_censoring_indicators(
        &self,
        model: &CheckedModel,
    ) -> impl Iterator<Item = (usize, &Numbers<'a>)> {
        model.observation_scheme.censoring.iter().filter_map(|censoring| {
            let Censoring::OneSided { applies, .. } = censoring else { return None };
            let input = *find_column_inputs(applies).first()?;
            Some((input, self.get_numeric(input)?))
        })
    }

    /// Fails if observations have a blank censoring flag while the flagged ones are all censored or
    /// all exact. The blanks are then the other case, and dropping them would bias the fit.
    fn check_censoring_flags(&self, model: &CheckedModel) -> Result<(), DesignError> {
        let indicators: Vec<_> = self.iter_censoring_indicators(model).collect();
        let flags = indicators.iter().flat_map(|&(input, _)| {
            match &self.binding.scope.inputs[input].source {
                InputSource::Formula(formula) => find_column_inputs(formula),
                _ => vec![input],
            }
        });
        let flags: Vec<_> = flags
            .filter_map(|input| Some((input, self.get_numeric(input)?)))
            .filter(|(_, flag)| flag.summary.missing > 0)
            .collect();
        let observed =
            model.distribution.variables.first().and_then(|x| self.get_numeric(x.input_index()));
        let Some(observed) = observed.filter(|_| !flags.is_empty()) else { return Ok(()) };
        let find_blank = |row: usize| {
            flags.iter().find(|(_, flag)| flag.values[row].is_nan()).map(|&(input, _)| (row, input))
        };
        let rows = || (0..self.row_count).filter(|&row| !observed.values[row].is_nan());
        let mut is_censored = rows()
            .filter(|&row| find_blank(row).is_none())
            .map(|row| indicators.iter().any(|(_, indicator)| indicator.values[row] != 0.0));
        let first = is_censored.next();
        match rows().find_map(find_blank) {
            Some((row, input)) if is_censored.all(|other| Some(other) == first) => {
                Err(DesignError::BlankCensoringFlag {
                    place: self.locate_row(row),
                    column: self.get_input_name(input).to_owned(),
                })
            }
            _ => Ok(()),
        }
    }

    /// Whether NaN in an input is a missing value, and not the result of an invalid operation.
    fn can_be_missing(&self, input: usize) -> bool {
        let inputs = &self.binding.scope.inputs;
        let is_bound = |part: usize| matches!(inputs[part].source, InputSource::IntervalBound(..));
        inputs[input]
            .source
            .get_formula()
            .is_none_or(|formula| find_column_inputs(formula).into_iter().any(is_bound))
    }

    /// Replaces the missing and non-finite values of the rows that do not read them, so that later
    /// stages see only valid data.
    fn replace_unread_values(&mut self, model: &CheckedModel) {
        let finite_inputs = self.list_finite_inputs(model);
        let mut reads =
            ReadAnalysis::new(model, &self.binding, &self.columns.values, |input, column| {
                flag_missing(column, finite_inputs.contains(&input))
            });
        let mut is_unusable = reads.find_unusable_rows();
        is_unusable.iter_mut().enumerate().for_each(|(row, flag)| *flag &= self.is_observed(row));
        let mut find_placeholders = |input| -> Vec<usize> {
            let is_flagged = reads.find_rows(&[to_column_leaf(input)]);
            (0..is_flagged.len())
                .filter(|&row| is_flagged[row] && is_unusable.get(row) != Some(&true))
                .collect()
        };
        self.placeholder_rows =
            (0..self.columns.values.len()).map(&mut find_placeholders).collect();
        for (column, rows) in self.columns.values.iter_mut().zip(&self.placeholder_rows) {
            match column.as_mut().filter(|_| !rows.is_empty()).map(Cow::to_mut) {
                Some(Column::Numbers(numbers)) => {
                    let mut values = numbers.values.to_vec();
                    fill_placeholders(&mut values, rows, f64::is_finite, 1.0);
                    *numbers = Numbers::new(values);
                }
                Some(Column::Labels(labels)) => {
                    fill_placeholders(&mut labels.codes, rows, |code| code != Labels::MISSING, 0)
                }
                None => {}
            }
        }
    }

    pub fn get_placeholder_rows(&self, input: usize) -> &[usize] {
        &self.placeholder_rows[input]
    }

    /// Whether each row reads a placeholder in `formula`; empty if none does.
    pub fn find_undefined_rows(&self, model: &CheckedModel, formula: &Expr) -> Vec<bool> {
        let get_flags = |input: usize, _: &Column| {
            let rows = &self.placeholder_rows[input];
            let mut flags = vec![0.0; if rows.is_empty() { 0 } else { self.row_count }];
            rows.iter().for_each(|&row| flags[row] = 1.0);
            flags
        };
        ReadAnalysis::new(model, &self.binding, &self.columns.values, get_flags)
            .find_rows(std::slice::from_ref(formula))
    }

    fn retain_usable_rows(
        &mut self,
        model: &CheckedModel,
        allowed_rows: Option<&[usize]>,
        order: Option<&SeriesOrder>,
    ) -> Result<(), DesignError> {
        let series = self.binding.series.clone().filter(|series| series.has_dependent_rows);
        let series = series.as_ref().zip(order);
        self.conditioned_rows =
            series.map_or_else(Vec::new, |(series, order)| list_conditioned_rows(series, order));
        let mut retained = self.classify_rows(model, allowed_rows);
        let groups = self.binding.group_input.and_then(|by| self.get_categorical(by));
        self.dropped_groups =
            groups.map_or_else(Vec::new, |groups| gather_rows(&groups.codes, &self.dropped_rows));
        if let Some((series, order)) = series {
            if let Some(&row) = self.dropped_rows.first().filter(|_| series.is_simulated) {
                let is_missing = |input: &usize| {
                    self.columns
                        .get(*input)
                        .is_some_and(|it| flag_missing(it, false).get(row) == Some(&1.0))
                };
                let input = self.binding.evaluation_order.iter().copied().find(is_missing);
                let column = self.get_input_name(input.unwrap_or_default()).to_owned();
                return Err(DesignError::MissingInRecursion {
                    place: self.locate_row(row),
                    column,
                });
            }
            let selection = select_series_rows(
                model,
                (&self.binding, series, order),
                &self.columns,
                retained.as_deref(),
            )?;
            (retained, self.series) = (selection.rows, Some(Arc::new(selection.index)));
        }
        let Some(retained) = retained else { return Ok(()) };
        for column in self.columns.values.iter_mut().flatten() {
            *column = Cow::Owned(match &**column {
                Column::Numbers(source) => {
                    Column::Numbers(Numbers::new(gather_rows(&source.values, &retained)))
                }
                Column::Labels(source) => Column::Labels(Labels {
                    codes: gather_rows(&source.codes, &retained),
                    levels: source.levels.clone(),
                }),
            });
        }
        (self.row_count, self.columns.row_count) = (retained.len(), retained.len());
        self.retained_rows = Some(retained);
        Ok(())
    }

    /// Records the dropped and the filtered rows, and returns those in the likelihood unless all are.
    fn classify_rows(
        &mut self,
        model: &CheckedModel,
        allowed_rows: Option<&[usize]>,
    ) -> Option<Vec<usize>> {
        let mut reads =
            ReadAnalysis::new(model, &self.binding, &self.columns.values, |input, column| {
                if self.can_be_missing(input) { flag_missing(column, false) } else { Vec::new() }
            });
        let mut is_missing = reads.find_unusable_rows();
        let lacks_filter_input =
            reads.find_rows(&Vec::from_iter(self.binding.filter_input.map(to_column_leaf)));
        if let Some(allowed_rows) = allowed_rows.filter(|rows| rows.len() < self.row_count) {
            is_missing.resize(self.row_count, false);
            for (row, flag) in is_missing.iter_mut().enumerate() {
                *flag |= allowed_rows.binary_search(&row).is_err();
            }
        }
        let weights = self.get_weights(model).filter(|weights| weights.summary.min <= 0.0);
        let filter = self.binding.filter_input.and_then(|input| self.get_numeric(input));
        if is_missing.is_empty()
            && weights.is_none()
            && filter.is_none()
            && self.conditioned_rows.is_empty()
        {
            return None;
        }
        // A row that the filter evaluates and rejects counts as filtered, even if it has missing
        // values.
        let has_filter_inputs = |row| lacks_filter_input.get(row) != Some(&true);
        let (mut retained, mut dropped, mut filtered) = (Vec::new(), Vec::new(), 0);
        let (mut candidates, mut conditioned) =
            (self.conditioned_rows.iter().copied().peekable(), Vec::new());
        for row in 0..self.row_count {
            let is_conditioned = candidates.next_if_eq(&row).is_some();
            if has_filter_inputs(row) && filter.is_some_and(|filter| filter.values[row] == 0.0) {
                filtered += 1;
            } else if is_conditioned {
                conditioned.push(row);
            } else if is_missing.get(row) == Some(&true) {
                dropped.push(row);
            } else if weights.is_none_or(|weights| weights.values[row] != 0.0) {
                retained.push(row);
            }
        }
        (self.dropped_rows, self.conditioned_rows, self.filtered_count) =
            (dropped, conditioned, filtered);
        Some(retained)
    }

    pub fn get_weights(&self, model: &CheckedModel) -> Option<&Numbers<'a>> {
        self.get_numeric(find_column_inputs(model.observation_scheme.weights.as_ref()?)[0])
    }

    /// The inputs that must be finite where they are read.
    fn list_finite_inputs(&self, model: &CheckedModel) -> Vec<usize> {
        let weights = model.observation_scheme.weights.iter().flat_map(find_column_inputs);
        let terms = self.binding.regressions.iter().flat_map(|terms| terms.list_inputs());
        let observed = model.distribution.variables.iter().map(|x| x.input_index());
        observed
            .chain(find_column_inputs(&model.distribution.log_density))
            .chain(terms)
            .chain(weights)
            .collect()
    }

    fn validate_values(&self, model: &CheckedModel) -> Result<(), DesignError> {
        for input in self.list_finite_inputs(model) {
            let Some(Numbers { values, summary }) = self.get_numeric(input) else { continue };
            let may_be_nonfinite = summary.missing > 0 || !(summary.max - summary.min).is_finite();
            if let Some(row) = may_be_nonfinite
                .then(|| values.iter().position(|value| !value.is_finite()))
                .flatten()
            {
                return Err(self.build_invalid_value_error(input, row, "is not a finite number"));
            }
        }
        for input in model.observation_scheme.weights.iter().flat_map(find_column_inputs) {
            if let Some(row) = self
                .get_numeric(input)
                .filter(|column| column.summary.min < 0.0)
                .and_then(|column| column.values.iter().position(|w| *w < 0.0))
            {
                return Err(self.build_invalid_value_error(input, row, "is a negative weight"));
            }
        }
        let available = |predicate: &Expr| {
            find_column_inputs(predicate).iter().all(|&input| self.get_numeric(input).is_some())
        };
        for check in model.row.checks.iter().filter(|check| available(&check.predicate)) {
            // Interval arithmetic on the columns' ranges proves most checks without a pass over the
            // rows.
            let predicate = check.predicate.substitute(|leaf| {
                let Leaf::Column(ColumnId(input)) = leaf else { return None };
                let summary = self.get_numeric(input)?.summary;
                Some(Expr::leaf(
                    leaf,
                    Interval::new(summary.min, summary.max).with_integer(summary.whole),
                ))
            });
            if let Some(row) = (!predicate.is_constant(1.0))
                .then(|| {
                    self.columns
                        .evaluate_formula(&predicate)
                        .values
                        .iter()
                        .enumerate()
                        .position(|(row, predicate)| *predicate == 0.0 && self.is_observed(row))
                })
                .flatten()
            {
                let used = find_column_inputs(&check.predicate);
                let observed = model
                    .distribution
                    .variables
                    .iter()
                    .map(|x| x.input_index())
                    .find(|input| used.contains(input));
                let input = observed
                    .or(used.first().copied())
                    .or(self.binding.evaluation_order.first().copied())
                    .unwrap_or(0);
                return Err(self.build_invalid_value_error(input, row, &check.message));
            }
        }
        Ok(())
    }

    pub fn build_invalid_value_error(
        &self,
        input: usize,
        row: usize,
        problem: &str,
    ) -> DesignError {
        let value = self.get_numeric(input).map_or(f64::NAN, |numbers| numbers.values[row]);
        let value = if value == 0.0 || (1e-5..1e15).contains(&value.abs()) {
            format!("{value}")
        } else {
            format!("{value:e}")
        };
        DesignError::InvalidValue {
            place: self.locate_row(row),
            column: self.get_input_name(input).to_owned(),
            value,
            fault: problem.to_owned(),
        }
    }
}

pub fn gather_rows<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
    rows.iter().map(|&row| values[row]).collect()
}
