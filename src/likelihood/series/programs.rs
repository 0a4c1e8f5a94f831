//! What is compiled for a sequential model, which every refit reuses.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::inputs::InputLayout;
use super::laplace_programs::{LaplaceModel, LaplacePrograms};
use super::translation::Translator;
use crate::expr::Expr;
use crate::model::{CheckedModel, Filter, build_forward_filter, build_kalman_filter};
use crate::recursion::Pipeline;

pub struct CompiledSeries {
    pub(super) method: Method,
    latent_order: usize,
    /// It has an entry or two.
    cache: Mutex<Vec<(InputLayout, Arc<SeriesPrograms>)>>,
}

pub(super) enum Method {
    /// The model has no latent series.
    Recursion(Box<CheckedModel>),
    Filter(Box<Filter>),
    Laplace(Box<LaplaceModel>),
}

#[derive(Default)]
pub(super) struct SeriesPrograms {
    pub value: OnceLock<Pipeline>,
    /// Sums the value, the gradient and the upper triangle of the Hessian.
    pub hessian: OnceLock<Pipeline>,
    pub laplace: OnceLock<LaplacePrograms>,
    /// For each group of constraints, its values without and with their derivatives.
    pub constraints: Vec<[OnceLock<Pipeline>; 2]>,
}

impl CompiledSeries {
    pub fn new(model: &CheckedModel) -> CompiledSeries {
        let method = match model.series.has_latent_series() {
            true => match build_forward_filter(model).or_else(|| build_kalman_filter(model)) {
                Some(filter) => Method::Filter(Box::new(filter)),
                None => Method::Laplace(Box::new(LaplaceModel::new(model))),
            },
            false => Method::Recursion(Box::new(model.clone())),
        };
        let latent_order = model.series.latent_orders.iter().copied().max().unwrap_or(0);
        CompiledSeries { method, latent_order, cache: Mutex::default() }
    }

    /// A model of an observation given its recursive inputs. Those summarise the earlier observations
    /// if `is_predictive`, and otherwise include the latent values.
    pub fn get_conditional_model(&self) -> &CheckedModel {
        match &self.method {
            Method::Recursion(model) => model,
            Method::Filter(filter) => &filter.model,
            Method::Laplace(laplace) => &laplace.conditional,
        }
    }

    /// Whether the distribution of an observation given the earlier ones has a closed form.
    pub fn is_predictive(&self) -> bool {
        !matches!(self.method, Method::Laplace(_))
    }

    pub(super) fn get_programs(&self, layout: &InputLayout) -> Arc<SeriesPrograms> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let index = cache.iter().position(|(known, _)| known == layout).unwrap_or_else(|| {
            let row = &self.get_conditional_model().row;
            let constraints =
                (0..row.constraints.len() + row.kinks.len()).map(|_| Default::default()).collect();
            cache.push((
                layout.clone(),
                Arc::new(SeriesPrograms { constraints, ..SeriesPrograms::default() }),
            ));
            cache.len() - 1
        });
        cache[index].1.clone()
    }

    pub(super) fn create_translator<'a>(&'a self, layout: &'a InputLayout) -> Translator<'a> {
        let mut translator =
            Translator::new(self.get_conditional_model(), layout, self.latent_order);
        if let Method::Filter(filter) = &self.method {
            let intermediates: Vec<Expr> =
                filter.intermediates.iter().map(|it| translator.translate(it)).collect();
            translator.system.intermediates.extend(intermediates);
        }
        translator
    }
}
