//! Finds and disambiguates the statements of a model.

use super::error::{ModelError, ModelErrorKind};
use crate::syntax::{
    Formula, FormulaKind, FunctionRole, ModelFile, RegressionTerms, Statement, StatementKind,
    TermFactor,
};

/// Finds the statement that matches `predicate`. More than one match is an error.
pub(super) fn find_unique_statement<'a>(
    file: &'a ModelFile,
    description: &str,
    predicate: impl Fn(&StatementKind) -> bool,
) -> Result<Option<&'a Statement>, ModelError> {
    let mut found = file.statements.iter().filter(|statement| predicate(&statement.kind));
    match (found.next(), found.next()) {
        (Some(first), Some(second)) => Err(ModelErrorKind::DuplicateStatement {
            statement: description.to_owned(),
            line: first.span.line(),
        }
        .with_span(&second.span)),
        (first, _) => Ok(first),
    }
}

pub(super) fn defines_density(kind: &StatementKind) -> bool {
    use FunctionRole::*;
    matches!(
        kind,
        StatementKind::Distributed { .. } | StatementKind::Define(Density | LogDensity | LogLik, _)
    )
}

/// `regress ~ f(x)` is parsed as the distribution of a column named `regress`. If another statement
/// defines the distribution, this turns it into a regression of the main parameter on one term.
pub(super) fn resolve_ambiguous_regressions(file: &mut ModelFile) {
    let is_ambiguous = |kind: &StatementKind| matches!(kind, StatementKind::Distributed { left, .. } if left.span.as_str() == "regress");
    let mut kinds = file.statements.iter().map(|statement| &statement.kind);
    if !kinds.any(|kind| {
        matches!(kind, StatementKind::Define(..)) || defines_density(kind) && !is_ambiguous(kind)
    }) {
        return;
    }
    for Statement { kind, span } in &mut file.statements {
        if let StatementKind::Distributed { model, arguments, .. } = &*kind
            && is_ambiguous(kind)
        {
            let call = Box::new(FormulaKind::Call(model.clone(), arguments.clone()));
            let term = TermFactor::Formula(Formula { kind: call, span: model.span.join(span) });
            let terms = RegressionTerms::new(vec![vec![term]]);
            *kind = StatementKind::Regress { parameters: Vec::new(), terms };
        }
    }
}
