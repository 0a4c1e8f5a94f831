//! Finds linear predictors that a formula spells out, such as `b0 + b1 * age + b2 * dose`.
//!
//! Each becomes one differentiation variable with a design matrix, as if it had been declared with
//! `regress`. The row program then has a few outputs instead of one for each pair of coefficients.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::data::{Numbers, Summary};
use crate::design::dataset::Dataset;
use crate::design::inputs::compile_row_program;
use crate::design::matrix::DesignMatrix;
use crate::expr::{Binary, ColumnId, Expr, ExprSet, Interval, Leaf, Op, ParameterId, Unary};

/// A sum of parameters times covariates, whose parameters occur nowhere else.
pub struct TypedPredictor {
    /// In the order of their parameters.
    terms: Vec<LinearTerm>,
}

/// `weight * parameter * covariate`, where the covariate is data-only or constant.
#[derive(Clone)]
struct LinearTerm {
    parameter: ParameterId,
    covariate: Expr,
    weight: f64,
}

impl TypedPredictor {
    /// `formula` with a leaf for each predictor of at least `min_term_count` terms, and those
    /// predictors.
    pub fn extract(formula: &Expr, min_term_count: usize) -> (Expr, Vec<TypedPredictor>) {
        let is_parameter = |leaf: &Leaf| matches!(leaf, Leaf::Param(_));
        let (mut formula, mut predictors) = (formula.clone(), Vec::new());
        while formula.collect_leaves().into_iter().filter(is_parameter).count() >= min_term_count
            && let Some((rewritten, predictor)) = extract_one(&formula, min_term_count)
        {
            formula = rewritten;
            predictors.push(predictor);
        }
        (formula, predictors)
    }

    /// The predictor is numbered like its first parameter.
    pub fn get_id(&self) -> ParameterId {
        self.terms[0].parameter
    }

    pub fn contains(&self, parameter: ParameterId) -> bool {
        self.terms.binary_search_by_key(&parameter, |term| term.parameter).is_ok()
    }

    /// The parameters that multiply a covariate.
    pub fn iter_slopes(&self) -> impl Iterator<Item = ParameterId> {
        self.terms.iter().filter(|term| term.covariate.depends_on_row()).map(|term| term.parameter)
    }

    /// Replaces each multiple of the predictor that is part of a sum by that multiple of its leaf.
    pub fn substitute(&self, formula: &Expr) -> Expr {
        let sums = ExprSet::from_iter(list_maximal_sums(formula));
        formula.rewrite(|node, args| {
            let (mut members, mut others) = (Vec::new(), Vec::new());
            for term in sums.contains(node).then(|| node.with_args(args))?.collect_terms() {
                match LinearTerm::new(&term).filter(|term| self.contains(term.parameter)) {
                    Some(member) => members.push(member),
                    None => others.push(term),
                }
            }
            members.sort_by_key(|term| term.parameter);
            let multiple = members.first()?.weight / self.terms[0].weight;
            let is_match = |(a, b): (&LinearTerm, &LinearTerm)| {
                a.parameter == b.parameter
                    && a.covariate == b.covariate
                    && a.weight / b.weight == multiple
            };
            others.push((Expr::leaf(Leaf::Predictor(self.get_id()), Interval::ANY), multiple));
            (members.len() == self.terms.len() && members.iter().zip(&self.terms).all(is_match))
                .then(|| Expr::from_terms(others))
        })
    }

    /// `None` if a covariate is not finite on some row, as it may be in a branch that is not taken.
    pub fn build_design<'a>(&self, data: &'a Dataset) -> Option<DesignMatrix<'a>> {
        let build_column = |term: &LinearTerm| {
            let (index, covariate) =
                (data.layout.get_first_index(term.parameter).0, term.weight * &term.covariate);
            let column = match covariate.as_leaf() {
                _ if covariate.is_constant(1.0) => return Some((index, None)),
                Some(Leaf::Column(ColumnId(input))) => {
                    let Numbers { values, summary } = data.columns[input].as_ref()?;
                    Numbers { values: Cow::Borrowed(values), summary: *summary }
                }
                _ => Numbers::new(
                    data.evaluate_rows(&compile_row_program(&[covariate]), &[]).swap_remove(0),
                ),
            };
            let Summary { min, max, missing, .. } = column.summary;
            (missing == 0 && (max - min).is_finite()).then_some((index, Some(column.values)))
        };
        let columns: Option<Vec<_>> = self.terms.iter().map(build_column).collect();
        Some(DesignMatrix::from_columns(self.get_id(), columns?))
    }
}

impl LinearTerm {
    fn new((term, weight): &(Expr, f64)) -> Option<LinearTerm> {
        let (parametric, others): (Vec<_>, Vec<_>) =
            term.collect_factors().into_iter().partition(|factor| factor.0.depends_on_parameters());
        let [(factor, 1.0)] = &parametric[..] else { return None };
        let Leaf::Param(parameter) = factor.as_leaf()? else { return None };
        let covariate = Expr::from_factors(others);
        let is_column = |leaf| matches!(leaf, Leaf::Column(_));
        covariate.collect_leaves().into_iter().all(is_column).then_some(LinearTerm {
            parameter,
            covariate,
            weight: *weight,
        })
    }
}

fn extract_one(formula: &Expr, min_term_count: usize) -> Option<(Expr, TypedPredictor)> {
    let mut occurrences = BTreeMap::<ParameterId, (LinearTerm, Vec<(usize, u64)>)>::new();
    for (sum_index, sum) in list_maximal_sums(formula).iter().enumerate() {
        for term in sum.collect_terms().iter().filter_map(LinearTerm::new) {
            let (first, pattern) =
                occurrences.entry(term.parameter).or_insert((term.clone(), Vec::new()));
            pattern.push((sum_index, (term.weight / first.weight).to_bits()));
        }
    }
    // Parameters belong to one predictor if they occur in the same sums, in the same proportions.
    let mut groups = BTreeMap::<_, Vec<LinearTerm>>::new();
    occurrences
        .into_values()
        .for_each(|(term, pattern)| groups.entry(pattern).or_default().push(term));
    groups.into_values().find_map(|terms| {
        let mut predictor = TypedPredictor { terms };
        while predictor.terms.len() >= min_term_count && predictor.iter_slopes().next().is_some() {
            let rewritten = predictor.substitute(formula);
            let (leaves, term_count) = (rewritten.collect_leaves(), predictor.terms.len());
            predictor.terms.retain(|term| !leaves.contains(&Leaf::Param(term.parameter)));
            if predictor.terms.len() == term_count {
                return Some((rewritten, predictor));
            }
        }
        None
    })
}

/// The sums that are the root, or an argument of something other than a sum.
fn list_maximal_sums(formula: &Expr) -> Vec<Expr> {
    let is_sum = |node: &Expr| {
        matches!(node.op(), Op::Binary(Binary::Add | Binary::Sub) | Op::Unary(Unary::Neg))
    };
    let nodes = formula.collect_nodes();
    let args = nodes.iter().filter(|node| !is_sum(node)).flat_map(|node| node.args());
    let mut seen = ExprSet::default();
    let sums = args.chain([formula]).filter(|node| is_sum(node) && node.depends_on_parameters());
    sums.filter(|&sum| seen.insert(sum.clone())).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::design::test_support::compile_model;

    fn list_predictors(model: &str) -> Vec<Vec<usize>> {
        let (_, predictors) = TypedPredictor::extract(&compile_model(model).row.stabilized, 2);
        let list = |predictor: &TypedPredictor| {
            predictor.terms.iter().map(|term| term.parameter.0).collect()
        };
        let mut lists: Vec<Vec<usize>> = predictors.iter().map(list).collect();
        lists.sort();
        lists
    }

    #[test]
    fn predictors_are_found_inside_a_link_and_beside_the_observation() {
        let poisson = "param a, b, c; y ~ poisson(exp(a + b * u - 2 * c * u * v))";
        assert_eq!(list_predictors(poisson), [[0, 1, 2]]);
        let normal = "param a, b, c, d; y ~ normal(a + b * u, exp(c + d * v))";
        assert_eq!(list_predictors(normal), [[0, 1], [2, 3]]);
    }

    #[test]
    fn parameter_with_another_use_stays_a_scalar() {
        let model = "param a, b, c; y ~ normal(a + b * u + c * v, exp(c^2))";
        assert_eq!(list_predictors(model), [[0, 1]]);
    }
}
