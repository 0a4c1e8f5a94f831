//! The likelihood of rows that depend on the parameters through earlier rows.
//!
//! `translation` turns a model's formulas into a recursion on the `inputs` of a dataset, and
//! `programs` caches what is compiled from them. A latent series that has a filter is just such a
//! recursion, and any other gets the `laplace` approximation. `sequential` implements the
//! `Likelihood` trait for both, and `estimates` gives the values of formulas and of the latent
//! variables, with the backward passes of `smoothing`.

mod estimates;
mod inputs;
mod laplace;
mod laplace_programs;
mod programs;
mod sequential;
mod smoothing;
mod translation;

pub use estimates::{LatentState, StateDistribution, evaluate_summary};
pub use programs::CompiledSeries;
pub use sequential::{MAX_SEQUENTIAL_PARAMETERS, SequentialLikelihood};
