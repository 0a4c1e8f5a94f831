//! Prediction and simulation.

mod delta_method;
mod draws;
mod forecast;
mod functionals;
mod one_step;
mod particle_filter;
mod plan;
mod prediction;
mod random_effects;
mod simulation;
mod table_values;

pub use plan::PredictPlan;

pub use simulation::split_into_batches;
