//! What a fit learned about the random effects at each level, for predictions.

use serde::{Deserialize, Serialize};

use super::fitter::Fitter;
use super::partitioned::protocol::Quantity;
use super::position::Position;
use super::serde_fields::real;
use crate::design::frame::ModelFrame;
use crate::design::grouping::{compact_levels, find_first_rows, format_level};
use crate::expr::{Expr, upper_triangle_indices};
use crate::linalg::LowRankMatrix;
use crate::model::{LatentStructure, to_latent_leaf};

/// The step of a difference, in standard errors.
const SENSITIVITY_STEP: f64 = 1e-3;
/// The probabilities of a discrete variable with more values than this are not stored.
const MAX_STORED_VALUES: f64 = 64.0;

/// The conditional distribution of one grouping's variables. Each inner vector is indexed by level.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LevelEffects {
    pub levels: Vec<String>,
    /// For each formula of [`list_level_statistics`].
    #[serde(with = "real")]
    pub means: Vec<Vec<f64>>,
    /// For the upper triangle of the continuous variables.
    #[serde(with = "real")]
    pub covariances: Vec<Vec<f64>>,
    /// For each continuous variable and each entry of the standardised parameter vector, the
    /// derivative of its mean. It is empty for an estimate that has no standard error.
    #[serde(with = "real")]
    pub sensitivities: Vec<Vec<Vec<f64>>>,
}

/// A formula whose conditional mean is stored.
#[derive(Clone, Copy)]
pub enum LevelStatistic {
    /// A variable, by its index.
    Value(usize),
    /// Whether a discrete variable has a value.
    Indicator(usize, f64),
}

/// The continuous variables of a grouping, and then what describes its discrete ones. Also returns
/// the number of the former.
pub fn list_level_statistics(
    latents: &LatentStructure,
    grouping: usize,
) -> (Vec<LevelStatistic>, usize) {
    let variables =
        (0..latents.variables.len()).filter(|&it| latents.variables[it].grouping == grouping);
    let (discrete, continuous): (Vec<usize>, Vec<usize>) =
        variables.partition(|&it| latents.variables[it].prior.is_discrete());
    let describe =
        |index: usize| match latents.variables[index].prior.list_values(MAX_STORED_VALUES) {
            Some(values) => {
                values.into_iter().map(|value| LevelStatistic::Indicator(index, value)).collect()
            }
            None => vec![LevelStatistic::Value(index)],
        };
    (
        continuous
            .iter()
            .copied()
            .map(LevelStatistic::Value)
            .chain(discrete.into_iter().flat_map(describe))
            .collect(),
        continuous.len(),
    )
}

impl LevelStatistic {
    fn to_expr(self) -> Expr {
        match self {
            LevelStatistic::Value(index) => to_latent_leaf(index),
            LevelStatistic::Indicator(index, value) => to_latent_leaf(index).equals(value),
        }
    }
}

impl LevelEffects {
    /// Whether the sizes are those that a grouping of `latents` and a parameter vector imply.
    pub fn matches_model(
        &self,
        latents: &LatentStructure,
        grouping: usize,
        parameter_count: usize,
    ) -> bool {
        let (statistics, count) = list_level_statistics(latents, grouping);
        let sensitivities = self.sensitivities.iter().flatten().filter(|it| !it.is_empty());
        [self.means.len(), self.covariances.len(), self.sensitivities.len()]
            == [statistics.len(), count * (count + 1) / 2, count]
            && self.sensitivities.iter().all(|it| it.len() == parameter_count)
            && self
                .means
                .iter()
                .chain(&self.covariances)
                .chain(sensitivities)
                .all(|it| it.len() == self.levels.len())
    }

    pub fn clear(&mut self) {
        self.levels.clear();
        self.iter_columns().for_each(Vec::clear);
    }

    fn append(&mut self, mut other: LevelEffects) {
        self.levels.append(&mut other.levels);
        self.iter_columns()
            .zip(other.iter_columns())
            .for_each(|(column, more)| column.append(more));
    }

    fn iter_columns(&mut self) -> impl Iterator<Item = &mut Vec<f64>> {
        self.means
            .iter_mut()
            .chain(&mut self.covariances)
            .chain(self.sensitivities.iter_mut().flatten())
    }
}

impl Fitter<'_> {
    /// The first row and the label of each level of a grouping. The data are the `rows` of `frame`.
    pub fn list_levels(
        &self,
        grouping: usize,
        frame: &ModelFrame,
        rows: Option<&[usize]>,
    ) -> (Vec<usize>, Vec<String>) {
        let (codes, level_count) =
            compact_levels(self.data.groupings[grouping].as_deref(), self.data.row_count);
        let (first_rows, grouping) =
            (find_first_rows(&codes, level_count), &self.model.latents.groupings[grouping]);
        let labels = first_rows
            .iter()
            .map(|&row| {
                format_level(grouping, frame, rows.map_or(row, |rows| rows[row]))
                    .unwrap_or_default()
            })
            .collect();
        (first_rows, labels)
    }

    /// One for each grouping; empty for a model without random effects.
    pub fn summarize_levels(
        &self,
        frame: &ModelFrame,
        point: &[f64],
        positions: &[Position],
        covariance: Option<&LowRankMatrix>,
    ) -> Vec<LevelEffects> {
        if !self.model.has_random_effects() {
            return Vec::new();
        }
        let get_step = |index: usize| {
            let covariance = covariance.filter(|_| positions[index].is_regular());
            SENSITIVITY_STEP * covariance.map_or(0.0, |it| it.get(index, index).sqrt()).max(0.0)
        };
        let steps: Vec<f64> = (0..point.len()).map(get_step).collect();
        let Some(remote) = &self.remote else {
            return self.summarize_levels_with_steps(frame, point, &steps);
        };
        let replies =
            remote.run_pass(Quantity::LevelEffects(steps), self.likelihood.get_rule_index(), point);
        let append = |mut all: Vec<LevelEffects>, partition: Vec<LevelEffects>| {
            all.iter_mut().zip(partition).for_each(|(all, effects)| all.append(effects));
            all
        };
        replies
            .map(|reply| reply.details)
            .filter(|it: &Vec<_>| !it.is_empty())
            .reduce(append)
            .unwrap_or_default()
    }

    /// The sensitivities are differences over `steps`, where those are positive.
    pub fn summarize_levels_with_steps(
        &self,
        frame: &ModelFrame,
        point: &[f64],
        steps: &[f64],
    ) -> Vec<LevelEffects> {
        let latents = &self.model.latents;
        let groupings = 0..latents.groupings.len();
        let statistics: Vec<_> =
            groupings.clone().map(|grouping| list_level_statistics(latents, grouping)).collect();
        let (mut formulas, mut continuous) = (Vec::new(), Vec::new());
        for (statistics, count) in &statistics {
            let values: Vec<Expr> = statistics.iter().map(|it| it.to_expr()).collect();
            continuous.extend_from_slice(&values[..*count]);
            formulas.extend(
                values
                    .iter()
                    .cloned()
                    .chain(upper_triangle_indices(*count).map(|(i, j)| &values[i] + &values[j])),
            );
        }
        let (first_rows, labels): (Vec<_>, Vec<_>) =
            groupings.map(|grouping| self.list_levels(grouping, frame, None)).unzip();
        let mut moments = self.likelihood.compute_conditional_moments(point, &formulas).into_iter();
        let mut effects = Vec::new();
        for (((statistics, count), rows), levels) in statistics.iter().zip(&first_rows).zip(labels)
        {
            let gather = |values: &[f64]| Vec::from_iter(rows.iter().map(|&row| values[row]));
            let (means, sds): (Vec<_>, Vec<_>) = moments
                .by_ref()
                .take(statistics.len())
                .map(|it| (gather(&it.means), gather(&it.sds)))
                .unzip();
            // The variance of a sum gives the covariance of its terms.
            let covariances =
                upper_triangle_indices(*count).zip(moments.by_ref()).map(|((i, j), sum)| {
                    gather(&sum.sds)
                        .iter()
                        .enumerate()
                        .map(|(level, sd)| {
                            0.5 * (sd * sd - sds[i][level].powi(2) - sds[j][level].powi(2))
                        })
                        .collect()
                });
            effects.push(LevelEffects {
                levels,
                means,
                covariances: covariances.collect(),
                sensitivities: vec![vec![Vec::new(); point.len()]; *count],
            });
        }
        for (index, &step) in
            steps.iter().enumerate().filter(|it| *it.1 > 0.0 && !continuous.is_empty())
        {
            let mut shifted = point.to_vec();
            shifted[index] += step;
            let mut moments =
                self.likelihood.compute_conditional_moments(&shifted, &continuous).into_iter();
            for (LevelEffects { means, sensitivities, .. }, rows) in
                effects.iter_mut().zip(&first_rows)
            {
                for ((sensitivities, means), moved) in
                    sensitivities.iter_mut().zip(means).zip(&mut moments)
                {
                    sensitivities[index] = rows
                        .iter()
                        .zip(means)
                        .map(|(&row, mean)| (moved.means[row] - *mean) / step)
                        .collect();
                }
            }
        }
        effects
    }
}
