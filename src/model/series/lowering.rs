//! Lowers `lag`, and `mean`, `var` and `sd` in a formula.

use super::structure::collect_recursive_inputs;
use crate::expr::{ColumnId, Expr, ExprMap, Interval, Leaf, Unary, ensure_sufficient_stack};
use crate::model::error::{ModelError, ModelErrorKind};
use crate::model::input::{InputSource, Lag, ModelInput, SeriesFunction, find_inputs};
use crate::model::latent::{match_latent, to_lagged_latent};
use crate::model::scope::{PendingLag, Scope};
use crate::syntax::{Argument, Formula, FormulaKind, Relation, Span};

/// The state of a recursion holds each lagged value, so its memory grows with the order.
const MAX_LAG_ORDER: f64 = 100_000.0;

impl Scope {
    pub(in crate::model) fn lower_lag(
        &mut self,
        arguments: &[Argument],
        span: &Span,
    ) -> Result<Expr, ModelError> {
        let usage = "the form `lag(EXPR)`, `lag(EXPR, K)` or `lag(EXPR, K, default = VALUE)`";
        let (named, unnamed): (Vec<&Argument>, Vec<_>) =
            arguments.iter().partition(|it| it.name.is_some());
        let default = match named[..] {
            [] => None,
            [Argument { name: Some(label), value }] if label.text == "default" => {
                Some(self.lower(value)?)
            }
            _ => return Err(ModelError::unsupported("`lag`", usage, span)),
        };
        let (formula, order) = match unnamed[..] {
            [only] => (&only.value, 1),
            [first, order] => (&first.value, self.lower_lag_order(&order.value)?),
            _ => return Err(ModelError::unsupported("`lag`", usage, span)),
        };
        let depth = self.resolving.len();
        let argument = match self.lower(formula) {
            Err(error)
                if depth > 0
                    && matches!(*error.kind, ModelErrorKind::CircularDefinition { .. }) =>
            {
                self.resolving.truncate(depth);
                // Its own leaf stands for the argument, which makes the input unique.
                let input = self.inputs.len();
                let argument = Expr::leaf(Leaf::Recursive(ColumnId(input)), Interval::ANY);
                self.pending_lags.push(PendingLag {
                    input,
                    argument: formula.clone(),
                    bound: self.bound.clone(),
                });
                return self.add_series_input(
                    SeriesFunction::Lag(Lag { argument, order, default }),
                    Interval::ANY,
                    span,
                );
            }
            other => other?,
        };
        if order == 0 {
            return Ok(argument);
        } else if !argument.collect_leaves().into_iter().any(|leaf| match_latent(leaf).is_some()) {
            let range =
                default.as_ref().map_or(argument.range(), |it| it.range().hull(argument.range()));
            return self.add_series_input(
                SeriesFunction::Lag(Lag { argument, order, default }),
                range,
                span,
            );
        }
        let shifted = self.shift_latents(&argument, order, span, &mut ExprMap::default())?;
        let Some(default) = default else { return Ok(shifted) };
        let step = self.add_series_input(SeriesFunction::LatentStep, Interval::ANY, span)?;
        Ok(step.less(order as f64).apply(Unary::StopGradient).select(default, shifted))
    }

    /// Lowers `lag(x) == "a"` as `lag(x == "a")`, since only a column compares with text.
    pub(in crate::model) fn lower_lagged_comparison(
        &mut self,
        arguments: &[Argument],
        (relation, text): (Relation, &Formula),
        span: &Span,
    ) -> Result<Expr, ModelError> {
        let mut arguments = arguments.to_vec();
        if let Some(Argument { value, .. }) = arguments.first_mut() {
            *value.kind = FormulaKind::Compare(value.clone(), vec![(relation, text.clone())]);
        }
        self.lower_lag(&arguments, span)
    }

    fn lower_lag_order(&mut self, formula: &Formula) -> Result<usize, ModelError> {
        let order = self.lower(formula)?.as_constant();
        let order =
            order.filter(|order| order.fract() == 0.0 && (0.0..=MAX_LAG_ORDER).contains(order));
        let requirement =
            "a constant integer from 0 to 100,000; write a default as `default = VALUE`";
        let error = || ModelError::unsupported("the order of a `lag`", requirement, &formula.span);
        Ok(order.ok_or_else(error)? as usize)
    }

    /// The lag of `formula`, as the same formula in lagged latent variables and lags of the rest.
    fn shift_latents(
        &mut self,
        formula: &Expr,
        order: usize,
        span: &Span,
        cache: &mut ExprMap<Expr>,
    ) -> Result<Expr, ModelError> {
        if let Some(known) = cache.get(formula) {
            return Ok(known.clone());
        }
        let shifted = if let Some((variable, lag)) = formula.as_leaf().and_then(match_latent) {
            Expr::leaf(to_lagged_latent(variable, lag + order), formula.range())
        } else if formula.collect_leaves().into_iter().any(|leaf| match_latent(leaf).is_some()) {
            let shift = |argument| {
                ensure_sufficient_stack(|| self.shift_latents(argument, order, span, cache))
            };
            formula.with_args(&formula.args().iter().map(shift).collect::<Result<Vec<_>, _>>()?)
        } else if formula.as_constant().is_some() {
            formula.clone()
        } else {
            // The rows before it are covered by `initial` or are conditioned on, so any default will do.
            let is_lagged =
                |input: &usize| self.inputs[*input].source.get_series_function().is_some();
            let default = (!find_inputs(formula).iter().any(is_lagged)).then(|| formula.clone());
            let lag = Lag { argument: formula.clone(), order, default };
            self.add_series_input(SeriesFunction::Lag(lag), formula.range(), span)?
        };
        cache.insert(formula.clone(), shifted.clone());
        Ok(shifted)
    }

    /// Lowers the arguments that had to wait for a definition.
    pub(in crate::model) fn lower_pending_lags(&mut self) -> Result<(), ModelError> {
        while let Some(PendingLag { input, argument, bound }) = self.pending_lags.pop() {
            let outer = std::mem::replace(&mut self.bound, bound);
            let lowered = self.lower(&argument);
            self.bound = outer;
            let (lowered, span) = (lowered?, &argument.span);
            check_operand(&lowered, span)?;
            if let InputSource::Recursive(SeriesFunction::Lag(lag)) = &mut self.inputs[input].source
            {
                lag.argument = lowered;
            }
        }
        Ok(())
    }

    /// Lowers the summary `name`, which is `mean`, `var` or `sd`.
    pub(in crate::model) fn lower_summary(
        &mut self,
        name: &str,
        argument: &Expr,
        span: &Span,
    ) -> Result<Expr, ModelError> {
        let (argument, non_negative) = (argument.clone(), Interval::new(0.0, f64::MAX));
        let range = argument.range().with_integer(false);
        let variance = match name {
            "mean" => return self.add_series_input(SeriesFunction::Mean(argument), range, span),
            _ if argument.depends_on_parameters() => {
                let mean =
                    self.add_series_input(SeriesFunction::Mean(argument.clone()), range, span)?;
                SeriesFunction::Mean((argument - mean).pow(2.0))
            }
            _ => SeriesFunction::Variance(argument),
        };
        let variance = self.add_series_input(variance, non_negative, span)?;
        Ok(if name == "sd" { variance.apply(Unary::Sqrt) } else { variance })
    }

    /// The leaf of an input that is named by its source text. Equal functions share one input.
    fn add_series_input(
        &mut self,
        function: SeriesFunction,
        range: Interval,
        span: &Span,
    ) -> Result<Expr, ModelError> {
        function.iter_operands().try_for_each(|operand| check_operand(operand, span))?;
        let is_recursive = function == SeriesFunction::LatentStep
            || function.iter_operands().any(Expr::depends_on_parameters);
        let source = if is_recursive {
            InputSource::Recursive(function)
        } else {
            InputSource::Series(function)
        };
        let id = ColumnId(
            self.inputs.iter().position(|input| input.source == source).unwrap_or_else(|| {
                let (name, span) = (span.as_str().to_owned(), span.clone());
                self.inputs.push(ModelInput { name, span, source, is_file_column: false });
                self.inputs.len() - 1
            }),
        );
        Ok(Expr::leaf(if is_recursive { Leaf::Recursive(id) } else { Leaf::Column(id) }, range))
    }

    /// Rejects a recursion in a formula that must be known before the fit.
    pub(in crate::model) fn check_not_recursive(
        &self,
        formula: &Expr,
        feature: &'static str,
        span: &Span,
    ) -> Result<(), ModelError> {
        let recursive = collect_recursive_inputs(&self.inputs, find_inputs(formula));
        let requirement =
            "a formula in the data alone, without a recursive `let` or the `lag` of a parameter";
        if recursive.is_empty() {
            Ok(())
        } else {
            Err(ModelError::unsupported(feature, requirement, span))
        }
    }
}

fn check_operand(operand: &Expr, span: &Span) -> Result<(), ModelError> {
    for leaf in operand.collect_leaves() {
        let requirement = match leaf {
            Leaf::Placeholder(_) => {
                "a formula without the variable of an enclosing sum or integral, unless the sum has a constant range of up to 128 terms"
            }
            Leaf::Aggregate(_) | Leaf::Coefficient(_) | Leaf::RowOperation(_) => {
                "a formula in the columns and the declared parameters"
            }
            _ if match_latent(leaf).is_some() => "a formula without a random variable",
            _ => continue,
        };
        return Err(ModelError::unsupported(
            "a recursion, a `default` or a summary",
            requirement,
            span,
        ));
    }
    Ok(())
}
