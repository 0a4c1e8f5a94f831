//! Distances and directions in unconstrained coordinates.

use nalgebra::DVector;

use super::variable::DecisionVariable;

/// A coefficient acts through a link function, so its displacement has this weight in a distance.
const COEFFICIENT_WEIGHT: f64 = 4.0;
/// Beyond this distance from the nominal value, the gradient may be too small to lead back.
const EXTREME_DISTANCE: f64 = 8.0;
/// The distance from the nominal value to which an extreme variable is reset.
const RESET_DISTANCE: f64 = 3.0;

pub fn get_nominal_point(variables: &[DecisionVariable]) -> Vec<f64> {
    variables.iter().map(|variable| variable.hints.nominal_value).collect()
}

/// The change in each unconstrained coordinate, or 0 where a point is on a bound.
pub fn compute_displacement(
    variables: &[DecisionVariable],
    from: &[f64],
    to: &[f64],
) -> DVector<f64> {
    DVector::from_fn(from.len(), |i, _| {
        let change = variables[i].to_unconstrained(to[i]) - variables[i].to_unconstrained(from[i]);
        if change.is_finite() { change } else { 0.0 }
    })
}

pub fn compute_offset_from_nominal(variables: &[DecisionVariable], point: &[f64]) -> DVector<f64> {
    compute_displacement(variables, &get_nominal_point(variables), point)
}

/// The weighted maximum norm of the displacement.
pub fn compute_distance(variables: &[DecisionVariable], from: &[f64], to: &[f64]) -> f64 {
    let mut displacement = compute_displacement(variables, from, to);
    let coefficients = (0..from.len()).filter(|&i| variables[i].is_linear());
    coefficients.for_each(|i| displacement[i] *= COEFFICIENT_WEIGHT);
    displacement.amax()
}

/// `to - from`, with 0 for each variable whose displacement is below `min_ratio` of the largest.
pub fn compute_direction(
    variables: &[DecisionVariable],
    from: &[f64],
    to: &[f64],
    min_ratio: f64,
) -> Vec<f64> {
    let displacement = compute_displacement(variables, from, to);
    let threshold = min_ratio * displacement.amax();
    let is_moving = |i: usize| displacement[i].abs() > threshold;
    (0..from.len()).map(|i| if is_moving(i) { to[i] - from[i] } else { 0.0 }).collect()
}

/// Resets each variable beyond `EXTREME_DISTANCE` to `RESET_DISTANCE`, except for coefficients.
pub fn reset_extreme_coordinates(variables: &[DecisionVariable], point: &[f64]) -> Vec<f64> {
    let mut point = point.to_vec();
    for (i, offset) in compute_offset_from_nominal(variables, &point).iter().enumerate() {
        if offset.abs() > EXTREME_DISTANCE && !variables[i].is_linear() {
            let nominal_value = variables[i].hints.nominal_value;
            point[i] = variables[i].apply_step(nominal_value, RESET_DISTANCE.copysign(*offset));
        }
    }
    point
}

/// Entry `index` of a fixed vector in [-1, 1] that shares no symmetry with an objective.
pub fn get_generic_direction(index: usize) -> f64 {
    (1.0 + index as f64).sin()
}
