//! Predictions from a model with random effects: conditional for a fitted level, and averaged over
//! the effects for a new one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::design::dataset::Dataset;
use crate::design::frame::{ModelFrame, gather_rows};
use crate::design::grouping::format_level;
use crate::error::{Error, UsageError};
use crate::expr::{Expr, Leaf, upper_triangle_indices};
use crate::fit::level_effects::{LevelEffects, LevelStatistic, list_level_statistics};
use crate::fit::{Columns, CompiledModel, FittedModel, Position, Values};
use crate::model::{Grouping, LatentKnowledge, to_latent_leaf};

/// The rows that have a fitted level in the same groupings.
pub(super) struct RowGroup {
    /// Indices into the frame.
    pub rows: Vec<usize>,
    /// For each grouping, each row's index into the fitted levels, if they have one.
    pub levels: Vec<Option<Vec<u32>>>,
}

/// Makes `3` and `3.0` one level.
fn normalize_level(level: &str) -> String {
    let trim = |part: &str| match part.split_once('.') {
        Some((whole, fraction))
            if whole.parse::<i64>().is_ok() && fraction.bytes().all(|byte| byte == b'0') =>
        {
            whole.to_owned()
        }
        _ => part.to_owned(),
    };
    level.split(':').map(trim).collect::<Vec<_>>().join(":")
}

impl FittedModel {
    /// Only the fitted table, which `is_fitted` marks, has the levels of a variable drawn for each row.
    pub(super) fn group_rows(
        &self,
        frame: &ModelFrame,
        is_fitted: bool,
        is_marginal: bool,
    ) -> Vec<RowGroup> {
        let groupings = &self.compiled.model().latents.groupings;
        let find_levels = |(grouping, effects): (&Grouping, &LevelEffects)| -> Vec<Option<u32>> {
            let known = effects
                .levels
                .iter()
                .filter(|_| !is_marginal && (is_fitted || !grouping.inputs.is_empty()));
            let exact: HashMap<&str, u32> = known.clone().map(String::as_str).zip(0..).collect();
            let normalized = std::cell::LazyCell::new(|| {
                known.map(|level| normalize_level(level)).zip(0..).collect::<HashMap<String, u32>>()
            });
            let find = |level: String| {
                exact.get(&level[..]).or_else(|| normalized.get(&normalize_level(&level))).copied()
            };
            (0..frame.row_count)
                .map(|row| format_level(grouping, frame, row).and_then(find))
                .collect()
        };
        let levels: Vec<Vec<Option<u32>>> =
            groupings.iter().zip(self.level_effects.iter()).map(find_levels).collect();
        let mut groups = BTreeMap::<Vec<bool>, Vec<usize>>::new();
        (0..frame.row_count).for_each(|row| {
            groups.entry(levels.iter().map(|it| it[row].is_some()).collect()).or_default().push(row)
        });
        let build_group = |rows: Vec<usize>| RowGroup {
            levels: levels.iter().map(|it| rows.iter().map(|&row| it[row]).collect()).collect(),
            rows,
        };
        groups.into_values().map(build_group).collect()
    }

    /// The fit as a model of single rows, with the effects of `levels` at their conditional means and
    /// the others averaged out. Sets the latent columns and the level codes of `data` for it.
    pub(crate) fn condition_on_levels(
        &self,
        levels: &[Option<Vec<u32>>],
        data: &mut Dataset,
    ) -> Result<FittedModel, Error> {
        let latents = &self.compiled.model().latents;
        let mut knowledge = vec![LatentKnowledge::Prior; latents.variables.len()];
        data.latent_columns = vec![vec![0.0; data.row_count].into(); knowledge.len()];
        data.groupings =
            (0..latents.groupings.len()).map(|it| Some(levels.get(it)?.clone()?.into())).collect();
        for (grouping, (codes, effects)) in levels.iter().zip(self.level_effects.iter()).enumerate()
        {
            let Some(codes) = codes else { continue };
            for (statistic, means) in
                list_level_statistics(latents, grouping).0.into_iter().zip(&effects.means)
            {
                let column: Vec<f64> = codes.iter().map(|&code| means[code as usize]).collect();
                let mut add_column = |values: Vec<f64>| {
                    data.latent_columns.push(values.into());
                    to_latent_leaf(data.latent_columns.len() - 1)
                };
                match statistic {
                    LevelStatistic::Indicator(index, value) => match &mut knowledge[index] {
                        LatentKnowledge::Probabilities(terms) => {
                            terms.push((value.into(), add_column(column)))
                        }
                        other => {
                            *other = LatentKnowledge::Probabilities(vec![(
                                value.into(),
                                add_column(column),
                            )])
                        }
                    },
                    // The two integers around the conditional mean, with the probabilities that keep it.
                    LevelStatistic::Value(index)
                        if latents.variables[index].prior.is_discrete() =>
                    {
                        let [below, fraction] = [f64::floor, |mean: f64| mean - mean.floor()]
                            .map(|part| add_column(column.iter().copied().map(part).collect()));
                        knowledge[index] = LatentKnowledge::Probabilities(vec![
                            (&below + 1.0, fraction.clone()),
                            (below, 1.0 - fraction),
                        ]);
                    }
                    LevelStatistic::Value(index) => {
                        (knowledge[index], data.latent_columns[index]) =
                            (LatentKnowledge::Value, column.into())
                    }
                }
            }
        }
        // A variance on its bound is taken as known, so that predictions keep their intervals.
        let variance_leaves: Vec<Leaf> = latents
            .effects
            .iter()
            .map(|it| it.value.clone())
            .chain(latents.list_formulas())
            .flat_map(|it| it.collect_leaves())
            .collect();
        let fix_boundary = |formula: &Expr| {
            formula.substitute(|leaf| {
                let Leaf::Param(parameter) = leaf else { return None };
                let index = self.layout.get_first_index(parameter);
                (variance_leaves.contains(&leaf)
                    && self.fit.parameters[index].position == Position::Boundary)
                    .then(|| self.point[index].into())
            })
        };
        let unavailable = UsageError::Unavailable {
            operation: "an average over random effects",
            requirement: "at most six that do not enter through one sum",
        };
        let model = self
            .compiled
            .model()
            .map_formulas(fix_boundary)
            .average_latents(&knowledge)
            .ok_or(unavailable)?;
        Ok(FittedModel {
            compiled: Arc::new(CompiledModel::new(model)),
            conditioned_latents: latents.clone(),
            ..self.clone()
        })
    }

    /// The continuous variables that `data` has a fitted level for, grouping by grouping.
    pub(super) fn list_conditioned_variables(&self, data: &Dataset) -> Vec<Vec<usize>> {
        let latents = &self.conditioned_latents;
        let is_conditioned = |grouping: usize, index: usize| {
            latents.variables[index].grouping == grouping
                && !latents.variables[index].prior.is_discrete()
                && data.groupings.get(grouping).is_some_and(Option::is_some)
        };
        (0..latents.groupings.len())
            .map(|grouping| {
                (0..latents.variables.len()).filter(|&it| is_conditioned(grouping, it)).collect()
            })
            .collect()
    }

    /// The conditional variance of a function on one row, given its `gradient` in `variables`. Adds to
    /// `terms` its derivatives through the effects' dependence on the estimates. The covariance between
    /// groupings is left out.
    pub(super) fn add_effect_uncertainty(
        &self,
        data: &Dataset,
        row: usize,
        variables: &[Vec<usize>],
        mut gradient: &[Vec<f64>],
        terms: &mut Vec<(usize, f64)>,
    ) -> f64 {
        let mut variance: f64 = 0.0;
        for ((variables, effects), codes) in
            variables.iter().zip(self.level_effects.iter()).zip(&data.groupings)
        {
            let (Some(codes), Some(slopes)) = (codes, gradient.split_off(..variables.len())) else {
                continue;
            };
            let level = codes[row] as usize;
            for ((i, j), covariances) in
                upper_triangle_indices(slopes.len()).zip(&effects.covariances)
            {
                variance += slopes[i][row]
                    * slopes[j][row]
                    * covariances[level]
                    * if i == j { 1.0 } else { 2.0 };
            }
            for (slope, sensitivities) in slopes.iter().zip(&effects.sensitivities) {
                terms.extend(
                    sensitivities
                        .iter()
                        .enumerate()
                        .filter_map(|(index, it)| Some((index, slope[row] * it.get(level)?))),
                );
            }
        }
        variance.max(0.0)
    }
}

/// Joins the predictions for groups of rows, in the order of the rows.
pub(super) fn merge_predictions(groups: &[RowGroup], parts: Vec<Columns>) -> Columns {
    let rows: Vec<usize> = groups.iter().flat_map(|group| &group.rows).copied().collect();
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.sort_by_key(|&position| rows[position]);
    let append = |mut all: Columns, part: Columns| {
        for ((_, values), (_, more)) in all.columns.iter_mut().zip(part.columns) {
            match (values, more) {
                (Values::Numbers(values), Values::Numbers(more)) => values.extend(more),
                (Values::Labels(values), Values::Labels(more)) => values.codes.extend(more.codes),
                _ => {}
            }
        }
        all
    };
    let mut merged = parts.into_iter().reduce(append).unwrap_or_default();
    for (_, values) in &mut merged.columns {
        match values {
            Values::Numbers(values) => *values = gather_rows(values, &order),
            Values::Labels(labels) => labels.codes = gather_rows(&labels.codes, &order),
        }
    }
    merged
}
