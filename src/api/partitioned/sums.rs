//! One partition's term of each sum.

use serde::Serialize;

use crate::design::dataset::Dataset;
use crate::error::{Error, FitError, UsageError};
use crate::fit::Analysis;
use crate::fit::fitter::Fitter;
use crate::fit::partitioned::protocol::{Quantity, Reply, Setup, pack_symmetric};
use crate::fit::restrictions::Restrictions;
use crate::inference::covariance::{
    sum_cluster_products, sum_weighted_products, visit_cluster_scores,
};
use crate::inference::random_effects::estimate_random_effects;
use crate::likelihood::{InformationKind, SummationMode};
use crate::optimize::{DerivativeOrder, FunctionEvaluation};

/// The most rows that one partition offers to the pilot sample at once.
const MAX_OFFERED_ROWS: usize = 64;
/// A standardised column that is aliased on the pilot sample is below this there.
const ALIAS_TOLERANCE: f64 = 1e-6;

pub fn compute_quantity(
    analysis: &Analysis,
    setup: &Setup,
    rule: usize,
    point: &[f64],
    quantity: &Quantity,
) -> Result<Vec<u8>, Error> {
    let (frame, normalized) = (&analysis.frame, analysis.compiled.normalize(setup.mass));
    let compiled = normalized.as_ref().unwrap_or(analysis.compiled);
    let model = compiled.model();
    let mut data = Dataset::with_layout(model, frame, &setup.schema.build_layout(model)?)?;
    if let Some(weights) = frame.get_weights(model).filter(|_| model.has_sampling_weights()) {
        // The dataset's weights have mean 1 in this partition, rather than in all.
        let scale = weights.values.iter().sum::<f64>() / frame.row_count as f64 / setup.mean_weight;
        let scaled = (0..data.row_count).map(|row| scale * data.get_weight(row)).collect();
        data = data.with_weights(Some(scaled));
    }

    let likelihood = compiled.likelihood.bind(&data, SummationMode::PerRow);
    if likelihood.describe_integration().map(|it| it.method) != setup.integration {
        let operation = "a partition whose groupings nest differently from the others'";
        return Err(
            UsageError::NotPartitionable { operation, requirement: "fewer partitions" }.into()
        );
    }
    likelihood.get_rule_selection().into_iter().for_each(|rules| rules.set_index(rule));
    let create_fitter = || {
        let fitter = Fitter::new(compiled, &data);
        fitter.likelihood.get_rule_selection().into_iter().for_each(|rules| rules.set_index(rule));
        fitter
    };
    let labels = frame.binding.cluster_input.and_then(|input| frame.get_categorical(input));
    let list_clusters = || {
        let codes = match labels {
            Some(labels) => likelihood.assign_clusters(labels.codes.clone()),
            None => data.series.as_ref().map(|series| series.list_codes()),
        };
        codes.ok_or(UsageError::SPANS_CLUSTERS)
    };
    let pack_information =
        |kind| pack_symmetric(&likelihood.compute_information(kind, point).to_dense());
    Ok(match *quantity {
        Quantity::Derivatives(order_index) => {
            use DerivativeOrder::*;
            let order = [Value, Gradient, Hessian][usize::from(order_index)];
            let mut output = FunctionEvaluation::zero(if order == Value { 0 } else { point.len() });
            let evaluated = match order <= likelihood.exact_order() {
                true => likelihood.evaluate(point, order, &mut output),
                false => create_fitter().with_problem(&Restrictions::default(), |problem| {
                    problem.evaluate(point, order, &mut output);
                    problem.check_error()
                }),
            };
            evaluated.map_err(|error| FitError::EvaluationFailed { reason: error.reason })?;
            let mut numbers = vec![output.value, output.roundoff_error];
            numbers.extend(&output.gradient);
            if order == Hessian {
                numbers.extend(pack_symmetric(&output.hessian.to_dense()));
            }
            let group_count =
                if output.value.is_finite() { 0 } else { model.row.constraints.len() };
            let slacks = (0..group_count)
                .map(|it| compiled.likelihood.evaluate_constraints(it, &data, point));
            encode(numbers, rank_negative_rows(analysis, slacks))
        }
        Quantity::ExpectedInformation => encode(pack_information(InformationKind::Expected), ()),
        Quantity::OuterProduct => encode(pack_information(InformationKind::OuterProduct), ()),
        Quantity::WeightedOuterProduct => {
            encode(pack_symmetric(&sum_weighted_products(&create_fitter(), point).to_dense()), ())
        }
        Quantity::ClusterScores => {
            let (levels, mut numbers, mut names) =
                (labels.map_or(&[][..], |it| &it.levels), Vec::new(), Vec::new());
            visit_cluster_scores(&*likelihood, point, &list_clusters()?, |codes, scores| {
                numbers.extend(scores.as_slice());
                names.extend(
                    codes.iter().map(|&code| frame.table().fold_label(&levels[code as usize])),
                );
            });
            encode(numbers, names)
        }
        Quantity::ClusterOuterProduct => {
            let (products, count) = sum_cluster_products(&*likelihood, point, &list_clusters()?);
            encode(pack_symmetric(&products), count)
        }
        Quantity::NonzeroRows(ref indices) => {
            let compute_slacks = |&index: &usize| {
                let get_slack = |row| {
                    let entry = data.compute_row_jacobian(row).into_iter().find(|it| it.1 == index);
                    ALIAS_TOLERANCE - entry.map_or(0.0, |it| it.2.abs())
                };
                (0..data.row_count).map(get_slack).collect()
            };
            encode(Vec::new(), rank_negative_rows(analysis, indices.iter().map(compute_slacks)))
        }
        Quantity::LevelEffects(ref steps) => {
            let mut effects = create_fitter().summarize_levels_with_steps(frame, point, steps);
            // A variable for each row has no level that a new row could share.
            let by_row = effects
                .iter_mut()
                .zip(&model.latents.groupings)
                .filter(|it| it.1.inputs.is_empty());
            by_row.for_each(|(effects, _)| effects.clear());
            encode(Vec::new(), effects)
        }
        Quantity::RandomEffects => {
            let effects = &model.latents.effects;
            encode(
                Vec::new(),
                estimate_random_effects(&create_fitter(), point, frame, None, effects),
            )
        }
    })
}

fn encode(numbers: Vec<f64>, details: impl Serialize) -> Vec<u8> {
    Reply { numbers, details }.encode()
}

/// The table's rows with the most negative values in each of `columns` that has one for each row.
fn rank_negative_rows(
    analysis: &Analysis,
    columns: impl Iterator<Item = Vec<f64>>,
) -> Vec<(f64, usize)> {
    let mut ranked = Vec::new();
    for values in columns.filter(|values| values.len() == analysis.frame.row_count) {
        let mut negative: Vec<(f64, usize)> =
            values.into_iter().zip(0..).filter(|it| it.0 < 0.0).collect();
        negative.sort_by(|a, b| a.0.total_cmp(&b.0));
        let first = negative.into_iter().take(MAX_OFFERED_ROWS);
        ranked.extend(
            first.map(|(value, row)| (value.max(f64::MIN), analysis.frame.get_source_row(row))),
        );
    }
    ranked
}
