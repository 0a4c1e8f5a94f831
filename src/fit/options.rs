//! Options of fits, studies and comparisons.

use serde::{Deserialize, Serialize};

use crate::data::Progress;
use crate::design::binding::DataSelection;
use crate::design::grouping::IntegrationRequest;
use crate::error::UsageError;
pub use crate::optimize::Trace;

/// Options of a fit. The defaults suit most models.
#[derive(Clone, Serialize, Deserialize)]
pub struct Options {
    /// The observed variable: a column's name, its 1-based index, or an expression in columns.
    /// `"n=trials"` binds any other name in the model.
    pub columns: Vec<String>,
    /// A condition in the columns; only the rows that meet it are used.
    pub filter: Option<String>,
    /// The column whose values form the groups of [`Model::fit_groups`](crate::Model::fit_groups).
    pub by: Option<String>,
    /// Parameters to fix, such as `"df = 4"` or `"a = 1, b = 2"`.
    pub fix: Vec<String>,
    /// Start values for the search, in the same form.
    pub start: Vec<String>,
    /// The covariance estimator.
    pub errors: Errors,
    /// The column whose values form clusters. Selects the clustered sandwich or bootstrap.
    pub cluster: Option<String>,
    /// The confidence interval method.
    pub intervals: Intervals,
    /// The intervals' confidence level, between 0 and 1.
    pub level: f64,
    /// The limits of the intervals of a fit. Those of predictions are two-sided.
    pub sides: Sides,
    /// Multiplies the covariance by n / (n - k), and uses Student's t on n - k degrees of freedom,
    /// where k counts the free parameters on which the mean depends.
    pub small_sample: bool,
    /// How random variables are integrated out.
    pub integration: IntegrationChoice,
    /// Maximises the restricted likelihood, in which the coefficients of a normal mean are integrated
    /// out too.
    pub reml: bool,
    /// Fills [`Fit::random_effects`](crate::Fit::random_effects).
    pub random_effects: bool,
    /// Seeds every random draw.
    pub seed: u64,
    /// The number of bootstrap or Monte Carlo replicates.
    pub replicates: usize,
    /// What [`Model::diagnose`](crate::Model::diagnose) plots.
    #[serde(skip)]
    pub plot: PlotOptions,
    /// Callback that receives the progress of long operations.
    #[serde(skip)]
    pub progress: Option<Progress>,
    /// Callback that receives a line for each iteration of the search. Replicates are not traced.
    #[serde(skip)]
    pub trace: Option<Trace>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            columns: Vec::new(),
            filter: None,
            by: None,
            fix: Vec::new(),
            start: Vec::new(),
            errors: Errors::Observed,
            cluster: None,
            intervals: Intervals::Wald,
            level: 0.95,
            sides: Sides::Both,
            small_sample: false,
            integration: IntegrationChoice::Auto,
            reml: false,
            random_effects: false,
            seed: 1,
            replicates: 999,
            plot: PlotOptions::default(),
            progress: None,
            trace: None,
        }
    }
}

/// The limits that an interval has. The other end of a one-sided interval is that of the domain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum Sides {
    /// A lower and an upper limit
    #[default]
    Both,
    /// A lower limit only
    Lower,
    /// An upper limit only
    Upper,
}

impl Sides {
    /// The level of the two-sided interval that shares its limits with these at `level`.
    pub(crate) fn to_two_sided_level(self, level: f64) -> f64 {
        if self == Sides::Both { level } else { 2.0 * level - 1.0 }
    }
}

/// The requested method of integration over random variables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum IntegrationChoice {
    /// The most accurate method that the model's structure allows
    #[default]
    Auto,
    /// The Laplace approximation, even where quadrature is possible
    Laplace,
}

/// The content of a fit's plots.
#[derive(Clone, Debug, Default)]
pub struct PlotOptions {
    /// The column on the horizontal axis. By default, the first numeric covariate.
    pub x: Option<String>,
    /// The column whose levels each get a curve. By default, the first factor.
    pub by: Option<String>,
    /// The panels.
    pub panels: Panels,
    /// Pairs of a title or a legend entry, and the text to show instead.
    pub labels: Vec<(String, String)>,
}

/// A selection of panels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Panels {
    /// All that apply to the model.
    #[default]
    All,
    /// The same, but with profiles only if the intervals come from them or nothing else applies.
    Standard,
    /// These, in this order. One that does not apply is an error.
    Only(Vec<PanelKind>),
}

/// A kind of panel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum PanelKind {
    /// The data against the fit: response, survival or histogram, whichever suits the model
    Fit,
    /// The observed variable and its fitted curve against a covariate
    Response,
    /// Kaplan-Meier and fitted survival curves
    Survival,
    /// The histogram and the fitted density
    Histogram,
    /// The observed and expected frequencies of counts
    Rootogram,
    /// The empirical and fitted distribution functions
    Cdf,
    /// Quantile residuals against fitted values
    Residuals,
    /// The Q-Q plot of the data, or of the quantile residuals
    Qq,
    /// Each random effect's levels with their intervals, and its Q-Q plot
    Effects,
    /// A series with its one-step predictions, and its smoothed states
    Series,
    /// The autocorrelation of a series' quantile residuals, and of their squares
    Autocorrelation,

    /// The profile likelihoods of parameters and reports
    Profiles,
}

/// The covariance estimator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errors {
    /// The inverse of the observed information, the negative Hessian.
    Observed,
    /// The inverse of the Fisher information.
    Expected,
    /// The inverse of the sum of the scores' outer products.
    OuterProduct,
    /// The sandwich estimator, which is consistent under misspecification.
    Robust,
    /// The covariance of fits to resampled rows.
    Bootstrap,
}

/// The confidence interval method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intervals {
    /// The estimate plus and minus z standard errors, on the link's scale.
    Wald,
    /// The values that a likelihood-ratio test does not reject.
    Profile,
    /// Percentiles of fits to resampled rows.
    Bootstrap,
}

/// The design of a Monte Carlo study. Its replicates, level and seed are in [`Options`].
#[derive(Clone, Debug, Default)]
pub struct StudyPlan {
    /// The true values, such as `"shape = 2, scale = 3"`.
    pub at: Vec<String>,
    /// The sample sizes.
    pub sizes: Vec<usize>,
    /// The threshold on the absolute estimation error. By default, each parameter's standard
    /// deviation at the smallest size.
    pub epsilon: Option<f64>,
    /// The hypothesis to test. By default it is the true values, which gives the tests' size.
    pub null: Vec<String>,
}

/// What a comparison does besides ranking.
#[derive(Clone, Copy, Debug, Default)]
pub struct ComparePlan {
    /// The two models are nested, so their likelihood ratio is tested.
    pub nested: bool,
    /// Each goodness-of-fit statistic gets a p-value from a parametric bootstrap that refits.
    pub goodness_of_fit: bool,
}

impl Errors {
    /// Whether the estimator is consistent under misspecification or within-cluster dependence.
    pub fn allow_a_wrong_model(self) -> bool {
        matches!(self, Errors::Robust | Errors::Bootstrap)
    }
}

impl Options {
    pub(crate) fn to_selection(&self) -> DataSelection<'_> {
        DataSelection {
            columns: &self.columns,
            filter: self.filter.as_deref(),
            by: self.by.as_deref(),
            cluster: self.cluster.as_deref(),
            integration: IntegrationRequest {
                is_laplace: self.integration == IntegrationChoice::Laplace,
                is_restricted: self.reml,
            },
        }
    }

    pub(crate) fn validate(&self) -> Result<(), UsageError> {
        let invalid = |option, expected| Err(UsageError::InvalidOption { option, expected });
        if self.sides != Sides::Both && self.level <= 0.5 {
            return Err(UsageError::InvalidOption {
                option: "the level of a one-sided interval",
                expected: "above 0.5",
            });
        }
        if !(self.level > 0.0 && self.level < 1.0) {
            invalid("the level", "between 0 and 1, such as 0.95")
        } else if !(2..=10_000_000).contains(&self.replicates) {
            invalid("the number of replicates", "from 2 to 10,000,000")
        } else if self.cluster.is_some()
            && matches!(self.errors, Errors::Expected | Errors::OuterProduct)
        {
            Err(UsageError::ClusterMethod)
        } else {
            Ok(())
        }
    }

    /// The options of an operation nested in one that already reports its progress.
    pub(crate) fn without_progress(&self) -> Options {
        Options { progress: None, ..self.clone() }
    }

    /// Clusters imply the sandwich estimator unless they are resampled.
    pub(crate) fn resolve_covariance_method(&self) -> Errors {
        if self.cluster.is_some() && self.errors == Errors::Observed {
            Errors::Robust
        } else {
            self.errors
        }
    }
}
