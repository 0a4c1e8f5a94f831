use nalgebra::{DMatrix, DVector};

use super::quadratic_model::ReducedQuadraticModel;
use super::small_newton::maximize_with_small_newton;
use super::subproblem::{find_min_curvature_direction, solve_subproblem};
use super::surrogate::maximize_with_surrogate;
use crate::optimize::ConstraintKind::{Inequality, Kink};
use crate::optimize::test_support::*;
use crate::optimize::*;

fn create_rosenbrock(steepness: f64) -> AnalyticProblem {
    AnalyticProblem::new([create_real(), create_real()], move |x| {
        -(x[1] - x[0] * x[0]).powi(2) * steepness - (x[0] - 1.0).powi(2)
    })
}

/// Minus the squared distance from `centre`.
fn create_paraboloid(centre: [f64; 2]) -> AnalyticProblem {
    AnalyticProblem::new([create_coefficient(), create_coefficient()], move |x| {
        -(x[0] - centre[0]).powi(2) - (x[1] - centre[1]).powi(2)
    })
}

fn build_model(objective: &AnalyticProblem, point: &[f64]) -> ReducedQuadraticModel {
    let problem = objective.problem();
    ReducedQuadraticModel::evaluate_at(&problem, &create_iterate(&problem, point))
}

#[test]
fn subproblem_step_is_on_the_boundary_and_uphill() {
    let step = solve_subproblem(&build_model(&create_paraboloid([30.0, 40.0]), &[0.0, 0.0]), 1.0);
    assert!((0.8..1.2).contains(&step.norm()));
    assert_close(step.normalize().as_slice(), &[0.6, 0.8], 1e-12);
}

#[test]
fn subproblem_leaves_a_saddle_point_along_the_negative_curvature() {
    let saddle =
        AnalyticProblem::new([create_real(), create_real()], |x| x[1] * x[1] - x[0] * x[0]);
    assert_close(
        solve_subproblem(&build_model(&saddle, &[0.0, 0.0]), 1.0).abs().as_slice(),
        &[0.0, 1.0],
        1e-3,
    );
}

#[test]
fn min_curvature_direction_is_the_null_vector() {
    let ridge = AnalyticProblem::new([create_real(), create_real()], |x| {
        -(x[0] * 3.0 + x[1] * 4.0).powi(2)
    });
    let direction = find_min_curvature_direction(&build_model(&ridge, &[0.0, 0.0])).unwrap();
    assert_close(direction.abs().as_slice(), &[0.8, 0.6], 1e-9);
}

#[test]
fn trust_region_converges_to_rounding() {
    let result = create_rosenbrock(100.0).maximize_from(&[-1.2, 1.0]);
    assert!(result.is_regular());
    assert_close(&result.iterate.point, &[1.0, 1.0], 1e-10);
}

#[test]
fn corrector_steps_follow_a_narrow_curved_ridge() {
    let result = create_rosenbrock(1e6).maximize_from(&[-1.2, 1.44]);
    assert_eq!(result.termination, Termination::Converged);
    assert_close(&result.iterate.point, &[1.0, 1.0], 1e-8);
}

#[test]
fn extrapolation_crosses_an_exponential_tail_in_few_iterations() {
    let gamma = AnalyticProblem::new([create_positive(false)], |x| x[0].ln() - x[0]);
    let result = gamma.maximize_from(&[1e40]);
    assert!(result.iterations < 25, "plain Newton steps would need 92: {result:?}");
    assert_close(&result.iterate.point, &[1.0], 1e-12);
}

#[test]
fn a_start_with_infinite_derivatives_is_perturbed() {
    let cusp =
        AnalyticProblem::new([create_real()], |x| (x[0] * x[0]).sqrt().sqrt() - x[0] * x[0] / 4.0);
    assert_close(&[cusp.maximize_from(&[0.0]).iterate.point[0].abs()], &[1.0], 1e-10);
}

#[test]
fn a_flat_ridge_is_not_a_regular_maximum() {
    let ridge = AnalyticProblem::new([create_coefficient(), create_coefficient()], |x| {
        -(x[0] + x[1] - 1.0).powi(2)
    });
    let result = ridge.maximize_from(&[3.0, 4.0]);
    assert!(result.is_stationary() && !result.is_regular());
}

#[test]
fn a_blocking_constraint_is_activated() {
    let disc = create_paraboloid([3.0, 4.0])
        .with_constraint(Inequality, |x| -x[0] * x[0] - x[1] * x[1] + 1.0);
    let result = disc.maximize_from(&[0.5, -0.5]);
    assert_close(&result.iterate.point, &[0.6, 0.8], 1e-9);
    assert_eq!(result.iterate.active.len(), 1);
}

#[test]
fn an_active_constraint_that_limits_the_objective_is_dropped() {
    let objective = create_paraboloid([0.0, 0.0]).with_constraint(Inequality, |x| -x[0] + 1.0);
    let problem = objective.problem();
    let mut start = create_iterate(&problem, &[1.0, 1.0]);
    start.active.push(ConstraintId { group: 0, row: 0 });
    let result = maximize_locally(&problem, start, 50);
    assert_close(&result.iterate.point, &[0.0, 0.0], 1e-12);
    assert!(result.iterate.active.is_empty());
}

#[test]
fn a_degenerate_vertex_is_left_along_an_inactive_constraint() {
    // In the wedge y >= |x|, with y >= 0 redundant, the only ascent from the origin is along y = x.
    let objective = create_paraboloid([3.0, -1.0])
        .with_constraint(Inequality, |x| x[1])
        .with_constraint(Inequality, |x| x[1] + x[0])
        .with_constraint(Inequality, |x| x[1] - x[0]);
    let problem = objective.problem();
    let mut start = create_iterate(&problem, &[0.0, 0.0]);
    start.active.extend([0, 1].map(|group| ConstraintId { group, row: 0 }));
    assert_close(&maximize_locally(&problem, start, 50).iterate.point, &[1.0, 1.0], 1e-9);
}

#[test]
fn a_maximum_on_a_kink_is_exact() {
    let objective = AnalyticProblem::new([create_real()], |x| {
        (if x[0].re < 2.0 { x[0] - 2.0 } else { -x[0] + 2.0 }) - x[0] * x[0] * 0.01
    });
    let result = objective.with_constraint(Kink, |x| x[0] - 2.0).maximize_from(&[-5.0]);
    assert_eq!(result.termination, Termination::Converged);
    assert_close(&result.iterate.point, &[2.0], 1e-14);
}

#[test]
fn an_inclusive_bound_is_reached_exactly() {
    let result = AnalyticProblem::new([create_positive(true)], |x| -(x[0] + 1.0).powi(2))
        .maximize_from(&[3.0]);
    assert_eq!(
        (result.iterate.point[0], result.iterate.statuses[0]),
        (0.0, Some(VariableStatus::AtBound))
    );
}

#[test]
fn an_equality_constraint_gives_the_constrained_maximum_and_covariance() {
    let objective = create_paraboloid([3.0, 1.0]);
    let equality = |point: &[f64]| differentiate(&|x| x[0] - x[1], point);
    let problem = Problem { equalities: &[&equality], ..objective.problem() };
    let result = maximize_locally(&problem, create_iterate(&problem, &[0.0, 5.0]), 50);
    assert_close(&result.iterate.point, &[2.0, 2.0], 1e-12);
    let covariance =
        invert_information(&problem, &result.iterate, &(DMatrix::identity(2, 2) * 2.0).into());
    assert_close(covariance.unwrap().to_dense().as_slice(), &[0.25; 4], 1e-12);
}

#[test]
fn level_crossing_matches_a_closed_form_profile_in_few_evaluations() {
    // The profile of the first variable is -200 (exp(x) - 1 - x).
    let objective = AnalyticProblem::new([create_coefficient(), create_coefficient()], |x| {
        -(x[0].exp() - x[0] - 1.0) * 200.0 - (x[1] - x[0].sin()).powi(2) * 50.0
    });
    let problem = objective.problem();
    let (maximum, evaluation) =
        (create_iterate(&problem, &[0.0; 2]), problem.evaluate_with_hessian(&[0.0; 2]));
    for sign in [-1.0, 1.0] {
        let x = find_level_crossing(&problem, (&maximum, &evaluation), (0, sign), -2.0).unwrap();
        assert!(x * sign > 0.0 && (200.0 * (x.exp_m1() - x) - 2.0).abs() < 1e-8, "{x}");
    }
    assert_eq!(find_level_crossing(&problem, (&maximum, &evaluation), (0, -1.0), -500.0), None);
    assert!(objective.evaluation_count.into_inner() <= 2 + 2 * 3);
}

#[test]
fn projection_fails_for_an_unreachable_equality() {
    let objective = create_paraboloid([0.0, 0.0]);
    let equality = |point: &[f64]| differentiate(&|x| x[0] * x[0] + 1.0, point);
    let problem = Problem { equalities: &[&equality], ..objective.problem() };
    assert_eq!(project_onto_equalities(&problem, &[1.0, 1.0]), None);
}

#[test]
fn feasibility_is_restored_where_no_single_variable_can() {
    let band = create_paraboloid([0.0, 0.0])
        .with_constraint(Inequality, |x| x[0] + x[1] - 20.0)
        .with_constraint(Inequality, |x| x[0] - x[1] + 1e-3)
        .with_constraint(Inequality, |x| x[1] - x[0] + 1e-3);
    assert!(create_nominal_iterate(&band.problem()).value.is_finite());
}

#[test]
fn small_newton_converges_nearby_and_declines_an_indefinite_start() {
    let objective =
        AnalyticProblem::new([create_real()], |x| -(x[0] * x[0] + 1.0).ln() + x[0] * 0.6);
    let result = maximize_with_small_newton(&objective.problem(), &[0.2]).unwrap();
    assert_close(&result.iterate.point, &[1.0 / 3.0], 1e-12);
    assert!(maximize_with_small_newton(&objective.problem(), &[4.0]).is_none());
}

#[test]
fn surrogate_needs_at_most_three_full_evaluations() {
    let create = |sample_size: f64, mean: f64| {
        let mut objective = AnalyticProblem::new([create_coefficient()], move |x| {
            (x[0] * mean - x[0].exp()) * sample_size
        });
        objective.sample_size = sample_size;
        objective
    };
    let (full, subsample) = (create(1e6, 2.0), create(1e3, 2.1));
    let start = full.problem().create_unevaluated_iterate(&[2.1_f64.ln()]);
    let result = maximize_with_surrogate(&full.problem(), &subsample, start);
    assert_close(&result.iterate.point, &[2.0_f64.ln()], 1e-10);
    assert!(full.count_evaluations() <= 3);
}

#[test]
fn continuation_traces_the_profile_of_a_variable_and_of_a_function() {
    let objective = create_paraboloid([0.0, 0.0]);
    let (problem, sum) =
        (objective.problem(), |point: &[f64]| differentiate(&|x| x[0] + x[1], point));
    for (target, expected) in
        [(ProfileTarget::Variable(0), -4.0), (ProfileTarget::Function(&sum), -2.0)]
    {
        let mut profile =
            Continuation::new(&problem, target, reoptimize, create_iterate(&problem, &[0.0, 0.0]));
        profile.advance(0, 1.0, None);
        let point = profile.advance(1, 2.0, Some(&DVector::from_element(2, 0.5)));
        assert_close(&[point.iterate.value], &[expected], 1e-12);
        assert_eq!(
            profile.trace.iter().map(|point| point.target_value).collect::<Vec<_>>(),
            [0.0, 1.0, 2.0]
        );
    }
}
