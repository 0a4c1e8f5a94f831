//! Proposes the frequencies at which the periodogram of the score is highest.

use std::f64::consts::PI;

use super::residuals::get_variable_index;
use super::root_finding::find_root;
use super::spectrum::{Band, SamplingPattern, SpectralPeak, Spectrum};
use super::wave_detection::Wave;
use crate::design::dataset::Dataset;
use crate::kernel::Program;
use crate::optimize::{Problem, Proposal, ProposalSource, Proposals, VariableKind};

pub struct FrequencyScan<'a> {
    wave: &'a Wave,
    data: &'a Dataset<'a>,
    sorted_rows: Vec<(f64, usize)>,
    sampling: SamplingPattern,
    variables: Vec<usize>,
}

impl<'a> FrequencyScan<'a> {
    /// `None` if the positions do not vary.
    pub fn new(wave: &'a Wave, data: &'a Dataset<'a>) -> Option<FrequencyScan<'a>> {
        let sorted_rows = wave.residuals.sort_rows(data);
        let parameters = wave.frequency_parameters.iter().chain(&wave.private_parameters);
        let variables = parameters.map(|&parameter| get_variable_index(data, parameter)).collect();
        Some(FrequencyScan {
            wave,
            data,
            sampling: SamplingPattern::new(&sorted_rows)?,
            sorted_rows,
            variables,
        })
    }

    fn evaluate(&self, program: &Program, point: &[f64]) -> f64 {
        Some(self.data.evaluate_row(program, point, 0)[0]).filter(|x| !x.is_nan()).unwrap_or(0.0)
    }

    /// The least and greatest frequency that the bounds of the variable at `index` allow.
    fn find_admissible_band(&self, problem: &Problem, point: &[f64], index: usize) -> Band {
        let bounds = [-1.0, 1.0].map(|sign| problem.variables[index].get_bound(sign).value);
        if self.wave.frequency_parameters.len() > 1 || bounds[0] < 0.0 && bounds[1] > 0.0 {
            return (0.0, f64::INFINITY);
        }
        let mut point = point.to_vec();
        let frequencies = self.wave.harmonics.iter().flat_map(|harmonic| {
            bounds.map(|bound| {
                point[index] = bound;
                self.evaluate(harmonic, &point).abs()
            })
        });
        frequencies.fold((f64::INFINITY, 0.0), |(min, max), x| (min.min(x), max.max(x)))
    }

    /// The highest peaks, and whether the scan left part of the model's range uncovered.
    fn find_spectral_peaks(&self, point: &[f64], admissible: Band) -> (Vec<SpectralPeak>, bool) {
        let (sampling, Wave { residuals, second_term, .. }) = (&self.sampling, self.wave);
        let bins = &residuals.compute_bins(
            self.data,
            &self.sorted_rows,
            point,
            second_term.as_ref().is_none_or(|term| term.is_chirp),
        );
        let has_unscanned_terms =
            self.wave.has_further_terms || residuals.is_density && second_term.is_some();
        let second_term = second_term.as_ref().filter(|_| !residuals.is_density).map(|term| {
            (self.data.evaluate_rows(&term.position, &[]).swap_remove(0), term.is_chirp)
        });
        let second_term =
            second_term.as_ref().map(|(positions, is_chirp)| (&positions[..], *is_chirp));
        let (peaks, is_truncated) =
            Spectrum { sampling, bins, is_density: residuals.is_density, admissible, second_term }
                .find_peaks();
        (peaks, is_truncated || has_unscanned_terms)
    }

    /// The variable values that give `harmonic` the frequency of `peak`, or its mirror image.
    fn solve_for_peak(
        &self,
        problem: &Problem,
        mut point: Vec<f64>,
        (index, harmonic): (usize, &Program),
        peak: &SpectralPeak,
    ) -> Option<Vec<(usize, f64)>> {
        let second_term = self.wave.second_term.as_ref().zip(peak.second_coefficient);
        let mut solve = |index: usize, program: &Program, target: f64| {
            point[index] = find_root(&problem.variables[index], |value| {
                point[index] = value;
                self.evaluate(program, &point) / target - 1.0
            })?;
            Some((index, point[index]))
        };
        let mut values = [1f64, -1.0].into_iter().find_map(|sign| {
            let sign = sign * peak.frequency.signum();
            let mut values = vec![solve(index, harmonic, sign * peak.frequency)?];
            if let Some((term, coefficient)) = second_term {
                let target = sign * coefficient;
                values.push(solve(
                    get_variable_index(self.data, term.parameter),
                    &term.coefficient,
                    target,
                )?);
            }
            Some(values)
        })?;
        let frequency_variables = &self.variables[..self.wave.frequency_parameters.len()];
        values.extend(frequency_variables.iter().filter(|&&i| i != index).map(|&i| (i, point[i])));
        Some(values)
    }
}

impl ProposalSource for FrequencyScan<'_> {
    fn propose(&self, problem: &Problem, point: &[f64]) -> Proposals {
        let frequency_variables = &self.variables[..self.wave.frequency_parameters.len()];
        let is_continuous =
            |i: usize| !matches!(problem.variables[i].kind, VariableKind::FiniteSet(_));
        let Some(&index) =
            frequency_variables.iter().find(|&&i| !problem.is_fixed(i) && is_continuous(i))
        else {
            return Proposals::default();
        };
        let admissible = self.find_admissible_band(problem, point, index);
        let (mut peaks, is_truncated) = self.find_spectral_peaks(point, admissible);
        // The residuals lack the fitted frequencies, which may belong to another harmonic or alias.
        // Without a free phase, distant positions also give a maximum every half cycle beside them.
        let fringe = PI / self.sampling.centre.abs();
        let shifts: &[f64] =
            if fringe * self.sampling.range < PI { &[0.0, -1.0, 1.0] } else { &[0.0] };
        for harmonic in self.wave.harmonics.iter().filter(|_| self.wave.second_term.is_none()) {
            let frequency =
                self.sampling.find_lowest_alias(self.evaluate(harmonic, point), admissible.0);
            peaks.extend(shifts.iter().map(|&shift| SpectralPeak {
                power: 0.0,
                frequency: if shift == 0.0 { frequency } else { frequency + shift * fringe },
                second_coefficient: None,
            }));
        }
        let mut bases = vec![point.to_vec()];
        if frequency_variables.len() > 1 {
            let base = bases.push_mut(point.to_vec());
            for &i in frequency_variables.iter().filter(|&&i| !problem.is_fixed(i)) {
                base[i] = problem.variables[i].hints.nominal_value;
            }
        }
        let mut moves = Vec::new();
        for (peak, base) in peaks.iter().flat_map(|peak| bases.iter().map(move |base| (peak, base)))
        {
            let solutions = (self.wave.harmonics.iter()).filter_map(|harmonic| {
                self.solve_for_peak(problem, base.clone(), (index, harmonic), peak)
            });
            let is_move =
                |values: &Vec<(usize, f64)>| (values[0].1 / point[index] - 1.0).abs() > 1e-12;
            moves.extend(solutions.filter(is_move).map(|values| Proposal {
                values,
                predicted_increase: peak.power,
                is_significant: true,
            }));
        }
        Proposals { moves, is_truncated }
    }

    fn replaces_random_starts(&self) -> bool {
        true
    }

    fn count_shape_variables(&self) -> usize {
        self.wave.frequency_parameters.len()
    }

    fn list_variables(&self) -> &[usize] {
        &self.variables
    }

    fn is_alias(&self, point: &[f64]) -> bool {
        let frequencies =
            self.wave.harmonics.iter().map(|harmonic| self.evaluate(harmonic, point).abs());
        self.sampling.is_lattice
            && frequencies.fold(f64::INFINITY, f64::min) > self.sampling.nyquist_frequency
    }
}
