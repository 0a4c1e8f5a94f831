//! Finds the rows on which a formula reads a missing value.
//!
//! A value is not read in the branch of an `if` that the data do not take, after a deciding operand
//! of `and` or `or`, or in a product with an indicator that is 0.

use std::borrow::Cow;

use super::binding::ColumnBinding;
use super::inputs::{BindingMode, evaluate_data_formula, find_column_inputs, to_column_leaf};
use crate::data::{Column, Labels};
use crate::expr::{Binary, ColumnId, Expr, ExprMap, Interval, Leaf, Op, ParameterId};
use crate::model::{CheckedModel, InputSource};

pub(super) type FrameColumns<'a> = [Option<Cow<'a, Column<'a>>>];

/// Propagates flags on the values of inputs through formulas.
pub(super) struct ReadAnalysis<'f, 'a> {
    model: &'f CheckedModel,
    binding: &'f ColumnBinding,
    columns: &'f FrameColumns<'a>,
    row_count: usize,
    /// For each input, 1 on the flagged rows; empty if there are none. In a condition, the flags of
    /// input i are the column after the inputs at offset i.
    flags: Vec<Vec<f64>>,
    /// For each node that has been visited, the condition that it reads a flagged value.
    conditions: ExprMap<Expr>,
}

impl<'f, 'a> ReadAnalysis<'f, 'a> {
    /// `get_flags` gives the flags of an input's column.
    pub fn new(
        model: &'f CheckedModel,
        binding: &'f ColumnBinding,
        columns: &'f FrameColumns<'a>,
        get_flags: impl Fn(usize, &Column) -> Vec<f64>,
    ) -> Self {
        let flag = |(input, column): (usize, &Option<Cow<Column>>)| {
            column.as_ref().map_or_else(Vec::new, |column| get_flags(input, column))
        };
        let flags: Vec<_> = columns.iter().enumerate().map(flag).collect();
        let row_count = flags.iter().map(Vec::len).max().unwrap_or(0);
        ReadAnalysis { model, binding, columns, row_count, flags, conditions: ExprMap::default() }
    }

    /// Whether each row reads a flagged value in any of `formulas`; empty if no row can.
    pub fn find_rows(&mut self, formulas: &[Expr]) -> Vec<bool> {
        if self.row_count == 0 {
            return Vec::new();
        }
        let condition = any(formulas.iter().map(|formula| self.build_condition(formula)).collect());
        if condition.is_constant(0.0) {
            return Vec::new();
        }
        let values = evaluate_data_formula(&condition, self.row_count, |input| {
            match self.columns.get(input) {
                None => &self.flags[input - self.columns.len()],
                Some(column) => match column.as_deref() {
                    Some(Column::Numbers(numbers)) => &numbers.values,
                    _ => &[],
                },
            }
        });
        values.iter().map(|&value| value != 0.0).collect()
    }

    /// `find_rows` for everything that the binding's mode evaluates on a row.
    pub fn find_unusable_rows(&mut self) -> Vec<bool> {
        if self.row_count == 0 {
            return Vec::new();
        }
        let (model, binding) = (self.model, self.binding);
        let mut formulas =
            Vec::from_iter(binding.unconditional_inputs.iter().copied().map(to_column_leaf));
        formulas.extend(model.row.constraints.iter().map(|constraint| constraint.slack.clone()));
        formulas.extend(model.latents.list_formulas());
        if binding.mode == BindingMode::Fit {
            // A check of one column only validates its domain.
            let checks = model.row.checks.iter().map(|check| check.predicate.clone());
            formulas.extend(checks.filter(|check| find_column_inputs(check).len() > 1));
            formulas.push(model.row.unstabilized.clone());
        } else {
            formulas.push(model.distribution.log_density.clone());
            formulas.extend(model.regressions.iter().map(|regression| regression.value.clone()));
        }
        formulas.iter().for_each(|formula| drop(self.build_condition(formula)));
        // Inputs that are not in those formulas, such as the bounds of a support, are always read.
        let required = binding.required_inputs.iter().copied().map(to_column_leaf);
        formulas.extend(required.filter(|leaf| !self.conditions.contains_key(leaf)));
        self.find_rows(&formulas)
    }

    fn build_condition(&mut self, formula: &Expr) -> Expr {
        for node in formula.collect_nodes() {
            if !self.conditions.contains_key(node) {
                let condition = self.build_node_condition(node);
                self.conditions.insert(node.clone(), condition);
            }
        }
        self.conditions[formula].clone()
    }

    fn build_node_condition(&mut self, node: &Expr) -> Expr {
        let reads: Vec<Expr> = node.args().iter().map(|arg| self.conditions[arg].clone()).collect();
        match (node.op(), node.args()) {
            (&Op::Leaf(Leaf::Column(ColumnId(input))), _) => {
                let flag = Expr::leaf(
                    Leaf::Column(ColumnId(self.columns.len() + input)),
                    Interval::BOOLEAN,
                );
                let flag = if self.flags[input].is_empty() { 0.0.into() } else { flag };
                match &self.binding.scope.inputs[input].source {
                    InputSource::Formula(formula) | InputSource::CategoricalFormula(formula) => {
                        flag.or(self.build_condition(formula))
                    }
                    _ => flag,
                }
            }
            (&Op::Leaf(Leaf::Predictor(ParameterId(parameter))), _) => {
                let regressions = self.model.regressions.iter().zip(&self.binding.regressions);
                let terms = regressions.filter(|(regression, _)| regression.parameter == parameter);
                let inputs = terms.flat_map(|(_, terms)| terms.list_inputs());
                any(inputs.map(|input| self.build_condition(&to_column_leaf(input))).collect())
            }
            _ if reads.iter().all(|condition| condition.is_constant(0.0)) => 0.0.into(),
            (Op::Select, [condition, ..]) if self.is_known(condition) => {
                reads[0].or(condition.select(&reads[1], &reads[2]))
            }
            (&Op::Binary(operation @ (Binary::And | Binary::Or | Binary::Mul)), operands) => {
                let is_deciding = |index: usize| {
                    let operand = &operands[index];
                    if !self.is_known(operand)
                        || operation == Binary::Mul && !self.is_indicator(operand)
                    {
                        return Expr::from(0.0);
                    }
                    let is_zero = operand.equals(0.0);
                    reads[index].not().and(if operation == Binary::Or {
                        is_zero.not()
                    } else {
                        is_zero
                    })
                };
                any(reads.clone()).and(is_deciding(0).or(is_deciding(1)).not())
            }
            _ => any(reads),
        }
    }

    /// Whether the frame's columns determine `formula`.
    fn is_known(&self, formula: &Expr) -> bool {
        let is_numeric =
            |input: usize| matches!(self.columns[input].as_deref(), Some(Column::Numbers(_)));
        formula.is_data_only() && find_column_inputs(formula).into_iter().all(is_numeric)
    }

    fn is_indicator(&self, formula: &Expr) -> bool {
        let with_ranges = formula.substitute(|leaf| {
            let Leaf::Column(ColumnId(input)) = leaf else { return None };
            let Column::Numbers(numbers) = self.columns[input].as_deref()? else { return None };
            let summary = numbers.summary;
            Some(Expr::leaf(
                leaf,
                Interval::new(summary.min, summary.max).with_integer(summary.whole),
            ))
        });
        let range = with_ranges.range();
        range.is_integer && range.lo >= 0.0 && range.hi <= 1.0
    }
}

fn any(conditions: Vec<Expr>) -> Expr {
    Expr::reduce_balanced(Binary::Or, &conditions).unwrap_or_else(|| 0.0.into())
}

/// 1 where a value is missing, or with `or_infinite` not finite; empty if there is no such value.
pub(super) fn flag_missing(column: &Column, or_infinite: bool) -> Vec<f64> {
    match column {
        Column::Numbers(numbers) => {
            let summary = numbers.summary;
            let is_flagged = |value: &f64| value.is_nan() || or_infinite && value.is_infinite();
            match summary.missing > 0 || is_flagged(&summary.min) || is_flagged(&summary.max) {
                true => numbers.values.iter().map(|value| f64::from(is_flagged(value))).collect(),
                false => Vec::new(),
            }
        }
        Column::Labels(labels) if labels.codes.contains(&Labels::MISSING) => {
            labels.codes.iter().map(|&code| f64::from(code == Labels::MISSING)).collect()
        }
        Column::Labels(_) => Vec::new(),
    }
}

/// Overwrites the sorted `rows` with the other values in turn, which preserves the range and the
/// approximate moments that start values are computed from.
pub(super) fn fill_placeholders<T: Copy>(
    values: &mut [T],
    rows: &[usize],
    is_valid: impl Fn(T) -> bool,
    default: T,
) {
    let donors =
        (0..values.len()).filter(|&row| is_valid(values[row]) && rows.binary_search(&row).is_err());
    let donors: Vec<T> = donors.map(|row| values[row]).collect();
    for (index, &row) in rows.iter().enumerate() {
        values[row] = donors.get(index * donors.len() / rows.len()).copied().unwrap_or(default);
    }
}
