//! Quantile residuals, for rows that are censored or whose distributions differ.

use std::ops::RangeInclusive;

use super::empirical::{compute_normal_qq, generate_low_discrepancy};
use super::types::{Centre, Residuals};
use super::univariate::UnivariateFit;
use crate::inference::goodness_of_fit::CdfEvaluator;

/// More points than this only darken a scatter plot.
pub const MAX_SCATTER_POINTS: usize = 1500;
/// The largest residuals are always among them.
const EXTREME_RESIDUAL_COUNT: usize = 10;
/// If residuals for every row would take longer than this, they are computed for a subsample.
const RESIDUAL_BUDGET_NS: f64 = 5e8;
const RESIDUAL_COUNT_RANGE: RangeInclusive<usize> = 20_000..=5_000_000;

impl UnivariateFit<'_> {
    pub(crate) fn compute_residuals(&self, seed: u64) -> Option<Residuals> {
        let tails = CdfEvaluator::new(self.model)?;
        let max_rows = (RESIDUAL_BUDGET_NS / tails.cost()) as usize;
        let rows = self.sample_rows(
            max_rows.clamp(*RESIDUAL_COUNT_RANGE.start(), *RESIDUAL_COUNT_RANGE.end()),
        );
        let data = self.data.select_rows(Some(&rows));
        let residuals = tails.compute_quantile_residuals(&data, self.point, seed);
        let quantiles = compute_normal_qq(&residuals);
        // The mean of level numbers has no meaning.
        if self.is_identically_distributed() || !self.get_levels().is_empty() {
            return Some(Residuals { against_fitted: None, quantiles });
        }
        let mut shown: Vec<usize> = (0..rows.len()).collect();
        if rows.len() > MAX_SCATTER_POINTS {
            shown.select_nth_unstable_by(EXTREME_RESIDUAL_COUNT, |a, b| {
                residuals[*b].abs().total_cmp(&residuals[*a].abs())
            });
            shown.truncate(EXTREME_RESIDUAL_COUNT);
            shown.extend(
                generate_low_discrepancy()
                    .take(MAX_SCATTER_POINTS)
                    .map(|u| (u * rows.len() as f64) as usize),
            );
            shown.sort_unstable();
            shown.dedup();
        }
        let data = data.select_rows(Some(&shown));
        let centre = self.choose_centre(&data);
        let centres = match centre {
            Centre::Mean => self.evaluate_on_rows(&data, &self.build_centre(centre)),
            Centre::Median => self.compute_row_quantiles(&data, 0.5),
        };
        // A cure model may have no median, and the other rows alone would be a biased sample.
        if centres.contains(&f64::INFINITY) {
            return Some(Residuals { against_fitted: None, quantiles });
        }
        let points = centres.into_iter().zip(shown.iter().map(|row| residuals[*row])).collect();
        Some(Residuals { against_fitted: Some((centre, points)), quantiles })
    }
}
