//! Finds the terms that decay away from a location parameter and are added to a background.

use super::residuals::{ResidualFormula, is_scaling, list_parameters};
use crate::design::inputs::compile_row_program;
use crate::expr::{Binary, Expr, ExprMap, Leaf, Op, ParameterId, Unary, traverse_postorder};
use crate::initialize::scale_inference::ScaleEquations;
use crate::kernel::Program;
use crate::model::CheckedModel;

/// Bounds the time of the scans, each of which refits the model several times.
const MAX_PEAKS: usize = 24;

pub struct Peak {
    pub location: usize,
    /// The location's value for each unit of the position.
    pub multiplier: f64,
    /// The parameter that sets the width, and a row's distance from the location in widths.
    pub width: Option<(usize, Program)>,
    /// The other parameters of the term, such as its amplitude.
    pub term_parameters: Vec<usize>,
    /// The locations of the other peaks on the same positions.
    pub other_locations: Vec<usize>,
    /// The term is symmetric about the location, unlike a sigmoid.
    pub is_symmetric: bool,
    pub residuals: ResidualFormula,
}

#[derive(Clone, Copy, Default)]
struct NodeDependence {
    uses_location: bool,
    /// The location is in an exponent or a denominator, so its effect decays with distance.
    decays: bool,
    /// A parameter in this subexpression that could be a width.
    scale: Option<usize>,
}

#[derive(Default)]
struct PeakNodes {
    /// Each node that adds the peak to a background.
    terms: Vec<Expr>,
    is_symmetric: bool,
    width: Option<(usize, Expr)>,
}

pub fn detect_peaks(model: &CheckedModel, scale_equations: &ScaleEquations) -> Vec<Peak> {
    let locations = &scale_equations.locations;
    let is_scale =
        |i: usize| !locations.contains_key(&i) && !model.parameters[i].domain.is_discrete();
    let formula = &model.row.unstabilized;
    // The terms of the log-likelihood itself are factors of the density, not peaks on a background.
    let factors: Vec<Expr> = formula.collect_terms().into_iter().map(|(term, _)| term).collect();
    let detected: Vec<(usize, PeakNodes)> = (locations.keys())
        .filter(|&&i| !model.parameters[i].domain.is_discrete())
        .filter(|&&i| !find_peak_nodes(&factors, i, is_scale).terms.is_empty())
        .map(|&i| (i, find_peak_nodes(std::slice::from_ref(formula), i, is_scale)))
        .take(MAX_PEAKS)
        .collect();
    let get_width = |nodes: &PeakNodes| nodes.width.as_ref().map(|width| width.0);
    let build_peak = |(location, nodes): &(usize, PeakNodes)| {
        let (data_expression, multiplier) = locations[location];
        let is_shared = |i: usize| {
            let mut others = detected.iter().filter(|other| other.0 != *location);
            others.any(|(other, nodes)| *other == i || get_width(nodes) == Some(i))
        };

        let term = nodes.terms[0].rewrite(|node, _| is_scaling(node).then(|| 0.0.into()));
        let mut term_parameters = list_parameters(&term);
        term_parameters.retain(|&i| i != *location && Some(i) != get_width(nodes) && !is_shared(i));
        let width = nodes.width.as_ref().filter(|width| !is_shared(width.0));
        let position = &scale_equations.data_expressions[data_expression];
        Peak {
            location: *location,
            multiplier,
            width: width
                .map(|(i, distance)| (*i, compile_row_program(std::slice::from_ref(distance)))),
            term_parameters,
            other_locations: detected
                .iter()
                .map(|other| other.0)
                .filter(|i| i != location && locations[i] == locations[location])
                .collect(),
            is_symmetric: nodes.is_symmetric,
            residuals: ResidualFormula::new(model, position, &nodes.terms, |node| {
                (node.as_leaf() == Some(Leaf::Param(ParameterId(*location))))
                    .then(|| multiplier * position)
            }),
        }
    };
    detected.iter().map(build_peak).collect()
}

fn find_peak_nodes(roots: &[Expr], location: usize, is_scale: impl Fn(usize) -> bool) -> PeakNodes {
    let (mut dependences, mut nodes) = (ExprMap::<NodeDependence>::default(), PeakNodes::default());
    for node in traverse_postorder(roots, |_| true) {
        let args: Vec<NodeDependence> = node.args().iter().map(|arg| dependences[arg]).collect();
        let mut dependence = NodeDependence {
            uses_location: args.iter().any(|arg| arg.uses_location),
            decays: args.iter().any(|arg| arg.decays),
            scale: args.iter().find_map(|arg| arg.scale),
        };
        if let (Op::Binary(operation), [a, b]) = (node.op(), node.args())
            && dependence.uses_location
            && !dependence.decays
            && node.depends_on_row()
            && let Some(scale) = dependence.scale
        {
            // At one width, a product is 1, and the operands of a quotient or a sum are equal.
            let distance = if *operation == Binary::Mul { node.clone() } else { a / b };
            nodes.width.get_or_insert((scale, distance));
        }
        let is_even = match (node.op(), node.args()) {
            (Op::Binary(Binary::Mul), [a, b]) => a == b,
            (Op::Binary(Binary::Pow), [_, power]) => power.is_constant(2.0),
            (op, _) => matches!(op, Op::Unary(Unary::Abs | Unary::Cosh)),
        };
        nodes.is_symmetric |= is_even && dependence.uses_location && nodes.terms.is_empty();
        match (node.op(), &args[..]) {
            (Op::Leaf(Leaf::Param(ParameterId(i))), _) => {
                (dependence.uses_location, dependence.scale) =
                    (*i == location, Some(*i).filter(|&i| is_scale(i)))
            }
            (Op::Unary(Unary::StopGradient) | Op::Integral(_), _) => {
                dependence = NodeDependence::default()
            }
            (Op::Unary(Unary::Exp | Unary::Recip | Unary::Cosh), [a])
            | (Op::Binary(Binary::Div), [_, a]) => dependence.decays |= a.uses_location,
            (Op::Binary(Binary::Pow), [a, _]) if node.args()[1].range().hi < 0.0 => {
                dependence.decays |= a.uses_location
            }
            (Op::Binary(Binary::Add | Binary::Sub), _) => {
                let is_background =
                    |k: usize| !args[k].uses_location && node.args()[k].as_constant().is_none();
                if let Some(k) = (0..2).find(|&k| args[k].decays && is_background(1 - k)) {
                    nodes.terms.push(node.args()[k].clone());
                    dependence.decays = false;
                }
            }
            _ => {}
        }
        dependences.insert(node.clone(), dependence);
    }
    nodes
}
