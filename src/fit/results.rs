//! The result types of the analyses. An undefined value is `None`.

use serde::{Deserialize, Serialize};

use super::options::{Errors, Intervals, Sides};
pub use super::position::Position;
use super::serde_fields::{deserialize_known, names, real};
use super::warning::Warning;
use crate::error::Error;
pub use crate::likelihood::{Integration, IntegrationMethod};
pub use crate::model::Link;

/// A square matrix by rows, in the order of the parameters.
pub type Matrix = Vec<Vec<Option<f64>>>;

// Saved fits store these fields by name, so a field that is added needs `#[serde(default)]`.
/// A verified maximum of the likelihood.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fit {
    /// The model's name.
    pub model: String,
    /// The rows that were used.
    pub sample: Sample,
    /// The log-likelihood at the maximum.
    #[serde(with = "real")]
    pub loglik: f64,
    /// Akaike's criterion, counting the free parameters.
    #[serde(with = "real")]
    pub aic: f64,
    /// Schwarz's criterion.
    #[serde(with = "real")]
    pub bic: f64,
    /// The Newton iterations of the local optimisation that found the maximum.
    pub iterations: usize,
    /// The evidence that this is the global maximum.
    #[serde(default)]
    pub search: SearchEvidence,
    /// In the order declared, with a regressed parameter replaced by its coefficients. The last
    /// element of each simplex, which the others determine, follows all the rest.
    pub parameters: Vec<Estimate>,
    /// The number of such last elements.
    #[serde(default)]
    pub dependent_count: usize,
    /// The model's `report` lines.
    pub reports: Vec<Estimate>,
    /// The exponentials of the coefficients that act through a log or logit link.
    pub ratios: Vec<Ratio>,
    /// The link and the reference levels of each regressed parameter.
    #[serde(default)]
    pub regressions: Vec<Regression>,
    /// How the random variables were integrated out, if the model has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub integration: Option<Integration>,
    /// With [`Options::random_effects`](crate::Options::random_effects), the random variables' values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub random_effects: Vec<RandomEffects>,
    /// The number of clusters, if the standard errors are clustered.
    #[serde(default)]
    pub clusters: Option<usize>,
    /// The degrees of freedom n - k of Student's t, with [`Options::small_sample`](crate::Options::small_sample).
    #[serde(default, with = "real")]
    pub residual_df: Option<f64>,
    /// The covariance matrix of the parameters. Empty if there are more than 2,000.
    #[serde(with = "real")]
    pub covariance: Matrix,
    /// The covariance estimator.
    pub errors: Errors,
    /// The interval method of the parameters at a regular maximum.
    pub intervals: Intervals,
    /// The intervals' confidence level.
    pub level: f64,
    /// The limits that the intervals have.
    #[serde(default)]
    pub sides: Sides,
    /// The conditions that qualify the result.
    #[serde(deserialize_with = "deserialize_known")]
    pub warnings: Vec<Warning>,
    /// One sentence for each of the `warnings`.
    pub notes: Vec<String>,
}

/// What the search established about a maximum being the global one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SearchEvidence {
    /// Present if no higher maximum can exist.
    pub proof: Option<Proof>,
    /// The number of starts of the local optimisation.
    pub start_count: usize,
    /// The starts that reached this maximum; 0 if only a scan or a grid did.
    pub agreeing_count: usize,
    /// False if a scan reached its work limit before it covered the range that the model requires.
    pub is_complete: bool,
}

/// The reason that a maximum is the global one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Proof {
    /// The log-likelihood is concave in some parameterisation.
    Concavity,
    /// Every value of the discrete parameter was tried, and the log-likelihood is concave in the rest.
    Enumeration,
}

impl Fit {
    /// The parameter or report with this name.
    pub fn get(&self, name: &str) -> Option<&Estimate> {
        self.parameters.iter().chain(&self.reports).find(|estimate| estimate.name == name)
    }

    /// The number of parameters that were estimated rather than fixed.
    pub fn count_free_parameters(&self) -> usize {
        self.get_independent_parameters()
            .iter()
            .filter(|parameter| parameter.position != Position::Fixed)
            .count()
    }

    /// The `parameters` without the last element of each simplex.
    pub(crate) fn get_independent_parameters(&self) -> &[Estimate] {
        &self.parameters[..self.parameters.len().saturating_sub(self.dependent_count)]
    }
}

/// The rows and columns that an analysis used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// The number of observations: the rows, or the sum of their weights.
    pub n: f64,
    /// The rows used.
    pub rows: usize,
    /// The rows dropped for a missing value.
    pub rows_dropped: usize,
    /// The table's rows that [`Options::filter`](crate::Options::filter) excludes, or to which no
    /// `~` line applies, in all groups.
    pub rows_filtered: usize,
    /// Whether the conditions of the `~` lines may exclude rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_row_condition: bool,
    /// How many of the `n` are censored, if the model has censoring.
    pub censored: Option<f64>,
    /// The names of the columns used.
    #[serde(with = "names")]
    pub columns: std::sync::Arc<[String]>,
}

/// A parameter, or a function of the parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The name in the model.
    pub name: String,
    /// Infinite if the likelihood increases to a limit at infinity.
    #[serde(with = "real")]
    pub estimate: f64,
    /// The standard error.
    #[serde(with = "real")]
    pub se: Option<f64>,
    /// A regression coefficient's Wald statistic against 0. It is t if the fit has a `residual_df`.
    #[serde(default, with = "real")]
    pub z: Option<f64>,
    /// The two-sided p-value of `z`.
    #[serde(default, with = "real")]
    pub p: Option<f64>,
    /// The interval's lower bound, which may be infinite.
    #[serde(with = "real")]
    pub lower: Option<f64>,
    /// The interval's upper bound, which may be infinite.
    #[serde(with = "real")]
    pub upper: Option<f64>,
    /// The regularity class of the estimate.
    pub position: Position,
}

impl Estimate {
    /// An estimate with no standard error or interval.
    pub(crate) fn new(name: &str, estimate: f64, position: Position) -> Estimate {
        Estimate {
            name: name.to_owned(),
            estimate,
            se: None,
            z: None,
            p: None,
            lower: None,
            upper: None,
            position,
        }
    }
}

/// One random variable's distribution at each level, given the data and the estimates.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RandomEffects {
    /// The variable, such as `mu.intercept`.
    pub name: String,
    /// The grouping, such as `subject`; `row` if the variable is drawn for each row.
    pub group: String,
    /// The levels in their order.
    pub levels: Vec<String>,
    /// The conditional mean at each level. Under the Laplace approximation it is the mode.
    #[serde(with = "real")]
    pub estimates: Vec<f64>,
    /// The conditional standard deviation at each level.
    #[serde(with = "real")]
    pub sds: Vec<f64>,
}

/// How a parameter depends on covariates.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Regression {
    /// The parameter's name.
    pub parameter: String,
    /// The function of the parameter that is linear in the coefficients.
    pub link: Link,
    /// Each factor's name, and the level that its coefficients are contrasts with.
    pub reference_levels: Vec<(String, String)>,
}

/// The tests of dropping each regression term that no interaction contains.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TermTests {
    /// In the order of the coefficients.
    pub terms: Vec<TermTest>,
    /// The fit with every term.
    pub fit: Fit,
    /// The conditions that qualify the result.
    pub warnings: Vec<Warning>,
    /// One sentence for each of the `warnings`.
    pub notes: Vec<String>,
}

/// The tests that all of a term's coefficients are 0.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TermTest {
    /// Such as `p.race`.
    pub name: String,
    /// The number of its free coefficients.
    pub df: usize,
    /// The likelihood-ratio test.
    pub lr: Option<Statistic>,
    /// Wald's test with the fit's covariance.
    pub wald: Option<Statistic>,
}

/// The factor by which a unit of a column multiplies a parameter, or its odds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ratio {
    /// An odds ratio (logit link), rather than a ratio of the parameter itself (log link).
    pub of_odds: bool,
    /// The coefficient's name, with the ratio and its interval.
    pub estimate: Estimate,
}

/// The fit of one group.
#[derive(Debug)]
#[non_exhaustive]
pub struct Group {
    /// The group's value in the column.
    pub name: String,
    /// The group's fit, or its error.
    pub fit: Result<Fit, Error>,
}

/// The three tests of one joint hypothesis.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Test {
    /// The equations as typed.
    pub hypothesis: Vec<String>,
    /// The rank of the restrictions, counting 2 for each tested parameter that the support
    /// determines.
    pub df: usize,
    /// The null distribution of the likelihood ratio.
    pub reference: Reference,
    /// Twice the difference of the log-likelihoods.
    pub lr: Statistic,
    /// Wald's test with the fit's covariance.
    pub wald: Option<Statistic>,
    /// Wald's test with the information at the restricted estimate.
    pub wald_null: Option<Statistic>,
    /// Rao's score test.
    pub score: Option<Statistic>,
    /// The unrestricted fit.
    pub fit: Fit,
    /// The fit under the hypothesis. Its log-likelihood is minus infinity if the data exclude it.
    pub null_fit: Fit,
    /// The conditions that qualify the result.
    pub warnings: Vec<Warning>,
    /// One sentence for each of the `warnings`.
    pub notes: Vec<String>,
}

/// A null distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    /// Chi-square with the test's degrees of freedom.
    ChiSquare,
    /// Half of that, and half of chi-square with one degree of freedom fewer.
    ChiSquareMixture,
    /// A parametric bootstrap of the likelihood ratio.
    Bootstrap {
        /// The replicates that gave a ratio.
        replicates: usize,
        /// Those in which a fit failed.
        failed: usize,
    },
}

/// A test statistic.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Statistic {
    /// Its value.
    pub statistic: f64,
    /// The p-value.
    pub p: f64,
}

impl Statistic {
    /// `None` for the NaN that stands for an omitted likelihood ratio.
    pub(crate) fn if_defined(self) -> Option<Statistic> {
        (!self.statistic.is_nan()).then_some(self)
    }
}

/// The likelihood and its derivatives at a point, for the whole sample.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// The model's name.
    pub model: String,
    /// The rows that were used.
    pub sample: Sample,
    /// The parameters' names and values.
    pub at: Vec<(String, f64)>,
    /// Zero if it underflows.
    pub likelihood: f64,
    /// Its logarithm.
    pub loglik: f64,
    /// The first derivatives of the log-likelihood.
    pub score: Vec<Option<f64>>,
    /// The second derivatives. Minus this is the observed information.
    pub hessian: Matrix,
    /// Fisher's information, where the model has one.
    pub expected_information: Option<Matrix>,
    /// The conditions that qualify the result.
    pub warnings: Vec<Warning>,
    /// One sentence for each of the `warnings`.
    pub notes: Vec<String>,
}

/// The result of a model check that found no error.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checked {
    /// The model's name.
    pub model: String,
    /// The parameters' declarations, as typed.
    pub parameters: Vec<String>,
    /// The columns that the model needs.
    pub columns: Vec<String>,
    /// The rows that a fit would use, if there were data.
    pub sample: Option<Sample>,
    /// Whether the formula is a density.
    pub mass: Mass,
}

/// The integral of a model's formula over its support.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mass {
    /// It is a density.
    One,
    /// It is this multiple of a density, and a fit divides that out.
    Constant(f64),
    /// It depends on the row but on no parameter, and a fit divides it out.
    ByRow,
    /// A `loglik` need not be a density.
    NotClaimed,
    /// The integral could not be computed accurately enough.
    Unknown,
}

impl Mass {
    pub(crate) fn to_warning(self) -> Option<Warning> {
        match self {
            Mass::Constant(integral) => Some(Warning::NormalizedByConstant { integral }),
            Mass::ByRow => Some(Warning::NormalizedByRow),
            Mass::Unknown => Some(Warning::NormalizationUnknown),
            Mass::One | Mass::NotClaimed => None,
        }
    }
}

/// Models ranked on the same rows.
#[derive(Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The rows that were used.
    pub sample: Sample,
    /// Discrete models first, each kind in ascending order of AIC.
    pub models: Vec<Ranked>,
    /// The models whose fit failed, with their errors.
    pub failed: Vec<(String, Error)>,
    /// The likelihood-ratio test of two nested models.
    pub nested: Option<Nested>,
    /// The conditions that qualify the result.
    pub warnings: Vec<Warning>,
    /// One sentence for each of the `warnings`.
    pub notes: Vec<String>,
}

/// One model in a comparison.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ranked {
    /// Whether it is a probability mass function rather than a density.
    pub discrete: bool,
    /// Its fit.
    pub fit: Fit,
    /// AIC + 2k(k + 1)/(n - k - 1) for k free parameters; NaN unless n > k + 1.
    pub aicc: f64,
    /// Its AIC minus the lowest of its kind.
    pub delta_aic: f64,
    /// Its Akaike weight among the models of its kind.
    pub weight: f64,
    /// Kolmogorov-Smirnov's D, Cramér-von Mises' W² and Anderson-Darling's A², in that order.
    pub distances: Option<[f64; 3]>,
    /// The bootstrap p-value of each statistic, if requested.
    pub p_values: Option<[f64; 3]>,
}

/// The likelihood-ratio test of a model against one that contains it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Nested {
    /// The name of the model with fewer parameters.
    pub smaller: String,
    /// The name of the model with more parameters.
    pub larger: String,
    /// The difference in free parameters.
    pub df: usize,
    /// The likelihood-ratio test. With a robust or bootstrap covariance, both its fields are NaN.
    /// Without a `reference`, its p-value is.
    pub lr: Statistic,
    /// Wald's test, which replaces the likelihood ratio under a robust or bootstrap covariance.
    pub wald: Option<Statistic>,
    /// The null distribution, if one is known.
    pub reference: Option<Reference>,
}

/// The estimator's behaviour over repeated samples.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Study {
    /// The model's name.
    pub model: String,
    /// The samples drawn at each size.
    pub replicates: usize,
    /// The intervals' confidence level; the tests reject at 1 minus this.
    pub level: f64,
    /// The hypothesis that was tested, as typed.
    pub null: Vec<String>,
    /// Whether it is true, so that the rejection rates are sizes and not powers.
    pub null_is_true: bool,
    /// The results at each sample size.
    pub sizes: Vec<StudySize>,
    /// The conditions that qualify the result.
    pub warnings: Vec<Warning>,
    /// One sentence for each of the `warnings`.
    pub notes: Vec<String>,
}

/// A study's results at one sample size.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StudySize {
    /// The sample size.
    pub n: usize,
    /// The free parameters.
    pub parameters: Vec<StudyParameter>,
    /// How often the likelihood-ratio, Wald, Wald-at-the-null and score tests reject, in that order.
    pub rejection: [Option<Simulated>; 4],
    /// The replicates whose fit failed, which all other statistics exclude.
    pub failed: usize,
}

/// One parameter's estimates over the replicates.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StudyParameter {
    /// The name in the model.
    pub name: String,
    /// The value that the data were drawn at.
    pub truth: f64,
    /// The mean estimate. The bias is this minus the true value, with the same standard error.
    pub mean: Simulated,
    /// The estimates' standard deviation.
    pub sd: Simulated,
    /// The root mean squared error.
    pub rmse: f64,
    /// The asymptotic standard deviation, from the inverse of the Fisher information.
    pub asymptotic_sd: Option<f64>,
    /// The fraction of intervals that contain the true value.
    pub coverage: Option<Simulated>,
    /// The threshold on the absolute estimation error.
    pub epsilon: f64,
    /// The fraction of estimates whose absolute error exceeds `epsilon`.
    pub beyond_epsilon: Simulated,
    /// Kolmogorov's distance of the standardised estimates from N(0, 1).
    pub ks_to_normal: Simulated,
    /// The estimation errors divided by `asymptotic_sd`, or else by `sd`, in ascending order.
    pub standardised: Vec<f64>,
}

/// A Monte Carlo estimate.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Simulated {
    /// The estimate.
    pub value: f64,
    /// Its standard error, from the finite number of replicates.
    pub error: f64,
}

/// Columns of equal length, from a simulation or a prediction.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Columns {
    /// Each column's name and values.
    pub columns: Vec<(String, Values)>,
    /// The conditions that qualify the result.
    pub warnings: Vec<Warning>,
    /// One sentence for each of the `warnings`.
    pub notes: Vec<String>,
}

/// One column of [`Columns`].
#[derive(Clone, Debug)]
pub enum Values {
    /// NaN where there is no value.
    Numbers(Vec<f64>),
    /// Categories, copied from the covariates.
    Labels(crate::data::Labels),
}
