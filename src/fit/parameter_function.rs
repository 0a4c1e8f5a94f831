//! Functions of the parameters: reports, and the equations of a hypothesis.

use std::sync::{Arc, OnceLock};

use nalgebra::{DMatrix, DVector};

use super::averages::Averages;
use super::level_set::split_at_pole;
use super::row_function::Jet;
use crate::design::frame_rows::Combination;
use crate::design::parameter_layout::ParameterLayout;
use crate::expr::{Expr, Interval, Leaf, Op, ParameterIndex, Unary, upper_triangle_indices};
use crate::linalg::{LowRankMatrix, SymmetricMatrix, merge_borders};
use crate::optimize::FunctionEvaluation;
use crate::quadrature::ScalarFunction;

/// An integral is accurate to ten digits, not sixteen.
const INTRINSIC_ERROR_FACTOR: f64 = 1e4;

/// A function of the original parameters, which can also be differentiated in the optimiser's
/// basis.
#[derive(Clone)]
pub struct ParameterFunction {
    /// The parameters that it depends on.
    pub parameters: Vec<ParameterIndex>,

    layout: Arc<ParameterLayout>,
    programs: Arc<FunctionPrograms>,
}

struct FunctionPrograms {
    /// The formula as it was given, and after stabilisation.
    formula: Expr,
    stabilized: Expr,
    fraction: OnceLock<Option<[ParameterFunction; 2]>>,
    averages: Averages,
    relative_error: f64,
    /// The arguments in `stabilized`: parameters and averages.
    variables: Vec<Combination>,
    /// The value, and the gradient in `variables`.
    gradient: ScalarFunction,
    /// Also the Hessian and the absolute sum of the terms. Only a restriction needs these, and they
    /// are expensive if the formula has an integral.
    hessian: OnceLock<ScalarFunction>,
}

impl ParameterFunction {
    pub fn from_parameter(
        index: ParameterIndex,
        layout: &Arc<ParameterLayout>,
    ) -> ParameterFunction {
        ParameterFunction::new(
            &Expr::leaf(Leaf::Estimate(index), Interval::ANY),
            Averages::default(),
            layout,
        )
    }

    /// In `formula`, `Estimate(i)` is entry i of the parameter vector followed by `averages`.
    pub(super) fn new(
        formula: &Expr,
        averages: Averages,
        layout: &Arc<ParameterLayout>,
    ) -> ParameterFunction {
        let (source, formula) = (formula.clone(), formula.stabilize());
        let leaves = formula.collect_leaves();
        let to_variable = |leaf: &Leaf| {
            if let Leaf::Estimate(index) = leaf { Some(vec![(index.0, 1.0)]) } else { None }
        };
        let variables: Vec<Combination> = leaves.iter().filter_map(to_variable).collect();
        let averaged = averages.functions.iter().flatten().flat_map(|function| &function.variables);
        let mut parameters: Vec<_> =
            variables.iter().chain(averaged).flatten().map(|term| ParameterIndex(term.0)).collect();
        parameters.retain(|index| index.0 < layout.len());
        parameters.sort_unstable();
        parameters.dedup();
        let gradient = ScalarFunction::new(
            &[vec![formula.clone()], formula.compute_gradient(&leaves)].concat(),
        );
        let formulas = averages.functions.iter().flatten().map(|function| &function.formula);
        let has_intrinsic = formulas
            .chain([&formula])
            .flat_map(Expr::collect_nodes)
            .any(|node| node.op().is_intrinsic());
        let relative_error =
            f64::EPSILON * if has_intrinsic { INTRINSIC_ERROR_FACTOR } else { 1.0 };
        let programs = FunctionPrograms {
            formula: source,
            stabilized: formula,
            fraction: OnceLock::new(),
            averages,
            relative_error,
            variables,
            gradient,
            hessian: OnceLock::new(),
        };
        ParameterFunction { parameters, layout: layout.clone(), programs: Arc::new(programs) }
    }

    pub fn formula(&self) -> &Expr {
        &self.programs.formula
    }

    /// Another function of the same parameters and averages.
    pub fn with_formula(&self, formula: &Expr) -> ParameterFunction {
        ParameterFunction::new(formula, self.programs.averages.clone(), &self.layout)
    }

    /// The numerator and denominator, if the function has a pole.
    pub fn get_fraction(&self) -> Option<&[ParameterFunction; 2]> {
        let split = || Some(split_at_pole(self.formula())?.map(|part| self.with_formula(&part)));
        self.programs.fraction.get_or_init(split).as_ref()
    }

    /// Whether an evaluation needs an integral or a pass over the rows.
    pub fn is_expensive(&self) -> bool {
        let is_integral = |node: &&Expr| matches!(node.op(), Op::Integral(_));
        self.depends_on_rows() || self.formula().collect_nodes().iter().any(is_integral)
    }

    pub fn depends_on_rows(&self) -> bool {
        !self.programs.averages.functions.is_empty()
    }

    /// The value, and the derivative in each of `parameters`, at a point in the original basis.
    pub fn evaluate(&self, values: &[f64]) -> (f64, Vec<f64>) {
        let FunctionPrograms { averages, variables, gradient, .. } = &*self.programs;
        let arguments = averages.evaluate(values, None);
        let outputs = gradient.evaluate(&arguments.values);
        let gradient = DVector::from_column_slice(&outputs[1..=variables.len()]);
        let jet = arguments.apply_chain_rule(
            variables,
            Jet { value: outputs[0], magnitude: 0.0, gradient, hessian: None },
        );
        (jet.value, self.parameters.iter().map(|index| jet.gradient[index.0]).collect())
    }

    /// The same, with a derivative for every entry of the parameter vector.
    pub fn evaluate_dense(&self, values: &[f64]) -> (f64, Vec<f64>) {
        let ((value, derivatives), mut gradient) = (self.evaluate(values), vec![0.0; values.len()]);
        self.parameters.iter().zip(derivatives).for_each(|(&index, entry)| gradient[index] = entry);
        (value, gradient)
    }

    /// The value minus `target`, with its derivatives, at a point in the optimiser's basis.
    pub fn evaluate_with_hessian(&self, point: &[f64], target: f64) -> FunctionEvaluation {
        let (programs, layout) = (&*self.programs, &self.layout);
        let support = merge_borders(
            &Vec::from_iter(self.parameters.iter().map(|index| index.0)),
            &layout.list_scaled_coefficients(),
        );
        let arguments =
            programs.averages.evaluate(&layout.to_original_basis(point), Some(&support));
        let (outputs, count) =
            (programs.get_hessian_program().evaluate(&arguments.values), programs.variables.len());
        let mut hessian = DMatrix::zeros(count, count);
        for ((i, j), &entry) in upper_triangle_indices(count).zip(&outputs[1 + count..]) {
            (hessian[(i, j)], hessian[(j, i)]) = (entry, entry);
        }
        let (value, magnitude) = (outputs[0], outputs[outputs.len() - 1]);
        let gradient = DVector::from_column_slice(&outputs[1..=count]);
        let jet = arguments.apply_chain_rule(
            &programs.variables,
            Jet { value, magnitude, gradient, hessian: Some(hessian) },
        );
        // A zero for an undefined second derivative only slows convergence; a NaN would stop it.
        let mut hessian =
            jet.hessian.unwrap_or_default().map(|entry| if entry.is_nan() { 0.0 } else { entry });
        if hessian.iter().any(|entry| *entry != 0.0) {
            let map = |entries: &[f64]| {
                let mut gradient = vec![0.0; point.len()];
                support.iter().zip(entries).for_each(|(&index, entry)| gradient[index] = *entry);
                let gradient = layout.gradient_to_standardized_basis(&gradient);
                support.iter().map(|&index| gradient[index]).collect()
            };
            hessian = LowRankMatrix::from(hessian).transform(map, |diagonal| diagonal).to_dense();
        }
        let hessian =
            SymmetricMatrix::from_submatrix(point.len(), &support, |a, b| hessian[(a, b)]);
        FunctionEvaluation {
            value: value - target,
            roundoff_error: programs.relative_error * jet.magnitude,
            gradient: DVector::from_vec(
                layout.gradient_to_standardized_basis(jet.gradient.as_slice()),
            ),
            hessian,
        }
    }
}

impl FunctionPrograms {
    fn get_hessian_program(&self) -> &ScalarFunction {
        self.hessian.get_or_init(|| {
            let terms = self.stabilized.collect_terms().into_iter();
            let absolute_sum = terms.map(|(term, weight)| (weight * term).apply(Unary::Abs)).sum();
            let derivatives =
                self.stabilized.compute_derivatives(&self.stabilized.collect_leaves());
            ScalarFunction::new(&[derivatives.into_vec(), vec![absolute_sum]].concat())
        })
    }
}
