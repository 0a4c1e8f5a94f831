//! Rows of a model frame, as the numeric columns and design matrices that programs read.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use smallvec::SmallVec;

use super::contrasts::{RowSelection, find_levels, select_values};
use super::frame::{ModelFrame, gather_rows};
use super::frame_rows::FrameRows;
use super::grouping::{IntegrationRequest, LevelCodes, compact_levels, encode_levels};
use super::inputs::find_column_inputs;
use super::matrix::DesignMatrix;
use super::parameter_layout::ParameterLayout;
use super::resolver::FormulaResolver;
use super::series::SeriesIndex;
use crate::data::Numbers;
use crate::error::DesignError;
use crate::expr::{ColumnId, Expr, Leaf, ParameterId, mul_strong_zero};
use crate::kernel::{Program, ScalarValues, map_chunks, reduce_chunks};
use crate::model::{Censoring, CheckedModel, MAX_PARAMETERS};

/// As long as the longest chunk of `map_chunks`.
static UNDEFINED_BLOCK: [f64; 8192] = [f64::NAN; 8192];

/// A large factor with more levels than this is an identifier of the rows.
const MAX_LEVELS_PER_ROW: f64 = 0.75;

#[derive(Clone)]
pub struct Dataset<'a> {
    pub row_count: usize,
    /// The number of observations: the sum of the weights.
    pub total_weight: f64,
    /// The `total_weight` of the whole sample, of which these rows may be a part.
    pub source_weight: f64,
    /// Indexed by the model's inputs.
    pub columns: Vec<Option<Numbers<'a>>>,
    pub weights: Option<Cow<'a, [f64]>>,
    pub(crate) designs: Vec<DesignMatrix<'a>>,
    /// Indexed by the groupings of the model's latent variables.
    pub groupings: Vec<LevelCodes<'a>>,
    /// A value of each latent variable on each row, to evaluate conditional formulas at. Without
    /// them, such a formula is NaN.
    pub latent_columns: Vec<Cow<'a, [f64]>>,
    pub integration: IntegrationRequest,
    /// Present if the rows form series. A selection of rows has none, so no recursion can run on it.
    pub series: Option<Arc<SeriesIndex>>,
    pub layout: Arc<ParameterLayout>,
    /// The rows that reports average over. A subsample or a resample keeps those of its source.
    pub frame_rows: Option<Arc<FrameRows<'a>>>,
}

impl<'a> Dataset<'a> {
    pub fn new(
        model: &CheckedModel,
        frame: &'a ModelFrame,
        rows: RowSelection,
    ) -> Result<Dataset<'a>, DesignError> {
        let regressions = &frame.binding.regressions;
        let levels = regressions.iter().map(|terms| (terms, find_levels(terms, frame, rows)));
        let mut layout = ParameterLayout::new(model, levels)?;
        let row_count = rows.map_or(frame.row_count, <[usize]>::len);
        if layout.len() > MAX_PARAMETERS.max((MAX_LEVELS_PER_ROW * row_count as f64) as usize)
            && let Some(largest) = model
                .regressions
                .iter()
                .max_by_key(|regression| layout.ranges[regression.parameter].len())
        {
            return Err(DesignError::TooManyCoefficients { span: largest.span.clone() });
        }
        let designs = (regressions.iter().zip(&mut layout.bases))
            .map(|(terms, basis)| DesignMatrix::fit_basis(terms, frame, rows, basis, &layout.names))
            .collect::<Result<_, _>>()?;
        Ok(Dataset::from_designs(model, frame, rows, designs, Arc::new(layout)))
    }

    /// All of a frame's rows, encoded for the parameter vector of an earlier fit.
    pub fn with_layout(
        model: &CheckedModel,
        frame: &'a ModelFrame,
        layout: &Arc<ParameterLayout>,
    ) -> Result<Dataset<'a>, DesignError> {
        let designs = (frame.binding.regressions.iter().zip(&layout.bases))
            .map(|(terms, basis)| DesignMatrix::with_basis(terms, frame, basis))
            .collect::<Result<_, _>>()?;
        Ok(Dataset::from_designs(model, frame, None, designs, layout.clone()))
    }

    /// Other rows of the same frame, for a model with no regression.
    pub fn select_frame_rows<'b>(
        &self,
        model: &CheckedModel,
        frame: &'b ModelFrame,
        rows: &[usize],
    ) -> Dataset<'b> {
        Dataset::from_designs(model, frame, Some(rows), Vec::new(), self.layout.clone())
    }

    /// Rows with no columns yet, for a model with no regression.
    pub fn without_columns(model: &CheckedModel, row_count: usize) -> Dataset<'static> {
        Dataset {
            row_count,
            total_weight: row_count as f64,
            source_weight: row_count as f64,
            columns: vec![None; model.scope.inputs.len()],
            weights: None,
            designs: Vec::new(),
            groupings: vec![None; model.latents.groupings.len()],
            latent_columns: Vec::new(),
            integration: IntegrationRequest::default(),
            series: None,
            layout: Arc::new(ParameterLayout::without_regressions(model)),
            frame_rows: None,
        }
    }

    fn from_designs(
        model: &CheckedModel,
        frame: &'a ModelFrame,
        rows: RowSelection,
        designs: Vec<DesignMatrix<'a>>,
        layout: Arc<ParameterLayout>,
    ) -> Dataset<'a> {
        let columns = (0..model.scope.inputs.len())
            .map(|input| Some(select_column_rows(frame.get_numeric(input)?, rows)))
            .collect();
        let count = rows.map_or(frame.row_count, <[usize]>::len);
        let series = frame.series.as_ref().and_then(|all| {
            rows.map_or(Some(all.clone()), |rows| all.select_rows(rows).map(Arc::new))
        });
        let observed_rows = series.as_ref().and_then(|series| series.list_observed_rows());
        let observed_rows = observed_rows
            .map(|observed| rows.map_or(observed.clone(), |rows| gather_rows(rows, &observed)));
        let dataset = Dataset {
            row_count: count,
            series,
            total_weight: 0.0,
            source_weight: 0.0,
            columns,
            weights: None,
            designs,
            groupings: model
                .latents
                .groupings
                .iter()
                .map(|it| encode_levels(it, frame, rows))
                .collect(),
            latent_columns: Vec::new(),
            integration: frame.binding.integration,
            layout,
            frame_rows: Some(Arc::new(FrameRows::new(frame, observed_rows.as_deref().or(rows)))),
        };
        let mut weights =
            frame.get_weights(model).map(|weights| select_values(&weights.values, rows));
        if let Some(weights) = weights.as_mut().filter(|_| model.has_sampling_weights()) {
            // Their scale is arbitrary, so they are normalised to mean 1.
            let mean = weights.iter().sum::<f64>() / weights.len() as f64;
            weights.to_mut().iter_mut().for_each(|weight| *weight /= mean);
        }
        if let Some(flags) =
            dataset.series.as_ref().and_then(|series| series.observed_flags.as_ref())
        {
            let mask = |(row, flag): (usize, &f64)| {
                mul_strong_zero(*flag, weights.as_ref().map_or(1.0, |it| it[row]))
            };
            weights = Some(flags.iter().enumerate().map(mask).collect());
        }
        dataset.with_weights(weights).into_whole_sample()
    }

    /// These rows as a sample of their own.
    pub fn into_whole_sample(self) -> Dataset<'a> {
        Dataset { source_weight: self.total_weight, ..self }
    }

    pub fn create_resolver<'r>(&'r self, model: &'r CheckedModel) -> FormulaResolver<'r> {
        match &self.frame_rows {
            Some(rows) => {
                let binding = rows.binding;
                FormulaResolver::new(
                    model,
                    &self.layout,
                    &binding.names.aliases,
                    &binding.scope.inputs,
                    &binding.regressions,
                )
            }
            None => FormulaResolver::new(
                model,
                &self.layout,
                &Default::default(),
                &model.scope.inputs,
                &[],
            ),
        }
    }

    pub fn with_weights(self, weights: Option<Cow<'a, [f64]>>) -> Dataset<'a> {
        Dataset {
            total_weight: weights
                .as_ref()
                .map_or(self.row_count as f64, |weights| weights.iter().sum()),
            weights,
            ..self
        }
    }

    /// Borrows all the rows, or copies a subset.
    pub fn select_rows(&self, rows: RowSelection) -> Dataset<'_> {
        let dataset = Dataset {
            row_count: rows.map_or(self.row_count, <[usize]>::len),
            total_weight: 0.0,
            source_weight: self.source_weight,
            columns: self
                .columns
                .iter()
                .map(|column| Some(select_column_rows(column.as_ref()?, rows)))
                .collect(),
            weights: None,
            designs: self.designs.iter().map(|design| design.select_rows(rows)).collect(),
            groupings: self
                .groupings
                .iter()
                .map(|codes| Some(select_values(codes.as_ref()?, rows)))
                .collect(),
            latent_columns: self.latent_columns.iter().map(|it| select_values(it, rows)).collect(),
            integration: self.integration,
            series: self.series.clone().filter(|_| rows.is_none()),
            layout: self.layout.clone(),
            frame_rows: self.frame_rows.clone(),
        };
        dataset.with_weights(self.weights.as_ref().map(|weights| select_values(weights, rows)))
    }

    /// The first rows of some series, given as each one's index and number of rows.
    pub fn select_series(&self, prefixes: &[(usize, usize)]) -> Dataset<'_> {
        let Some(series) = &self.series else { return self.select_rows(None) };
        let (rows, index) = series.select_prefixes(prefixes);
        Dataset { series: Some(Arc::new(index)), ..self.select_rows(Some(&rows)) }
    }

    /// Whether the rows form series whose observations are not drawn yet.
    pub fn is_simulated_series(&self) -> bool {
        let series = self.frame_rows.as_ref().and_then(|rows| rows.binding.series.as_ref());
        self.series.is_some() && series.is_some_and(|series| series.is_simulated)
    }

    /// [`Self::repeat_design`] for a model that may have series. The copies of those are new series
    /// if the model has `series by`, and otherwise continue the only one.
    pub fn repeat_series(&self, model: &CheckedModel, count: usize) -> Dataset<'_> {
        let mut repeated = self.repeat_design(count);
        let Some(series) = &self.series else { return repeated };
        let mut index = series.repeat_rows(count, model.series.by.is_empty());
        if model.series.is_sequential() {
            index.hide_conditioned_rows();
            repeated = repeated.with_weights(index.observed_flags.clone().map(Cow::Owned));
        }
        Dataset { series: Some(Arc::new(index)), ..repeated.into_whole_sample() }
    }

    /// The first `count` rows of the dataset repeated cyclically.
    pub fn repeat_rows(&self, count: usize) -> Dataset<'_> {
        if count == self.row_count
            || self.designs.is_empty() && self.columns.iter().all(Option::is_none)
        {
            return Dataset {
                row_count: count,
                total_weight: count as f64,
                source_weight: count as f64,
                series: None,
                ..self.select_rows(None)
            };
        }
        self.select_rows(Some(&(0..count).map(|row| row % self.row_count).collect::<Vec<_>>()))
            .into_whole_sample()
    }

    /// [`Self::repeat_rows`], with new levels in each copy.
    pub fn repeat_design(&self, count: usize) -> Dataset<'_> {
        let mut repeated = self.repeat_rows(count);
        for codes in repeated.groupings.iter_mut().flatten() {
            let (compact, level_count) = compact_levels(Some(codes), count);
            *codes = compact
                .iter()
                .enumerate()
                .map(|(row, code)| code + (row / self.row_count * level_count) as u32)
                .collect();
        }
        repeated
    }

    /// A deterministic stratified sample of about `count` rows. It keeps the column ranges of the
    /// full data, and therefore its support constraints.
    pub fn subsample(&self, count: usize) -> Dataset<'_> {
        if count >= self.row_count {
            return self.select_rows(None);
        }
        // Adjacent rows share a cache line, so a large sample takes runs of them.
        let run_length = if count > 8192 { 8 } else { 1 };
        let rows = draw_stratified_indices(self.row_count, count, run_length);
        let mut sample = self.select_rows(Some(&rows.collect::<Vec<_>>()));
        for (sampled, full) in
            sample.columns.iter_mut().flatten().zip(self.columns.iter().flatten())
        {
            sampled.summary = full.summary;
        }
        sample
    }

    /// Each row's index, as many times as its integer weight.
    pub fn list_weighted_rows(&self) -> Vec<usize> {
        (0..self.row_count)
            .flat_map(|row| std::iter::repeat_n(row, self.get_weight(row) as usize))
            .collect()
    }

    pub fn get_column(&self, input: usize) -> &[f64] {
        self.columns[input].as_ref().map_or(&[], |column| &column.values)
    }

    /// The column of the model's first observed variable.
    pub fn get_observed_column(&self, model: &CheckedModel) -> Option<&Numbers<'a>> {
        self.columns[model.distribution.variables.first()?.input_index()].as_ref()
    }

    pub fn get_weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// The values of an input, given its leaf.
    pub fn get_leaf_values(&self, leaf: &Expr) -> &[f64] {
        self.get_column(find_column_inputs(leaf)[0])
    }

    /// The number of observations with one kind of censoring.
    pub fn count_censored(&self, kind: &Censoring) -> f64 {
        let (first, second) = match kind {
            Censoring::OneSided { applies, .. } => (self.get_leaf_values(applies), None),
            Censoring::Interval { lower: after, upper: until } => {
                (self.get_leaf_values(after), Some(self.get_leaf_values(until)))
            }
        };
        let mut count = [0.0];
        reduce_chunks(self.row_count, 1.0, &mut count, |rows, count| {
            count[0] = rows
                .map(|row| {
                    self.get_weight(row)
                        * f64::from(first[row] != second.map_or(0.0, |upper| upper[row]))
                })
                .sum();
        });
        count[0]
    }

    /// The value of each of the model's declared parameters at `point`; NaN for a regressed one.
    pub fn extract_scalars(&self, point: &[f64]) -> SmallVec<f64, 8> {
        let mut scalars: SmallVec<f64, 8> =
            self.layout.ranges.iter().map(|range| point[range.start]).collect();
        self.designs.iter().for_each(|design| scalars[design.basis.parameter] = f64::NAN);
        scalars
    }

    /// Writes the linear predictors on a block of rows to `out`, one after another.
    pub(crate) fn compute_predictors(&self, point: &[f64], rows: Range<usize>, out: &mut Vec<f64>) {
        out.resize(self.designs.len() * rows.len(), 0.0);
        for (design, out) in self.designs.iter().zip(out.chunks_mut(rows.len())) {
            design.compute_predictor(point, rows.clone(), out);
        }
    }

    /// A leaf's values on a block of rows, given the output of `compute_predictors` for that block.
    pub(crate) fn get_leaf_block<'s>(
        &'s self,
        leaf: Leaf,
        rows: &Range<usize>,
        predictors: &'s [f64],
    ) -> &'s [f64] {
        match leaf {
            Leaf::Column(ColumnId(input)) => &self.get_column(input)[rows.clone()],
            Leaf::Recursive(id) => match self.columns.get(id.0) {
                Some(Some(column)) => &column.values[rows.clone()],
                _ => &UNDEFINED_BLOCK,
            },
            Leaf::LaggedLatent { .. } => &UNDEFINED_BLOCK,
            Leaf::Latent(id) => self
                .latent_columns
                .get(id.0)
                .map_or(&UNDEFINED_BLOCK, |column| &column[rows.clone()]),
            _ => {
                let matches_leaf = |design: &DesignMatrix| {
                    leaf == Leaf::Predictor(ParameterId(design.basis.parameter))
                };
                &predictors[self.designs.iter().position(matches_leaf).unwrap_or(0) * rows.len()..]
                    [..rows.len()]
            }
        }
    }

    /// The approximate time in nanoseconds to compute the linear predictors of one row.
    pub(crate) fn estimate_predictor_cost(&self) -> f64 {
        self.designs
            .iter()
            .map(|design| 0.5 * design.dense.len() as f64 + 1.5 * design.sparse.len() as f64)
            .sum()
    }

    /// A program's outputs on every row. `point` may be empty if it uses no parameter.
    pub fn evaluate_rows(&self, program: &Program, point: &[f64]) -> Vec<Vec<f64>> {
        let prepared = self.prepare_program(program, point);
        map_chunks(
            self.row_count,
            program.row_output_count(),
            1.0 + program.row_cost_ns() + self.estimate_predictor_cost(),
            |rows, out| {
                self.run_program(program, &prepared, point, rows, out);
            },
        )
    }

    /// A program's outputs on one row.
    pub fn evaluate_row(&self, program: &Program, point: &[f64], row: usize) -> Vec<f64> {
        let mut out = vec![0.0; program.row_output_count()];
        self.run_program(
            program,
            &self.prepare_program(program, point),
            point,
            row..row + 1,
            &mut out,
        );
        out
    }

    fn prepare_program(&self, program: &Program, point: &[f64]) -> ScalarValues {
        let mut prepared = ScalarValues::default();
        program.evaluate_scalars(
            &if point.is_empty() { SmallVec::new() } else { self.extract_scalars(point) },
            &[],
            &mut prepared,
        );
        prepared
    }

    fn run_program(
        &self,
        program: &Program,
        prepared: &ScalarValues,
        point: &[f64],
        rows: Range<usize>,
        out: &mut [f64],
    ) {
        let mut predictors = Vec::new();
        if !point.is_empty() {
            self.compute_predictors(point, rows.clone(), &mut predictors);
        }
        program.run(
            prepared,
            rows.len(),
            |leaf| self.get_leaf_block(leaf, &rows, &predictors),
            &mut [],
            out,
        );
    }

    /// The nonzero entries of one row's Jacobian: the declared parameter, the index in the
    /// parameter vector, and the derivative of that parameter's predictor.
    pub fn compute_row_jacobian(&self, row: usize) -> Vec<(usize, usize, f64)> {
        let mut entries = Vec::with_capacity(self.layout.ranges.len() + 8);
        for (parameter, range) in self.layout.ranges.iter().enumerate() {
            match self.designs.iter().find(|design| design.basis.parameter == parameter) {
                Some(design) => entries.extend(
                    design
                        .iter_row_entries(row)
                        .map(|(index, derivative)| (parameter, index, derivative)),
                ),
                None => entries.push((parameter, range.start, 1.0)),
            }
        }
        entries
    }
}

/// About `count` of the indices below `total`, as one run of `run_length` from each of equal strata.
pub fn draw_stratified_indices(
    total: usize,
    count: usize,
    run_length: usize,
) -> impl Iterator<Item = usize> {
    let (strata, mut random) =
        (count / run_length, Xoshiro256PlusPlus::seed_from_u64(count as u64));
    (0..strata).flat_map(move |stratum| {
        let (from, to) = (stratum * total / strata, (stratum + 1) * total / strata);
        let first = random.random_range(from..=to - run_length);
        first..first + run_length
    })
}

fn select_column_rows<'a>(column: &'a Numbers, rows: RowSelection) -> Numbers<'a> {
    match rows {
        Some(_) => Numbers::new(select_values(&column.values, rows)),
        None => Numbers { values: Cow::Borrowed(&column.values), summary: column.summary },
    }
}
