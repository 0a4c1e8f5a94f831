//! Differences for the derivatives that an objective does not have exactly.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::objective::{DerivativeOrder, EvaluationError, FunctionEvaluation, Objective};
use super::variable::DecisionVariable;

/// In unconstrained units. Near ε^(1/4), which suits a difference of differences too.
const DIFFERENCE_STEP: f64 = 1e-4;

/// For forward differences of an exact gradient, whose inner iterations leave an error of about 1e-11.
const FORWARD_STEP: f64 = 1e-5;
/// With a unit diagonal, a Hessian by forward differences is not accurate enough if an eigenvalue is
/// below the first magnitude. One by central differences does not resolve an eigenvalue below the second.
const MIN_EIGENVALUES: (f64, f64) = (1e-3, 2e-7);
/// Above this cost of a Hessian, in nanoseconds, its columns are computed in parallel.
const PARALLEL_THRESHOLD_NS: f64 = 5e5;

#[derive(Clone, Copy, PartialEq)]
pub enum Differences {
    Forward,
    Central,
}

/// Evaluates to `order`, differencing the next lower order if `order` is not exact.
pub fn evaluate_to_order(
    objective: &dyn Objective,
    variables: &[DecisionVariable],
    point: &[f64],
    order: DerivativeOrder,
    output: &mut FunctionEvaluation,
) -> Result<(), EvaluationError> {
    let lower_order = match order {
        _ if order <= objective.exact_order() => return objective.evaluate(point, order, output),
        DerivativeOrder::Hessian
            if objective.exact_order() == DerivativeOrder::Gradient
                && let Some(fork) = objective.fork() =>
        {
            return evaluate_from_gradients(&*fork, variables, point, output);
        }
        DerivativeOrder::Hessian => DerivativeOrder::Gradient,
        _ => DerivativeOrder::Value,
    };
    evaluate_to_order(objective, variables, point, lower_order, output)?;
    let (mut above, mut below, mut shifted) = (output.clone(), output.clone(), point.to_vec());
    for (i, variable) in variables.iter().enumerate() {
        let step = DIFFERENCE_STEP * variable.compute_transform_derivatives(point[i]).0;
        for (sign, side) in [(1.0, &mut above), (-1.0, &mut below)] {
            shifted[i] = point[i] + sign * step;
            evaluate_to_order(objective, variables, &shifted, lower_order, side)?;
        }
        shifted[i] = point[i];
        // The step is zero for a variable on its bound, whose derivatives are not used.
        let factor = if step > 0.0 { 0.5 / step } else { 0.0 };
        if order == DerivativeOrder::Gradient {
            output.gradient[i] = factor * (above.value - below.value);
        } else {
            output
                .hessian
                .as_dense_mut()
                .set_column(i, &((&above.gradient - &below.gradient) * factor));
        }
    }
    output.hessian = output.hessian.as_dense_mut().symmetric_part().into();
    Ok(())
}

/// The Hessian is singular where differences cannot tell it from one that is.
fn evaluate_from_gradients(
    objective: &dyn Objective,
    variables: &[DecisionVariable],
    point: &[f64],
    output: &mut FunctionEvaluation,
) -> Result<(), EvaluationError> {
    objective.evaluate(point, DerivativeOrder::Gradient, output)?;
    if !output.value.is_finite() {
        return Ok(());
    }
    let difference =
        |kind| difference_gradients(objective, variables, point, &output.gradient, kind);
    let mut hessian = difference(Differences::Forward)?;
    if remove_small_eigenvalues(&hessian, MIN_EIGENVALUES.0).is_some() {
        hessian = difference(Differences::Central)?;
        hessian = remove_small_eigenvalues(&hessian, MIN_EIGENVALUES.1).unwrap_or(hessian);
    }
    output.hessian = hessian.into();
    Ok(())
}

/// The Hessian at `point`, where `objective` was last evaluated and has this `gradient`.
pub fn difference_gradients(
    objective: &dyn Objective,
    variables: &[DecisionVariable],
    point: &[f64],
    gradient: &DVector<f64>,
    kind: Differences,
) -> Result<DMatrix<f64>, EvaluationError> {
    let compute_column = |i: usize| {
        // `None` beyond a constraint.
        let compute_slope = |size: f64| {
            let (fork, mut shifted, mut output) =
                (objective.fork(), point.to_vec(), FunctionEvaluation::zero(point.len()));
            shifted[i] += size * variables[i].compute_transform_derivatives(point[i]).0;
            if shifted[i] == point[i] {
                return Ok(None);
            }
            fork.as_deref().unwrap_or(objective).evaluate(
                &shifted,
                DerivativeOrder::Gradient,
                &mut output,
            )?;
            Ok(output
                .value
                .is_finite()
                .then(|| (output.gradient - gradient) / (shifted[i] - point[i])))
        };
        let size = if kind == Differences::Forward { FORWARD_STEP } else { DIFFERENCE_STEP };
        let above = compute_slope(size)?;
        let below = if kind == Differences::Central || above.is_none() {
            compute_slope(-size)?
        } else {
            None
        };
        Ok(match (above, below) {
            (Some(above), Some(below)) => Some(0.5 * (above + below)),
            (above, below) => above.or(below),
        })
    };
    let columns: Vec<Option<DVector<f64>>> = match objective.estimate_cost_ns()
        > PARALLEL_THRESHOLD_NS
    {
        true => (0..point.len())
            .into_par_iter()
            .map(compute_column)
            .collect::<Result<_, EvaluationError>>()?,
        false => (0..point.len()).map(compute_column).collect::<Result<_, EvaluationError>>()?,
    };
    // A variable on its bound has no column, and its derivatives are not used.
    let get_entry = |i: usize, j: usize| {
        columns[i].as_ref().zip(columns[j].as_ref()).map_or(0.0, |(a, b)| 0.5 * (a[j] + b[i]))
    };
    Ok(DMatrix::from_fn(point.len(), point.len(), get_entry))
}

/// `hessian` without the eigenvalues of its unit-diagonal form that are below `threshold` in
/// magnitude. `None` if there is none.
fn remove_small_eigenvalues(hessian: &DMatrix<f64>, threshold: f64) -> Option<DMatrix<f64>> {
    let (count, scales) = (hessian.nrows(), hessian.diagonal().map(|entry| entry.abs().sqrt()));
    let scale_entry = |i: usize, j: usize| match scales[i] * scales[j] {
        0.0 => f64::from(i == j),
        product => hessian[(i, j)] / product,
    };
    let scaled = Some(DMatrix::from_fn(count, count, scale_entry))
        .filter(|it| it.iter().all(|entry| entry.is_finite()))?;
    let mut eigen = scaled.symmetric_eigen();
    (eigen.eigenvalues.amin() < threshold).then(|| {
        eigen
            .eigenvalues
            .apply(|value| *value = if value.abs() < threshold { 0.0 } else { *value });
        eigen.recompose().component_mul(&(&scales * scales.transpose()))
    })
}
