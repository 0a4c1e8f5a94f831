//! Verifies that a local result is a maximum, continuing it past plateaus and limits if necessary.

use super::divergence::{detect_divergence, is_roundoff_artifact};
use super::flat_direction::classify_flat_direction;
use super::limits::Limits;
use super::outcome::{Failure, Maximum};
use super::plateau::{enter_plateau, find_plateau};
use crate::optimize::local::active_set::find_nearly_active;
use crate::optimize::local::projection::move_variable;
use crate::optimize::local::trust_region::{LocalResult, Termination, resume};
use crate::optimize::problem::{Problem, VariableStatus};
use crate::optimize::roundoff::Tolerance;

/// The range of the number of restarts, which is the minimum plus one for each variable.
const RESTART_LIMITS: (usize, usize) = (8, 24);

pub fn verify_maximum(problem: &Problem, result: LocalResult) -> Result<Maximum, Failure> {
    let outcome = classify_result(problem, result);
    problem.check_error().map_err(Failure::Evaluation)?;
    problem
        .write_trace(format_args!("verification: {:?}", outcome.as_ref().map(|m| m.iterate.value)));
    outcome
}

fn classify_result(problem: &Problem, mut result: LocalResult) -> Result<Maximum, Failure> {
    let (mut limits, mut plateaus) = (Limits::default(), Vec::new());
    for _ in 0..(RESTART_LIMITS.0 + problem.variables.len()).min(RESTART_LIMITS.1) {
        if let Some(failure) = detect_divergence(problem, &result) {
            return Err(failure);
        } else if result.termination == Termination::Converged
            && is_roundoff_artifact(problem, &result)
        {
            break;
        }
        let plateau = match result.is_regular() {
            true => {
                enter_plateau(problem, &result).and_then(|inside| find_plateau(problem, &inside))
            }
            false => {
                result.is_stationary().then(|| find_plateau(problem, &result.iterate)).flatten()
            }
        };
        let restart = match plateau {
            Some((plateau, midpoint)) => {
                plateaus.push(plateau);
                Some(midpoint)
            }
            None if result.is_regular() => None,
            None if result.is_stationary() => {
                classify_flat_direction(problem, &result, &mut limits)?
            }
            // In the limit these variables are on an edge, where Newton's method cannot converge.
            None if !limits.superefficient.is_empty() => None,
            None => Some(limits.record_slow_limit(problem, &result)?),
        };
        if let Some(iterate) = restart {
            let extra_iterations = problem.settings.max_profile_iterations;
            result = resume(problem, LocalResult { iterate, ..result }, extra_iterations);
            continue;
        }
        if limits.divergent.is_empty() {
            check_bounds_identified(problem, &result)?;
        }
        // A kink may have been activated where an inequality constraint holds with equality too.
        if !result.iterate.active.is_empty() {
            result.iterate.active.extend(find_nearly_active(problem, &result.iterate, 0.0));
        }
        let Limits { divergent: limits, superefficient } = limits;
        return Ok(Maximum { limits, superefficient, plateaus, ..result.into() });
    }
    Err(Failure::NotConverged(result.iterate.point))
}

/// Fails if a variable on its bound has no effect on the objective.
fn check_bounds_identified(problem: &Problem, result: &LocalResult) -> Result<(), Failure> {
    let (iterate, tolerance) =
        (&result.iterate, Tolerance::STEP.get_threshold(result.roundoff_error));
    for (i, variable) in problem.variables.iter().enumerate() {
        let nominal_value = variable.hints.nominal_value;
        if iterate.statuses[i] == Some(VariableStatus::AtBound)
            && (move_variable(problem, iterate, i, nominal_value).value - iterate.value).abs()
                < tolerance
        {
            let mut direction = vec![0.0; iterate.point.len()];
            direction[i] = nominal_value - iterate.point[i];
            return Err(Failure::Unidentified { direction, point: iterate.point.clone() });
        }
    }
    Ok(())
}
