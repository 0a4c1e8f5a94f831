//! Tables in memory and the file formats that they are read from. Independent of models.
//!
//! [`Source::open`] reads the start of a file and provides its [`Header`]; [`Source::read`]
//! converts the requested columns into a [`Table`].

mod io;
mod table;
#[cfg(test)]
mod tests;

pub use io::{
    MemoryColumn, MemoryTable, MemoryTables, PartitionRow, PartitionTransport, Placement, Progress,
    ReadOptions, Source, read_text,
};
pub use table::{
    Column, DataError, DateOrder, Header, Kind, LabelMatching, Labels, Numbers, PercentScale,
    Place, Request, SharedNumbers, Summary, Table, ValueErrorKind,
};
pub(crate) use table::{ColumnType, is_missing, parse_date, rank_labels};

#[cfg(test)]
fn create_proptest_config(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() }
}
