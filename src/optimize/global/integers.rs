//! Rounds the integer variables of a relaxed maximum, and improves them by pattern search.

use super::grid_search::{MIN_INCREASE, maximize_with_fixed};
use crate::optimize::diagnose::divergence::is_valid_result;
use crate::optimize::local::trust_region::LocalResult;
use crate::optimize::problem::Problem;

const MAX_SWEEPS: usize = 100;

pub fn round_integers(problem: &Problem, indices: &[usize], mut best: LocalResult) -> LocalResult {
    let is_valid = |result: &LocalResult| is_valid_result(problem, result);
    for &i in indices {
        let relaxed = best.iterate.point[i];
        let [below, above] = [relaxed.floor(), relaxed.ceil()]
            .map(|value| maximize_with_fixed(problem, &[&best.iterate], i, value));
        let is_above_better = is_valid(&above) && above.iterate.value > below.iterate.value;
        best = if is_above_better || !is_valid(&below) { above } else { below };
    }
    for _ in 0..MAX_SWEEPS {
        let previous_value = best.iterate.value;
        for (&i, mut step) in indices.iter().flat_map(|i| [(i, 1.0_f64), (i, -1.0)]) {
            while step.abs() >= 1.0 {
                let trial =
                    maximize_with_fixed(problem, &[&best.iterate], i, best.iterate.point[i] + step);
                if is_valid(&trial) && trial.iterate.value > best.iterate.value + MIN_INCREASE {
                    (best, step) = (trial, 2.0 * step);
                } else {
                    step /= 4.0;
                }
            }
        }
        if best.iterate.value <= previous_value + MIN_INCREASE {
            break;
        }
    }
    best
}
