//! The terms of the log-likelihood that count once for the sample: `extended` and `constraint`.

use super::error::{ModelError, ModelErrorKind};
use super::scope::Scope;
use super::statements::find_unique_statement;
use crate::expr::{Expr, Interval, Leaf, StatisticId, Unary};
use crate::syntax::{FunctionRole, ModelFile, Span, Statement, StatementKind};

/// The number of observations, in the result of [`SampleTerms::build_sum`].
const SAMPLE_SIZE: Leaf = Leaf::RowSum(StatisticId(0));

/// Formulas in the parameters that are not regressed, and in coefficients.
#[derive(Clone, Default)]
pub struct SampleTerms {
    /// The mean of the Poisson distribution of the sample size.
    pub expected_count: Option<Expr>,
    /// The log-density of each `constraint`.
    pub constraints: Vec<Expr>,
}

impl SampleTerms {
    pub(super) fn lower(file: &ModelFile, scope: &mut Scope) -> Result<SampleTerms, ModelError> {
        find_unique_statement(file, "`extended`", |kind| {
            matches!(kind, StatementKind::Extended(_))
        })?;
        let mut terms = SampleTerms::default();
        for Statement { kind, span } in &file.statements {
            match kind {
                StatementKind::Extended(count) => {
                    let count = scope.lower(count)?;
                    terms.expected_count = Some(check_scalar(count, scope, span)?);
                }
                StatementKind::Constraint(value, reference) => {
                    let call = scope.bind_call(&reference.model, &reference.arguments)?;
                    let points = [scope.lower(value)?];
                    let log =
                        call.build_function(&reference.model, FunctionRole::LogDensity, &points)?;
                    terms.constraints.push(check_scalar(log, scope, span)?);
                }
                _ => {}
            }
        }
        Ok(terms)
    }

    pub fn is_empty(&self) -> bool {
        self.expected_count.is_none() && self.constraints.is_empty()
    }

    /// The sum of the terms. The sample size is the run-time scalar 0.
    pub fn build_sum(&self) -> Expr {
        self.build_sum_at(&Expr::leaf(SAMPLE_SIZE, Interval::new(0.0, f64::MAX)))
    }

    /// The sum of the terms for this sample `size`.
    pub fn build_sum_at(&self, size: &Expr) -> Expr {
        let poisson = |mean: &Expr| size * mean.ln() - mean - (size + 1.0).apply(Unary::LnGamma);
        self.expected_count.iter().map(poisson).chain(self.constraints.iter().cloned()).sum()
    }

    pub(super) fn map(&self, transform: impl Fn(&Expr) -> Expr) -> SampleTerms {
        SampleTerms {
            expected_count: self.expected_count.as_ref().map(&transform),
            constraints: self.constraints.iter().map(transform).collect(),
        }
    }
}

fn check_scalar(term: Expr, scope: &mut Scope, span: &Span) -> Result<Expr, ModelError> {
    scope.check_no_columns(&term, span)?;
    let leaves = term.collect_leaves();
    for name in scope.regressed.clone() {
        if scope.find_parameter_leaf(&name).is_some_and(|leaf| leaves.contains(&leaf)) {
            return Err(ModelErrorKind::RegressedInScalar { name }.with_span(span));
        }
    }
    if leaves.is_empty()
        || !leaves.iter().all(|leaf| matches!(leaf, Leaf::Param(_) | Leaf::Coefficient(_)))
    {
        return Err(ModelError::unsupported(
            "this statement",
            "a formula in parameters and coefficients",
            span,
        ));
    }
    Ok(term)
}
