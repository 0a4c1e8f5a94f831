//! The rows that a pilot sample stands for, and the passes over them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use nalgebra::{DMatrix, DVector};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::protocol::{Quantity, Reply, Request, Setup, count_packed, unpack_symmetric};
use crate::data::{PartitionRow, PartitionTransport, Placement, Table};
use crate::design::levels::ResolvedLevels;
use crate::fit::results::Sample;

/// The most rows that one restart adds to the pilot sample.
const MAX_ADDED_ROWS: usize = 512;

/// What the first pass found.
pub struct PartitionedRows {
    pub transport: Arc<dyn PartitionTransport>,
    pub placement: Placement,
    /// The levels that the model takes from the table, whether their rows are used or not.
    pub levels: ResolvedLevels,
    pub sample: Sample,
    pub unit_count: usize,
    pub mean_weight: f64,
    /// The number of levels of each grouping of the random variables.
    pub level_counts: Vec<usize>,
    /// Whether each cluster lies within one partition.
    pub has_local_clusters: bool,
    pub added_rows: BTreeSet<PartitionRow>,
}

/// The rows, with one parameterisation of one model.
pub struct RemoteModel<'a> {
    pub rows: &'a PartitionedRows,
    pub setup: Setup,
    pub levels: ResolvedLevels,
    /// Set by [`RemoteModel::sum_cluster_products`].
    pub cluster_count: OnceLock<usize>,
}

impl PartitionedRows {
    /// The rows that `table` is a pilot sample of, if it is one.
    pub fn of<'a>(table: &'a Table) -> Option<&'a PartitionedRows> {
        table.population.as_ref()?.downcast_ref()
    }

    pub fn broadcast<T: DeserializeOwned + Default>(
        &self,
        request: Request,
        levels: &ResolvedLevels,
    ) -> impl Iterator<Item = Reply<T>> + use<T> {
        let replies = self.transport.broadcast(&self.placement, &request.encode(levels));
        replies.into_iter().map(|bytes| Reply::decode(&bytes))
    }
}

/// Rows of one partition, each with a priority of which the lowest is first.
pub type RankedRows = Vec<(f64, usize)>;

impl RemoteModel<'_> {
    pub fn run_pass<T: DeserializeOwned + Default>(
        &self,
        quantity: Quantity,
        rule: usize,
        point: &[f64],
    ) -> impl Iterator<Item = Reply<T>> + use<T> {
        let setup = Box::new(self.setup.clone());
        self.rows.broadcast(
            Request::Compute { setup, rule, point: point.to_vec(), quantity },
            &self.levels,
        )
    }

    /// Sums a `quantity` that is a symmetric matrix.
    pub fn sum_matrix(&self, quantity: Quantity, rule: usize, point: &[f64]) -> DMatrix<f64> {
        let replies = self.run_pass::<IgnoredAny>(quantity, rule, point);
        unpack_symmetric(point.len(), &sum_replies(replies, count_packed(point.len())).0)
    }

    /// The sum of the outer products of the clusters' scores, and the number of clusters.
    pub fn sum_cluster_products(&self, rule: usize, point: &[f64]) -> (DMatrix<f64>, usize) {
        let dimension = point.len();
        let (products, count) = if self.rows.has_local_clusters {
            let replies = self.run_pass::<usize>(Quantity::ClusterOuterProduct, rule, point);
            let (sums, counts) = sum_replies(replies, count_packed(dimension));
            (unpack_symmetric(dimension, &sums), counts.into_iter().sum())
        } else {
            let mut scores = BTreeMap::new();
            for reply in self.run_pass::<Vec<String>>(Quantity::ClusterScores, rule, point) {
                for (label, score) in reply.details.into_iter().zip(reply.numbers.chunks(dimension))
                {
                    *scores.entry(label).or_insert_with(|| DVector::zeros(dimension)) +=
                        DVector::from_column_slice(score);
                }
            }
            let mut products = DMatrix::zeros(dimension, dimension);
            scores.values().for_each(|score| products.ger(1.0, score, score, 1.0));
            (products, scores.len())
        };
        (products, *self.cluster_count.get_or_init(|| count))
    }

    /// Restarts the command if the pilot sample lacks any of the first rows of `partitions`.
    pub fn require_rows(&self, partitions: Vec<RankedRows>) {
        let mut rows = Vec::new();
        for (partition, ranked) in partitions.into_iter().enumerate() {
            rows.extend(ranked.into_iter().map(|(priority, row)| (priority, (partition, row))));
        }
        rows.retain(|(_, row)| !self.rows.added_rows.contains(row));
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        if !rows.is_empty() {
            let first = rows.into_iter().take(MAX_ADDED_ROWS).map(|(_, row)| row).collect();
            self.rows.transport.restart_with_rows(&self.rows.placement, first);
        }
    }
}

/// Adds the first `count` numbers of each reply in partition order, and lists the details.
pub fn sum_replies<T>(replies: impl Iterator<Item = Reply<T>>, count: usize) -> (Vec<f64>, Vec<T>) {
    let mut sums = vec![0.0; count];
    let add = |Reply { numbers, details }: Reply<T>| {
        sums.iter_mut().zip(numbers).for_each(|(sum, term)| *sum += term);
        details
    };
    let details = replies.map(add).collect();
    (sums, details)
}
