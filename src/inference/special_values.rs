//! The draws that the inversion of a density does not give: point masses, infinity and no value.

use super::replicate::{create_stream, sample_open_uniform};
use crate::design::dataset::Dataset;
use crate::design::inputs::compile_row_program;
use crate::expr::Expr;
use crate::kernel::Program;
use crate::model::Distribution;

pub struct SpecialValues {
    /// NaN stands for a row to which the variable's `~` line does not apply.
    values: Vec<f64>,
    /// The probability of each of `values` on a row.
    probabilities: Program,
}

impl SpecialValues {
    /// `None` if the variable of `distribution` has no such value. It has a value where `applies` holds.
    pub fn new(
        distribution: &Distribution,
        infinite_mass: Expr,
        applies: &Expr,
    ) -> Option<SpecialValues> {
        let mut masses = distribution.list_atoms();
        if !masses.is_empty() {
            let total = distribution.ln_mass().exp();
            masses.iter_mut().for_each(|(_, mass)| *mass /= &total);
        }
        masses.splice(..0, [(f64::NAN, applies.not()), (f64::INFINITY, infinite_mass)]);
        masses.retain(|(_, mass)| !mass.is_constant(0.0));
        let (values, masses): (Vec<f64>, Vec<Expr>) =
            masses.into_iter().map(|(value, mass)| (value, mass.stabilize())).unzip();
        (!values.is_empty())
            .then(|| SpecialValues { values, probabilities: compile_row_program(&masses) })
    }

    /// Replaces each of `draws` by a special value with its probability. Returns the number of rows
    /// that then have no value. `draws` are the rows from `first_row` of the sample with this `seed`.
    pub fn replace_draws(
        &self,
        draws: &mut [f64],
        data: &Dataset,
        point: &[f64],
        (seed, first_row): (u64, usize),
    ) -> usize {
        let (probabilities, mut absent_count) = (data.evaluate_rows(&self.probabilities, point), 0);
        for (row, draw) in draws.iter_mut().enumerate() {
            // These streams are disjoint from those of the other draws.
            let mut remainder =
                sample_open_uniform(&mut create_stream(!seed, (first_row + row) as u64));
            let is_chosen = |column: &Vec<f64>| {
                remainder -= column[row];
                remainder < 0.0
            };
            if let Some(index) = probabilities.iter().position(is_chosen) {
                *draw = self.values[index];
                absent_count += usize::from(draw.is_nan());
            }
        }
        absent_count
    }
}
