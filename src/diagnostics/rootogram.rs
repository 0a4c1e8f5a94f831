//! The observed and expected frequencies of counts.

use super::empirical::EmpiricalDistribution;
use super::types::Rootogram;
use super::univariate::UnivariateFit;

const MAX_BINS: f64 = 40.0;
/// The expected frequencies are averaged over at most this many rows.
const MAX_AVERAGED_ROWS: usize = 5000;
/// The bins end at this quantile, if the largest count is more than `OUTLIER_RATIO` times as far out.
const TAIL_PROBABILITY: f64 = 0.98;
const OUTLIER_RATIO: f64 = 2.0;

impl UnivariateFit<'_> {
    /// `None` unless the rows are uncensored integers with more than two possible values.
    pub fn compute_rootogram(&self) -> Option<Rootogram> {
        let (data, support) = (self.data, self.x.domain.compute_range());
        let has_varying_trials =
            self.find_trials_input().is_some() && !self.is_identically_distributed();
        if !self.x.domain.is_integer
            || self.is_binary()
            || self.has_censored_rows()
            || has_varying_trials
        {
            return None;
        }
        let values = data.get_column(self.x.input_index()).iter().enumerate();
        let sample = EmpiricalDistribution::new(values.map(|(row, x)| (*x, data.get_weight(row))))?;
        let [min, tail, max] = [0.0, TAIL_PROBABILITY, 1.0].map(|p| sample.quantile(p));
        let first = (min - 1.0).max(support.lo.ceil());
        let last = (max + 1.0)
            .min(support.hi)
            .min(first + (OUTLIER_RATIO * (tail - first)).max(MAX_BINS - 1.0));
        let bin_width = ((last - first + 1.0) / MAX_BINS).ceil();
        let bin_count = ((last - first + 1.0) / bin_width).ceil() as usize;
        // Each bin holds the integers above one edge, up to the next.
        let edges: Vec<f64> =
            (0..=bin_count).map(|bin| first - 1.0 + bin as f64 * bin_width).collect();
        let cdf = self
            .model
            .observation_scheme
            .ln_cdf(&self.model.distribution, &self.x.to_unbounded_expr());
        let cdf = self.average_over_rows(data, MAX_AVERAGED_ROWS, &cdf.exp(), &edges);
        let bins = edges.array_windows().zip(cdf.array_windows()).map(
            |([after, until], [below, up_to])| {
                let observed = sample.cdf(*until) - sample.cdf(*after);
                (
                    0.5 * (after + 1.0 + until),
                    observed * data.total_weight,
                    (up_to - below).max(0.0) * data.total_weight,
                )
            },
        );
        Some(Rootogram { bins: bins.collect(), bin_width })
    }
}
