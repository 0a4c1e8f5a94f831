//! From a maximum to the covariance of the estimates.

use nalgebra::DMatrix;

use crate::error::UsageError;
use crate::fit::fitter::Fitter;
use crate::fit::options::Errors;
use crate::fit::partitioned::protocol::Quantity;
use crate::fit::restrictions::Restrictions;
use crate::fit::results::Position;
use crate::likelihood::{InformationKind, Likelihood};
use crate::linalg::{LowRankMatrix, SymmetricMatrix};
use crate::optimize::{Iterate, Maximum, VariableStatus, invert_information};

/// The clusters whose scores go into one matrix product, which bounds the memory for them.
const CLUSTER_BATCH_SIZE: usize = 256;

/// A maximum, with the regularity and covariance of its estimates.
pub struct Solution {
    pub maximum: Maximum,
    pub positions: Vec<Position>,
    /// In the optimiser's basis; zero for parameters that are fixed, or on a bound or a limit.
    pub covariance: Option<LowRankMatrix>,
    /// The covariance estimator that was used, which at a kink differs from the requested one.
    pub errors: Errors,
}

impl Fitter<'_> {
    /// The expected information. The outer product of the scores replaces it where it is
    /// unavailable, or infinite for a regular estimate.
    pub fn compute_fisher_information(
        &self,
        positions: &[Position],
        point: &[f64],
    ) -> (Errors, SymmetricMatrix) {
        let is_regular = |index: usize| positions[index].is_regular();
        if self.likelihood.has_expected_information()
            && !self.find_infinite_information(point).into_iter().any(is_regular)
        {
            let expected = self.likelihood.compute_information(InformationKind::Expected, point);
            if (0..point.len())
                .all(|index| !is_regular(index) || !expected[(index, index)].is_nan())
            {
                return (Errors::Expected, expected);
            }
        }
        (
            Errors::OuterProduct,
            self.likelihood.compute_information(InformationKind::OuterProduct, point),
        )
    }

    /// `clusters` gives each unit's cluster. A bootstrap starts from the observed information.
    pub fn build_solution(
        &self,
        restrictions: &Restrictions,
        maximum: Maximum,
        requested: Errors,
        clusters: Option<&[u32]>,
    ) -> Result<Solution, UsageError> {
        if requested == Errors::Expected && !self.likelihood.has_expected_information() {
            return Err(UsageError::Unavailable {
                operation: "the expected information",
                requirement: "a density, and no censoring",
            });
        }
        let positions = self.classify_estimates(restrictions, &maximum);
        let point = &maximum.iterate.point;
        let (source, information) = match requested {
            Errors::OuterProduct => (
                requested,
                self.likelihood.compute_information(InformationKind::OuterProduct, point),
            ),
            Errors::Expected => self.compute_fisher_information(&positions, point),
            _ if positions.contains(&Position::Kink) => {
                self.compute_fisher_information(&positions, point)
            }
            _ => (Errors::Observed, -maximum.hessian.clone()),
        };
        let is_sampled = self.model.has_sampling_weights();
        let errors =
            if requested == Errors::Robust || is_sampled { Errors::Robust } else { source };
        // The expected information about a nonregular estimate is infinite, but in a finite sample
        // its error still spreads to the other estimates. The observed information accounts for that.
        let invert = |positions: &[Position]| {
            self.invert_information(restrictions, &maximum, positions, &information)
        };
        let release = |&position| {
            if position == Position::Nonregular { Position::Interior } else { position }
        };
        let mut covariance = (source != Errors::Expected
            && positions.contains(&Position::Nonregular))
        .then(|| invert(&positions.iter().map(release).collect::<Vec<_>>()))
        .flatten()
        .or_else(|| invert(&positions));
        if errors == Errors::Robust {
            let mut meat = match clusters {
                Some(clusters) => self.compute_cluster_meat(point, clusters)?.into(),
                None if is_sampled => sum_weighted_products(self, point),
                None => self.likelihood.compute_information(InformationKind::OuterProduct, point),
            };
            // A fixed parameter has no variance, and its score may not be finite.
            meat.apply(|entry| *entry = if entry.is_finite() { *entry } else { 0.0 });
            covariance = covariance.map(|bread| bread.multiply(&meat.into()).multiply(&bread));
        }
        Ok(Solution { maximum, positions, covariance, errors })
    }

    /// The inverse of an information matrix, with the estimates that are not regular held fixed.
    pub fn invert_information(
        &self,
        restrictions: &Restrictions,
        maximum: &Maximum,
        positions: &[Position],
        information: &SymmetricMatrix,
    ) -> Option<LowRankMatrix> {
        let optimum = &maximum.iterate;
        let get_status = |index: usize| match positions[index] {
            Position::Kink => None,
            Position::Edge | Position::Nonregular => Some(VariableStatus::Fixed),
            Position::Boundary if maximum.limits.iter().any(|limit| limit.0 == index) => {
                Some(VariableStatus::AtBound)
            }
            _ => optimum.statuses[index].filter(|status| {
                *status != VariableStatus::Fixed
                    || restrictions.fixed_variables.iter().any(|fixed| fixed.0 == index)
            }),
        };
        let constraints = &self.model.row.constraints;
        let is_bound = |group: usize| {
            constraints
                .get(group)
                .is_some_and(|constraint| constraint.kind != crate::model::ConstraintKind::Support)
        };
        let active = optimum
            .active
            .iter()
            .copied()
            .filter(|constraint| is_bound(constraint.group))
            .collect();
        let iterate = Iterate {
            point: optimum.point.clone(),
            value: optimum.value,
            statuses: (0..positions.len()).map(get_status).collect(),
            active,
        };
        self.with_problem(restrictions, |problem| {
            invert_information(&problem, &iterate, information)
        })
    }

    /// The outer products of the clusters' scores, times G / (G - 1).
    fn compute_cluster_meat(
        &self,
        point: &[f64],
        clusters: &[u32],
    ) -> Result<DMatrix<f64>, UsageError> {
        let (meat, count) = match &self.remote {
            Some(remote) => remote.sum_cluster_products(self.likelihood.get_rule_index(), point),
            None => sum_cluster_products(&*self.likelihood, point, clusters),
        };
        if count < 2 {
            return Err(UsageError::Unavailable {
                operation: "a clustered covariance",
                requirement: "at least two clusters",
            });
        }
        Ok(meat * (count as f64 / (count - 1) as f64))
    }
}

/// The outer product of the scores with each sampling weight squared.
pub fn sum_weighted_products(fitter: &Fitter, point: &[f64]) -> SymmetricMatrix {
    if let Some(remote) = &fitter.remote {
        return remote
            .sum_matrix(Quantity::WeightedOuterProduct, fitter.likelihood.get_rule_index(), point)
            .into();
    }
    let weights = fitter.likelihood.unit_weights().unwrap_or_default();
    let squared = fitter
        .likelihood
        .reweight(&weights.iter().map(|weight| weight * weight).collect::<Vec<_>>());
    fitter.with_data(&squared).likelihood.compute_information(InformationKind::OuterProduct, point)
}

/// The sum of the outer products of the clusters' scores, and the number of clusters.
pub fn sum_cluster_products(
    likelihood: &dyn Likelihood,
    point: &[f64],
    clusters: &[u32],
) -> (DMatrix<f64>, usize) {
    let (mut products, mut count) = (DMatrix::zeros(point.len(), point.len()), 0);
    visit_cluster_scores(likelihood, point, clusters, |codes, scores| {
        products.gemm(1.0, scores, &scores.transpose(), 1.0);
        count += codes.len();
    });
    (products, count)
}

/// Calls `visit` with batches of clusters, and with their scores as columns.
pub fn visit_cluster_scores(
    likelihood: &dyn Likelihood,
    point: &[f64],
    clusters: &[u32],
    mut visit: impl FnMut(&[u32], &DMatrix<f64>),
) {
    let mut units: Vec<usize> = (0..likelihood.unit_count()).collect();
    units.sort_by_key(|&unit| clusters[unit]);
    let groups: Vec<&[usize]> = units.chunk_by(|&a, &b| clusters[a] == clusters[b]).collect();
    let add_score = likelihood.compute_scores(point);
    for batch in groups.chunks(CLUSTER_BATCH_SIZE) {
        let mut sums = DMatrix::zeros(point.len(), batch.len());
        for (units, sum) in batch.iter().zip(sums.as_mut_slice().chunks_mut(point.len())) {
            units.iter().for_each(|&unit| add_score(unit, sum));
        }
        visit(&Vec::from_iter(batch.iter().map(|units| clusters[units[0]])), &sums);
    }
}
