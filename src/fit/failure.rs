//! Converts an optimiser failure to a `FitError` that names the parameters.

use super::fitter::Fitter;
use crate::error::FitError;
use crate::error::format_name_list;
use crate::expr::ParameterIndex;
use crate::optimize::Failure;

/// Formats a number for a message, to six significant digits.
pub fn format_value(value: f64) -> String {
    format_significant(value, 6)
}

/// Formats the bounds of an interval with enough digits to resolve its width.
pub fn format_bounds(lo: f64, hi: f64) -> [String; 2] {
    let common_digits = (lo.abs().max(hi.abs()) / (hi - lo)).log10().ceil();
    [lo, hi].map(|bound| {
        format_significant(bound, (common_digits as usize).saturating_add(3).clamp(6, 16))
    })
}

fn format_significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    match rounded.abs() {
        f64::INFINITY => format!("{}infinity", if value < 0.0 { "minus " } else { "" }),
        0.0 | 1e-4..1e12 => format!("{rounded}"),
        _ => format!("{rounded:e}"),
    }
}

impl Fitter<'_> {
    pub fn describe_failure(&self, failure: Failure) -> FitError {
        let layout = &self.data.layout;
        // Overflow and underflow can cause any of the failures.
        let magnitudes = self
            .data
            .columns
            .iter()
            .flatten()
            .map(|column| column.summary.min.abs().max(column.summary.max.abs()));
        if let Some(magnitude) = magnitudes
            .filter(|magnitude| magnitude.is_normal())
            .find(|magnitude| magnitude.log10().abs() > 150.0)
        {
            return FitError::OutOfRange { size: format_significant(magnitude, 1) };
        }
        match failure {
            Failure::Unbounded(direction) => FitError::Unbounded {
                motion: self.format_direction(&direction),
                cause: self.describe_degenerate_sample(),
            },
            Failure::Diverges(direction) => FitError::Diverges {
                motion: self.format_direction(&direction),
                discrete: self.model.distribution.is_discrete(),
            },
            Failure::Singularity(gradient) => {
                let involved = layout
                    .gradient_to_original_basis(&gradient)
                    .into_iter()
                    .zip(&layout.names)
                    .filter(|(gradient, _)| *gradient != 0.0);
                FitError::Singularity { names: format_name_list(involved.map(|(_, name)| name)) }
            }
            Failure::Unidentified { direction, point } => {
                let components = self.find_significant_components(&direction);
                let names =
                    format_name_list(components.iter().map(|(index, _)| &layout.names[*index]));
                let what = match (
                    &components[..],
                    self.find_identifiable_combination(
                        &components,
                        &layout.to_original_basis(&point),
                    ),
                ) {
                    ([_], _) => {
                        format!(
                            "the parameter {names} is not identifiable: the likelihood does not depend on it"
                        )
                    }
                    (_, Some(combination)) => {
                        format!(
                            "the parameters {names} are not identifiable: the likelihood depends only on `{combination}`"
                        )
                    }
                    _ => format!(
                        "the parameters {names} are not identifiable: the likelihood is constant along a combination of them"
                    ),
                };
                FitError::Unidentified { what, cause: self.describe_degenerate_sample() }
            }
            Failure::NotConverged(point) => {
                let values =
                    layout.to_original_basis(&point).into_iter().zip(&layout.names).take(12);
                FitError::NotConverged {
                    near: values
                        .map(|(value, name)| format!("{name} = {}", format_value(value)))
                        .collect::<Vec<_>>()
                        .join(", "),
                }
            }
            Failure::Infeasible => FitError::Infeasible,
            Failure::Evaluation(error) => FitError::EvaluationFailed { reason: error.reason },
        }
    }

    /// The significant components of `direction` in the original basis, as (index, change).
    pub fn find_significant_components(&self, direction: &[f64]) -> Vec<(usize, f64)> {
        let layout = &self.data.layout;
        // A coefficient's change is measured by its effect on the linear predictor.
        let changes = layout.to_original_basis(direction);
        let effect = |index: ParameterIndex| (changes[index] / layout.get_scale(index)).abs();
        let largest = layout
            .iter_indices()
            .filter(|&index| layout.is_coefficient(index))
            .map(|index| direction[index].abs())
            .fold(0.0, f64::max);
        let is_significant = |index: &ParameterIndex| {
            if layout.is_coefficient(*index) {
                effect(*index) > 0.05 * largest
            } else {
                changes[*index] != 0.0
            }
        };
        layout
            .iter_indices()
            .filter(is_significant)
            .map(|index| (index.0, changes[index]))
            .collect()
    }

    /// Such as "`sigma` goes to 0 and `shape` to infinity".
    fn format_direction(&self, direction: &[f64]) -> String {
        let mut components = self.find_significant_components(direction);
        let omitted_count = components.split_off(components.len().min(8)).len();
        let phrase = |(index, (parameter, change)): (usize, &(usize, f64))| {
            let bound = format_value(self.variables()[*parameter].get_bound(*change).value);
            format!(
                "`{}` {}to {bound}",
                self.data.layout.names[*parameter],
                if index == 0 { "goes " } else { "" }
            )
        };
        let mut phrases: Vec<String> = components.iter().enumerate().map(phrase).collect();
        phrases.extend((omitted_count > 0).then(|| format!("{omitted_count} more with them")));
        match phrases.split_last() {
            Some((last, [])) => last.clone(),
            Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
            None => "the parameters near a singular point".into(),
        }
    }

    /// The identifiable sum or product of two parameters, if it has simple coefficients.
    fn find_identifiable_combination(
        &self,
        components: &[(usize, f64)],
        values: &[f64],
    ) -> Option<String> {
        let &[(a, change_a), (b, change_b)] = components else { return None };
        let (first, second) = (&self.data.layout.names[a], &self.data.layout.names[b]);
        let round = |ratio: f64| {
            Some((ratio * 100.0).round() / 100.0).filter(|round| {
                (0.01..=100.0).contains(&round.abs()) && (round - ratio).abs() < 1e-5
            })
        };
        let sum = round(-change_a / change_b).map(|weight| {
            let factor =
                if weight.abs() == 1.0 { String::new() } else { format!("{} * ", weight.abs()) };
            format!("{first} {} {factor}{second}", if weight < 0.0 { '-' } else { '+' })
        });
        sum.or_else(|| {
            let power = round(-(change_a / values[a]).ln_1p() / (change_b / values[b]).ln_1p())?;
            let exponent =
                if power.abs() == 1.0 { String::new() } else { format!("^{}", power.abs()) };
            Some(format!("{first} {} {second}{exponent}", if power < 0.0 { '/' } else { '*' }))
        })
    }

    /// Describes a sample that is too small or constant.
    fn describe_degenerate_sample(&self) -> Option<String> {
        let (rows, parameters) = (self.data.row_count, self.data.layout.len());
        let observed = self.data.get_observed_column(self.model);
        if rows < parameters || rows == parameters && rows > 1 && !self.model.regressions.is_empty()
        {
            Some(format!(
                "{rows} {} too few for {parameters} parameters",
                if rows == 1 { "row is" } else { "rows are" }
            ))
        } else {
            let summary = observed
                .map(|column| column.summary)
                .filter(|summary| summary.min == summary.max)?;
            Some(format!(
                "every observation is {}, so the data show no spread",
                format_value(summary.min)
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_have_six_digits_and_an_exponent_when_extreme() {
        let formatted = [1.0 / 3.0, 0.0, 2.5e-7, 1e15, f64::NEG_INFINITY].map(format_value);
        assert_eq!(formatted, ["0.333333", "0", "2.5e-7", "1e15", "minus infinity"]);
    }

    #[test]
    fn bounds_have_enough_digits_to_differ() {
        assert_eq!(format_bounds(1e9 + 0.25, 1e9 + 0.75), ["1000000000.25", "1000000000.75"]);
    }
}
