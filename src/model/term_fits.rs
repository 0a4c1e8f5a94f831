//! Lowers regression terms, in which summaries and bases are fitted to the rows.

use super::error::ModelError;
use super::scope::Scope;
use super::term_function::{PendingTerm, TermFits, TermFunction};
use crate::expr::{Expr, Interval, Leaf, StatisticId};
use crate::syntax::{Argument, Formula, FormulaKind, Name, Span};

/// The formulas of a basis grow with the square of this.
const MAX_BASIS_COLUMNS: usize = 50;

impl Scope {
    /// Lowers a regression term to its columns: several for `ns` and `poly`, and otherwise one.
    pub fn lower_term(&mut self, formula: &Formula) -> Result<Vec<Expr>, ModelError> {
        // A `let` with a summary means something else outside a term.
        let resolved = self.resolved.clone();
        self.term_fits.is_active = true;
        let columns = match &*formula.kind {
            FormulaKind::Call(name, arguments) if is_basis_call(formula) => {
                self.lower_basis(name, arguments, &formula.span)
            }
            _ => self.lower_data(formula, "a regression term").map(|column| vec![column]),
        };
        (self.resolved, self.term_fits.is_active) = (resolved, false);
        columns
    }

    fn lower_basis(
        &mut self,
        name: &Name,
        arguments: &[Argument],
        span: &Span,
    ) -> Result<Vec<Expr>, ModelError> {
        let (label, function, usage): (_, fn(usize) -> TermFunction, _) = match name.text.as_str() {
            "ns" => (
                "df",
                TermFunction::Spline,
                "a column and from 1 to 50 degrees of freedom, as in `ns(age, 3)`",
            ),
            _ => (
                "degree",
                TermFunction::Polynomial,
                "a column and a degree from 1 to 50, as in `poly(age, 2)`",
            ),
        };
        let misused = || ModelError::unsupported("this term", usage, span);
        let [Argument { name: None, value }, size] = arguments else { return Err(misused()) };
        let count = self.lower(&size.value)?.as_constant().filter(|count| {
            size.name.as_ref().is_none_or(|name| name.text == label)
                && count.fract() == 0.0
                && (1.0..=MAX_BASIS_COLUMNS as f64).contains(count)
        });
        self.apply_term_function(function(count.ok_or_else(misused)? as usize), value, span)
    }

    /// Lowers a summary such as `mean(age)` in a regression term. `None` for any other call.
    pub(super) fn lower_term_summary(
        &mut self,
        name: &str,
        arguments: &[Argument],
        span: &Span,
    ) -> Result<Option<Expr>, ModelError> {
        if !self.term_fits.is_active || arguments.iter().any(|argument| argument.name.is_some()) {
            return Ok(None);
        }
        let function = match (name, arguments) {
            // A lag is taken before any row is dropped, so a summary in it is that of the series.
            ("lag", _) => {
                self.term_fits.is_active = false;
                let lag = self.lower_lag(arguments, span);
                self.term_fits.is_active = true;
                return lag.map(Some);
            }
            ("mean", [_]) => TermFunction::Mean,
            ("sd", [_]) => TermFunction::Variance(0.5),
            ("var", [_]) => TermFunction::Variance(1.0),
            ("min", [_]) => TermFunction::Quantile(0.0),
            ("median", [_]) => TermFunction::Quantile(0.5),
            ("max", [_]) => TermFunction::Quantile(1.0),
            ("quantile", [_, probability]) => {
                let probability = self
                    .lower(&probability.value)?
                    .as_constant()
                    .filter(|p| (0.0..=1.0).contains(p));
                TermFunction::Quantile(probability.ok_or_else(|| {
                    ModelError::unsupported("`quantile`", "a probability from 0 to 1", span)
                })?)
            }
            _ => return Ok(None),
        };
        Ok(self.apply_term_function(function, &arguments[0].value, span)?.pop())
    }

    fn apply_term_function(
        &mut self,
        function: TermFunction,
        argument: &Formula,
        span: &Span,
    ) -> Result<Vec<Expr>, ModelError> {
        let argument = self.lower_data(argument, "a regression term")?;
        let TermFits { constants, pending, .. } = &mut self.term_fits;
        if let Some(constants) =
            constants.get(span.as_str()).filter(|it| it.len() == function.count_constants())
        {
            return Ok(function.build_columns(constants, &argument));
        }
        let index = pending
            .iter()
            .position(|term| term.span.as_str() == span.as_str())
            .unwrap_or_else(|| {
                pending.push(PendingTerm { function, argument, span: span.clone() });
                pending.len() - 1
            });
        let first: usize = pending[..index].iter().map(|term| term.function.count_columns()).sum();
        let to_leaf = |index| Expr::leaf(Leaf::Aggregate(StatisticId(index)), Interval::ANY);
        Ok((first..first + function.count_columns()).map(to_leaf).collect())
    }
}

/// Whether `formula` is a call of `ns` or `poly`.
pub fn is_basis_call(formula: &Formula) -> bool {
    matches!(&*formula.kind, FormulaKind::Call(name, _) if matches!(name.text.as_str(), "ns" | "poly"))
}
