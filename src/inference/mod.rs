//! From a maximum to covariances, intervals and tests.
//!
//! The `driver` runs a whole fit: `covariance` turns the maximum into a solution, and `summary` that
//! into a `Fit`. Every refit (profile, null, bootstrap, group) reuses the compiled programs.

pub(crate) mod bootstrap;
mod check;
pub(crate) mod covariance;
pub(crate) mod driver;
mod evaluate;
pub(crate) mod goodness_of_fit;
mod groups;
mod hypothesis_test;
pub(crate) mod interval_scale;
pub(crate) mod intervals;
pub(crate) mod paths;
pub(crate) mod profile;
mod profile_limit;
pub mod random_effects;
pub(crate) mod replicate;
mod resampler;
pub(crate) mod simulator;
mod small_sample;
mod special_values;
mod summary;
pub(crate) mod summary_context;
mod term_tests;
pub(crate) mod test_statistics;
