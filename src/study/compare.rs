//! Ranks several models on the same rows.

use std::collections::BTreeSet;

use super::named_nesting::find_reference_by_name;
use super::nesting::RowModel;
use crate::data::{Numbers, Summary, Table};
use crate::design::frame::gather_rows;
use crate::design::inputs::BindingMode;
use crate::error::{Error, ErrorKind, FitError, UsageError};
use crate::fit::{
    Analysis, ComparePlan, Comparison, CompiledModel, Fit, FittedModel, Nested, Options, Ranked,
    Reference, Sample, Statistic, Warning,
};
use crate::inference::driver::FitContext;
use crate::inference::goodness_of_fit::CdfEvaluator;
use crate::inference::replicate::{map_with_progress, run_replicates};
use crate::inference::simulator::{Simulator, expand_weights};
use crate::inference::test_statistics::build_chi_square_test;
use crate::model::CheckedModel;

/// A likelihood ratio below minus this is beyond the optimiser's tolerance, so the fits contradict
/// the nesting.
const NEGATIVE_RATIO_TOLERANCE: f64 = 1e-4;

/// With `is_explicit`, the user named the models. Otherwise those that are incompatible with the
/// data are skipped.
pub fn compare(
    models: &[&CompiledModel],
    is_explicit: bool,
    table: &Table,
    plan: ComparePlan,
    options: &Options,
) -> Result<Comparison, Error> {
    if plan.nested && models.iter().any(|compiled| !compiled.model().sample_terms.is_empty()) {
        let (operation, requirement) = (
            "a test of nested models",
            "models without `extended` or `constraint`; state the hypothesis to `test` instead",
        );
        return Err(UsageError::Unavailable { operation, requirement }.into());
    }
    if plan.nested && (!is_explicit || models.len() != 2) {
        let (operation, requirement) = ("a test of nested models", "exactly two models");
        return Err(UsageError::Unavailable { operation, requirement }.into());
    }
    let mut failed = Vec::new();
    let analyses = bind_to_common_rows(models, table, options, &mut failed)?;
    if is_explicit {
        analyses.iter().try_for_each(|other| check_comparable(&analyses[0], other))?;
    } else {
        failed.clear();
    }
    let inner_options = options.without_progress();
    let results = map_with_progress(analyses.len(), options, |index| {
        analyses[index].with_fit(|context| {
            let ranked = context.rank(plan, &inner_options)?;
            let fitted = plan.nested.then(|| context.detach(&analyses[index], ranked.fit.clone()));
            Ok((ranked, fitted))
        })
    });
    let (mut ranked, mut pair, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for (analysis, result) in analyses.iter().zip(results) {
        match result {
            Ok((model, fitted)) => {
                ranked.push(model);
                pair.extend(fitted.map(|fitted| (analysis, fitted)));
            }
            Err(error) if error.kind() == ErrorKind::Usage && is_explicit => return Err(error),
            Err(Error::Fit(FitError::Infeasible)) if !is_explicit => {}
            Err(Error::Fit(FitError::AfterDroppedRows { cause, .. }))
                if !is_explicit && matches!(*cause, FitError::Infeasible) => {}
            Err(error) => failed.push((analysis.compiled.model().name.clone(), error)),
        }
    }
    check_restricted_means(&ranked)?;
    pair.sort_by_key(|(_, fitted)| fitted.fit.count_free_parameters());
    let nested = pair.as_array().map(|pair| test_nesting(pair, &mut warnings)).transpose()?;
    ranked.sort_by(|a, b| b.discrete.cmp(&a.discrete).then(a.fit.aic.total_cmp(&b.fit.aic)));
    ranked.chunk_by_mut(|a, b| a.discrete == b.discrete).for_each(assign_akaike_weights);
    if ranked.iter().any(|model| model.discrete != ranked[0].discrete) {
        warnings.push(Warning::MixedMeasures);
    }
    if plan.goodness_of_fit && ranked.iter().any(|model| model.p_values.is_none()) {
        warnings.push(Warning::GoodnessOfFitUnavailable);
    }
    if ranked.iter().any(|model| model.fit.warnings.contains(&Warning::PseudoLikelihood)) {
        warnings.push(Warning::PseudoLikelihood);
    }
    let sample = describe_common_sample(&analyses, table)?;
    Ok(Comparison { sample, models: ranked, failed, nested, warnings, notes: Vec::new() })
}

/// Binds each model to the rows that are complete for all of them. The result is not empty.
pub fn bind_to_common_rows<'a>(
    models: &[&'a CompiledModel],
    table: &'a Table,
    options: &'a Options,
    failed: &mut Vec<(String, Error)>,
) -> Result<Vec<Analysis<'a>>, Error> {
    let mut analyses = Vec::new();
    for compiled in models {
        match Analysis::new(compiled, table, options, BindingMode::Fit) {
            Ok(analysis) => analyses.push(analysis),
            Err(error) => failed.push((compiled.model().name.clone(), error)),
        }
    }
    if analyses.is_empty() {
        let (operation, requirement) = ("a comparison", "a model that is compatible with the data");
        let error = failed.drain(..).next().map(|(_, error)| error);
        return Err(error.unwrap_or(UsageError::Unavailable { operation, requirement }.into()));
    }
    let excluded: Vec<Vec<usize>> =
        analyses.iter().map(|it| it.frame.list_excluded_rows()).collect();
    if excluded.iter().all(|rows| *rows == excluded[0]) {
        return Ok(analyses);
    }
    let is_complete = |row: &usize| excluded.iter().all(|rows| rows.binary_search(row).is_err());
    let rows: Vec<usize> = (0..table.rows()).filter(is_complete).collect();
    let rebind = |analysis: &Analysis<'a>| {
        Analysis::with_rows(analysis.compiled, table, options, BindingMode::Fit, Some(&rows))
    };
    analyses.iter().map(rebind).collect()
}

/// The rows of the first analysis, with the columns of all of them.
fn describe_common_sample(analyses: &[Analysis], table: &Table) -> Result<Sample, Error> {
    let requests = analyses.iter().flat_map(|analysis| analysis.frame.binding.list_requests());
    let indices: BTreeSet<usize> = requests.map(|request| request.index).collect();
    let columns = indices.into_iter().map(|index| table.header().names()[index].clone()).collect();
    Ok(Sample { columns, ..analyses[0].describe_sample(&analyses[0].build_dataset()?) })
}

/// `models` are in ascending order of AIC.
fn assign_akaike_weights(models: &mut [Ranked]) {
    let best = models[0].fit.aic;
    let total: f64 = models.iter().map(|model| (0.5 * (best - model.fit.aic)).exp()).sum();
    for model in models {
        model.delta_aic = model.fit.aic - best;
        model.weight = (-0.5 * model.delta_aic).exp() / total;
    }
}

/// Hurvich and Tsai's corrected AIC, which needs more observations than parameters plus 1.
fn compute_aicc(fit: &Fit) -> f64 {
    let count = fit.count_free_parameters() as f64;
    let denominator = fit.sample.n - count - 1.0;
    if denominator > 0.0 { fit.aic + 2.0 * count * (count + 1.0) / denominator } else { f64::NAN }
}

fn is_discrete(compiled: &CompiledModel) -> bool {
    compiled.model().distribution.is_density && compiled.model().distribution.is_discrete()
}

fn check_comparable(first: &Analysis, second: &Analysis) -> Result<(), UsageError> {
    let list_observed_rows =
        |analysis: &Analysis| analysis.frame.series.as_ref()?.list_observed_rows();
    let count_rows = |analysis: &Analysis| {
        list_observed_rows(analysis).map_or(analysis.frame.row_count, |rows| rows.len())
    };
    let list_observed_ranges = |analysis: &Analysis| -> Vec<_> {
        let (variables, rows) =
            (analysis.compiled.model().distribution.variables.iter(), list_observed_rows(analysis));
        let summarize = |column: &Numbers| {
            rows.as_ref()
                .map_or(column.summary, |rows| Summary::of(&gather_rows(&column.values, rows)))
        };
        let summaries =
            variables.map(|x| analysis.frame.get_numeric(x.input_index()).map(summarize));
        summaries.map(|summary| Some([summary?.min, summary?.max].map(f64::to_bits))).collect()
    };
    let [a, b] = [first.compiled.model(), second.compiled.model()];
    let are_densities = a.distribution.is_density && b.distribution.is_density;
    let describe_terms = |model: &CheckedModel| {
        (
            model.sample_terms.expected_count.is_some(),
            model.sample_terms.constraints.len(),
            model
                .distribution
                .variables
                .iter()
                .map(|x| x.atoms.clone())
                .filter(|atoms| !atoms.is_empty())
                .collect::<Vec<_>>(),
        )
    };
    let reason = if describe_terms(a) != describe_terms(b) {
        "their `extended`, `constraint` or `mass at` statements differ, so their likelihoods are of different data or measures"
    } else if are_densities && is_discrete(first.compiled) != is_discrete(second.compiled) {
        "one is a density and the other a probability mass function"
    } else if are_densities && list_observed_ranges(first) != list_observed_ranges(second)
        || count_rows(first) != count_rows(second)
    {
        "they describe different values, such as y and log(y)"
    } else {
        return Ok(());
    };
    Err(UsageError::Incomparable { first: a.name.clone(), second: b.name.clone(), reason })
}

/// Restricted likelihoods describe the same residuals only if their means have the same terms.
fn check_restricted_means(models: &[Ranked]) -> Result<(), UsageError> {
    let list_terms = |model: &Ranked| {
        let names = model
            .fit
            .parameters
            .iter()
            .filter(|it| it.z.is_some() && !it.name.ends_with(".intercept"));
        BTreeSet::from_iter(names.map(|it| it.name.clone()))
    };
    let is_restricted =
        |model: &&Ranked| model.fit.integration.as_ref().is_some_and(|it| it.is_restricted);
    match models
        .iter()
        .filter(is_restricted)
        .find(|model| list_terms(model) != list_terms(&models[0]))
    {
        Some(other) => Err(UsageError::Incomparable {
            first: models[0].fit.model.clone(),
            second: other.fit.model.clone(),
            reason: "restricted (REML) likelihoods with different coefficients are not comparable",
        }),
        None => Ok(()),
    }
}

/// Tests the first model within the second, by likelihood ratio or, with a robust covariance, by
/// Wald's test.
fn test_nesting(
    pair: &[(&Analysis, FittedModel); 2],
    warnings: &mut Vec<Warning>,
) -> Result<Nested, Error> {
    let [(small_analysis, small), (large_analysis, large)] = pair;
    let (smaller, larger) = (small.fit.model.clone(), large.fit.model.clone());
    let reject =
        |reason| UsageError::NotNested { smaller: smaller.clone(), larger: larger.clone(), reason };
    let df = large.fit.count_free_parameters() - small.fit.count_free_parameters();
    let ratio = 2.0 * (large.fit.loglik - small.fit.loglik);
    if df == 0 {
        return Err(reject("they have the same number of parameters").into());
    } else if ratio < -NEGATIVE_RATIO_TOLERANCE {
        return Err(reject("it fits better, with fewer parameters").into());
    }
    let (small_data, large_data) =
        (small_analysis.build_dataset()?, large_analysis.build_dataset()?);
    let (small_rows, large_rows) =
        (RowModel::new(small, &small_data), RowModel::new(large, &large_data));
    let (embedding, reference) = if [small, large]
        .iter()
        .any(|it| !it.compiled.model().has_independent_rows())
        || large_data.integration.is_restricted
    {
        let reason = "the larger model does not reproduce its likelihood at its estimates and at 0 for the other parameters";
        (None, find_reference_by_name(small, large, &large_data).ok_or_else(|| reject(reason))?)
    } else {
        let embedding = large_rows.embed(&small_rows).ok_or_else(|| {
        reject("no parameter values of the larger model, nor any limit of them, reproduce its likelihood on every row")
    })?;
        let reference = embedding.select_reference();
        (Some(embedding), reference)
    };
    let (mut lr, mut wald) = (Statistic { statistic: f64::NAN, p: f64::NAN }, None);
    if large.fit.errors.allow_a_wrong_model() {
        let statistic = embedding
            .filter(|_| reference == Some(Reference::ChiSquare))
            .map(|it| it.compute_wald_statistic(df));
        wald = statistic.flatten().map(|statistic| build_chi_square_test(statistic, df, reference));
        warnings.push(Warning::NestedRatioNotRobust);
    } else if reference.is_some() {
        lr = build_chi_square_test(ratio, df, reference);
    } else {
        lr.statistic = ratio.max(0.0);
        warnings.push(Warning::NestingNonregular);
    }
    Ok(Nested { smaller, larger, df, lr, wald, reference })
}

impl FitContext<'_> {
    fn rank(&self, plan: ComparePlan, options: &Options) -> Result<Ranked, Error> {
        let (fitter, maximum) = (&self.fitter, &self.solution.maximum);
        if maximum.limits.is_empty() {
            fitter.compiled.check_declared_cdf(fitter.data, &maximum.iterate.point)?;
        }
        let cdf = CdfEvaluator::new(fitter.model).filter(|_| fitter.model.has_independent_rows());
        let distances = cdf
            .as_ref()
            .and_then(|cdf| cdf.compute_edf_statistics(fitter.data, &maximum.iterate.point));
        let p_values = (cdf.zip(distances).filter(|_| plan.goodness_of_fit))
            .map(|(cdf, observed)| self.bootstrap_edf_p_values(&cdf, observed, options))
            .transpose()?;
        let (fit, discrete) = (self.summarize(options)?, is_discrete(fitter.compiled));
        Ok(Ranked {
            discrete,
            aicc: compute_aicc(&fit),
            delta_aic: 0.0,
            weight: 1.0,
            fit,
            distances,
            p_values,
        })
    }

    /// By a parametric bootstrap that refits each sample.
    fn bootstrap_edf_p_values(
        &self,
        cdf: &CdfEvaluator,
        observed: [f64; 3],
        options: &Options,
    ) -> Result<[f64; 3], Error> {
        let (fitter, maximum) = (&self.fitter, &self.solution.maximum);
        let rows = expand_weights(fitter.model, fitter.data)?;
        let simulator = Simulator::new(fitter.model, &rows, &maximum.iterate.point, true)?;
        let replicates = run_replicates(options, 2, |random| {
            let sample = simulator.draw_sample(&rows, random).ok()?;
            let refitted = fitter
                .with_data(&sample)
                .refit(&self.restrictions, &maximum.iterate.point, !maximum.is_multimodal)
                .ok()?;
            cdf.compute_edf_statistics(&sample, &refitted.iterate.point)
        });
        let replicates: Vec<[f64; 3]> = replicates.into_iter().flatten().collect();
        Ok([0, 1, 2].map(|kind| {
            let count =
                replicates.iter().filter(|statistics| statistics[kind] >= observed[kind]).count();
            if observed[kind].is_nan() {
                f64::NAN
            } else {
                (1 + count) as f64 / (1 + replicates.len()) as f64
            }
        }))
    }
}
