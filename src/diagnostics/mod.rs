//! The data behind the plots. No curve has more than a few thousand points.
//!
//! `panels` decides what applies to a fit. Identically distributed rows are compared with their
//! distribution (`overlay`). Rows with `covariates` get a `response` curve and
//! `residuals`, censored rows `survival` curves, and counts a `rootogram`. Estimates get `profiles`,
//! and `series` their one-step predictions.

mod covariates;
mod empirical;
mod nonparametric;
mod overlay;
mod panels;
mod profiles;
mod residuals;
mod response;
mod rootogram;
mod series;
mod survival;
#[cfg(test)]
mod tests;
mod types;
mod univariate;

pub use covariates::add_plot_requests;
#[cfg(feature = "plots")]
pub use empirical::{compute_normal_qq, generate_low_discrepancy};
pub use overlay::merge_overlays;
pub use types::*;
