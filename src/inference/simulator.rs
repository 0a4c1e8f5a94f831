//! Samples from any density by numerical inversion of its cdf.

use rand::RngExt;
use rayon::prelude::*;

use super::paths::PathSampler;
use super::replicate::{RandomStream, create_stream, sample_open_uniform};
use super::special_values::SpecialValues;
use crate::data::Numbers;
use crate::design::dataset::Dataset;
use crate::design::inputs::find_column_inputs;
use crate::error::{Error, FitError, UsageError};
use crate::fit::{LatentSampler, RowDensity};
use crate::likelihood::CompiledSampleTerms;
use crate::model::{Censoring, CheckedModel, Outcome};
use crate::quadrature::{InverseCdf, Sampler};
use crate::syntax::CensoringSide;

/// The number of draws that share a random stream, and so the unit of parallel work.
pub const BATCH_SIZE: usize = 8192;
/// The maximum number of rows whose distributions are cached between samples, at a few kilobytes
/// each.
const MAX_CACHED_ROWS: usize = 20_000;
/// The largest sample size of a study.
const MAX_EXPECTED_COUNT: f64 = 1e8;

pub struct Simulator<'a> {
    model: &'a CheckedModel,
    point: &'a [f64],
    /// Each variable's density, conditional on the preceding variables.
    densities: Vec<RowDensity>,
    special_values: Vec<Option<SpecialValues>>,
    /// The mean sample size, if the likelihood is extended.
    expected_count: Option<f64>,
    cache: DistributionCache,
    latent_sampler: Option<LatentSampler<'a>>,
    /// Present if each row depends on the earlier draws.
    path_sampler: Option<PathSampler>,
}

/// The cached distribution of the first variable.
enum DistributionCache {
    Shared(Sampler),
    ByRow(Vec<InverseCdf>),
    Empty,
}

impl<'a> Simulator<'a> {
    /// `is_repeated` enables the per-row cache, for many samples on the same rows.
    pub fn new(
        model: &'a CheckedModel,
        data: &Dataset,
        point: &'a [f64],
        is_repeated: bool,
    ) -> Result<Simulator<'a>, Error> {
        if !model.distribution.is_density {
            return Err(UsageError::Unavailable {
                operation: "simulation",
                requirement: "a `density`, not a `loglik` or `~` lines that depend on each other",
            }
            .into());
        }
        let distribution = model.observation_scheme.restrict_distribution(&model.distribution);
        let create_samplers = |index: usize| match distribution.outcomes.get(index) {
            Some(Outcome { applies, distribution, .. }) => (
                RowDensity::new(distribution, 0),
                SpecialValues::new(distribution, distribution.build_mass_at_infinity(), applies),
            ),
            None => {
                let infinite_mass =
                    model.observation_scheme.build_mass_at_infinity(&model.distribution);
                (
                    RowDensity::new(&distribution, index),
                    SpecialValues::new(&distribution, infinite_mass, &1.0.into()),
                )
            }
        };
        let (densities, special_values): (Vec<_>, Vec<_>) =
            (0..distribution.variables.len()).map(create_samplers).unzip();
        let build_row_distribution = |row: usize| {
            densities[0]
                .build_inverse_cdf(&data.evaluate_row(&densities[0].arguments, point, row))
                .ok_or(FitError::NotNormalizable)
        };
        let path_sampler = PathSampler::new(model, data, point)?;
        let first = match densities[0].depends_on_row {
            _ if path_sampler.is_some() => DistributionCache::Empty,
            false => DistributionCache::Shared(Sampler::new(build_row_distribution(0)?)),
            true if is_repeated
                && special_values[0].is_none()
                && model.sample_terms.expected_count.is_none()
                && !model.has_random_effects()
                && data.row_count <= MAX_CACHED_ROWS =>
            {
                DistributionCache::ByRow(
                    (0..data.row_count)
                        .into_par_iter()
                        .map(build_row_distribution)
                        .collect::<Result<_, _>>()?,
                )
            }
            true => DistributionCache::Empty,
        };
        Ok(Simulator {
            model,
            point,
            densities,
            special_values,
            expected_count: CompiledSampleTerms::new(model)
                .map(|terms| terms.compute_expected_count(model, data, point))
                .filter(|_| model.sample_terms.expected_count.is_some()),
            cache: first,
            path_sampler,
            latent_sampler: model.has_random_effects().then(|| LatentSampler::new(&model.latents)),
        })
    }

    /// A copy of `data` with new, uncensored values of the observed variables.
    pub fn draw_sample<'d>(
        &self,
        data: &'d Dataset,
        random: &mut RandomStream,
    ) -> Result<Dataset<'d>, FitError> {
        let mut drawn = match self.expected_count {
            Some(mean) => self.draw_into(0, data.repeat_rows(draw_count(mean, random)?), random)?,
            None => self.draw_sample_from(0, data, random)?,
        };
        for outcome in &self.model.distribution.outcomes {
            // A fit needs a valid number even on the rows that do not read it.
            let column = &mut drawn.columns[outcome.distribution.variables[0].input_index()];
            if let Some(Numbers { values, summary }) =
                column.take_if(|column| column.summary.missing > 0)
            {
                let placeholder = if summary.max.is_finite() { summary.max } else { 1.0 };
                *column = Some(Numbers::new(
                    values
                        .iter()
                        .map(|value| if value.is_nan() { placeholder } else { *value })
                        .collect::<Vec<_>>(),
                ));
            }
        }
        // The other inputs that the likelihood reads are the flags of `missing`.
        let flags = self
            .model
            .distribution
            .outcomes
            .iter()
            .map(|outcome| &outcome.is_recorded)
            .flat_map(find_column_inputs);
        for input in flags {
            drawn.columns[input].get_or_insert_with(|| Numbers::new(vec![0.0; drawn.row_count]));
        }
        Ok(drawn)
    }

    /// The same, as the rows from `first_row` of a longer sample. It is a multiple of [`BATCH_SIZE`].
    pub fn draw_sample_from<'d>(
        &self,
        first_row: usize,
        data: &'d Dataset,
        random: &mut RandomStream,
    ) -> Result<Dataset<'d>, FitError> {
        match &self.path_sampler {
            Some(sampler) => sampler.draw_sample(data, random),
            None => self.draw_into(first_row, data.select_rows(None), random),
        }
    }

    fn draw_into<'d>(
        &self,
        first_row: usize,
        mut drawn: Dataset<'d>,
        random: &mut RandomStream,
    ) -> Result<Dataset<'d>, FitError> {
        let row_count = drawn.row_count;
        if let Some(sampler) = &self.latent_sampler {
            // A level's draw depends only on its code, so it is the same in every batch.
            let (seed, latents): (u64, _) = (random.random(), &self.model.latents);
            let is_ungrouped: Vec<bool> = drawn.groupings.iter().map(Option::is_none).collect();
            sampler.fill_columns(&mut drawn, self.point, |variable, code| {
                let is_by_row = is_ungrouped[latents.variables[variable].grouping];
                let key = (code + if is_by_row { first_row } else { 0 }) * latents.variables.len()
                    + variable;
                sample_open_uniform(&mut create_stream(seed, key as u64))
            })?;
        }
        for (index, (x, density)) in
            self.model.distribution.variables.iter().zip(&self.densities).enumerate()
        {
            let cache = if index == 0 { &self.cache } else { &DistributionCache::Empty };
            let arguments = if matches!(cache, DistributionCache::Empty) {
                drawn.evaluate_rows(&density.arguments, self.point)
            } else {
                Vec::new()
            };
            let (seed, mut values) = (random.random(), vec![0.0; row_count]);
            let batch = if arguments.is_empty() { BATCH_SIZE } else { BATCH_SIZE / 64 };
            let fill = |(batch_index, values): (usize, &mut [f64])| {
                let (mut random, mut last) =
                    (create_stream(seed, (first_row / batch + batch_index) as u64), None);
                for (row, value) in (batch_index * batch..).zip(values) {
                    let p = sample_open_uniform(&mut random);
                    *value = match cache {
                        DistributionCache::Shared(sampler) => sampler.draw(p),
                        DistributionCache::ByRow(distributions) => distributions[row].quantile(p),
                        DistributionCache::Empty => {
                            density.compute_quantile(&arguments, row, p, &mut last)
                        }
                    };
                    *value = x.domain.decode_coordinate(*value);
                }
            };
            if row_count > batch {
                values.par_chunks_mut(batch).enumerate().for_each(fill)
            } else {
                fill((0, &mut values))
            }
            let replace_draws = |special: &SpecialValues| {
                special.replace_draws(&mut values, &drawn, self.point, (seed, first_row))
            };
            let absent_count = self.special_values[index].as_ref().map_or(0, replace_draws);
            let values = Numbers::new(values);
            if values.summary.missing > absent_count {
                return Err(FitError::NotNormalizable);
            }
            drawn.columns[x.input_index()] = Some(values);
        }
        Ok(drawn)
    }

    /// A sample with the censoring pattern of `data`, for a parametric bootstrap. A censored row
    /// keeps its threshold; an exact row gets that of a random censored row with a later threshold,
    /// if any.
    pub fn draw_censored_sample<'d>(
        &self,
        data: &'d Dataset,
        random: &mut RandomStream,
    ) -> Result<Dataset<'d>, FitError> {
        if self.model.observation_scheme.censoring.is_empty() {
            return self.draw_sample(data, random);
        }
        let mut drawn = self.draw_sample_from(0, data, random)?;
        let input = self.model.distribution.variables[0].input_index();
        let (recorded, mut is_censored) = (data.get_column(input), vec![false; data.row_count]);
        for censoring in &self.model.observation_scheme.censoring {
            let Censoring::OneSided { side, applies } = censoring else { continue };
            let sign = if matches!(side, CensoringSide::AtMost | CensoringSide::Below) {
                -1.0
            } else {
                1.0
            };
            let (indicators, mut values) =
                (data.get_leaf_values(applies), drawn.get_column(input).to_vec());
            let mut thresholds: Vec<f64> = (0..data.row_count)
                .filter(|&row| indicators[row] != 0.0)
                .map(|row| sign * recorded[row])
                .collect();
            thresholds.sort_by(f64::total_cmp);
            let censor = |row: usize| {
                let later = &thresholds
                    [thresholds.partition_point(|threshold| *threshold < sign * recorded[row])..];
                let threshold = if indicators[row] != 0.0 {
                    Some(sign * recorded[row])
                } else {
                    (!later.is_empty()).then(|| later[random.random_range(..later.len())])
                };
                let is_beyond = |at: &f64| {
                    sign * values[row] > *at
                        || sign * values[row] == *at
                            && matches!(side, CensoringSide::AtMost | CensoringSide::AtLeast)
                };
                let censored_at = threshold.filter(is_beyond).filter(|_| !is_censored[row]);
                (values[row], is_censored[row]) = (
                    censored_at.map_or(values[row], |at| sign * at),
                    is_censored[row] || censored_at.is_some(),
                );
                f64::from(censored_at.is_some())
            };
            drawn.columns[find_column_inputs(applies)[0]] =
                Some(Numbers::new((0..data.row_count).map(censor).collect::<Vec<_>>()));
            drawn.columns[input] = Some(Numbers::new(values));
        }
        Ok(drawn)
    }
}

/// A positive Poisson count with this `mean`, as the number of arrivals of a unit-rate process.
pub fn draw_count(mean: f64, random: &mut RandomStream) -> Result<usize, FitError> {
    if !(0.0..=MAX_EXPECTED_COUNT).contains(&mean) {
        return Err(FitError::NotNormalizable);
    }
    let arrivals = std::iter::successors(Some(0.0), |time: &f64| {
        Some(time - sample_open_uniform(random).ln())
    });
    Ok(arrivals.skip(1).take_while(|time| *time <= mean).count().max(1))
}

/// Expands frequency weights into repeated rows, for a parametric bootstrap.
pub fn expand_weights<'d>(
    model: &CheckedModel,
    data: &'d Dataset,
) -> Result<Dataset<'d>, UsageError> {
    let unavailable = |requirement| {
        Err(UsageError::Unavailable { operation: "a parametric bootstrap", requirement })
    };
    if model
        .observation_scheme
        .censoring
        .iter()
        .any(|censoring| matches!(censoring, Censoring::Interval { .. }))
    {
        return unavailable("the inspection times, which interval-censored data do not record");
    }
    let Some(weights) = &data.weights else { return Ok(data.select_rows(None)) };
    if data.series.is_some() && model.observation_scheme.weights.is_none() {
        // The weights only mark the rows that a recursion passes through.
        return Ok(data.select_rows(None));
    } else if data.series.is_some() {
        return unavailable("series without weights");
    } else if weights.iter().any(|weight| weight.fract() != 0.0) || data.total_weight > 1e7 {
        return unavailable("integer weights that sum to at most 10,000,000");
    }
    let rows = data.list_weighted_rows();
    Ok(data.select_rows(Some(&rows)).with_weights(None))
}
