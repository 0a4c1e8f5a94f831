//! Profile likelihoods of parameters and reports, and their intervals.

use super::covariance::Solution;
use super::interval_scale::close_range;
use super::profile_limit::{GlobalOutcome, Limit, LimitSearch, ProfileSide, Sample};
use crate::expr::ParameterIndex;
use crate::fit::fitter::{Fitter, to_partial_start};
use crate::fit::level_set::MonotoneDecomposition;
use crate::fit::parameter_function::ParameterFunction;
use crate::fit::restrictions::Restrictions;
use crate::initialize::reparameterization::{BoundTransform, Reparameterization};
use crate::optimize::{
    ConstraintKind, Continuation, DecisionVariable, Failure, Iterate, Maximum, Problem,
    ProfilePoint, ProfileTarget, Termination, VariableBound, VariableKind, VariableStatus,
    create_nominal_iterate, find_level_crossing, invert_information, reoptimize,
};

/// Deviances that differ by less than this are equal to the optimiser's accuracy.
const DEVIANCE_TOLERANCE: f64 = 1e-6;
/// A function's axis is linear within this many standard errors, and logarithmic beyond.
const LINEAR_STANDARD_ERRORS: f64 = 4.0;
/// Two maxima whose subjects differ by less than this many standard errors are the same.
const SAME_ESTIMATE_TOLERANCE: f64 = 1e-2;
/// The number of unit steps from the nominal value in which to look for the interval of a limit.
const MAX_STEPS_TO_LIMIT: u32 = 40;
/// The first step from there, since there is no standard error.
const STEP_FROM_LIMIT: f64 = 0.2;
/// The longest and the shortest step, in unconstrained units, on the way to a given value.
const APPROACH_STEPS: (f64, f64) = (2.0, 1e-3);
/// The largest step between values of an integer parameter.
const MAX_INTEGER_STEP: f64 = 1e9;

/// The likelihood, maximised over all but one parameter or report: the subject.
#[derive(Clone)]
pub struct Profiler<'a> {
    fitter: &'a Fitter<'a>,
    restrictions: &'a Restrictions,
    maximum: &'a Maximum,
    /// The point at which the subject is `estimate`.
    origin: Iterate,
    subject: Subject,
    /// The subject's domain and unconstrained coordinate.
    pub axis: DecisionVariable,
    pub estimate: f64,
    /// About one standard error, in unconstrained units.
    step: f64,
}

#[derive(Clone)]
enum Subject {
    /// A variable of the optimiser, which is `scale` times the subject.
    Variable {
        index: ParameterIndex,
        scale: f64,
    },
    Function(ParameterFunction),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProfileInterval {
    pub lower: ProfileLimit,
    pub upper: ProfileLimit,
    /// The subject is a quotient whose denominator may be zero, so the confidence set continues
    /// from the infinite limit on the other side of the finite one.
    pub wraps_around: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProfileLimit {
    pub value: f64,
    /// Otherwise the limit is unknown, and lies beyond `value`.
    pub is_verified: bool,
}

impl<'a> Profiler<'a> {
    pub fn for_parameter(
        fitter: &'a Fitter<'a>,
        restrictions: &'a Restrictions,
        solution: &'a Solution,
        index: ParameterIndex,
        se: Option<f64>,
    ) -> Profiler<'a> {
        let (layout, maximum) = (&fitter.data.layout, &solution.maximum);
        if layout.is_coefficient(index) {
            let function = ParameterFunction::from_parameter(index, layout);
            let general = Profiler::for_function(fitter, restrictions, solution, function, se);
            return match layout.standardize_fixed_value(index, 1.0) {
                Some(scale) => Profiler { subject: Subject::Variable { index, scale }, ..general },
                None => general,
            };
        }
        let axis =
            DecisionVariable { kind: VariableKind::Real, ..fitter.variables()[index].clone() };
        let (origin, subject) = (maximum.iterate.clone(), Subject::Variable { index, scale: 1.0 });
        let estimate = origin.point[index];
        let step = se.map_or(f64::NAN, |se| se / axis.compute_transform_derivatives(estimate).0);
        Profiler { fitter, restrictions, maximum, origin, subject, axis, estimate, step }
    }

    pub fn for_function(
        fitter: &'a Fitter<'a>,
        restrictions: &'a Restrictions,
        solution: &'a Solution,
        function: ParameterFunction,
        se: Option<f64>,
    ) -> Profiler<'a> {
        Profiler::from_maximum(fitter, restrictions, &solution.maximum, function, se)
    }

    pub fn from_maximum(
        fitter: &'a Fitter<'a>,
        restrictions: &'a Restrictions,
        maximum: &'a Maximum,
        function: ParameterFunction,
        se: Option<f64>,
    ) -> Profiler<'a> {
        let (origin, layout) = (maximum.iterate.clone(), &*fitter.data.layout);
        let (estimate, gradient) = function.evaluate_dense(&layout.map_point(&origin.point));
        // With no standard error, assume the rate 1 / n of an estimate on a support bound.
        let se = se.filter(|se| se.is_normal()).unwrap_or_else(|| {
            let bounds = BoundTransform { variables: fitter.variables(), origin: &origin.point };
            let gradient = (bounds, layout).pull_back(&vec![0.0; layout.len()], &gradient);
            let rates =
                gradient.iter().map(|entry| entry.abs() / fitter.likelihood.sample_size().max(1.0));
            rates
                .filter(|rate| rate.is_finite())
                .fold(1e-9 * estimate.abs(), f64::max)
                .max(f64::MIN_POSITIVE)
        });
        let mut axis = DecisionVariable::new_unbounded(
            VariableKind::Real,
            estimate,
            LINEAR_STANDARD_ERRORS * se,
        );
        let (range, to_bound) =
            (function.formula().range(), |value| VariableBound { value, inclusive: false });
        if range.lo >= 0.0 && estimate > 0.0 {
            axis.bounds.lower = Some(to_bound(0.0));
            axis.bounds.upper = (range.hi <= 1.0 && estimate < 1.0).then(|| to_bound(1.0));
        }
        let step = se / axis.compute_transform_derivatives(estimate).0;
        let subject = Subject::Function(function);
        Profiler { fitter, restrictions, maximum, origin, subject, axis, estimate, step }
    }

    /// The same profile, followed from another point.
    pub fn with_origin(self, origin: Iterate) -> Profiler<'a> {
        Profiler { estimate: self.evaluate_subject(&origin), origin, ..self }
    }

    /// The value at this signed distance from the estimate.
    pub fn value_at(&self, distance: f64) -> f64 {
        if self.axis.is_interior(self.estimate) {
            return self.axis.apply_step(self.estimate, distance);
        }
        // From an inclusive bound, steps are taken as if that bound were absent.
        let scale = (self.axis.hints.nominal_value - self.estimate).abs();
        let mut axis = DecisionVariable { centre: self.estimate, scale, ..self.axis.clone() };
        axis.bounds.lower.take_if(|bound| bound.value == self.estimate);
        axis.bounds.upper.take_if(|bound| bound.value == self.estimate);
        axis.apply_step(self.estimate, distance)
    }

    pub fn get_start(&self) -> Iterate {
        self.origin.clone()
    }

    /// The deviance at `value`, by a local run from `start`, which moves there.
    pub fn compute_deviance(&self, value: f64, start: &mut Iterate) -> f64 {
        self.with_tracer(start.clone(), 1.0, |tracer| {
            let sample = tracer.advance(0, value);
            if sample.root_deviance.is_finite() {
                *start = tracer.continuation.trace.swap_remove(sample.trace_index).iterate;
            }
            sample.root_deviance.powi(2)
        })
    }

    /// The constrained maximum that the profile leads to at `value`, if it can be followed there.
    pub fn approach(&self, value: f64) -> Option<Iterate> {
        let total = self.axis.to_unconstrained(value) - self.axis.to_unconstrained(self.estimate);
        total.is_finite().then_some(())?;
        self.with_tracer(self.get_start(), total.signum(), |tracer| {
            let (mut last, mut step) = (Sample::ORIGIN, APPROACH_STEPS.0);
            while last.distance < total.abs() {
                let sample = tracer.evaluate(&last, total.abs().min(last.distance + step));
                if sample.root_deviance.is_finite() {
                    (last, step) = (sample, APPROACH_STEPS.0.min(2.0 * step));
                } else {
                    step = Some(0.25 * step).filter(|step| *step > APPROACH_STEPS.1)?;
                }
            }
            Some(tracer.continuation.trace.swap_remove(last.trace_index).iterate)
        })
    }

    /// From the least to the greatest value whose deviance is below `cutoff`.
    pub fn compute_interval(&self, cutoff: f64) -> ProfileInterval {
        match &self.subject {
            Subject::Function(function) => {
                let decomposition = MonotoneDecomposition::new(function.formula());
                if !decomposition.is_affine() {
                    return self.compute_mapped_interval(function, &decomposition, cutoff);
                }
            }
            Subject::Variable { index, .. } => {
                if let Some(&(_, sign)) =
                    self.maximum.limits.iter().find(|limit| limit.0 == index.0)
                {
                    return self.clone().compute_interval_to_limit(sign, cutoff);
                }
            }
        }
        let [mut lower, mut upper] = [-1.0, 1.0].map(|sign| self.find_limit(sign, cutoff));
        // Each value of a discrete parameter has its own range, and there may be gaps between them.
        for origin in self.find_discrete_alternatives(cutoff) {
            let alternative = self.clone().with_origin(origin);
            if alternative.estimate < lower.value {
                lower = alternative.find_limit(-1.0, cutoff);
            } else if alternative.estimate > upper.value {
                upper = alternative.find_limit(1.0, cutoff);
            }
        }
        let has_pole = matches!(&self.subject, Subject::Function(function) if function.get_fraction().is_some());
        ProfileInterval {
            lower,
            upper,
            wraps_around: has_pole && lower.value.is_finite() != upper.value.is_finite(),
        }
    }

    /// The interval of a monotone function is the image of its argument's interval.
    fn compute_mapped_interval(
        &self,
        function: &ParameterFunction,
        decomposition: &MonotoneDecomposition,
        cutoff: f64,
    ) -> ProfileInterval {
        let inner = function.with_formula(&decomposition.inner);
        let [estimate, nearby] =
            [0.0, 0.01 * self.step].map(|distance| decomposition.to_inner(self.value_at(distance)));
        let se = Some(100.0 * (nearby - estimate).abs());
        let interval =
            Profiler::from_maximum(self.fitter, self.restrictions, self.maximum, inner, se)
                .compute_interval(cutoff);
        let [from, to] = [interval.lower, interval.upper]
            .map(|limit| ProfileLimit { value: decomposition.to_outer(limit.value), ..limit });
        let (lower, upper) = if decomposition.is_increasing() { (from, to) } else { (to, from) };
        ProfileInterval { lower, upper, ..interval }
    }

    /// For a parameter that tends to its bound on the side `sign`. The other parameters cannot be
    /// followed from there, so the profile starts from the nominal values.
    fn compute_interval_to_limit(mut self, sign: f64, cutoff: f64) -> ProfileInterval {
        let mut start =
            self.fitter.with_problem(self.restrictions, |problem| create_nominal_iterate(&problem));
        let inside = (0..MAX_STEPS_TO_LIMIT)
            .map(|steps| {
                self.axis.apply_step(self.axis.hints.nominal_value, sign * f64::from(steps))
            })
            .take_while(|value| sign * (value - self.estimate) < 0.0)
            .find(|value| self.compute_deviance(*value, &mut start) < cutoff);
        if let Some(value) = inside {
            (self.estimate, self.step, self.origin) = (value, STEP_FROM_LIMIT, start);
        }
        let limits = (self.find_limit(-sign, cutoff), self.get_open_limit(sign));
        let (lower, upper) = if sign > 0.0 { limits } else { (limits.1, limits.0) };
        ProfileInterval { lower, upper, wraps_around: false }
    }

    fn get_open_limit(&self, sign: f64) -> ProfileLimit {
        let mut value = self.axis.get_bound(sign).value;
        if let Subject::Function(function) = &self.subject {
            let (min, max) = close_range(function.formula().range());
            value = value.max(min).min(max);
        }
        ProfileLimit { value, is_verified: true }
    }

    fn find_limit(&self, sign: f64, cutoff: f64) -> ProfileLimit {
        if self.axis.get_bound(sign).value == self.estimate {
            return self.get_open_limit(sign);
        }
        if let Some(value) = self.find_regular_limit(sign, cutoff) {
            return ProfileLimit { value, is_verified: true };
        }
        let kinds = self.fitter.likelihood.constraints().constraint_kinds();
        let is_interior = self.axis.is_interior(self.estimate);
        let nominal_offset = self.axis.to_unconstrained(self.axis.hints.nominal_value)
            - self.axis.to_unconstrained(self.estimate);
        let search = LimitSearch {
            root_cutoff: cutoff.sqrt(),
            step: match self.step.is_normal() && is_interior {
                true => self.step,
                false => self.fitter.likelihood.sample_size().max(1.0).recip(),
            },
            nominal_distance: if is_interior { sign * nominal_offset } else { 1.0 },
            peak_distance: self.find_least_likely_quotient().map(|value| {
                sign * (self.axis.to_unconstrained(value)
                    - self.axis.to_unconstrained(self.estimate))
            }),
            may_have_branches: self.maximum.is_multimodal || kinds.contains(&ConstraintKind::Kink),
            may_be_discontinuous: !kinds.is_empty()
                || self.origin.statuses.contains(&Some(VariableStatus::Discrete)),
            has_support_bound: kinds.contains(&ConstraintKind::Inequality),
        };
        match self.with_tracer(self.get_start(), sign, |tracer| search.run(tracer)) {
            Limit::Finite(distance) => {
                ProfileLimit { value: self.value_at(sign * distance), is_verified: true }
            }
            Limit::NotFound(distance) => {
                ProfileLimit { value: self.value_at(sign * distance), is_verified: false }
            }
            Limit::Open => self.get_open_limit(sign),
        }
    }

    /// The limit of a variable whose likelihood has one maximum and is nearly quadratic.
    fn find_regular_limit(&self, sign: f64, cutoff: f64) -> Option<f64> {
        let (Subject::Variable { index, scale }, maximum) = (&self.subject, self.maximum) else {
            return None;
        };
        (!maximum.is_multimodal && self.origin.point == maximum.iterate.point).then_some(())?;
        let (level, side) =
            (maximum.iterate.value - 0.5 * cutoff, (index.0, sign * scale.signum()));
        let crossing = self.fitter.with_problem(self.restrictions, |problem| {
            find_level_crossing(&problem, (&maximum.iterate, &maximum.to_evaluation()), side, level)
        });
        Some(crossing? / scale)
    }

    /// The value v of a quotient N / D that maximises Fieller's statistic (N - v D)² / Var(N - v D).
    fn find_least_likely_quotient(&self) -> Option<f64> {
        let Subject::Function(function) = &self.subject else { return None };
        let iterate = &self.maximum.iterate;
        let [n, d] = function
            .get_fraction()?
            .each_ref()
            .map(|part| part.evaluate_with_hessian(&iterate.point, 0.0));
        let covariance = self.fitter.with_problem(self.restrictions, |problem| {
            invert_information(&problem, iterate, &-self.maximum.hessian.clone())
        });
        let weights = covariance
            .map(|matrix| matrix.multiply_vector(&(&n.gradient * d.value - &d.gradient * n.value)));
        let value = weights.map(|weights| weights.dot(&n.gradient) / weights.dot(&d.gradient));
        // Without a covariance, N = 0 is the best guess.
        Some(value.filter(|value| value.is_finite()).unwrap_or(0.0))
    }

    fn evaluate_subject(&self, iterate: &Iterate) -> f64 {
        match &self.subject {
            Subject::Variable { index, scale } => iterate.point[*index] / scale,
            Subject::Function(function) => {
                function.evaluate(&self.fitter.data.layout.map_point(&iterate.point)).0
            }
        }
    }

    /// The maxima within the cutoff at other values of a discrete parameter: each member of a set,
    /// and the farthest value on each side for an integer.
    fn find_discrete_alternatives(&self, cutoff: f64) -> Vec<Iterate> {
        let maximize_at = |index: usize, value: f64, start: &Iterate| {
            let (mut restrictions, mut start) = (self.restrictions.clone(), start.clone());
            restrictions.fixed_variables.push((index, value));
            start.statuses[index] = None;
            self.fitter.variables()[index].contains(value).then_some(())?;
            let mut iterate = self
                .fitter
                .with_problem(&restrictions, |problem| reoptimize(&problem, start).iterate);
            iterate.statuses[index] = Some(VariableStatus::Discrete);
            (2.0 * (self.maximum.iterate.value - iterate.value) < cutoff).then_some(iterate)
        };
        let find_farthest = |index: usize, sign: f64| {
            let (mut farthest, mut step) = (self.get_start(), 1.0);
            while (1.0..MAX_INTEGER_STEP).contains(&step) {
                match maximize_at(index, farthest.point[index] + sign * step, &farthest) {
                    Some(iterate) => (farthest, step) = (iterate, 2.0 * step),
                    None => step = (0.25 * step).floor().max(f64::from(step > 1.0)),
                }
            }
            farthest
        };
        let mut found = Vec::new();
        for (index, variable) in self.fitter.variables().iter().enumerate() {
            match &variable.kind {
                _ if self.origin.statuses[index] != Some(VariableStatus::Discrete) => {}
                VariableKind::FiniteSet(members) => {
                    found.extend(
                        members.iter().filter_map(|&value| maximize_at(index, value, &self.origin)),
                    );
                }
                VariableKind::Integer => {
                    found.extend([-1.0, 1.0].map(|sign| find_farthest(index, sign)))
                }
                _ => {}
            }
        }
        found
    }

    fn with_tracer<T>(&self, origin: Iterate, sign: f64, work: impl FnOnce(&mut Tracer) -> T) -> T {
        let functions = match &self.subject {
            Subject::Variable { .. } => &[],
            Subject::Function(function) => {
                function.get_fraction().map_or(std::slice::from_ref(function), |parts| parts)
            }
        };
        let closures: Vec<_> = functions
            .iter()
            .map(|function| |point: &[f64]| function.evaluate_with_hessian(point, 0.0))
            .collect();
        let (target, scale) = match (&self.subject, &closures[..]) {
            (Subject::Variable { index, scale }, _) => (ProfileTarget::Variable(index.0), *scale),
            (_, [numerator, denominator]) => (ProfileTarget::Quotient(numerator, denominator), 1.0),
            _ => (ProfileTarget::Function(&closures[0]), 1.0),
        };
        self.fitter.with_problem(self.restrictions, |problem: Problem| {
            let continuation = Continuation::new(&problem, target, reoptimize, origin);
            work(&mut Tracer { profiler: self, continuation, scale, sign })
        })
    }
}

/// Follows one side of a profile by the optimiser's continuation.
struct Tracer<'a> {
    profiler: &'a Profiler<'a>,
    continuation: Continuation<'a>,
    /// The continuation's target is this multiple of the subject.
    scale: f64,
    sign: f64,
}

impl Tracer<'_> {
    fn advance(&mut self, from: usize, value: f64) -> Sample {
        self.continuation.advance(from, self.scale * value, None);
        self.describe_last_point(from)
    }

    fn describe_last_point(&self, from: usize) -> Sample {
        let last = self.continuation.trace.len() - 1;
        let ProfilePoint { iterate, termination, .. } = &self.continuation.trace[last];
        let deviance = 2.0 * (self.profiler.maximum.iterate.value - iterate.value);
        Sample {
            distance: 0.0,
            root_deviance: if deviance.is_nan() { f64::INFINITY } else { deviance.max(0.0).sqrt() },
            is_converged: matches!(
                termination,
                Termination::Converged | Termination::SingularHessian
            ),
            // A run that ends above the maximum has found a singularity, which is no start.
            trace_index: if deviance > -DEVIANCE_TOLERANCE { last } else { from },
        }
    }
}

impl ProfileSide for Tracer<'_> {
    fn evaluate(&mut self, from: &Sample, distance: f64) -> Sample {
        Sample {
            distance,
            ..self.advance(from.trace_index, self.profiler.value_at(self.sign * distance))
        }
    }

    fn search_globally(&mut self, near: &Sample) -> GlobalOutcome {
        let Profiler { fitter, subject, .. } = self.profiler;
        let value = self.profiler.value_at(self.sign * near.distance);
        let mut restrictions = self.profiler.restrictions.clone();
        match subject {
            Subject::Variable { index, scale } => {
                restrictions.fix_variable(*index, value, scale * value)
            }
            // Every random start would need many integrals or passes over the rows to be feasible.
            Subject::Function(function) if function.is_expensive() => {
                let is_conclusive = near.is_converged || near.root_deviance.is_infinite();
                return if is_conclusive {
                    GlobalOutcome::NoHigherPoint
                } else {
                    GlobalOutcome::Failed
                };
            }
            Subject::Function(function) => restrictions.add_constraint(function, value),
        }
        let start = to_partial_start(&self.continuation.trace[near.trace_index].iterate.point);
        let mut iterate = match fitter.duplicate().find_global_maximum(&restrictions, &[start]) {
            Ok(maximum) => maximum.iterate,
            Err(Failure::Unidentified { point, .. }) => Iterate {
                value: fitter.evaluate_value(&point),
                statuses: self.profiler.origin.statuses.clone(),
                active: Vec::new(),
                point,
            },
            Err(Failure::NotConverged(_) | Failure::Evaluation(_)) => return GlobalOutcome::Failed,
            Err(_) => return GlobalOutcome::NoHigherPoint,
        };
        if let Subject::Variable { index, .. } = subject {
            iterate.statuses[*index] = None;
        }
        let (target_value, termination) = (self.scale * value, Termination::Converged);
        self.continuation.trace.push(ProfilePoint {
            target_value,
            iterate,
            roundoff_error: 0.0,
            termination,
        });
        GlobalOutcome::Found(Sample {
            distance: near.distance,
            ..self.describe_last_point(near.trace_index)
        })
    }

    fn is_relabelled(&mut self, sample: &Sample) -> bool {
        let Profiler { maximum, axis, step, .. } = self.profiler;
        let start = self.continuation.trace[sample.trace_index].iterate.clone();
        let released = reoptimize(&self.continuation.problem, start).iterate;
        let [found, estimate] = [&released, &maximum.iterate]
            .map(|iterate| axis.to_unconstrained(self.profiler.evaluate_subject(iterate)));
        (released.value - maximum.iterate.value).abs() < DEVIANCE_TOLERANCE
            && (found - estimate).abs() > SAME_ESTIMATE_TOLERANCE * step
    }

    fn is_in_domain(&self, distance: f64) -> bool {
        self.profiler.axis.is_interior(self.profiler.value_at(self.sign * distance))
    }
}
