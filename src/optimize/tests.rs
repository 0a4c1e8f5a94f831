use super::coordinates::{compute_direction, compute_distance};
use super::roundoff::{Tolerance, is_below_resolution, measure_roundoff};
use super::test_support::*;
use super::*;

#[test]
fn transforms_agree_with_their_steps_and_derivatives() {
    let bound = |value| Some(VariableBound { value, inclusive: false });
    for (lower, upper) in
        [(None, None), (bound(-1.0), None), (None, bound(3.0)), (bound(-1.0), bound(3.0))]
    {
        let variable = DecisionVariable { bounds: Bounds { lower, upper }, ..create_real() };
        for step in [-3.0, -0.4, 0.7, 2.5] {
            let moved = variable.apply_step(0.6, step);
            assert_close(
                &[variable.to_unconstrained(moved) - variable.to_unconstrained(0.6)],
                &[step],
                1e-12,
            );
        }
        let [below, above] = [-1e-4, 1e-4].map(|step| variable.apply_step(0.6, step));
        let (first, second) = variable.compute_transform_derivatives(0.6);
        assert_close(
            &[(above - below) / 2e-4, (above + below - 1.2) / 1e-8],
            &[first, second],
            1e-6,
        );
    }
}

#[test]
fn only_an_inclusive_bound_is_in_the_domain_and_a_start_moves_off_it() {
    assert!(create_positive(true).contains(0.0) && !create_positive(false).contains(0.0));
    assert_eq!(
        [0.0, -2.0, f64::NAN, 5.0].map(|x| create_positive(true).move_to_interior(x)),
        [0.01, 1.0, 1.0, 5.0]
    );
}

#[test]
fn extreme_variables_are_reset_but_coefficients_are_not() {
    let variables = [create_positive(false), create_positive(false), create_coefficient()];
    let reset = reset_extreme_coordinates(&variables, &[1e-9, 50.0, 1e6]);
    assert_close(&reset, &[(-3.0_f64).exp(), 50.0, 1e6], 1e-12);
}

#[test]
fn distances_weight_coefficients_and_directions_omit_slow_variables() {
    let (variables, to) =
        ([create_positive(false), create_coefficient()], [3.0_f64.exp(), 1.0_f64.sinh()]);
    assert_close(&[compute_distance(&variables, &[1.0, 0.0], &to)], &[4.0], 1e-12);
    assert_eq!(compute_direction(&variables, &[1.0, 0.0], &to, 0.5), [to[0] - 1.0, 0.0]);
}

#[test]
fn measured_roundoff_shows_cancellation() {
    let measure = |origin: f64| {
        let objective = AnalyticProblem::new([create_real(), create_real()], |x| x[0] - x[1]);
        measure_roundoff(
            &objective.problem(),
            &create_iterate(&objective.problem(), &[origin, origin]),
        )
    };
    assert!(!Tolerance::STEP.is_significant(measure(1.0), 0.0));
    assert!((1e-3..3e-3).contains(&measure(1e12)));
}

#[test]
fn a_maximum_narrower_than_the_floating_point_spacing_is_unresolved() {
    for (width, expected) in [(1e-3, false), (1e-12, true)] {
        let objective =
            AnalyticProblem::new([create_real()], move |x| -((x[0] - 1e6) / width).powi(2));
        let problem = objective.problem();
        let hessian = problem.evaluate_with_hessian(&[1e6]).hessian;
        assert_eq!(
            is_below_resolution(&problem, &create_iterate(&problem, &[1e6]), &hessian),
            expected
        );
    }
}

#[test]
fn finite_differences_supply_the_inexact_orders() {
    let function = |x: &[Number]| x[0].ln() * x[1] - x[0] * x[0] - x[1].powi(4);
    let exact = differentiate(&function, &[0.7, 1.3]);
    for exact_order in [DerivativeOrder::Value, DerivativeOrder::Gradient] {
        let mut objective = AnalyticProblem::new([create_positive(false), create_real()], function);
        objective.exact_order = exact_order;
        let actual = objective.problem().evaluate_with_hessian(&[0.7, 1.3]);
        assert_close(actual.gradient.as_slice(), exact.gradient.as_slice(), 1e-6);
        assert_close(
            actual.hessian.to_dense().as_slice(),
            exact.hessian.to_dense().as_slice(),
            1e-5,
        );
    }
}
