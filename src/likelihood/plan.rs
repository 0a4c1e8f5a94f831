//! Partitions the terms of the log-likelihood into those summed once, at each evaluation, and over
//! a frequency table.
//!
//! Each output is expanded into terms a(parameters) · t(row). A t with no parameter is summed once,
//! so an exponential family costs one pass over the rows however it is written.

use std::ops::Range as Span;

use super::interface::{InformationKind, SummationMode};
use super::typed_predictors::TypedPredictor;
use crate::design::dataset::Dataset;
use crate::design::inputs::compile_row_program;
use crate::expr::{
    Binary, ColumnId, Derivatives, Expander, Expr, ExprMap, HoistedId, Interval, Leaf, Op,
    StatisticId, Unary, rewrite_all, traverse_postorder, upper_triangle_indices,
};
use crate::kernel::{Outputs, Program};
use crate::model::CheckedModel;
use crate::quadrature::compile_program;

/// Below this many rows a pass is too cheap to justify centred statistics and their roundoff.
const MIN_ROWS_FOR_CENTERING: usize = 2000;
/// Below this many rows, no frequency table is built.
const MIN_ROWS_FOR_FREQUENCY_TABLE: usize = 200;
const MAX_CACHE_RESIDENT_ROWS: usize = 100_000;

/// A shorter typed predictor is faster as separate sums, which may be sufficient statistics. In the
/// expected information, any predictor saves an integral on each row.
const MIN_TYPED_PREDICTOR_TERMS: usize = 8;

/// All that a plan depends on, besides the model.
#[derive(Clone, PartialEq, Eq)]
pub struct SpecializationKey {
    information: Option<InformationKind>,
    summation: SummationMode,
    pub is_weighted: bool,
    pub uses_typed_predictors: bool,
    /// The columns fit in the processor's cache, so reading a precomputed column is cheap.
    fits_in_cache: bool,
    /// The integer column that is summed over a frequency table.
    pub frequency_column: Option<usize>,
    /// For each column: whether it is positive, non-negative, integer, and finite.
    column_properties: smallvec::SmallVec<[bool; 4], 8>,
}

impl SpecializationKey {
    pub fn new(
        model: &CheckedModel,
        data: &Dataset,
        summary: SummationMode,
        information: Option<InformationKind>,
    ) -> SpecializationKey {
        let counts =
            model.distribution.variables.first().map(|x| x.input_index()).filter(|&input| {
                let has_small_range = |statistics: &crate::data::Summary| {
                    statistics.whole
                        && statistics.max - statistics.min
                            < (data.row_count as f64 / 4.0).min(65536.0)
                };
                data.row_count > MIN_ROWS_FOR_FREQUENCY_TABLE
                    && data.columns[input]
                        .as_ref()
                        .is_some_and(|column| has_small_range(&column.summary))
            });
        let signs = data.columns.iter().map(|column| {
            let Some(statistics) = column.as_ref().map(|column| column.summary) else {
                return [false; 4];
            };
            [
                statistics.min > 0.0,
                statistics.min >= 0.0,
                statistics.whole && model.distribution.is_discrete(),
                (statistics.max - statistics.min).is_finite(),
            ]
        });
        let summary = if data.row_count > MIN_ROWS_FOR_CENTERING && information.is_none() {
            summary
        } else {
            SummationMode::PerRow
        };
        SpecializationKey {
            information,
            summation: summary,
            is_weighted: data.weights.is_some(),
            uses_typed_predictors: true,
            fits_in_cache: data.row_count <= MAX_CACHE_RESIDENT_ROWS,
            frequency_column: counts,
            column_properties: signs.collect(),
        }
    }

    fn narrow_column_ranges(&self, formula: &Expr) -> Expr {
        formula.rewrite(|node, _| {
            let Leaf::Column(ColumnId(input)) = node.as_leaf()? else { return None };
            let [positive, not_negative, is_integer, finite] = self.column_properties[input];
            let max = if finite { f64::MAX } else { f64::INFINITY };
            let min = if positive {
                0f64.next_up()
            } else if not_negative {
                0.0
            } else {
                -max
            };
            Some(Expr::leaf(
                Leaf::Column(ColumnId(input)),
                node.range().intersect(Interval::new(min, max).with_integer(is_integer)),
            ))
        })
    }
}

/// `StatisticId` indexes the centres, the number of observations, and then each part's sums.
pub struct SummationPlan {
    /// The differentiation variables: the parameters that are in no linear predictor, and the predictors.
    pub variables: Vec<Leaf>,
    pub typed_predictors: Vec<TypedPredictor>,
    pub centres: Option<Program>,
    /// Expensive data-only subexpressions, each computed once and stored as a column.
    pub hoisted: Vec<Program>,
    pub constant_sums: SumPrograms,
    pub value_stage: EvaluationStage,
    pub hessian_stage: EvaluationStage,
    pub scalar_count: usize,
}

pub struct EvaluationStage {
    pub sums: SumPrograms,
    /// Outputs the sum of the absolute values of the value's terms, then each summed output.
    pub assemble: Program,
}

pub struct SumPrograms {
    pub frequency_table: Option<SumProgram>,
    pub rows: Option<SumProgram>,
}

pub struct SumProgram {
    pub program: Program,
    pub scalar_indices: Span<usize>,
}

/// Splits the value and derivatives into summed outputs (in the scalar parameters) and per-row
/// outputs (in a linear predictor).
fn split_outputs(
    variables: &[Leaf],
    Derivatives { value, gradient, hessian }: Derivatives,
) -> (Vec<Expr>, Vec<Expr>) {
    let is_regressed = |i: usize| matches!(variables[i], Leaf::Predictor(_));
    let first =
        gradient.into_iter().enumerate().map(|(i, derivative)| (is_regressed(i), derivative));
    let second = upper_triangle_indices(variables.len())
        .zip(hessian)
        .map(|((i, j), derivative)| (is_regressed(i) || is_regressed(j), derivative));
    let (row_outputs, summed): (Vec<_>, Vec<_>) =
        [(false, value)].into_iter().chain(first).chain(second).partition(|output| output.0);
    (
        summed.into_iter().map(|output| output.1).collect(),
        row_outputs.into_iter().map(|output| output.1).collect(),
    )
}

fn build_information_terms(
    model: &CheckedModel,
    kind: InformationKind,
    score: &[Expr],
    predictors: &[TypedPredictor],
) -> Derivatives {
    let distribution =
        model.observation_scheme.restrict_distribution(&model.distribution).stabilize();
    let distribution = predictors.iter().fold(distribution, |distribution, predictor| {
        distribution.map(|formula| predictor.substitute(formula))
    });
    let product = |(i, j): (usize, usize)| match kind {
        InformationKind::Expected => distribution.build_expectation(&(&score[i] * &score[j])),
        InformationKind::OuterProduct => &score[i] * &score[j],
    };
    Derivatives {
        value: 0.0.into(),
        gradient: vec![0.0.into(); score.len()],
        hessian: upper_triangle_indices(score.len()).map(product).collect(),
    }
}

impl SummationPlan {
    pub fn new(model: &CheckedModel, key: &SpecializationKey) -> SummationPlan {
        let min_term_count = match key.information {
            _ if !key.uses_typed_predictors => usize::MAX,
            Some(InformationKind::Expected) => 2,
            _ => MIN_TYPED_PREDICTOR_TERMS,
        };
        let (row, typed_predictors) =
            TypedPredictor::extract(&model.row.stabilized, min_term_count);
        let variables = list_variables(model, &typed_predictors);
        let formula = key.narrow_column_ranges(&row);
        let derivatives = key.information.map_or_else(
            || formula.compute_derivatives(&variables),
            |kind| {
                build_information_terms(
                    model,
                    kind,
                    &row.compute_gradient(&variables),
                    &typed_predictors,
                )
            },
        );
        let (summed, row_outputs) = split_outputs(&variables, derivatives);
        let mut expander = Expander::preserving_sums(&formula);
        let is_separable = |expander: &mut Expander| {
            expander
                .expand(&formula)
                .iter()
                .all(|(term, _)| !term.to_expr().depends_on_parameters())
        };
        if key.information.is_none() && is_separable(&mut expander) {
            expander.split_differences();
        } else if key.summation == SummationMode::SufficientStatistics {
            let mut centring = Expander::with_centring();
            if is_separable(&mut centring) {
                expander = centring;
            }
        }
        let expand = |output: &Expr| {
            expander
                .expand(output)
                .into_iter()
                .map(|(term, multiplier)| (term.to_expr(), multiplier))
                .collect()
        };
        let outputs: Vec<Vec<(Expr, Expr)>> = summed.iter().map(expand).collect();
        let centred = expander.centred_expressions();

        let mut builder = PlanBuilder {
            key,
            weight: Expr::leaf(Leaf::Weight, Interval::ANY),
            sum_indices: ExprMap::default(),
            scalar_count: centred.len() + 1,
            hoisted: Vec::new(),
        };
        builder.sum_indices.insert(1.0.into(), centred.len());
        let terms = || outputs.iter().flatten().map(|(term, _)| term);
        let per_row_terms: Vec<&Expr> = terms()
            .filter(|term| term.depends_on_parameters() && !builder.uses_frequency_table(term))
            .chain(&row_outputs)
            .collect();
        builder.hoisted = find_hoistable_subexpressions(&per_row_terms, key.fits_in_cache);
        let once =
            builder.build_sum_programs(terms().filter(|term| !term.depends_on_parameters()), &[]);
        let shared = builder.sum_indices.clone();
        let value = builder.build_stage(&outputs[..1], &[]);
        builder.sum_indices = shared;
        let expansion = builder.build_stage(&outputs, &row_outputs);
        SummationPlan {
            variables,
            typed_predictors,
            centres: (!centred.is_empty()).then(|| compile_row_program(centred)),
            hoisted: builder
                .hoisted
                .iter()
                .map(|formula| compile_row_program(std::slice::from_ref(formula)))
                .collect(),
            constant_sums: once,
            value_stage: value,
            hessian_stage: expansion,
            scalar_count: builder.scalar_count,
        }
    }
}

fn list_variables(model: &CheckedModel, predictors: &[TypedPredictor]) -> Vec<Leaf> {
    let to_variable = |leaf| {
        let Leaf::Param(id) = leaf else { return Some(leaf) };
        match predictors.iter().find(|predictor| predictor.contains(id)) {
            Some(predictor) => (predictor.get_id() == id).then_some(Leaf::Predictor(id)),
            None => Some(leaf),
        }
    };
    model.get_parameter_leaves().into_iter().filter_map(to_variable).collect()
}

/// Whether `formula` costs more to compute than to read.
pub(super) fn is_worth_hoisting(formula: &Expr, fits_in_cache: bool) -> bool {
    use {Binary::*, Unary::*};
    let is_cheap = |node: &&Expr| {
        matches!(
            node.op(),
            Op::Const(_)
                | Op::Leaf(_)
                | Op::Select
                | Op::Unary(Neg | Abs | Not)
                | Op::Binary(Add | Sub | Mul | Min | Max)
        ) || node.op().is_condition()
            || !fits_in_cache
                && matches!(node.op(), Op::Unary(Ln | Ln1p | Exp | Sqrt | Recip) | Op::Binary(Div))
            || node.match_binary(Pow).is_some_and(|(_, power)| power.is_constant(2.0))
    };
    !formula.collect_nodes().iter().all(is_cheap)
}

/// The maximal data-only subexpressions that are worth hoisting.
fn find_hoistable_subexpressions(formulas: &[&Expr], fits_in_cache: bool) -> Vec<Expr> {
    let nodes = traverse_postorder(formulas.iter().copied(), |node| !node.is_data_only());
    nodes
        .into_iter()
        .filter(|node| node.is_data_only() && is_worth_hoisting(node, fits_in_cache))
        .cloned()
        .collect()
}

struct PlanBuilder<'a> {
    key: &'a SpecializationKey,
    weight: Expr,
    /// The index of the run-time scalar that holds each term's sum.
    sum_indices: ExprMap<usize>,
    scalar_count: usize,
    hoisted: Vec<Expr>,
}

impl PlanBuilder<'_> {
    fn uses_frequency_table(&self, term: &Expr) -> bool {
        let in_table = |leaf: Leaf| {
            !leaf.depends_on_row()
                || Some(leaf) == self.key.frequency_column.map(ColumnId).map(Leaf::Column)
        };
        self.key.frequency_column.is_some() && term.collect_leaves().into_iter().all(in_table)
    }

    fn build_stage(
        &mut self,
        outputs: &[Vec<(Expr, Expr)>],
        row_outputs: &[Expr],
    ) -> EvaluationStage {
        let parts =
            self.build_sum_programs(outputs.iter().flatten().map(|(term, _)| term), row_outputs);
        let products = |output: &Vec<(Expr, Expr)>| -> Vec<Expr> {
            output
                .iter()
                .map(|(term, multiplier)| {
                    multiplier
                        * Expr::leaf(
                            Leaf::RowSum(StatisticId(self.sum_indices[term])),
                            Interval::ANY,
                        )
                })
                .collect()
        };
        let absolute_sum =
            products(&outputs[0]).iter().map(|product| product.apply(Unary::Abs)).sum();
        let values: Vec<Expr> = [absolute_sum]
            .into_iter()
            .chain(outputs.iter().map(|output| products(output).into_iter().sum()))
            .collect();
        EvaluationStage {
            sums: parts,
            assemble: compile_program(Outputs { values: &values, ..Outputs::default() }),
        }
    }

    /// Programs for those of `terms` that have no sum yet.
    fn build_sum_programs<'e>(
        &mut self,
        terms: impl Iterator<Item = &'e Expr>,
        row_outputs: &[Expr],
    ) -> SumPrograms {
        let (tabulated, per_row): (Vec<&Expr>, Vec<&Expr>) =
            terms.partition(|term| self.uses_frequency_table(term));
        SumPrograms {
            frequency_table: self.build_sum_program(&tabulated, &[], true),
            rows: self.build_sum_program(&per_row, row_outputs, false),
        }
    }

    fn build_sum_program(
        &mut self,
        terms: &[&Expr],
        row_outputs: &[Expr],
        tabulated: bool,
    ) -> Option<SumProgram> {
        let (first, mut formulas) = (self.scalar_count, Vec::new());
        for &term in terms {
            if !self.sum_indices.contains_key(term) {
                self.sum_indices.insert(term.clone(), self.scalar_count);
                self.scalar_count += 1;
                formulas.push(term.clone());
            }
        }
        formulas.extend_from_slice(row_outputs);
        if !tabulated && !self.hoisted.is_empty() {
            formulas = rewrite_all(&formulas, |node, _| {
                let index = self.hoisted.iter().position(|hoisted| hoisted == node)?;
                Some(Expr::leaf(Leaf::Hoisted(HoistedId(index)), node.range()))
            });
        }
        if tabulated || self.key.is_weighted {
            formulas.iter_mut().for_each(|formula| *formula *= &self.weight);
        }
        let (sums, row_outputs) = formulas.split_at(self.scalar_count - first);
        (!formulas.is_empty()).then(|| SumProgram {
            program: compile_program(Outputs { sums, row_outputs, values: &[] }),
            scalar_indices: first..self.scalar_count,
        })
    }
}
