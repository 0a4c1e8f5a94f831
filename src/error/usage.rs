//! Invalid options and arguments.

use thiserror::Error;

use super::hint::{Hint, OptionName};
use super::saved_fit::SavedFitFault;
use crate::syntax::Span;

/// An invalid option or argument.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum UsageError {
    #[error(
        "the last element of a simplex is 1 less the others, so it needs values for them that agree"
    )]
    DependentElement { span: Span },
    #[error("`{name}` is not a parameter of the model")]
    UnknownParameter { name: String, span: Span, suggestion: Option<String>, known: String },
    #[error("expected a number assigned to a parameter, as in `sigma = 2`")]
    NotAnAssignment { span: Span },
    #[error("`{name}` is given two values")]
    AssignedTwice { name: String, span: Span },
    #[error("{value} is outside the domain, `{domain}`")]
    OutsideDomain { value: f64, domain: String, span: Span },
    #[error("these values do not satisfy the bounds that the parameters set for each other")]
    ConstraintsViolated,
    #[error("there is no value for {names}")]
    MissingValues { names: String },
    #[error("the hypothesis restricts nothing: it holds whatever the free parameters are")]
    EmptyHypothesis,
    #[error("the hypothesis is impossible: no values in the parameters' domains satisfy it")]
    ImpossibleHypothesis,
    #[error("the hypothesis contradicts itself or a fixed value")]
    Contradiction { span: Span },
    #[error("the terms in this equation have different numbers of coefficients")]
    TermLengthMismatch { span: Span },
    #[error("{operation} needs {requirement}")]
    Unavailable { operation: &'static str, requirement: &'static str },
    #[error("{operation} cannot be computed on partitioned data")]
    NotPartitionable { operation: &'static str, requirement: &'static str },
    #[error("the model reads columns, but there is no covariate table")]
    MissingCovariates,
    #[error("clustered standard errors require the robust or the bootstrap estimator")]
    ClusterMethod,
    #[error("there is no column `{name}` to plot")]
    UnknownPlotColumn { name: String, known: String },
    #[error("cannot load {origin}: {fault}")]
    UnreadableFit { origin: String, fault: SavedFitFault },
    #[error("only a `report` can be added to a fitted model; this statement requires a new fit")]
    RequiresRefit { span: Span },
    #[error(
        "fractional `weights` have two meanings under robust or bootstrap errors: `frequency weights` or `sampling weights`"
    )]
    AmbiguousWeights,
    #[error(
        "`sampling weights` give no likelihood, so there is no expected information, outer-product estimator or profile interval"
    )]
    SamplingWeightsMethod,
    #[error("the plot cannot be drawn: {reason}")]
    PlotFailed { reason: String },
    #[error("{option} must be {expected}")]
    InvalidOption { option: &'static str, expected: &'static str },
    #[error("`{first}` and `{second}` cannot be ranked together: {reason}")]
    Incomparable { first: String, second: String, reason: &'static str },
    #[error("`{smaller}` is not nested in `{larger}`: {reason}")]
    NotNested { smaller: String, larger: String, reason: &'static str },
}

impl UsageError {
    pub(crate) const SPANS_CLUSTERS: UsageError = UsageError::Unavailable {
        operation: "clustering a model with random effects",
        requirement: "each level within one cluster",
    };

    pub(super) fn span(&self) -> Option<&Span> {
        use UsageError::*;
        match self {
            UnknownParameter { span, .. }
            | NotAnAssignment { span }
            | AssignedTwice { span, .. }
            | OutsideDomain { span, .. }
            | Contradiction { span }
            | DependentElement { span }
            | RequiresRefit { span }
            | TermLengthMismatch { span } => Some(span),
            _ => None,
        }
    }

    pub(super) fn help(&self) -> Option<String> {
        use UsageError::*;
        Some(match self {
            UnknownParameter { suggestion: Some(name), .. } => format!("did you mean `{name}`?"),
            UnknownParameter { known, .. } => format!("the parameters are {known}"),
            UnknownPlotColumn { known, .. } => format!("the columns are {known}"),
            AmbiguousWeights => "write `frequency weights` if they count observations, or `sampling weights` if they are survey or inverse-probability weights".into(),
            SamplingWeightsMethod => "use the robust or the bootstrap estimator, with Wald or bootstrap intervals".into(),
            NotPartitionable { requirement, .. } => format!("use {requirement}"),
MissingValues { .. } => "give every parameter a value".into(),
            MissingCovariates => "give a file of covariates, or define their values".into(),
            _ => return None,
        })
    }

    pub(super) fn hints(&self) -> Vec<Hint> {
        use UsageError::*;
        match self {
            MissingValues { .. } => vec![OptionName::At.hint_with("mu=0,sigma=1")],
            MissingCovariates => vec![
                OptionName::Covariates.hint_with("FILE"),
                OptionName::With.hint_with("let n = 10"),
            ],
            ClusterMethod => vec![OptionName::Errors.hint(), OptionName::Cluster.hint()],
            SamplingWeightsMethod => vec![OptionName::Errors.hint(), OptionName::Intervals.hint()],
            Contradiction { .. } => vec![OptionName::Fix.hint()],
            _ => Vec::new(),
        }
    }
}
