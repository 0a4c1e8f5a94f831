use super::*;
use crate::expr::{Expr, ExprMap, Interval, Leaf, ParameterIndex, Unary};

fn to_parameter(index: usize) -> Expr {
    Expr::leaf(Leaf::Estimate(ParameterIndex(index)), Interval::ANY)
}

fn create_values(count: usize) -> Vec<f64> {
    (0..count).map(|row| (row as f64 * 12.9898).sin() + 0.3 * (row as f64 * 0.01).cos()).collect()
}

/// A nonlinear state, a coupled pair with a second lag, a state without data, and a total.
fn build_system() -> (System, Expr) {
    let (a, b, y) = (to_parameter(0), to_parameter(1), to_input(0));
    let lag = |slot, order: usize, default: &Expr| {
        to_position().less(order as f64).select(default, to_slot(slot, order))
    };
    let (zero, default) = (Expr::from(0.0), to_total(4) / to_total(5));
    let slots = vec![
        (&a * lag(0, 1, &default) + &y).apply(Unary::Tanh),
        &b * lag(2, 1, &a) + lag(0, 1, &zero),
        0.3 * lag(1, 2, &zero) + &a * &y,
        1.0 + &b * &b / lag(3, 1, &(2.0 + &a)),
        (&y - &a).pow(2.0),
        1.0.into(),
    ];
    let result = -(&y - &slots[1] - &slots[0]).pow(2.0) / &slots[3];
    (System { slots, transient_length: 2, ..System::default() }, result)
}

fn evaluate_directly(values: &[f64], offsets: &[usize], [a, b]: [f64; 2]) -> f64 {
    let mut sum = 0.0;
    for [start, end] in offsets.array_windows() {
        let series = &values[*start..*end];
        let mut previous =
            series.iter().map(|y| (y - a).powi(2)).sum::<f64>() / series.len() as f64;
        let (mut delayed, mut history, mut coupled, mut variance) = (0.0, [0.0; 2], a, 2.0 + a);
        for y in series {
            let (state, linear) = ((a * previous + y).tanh(), b * coupled + delayed);
            (coupled, variance) = (0.3 * history[0] + a * y, 1.0 + b * b / variance);
            (previous, delayed, history) = (state, state, [history[1], linear]);
            sum -= (y - linear - state).powi(2) / variance;
        }
    }
    sum
}

#[test]
fn derivatives_match_differences_of_a_direct_loop() {
    let (mut system, result) = build_system();
    let jet =
        system.differentiate(std::slice::from_ref(&result), &ExprMap::default(), true).remove(0);
    let sums = [vec![result], jet.to_dense_gradient(2), jet.to_dense_hessian(2)].concat();
    let pipeline = Pipeline::new(&system, &sums, &[]);
    for offsets in
        [&[0, 1][..], &[0, 100], &[0, 1, 3, 700, 701, 1500], &[0, 30_000, 30_007, 40_000]]
    {
        let values = create_values(offsets[offsets.len() - 1]);
        let actual =
            pipeline.compute_sums(SeriesColumns { offsets, inputs: &[&values] }, &[0.4, 0.6]);
        let step = 1e-4;
        let at =
            |i: f64, j: f64| evaluate_directly(&values, offsets, [0.4 + i * step, 0.6 + j * step]);
        let expected = [
            at(0.0, 0.0),
            (at(1.0, 0.0) - at(-1.0, 0.0)) / (2.0 * step),
            (at(0.0, 1.0) - at(0.0, -1.0)) / (2.0 * step),
            (at(1.0, 0.0) - 2.0 * at(0.0, 0.0) + at(-1.0, 0.0)) / step.powi(2),
            (at(1.0, 1.0) - at(1.0, -1.0) - at(-1.0, 1.0) + at(-1.0, -1.0)) / (4.0 * step * step),
            (at(0.0, 1.0) - 2.0 * at(0.0, 0.0) + at(0.0, -1.0)) / step.powi(2),
        ];
        for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            let tolerance = [1e-12, 1e-7, 1e-7, 1e-5, 1e-5, 1e-5][index] * values.len() as f64;
            assert!(
                (actual - expected).abs() < tolerance,
                "{offsets:?} {index}: {actual} {expected}"
            );
        }
    }
}

#[test]
fn a_state_that_never_forgets_is_exact_across_segments() {
    let total = to_position().less(1.0).select(0.0, to_slot(0, 1)) + to_input(0);
    let system = System { slots: vec![total.clone()], transient_length: 1, ..System::default() };
    let ones = vec![1.0; 50_000];
    let data = SeriesColumns { offsets: &[0, 45_000, 50_000], inputs: &[&ones] };
    let counts = Pipeline::new(&system, &[], &[total]).evaluate_rows(data, &[]).remove(0);
    assert!(counts.iter().copied().eq((1..=45_000).chain(1..=5000).map(f64::from)));
}

#[test]
fn sums_do_not_depend_on_the_thread_count() {
    let ((system, result), values) = (build_system(), create_values(60_000));
    let pipeline = Pipeline::new(&system, &[result], &[]);
    let [one, three] = [1, 3].map(|count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap();
        let data = SeriesColumns { offsets: &[0, 60_000], inputs: &[&values] };
        pool.install(|| pipeline.compute_sums(data, &[0.4, 0.6]))
    });
    assert_eq!(one, three);
}
