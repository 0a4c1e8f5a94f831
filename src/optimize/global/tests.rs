use std::sync::{Arc, Mutex};

use super::grid_search::GridKind;
use super::grids::build_grids;
use super::selection::select_maximum;
use super::start_points::complete_start;
use super::warm_start::transfer_start;
use crate::optimize::test_support::*;
use crate::optimize::*;

fn run_multistart(objective: &AnalyticProblem) -> Result<Maximum, Failure> {
    Multistart::new(objective.problem()).run()
}

/// Local maxima at -1 and, higher by `tilt`, at 1.
fn create_bimodal(tilt: f64) -> AnalyticProblem {
    let mut variable = create_real();
    variable.hints.nominal_value = -1.0;
    AnalyticProblem::new([variable], move |x| {
        -(x[0] * x[0] - 1.0).powi(2) * 50.0 + (x[0] * 3.0 - x[0].powi(3)) * (tilt / 4.0)
    })
}

#[test]
fn multistart_finds_the_higher_maximum_and_reports_multimodality() {
    let maximum = run_multistart(&create_bimodal(1.0)).unwrap();
    assert_close(&maximum.iterate.point, &[1.0], 1e-10);
    assert!(maximum.is_multimodal);
    assert!(
        !run_multistart(&AnalyticProblem::new([create_real()], |x| -x[0] * x[0]))
            .unwrap()
            .is_multimodal
    );
}

#[test]
fn the_first_start_wins_a_tie() {
    let symmetric = create_bimodal(0.0);
    for start in [-1.0, 1.0] {
        let partial_starts = &[vec![Some(1.1 * start)]];
        let maximum =
            Multistart { partial_starts, ..Multistart::new(symmetric.problem()) }.run().unwrap();
        assert_close(&maximum.iterate.point, &[start], 1e-10);
    }
}

#[test]
fn a_close_second_on_the_subsample_can_win_on_all_the_rows() {
    let (full, subsample) = (create_bimodal(1.0), create_bimodal(-1.0));
    let maximum =
        Multistart { subsamples: &[&subsample], ..Multistart::new(full.problem()) }.run().unwrap();
    assert_close(&maximum.iterate.point, &[1.0], 1e-10);
}

#[test]
fn coordinate_search_corrects_a_wrong_order_of_magnitude() {
    let objective =
        AnalyticProblem::new([create_positive(false)], |x| -x[0].ln() - x[0].recip() * 1e20);
    assert!((1e19..1e22).contains(&complete_start(&objective.problem(), &[None]).point[0]));
}

#[test]
fn a_limit_on_a_subsample_is_reset_for_the_next_stage() {
    let objective = AnalyticProblem::new([create_positive(false)], |x| -x[0].recip());
    let start =
        transfer_start(&objective.problem(), &create_iterate(&objective.problem(), &[1e12]));
    assert_close(&start.point, &[3.0_f64.exp()], 1e-9);
}

#[test]
fn an_unfinished_run_is_extended() {
    let mut objective = AnalyticProblem::new([create_real(), create_real()], |x| {
        -(x[1] - x[0] * x[0]).powi(2) * 100.0 - (x[0] - 1.0).powi(2)
    });
    objective.settings.max_iterations = 2;
    let unfinished = objective.maximize_from(&[-1.2, 1.0]);
    assert_eq!(unfinished.termination, Termination::MaxIterations);
    assert_close(
        &select_maximum(&objective.problem(), vec![unfinished], &[]).unwrap().iterate.point,
        &[1.0, 1.0],
        1e-9,
    );
}

#[test]
fn a_regular_maximum_is_preferred_to_a_singularity() {
    let objective = AnalyticProblem::new([create_positive(false)], |x| {
        (-(x[0].ln() - 3.0).powi(2)).exp() * 9.0 - x[0].ln()
    });
    let maximum = run_multistart(&objective).unwrap();
    assert!(maximum.is_unbounded_elsewhere && (2.9..3.0).contains(&maximum.iterate.point[0].ln()));
}

#[test]
fn every_member_of_a_finite_set_is_tried() {
    let kind = VariableKind::FiniteSet((0..50).map(f64::from).collect());
    let objective =
        AnalyticProblem::new([DecisionVariable { kind, ..create_real() }, create_real()], |x| {
            -(x[1] - x[0]).powi(2) + f64::from(x[0].re == 37.0)
        });
    assert_close(&run_multistart(&objective).unwrap().iterate.point, &[37.0, 37.0], 1e-9);
}

#[test]
fn integer_search_goes_beyond_the_rounded_relaxation() {
    let integer = DecisionVariable { kind: VariableKind::Integer, ..create_real() };
    let objective = AnalyticProblem::new([integer.clone(), integer], |x| {
        -(x[0] - 10.4).powi(2) * 5.0 - (x[1] - x[0] * 8.0).powi(2) * 0.1
    });
    assert_eq!(run_multistart(&objective).unwrap().iterate.point, [10.0, 80.0]);
}

#[test]
fn every_integer_of_a_finite_range_is_tried() {
    let bound = |value| Some(VariableBound { value, inclusive: true });
    let bounds = Bounds { lower: bound(-5.0), upper: bound(300.0) };
    let integer = DecisionVariable { kind: VariableKind::Integer, bounds, ..create_real() };
    let objective = AnalyticProblem::new([integer], |x| {
        -(x[0] - 20.0).powi(2) * 1e-3 + 99.0 * f64::from(x[0].re == 217.0)
    });
    assert_eq!(run_multistart(&objective).unwrap().iterate.point, [217.0]);
}

#[test]
fn a_change_point_is_refined_from_a_coarse_grid_and_centred() {
    let breakpoints: Vec<f64> = (0..500).map(f64::from).collect();
    let mut objective =
        AnalyticProblem::new([create_real()], |x| Number::from(-(x[0].re.floor() - 333.0).abs()))
            .with_breakpoints(0, &breakpoints, true);
    objective.settings.work_budget_ns = 1e5;
    assert_eq!(run_multistart(&objective).unwrap().iterate.point, [333.5]);
}

#[test]
fn breakpoints_are_classified_as_jumps_or_kinks() {
    for (jump, expected) in [(0.0, GridKind::Kinks), (1.0, GridKind::Jumps)] {
        let objective = AnalyticProblem::new([create_real()], move |x| {
            if x[0].re < 2.0 { x[0] - 2.0 } else { jump.into() }
        })
        .with_breakpoints(0, &[2.0], false);
        let problem = objective.problem();
        assert_eq!(build_grids(&problem, &create_nominal_iterate(&problem))[0].kind, expected);
    }
}

#[test]
fn a_proposal_relocates_a_narrow_peak() {
    struct FixedSource;
    impl ProposalSource for FixedSource {
        fn propose(&self, _: &Problem, _: &[f64]) -> Proposals {
            let create = |value| Proposal {
                values: vec![(0, value)],
                predicted_increase: 1.0,
                is_significant: true,
            };
            Proposals { moves: vec![create(10.0), create(74.4)], is_truncated: false }
        }

        fn list_variables(&self) -> &[usize] {
            &[0]
        }
    }
    let location = DecisionVariable::new_unbounded(VariableKind::Real, 50.0, 30.0);
    let objective = AnalyticProblem::new([location], |x| {
        (-((x[0] - 74.6) / 0.3).powi(2)).exp() * 40.0 - ((x[0] - 30.0) / 50.0).powi(2)
    });
    assert!(run_multistart(&objective).unwrap().iterate.value < 1.0);
    let multistart =
        Multistart { proposal_sources: &[&FixedSource], ..Multistart::new(objective.problem()) };
    assert_close(&multistart.run().unwrap().iterate.point, &[74.6], 1e-3);
}

#[test]
fn a_warm_start_is_rejected_unless_it_reaches_a_regular_maximum() {
    let limit = AnalyticProblem::new([create_positive(false)], |x| -x[0].recip());
    assert!(maximize_from_warm_start(&limit.problem(), &[1.0]).is_none());
    assert_close(
        &maximize_from_warm_start(&create_bimodal(1.0).problem(), &[-0.9]).unwrap().iterate.point,
        &[-1.0],
        1e-10,
    );
}

#[test]
fn an_evaluation_error_stops_the_search_and_is_returned() {
    let mut objective = create_bimodal(1.0);
    objective.failing_evaluation = Some(20);
    assert!(
        matches!(run_multistart(&objective), Err(Failure::Evaluation(error)) if error.reason == "cancelled")
    );
    assert_eq!(objective.count_evaluations(), 21);
}

#[test]
fn the_trace_shows_starts_iterations_and_the_verification() {
    let (mut objective, text) = (create_bimodal(1.0), Arc::new(Mutex::new(String::new())));
    let sink = Arc::clone(&text);
    objective.settings.trace = Some(Arc::new(move |line| sink.lock().unwrap().push_str(line)));
    run_multistart(&objective).unwrap();
    let text = text.lock().unwrap();
    assert!(
        ["start 1 at", "radius", "Converged", "verification"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
}
