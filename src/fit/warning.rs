//! Conditions that qualify a result. Their wording is in `output`.

use serde::{Deserialize, Serialize};

use super::position::Position;

/// A condition that qualifies a result. Each result's `notes` has one sentence for each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Warning {
    /// The formula integrates to `integral` rather than 1, and was divided by it.
    NormalizedByConstant { integral: f64 },
    /// The formula's integral depends on the row, and the formula was divided by it.
    NormalizedByRow,
    /// The formula's integral could not be computed.
    NormalizationUnknown,
    /// The survival function levels off above 0.
    MassAtInfinity,
    /// The dummy columns of `coefficients` are redundant, so those are fixed at 0.
    RedundantDummies { coefficients: Vec<String> },
    /// Simulated samples keep the centres of the `constraint` statements.
    ConstraintsNotDrawn,
    /// The estimates of `parameters` have a `position` other than a regular maximum.
    Irregular { position: Position, parameters: Vec<String> },
    /// The likelihood is constant in `parameter` from `lower` to `upper`.
    Plateau { parameter: String, lower: f64, upper: f64 },
    /// The likelihood is unbounded at a singularity, away from the reported maximum.
    Singularity,
    /// Reports that were added to a fitted model have Wald intervals, unlike the fit.
    AddedReportsUseWald,
    /// The rows have sampling weights, so the maximised function is not a likelihood.
    PseudoLikelihood,
    /// There are fewer than 10 observations for each free parameter, and no small-sample correction.
    SmallSample,
    /// The small-sample correction was skipped, since n - k is below 1.
    NoResidualDf,
    /// The fit without `term` failed or is not regular, so it has no likelihood-ratio test.
    TermUntested { term: String },
    /// Few counts inform each level of `grouping`, where the Laplace approximation is biased.
    LaplaceBias { grouping: String },
    /// A report evaluates a linear predictor with its random effects at 0.
    ReportsAtZeroEffects,
    /// `count` rows have a level that the fit lacks, and their predictions average over its effects.
    NewLevels { count: usize },
    /// The correlations in `parameters` involve a standard deviation of 0, and are held at 0.
    UndefinedCorrelations { parameters: Vec<String> },
    /// The information matrix is singular.
    SingularInformation,
    /// `reports` are NaN at the estimates.
    UndefinedReports { reports: Vec<String> },
    /// Profile intervals accompany misspecification-robust standard errors.
    ProfileNotRobust,
    /// A limit puts `name` and several other parameters on an edge, where no profile can be followed.
    NoIntervalAtLimit { name: String },
    /// The profile of `name` is inside the cutoff at `reached` and could not be followed beyond it,
    /// so that limit of its interval is absent.
    ProfileLimitNotFound { name: String, is_upper: bool, reached: f64 },
    /// The denominator of the report `name` may be zero, so its confidence set is not one interval.
    DisjointConfidenceSet { name: String },
    /// The bootstrap was skipped, since an extreme observation determines an estimate.
    BootstrapInvalid,
    /// The fit failed in `failed` of the `replicates` bootstrap samples.
    BootstrapFailures { failed: usize, replicates: usize },
    /// A group has no row at the first level of `factor`, `absent`, so it uses `reference`.
    ReferenceLevelChanged { factor: String, absent: String, reference: String },
    /// The robust covariance gives no Wald test of the hypothesis.
    NoRobustTest,
    /// Of the four tests, only Wald's at the estimate uses the robust covariance.
    OnlyWaldIsRobust,
    /// The hypothesis has more `equations` than its `rank`.
    RedundantHypothesis { equations: usize, rank: usize },
    /// An observation has zero likelihood under the hypothesis.
    ImpossibleUnderNull,
    /// `parameters` are not identifiable under the hypothesis.
    UnidentifiedUnderNull { parameters: Vec<String> },
    /// The log-likelihood is not finite at the evaluated point.
    NonFiniteLikelihood,
    /// The model has a censoring condition that no row meets.
    NoCensoredRows,
    /// Draws from a model with censoring are not censored.
    UncensoredDraws,
    /// `count` rows have no prediction, because of a missing value.
    RowsDropped { count: usize },
    /// A comparison has both probability mass functions and densities.
    MixedMeasures,
    /// A compared model has no goodness-of-fit p-values.
    GoodnessOfFitUnavailable,
    /// The smaller of two nested models is a nonregular point of the larger.
    NestingNonregular,
    /// The likelihood ratio of nested models is omitted, since the covariance is robust.
    NestedRatioNotRobust,
    /// The fit failed in some samples of a study.
    StudyFailures,
    /// A study's hypothesis has no known null distribution.
    StudyNullUntested,
}
