//! Generates the starts of the multistart.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use crate::optimize::coordinates::reset_extreme_coordinates;
use crate::optimize::local::feasibility::{COORDINATE_STEP_SIZES, restore_feasibility};
use crate::optimize::local::projection::{create_iterate, move_variable};
use crate::optimize::problem::{Iterate, Problem};
use crate::optimize::variable::{DecisionVariable, VariableGroup, VariableKind};

/// The largest distance of successive random starts from the nominal values, in unconstrained units.
const DISPERSIONS: [f64; 4] = [2.0, 4.0, 1.0, 6.0];
/// A random start is the best of this many draws.
const DRAW_COUNT: usize = 4;
/// The fraction of the dispersion that is applied to a candidate value.
const CANDIDATE_JITTER: f64 = 0.05;
/// Above this objective per observation, only this many of `COORDINATE_STEP_SIZES` are tried,
/// since a limit would attract the longer steps.
const PLAUSIBLE_START: (f64, usize) = (-1e3, 3);

/// The given values, with the others from a coordinate search.
pub fn complete_start(problem: &Problem, partial: &[Option<f64>]) -> Iterate {
    let values = problem.variables.iter().zip(partial);
    let point: Vec<f64> = values.map(|(x, value)| value.unwrap_or(x.hints.nominal_value)).collect();
    let start =
        search_coordinates(problem, create_iterate(problem, &point), |i| partial[i].is_none());
    restore_feasibility(problem, start)
}

/// Random start number `index`. If `best` is given, two thirds of the variables are copied from it,
/// since where starts disagree a part of the best result is often correct already.
pub fn sample_start(
    problem: &Problem,
    seed: usize,
    index: usize,
    best: Option<&Iterate>,
) -> Iterate {
    let variables = problem.variables;
    let mut random = Xoshiro256PlusPlus::seed_from_u64((seed + index) as u64);
    let dispersion = DISPERSIONS[index % DISPERSIONS.len()];
    let mut draw = || {
        let mut point: Vec<f64> =
            variables.iter().map(|x| sample_value(x, dispersion, &mut random)).collect();
        arrange_groups(variables, &mut point);
        create_iterate(problem, &point)
    };
    let first = draw();
    let drawn =
        (1..DRAW_COUNT).map(|_| draw()).fold(first, |a, b| if b.value > a.value { b } else { a });
    let mut start = restore_feasibility(problem, drawn);
    if let Some(best) = best {
        let parent = reset_extreme_coordinates(variables, &best.point);
        let choose = |(a, b): (&f64, &f64)| if random.random_ratio(2, 3) { *a } else { *b };
        let point: Vec<f64> = parent.iter().zip(&start.point).map(choose).collect();
        let child = create_iterate(problem, &point);
        if child.value.is_finite() && child.point != parent {
            start = child;
        }
    }
    // Every other start adapts its scales to its locations, which stay as drawn.
    search_coordinates(problem, start, |i| {
        index.is_multiple_of(2) && variables[i].hints.candidates.is_empty()
    })
}

/// Sorts the values of each increasing group, and scales those of each group of shares so that they
/// leave a share for one more.
fn arrange_groups(variables: &[DecisionVariable], mut point: &mut [f64]) {
    for group in variables.chunk_by(|a, b| a.hints.group == b.hints.group) {
        let values = point.split_off_mut(..group.len()).unwrap_or_default();
        match group[0].hints.group {
            Some(VariableGroup::Increasing(_)) => values.sort_by(f64::total_cmp),
            Some(VariableGroup::Shares(_)) if group.len() > 1 => {
                let total = values.iter().sum::<f64>() + group[0].hints.nominal_value;
                values.iter_mut().for_each(|value| *value /= total);
            }
            _ => {}
        }
    }
}

fn sample_value(variable: &DecisionVariable, dispersion: f64, random: &mut impl Rng) -> f64 {
    let step = dispersion * (random.random::<f64>() + random.random::<f64>() - 1.0);
    let mut choose = |values: &[f64]| values[random.random_range(..values.len())];
    let hints = &variable.hints;
    match &variable.kind {
        VariableKind::FiniteSet(members) => choose(members),
        VariableKind::Slope => hints.nominal_value,
        _ if !hints.candidates.is_empty() => {
            variable.apply_step(choose(&hints.candidates), CANDIDATE_JITTER * step)
        }
        _ if !variable.is_unbounded() => variable.apply_step(hints.nominal_value, step),
        _ => variable.centre + choose(&[1.0, -1.0]) * variable.scale * step.exp(),
    }
}

/// Moves each free variable for which `is_selected` holds to the best of a few values, in turn.
fn search_coordinates(
    problem: &Problem,
    mut best: Iterate,
    is_selected: impl Fn(usize) -> bool,
) -> Iterate {
    for i in best.list_free_variables() {
        let variable = &problem.variables[i];
        if !is_selected(i) || variable.kind == VariableKind::Slope {
            continue;
        }
        // Returns whether a longer step in the same direction could help.
        let try_value = |best: &mut Iterate, value: f64| {
            let trial = move_variable(problem, best, i, value);
            let is_better = trial.value > best.value && trial.value.is_finite();
            if is_better {
                *best = trial;
            }
            is_better || best.value == f64::NEG_INFINITY
        };
        variable.hints.candidates.iter().for_each(|&value| _ = try_value(&mut best, value));
        let is_plausible = best.value > PLAUSIBLE_START.0 * problem.objective.sample_size();
        let (origin, count) =
            (best.point[i], if is_plausible { PLAUSIBLE_START.1 } else { usize::MAX });
        for sign in [1.0, -1.0] {
            let mut sizes = COORDINATE_STEP_SIZES.iter().take(count);
            sizes.all(|size| try_value(&mut best, variable.apply_step(origin, sign * size)));
        }
    }
    best
}
