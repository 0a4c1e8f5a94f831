//! The optimizer's limits. Each tolerance is a constant beside the test that uses it.

use std::sync::Arc;

/// Receives one line of text for each iteration and each stage of the search.
pub type Trace = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub struct Settings {
    /// Iterations from each start of the multistart.
    pub max_iterations: usize,
    /// Iterations for the best few starts that had not converged by `max_iterations`.
    pub max_extended_iterations: usize,
    /// Iterations at each point of a profile continuation.
    pub max_profile_iterations: usize,
    /// Iterations at each point of a grid search.
    pub max_grid_iterations: usize,
    /// The first trust-region radius, in unconstrained units.
    pub initial_radius: f64,
    pub max_radius: f64,
    /// The estimated work of one stage of the search, past which it does only its minimum.
    pub work_budget_ns: f64,
    /// The cost of one evaluation above which starts run in parallel.
    pub parallel_threshold_ns: f64,
    /// With a trace, starts run in sequence so that the lines are reproducible.
    pub trace: Option<Trace>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            max_iterations: 120,
            max_extended_iterations: 20_000,
            max_profile_iterations: 300,
            max_grid_iterations: 60,
            initial_radius: 2.0,
            max_radius: 12.0,
            work_budget_ns: 4e8,
            parallel_threshold_ns: 4000.0,
            trace: None,
        }
    }
}
