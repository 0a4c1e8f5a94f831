//! Data that are divided among processes, such as a Dask data frame.
//!
//! The client makes a `plan`, merges the `summary` of each partition and draws a `pilot` sample. A
//! `worker` answers its requests for one partition, with the `sums` of the likelihood or the fits of
//! its `groups`. Workers keep no state between requests, so one that is lost can be replaced.

mod groups;
mod pilot;
mod plan;
mod summary;
mod sums;
mod worker;

pub(super) use groups::collect_groups;
pub(super) use pilot::read_pilot;
pub use worker::Partition;
