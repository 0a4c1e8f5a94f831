//! Reparameterises a model so that its covariates are measured from their centre.
//!
//! On calendar years, `a + b * x` and `a * exp(b * x)` are severely ill-conditioned, and so is `a *
//! x^b` in large units. Redefining `a` as the value at the data's centre gives the same maxima and
//! a well-conditioned search.

use super::pilot_sample::{PILOT_SAMPLE_SIZE, PilotSummary};
use super::reparameterization::Reparameterization;
use crate::design::dataset::Dataset;
use crate::design::inputs::{BindingMode, compile_row_program, find_model_inputs};
use crate::expr::{Binary, Expr, Interval, Leaf, Op, ParameterId, Unary};
use crate::model::CheckedModel;
use crate::quadrature::ScalarFunction;

/// Data are recentred if their median is more than this many spreads from 0.
const MIN_OFFSET_IN_SPREADS: f64 = 4.0;
/// Bounds the time of the pattern search. A formula that a user writes is far smaller.
const MAX_NODES: usize = 1000;
const MAX_SUBSTITUTIONS: usize = 12;

/// The map from the parameters of a recentred model to those of the original model.
pub struct Recentering {
    /// The index of each redefined entry and its original value, in the order to apply them.
    inverses: Vec<(usize, Expr)>,
    /// The index in the parameter vector of each declared parameter.
    indices: Vec<usize>,
}

/// A subexpression, and its replacement once `parameter` is redefined.
struct Substitution {
    parameter: usize,
    old: Expr,
    new: Expr,
    /// The parameter's original value, as a function of the new parameters.
    inverse: Expr,
}

impl Recentering {
    /// The recentred model and its map; `None` if no covariate needs it. Only parameters for which
    /// `is_free` holds are redefined.
    pub fn find(
        model: &CheckedModel,
        data: &Dataset,
        is_free: impl Fn(usize) -> bool,
    ) -> Option<(CheckedModel, Recentering)> {
        if find_model_inputs(model, BindingMode::Covariates).is_empty() {
            return None;
        }
        let (sample, mut substitutions, mut rewritten) =
            (data.subsample(PILOT_SAMPLE_SIZE), Vec::new(), None);
        let summarize = |expression: &Expr| {
            PilotSummary::new(
                sample
                    .evaluate_rows(&compile_row_program(std::slice::from_ref(expression)), &[])
                    .swap_remove(0),
            )
        };
        while substitutions.len() < MAX_SUBSTITUTIONS {
            let current: &CheckedModel = rewritten.as_ref().unwrap_or(model);
            let nodes = current.distribution.log_density.collect_nodes();
            if nodes.len() >= MAX_NODES {
                break;
            }
            let found = (nodes.iter().filter(|node| node.depends_on_row()))
                .flat_map(|node| {
                    [recenter_sum(node, &summarize), recenter_product(node, &summarize)]
                })
                .flatten()
                .find(|substitution| {
                    is_free(substitution.parameter) && substitution.is_exact_in(current)
                });
            let Some(found) = found else { break };
            let mut next = current
                .map_formulas(|formula| replace_subexpression(formula, &found.old, &found.new));
            next.parameters[found.parameter].start = None;
            rewritten = Some(next);
            substitutions.push(found);
        }
        let indices: Vec<usize> = data.layout.ranges.iter().map(|range| range.start).collect();
        let inverses = substitutions.into_iter().rev();
        let inverses = inverses.map(|found| (indices[found.parameter], found.inverse)).collect();
        Some((rewritten?, Recentering { inverses, indices }))
    }

    fn evaluate(&self, formulas: &[Expr], point: &[f64]) -> Vec<f64> {
        let declared: Vec<f64> = self.indices.iter().map(|&index| point[index]).collect();
        ScalarFunction::new(formulas).evaluate(&declared).to_vec()
    }

    fn apply_first(&self, count: usize, inner: &[f64]) -> Vec<f64> {
        let mut point = inner.to_vec();
        for (index, inverse) in &self.inverses[..count] {
            point[*index] = self.evaluate(std::slice::from_ref(inverse), &point)[0];
        }
        point
    }
}

impl Reparameterization for Recentering {
    fn map_point(&self, inner: &[f64]) -> Vec<f64> {
        self.apply_first(self.inverses.len(), inner)
    }

    fn pull_back(&self, inner: &[f64], gradient: &[f64]) -> Vec<f64> {
        let leaves: Vec<Leaf> =
            (0..self.indices.len()).map(|i| Leaf::Param(ParameterId(i))).collect();
        let mut gradient = gradient.to_vec();
        for (step, (index, inverse)) in self.inverses.iter().enumerate().rev() {
            let partials =
                self.evaluate(&inverse.compute_gradient(&leaves), &self.apply_first(step, inner));
            let outer = std::mem::take(&mut gradient[*index]);
            self.indices
                .iter()
                .zip(partials)
                .for_each(|(&i, partial)| gradient[i] += outer * partial);
        }
        gradient
    }
}

impl Substitution {
    /// Whether the parameter has no other use, and the substitution preserves its domain.
    fn is_exact_in(&self, model: &CheckedModel) -> bool {
        let (domain, leaf) =
            (&model.parameters[self.parameter].domain, Leaf::Param(ParameterId(self.parameter)));
        let is_scaling = matches!(self.old.op(), Op::Binary(Binary::Mul | Binary::Div));
        let placeholder = Expr::leaf(Leaf::Placeholder(0), Interval::ANY);
        let constraints = model.row.constraints.iter().map(|constraint| &constraint.slack);
        !domain.is_discrete()
            && domain
                .lower
                .iter()
                .chain(&domain.upper)
                .all(|bound| is_scaling && bound.value.is_constant(0.0))
            && constraints.chain([&model.row.unstabilized]).all(|formula| {
                !replace_subexpression(formula, &self.old, &placeholder).contains_leaf(leaf)
            })
    }
}

fn replace_subexpression(formula: &Expr, old: &Expr, new: &Expr) -> Expr {
    formula.rewrite(|node, _| (node == old).then(|| new.clone()))
}

/// The first term or factor that is a bare parameter.
fn find_bare_parameter(parts: &[(Expr, f64)]) -> Option<(usize, &Expr, f64)> {
    parts.iter().find_map(|(part, weight)| match part.as_leaf()? {
        Leaf::Param(ParameterId(index)) => Some((index, part, *weight)),
        _ => None,
    })
}

/// Splits a slope times data far from 0 into the slope times the centred data, and the remainder.
fn center_term(term: &Expr, summarize: &impl Fn(&Expr) -> PilotSummary) -> Option<(Expr, Expr)> {
    let (data, slope): (Vec<_>, Vec<_>) =
        term.collect_factors().into_iter().partition(|factor| factor.0.is_data_only());
    let (covariate, slope) = (Expr::from_factors(data), Expr::from_factors(slope));
    let summary =
        (covariate.is_data_only() && slope.depends_on_parameters() && !slope.depends_on_row())
            .then(|| summarize(&covariate))?;
    let centre = summary.quantile(0.5);
    (centre.abs() > MIN_OFFSET_IN_SPREADS * summary.spread)
        .then(|| (&slope * (covariate - centre), slope * centre))
}

/// a + b x becomes a + b (x - centre).
fn recenter_sum(node: &Expr, summarize: &impl Fn(&Expr) -> PilotSummary) -> Option<Substitution> {
    let terms =
        matches!(node.op(), Op::Binary(Binary::Add | Binary::Sub)).then(|| node.collect_terms())?;
    let (parameter, leaf, parameter_weight) = find_bare_parameter(&terms)?;
    terms.iter().enumerate().find_map(|(index, (term, weight))| {
        let (centred, remainder) = center_term(term, summarize)
            .filter(|_| !term.contains_leaf(Leaf::Param(ParameterId(parameter))))?;
        let mut terms = terms.clone();
        terms[index].0 = centred;
        Some(Substitution {
            parameter,
            old: node.clone(),
            new: Expr::from_terms(terms),
            inverse: leaf - weight / parameter_weight * remainder,
        })
    })
}

/// a exp(b x) becomes a exp(b (x - centre)), and a x^b becomes a (x / unit)^b.
fn recenter_product(
    node: &Expr,
    summarize: &impl Fn(&Expr) -> PilotSummary,
) -> Option<Substitution> {
    let factors = matches!(node.op(), Op::Binary(Binary::Mul | Binary::Div))
        .then(|| node.collect_factors())?;
    let (parameter, leaf, parameter_power) = find_bare_parameter(&factors)?;
    let rescale_factor = |factor: &Expr| match (factor.op(), factor.args()) {
        (Op::Unary(Unary::Exp), [power]) => {
            center_term(power, summarize).map(|(centred, remainder)| (centred.exp(), remainder))
        }
        (Op::Binary(Binary::Pow), [base, power])
            if power.depends_on_parameters() && !power.depends_on_row() =>
        {
            let (covariate, weight) =
                base.collect_terms().into_iter().find(|term| term.0.is_data_only())?;
            let summary = summarize(&covariate);
            let unit =
                weight.abs() * if base.is_data_only() { summary.magnitude } else { summary.spread };
            (unit.ln().abs() > MIN_OFFSET_IN_SPREADS.ln())
                .then(|| ((base / unit).pow(power), power * unit.ln()))
        }
        _ => None,
    };
    factors.iter().enumerate().find_map(|(index, (factor, power))| {
        let (new, log_remainder) = rescale_factor(factor)
            .filter(|_| !factor.contains_leaf(Leaf::Param(ParameterId(parameter))))?;
        let mut factors = factors.clone();
        factors[index].0 = new;
        Some(Substitution {
            parameter,
            old: node.clone(),
            new: Expr::from_factors(factors),
            inverse: leaf * (-power / parameter_power * log_remainder).exp(),
        })
    })
}
