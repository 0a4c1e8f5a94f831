//! The averages over rows on which a function of the parameters depends, and the chain rule
//! through them.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::row_function::{Jet, RowFunction};
use crate::design::frame_rows::{Combination, SharedColumn};

/// Averages by their index. An average may depend on earlier ones. As an argument, average k
/// follows the parameter vector at offset k.
#[derive(Clone, Default)]
pub struct Averages {
    /// `None` for an average that is not needed.
    pub functions: Vec<Option<Arc<RowFunction>>>,
    pub weights: Option<SharedColumn>,
}

/// The arguments at one point, with the derivatives of the averages among them.
pub struct Arguments {
    pub values: Vec<f64>,
    parameter_count: usize,
    /// The ascending indices of the parameters that a Hessian covers.
    support: Vec<usize>,
    averages: Vec<Option<Jet>>,
}

impl Averages {
    /// With a `support`, which must include every parameter that is used, there are Hessians in those.
    pub fn evaluate(&self, parameters: &[f64], support: Option<&[usize]>) -> Arguments {
        let (with_hessian, support) = (support.is_some(), support.unwrap_or_default().to_vec());
        let (values, parameter_count) = (parameters.to_vec(), parameters.len());
        let mut arguments = Arguments { values, parameter_count, support, averages: Vec::new() };
        for function in &self.functions {
            let jet = function.as_ref().map(|function| {
                let weights = self.weights.as_ref().map(|weights| &weights[..]);
                let mean = function.compute_mean(&arguments.values, weights, with_hessian);
                arguments.apply_chain_rule(&function.variables, mean)
            });
            arguments.values.push(jet.as_ref().map_or(f64::NAN, |jet| jet.value));
            arguments.averages.push(jet);
        }
        arguments
    }
}

impl Arguments {
    /// Converts derivatives in `variables`, which are combinations of the arguments, to derivatives
    /// in the parameters.
    pub fn apply_chain_rule(&self, variables: &[Combination], local: Jet) -> Jet {
        let (count, mut magnitude) = (self.parameter_count, local.magnitude);
        let mut hessian =
            local.hessian.as_ref().map(|_| DMatrix::zeros(self.support.len(), self.support.len()));
        let locate = |index: usize| self.support.partition_point(|other| *other < index);
        let mut jacobian: Vec<Combination> = vec![Vec::new(); variables.len()];
        for ((variable, row), derivative) in
            variables.iter().zip(&mut jacobian).zip(&local.gradient)
        {
            for &(index, weight) in variable {
                let Some(average) =
                    index.checked_sub(count).and_then(|k| self.averages[k].as_ref())
                else {
                    row.push((index, weight));
                    continue;
                };
                let entries = average.gradient.iter().map(|entry| weight * entry).enumerate();
                row.extend(entries.filter(|&(_, entry)| entry != 0.0));
                magnitude += (derivative * weight).abs() * average.magnitude;
                if let Some((hessian, inner)) = hessian.as_mut().zip(average.hessian.as_ref()) {
                    *hessian += inner * (derivative * weight);
                }
            }
        }
        let mut gradient = DVector::zeros(count);
        for (a, row) in jacobian.iter().enumerate() {
            for &(i, left) in row {
                gradient[i] += left * local.gradient[a];
                let Some((hessian, outer)) = hessian.as_mut().zip(local.hessian.as_ref()) else {
                    continue;
                };
                for (b, other) in jacobian.iter().enumerate() {
                    other.iter().for_each(|&(j, right)| {
                        hessian[(locate(j), locate(i))] += left * outer[(b, a)] * right
                    });
                }
            }
        }
        Jet { value: local.value, magnitude, gradient, hessian }
    }
}
