//! Values of the latent variables for each level, from their priors.

use super::row_density::RowDensity;
use crate::design::dataset::Dataset;
use crate::design::grouping::{compact_levels, find_first_rows};
use crate::design::inputs::compile_row_program;
use crate::error::FitError;
use crate::kernel::Program;
use crate::math::phi_inverse;
use crate::model::{LatentStructure, to_latent_leaf};

pub struct LatentSampler<'a> {
    latents: &'a LatentStructure,
    /// Each variable's index and quantile function, after those that its prior uses.
    quantiles: Vec<(usize, QuantileFunction)>,
}

enum QuantileFunction {
    /// Of a standard normal deviate in the variable's own column.
    Normal(Box<Program>),
    Numerical(Box<RowDensity>),
}

impl<'a> LatentSampler<'a> {
    pub fn new(latents: &'a LatentStructure) -> LatentSampler<'a> {
        let compile = |index: usize| {
            let prior = &latents.variables[index].prior;
            let normal = prior
                .apply_deviate(&to_latent_leaf(index))
                .map(|value| Box::new(compile_row_program(&[value])));
            (
                index,
                normal.map_or_else(
                    || QuantileFunction::Numerical(RowDensity::new(&prior.distribution, 0).into()),
                    QuantileFunction::Normal,
                ),
            )
        };
        LatentSampler {
            latents,
            quantiles: latents
                .sort_topologically()
                .unwrap_or_default()
                .into_iter()
                .map(compile)
                .collect(),
        }
    }

    /// Sets each level's variables in `data` to the quantiles of their priors at the probabilities that
    /// `get_probability` gives for a variable's index and a level's code, or a row's index.
    pub fn fill_columns(
        &self,
        data: &mut Dataset,
        point: &[f64],
        mut get_probability: impl FnMut(usize, usize) -> f64,
    ) -> Result<(), FitError> {
        data.latent_columns = vec![vec![0.0; data.row_count].into(); self.quantiles.len()];
        for (index, quantile) in &self.quantiles {
            let variable = &self.latents.variables[*index];
            let (codes, level_count) =
                compact_levels(data.groupings[variable.grouping].as_deref(), data.row_count);
            let (first_rows, keys) =
                (find_first_rows(&codes, level_count), &data.groupings[variable.grouping]);
            let mut levels = data.select_rows(Some(&first_rows));
            let probabilities = first_rows.iter().map(|&row| {
                get_probability(*index, keys.as_ref().map_or(row, |keys| keys[row] as usize))
            });
            let values = match quantile {
                QuantileFunction::Normal(program) => {
                    levels.latent_columns[*index] = probabilities.map(phi_inverse).collect();
                    levels.evaluate_rows(program, point).swap_remove(0)
                }
                QuantileFunction::Numerical(density) => {
                    let (arguments, mut cache) =
                        (levels.evaluate_rows(&density.arguments, point), None);
                    let domain = &variable.prior.distribution.variables[0].domain;
                    let invert = |(level, p)| {
                        domain.decode_coordinate(
                            density.compute_quantile(&arguments, level, p, &mut cache),
                        )
                    };
                    probabilities.enumerate().map(invert).collect()
                }
            };
            if values.iter().any(|value| value.is_nan()) {
                return Err(FitError::NotNormalizable);
            }
            data.latent_columns[*index] = codes.iter().map(|&code| values[code as usize]).collect();
        }
        Ok(())
    }

    /// Fails if a prior does not integrate to 1 on the first row of `data`, which has latent columns.
    pub fn check_priors(&self, data: &Dataset, point: &[f64]) -> Result<(), FitError> {
        /// Well above the quadrature's error for a singular density.
        const LOG_MASS_TOLERANCE: f64 = 1e-5;
        for (index, quantile) in &self.quantiles {
            let QuantileFunction::Numerical(density) = quantile else { continue };
            let (instance, lo, hi) =
                density.instantiate(&data.evaluate_row(&density.arguments, point, 0));
            let (totals, variable) = (instance.integrate(lo, hi), &self.latents.variables[*index]);
            if totals.log_mass().abs() > LOG_MASS_TOLERANCE + 100.0 * totals.relative_error() {
                let mass = super::failure::format_value(totals.log_mass().exp());
                let finding =
                    format!("the distribution of `{}` has total probability {mass}", variable.name);
                return Err(FitError::NotADensity { finding, span: Some(variable.span.clone()) });
            }
        }
        Ok(())
    }
}
