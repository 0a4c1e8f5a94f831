//! The public API, which the command line also uses.

#[cfg(feature = "cli")]
pub mod commands;
mod comparison;
mod diagnostics;
mod model;
mod notes;
mod partitioned;
mod prediction;
mod saved;
mod source;

pub use comparison::{compare, read_for_comparison};
pub use diagnostics::{compare_with_diagnostics, compare_with_overlay};
pub use model::Model;
pub use partitioned::Partition;
pub use source::built_in_models;
