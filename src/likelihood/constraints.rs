//! A model's inequality constraints and kinks, evaluated on the rows of a dataset.

use std::sync::OnceLock;

use nalgebra::{DMatrix, DVector};

use crate::design::dataset::Dataset;
use crate::design::inputs::compile_row_program;
use crate::expr::{ColumnId, Expr, Interval, Leaf, ParameterId, upper_triangle_indices};
use crate::kernel::{Program, ScalarValues};
use crate::linalg::SymmetricMatrix;
use crate::model::CheckedModel;
use crate::optimize::{Breakpoints, ConstraintId, ConstraintKind, Constraints, FunctionEvaluation};

/// The model's inequality constraints in order, then its kinks.
pub struct CompiledConstraints {
    pub kinds: Vec<ConstraintKind>,
    groups: Vec<CompiledConstraintGroup>,
    leaves: Vec<Leaf>,
}

struct CompiledConstraintGroup {
    formula: Expr,
    scope: RowScope,
    value_program: OnceLock<Program>,
    hessian_program: OnceLock<Program>,
}

impl CompiledConstraintGroup {
    fn get_value_program(&self) -> &Program {
        self.value_program.get_or_init(|| compile_row_program(std::slice::from_ref(&self.formula)))
    }
}

/// The rows on which a group's constraint must be evaluated.
#[derive(Clone, Copy)]
enum RowScope {
    /// The constraint does not depend on the row.
    RowIndependent,
    /// The constraint is affine in one column, so that column's minimum and maximum suffice.
    Extremes(usize),
    AllRows,
}

impl CompiledConstraints {
    pub fn new(model: &CheckedModel) -> CompiledConstraints {
        let inequalities = model
            .row
            .constraints
            .iter()
            .map(|constraint| (ConstraintKind::Inequality, &constraint.slack));
        let all =
            inequalities.chain(model.row.kinks.iter().map(|kink| (ConstraintKind::Kink, kink)));
        let compile_group = |(kind, formula): (ConstraintKind, &Expr)| {
            let row_leaves: Vec<&Expr> = formula
                .collect_nodes()
                .into_iter()
                .filter(|node| node.depends_on_row() && node.as_leaf().is_some())
                .collect();
            let scope = match (&row_leaves[..], row_leaves.first().and_then(|node| node.as_leaf()))
            {
                ([], _) => RowScope::RowIndependent,
                ([x], Some(Leaf::Column(ColumnId(input))))
                    if kind == ConstraintKind::Inequality && formula.as_affine_in(x).is_some() =>
                {
                    RowScope::Extremes(input)
                }
                _ => RowScope::AllRows,
            };
            (
                kind,
                CompiledConstraintGroup {
                    formula: formula.clone(),
                    scope,
                    value_program: OnceLock::new(),
                    hessian_program: OnceLock::new(),
                },
            )
        };
        let (kinds, groups) = all.map(compile_group).unzip();
        CompiledConstraints { kinds, groups, leaves: model.get_parameter_leaves() }
    }

    pub fn is_violated(&self, data: &Dataset, point: &[f64]) -> bool {
        let mut inequalities = (0..self.kinds.len())
            .take_while(|&group_index| self.kinds[group_index] == ConstraintKind::Inequality);
        inequalities.any(|group_index| {
            self.evaluate_group(group_index, data, point).iter().any(|slack| *slack < 0.0)
        })
    }

    pub fn evaluate_group(&self, group_index: usize, data: &Dataset, point: &[f64]) -> Vec<f64> {
        let group = &self.groups[group_index];
        let program = group.get_value_program();
        match group.scope {
            RowScope::RowIndependent => evaluate_on_values(program, data, point, &[0.0]),
            RowScope::Extremes(input) => {
                evaluate_on_values(program, data, point, &get_column_range(data, input))
            }
            RowScope::AllRows => data.evaluate_rows(program, point).swap_remove(0),
        }
    }

    pub fn evaluate_with_hessian(
        &self,
        ConstraintId { group: group_index, row }: ConstraintId,
        data: &Dataset,
        point: &[f64],
    ) -> FunctionEvaluation {
        let group = &self.groups[group_index];
        let program = group.hessian_program.get_or_init(|| {
            // The magnitude of the terms bounds the roundoff error of the constraint's value.
            let absolute_sum = group
                .formula
                .collect_terms()
                .into_iter()
                .map(|(term, weight)| (weight * term).apply(crate::expr::Unary::Abs))
                .sum();
            compile_row_program(
                &[group.formula.compute_derivatives(&self.leaves).into_vec(), vec![absolute_sum]]
                    .concat(),
            )
        });
        let outputs = match group.scope {
            RowScope::RowIndependent => evaluate_on_values(program, data, point, &[0.0]),
            RowScope::Extremes(input) => {
                evaluate_on_values(program, data, point, &get_column_range(data, input)[row..=row])
            }
            RowScope::AllRows => data.evaluate_row(program, point, row),
        };
        let (count, size) = (self.leaves.len(), point.len());
        let mut predictor_hessian = DMatrix::zeros(count, count);
        upper_triangle_indices(count).zip(&outputs[1 + count..]).for_each(|((i, j), entry)| {
            (predictor_hessian[(i, j)], predictor_hessian[(j, i)]) = (*entry, *entry)
        });
        let mut gradient = DVector::zeros(size);
        let mut jacobian = data.compute_row_jacobian(if matches!(group.scope, RowScope::AllRows) {
            row
        } else {
            0
        });
        jacobian.sort_unstable_by_key(|entry| entry.1);
        jacobian.iter().for_each(|&(i, a, derivative)| gradient[a] = outputs[1 + i] * derivative);
        let support: Vec<usize> = jacobian.iter().map(|entry| entry.1).collect();
        let hessian = SymmetricMatrix::from_submatrix(size, &support, |a, b| {
            let [(i, _, left), (j, _, right)] = [jacobian[a], jacobian[b]];
            predictor_hessian[(i, j)] * left * right
        });
        // Uses the program that `is_violated` uses, so that both round identically.
        let value = match group.scope {
            RowScope::AllRows => data.evaluate_row(group.get_value_program(), point, row)[0],
            _ => self.evaluate_group(group_index, data, point)[row],
        };
        FunctionEvaluation {
            value,
            roundoff_error: f64::EPSILON * outputs[outputs.len() - 1],
            gradient,
            hessian,
        }
    }

    pub fn find_breakpoints(
        &self,
        group_index: usize,
        model: &CheckedModel,
        data: &Dataset,
    ) -> Option<Breakpoints> {
        let formula = &self.groups[group_index].formula;
        let parameters: Vec<Leaf> = formula
            .collect_leaves()
            .into_iter()
            .filter(|leaf| !matches!(leaf, Leaf::Column(_)))
            .collect();
        let [leaf @ Leaf::Param(ParameterId(parameter))] = parameters[..] else { return None };
        let root = formula.as_affine_in(&Expr::leaf(leaf, Interval::ANY))?.root();
        let at = data.evaluate_rows(&compile_row_program(&[root]), &[]).swap_remove(0);
        let level = model.row.stabilized.compute_gradient(&[leaf])[0].is_constant(0.0);
        Some(Breakpoints {
            variable: data.layout.ranges[parameter].start,
            values: at,
            is_piecewise_constant: level,
        })
    }
}

/// A model's constraints on the rows of one dataset.
pub struct BoundConstraints<'a> {
    pub compiled: &'a CompiledConstraints,
    pub model: &'a CheckedModel,
    pub data: &'a Dataset<'a>,
}

impl Constraints for BoundConstraints<'_> {
    fn constraint_kinds(&self) -> &[ConstraintKind] {
        &self.compiled.kinds
    }

    fn evaluate_constraints(&self, group: usize, point: &[f64]) -> Vec<f64> {
        self.compiled.evaluate_group(group, self.data, point)
    }

    fn differentiate_constraint(&self, id: ConstraintId, point: &[f64]) -> FunctionEvaluation {
        self.compiled.evaluate_with_hessian(id, self.data, point)
    }

    fn find_breakpoints(&self, group: usize) -> Option<Breakpoints> {
        self.compiled.find_breakpoints(group, self.model, self.data)
    }
}

fn get_column_range(data: &Dataset, input: usize) -> [f64; 2] {
    data.columns[input]
        .as_ref()
        .map_or([f64::NAN; 2], |column| [column.summary.min, column.summary.max])
}

/// Runs a program that uses at most one column, on the given values of that column.
fn evaluate_on_values(
    program: &Program,
    data: &Dataset,
    point: &[f64],
    values: &[f64],
) -> Vec<f64> {
    let (mut prepared, mut out) =
        (ScalarValues::default(), vec![0.0; program.row_output_count() * values.len()]);
    program.evaluate_scalars(&data.extract_scalars(point), &[], &mut prepared);
    program.run(&prepared, values.len(), |_| values, &mut [], &mut out);
    out
}
