//! The data inputs of a model's formulas.

use std::collections::BTreeSet;

use crate::expr::{ColumnId, Expr, Interval, Leaf};
use crate::kernel::{Outputs, Program, ScalarValues, map_chunks};
use crate::model::{Censoring, CheckedModel, InputSource, Scope, find_inputs};
use crate::quadrature::compile_program;
use crate::syntax::Span;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BindingMode {
    Fit,
    /// Only the inputs that determine each row's distribution.
    Covariates,
}

/// The inputs that the model's formulas use.
pub fn find_model_inputs(model: &CheckedModel, mode: BindingMode) -> Vec<usize> {
    let distribution = model.observation_scheme.restrict_distribution(&model.distribution);
    let mut formulas = vec![distribution.build_guarded_log_density()];
    formulas.extend(model.latents.list_formulas());
    formulas.extend(
        model.latents.groupings.iter().flat_map(|it| &it.inputs).copied().map(to_column_leaf),
    );
    formulas
        .extend(model.series.by.iter().chain(&model.series.order_by).copied().map(to_column_leaf));
    let observed: Vec<usize> =
        model.distribution.variables.iter().map(|x| x.input_index()).collect();
    if mode == BindingMode::Fit {
        formulas.extend(model.row.checks.iter().map(|check| check.predicate.clone()));
        formulas.extend(model.row.constraints.iter().map(|constraint| constraint.slack.clone()));
        formulas.extend(model.observation_scheme.censoring.iter().map(Censoring::build_condition));
        formulas.extend(
            model.observation_scheme.weights.iter().chain([&model.row.stabilized]).cloned(),
        );
        let starts = model.parameters.iter().flat_map(|parameter| &parameter.start);
        formulas.extend(
            starts.flat_map(|start| &start.aggregates).map(|aggregate| aggregate.argument.clone()),
        );
    }
    let used: BTreeSet<usize> =
        formulas.iter().flat_map(find_inputs).filter(|input| !observed.contains(input)).collect();
    observed.into_iter().filter(|_| mode == BindingMode::Fit).chain(used).collect()
}

pub fn find_column_inputs(formula: &Expr) -> Vec<usize> {
    let column = |leaf| if let Leaf::Column(ColumnId(index)) = leaf { Some(index) } else { None };
    formula.collect_leaves().into_iter().filter_map(column).collect()
}

/// A program that evaluates `row_outputs` on each row.
pub fn compile_row_program(row_outputs: &[Expr]) -> Program {
    compile_program(Outputs { row_outputs, ..Outputs::default() })
}

pub fn to_column_leaf(input: usize) -> Expr {
    Expr::leaf(Leaf::Column(ColumnId(input)), Interval::ANY)
}

/// Evaluates a formula without parameters on each row. `get_column` gives an input's values.
pub(super) fn evaluate_data_formula<'a>(
    formula: &Expr,
    row_count: usize,
    get_column: impl Fn(usize) -> &'a [f64] + Sync,
) -> Vec<f64> {
    let (program, mut scalars) =
        (compile_row_program(std::slice::from_ref(formula)), ScalarValues::default());
    program.evaluate_scalars(&[], &[], &mut scalars);
    let mut columns = map_chunks(row_count, 1, program.row_cost_ns() + 1.0, |rows, out| {
        let get_block = |leaf| match leaf {
            Leaf::Column(ColumnId(input)) => &get_column(input)[rows.clone()],
            _ => &[],
        };
        program.run(&scalars, rows.len(), get_block, &mut [], out);
    });
    columns.swap_remove(0)
}

/// The index of the input with this name and source, which is added to `scope` if it is new.
pub(super) fn add_input(scope: &mut Scope, name: &str, span: &Span, source: InputSource) -> usize {
    find_column_inputs(&scope.add_input(name, span, source, Interval::ANY))[0]
}
