//! Draws the weights of a nonparametric bootstrap sample.

use rand::RngExt;

use super::replicate::{RandomStream, sample_open_uniform};
use crate::likelihood::Likelihood;

/// With more observations than this, and than four per unit, each draw stands for several.
const MAX_DRAWS: f64 = 1e5;

pub struct Resampler<'a> {
    unit_count: usize,
    weights: Option<&'a [f64]>,
    scheme: Scheme,
}

/// What is drawn with replacement.
enum Scheme {
    Units,
    /// A unit of weight 3 is three observations.
    Observations {
        cumulative_weights: Vec<f64>,
    },
    Clusters {
        cluster_of_unit: Vec<usize>,
        cluster_count: usize,
    },
}

impl<'a> Resampler<'a> {
    /// `clusters` has a code for each unit.
    pub fn new(likelihood: &'a dyn Likelihood, clusters: Option<&[u32]>) -> Resampler<'a> {
        Resampler::from_weights(likelihood.unit_count(), likelihood.unit_weights(), clusters)
    }

    fn from_weights(
        unit_count: usize,
        weights: Option<&'a [f64]>,
        clusters: Option<&[u32]>,
    ) -> Self {
        let scheme = if let Some(codes) = clusters {
            let mut distinct = codes.to_vec();
            distinct.sort_unstable();
            distinct.dedup();
            let find_cluster = |code| distinct.partition_point(|other| other < code);
            let cluster_of_unit = codes.iter().map(find_cluster).collect();
            Scheme::Clusters { cluster_of_unit, cluster_count: distinct.len() }
        } else if let Some(weights) = weights {
            let accumulate = |total: &mut f64, weight: &f64| {
                *total += weight;
                Some(*total)
            };
            Scheme::Observations {
                cumulative_weights: weights.iter().scan(0.0, accumulate).collect(),
            }
        } else {
            Scheme::Units
        };
        Resampler { unit_count, weights, scheme }
    }

    /// Each unit's weight in one resample.
    pub fn draw_weights(&self, random: &mut RandomStream) -> Vec<f64> {
        let get_weight = |unit: usize| self.weights.map_or(1.0, |weights| weights[unit]);
        match &self.scheme {
            Scheme::Units => draw_counts(self.unit_count, random),
            Scheme::Clusters { cluster_of_unit, cluster_count } => {
                let counts = draw_counts(*cluster_count, random);
                (0..self.unit_count)
                    .map(|unit| counts[cluster_of_unit[unit]] * get_weight(unit))
                    .collect()
            }
            Scheme::Observations { cumulative_weights } => {
                let total = cumulative_weights[self.unit_count - 1];
                let draws = total.round().clamp(1.0, MAX_DRAWS.max(4.0 * self.unit_count as f64));
                let mut weights = vec![0.0; self.unit_count];
                for _ in 0..draws as usize {
                    let position = sample_open_uniform(random) * total;
                    let unit = cumulative_weights.partition_point(|sum| *sum < position);
                    weights[unit.min(self.unit_count - 1)] += total / draws;
                }
                // Fewer draws vary more than the full number would, so they are shrunk to match.
                if draws < total - 1.0 {
                    for (unit, weight) in weights.iter_mut().enumerate() {
                        *weight = get_weight(unit)
                            + (draws / total).sqrt() * (*weight - get_weight(unit));
                    }
                }
                weights
            }
        }
    }
}

/// How often each of `count` items occurs in `count` draws with replacement.
fn draw_counts(count: usize, random: &mut RandomStream) -> Vec<f64> {
    let mut counts = vec![0.0; count];
    (0..count).for_each(|_| counts[random.random_range(..count)] += 1.0);
    counts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inference::replicate::create_stream;

    #[test]
    fn units_of_one_cluster_are_drawn_together() {
        let resampler =
            Resampler::from_weights(4, Some(&[1.0, 1.0, 2.0, 1.0]), Some(&[7, 3, 7, 9]));
        for seed in 0..20 {
            let weights = resampler.draw_weights(&mut create_stream(seed, 0));
            assert_eq!(weights[2], 2.0 * weights[0]);
            assert_eq!(weights[0] + weights[1] + weights[3], 3.0);
        }
    }

    #[test]
    fn huge_frequency_weights_have_the_binomial_variance() {
        let resampler = Resampler::from_weights(2, Some(&[2e8, 8e8]), None);
        let draw_error = |seed| resampler.draw_weights(&mut create_stream(seed, 0))[0] - 2e8;
        let variance = (0..100).map(|seed| draw_error(seed).powi(2)).sum::<f64>() / 100.0;
        assert!((0.6..1.5).contains(&(variance / (1e9 * 0.2 * 0.8))), "{variance}");
    }
}
