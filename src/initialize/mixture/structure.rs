//! Splits a log-density into the log of each weighted component.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use crate::design::dataset::Dataset;
use crate::design::inputs::{compile_row_program, find_column_inputs};
use crate::expr::{Expr, Leaf, ParameterId, Unary};
use crate::kernel::Program;
use crate::likelihood::CompiledLikelihood;
use crate::model::{CheckedModel, ConstraintKind};

/// The work of one round of moves grows with the cube of the number of components.
const MAX_COMPONENTS: usize = 24;

pub struct Mixture {
    pub(super) components: Vec<Component>,
    /// Pairs of parameters of different components, the first of which must be the lower.
    pub(super) orders: Vec<[usize; 2]>,
    /// The model without the constraints of `orders`, if it has any.
    pub(super) unordered: Option<CompiledLikelihood>,
    /// The only column that the likelihood reads, if it is that of one uncensored variable.
    pub(super) univariate_column: Option<usize>,
    pub(super) log_density_program: Program,
    log_terms_program: Program,
}

pub(super) struct Component {
    /// The declared parameters that shape this component and no other.
    pub parameters: Vec<usize>,
    /// The model in which every row belongs to this component.
    pub likelihood: CompiledLikelihood,
    score_program: OnceLock<Program>,
}

impl Mixture {
    /// `None` unless the density is a sum in which two or more terms have parameters of their own.
    pub fn detect(model: &CheckedModel) -> Option<Mixture> {
        let log_terms = split_log_sum(&model.distribution.log_density);
        if !(2..=MAX_COMPONENTS).contains(&log_terms.len()) {
            return None;
        }
        let shapes: Vec<_> =
            log_terms.iter().map(|term| find_shape_parameters(model, term)).collect();
        let get_owner = |parameter: usize| {
            let mut owners = (0..shapes.len()).filter(|&k| shapes[k].contains(&parameter));
            owners.next().filter(|_| owners.next().is_none())
        };
        let owners: BTreeSet<usize> = (0..model.parameters.len()).filter_map(get_owner).collect();
        if owners.len() < 2 {
            return None;
        }
        let (mut unordered, mut orders) = (model.clone(), Vec::new());
        unordered.row.constraints.retain(|constraint| {
            let order = match_order(&constraint.slack).filter(
                |pair| matches!(pair.map(get_owner), [Some(lower), Some(upper)] if lower != upper),
            );
            orders.extend(order);
            order.is_none()
        });
        let build_component = |(k, log_term): (usize, &Expr)| {
            let mut model = unordered.clone();
            (model.row.stabilized, model.row.unstabilized) =
                (log_term.stabilize(), log_term.clone());
            model.row.constraints.retain(|constraint| constraint.kind != ConstraintKind::Support);
            model.row.kinks.clear();
            Component {
                parameters: shapes[k].iter().copied().filter(|&i| get_owner(i).is_some()).collect(),
                likelihood: CompiledLikelihood::new(model),
                score_program: OnceLock::new(),
            }
        };
        let components: Vec<Component> =
            log_terms.iter().enumerate().map(build_component).collect();
        let stabilized: Vec<Expr> = components.iter().map(|c| c.get_log_term().clone()).collect();
        let is_univariate =
            model.regressions.is_empty() && model.observation_scheme.censoring.is_empty();
        let columns: BTreeSet<usize> =
            find_column_inputs(&model.row.stabilized).into_iter().collect();
        Some(Mixture {
            components,
            unordered: (!orders.is_empty()).then(|| CompiledLikelihood::new(unordered)),
            orders,
            univariate_column: columns
                .first()
                .copied()
                .filter(|_| is_univariate && columns.len() == 1),
            log_density_program: compile_row_program(std::slice::from_ref(&model.row.stabilized)),
            log_terms_program: compile_row_program(&stabilized),
        })
    }

    pub fn component_count(&self) -> usize {
        self.components.len()
    }

    pub(super) fn get_component_index(&self, parameter: usize) -> Option<usize> {
        self.components.iter().position(|component| component.parameters.contains(&parameter))
    }

    /// For each component, the log of its weight times its density on each row.
    pub(super) fn evaluate_log_terms(&self, data: &Dataset, point: &[f64]) -> Vec<Vec<f64>> {
        data.evaluate_rows(&self.log_terms_program, point)
    }
}

impl Component {
    fn get_log_term(&self) -> &Expr {
        &self.likelihood.model.row.stabilized
    }

    /// For each of `parameters`, the derivative of the component's log-density on each row.
    pub fn evaluate_scores(&self, data: &Dataset, point: &[f64]) -> Vec<Vec<f64>> {
        if self.parameters.is_empty() {
            return Vec::new();
        }
        let program = self.score_program.get_or_init(|| {
            let all_leaves = self.likelihood.model.get_parameter_leaves();
            let leaves: Vec<Leaf> = self.parameters.iter().map(|&i| all_leaves[i]).collect();
            compile_row_program(&self.get_log_term().compute_gradient(&leaves))
        });
        data.evaluate_rows(program, point)
    }
}

/// The logarithms of the terms of exp(`log_density`), with nested sums flattened.
pub fn split_log_sum(log_density: &Expr) -> Vec<Expr> {
    let mut terms = log_density.collect_terms();
    let get_summands = |(term, multiplier): &(Expr, f64)| {
        let sum =
            term.match_unary(Unary::Ln).filter(|sum| *multiplier == 1.0 && sum.depends_on_row())?;
        Some(sum.collect_terms()).filter(|summands| {
            (2..=MAX_COMPONENTS).contains(&summands.len())
                && summands.iter().all(|summand| summand.1 > 0.0)
        })
    };
    let Some((index, summands)) =
        terms.iter().enumerate().find_map(|(i, term)| Some((i, get_summands(term)?)))
    else {
        return vec![log_density.clone()];
    };
    // A log-sum-exp adds back the shift that it has subtracted from each exponent.
    let sum = terms.remove(index).0;
    let is_shift = |(term, _): &mut (Expr, f64)| {
        term.match_unary(Unary::StopGradient).is_some() && sum.collect_nodes().contains(&&*term)
    };
    let shifts: Vec<Expr> = terms.extract_if(.., is_shift).map(|(shift, _)| shift).collect();
    let common_factor = Expr::from_terms(terms);
    let split_summand = |(summand, multiplier): (Expr, f64)| {
        let unshifted = summand.rewrite(|node, _| shifts.contains(node).then(|| 0.0.into()));
        split_log_sum(&(multiplier * unshifted).ln())
    };
    summands.into_iter().flat_map(split_summand).map(|log_term| log_term + &common_factor).collect()
}

/// The parameters in the terms of `log_term` that read an observation, which excludes the weights.
fn find_shape_parameters(model: &CheckedModel, log_term: &Expr) -> BTreeSet<usize> {
    let variables = &model.distribution.variables;
    let is_observed = |leaf: &Leaf| {
        matches!(leaf, Leaf::Column(_))
            && (variables.is_empty() || variables.iter().any(|x| x.leaf == *leaf))
    };
    let leaves = log_term.collect_terms().into_iter().map(|(term, _)| term.collect_leaves());
    let shaping = leaves.filter(|leaves| leaves.iter().any(is_observed)).flatten();
    let get_parameter = |leaf| match leaf {
        Leaf::Param(ParameterId(i)) | Leaf::Predictor(ParameterId(i)) => Some(i),
        _ => None,
    };
    shaping.filter_map(get_parameter).collect()
}

/// The lower and the upper parameter, if `slack` is their difference.
fn match_order(slack: &Expr) -> Option<[usize; 2]> {
    let terms = slack.collect_terms();
    let find_parameter = |sign: f64| match terms.iter().find(|term| term.1 == sign)?.0.as_leaf()? {
        Leaf::Param(ParameterId(i)) => Some(i),
        _ => None,
    };
    (terms.len() == 2).then_some([find_parameter(-1.0)?, find_parameter(1.0)?])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::design::test_support::compile_model;

    /// Each component's parameters, and the ordered pairs.
    type Structure = (Vec<Vec<usize>>, Vec<[usize; 2]>);

    fn detect(source: &str) -> Option<Structure> {
        let mixture = Mixture::detect(&compile_model(&source.replace(';', "\n")))?;
        let mut parameters: Vec<_> = mixture.components.into_iter().map(|c| c.parameters).collect();
        parameters.sort();
        Some((parameters, mixture.orders))
    }

    #[test]
    fn weights_and_shared_parameters_belong_to_no_component() {
        let source = "data x; param w in (0,1); param a; param b > a; param s > 0
            density = w * normal(x | a, s) + (1 - w) * normal(x | b, s)";
        assert_eq!(detect(source), Some((vec![vec![1], vec![2]], vec![[1, 2]])));
    }

    #[test]
    fn nested_sums_are_flattened() {
        let source = "data x > 0; param v in (0,1), w in (0,1); param a > 0, b > 0, c > 0
            density = v * a * exp(-a * x) + (1 - v) * (w * b * exp(-b * x) + (1 - w) * c * exp(-c * x))";
        assert_eq!(detect(source), Some((vec![vec![2], vec![3], vec![4]], vec![])));
    }

    #[test]
    fn other_sums_are_not_mixtures() {
        for source in [
            "data x > 0; param a > 0; param b > a; density = a*b/(b-a) * (exp(-a*x) - exp(-b*x))",
            "data x > 0; param a > 0, b > 0, l > 0; density = (a*exp(b*x)+l) * exp(-l*x - a/b*(exp(b*x)-1))",
            "data x in [0,1]; param w in (0,1); param m; density = w * normal(x | m, 0.1) + 1 - w",
        ] {
            assert_eq!(detect(source), None, "{source}");
        }
    }
}
