//! A fit that is independent of its data.

use std::sync::Arc;

use super::compiled::CompiledModel;
use super::level_effects::LevelEffects;
use super::results::{Fit, Mass};
use crate::design::parameter_layout::ParameterLayout;
use crate::design::schema::DesignSchema;
use crate::linalg::LowRankMatrix;
use crate::model::LatentStructure;

/// A model with its estimates, their covariance and the encoding of its covariates. It holds no
/// rows.
#[derive(Clone)]
pub struct FittedModel {
    /// The model, normalised as in the fit.
    pub(crate) compiled: Arc<CompiledModel>,
    /// The formula's integral before normalisation.
    pub(crate) mass: Mass,
    pub(crate) schema: DesignSchema,
    pub(crate) layout: Arc<ParameterLayout>,
    /// The maximum in the standardised basis. Unlike the estimates, it is finite at a limit.
    pub(crate) point: Vec<f64>,
    /// The covariance of `point`.
    pub(crate) covariance: Option<LowRankMatrix>,
    /// One for each grouping of the model's random effects.
    pub(crate) level_effects: Arc<Vec<LevelEffects>>,
    /// For a model that was derived for predictions, the random effects that it was conditioned on.
    pub(crate) conditioned_latents: LatentStructure,
    pub(crate) fit: Fit,
}

impl FittedModel {
    /// The estimates, their covariance and the warnings.
    pub fn fit(&self) -> &Fit {
        &self.fit
    }
}
