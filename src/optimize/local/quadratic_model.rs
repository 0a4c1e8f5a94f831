//! The quadratic model of the Lagrangian, in unconstrained coordinates and in the null space of
//! the working set.

use nalgebra::{DMatrix, DVector};
use smallvec::SmallVec;

use super::projection::{Elimination, evaluate_working_set, project};
use crate::expr::mul_strong_zero;
use crate::linalg::{SymmetricMatrix, merge_borders};
use crate::optimize::objective::FunctionEvaluation;
use crate::optimize::problem::{Iterate, Problem};

pub struct ReducedQuadraticModel {
    pub value: f64,
    pub roundoff_error: f64,
    pub gradient: DVector<f64>,
    /// Minus the reduced Hessian, so positive definite at a maximum.
    pub curvature: SymmetricMatrix,
    pub free_variables: SmallVec<usize, 8>,
    /// `None` if there are no constraints.
    null_space: Option<NullSpace>,
    /// For each dimension of the null space, the variable that no other dimension moves.
    pub independent_variables: SmallVec<usize, 8>,
}

/// The steps that keep the linearized constraints. Indices are into the free variables.
struct NullSpace {
    independent: Vec<usize>,
    dependent: Vec<usize>,
    /// The step in each dependent variable for a unit step in each independent one.
    responses: DMatrix<f64>,
}

impl NullSpace {
    /// The product of basis vector `d` with a vector.
    fn project(&self, d: usize, get_entry: impl Fn(usize) -> f64) -> f64 {
        let terms = self
            .dependent
            .iter()
            .zip(self.responses.column(d))
            .map(|(&j, response)| mul_strong_zero(*response, get_entry(j)));
        get_entry(self.independent[d]) + terms.sum::<f64>()
    }

    fn reduce_matrix(&self, matrix: &SymmetricMatrix) -> SymmetricMatrix {
        let dimension = self.independent.len();
        let border = matrix.find_border_in(&self.independent).map(|border| {
            let is_constrained =
                |&d: &usize| self.responses.column(d).iter().any(|entry| *entry != 0.0);
            merge_borders(&border, &Vec::from_iter((0..dimension).filter(is_constrained)))
        });
        let project_row = |i: usize, d: usize| self.project(d, |j| matrix[(i, j)]);
        let dependent_rows = DMatrix::from_fn(self.dependent.len(), dimension, |k, d| {
            project_row(self.dependent[k], d)
        });
        SymmetricMatrix::from_fn(dimension, border, |c, d| {
            let terms = self.responses.column(c).into_iter().zip(dependent_rows.column(d));
            project_row(self.independent[c], d)
                + terms.map(|(a, b)| mul_strong_zero(*a, *b)).sum::<f64>()
        })
    }
}

impl ReducedQuadraticModel {
    pub fn evaluate_at(problem: &Problem, iterate: &Iterate) -> Self {
        Self::new(problem, iterate, &problem.evaluate_with_hessian(&iterate.point))
    }

    pub fn new(problem: &Problem, iterate: &Iterate, evaluation: &FunctionEvaluation) -> Self {
        let free = iterate.list_free_variables();
        let derivatives: SmallVec<(f64, f64), 8> = (free.iter())
            .map(|&i| problem.variables[i].compute_transform_derivatives(iterate.point[i]))
            .collect();
        let transform_hessian = |function: &FunctionEvaluation| {
            let entry = |j, k| compute_hessian_entry(function, &free, &derivatives, j, k);
            SymmetricMatrix::from_fn(free.len(), function.hessian.find_border_in(&free), entry)
        };
        let mut gradient =
            DVector::from_fn(free.len(), |j, _| evaluation.gradient[free[j]] * derivatives[j].0);
        let mut hessian = transform_hessian(evaluation);
        let (mut null_space, mut independent_variables) = (None, free.clone());
        let constraints = evaluate_working_set(problem, iterate);
        if !constraints.is_empty() {
            let Elimination { reduced, row_operations, pivots } =
                Elimination::new(problem, iterate, &constraints);
            for (k, constraint) in constraints.iter().enumerate() {
                let term = |&(row, j)| mul_strong_zero(row_operations[(row, k)], gradient[j]);
                let multiplier: f64 = pivots.iter().map(term).sum();
                hessian.zip_apply(&transform_hessian(constraint), |entry, second_derivative| {
                    *entry -= mul_strong_zero(multiplier, second_derivative)
                });
            }
            let dependent: Vec<usize> = pivots.iter().map(|pivot| pivot.1).collect();
            let independent: Vec<usize> =
                (0..free.len()).filter(|j| !dependent.contains(j)).collect();
            let responses = DMatrix::from_fn(pivots.len(), independent.len(), |k, d| {
                -reduced[(pivots[k].0, independent[d])]
            });
            independent_variables = independent.iter().map(|&j| free[j]).collect();
            let space = null_space.insert(NullSpace { independent, dependent, responses });
            hessian = space.reduce_matrix(&hessian);
            gradient =
                DVector::from_fn(hessian.dimension(), |d, _| space.project(d, |j| gradient[j]));
        }
        ReducedQuadraticModel {
            value: evaluation.value,
            roundoff_error: evaluation.roundoff_error,
            gradient,
            curvature: -hessian,
            free_variables: free,
            null_space,
            independent_variables,
        }
    }

    pub fn is_finite(&self) -> bool {
        self.value.is_finite()
            && self.gradient.iter().chain(self.curvature.iter()).all(|entry| entry.is_finite())
    }

    pub fn predict_increase(&self, step: &DVector<f64>) -> f64 {
        self.gradient.dot(step) - 0.5 * self.curvature.compute_quadratic_form(step)
    }

    /// The step in each free variable, for a `step` in the null space.
    pub fn expand_step(&self, step: &DVector<f64>) -> DVector<f64> {
        let Some(NullSpace { independent, dependent, responses }) = &self.null_space else {
            return step.clone();
        };
        let (mut expanded, dependent_step) =
            (DVector::zeros(self.free_variables.len()), responses * step);
        for (&j, entry) in independent.iter().zip(step).chain(dependent.iter().zip(&dependent_step))
        {
            expanded[j] = *entry;
        }
        expanded
    }

    /// `iterate` after `step` and a projection onto its working set, with its value not updated.
    pub fn apply_step(
        &self,
        problem: &Problem,
        iterate: &Iterate,
        step: &DVector<f64>,
    ) -> Option<Iterate> {
        let mut moved = iterate.clone();
        for (&i, step) in self.free_variables.iter().zip(&self.expand_step(step)) {
            moved.point[i] = problem.variables[i].apply_step(iterate.point[i], *step);
        }
        let is_interior = |point: &[f64]| {
            self.free_variables.iter().all(|&i| problem.variables[i].is_interior(point[i]))
        };
        let is_valid = is_interior(&moved.point) && project(problem, &mut moved, None);
        (is_valid && is_interior(&moved.point)).then_some(moved)
    }
}

/// Entry (`j`, `k`) of the Hessian in the unconstrained coordinates of the `free` variables, whose
/// transforms have the given `derivatives`.
#[inline]
pub fn compute_hessian_entry(
    function: &FunctionEvaluation,
    free: &[usize],
    derivatives: &[(f64, f64)],
    j: usize,
    k: usize,
) -> f64 {
    let gradient_term =
        if j == k { mul_strong_zero(function.gradient[free[j]], derivatives[j].1) } else { 0.0 };
    function.hessian[(free[j], free[k])] * derivatives[j].0 * derivatives[k].0 + gradient_term
}
