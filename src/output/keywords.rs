//! The stable keywords of machine-readable output.

use crate::error::ErrorKind;
use crate::fit::options::{Errors, Intervals};
use crate::fit::results::{Link, Mass, Position, Ranked, Ratio, Reference, Statistic, Test};

/// The tests, in the order of a study's rejection rates.
pub(super) const TESTS: [&str; 4] = ["lr", "wald", "wald_null", "score"];

/// A test's statistics, in the order of [`TESTS`].
pub(super) fn list_statistics(test: &Test) -> [Option<Statistic>; 4] {
    [test.lr.if_defined(), test.wald, test.wald_null, test.score]
}

pub(super) fn format_proof(proof: crate::fit::Proof) -> &'static str {
    match proof {
        crate::fit::Proof::Concavity => "concavity",
        crate::fit::Proof::Enumeration => "enumeration",
    }
}

pub(super) fn format_position(position: Position) -> &'static str {
    match position {
        Position::Interior => "interior",
        Position::Boundary => "boundary",
        Position::Edge => "edge",
        Position::Nonregular => "nonregular",
        Position::Kink => "kink",
        Position::Limit => "limit",
        Position::Discrete => "discrete",
        Position::Fixed => "fixed",
    }
}

pub(super) fn format_error_kind(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::NoMaximum => "no_maximum",
        ErrorKind::Unidentified => "unidentified",
        ErrorKind::NotConverged => "not_converged",
        ErrorKind::Model => "model",
        ErrorKind::Data => "data",
        ErrorKind::Usage => "usage",
        ErrorKind::NotADensity => "not_a_density",
    }
}

pub(super) fn format_covariance_method(errors: Errors) -> &'static str {
    match errors {
        Errors::Observed => "observed",
        Errors::Expected => "expected",
        Errors::OuterProduct => "opg",
        Errors::Robust => "robust",
        Errors::Bootstrap => "bootstrap",
    }
}

pub(super) fn format_interval_method(intervals: Intervals) -> &'static str {
    match intervals {
        Intervals::Wald => "wald",
        Intervals::Profile => "profile",
        Intervals::Bootstrap => "bootstrap",
    }
}

pub(super) fn format_null_distribution(reference: Reference) -> &'static str {
    match reference {
        Reference::ChiSquare => "chi-square",
        Reference::ChiSquareMixture => "chi-square mixture",
        Reference::Bootstrap { .. } => "bootstrap",
    }
}

pub(super) fn format_normalization(mass: Mass) -> &'static str {
    match mass {
        Mass::One => "one",
        Mass::Constant(_) => "constant",
        Mass::ByRow => "by_row",
        Mass::NotClaimed => "not_claimed",
        Mass::Unknown => "unknown",
    }
}

pub(super) fn format_link(link: Link) -> &'static str {
    match link {
        Link::Identity => "identity",
        Link::Log => "log",
        Link::Logit => "logit",
    }
}

pub(super) fn format_ratio_kind(ratio: &Ratio) -> &'static str {
    if ratio.of_odds { "odds_ratio" } else { "ratio" }
}

pub(super) fn format_model_kind(model: &Ranked) -> &'static str {
    if model.discrete { "mass" } else { "density" }
}
