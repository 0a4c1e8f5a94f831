//! Analyses of many fits: the comparison of models, and Monte Carlo studies.

mod compare;
mod monte_carlo;
mod named_nesting;
mod nesting;

pub use compare::{bind_to_common_rows, compare};
