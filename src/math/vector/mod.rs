//! Functions of slices, in place, on the instruction set that `level` names.
//!
//! A slice's length must be a multiple of 8, except for the sums. An element's result depends on
//! the level (which decides whether products are fused), never on its position or neighbours.

mod elementwise;
mod lanes;
mod sums;
#[cfg(test)]
mod tests;
mod trigonometry;

use std::sync::LazyLock;

use fearless_simd::Level;

pub use elementwise::*;
pub use sums::{sum_ln, sum_ln_1p};

/// The widest instruction set of this processor.
pub static SIMD_LEVEL: LazyLock<Level> = LazyLock::new(Level::new);

/// Applies one of this module's functions to a slice of any length.
pub fn apply_padded(function: fn(Level, &mut [f64]), values: &mut [f64]) {
    let (chunks, rest) = values.as_chunks_mut::<{ lanes::WIDTH }>();
    let mut padded = [1.0; lanes::WIDTH];
    padded[..rest.len()].copy_from_slice(rest);
    function(*SIMD_LEVEL, chunks.as_flattened_mut());
    function(*SIMD_LEVEL, &mut padded);
    rest.copy_from_slice(&padded[..rest.len()]);
}
