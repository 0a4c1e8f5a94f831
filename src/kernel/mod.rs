//! Compiles expression graphs to programs over blocks of rows.
//!
//! Row-independent nodes run once, as a `scalar` program. The rest is `lower`ed to operations that
//! have SIMD forms, `schedule`d onto registers, and run over `block`s of rows.

mod block;
mod calls;
mod cancellation;
mod interpolation;
mod intrinsic;
mod lower;
mod parallel;
mod program;
mod scalar;
mod schedule;
#[cfg(test)]
mod tests;

pub use cancellation::{CancellablePool, Interruption, check_cancellation};
pub use intrinsic::{Intrinsic, Smoothness};
pub use parallel::{map_chunks, reduce_chunks};
pub use program::{Outputs, Program, ScalarValues};
