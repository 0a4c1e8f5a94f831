//! Finds the intervals in which there are many more observations than a density predicts.
//!
//! The ratio of observed to expected counts, less 1, is the directional derivative of the mixture's
//! mean log-likelihood towards a component on that interval (Lindsay, 1983), to first order.

use std::ops::Range;

use crate::initialize::windows::{
    MIN_DENSITY_WINDOW_LENGTH, WindowScan, compute_cell_width, compute_significance_threshold,
};

/// Distinct values in increasing order, with the weight and the log-density of each.
pub struct Histogram<'a> {
    pub values: &'a [f64],
    pub weights: &'a [f64],
    pub log_densities: &'a [f64],
    pub is_discrete: bool,
}

impl Histogram<'_> {
    /// The best disjoint ranges of indices, best first. `unit_weight` is the weight of one
    /// independent observation.
    pub fn find_excess_windows(&self, unit_weight: f64) -> Vec<Range<usize>> {
        let (values, count) = (self.values, self.values.len());
        let total_weight: f64 = self.weights.iter().sum();
        let cells = (0..count).map(|i| {
            let expected = total_weight
                * self.log_densities[i].exp()
                * compute_cell_width(i, count, |i| values[i]);
            if expected.is_finite() { (self.weights[i] - expected, expected) } else { (0.0, 0.0) }
        });
        let scan = WindowScan {
            min_length: if self.is_discrete { 1 } else { MIN_DENSITY_WINDOW_LENGTH },
            min_increase: unit_weight * compute_significance_threshold(count),
            is_count: true,
        };
        scan.find_windows(cells).into_iter().map(|window| window.cells).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan_uniform(cluster: impl Iterator<Item = f64>) -> Vec<[f64; 2]> {
        let mut values: Vec<f64> =
            (0..1000).map(|i| f64::from(i) / 1000.0).chain(cluster).collect();
        values.sort_by(f64::total_cmp);
        let (weights, log_densities) = (&vec![1.0; values.len()], &vec![0.0; values.len()]);
        let histogram = Histogram { values: &values, weights, log_densities, is_discrete: false };
        let windows = histogram.find_excess_windows(1.0).into_iter();
        windows.map(|window| [values[window.start], values[window.end - 1]]).collect()
    }

    #[test]
    fn a_cluster_is_found_and_a_correct_density_has_no_window() {
        assert!(scan_uniform(std::iter::empty()).is_empty());
        let [low, high] = scan_uniform((1..20).map(|i| 0.4003 + 1e-6 * f64::from(i)))[0];
        assert!(0.4 <= low && high <= 0.401, "{low} to {high}");
    }
}
