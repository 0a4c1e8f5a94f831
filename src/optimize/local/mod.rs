//! Local maximization from one start (Nocedal and Wright, chapters 4, 15 and 16).

pub mod active_set;
pub mod continuation;
pub mod convergence;
pub mod covariance;
pub mod feasibility;
pub mod level_crossing;
pub mod projection;
pub mod quadratic_model;
pub mod quasi_newton;
mod secant;
pub mod small_newton;
pub mod subproblem;
pub mod surrogate;
pub mod trust_region;

#[cfg(test)]
mod tests;
