//! Evaluates the terms of the log-likelihood that count once for the sample.

use crate::design::dataset::Dataset;
use crate::expr::{Expr, Leaf, ParameterIndex, upper_triangle_indices};
use crate::kernel::{Outputs, Program, ScalarValues};
use crate::model::CheckedModel;
use crate::optimize::{DerivativeOrder, FunctionEvaluation};
use crate::quadrature::compile_program;

pub struct CompiledSampleTerms {
    /// The parameters and coefficients that the terms use. `Estimate(i)` is the i-th in `program`.
    leaves: Vec<Leaf>,
    /// Outputs the expected count, and then the sum of the terms with its gradient and Hessian.
    program: Program,
}

impl CompiledSampleTerms {
    /// `None` if the model has no such term.
    pub fn new(model: &CheckedModel) -> Option<CompiledSampleTerms> {
        let terms = Some(&model.sample_terms).filter(|terms| !terms.is_empty())?;
        let sum = terms.build_sum().stabilize();
        let mut leaves = sum.collect_leaves();
        leaves.retain(|leaf| leaf.depends_on_parameters());
        let count = terms.expected_count.clone().unwrap_or_else(|| f64::NAN.into());
        let to_estimate = |leaf| {
            leaves
                .iter()
                .position(|other| *other == leaf)
                .map(|i| Leaf::Estimate(ParameterIndex(i)))
        };
        let outputs = [vec![count], sum.compute_derivatives(&leaves).into_vec()].concat();
        let values: Vec<Expr> =
            outputs.iter().map(|output| output.rename_leaves(to_estimate)).collect();
        Some(CompiledSampleTerms {
            program: compile_program(Outputs { values: &values, ..Outputs::default() }),
            leaves,
        })
    }

    /// The outputs of `program` at `point`, and the index there of each of `leaves`.
    fn evaluate_outputs(
        &self,
        model: &CheckedModel,
        data: &Dataset,
        point: &[f64],
    ) -> (Vec<f64>, Vec<usize>) {
        let indices: Vec<usize> = self
            .leaves
            .iter()
            .filter_map(|&leaf| data.layout.find_scalar_index(model, leaf))
            .collect();
        let (original, mut prepared) =
            (data.layout.to_original_basis(point), ScalarValues::default());
        let values: Vec<f64> = indices.iter().map(|&index| original[index]).collect();
        self.program.evaluate_scalars(&values, &[data.source_weight], &mut prepared);
        (self.program.get_values(&prepared).collect(), indices)
    }

    /// The mean sample size of an extended likelihood, and otherwise NaN.
    pub fn compute_expected_count(
        &self,
        model: &CheckedModel,
        data: &Dataset,
        point: &[f64],
    ) -> f64 {
        self.evaluate_outputs(model, data, point).0[0]
    }

    /// Adds `factor` times the terms. A part of a sample gets its share of them, so that it estimates
    /// the same maximum.
    pub fn add_to(
        &self,
        model: &CheckedModel,
        data: &Dataset,
        point: &[f64],
        (order, factor): (DerivativeOrder, f64),
        output: &mut FunctionEvaluation,
    ) {
        let (outputs, indices) = self.evaluate_outputs(model, data, point);
        let share = factor * data.total_weight / data.source_weight;
        output.value += if outputs[1].is_nan() { f64::NEG_INFINITY } else { share * outputs[1] };
        if order == DerivativeOrder::Value || !outputs[1].is_finite() {
            return;
        }
        // The Poisson term cancels terms of this magnitude.
        output.roundoff_error += f64::EPSILON
            * (share.abs() * outputs[1].abs() + data.total_weight * data.source_weight.ln().abs());
        let list_derivatives = |&index: &usize| {
            let mut unit = vec![0.0; point.len()];
            unit[index] = 1.0;
            let derivatives =
                data.layout.gradient_to_standardized_basis(&unit).into_iter().enumerate();
            derivatives.filter(|entry| entry.1 != 0.0).collect::<Vec<_>>()
        };
        let jacobian: Vec<_> = indices.iter().map(list_derivatives).collect();
        let (gradient, second_derivatives) = outputs[2..].split_at(indices.len());
        for (row, derivative) in jacobian.iter().zip(gradient) {
            row.iter().for_each(|&(a, entry)| output.gradient[a] += share * derivative * entry);
        }
        if order != DerivativeOrder::Hessian {
            return;
        }
        let hessian = output.hessian.as_dense_mut();
        for ((i, j), derivative) in upper_triangle_indices(indices.len()).zip(second_derivatives) {
            for (&(a, left), &(b, right)) in
                jacobian[i].iter().flat_map(|a| jacobian[j].iter().map(move |b| (a, b)))
            {
                let entry = share * derivative * left * right;
                hessian[(a, b)] += entry;
                hessian[(b, a)] += if i == j { 0.0 } else { entry };
            }
        }
    }
}
