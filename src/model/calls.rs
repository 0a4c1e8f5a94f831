//! Applies a function of the language to lowered arguments, in a scope.

use super::distribution::{Distribution, ObservedVariable};
use super::error::{ModelError, ModelErrorKind, format_argument_count, suggest};
use super::functions::FUNCTIONS;
use super::input::{Aggregate, AggregateKind, InputSource};
use super::library::get_built_in_source;
use super::scope::Scope;
use crate::expr::{Binary, Expr, Interval, Leaf, StatisticId, Unary};
use crate::syntax::{Name, Span};

/// The names to suggest that are not in `FUNCTIONS`.
const OTHER_FUNCTIONS: [&str; 13] = [
    "min",
    "max",
    "normalize",
    "quantile",
    "hazard",
    "at",
    "average",
    "derivative",
    "missing",
    "lag",
    "mean",
    "var",
    "sd",
];

impl Scope {
    /// `span` is that of the whole call.
    pub(super) fn apply_function(
        &mut self,
        function: &Name,
        args: &[Expr],
        span: &Span,
    ) -> Result<Expr, ModelError> {
        let name = function.text.as_str();
        let wrong_count = |expected| ModelError::argument_count(name, expected, args.len(), span);
        let misplaced = |context| Err(ModelError::misplaced_call(name, context, span));
        if let Some(aggregate) = self.apply_aggregate(name, args) {
            return Ok(aggregate);
        }
        match (name, args) {
            ("min" | "max", _) => {
                Expr::reduce_balanced(if name == "min" { Binary::Min } else { Binary::Max }, args)
                    .filter(|_| args.len() > 1)
                    .ok_or_else(|| wrong_count("2 or more arguments (or 1, in a start)".into()))
            }
            ("normalize", [formula]) if !self.variables.is_empty() => {
                let log = formula.ln();
                Ok((&log - Distribution::new(self.variables.clone(), &log).ln_mass()).exp())
            }
            ("normalize", [_]) => misplaced("a model with a `data` line"),
            ("E" | "P", [_]) | ("quantile" | "hazard" | "cumulative_hazard", [_, _]) => {
                self.query_distribution(name, args, span)
            }
            ("normalize" | "E" | "P", _) => Err(wrong_count(format_argument_count(1))),
            ("quantile" | "hazard" | "cumulative_hazard", _) => {
                Err(wrong_count(format_argument_count(2)))
            }
            ("sum" | "product" | "integral", _) => Err(ModelError::unsupported(
                "a sum, product or integral",
                "a range, as in `sum(x^k for k in 0..n)`; only a `start` can sum over the rows",
                span,
            )),
            ("mean" | "sd" | "var", [argument]) => self.lower_summary(name, argument, span),
            ("mean" | "sd" | "var", _) => Err(wrong_count(format_argument_count(1))),
            ("median", _) => {
                misplaced("a `start` or a regression term, with one formula in the columns")
            }
            ("factor" | "offset", _) => misplaced("`regress`, as a separate term"),
            _ => match (FUNCTIONS.iter().filter(|(known, ..)| *known == name))
                .min_by_key(|(_, arity, _)| arity.abs_diff(args.len()))
            {
                Some((_, expected, build)) if *expected == args.len() => Ok(build(args)),
                _ if get_built_in_source(name).is_ok() && args.len() > 1 => {
                    Err(ModelErrorKind::ModelCalledAsFunction { name: name.into() }.with_span(span))
                }
                Some((_, expected, _)) => Err(wrong_count(format_argument_count(*expected))),
                None => {
                    let known = FUNCTIONS.iter().map(|function| function.0);
                    let suggestion = suggest(name, known.chain(OTHER_FUNCTIONS));
                    let kind = ModelErrorKind::UnknownFunction { name: name.into(), suggestion };
                    Err(kind.with_span(&function.span))
                }
            },
        }
    }

    /// Applies an aggregate function. `None` outside a start formula, or for other functions.
    fn apply_aggregate(&mut self, name: &str, args: &[Expr]) -> Option<Expr> {
        let kind = match (name, args) {
            ("mean", [_]) => AggregateKind::Mean,
            ("sum", [_]) => AggregateKind::Sum,
            ("var" | "sd", [_]) => AggregateKind::Variance,
            ("min", [_]) => AggregateKind::Quantile(0.0),
            ("median", [_]) => AggregateKind::Quantile(0.5),
            ("max", [_]) => AggregateKind::Quantile(1.0),
            ("quantile", [_, p]) => AggregateKind::Quantile(p.as_constant()?.clamp(0.0, 1.0)),
            _ => return None,
        };
        let aggregates = self.aggregates.as_mut()?;
        aggregates.push(Aggregate { kind, argument: args[0].clone() });
        let value = Expr::leaf(Leaf::Aggregate(StatisticId(aggregates.len() - 1)), Interval::ANY);
        Some(if name == "sd" { value.apply(Unary::Sqrt) } else { value })
    }

    /// Applies `E`, `P`, `quantile`, `hazard` or `cumulative_hazard` under the fitted distribution.
    fn query_distribution(
        &self,
        name: &str,
        args: &[Expr],
        span: &Span,
    ) -> Result<Expr, ModelError> {
        let Some(distribution) = &self.distribution else {
            return Err(ModelError::misplaced_call(name, "a `report` or a hypothesis", span));
        };
        let unsupported =
            |feature, requirement| Err(ModelError::unsupported(feature, requirement, span));
        if !distribution.is_density {
            return unsupported(
                "a query of the fitted distribution",
                "a `density`, not a `loglik` or `~` lines that depend on each other",
            );
        }
        // In `log(y) ~ normal(...)`, the formula on the left is the variable.
        let argument = args[0].rewrite(|node, _| {
            let source = InputSource::Formula(node.clone());
            let mut variables = distribution.variables.iter();
            let variable = variables.find(|x| self.inputs[x.input_index()].source == source);
            variable.map(ObservedVariable::to_bounded_expr)
        });
        let is_variable = |leaf: Leaf| distribution.variables.iter().any(|x| x.leaf == leaf);
        let others = argument.collect_leaves().into_iter().filter(|leaf| !is_variable(*leaf));
        for input in
            others.filter_map(|leaf| if let Leaf::Column(id) = leaf { Some(id.0) } else { None })
        {
            if self.column_aliases.is_none() {
                // It may be the column of the observed variable, which only a binding can tell.
                return Ok(f64::NAN.into());
            } else if let Some(x) =
                distribution.variables.iter().find(|x| self.is_made_from(x.input_index(), input))
            {
                let (column, variable) =
                    (self.inputs[input].name.clone(), self.inputs[x.input_index()].name.clone());
                return Err(ModelErrorKind::NotTheVariable { column, variable }.with_span(span));
            }
        }
        let distribution = distribution.find_marginal(&argument).unwrap_or(distribution);
        match (name, &distribution.variables[..]) {
            ("E", _) => Ok(distribution.build_expectation(&argument)),
            ("P", _) => Ok(distribution.build_probability(&argument)),
            (_, variables)
                if variables.len() != 1 || !argument.as_leaf().is_some_and(is_variable) =>
            {
                unsupported("this function", "the one observed variable as its first argument")
            }
            ("hazard", _) => Ok(distribution.ln_hazard(&args[1]).exp()),
            ("cumulative_hazard", _) => {
                let x = distribution.variables[0].to_bounded_expr();
                Ok(-distribution.build_probability(&args[1].less(x)).ln())
            }
            _ if args[1].as_constant().is_some_and(|p| !(0.0..=1.0).contains(&p)) => {
                unsupported("`quantile`", "a probability from 0 to 1, such as 0.99")
            }
            _ => Ok(distribution.build_quantile(&args[1])),
        }
    }

    /// Whether `input` reads a column from which the input `variable` is computed.
    fn is_made_from(&self, variable: usize, input: usize) -> bool {
        let name = &self.inputs[input].name;
        let mut aliases = self.column_aliases.iter().flatten();
        let parts = match &self.inputs[variable].source {
            InputSource::Formula(formula) => formula.collect_leaves(),
            _ => Vec::new(),
        };
        self.inputs[variable].name == *name
            && self.inputs[variable].is_file_column == self.inputs[input].is_file_column
            || aliases.any(|(alias, index)| alias == name && *index == variable)
            || parts
                .iter()
                .any(|leaf| matches!(leaf, Leaf::Column(id) if self.is_made_from(id.0, input)))
    }
}
