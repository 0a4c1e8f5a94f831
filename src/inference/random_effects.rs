//! The random variables of a fit at each level, and the warnings about their integral.

use crate::data::rank_labels;
use crate::design::frame::{ModelFrame, gather_rows};
use crate::expr::Expr;
use crate::fit::fitter::Fitter;
use crate::fit::partitioned::protocol::Quantity;
use crate::fit::{IntegrationMethod, RandomEffects, Warning};
use crate::likelihood::ConditionalMoments;
use crate::model::{CheckedModel, RandomEffect};

/// With fewer expected events than this at each level, the Laplace approximation is visibly biased.
const MIN_EVENTS_PER_LEVEL: f64 = 10.0;

/// The fitted data are the `rows` of `frame`.
pub fn estimate_random_effects(
    fitter: &Fitter,
    point: &[f64],
    frame: &ModelFrame,
    rows: Option<&[usize]>,
    effects: &[RandomEffect],
) -> Vec<RandomEffects> {
    if effects.is_empty() {
        return Vec::new();
    } else if let Some(remote) = &fitter.remote {
        let replies =
            remote.run_pass(Quantity::RandomEffects, fitter.likelihood.get_rule_index(), point);
        return merge_random_effects(replies.map(|reply| reply.details));
    }
    let effects: Vec<RandomEffect> =
        effects.iter().flat_map(|it| expand_states(fitter.model, it)).collect();
    let formulas: Vec<Expr> = effects.iter().map(|it| it.value.clone()).collect();
    let moments = fitter.likelihood.compute_conditional_moments(point, &formulas);
    let summarize = |(effect, moments): (&RandomEffect, ConditionalMoments)| {
        let grouping = &fitter.model.latents.groupings[effect.grouping];
        let (first_rows, levels) = fitter.list_levels(effect.grouping, frame, rows);
        let [estimates, sds] = [moments.means, moments.sds]
            .map(|values| first_rows.iter().map(|&row| values[row] + 0.0).collect());
        RandomEffects {
            name: effect.name.clone(),
            group: grouping.name.clone(),
            levels,
            estimates,
            sds,
        }
    };
    effects.iter().zip(moments).map(summarize).collect()
}

/// Concatenates the tables of partitions that share no level, in the order of the levels.
fn merge_random_effects(
    partitions: impl Iterator<Item = Vec<RandomEffects>>,
) -> Vec<RandomEffects> {
    let append = |mut merged: Vec<RandomEffects>, tables: Vec<RandomEffects>| {
        for (all, table) in merged.iter_mut().zip(tables) {
            all.levels.extend(table.levels);
            all.estimates.extend(table.estimates);
            all.sds.extend(table.sds);
        }
        merged
    };
    let mut merged =
        partitions.filter(|tables| !tables.is_empty()).reduce(append).unwrap_or_default();
    for table in &mut merged {
        let (ranks, mut order) =
            (rank_labels(&table.levels), Vec::from_iter(0..table.levels.len()));
        order.sort_by_key(|&index| ranks[index]);
        table.levels =
            order.iter().map(|&index| std::mem::take(&mut table.levels[index])).collect();
        (table.estimates, table.sds) =
            (gather_rows(&table.estimates, &order), gather_rows(&table.sds, &order));
    }
    merged
}

/// The indicator of each state of a discrete latent series, unless it is itself an indicator.
fn expand_states(model: &CheckedModel, effect: &RandomEffect) -> Vec<RandomEffect> {
    let mut variables = model.latents.variables.iter().filter(|_| model.series.has_latent_series());
    let variable = variables.find(|variable| variable.name == effect.name);
    let states = variable
        .and_then(|it| it.prior.distribution.variables[0].domain.list_members(u16::MAX.into()));
    let indicate = |state: f64| RandomEffect {
        name: format!("{}[{state}]", effect.name),
        value: effect.value.equals(state),
        grouping: effect.grouping,
    };
    match states.filter(|states| *states != [0.0, 1.0]) {
        Some(states) => states.into_iter().map(indicate).collect(),
        None => vec![effect.clone()],
    }
}

/// A warning if the Laplace approximation was not requested, and few counts inform some level.
pub(super) fn find_laplace_bias(fitter: &Fitter) -> Option<Warning> {
    let (model, data) = (fitter.model, fitter.data);
    let integration = fitter.likelihood.describe_integration()?;
    let is_default =
        integration.method == IntegrationMethod::Laplace && !data.integration.is_laplace;
    let counts = &data
        .get_observed_column(model)
        .filter(|_| is_default && model.distribution.is_discrete())?
        .values;
    let total: f64 =
        counts.iter().enumerate().map(|(row, count)| count * data.get_weight(row)).sum();
    // The data may be a pilot sample.
    let total = total * fitter.likelihood.sample_size() / data.total_weight;
    let (grouping, level_count) = integration.groupings.into_iter().max_by_key(|it| it.1)?;
    (total < MIN_EVENTS_PER_LEVEL * level_count as f64).then_some(Warning::LaplaceBias { grouping })
}
