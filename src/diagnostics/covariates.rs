//! The columns that a plot can put on its axis, group its rows by, or fix at a typical value.

use std::borrow::Cow;
use std::sync::Arc;

use super::empirical::EmpiricalDistribution;
use super::univariate::UnivariateFit;
use crate::data::{Column, Header, Kind, Labels, Request, Table};
use crate::design::binding::ColumnBinding;
use crate::design::inputs::find_column_inputs;
use crate::error::{Error, UsageError, format_name_list};
use crate::fit::{Analysis, PlotOptions};
use crate::model::InputSource;

/// More curves than this are not distinguishable in one panel.
const MAX_LEVELS: usize = 8;
/// A numeric column with more than `MAX_LEVELS` values is split into this many quantile ranges.
const RANGE_COUNT: usize = 3;

/// Typical values and ranges come from at most this many rows.
const SAMPLE_SIZE: usize = 20_000;

/// The columns of a fit's plots.
pub struct Covariates<'a> {
    options: &'a PlotOptions,
    header: &'a Header,
    /// The column's or formula's name for each of the model's inputs.
    input_names: Vec<&'a str>,
    /// In the model's order, with offsets last, and then those that only the options name.
    columns: Vec<Covariate<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Predictor,
    Offset,
    /// It sets the number of trials, which the plot divides out.
    Trials,
    /// Only the plot options name it.
    Unused,
}

/// A column of the table, on the fitted rows.
pub struct Covariate<'a> {
    pub name: &'a str,
    /// In the header.
    index: usize,
    role: Role,
    /// The table's row for each fitted row.
    source_rows: Arc<[usize]>,
    column: Cow<'a, Column<'a>>,
    /// Of a sample of the rows.
    pub distribution: EmpiricalDistribution,
}

/// The rows whose value of a covariate is in a closed range.
pub struct RowGroup {
    /// Such as `arm = b` or `age 31 to 45`.
    pub name: String,
    pub min: f64,
    pub max: f64,
    /// Where the group's curve is evaluated.
    pub typical_value: f64,
}

/// Appends the columns that `options` name and `requests` lacks.
pub fn add_plot_requests(
    mut requests: Vec<Request>,
    options: &PlotOptions,
    header: &Header,
) -> Result<Vec<Request>, Error> {
    for name in options.x.iter().chain(&options.by) {
        let index = header.find(name)?.ok_or_else(|| UsageError::UnknownPlotColumn {
            name: name.clone(),
            known: format_name_list(header.names()),
        })?;
        if requests.iter().all(|request| request.index != index) {
            requests.push(Request { index, kind: Kind::Either });
        }
    }
    Ok(requests)
}

impl<'a> Covariates<'a> {
    pub fn new(analysis: &'a Analysis, fit: &UnivariateFit) -> Result<Covariates<'a>, Error> {
        let (frame, options) = (&analysis.frame, &analysis.options.plot);
        let header = frame.table().header();
        let binding = fit.fitted.schema.bind(fit.model, header)?;
        let offsets = binding.regressions.iter().flat_map(|terms| terms.offsets.iter().copied());
        let offsets = find_source_columns(&binding, offsets.collect());
        let trials = find_source_columns(&binding, Vec::from_iter(fit.find_trials_input()));
        let requests = binding.list_requests();
        let used_count = requests.len();
        let requests = add_plot_requests(requests, options, header)?;
        let source_rows: Arc<[usize]> =
            (0..frame.row_count).map(|row| frame.get_source_row(row)).collect();
        let (sample, mut columns) = (fit.sample_rows(SAMPLE_SIZE), Vec::<Covariate>::new());
        for (order, request) in requests.into_iter().enumerate() {
            let role = match request.index {
                _ if order >= used_count => Role::Unused,
                index if trials.contains(&index) => Role::Trials,
                index if offsets.contains(&index) => Role::Offset,
                _ => Role::Predictor,
            };
            if columns.iter().all(|known| known.index != request.index) {
                columns.extend(Covariate::new(
                    frame.table(),
                    source_rows.clone(),
                    request,
                    role,
                    &sample,
                )?);
            }
        }
        columns.sort_by_key(|column| column.role);
        let input_names =
            (0..fit.model.scope.inputs.len()).map(|input| frame.get_input_name(input));
        Ok(Covariates { options, header, input_names: input_names.collect(), columns })
    }

    pub fn get_input_name(&self, input: usize) -> String {
        self.input_names[input].to_owned()
    }

    fn find(&self, name: &str) -> Option<&Covariate<'a>> {
        let index = self.header.find(name).ok()??;
        self.columns.iter().find(|column| column.index == index)
    }

    /// The model's columns that vary, apart from the number of trials.
    pub fn iter_predictors(&self) -> impl Iterator<Item = &Covariate<'a>> {
        let varies = |column: &Covariate| column.distribution.iter_weights().nth(1).is_some();
        self.columns.iter().filter(move |column| column.role <= Role::Offset && varies(column))
    }

    /// The requested column, or else the first numeric predictor, or else the first categorical one.
    /// Survival curves already show the effect of a categorical one.
    pub fn choose_axis(&self, has_survival_curves: bool) -> Option<&Covariate<'a>> {
        if let Some(name) = &self.options.x {
            return self.find(name);
        }
        let by = self.options.by.as_ref().and_then(|name| self.find(name)).map(|by| by.index);
        let rank =
            |column: &&Covariate| (Some(column.index) == by, column.role, column.is_categorical());
        let has_curves = |column: &Covariate| {
            has_survival_curves && column.is_categorical() && column.split_rows().is_some()
        };
        self.iter_predictors().filter(|column| !has_curves(column)).min_by_key(rank)
    }

    /// The requested column, or else the first categorical predictor other than `x`, with its groups.
    pub fn choose_grouping(
        &self,
        x: Option<&Covariate>,
    ) -> Result<Option<(&Covariate<'a>, Vec<RowGroup>)>, UsageError> {
        if let Some(by) = self.options.by.as_ref().and_then(|name| self.find(name)) {
            let groups = by.split_rows().ok_or(UsageError::InvalidOption {
                option: "the column that groups a plot",
                expected: "numeric, or a factor with at most 8 levels",
            })?;
            return Ok(Some((by, groups)));
        }
        let is_candidate = |column: &&Covariate| {
            column.is_categorical() && x.is_none_or(|x| x.index != column.index)
        };
        Ok(self.iter_predictors().filter(is_candidate).find_map(|by| Some((by, by.split_rows()?))))
    }

    /// A table with `row_count` rows and the `values` of each column. Columns keep their positions,
    /// since a name may be bound to a position.
    pub fn build_table(
        &self,
        row_count: usize,
        values: impl Fn(&Covariate) -> Vec<f64>,
    ) -> Result<Table<'static>, Error> {
        let mut table = Table::new();
        for index in 0..=self.columns.iter().map(|column| column.index).max().unwrap_or(0) {
            table = match self.columns.iter().find(|column| column.index == index) {
                Some(column) if let Column::Labels(labels) = &*column.column => {
                    let levels =
                        values(column).into_iter().map(|code| &labels.levels[code as usize]);
                    table.with_labels(column.name, levels)
                }
                Some(column) => table.with_numbers(column.name, values(column)),
                None => table.with_numbers(&format!("\0{index}"), vec![0.0; row_count]),
            }?;
        }
        Ok(table)
    }
}

/// The header indices of the columns that `inputs` are computed from.
fn find_source_columns(binding: &ColumnBinding, mut inputs: Vec<usize>) -> Vec<usize> {
    let mut columns = Vec::new();
    while let Some(input) = inputs.pop() {
        columns.extend(binding.input_requests[input].map(|request| request.index));
        if let InputSource::Formula(formula) = &binding.scope.inputs[input].source {
            inputs.extend(find_column_inputs(formula));
        }
    }
    columns
}

impl<'a> Covariate<'a> {
    /// `None` if the column has no value in the `sample` of the fitted rows.
    fn new(
        table: &'a Table,
        source_rows: Arc<[usize]>,
        request: Request,
        role: Role,
        sample: &[usize],
    ) -> Result<Option<Covariate<'a>>, Error> {
        let (name, column) =
            (&table.header().names()[request.index], table.get(request.index, request.kind)?);
        let values = sample.iter().map(|row| (get_value(&column, source_rows[*row]), 1.0));
        let distribution = EmpiricalDistribution::new(values);
        Ok(distribution.map(|distribution| Covariate {
            name,
            index: request.index,
            role,
            source_rows,
            column,
            distribution,
        }))
    }

    /// The number, or the level's code, in a fitted row. It is NaN if missing.
    pub fn get(&self, row: usize) -> f64 {
        get_value(&self.column, self.source_rows[row])
    }

    /// The distinct values, in order.
    pub fn list_values(&self) -> Vec<f64> {
        self.distribution.iter_weights().map(|(value, _)| value).collect()
    }

    /// A factor, or a number with at most two values, through which a curve would mean nothing.
    pub fn is_categorical(&self) -> bool {
        matches!(*self.column, Column::Labels(_))
            || self.distribution.iter_weights().nth(2).is_none()
    }

    /// The median of a number, or the most frequent category.
    pub fn find_typical_value(&self) -> f64 {
        let mode = self
            .distribution
            .iter_weights()
            .reduce(|mode, next| if next.1 > mode.1 { next } else { mode });
        mode.filter(|_| self.is_categorical())
            .map_or(self.distribution.quantile(0.5), |mode| mode.0)
    }

    pub fn format_value(&self, value: f64) -> String {
        /// Enough for a year, a dose or a postal code.
        const MAX_DIGITS: usize = 6;
        match &*self.column {
            Column::Labels(labels) => labels.levels[value as usize].clone(),
            Column::Numbers(_) => {
                let rounded: f64 = format!("{value:.*e}", MAX_DIGITS - 1).parse().unwrap_or(value);
                let is_positional = rounded == 0.0 || (1e-4..1e12).contains(&rounded.abs());
                if is_positional { rounded.to_string() } else { format!("{rounded:e}") }
            }
        }
    }

    /// A group for each value, or for each quantile range of a number with many values. `None` for
    /// a factor with more than `MAX_LEVELS` levels.
    pub fn split_rows(&self) -> Option<Vec<RowGroup>> {
        let create_group = |min: f64, max: f64, typical_value: f64| {
            let name = match min == max {
                true => format!("{} = {}", self.name, self.format_value(min)),
                false => format!(
                    "{} {} to {}",
                    self.name,
                    self.format_value(min),
                    self.format_value(max)
                ),
            };
            RowGroup { name, min, max, typical_value }
        };
        let values = self.list_values();
        if values.len() <= MAX_LEVELS {
            return Some(
                values.into_iter().map(|value| create_group(value, value, value)).collect(),
            );
        } else if self.is_categorical() {
            return None;
        }
        let find_range =
            |value: f64| (self.distribution.cdf(value.next_down()) * RANGE_COUNT as f64) as usize;
        let ranges = values.chunk_by(|a, b| find_range(*a) == find_range(*b)).map(|range| {
            let (min, max) = (range[0], range[range.len() - 1]);
            let middle =
                0.5 * (self.distribution.cdf(min.next_down()) + self.distribution.cdf(max));
            create_group(min, max, self.distribution.quantile(middle))
        });
        Some(ranges.collect())
    }
}

fn get_value(column: &Column, table_row: usize) -> f64 {
    match column {
        Column::Numbers(numbers) => numbers.values[table_row],
        Column::Labels(labels) if labels.codes[table_row] == Labels::MISSING => f64::NAN,
        Column::Labels(labels) => f64::from(labels.codes[table_row]),
    }
}
