//! What a fit of series checks, and which units its robust errors and its bootstrap take.

use super::compiled::CompiledModel;
use super::fitter::Fitter;
use super::options::{Errors, Intervals, Options};
use super::results::Mass;
use crate::design::dataset::Dataset;
use crate::error::{FitError, UsageError};
use crate::likelihood::MAX_SEQUENTIAL_PARAMETERS;

/// The density is checked on a few rows among this many from the start of a series.
const CHECKED_ROW_COUNT: usize = 200;

impl CompiledModel {
    /// Runs `check` on the conditional model of a sequential one, and on some of the observed rows
    /// with the values of its recursions at `point`. `None` if those are not defined there.
    pub(super) fn check_conditional_model<T>(
        &self,
        data: &Dataset,
        point: &[f64],
        check: impl FnOnce(&CompiledModel, &Dataset) -> T,
    ) -> Option<T> {
        let sample = data.select_series(&data.series.as_ref()?.choose_subsample(CHECKED_ROW_COUNT));
        let likelihood = self.likelihood.bind_sequential(&sample);
        let (conditioned, index) = (likelihood.condition_data(point)?, sample.series.as_ref()?);
        let rows: Vec<usize> =
            (0..sample.row_count).filter(|&row| index.is_observed(row)).collect();
        let conditional =
            CompiledModel::new(self.likelihood.get_series().get_conditional_model().clone());
        Some(check(&conditional, &conditioned.select_rows(Some(&rows))))
    }

    /// Applies `classify` to the conditional model.
    pub(super) fn classify_sequential_model(
        &self,
        data: &Dataset,
        point: &[f64],
        classify: impl FnOnce(&CompiledModel, &Dataset) -> Result<Mass, FitError>,
    ) -> Result<Mass, FitError> {
        let (model, outcomes) = (self.model(), &self.model().distribution.outcomes);
        if !model.distribution.is_density && outcomes.is_empty() {
            return Ok(Mass::NotClaimed);
        } else if model.series.has_latent_series()
            && !outcomes.is_empty()
            && outcomes.iter().all(|it| it.distribution.is_built_in)
        {
            return Ok(if model.distribution.is_density { Mass::One } else { Mass::NotClaimed });
        }
        let mass =
            self.check_conditional_model(data, point, classify).unwrap_or(Ok(Mass::Unknown))?;
        // An integral that differs by row depends on the parameters through the recursion.
        if mass != Mass::ByRow {
            return Ok(mass);
        }
        let finding =
            "its integral over the support changes from row to row of the series".to_owned();
        Err(FitError::NotADensity { finding, span: self.model().distribution.density_span.clone() })
    }
}

impl Fitter<'_> {
    /// Each row's series, if the options need independent units and the series are enough for a
    /// covariance of full rank. Otherwise the rows' conditional scores, or a simulation, take their place.
    pub fn choose_series_clusters(&self, options: &Options) -> Option<Vec<u32>> {
        let series = self.data.series.as_ref().filter(|_| !self.model.has_random_effects())?;
        let needs_units =
            options.errors.allow_a_wrong_model() || options.intervals == Intervals::Bootstrap;
        (needs_units && series.series_count() > self.data.layout.len()).then(|| series.list_codes())
    }

    /// Refuses the options that a sequential model cannot honour.
    pub fn check_sequential_options(&self, options: &Options) -> Result<(), UsageError> {
        let unavailable =
            |operation, requirement| Err(UsageError::Unavailable { operation, requirement });
        if !self.model.series.is_sequential() {
            return Ok(());
        }
        let has_row_scores = self.compiled.likelihood.get_series().is_predictive();
        let has_clusters =
            options.cluster.is_some() || self.choose_series_clusters(options).is_some();
        match options.errors {
            _ if self.data.layout.len() > MAX_SEQUENTIAL_PARAMETERS => unavailable(
                "a recursion or a latent series",
                "at most 150 parameters, coefficients included",
            ),
            _ if options.reml => unavailable(
                "the restricted likelihood",
                "a model without a recursion or a latent series",
            ),
            Errors::Expected => unavailable(
                "the expected information",
                "a model without a recursion or a latent series",
            ),
            Errors::OuterProduct if !has_row_scores => unavailable(
                "the outer product of the scores",
                "each row's conditional score, which the Laplace approximation of a latent series lacks",
            ),
            Errors::Robust if !has_row_scores && !has_clusters => unavailable(
                "a robust covariance under the Laplace approximation",
                "more series than parameters; the bootstrap needs only one",
            ),
            _ => Ok(()),
        }
    }

    /// Refuses clusters that split a series where only whole series can be taken.
    pub fn check_series_clusters(
        &self,
        options: &Options,
        clusters: &[u32],
    ) -> Result<(), UsageError> {
        let Some(series) = self.data.series.as_ref().filter(|_| self.model.series.is_sequential())
        else {
            return Ok(());
        };
        let needs_whole_series = options.errors == Errors::Bootstrap
            || options.intervals == Intervals::Bootstrap
            || !self.compiled.likelihood.get_series().is_predictive();
        let is_split =
            series.iter_series().any(|rows| clusters[rows].array_windows().any(|[a, b]| a != b));
        let error = UsageError::Unavailable {
            operation: "resampling or clustering these series",
            requirement: "each series within one cluster",
        };
        if needs_whole_series && is_split { Err(error) } else { Ok(()) }
    }
}
