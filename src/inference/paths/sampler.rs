//! A copy of a dataset of series, with new observations and with the lags that follow from them.

use rand::RngExt;
use rayon::prelude::*;

use super::resolver::{has_lagged_observations, refuse};
use super::stepper::{Destination, PathState, Stepper};
use crate::data::Numbers;
use crate::design::dataset::Dataset;
use crate::design::series::{SeriesIndex, create_placeholder_observations};
use crate::error::{FitError, UsageError};
use crate::inference::replicate::{RandomStream, create_stream, sample_open_uniform};
use crate::kernel::check_cancellation;
use crate::math::phi_inverse;
use crate::model::CheckedModel;

/// Without observations to condition on, a series starts after this many discarded rows.
const BURN_IN_ROW_COUNT: usize = 1000;
/// The number of rows between two checks for a cancellation.
const CANCELLATION_INTERVAL: usize = 4096;

pub struct PathSampler {
    stepper: Stepper,
    /// The observation from which a burn-in starts; `None` if the data's first rows are used.
    start_value: Option<f64>,
}

impl PathSampler {
    /// `None` if the rows of `data` can be drawn independently.
    pub fn new(
        model: &CheckedModel,
        data: &Dataset,
        point: &[f64],
    ) -> Result<Option<Self>, UsageError> {
        if !model.series.is_sequential() && !has_lagged_observations(model, data, point) {
            return Ok(None);
        } else if !model.observation_scheme.censoring.is_empty() {
            return Err(refuse("a model without censoring"));
        }
        let start_value =
            data.is_simulated_series().then(|| create_placeholder_observations(model, 1)[0]);
        Ok(Some(PathSampler { stepper: Stepper::new(model, data, point)?, start_value }))
    }

    /// `data` are the rows that the sampler was created for.
    pub fn draw_sample<'d>(
        &self,
        data: &'d Dataset,
        random: &mut RandomStream,
    ) -> Result<Dataset<'d>, FitError> {
        let (seed, index): (u64, _) =
            (random.random(), data.series.as_ref().ok_or(FitError::NotNormalizable)?);
        let draw = |series: usize| {
            self.draw_series(index, series, &mut create_stream(seed, series as u64))
        };
        let parts: Vec<Vec<Vec<f64>>> =
            (0..index.series_count()).into_par_iter().map(draw).collect::<Result<_, _>>()?;

        let (mut drawn, mut terms) = (data.select_rows(None), vec![Vec::new(); data.designs.len()]);
        for (output, destination) in self.stepper.destinations.iter().enumerate() {
            let values: Vec<f64> = parts.iter().flat_map(|part| &part[output]).copied().collect();
            match *destination {
                Destination::Input(input) => drawn.columns[input] = Some(Numbers::new(values)),
                Destination::Coefficient { design, coefficient } => {
                    terms[design].push((coefficient, values))
                }
            }
        }
        let designs = drawn.designs.into_iter().zip(terms);
        let designs =
            designs.filter_map(|(design, columns)| design.replace_columns(columns, data.row_count));
        drawn.designs = designs.collect();
        Ok(drawn)
    }

    /// A column for each of the stepper's destinations.
    fn draw_series(
        &self,
        index: &SeriesIndex,
        series: usize,
        random: &mut RandomStream,
    ) -> Result<Vec<Vec<f64>>, FitError> {
        let (stepper, rows) = (&self.stepper, index.get_rows(series));
        let mut get_deviate = |_| phi_inverse(sample_open_uniform(random));
        let mut state = self.run_burn_in(index, rows.start, &mut get_deviate);
        let mut columns = vec![Vec::with_capacity(rows.len()); stepper.destinations.len()];
        let get_position =
            |row: usize| index.positions.as_ref().map_or(row - rows.start, |all| all[row]);
        for row in rows.clone() {
            if row % CANCELLATION_INTERVAL == 0 {
                check_cancellation();
            }
            if row > rows.start && get_position(row) != get_position(row - 1) + 1 {
                state = stepper.create_state();
            }
            stepper.load_row(&mut state, get_position(row), row, row);
            stepper.draw_row(&mut state, &mut get_deviate);
            let is_undefined = stepper.iter_observations(&state).any(|value| !value.is_finite());
            if is_undefined && index.is_observed(row) {
                return Err(FitError::UndefinedSeries { position: get_position(row) + 1 });
            }
            let is_given =
                self.start_value.is_none() && get_position(row) < index.depths.conditioned_count;
            if is_undefined || is_given {
                stepper.restore_observations(&mut state, row, f64::NAN);
            }
            for (column, value) in columns.iter_mut().zip(stepper.finish_row(&mut state)) {
                column.push(value);
            }
        }
        // A fit needs a valid number even on the rows that do not read it.
        for column in &mut columns {
            let placeholder = column.iter().copied().find(|value| value.is_finite()).unwrap_or(1.0);
            column
                .iter_mut()
                .filter(|value| !value.is_finite())
                .for_each(|value| *value = placeholder);
        }
        Ok(columns)
    }

    /// The state before a series, whose lags come from discarded rows with the covariates of `row`.
    fn run_burn_in(
        &self,
        index: &SeriesIndex,
        row: usize,
        mut get_deviate: impl FnMut(usize) -> f64,
    ) -> PathState {
        let (stepper, mut state) = (&self.stepper, self.stepper.create_state());
        let Some(start_value) = self.start_value.filter(|_| stepper.needs_burn_in) else {
            return state;
        };
        for position in 0..index.depths.conditioned_count + BURN_IN_ROW_COUNT {
            stepper.load_row(&mut state, position, row, row);
            stepper.draw_row(&mut state, &mut get_deviate);
            if position < index.depths.conditioned_count {
                stepper.restore_observations(&mut state, row, start_value);
            }
            stepper.finish_row(&mut state);
        }
        state
    }
}
