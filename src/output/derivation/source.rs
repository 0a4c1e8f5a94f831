//! The inputs of a derivation: a model's formulas without numerical devices, and its names.

use std::collections::HashSet;
use std::f64::consts::LN_2;

use super::recursion::{RecursionDefinition, RecursionSource};
use crate::expr::{
    Binary, ColumnId, Expr, ExprSet, LatentId, Leaf, Op, ParameterId, Unary, rewrite_all,
};
use crate::model::{self, Censoring, CheckedModel, ConstraintKind};
use crate::symbolic::{Converter, SymbolKind};
use crate::syntax::Relation;
use crate::syntax::{FormulaKind, StatementKind, parse_formula};

/// Notes on functions that the language lacks, by name prefix.
const FUNCTION_NOTES: [(&[&str], &str); 5] = [
    (&["digamma", "trigamma"], "digamma and trigamma are the first two derivatives of lgamma."),
    (&["phi"], "phi and Phi are the standard normal density and cdf."),
    (
        &["d1", "d2", "d3"],
        "d1_f is the derivative of f by its first argument, d12_f by its first and second, and so on.",
    ),
    (&["integral"], "integral(f, t, a, b) is the integral of f over t from a to b."),
    (&["sum"], "sum(f, t, a, b) is the sum of f over the whole numbers t from a to b."),
];

pub struct DerivationSource {
    pub log_likelihood: Expr,
    /// Formulas in data and parameters that must not be negative.
    pub support_slacks: Vec<Expr>,
    /// Regressed parameters and `let`s, each after those that it uses.
    pub definitions: Vec<(String, Expr)>,
    pub parameters: Vec<String>,
    pub recursion: RecursionSource,
    pub recursion_definitions: Vec<RecursionDefinition<Expr>>,
    /// The name of each latent variable.
    latents: Vec<String>,
    pub names: NameGenerator,
    bound_variable: String,
    /// The log-likelihood's leaves, with their ranges.
    leaves: Vec<Expr>,
}

impl DerivationSource {
    pub fn new(model: &CheckedModel) -> DerivationSource {
        let mut names = NameGenerator::new(model);
        let mut definitions: Vec<(String, Expr)> = (model.regressions.iter())
            .map(|r| {
                (
                    quote_name(&model.parameters[r.parameter].name.text),
                    model.latents.add_random_terms(&r.value),
                )
            })
            .collect();
        let mut scope = model.scope.clone();
        let regressed = definitions.len();
        for statement in &model.file.statements {
            if let StatementKind::Let(name, formula) = &statement.kind {
                // Lowering a recursive formula again would give it new inputs.
                let formula =
                    if model.series.is_sequential() { &name.to_formula() } else { formula };
                definitions
                    .extend(scope.lower(formula).ok().map(|value| (quote_name(&name.text), value)));
            }
        }
        let constraints = model.row.constraints.iter();
        let constraints = constraints.filter(|constraint| {
            constraint.kind == ConstraintKind::Support && constraint.slack.depends_on_row()
        });
        let all = (definitions.iter().map(|(_, value)| value))
            .chain([&model.row.unstabilized])
            .chain(constraints.map(|constraint| &constraint.slack));
        let all: Vec<Expr> = all.cloned().collect();
        let mut all =
            rewrite_all(&all, |node, args| strip_numerical_devices(model, node, args)).into_iter();
        definitions.iter_mut().zip(&mut all).for_each(|((_, value), stripped)| *value = stripped);

        let log_likelihood = all.next().unwrap_or_else(|| model.row.unstabilized.clone());
        let strip = |formula: &Expr| {
            formula.rewrite(|node, args| strip_numerical_devices(model, node, args))
        };
        let roots: Vec<Expr> = model
            .list_recursion_formulas()
            .iter()
            .map(strip)
            .chain([log_likelihood.clone()])
            .collect();
        let used: ExprSet = roots.iter().flat_map(Expr::collect_nodes).cloned().collect();
        let lets = definitions.split_off(regressed);
        definitions.extend(lets.into_iter().filter(|(_, value)| used.contains(value)));
        definitions.sort_by_key(|(_, value)| value.depth());
        let parameter =
            |(i, parameter): (usize, &model::ModelParameter)| match model.get_regression(i) {
                None => quote_name(&parameter.name.text),
                Some(_) if model.regressions.len() == 1 => names.generate_unique("eta"),
                Some(_) => names.generate_unique(&format!("eta_{}", parameter.name.text)),
            };
        let parameters: Vec<String> = model.parameters.iter().enumerate().map(parameter).collect();
        let recursion = RecursionSource::new(model, strip);
        let recursion_definitions =
            recursion.list_definitions(&parameters, |name| names.generate_unique(name));
        let name_latent = |(index, variable): (usize, &model::LatentVariable)| match model
            .scope
            .is_declared(&variable.name)
        {
            true => quote_name(&variable.name),
            false => names.generate_unique(&format!("z{}", index + 1)),
        };
        DerivationSource {
            parameters,
            recursion,
            recursion_definitions,
            latents: model.latents.variables.iter().enumerate().map(name_latent).collect(),
            leaves: log_likelihood
                .collect_nodes()
                .into_iter()
                .filter(|n| n.as_leaf().is_some())
                .cloned()
                .collect(),
            log_likelihood,
            support_slacks: all.filter(|slack| slack.range().lo < 0.0).collect(),
            definitions,
            bound_variable: names.generate_unique(if model.distribution.is_discrete() {
                "k"
            } else {
                "t"
            }),
            names,
        }
    }

    /// A converter that knows the names of the model's leaves.
    pub fn create_converter(&self, model: &CheckedModel) -> Converter {
        let mut converter = Converter::new(self.bound_variable.clone());
        let positive = self.leaves.iter().filter(|leaf| leaf.range().lo >= 0.0);
        let positive: HashSet<Leaf> = positive.filter_map(Expr::as_leaf).collect();
        let inputs = || {
            model
                .scope
                .inputs
                .iter()
                .enumerate()
                .map(|(i, input)| (Leaf::Column(ColumnId(i)), input))
        };
        for (leaf, input) in inputs() {
            let is_call = matches!(input.source, model::InputSource::Series(_));
            let name = if is_call { input.name.clone() } else { quote_name(&input.name) };
            let value = match &input.source {
                model::InputSource::IsMissing => converter.make_missing_condition(&name),
                model::InputSource::EqualsLevel(text) => {
                    converter.make_text_condition(&name, Relation::Equal, text)
                }
                model::InputSource::ComparesDate(relation, text) => {
                    converter.make_text_condition(&name, *relation, text)
                }
                _ => converter.simplifier.make_symbol(
                    &name,
                    SymbolKind::Column,
                    positive.contains(&leaf),
                ),
            };
            converter.leaves.insert(leaf, value);
        }
        for (leaf, name) in model.get_parameter_leaves().into_iter().zip(&self.parameters) {
            let symbol = converter.simplifier.make_symbol(
                name,
                SymbolKind::Parameter,
                positive.contains(&leaf),
            );
            converter.leaves.insert(leaf, symbol);
        }
        for (leaf, name) in (0..).map(|index| Leaf::Latent(LatentId(index))).zip(&self.latents) {
            let symbol = converter.simplifier.make_symbol(
                name,
                SymbolKind::Parameter,
                positive.contains(&leaf),
            );
            converter.leaves.insert(leaf, symbol);
        }
        let orders = model.series.latent_orders.iter().enumerate();
        let lags =
            orders.flat_map(|(variable, &order)| (1..=order).map(move |lag| (variable, lag)));
        let lags = lags.map(|(variable, lag)| {
            let order = if lag == 1 { String::new() } else { format!(", {lag}") };
            (
                model::to_lagged_latent(variable, lag),
                format!("lag({}{order})", self.latents[variable]),
            )
        });
        for (leaf, name) in
            lags.chain(self.recursion_definitions.iter().map(|it| (it.leaf, it.name.clone())))
        {
            let symbol = converter.simplifier.make_symbol(&name, SymbolKind::Parameter, false);
            converter.leaves.insert(leaf, symbol);
        }
        // In reverse, since an observed variable precedes the bounds that `censored between`
        // defines it by.
        for (leaf, input) in inputs().rev() {
            if let model::InputSource::Formula(formula)
            | model::InputSource::IntervalBound(formula, _) = &input.source
            {
                let value = converter.convert(
                    &formula.rewrite(|node, args| strip_numerical_devices(model, node, args)),
                );
                converter.leaves.insert(leaf, value);
            }
        }
        converter
    }

    pub fn collect_notes(
        &self,
        model: &CheckedModel,
        functions: &[String],
        without_hessian: bool,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        for regression in &model.regressions {
            notes.push(format!(
                "{} is the linear predictor of {}. A coefficient's score is that of {0} times the coefficient's column.",
                self.parameters[regression.parameter], model.parameters[regression.parameter].name.text,
            ));
        }
        for statement in &model.file.statements {
            let term = match &statement.kind {
                StatementKind::Extended(count) => {
                    format!("n*log({0}) - ({0}) - log(n!), for n rows", count.span.as_str())
                }
                StatementKind::Constraint(value, prior) => format!(
                    "the log-density of {} under {}",
                    value.span.as_str(),
                    prior.model.span.join(&statement.span).as_str()
                ),
                _ => continue,
            };
            notes.push(format!(
                "Besides the sum over the rows, the log-likelihood has the term {term}."
            ));
        }
        for (name, set) in model
            .scope
            .level_sets
            .iter()
            .filter(|it| it.1.origin == model::LevelOrigin::Placeholder)
        {
            notes.push(format!("The formulas are for {} levels of {name}. A `levels` statement sets another number.", set.labels.len()));
        }
        if !model.latents.is_empty() {
            let describe = |(variable, name): (&model::LatentVariable, &String)| match model
                .scope
                .is_declared(&variable.name)
            {
                true => variable.span.as_str().trim_start_matches("random").trim().to_owned(),
                false => format!(
                    "{name} ~ normal(0, 1) by {}",
                    model.latents.groupings[variable.grouping].name
                ),
            };
            let variables: Vec<String> =
                model.latents.variables.iter().zip(&self.latents).map(describe).collect();
            notes.push(format!("The formulas are conditional on the random variables. The likelihood integrates the product of the rows' densities over {}.", variables.join(" and ")));
        }
        let between = |censoring| matches!(censoring, &Censoring::Interval { .. });
        let cases = [
            (
                model.observation_scheme.weights.is_some(),
                "In sums over the rows, each row counts by its weight.",
            ),
            (
                model.observation_scheme.censoring.iter().any(between),
                "The formulas are for rows with both ends inside the support. At a missing end the cdf is 0 or 1.",
            ),
            (
                !model.row.kinks.is_empty(),
                "The derivatives hold between the kinks and jumps that abs, min, max or a condition makes.",
            ),
            (
                !self.recursion.is_empty(),
                "Each dv_dx is the derivative of v by x, and follows a recursion of its own. Differentiating those again gives the Hessian. For a coefficient, each term from its linear predictor is multiplied by its column on that row.",
            ),
            (
                without_hessian && self.recursion.is_empty(),
                "The Hessian has too many entries to print. It can still be evaluated numerically.",
            ),
        ];
        let glossary = FUNCTION_NOTES.iter().map(|(starts, note)| {
            (functions.iter().any(|name| starts.iter().any(|start| name.starts_with(start))), *note)
        });
        notes.extend(
            cases.into_iter().chain(glossary).filter(|case| case.0).map(|case| case.1.to_owned()),
        );
        notes
    }
}

/// Removes the parts of a formula that exist only for numerical evaluation.
fn strip_numerical_devices(model: &CheckedModel, node: &Expr, args: &[Expr]) -> Option<Expr> {
    let is_nan = |branch: &Expr| branch.as_constant().is_some_and(f64::is_nan);
    let is_infinite = |end: &Expr| end.as_constant().is_some_and(f64::is_infinite);
    match (node.op(), args) {
        _ if node.is_constant(model::CORRELATION_DIAGONAL) => Some(1.0.into()),
        (Op::Leaf(Leaf::Param(ParameterId(i))), _) => {
            Some(model.latents.add_random_terms(&model.get_regression(*i)?.value))
        }
        // The formulas are for values inside the support.
        (Op::Leaf(leaf @ Leaf::Column(ColumnId(i))), _)
            if matches!(model.scope.inputs[*i].source, model::InputSource::IntervalBound(..)) =>
        {
            Some(Expr::leaf(*leaf, model.distribution.variables.first()?.to_bounded_expr().range()))
        }
        (Op::Leaf(leaf), _) => {
            Some(model.distribution.variables.iter().find(|x| x.leaf == *leaf)?.to_bounded_expr())
        }
        (Op::Unary(Unary::StopGradient), [inner]) => Some(match inner.match_binary(Binary::Less) {
            // Either tail gives the mass of an interval; the choice is a matter of rounding.
            Some((_, median)) if median.is_constant(-LN_2) => 0.0.into(),
            _ if inner.op().is_condition() => inner.clone(),
            _ if node.args()[0].op().is_condition() => inner.clone(),
            // Any shift gives the same log-sum-exp.
            _ => 0.0.into(),
        }),
        (Op::Binary(Binary::Equal), [_, end]) if is_infinite(end) => Some(0.0.into()),
        (Op::Select, [_, value, undefined] | [_, undefined, value]) if is_nan(undefined) => {
            Some(value.clone())
        }
        // Only this form of an integral with moving limits has the right derivatives.
        (Op::Integral(_), [lo, hi, ..])
            if lo.depends_on_parameters() || hi.depends_on_parameters() =>
        {
            Some(node.with_args(args).stabilize())
        }
        _ => None,
    }
}

/// Adds backticks to `name` if a formula needs them.
fn quote_name(name: &str) -> String {
    let bare = match parse_formula("", name).map(|formula| *formula.kind) {
        Ok(FormulaKind::Name(parsed)) => parsed.text == name,
        Ok(FormulaKind::Element(_, index)) => {
            matches!(*index.kind, FormulaKind::Number(_) | FormulaKind::Name(_))
        }
        _ => false,
    };
    if bare && !matches!(name, "pi" | "inf") { name.to_owned() } else { format!("`{name}`") }
}

/// Generates names that the model does not use.
pub struct NameGenerator {
    taken: HashSet<String>,
    count: usize,
}

impl NameGenerator {
    fn new(model: &CheckedModel) -> NameGenerator {
        let lets = model.file.statements.iter().filter_map(|statement| match &statement.kind {
            StatementKind::Let(name, _) => Some(name),
            _ => None,
        });
        let declared = lets.chain(model.parameters.iter().map(|parameter| &parameter.name));
        let columns = model.scope.inputs.iter().map(|input| input.name.clone());
        NameGenerator {
            taken: declared.map(|name| name.text.clone()).chain(columns).collect(),
            count: 0,
        }
    }

    fn generate_unique(&mut self, preferred: &str) -> String {
        let mut name = preferred.to_owned();
        while !self.taken.insert(name.clone()) {
            name.push('0');
        }
        quote_name(&name)
    }

    pub fn generate_numbered(&mut self) -> String {
        self.count += 1;
        self.generate_unique(&format!("u{}", self.count))
    }
}
