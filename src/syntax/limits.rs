//! Limits on the size of model source text.

/// The maximum source length, in bytes.
pub const MAX_BYTES: usize = 1 << 20;
/// The maximum nesting depth of brackets, of `if`s, and of prefix and power operators.
pub const MAX_DEPTH: usize = 256;
/// The maximum number of terms in one `regress` statement, after expansion.
pub const MAX_TERMS: usize = 2000;
/// Stack bytes for one level of nesting, with a margin for unoptimised builds.
pub const STACK_PER_LEVEL: usize = 64 << 10;
