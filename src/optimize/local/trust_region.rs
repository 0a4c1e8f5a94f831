//! Trust-region Newton from one start (Nocedal and Wright, algorithm 4.1), with an active set.
//!
//! Lengths are maximum norms in unconstrained units. A "ratio" is the actual increase of the
//! objective over the predicted increase.

use nalgebra::{DMatrix, DVector};

use super::active_set::{
    BlockingResult, activate_bound, drop_constraint, find_blocking_constraint,
};
use super::convergence::{
    STALLED_DECREMENT_TOLERANCE, STALLED_STEP_TOLERANCE, STEP_TOLERANCE, is_converged,
    is_ill_conditioned,
};
use super::feasibility::{count_violations, restore_feasibility};
use super::projection::create_iterate;
use super::quadratic_model::ReducedQuadraticModel;
use super::secant::SecantObjective;
use super::subproblem::{NewtonStep, compute_newton_step, solve_subproblem};
use crate::linalg::SymmetricMatrix;
use crate::optimize::coordinates::get_generic_direction;
use crate::optimize::objective::DerivativeOrder;
use crate::optimize::problem::{Iterate, Problem};
use crate::optimize::roundoff::Tolerance;

const ACCEPT_RATIO: f64 = 1e-4;
const SHRINK_RATIO: f64 = 0.2;
const EXPAND_RATIO: f64 = 0.7;
/// Above this ratio the model underestimates the increase, as on the tail of an exponential.
const EXTRAPOLATE_RATIO: f64 = 1.2;
/// An extrapolation must gain this multiple of `Tolerance::STEP`, or it could follow rounding.
const EXTRAPOLATE_MARGIN: f64 = 1e3;
/// After this many iterations, a step whose ratio is below this value gets a corrector step.
const CORRECTOR_CONDITION: (usize, f64) = (15, 0.5);
/// The radius of a corrector step as a fraction of the step, and the least ratio of both steps.
const CORRECTOR_LIMITS: (f64, f64) = (0.2, 0.1);
/// A step longer than this may be heading for a bound or a limit.
const LONG_STEP: f64 = 0.2;
/// The Hessian is singular if the model predicts no significant increase over this length.
const FLAT_LENGTH: f64 = 0.3;
/// Below this decrement, a step that halves it is accepted even if rounding hides the increase...
const NEAR_DECREMENT: f64 = 0.1;
/// ...provided that a smooth objective decreases by less than this.
const MAX_NEAR_DECREASE: f64 = 0.05;
/// An increase must exceed the rounding error of the trial point if that is above this size.
const LARGE_ROUNDOFF: f64 = 1e-3;
/// The method has stalled below this radius, or this multiple of `Tolerance::STEP` as a prediction.
const STALL_LIMITS: (f64, f64) = (1e-13, 0.01);
/// With constraints, a stall may be due to an unseen kink, so its decrement must be below this.
const CONSTRAINED_STALL_DECREMENT: f64 = 1e-6;
const MIN_RADIUS_AFTER_DROP: f64 = 0.1;
const PERTURBATION_SIZES: [f64; 4] = [1e-6, -1e-6, 1e-2, -1e-2];
/// Without constraints, non-finite derivatives after this many iterations are due to overflow.
const MAX_PERTURBED_ITERATION: usize = 3;
/// Secant updates that have not converged after this many steps give way to differences.
const MAX_SECANT_ITERATIONS: usize = 40;
/// The path length between two entries of the history.
pub const HISTORY_INTERVAL: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Termination {
    /// The reduced gradient is zero and the reduced Hessian is negative definite.
    Converged,
    /// No step increases the objective, but some direction has almost no curvature.
    SingularHessian,
    /// The objective is infinite at the iterate.
    Unbounded,
    /// No ascent step was found although the gradient is not zero, or the start is infeasible.
    Stalled,
    MaxIterations,
}

#[derive(Clone, Debug)]
pub struct LocalResult {
    pub iterate: Iterate,
    pub termination: Termination,
    pub iterations: usize,
    pub roundoff_error: f64,
    /// The point and value at the start, and after every `HISTORY_INTERVAL`.
    pub history: Vec<(Vec<f64>, f64)>,
    /// The objective's Hessian in the original variables, at the last accepted point.
    pub hessian: SymmetricMatrix,
    /// The method converged, but rounding could have produced the maximum.
    pub is_ill_conditioned: bool,
}

impl LocalResult {
    pub fn is_stationary(&self) -> bool {
        matches!(self.termination, Termination::Converged | Termination::SingularHessian)
    }

    /// Whether the result satisfies the second-order sufficient conditions beyond rounding.
    pub fn is_regular(&self) -> bool {
        self.termination == Termination::Converged && !self.is_ill_conditioned
    }
}

/// A `start` whose value is minus infinity is infeasible; any other value is recomputed.
pub fn maximize_locally(problem: &Problem, start: Iterate, max_iterations: usize) -> LocalResult {
    maximize_with_secant_stage(problem, start, None, max_iterations)
}

/// [`maximize_locally`] from `point`, given an estimate of the Hessian there. Only an objective that
/// has no exact Hessian uses the estimate.
pub fn maximize_from_hessian(
    problem: &Problem,
    point: &[f64],
    hessian: Option<DMatrix<f64>>,
) -> LocalResult {
    let start = match problem.equalities.is_empty() && !problem.has_constraints() {
        true => problem.create_unevaluated_iterate(point),
        false => restore_feasibility(problem, create_iterate(problem, point)),
    };
    maximize_with_secant_stage(problem, start, hessian, problem.settings.max_iterations)
}

/// Where a Hessian costs a gradient for each variable, secant updates first bring the iterate close
/// to the maximum.
fn maximize_with_secant_stage(
    problem: &Problem,
    start: Iterate,
    hessian: Option<DMatrix<f64>>,
    max_iterations: usize,
) -> LocalResult {
    let Some(objective) = problem.objective.fork() else {
        return run_trust_region(problem, start, Vec::new(), 0, max_iterations);
    };
    let problem = Problem { objective: &*objective, ..*problem };
    if objective.exact_order() != DerivativeOrder::Gradient {
        return run_trust_region(&problem, start, Vec::new(), 0, max_iterations);
    }
    let secant = SecantObjective::new(&*objective, problem.variables, hessian);
    let max_secant_iterations = MAX_SECANT_ITERATIONS.min(max_iterations / 2);
    let LocalResult { iterate, history, iterations, .. } = run_trust_region(
        &Problem { objective: &secant, ..problem },
        start,
        Vec::new(),
        0,
        max_secant_iterations,
    );
    run_trust_region(&problem, iterate, history, iterations, max_iterations)
}

/// Continues `result` from its iterate for up to `extra_iterations`, keeping its history.
pub fn resume(problem: &Problem, result: LocalResult, extra_iterations: usize) -> LocalResult {
    let LocalResult { iterate, history, iterations, .. } = result;
    let fork = problem.objective.fork();
    let problem = Problem { objective: fork.as_deref().unwrap_or(problem.objective), ..*problem };
    run_trust_region(&problem, iterate, history, iterations, iterations + extra_iterations)
}

fn run_trust_region(
    problem: &Problem,
    start: Iterate,
    mut history: Vec<(Vec<f64>, f64)>,
    iterations: usize,
    max_iterations: usize,
) -> LocalResult {
    let is_feasible = start.value > f64::NEG_INFINITY;
    let mut current = ModelledIterate::new(problem, start);
    if !is_feasible {
        current.iterate.value = f64::NEG_INFINITY;
    }
    if history.is_empty() {
        history.push((current.iterate.point.clone(), current.iterate.value));
    }
    let radius = problem.settings.initial_radius;
    let mut state = TrustRegion { problem, current, radius, iterations, history, path_length: 0.0 };
    let termination = state.run(max_iterations);
    let TrustRegion { current, iterations, history, .. } = state;
    let ModelledIterate { iterate, model, newton, hessian } = current;
    problem.write_trace(format_args!(
        "  {termination:?} after {iterations} iterations: objective {:.9} at {:?}",
        iterate.value, iterate.point
    ));
    let is_ill_conditioned = termination == Termination::Converged
        && newton.is_none_or(|newton| is_ill_conditioned(&model, &newton));
    let roundoff_error = model.roundoff_error;
    LocalResult {
        iterate,
        termination,
        iterations,
        roundoff_error,
        history,
        hessian,
        is_ill_conditioned,
    }
}

/// An iterate with its quadratic model.
struct ModelledIterate {
    iterate: Iterate,
    model: ReducedQuadraticModel,
    newton: Option<NewtonStep>,
    hessian: SymmetricMatrix,
}

impl ModelledIterate {
    fn new(problem: &Problem, iterate: Iterate) -> ModelledIterate {
        let evaluation = problem.evaluate_with_hessian(&iterate.point);
        let model = ReducedQuadraticModel::new(problem, &iterate, &evaluation);
        let iterate = Iterate { value: evaluation.value, ..iterate };
        let newton = compute_newton_step(&model);
        ModelledIterate { iterate, model, newton, hessian: evaluation.hessian }
    }

    fn compute_step(&self, radius: f64) -> Step {
        let (vector, decrement) = match &self.newton {
            Some(newton) if newton.step.amax() <= radius => (newton.step.clone(), newton.decrement),
            _ => (solve_subproblem(&self.model, radius), f64::INFINITY),
        };
        let predicted_increase = self.model.predict_increase(&vector);
        Step { length: vector.amax(), vector, decrement, predicted_increase }
    }

    fn apply_step(&self, problem: &Problem, step: &DVector<f64>) -> Option<Iterate> {
        self.model.apply_step(problem, &self.iterate, step)
    }

    fn evaluate_step(&self, problem: &Problem, step: &DVector<f64>) -> Option<ModelledIterate> {
        Some(ModelledIterate::new(problem, self.apply_step(problem, step)?))
    }
}

struct Step {
    vector: DVector<f64>,
    length: f64,
    /// Infinite unless this is the Newton step.
    decrement: f64,
    predicted_increase: f64,
}

struct TrustRegion<'a> {
    problem: &'a Problem<'a>,
    current: ModelledIterate,
    radius: f64,
    iterations: usize,
    history: Vec<(Vec<f64>, f64)>,
    /// The path length since the last entry of `history`.
    path_length: f64,
}

impl TrustRegion<'_> {
    fn run(&mut self, max_iterations: usize) -> Termination {
        let mut drop_count = 0;
        while self.iterations < max_iterations {
            let termination = match self.current.iterate.value {
                f64::INFINITY => return Termination::Unbounded,
                f64::NEG_INFINITY => return Termination::Stalled,
                _ if !self.current.model.is_finite() => self.perturb_iterate(),
                _ => self.take_step(),
            };
            let Some(termination) = termination else { continue };
            drop_count += 1;
            let ModelledIterate { iterate, model, .. } = &self.current;
            let can_drop = termination != Termination::Unbounded && drop_count < max_iterations;
            let dropped =
                can_drop.then(|| drop_constraint(self.problem, iterate, model.roundoff_error));
            let Some(dropped) = dropped.flatten() else { return termination };
            self.radius = self.radius.max(MIN_RADIUS_AFTER_DROP);
            self.move_to(ModelledIterate::new(self.problem, dropped), 0.0);
        }
        Termination::MaxIterations
    }

    /// One iteration, or the reason that there is none on the current active set.
    fn take_step(&mut self) -> Option<Termination> {
        if self.current.model.gradient.is_empty() {
            return Some(Termination::Converged);
        }
        let step = self.current.compute_step(self.radius);
        let searched_length = if step.decrement.is_finite() { 0.0 } else { self.radius };
        if is_converged(step.decrement, step.length, self.problem.objective.sample_size()) {
            return Some(self.take_final_step(&step));
        } else if step.predicted_increase < self.get_tolerance()
            && step.length.max(searched_length) > FLAT_LENGTH
        {
            return Some(Termination::SingularHessian);
        }
        self.iterations += 1;
        self.problem.write_trace(format_args!(
            "  {:4}  objective {:.9}  predicted increase {:.2e}  step {:.2e}  radius {:.2e}  active {}",
            self.iterations,
            self.current.iterate.value,
            step.predicted_increase,
            step.length,
            self.radius,
            self.current.iterate.active.len()
        ));
        let rejected = match self.current.evaluate_step(self.problem, &step.vector) {
            Some(trial) => Some(self.accept_trial(trial, &step)?),
            None => None,
        };
        let ModelledIterate { iterate, model, .. } = &self.current;
        match find_blocking_constraint(
            self.problem,
            iterate,
            model,
            &step.vector,
            rejected.as_ref(),
        ) {
            BlockingResult::Activated(iterate) => {
                self.move_to(ModelledIterate::new(self.problem, iterate), step.length);
                None
            }
            BlockingResult::Singular(iterate) => {
                self.current.iterate = iterate;
                Some(Termination::Unbounded)
            }
            BlockingResult::Shrink(fraction) => {
                self.radius = fraction * step.length;
                self.detect_stall(&step)
            }
        }
    }

    /// Moves to `trial` or a better point and updates the radius, or returns the rejected iterate.
    fn accept_trial(&mut self, trial: ModelledIterate, step: &Step) -> Option<Iterate> {
        let (problem, tolerance) = (self.problem, self.get_tolerance());
        let (increase, predicted) =
            (trial.model.value - self.current.model.value, step.predicted_increase);
        let is_nearer = step.decrement < NEAR_DECREMENT
            && -increase < if problem.has_constraints() { tolerance } else { MAX_NEAR_DECREASE }
            && trial.newton.as_ref().is_some_and(|next| next.decrement < 0.5 * step.decrement);
        let needs_corrector = self.iterations > CORRECTOR_CONDITION.0
            && increase < CORRECTOR_CONDITION.1 * predicted
            && !is_nearer;
        let corrected = (needs_corrector && trial.model.is_finite())
            .then(|| self.apply_corrector_step(&trial, step.length))
            .flatten()
            .filter(|point| self.is_ascent(point, increase.max(CORRECTOR_LIMITS.1 * predicted)));
        let is_acceptable = increase == f64::INFINITY
            || trial.model.is_finite()
                && (is_nearer || self.is_ascent(&trial, ACCEPT_RATIO * predicted));
        let accepted = match corrected {
            Some(corrected) => corrected,
            None if is_acceptable => trial,
            None => return Some(trial.iterate),
        };
        self.radius = match (accepted.model.value - self.current.model.value) / predicted {
            EXPAND_RATIO.. => {
                self.radius.max(2.0 * step.vector.norm()).min(problem.settings.max_radius)
            }
            ..SHRINK_RATIO if !is_nearer => 0.5 * step.length,
            _ => self.radius,
        };
        let is_underestimated = increase > EXTRAPOLATE_RATIO * predicted
            && predicted > EXTRAPOLATE_MARGIN * tolerance
            && step.length > LONG_STEP;
        let extrapolated =
            is_underestimated.then(|| self.extrapolate_step(step, accepted.model.value));
        let (accepted, length) = extrapolated.flatten().unwrap_or((accepted, step.length));
        self.move_to(accepted, length);
        if length > LONG_STEP
            && let Some(at_bound) =
                activate_bound(problem, &self.current.iterate, &self.history[0].0)
        {
            self.move_to(ModelledIterate::new(problem, at_bound), 0.0);
        }
        None
    }

    /// After a rejected `step`, decides whether a smaller radius can still make progress.
    fn detect_stall(&self, step: &Step) -> Option<Termination> {
        let (ModelledIterate { model, newton, .. }, tolerance) =
            (&self.current, self.get_tolerance());
        let is_stalled =
            self.radius < STALL_LIMITS.0 || step.predicted_increase < STALL_LIMITS.1 * tolerance;
        let max_decrement = match self.problem.has_constraints() {
            true => CONSTRAINED_STALL_DECREMENT,
            false => STALLED_DECREMENT_TOLERANCE,
        };
        let is_near = |newton: &NewtonStep| {
            newton.decrement < max_decrement && newton.step.amax() < STALLED_STEP_TOLERANCE
        };
        if step.decrement < STALLED_DECREMENT_TOLERANCE && step.length < STEP_TOLERANCE
            || step.decrement < tolerance
            || is_stalled && newton.as_ref().is_some_and(is_near)
        {
            return Some(Termination::Converged);
        }
        is_stalled.then(|| {
            let unit_increase = model.predict_increase(&solve_subproblem(model, 1.0));
            let is_flat = unit_increase < Tolerance::MAXIMUM.get_threshold(tolerance);
            if is_flat { Termination::SingularHessian } else { Termination::Stalled }
        })
    }

    /// Takes the last Newton step, without an evaluation if the objective is smooth.
    fn take_final_step(&mut self, step: &Step) -> Termination {
        let moved = self.current.apply_step(self.problem, &step.vector);
        if let Some(mut moved) = moved.filter(|to| count_violations(self.problem, &to.point) == 0) {
            moved.value = match moved.active.is_empty() && !self.problem.has_kinks() {
                true => moved.value + step.predicted_increase,
                false => self.problem.evaluate_value(&moved.point),
            };
            if moved.value >= self.current.model.value - self.get_tolerance() {
                self.current.iterate = moved;
            }
        }
        Termination::Converged
    }

    /// Doubles `step` while the objective increases from `first_value`. On the tail of an
    /// exponential, Newton steps have length 1 whatever the remaining distance.
    fn extrapolate_step(&self, step: &Step, first_value: f64) -> Option<(ModelledIterate, f64)> {
        let (mut vector, mut best_value, mut best) = (&step.vector * 2.0, first_value, None);
        while vector.amax() <= self.problem.settings.max_radius
            && let Some(trial) = self.current.apply_step(self.problem, &vector)
            && let value = self.problem.evaluate_value(&trial.point)
            && value > best_value + EXTRAPOLATE_MARGIN * self.get_tolerance()
        {
            (best_value, best) = (value, Some((trial, vector.amax())));
            vector *= 2.0;
        }
        let (best, length) =
            best.map(|(to, length)| (ModelledIterate::new(self.problem, to), length))?;
        let (increase, roundoff) = (best.model.value - first_value, best.model.roundoff_error);
        let is_valid = best.model.is_finite() && Tolerance::TIE.is_significant(increase, roundoff);
        is_valid.then_some((best, length))
    }

    /// A short second step from `trial`. On a curved ridge it returns to the crest, which allows
    /// the first step, of the given `length`, to be many times as long.
    fn apply_corrector_step(
        &self,
        trial: &ModelledIterate,
        length: f64,
    ) -> Option<ModelledIterate> {
        let step = trial.compute_step(CORRECTOR_LIMITS.0 * length);
        trial.evaluate_step(self.problem, &step.vector).filter(|point| point.model.is_finite())
    }

    /// Leaves a point where the derivatives are not finite, such as a start on a cusp.
    fn perturb_iterate(&mut self) -> Option<Termination> {
        self.iterations += 1;
        let is_allowed =
            self.iterations <= MAX_PERTURBED_ITERATION || self.problem.has_constraints();
        let dimension = self.current.model.gradient.len();
        let perturbed = PERTURBATION_SIZES.into_iter().filter(|_| is_allowed).find_map(|size| {
            let step = DVector::from_fn(dimension, |i, _| size * get_generic_direction(i));
            self.current.evaluate_step(self.problem, &step).filter(|point| point.model.is_finite())
        });
        let Some(perturbed) = perturbed else { return Some(Termination::Stalled) };
        self.move_to(perturbed, 0.0);
        None
    }

    fn is_ascent(&self, trial: &ModelledIterate, min_increase: f64) -> bool {
        let roundoff = Some(trial.model.roundoff_error).filter(|error| *error > LARGE_ROUNDOFF);
        trial.model.value - self.current.model.value > min_increase.max(roundoff.unwrap_or(0.0))
    }

    fn get_tolerance(&self) -> f64 {
        Tolerance::STEP.get_threshold(self.current.model.roundoff_error)
    }

    fn move_to(&mut self, next: ModelledIterate, length: f64) {
        self.path_length += length;
        if self.path_length >= HISTORY_INTERVAL {
            self.path_length = 0.0;
            self.history.push((next.iterate.point.clone(), next.iterate.value));
        }
        self.current = next;
    }
}
