//! Failures of a fit or a simulation.

use thiserror::Error;

use super::hint::{Hint, OptionName};
use super::kind::ErrorKind;
use crate::syntax::Span;

/// The reason that there is no estimate.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum FitError {
    #[error("the likelihood has no maximum: it grows without bound as {motion}")]
    Unbounded { motion: String, cause: Option<String> },
    #[error(
        "the likelihood has no maximum: it becomes infinite as the bound of the support, which depends on {names}, reaches an observation"
    )]
    Singularity { names: String },
    #[error("the likelihood has no maximum: it increases monotonically as {motion}")]
    Diverges { motion: String, discrete: bool },
    #[error("{what}")]
    Unidentified { what: String, cause: Option<String> },
    #[error("no maximum could be verified; the search ended near {near}")]
    NotConverged { near: String },
    #[error("{cause} (rows dropped for a missing value: {count})")]
    AfterDroppedRows { cause: Box<FitError>, count: usize },
    #[error("the data have magnitude {size}, whose square is beyond the range of a double")]
    OutOfRange { size: String },
    #[error("no values of the parameters were found at which every row has a positive likelihood")]
    Infeasible,
    #[error("the log-likelihood could not be evaluated: {reason}")]
    EvaluationFailed { reason: String },
    #[error("`{variable}` takes only the values {} and {}, but the model gives it a continuous density", values[0], values[1])]
    TwoValuedData { variable: String, values: [f64; 2] },
    #[error("`{variable}` ranges from {} to {} and appears to be in {unit}, but the model is periodic in it with period {}", range[0], range[1], format_period(*period))]
    AngleUnit { variable: String, range: [f64; 2], period: f64, unit: &'static str, cycle: f64 },
    #[error("this {operation} {} at {at}, and no maximum was found elsewhere", if *is_infinite { "diverges" } else { "is undefined or does not converge" })]
    DivergentRange { operation: &'static str, is_infinite: bool, at: String, span: Option<Span> },
    #[error("the formula is not a density: {finding}")]
    NotADensity { finding: String, span: Option<Span> },
    #[error(
        "this does not agree with the density: at {at} it gives a probability of {typed}, where the density gives {integrated}"
    )]
    InconsistentCdf { at: String, typed: String, integrated: String, span: Span },
    #[error(
        "no distribution to draw from: the density has no finite, positive mass at these values"
    )]
    NotNormalizable,
    #[error("no distribution to draw row {position} of a series from at these values")]
    UndefinedSeries { position: usize },

    #[error(
        "{failed} of the {replicates} bootstrap replicates have no fit, which is more than half"
    )]
    BootstrapFailed { failed: usize, replicates: usize },
    /// The error of a group that another process fitted.
    #[error("{message}")]
    OnWorker { kind: ErrorKind, message: String, help: Option<String> },
}

impl FitError {
    pub(super) fn kind(&self) -> ErrorKind {
        use FitError::*;
        match self {
            FitError::AfterDroppedRows { cause, .. } => cause.kind(),
            Unbounded { .. } | Singularity { .. } | Diverges { .. } => ErrorKind::NoMaximum,
            Unidentified { .. } => ErrorKind::Unidentified,
            OnWorker { kind, .. } => *kind,
            NotConverged { .. }
            | OutOfRange { .. }
            | Infeasible
            | EvaluationFailed { .. }
            | BootstrapFailed { .. } => ErrorKind::NotConverged,
            NotADensity { .. } | NotNormalizable | UndefinedSeries { .. } => ErrorKind::NotADensity,
            InconsistentCdf { .. } | DivergentRange { .. } => ErrorKind::Model,
            TwoValuedData { .. } | AngleUnit { .. } => ErrorKind::Data,
        }
    }

    pub(super) fn span(&self) -> Option<&Span> {
        match self {
            FitError::AfterDroppedRows { cause, .. } => cause.span(),
            FitError::NotADensity { span, .. } | FitError::DivergentRange { span, .. } => {
                span.as_ref()
            }
            FitError::InconsistentCdf { span, .. } => Some(span),
            _ => None,
        }
    }

    pub(super) fn help(&self) -> Option<String> {
        use FitError::*;
        Some(match self {
            FitError::AfterDroppedRows { cause, .. } => return cause.help(),
            Unbounded { cause: Some(cause), .. } | Unidentified { cause: Some(cause), .. } => cause.clone(),
            Unbounded { .. } => "restrict the domain of one of these parameters, or fix it".into(),
            Singularity { .. } => "restrict the shape so that the density is finite there, or fix that bound".into(),
            Diverges { discrete: true, .. } => "these columns separate the outcomes, completely or for some rows; remove a term, or merge levels".into(),
            Diverges { .. } => "some rows that these coefficients describe have no event; remove a term, or merge levels".into(),
            Unidentified { .. } => "write the model with fewer parameters, or fix one".into(),
            NotConverged { .. } => "center any column whose mean is large relative to its spread, restrict the domains, give start values, or fix a weakly identified parameter".into(),
            OutOfRange { .. } => "rescale the data to a magnitude nearer to 1".into(),
            Infeasible => "check the formula and the domains against the data, or give start values at which the likelihood is positive".into(),
            NotADensity { .. } => "look for a missing factor or a wrong support; `normalize(...)` divides by the integral, and `loglik =` need not be a density; for a cure fraction, give `survival =` alone".into(),
            TwoValuedData { .. } => "for a binary outcome use a mass function on 0 and 1, such as `bernoulli`, whose regression is logistic regression; `loglik =` fits a formula without this check".into(),
AngleUnit { period, cycle, .. } => {
let turn = if (std::f64::consts::TAU / period).fract() == 0.0 { "2 * pi".into() } else { format_period(*period) };
format!("convert the column with a formula: multiply it by `{turn} / {cycle}`; if the unit is already correct, reduce the values to one period")
}
DivergentRange { .. } => "check the range and the domains of the parameters; a sum of oscillating terms must converge within 65,536 terms".into(),
InconsistentCdf { .. } => "correct the line, or remove it so that the density is integrated".into(),
            NotNormalizable | EvaluationFailed { .. } => return None,
            UndefinedSeries { .. } => "an explosive recursion overflows; choose values at which the series is stable".into(),
            OnWorker { help, .. } => return help.clone(),
            BootstrapFailed { .. } => "use profile intervals, which need no resampling".into(),
        })
    }

    pub(super) fn hints(&self) -> Vec<Hint> {
        use FitError::*;
        let (fix, start) = (OptionName::Fix.hint(), OptionName::Start.hint());
        match self {
            FitError::AfterDroppedRows { cause, .. } => cause.hints(),
            Unbounded { cause: None, .. }
            | Unidentified { cause: None, .. }
            | Singularity { .. } => vec![fix],
            NotConverged { .. } => vec![start, fix],
            Infeasible => vec![start],
            BootstrapFailed { .. } => vec![OptionName::Intervals.hint_with("profile")],
            _ => Vec::new(),
        }
    }
}

fn format_period(period: f64) -> String {
    match period / std::f64::consts::PI {
        1.0 => "pi (radians)".into(),
        2.0 => "2 pi (radians)".into(),
        _ => (period as f32).to_string(),
    }
}
