//! The distribution of the rows that follow each series, given its observations and the estimates.
//!
//! It is exact as long as the future values are normal and linear in their innovations. After that
//! it is estimated from paths whose innovations form an antithetic Latin hypercube.

use std::ops::Range;

use rayon::prelude::*;

use super::draws::{DeviateDesign, Summary, SummaryLayout};
use super::plan::PredictPlan;
use super::table_values::gather_values;
use crate::data::{Column, Table};
use crate::design::binding::ColumnBinding;
use crate::design::dataset::Dataset;
use crate::design::frame::ModelFrame;
use crate::error::{Error, UsageError};
use crate::fit::{Columns, FittedModel, Values};
use crate::inference::paths::{PathState, Stepper};
use crate::inference::replicate::create_stream;
use crate::kernel::check_cancellation;
use crate::likelihood::LatentState;
use crate::math::phi_inverse;

const MAX_HORIZON: usize = 10_000;
const DEFAULT_QUANTILES: [f64; 2] = [0.025, 0.975];
/// The number of paths of a series is in this range, and in all they have about `PATH_STEP_BUDGET` rows.
const PATH_COUNT_RANGE: Range<usize> = 2_000..40_000;
const PATH_STEP_BUDGET: usize = 20_000_000;
/// The size of the innovations with which linearity is tested, in standard deviations.
const PROBE_SIZE: f64 = 6.0;
const LINEARITY_TOLERANCE: f64 = 1e-8;

struct Forecaster<'a> {
    stepper: &'a Stepper,
    /// The rows of the series, future ones included.
    rows: Range<usize>,
    /// The first row after the last observation.
    first_future_row: usize,
    start: PathState,
    latent: Option<&'a LatentState>,
    layout: &'a SummaryLayout<'a>,
}

impl FittedModel {
    /// Forecasts `horizon` rows after the last observation of each series in `table`. The rows that
    /// follow it there supply the covariates.
    pub(super) fn forecast(
        &self,
        binding: ColumnBinding,
        table: &Table,
        horizon: usize,
        plan: &PredictPlan,
    ) -> Result<Columns, Error> {
        let refuse = |requirement| {
            Error::from(UsageError::Unavailable { operation: "a forecast", requirement })
        };
        let model = self.compiled.model();
        if !(1..=MAX_HORIZON).contains(&horizon) {
            return Err(UsageError::InvalidOption {
                option: "the number of rows ahead",
                expected: "from 1 to 10,000",
            }
            .into());
        } else if !plan.quantiles.iter().all(|p| *p > 0.0 && *p < 1.0) {
            return Err(UsageError::InvalidOption {
                option: "each quantile",
                expected: "between 0 and 1",
            }
            .into());
        } else if !plan.show.is_empty() || plan.marginal || model.has_random_effects() {
            return Err(refuse("the default columns, and a model without random effects by level"));
        }
        let binding = binding
            .with_future_rows()
            .ok_or_else(|| refuse("a model with a `lag` or a `series` statement"))?;
        let frame = ModelFrame::new(model, binding, table, None)?;
        let data = Dataset::with_layout(model, &frame, &self.layout)?;
        let index = data.series.as_deref().ok_or_else(|| refuse("whole series"))?;
        let stepper = Stepper::new(model, &data, &self.point)?;
        let find_end = |rows: Range<usize>| {
            rows.clone().rfind(|&row| stepper.has_observations(row)).map_or(rows.end, |row| row + 1)
        };
        let ends: Vec<usize> = index.iter_series().map(find_end).collect();
        let latents = match model.series.has_latent_series() {
            true => self
                .compiled
                .likelihood
                .bind_sequential(&data)
                .describe_states(&self.point, &Vec::from_iter(ends.iter().map(|end| end - 1))),
            false => Vec::new(),
        };

        let quantiles =
            if plan.quantiles.is_empty() { &DEFAULT_QUANTILES } else { &plan.quantiles[..] };
        let layout = SummaryLayout::new(model, quantiles);
        let path_count = (PATH_STEP_BUDGET / (horizon * ends.len()))
            .clamp(PATH_COUNT_RANGE.start, PATH_COUNT_RANGE.end);
        let forecast_series = |(series, &first_future_row): (usize, &usize)| {
            let rows = index.get_rows(series);
            let start = stepper.replay_rows(rows.start..first_future_row);
            let (latent, layout) = (latents.get(series), &layout);
            let forecaster =
                Forecaster { stepper: &stepper, rows, first_future_row, start, latent, layout };
            let mut summaries = forecaster.compute_normal_steps(horizon);
            if summaries.len() < horizon {
                let simulated = forecaster.simulate_steps(horizon, path_count.next_multiple_of(2));
                summaries.extend(simulated.into_iter().skip(summaries.len()));
            }
            summaries
        };
        let summaries: Vec<Summary> =
            ends.par_iter().enumerate().flat_map_iter(forecast_series).collect();
        if summaries.iter().flatten().any(|value| value.is_nan()) {
            return Err(refuse(
                "the last lags of each series, and then a row with the covariates and a blank observation for each step ahead",
            ));
        }

        let origins: Vec<usize> =
            ends.iter().flat_map(|end| std::iter::repeat_n(end - 1, horizon)).collect();
        let mut columns = Vec::new();
        for (input, labels) in
            model.series.by.iter().filter_map(|&it| Some((it, frame.get_categorical(it)?)))
        {
            columns.push((
                frame.get_input_name(input).to_owned(),
                gather_values(&Column::Labels(labels.clone()), &origins),
            ));
        }
        let mut kept = plan.copy_columns(
            table,
            &Vec::from_iter(origins.iter().map(|&row| frame.get_source_row(row))),
        )?;
        kept.retain(|(name, _)| columns.iter().all(|(known, _)| known != name));
        columns.extend(kept);
        columns.push((
            "ahead".to_owned(),
            Values::Numbers((0..origins.len()).map(|row| (row % horizon + 1) as f64).collect()),
        ));
        columns.extend(layout.build_columns(&summaries));
        Ok(Columns { columns, warnings: self.fit.warnings.clone(), notes: Vec::new() })
    }
}

impl Forecaster<'_> {
    /// The number of deviates that a step takes. The first one also draws the latent state.
    fn count_deviates(&self, step: usize) -> usize {
        self.stepper.deviate_count()
            + self.latent.filter(|_| step == 0).map_or(0, LatentState::deviate_count)
    }

    /// Advances `state`, and returns the observed variables.
    fn advance(&self, state: &mut PathState, step: usize, deviates: &[f64]) -> Vec<f64> {
        let (stepper, row) = (self.stepper, self.first_future_row + step);
        if let Some(latent) = self.latent.filter(|_| step == 0) {
            stepper.draw_latent_state(state, latent, &deviates[stepper.deviate_count()..]);
        }
        stepper.load_row(state, row - self.rows.start, row, self.rows.end - 1);
        stepper.draw_row(state, |index| deviates[index]);
        stepper.finish_row(state);
        stepper.iter_observations(state).collect()
    }

    /// The first steps, for which the response to each innovation predicts that to all of them.
    fn compute_normal_steps(&self, horizon: usize) -> Vec<Summary> {
        let (mut central, mut probes) = (self.start.clone(), [(); 3].map(|_| self.start.clone()));
        let (mut impulses, mut summaries) = (Vec::new(), Vec::new());
        // One probe is above the central path, one below it, and one oscillates.
        let get_probe_deviate = |probe: usize, index: usize| {
            let wave = (index as f64 + 1.0).powi(2).sin();
            PROBE_SIZE * [1.0 + 0.2 * wave, -1.0 + 0.2 * wave, wave][probe]
        };
        for step in (0..horizon).filter(|_| self.stepper.is_conditionally_normal()) {
            check_cancellation();
            let (first, count) = (impulses.len(), self.count_deviates(step));
            let list_deviates =
                |get: &dyn Fn(usize) -> f64| (first..first + count).map(get).collect::<Vec<_>>();
            impulses.resize(first + count, central.clone());
            let means = self.advance(&mut central, step, &vec![0.0; count]);
            let respond = |(impulse, state)| {
                self.advance(state, step, &list_deviates(&|index| f64::from(index == impulse)))
            };
            let responses: Vec<Vec<f64>> = impulses.iter_mut().enumerate().map(respond).collect();
            let iter_loadings = |variable: usize| {
                let mean = means[variable];
                responses.iter().map(move |response| response[variable] - mean)
            };
            let sds: Vec<f64> = (0..means.len())
                .map(|it| iter_loadings(it).map(|x| x * x).sum::<f64>().sqrt())
                .collect();
            for (probe, state) in probes.iter_mut().enumerate() {
                let actual = self.advance(
                    state,
                    step,
                    &list_deviates(&|index| get_probe_deviate(probe, index)),
                );
                let is_predicted = |variable: usize| {
                    let terms = iter_loadings(variable)
                        .enumerate()
                        .map(|(index, it)| it * get_probe_deviate(probe, index));
                    let error = means[variable] + terms.sum::<f64>() - actual[variable];
                    error.abs()
                        <= LINEARITY_TOLERANCE * (sds[variable] + 1e-3 * means[variable].abs())
                };
                if !(0..means.len()).all(is_predicted) {
                    return summaries;
                }
            }
            let summarize = |(&mean, sd): (&f64, f64)| {
                [mean, sd]
                    .into_iter()
                    .chain(self.layout.quantiles.iter().map(move |&p| mean + sd * phi_inverse(p)))
            };
            summaries.push(means.iter().zip(sds).flat_map(summarize).collect());
        }
        summaries
    }

    fn simulate_steps(&self, horizon: usize, path_count: usize) -> Vec<Summary> {
        let (mut design, mut random) = (DeviateDesign::new(path_count), create_stream(0, 0));
        let mut states = vec![self.start.clone(); path_count];
        let simulate_step = |step: usize| {
            check_cancellation();
            design.shuffle_columns(self.count_deviates(step), &mut random);
            let advance = |(path, state): (usize, &mut PathState)| {
                let deviates =
                    (0..self.count_deviates(step)).map(|column| design.get_deviate(path, column));
                self.advance(state, step, &deviates.collect::<Vec<_>>())
            };
            let paths: Vec<Vec<f64>> = states.par_iter_mut().enumerate().map(advance).collect();
            self.layout.summarize_paths(&paths)
        };
        (0..horizon).map(simulate_step).collect()
    }
}
