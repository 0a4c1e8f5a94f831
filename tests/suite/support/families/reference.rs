//! Reference optima from log-densities written in plain Rust.

use nalgebra::{DMatrix, DVector};

pub fn compute_normal_log_density(x: f64, mean: f64, sd: f64) -> f64 {
    -0.5 * ((x - mean) / sd).powi(2) - sd.ln() - 0.5 * std::f64::consts::TAU.ln()
}

pub fn compute_poisson_log_mass(count: f64, rate: f64) -> f64 {
    (if count > 0.0 { count * rate.ln() } else { 0.0 }) - rate - libm::lgamma(count + 1.0)
}

/// The local maximum nearest to `truth`, by damped BHHH steps on finite-difference row scores.
/// `log_density` takes the parameters and a row index, and is NaN outside the domain.
pub fn maximize_from_truth(
    truth: &[f64],
    row_count: usize,
    log_density: impl Fn(&[f64], usize) -> f64,
) -> f64 {
    let evaluate = |point: &DVector<f64>| {
        DVector::from_fn(row_count, |row, _| log_density(point.as_slice(), row))
    };
    let mut point = DVector::from_column_slice(truth);
    let (mut values, mut damping) = (evaluate(&point), 1e-3);
    for _ in 0..100 {
        let columns: Vec<_> = (0..point.len())
            .map(|i| {
                let (mut moved, step) = (point.clone(), 1e-9 * point[i].abs().max(1e-3));
                moved[i] += step;
                (evaluate(&moved) - &values) / step
            })
            .collect();
        let scores = DMatrix::from_columns(&columns);
        let (information, gradient) = (scores.tr_mul(&scores), scores.row_sum_tr());
        let improvement = (0..12).find_map(|_| {
            let damped = &information + DMatrix::from_diagonal(&information.diagonal()) * damping;
            let trial = &point + damped.cholesky()?.solve(&gradient);
            let trial_values = evaluate(&trial);
            let is_better = trial_values.sum() > values.sum();
            damping *= if is_better { 0.3 } else { 5.0 };
            is_better.then_some((trial, trial_values))
        });
        let previous_value = values.sum();
        (point, values) = improvement.unwrap_or((point, values));
        if values.sum() < previous_value + 1e-6 {
            break;
        }
    }
    values.sum()
}

/// The greatest sum of `segment_value` over all partitions of `values` into `segment_count`
/// contiguous segments, by dynamic programming. `segment_value` takes a length and a sum.
pub fn maximize_over_partitions(
    values: &[f64],
    segment_count: usize,
    segment_value: impl Fn(f64, f64) -> f64,
) -> f64 {
    let mut prefix_sums = vec![0.0];
    for value in values {
        prefix_sums.push(prefix_sums[prefix_sums.len() - 1] + value);
    }
    let mut best = vec![f64::NEG_INFINITY; values.len() + 1];
    best[0] = 0.0;
    for _ in 0..segment_count {
        let extend = |end: usize| {
            let from = |start: usize| {
                best[start]
                    + segment_value((end - start) as f64, prefix_sums[end] - prefix_sums[start])
            };
            (0..end).map(from).fold(f64::NEG_INFINITY, f64::max)
        };
        best = (0..=values.len()).map(extend).collect();
    }
    best[values.len()]
}
