//! Finds the sines and cosines whose frequency depends on parameters.

use super::residuals::{ResidualFormula, list_parameters};
use crate::design::inputs::compile_row_program;
use crate::expr::{Binary, Expr, ExprSet, Op, Unary};
use crate::kernel::Program;
use crate::model::CheckedModel;

/// Bounds the expansion of an angle into terms, and its recursion.
const MAX_ANGLE_DEPTH: usize = 16;
const MAX_ANGLE_TERMS: usize = 32;

/// The trigonometric nodes whose frequencies are set by the same parameters.
pub struct Wave {
    pub frequency_parameters: Vec<usize>,
    /// Each harmonic's angular frequency, as a formula in the parameters.
    pub harmonics: Vec<Program>,
    pub residuals: ResidualFormula,
    pub second_term: Option<SecondTerm>,
    /// The angle has more than two terms with unknown coefficients, which no scan covers.
    pub has_further_terms: bool,
    /// Amplitudes, phases and damping rates: the other parameters that only this wave uses.
    pub private_parameters: Vec<usize>,
}

/// A second term of the angle, such as `k * t^2` in a chirp or `ky * y` in a plane wave.
pub struct SecondTerm {
    pub parameter: usize,
    pub coefficient: Program,
    pub position: Program,
    /// The position is a function of the first term's columns.
    pub is_chirp: bool,
}

/// A coefficient in the parameters, and the data expression that it multiplies.
type AngleTerm = (Expr, Expr);

pub fn detect_waves(model: &CheckedModel) -> Vec<Wave> {
    let formula = &model.row.unstabilized;
    let mut groups: Vec<Vec<(&Expr, Vec<AngleTerm>)>> = Vec::new();
    for node in formula.collect_nodes() {
        let (Op::Unary(Unary::Sin | Unary::Cos), [angle]) = (node.op(), node.args()) else {
            continue;
        };
        let terms = list_unknown_terms(angle);
        let get_key = |terms: &[AngleTerm]| (list_parameters(&terms[0].0), terms[0].1.clone());
        if terms.is_empty() {
            continue;
        }
        match groups.iter_mut().find(|group| get_key(&group[0].1) == get_key(&terms)) {
            Some(group) => group.push((node, terms)),
            None => groups.push(vec![(node, terms)]),
        }
    }
    groups.iter().map(|group| build_wave(model, group)).collect()
}

fn build_wave(model: &CheckedModel, nodes: &[(&Expr, Vec<AngleTerm>)]) -> Wave {
    let (formula, terms) = (&model.row.unstabilized, &nodes[0].1);
    let is_wave_node = |node: &Expr| nodes.iter().any(|(candidate, _)| *candidate == node);
    let compile = |formula: &Expr| compile_row_program(std::slice::from_ref(formula));
    let (mut dependents, mut added_terms, mut is_rectified) =
        (ExprSet::default(), Vec::new(), false);
    for node in formula.collect_nodes() {
        let operands: Vec<&Expr> =
            node.args().iter().filter(|arg| dependents.contains(*arg)).collect();
        match (node.op(), &operands[..]) {
            (Op::Binary(Binary::Add | Binary::Sub), [term]) => {
                added_terms.push((*term).clone());
                continue;
            }
            (Op::Unary(Unary::StopGradient), _) => continue,
            (Op::Binary(Binary::Mul), [_, _])
            | (Op::Binary(Binary::Pow) | Op::Unary(Unary::Abs), [_]) => is_rectified = true,
            _ => {}
        }
        if !operands.is_empty() || is_wave_node(node) {
            dependents.insert(node.clone());
        }
    }
    let mut harmonics: Vec<Expr> = Vec::new();
    for (_, terms) in nodes {
        // A square or an absolute value doubles the frequency.
        let harmonic = if is_rectified { 2.0 * &terms[0].0 } else { terms[0].0.clone() };
        if !harmonics.contains(&harmonic) {
            harmonics.push(harmonic);
        }
    }
    let list_remaining = |value: f64| {
        list_parameters(&formula.rewrite(|node, _| is_wave_node(node).then(|| value.into())))
    };
    let (remaining, used_elsewhere) = (list_remaining(0.0), list_remaining(0.5));
    // The scan sets the first of these, which should have no other effect, as a damping rate has.
    let mut frequency_parameters = list_parameters(&terms[0].0);
    frequency_parameters.sort_by_key(|parameter| used_elsewhere.contains(parameter));
    let second_term = terms.get(1).and_then(|(coefficient, position)| {
        let parameter =
            list_parameters(coefficient).into_iter().find(|i| !frequency_parameters.contains(i))?;
        Some(SecondTerm {
            parameter,
            coefficient: compile(coefficient),
            position: compile(position),
            is_chirp: position
                .collect_leaves()
                .into_iter()
                .all(|leaf| terms[0].1.contains_leaf(leaf)),
        })
    });
    let mut private_parameters = list_parameters(formula);
    private_parameters.retain(|i| !remaining.contains(i) && !frequency_parameters.contains(i));
    Wave {
        frequency_parameters,
        harmonics: harmonics.iter().map(compile).collect(),
        residuals: ResidualFormula::new(model, &terms[0].1, &added_terms, |node| {
            is_wave_node(node).then(|| 1.0.into())
        }),
        has_further_terms: terms.len() > 1 + usize::from(second_term.is_some()),
        second_term,
        private_parameters,
    }
}

/// The terms of `angle` that depend on both the parameters and the row, simplest position first.
fn list_unknown_terms(angle: &Expr) -> Vec<AngleTerm> {
    let mut merged: Vec<AngleTerm> = Vec::new();
    for (coefficient, position) in expand_angle(angle, 0).unwrap_or_default() {
        let (position, multiplier) = match &position.collect_terms()[..] {
            [term] => term.clone(),
            _ => (position, 1.0),
        };
        match merged.iter_mut().find(|term| term.1 == position) {
            Some(term) => term.0 = &term.0 + multiplier * coefficient,
            None => merged.push((multiplier * coefficient, position)),
        }
    }
    merged.retain(|(coefficient, position)| {
        coefficient.depends_on_parameters() && position.depends_on_row()
    });
    merged.sort_by_key(|(_, position)| position.depth());
    merged
}

/// `angle` as a sum of products, if each product separates into parameters and data.
fn expand_angle(angle: &Expr, depth: usize) -> Option<Vec<AngleTerm>> {
    let expand = |operand: &Expr| expand_angle(operand, depth + 1);
    let multiply = |a: &Expr, b: &Expr| {
        let (a, b) = (expand(a)?, expand(b)?);
        let products = a.iter().flat_map(|a| b.iter().map(move |b| (&a.0 * &b.0, &a.1 * &b.1)));
        (a.len() * b.len() <= MAX_ANGLE_TERMS).then(|| products.collect::<Vec<_>>())
    };
    let minus_one = Expr::from(-1.0);
    match (angle.op(), angle.args()) {
        _ if !angle.depends_on_row() => Some(vec![(angle.clone(), 1.0.into())]),
        _ if angle.is_data_only() => Some(vec![(1.0.into(), angle.clone())]),
        _ if depth > MAX_ANGLE_DEPTH => None,
        (Op::Binary(Binary::Add), [a, b]) => Some([expand(a)?, expand(b)?].concat()),
        (Op::Binary(Binary::Sub), [a, b]) => Some([expand(a)?, multiply(&minus_one, b)?].concat()),
        (Op::Unary(Unary::Neg), [a]) => multiply(&minus_one, a),
        (Op::Binary(Binary::Mul), [a, b]) => multiply(a, b),
        (Op::Binary(Binary::Pow), [a, power]) if power.is_constant(2.0) => multiply(a, a),
        (Op::Binary(Binary::Div), [a, b]) if !b.depends_on_row() || b.is_data_only() => {
            multiply(a, &b.apply(Unary::Recip))
        }
        // An unknown phase that varies by row, such as a linear predictor or a modulation.
        _ => Some(Vec::new()),
    }
}
