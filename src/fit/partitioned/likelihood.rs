//! A likelihood whose sums are passes over the partitions.

use std::sync::Arc;

use nalgebra::DVector;

use super::protocol::{Quantity, count_packed, unpack_symmetric};
use super::remote::{RankedRows, RemoteModel, sum_replies};
use crate::design::dataset::Dataset;
use crate::error::DesignError;
use crate::likelihood::{InformationKind, Integration, Likelihood, RuleSelection, UnitScores};
use crate::linalg::SymmetricMatrix;
use crate::optimize::{
    ConstraintKind, Constraints, DerivativeOrder, EvaluationError, FunctionEvaluation, Objective,
};

/// A typical round trip. It is a constant so that the cluster does not affect the search.
const PASS_LATENCY_NS: f64 = 5e7;

/// The constraints are those of the pilot sample, which gains any row that proves to be violated.
pub struct PartitionedLikelihood<'a> {
    pub remote: Arc<RemoteModel<'a>>,
    pub pilot: Box<dyn Likelihood + 'a>,
}

impl PartitionedLikelihood<'_> {
    fn violates_pilot_constraints(&self, point: &[f64]) -> bool {
        let constraints = self.pilot.constraints();
        constraints.constraint_kinds().iter().enumerate().any(|(group, &kind)| {
            kind == ConstraintKind::Inequality
                && constraints.evaluate_constraints(group, point).iter().any(|slack| *slack < 0.0)
        })
    }
}

impl Objective for PartitionedLikelihood<'_> {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        let dimension = point.len();
        let count = 2 + [0, dimension, dimension + count_packed(dimension)][order as usize];
        let mut sums = vec![0.0; count];
        if self.violates_pilot_constraints(point) {
            sums[0] = f64::NEG_INFINITY;
        } else {
            let quantity = Quantity::Derivatives(order as u8);
            let replies =
                self.remote.run_pass::<RankedRows>(quantity, self.get_rule_index(), point);
            let violations;
            (sums, violations) = sum_replies(replies, count);
            self.remote.require_rows(violations);
        }
        output.value = if sums[0].is_nan() { f64::NEG_INFINITY } else { sums[0] };
        output.roundoff_error = sums[1];
        if order >= DerivativeOrder::Gradient {
            output.gradient = DVector::from_column_slice(&sums[2..2 + dimension]);
        }
        if order == DerivativeOrder::Hessian {
            output.hessian = unpack_symmetric(dimension, &sums[2 + dimension..]).into();
        }
        Ok(())
    }

    /// Each partition takes any differences itself, within one pass.
    fn exact_order(&self) -> DerivativeOrder {
        DerivativeOrder::Hessian
    }

    fn sample_size(&self) -> f64 {
        self.remote.rows.sample.n
    }

    fn estimate_cost_ns(&self) -> f64 {
        PASS_LATENCY_NS
            + self.pilot.estimate_cost_ns() * self.sample_size() / self.pilot.sample_size()
    }

    fn constraints(&self) -> &dyn Constraints {
        self.pilot.constraints()
    }
}

/// The methods that need single units panic: the analyses that use them are refused earlier.
impl Likelihood for PartitionedLikelihood<'_> {
    fn unit_count(&self) -> usize {
        self.remote.rows.unit_count
    }

    fn unit_weights(&self) -> Option<&[f64]> {
        unreachable!("the weights of partitioned rows")
    }

    fn subsample(&self, unit_count: usize) -> Dataset<'_> {
        self.pilot.subsample(unit_count)
    }

    fn reweight(&self, _: &[f64]) -> Dataset<'_> {
        unreachable!("a resample of partitioned rows")
    }

    fn compute_scores(&self, _: &[f64]) -> UnitScores<'_> {
        unreachable!("the scores of partitioned rows")
    }

    fn has_expected_information(&self) -> bool {
        self.pilot.has_expected_information()
    }

    fn compute_information(&self, kind: InformationKind, point: &[f64]) -> SymmetricMatrix {
        let quantity = match kind {
            InformationKind::Expected => Quantity::ExpectedInformation,
            InformationKind::OuterProduct => Quantity::OuterProduct,
        };
        self.remote.sum_matrix(quantity, self.get_rule_index(), point).into()
    }

    fn passes_over_units(&self) -> bool {
        true
    }

    fn uses_centered_statistics(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), DesignError> {
        self.pilot.validate()
    }

    fn assign_clusters(&self, row_clusters: Vec<u32>) -> Option<Vec<u32>> {
        self.pilot.assign_clusters(row_clusters)
    }

    fn describe_integration(&self) -> Option<Integration> {
        let mut integration = self.pilot.describe_integration()?;
        let counts = integration.groupings.iter_mut().zip(&self.remote.rows.level_counts);
        counts.for_each(|((_, count), &total)| *count = total);
        Some(integration)
    }

    fn get_rule_selection(&self) -> Option<&RuleSelection> {
        self.pilot.get_rule_selection()
    }
}
