//! The empirical distribution of a weighted sample.

use rayon::prelude::*;

use super::types::Curve;
use crate::math::phi_inverse;

/// The maximum number of points in a Q-Q plot or an empirical cdf.
const MAX_POINTS: usize = 300;

pub struct EmpiricalDistribution {
    /// Each distinct value, with its cumulative weight.
    steps: Vec<(f64, f64)>,
    pub total_weight: f64,
}

impl EmpiricalDistribution {
    /// From values and their weights. `None` if nothing has weight.
    pub fn new(weighted: impl Iterator<Item = (f64, f64)>) -> Option<EmpiricalDistribution> {
        let mut steps: Vec<_> =
            weighted.filter(|(value, weight)| value.is_finite() && *weight > 0.0).collect();
        steps.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut size = 0.0;
        for step in &mut steps {
            size += step.1;
            step.1 = size;
        }
        steps.dedup_by(|later, kept| {
            let tied = later.0 == kept.0;
            kept.1 = if tied { later.1 } else { kept.1 };
            tied
        });
        (!steps.is_empty()).then_some(EmpiricalDistribution { steps, total_weight: size })
    }

    /// The smallest value whose cdf is at least `probability`.
    pub fn quantile(&self, probability: f64) -> f64 {
        let at = self.steps.partition_point(|step| step.1 < probability * self.total_weight);
        self.steps[at.min(self.steps.len() - 1)].0
    }

    pub fn cdf(&self, value: f64) -> f64 {
        let above = self.steps.partition_point(|step| step.0 <= value);
        above.checked_sub(1).map_or(0.0, |at| self.steps[at].1 / self.total_weight)
    }

    /// Each distinct value, with its weight.
    pub fn iter_weights(&self) -> impl Iterator<Item = (f64, f64)> {
        let before = [0.0].into_iter().chain(self.steps.iter().map(|step| step.1));
        self.steps.iter().zip(before).map(|(step, before)| (step.0, step.1 - before))
    }

    /// The smallest gap between two values, to which the data may have been rounded.
    pub fn compute_resolution(&self) -> f64 {
        self.steps.array_windows().map(|[a, b]| b.0 - a.0).fold(f64::INFINITY, f64::min)
    }

    /// The empirical cdf, thinned to `MAX_POINTS` steps.
    pub fn build_cdf_curve(&self) -> Curve {
        let mut values: Vec<f64> = match self.steps.len() <= MAX_POINTS {
            true => self.steps.iter().map(|step| step.0).collect(),
            false => {
                (0..=MAX_POINTS).map(|i| self.quantile(i as f64 / MAX_POINTS as f64)).collect()
            }
        };
        values.dedup();
        values.into_iter().map(|value| (value, self.cdf(value))).collect()
    }

    /// The probabilities at which to compare quantiles: one for each observation of a small sample.
    /// A large sample keeps its extremes, and is thinned evenly on the logit scale between them.
    pub fn compute_plotting_positions(&self) -> Vec<f64> {
        let count = self.total_weight.round().max(self.steps.len() as f64);
        let mut ranks: Vec<f64> = match count <= MAX_POINTS as f64 {
            true => (0..count as usize).map(|rank| rank as f64).collect(),
            false => {
                let max_logit = (2.0 * count).ln();
                let logits = build_grid(-max_logit, max_logit, MAX_POINTS, false).into_iter();
                logits
                    .map(|logit| (count / (1.0 + (-logit).exp())).floor().min(count - 1.0))
                    .collect()
            }
        };
        ranks.dedup();
        ranks.into_iter().map(|rank| (rank + 0.5) / count).collect()
    }

    /// Positive, with an upper tail so long that a linear axis would show one bar.
    pub fn spans_decades(&self) -> bool {
        /// An exponential's 98% point is 2.3 of its interquartile ranges above the upper quartile.
        const HEAVY_TAIL_RATIO: f64 = 5.0;
        let [min, lower, upper, far] = [0.0, 0.25, 0.75, 0.98].map(|p| self.quantile(p));
        min > 0.0 && far > 20.0 * min && far > upper + HEAVY_TAIL_RATIO * (upper - lower)
    }
}

/// `count` values from `lo` to `hi`, evenly spaced or in a constant ratio.
pub fn build_grid(lo: f64, hi: f64, count: usize, logarithmic: bool) -> Vec<f64> {
    let at = |step: usize| match step as f64 / (count - 1) as f64 {
        1.0 => hi,
        fraction if logarithmic => lo * (hi / lo).powf(fraction),
        fraction => lo + fraction * (hi - lo),
    };
    (0..count).map(at).collect()
}

/// Standard normal quantiles against those of some values.
pub fn compute_normal_qq(values: &[f64]) -> Curve {
    let Some(sorted) = EmpiricalDistribution::new(values.iter().map(|value| (*value, 1.0))) else {
        return Vec::new();
    };
    sorted
        .compute_plotting_positions()
        .into_iter()
        .map(|p| (phi_inverse(p), sorted.quantile(p)))
        .collect()
}

/// Multiples of the golden ratio modulo 1, which are equidistributed and alias with no period.
pub fn generate_low_discrepancy() -> impl Iterator<Item = f64> {
    (0u32..).map(|index| (0.5 + f64::from(index) * std::f64::consts::GOLDEN_RATIO).fract())
}
