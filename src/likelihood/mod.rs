//! From a model and a dataset to the log-likelihood, its derivatives and its information.
//!
//! `interface` has the [`Likelihood`] trait, which is all that fitting and inference use.
//! `independent_rows` implements it by running a `plan`, which decides what is summed once, at each
//! evaluation, and over a frequency table. `marginal` implements it for random effects.
//! `compiled` caches the programs between refits.

mod compiled;
mod constraints;
mod cross_product;
mod independent_rows;
mod integration;
mod interface;
mod marginal;
mod plan;
mod ridge_penalty;
mod sample_terms;
mod series;
mod typed_predictors;

pub use compiled::CompiledLikelihood;
pub use cross_product::{DerivativeSums, DesignBlock};
pub use integration::{ConditionalMoments, Integration, IntegrationMethod, RuleSelection};
pub use interface::{InformationKind, Likelihood, SummationMode, UnitScores};
pub use ridge_penalty::RidgePenalty;
pub use sample_terms::CompiledSampleTerms;
pub use series::{
    LatentState, MAX_SEQUENTIAL_PARAMETERS, SequentialLikelihood, StateDistribution,
    evaluate_summary,
};
pub use typed_predictors::TypedPredictor;

use crate::design::dataset::Dataset;
use independent_rows::IndependentRows;
use marginal::{MarginalLikelihood, RestrictedLikelihood};

impl CompiledLikelihood {
    /// For a model with a recursion or a latent series.
    pub fn bind_sequential<'a>(&'a self, data: &'a Dataset<'a>) -> SequentialLikelihood<'a> {
        SequentialLikelihood::new(self.get_series(), self.bind_constraints(data))
    }

    /// The likelihood of `data`. This is the only place that chooses an implementation.
    pub fn bind<'a>(
        &'a self,
        data: &'a Dataset<'a>,
        mode: SummationMode,
    ) -> Box<dyn Likelihood + 'a> {
        let likelihood: Box<dyn Likelihood + 'a> = match () {
            _ if self.model.series.is_sequential() => Box::new(self.bind_sequential(data)),
            _ if self.model.has_random_effects() => Box::new(MarginalLikelihood::new(
                self.get_joint(),
                self.sample_terms.as_ref(),
                self.bind_constraints(data),
            )),
            _ => Box::new(IndependentRows::new(self, data, mode, None)),
        };
        match data.integration.is_restricted {
            true => Box::new(RestrictedLikelihood::new(
                likelihood,
                &self.model,
                data,
                self.get_mean_parameters(),
            )),
            false => likelihood,
        }
    }
}
