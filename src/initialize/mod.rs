//! Start values, scales and reparameterisations, chosen from the formula and a sample of the data.

pub mod mixture;
mod pilot_sample;
pub mod recentering;
pub mod reparameterization;
mod scale_inference;
mod scans;
pub mod start_values;
mod windows;
