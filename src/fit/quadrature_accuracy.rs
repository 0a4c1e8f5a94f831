//! Adds quadrature nodes until a finer rule changes neither the estimates nor the log-likelihood.

use super::fitter::Fitter;
use super::restrictions::Restrictions;
use crate::linalg::LowRankMatrix;
use crate::optimize::{
    EvaluationError, Failure, Maximum, invert_information, reoptimize, verify_maximum,
};

/// The largest change in the log-likelihood from the next rule, at an accepted maximum.
const VALUE_TOLERANCE: f64 = 1e-3;
/// The first rule is chosen by this smaller change, so that it is seldom rejected.
const SELECTION_TOLERANCE: f64 = 2e-4;
/// The largest change in an estimate, in standard errors, and the largest relative change in a variance.
const ESTIMATE_TOLERANCE: f64 = 0.01;

impl Fitter<'_> {
    /// Selects the first rule whose value at `point` agrees with the next one's, on data that are
    /// `scale` times as large. It is the finest if none does. Returns whether one did.
    pub fn select_rule(&self, point: &[f64], scale: f64) -> bool {
        let Some(rules) = self.likelihood.get_rule_selection() else { return true };
        let evaluate = |index: usize| {
            rules.set_index(index);
            self.evaluate_value(point)
        };
        let mut value = evaluate(1);
        for index in 2..rules.rule_count {
            let previous = std::mem::replace(&mut value, evaluate(index));
            // A part of the change is noise, which grows only as the square root of the size.
            if previous == value
                || (value - previous).abs() * scale.powf(0.75) <= SELECTION_TOLERANCE
            {
                rules.set_index(index - 1);
                return true;
            }
        }
        false
    }

    /// The maximum by a rule that is accurate enough, from one by a coarser rule.
    pub(super) fn refine_quadrature(
        &self,
        restrictions: &Restrictions,
        mut maximum: Maximum,
    ) -> Result<Maximum, Failure> {
        let Some(rules) = self.likelihood.get_rule_selection() else { return Ok(maximum) };
        let mut is_current = rules.get_index() > 0;
        if !is_current {
            self.select_rule(&maximum.iterate.point, 1.0);
            rules.set_index(rules.get_index().min(rules.rule_count - 2));
        }
        let mut failure = None;
        for index in rules.get_index()..rules.rule_count - 1 {
            rules.set_index(index);
            if !std::mem::take(&mut is_current) {
                let outcome = self.with_problem(restrictions, |problem| {
                    verify_maximum(&problem, reoptimize(&problem, maximum.iterate.clone()))
                });
                match self.resolve_correlations(restrictions, outcome) {
                    Ok(refined) => (maximum, failure) = (refined.with_findings_of(&maximum), None),
                    // Quadrature error can cause a failure, but not with two rules in turn.
                    Err(cause) if failure.is_some() => return Err(cause),
                    Err(cause) => {
                        failure = Some(cause);
                        continue;
                    }
                }
            }
            rules.set_index(index + 1);
            if self.is_unchanged_at(restrictions, &maximum) {
                rules.set_index(index);
                return Ok(maximum);
            }
        }
        Err(failure.unwrap_or_else(|| self.create_accuracy_failure()))
    }

    /// The failure for an integral that the finest rule does not settle.
    pub fn create_accuracy_failure(&self) -> Failure {
        let node_count =
            self.likelihood.describe_integration().and_then(|it| it.nodes).unwrap_or(0);
        let reason = format!(
            "the integral over the random variables still changes at {node_count} quadrature nodes for each"
        );
        Failure::Evaluation(EvaluationError { reason })
    }

    /// Whether the current rule gives the value, the location and the variances of `maximum`.
    fn is_unchanged_at(&self, restrictions: &Restrictions, maximum: &Maximum) -> bool {
        let (iterate, finer) =
            (&maximum.iterate, self.evaluate_with_hessian(&maximum.iterate.point));
        let [before, after] = [&maximum.hessian, &finer.hessian].map(|hessian| {
            self.with_problem(restrictions, |problem| {
                invert_information(&problem, iterate, &-hessian.clone())
            })
        });
        let is_stable = |(before, after): (LowRankMatrix, LowRankMatrix)| {
            let gradient = finer
                .gradient
                .map_with_location(|i, _, entry| if iterate.is_free(i) { entry } else { 0.0 });
            gradient.dot(&after.multiply_vector(&gradient)) <= ESTIMATE_TOLERANCE.powi(2)
                && (0..gradient.len()).all(|i| {
                    (after.get(i, i) - before.get(i, i)).abs()
                        <= ESTIMATE_TOLERANCE * before.get(i, i)
                })
        };
        let is_regular = maximum.limits.is_empty() && before.is_some();
        (finer.value - iterate.value).abs() <= VALUE_TOLERANCE
            && (!is_regular || before.zip(after).is_some_and(is_stable))
    }
}
