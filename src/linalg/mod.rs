//! Matrix products and factorizations.

mod banded;
mod cholesky;
pub mod dense;
mod low_rank;
mod sparse_cholesky;
mod symmetric;
mod symmetric_factor;

pub use banded::{BandFactor, BandMatrix};
pub use low_rank::LowRankMatrix;
pub use sparse_cholesky::{SparseFactor, SparsePattern};
pub use symmetric::{MIN_DIAGONAL_BLOCK, SymmetricMatrix, merge_borders};
pub use symmetric_factor::SymmetricFactor;
