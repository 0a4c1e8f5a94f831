//! Lowers terms such as `(1 + x | g)` to standard normal variables times a Cholesky factor.
//!
//! The factor is a formula in the standard deviations and correlations, so a standard deviation of 0
//! and a correlation of 1 are ordinary points of the likelihood.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::distribution::{Distribution, ObservedVariable};
use super::domain::{Domain, DomainBound, DomainConstraint};
use super::error::{ModelError, ModelErrorKind};
use super::input::InputSource;
use super::latent::{
    Correlation, LatentStructure, LatentVariable, NormalForm, Prior, RandomEffect, to_latent_leaf,
};
use super::parameter::ModelParameter;
use super::random_statement::lower_grouping;
use super::regression::{Link, Regression};
use super::scope::Scope;
use crate::expr::{ColumnId, Expr, Interval, LatentId, Leaf, ParameterId, Unary};
use crate::syntax::{Formula, FormulaKind, Name, RandomTerm, SourceFile, Span, TermFactor};

/// The number of derivative formulas grows as the fourth power of this.
const MAX_EFFECTS_PER_TERM: usize = 12;
/// The diagonal of a correlation matrix, after its first entry. The excess keeps each pivot of a
/// singular matrix positive, so that its square root has finite derivatives.
pub const CORRELATION_DIAGONAL: f64 = 1.0 + 1e-10;

/// The levels of each categorical column in a random-effects term, which only data can supply.
pub type SlopeLevels = BTreeMap<String, Vec<String>>;

pub(super) struct TermLowering<'a> {
    pub scope: &'a mut Scope,
    pub parameters: &'a mut Vec<ModelParameter>,
    pub constraints: &'a mut Vec<DomainConstraint>,
    pub latents: &'a mut LatentStructure,
    pub levels: &'a SlopeLevels,
}

/// One column of a term's design matrix.
#[derive(Clone)]
struct EffectColumn {
    name: String,
    value: Expr,
}

impl TermLowering<'_> {
    pub fn lower_regression(&mut self, regression: &Regression) -> Result<(), ModelError> {
        let prefix = self.parameters[regression.parameter].name.text.clone();
        let terms = regression.terms.random.iter().map(|term| self.lower_term(&prefix, term));
        let terms: Vec<Expr> = terms.collect::<Result<_, _>>()?;
        if !terms.is_empty() {
            let sum = terms.into_iter().sum();
            self.latents.predictor_terms.push((ParameterId(regression.parameter), sum));
        }
        Ok(())
    }

    /// Adds a term's parameters and variables, and returns its part of the linear predictor.
    fn lower_term(&mut self, prefix: &str, term: &RandomTerm) -> Result<Expr, ModelError> {
        let columns = self.expand_columns(term)?;
        let grouping = lower_grouping(self.scope, &term.grouping);
        let group = grouping.name.clone();
        let grouping = self.latents.intern_grouping(grouping);
        let names: Vec<String> = columns.iter().map(|it| format!("{prefix}.{}", it.name)).collect();
        let mut sds = Vec::new();
        for name in &names {
            sds.push(self.add_parameter(format!("sd({name} | {group})"), None, &term.span)?);
        }
        let mut factor: Vec<Vec<Expr>> = Vec::new();
        let first_latent = self.latents.variables.len();
        for (i, name) in names.iter().enumerate() {
            let mut correlations = vec![Expr::from(0.0); i];
            for j in (0..i).filter(|_| term.is_correlated) {
                let text = format!("cor({}, {name} | {group})", names[j]);
                let (parameter, value) = self.add_parameter(text, Some(1.0), &term.span)?;
                self.latents
                    .correlations
                    .push(Correlation { parameter, sds: [sds[j].0, sds[i].0] });
                correlations[j] = value;
            }
            let row = self.extend_cholesky_factor(&factor, &correlations);
            let deviates = (first_latent..).map(to_latent_leaf);
            let value = row.iter().zip(deviates).map(|(entry, z)| (&sds[i].1 * entry) * z).sum();
            factor.push(row);
            self.latents.effects.push(RandomEffect { name: name.clone(), grouping, value });
            self.latents.variables.push(LatentVariable {
                name: name.clone(),
                span: term.span.clone(),
                grouping,
                prior: build_standard_normal(first_latent + i),
                initial: None,
            });
        }
        let effects = &self.latents.effects[self.latents.effects.len() - names.len()..];
        Ok(columns.iter().zip(effects).map(|(column, it)| &column.value * &it.value).sum())
    }

    /// The next row of the Cholesky factor of a correlation matrix.
    fn extend_cholesky_factor(&mut self, factor: &[Vec<Expr>], correlations: &[Expr]) -> Vec<Expr> {
        let mut row: Vec<Expr> = Vec::new();
        for (earlier, correlation) in factor.iter().zip(correlations) {
            let explained: Expr = row.iter().zip(earlier).map(|(a, b)| a * b).sum();
            row.push((correlation - explained) / &earlier[row.len()]);
        }
        let explained: Expr = row.iter().map(|entry| entry * entry).sum();
        let remainder =
            if explained.is_constant(0.0) { 1.0.into() } else { CORRELATION_DIAGONAL - explained };
        if row.len() > 1 && remainder.depends_on_parameters() {
            self.constraints.push(DomainConstraint {
                predicate: Expr::from(0.5 * (CORRELATION_DIAGONAL - 1.0)).less_equal(&remainder),
                inclusive: true,
                source_text: "a positive semidefinite correlation matrix".to_owned(),
            });
        }
        row.push(remainder.apply(Unary::Sqrt));
        row
    }

    /// Declares a standard deviation, or with a `limit` a parameter from minus that to that.
    fn add_parameter(
        &mut self,
        text: String,
        limit: Option<f64>,
        term: &Span,
    ) -> Result<(ParameterId, Expr), ModelError> {
        let to_bound = |value: f64| DomainBound { value: value.into(), inclusive: true };
        let (lower, upper) = (Some(to_bound(limit.map_or(0.0, |it| -it))), limit.map(to_bound));
        let domain = Domain { lower, upper, ..Domain::default() };
        let id = ParameterId(self.parameters.len());
        let value = Expr::leaf(Leaf::Param(id), domain.compute_range());
        if self.scope.is_declared(&text) {
            let (statement, line) = (format!("the random effect of `{text}`"), term.line());
            return Err(ModelErrorKind::DuplicateStatement { statement, line }.with_span(term));
        }
        // Messages quote a parameter's declaration from the source of its name.
        let content = format!("{text} {}", if limit.is_some() { "in [-1, 1]" } else { ">= 0" });
        let source = Arc::new(SourceFile { origin: term.source.origin.clone(), content });
        let name = Name { span: Span { source, range: 0..text.len() }, text, quoted: true };
        self.scope.declare_generated_parameter(&name, value.clone());
        self.parameters.push(ModelParameter::new(name, domain));
        Ok((id, value))
    }

    /// The design matrix of a term's left side, with treatment contrasts.
    fn expand_columns(&mut self, term: &RandomTerm) -> Result<Vec<EffectColumn>, ModelError> {
        let effects = &term.effects;
        let get_key = |product: &Vec<TermFactor>| {
            let mut key: Vec<String> = product.iter().map(get_factor_text).collect();
            key.sort();
            key.dedup();
            key
        };
        let mut products: Vec<&Vec<TermFactor>> = effects.added.iter().collect();
        products.sort_by_key(|product| product.len());
        let removed: Vec<_> = effects.removed.iter().map(get_key).collect();
        let intercept = EffectColumn { name: "intercept".to_owned(), value: 1.0.into() };
        let mut columns = Vec::from_iter(effects.intercept.then_some(intercept));
        let mut spanned = Vec::from_iter(effects.intercept.then(Vec::new));
        for product in products {
            let key = get_key(product);
            if spanned.contains(&key) || removed.contains(&key) {
                continue;
            }
            let mut expanded = vec![EffectColumn { name: String::new(), value: 1.0.into() }];
            for factor in product {
                let margin =
                    key.iter().filter(|it| **it != get_factor_text(factor)).cloned().collect();
                let parts = self.lower_factor(factor, &mut spanned, margin)?;
                let multiply = |left: &EffectColumn, right: &EffectColumn| EffectColumn {
                    name: [&left.name[..], &right.name].join(if left.name.is_empty() {
                        ""
                    } else {
                        ":"
                    }),
                    value: &left.value * &right.value,
                };
                let pairs = parts.iter().flat_map(|b| expanded.iter().map(move |a| multiply(a, b)));
                expanded = pairs.take(MAX_EFFECTS_PER_TERM + 1).collect();
            }
            columns.extend(expanded);
            spanned.push(key);
        }
        match columns.len() {
            1..=MAX_EFFECTS_PER_TERM => Ok(columns),
            _ => Err(ModelError::unsupported(
                "a random-effects term",
                "from 1 to 12 effects",
                &term.span,
            )),
        }
    }

    /// A numeric variable, or the indicators of a categorical one. Those omit the first level if the
    /// product's `margin` is already `spanned`.
    fn lower_factor(
        &mut self,
        factor: &TermFactor,
        spanned: &mut Vec<Vec<String>>,
        margin: Vec<String>,
    ) -> Result<Vec<EffectColumn>, ModelError> {
        let formula = match factor {
            TermFactor::Formula(formula) => formula,
            TermFactor::OtherColumns(span) => {
                return Err(ModelError::unsupported(
                    "a random-effects term",
                    "named columns, not `.`",
                    span,
                ));
            }
        };
        let (column, source) = match (&*formula.kind, match_unary_call("factor", formula)) {
            (FormulaKind::Name(name), _) if self.scope.is_term_column(name) => {
                (name, InputSource::InferredType)
            }
            (_, Some(inner)) if let FormulaKind::Name(name) = &*inner.kind => {
                (name, InputSource::Categorical)
            }
            _ => {
                let inner = match_unary_call("I", formula).unwrap_or(formula);
                let value = self.scope.lower_term_formula(inner)?;
                return Ok(vec![EffectColumn { name: get_factor_text(factor), value }]);
            }
        };
        let input = self.scope.add_term_column(column, source);
        self.latents.slope_inputs.push(input);
        let Some(levels) = self.levels.get(&column.text) else {
            let value = Expr::leaf(Leaf::Column(ColumnId(input)), Interval::ANY);
            return Ok(vec![EffectColumn { name: column.text.clone(), value }]);
        };
        let has_reference = spanned.contains(&margin);
        spanned.push(margin);
        let build_indicator = |level: &String| {
            let input = self.scope.add_term_column(column, InputSource::EqualsLevel(level.clone()));
            let value = Expr::leaf(Leaf::Column(ColumnId(input)), Interval::BOOLEAN);
            EffectColumn { name: format!("{}[{level}]", column.text), value }
        };
        let coded = levels.iter().skip(has_reference.into()).take(MAX_EFFECTS_PER_TERM + 1);
        Ok(coded.map(build_indicator).collect())
    }
}

fn get_factor_text(factor: &TermFactor) -> String {
    match factor {
        TermFactor::Formula(formula) if let FormulaKind::Name(name) = &*formula.kind => {
            name.text.clone()
        }
        TermFactor::Formula(Formula { span, .. }) | TermFactor::OtherColumns(span) => {
            span.as_str().to_owned()
        }
    }
}

fn match_unary_call<'a>(function: &str, formula: &'a Formula) -> Option<&'a Formula> {
    match &*formula.kind {
        FormulaKind::Call(name, arguments) if name.text == function && arguments.len() == 1 => {
            Some(&arguments[0].value)
        }
        _ => None,
    }
}

pub(super) fn build_standard_normal(index: usize) -> Prior {
    let (z, leaf) = (to_latent_leaf(index), Leaf::Latent(LatentId(index)));
    let variable = ObservedVariable::new(leaf, Domain::default(), String::new());
    let log_density = -0.5 * (z.pow(2.0) + std::f64::consts::TAU.ln());
    Prior {
        distribution: Distribution::new(vec![variable], &log_density),
        normal: Some(NormalForm { mean: 0.0.into(), sd: 1.0.into() }),
        constraints: Vec::new(),
    }
}

/// A formula from which dimensional analysis infers the parameters' magnitudes: the `log_density`
/// before links, with the priors. The latent variables that are not normal count as parameters,
/// from index `parameter_count`.
pub(super) fn build_scale_formula(
    log_density: &Expr,
    latents: &LatentStructure,
    regressions: &[Regression],
    parameter_count: usize,
) -> Expr {
    if latents.is_empty() {
        return log_density.clone();
    }
    let others = latents.iter_priors().filter(|prior| prior.normal.is_none());
    let mut formula =
        log_density + others.map(|it| it.distribution.log_density.clone()).sum::<Expr>();
    for (parameter, terms) in &latents.predictor_terms {
        let is_correlation =
            |leaf| latents.correlations.iter().any(|it| leaf == Leaf::Param(it.parameter));
        let terms = terms.substitute(|leaf| is_correlation(leaf).then(|| 0.0.into()));
        let is_linear = |it: &Regression| it.parameter == parameter.0 && it.link == Link::Identity;
        formula = match regressions.iter().any(is_linear) {
            true => formula.rewrite(|node, _| {
                (node.as_leaf()? == Leaf::Param(*parameter)).then(|| node + &terms)
            }),
            false => formula - (1.0 + terms).pow(2.0),
        };
    }
    latents.substitute_variables(&formula, |index, prior| {
        let range = prior.distribution.variables[0].domain.compute_range();
        let parameter = || Expr::leaf(Leaf::Param(ParameterId(parameter_count + index)), range);
        Some(prior.apply_deviate(&to_latent_leaf(index)).unwrap_or_else(parameter))
    })
}
