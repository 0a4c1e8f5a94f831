//! The rounding error of the objective, and the test of whether a difference exceeds it.

use super::objective::FunctionEvaluation;
use super::problem::{Iterate, Problem};
use crate::expr::mul_strong_zero;
use crate::linalg::SymmetricMatrix;

/// The relative perturbation that moves a variable by a few floating-point numbers.
const PERTURBATION: f64 = 4.0 * f64::EPSILON;

/// The smallest significant difference between two values of the objective.
#[derive(Clone, Copy)]
pub struct Tolerance {
    absolute: f64,
    roundoff_multiple: f64,
}

impl Tolerance {
    /// For two nearby points, whose values differ by rounding only.
    pub const STEP: Tolerance = Tolerance { absolute: 1e-10, roundoff_multiple: 8.0 };
    /// For two converged points that are equally good.
    pub const TIE: Tolerance = Tolerance { absolute: 1.1e-8, roundoff_multiple: 80.0 };
    /// For two points of a profile, each of which has a convergence error too.
    pub const PROFILE: Tolerance = Tolerance { absolute: 1e-7, roundoff_multiple: 80.0 };
    /// For results from different starts that count as the same maximum.
    pub const MAXIMUM: Tolerance = Tolerance { absolute: 1e-6, roundoff_multiple: 100.0 };

    pub fn get_threshold(self, roundoff_error: f64) -> f64 {
        self.absolute + self.roundoff_multiple * roundoff_error
    }

    pub fn is_significant(self, increase: f64, roundoff_error: f64) -> bool {
        increase > self.get_threshold(roundoff_error)
    }
}

/// The largest finite change in the objective when the free variables move by `PERTURBATION`.
/// Unlike `FunctionEvaluation::roundoff_error`, it includes cancellation within a row.
pub fn measure_roundoff(problem: &Problem, iterate: &Iterate) -> f64 {
    // The four patterns give the first two variables every combination of signs.
    let changes = (1..=4).map(|pattern| {
        let mut point = iterate.point.clone();
        for (rank, i) in iterate.list_free_variables().into_iter().enumerate() {
            point[i] *= 1.0 + PERTURBATION.copysign(((pattern * (rank + 2)) as f64).sin());
        }
        (problem.evaluate_value(&point) - iterate.value).abs()
    });
    changes.filter(|change| change.is_finite()).fold(0.0, f64::max)
}

/// The smallest change in `function` that floating-point variables near `point` can produce.
pub fn compute_resolution(function: &FunctionEvaluation, point: &[f64]) -> f64 {
    let terms = function.gradient.iter().zip(point).map(|(a, b)| mul_strong_zero(*a, *b).abs());
    f64::EPSILON * terms.sum::<f64>() + function.roundoff_error + f64::MIN_POSITIVE
}

/// Whether the curvature in a free location is so high that one observation distinguishes it from
/// the floating-point numbers next to it.
pub fn is_below_resolution(
    problem: &Problem,
    iterate: &Iterate,
    hessian: &SymmetricMatrix,
) -> bool {
    (0..iterate.point.len()).any(|i| {
        let decrease = hessian[(i, i)].abs() * (2.0 * PERTURBATION * iterate.point[i]).powi(2);
        iterate.is_free(i)
            && problem.variables[i].is_unbounded()
            && decrease > problem.objective.sample_size()
    })
}
