//! Intervals for a function of the estimates that stay inside the function's range. Reports and
//! predictions both use them.

use crate::expr::{Expr, Interval, Op, Unary};
use crate::fit::{Estimate, Sides};
use crate::optimize::{Bounds, DecisionVariable, VariableBound, VariableKind};

/// The largest half-width on a log or logit scale at which `exp` does not overflow.
const MAX_TRANSFORMED_MARGIN: f64 = 700.0;
/// Interval arithmetic represents an open bound by the nearest number, which this rounding removes.
const BOUND_PRECISION: f64 = 1e12;
/// The number of steps across a parameter's interval in which a function must be monotone.
const MONOTONICITY_STEPS: u32 = 16;
/// An infinite limit is approached up to this multiple of the estimate's magnitude.
const INFINITE_LIMIT_FACTOR: f64 = 1e6;

/// The scale on which a function's Wald interval is symmetric.
#[derive(Clone)]
pub struct IntervalScale {
    transform: DecisionVariable,
    range: (f64, f64),
}

impl IntervalScale {
    /// The scale of an inverse link function if `formula` is one, the logit for a probability, the
    /// logarithm for a positive value, and otherwise the value itself.
    pub fn from_formula(formula: &Expr) -> IntervalScale {
        IntervalScale::within(formula, Interval::ANY)
    }

    /// The same, for a formula that is also known to lie in `domain`.
    pub fn within(formula: &Expr, domain: Interval) -> IntervalScale {
        let range = close_range(formula.range().intersect(domain));
        let (lower, upper) = match range {
            _ if is_inverse_link(formula) => range,
            (0.0.., ..=1.0) => (0.0, 1.0),
            (0.0.., _) => (0.0, f64::INFINITY),
            _ => (f64::NEG_INFINITY, f64::INFINITY),
        };
        let to_bound =
            |value: f64| value.is_finite().then_some(VariableBound { value, inclusive: false });
        let bounds = Bounds { lower: to_bound(lower), upper: to_bound(upper) };
        let unbounded = DecisionVariable::new_unbounded(VariableKind::Real, 0.0, 1.0);
        IntervalScale { transform: DecisionVariable { bounds, ..unbounded }, range }
    }

    /// `margin` is the standard error times the quantile.
    pub fn compute_wald_interval(&self, estimate: f64, margin: f64) -> (f64, f64) {
        let (lower, upper) = compute_wald_interval(&self.transform, estimate, margin);
        (lower.max(self.range.0).min(estimate), upper.min(self.range.1).max(estimate))
    }
}

/// Moves the limit that `sides` omits to that end of `domain`.
pub fn open_interval(estimate: &mut Estimate, sides: Sides, domain: (f64, f64)) {
    match sides {
        _ if estimate.lower.or(estimate.upper).is_none() => {}
        Sides::Both => {}
        Sides::Lower => estimate.upper = Some(domain.1),
        Sides::Upper => estimate.lower = Some(domain.0),
    }
}

/// The least and greatest value that a number in `range` can approach.
pub fn close_range(range: Interval) -> (f64, f64) {
    let round = |bound: f64| match (bound * BOUND_PRECISION).round() / BOUND_PRECISION {
        rounded if rounded == 0.0 && bound.abs() >= f64::MIN_POSITIVE.sqrt() => bound,
        rounded => rounded + 0.0,
    };
    (round(range.lo), round(range.hi))
}

/// Whether `formula` is an affine function of one `exp`, `inv_logit`, `Phi` or `tanh`.
fn is_inverse_link(formula: &Expr) -> bool {
    use Unary::*;
    let mut terms = formula.collect_terms();
    terms.retain(|(term, _)| term.as_constant().is_none());
    matches!(&terms[..], [(term, _)] if matches!(term.op(), Op::Unary(Exp | ExpM1 | InvLogit | Phi | Tanh)))
}

/// The estimate plus and minus `margin`, on the scale that the variable's bounds imply.
pub fn compute_wald_interval(
    variable: &DecisionVariable,
    estimate: f64,
    margin: f64,
) -> (f64, f64) {
    if variable.is_unbounded() || !variable.is_interior(estimate) {
        return (estimate - margin, estimate + margin);
    }
    let step =
        (margin / variable.compute_transform_derivatives(estimate).0).min(MAX_TRANSFORMED_MARGIN);
    (variable.apply_step(estimate, -step), variable.apply_step(estimate, step))
}

/// The image of `parameter`'s interval under each of several functions that depend on no other free
/// parameter; `None` for one that is not monotone there.
///
/// `evaluate` gives the functions at a value of the parameter. `finite_estimate` is the estimate,
/// or the last iterate if that is infinite.
pub fn map_interval(
    parameter: &Estimate,
    finite_estimate: f64,
    mut evaluate: impl FnMut(f64) -> Vec<f64>,
) -> Option<Vec<Option<(f64, f64)>>> {
    let (lower, upper) = (parameter.lower?, parameter.upper?);
    let [from, to] = [lower, upper].map(|limit| match limit.is_finite() {
        true => limit,
        false => finite_estimate + limit.signum() * INFINITE_LIMIT_FACTOR * finite_estimate.abs(),
    });
    let mut evaluate_step = |step: u32| {
        let mut values =
            evaluate(from + (to - from) * f64::from(step) / f64::from(MONOTONICITY_STEPS));
        let limit = if step == 0 { lower } else { upper };
        if step.is_multiple_of(MONOTONICITY_STEPS) && limit.is_infinite() {
            let defined = values.iter_mut().zip(evaluate(limit)).filter(|pair| !pair.1.is_nan());
            defined.for_each(|(value, at_limit)| *value = at_limit);
        }
        values
    };
    let first = evaluate_step(0);
    let (mut last, mut directions) = (first.clone(), vec![(true, true); first.len()]);
    for step in 1..=MONOTONICITY_STEPS {
        for (i, value) in evaluate_step(step).into_iter().enumerate() {
            directions[i] =
                (directions[i].0 && value >= last[i], directions[i].1 && value <= last[i]);
            last[i] = value;
        }
    }
    let image = |i: usize| (first[i].min(last[i]), first[i].max(last[i]));
    Some(
        directions
            .iter()
            .enumerate()
            .map(|(i, (up, down))| (up | down).then(|| image(i)))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::{Leaf, ParameterIndex};
    use crate::fit::Position;

    #[test]
    fn scale_follows_the_range_of_the_formula() {
        let [a, b] = [0, 1].map(|i| Expr::leaf(Leaf::Estimate(ParameterIndex(i)), Interval::ANY));
        let (p, q) = (a.apply(Unary::InvLogit), b.apply(Unary::InvLogit));
        let inv_logit = |z: f64| 1.0 / (1.0 + (-z).exp());
        for (formula, estimate, margin, expected) in [
            (&a - &b, 0.5, 2.0, (-1.5, 2.5)),
            (&p / &q, 2.0, 4.0, (2.0 * (-2f64).exp(), 2.0 * 2f64.exp())),
            (0.5 * (&p + &q), 0.5, 1.0, (inv_logit(-4.0), inv_logit(4.0))),
            (100.0 * &p, 50.0, 100.0, (100.0 * inv_logit(-4.0), 100.0 * inv_logit(4.0))),
            ((&a + &b).apply(Unary::Tanh), 0.0, 2.0, ((-2f64).tanh(), 2f64.tanh())),
            (&p - &q, 0.8, 0.3, (0.5, 1.0)),
        ] {
            let (lower, upper) =
                IntervalScale::from_formula(&formula).compute_wald_interval(estimate, margin);
            assert!(
                (lower - expected.0).abs() + (upper - expected.1).abs() < 1e-12,
                "{lower} {upper}"
            );
        }
    }

    #[test]
    fn only_monotone_functions_map_an_interval() {
        let parameter = Estimate {
            lower: Some(0.5),
            upper: Some(f64::INFINITY),
            ..Estimate::new("a", 1.0, Position::Interior)
        };
        let images = map_interval(&parameter, 1.0, |a| vec![1.0 / a, (a - 4e5).abs()]);
        assert_eq!(images, Some(vec![Some((0.0, 2.0)), None]));
    }
}
