//! A series against its predictions, and the autocorrelation of its residuals.

use super::types::{Autocorrelation, Curve, Diagnostics, SeriesCurves, StateCurves};
use super::univariate::UnivariateFit;
use crate::design::dataset::Dataset;
use crate::fit::{Analysis, CompiledModel, FittedModel};
use crate::inference::driver::FitContext;
use crate::inference::goodness_of_fit::CdfEvaluator;
use crate::inference::random_effects::estimate_random_effects;
use crate::math::phi_inverse;

/// The number of rows from the start of a series that are drawn.
const MAX_DRAWN_ROWS: usize = 2000;
/// The residuals are those of about this many rows.
const MAX_RESIDUAL_ROWS: usize = 50_000;
const MAX_LAG: usize = 30;
const MAX_PLOTTED_STATES: usize = 4;

impl Analysis<'_> {
    /// Does nothing unless the rows form series.
    pub(super) fn add_series_panels(
        &self,
        context: &FitContext,
        fitted: &FittedModel,
        diagnostics: &mut Diagnostics,
    ) {
        let (fitter, model) = (&context.fitter, context.fitter.model);
        let Some(all) = fitter.data.series.as_ref().filter(|_| !model.has_random_effects()) else {
            return;
        };
        let mut prefixes = all.choose_subsample(MAX_RESIDUAL_ROWS);
        prefixes[0].0 = 0;
        let sample = fitter.data.select_series(&prefixes);
        let (mut conditional, mut data) = (fitted.clone(), Some(sample.select_rows(None)));
        if model.series.is_sequential() {
            let likelihood = &fitter.compiled.likelihood;
            conditional.compiled =
                CompiledModel::new(likelihood.get_series().get_conditional_model().clone()).into();
            data = likelihood.bind_sequential(&sample).condition_data(&fitted.point);
        }
        let (Some(data), Some(index)) = (&data, &sample.series) else { return };
        let Some(fit) = UnivariateFit::new(&conditional, data) else { return };

        let first_series = index.get_rows(0).skip(if model.series.is_sequential() {
            index.depths.conditioned_count
        } else {
            0
        });
        let rows: Vec<usize> = first_series.take(MAX_DRAWN_ROWS).collect();
        let times =
            model.series.order_by.and_then(|input| Some((input, self.frame.get_numeric(input)?)));
        let get_time = |row: usize| {
            times.map_or((self.frame.get_source_row(row) + 1) as f64, |it| it.1.values[row])
        };
        let to_curve = |values: Vec<f64>| -> Curve {
            rows.iter().map(|&row| get_time(row)).zip(values).collect()
        };
        let (drawn, observed) =
            (data.select_rows(Some(&rows)), data.get_column(fit.x.input_index()));
        let centre = fit.choose_centre(&drawn);
        let effects = &model.latents.effects;
        let z = -phi_inverse(0.5 * (1.0 - fitted.fit.level));
        let states =
            estimate_random_effects(fitter, &fitted.point, &self.frame, None, effects).into_iter();
        let states = states.take(MAX_PLOTTED_STATES).map(|state| {
            let is_probability = model.latents.variables[0].prior.is_discrete();
            let shift = |z: f64| {
                to_curve(
                    rows.iter().map(|&row| state.estimates[row] + z * state.sds[row]).collect(),
                )
            };
            StateCurves {
                name: state.name.clone(),
                estimate: shift(0.0),
                band: (!is_probability).then(|| [shift(-z), shift(z)]),
            }
        });
        diagnostics.series = Some(SeriesCurves {
            time: times.map_or("row", |it| self.frame.get_input_name(it.0)).to_owned(),
            observed: to_curve(
                rows.iter()
                    .map(|&row| if index.is_observed(row) { observed[row] } else { f64::NAN })
                    .collect(),
            ),
            centre: (centre, to_curve(fit.evaluate_on_rows(&drawn, &fit.build_centre(centre)))),
            band: (!fit.is_binary())
                .then(|| [0.025, 0.975].map(|p| to_curve(fit.compute_row_quantiles(&drawn, p)))),
            is_smoothed: model.series.is_sequential()
                && !fitter.compiled.likelihood.get_series().is_predictive(),
            states: states.collect(),
        });
        diagnostics.autocorrelation = compute_autocorrelation(&fit, data, self.options.seed);
        if model.series.is_sequential() {
            let observed = data.select_rows(index.list_observed_rows().as_deref());
            diagnostics.residuals = UnivariateFit::new(&conditional, &observed)
                .and_then(|it| it.compute_residuals(self.options.seed));
        }
    }
}

/// Pools the pairs of rows within each series.
fn compute_autocorrelation(
    fit: &UnivariateFit,
    data: &Dataset,
    seed: u64,
) -> Option<Autocorrelation> {
    let (index, cdf) = (data.series.as_ref()?, CdfEvaluator::new(fit.model)?);
    let residuals = cdf.compute_quantile_residuals(data, fit.point, seed);
    let is_used = |row: &usize| index.is_observed(*row) && residuals[*row].is_finite();
    let rows: Vec<usize> = (0..data.row_count).filter(is_used).collect();
    let get_position =
        |row: usize| index.positions.as_ref().map_or(row, |positions| positions[row]);
    let max_lag = index.iter_series().map(|rows| rows.len() / 3).max()?.min(MAX_LAG);
    let correlate = |transform: fn(f64) -> f64| -> Curve {
        let mean =
            rows.iter().map(|&row| transform(residuals[row])).sum::<f64>() / rows.len() as f64;
        let mut sums = vec![0.0; max_lag + 1];
        for (at, &row) in rows.iter().enumerate() {
            let end = index.get_rows(index.find_series(row)).end;
            for &later in rows[at..]
                .iter()
                .take_while(|&&it| it < end && get_position(it) - get_position(row) <= max_lag)
            {
                sums[get_position(later) - get_position(row)] +=
                    (transform(residuals[row]) - mean) * (transform(residuals[later]) - mean);
            }
        }
        (1..=max_lag).map(|lag| (lag as f64, sums[lag] / sums[0])).collect()
    };
    (max_lag > 0).then(|| Autocorrelation {
        residuals: correlate(|residual| residual),
        squares: correlate(|residual| residual * residual),
        limit: -phi_inverse(0.025) / (rows.len() as f64).sqrt(),
    })
}
