//! The marginal log-likelihood: a sum over chunks of independent units.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::hierarchy::{Hierarchy, sort_by_counting};

use super::layout::{Chunk, Layout};
use super::method::{SummationScheme, choose_method};
use super::mode::ModeState;
use super::programs::{CompiledJoint, JointPrograms};
use super::resampling::select_units;
use super::validation::validate_groupings;
use super::warm_start::{ModeObjective, WarmStarted};
use super::workspace::{ChunkSums, Request, Workspace};
use crate::design::dataset::{Dataset, draw_stratified_indices};
use crate::design::frame::gather_rows;
use crate::error::DesignError;
use crate::expr::Expr;
use crate::kernel::check_cancellation;
use crate::likelihood::constraints::BoundConstraints;
use crate::likelihood::cross_product::DerivativeSums;
use crate::likelihood::integration::{
    ConditionalMoments, Integration, IntegrationMethod, RuleSelection,
};
use crate::likelihood::interface::{InformationKind, Likelihood, UnitScores};
use crate::likelihood::sample_terms::CompiledSampleTerms;
use crate::linalg::SymmetricMatrix;
use crate::model::{CheckedModel, MAX_PARAMETERS};
use crate::optimize::{
    Constraints, DerivativeOrder, EvaluationError, FunctionEvaluation, Objective,
};

/// The factor and the inverse of a larger dense block need over 2 GB, and minutes for each step.
const MAX_DENSE_DIMENSION: usize = 8000;
/// The most rows that weights may stand for, where each needs its own latent variable.
const MAX_EXPANDED_ROWS: f64 = 1e7;
/// The chunks are summed in at most this many groups, whatever the number of threads.
const MAX_TASK_COUNT: usize = 64;
/// Below this amount of work, waking a thread costs more than it saves.
const PARALLEL_THRESHOLD_NS: f64 = 200_000.0;

pub struct MarginalLikelihood<'a> {
    model: &'a CheckedModel,
    joint: &'a CompiledJoint,
    sample_terms: Option<&'a CompiledSampleTerms>,
    programs: &'a JointPrograms,
    source_row_count: usize,
    /// The rows in the order of `chunks`.
    data: Dataset<'a>,
    /// For each of those, its index in the bound dataset and its unit.
    source_rows: Vec<usize>,
    row_units: Vec<u32>,
    unit_count: usize,
    level_counts: Vec<usize>,
    is_nested: Vec<Vec<bool>>,
    chunks: Vec<Chunk>,
    /// The time to factor the Hessians of all chunks.
    factorization_ns: f64,
    /// `Err` is why the likelihood cannot be computed, and completes "the model".
    method: Result<(IntegrationMethod, Option<SummationScheme>), String>,
    rules: RuleSelection,
    constraints: BoundConstraints<'a>,
}

impl<'a> MarginalLikelihood<'a> {
    /// The model and the rows are those that `constraints` is bound to.
    pub fn new(
        joint: &'a CompiledJoint,
        sample_terms: Option<&'a CompiledSampleTerms>,
        constraints: BoundConstraints<'a>,
    ) -> MarginalLikelihood<'a> {
        let BoundConstraints { model, data: source, .. } = constraints;
        // A row of weight 3 is three rows, each with its own draw of a variable that has no grouping.
        let weights =
            source.weights.as_ref().filter(|_| source.groupings.iter().any(Option::is_none));
        let is_expandable = weights.is_none_or(|it| {
            source.total_weight <= MAX_EXPANDED_ROWS
                && it.iter().all(|weight| weight.fract() == 0.0)
        });
        let copies = weights.filter(|_| is_expandable).map(|_| source.list_weighted_rows());
        let mut variable_counts = vec![0; source.groupings.len()];
        joint.density.variables.iter().for_each(|variable| variable_counts[variable.grouping] += 1);
        let hierarchy = Hierarchy::new(&source.select_rows(copies.as_deref()), &variable_counts);
        let dense_counts = hierarchy.count_dense_variables(&variable_counts);
        let method = match dense_counts.iter().copied().max().unwrap_or(0) {
            _ if model.has_sampling_weights() => Err("has random effects, which cannot be combined with `sampling weights`".to_owned()),
            _ if source.layout.len() > MAX_PARAMETERS => Err(format!("has random effects and more than {MAX_PARAMETERS} parameters, which is the limit")),
            _ if !is_expandable => Err("draws a random variable for each row, so its weights must be integers that sum to at most 10,000,000".to_owned()),
            ..=MAX_DENSE_DIMENSION => choose_method(&joint.density, &hierarchy, source.integration.is_laplace).map_err(str::to_owned),
            size => Err(format!("has {size} crossed random effects besides those of its largest grouping, and at most {MAX_DENSE_DIMENSION} can be factored")),
        };
        let Layout { source_rows, chunks } = Layout::new(&joint.density, &hierarchy, &dense_counts);
        let row_units = gather_rows(&hierarchy.row_units, &source_rows);
        let source_rows =
            copies.as_ref().map_or(source_rows.clone(), |copies| gather_rows(copies, &source_rows));
        let data = source.select_rows(Some(&source_rows));
        let data = if copies.is_some() { data.with_weights(None) } else { data };
        let scheme = method.as_ref().ok().and_then(|method| method.1.as_ref());
        MarginalLikelihood {
            model,
            joint,
            sample_terms,
            programs: joint.get_programs(model, data.weights.is_some()),
            source_row_count: source.row_count,
            data,
            source_rows,
            row_units,
            unit_count: hierarchy.unit_count,
            level_counts: hierarchy.level_counts,
            is_nested: hierarchy.is_nested,
            factorization_ns: 0.05
                * chunks.iter().map(|chunk| chunk.pattern.count_operations()).sum::<f64>(),
            chunks,
            rules: RuleSelection::new(scheme.map_or(0, SummationScheme::count_rules)),
            method,
            constraints,
        }
    }

    /// `None` where Laplace's formula is used.
    fn get_scheme(&self) -> Option<&SummationScheme> {
        let is_searching =
            self.rules.get_index() == 0 && !self.joint.density.has_discrete_variables();
        self.method.as_ref().ok()?.1.as_ref().filter(|_| !is_searching)
    }

    /// The sums over all chunks, and the modes. `starts` is empty, or has the modes at another point.
    fn sum_chunks(
        &self,
        point: &[f64],
        request: Request,
        starts: &[ModeState],
    ) -> Option<(ChunkSums, Vec<ModeState>)> {
        if self.method.is_err() || self.constraints.compiled.is_violated(&self.data, point) {
            return None;
        }
        let scheme = self
            .get_scheme()
            .map(|it| (it, it.build_rule(it.get_node_count(self.rules.get_index()))));
        let derivative_count = match request {
            Request::Gradient => point.len(),
            Request::Hessian => point.len() * (point.len() + 1),
            _ => 0,
        };
        let task_size = self.chunks.len().div_ceil(MAX_TASK_COUNT);
        let run_task = |(task, chunks): (usize, &[Chunk])| {
            let (mut sums, mut states) = (
                ChunkSums { derivatives: vec![0.0; derivative_count], ..ChunkSums::default() },
                Vec::new(),
            );
            for (index, chunk) in (task * task_size..).zip(chunks) {
                check_cancellation();
                let mut workspace =
                    Workspace::new(&self.joint.density, self.programs, &self.data, chunk, point);
                let mut state = starts.get(index).cloned().unwrap_or_default();
                match &scheme {
                    Some((scheme, rule)) => {
                        workspace.add_quadrature(scheme, rule, &mut state, request, &mut sums)?
                    }
                    None => workspace.add_laplace(&mut state, request, &mut sums)?,
                }
                // A sparse factor costs less to compute again than to keep.
                state.curvature.take_if(|_| chunk.pattern.dense_count() == 0);
                states.push(state);
            }
            Some((sums, states))
        };
        let tasks: Vec<_> = match self.estimate_pass_ns() > PARALLEL_THRESHOLD_NS {
            true => self
                .chunks
                .par_chunks(task_size)
                .enumerate()
                .map(run_task)
                .collect::<Option<_>>()?,
            false => {
                self.chunks.chunks(task_size).enumerate().map(run_task).collect::<Option<_>>()?
            }
        };
        let (sums, states): (Vec<ChunkSums>, Vec<Vec<ModeState>>) = tasks.into_iter().unzip();
        let total =
            sums.into_iter().reduce(ChunkSums::merge).filter(|total| total.value.is_finite())?;
        Some((total, states.into_iter().flatten().collect()))
    }

    /// The time of an evaluation with the exact derivatives.
    fn estimate_pass_ns(&self) -> f64 {
        let (row_ns, factorization_count) = match self.get_scheme() {
            Some(scheme) => (
                (2.0 * self.programs.get_value_program().body.row_cost_ns()
                    + 2.0 * self.data.layout.len() as f64)
                    * scheme.count_passes(self.rules.get_index()),
                4.0,
            ),
            None if self.joint.density.is_quadratic => {
                (4.0 * self.programs.get_newton_program().body.row_cost_ns(), 1.0)
            }
            None => (8.0 * self.programs.get_newton_program().body.row_cost_ns(), 3.0),
        };
        5000.0
            + self.data.row_count as f64 * (row_ns + 2.0 * self.data.estimate_predictor_cost())
            + factorization_count * self.factorization_ns
    }

    fn select_units(&self, units: impl Iterator<Item = usize>) -> Dataset<'_> {
        select_units(&self.data, &self.row_units, self.unit_count, units)
    }
}

impl ModeObjective for MarginalLikelihood<'_> {
    fn evaluate_from(
        &self,
        starts: &[ModeState],
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<Option<Vec<ModeState>>, EvaluationError> {
        if let Err(reason) = &self.method {
            return Err(EvaluationError { reason: format!("the model {reason}") });
        }
        let request = match order {
            DerivativeOrder::Value => Request::Value,
            DerivativeOrder::Gradient => Request::Gradient,
            DerivativeOrder::Hessian => Request::Hessian,
        };

        let Some((mut sums, states)) = self.sum_chunks(point, request, starts) else {
            output.value = f64::NEG_INFINITY;
            return Ok(None);
        };
        if let Some(program) = &self.joint.normalizer_program {
            let terms = self
                .data
                .evaluate_row(program, point, 0)
                .into_iter()
                .zip(&self.joint.density.variables);
            sums.magnitude += terms
                .map(|(term, it)| term * self.level_counts[it.grouping] as f64)
                .filter(|it| it.is_finite())
                .sum::<f64>();
        }
        (output.value, output.roundoff_error) =
            (sums.value, f64::EPSILON * (sums.magnitude + self.data.total_weight));
        let derivatives = DerivativeSums::new(point.len(), &mut sums.derivatives);
        if order > DerivativeOrder::Value {
            output.gradient = DVector::from_column_slice(derivatives.get_gradient());
        }
        if order == DerivativeOrder::Hessian {
            output.hessian = derivatives.to_hessian();
        }
        self.sample_terms.iter().for_each(|terms| {
            terms.add_to(self.model, self.constraints.data, point, (order, 1.0), output)
        });
        Ok(Some(states))
    }
}

impl Objective for MarginalLikelihood<'_> {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        self.evaluate_from(&[], point, order, output).map(drop)
    }

    fn exact_order(&self) -> DerivativeOrder {
        if self.get_scheme().is_some() {
            DerivativeOrder::Hessian
        } else {
            DerivativeOrder::Gradient
        }
    }

    fn sample_size(&self) -> f64 {
        self.data.total_weight
    }

    fn estimate_cost_ns(&self) -> f64 {
        self.estimate_pass_ns()
            * if self.get_scheme().is_some() { 1.0 } else { 1.0 + self.data.layout.len() as f64 }
    }

    fn constraints(&self) -> &dyn Constraints {
        &self.constraints
    }

    fn fork(&self) -> Option<Box<dyn Objective + '_>> {
        Some(Box::new(WarmStarted::new(self)))
    }
}

impl Likelihood for MarginalLikelihood<'_> {
    fn unit_count(&self) -> usize {
        self.unit_count
    }

    fn unit_weights(&self) -> Option<&[f64]> {
        None
    }

    fn subsample(&self, unit_count: usize) -> Dataset<'_> {
        self.select_units(draw_stratified_indices(
            self.unit_count,
            unit_count.min(self.unit_count),
            1,
        ))
    }

    /// The weights must be integers.
    fn reweight(&self, unit_weights: &[f64]) -> Dataset<'_> {
        self.select_units(
            unit_weights
                .iter()
                .enumerate()
                .flat_map(|(unit, &weight)| std::iter::repeat_n(unit, weight as usize)),
        )
    }

    fn compute_scores(&self, point: &[f64]) -> UnitScores<'_> {
        let scores =
            self.sum_chunks(point, Request::RowScores, &[]).map(|(sums, _)| sums.row_columns);
        let (rows_by_unit, starts) = sort_by_counting(&self.row_units, self.unit_count);
        Box::new(move |unit, sums| {
            for row in rows_by_unit[starts[unit]..starts[unit + 1]].iter().map(|&row| row as usize)
            {
                for (parameter, index, derivative) in self.data.compute_row_jacobian(row) {
                    sums[index] +=
                        scores.as_ref().map_or(f64::NAN, |scores| scores[parameter][row])
                            * derivative;
                }
            }
        })
    }

    fn has_expected_information(&self) -> bool {
        false
    }

    fn compute_information(&self, _: InformationKind, point: &[f64]) -> SymmetricMatrix {
        let (add_score, mut sum) =
            (self.compute_scores(point), DMatrix::zeros(point.len(), point.len()));
        for unit in 0..self.unit_count {
            let mut score = DVector::zeros(point.len());
            add_score(unit, score.as_mut_slice());
            sum.ger(1.0, &score, &score, 1.0);
        }
        sum.into()
    }

    fn passes_over_units(&self) -> bool {
        true
    }

    fn uses_centered_statistics(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), DesignError> {
        validate_groupings(self.model, &self.data, &self.level_counts, &self.is_nested)?;
        self.method
            .as_ref()
            .map(drop)
            .map_err(|reason| DesignError::UnsupportedIntegral { reason: reason.clone() })
    }

    fn assign_clusters(&self, row_clusters: Vec<u32>) -> Option<Vec<u32>> {
        let mut clusters = vec![None; self.unit_count];
        let mut rows = self.source_rows.iter().zip(&self.row_units);
        rows.all(|(&row, &unit)| {
            *clusters[unit as usize].get_or_insert(row_clusters[row]) == row_clusters[row]
        })
        .then(|| clusters.into_iter().flatten().collect())
    }

    fn describe_integration(&self) -> Option<Integration> {
        let (method, scheme) = self.method.as_ref().ok()?;
        let names = self.model.latents.groupings.iter().map(|grouping| grouping.name.clone());
        Some(Integration {
            method: *method,
            nodes: scheme
                .as_ref()
                .filter(|_| *method == IntegrationMethod::Quadrature)
                .map(|it| it.get_node_count(self.rules.get_index())),
            is_restricted: false,
            groupings: names.zip(self.level_counts.iter().copied()).collect(),
        })
    }

    fn get_rule_selection(&self) -> Option<&RuleSelection> {
        matches!(self.method, Ok((IntegrationMethod::Quadrature, _))).then_some(&self.rules)
    }

    fn compute_conditional_moments(
        &self,
        point: &[f64],
        formulas: &[Expr],
    ) -> Vec<ConditionalMoments> {
        let is_quadrature = self.get_scheme().is_some();
        let program =
            self.programs.compile_conditional_moments(self.model, formulas, is_quadrature);
        let columns = self
            .sum_chunks(point, Request::Moments(&program), &[])
            .map(|it| it.0.row_columns)
            .unwrap_or_default();
        let to_moments = |[means, seconds]: &[Vec<f64>; 2]| {
            let mut moments = ConditionalMoments {
                means: vec![0.0; self.source_row_count],
                sds: vec![0.0; self.source_row_count],
            };
            for ((&row, &mean), second) in self.source_rows.iter().zip(means).zip(seconds) {
                let variance = if is_quadrature { second - mean * mean } else { *second };
                (moments.means[row], moments.sds[row]) = (mean, variance.max(0.0).sqrt());
            }
            moments
        };
        columns.as_chunks().0.iter().map(to_moments).collect()
    }
}
