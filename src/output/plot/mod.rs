//! Plots of a fit, a comparison and a study, as SVG or PNG.
//!
//! `kinds` and `estimates` list each result's panels as data (`panel`). An `axis` chooses its range and ticks, and
//! `draw` renders them with plotters.

mod axis;
mod distribution;
mod draw;
mod effects;
mod estimates;
mod figure;
mod kinds;
mod panel;
mod response;
mod series;
mod survival;
#[cfg(test)]
mod tests;

pub use estimates::{groups, study};
pub use figure::Figure;
pub use kinds::{comparison, fit, models};
