//! A model of single rows, with its random effects averaged out or given as columns.

use super::checked_model::CheckedModel;
use super::distribution::Distribution;
use super::latent::{LatentStructure, find_latents, to_latent_leaf};
use super::random_terms::build_standard_normal;
use crate::expr::{Expr, LatentId, Leaf, is_quadratic};
use crate::math::build_normal_rule;

/// The nodes for each normal variable, by their number from 2. One is integrated adaptively.
const PRODUCT_NODE_COUNTS: [usize; 5] = [15, 7, 5, 3, 3];

/// What a prediction knows about a latent variable.
#[derive(Clone, PartialEq)]
pub enum LatentKnowledge {
    /// Only its prior.
    Prior,
    /// Its value is in its own latent column.
    Value,
    /// It takes each of these values with the probability in the other formula.
    Probabilities(Vec<(Expr, Expr)>),
}

impl CheckedModel {
    /// The distribution of one row, with no latent variables left to integrate. `knowledge` has an
    /// entry for each. `None` if that takes an integral in more than six dimensions.
    pub fn average_latents(&self, knowledge: &[LatentKnowledge]) -> Option<CheckedModel> {
        let (latents, is_too_large) = (&self.latents, std::cell::Cell::new(false));
        let average = |formula: &Expr, scale| {
            average_formula(latents, knowledge, formula, scale).unwrap_or_else(|| {
                is_too_large.set(true);
                formula.clone()
            })
        };
        let mut model = self.clone();
        for regression in &mut model.regressions {
            regression.value = average(&latents.add_random_terms(&regression.value), Scale::Linear);
        }
        let is_averaged = |index: &usize| knowledge[*index] != LatentKnowledge::Value;
        if find_latents(&self.distribution.build_guarded_log_density()).iter().any(is_averaged) {
            model.distribution =
                self.distribution.map_probabilities(|log| average(log, Scale::Logarithmic));
        }
        model.scope.distribution = Some(model.distribution.clone());
        model.latents = LatentStructure::default();
        (!is_too_large.get()).then(|| model.rebuild_row())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Linear,
    /// The formula and the result are logarithms.
    Logarithmic,
}

impl Scale {
    /// `terms` are pairs of a value and its probability.
    fn mix(self, terms: impl Iterator<Item = (Expr, Expr)>) -> Expr {
        match self {
            Scale::Linear => terms.map(|(value, probability)| probability * value).sum(),
            Scale::Logarithmic => {
                terms.map(|(log, probability)| probability * log.exp()).sum::<Expr>().ln()
            }
        }
    }

    fn integrate(self, formula: &Expr, prior: &Distribution) -> Expr {
        match self {
            _ if !formula.contains_leaf(prior.variables[0].leaf) => formula.clone(),
            Scale::Linear => prior.build_expectation(formula),
            Scale::Logarithmic => prior.divide_density(&-formula).ln_mass(),
        }
    }
}

fn set_latent(formula: &Expr, index: usize, value: &Expr) -> Expr {
    formula.substitute(|leaf| (leaf == Leaf::Latent(LatentId(index))).then(|| value.clone()))
}

fn average_formula(
    latents: &LatentStructure,
    knowledge: &[LatentKnowledge],
    formula: &Expr,
    scale: Scale,
) -> Option<Expr> {
    let is_deviate = |index: usize| {
        knowledge[index] == LatentKnowledge::Prior
            && latents.variables[index].prior.normal.is_some()
    };
    let standardize = |formula: &Expr| {
        latents.substitute_variables(formula, |index, prior| {
            prior.apply_deviate(&to_latent_leaf(index)).filter(|_| is_deviate(index))
        })
    };
    let mut formula = standardize(formula);
    for index in
        latents.sort_topologically().ok()?.into_iter().rev().filter(|&index| !is_deviate(index))
    {
        formula = match &knowledge[index] {
            LatentKnowledge::Prior => scale
                .integrate(&formula, &latents.variables[index].prior.distribution.map(standardize)),
            LatentKnowledge::Probabilities(terms) if find_latents(&formula).contains(&index) => {
                scale.mix(terms.iter().map(|(value, probability)| {
                    (set_latent(&formula, index, value), probability.clone())
                }))
            }
            _ => formula,
        };
    }
    let list_deviates = |formula: &Expr| {
        Vec::from_iter(
            find_latents(formula).into_iter().filter(|&it| it < knowledge.len() && is_deviate(it)),
        )
    };
    while let Some(merged) = merge_deviates(&formula, &list_deviates) {
        formula = merged;
    }
    for index in list_deviates(&formula).into_iter().filter(|_| scale == Scale::Logarithmic) {
        formula = integrate_quadratic(&formula, index).unwrap_or(formula);
    }
    match &list_deviates(&formula)[..] {
        [] => Some(formula),
        &[index] => Some(scale.integrate(&formula, &build_standard_normal(index).distribution)),
        deviates => {
            let rule = build_normal_rule(*PRODUCT_NODE_COUNTS.get(deviates.len() - 2)?);
            let apply_rule = |formula: Expr, &index: &usize| {
                scale.mix(rule.iter().map(|&(x, log_weight)| {
                    (
                        set_latent(&formula, index, &x.into()),
                        (log_weight - 0.5 * x * x).exp().into(),
                    )
                }))
            };
            Some(deviates.iter().fold(formula, apply_rule))
        }
    }
}

/// The logarithm of the mean of exp(`log`) over a standard normal variable, if `log` is quadratic in it.
fn integrate_quadratic(log: &Expr, index: usize) -> Option<Expr> {
    let leaves = [Leaf::Latent(LatentId(index))];
    is_quadratic(log, &leaves).then(|| {
        let derivatives = log.compute_derivatives(&leaves);
        let [slope, curvature] = [&derivatives.gradient[0], &derivatives.hessian[0]]
            .map(|it| set_latent(it, index, &0.0.into()));
        let precision = 1.0 - curvature;
        let mode = slope / &precision;
        set_latent(log, index, &mode) - 0.5 * (mode.pow(2.0) + precision.ln())
    })
}

/// Replaces several standard normal variables by one, if they occur only in one linear combination.
fn merge_deviates(formula: &Expr, list_deviates: &impl Fn(&Expr) -> Vec<usize>) -> Option<Expr> {
    formula.collect_nodes().into_iter().find_map(|node| {
        let deviates = Some(list_deviates(node)).filter(|it| it.len() > 1)?;
        let replace =
            |value: &Expr| formula.rewrite(|other, _| (other == node).then(|| value.clone()));
        if list_deviates(&replace(&to_latent_leaf(usize::MAX)))
            .iter()
            .any(|it| deviates.contains(it))
        {
            return None;
        }
        let slopes = node.compute_gradient(&Vec::from_iter(
            deviates.iter().map(|&it| Leaf::Latent(LatentId(it))),
        ));
        slopes.iter().all(|slope| list_deviates(slope).is_empty()).then(|| {
            let offset = deviates
                .iter()
                .fold(node.clone(), |offset, &index| set_latent(&offset, index, &0.0.into()));
            let sd = slopes.iter().map(|slope| slope.pow(2.0)).sum::<Expr>().pow(0.5);
            replace(&(offset + sd * to_latent_leaf(deviates[0])))
        })
    })
}
