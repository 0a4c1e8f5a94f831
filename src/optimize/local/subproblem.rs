//! The trust-region subproblem: the best step of a quadratic model within a radius (Moré and
//! Sorensen, 1983; Nocedal and Wright, algorithm 4.3).
//!
//! Only Cholesky factors are used, since unlike eigenvalues they stay accurate for a matrix whose
//! entries span many orders of magnitude.

use nalgebra::DVector;

use super::quadratic_model::ReducedQuadraticModel;
use crate::linalg::{SymmetricFactor, SymmetricMatrix};
use crate::optimize::coordinates::get_generic_direction;
use crate::optimize::roundoff::Tolerance;

/// The accepted relative error in the length of a step on the boundary.
const RADIUS_TOLERANCE: f64 = 0.2;
/// A bracket on the damping that is narrower than this ratio indicates the hard case.
const MIN_BRACKET_RATIO: f64 = 1.05;
/// Bisection takes at least this fraction of the upper end, since the lower end may be 0.
const MIN_BISECTION_FRACTION: f64 = 1e-4;
const MAX_FACTORIZATIONS: usize = 50;
/// Above this dimension a factorization is expensive, and a quarter as many are allowed.
const LARGE_DIMENSION: usize = 100;
/// In the hard case, the eigenvector is added only if it improves the step by this factor.
const HARD_CASE_IMPROVEMENT: f64 = 1.1;
/// The first relative shift that is tried to make a matrix definite, and its growth factor.
const DIAGONAL_SHIFT: (f64, f64) = (1e-14, 30.0);
const MAX_DIAGONAL_SHIFTS: i32 = 12;
const INVERSE_ITERATIONS: usize = 4;

pub struct NewtonStep {
    pub step: DVector<f64>,
    /// The squared Newton decrement: twice the predicted increase.
    pub decrement: f64,
    pub factor: SymmetricFactor,
}

/// `None` unless the model has a maximum.
pub fn compute_newton_step(model: &ReducedQuadraticModel) -> Option<NewtonStep> {
    let factor = SymmetricFactor::new(model.curvature.clone())?;
    let step = factor.solve(&model.gradient);
    let decrement = model.gradient.dot(&step);
    decrement.is_finite().then_some(NewtonStep { step, decrement, factor })
}

/// For a model whose Newton step does not exist or is longer than `radius`.
pub fn solve_subproblem(model: &ReducedQuadraticModel, radius: f64) -> DVector<f64> {
    let (gradient, curvature, dimension) =
        (&model.gradient, &model.curvature, model.gradient.len());
    let solve_damped = |damping: f64| {
        factor_shifted(curvature, |_| damping).map(|factor| (factor.solve(gradient), factor))
    };
    // Gershgorin's theorem brackets the damping; the margins keep it off the ends.
    let norm = curvature.compute_max_row_sum();
    let mut lo = (0..dimension).map(|i| -curvature[(i, i)]).fold(0.0, f64::max);
    let mut hi = gradient.amax() * (dimension as f64).sqrt() / radius + 1.01 * norm;
    hi += f64::MIN_POSITIVE;
    let bisect = |lo: f64, hi: f64| (lo.sqrt() * hi.sqrt()).max(MIN_BISECTION_FRACTION * hi);
    let (mut damping, mut interior) =
        (bisect(lo, hi).min(1.5 * lo + gradient.amax() / radius), None);
    for _ in 0..MAX_FACTORIZATIONS
        / if curvature.get_border().map_or(dimension, <[usize]>::len) > LARGE_DIMENSION {
            4
        } else {
            1
        }
    {
        let (mut next, mut is_too_long) = (f64::NAN, true);
        if let Some((step, factor)) = solve_damped(damping) {
            let length = step.norm();
            if (length - radius).abs() < RADIUS_TOLERANCE * radius {
                return step;
            }
            next = damping
                + (length / radius - 1.0) * length * length / step.dot(&factor.solve(&step));
            if length < radius {
                (is_too_long, interior) = (false, Some((step, factor)));
            }
        }
        *(if is_too_long { &mut lo } else { &mut hi }) = damping;
        if hi < MIN_BRACKET_RATIO * lo {
            break;
        }
        damping = if lo < next && next < hi { next } else { bisect(lo, hi) };
    }
    let Some((step, factor)) = interior.or_else(|| solve_damped(hi)) else {
        return DVector::zeros(dimension);
    };
    // The hard case: at a saddle point, only the eigenvector of least curvature leads upward.
    let eigenvector = run_inverse_iteration(&factor) * (radius - step.norm()).max(0.0);
    [&step + &eigenvector, &step - &eigenvector].into_iter().fold(step, |best, other| {
        let required = HARD_CASE_IMPROVEMENT * model.predict_increase(&best);
        let excess = model.predict_increase(&other) - required;
        if Tolerance::STEP.is_significant(excess, 0.0) { other } else { best }
    })
}

/// The unit eigenvector of least curvature, as a step in the null space.
pub fn find_min_curvature_direction(model: &ReducedQuadraticModel) -> Option<DVector<f64>> {
    let factor = (0..MAX_DIAGONAL_SHIFTS).find_map(|attempt| {
        let shift = DIAGONAL_SHIFT.0 * DIAGONAL_SHIFT.1.powi(attempt);
        factor_shifted(&model.curvature, |entry| shift * (entry.abs() + 1.0))
    })?;
    Some(run_inverse_iteration(&factor)).filter(|direction| !direction.is_empty())
}

/// Factors `matrix` after adding `shift(entry)` to each diagonal entry.
fn factor_shifted(matrix: &SymmetricMatrix, shift: impl Fn(f64) -> f64) -> Option<SymmetricFactor> {
    let mut shifted = matrix.clone();
    (0..matrix.dimension()).for_each(|i| shifted[(i, i)] += shift(matrix[(i, i)]));
    SymmetricFactor::new(shifted)
}

fn run_inverse_iteration(factor: &SymmetricFactor) -> DVector<f64> {
    let dimension = factor.dimension();
    let mut direction = DVector::from_fn(dimension, |i, _| get_generic_direction(i) + 0.3);
    for _ in 0..INVERSE_ITERATIONS {
        direction = factor.solve(&direction);
        direction /= direction.amax();
    }
    direction.normalize()
}
