//! The log-likelihood of a sequential model, bound to a dataset.
//!
//! Its units are the rows, each with its term given the earlier ones. But a subsample is the start
//! of a series or whole series, and a reweighting repeats whole series.

use std::sync::{Arc, LazyLock, OnceLock};

use nalgebra::DMatrix;

use super::inputs::SeriesInputs;
use super::laplace::Laplace;
use super::laplace_programs::{LaplaceModel, LaplacePrograms};
use super::programs::{CompiledSeries, Method, SeriesPrograms};
use super::translation::Translator;
use crate::design::dataset::Dataset;
use crate::design::series::SeriesIndex;

use crate::expr::{Expr, Leaf, ParameterId, upper_triangle_indices};
use crate::likelihood::constraints::BoundConstraints;
use crate::likelihood::integration::{ConditionalMoments, Integration, IntegrationMethod};
use crate::likelihood::interface::{InformationKind, Likelihood, UnitScores};
use crate::linalg::SymmetricMatrix;
use crate::model::CheckedModel;
use crate::optimize::{
    Breakpoints, ConstraintId, ConstraintKind, Constraints, DerivativeOrder, EvaluationError,
    FunctionEvaluation, Objective,
};
use crate::recursion::Pipeline;

/// A recursion carries a second derivative for each pair of parameters, and compiling more takes
/// longer than a fit should.
pub const MAX_SEQUENTIAL_PARAMETERS: usize = 150;

/// The approximate time of the Laplace approximation for one value of one row's window.
const LAPLACE_VALUE_NS: f64 = 80.0;

/// Stands for the index of a selection of rows, on which an evaluation fails.
static NO_SERIES: LazyLock<SeriesIndex> =
    LazyLock::new(|| SeriesIndex { offsets: vec![0], ..SeriesIndex::default() });

pub struct SequentialLikelihood<'a> {
    pub(super) model: &'a CheckedModel,
    /// Evaluates the constraints that use no recursion.
    constraints: BoundConstraints<'a>,
    pub(super) series: &'a CompiledSeries,
    pub(super) data: &'a Dataset<'a>,
    pub(super) inputs: SeriesInputs<'a>,
    programs: Arc<SeriesPrograms>,
    /// The latent values from which the Laplace approximation searches.
    first_mode: OnceLock<Vec<f64>>,
}

impl<'a> SequentialLikelihood<'a> {
    pub(in crate::likelihood) fn new(
        series: &'a CompiledSeries,
        constraints: BoundConstraints<'a>,
    ) -> Self {
        let (model, data) = (constraints.model, constraints.data);
        let inputs = SeriesInputs::new(data, data.series.as_deref().unwrap_or(&NO_SERIES));
        SequentialLikelihood {
            model,
            constraints,
            series,
            data,
            programs: series.get_programs(&inputs.layout),
            first_mode: OnceLock::new(),
            inputs,
        }
    }

    pub(super) fn evaluate_rows(&self, pipeline: &Pipeline, point: &[f64]) -> Vec<Vec<f64>> {
        self.inputs.with_columns(&[], |data| pipeline.evaluate_rows(data, point))
    }

    fn get_laplace_programs(&self, model: &LaplaceModel) -> &LaplacePrograms {
        self.programs.laplace.get_or_init(|| LaplacePrograms::new(model, &self.inputs.layout))
    }

    pub(super) fn bind_laplace(&self, model: &LaplaceModel) -> Laplace<'_> {
        Laplace::new(model, self.get_laplace_programs(model), &self.inputs, &self.first_mode)
    }

    fn get_pipeline(&self, with_hessian: bool) -> &Pipeline {
        let cell = if with_hessian { &self.programs.hessian } else { &self.programs.value };
        cell.get_or_init(|| {
            let mut translator = self.series.create_translator(&self.inputs.layout);
            let value = translator.translate_log_likelihood();
            let sums = if with_hessian {
                self.append_derivatives(&mut translator, value)
            } else {
                vec![value]
            };
            translator.compile(&sums, &[])
        })
    }

    fn append_derivatives(&self, translator: &mut Translator, value: Expr) -> Vec<Expr> {
        let (jet, size) = (
            translator.differentiate(std::slice::from_ref(&value), true).remove(0),
            self.data.layout.len(),
        );
        [vec![value], jet.to_dense_gradient(size), jet.to_dense_hessian(size)].concat()
    }

    /// The value, its derivatives if they are asked for, and the absolute sum of the value's terms.
    fn compute_sums(&self, point: &[f64], with_hessian: bool) -> Option<Vec<f64>> {
        let constraints = self.model.row.constraints.iter().enumerate();
        let mut groups = constraints.filter(|(_, it)| !it.slack.depends_on_row());
        if groups.any(|(group, _)| self.evaluate_constraints(group, point)[0] < 0.0) {
            return None;
        }
        let Method::Laplace(model) = &self.series.method else {
            return Some(self.inputs.with_columns(&[], |data| {
                self.get_pipeline(with_hessian).compute_sums(data, point)
            }));
        };
        let laplace = self.bind_laplace(model);
        let mode = laplace.find_mode(point)?;
        let derivatives =
            if with_hessian { laplace.differentiate(point, &mode) } else { Vec::new() };
        Some([vec![mode.log_likelihood], derivatives, vec![mode.magnitude]].concat())
    }

    /// For each parameter, each row's weighted score.
    fn compute_score_columns(&self, point: &[f64]) -> Vec<Vec<f64>> {
        if let Method::Laplace(model) = &self.series.method {
            let (laplace, undefined) = (self.bind_laplace(model), || {
                vec![vec![f64::NAN; self.data.row_count]; point.len()]
            });
            return laplace
                .find_mode(point)
                .map_or_else(undefined, |mode| laplace.compute_scores(point, &mode));
        }
        let mut translator = self.series.create_translator(&self.inputs.layout);
        let value = translator.translate_log_likelihood();
        let scores = translator.differentiate(&[value], false)[0].to_dense_gradient(point.len());
        self.evaluate_rows(&translator.compile(&[], &scores), point)
    }

    fn get_constraint_formula(&self, group: usize) -> &Expr {
        let row = &self.model.row;
        row.constraints
            .get(group)
            .map_or_else(|| &row.kinks[group - row.constraints.len()], |it| &it.slack)
    }

    fn evaluate_constraint_rows(
        &self,
        group: usize,
        point: &[f64],
        with_hessian: bool,
    ) -> Vec<Vec<f64>> {
        let pipeline =
            self.programs.constraints[group][usize::from(with_hessian)].get_or_init(|| {
                let mut translator = self.series.create_translator(&self.inputs.layout);
                let value = translator.translate(self.get_constraint_formula(group));
                let outputs = if with_hessian {
                    self.append_derivatives(&mut translator, value)
                } else {
                    vec![value]
                };
                translator.compile(&[], &outputs)
            });
        self.evaluate_rows(pipeline, point)
    }

    fn has_recursive_constraint(&self, group: usize) -> bool {
        self.get_constraint_formula(group)
            .collect_leaves()
            .iter()
            .any(|leaf| matches!(leaf, Leaf::Recursive(_)))
    }
}

/// Writes the value, the gradient and the upper triangle of the Hessian that `values` has in turn.
fn write_derivatives(
    mut values: impl Iterator<Item = f64>,
    size: usize,
    output: &mut FunctionEvaluation,
) {
    output.value = values.next().unwrap_or(f64::NAN);
    output.gradient.iter_mut().zip(&mut values).for_each(|(entry, value)| *entry = value);
    let mut hessian = DMatrix::zeros(size, size);
    upper_triangle_indices(size)
        .zip(values)
        .for_each(|((i, j), value)| (hessian[(i, j)], hessian[(j, i)]) = (value, value));
    output.hessian = hessian.into();
}

impl Objective for SequentialLikelihood<'_> {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        if self.data.series.is_none() {
            return Err(EvaluationError {
                reason: "a recursion cannot run on rows that were selected from their series"
                    .into(),
            });
        }
        let with_hessian = order > DerivativeOrder::Value;
        // An explosive recursion overflows, and the optimiser then shortens its step.
        let sums = self.compute_sums(point, with_hessian).filter(|sums| !sums[0].is_nan());
        match sums {
            Some(sums) if with_hessian => {
                let magnitude = sums[sums.len() - 1] + self.data.total_weight;
                output.roundoff_error =
                    if magnitude.is_finite() { f64::EPSILON * magnitude } else { 0.0 };
                write_derivatives(sums.into_iter(), point.len(), output);
            }
            Some(sums) => output.value = sums[0],
            None => {
                *output = FunctionEvaluation {
                    value: f64::NEG_INFINITY,
                    ..FunctionEvaluation::zero(output.gradient.len())
                }
            }
        }
        Ok(())
    }

    fn exact_order(&self) -> DerivativeOrder {
        DerivativeOrder::Hessian
    }

    fn sample_size(&self) -> f64 {
        self.data.total_weight
    }

    fn estimate_cost_ns(&self) -> f64 {
        let row_cost_ns = match &self.series.method {
            Method::Laplace(model) => LAPLACE_VALUE_NS * model.window.len() as f64,
            _ => self.get_pipeline(true).row_cost_ns(),
        };
        3000.0 + row_cost_ns * self.data.row_count as f64
    }

    fn constraints(&self) -> &dyn Constraints {
        self
    }
}

impl Constraints for SequentialLikelihood<'_> {
    fn constraint_kinds(&self) -> &[ConstraintKind] {
        self.constraints.constraint_kinds()
    }

    fn evaluate_constraints(&self, group: usize, point: &[f64]) -> Vec<f64> {
        if !self.has_recursive_constraint(group) {
            return self.constraints.evaluate_constraints(group, point);
        }
        let mut values = self.evaluate_constraint_rows(group, point, false).swap_remove(0);
        let is_inequality = self.constraint_kinds()[group] == ConstraintKind::Inequality;
        for (row, value) in values.iter_mut().enumerate() {
            if value.is_nan() || is_inequality && !self.inputs.index.is_observed(row) {
                *value = f64::INFINITY;
            }
        }
        values
    }

    fn differentiate_constraint(&self, id: ConstraintId, point: &[f64]) -> FunctionEvaluation {
        if !self.has_recursive_constraint(id.group) {
            return self.constraints.differentiate_constraint(id, point);
        }
        let (columns, mut output) = (
            self.evaluate_constraint_rows(id.group, point, true),
            FunctionEvaluation::zero(point.len()),
        );
        write_derivatives(columns.iter().map(|column| column[id.row]), point.len(), &mut output);
        // The value must round as in `evaluate_constraints`. Its terms are about those of its linearisation.
        output.value = self.evaluate_constraints(id.group, point)[id.row];
        output.roundoff_error = f64::EPSILON
            * output.gradient.iter().zip(point).map(|(a, b)| (a * b).abs()).sum::<f64>();
        output
    }

    fn find_breakpoints(&self, group: usize) -> Option<Breakpoints> {
        let model = self.model;
        let mut found = self.constraints.find_breakpoints(group)?;
        let parameter =
            self.data.layout.ranges.iter().position(|range| range.start == found.variable)?;
        let formulas = [model.list_recursion_formulas(), model.latents.list_formulas()].concat();
        found.is_piecewise_constant &= formulas
            .iter()
            .all(|it| it.differentiate(Leaf::Param(ParameterId(parameter))).is_constant(0.0));
        Some(found)
    }
}

impl Likelihood for SequentialLikelihood<'_> {
    fn unit_count(&self) -> usize {
        self.data.row_count
    }

    fn unit_weights(&self) -> Option<&[f64]> {
        self.data.weights.as_deref()
    }

    fn subsample(&self, unit_count: usize) -> Dataset<'_> {
        self.data.select_series(&self.inputs.index.choose_subsample(unit_count))
    }

    /// A series is repeated as often as the weight of its first observed row is multiplied.
    fn reweight(&self, unit_weights: &[f64]) -> Dataset<'_> {
        let (index, mut repeated) = (self.inputs.index, Vec::new());
        for (series, mut rows) in index.iter_series().enumerate() {
            let count = rows
                .find(|&row| index.is_observed(row))
                .map_or(0.0, |row| unit_weights[row] / self.data.get_weight(row));
            repeated.extend(std::iter::repeat_n((series, usize::MAX), count.round() as usize));
        }
        self.data.select_series(&repeated)
    }

    fn compute_scores(&self, point: &[f64]) -> UnitScores<'_> {
        let columns = self.compute_score_columns(point);
        Box::new(move |row, sums| {
            sums.iter_mut().zip(&columns).for_each(|(sum, column)| *sum += column[row])
        })
    }

    fn has_expected_information(&self) -> bool {
        false
    }

    /// The outer product of the conditional scores, or the observed information where there are none.
    fn compute_information(&self, kind: InformationKind, point: &[f64]) -> SymmetricMatrix {
        if kind == InformationKind::Expected || !self.series.is_predictive() {
            let mut output = FunctionEvaluation::zero(point.len());
            self.evaluate(point, DerivativeOrder::Hessian, &mut output).ok();
            return -output.hessian;
        }
        let scores = self.compute_score_columns(point);
        let weighted_rows = || {
            (0..self.data.row_count)
                .map(|row| (row, self.data.get_weight(row)))
                .filter(|it| it.1 > 0.0)
        };
        let compute_entry = |i: usize, j: usize| {
            weighted_rows().map(|(row, weight)| scores[i][row] * scores[j][row] / weight).sum()
        };
        DMatrix::from_fn(point.len(), point.len(), compute_entry).into()
    }

    fn passes_over_units(&self) -> bool {
        true
    }

    fn uses_centered_statistics(&self) -> bool {
        false
    }

    fn describe_integration(&self) -> Option<Integration> {
        let method = match &self.series.method {
            Method::Recursion(_) => return None,
            Method::Laplace(model) if !self.get_laplace_programs(model).is_exact() => {
                IntegrationMethod::Laplace
            }
            _ => IntegrationMethod::Exact,
        };
        Some(Integration { method, nodes: None, is_restricted: false, groupings: Vec::new() })
    }

    fn compute_conditional_moments(
        &self,
        point: &[f64],
        formulas: &[Expr],
    ) -> Vec<ConditionalMoments> {
        self.smooth_formulas(point, formulas)
    }
}
