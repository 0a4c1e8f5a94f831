//! Rejects data that cannot be what the structure of the model describes.

use std::f64::consts::{PI, TAU};

use crate::design::frame::ModelFrame;
use crate::error::FitError;
use crate::model::CheckedModel;

/// Fewer observations than this can take two values by rounding alone.
const MIN_BINARY_OBSERVATIONS: usize = 10;
/// Units of angle with the length of their cycle, in increasing order.
const CYCLES: [(&str, f64); 3] = [("hours", 24.0), ("degrees", 360.0), ("days of the year", 366.0)];
/// Rayleigh's n R² exceeds this in 2% of uniform samples.
const RAYLEIGH_THRESHOLD: f64 = 4.0;
/// A sample too small to reach that threshold is concentrated if R² exceeds this.
const CONCENTRATED_RESULTANT: f64 = 0.8;

pub fn check_suitability(model: &CheckedModel, frame: &ModelFrame) -> Result<(), FitError> {
    // A censored value is a threshold, and a `loglik` makes no claim about its variables.
    if !model.distribution.is_density || !model.observation_scheme.censoring.is_empty() {
        return Ok(());
    }
    for x in model.distribution.variables.iter().filter(|x| !x.domain.is_discrete()) {
        let Some(column) = frame.get_numeric(x.input_index()) else { continue };
        let (values, min, max) = (&column.values[..], column.summary.min, column.summary.max);
        let variable = || frame.get_input_name(x.input_index()).to_owned();

        let is_interior = |value: &f64| min < *value && *value < max;
        let count = values.len() - column.summary.missing;

        if min < max && count >= MIN_BINARY_OBSERVATIONS && !values.iter().any(is_interior) {
            return Err(FitError::TwoValuedData { variable: variable(), values: [min, max] });
        }
        if let Some(period) = x.period
            && let Some((unit, cycle)) = infer_angle_unit(values, [min, max], period)
        {
            return Err(FitError::AngleUnit {
                variable: variable(),
                range: [min, max],
                period,
                unit,
                cycle,
            });
        }
    }
    Ok(())
}

/// The unit that `values` appear to be in, if that is not one with the model's `period`.
///
/// Angles may lie in any turn, so values that span several periods are valid if they recur with
/// that period. Otherwise they must fit one cycle of a longer unit.
fn infer_angle_unit(
    values: &[f64],
    [min, max]: [f64; 2],
    period: f64,
) -> Option<(&'static str, f64)> {
    let spread = max - min;
    if spread <= period || max.max(-min) <= 2.0 * period.max(TAU) {
        return None;
    }
    let fits = |&(unit, cycle): &(&str, f64)| {
        let is_signed = unit == "degrees" && min >= -0.5 * cycle && max <= 0.5 * cycle;
        cycle > 2.0 * period && (min >= 0.0 && max <= cycle || is_signed)
    };
    let unit = CYCLES.into_iter().find(fits)?;
    let values = || values.iter().filter(|value| !value.is_nan());
    // No angle in radians is recorded to the nearest half.
    if (TAU / period).fract() == 0.0 && values().all(|value| (2.0 * value).fract() == 0.0) {
        return Some(unit);
    }
    let count = values().count() as f64;
    let recurs = |harmonic: f64| {
        let phases = values().map(|value| (harmonic * TAU * value / period).sin_cos());
        let (sin, cos) = phases.fold((0.0, 0.0), |sum, phase| (sum.0 + phase.0, sum.1 + phase.1));
        let resultant = sin.hypot(cos) / count;
        // Values that fill their range evenly have a resultant of up to period / (pi spread).
        resultant > 2.0 * period / (PI * spread)
            && resultant.powi(2) > (RAYLEIGH_THRESHOLD / count).min(CONCENTRATED_RESULTANT)
    };
    (!recurs(1.0) && !recurs(2.0)).then_some(unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn infer_unit(generate: impl Fn(f64, f64) -> f64, period: f64) -> Option<&'static str> {
        let uniform = |index: u32, step: f64| (f64::from(index) * step).fract();
        let values: Vec<f64> =
            (1..200).map(|i| generate(uniform(i, 0.618_034), uniform(i, 0.414_214))).collect();
        let range = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick).unwrap());
        infer_angle_unit(&values, range, period).map(|(unit, _)| unit)
    }

    #[test]
    fn detects_degrees_hours_and_days() {
        assert_eq!(infer_unit(|u, v| 170.0 + 30.0 * (u + v), TAU), Some("degrees"));
        assert_eq!(infer_unit(|u, _| 360.0 * u - 180.0, PI), Some("degrees"));
        assert_eq!(infer_unit(|u, v| 8.0 + 5.0 * (u + v), TAU), Some("hours"));
        assert_eq!(infer_unit(|u, _| (366.0 * u).ceil(), TAU), Some("days of the year"));
    }

    #[test]
    fn accepts_angles_in_any_turn_and_in_the_unit_of_the_model() {
        assert_eq!(infer_unit(|u, _| TAU * u, TAU), None);
        assert_eq!(infer_unit(|u, _| 200.0 + u, TAU), None);
        assert_eq!(infer_unit(|u, v| 3.0 * u + TAU * (40.0 * v).floor(), TAU), None);
        assert_eq!(infer_unit(|u, v| u + PI * (7.0 * v).floor(), TAU), None);
        assert_eq!(infer_unit(|u, _| (24.0 * u).floor(), 24.0), None);
        assert_eq!(infer_unit(|u, _| (360.0 * u).floor(), 360.0), None);
    }
}
