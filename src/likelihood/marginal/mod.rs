//! The likelihood of a model with random effects, which are integrated out.
//!
//! `joint` states the density of the rows and the variables as one row formula, and `programs`
//! differentiates it by the `chain_rule`. The `hierarchy` of the groupings decides the `method` and
//! the `layout` of the rows in chunks of independent units. A `workspace` runs the programs on one
//! chunk, through a `row_map` between rows and levels. Both `laplace` and `quadrature` start from the
//! `mode`; the latter takes its `nodes` from it. `likelihood` sums the chunks, with a
//! `warm_start` for each local run and `resampling` by unit. `restricted` integrates the mean's
//! coefficients too.

mod chain_rule;
mod hierarchy;
mod joint;
mod laplace;
mod layout;
mod likelihood;
mod method;
mod mode;
mod nodes;
mod programs;
mod quadrature;
mod resampling;
mod restricted;
mod row_map;
#[cfg(test)]
mod tests;
mod validation;
mod warm_start;
mod workspace;

pub use likelihood::MarginalLikelihood;
pub use programs::CompiledJoint;
pub use restricted::{RestrictedLikelihood, find_mean_parameters};
