//! The search for the global maximum among the local ones.

pub mod candidates;
pub mod grid_search;
pub mod grids;
pub mod integers;
pub mod multistart;
pub mod proposals;
pub mod selection;
pub mod start_points;
pub mod warm_start;

#[cfg(test)]
mod tests;
