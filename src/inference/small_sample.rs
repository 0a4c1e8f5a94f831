//! The small-sample correction: the covariance times n / (n - k), and Student's t.

use super::covariance::Solution;
use crate::design::inputs::compile_row_program;
use crate::fit::fitter::Fitter;
use crate::fit::{Position, Statistic};
use crate::math::{chi_square_survival, f_survival};

/// Below this many observations for each free parameter, a warning suggests the correction.
pub const MIN_OBSERVATIONS_PER_PARAMETER: f64 = 10.0;
/// The mean is compared on this many rows.
const PROBE_ROWS: usize = 200;
/// The mean depends on a parameter if a perturbation moves it by more than this fraction of the
/// data's range, which is well above the quadrature's error, plus `MEAN_ROUNDOFF` of its value.
const MIN_MEAN_CHANGE: f64 = 1e-7;
const MEAN_ROUNDOFF: f64 = 1e-13;

impl Fitter<'_> {
    /// k: the free parameters on which the mean depends, or all of them if there is no mean.
    pub fn count_mean_parameters(&self, solution: &Solution) -> usize {
        let count_free = |range: std::ops::Range<usize>| {
            range.filter(|&index| solution.positions[index] != Position::Fixed).count()
        };
        let (layout, distribution) = (&self.data.layout, self.model.distribution.stabilize());
        let [x] = &distribution.variables[..] else { return count_free(0..layout.len()) };
        let program = compile_row_program(&[distribution.build_expectation(&x.to_bounded_expr())]);
        let (rows, point) = (self.data.subsample(PROBE_ROWS), &solution.maximum.iterate.point);
        let means = rows.evaluate_rows(&program, point).swap_remove(0);
        let column = rows.columns[x.input_index()].as_ref();
        let spread = column.map_or(0.0, |column| column.summary.max - column.summary.min);
        let moves_mean = |range: &&std::ops::Range<usize>| {
            let mut moved = point.clone();
            for index in (*range).clone() {
                let variance = solution.covariance.as_ref().map(|matrix| matrix.get(index, index));
                let variable = &self.variables()[index];
                // A step of one standard error; a discrete or irregular estimate has none.
                let step = variance.filter(|variance| *variance > 0.0).map(f64::sqrt);
                let scale = variable
                    .compute_transform_derivatives(variable.move_to_interior(point[index]))
                    .0;
                let candidates =
                    [1.0, -1.0].map(|sign| point[index] + sign * step.unwrap_or(scale));
                moved[index] = candidates
                    .into_iter()
                    .find(|value| variable.contains(*value))
                    .unwrap_or(variable.hints.nominal_value);
            }
            let is_unchanged = |(before, after): (&f64, f64)| {
                (after - before).abs() <= MIN_MEAN_CHANGE * spread + MEAN_ROUNDOFF * before.abs()
            };
            !means.iter().zip(rows.evaluate_rows(&program, &moved).swap_remove(0)).all(is_unchanged)
        };
        layout.ranges.iter().filter(moves_mean).cloned().map(count_free).sum()
    }
}

/// Refers a Wald statistic on `df` equations to chi-square, or with `residual_df` to F.
pub fn build_wald_test(statistic: f64, df: usize, residual_df: Option<f64>) -> Statistic {
    let df = df as f64;
    let p = match residual_df {
        Some(residual_df) => f_survival(statistic / df, df, residual_df),
        None => chi_square_survival(statistic, df),
    };
    Statistic { statistic, p }
}
