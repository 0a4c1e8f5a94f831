//! Evaluates recursions over the rows of series, with exact first and second derivatives.
//!
//! A `system` of slots defines the recursion, and `sensitivity` adds a slot for each derivative.
//! `planner` orders the slots into stages, so that only the feedback itself is sequential: a
//! `first_order` linear recurrence, or a program of the `interpreter`. Everything else runs on the
//! block kernel. A `schedule` runs the stages on one block of rows, and a `pipeline` runs blocks
//! over the data in parallel segments. Nothing here refers to models.

mod dependencies;
mod first_order;
mod interpreter;
mod pipeline;
mod planner;
mod reduction;
mod schedule;
mod sensitivity;
mod system;
#[cfg(test)]
mod tests;

pub use pipeline::Pipeline;
pub use sensitivity::Jet;
pub use system::{SeriesColumns, System, to_input, to_position, to_slot, to_total};
