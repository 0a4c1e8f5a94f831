//! The data that plots are drawn from.

use crate::fit::{PanelKind, RandomEffects};

/// Points (x, y), in order of x.
pub type Curve = Vec<(f64, f64)>;

/// How a fit looks against its data. Whatever does not apply to the model is `None` or empty.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Diagnostics {
    /// The model's name.
    pub model: String,
    /// The fit's confidence level.
    pub level: f64,
    /// The panels to draw, in order.
    pub panels: Vec<PanelKind>,
    /// Pairs of a title or a legend entry, and the text to show instead.
    pub labels: Vec<(String, String)>,
    /// The observed variable's name.
    pub variable: String,
    /// The labels of its values 1, 2 and so on, if it is categorical.
    pub variable_levels: Vec<String>,
    /// For exact rows with one distribution.
    pub distribution: Option<Overlay>,
    /// For censored rows.
    pub survival: Option<Survival>,
    /// For rows that are censored, or whose distributions differ.
    pub residuals: Option<Residuals>,
    /// For a model with a covariate.
    pub response: Option<Response>,
    /// For uncensored counts.
    pub rootogram: Option<Rootogram>,
    /// The column that splits the rows into `levels`.
    pub by: Option<String>,
    /// The curves of each level of `by`.
    pub levels: Vec<Level>,
    /// For the first few random effects. The other panels average over them.
    pub effects: Vec<RandomEffects>,
    /// For the start of the first series.
    pub series: Option<SeriesCurves>,
    /// For rows that form series.
    pub autocorrelation: Option<Autocorrelation>,
    /// For the first few free parameters and reports, if `panels` has them.
    pub profiles: Vec<Profile>,
}

/// A series against time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SeriesCurves {
    /// The name of the column that orders the rows, or `row`.
    pub time: String,
    /// NaN where the observation is missing.
    pub observed: Curve,
    /// The centre of each row's distribution, given the earlier rows.
    pub centre: (Centre, Curve),
    /// The 2.5% and 97.5% quantiles of that distribution, except for binary data.
    pub band: Option<[Curve; 2]>,
    /// The distribution is given the smoothed state instead, as under the Laplace approximation.
    pub is_smoothed: bool,
    /// The first few latent variables, or the probabilities of their states.
    pub states: Vec<StateCurves>,
}

/// A latent series, given all the observations.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StateCurves {
    /// The variable's name.
    pub name: String,
    /// Its conditional mean.
    pub estimate: Curve,
    /// Its pointwise limits at the fit's confidence level, unless it is a probability.
    pub band: Option<[Curve; 2]>,
}

/// The correlation of the quantile residuals of two rows, against the lag between them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Autocorrelation {
    /// Of the residuals.
    pub residuals: Curve,
    /// Of their squares.
    pub squares: Curve,
    /// For independent residuals, 95% of the correlations are within this distance of 0.
    pub limit: f64,
}

/// The rows that share a level of a factor, or a range of a number.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Level {
    /// Such as `arm = b` or `age 31 to 45`.
    pub name: String,
    /// These rows, and the fitted curve at this level.
    pub response: Option<Response>,
    /// These rows' survival.
    pub survival: Option<Survival>,
}

/// The frequencies of counts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rootogram {
    /// Each bin's centre, observed frequency and expected frequency.
    pub bins: Vec<(f64, f64, f64)>,
    /// The number of integers in a bin.
    pub bin_width: f64,
}

/// One sample, and the distributions fitted to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Overlay {
    /// The observed variable's name.
    pub variable: String,
    /// The bars are probabilities of integers, and the fitted curves have points at integers.
    pub discrete: bool,
    /// The values are positive and span decades, so x needs a log axis. Bars and densities are then
    /// per unit of log10 x.
    pub logarithmic: bool,
    /// Left edge, right edge and height, on the scale of a density.
    pub bars: Vec<(f64, f64, f64)>,
    /// The fraction of the sample beyond the bars, which exclude far tails.
    pub beyond: f64,
    /// The empirical cdf, a step function that is continuous from the right.
    pub empirical: Curve,
    /// Probabilities, against the sample quantiles at them.
    pub quantiles: Curve,
    /// Best first.
    pub fitted: Vec<FittedCurves>,
}

/// A fitted distribution.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FittedCurves {
    /// The model's name.
    pub model: String,
    /// Its density or masses.
    pub density: Curve,
    /// The weighted components of a mixture, which sum to `density`.
    pub components: Vec<Curve>,
    /// Its cdf.
    pub cdf: Curve,
    /// Its quantiles against the sample's.
    pub quantiles: Curve,
}

/// The survival function, against time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survival {
    /// The times span decades.
    pub logarithmic: bool,
    /// Kaplan and Meier's estimate, a step function that is continuous from the right.
    pub kaplan_meier: Curve,
    /// Some rows are left- or interval-censored, so `kaplan_meier` is Turnbull's generalisation.
    pub is_turnbull: bool,
    /// The right-censored times on that estimate, unless there are hundreds.
    pub censored: Curve,
    /// The number at risk at each exit time. Empty with delayed entry, sampling weights, or
    /// thousands of times.
    pub at_risk: Curve,
    /// The model's, averaged over the rows.
    pub fitted: Curve,
}

/// Quantile residuals, which are N(0, 1) if the model is right.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Residuals {
    /// Against each row's centre, where those differ.
    pub against_fitted: Option<(Centre, Vec<(f64, f64)>)>,
    /// Normal quantiles against the residuals'.
    pub quantiles: Curve,
}

/// The observed variable against one covariate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    /// The covariate's name.
    pub covariate: String,
    /// Its levels if it is categorical. They are at x = 0, 1, 2 and so on.
    pub categories: Vec<String>,
    /// The other covariates' values along the curve, such as `age = 60`.
    pub conditions: Vec<String>,
    /// The name of the number of trials, if the values are proportions of it.
    pub trials: Option<String>,
    /// The covariate spans decades.
    pub logarithmic: bool,
    /// The exact rows, or a sample of them.
    pub points: Vec<(f64, f64)>,
    /// The censored ones, at their recorded values.
    pub censored: Vec<(f64, f64)>,
    /// For two-valued data, their means in bins along the covariate.
    pub shares: Curve,
    /// The fitted curve.
    pub centre: (Centre, Curve),
    /// Its pointwise confidence limits, by the delta method.
    pub confidence_band: Option<[Curve; 2]>,
    /// Their confidence level.
    pub level: f64,
    /// The fitted 2.5% and 97.5% quantiles, except for binary data and proportions.
    pub band: Option<[Curve; 2]>,
}

/// The measure of central tendency of a row's distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Centre {
    /// Its mean.
    Mean,
    /// Its median, where the tails are too long for a mean.
    Median,
}

/// A parameter's or a report's profile likelihood.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// Its name.
    pub name: String,
    /// Its estimate, which may be infinite.
    pub estimate: f64,
    /// Its values against the profile deviance, twice the decrease in log-likelihood.
    pub deviance: Curve,
    /// The deviance that bounds the interval.
    pub cutoff: f64,
    /// The confidence limits, which may be infinite.
    pub interval: (f64, f64),
}
