//! The global search for finite mixtures, whose components are found from the expression graph.
//!
//! Every move is an edit of the responsibilities (each row's posterior probability of each
//! component), followed by the M step of the EM algorithm. The moves therefore do not depend on the
//! components' family, on covariates, or on how the weights are parameterized.

mod compression;
mod m_step;
mod moves;
mod search;
mod structure;
mod window_scan;

pub use search::MixtureSearch;
pub use structure::{Mixture, split_log_sum};
