//! Draws series row by row, for simulations, the parametric bootstrap and forecasts.
//!
//! `resolver` rewrites the model's formulas into functions of one flat state vector, `conditional`
//! draws one variable given that state, `stepper` advances it by a row, and `sampler` fills a dataset.

mod conditional;
mod resolver;
mod sampler;
mod stepper;

pub use sampler::PathSampler;
pub use stepper::{PathState, Stepper};
