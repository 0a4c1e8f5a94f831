//! Fits to resampled units, or to simulated series if there are too few to resample.

use nalgebra::DMatrix;

use super::covariance::Solution;
use super::replicate::run_replicates;
use super::resampler::Resampler;
use super::simulator::{Simulator, expand_weights};
use super::summary_context::SummaryContext;
use crate::error::{Error, FitError};
use crate::fit::Warning;
use crate::fit::fitter::Fitter;
use crate::fit::restrictions::Restrictions;
use crate::optimize::reset_extreme_coordinates;

/// Each replicate's parameters and then its reports, as a row.
pub struct BootstrapReplicates {
    values: DMatrix<f64>,
    failed_count: usize,
}

impl BootstrapReplicates {
    pub fn new(
        summary: &SummaryContext,
        fitter: &Fitter,
        restrictions: &Restrictions,
        solution: &Solution,
        clusters: Option<&[u32]>,
    ) -> Result<BootstrapReplicates, Error> {
        let (data, original) = (fitter.data, &solution.maximum);
        let (resampler, centre) = (
            Resampler::new(&*fitter.likelihood, clusters),
            fitter.compute_reported_values(restrictions, solution),
        );
        let start = fitter.with_problem(restrictions, |problem| {
            if original.limits.is_empty() {
                original.iterate.point.clone()
            } else {
                reset_extreme_coordinates(problem.variables, &original.iterate.point)
            }
        });
        // Repeated rows give a mixture spurious maxima, whose components are not the estimate's.
        let is_local = !original.is_multimodal || fitter.is_mixture();
        let is_parametric =
            data.series.is_some() && clusters.is_none() && !fitter.model.has_random_effects();
        let rows = is_parametric.then(|| expand_weights(fitter.model, data)).transpose()?;
        let simulate = |rows| {
            Ok::<_, Error>((
                Simulator::new(fitter.model, rows, &original.iterate.point, true)?,
                rows,
            ))
        };
        let simulation = rows.as_ref().map(simulate).transpose()?;
        let found = run_replicates(summary.options, 0, |random| {
            let sample = match &simulation {
                Some((simulator, rows)) => simulator.draw_censored_sample(rows, random).ok()?,
                None => fitter.likelihood.reweight(&resampler.draw_weights(random)),
            };
            let mut refitter = fitter.with_data(&sample);
            let maximum = refitter.refit(restrictions, &start, is_local).ok()?;
            let maximum = refitter.align_components(restrictions, maximum, &original.iterate.point);
            let mut values = data.layout.to_original_basis(&maximum.iterate.point);
            for &(parameter, period) in fitter.compiled.periodic_parameters() {
                let index = data.layout.ranges[parameter].start;
                values[index] -= period * ((values[index] - centre[index]) / period).round();
            }
            let reports: Vec<f64> =
                summary.reports.iter().map(|(_, formula)| formula.evaluate(&values).0).collect();
            maximum.limits.iter().for_each(|&(index, sign)| {
                values[index] = fitter.variables()[index].get_bound(sign).value
            });
            Some([values, reports].concat())
        });
        let (replicates, fitted): (usize, Vec<Vec<f64>>) =
            (found.len(), found.into_iter().flatten().collect());
        let failed = replicates - fitted.len();
        if fitted.len() < 2 || failed > fitted.len() {
            return Err(FitError::BootstrapFailed { failed, replicates }.into());
        }
        Ok(BootstrapReplicates {
            values: DMatrix::from_fn(fitted.len(), fitted[0].len(), |i, j| fitted[i][j]),
            failed_count: failed,
        })
    }

    /// Of the first `count` columns. It is infinite for one that diverged in some replicate.
    pub fn compute_covariance(&self, count: usize) -> DMatrix<f64> {
        let mut centred = self.values.columns(0, count).into_owned();
        centred.column_iter_mut().for_each(|mut column| column.add_scalar_mut(-column.mean()));
        (centred.transpose() * &centred / (centred.nrows() - 1) as f64)
            .map(|entry| if entry.is_nan() { f64::INFINITY } else { entry })
    }

    pub fn compute_standard_error(&self, index: usize) -> f64 {
        let (column, count) = (self.values.column(index), self.values.nrows() as f64);
        column.add_scalar(-column.mean()).norm() / (count - 1.0).sqrt()
    }

    pub fn compute_percentile_interval(&self, index: usize, level: f64) -> (f64, f64) {
        let mut sorted: Vec<f64> = self.values.column(index).iter().copied().collect();
        sorted.sort_by(f64::total_cmp);
        // With 999 replicates, the 25th from each end.
        let rank = ((0.5 * (1.0 - level) * (sorted.len() + 1) as f64 + 1e-9) as usize).max(1);
        (sorted[rank - 1], sorted[sorted.len() - rank])
    }

    pub fn to_warning(&self) -> Option<Warning> {
        let (failed, replicates) = (self.failed_count, self.failed_count + self.values.nrows());
        (failed > 0).then_some(Warning::BootstrapFailures { failed, replicates })
    }
}
