//! A model with the programs compiled for it, which every refit reuses.

use std::sync::OnceLock;

use super::boundary_exponents::BoundaryExponents;
use super::concavity::{Concavity, classify_concavity};
use super::results::Mass;
use super::row_density::RowDensity;
use crate::design::dataset::Dataset;
use crate::design::levels::ResolvedLevels;
use crate::initialize::start_values::{InitialValues, Initializer};
use crate::likelihood::CompiledLikelihood;
use crate::model::{CheckedModel, ModelError};

/// A model with everything that has been compiled for it.
pub struct CompiledModel {
    pub likelihood: CompiledLikelihood,
    boundary_exponents: OnceLock<BoundaryExponents>,
    /// For the first set of free parameters, which is that of every group.
    concavity: OnceLock<(Vec<bool>, Concavity)>,
    initializer: OnceLock<Initializer>,
    row_density: OnceLock<RowDensity>,
    without_effects: OnceLock<Option<Box<CompiledModel>>>,
    periodic_parameters: OnceLock<Vec<(usize, f64)>>,
    /// An append-only list of this model with other levels, which threads read without a lock.
    next_specialization: OnceLock<Box<CompiledModel>>,
}

impl CompiledModel {
    pub fn new(model: CheckedModel) -> CompiledModel {
        let likelihood = CompiledLikelihood::new(model);
        CompiledModel {
            likelihood,
            boundary_exponents: OnceLock::new(),
            concavity: OnceLock::new(),
            initializer: OnceLock::new(),
            row_density: OnceLock::new(),
            without_effects: OnceLock::new(),
            periodic_parameters: OnceLock::new(),
            next_specialization: OnceLock::new(),
        }
    }

    pub fn model(&self) -> &CheckedModel {
        &self.likelihood.model
    }

    /// This model with `levels` as its `ModelFile::resolved_levels`.
    pub(crate) fn specialize(&self, levels: &ResolvedLevels) -> Result<&CompiledModel, ModelError> {
        let mut node = self;
        while node.model().file.resolved_levels != *levels {
            node = match node.next_specialization.get() {
                Some(next) => next,
                None => {
                    let model = self.model().with_levels(levels.clone())?;
                    node.next_specialization.get_or_init(|| Box::new(CompiledModel::new(model)))
                }
            };
        }
        Ok(node)
    }

    pub(crate) fn boundary_exponents(&self) -> &BoundaryExponents {
        self.boundary_exponents.get_or_init(|| BoundaryExponents::new(self.model()))
    }

    pub(crate) fn compute_initial_values(&self, data: &Dataset) -> InitialValues {
        self.initializer().compute_initial_values(self.model(), data)
    }

    pub(crate) fn initializer(&self) -> &Initializer {
        self.initializer.get_or_init(|| Initializer::new(self.model()))
    }

    pub(super) fn classify_concavity(&self, is_free: Vec<bool>) -> Concavity {
        let classify = || classify_concavity(self.model(), &is_free);
        let (cached_key, cached) = self.concavity.get_or_init(|| (is_free.clone(), classify()));
        if *cached_key == is_free { *cached } else { classify() }
    }

    pub(crate) fn row_density(&self) -> &RowDensity {
        self.row_density.get_or_init(|| RowDensity::new(&self.model().distribution, 0))
    }

    /// The model with each latent variable at its mean; `None` unless all are normal.
    pub(super) fn get_model_without_effects(&self) -> Option<&CompiledModel> {
        let latents = &self.model().latents;
        let build = || {
            let mut reduced = self.model().map_formulas(|formula| {
                latents.substitute_variables(formula, |_, prior| prior.apply_deviate(&0.0.into()))
            });
            reduced.latents = Default::default();
            Box::new(CompiledModel::new(reduced))
        };
        self.without_effects
            .get_or_init(|| latents.iter_priors().all(|prior| prior.normal.is_some()).then(build))
            .as_deref()
    }

    /// The unbounded parameters in which the likelihood is periodic, with their periods.
    pub(crate) fn periodic_parameters(&self) -> &[(usize, f64)] {
        self.periodic_parameters.get_or_init(|| {
            let parameters = self.model().parameters.iter().enumerate();
            let free = parameters.filter(|(_, parameter)| {
                parameter.domain.lower.is_none()
                    && parameter.domain.upper.is_none()
                    && !parameter.domain.is_integer
            });
            free.filter_map(|(index, _)| Some((index, self.model().row.find_period(index)?)))
                .collect()
        })
    }

    /// The model divided by its formula's integral, if that is not 1.
    pub(crate) fn normalize(&self, mass: Mass) -> Option<CompiledModel> {
        let log_mass = match mass {
            Mass::Constant(mass) => mass.ln().into(),
            Mass::ByRow => self.model().distribution.ln_mass(),
            _ => return None,
        };
        Some(CompiledModel::new(self.model().divide_density(&log_mass)))
    }
}
