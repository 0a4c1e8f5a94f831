//! Quantiles and robust scales of a data expression on a small pilot sample.

use crate::model::AggregateKind;

/// Enough rows to estimate the data's location and spread.
pub const PILOT_SAMPLE_SIZE: usize = 400;

pub struct PilotSummary {
    pub sorted: Vec<f64>,
    pub magnitude: f64,
    pub spread: f64,
}

impl PilotSummary {
    pub fn new(mut sorted: Vec<f64>) -> PilotSummary {
        sorted.retain(|value| value.is_finite());
        sorted.sort_unstable_by(f64::total_cmp);
        let mut summary = PilotSummary { sorted, magnitude: 1.0, spread: 1.0 };
        let [min, lower_quartile, median, upper_quartile, max] =
            [0.0, 0.25, 0.5, 0.75, 1.0].map(|p| summary.quantile(p));
        let first_positive =
            |options: &[f64]| options.iter().copied().find(|option| *option > 0.0).unwrap_or(1.0);
        summary.magnitude = first_positive(&[
            0.5 * (median.abs() + 0.5 * (lower_quartile.abs() + upper_quartile.abs())),
            0.25 * (min.abs() + max.abs()),
        ]);
        summary.spread = first_positive(&[
            (upper_quartile - lower_quartile) / 1.35,
            0.25 * (max - min),
            summary.magnitude,
        ]);
        summary
    }

    pub fn quantile(&self, p: f64) -> f64 {
        let position = p * self.sorted.len().saturating_sub(1) as f64;
        let value_at = |index: f64| self.sorted.get(index as usize).copied().unwrap_or(f64::NAN);
        value_at(position.floor())
            + position.fract() * (value_at(position.ceil()) - value_at(position.floor()))
    }

    pub fn estimate_statistic(&self, statistic: AggregateKind, row_count: usize) -> f64 {
        let count = self.sorted.len() as f64;
        let mean = self.sorted.iter().sum::<f64>() / count;
        match statistic {
            AggregateKind::Mean => mean,
            AggregateKind::Sum => mean * row_count as f64,
            AggregateKind::Variance => {
                self.sorted.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0)
            }
            AggregateKind::Quantile(p) => self.quantile(p),
        }
    }
}
