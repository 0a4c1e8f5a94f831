//! Finds the highest peaks of the residuals' periodogram, over the band that the positions resolve.

use std::f64::consts::{FRAC_PI_2, PI};

use rayon::prelude::*;
use rustfft::num_complex::Complex64;

use super::periodogram::{Periodogram, Sample};
use super::residuals::{ResidualBin, sort_positions};
use crate::initialize::windows::compute_cell_width;

/// Uneven positions do not alias, so they are scanned to this multiple of their mean Nyquist
/// frequency, while that takes no more than this many frequencies.
const UNEVEN_EXTENSION: (f64, f64) = (8.0, 524_288.0);
/// Beyond that, and up to this many frequencies, only a peak that noise cannot explain is kept.
const EXTENDED_FREQUENCY_COUNT: f64 = 65_000.0;
/// Such a peak exceeds the logarithm of that count by this much, and every lower frequency's peak,
/// of which it may be an alias, by this factor.
const EXTENDED_PEAK_MARGIN: (f64, f64) = (3.0, 1.1);
/// Positions are on a lattice if each gap is within this fraction of a multiple of the smallest,
/// and the lattice has at most this many points for each position.
const LATTICE_TOLERANCE: (f64, f64) = (0.05, 64.0);
/// The work limit of one scan, in frequencies plus samples read: this number, or this many for each
/// position.
const WORK_LIMIT: (usize, usize) = (1 << 24, 200);
/// One FFT covers this many frequencies, or as many as there are samples.
const BAND_SIZE: usize = 1 << 17;
/// Half the range resolves a quadratic term to this many steps of the whole range's grid.
const REFINEMENT_STEPS: f64 = 5.0;
const MAX_PEAKS: usize = 6;
/// Peaks below this fraction of the highest are not kept.
const MIN_RELATIVE_POWER: f64 = 0.4;

/// The least and the greatest angular frequency.
pub type Band = (f64, f64);

/// The residuals of a fit, to be scanned for a sinusoid.
#[derive(Clone, Copy)]
pub struct Spectrum<'a> {
    pub sampling: &'a SamplingPattern,
    pub bins: &'a [ResidualBin],
    pub is_density: bool,
    /// The frequencies that the model's bounds allow.
    pub admissible: Band,
    /// The positions of a second term of the angle by row, and whether that is a chirp.
    pub second_term: Option<(&'a [f64], bool)>,
}

#[derive(Clone, Copy)]
pub struct SpectralPeak {
    /// The approximate increase in the log-likelihood.
    pub power: f64,
    pub frequency: f64,
    pub second_coefficient: Option<f64>,
}

impl Spectrum<'_> {
    /// The highest peaks, and whether the work limit truncated the scan.
    pub fn find_peaks(&self) -> (Vec<SpectralPeak>, bool) {
        let SamplingPattern { nyquist_frequency: nyquist, spacing, is_lattice, .. } =
            *self.sampling;
        match self.admissible {
            _ if self.second_term.is_some() => self.scan_two_terms().unwrap_or((Vec::new(), true)),
            // Every other frequency is an alias of one in this band.
            (_, max) if is_lattice && max > nyquist => self.scan_band((0.0, nyquist), None),
            (min, f64::INFINITY) => {
                let width =
                    (UNEVEN_EXTENSION.1 * spacing).clamp(nyquist, UNEVEN_EXTENSION.0 * nyquist);
                let (mut peaks, is_truncated) = self.scan_band((min, min + width), None);
                let extended = (min + width, min + EXTENDED_FREQUENCY_COUNT * spacing);
                if extended.0 < extended.1 {
                    let min_power = (EXTENDED_FREQUENCY_COUNT.ln() + EXTENDED_PEAK_MARGIN.0)
                        .max(peaks.first().map_or(0.0, |peak| EXTENDED_PEAK_MARGIN.1 * peak.power));
                    peaks.extend(
                        self.scan_band(extended, None)
                            .0
                            .into_iter()
                            .filter(|peak| peak.power > min_power),
                    );
                }
                (peaks, is_truncated)
            }
            band => self.scan_band(band, None),
        }
    }

    /// Past the work limit, the middle half of the positions selects the second coefficients to try.
    /// That finds a strong signal, but the scan counts as truncated.
    fn scan_two_terms(&self) -> Option<(Vec<SpectralPeak>, bool)> {
        let ((positions, is_chirp), count) = (self.second_term?, self.bins.len());
        let mut dechirp = Dechirp::new(self.sampling, self.bins, positions, is_chirp)?;
        let band = (0.0, self.sampling.nyquist_frequency);
        let work =
            dechirp.coefficients.len() as f64 * (band.1 / self.sampling.spacing + count as f64);
        let is_truncated = work > self.get_work_limit() as f64;
        if is_truncated {
            let bins = &self.bins[count / 4..count - count.div_ceil(4)];
            let sampling =
                &SamplingPattern::new(&Vec::from_iter(bins.iter().map(|x| (x.position, x.row))))?;
            let (peaks, _) = Spectrum { sampling, bins, ..*self }.scan_two_terms()?;
            let is_near = |x: f64, peak: &SpectralPeak| {
                peak.second_coefficient
                    .is_some_and(|y| (x - y).abs() < REFINEMENT_STEPS * dechirp.spacing)
            };
            dechirp.coefficients.retain(|&x| peaks.iter().any(|peak| is_near(x, peak)));
        }
        let (peaks, is_band_truncated) = self.scan_band(band, Some(&dechirp));
        Some((peaks, is_truncated || is_band_truncated))
    }

    fn get_work_limit(&self) -> usize {
        WORK_LIMIT.0.max(WORK_LIMIT.1 * self.bins.len())
    }

    fn scan_band(
        &self,
        (first, last): Band,
        dechirp: Option<&Dechirp>,
    ) -> (Vec<SpectralPeak>, bool) {
        let (spacing, max_work) = (self.sampling.spacing, self.get_work_limit());
        let mut samples = match self.is_density {
            true => sample_density(self.bins, ((last / spacing) as usize).min(max_work / 16)),
            false => sample_score(self.bins),
        };
        samples.iter_mut().for_each(|sample| sample.position -= self.sampling.centre);
        let count = (((last - first) / spacing) as usize).saturating_add(2);
        let periodogram = Periodogram::new(count.min(BAND_SIZE.max(samples.len())), spacing);
        let part_count = count.div_ceil(periodogram.count);
        let task_count =
            part_count.saturating_mul(dechirp.map_or(1, |dechirp| dechirp.coefficients.len()));
        let max_tasks = max_work / (periodogram.count + samples.len());
        let scan_part = |task: usize| {
            let start = first + ((task % part_count) * periodogram.count) as f64 * spacing;
            let coefficient = dechirp.map(|dechirp| dechirp.coefficients[task / part_count]);
            let power = match dechirp.zip(coefficient) {
                Some((dechirp, coefficient)) => {
                    periodogram.compute_power(&dechirp.apply(&samples, coefficient), start)
                }
                None if self.is_density => periodogram.compute_power(&samples, start),
                None => periodogram.compute_least_squares_power(&samples, start),
            };
            let create_peak = |(index, power): (f64, f64)| {
                // At the ends of the band the sine or the cosine may vanish on every position.
                let frequency = (start + index * spacing)
                    .min(last - 0.25 * spacing)
                    .max(first + 0.25 * spacing);
                let frequency = match dechirp.zip(coefficient) {
                    Some((dechirp, coefficient)) => frequency - coefficient * dechirp.slope,
                    None => self.sampling.find_lowest_alias(frequency, self.admissible.0),
                };
                SpectralPeak { power, frequency, second_coefficient: coefficient }
            };
            let peaks = list_local_maxima(&power).map(create_peak);
            keep_highest(peaks.filter(|peak| peak.frequency <= self.admissible.1).collect())
        };
        let peaks = (0..task_count.min(max_tasks)).into_par_iter().flat_map_iter(scan_part);
        (keep_highest(peaks.collect()), task_count > max_tasks)
    }
}

/// The frequencies that a set of positions resolves.
pub struct SamplingPattern {
    pub centre: f64,
    pub range: f64,
    /// The frequency step that adds a quarter cycle over the range.
    pub spacing: f64,
    /// For uneven positions, that of their mean gap.
    pub nyquist_frequency: f64,
    pub is_lattice: bool,
}

impl SamplingPattern {
    /// `None` if the positions do not vary.
    pub fn new(sorted_rows: &[(f64, usize)]) -> Option<SamplingPattern> {
        let (first, last) = (sorted_rows.first()?.0, sorted_rows.last()?.0);
        let gaps = || sorted_rows.array_windows().map(|[a, b]| b.0 - a.0).filter(|gap| *gap > 0.0);
        let (min_gap, gap_count) = (gaps().reduce(f64::min)?, gaps().count() as f64);
        let step_count: f64 = gaps().map(|gap| (gap / min_gap).round()).sum();
        let is_lattice = step_count <= LATTICE_TOLERANCE.1 * gap_count
            && gaps()
                .all(|gap| (gap / min_gap - (gap / min_gap).round()).abs() < LATTICE_TOLERANCE.0);
        let (centre, range) = (0.5 * (first + last), last - first);
        let nyquist_frequency = PI * (if is_lattice { step_count } else { gap_count }) / range;
        (range.is_finite() && nyquist_frequency.is_finite()).then_some(SamplingPattern {
            centre,
            range,
            spacing: FRAC_PI_2 / range,
            nyquist_frequency,
            is_lattice,
        })
    }

    /// The lowest frequency of at least `min_frequency` that looks the same at these positions.
    pub fn find_lowest_alias(&self, frequency: f64, min_frequency: f64) -> f64 {
        let period = 2.0 * self.nyquist_frequency;
        let lift = |alias: f64| min_frequency + (alias - min_frequency).rem_euclid(period);
        if self.is_lattice { lift(frequency).min(lift(-frequency)) } else { frequency.abs() }
    }
}

/// Removes a second term of the angle, for each of some `coefficients` that are `spacing` apart.
struct Dechirp {
    /// The second position of each bin, less `slope` times the first.
    offsets: Vec<f64>,
    slope: f64,
    spacing: f64,
    coefficients: Vec<f64>,
}

impl Dechirp {
    /// `positions` are the second term's, by row. In a chirp they are a function of the first term's.
    fn new(
        sampling: &SamplingPattern,
        bins: &[ResidualBin],
        positions: &[f64],
        is_chirp: bool,
    ) -> Option<Dechirp> {
        let get_change = |bin: &ResidualBin| positions[bin.row] - positions[bins[0].row];
        let slope = if is_chirp { get_change(bins.last()?) / sampling.range } else { 0.0 };
        let get_offset =
            |bin: &ResidualBin| get_change(bin) - slope * (bin.position - bins[0].position);
        let offsets: Vec<f64> = bins.iter().map(get_offset).collect();
        let pattern = SamplingPattern::new(&sort_positions(offsets.clone()))?;
        let max_phase = match is_chirp {
            // A quadratic that sweeps the whole band departs from its chord by this phase.
            true => sampling.nyquist_frequency * sampling.range / 8.0,
            false => pattern.nyquist_frequency * pattern.range,
        };
        // The grid avoids zero, which the root finder cannot solve for.
        let count = (max_phase / FRAC_PI_2) as i64 + 2;
        let coefficients = (-count..count).map(|k| (k as f64 + 0.5) * pattern.spacing).collect();
        Some(Dechirp { offsets, slope, spacing: pattern.spacing, coefficients })
    }

    fn apply(&self, samples: &[Sample], coefficient: f64) -> Vec<Sample> {
        let rotate = |(sample, offset): (&Sample, &f64)| Sample {
            score: sample.score * Complex64::cis(coefficient * offset),
            ..*sample
        };
        samples.iter().zip(&self.offsets).map(rotate).collect()
    }
}

/// The scores, less the part that an intercept would explain.
fn sample_score(bins: &[ResidualBin]) -> Vec<Sample> {
    let mean =
        bins.iter().map(|x| x.score).sum::<f64>() / bins.iter().map(|x| x.information).sum::<f64>();
    let create_sample = |bin: &ResidualBin| Sample {
        position: bin.position,
        score: (bin.score - mean * bin.information).into(),
        weight: bin.information,
    };
    bins.iter().map(create_sample).collect()
}

/// The observed counts, less the expected counts on `cell_count` equal cells.
fn sample_density(bins: &[ResidualBin], cell_count: usize) -> Vec<Sample> {
    let create_sample =
        |position, score: f64| Sample { position, score: score.into(), weight: score.max(0.0) };
    let mut samples: Vec<_> =
        bins.iter().map(|x| create_sample(x.position, x.score + x.information)).collect();
    let last = bins.len() - 1;
    let width = (bins[last].position - bins[0].position) / cell_count as f64;
    for position in (0..cell_count).map(|cell| bins[0].position + (cell as f64 + 0.5) * width) {
        let above = bins.partition_point(|bin| bin.position < position).clamp(1, last);
        let k =
            above - usize::from(2.0 * position < bins[above - 1].position + bins[above].position);
        let bin_width = compute_cell_width(k, bins.len(), |k| bins[k].position);
        samples.push(create_sample(position, -bins[k].information * width / bin_width));
    }
    samples
}

/// The fractional index and the height of each local maximum, by parabolic interpolation.
fn list_local_maxima(power: &[f64]) -> impl Iterator<Item = (f64, f64)> {
    (0..power.len()).filter_map(|k| {
        let [before, after] =
            [k.wrapping_sub(1), k + 1].map(|j| power.get(j).copied().unwrap_or(0.0));
        let offset = 0.5 * (before - after) / (before - 2.0 * power[k] + after);
        let height = power[k] - 0.25 * (before - after) * offset;
        (power[k] > before && power[k] >= after).then_some((k as f64 + offset, height))
    })
}

fn keep_highest(mut peaks: Vec<SpectralPeak>) -> Vec<SpectralPeak> {
    let highest = peaks.iter().map(|peak| peak.power).fold(0.0, f64::max);
    peaks.retain(|peak| peak.power >= MIN_RELATIVE_POWER * highest);
    peaks.sort_by(|a, b| b.power.total_cmp(&a.power));
    peaks.truncate(MAX_PEAKS);
    peaks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_frequency(positions: Vec<f64>, frequency: f64, admissible: Band) -> f64 {
        let sorted = sort_positions(positions);
        let create_bin = |&(position, row): &(f64, usize)| ResidualBin {
            position,
            row,
            score: (frequency * position).sin(),
            information: 0.5,
        };
        let (sampling, bins) = (
            &SamplingPattern::new(&sorted).unwrap(),
            &sorted.iter().map(create_bin).collect::<Vec<_>>(),
        );
        let peaks = Spectrum { sampling, bins, is_density: false, admissible, second_term: None }
            .find_peaks()
            .0;
        keep_highest(peaks)[0].frequency
    }

    #[test]
    fn a_lattice_gives_the_lowest_admissible_alias() {
        for (min, expected) in [(0.0, 1.0), (2.0, 2.0 * PI - 1.0)] {
            let actual = find_frequency(
                (0..200).map(f64::from).collect(),
                2.0 * PI + 1.0,
                (min, f64::INFINITY),
            );
            assert!((actual - expected).abs() < 1e-3, "{actual} is not {expected}");
        }
    }

    #[test]
    fn uneven_positions_resolve_frequencies_far_above_their_mean_nyquist_frequency() {
        let positions = (0..100).map(f64::from).map(|i| i + 0.5 * (i * i).sin()).collect();
        assert!((find_frequency(positions, 170.0, (0.0, f64::INFINITY)) - 170.0).abs() < 3e-3);
    }
}
