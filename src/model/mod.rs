//! AST to a checked model.
//!
//! `lowering` turns formulas into the expression graph. It resolves names in a `scope`, and calls to
//! other models through a `library`. The statements define a `family`: parameters and the
//! `distribution` of an observation. The `observation_scheme` (censoring, truncation and weights)
//! turns that into the log-likelihood of one `row`, which is all that later stages evaluate.
//! It is conditional on the `latent` variables, which come from a `random_statement` or from
//! `random_terms`, and on the earlier rows of its `series`.

mod averaging;
mod callee;
mod calls;
mod checked_model;
mod distribution;
mod distribution_integrals;
mod distribution_queries;
mod distribution_tails;
mod domain;
mod error;
mod family;
mod functions;
mod indexing;
mod input;
mod latent;
mod levels;
mod library;
mod lowering;
mod observation_scheme;
mod outcomes;
mod parameter;
mod point_masses;
mod random_statement;
mod random_terms;
mod ranges;
mod regression;
mod row;
mod row_operation;
mod sample_terms;
mod scope;
mod series;
mod spline;
mod statements;
mod support;
mod tails;
mod term_fits;
mod term_function;
#[cfg(test)]
mod tests;
mod vector_declaration;

pub use averaging::LatentKnowledge;
pub use checked_model::CheckedModel;
pub use distribution::{Distribution, ObservedVariable, Outcome, TAIL_TOLERANCE};
pub use domain::{Domain, DomainBound, get_declaration_text};
pub use error::{ModelError, ModelErrorKind};
pub use input::{AggregateKind, InputSource, Lag, ModelInput, SeriesFunction, find_inputs};
pub use latent::{
    Grouping, LatentStructure, LatentVariable, Prior, RandomEffect, match_latent, to_lagged_latent,
    to_latent_leaf,
};
pub use library::{Library, get_built_in_source, iter_built_in_models};
pub use observation_scheme::Censoring;
pub use parameter::{MAX_PARAMETERS, ModelParameter};
pub use random_terms::CORRELATION_DIAGONAL;
pub use regression::Link;
pub use row::ConstraintKind;
pub use row_operation::{ColumnSetting, RowOperation, RowOperationKind, SettingValue};
pub use scope::{LevelOrigin, LevelSet, Scope};
pub use series::*;
pub use term_fits::is_basis_call;
pub use term_function::PendingTerm;
