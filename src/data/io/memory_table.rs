//! The interface to a table that another program holds in memory, or divides among its processes.

use std::path::PathBuf;
use std::sync::Arc;

use crate::data::table::SharedNumbers;

/// Tables in memory, each with the path that stands for it.
pub type MemoryTables = Vec<(PathBuf, Arc<dyn MemoryTable>)>;

/// Columns of equal length, of which only those that a model uses are requested.
pub trait MemoryTable: Send + Sync {
    /// An unnamed column has an empty name.
    fn list_column_names(&self) -> Vec<String>;

    /// The length of each column.
    fn row_count(&self) -> usize;

    /// The column at each of `indices`.
    fn get_columns(&self, indices: &[usize]) -> Vec<MemoryColumn>;

    /// What messages call the table, if its rows are not simply the caller's.
    fn get_origin(&self) -> Option<String> {
        None
    }

    /// Present if the rows are in other processes. Only the names of the columns are then used.
    fn get_transport(&self) -> Option<Arc<dyn PartitionTransport>> {
        None
    }
}

/// The values of one column.
#[derive(Clone)]
#[non_exhaustive]
pub enum MemoryColumn {
    /// Numbers, which are not copied. NaN is missing.
    Numbers(SharedNumbers),
    /// Consecutive arrays of the field's type. One array of doubles with no nulls is not copied.
    #[cfg(feature = "parquet")]
    Arrow(arrow_schema::Field, Vec<arrow_array::ArrayRef>),
}

/// Runs requests where the partitions lie. Requests and replies are opaque to it.
///
/// A method that cannot finish must unwind, so that a lost worker never becomes a number.
pub trait PartitionTransport: Send + Sync {
    /// Sends `request` to each partition, and returns the replies in partition order.
    fn broadcast(&self, placement: &Placement, request: &[u8]) -> Vec<Vec<u8>>;

    /// Sends each partition its own request, or all the only one, and concatenates the rows that the replies select.
    fn collect_rows(&self, placement: &Placement, requests: Vec<Vec<u8>>) -> Arc<dyn MemoryTable>;

    /// The rows of [`PartitionTransport::restart_with_rows`] so far.
    fn list_added_rows(&self, placement: &Placement) -> Vec<PartitionRow>;

    /// Records `rows`, and unwinds to start the whole command again.
    fn restart_with_rows(&self, placement: &Placement, rows: Vec<PartitionRow>) -> !;
}

/// A partition's index, and the index of a row in it.
pub type PartitionRow = (usize, usize);

/// How the partitions are prepared for one model.
#[derive(Clone, Debug)]
pub struct Placement {
    /// The argument of [`Partition::new`](crate::Partition::new).
    pub plan: String,
    /// The indices of the columns that are read.
    pub columns: Vec<usize>,
    /// The column whose equal values must be in one partition, with their rows in the original order.
    pub key: Option<usize>,
}
