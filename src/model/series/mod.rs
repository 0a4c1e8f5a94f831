//! Formulas that read other rows of a series.
//!
//! `lowering` turns `lag` and the summaries into inputs. One that depends on the data alone is an
//! ordinary column; any other is recursive. `structure` validates how they refer to each other, and
//! `depths` finds the rows that are conditioned on. A discrete or a normal linear latent series is
//! integrated out by rewriting it as a `filter`: the `forward` algorithm or the `kalman` filter.

mod depths;
mod filter;
mod forward;
mod kalman;
mod lowering;
mod scale_formula;
mod structure;

pub use depths::SeriesDepths;
pub use filter::{DiscreteSmoother, Filter, InputBuilder, NormalSmoother, Smoother};
pub use forward::build_forward_filter;
pub use kalman::build_kalman_filter;

pub(super) use scale_formula::unroll_recursions;
pub use structure::SeriesStructure;
