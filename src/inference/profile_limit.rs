//! Finds one limit of a profile-likelihood interval.
//!
//! A feasible point only bounds the profile from below. So a point inside the cutoff is certain,
//! but one outside it may be on a lower branch or a failure of the optimiser, and is verified before
//! it ends the interval. Distances are from the estimate, in unconstrained units.

/// A profile that is inside the cutoff this far out has no finite limit.
const MAX_DISTANCE: f64 = 40.0;
/// The first step and each later one are at most this long.
const MAX_STEPS: (f64, f64) = (1.0, 4.0);
/// Over this distance, a profile whose root deviance changes by less than this has an asymptote.
const ASYMPTOTE_TEST: (f64, f64) = (6.0, 1e-5);
/// The same test where the profile cannot be followed farther.
const FINAL_ASYMPTOTE_TEST: (f64, f64) = (3.0, 1e-2);
/// This far out, a discontinuity is due to rounding and not to the model.
const MAX_DISCONTINUITY_DISTANCE: f64 = 15.0;
/// The root deviance is at the cutoff if it differs by less than this. The secant step that follows
/// makes the limit far more accurate.
const CROSSING_TOLERANCE: f64 = 1e-6;
/// A bracket that closes with a larger difference in the root deviance is at a discontinuity.
const DISCONTINUITY_TOLERANCE: f64 = 1e-3;
/// The relative width at which a bracket is closed.
const BRACKET_TOLERANCE: f64 = 1e-10;
/// A point outside is computed again from a nearer start once the bracket has shrunk by these
/// factors: if its run did not converge, and if it did.
const RETRY_RATIOS: (f64, f64) = (4.0, 1e3);
/// Where there may be several branches, the profile is also tried at these multiples of a crossing.
const PROBE_FACTORS: [f64; 4] = [1.2, 1.5, 2.0, 3.0];
/// A jump is verified at this multiple of its distance, since the maximum is ill conditioned at it.
const BEYOND_JUMP_FACTOR: f64 = 1.001;
const MAX_EVALUATIONS: usize = 400;

/// One side of a profile likelihood.
pub trait ProfileSide {
    /// The profile at `distance`, by a local run from the point `from`.
    fn evaluate(&mut self, from: &Sample, distance: f64) -> Sample;

    fn search_globally(&mut self, near: &Sample) -> GlobalOutcome;

    /// Whether a point belongs to another labelling of the same fit, such as swapped components.
    fn is_relabelled(&mut self, sample: &Sample) -> bool;

    fn is_in_domain(&self, distance: f64) -> bool;
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub distance: f64,
    /// The square root of the deviance, which is nearly linear in `distance`.
    pub root_deviance: f64,
    pub is_converged: bool,
    /// Identifies the point from which to continue.
    pub trace_index: usize,
}

impl Sample {
    pub const ORIGIN: Sample =
        Sample { distance: 0.0, root_deviance: 0.0, is_converged: true, trace_index: 0 };
}

pub enum GlobalOutcome {
    Found(Sample),
    /// The search proved no maximum, but found no higher point either.
    NoHigherPoint,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// The distance of a verified crossing.
    Finite(f64),
    /// The profile stays inside the cutoff up to the end of the domain.
    Open,
    /// The profile is inside the cutoff at this distance, and could not be followed farther.
    NotFound(f64),
}

pub struct LimitSearch {
    pub root_cutoff: f64,
    /// About one standard error.
    pub step: f64,
    /// The distance of the nominal value. Before it, a flat profile is no sign of an asymptote.
    pub nominal_distance: f64,
    /// For a quotient, the distance near which the deviance is greatest. It falls again beyond that,
    /// towards the pole, so a step must not pass over it.
    pub peak_distance: Option<f64>,
    pub may_have_branches: bool,
    /// The model has bounds, discrete parameters or kinks at which the likelihood may jump.
    pub may_be_discontinuous: bool,
    /// The domain may end where the data become impossible, which needs no verification.
    pub has_support_bound: bool,
}

struct SearchState<'a, P> {
    settings: &'a LimitSearch,
    profile: &'a mut P,
    /// The points inside the cutoff, by distance.
    inside: Vec<Sample>,
    evaluation_count: usize,
}

enum Refinement {
    /// The distance of the crossing, and the last point near it.
    Crossing(f64, Sample),
    /// The first point beyond a jump.
    Discontinuity(Sample),
    /// The outer point was inside after all.
    Reopened,
}

impl LimitSearch {
    pub fn run(&self, profile: &mut impl ProfileSide) -> Limit {
        let mut state = SearchState {
            settings: self,
            profile,
            inside: vec![Sample::ORIGIN],
            evaluation_count: 0,
        };
        while state.evaluation_count < MAX_EVALUATIONS {
            let Some(outside) = state.find_bracket() else { return Limit::Open };
            let limit = match state.refine_bracket(outside) {
                Refinement::Crossing(distance, sample) => state.verify_crossing(distance, sample),
                Refinement::Discontinuity(sample) => state.verify_discontinuity(sample),
                Refinement::Reopened => None,
            };
            if let Some(limit) = limit {
                return limit;
            }
        }
        Limit::NotFound(state.get_last().distance)
    }
}

impl<P: ProfileSide> SearchState<'_, P> {
    fn get_last(&self) -> Sample {
        self.inside[self.inside.len() - 1]
    }

    fn compute_excess(&self, sample: &Sample) -> f64 {
        sample.root_deviance - self.settings.root_cutoff
    }

    /// Continues from `from`, and records the point if it is inside.
    fn evaluate(&mut self, from: Sample, distance: f64) -> Sample {
        self.evaluation_count += 1;
        let sample = self.profile.evaluate(&from, distance);
        if self.compute_excess(&sample) < 0.0 {
            self.inside.push(sample);
        }
        sample
    }

    /// Steps outward to the first point outside the cutoff.
    fn find_bracket(&mut self) -> Option<Sample> {
        let LimitSearch { root_cutoff, step, .. } = *self.settings;
        loop {
            let last = self.get_last();
            // Aim just past the crossing of a linear root deviance, and speed up if it is concave.
            let min_growth = if last.distance > 3.0 * root_cutoff * step { 1.5 } else { 1.05 };
            let growth = (1.05 * root_cutoff / last.root_deviance).clamp(min_growth, 4.0);
            let distance = match last.distance {
                0.0 => (root_cutoff * step).min(MAX_STEPS.0),
                reached => (growth * reached).min(reached + MAX_STEPS.1),
            };
            let peak = self.settings.peak_distance.filter(|peak| *peak > last.distance);
            let distance = distance.min(peak.unwrap_or(distance));
            if last.distance >= MAX_DISTANCE
                || !self.profile.is_in_domain(distance)
                || self.has_asymptote(ASYMPTOTE_TEST)
            {
                return None;
            }
            let sample = self.evaluate(last, distance);
            if self.compute_excess(&sample) >= 0.0 {
                return Some(sample);
            }
        }
    }

    fn has_asymptote(&self, (span, tolerance): (f64, f64)) -> bool {
        let last = self.get_last();
        let is_level = |sample: &&Sample| {
            sample.distance > self.settings.nominal_distance.max(0.0)
                && (sample.root_deviance - last.root_deviance).abs() < tolerance
        };
        let first = self.inside.iter().rev().take_while(is_level).last();
        first.is_some_and(|first| last.distance - first.distance >= span)
    }

    /// The secant method, safeguarded by bisection.
    fn refine_bracket(&mut self, mut outside: Sample) -> Refinement {
        let (mut previous, mut latest) = (self.get_last(), outside);
        let mut start_gap = outside.distance - previous.distance;
        // An estimate on a support bound has no feasible point on one side.
        if outside.root_deviance.is_infinite() && previous.distance == 0.0 {
            let adjacent = self.evaluate(previous, CROSSING_TOLERANCE * outside.distance);
            if adjacent.root_deviance.is_infinite() {
                return Refinement::Discontinuity(adjacent);
            }
        }
        for round in 0.. {
            let inside = self.get_last();
            let gap = outside.distance - inside.distance;
            let (excess, previous_excess) =
                (self.compute_excess(&latest), self.compute_excess(&previous));
            let secant = latest.distance
                - excess * (latest.distance - previous.distance) / (excess - previous_excess);
            let is_bracketed = inside.distance < secant && secant < outside.distance;
            if excess.abs() < CROSSING_TOLERANCE
                && (excess * previous_excess).abs() < 1e-3 * CROSSING_TOLERANCE
            {
                return Refinement::Crossing(
                    if is_bracketed { secant } else { latest.distance },
                    latest,
                );
            }
            let is_closed =
                gap < BRACKET_TOLERANCE * outside.distance || round > MAX_EVALUATIONS / 4;
            if start_gap > gap * if outside.is_converged { RETRY_RATIOS.1 } else { RETRY_RATIOS.0 }
            {
                (outside, start_gap) = (self.evaluate(inside, outside.distance), gap);
                if self.compute_excess(&outside) < 0.0 {
                    return Refinement::Reopened;
                }
            }
            if is_closed && outside.root_deviance - inside.root_deviance < DISCONTINUITY_TOLERANCE {
                return Refinement::Crossing(inside.distance, inside);
            } else if is_closed {
                break;
            }
            let use_secant = is_bracketed && (round < 8 || round % 2 == 0);
            let distance = if use_secant { secant } else { inside.distance + 0.5 * gap };
            // A converged point just outside is the better start if it is the nearer.
            let is_outside_nearer = outside.distance - distance < distance - inside.distance
                && outside.is_converged
                && self.compute_excess(&outside) < 0.5 * self.settings.root_cutoff;
            let from = if is_outside_nearer { outside } else { inside };
            (previous, latest) = (latest, self.evaluate(from, distance));
            if self.compute_excess(&latest) >= 0.0 {
                (outside, start_gap) = (latest, distance - inside.distance);
            }
        }
        Refinement::Discontinuity(outside)
    }

    /// Continues from `sample` if it is clearly inside the cutoff and in the fit's labelling.
    fn switch_branch(&mut self, sample: Sample) -> bool {
        self.evaluation_count += 1;
        let is_higher = self.compute_excess(&sample) < -10.0 * CROSSING_TOLERANCE
            && !self.profile.is_relabelled(&sample);
        if is_higher {
            self.inside.retain(|inside| inside.distance < sample.distance);
            self.inside.push(sample);
        }
        is_higher
    }

    /// `None` if the search continues on a higher branch.
    fn verify_crossing(&mut self, distance: f64, sample: Sample) -> Option<Limit> {
        if self.settings.may_have_branches || !sample.is_converged {
            match self.profile.search_globally(&sample) {
                GlobalOutcome::Found(found) if self.switch_branch(found) => return None,
                GlobalOutcome::Failed if !sample.is_converged => {
                    return Some(self.classify_failure());
                }
                _ => {}
            }
        }
        let mut probe = sample;
        let may_have_modes =
            self.settings.may_have_branches && self.settings.peak_distance.is_none();
        for factor in PROBE_FACTORS.into_iter().filter(|_| may_have_modes) {
            if !probe.root_deviance.is_finite() || !self.profile.is_in_domain(factor * distance) {
                break;
            }
            probe = self.profile.evaluate(&probe, factor * distance);
            // A deviance of zero is a singularity or a copy of the maximum, not another mode.
            if probe.is_converged && probe.root_deviance > 0.0 && self.switch_branch(probe) {
                return None;
            }
        }
        Some(Limit::Finite(distance))
    }

    fn verify_discontinuity(&mut self, outside: Sample) -> Option<Limit> {
        let (inside, is_infeasible) = (self.get_last(), outside.root_deviance.is_infinite());
        let offset = inside.distance - self.settings.nominal_distance.max(0.0);
        let is_near = offset < MAX_DISCONTINUITY_DISTANCE;
        if is_infeasible && is_near && self.settings.has_support_bound {
            return Some(Limit::Finite(inside.distance));
        }
        let distance = BEYOND_JUMP_FACTOR * outside.distance;
        let beyond = if self.profile.is_in_domain(distance) {
            self.evaluate(inside, distance)
        } else {
            outside
        };
        if self.compute_excess(&beyond) < 0.0 {
            return None;
        }
        let is_verified = match self.profile.search_globally(&beyond) {
            GlobalOutcome::Found(found) if self.switch_branch(found) => return None,
            GlobalOutcome::Found(_) | GlobalOutcome::NoHigherPoint => true,
            GlobalOutcome::Failed => beyond.is_converged && self.settings.may_be_discontinuous,
        };
        Some(if is_near && is_verified {
            Limit::Finite(inside.distance)
        } else {
            self.classify_failure()
        })
    }

    fn classify_failure(&self) -> Limit {
        match self.has_asymptote(FINAL_ASYMPTOTE_TEST) {
            true => Limit::Open,
            false => Limit::NotFound(self.get_last().distance),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A profile whose root deviance is the least of several branches. A local run stays on its
    /// branch, and fails if `can_step` rejects its start and end.
    struct AnalyticProfile {
        branches: Vec<fn(f64) -> f64>,
        can_step: fn(f64, f64) -> bool,
        evaluation_count: usize,
    }

    impl ProfileSide for AnalyticProfile {
        fn evaluate(&mut self, from: &Sample, distance: f64) -> Sample {
            self.evaluation_count += 1;
            let is_converged = (self.can_step)(from.distance, distance);
            let root_deviance =
                if is_converged { self.branches[from.trace_index](distance) } else { 50.0 };
            Sample { distance, root_deviance, is_converged, ..*from }
        }

        fn search_globally(&mut self, near: &Sample) -> GlobalOutcome {
            let branches = 0..self.branches.len();
            let samples = branches
                .map(|trace_index| self.evaluate(&Sample { trace_index, ..*near }, near.distance));
            let best = samples.min_by(|a, b| a.root_deviance.total_cmp(&b.root_deviance));
            best.filter(|best| best.is_converged)
                .map_or(GlobalOutcome::Failed, GlobalOutcome::Found)
        }

        fn is_relabelled(&mut self, _: &Sample) -> bool {
            false
        }

        fn is_in_domain(&self, _: f64) -> bool {
            true
        }
    }

    fn find_limit(branches: &[fn(f64) -> f64], can_step: fn(f64, f64) -> bool) -> (Limit, usize) {
        let search = LimitSearch {
            root_cutoff: 2.0,
            step: 0.25,
            nominal_distance: 0.0,
            peak_distance: None,
            may_have_branches: branches.len() > 1,
            may_be_discontinuous: false,
            has_support_bound: false,
        };
        let mut profile =
            AnalyticProfile { branches: branches.to_vec(), can_step, evaluation_count: 0 };
        (search.run(&mut profile), profile.evaluation_count)
    }

    fn assert_finite(limit: Limit, expected: f64) {
        assert!(matches!(limit, Limit::Finite(at) if (at - expected).abs() < 1e-8), "{limit:?}");
    }

    #[test]
    fn smooth_crossing_takes_few_evaluations() {
        let (limit, count) = find_limit(&[|d| 4.0 * d.ln_1p()], |_, _| true);
        assert_finite(limit, 0.5f64.exp_m1());
        assert!(count <= 6, "{count}");
    }

    #[test]
    fn failed_long_step_does_not_end_the_interval() {
        assert_finite(find_limit(&[|d| 0.4 * d], |from, to| (to - from).abs() < 0.3).0, 5.0);
    }

    #[test]
    fn asymptote_inside_the_cutoff_is_open_even_if_the_optimizer_fails_far_out() {
        assert_eq!(find_limit(&[|d| 1.9 * d.tanh()], |_, _| true).0, Limit::Open);
        assert_eq!(find_limit(&[|d| 1.9 * d.tanh()], |_, to| to < 11.0).0, Limit::Open);
    }

    #[test]
    fn failure_on_a_rising_profile_is_not_a_limit() {
        let (limit, _) = find_limit(&[|d| d], |_, to| to < 1.5);
        assert!(matches!(limit, Limit::NotFound(at) if (at - 1.5).abs() < 1e-6), "{limit:?}");
    }

    #[test]
    fn limit_is_on_the_highest_branch() {
        assert_finite(find_limit(&[|d| 4.0 * d, |d| 1.0 + d], |_, _| true).0, 1.0);
    }

    #[test]
    fn interval_covers_a_second_mode_beyond_the_first_crossing() {
        let two_modes = |d: f64| (4.0 * d).min(1.0 + 8.0 * (d - 1.0).abs());
        assert_finite(find_limit(&[two_modes, |_| 9.0], |_, _| true).0, 1.125);
    }

    #[test]
    fn verified_jump_across_the_cutoff_is_a_limit() {
        assert_finite(find_limit(&[|d| if d < 0.7 { d } else { 3.0 }], |_, _| true).0, 0.7);
    }

    #[test]
    fn end_of_the_feasible_values_is_a_limit() {
        assert_finite(
            find_limit(&[|d| if d < 0.7 { d } else { f64::INFINITY }], |_, _| true).0,
            0.7,
        );
    }
}
