//! Fits rows that are divided among other processes.
//!
//! This process holds only a pilot sample, which fixes the design and on which the `search` runs.
//! Every sum over the rows is a pass: a request of the `protocol` to each partition of the
//! `remote` rows. The `likelihood` adds the replies in partition order.

mod likelihood;
pub mod protocol;
mod remote;
mod search;

pub use likelihood::PartitionedLikelihood;
pub use remote::{PartitionedRows, RemoteModel};
