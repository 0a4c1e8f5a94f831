//! What fitting and inference may ask of a log-likelihood.

use super::integration::{ConditionalMoments, Integration, RuleSelection};
use crate::design::dataset::Dataset;
use crate::error::DesignError;
use crate::expr::Expr;
use crate::linalg::SymmetricMatrix;
use crate::optimize::Objective;

/// A log-likelihood that is a weighted sum over independent units.
///
/// Only the implementation knows which rows make a unit, so callers never drop, subsample or
/// resample rows themselves. Points and derivatives are in the standardised basis.
pub trait Likelihood: Objective + Send {
    fn unit_count(&self) -> usize;

    /// The weight of each unit; `None` if all are 1.
    fn unit_weights(&self) -> Option<&[f64]>;

    /// A deterministic sample of about `unit_count` whole units.
    fn subsample(&self, unit_count: usize) -> Dataset<'_>;

    /// The data with these weights for the units. A unit with weight 0 is left out.
    fn reweight(&self, unit_weights: &[f64]) -> Dataset<'_>;

    fn compute_scores(&self, point: &[f64]) -> UnitScores<'_>;

    fn has_expected_information(&self) -> bool;

    /// The weighted sum over the units of an information matrix.
    fn compute_information(&self, kind: InformationKind, point: &[f64]) -> SymmetricMatrix;

    /// Whether each evaluation passes over the units, so that a subsample is cheaper.
    fn passes_over_units(&self) -> bool;

    /// Whether the value comes from centred sufficient statistics, whose terms can cancel.
    fn uses_centered_statistics(&self) -> bool;

    /// Fails if the data do not have a structure that the model can be fitted to.
    fn validate(&self) -> Result<(), DesignError> {
        Ok(())
    }

    /// Each unit's cluster, given each row's. `None` if a unit spans clusters.
    fn assign_clusters(&self, row_clusters: Vec<u32>) -> Option<Vec<u32>> {
        Some(row_clusters)
    }

    /// `None` if nothing is integrated.
    fn describe_integration(&self) -> Option<Integration> {
        None
    }

    /// Present if the integral is a quadrature, whose accuracy the caller must choose.
    fn get_rule_selection(&self) -> Option<&RuleSelection> {
        None
    }

    /// The index of the quadrature rule in use, or 0.
    fn get_rule_index(&self) -> usize {
        self.get_rule_selection().map_or(0, RuleSelection::get_index)
    }

    /// The moments of each of `formulas`, which use the latent variables, given the data. Empty if
    /// the model has no such variable or the likelihood is not finite at `point`.
    fn compute_conditional_moments(
        &self,
        _point: &[f64],
        _formulas: &[Expr],
    ) -> Vec<ConditionalMoments> {
        Vec::new()
    }
}

/// Adds the weighted score of the given unit to a vector with an entry for each parameter.
pub type UnitScores<'a> = Box<dyn Fn(usize, &mut [f64]) + 'a>;

/// Whether sums of squares may be expanded about the data's centre into sufficient statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SummationMode {
    SufficientStatistics,
    PerRow,
}

/// An information matrix to sum over the rows instead of the Hessian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InformationKind {
    Expected,
    OuterProduct,
}
