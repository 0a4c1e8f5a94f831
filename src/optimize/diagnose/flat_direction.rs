//! Classifies the direction of least curvature by the profile on each side of a stationary point.
//!
//! A profile that decreases on both sides is a maximum. One that is flat on the outward side only
//! is a limit, and one that is flat inward is unidentified. Distances are in unconstrained units.

use nalgebra::DVector;

use super::divergence::DIVERGENCE_RATIO;
use super::limits::{Limits, STATIONARY_RATIO};
use super::outcome::Failure;
use crate::optimize::coordinates::{
    compute_direction, compute_displacement, compute_offset_from_nominal, get_nominal_point,
};
use crate::optimize::local::continuation::{Continuation, ProfilePoint, ProfileTarget};
use crate::optimize::local::convergence::is_accurate;
use crate::optimize::local::quadratic_model::ReducedQuadraticModel;
use crate::optimize::local::subproblem::{compute_newton_step, find_min_curvature_direction};
use crate::optimize::local::trust_region::{LocalResult, Termination, maximize_locally};
use crate::optimize::problem::{Iterate, Problem};
use crate::optimize::roundoff::{Tolerance, measure_roundoff};
use crate::optimize::variable::DecisionVariable;

/// The first step of a profile. Later steps double up to `MAX_PROFILE_STEP`.
const FIRST_PROFILE_STEP: f64 = 0.5;
const MAX_PROFILE_STEP: f64 = 8.0;
const MAX_PROFILE_POINTS: usize = 40;
/// A long step can land on a lower branch, so a decrease after one is retried with this fraction.
const RETRY_FRACTION: f64 = 0.25;
/// How far the profile is followed outward, and at least how far inward.
const PROFILE_DISTANCES: (f64, f64) = (2.0, 1.0);
/// The step that finds a flat ridge which is shorter than `FIRST_PROFILE_STEP`.
const SHORT_RIDGE_STEP: f64 = 0.01;
/// Beyond this distance from the nominal value, at least this rounding error is assumed outward.
const ASYMPTOTIC_REGION: (f64, f64) = (6.0, 1e-6);
/// A profile ends where its rounding error exceeds this size plus this multiple of the origin's.
const MAX_ROUNDOFF_GROWTH: (f64, f64) = (1e-4, 100.0);
/// A coefficient has diverged beyond this many scales, if it has this part in the flat direction.
const DIVERGED_COEFFICIENT: (f64, f64) = (5.0, 1e-3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProfileTrend {
    Decreasing,
    Flat,
    Increasing,
    /// The corrector did not converge, so a lower value proves nothing.
    Failed,
}

/// `Ok(None)` confirms the maximum. An iterate is the point from which to continue.
pub fn classify_flat_direction(
    problem: &Problem,
    result: &LocalResult,
    limits: &mut Limits,
) -> Result<Option<Iterate>, Failure> {
    use ProfileTrend::{Decreasing, Failed, Flat, Increasing};
    let (iterate, variables) = (&result.iterate, problem.variables);
    let not_converged = || Failure::NotConverged(iterate.point.clone());
    let model = ReducedQuadraticModel::evaluate_at(problem, iterate);
    let direction = find_min_curvature_direction(&model).ok_or_else(not_converged)?;
    let index = model.independent_variables[direction.iamax()];
    let (mut tangent, largest) = (DVector::zeros(variables.len()), direction[direction.iamax()]);
    for (&i, step) in model.free_variables.iter().zip(&model.expand_step(&direction)) {
        tangent[i] = step / largest;
    }
    let offset = compute_offset_from_nominal(variables, &iterate.point)[index];
    let is_asymptotic = offset.abs() > ASYMPTOTIC_REGION.0;
    let trace = |step: f64, distance: f64, min_roundoff: f64| {
        let roundoff = result.roundoff_error.max(min_roundoff);
        trace_profile(problem, iterate, index, &tangent * step, distance, roundoff)
    };
    let step = if offset < 0.0 { -FIRST_PROFILE_STEP } else { FIRST_PROFILE_STEP };
    let outward = trace(step, PROFILE_DISTANCES.0, f64::from(is_asymptotic) * ASYMPTOTIC_REGION.1);
    let inward = trace(-step, offset.abs().max(PROFILE_DISTANCES.1), 0.0);
    let has_inward_end = is_blocked(variables, &inward.1);
    let flat_trace = match (outward, inward) {
        ((Increasing, mut points), _) | (_, (Increasing, mut points)) => {
            return Ok(points.pop().map(|point| point.iterate));
        }
        ((Failed, _), _) | (_, (Failed, _)) => {
            return limits.record_slow_limit(problem, result).map(Some);
        }
        (_, (Flat, points)) => points,
        ((Flat, points), _)
            if !is_asymptotic
                && has_inward_end
                && !variables[index].is_linear()
                && is_decelerating(variables, &points, index) =>
        {
            points
        }
        ((Flat, mut points), _) => {
            // So far out, rounding may lower the last points of a flat profile.
            while let [_, _, .., last] = &points[..]
                && Tolerance::PROFILE
                    .is_significant(iterate.value - last.iterate.value, result.roundoff_error)
            {
                points.pop();
            }
            let [.., before, last] = &points[..] else { return Err(not_converged()) };
            let at_limit =
                limits.record_limit(problem, &before.iterate.point, last.iterate.clone())?;
            if is_asymptotic {
                limits.divergent.extend(find_slow_divergence(
                    variables,
                    &before.iterate,
                    &last.iterate,
                ));
            }
            return Ok(Some(at_limit));
        }
        ((Decreasing, _), _) => {
            if compute_newton_step(&model).is_some_and(|newton| is_accurate(&model, &newton)) {
                return Ok(None);
            }
            let mut short =
                [1.0, -1.0].into_iter().map(|sign| trace(sign * SHORT_RIDGE_STEP, 0.0, 0.0));
            short.find(|(trend, _)| *trend == Flat).ok_or_else(not_converged)?.1
        }
    };
    Err(describe_flat_ridge(variables, iterate, &flat_trace[1].iterate.point, &tangent))
}

/// Follows the profile in variable `index` for `distance`, or until it is no longer flat. The
/// trace holds the origin and at least one more point.
fn trace_profile(
    problem: &Problem,
    origin: &Iterate,
    index: usize,
    mut step: DVector<f64>,
    distance: f64,
    roundoff: f64,
) -> (ProfileTrend, Vec<ProfilePoint>) {
    let (variables, variable) = (problem.variables, &problem.variables[index]);
    let is_outward =
        compute_offset_from_nominal(variables, &origin.point)[index] * step[index] > 0.0;
    let corrector: fn(&Problem, Iterate) -> LocalResult =
        |problem, start| maximize_locally(problem, start, problem.settings.max_profile_iterations);
    let mut profile =
        Continuation::new(problem, ProfileTarget::Variable(index), corrector, origin.clone());
    for _ in 0..MAX_PROFILE_POINTS {
        let from = profile.trace.len() - 1;
        let target_value = variable.apply_step(profile.trace[from].target_value, step[index]);
        profile.advance(from, target_value, Some(&step));
        let (trend, point) = (classify_trend(&profile.trace, roundoff), &profile.trace[from + 1]);
        let is_unresolved = || {
            !variable.is_interior(target_value)
                || point.roundoff_error > MAX_ROUNDOFF_GROWTH.0 + MAX_ROUNDOFF_GROWTH.1 * roundoff
                || matches!(trend, ProfileTrend::Decreasing | ProfileTrend::Failed)
                    && measure_roundoff(problem, &point.iterate)
                        > origin.value - point.iterate.value
        };
        if from > 0 && is_unresolved() {
            profile.trace.pop();
            break;
        } else if trend == ProfileTrend::Decreasing
            && is_outward
            && from > 0
            && step[index].abs() > FIRST_PROFILE_STEP
        {
            profile.trace.pop();
            step *= RETRY_FRACTION;
        } else if trend != ProfileTrend::Flat {
            return (trend, profile.trace);
        } else if compute_displacement(variables, &origin.point, &point.iterate.point)[index].abs()
            >= distance
        {
            break;
        } else if !variable.is_linear() {
            step = compute_displacement(
                variables,
                &profile.trace[from].iterate.point,
                &point.iterate.point,
            );
            step *= (MAX_PROFILE_STEP / step.amax()).min(2.0);
        }
    }
    (ProfileTrend::Flat, profile.trace)
}

/// Compares the last point of `trace` with its origin, whose rounding error is `roundoff`.
fn classify_trend(trace: &[ProfilePoint], roundoff: f64) -> ProfileTrend {
    let [origin, .., last] = trace else { return ProfileTrend::Flat };
    let increase = last.iterate.value - origin.iterate.value;
    let is_unfinished =
        matches!(last.termination, Termination::MaxIterations | Termination::Stalled);
    if !Tolerance::PROFILE.is_significant(increase.abs(), roundoff.max(last.roundoff_error)) {
        ProfileTrend::Flat
    } else if increase > 0.0 {
        ProfileTrend::Increasing
    } else if is_unfinished && increase.is_finite() {
        ProfileTrend::Failed
    } else {
        ProfileTrend::Decreasing
    }
}

/// Whether `trace` ended because another variable reached a bound or a constraint.
fn is_blocked(variables: &[DecisionVariable], trace: &[ProfilePoint]) -> bool {
    let [.., before, last] = trace else { return true };
    let (from, to) = (&before.iterate, &last.iterate);
    last.termination != Termination::Converged
        || (&from.statuses, &from.active) != (&to.statuses, &to.active)
        || compute_displacement(variables, &from.point, &to.point).amax() > MAX_PROFILE_STEP
}

/// Whether some variable halves its speed relative to `index` along `trace`, as on a ridge that
/// has an end. In a limit, each variable either diverges or is stationary.
fn is_decelerating(variables: &[DecisionVariable], trace: &[ProfilePoint], index: usize) -> bool {
    let [first, last] = [0, trace.len() - 2].map(|k| {
        compute_displacement(variables, &trace[k].iterate.point, &trace[k + 1].iterate.point).abs()
    });
    (0..first.len()).any(|i| {
        first[i] > STATIONARY_RATIO && last[i] / last[index] < 0.5 * first[i] / first[index]
    })
}

/// The unbounded variables that still move outward slowly, as the logarithm of a divergent one.
fn find_slow_divergence(
    variables: &[DecisionVariable],
    from: &Iterate,
    to: &Iterate,
) -> Vec<(usize, f64)> {
    let step = compute_displacement(variables, &from.point, &to.point);
    let longest = step.amax();
    let is_slow = |&i: &usize| {
        variables[i].is_unbounded()
            && !variables[i].is_linear()
            && (STATIONARY_RATIO..=DIVERGENCE_RATIO).contains(&(step[i].abs() / longest))
            && step[i] * variables[i].to_unconstrained(to.point[i]) > 0.0
    };
    (0..step.len()).filter(is_slow).map(|i| (i, step[i].signum())).collect()
}

/// The failure for a ridge that is flat from `iterate` to `end`. Coefficients that have diverged
/// leave others without effect, and are then the cause.
fn describe_flat_ridge(
    variables: &[DecisionVariable],
    iterate: &Iterate,
    end: &[f64],
    tangent: &DVector<f64>,
) -> Failure {
    let point = iterate.point.clone();
    let mut change =
        compute_direction(variables, &get_nominal_point(variables), &point, STATIONARY_RATIO);
    (0..point.len()).filter(|&i| !variables[i].is_linear()).for_each(|i| change[i] = 0.0);
    let has_diverged = |i: usize| {
        change[i].abs() > DIVERGED_COEFFICIENT.0 * variables[i].scale
            && tangent[i].abs() > DIVERGED_COEFFICIENT.1
    };
    if (0..point.len()).any(has_diverged) {
        return Failure::Diverges(change);
    }
    Failure::Unidentified {
        direction: compute_direction(variables, &point, end, STATIONARY_RATIO),
        point,
    }
}
