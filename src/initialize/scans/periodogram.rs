//! The generalised Lomb-Scargle periodogram (Zechmeister and Kürster, 2009) of a score, with the
//! trigonometric sums taken by extirpolation and an FFT (Press and Rybicki, 1989).

use std::f64::consts::TAU;

use rustfft::algorithm::Radix4;
use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftDirection};

/// Grid cells for each frequency of a band, which keeps the interpolation error near 1%.
const OVERSAMPLING: usize = 4;
/// Added to the normal equations, as a fraction of the total weight, to outweigh that error where
/// the sine or the cosine vanishes on every position.
const RIDGE_FRACTION: f64 = 0.01;

/// A score and its variance, at a position.
#[derive(Clone, Copy)]
pub struct Sample {
    pub position: f64,
    pub score: Complex64,
    pub weight: f64,
}

/// Computes bands of `count` angular frequencies that are `spacing` apart.
pub struct Periodogram {
    pub count: usize,
    pub spacing: f64,
    fft: Radix4<f64>,
}

impl Periodogram {
    pub fn new(count: usize, spacing: f64) -> Periodogram {
        let length = (OVERSAMPLING * count).next_power_of_two();
        Periodogram { count, spacing, fft: Radix4::new(length, FftDirection::Inverse) }
    }

    /// The approximate log-likelihood increase from a sinusoid of each frequency from `first`, if
    /// its sine and cosine are orthogonal.
    pub fn compute_power(&self, samples: &[Sample], first: f64) -> Vec<f64> {
        let total_weight: f64 = samples.iter().map(|sample| sample.weight).sum();
        let sums = self.compute_sums(samples.iter().map(|x| (x.position, x.score)), first);
        sums.into_iter().map(|sum| sum.norm_sqr() / total_weight).collect()
    }

    /// The same by weighted least squares with an intercept, for real scores that sum to zero.
    pub fn compute_least_squares_power(&self, samples: &[Sample], first: f64) -> Vec<f64> {
        let total: f64 = samples.iter().map(|sample| sample.weight).sum();
        let scores = self.compute_sums(samples.iter().map(|x| (x.position, x.score)), first);
        let [single, double] = [1.0, 2.0].map(|harmonic| {
            self.compute_sums(
                samples.iter().map(|x| (harmonic * x.position, x.weight.into())),
                first,
            )
        });
        let solve = |k: usize| {
            let (score, single, double) = (scores[k], single[k], double[k]);
            let variance =
                |sum: f64, mean: f64| (sum - mean * mean / total).max(0.0) + RIDGE_FRACTION * total;
            let cosine = variance(0.5 * (total + double.re), single.re);
            let sine = variance(0.5 * (total - double.re), single.im);
            let cross = 0.5 * double.im - single.re * single.im / total;
            let form = sine * score.re.powi(2) + cosine * score.im.powi(2)
                - 2.0 * cross * score.re * score.im;
            0.5 * form / (cosine * sine - cross * cross).max((RIDGE_FRACTION * total).powi(2))
        };
        (0..self.count).map(solve).collect()
    }

    /// Σ value · exp(i ω position) for each ω of the band that starts at `first`.
    fn compute_sums(
        &self,
        terms: impl Iterator<Item = (f64, Complex64)>,
        first: f64,
    ) -> Vec<Complex64> {
        let (length, centre) = (rustfft::Length::len(&self.fft), self.count / 2);
        let mut grid = vec![Complex64::ZERO; length];
        for (position, value) in terms {
            let value = value * Complex64::cis((first + centre as f64 * self.spacing) * position);
            let cell = (position * self.spacing / TAU).rem_euclid(1.0) * length as f64;
            let (u, base) = (cell.fract(), cell as usize + length - 1);
            // Cubic Lagrange weights on the four nearest cells.
            let weights = [
                -u * (u - 1.0) * (u - 2.0) / 6.0,
                (u + 1.0) * (u - 1.0) * (u - 2.0) / 2.0,
                -(u + 1.0) * u * (u - 2.0) / 2.0,
                (u + 1.0) * u * (u - 1.0) / 6.0,
            ];
            for (offset, weight) in weights.into_iter().enumerate() {
                grid[(base + offset) % length] += value * weight;
            }
        }
        self.fft.process(&mut grid);
        (0..self.count).map(|k| grid[(k + length - centre) % length]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_match_direct_summation_at_uneven_positions() {
        let terms: Vec<(f64, Complex64)> = (0..50)
            .map(f64::from)
            .map(|i| (i + 0.4 * (i * i).sin() - 20.0, (3.0 * i).cos().into()))
            .collect();
        let periodogram = Periodogram::new(128, 0.03);
        for (k, actual) in
            periodogram.compute_sums(terms.iter().copied(), 7.0).into_iter().enumerate()
        {
            let frequency = 7.0 + 0.03 * k as f64;
            let expected: Complex64 =
                terms.iter().map(|(t, x)| x * Complex64::cis(frequency * t)).sum();
            assert!((actual - expected).norm() < 0.15, "{k}: {actual} is not {expected}");
        }
    }

    #[test]
    fn least_squares_power_of_a_sinusoid_is_half_its_sum_of_squares() {
        let positions = (0..200).map(|i| f64::from(i) + 0.3 * f64::from(i * i).sin());
        let values: Vec<(f64, f64)> = positions.map(|t| (t, (1.3 * t + 0.5).sin())).collect();
        let mean = values.iter().map(|x| x.1).sum::<f64>() / 200.0;
        let samples: Vec<Sample> = values
            .iter()
            .map(|&(position, y)| Sample { position, score: (y - mean).into(), weight: 1.0 })
            .collect();
        let expected = 0.5 * samples.iter().map(|sample| sample.score.norm_sqr()).sum::<f64>();
        let power = Periodogram::new(300, 0.01).compute_least_squares_power(&samples, 0.0);
        assert!((power[130] / expected - 1.0).abs() < 0.04, "{} is not {expected}", power[130]);
        assert!(power.iter().all(|other| *other <= power[130]));
    }
}
