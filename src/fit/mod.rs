//! From a model and a table to a verified maximum.
//!
//! An `analysis` binds a `compiled` model to a table. A `fitter` maximises its likelihood under the
//! `restrictions`, `normalization` checks that the formula is a density, `regularity` classifies
//! each estimate, and `failure` names the parameters if there is no maximum.

mod analysis;
mod averages;
mod boundary_exponents;
mod compiled;
mod concavity;
mod correlation_angles;
mod correlations;
mod evidence;
mod failure;
mod fitted_model;
pub(crate) mod fitter;
mod function_builder;
mod joint_density;
mod latent_sampler;
pub(crate) mod level_effects;
pub(crate) mod level_set;
mod marginal_search;
pub(crate) mod normalization;
pub(crate) mod options;
pub(crate) mod parameter_function;
pub(crate) mod partitioned;
mod position;
mod quadrature_accuracy;
mod regularity;
pub(crate) mod restrictions;
pub(crate) mod results;
mod row_density;
mod row_function;
pub(crate) mod serde_fields;
mod series_checks;
mod singular_correlations;
mod start_values;
mod suitability;
mod warning;

pub use analysis::Analysis;
pub use compiled::CompiledModel;
pub use failure::{format_bounds, format_value};
pub use fitted_model::FittedModel;
pub use function_builder::FunctionBuilder;
pub use latent_sampler::LatentSampler;
pub use options::*;
pub use results::*;
pub use row_density::RowDensity;
pub use row_function::RowFunction;
pub use suitability::check_suitability;
pub use warning::Warning;
