//! The Laplace approximation for a continuous latent series, with its exact gradient and Hessian.
//!
//! The values of all the variables on all the rows form one vector, row by row, so the Hessian in
//! them is banded. On a long series, each search for the mode starts from the first that was found.

use std::borrow::Cow;
use std::f64::consts::TAU;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::inputs::SeriesInputs;
use super::laplace_programs::{LaplaceModel, LaplacePrograms};
use crate::expr::upper_triangle_indices;
use crate::kernel::check_cancellation;
use crate::linalg::{BandFactor, BandMatrix};

/// A pass over this many values takes much longer than handing it to another thread.
const MIN_TASK_VALUES: usize = 16_384;
/// The parallel starts of a search run on fewer rows. On more, the first evaluation is at the maximum of
/// a subsample, so it does not depend on the scheduling of threads.
const MIN_WARM_START_ROWS: usize = 16_384;
const MAX_ITERATIONS: usize = 200;
/// Below this Newton decrement per value, one more step reaches the mode to rounding error.
const FINAL_DECREMENT: f64 = 1e-13;
/// Below this decrement the quadratic model is exact enough that a step needs no test.
const UNTESTED_DECREMENT: f64 = 1e-4;
/// A step must achieve this fraction of the increase that its slope predicts.
const SUFFICIENT_INCREASE: f64 = 1e-4;
const STEP_REDUCTION: f64 = 0.25;
/// The first multiple of the diagonal that is added to an indefinite Hessian, and its growth.
const DAMPING: (f64, f64) = (1e-3, 8.0);

type Columns<'c> = Vec<Cow<'c, [f64]>>;

pub struct Laplace<'a> {
    programs: &'a LaplacePrograms,
    inputs: &'a SeriesInputs<'a>,
    first_mode: &'a OnceLock<Vec<f64>>,
    variable_count: usize,
    row_count: usize,
    /// The index in the vector of each value of the first row's window. The values that precede the
    /// first row are padding.
    offsets: Vec<usize>,
    padding: usize,
    bandwidth: usize,
}

pub struct Mode {
    values: Vec<f64>,
    /// Of the negative Hessian.
    factor: BandFactor,
    pub log_likelihood: f64,
    /// The absolute sum of the terms of `log_likelihood`.
    pub magnitude: f64,
}

impl<'a> Laplace<'a> {
    pub fn new(
        model: &LaplaceModel,
        programs: &'a LaplacePrograms,
        inputs: &'a SeriesInputs<'a>,
        first_mode: &'a OnceLock<Vec<f64>>,
    ) -> Laplace<'a> {
        let variable_count = model.inverse_links.len();
        let padding = variable_count * model.window.iter().map(|it| it.1).max().unwrap_or(0);
        let offsets: Vec<usize> = model
            .window
            .iter()
            .map(|(variable, lag)| padding + variable - lag * variable_count)
            .collect();
        let bandwidth = padding + variable_count - 1 - offsets.iter().min().unwrap_or(&0);
        let row_count = inputs.index.offsets[inputs.index.series_count()];
        Laplace {
            programs,
            inputs,
            first_mode,
            variable_count,
            row_count,
            offsets,
            padding,
            bandwidth,
        }
    }

    fn size(&self) -> usize {
        self.padding + self.row_count * self.variable_count
    }

    /// The number of passes over the vector that are worth a task of their own.
    fn count_serial_tasks(&self) -> usize {
        MIN_TASK_VALUES.div_ceil(self.size().max(1))
    }

    /// `None` if the joint density has no regular maximum in the latent values.
    pub fn find_mode(&self, point: &[f64]) -> Option<Mode> {
        if let Some(mode) = self.first_mode.get().and_then(|it| self.search_mode(point, it.clone()))
        {
            return Some(mode);
        }
        let mut values = vec![0.0; self.size() + self.bandwidth];
        let starts =
            self.inputs.with_columns(&[], |data| self.programs.start.evaluate_rows(data, point));
        for (variable, start) in starts.iter().enumerate() {
            add_strided(&mut values[self.padding + variable..], self.variable_count, 1.0, start);
        }
        let mode = self.search_mode(point, values)?;
        if self.row_count >= MIN_WARM_START_ROWS {
            self.first_mode.get_or_init(|| mode.values.clone());
        }
        Some(mode)
    }

    /// Newton's method with a line search, from `values`.
    fn search_mode(&self, point: &[f64], mut values: Vec<f64>) -> Option<Mode> {
        let (size, window_size) = (self.size(), self.offsets.len());
        let mut outputs = self.create_columns(window_size * (window_size + 3) / 2);
        let evaluate = |values: &[f64], outputs: &mut [Vec<f64>]| {
            check_cancellation();
            self.inputs.with_columns(&[&self.split_vector(values)], |data| {
                self.programs.joint.fill_rows(data, point, outputs)
            })
        };
        let (mut sums, mut step) = (evaluate(&values, &mut outputs), values.clone());
        let (mut storage, mut is_converged) = (BandMatrix::zeros(size, self.bandwidth), false);
        for _ in 0..MAX_ITERATIONS {
            let (factor, is_damped) =
                self.factorize(storage, &outputs[window_size..]).filter(|_| sums[0].is_finite())?;
            if is_converged {
                let log_volume = 0.5
                    * ((size - self.padding) as f64 * TAU.ln() - factor.compute_log_determinant());
                let (log_likelihood, magnitude) =
                    (sums[0] + log_volume, sums[1] + log_volume.abs());
                return (!is_damped).then_some(Mode { values, factor, log_likelihood, magnitude });
            }
            self.assemble_vector(&outputs[..window_size], &mut step);
            let decrement = factor.solve_in_place(&mut step);
            let roundoff = f64::EPSILON * sums[1];
            is_converged = decrement < FINAL_DECREMENT * size as f64 + roundoff;
            storage = factor.into_storage();
            let (previous, mut length, mut change) = (sums[0], 1.0, 1.0);
            loop {
                add_strided(&mut values, 1, change, &step);
                sums = evaluate(&values, &mut outputs);
                let is_untested = decrement < UNTESTED_DECREMENT + roundoff && sums[0].is_finite();
                if is_untested || sums[0] - previous >= SUFFICIENT_INCREASE * length * decrement {
                    break;
                } else if length < f64::EPSILON || !decrement.is_finite() {
                    return None;
                }
                (length, change) = (STEP_REDUCTION * length, (STEP_REDUCTION - 1.0) * length);
            }
        }
        None
    }

    /// Factorises the negative of the Hessian with these window entries, and says if that needed damping.
    fn factorize(
        &self,
        mut storage: BandMatrix,
        entries: &[Vec<f64>],
    ) -> Option<(BandFactor, bool)> {
        let mut damping = 0.0;
        while damping < f64::EPSILON.recip() {
            self.assemble_band(entries, &mut storage);
            let mut diagonal = storage.values.iter_mut().step_by(self.bandwidth + 1);
            diagonal.by_ref().take(self.padding).for_each(|entry| *entry = 1.0);
            if damping > 0.0 {
                diagonal.for_each(|entry| *entry += damping * entry.abs().max(f64::EPSILON));
            }
            match storage.factorize() {
                Ok(factor) => return Some((factor, damping > 0.0)),
                Err(failed) => (storage, damping) = (failed, (DAMPING.1 * damping).max(DAMPING.0)),
            }
        }
        None
    }

    /// The gradient, and then the upper triangle of the Hessian.
    pub fn differentiate(&self, point: &[f64], mode: &Mode) -> Vec<f64> {
        let (inverse, solutions) = (mode.factor.invert_band(), self.split_vector(&mode.values));
        let (covariances, count) = (self.split_band(&inverse), point.len());
        let sensitivities = self.solve_sensitivities(point, mode, &covariances);
        let windows: Columns = sensitivities.iter().flat_map(|it| self.split_vector(it)).collect();
        let mut outputs = self.create_columns(count * covariances.len());
        let mut sums = self.inputs.with_columns(&[&solutions, &covariances, &windows], |data| {
            self.programs.get_lagrangian().fill_rows(data, point, &mut outputs)
        });
        let to_direction = |entries: &[Vec<f64>]| {
            let mut direction = BandMatrix::zeros(self.size(), self.bandwidth);
            self.assemble_band(entries, &mut direction);
            mode.factor.differentiate_in_place(&mut direction);
            direction
        };
        let directions: Vec<BandMatrix> = outputs
            .par_chunks(covariances.len())
            .with_min_len(self.count_serial_tasks())
            .map(to_direction)
            .collect();
        let pairs: Vec<(usize, usize)> = upper_triangle_indices(count).collect();
        let entries =
            pairs.par_iter().zip(&mut sums[count..]).with_min_len(self.count_serial_tasks());
        entries.for_each(|(&(i, j), entry)| {
            *entry +=
                0.5 * mode.factor.compute_trace_product(&inverse, &directions[i], &directions[j]);
        });
        sums.pop();
        sums
    }

    /// The adjoint of the mode, and then the mode's derivative in each parameter.
    fn solve_sensitivities(
        &self,
        point: &[f64],
        mode: &Mode,
        covariances: &Columns,
    ) -> Vec<Vec<f64>> {
        let outputs =
            self.inputs.with_columns(&[&self.split_vector(&mode.values), covariances], |data| {
                self.programs.get_sensitivities().evaluate_rows(data, point)
            });
        let solve = |window: &[Vec<f64>]| {
            let mut vector = vec![0.0; mode.values.len()];
            self.assemble_vector(window, &mut vector);
            mode.factor.solve_in_place(&mut vector);
            vector
        };
        outputs
            .par_chunks(self.offsets.len())
            .with_min_len(self.count_serial_tasks())
            .map(solve)
            .collect()
    }

    /// For each parameter, each row's part of the gradient.
    pub fn compute_scores(&self, point: &[f64], mode: &Mode) -> Vec<Vec<f64>> {
        let inverse = mode.factor.invert_band();
        let covariances = self.split_band(&inverse);
        let adjoint = self.solve_sensitivities(point, mode, &covariances).swap_remove(0);
        let added =
            [&self.split_vector(&mode.values)[..], &covariances, &self.split_vector(&adjoint)];
        self.inputs
            .with_columns(&added, |data| self.programs.compile_scores().evaluate_rows(data, point))
    }

    /// On the links' scales: each row's window at the mode, and the upper triangle of its covariance.
    pub fn describe_windows(&self, mode: &Mode) -> [Vec<Vec<f64>>; 2] {
        let inverse = mode.factor.invert_band();
        [self.split_vector(&mode.values), self.split_band(&inverse)]
            .map(|it| it.into_iter().map(Cow::into_owned).collect())
    }

    /// Unlike clones, zeroed allocations are first touched by the threads that fill them.
    fn create_columns(&self, count: usize) -> Vec<Vec<f64>> {
        (0..count).map(|_| vec![0.0; self.row_count]).collect()
    }

    fn split_vector<'v>(&self, vector: &'v [f64]) -> Columns<'v> {
        self.offsets
            .iter()
            .map(|&offset| take_strided(&vector[offset..], self.variable_count, self.row_count))
            .collect()
    }

    fn iter_band_offsets(&self, band: &BandMatrix) -> impl Iterator<Item = usize> + use<> {
        let locate = |(i, j): (usize, usize)| band.locate(self.offsets[i], self.offsets[j]);
        upper_triangle_indices(self.offsets.len()).map(locate).collect::<Vec<_>>().into_iter()
    }

    fn split_band<'v>(&self, band: &'v BandMatrix) -> Columns<'v> {
        let stride = self.variable_count * (self.bandwidth + 1);
        self.iter_band_offsets(band)
            .map(|offset| take_strided(&band.values[offset..], stride, self.row_count))
            .collect()
    }

    fn assemble_vector(&self, window: &[Vec<f64>], vector: &mut [f64]) {
        vector.fill(0.0);
        for (&offset, column) in self.offsets.iter().zip(window) {
            add_strided(&mut vector[offset..], self.variable_count, 1.0, column);
        }
    }

    /// Sets `band` to minus the sum of the rows' matrices.
    fn assemble_band(&self, entries: &[Vec<f64>], band: &mut BandMatrix) {
        band.values.fill(0.0);
        for (offset, column) in self.iter_band_offsets(band).zip(entries) {
            add_strided(
                &mut band.values[offset..],
                self.variable_count * (self.bandwidth + 1),
                -1.0,
                column,
            );
        }
    }
}

fn take_strided(values: &[f64], stride: usize, count: usize) -> Cow<'_, [f64]> {
    if stride == 1 {
        values[..count].into()
    } else {
        (0..count).map(|row| values[row * stride]).collect()
    }
}

fn add_strided(values: &mut [f64], stride: usize, scale: f64, column: &[f64]) {
    match stride {
        1 => values.iter_mut().zip(column).for_each(|(value, term)| *value += scale * term),
        _ => values
            .iter_mut()
            .step_by(stride)
            .zip(column)
            .for_each(|(value, term)| *value += scale * term),
    }
}
