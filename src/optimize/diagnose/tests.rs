use super::divergence::{compute_terminal_growth_rate, detect_divergence, is_roundoff_artifact};
use crate::optimize::ConstraintKind::Inequality;
use crate::optimize::test_support::*;
use crate::optimize::*;

fn verify_from(objective: &AnalyticProblem, start: &[f64]) -> Result<Maximum, Failure> {
    verify_maximum(&objective.problem(), objective.maximize_from(start))
}

#[test]
fn logarithmic_growth_is_unbounded() {
    let mut objective =
        AnalyticProblem::new([create_positive(false), create_real()], |x| -x[0].ln() - x[1] * x[1]);
    objective.settings.max_iterations = 20;
    let (rate, _) =
        compute_terminal_growth_rate(&objective.variables, &objective.maximize_from(&[1.0, 0.0]))
            .unwrap();
    assert_close(&[rate], &[1.0], 1e-3);
    let outcome = verify_from(&objective, &[1.0, 1.0]);
    assert!(
        matches!(&outcome, Err(Failure::Unbounded(way)) if way[0] < 0.0 && way[1] == 0.0),
        "{outcome:?}"
    );
}

#[test]
fn a_pole_on_a_constraint_is_a_singularity() {
    let pole = AnalyticProblem::new([create_real()], |x| -(-x[0] + 1.0).ln())
        .with_constraint(Inequality, |x| -x[0] + 1.0);
    let outcome = verify_from(&pole, &[0.0]);
    assert!(matches!(outcome, Err(Failure::Singularity(_))), "{outcome:?}");
}

#[test]
fn a_support_that_has_collapsed_is_a_singularity() {
    let objective = AnalyticProblem::new([create_real()], |x| {
        Number::from(if x[0].re == 2.0 { 30.0 } else { 0.0 })
    });
    let problem = objective.problem();
    let start = Iterate {
        statuses: vec![Some(VariableStatus::Discrete)],
        ..create_iterate(&problem, &[2.0])
    };
    let failure = detect_divergence(&problem, &maximize_locally(&problem, start, 10));
    assert!(matches!(failure, Some(Failure::Singularity(_))), "{failure:?}");
}

#[test]
fn a_finite_supremum_is_a_limit() {
    let objective = AnalyticProblem::new([create_positive(false), create_real()], |x| {
        -x[0].recip() - (x[1] - 2.0).powi(2)
    });
    let maximum = verify_from(&objective, &[1.0, 0.0]).unwrap();
    assert_eq!(maximum.limits, [(0, 1.0)]);
    assert_close(&[maximum.iterate.value, maximum.iterate.point[1]], &[0.0, 2.0], 1e-8);
}

#[test]
fn a_curvature_that_grows_in_a_limit_is_superefficient() {
    let objective = AnalyticProblem::new([create_positive(false), create_real()], |x| {
        -x[0].recip() - x[0] * x[1] * x[1]
    });
    let maximum = verify_from(&objective, &[1.0, 0.0]).unwrap();
    assert_eq!((maximum.limits, maximum.superefficient), (vec![(0, 1.0)], vec![1]));
}

#[test]
fn a_coefficient_with_a_finite_supremum_diverges() {
    let mut separated = AnalyticProblem::new([create_coefficient()], |x| -(-x[0]).exp().ln_1p());
    separated.settings.max_iterations = 500;
    let outcome = verify_from(&separated, &[0.0]);
    assert!(matches!(&outcome, Err(Failure::Diverges(way)) if way[0] > 0.0), "{outcome:?}");
}

#[test]
fn a_curved_flat_ridge_is_unidentified() {
    let product = AnalyticProblem::new([create_positive(false), create_positive(false)], |x| {
        -(x[0] * x[1] - 2.0).powi(2)
    });
    let outcome = verify_from(&product, &[1.0, 1.0]);
    assert!(
        matches!(&outcome, Err(Failure::Unidentified { direction: way, .. }) if way[0] * way[1] < 0.0),
        "{outcome:?}"
    );
}

#[test]
fn a_flat_ridge_shorter_than_the_profile_step_is_unidentified() {
    let objective = AnalyticProblem::new([create_real()], |x| {
        if x[0].re.abs() < 0.1 { Number::from(0.0) } else { -(x[0] * x[0] - 0.01).powi(2) }
    });
    let outcome = verify_from(&objective, &[0.0]);
    assert!(matches!(outcome, Err(Failure::Unidentified { .. })), "{outcome:?}");
}

#[test]
fn a_weak_but_definite_curvature_is_a_maximum() {
    let objective = AnalyticProblem::new([create_real()], |x| -x[0] * x[0] * 1e-7 - x[0].powi(4));
    assert!(objective.maximize_from(&[0.0]).is_ill_conditioned);
    assert!(verify_from(&objective, &[0.0]).unwrap().limits.is_empty());
}

#[test]
fn a_variable_without_effect_on_its_bound_is_unidentified() {
    let constant = AnalyticProblem::new([create_positive(true)], |_| Number::from(0.0));
    let problem = constant.problem();
    let start = Iterate {
        point: vec![0.0],
        value: 0.0,
        statuses: vec![Some(VariableStatus::AtBound)],
        active: vec![],
    };
    let outcome = verify_maximum(&problem, maximize_locally(&problem, start, 10));
    assert!(matches!(outcome, Err(Failure::Unidentified { .. })), "{outcome:?}");
}

#[test]
fn a_distant_ripple_is_a_roundoff_artifact_but_a_distant_maximum_is_not() {
    let ripple =
        AnalyticProblem::new([create_positive(false)], |x| ((x[0].ln() - 20.0) * 1e3).cos() * 1e-6);
    let peak = AnalyticProblem::new([create_positive(false)], |x| -(x[0].ln() - 20.0).powi(2));
    for (objective, expected) in [(ripple, true), (peak, false)] {
        assert_eq!(
            is_roundoff_artifact(&objective.problem(), &objective.maximize_from(&[20.0_f64.exp()])),
            expected
        );
    }
}

#[test]
fn the_median_of_an_even_sample_is_the_midpoint_of_a_plateau() {
    const SAMPLE: [f64; 4] = [0.0, 1.0, 3.0, 7.0];
    let deviations =
        |x: &[Number]| SAMPLE.iter().map(|&y| if x[0].re < y { x[0] - y } else { -x[0] + y }).sum();
    let objective =
        AnalyticProblem::new([create_real()], deviations).with_breakpoints(0, &SAMPLE, false);
    let maximum = verify_from(&objective, &[-2.0]).unwrap();
    assert_close(&maximum.iterate.point, &[2.0], 1e-12);
    assert_eq!(maximum.plateaus.len(), 1);
}
