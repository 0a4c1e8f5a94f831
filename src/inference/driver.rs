//! A whole fit: the search, the normalisation check, the covariance and the summary.

use std::collections::HashSet;
use std::sync::Arc;

use nalgebra::DMatrix;

use super::bootstrap::BootstrapReplicates;
use super::covariance::Solution;
use super::random_effects::{estimate_random_effects, find_laplace_bias};
use super::summary_context::SummaryContext;
use crate::design::dataset::Dataset;
use crate::design::parameter_layout::ParameterLayout;
use crate::design::schema::DesignSchema;
use crate::error::{Error, UsageError};
use crate::fit::fitter::Fitter;
use crate::fit::partitioned::PartitionedRows;
use crate::fit::restrictions::Restrictions;
use crate::fit::{
    Analysis, CompiledModel, Errors, Fit, FittedModel, Intervals, Mass, Options, Position,
    RandomEffects, Sample, Warning, check_suitability,
};
use crate::linalg::LowRankMatrix;
use crate::model::Censoring;
use crate::optimize::Maximum;

/// A verified maximum with its covariance, and the likelihood that refits start from.
pub struct FitContext<'a> {
    pub fitter: Fitter<'a>,
    pub restrictions: Restrictions,
    pub solution: Solution,
    pub sample: Sample,
    pub clusters: Option<Vec<u32>>,
    /// The formula's integral before normalisation.
    pub mass: Mass,
    /// Empty unless they are requested.
    random_effects: Vec<RandomEffects>,
}

impl Analysis<'_> {
    /// Fits `data`, which holds the frame's `rows`, and passes the result to `consume`.
    pub fn with_subset_fit<T>(
        &self,
        data: &Dataset,
        rows: Option<&[usize]>,
        consume: impl FnOnce(FitContext) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let normalized;
        self.options.check_parameter_count(&data.layout)?;
        let mut fitter = self.create_fitter(self.compiled, Mass::One, data)?;
        let (restrictions, starts) = fitter.parse_options(self.options)?;
        fitter.check_sequential_options(self.options)?;
        fitter.check_integration(self.options, &restrictions)?;
        let mut outcome = fitter.find_global_maximum(&restrictions, &starts);
        let mass = fitter.check_normalization(&restrictions, &outcome)?;
        if let Some(model) = self.compiled.normalize(mass) {
            normalized = model;
            fitter = self.create_fitter(&normalized, mass, data)?;
            outcome = match outcome {
                Ok(near) => fitter
                    .refit(&restrictions, &near.iterate.point, !near.is_multimodal)
                    .map(|maximum| {
                        if near.is_multimodal { maximum } else { maximum.with_findings_of(&near) }
                    }),
                Err(_) => fitter.find_global_maximum(&restrictions, &starts),
            };
        }
        let maximum = outcome.map_err(|failure| fitter.describe_failure(failure))?;
        consume(self.build_fit_context(fitter, restrictions, maximum, rows, mass)?)
    }

    /// [`Analysis::with_subset_fit`] on all the rows.
    pub fn with_fit<T>(
        &self,
        consume: impl FnOnce(FitContext) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let fit = || {
            check_suitability(self.compiled.model(), &self.frame)?;
            self.with_subset_fit(&self.build_dataset()?, None, consume)
        };
        let dropped_count = PartitionedRows::of(self.frame.table())
            .map_or(self.frame.dropped_rows.len(), |rows| rows.sample.rows_dropped);
        fit().map_err(|error| error.with_dropped_rows(dropped_count))
    }

    pub fn fit(&self) -> Result<Fit, Error> {
        self.with_fit(|context| context.summarize(self.options))
    }

    /// Classifies the estimates at `maximum` and computes their covariance.
    pub(super) fn build_fit_context<'f>(
        &self,
        fitter: Fitter<'f>,
        restrictions: Restrictions,
        maximum: Maximum,
        rows: Option<&[usize]>,
        mass: Mass,
    ) -> Result<FitContext<'f>, Error> {
        let labels =
            self.frame.binding.cluster_input.and_then(|input| self.frame.get_categorical(input));
        let clusters = labels.map(|labels| match rows {
            Some(rows) => rows.iter().map(|&row| labels.codes[row]).collect(),
            None => labels.codes.clone(),
        });
        let clusters = clusters
            .map(|codes| fitter.likelihood.assign_clusters(codes).ok_or(UsageError::SPANS_CLUSTERS))
            .transpose()?;
        clusters.iter().try_for_each(|codes| fitter.check_series_clusters(self.options, codes))?;
        let clusters = clusters.or_else(|| fitter.choose_series_clusters(self.options));
        let method = self.options.resolve_covariance_method();
        let solution =
            fitter.build_solution(&restrictions, maximum, method, clusters.as_deref())?;
        let sample = self.describe_sample(fitter.data);
        let effects =
            if self.options.random_effects { &fitter.model.latents.effects[..] } else { &[] };
        let random_effects = estimate_random_effects(
            &fitter,
            &solution.maximum.iterate.point,
            &self.frame,
            rows,
            effects,
        );
        Ok(FitContext { fitter, restrictions, solution, sample, clusters, mass, random_effects })
    }
}

impl FitContext<'_> {
    pub fn summarize(&self, options: &Options) -> Result<Fit, Error> {
        self.summarize_with(&SummaryContext::new(self.fitter.model, self.fitter.data, options)?)
    }

    pub fn to_fitted_model(&self, analysis: &Analysis) -> Result<FittedModel, Error> {
        Ok(self.detach(analysis, self.summarize(analysis.options)?))
    }

    /// Detaches `fit`, the summary of this context, from the rows of `analysis`.
    pub fn detach(&self, analysis: &Analysis, fit: Fit) -> FittedModel {
        let layout = self.fitter.data.layout.clone();
        FittedModel {
            compiled: Arc::new(CompiledModel::new(self.fitter.model.clone())),
            schema: DesignSchema::new(&analysis.frame.binding, &layout),
            mass: self.mass,
            point: self.solution.maximum.iterate.point.clone(),
            level_effects: Arc::new(self.fitter.summarize_levels(
                &analysis.frame,
                &self.solution.maximum.iterate.point,
                &self.solution.positions,
                self.solution.covariance.as_ref(),
            )),
            conditioned_latents: Default::default(),
            covariance: self.get_standardized_covariance(&fit),
            layout,
            fit,
        }
    }

    /// The covariance that `fit` reports, in the standardised basis.
    pub fn get_standardized_covariance(&self, fit: &Fit) -> Option<LowRankMatrix> {
        if fit.errors != Errors::Bootstrap {
            let scale = fit.residual_df.map_or(1.0, |df| fit.sample.n / df);
            return self.solution.covariance.as_ref().map(|matrix| matrix.clone().scale(scale));
        }
        let layout = &self.fitter.data.layout;
        let matrix = DMatrix::from_fn(layout.len(), layout.len(), |i, j| {
            fit.covariance[i][j].unwrap_or(0.0)
        });
        Some(layout.transform_symmetric_matrix(matrix, ParameterLayout::to_standardized_basis))
    }

    /// Runs the bootstrap if it is requested, and builds the estimates and their intervals.
    pub fn summarize_with(&self, summary: &SummaryContext) -> Result<Fit, Error> {
        let FitContext { fitter, restrictions, solution, clusters, .. } = self;
        let is_requested = summary.options.errors == Errors::Bootstrap
            || summary.options.intervals == Intervals::Bootstrap;
        let is_extreme =
            |position: &Position| matches!(position, Position::Edge | Position::Nonregular);
        let is_valid = !solution.positions.iter().any(is_extreme);
        // With sampling weights each unit is resampled whole, like a cluster.
        let units = (is_requested && fitter.model.has_sampling_weights())
            .then(|| Vec::from_iter(0..fitter.likelihood.unit_count() as u32));
        let clusters = clusters.as_deref().or(units.as_deref());
        let replicates = (is_requested && is_valid)
            .then(|| BootstrapReplicates::new(summary, fitter, restrictions, solution, clusters))
            .transpose()?;
        let mut fit = summary.summarize(
            fitter,
            restrictions,
            solution,
            self.sample.clone(),
            replicates.as_ref(),
        );
        fit.clusters = clusters.as_ref().map(|codes| codes.iter().collect::<HashSet<_>>().len());
        if let Some(remote) = &fitter.remote {
            fit.clusters = remote.cluster_count.get().copied();
        }
        fit.warnings.extend(
            (fitter.model.has_random_effects() && fitter.model.has_reports_at_zero_effects())
                .then_some(Warning::ReportsAtZeroEffects),
        );
        fit.random_effects.clone_from(&self.random_effects);
        fit.warnings.extend(self.mass.to_warning().into_iter().chain(find_laplace_bias(fitter)));
        let is_unmet = |censoring: &Censoring| match censoring {
            Censoring::OneSided { applies, .. } => {
                fitter.data.get_leaf_values(applies).iter().all(|&indicator| indicator == 0.0)
            }
            Censoring::Interval { .. } => false,
        };
        let has_unmet = fitter.model.observation_scheme.censoring.iter().any(is_unmet);
        fit.warnings.extend(has_unmet.then_some(Warning::NoCensoredRows));
        fit.warnings.extend((is_requested && !is_valid).then_some(Warning::BootstrapInvalid));
        if fitter.model.has_sampling_weights() {
            omit_likelihood_inference(&mut fit);
        }
        Ok(fit)
    }
}

impl Options {
    /// Refuses the methods whose cost is quadratic in the number of parameters, if that is large.
    fn check_parameter_count(&self, layout: &ParameterLayout) -> Result<(), UsageError> {
        match (self.errors, self.intervals) {
            (Errors::Bootstrap, _) | (_, Intervals::Bootstrap) => {
                layout.check_dense_size("the bootstrap")
            }
            (_, Intervals::Profile) => {
                layout.check_dense_size("a profile interval for each parameter")
            }
            _ if self.cluster.is_some() => layout.check_dense_size("a clustered covariance"),
            _ => Ok(()),
        }
    }
}

/// Removes the information criteria and the likelihood intervals, which a pseudo-likelihood lacks.
pub(super) fn omit_likelihood_inference(fit: &mut Fit) {
    (fit.aic, fit.bic) = (f64::NAN, f64::NAN);
    let ratios = fit.ratios.iter_mut().map(|ratio| &mut ratio.estimate);
    for estimate in fit
        .parameters
        .iter_mut()
        .chain(&mut fit.reports)
        .chain(ratios)
        .filter(|estimate| estimate.se.is_none())
    {
        (estimate.lower, estimate.upper) = (None, None);
    }
    fit.warnings.push(Warning::PseudoLikelihood);
}
