//! From a model and a table to the rows, design matrices and parameter vector of a fit.
//!
//! A `binding` resolves the model's names against a header, and a `frame` holds the rows that it
//! retains. `contrasts` turn regression `terms` into coefficients, and a `basis` standardises
//! them; together these make the `parameter_layout`. A `dataset` is rows of a frame with a design
//! `matrix` for each regression. The `schema` records all that is needed to encode other rows.
//! The `resolver` rewrites reports in terms of the parameter vector and `linear_form`s, which
//! `frame_rows` evaluates.

mod aliases;
mod basis;
mod binder;
pub mod binding;
mod column_names;
mod conditioning;
mod contrasts;
pub mod dataset;
pub mod frame;
pub mod frame_rows;
pub mod grouping;
pub mod input_columns;
pub mod input_evaluation;
pub mod inputs;
pub mod levels;
pub mod linear_form;
pub mod matrix;
mod missing;
mod name_conflicts;
pub mod parameter_layout;
mod redundant_dummies;
pub mod resolver;
pub mod schema;
pub mod series;
pub mod terms;
#[cfg(test)]
pub mod test_support;
mod text_comparison;
