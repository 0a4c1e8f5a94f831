//! Keeps an iterate on its equality constraints and its active set, by variable elimination.

use nalgebra::{DMatrix, DVector};

use crate::optimize::objective::FunctionEvaluation;
use crate::optimize::problem::{Iterate, Problem};
use crate::optimize::roundoff::compute_resolution;

/// A constraint whose gradient shrinks by this factor in elimination is linearly dependent.
const DEPENDENCE_TOLERANCE: f64 = 1e-9;
const MAX_PROJECTION_ITERATIONS: usize = 60;
/// A constraint holds if its residual is at most this multiple of its resolution.
const RESIDUAL_TOLERANCE: f64 = 64.0;
/// A projection fails unless, every so many iterations, its residual shrinks by this factor.
const PROGRESS_TEST: (usize, f64) = (6, 0.9);
/// In unconstrained units, since the linearized constraints are not valid farther.
const MAX_PROJECTION_STEP: f64 = 2.0;
/// The first shift of a point that rounding left infeasible, in units of the resolution.
const FEASIBILITY_SHIFT: f64 = 0.125;

/// The linearized constraints, solved for some of the free variables.
pub struct Elimination {
    /// The Jacobian in reduced row echelon form.
    pub reduced: DMatrix<f64>,
    /// The combination of the original constraints in each row of `reduced`.
    pub row_operations: DMatrix<f64>,
    /// The row and column of each pivot.
    pub pivots: Vec<(usize, usize)>,
}

impl Elimination {
    /// Gauss-Jordan with the largest pivot of each row. A constraint on one variable thus fixes
    /// that variable exactly, even if the objective's derivatives in it are infinite.
    pub fn new(problem: &Problem, iterate: &Iterate, constraints: &[FunctionEvaluation]) -> Self {
        let (free, count) = (iterate.list_free_variables(), constraints.len());
        let mut reduced = DMatrix::from_fn(count, free.len(), |k, j| {
            let (variable, value) = (&problem.variables[free[j]], iterate.point[free[j]]);
            constraints[k].gradient[free[j]] * variable.compute_transform_derivatives(value).0
        });
        let norms: Vec<f64> = reduced.row_iter().map(|row| row.amax()).collect();
        let (mut row_operations, mut pivots) = (DMatrix::identity(count, count), Vec::new());
        for (row, norm) in norms.into_iter().enumerate() {
            let magnitude = |column: &usize| reduced[(row, *column)].abs();
            let pivot = (0..free.len())
                .max_by(|a, b| magnitude(a).total_cmp(&magnitude(b)))
                .filter(|column| magnitude(column) > DEPENDENCE_TOLERANCE * norm);
            let Some(column) = pivot else { continue };
            let factors = reduced.column(column).clone_owned();
            for matrix in [&mut reduced, &mut row_operations] {
                let pivot_row = matrix.row(row) / factors[row];
                for (mut entries, factor) in matrix.row_iter_mut().zip(&factors) {
                    entries -= &pivot_row * *factor;
                }
                matrix.set_row(row, &pivot_row);
            }
            pivots.push((row, column));
        }
        Elimination { reduced, row_operations, pivots }
    }
}

/// The equality constraints, followed by the active set.
pub fn evaluate_working_set(problem: &Problem, iterate: &Iterate) -> Vec<FunctionEvaluation> {
    let differentiate = |&id| problem.constraints().differentiate_constraint(id, &iterate.point);
    let equalities = problem.equalities.iter().map(|equality| equality(&iterate.point));
    equalities.chain(iterate.active.iter().map(differentiate)).collect()
}

/// Newton's method on the working set; returns whether it converged. Each constraint goes to zero,
/// but `shift` may give an index into the active set and another target for that constraint.
pub fn project(problem: &Problem, iterate: &mut Iterate, shift: Option<(usize, f64)>) -> bool {
    if problem.equalities.is_empty() && iterate.active.is_empty() {
        return true;
    }
    let (free, first_active) = (iterate.list_free_variables(), problem.equalities.len());
    let (mut shift_factor, mut previous_norm) = (1.0, f64::INFINITY);
    for iteration in 1..=MAX_PROJECTION_ITERATIONS {
        let constraints = evaluate_working_set(problem, iterate);
        let mut residuals = DVector::from_fn(constraints.len(), |k, _| constraints[k].value);
        shift.inspect(|(index, target)| residuals[first_active + index] -= target);
        let resolution = |k: usize| compute_resolution(&constraints[k], &iterate.point);
        let is_close =
            (0..residuals.len()).all(|k| residuals[k].abs() <= RESIDUAL_TOLERANCE * resolution(k));
        let norm = residuals.amax();
        let is_stalled = iteration % PROGRESS_TEST.0 == 0
            && !is_close
            && norm > PROGRESS_TEST.1 * std::mem::replace(&mut previous_norm, norm);
        if is_stalled || !residuals.iter().all(|residual| residual.is_finite()) {
            return false;
        }
        if is_close && (shift_factor > 1.0 || norm == 0.0) {
            let mut is_feasible = true;
            for (k, &id) in (first_active..).zip(&iterate.active) {
                if problem.is_inequality(id) && constraints[k].value < 0.0 {
                    residuals[k] -= FEASIBILITY_SHIFT * shift_factor * resolution(k);
                    is_feasible = false;
                }
            }
            if is_feasible {
                return true;
            }
        }
        shift_factor *= if is_close { 2.0 } else { 1.0 };
        let Elimination { row_operations, pivots, .. } =
            Elimination::new(problem, iterate, &constraints);
        let (steps, previous_point) = (row_operations * residuals, iterate.point.clone());
        let length = pivots.iter().map(|&(row, _)| steps[row].abs()).fold(0.0, f64::max);
        for (row, column) in pivots {
            let (i, step) = (free[column], -steps[row] / (length / MAX_PROJECTION_STEP).max(1.0));
            iterate.point[i] = problem.variables[i].apply_step(iterate.point[i], step);
        }
        if !is_close && iterate.point == previous_point {
            return false;
        }
    }
    false
}

/// The value of the result is minus infinity if the projection fails.
pub fn project_and_evaluate(problem: &Problem, mut iterate: Iterate) -> Iterate {
    let is_feasible = project(problem, &mut iterate, None);
    let value = if is_feasible { problem.evaluate_value(&iterate.point) } else { -f64::INFINITY };
    Iterate { value, ..iterate }
}

pub fn create_iterate(problem: &Problem, point: &[f64]) -> Iterate {
    project_and_evaluate(problem, problem.create_unevaluated_iterate(point))
}

/// `iterate` with the variable at `index` set to `value`.
pub fn move_variable(problem: &Problem, iterate: &Iterate, index: usize, value: f64) -> Iterate {
    let mut moved = Iterate { value: f64::NEG_INFINITY, ..iterate.clone() };
    if !problem.variables[index].is_interior(value) {
        return moved;
    }
    moved.point[index] = value;
    project_and_evaluate(problem, moved)
}

/// A point near `point` that satisfies the equality constraints, whatever the objective is there.
pub fn project_onto_equalities(problem: &Problem, point: &[f64]) -> Option<Vec<f64>> {
    let mut iterate = problem.create_unevaluated_iterate(point);
    project(problem, &mut iterate, None).then_some(iterate.point)
}
