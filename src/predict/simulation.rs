//! Simulated data, at given parameter values.

use std::ops::Range;

use super::table_values::{convert_to_numbers, gather_values};
use crate::data::{ColumnType, Kind, Labels, Request, Table};
use crate::design::dataset::Dataset;
use crate::design::frame::ModelFrame;
use crate::design::inputs::{BindingMode, find_model_inputs};
use crate::design::series::has_series;
use crate::error::{DesignError, Error, UsageError};
use crate::fit::{Analysis, Columns, CompiledModel, FittedModel, Mass, Options, Values, Warning};
use crate::inference::replicate::create_stream;
use crate::inference::simulator::{BATCH_SIZE, Simulator, draw_count};
use crate::initialize::start_values::build_default_variables;
use crate::model::{InputSource, LevelOrigin};
use crate::optimize::{DecisionVariable, VariableKind};

/// Enough placeholder observations for every regression on their lags to have full rank.
const BLANK_ROW_COUNT: usize = 1024;
/// The density of a series is checked on a sample of this size.
const CHECKED_ROW_COUNT: usize = 200;
const MAX_SIMULATED_ROWS: usize = 1_000_000_000;
/// Enough rows that validating the model again for each batch takes a negligible share of the time.
const MIN_BATCH_ROWS: usize = 1 << 21;

/// Splits a simulation of `row_count` rows into ranges that can be drawn separately. Each is at least
/// as long as the table of `covariate_rows`, which is bound again for each.
pub fn split_into_batches(
    row_count: usize,
    covariate_rows: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let is_valid = (1..=MAX_SIMULATED_ROWS).contains(&row_count);
    let batch_rows = if is_valid {
        covariate_rows.max(MIN_BATCH_ROWS).next_multiple_of(BATCH_SIZE)
    } else {
        usize::MAX
    };
    (0..row_count.max(1))
        .step_by(batch_rows)
        .map(move |start| start..row_count.min(start + batch_rows))
}

impl CompiledModel {
    /// Draws the `rows` of a sample, by default one for each row of `covariates`.
    pub fn simulate(
        &self,
        at: &[impl AsRef<str>],
        rows: Option<Range<usize>>,
        covariates: Option<&Analysis>,
        options: &Options,
    ) -> Result<Columns, Error> {
        let design = self.build_simulation_design(covariates)?;
        let axes = self.build_axes(&design);
        let point = self.parse_point(&design, &axes, at, options)?;
        let mass = self.classify_design_point(&design, &axes, &point)?;
        let frame = covariates.map(|analysis| &analysis.frame);
        let rows = match self.likelihood.compute_expected_count(&design, &point) {
            Some(mean) if rows.is_none() && frame.is_none() => {
                Some(0..draw_count(mean, &mut create_stream(options.seed, 1))?)
            }
            _ => rows,
        };
        let mut result = self.draw_columns(&design, frame, &point, rows, options.seed)?;
        result.warnings.splice(..0, mass.to_warning());
        Ok(result)
    }

    /// [`Self::classify_point`] on a design, whose series have no observations yet.
    pub fn classify_design_point(
        &self,
        design: &Dataset,
        axes: &[DecisionVariable],
        point: &[f64],
    ) -> Result<Mass, Error> {
        if design.series.is_none() {
            return Ok(self.classify_point(design, axes, point)?);
        } else if design.series.as_ref().is_some_and(|series| series.observed_flags.is_some()) {
            let requirement = "every row of the covariates, without a row filter";
            return Err(
                UsageError::Unavailable { operation: "drawing a series", requirement }.into()
            );
        }
        let (model, mut random) = (self.model(), create_stream(0, 0));
        let rows = design.repeat_series(model, CHECKED_ROW_COUNT);
        let sample = Simulator::new(model, &rows, point, false)?.draw_sample(&rows, &mut random)?;
        Ok(self.classify_point(&sample, axes, point)?)
    }

    /// A table without covariates, if there are none and the model has series, which need a frame.
    pub fn create_blank_covariates(
        &self,
        covariates: Option<&Table>,
    ) -> Result<Option<Table<'static>>, Error> {
        let is_needed = covariates.is_none() && has_series(self.model());
        let create = || Table::new().with_numbers("(blank)", vec![0.0; BLANK_ROW_COUNT]);
        Ok(is_needed.then(create).transpose()?)
    }

    /// The rows of `covariates`, or one row with no columns if the model reads none.
    pub fn build_simulation_design<'d>(
        &self,
        covariates: Option<&'d Analysis>,
    ) -> Result<Dataset<'d>, Error> {
        let model = self.model();
        let reads_columns = !model.regressions.is_empty()
            || !find_model_inputs(model, BindingMode::Covariates).is_empty();
        match covariates {
            Some(analysis) => analysis.build_dataset(),
            None if let Some((name, set)) = model
                .scope
                .level_sets
                .iter()
                .find(|it| it.1.origin == LevelOrigin::Placeholder) =>
            {
                Err(DesignError::UnknownLevels { name: name.clone(), span: set.span.clone() }
                    .into())
            }
            None if reads_columns => Err(UsageError::MissingCovariates.into()),
            None => Ok(Dataset::without_columns(model, 1)),
        }
    }

    /// The domain of each parameter or coefficient, with scales that depend on no data.
    pub fn build_axes(&self, design: &Dataset) -> Vec<DecisionVariable> {
        let (declared, layout) = (build_default_variables(self.model()), &design.layout);
        let axis = |index| match layout.is_coefficient(index) {
            true => DecisionVariable::new_unbounded(VariableKind::Slope, 0.0, 1.0),
            false => declared[layout.get_declared_parameter(index).0].clone(),
        };
        layout.iter_indices().map(axis).collect()
    }

    /// Draws on the rows of `design`, repeated as needed, and copies the covariates from its `frame`.
    fn draw_columns(
        &self,
        design: &Dataset,
        frame: Option<&ModelFrame>,
        point: &[f64],
        rows: Option<Range<usize>>,
        seed: u64,
    ) -> Result<Columns, Error> {
        let rows = (rows.or(frame.map(|frame| 0..frame.row_count)))
            .filter(|rows| (1..=MAX_SIMULATED_ROWS).contains(&rows.end))
            .ok_or(UsageError::InvalidOption {
                option: "the number of rows",
                expected: "from 1 to 1,000,000,000",
            })?;
        let model = self.model();
        let data = if design.series.is_some() {
            design.repeat_series(model, rows.len())
        } else if frame.is_none() || rows.start == 0 {
            design.repeat_rows(rows.len())
        } else {
            design.select_rows(Some(
                &rows.clone().map(|row| row % design.row_count).collect::<Vec<_>>(),
            ))
        };
        let mut sample = Simulator::new(model, &data, point, false)?.draw_sample_from(
            rows.start,
            &data,
            &mut create_stream(seed, 0),
        )?;
        let covariates =
            frame.map(|frame| copy_covariates(frame, rows)).transpose()?.unwrap_or_default();
        let draws = model.distribution.variables.iter().map(|x| {
            let name = &model.scope.inputs[x.input_index()].name;
            let suffix =
                if covariates.iter().any(|(known, _)| known == name) { "_drawn" } else { "" };
            let values =
                sample.columns[x.input_index()].take().map(|column| column.values.into_owned());
            (
                format!("{name}{suffix}"),
                decode_levels(
                    &model.scope.inputs[x.input_index()].source,
                    values.unwrap_or_default(),
                ),
            )
        });
        let mut columns: Vec<_> = draws.collect();
        columns.extend(covariates);
        let is_censored = !model.observation_scheme.censoring.is_empty();
        let warnings = Vec::from_iter(is_censored.then_some(Warning::UncensoredDraws));
        Ok(Columns { columns, warnings, notes: Vec::new() })
    }
}

impl FittedModel {
    pub(crate) fn draw_at_estimates(
        &self,
        row_count: Option<usize>,
        covariates: Option<&Table>,
        seed: u64,
    ) -> Result<Columns, Error> {
        let (compiled, model) = (&self.compiled, self.compiled.model());
        let blank_table = self.compiled.create_blank_covariates(covariates)?;
        let row_count =
            row_count.or(blank_table.as_ref().map(|_| self.fit.sample.n.round() as usize));
        let Some(table) = covariates.or(blank_table.as_ref()) else {
            let (design, row_count) = (
                compiled.build_simulation_design(None)?,
                row_count.unwrap_or(self.fit.sample.n.round() as usize),
            );
            return compiled.draw_columns(&design, None, &self.point, Some(0..row_count), seed);
        };
        let mut binding = self.schema.bind_simulation(model, table.header());
        if covariates.is_none() && !binding.as_ref().is_ok_and(|it| it.list_requests().is_empty()) {
            binding = Err(UsageError::MissingCovariates.into());
        }
        let frame = ModelFrame::new(model, binding?, table, None)?;
        let design = Dataset::with_layout(model, &frame, &self.layout)?;
        compiled.draw_columns(
            &design,
            Some(&frame),
            &self.point,
            row_count.map(|count| 0..count),
            seed,
        )
    }
}

/// The levels that `values` index, if `source` is a level index, and otherwise `values`.
fn decode_levels(source: &InputSource, values: Vec<f64>) -> Values {
    let InputSource::LevelIndex(levels) = source else { return Values::Numbers(values) };
    let codes =
        values.iter().map(|index| (*index as u32).checked_sub(1).unwrap_or(Labels::MISSING));
    let labels = Labels { codes: codes.collect(), levels: levels.to_vec() };
    convert_to_numbers(&labels, &Vec::from_iter(0..values.len()))
        .map_or(Values::Labels(labels), Values::Numbers)
}

/// The table's columns that `frame` reads, at `rows` of its repeated rows. A date, or a column that is
/// also used as labels, is copied as labels, which read back as both.
fn copy_covariates(frame: &ModelFrame, rows: Range<usize>) -> Result<Vec<(String, Values)>, Error> {
    let rows: Vec<usize> = rows.map(|row| frame.get_source_row(row % frame.row_count)).collect();
    let (table, mut columns) = (frame.table(), Vec::<(String, Values)>::new());
    let requests = frame.binding.list_requests();
    for &request @ Request { index, kind } in &requests {
        let name = &table.header().names()[index];
        if columns.iter().all(|(known, _)| known != name) {
            let as_labels = requests.contains(&Request { index, kind: Kind::Labels })
                || table.get_column_type(request)? == ColumnType::Date;
            let column = table.get(index, if as_labels { Kind::Labels } else { kind })?;
            columns.push((name.clone(), gather_values(&column, &rows)));
        }
    }
    Ok(columns)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Model, Table};

    #[test]
    fn a_range_of_rows_is_part_of_the_whole_sample() {
        let model = Model::parse("given k\nparam p in (0, 1)\ny ~ bernoulli(p / k)").unwrap();
        let (table, options) = (
            Table::new().with_numbers("k", vec![1.0, 1.0, 1.0, 1.0, 3.0]).unwrap(),
            Options::default(),
        );
        let draw = |rows| {
            let columns = model
                .simulate_range(&["p = 0.9"], Some(rows), Some(&table), &options)
                .unwrap()
                .columns;
            let to_numbers = |(_, values)| {
                if let Values::Numbers(numbers) = values { numbers } else { Vec::new() }
            };
            columns.into_iter().map(to_numbers).collect::<Vec<_>>()
        };
        let (whole, part) = (draw(0..BATCH_SIZE + 300), draw(BATCH_SIZE..BATCH_SIZE + 300));
        assert!((0..2).all(|column| whole[column][BATCH_SIZE..] == part[column]));
        let batches: Vec<_> = split_into_batches(MIN_BATCH_ROWS + 1, 0).collect();
        assert_eq!(batches, [0..MIN_BATCH_ROWS, MIN_BATCH_ROWS..MIN_BATCH_ROWS + 1]);
    }
}
