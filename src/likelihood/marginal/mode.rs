//! Newton's method for the mode of the continuous latent variables, with a line search for each unit.

use std::sync::{Arc, OnceLock};

use super::joint::VariableKind;
use super::workspace::{PreparedProgram, Workspace};
use crate::expr::upper_triangle_indices;
use crate::kernel::check_cancellation;
use crate::linalg::SparseFactor;

/// The fraction of a rejected step that is tried next.
const BACKTRACK_FACTOR: f64 = 0.25;
/// Below this Newton decrement, rounding may hide a step's increase or stop its decrease.
const SMALL_DECREMENT: f64 = 1e-6;
/// A quadratic needs no second evaluation unless its increase exceeds this multiple of its maximum,
/// which would then lose digits to cancellation.
const MAX_RELATIVE_INCREASE: f64 = 10.0;
/// The least magnitude of a pivot that replaces a negative one, where no standard normal prior sets
/// the scale.
const MIN_UNSCALED_PIVOT: f64 = 1e-12;

#[derive(Clone, Copy)]
pub struct ModeSearch {
    /// The Newton decrement at which every unit has converged.
    pub tolerance: f64,
    pub max_iterations: usize,
    /// A continuous variable that keeps its values.
    pub held_variable: Option<usize>,
}

/// The values at which a search starts, and the last factorization, which is reused if the Hessian
/// has not changed.
#[derive(Clone, Default)]
pub struct ModeState {
    pub values: Vec<f64>,
    pub curvature: Option<Arc<Curvature>>,
}

/// Minus the Hessian in the latent variables.
pub struct Curvature {
    entries: Vec<f64>,
    pub factor: SparseFactor,
    /// The entries of the inverse, in the order of `entries`.
    pub covariances: OnceLock<Vec<f64>>,
}

pub struct Mode {
    /// The joint log-density of each unit, which is not finite for one that has no feasible start.
    pub unit_values: Vec<f64>,
    pub curvature: Arc<Curvature>,
    pub is_converged: bool,
}

impl Workspace<'_> {
    /// Moves `state` to the mode. `None` if the Hessian cannot be factored.
    pub fn find_mode(
        &mut self,
        program: &PreparedProgram,
        state: &mut ModeState,
        search: ModeSearch,
    ) -> Option<Mode> {
        let (pattern, units, unit_count) =
            (&self.chunk.pattern, &self.chunk.value_units, self.chunk.unit_count);
        let (mut origins, mut steps) = (vec![0.0; units.len()], vec![0.0; units.len()]);
        let (mut unit_values, mut decrements) =
            (vec![f64::NEG_INFINITY; unit_count], vec![0.0; unit_count]);
        let (mut previous_decrement, mut is_converged) = (f64::INFINITY, false);
        for _ in 0..search.max_iterations {
            check_cancellation();
            let (trial_values, gradient, entries) =
                self.evaluate_newton(program, &state.values, search.held_variable);
            let is_accepted: Vec<bool> = (trial_values.iter().zip(&unit_values).zip(&decrements))
                .map(|((trial, current), &decrement)| {
                    trial >= current || decrement < SMALL_DECREMENT && trial.is_finite()
                })
                .collect();
            let is_all_accepted = is_accepted.iter().all(|&it| it);
            // A rejected unit's entries could spoil a dense block that it shares.
            let mut direction = Vec::new();
            if is_all_accepted || pattern.dense_count() == 0 {
                direction.clone_from(&gradient);
                pattern
                    .solve_in_place(&self.factor_curvature(entries, state)?.factor, &mut direction);
                for unit in (0..unit_count).filter(|&unit| is_accepted[unit]) {
                    (unit_values[unit], decrements[unit]) = (trial_values[unit], 0.0);
                }
            }
            for (index, &unit) in units.iter().enumerate() {
                if !is_accepted[unit as usize] {
                    steps[index] *= BACKTRACK_FACTOR;
                } else if let Some(&step) = direction.get(index) {
                    let is_movable = unit_values[unit as usize].is_finite() && step.is_finite();
                    (origins[index], steps[index]) =
                        (state.values[index], if is_movable { step } else { 0.0 });
                    decrements[unit as usize] +=
                        if is_movable { gradient[index] * step } else { 0.0 };
                }
                state.values[index] = origins[index] + steps[index];
            }
            if is_all_accepted {
                let decrement = decrements.iter().copied().fold(0.0, f64::max);
                let is_accurate = |(value, decrement): (&f64, &f64)| {
                    *decrement <= MAX_RELATIVE_INCREASE * (1.0 + (value + 0.5 * decrement).abs())
                };
                is_converged = decrement < search.tolerance
                    || decrement < SMALL_DECREMENT && decrement > 0.5 * previous_decrement
                    || self.joint.is_quadratic
                        && unit_values.iter().zip(&decrements).all(is_accurate);
                previous_decrement = decrement;
                if is_converged {
                    unit_values
                        .iter_mut()
                        .zip(&decrements)
                        .for_each(|(value, decrement)| *value += 0.5 * decrement);
                    break;
                }
            }
        }
        if !is_converged {
            state.values[..origins.len()].copy_from_slice(&origins);
        }
        Some(Mode { unit_values, curvature: state.curvature.clone()?, is_converged })
    }

    fn factor_curvature<'s>(
        &self,
        entries: Vec<f64>,
        state: &'s mut ModeState,
    ) -> Option<&'s Arc<Curvature>> {
        if state.curvature.as_ref().is_none_or(|known| known.entries != entries) {
            let is_scaled =
                self.joint.variables.iter().all(|it| it.kind != VariableKind::Continuous);
            let (pattern, min_pivot) =
                (&self.chunk.pattern, if is_scaled { 1.0 } else { MIN_UNSCALED_PIVOT });
            state.curvature = None;
            let factor =
                pattern.factor(pattern.assemble(&self.chunk.slots, &entries), min_pivot)?;
            state.curvature =
                Some(Arc::new(Curvature { entries, factor, covariances: OnceLock::new() }));
        }
        state.curvature.as_ref()
    }

    /// Each unit's joint log-density, its gradient, and the entries of minus its Hessian.
    fn evaluate_newton(
        &mut self,
        program: &PreparedProgram,
        values: &[f64],
        held: Option<usize>,
    ) -> (Vec<f64>, Vec<f64>, Vec<f64>) {
        let (joint, chunk) = (self.joint, self.chunk);
        let (mut gradient, mut entries) =
            (vec![0.0; chunk.value_units.len()], vec![0.0; chunk.slots.len()]);
        let level_units = &chunk.level_units[chunk.finest_grouping];
        let mut level_values = vec![0.0; level_units.len()];
        for (index, block) in chunk.blocks.iter().enumerate() {
            let mut outputs = self.run(program, index, values, &mut []);
            block.maps[chunk.finest_grouping]
                .scatter(outputs.next().unwrap_or_default(), &mut level_values);
            for (&variable, column) in joint.continuous.iter().zip(&mut outputs) {
                block.maps[joint.variables[variable].grouping]
                    .scatter(column, &mut gradient[chunk.value_ranges[variable].clone()]);
            }
            for ((map, range), column) in chunk.pairs.iter().zip(outputs) {
                block.maps[*map].scatter(column, &mut entries[range.clone()]);
            }
        }
        let mut unit_values = vec![0.0; chunk.unit_count];
        level_units
            .iter()
            .zip(level_values)
            .for_each(|(&unit, value)| unit_values[unit as usize] += value);
        for ((i, j), (_, range)) in upper_triangle_indices(joint.continuous.len()).zip(&chunk.pairs)
        {
            let (variable, entries) = (joint.continuous[i], &mut entries[range.clone()]);
            let has_deviate =
                i == j && joint.variables[variable].kind == VariableKind::StandardNormal;
            entries.iter_mut().for_each(|entry| *entry = f64::from(has_deviate) - *entry);
            for index in chunk.value_ranges[variable].clone().filter(|_| has_deviate) {
                gradient[index] -= values[index];
                unit_values[chunk.value_units[index] as usize] -=
                    0.5 * values[index] * values[index];
            }
            if held == Some(variable) || held == Some(joint.continuous[j]) {
                entries.fill(f64::from(i == j));
            }
        }
        held.into_iter()
            .for_each(|variable| gradient[chunk.value_ranges[variable].clone()].fill(0.0));
        for (_, &unit) in gradient.iter().zip(&chunk.value_units).filter(|it| !it.0.is_finite()) {
            unit_values[unit as usize] = f64::NEG_INFINITY;
        }
        unit_values
            .iter_mut()
            .filter(|value| !value.is_finite())
            .for_each(|value| *value = f64::NEG_INFINITY);
        (unit_values, gradient, entries)
    }
}
