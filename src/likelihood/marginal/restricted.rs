//! The restricted likelihood (REML), in which the coefficients of a normal mean are integrated out.
//!
//! The log-likelihood is quadratic in those coefficients b, with an information I that depends only
//! on the other parameters. Adding -ln det(I / 2 pi) / 2 leaves the maximum in b at the generalised
//! least-squares estimate, where the sum is the restricted log-likelihood. Differences of gradients
//! in b are exact, so they give I and the determinant's derivatives.

use std::f64::consts::TAU;
use std::sync::{Mutex, PoisonError};

use nalgebra::{DMatrix, DVector};

use super::joint::{JointDensity, to_leaves};
use crate::design::dataset::Dataset;
use crate::error::DesignError;
use crate::expr::{Expr, ParameterIndex, compute_degrees, is_quadratic};
use crate::likelihood::integration::{ConditionalMoments, Integration, IntegrationMethod};
use crate::likelihood::interface::{InformationKind, Likelihood, UnitScores};
use crate::linalg::SymmetricMatrix;
use crate::model::CheckedModel;
use crate::optimize::{
    Constraints, DerivativeOrder, EvaluationError, FunctionEvaluation, Objective,
};

/// The score in the other parameters is quadratic in the coefficients. After a shift of this many
/// standard errors, its constant and linear terms are below 1e-8 of its quadratic one.
const LARGE_SHIFT: f64 = 1e8;

/// The declared parameters in which, together with the latent variables, the log-density is
/// quadratic. Empty unless the model is linear and normal.
pub fn find_mean_parameters(model: &CheckedModel, joint: &JointDensity) -> Vec<usize> {
    let (formula, mut leaves, mut parameters) =
        (joint.build_formula(false), to_leaves(&joint.continuous), Vec::new());
    let is_eligible = !joint.has_discrete_variables()
        && (model.has_independent_rows() || model.has_random_effects());
    for (index, leaf) in
        model.get_parameter_leaves().into_iter().enumerate().filter(|_| is_eligible)
    {
        let domain = &model.parameters[index].domain;
        let is_free = domain.lower.is_none() && domain.upper.is_none() && !domain.is_discrete();
        if is_free
            && compute_degrees(&formula, &[leaf])[&formula] == 2
            && is_quadratic(&formula, &[&leaves[..], &[leaf]].concat())
        {
            leaves.push(leaf);
            parameters.push(index);
        }
    }
    parameters
}

pub struct RestrictedLikelihood<'a> {
    likelihood: Box<dyn Likelihood + 'a>,
    /// The entries of the parameter vector that are integrated.
    coefficients: Vec<usize>,
    /// A change in a coefficient whose effect is well above rounding.
    step: f64,
    /// Adds 2 pi, and converts the determinant to the original basis.
    constant: f64,
}

/// The added term, which is the same wherever the other parameters are.
#[derive(Clone)]
struct Adjustment {
    /// With the coefficients set to 0.
    point: Vec<f64>,
    value: f64,
    gradient: Option<DVector<f64>>,
}

impl<'a> RestrictedLikelihood<'a> {
    pub fn new(
        likelihood: Box<dyn Likelihood + 'a>,
        model: &CheckedModel,
        data: &Dataset,
        mean_parameters: &[usize],
    ) -> Self {
        let coefficients: Vec<usize> =
            mean_parameters.iter().flat_map(|&it| data.layout.ranges[it].clone()).collect();
        let spread =
            data.get_observed_column(model).map(|column| column.summary.max - column.summary.min);
        let get_term =
            |&index: &usize| 0.5 * TAU.ln() + data.layout.get_scale(ParameterIndex(index)).ln();
        let constant = coefficients.iter().map(get_term).sum();
        RestrictedLikelihood {
            likelihood,
            coefficients,
            step: spread.filter(|it| it.is_normal()).unwrap_or(1.0),
            constant,
        }
    }

    /// `centre` has the gradient at `point`. `None` if the information is singular.
    fn compute_adjustment(
        &self,
        objective: &dyn Objective,
        point: &[f64],
        centre: &DVector<f64>,
        with_gradient: bool,
    ) -> Option<(f64, Option<DVector<f64>>)> {
        let count = self.coefficients.len();
        let compute_change = |shift: DVector<f64>| {
            let (mut shifted, mut output) = (point.to_vec(), FunctionEvaluation::zero(point.len()));
            self.coefficients
                .iter()
                .zip(&shift)
                .for_each(|(&index, shift)| shifted[index] += shift);
            objective
                .fork()
                .as_deref()
                .unwrap_or(objective)
                .evaluate(&shifted, DerivativeOrder::Gradient, &mut output)
                .ok()?;
            output.value.is_finite().then(|| output.gradient - centre)
        };
        let mut information = DMatrix::zeros(count, count);
        for j in 0..count {
            let change =
                compute_change(DVector::from_fn(
                    count,
                    |i, _| if i == j { self.step } else { 0.0 },
                ))?;
            information.set_column(j, &(change.select_rows(&self.coefficients) / -self.step));
        }
        let upper = information.symmetric_part().cholesky()?.unpack().transpose();
        let value = self.constant - upper.diagonal().map(f64::ln).sum();
        if !with_gradient {
            return Some((value, None));
        }
        // The outer products of these directions sum to the inverse of I.
        let (directions, mut gradient) = (
            upper.solve_upper_triangular(&DMatrix::identity(count, count))?,
            DVector::zeros(point.len()),
        );
        for direction in directions.column_iter() {
            gradient += compute_change(direction * LARGE_SHIFT)? / LARGE_SHIFT.powi(2);
        }
        self.coefficients.iter().for_each(|&index| gradient[index] = 0.0);
        Some((value, Some(gradient)))
    }

    fn start_session(&self) -> Session<'_, 'a> {
        Session { restricted: self, inner: self.likelihood.fork(), adjustment: Mutex::default() }
    }
}

/// Keeps the last adjustment, and the warm starts of the unrestricted likelihood.
struct Session<'r, 'a> {
    restricted: &'r RestrictedLikelihood<'a>,
    inner: Option<Box<dyn Objective + 'r>>,
    adjustment: Mutex<Option<Adjustment>>,
}

impl Session<'_, '_> {
    fn get_adjustment(&self) -> Option<Adjustment> {
        self.adjustment.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Objective for Session<'_, '_> {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        let objective = self.inner.as_deref().unwrap_or(&*self.restricted.likelihood);
        *output = FunctionEvaluation::zero(point.len());
        objective.evaluate(point, DerivativeOrder::Gradient, output)?;
        let (mut others, with_gradient) = (point.to_vec(), order > DerivativeOrder::Value);
        self.restricted.coefficients.iter().for_each(|&index| others[index] = 0.0);
        let cached = self
            .get_adjustment()
            .filter(|it| it.point == others && (it.gradient.is_some() || !with_gradient));
        let adjustment = cached.or_else(|| {
            let (value, gradient) = self.restricted.compute_adjustment(
                objective,
                point,
                &output.gradient,
                with_gradient,
            )?;
            Some(Adjustment { point: others, value, gradient })
        });
        output.value += adjustment.as_ref().map_or(f64::NEG_INFINITY, |it| it.value);
        adjustment
            .iter()
            .flat_map(|it| &it.gradient)
            .for_each(|gradient| output.gradient += gradient);
        *self.adjustment.lock().unwrap_or_else(PoisonError::into_inner) = adjustment;
        Ok(())
    }

    crate::optimize::delegate_objective!(restricted);

    fn exact_order(&self) -> DerivativeOrder {
        DerivativeOrder::Gradient
    }

    fn fork(&self) -> Option<Box<dyn Objective + '_>> {
        let inner = self.inner.as_ref().and_then(|inner| inner.fork());
        Some(Box::new(Session {
            restricted: self.restricted,
            inner,
            adjustment: Mutex::new(self.get_adjustment()),
        }))
    }
}

impl Objective for RestrictedLikelihood<'_> {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        self.start_session().evaluate(point, order, output)
    }

    fn exact_order(&self) -> DerivativeOrder {
        DerivativeOrder::Gradient
    }

    fn sample_size(&self) -> f64 {
        self.likelihood.sample_size()
    }

    fn estimate_cost_ns(&self) -> f64 {
        self.likelihood.estimate_cost_ns() * (1.0 + 2.0 * self.coefficients.len() as f64)
    }

    fn constraints(&self) -> &dyn Constraints {
        self.likelihood.constraints()
    }

    fn fork(&self) -> Option<Box<dyn Objective + '_>> {
        Some(Box::new(self.start_session()))
    }
}

impl Likelihood for RestrictedLikelihood<'_> {
    fn unit_count(&self) -> usize {
        self.likelihood.unit_count()
    }

    fn unit_weights(&self) -> Option<&[f64]> {
        self.likelihood.unit_weights()
    }

    fn subsample(&self, unit_count: usize) -> Dataset<'_> {
        self.likelihood.subsample(unit_count)
    }

    fn reweight(&self, unit_weights: &[f64]) -> Dataset<'_> {
        self.likelihood.reweight(unit_weights)
    }

    fn compute_scores(&self, point: &[f64]) -> UnitScores<'_> {
        self.likelihood.compute_scores(point)
    }

    fn has_expected_information(&self) -> bool {
        false
    }

    fn compute_information(&self, kind: InformationKind, point: &[f64]) -> SymmetricMatrix {
        self.likelihood.compute_information(kind, point)
    }

    fn passes_over_units(&self) -> bool {
        self.likelihood.passes_over_units()
    }

    fn uses_centered_statistics(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), DesignError> {
        if self.coefficients.is_empty() {
            let reason = "has no restricted likelihood (REML), which needs a normal observation whose mean is linear in some parameters and in the random effects".to_owned();
            return Err(DesignError::UnsupportedIntegral { reason });
        }
        self.likelihood.validate()
    }

    fn assign_clusters(&self, row_clusters: Vec<u32>) -> Option<Vec<u32>> {
        self.likelihood.assign_clusters(row_clusters)
    }

    fn describe_integration(&self) -> Option<Integration> {
        let groupings =
            self.likelihood.describe_integration().map(|it| it.groupings).unwrap_or_default();
        Some(Integration {
            method: IntegrationMethod::Exact,
            nodes: None,
            is_restricted: true,
            groupings,
        })
    }

    fn compute_conditional_moments(
        &self,
        point: &[f64],
        formulas: &[Expr],
    ) -> Vec<ConditionalMoments> {
        self.likelihood.compute_conditional_moments(point, formulas)
    }
}
