//! Finds the value of one variable at which a formula takes a required value.

use crate::optimize::DecisionVariable;

/// The bracket search takes this many steps of this unconstrained length in each direction.
const BRACKET_STEPS: (i32, f64) = (120, 0.5);
const BISECTION_COUNT: usize = 60;
/// A sign change with a larger residual than this is a pole.
const MAX_RESIDUAL: f64 = 1e-6;

/// An interior root of `function`, which should be of order 1 away from its roots. Without bounds,
/// a positive root is preferred.
pub fn find_root(variable: &DecisionVariable, mut function: impl FnMut(f64) -> f64) -> Option<f64> {
    let nominal_value = variable.hints.nominal_value;
    let branches: &[f64] = if variable.is_unbounded() { &[1.0, -1.0] } else { &[1.0] };
    let rays = branches.iter().flat_map(|&branch| [(branch, 1.0), (branch, -1.0)]);
    for (branch, direction) in rays {
        let get_value = |step: f64| match variable.is_unbounded() {
            true => branch * variable.scale * (direction * step).exp(),
            false => variable.apply_step(nominal_value, direction * step),
        };
        let is_initially_negative = function(get_value(0.0)) < 0.0;
        let mut has_crossed = |step| (function(get_value(step)) < 0.0) != is_initially_negative;
        let mut steps = (1..=BRACKET_STEPS.0).map(|k| f64::from(k) * BRACKET_STEPS.1);
        let Some(mut far) = steps.find(|&step| has_crossed(step)) else { continue };
        let mut near = far - BRACKET_STEPS.1;
        for _ in 0..BISECTION_COUNT {
            let middle = 0.5 * (near + far);
            *(if has_crossed(middle) { &mut far } else { &mut near }) = middle;
        }
        let root = get_value(far);
        if function(root).abs() < MAX_RESIDUAL && variable.is_interior(root) {
            return Some(root);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::optimize::VariableKind;

    #[test]
    fn roots_are_found_on_either_side_of_a_pole() {
        let variable = DecisionVariable::new_unbounded(VariableKind::Real, 0.0, 100.0);
        for expected in [1e-6, 24.0, -3e7] {
            let root = find_root(&variable, |period| expected / period - 1.0).unwrap();
            assert!((root / expected - 1.0).abs() < 1e-12, "{root}");
        }
        assert_eq!(find_root(&variable, |value| 1.0 + value * value), None);
    }
}
