//! Verifies that a local result is a maximum, or determines why it is not.

pub mod divergence;
pub mod flat_direction;
pub mod limits;
pub mod optimality;
pub mod outcome;
pub mod plateau;

#[cfg(test)]
mod tests;
