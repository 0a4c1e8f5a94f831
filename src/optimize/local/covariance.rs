//! Inverts an information matrix in the null space of an iterate's working set.

use nalgebra::{DMatrix, DVector};

use super::quadratic_model::ReducedQuadraticModel;
use crate::linalg::{LowRankMatrix, SymmetricFactor, SymmetricMatrix};
use crate::optimize::objective::FunctionEvaluation;
use crate::optimize::problem::{Iterate, Problem};

/// The covariance of the variables. Those that are not free have zero rows and columns.
pub fn invert_information(
    problem: &Problem,
    iterate: &Iterate,
    information: &SymmetricMatrix,
) -> Option<LowRankMatrix> {
    let dimension = iterate.point.len();
    let function = if !problem.equalities.is_empty() || !iterate.active.is_empty() {
        // The gradient gives the multipliers, which weight the constraints' curvature.
        problem.evaluate_with_hessian(&iterate.point)
    } else if iterate.statuses.iter().any(Option::is_some) {
        FunctionEvaluation::zero(dimension)
    } else {
        return invert(information.clone());
    };
    let function = FunctionEvaluation { hessian: -information.clone(), ..function };
    let model = ReducedQuadraticModel::new(problem, iterate, &function);
    let derivative =
        |i: usize| problem.variables[i].compute_transform_derivatives(iterate.point[i]).0;
    let scatter = |indices: &[usize], values: &DVector<f64>, power: i32| {
        let mut scattered = vec![0.0; dimension];
        indices
            .iter()
            .zip(values)
            .for_each(|(&i, value)| scattered[i] = value * derivative(i).powi(power));
        scattered
    };
    Some(invert(model.curvature.clone())?.transform(
        |step| {
            scatter(&model.free_variables, &model.expand_step(&DVector::from_column_slice(step)), 1)
        },
        |diagonal| scatter(&model.independent_variables, &diagonal, 2).into(),
    ))
}

pub fn invert_positive_definite(matrix: DMatrix<f64>) -> Option<DMatrix<f64>> {
    Some(invert(matrix.into())?.to_dense())
}

fn invert(matrix: SymmetricMatrix) -> Option<LowRankMatrix> {
    Some(SymmetricFactor::new(matrix)?.compute_inverse()).filter(LowRankMatrix::is_finite)
}
