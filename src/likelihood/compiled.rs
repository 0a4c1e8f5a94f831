//! A model with the programs that have been compiled for it, which every refit reuses.

use std::sync::OnceLock;

use super::constraints::{BoundConstraints, CompiledConstraints};
use super::marginal::{CompiledJoint, find_mean_parameters};
use super::plan::{SpecializationKey, SummationPlan};
use super::sample_terms::CompiledSampleTerms;
use super::series::CompiledSeries;
use crate::design::dataset::Dataset;
use crate::design::inputs::compile_row_program;
use crate::kernel::Program;
use crate::model::CheckedModel;

pub struct CompiledLikelihood {
    pub model: CheckedModel,
    pub(super) constraints: CompiledConstraints,
    plans: PlanCache,
    pub(super) sample_terms: Option<CompiledSampleTerms>,
    score_program: OnceLock<Program>,
    joint: OnceLock<CompiledJoint>,
    series: OnceLock<CompiledSeries>,
    mean_parameters: OnceLock<Vec<usize>>,
}

/// An append-only linked list, which threads read without a lock. It has few entries.
#[derive(Default)]
struct PlanCache(OnceLock<Box<(SpecializationKey, SummationPlan, PlanCache)>>);

impl CompiledLikelihood {
    pub fn new(model: CheckedModel) -> CompiledLikelihood {
        let (constraints, plans) = (CompiledConstraints::new(&model), PlanCache::default());
        CompiledLikelihood {
            sample_terms: CompiledSampleTerms::new(&model),
            model,
            constraints,
            plans,
            score_program: OnceLock::new(),
            joint: OnceLock::new(),
            series: OnceLock::new(),
            mean_parameters: OnceLock::new(),
        }
    }

    /// The mean sample size at `point`, if the likelihood is extended.
    pub fn compute_expected_count(&self, data: &Dataset, point: &[f64]) -> Option<f64> {
        let terms = self
            .sample_terms
            .as_ref()
            .filter(|_| self.model.sample_terms.expected_count.is_some())?;
        Some(terms.compute_expected_count(&self.model, data, point))
    }

    /// The value of each constraint in a group. Inequalities come before kinks.
    pub fn evaluate_constraints(&self, group: usize, data: &Dataset, point: &[f64]) -> Vec<f64> {
        self.constraints.evaluate_group(group, data, point)
    }

    pub(super) fn bind_constraints<'a>(&'a self, data: &'a Dataset<'a>) -> BoundConstraints<'a> {
        BoundConstraints { compiled: &self.constraints, model: &self.model, data }
    }

    pub fn get_series(&self) -> &CompiledSeries {
        self.series.get_or_init(|| CompiledSeries::new(&self.model))
    }

    pub(super) fn get_joint(&self) -> &CompiledJoint {
        self.joint.get_or_init(|| CompiledJoint::new(&self.model))
    }

    /// The declared parameters that the restricted likelihood integrates out.
    pub fn get_mean_parameters(&self) -> &[usize] {
        self.mean_parameters
            .get_or_init(|| find_mean_parameters(&self.model, &self.get_joint().density))
    }

    /// Each row's derivative in each declared parameter or linear predictor.
    pub(super) fn get_score_program(&self) -> &Program {
        self.score_program.get_or_init(|| {
            let leaves = self.model.get_parameter_leaves();
            compile_row_program(&self.model.row.stabilized.compute_gradient(&leaves))
        })
    }

    pub(super) fn get_or_compile_plan(&self, key: SpecializationKey) -> &SummationPlan {
        let compile =
            || Box::new((key.clone(), SummationPlan::new(&self.model, &key), PlanCache::default()));
        let mut node = &self.plans;
        loop {
            let (cached_key, plan, next) = &**node.0.get_or_init(compile);
            if *cached_key == key {
                return plan;
            }
            node = next;
        }
    }
}
