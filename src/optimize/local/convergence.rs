//! The convergence tests of the Newton methods. Step lengths are in unconstrained units.

use super::quadratic_model::ReducedQuadraticModel;
use super::subproblem::NewtonStep;

/// The decrement per observation at which the Hessian is accurate to about seven digits. One more
/// Newton step, which is not checked, makes the estimate accurate to rounding.
const DECREMENT_TOLERANCE: f64 = 1e-13;
/// Along a ray to infinity the decrement vanishes too, but the steps stay longer than this.
pub const STEP_TOLERANCE: f64 = 1e-6;
/// The longest Newton step that is accepted where rounding prevents further progress.
pub const STALLED_STEP_TOLERANCE: f64 = 1e-3;
/// The decrement that is accepted there: a tenth of a standard error.
pub const STALLED_DECREMENT_TOLERANCE: f64 = 1e-2;
/// Rounding could produce a squared pivot of this fraction of its diagonal entry, or of this size.
const PIVOT_TOLERANCE: (f64, f64) = (1e-11, 1e-6);
/// Above this ratio of squared pivot to diagonal entry, standard errors have three correct digits.
const ACCURATE_PIVOT_RATIO: f64 = 1e-13;

pub fn is_converged(decrement: f64, step_length: f64, sample_size: f64) -> bool {
    decrement <= DECREMENT_TOLERANCE * sample_size && step_length <= STEP_TOLERANCE
}

pub fn is_pivot_negligible(pivot: f64, diagonal_entry: f64) -> bool {
    pivot * pivot < PIVOT_TOLERANCE.0 * diagonal_entry + PIVOT_TOLERANCE.1
}

/// Whether some curvature is so small that rounding could have produced the maximum.
pub fn is_ill_conditioned(model: &ReducedQuadraticModel, newton: &NewtonStep) -> bool {
    (0..newton.step.len())
        .any(|j| is_pivot_negligible(newton.factor.get_pivot(j), model.curvature[(j, j)]))
}

/// Whether an ill-conditioned model still locates its maximum and gives its standard errors.
pub fn is_accurate(model: &ReducedQuadraticModel, newton: &NewtonStep) -> bool {
    newton.step.amax() < STALLED_STEP_TOLERANCE
        && (0..newton.step.len()).all(|j| {
            newton.factor.get_pivot(j).powi(2) > ACCURATE_PIVOT_RATIO * model.curvature[(j, j)]
        })
}
