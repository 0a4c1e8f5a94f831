//! One-step predictions of a latent series that has no exact filter, by the bootstrap particle filter
//! (Gordon, Salmond and Smith, 1993) with systematic resampling.

use std::ops::Range;

use rayon::prelude::*;

use super::draws::{DeviateDesign, Summary, SummaryLayout};
use super::table_values::append_columns;
use crate::design::dataset::Dataset;
use crate::design::series::SeriesIndex;
use crate::error::UsageError;
use crate::fit::{Columns, FittedModel};
use crate::inference::paths::{PathState, Stepper};
use crate::inference::replicate::{RandomStream, create_stream, sample_open_uniform};
use crate::kernel::check_cancellation;
use crate::math::phi_inverse;

/// The number of particles is in this range, and in all they take about `PARTICLE_STEP_BUDGET` steps.
const PARTICLE_COUNT_RANGE: Range<usize> = 500..5_000;
const PARTICLE_STEP_BUDGET: usize = 5_000_000;
const MIN_PARTICLES_PER_TASK: usize = 128;

struct ParticleFilter<'a> {
    stepper: Stepper,
    index: &'a SeriesIndex,
    layout: SummaryLayout<'a>,
    particle_count: usize,
}

impl FittedModel {
    /// Appends the columns of the rows that are not conditioned on to `result`.
    pub(super) fn append_particle_predictions(
        &self,
        (data, index): (&Dataset, &SeriesIndex),
        quantiles: &[f64],
        seed: u64,
        result: &mut Columns,
    ) -> Result<(), UsageError> {
        let model = self.compiled.model();
        let particle_count = (PARTICLE_STEP_BUDGET / data.row_count)
            .clamp(PARTICLE_COUNT_RANGE.start, PARTICLE_COUNT_RANGE.end);
        let filter = ParticleFilter {
            stepper: Stepper::new(model, data, &self.point)?,
            layout: SummaryLayout::new(model, quantiles),
            particle_count: particle_count.next_multiple_of(2),
            index,
        };
        let run = |series: usize| {
            filter.filter_series(index.get_rows(series), &mut create_stream(seed, series as u64))
        };
        let (summaries, residuals): (Vec<Summary>, Vec<f64>) =
            (0..index.series_count()).into_par_iter().flat_map_iter(run).unzip();
        result.columns.extend(filter.layout.build_columns(&summaries));
        if model.distribution.variables.len() == 1 {
            append_columns(result, "residual", [("", residuals)]);
        }
        Ok(())
    }
}

impl ParticleFilter<'_> {
    /// Each row's summary and quantile residual.
    fn filter_series(&self, rows: Range<usize>, random: &mut RandomStream) -> Vec<(Summary, f64)> {
        let (stepper, mut design) = (&self.stepper, DeviateDesign::new(self.particle_count));
        let (mut states, mut results) =
            (vec![stepper.create_state(); self.particle_count], Vec::new());
        for (position, row) in rows.enumerate() {
            check_cancellation();
            design.shuffle_columns(stepper.deviate_count(), random);
            let advance = |(particle, state): (usize, &mut PathState)| {
                stepper.load_row(state, position, row, row);
                stepper.draw_row(state, |column| design.get_deviate(particle, column));
                let draws: Vec<f64> = stepper.iter_observations(state).collect();
                stepper.restore_observations(state, row, f64::NAN);
                let log_weight = stepper.compute_log_density(state);
                stepper.finish_row(state);
                (draws, log_weight)
            };
            let particles = states.par_iter_mut().enumerate().with_min_len(MIN_PARTICLES_PER_TASK);
            let (draws, log_weights): (Vec<Vec<f64>>, Vec<f64>) = particles.map(advance).unzip();
            let mut residual = f64::NAN;
            if self.index.is_observed(row) {
                let observed = stepper.iter_observations(&states[0]).next().unwrap_or(f64::NAN);
                let count_draws = |is_counted: fn(&f64, &f64) -> bool| {
                    draws.iter().filter(|it| is_counted(&it[0], &observed)).count() as f64
                };
                let rank = count_draws(f64::lt)
                    + sample_open_uniform(random) * (count_draws(f64::eq) + 1.0);
                residual = phi_inverse(rank / (draws.len() + 1) as f64);
                states = resample_states(states, &log_weights, sample_open_uniform(random));
            }
            if position >= self.index.depths.conditioned_count {
                results.push((self.layout.summarize_paths(&draws), residual));
            }
        }
        results
    }
}

/// Keeps `states` if none has a positive weight. `offset` is uniform between 0 and 1.
fn resample_states(states: Vec<PathState>, log_weights: &[f64], offset: f64) -> Vec<PathState> {
    let largest = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if !largest.is_finite() {
        return states;
    }
    let accumulate = |total: &mut f64, log: &f64| {
        *total += (log - largest).exp().max(0.0);
        Some(*total)
    };
    let cumulative: Vec<f64> = log_weights.iter().scan(0.0, accumulate).collect();
    let spacing = cumulative[states.len() - 1] / states.len() as f64;
    let choose = |index: usize| {
        let chosen = cumulative.partition_point(|total| *total < (index as f64 + offset) * spacing);
        states[chosen.min(states.len() - 1)].clone()
    };
    (0..states.len()).map(choose).collect()
}
