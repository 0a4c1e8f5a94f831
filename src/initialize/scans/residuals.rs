//! What a fit leaves unexplained, as a function of one data expression.

use rayon::prelude::*;

use crate::design::dataset::Dataset;
use crate::design::inputs::compile_row_program;
use crate::expr::{Expr, Interval, Leaf, ParameterId, Unary};
use crate::initialize::windows::compute_cell_width;
use crate::kernel::Program;
use crate::model::CheckedModel;

/// Where a row's observed information is below this multiple of its squared score, as for a count
/// of zero, that multiple is used instead.
const MIN_INFORMATION_RATIO: f64 = 0.05;

/// The rows that share a position.
#[derive(Clone, Copy, Debug)]
pub struct ResidualBin {
    pub position: f64,
    /// One of the rows.
    pub row: usize,
    /// The score for a term added at this position. For a density, observed minus expected count.
    pub score: f64,
    /// The variance of `score`. For a density, the expected count.
    pub information: f64,
}

pub struct ResidualFormula {
    position_program: Program,
    /// The score and the second derivative; or the density and the observed value.
    program: Program,
    /// The position is a function of the observed variable, so the rows' own density is the signal.
    pub is_density: bool,
}

impl ResidualFormula {
    /// `terms` are the nodes of the log-likelihood that add the scanned component to a background.
    /// `flatten` replaces a node of the component so that it no longer varies with the position.
    pub fn new(
        model: &CheckedModel,
        position: &Expr,
        terms: &[Expr],
        flatten: impl Fn(&Expr) -> Option<Expr>,
    ) -> ResidualFormula {
        let log_likelihood = &model.row.unstabilized;
        let observed =
            || model.distribution.variables.iter().map(|variable| variable.to_bounded_expr());
        let column_count =
            log_likelihood.collect_leaves().iter().filter(|leaf| leaf.depends_on_row()).count();
        let is_univariate =
            observed().count() == 1 && (model.distribution.is_density || column_count == 1);
        let density_variable = observed().find(|x| {
            is_univariate && x.as_leaf().is_some_and(|leaf| position.contains_leaf(leaf))
        });
        let derivatives = (density_variable.is_none() && !terms.is_empty())
            .then(|| differentiate_in_added_term(model, terms, flatten));
        let outputs = match (&density_variable, derivatives) {
            (Some(x), _) => vec![model.row.stabilized.exp(), x.clone()],
            (_, Some(derivatives)) if derivatives[0].depends_on_row() => derivatives,
            // The component is not added to anything, so the observations themselves are the signal.
            _ => vec![observed().next().unwrap_or(0.0.into()), (-1.0).into()],
        };
        ResidualFormula {
            position_program: compile_row_program(std::slice::from_ref(position)),
            program: compile_row_program(&outputs),
            is_density: density_variable.is_some(),
        }
    }

    /// Each finite position with its row, in increasing order.
    pub fn sort_rows(&self, data: &Dataset) -> Vec<(f64, usize)> {
        sort_positions(data.evaluate_rows(&self.position_program, &[]).swap_remove(0))
    }

    /// With `merges_ties`, the rows that share a position make one bin.
    pub fn compute_bins(
        &self,
        data: &Dataset,
        sorted_rows: &[(f64, usize)],
        point: &[f64],
        merges_ties: bool,
    ) -> Vec<ResidualBin> {
        let outputs = data.evaluate_rows(&self.program, point);
        let (first, second) = (&outputs[0], &outputs[1]);
        let create_bin = |rows: &[(f64, usize)]| {
            let (position, row) = rows[0];
            let mut bin = ResidualBin { position, row, score: 0.0, information: 0.0 };
            for &(_, row) in rows.iter().filter(|x| (first[x.1] + second[x.1]).is_finite()) {
                let (weight, score) = (data.get_weight(row), first[row]);
                bin.score += weight * if self.is_density { 1.0 } else { score };
                bin.information +=
                    weight * (-second[row]).max(MIN_INFORMATION_RATIO * score * score);
            }
            bin
        };
        let mut bins: Vec<_> =
            sorted_rows.chunk_by(|a, b| merges_ties && a.0 == b.0).map(create_bin).collect();
        for k in (0..bins.len()).filter(|_| self.is_density) {
            let width = compute_cell_width(k, bins.len(), |k| second[bins[k].row]);
            let expected = data.total_weight * first[bins[k].row] * width;
            bins[k].information = if expected.is_finite() { expected } else { bins[k].score };
            bins[k].score -= bins[k].information;
        }
        bins
    }
}

/// The first two derivatives of the row's log-likelihood in a constant added beside `terms`.
fn differentiate_in_added_term(
    model: &CheckedModel,
    terms: &[Expr],
    flatten: impl Fn(&Expr) -> Option<Expr>,
) -> Vec<Expr> {
    let (formula, shift) =
        (&model.row.unstabilized, Leaf::Param(ParameterId(model.parameters.len())));

    // A log-sum-exp holds a second, rescaled copy of the sum. The constant must be rescaled alike.
    let is_rescaled = terms.iter().any(|term| term.collect_nodes().into_iter().any(is_scaling));
    let terms = if is_rescaled { terms } else { &terms[..1] };
    let shifted = formula.rewrite(|node, arguments| {
        terms.contains(node).then(|| {
            let unit =
                match is_rescaled {
                    true => node.rewrite(|part, _| {
                        if is_scaling(part) { Some(part.clone()) } else { flatten(part) }
                    }),
                    false => 1.0.into(),
                };
            node.with_args(arguments) + unit * Expr::leaf(shift, Interval::ANY)
        })
    });
    let at_zero = |x: &Expr| x.substitute(|leaf| (leaf == shift).then(|| 0.0.into()));
    shifted.compute_derivatives(&[shift]).into_vec()[1..].iter().map(at_zero).collect()
}

/// Whether `node` is the constant by which a log-sum-exp rescales its terms.
pub fn is_scaling(node: &Expr) -> bool {
    node.match_unary(Unary::StopGradient).is_some()
}

/// Each finite value with its index, in increasing order.
pub fn sort_positions(positions: Vec<f64>) -> Vec<(f64, usize)> {
    let mut sorted: Vec<_> = positions.into_iter().zip(0..).filter(|x| x.0.is_finite()).collect();
    sorted.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    sorted
}

/// The indices of the unregressed parameters in `formula`, in increasing order.
pub fn list_parameters(formula: &Expr) -> Vec<usize> {
    let get_index = |leaf| if let Leaf::Param(ParameterId(i)) = leaf { Some(i) } else { None };
    let mut parameters: Vec<usize> =
        formula.collect_leaves().into_iter().filter_map(get_index).collect();
    parameters.sort_unstable();
    parameters
}

/// The index of an unregressed parameter in the optimizer's point.
pub fn get_variable_index(data: &Dataset, parameter: usize) -> usize {
    data.layout.ranges[parameter].start
}
