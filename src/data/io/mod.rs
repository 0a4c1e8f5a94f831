//! File formats.
//!
//! `input` detects the format of a file, and `source` passes it to its reader. `text` and
//! `workbook` find their tables with `layout`; `parquet` decodes to Arrow, which `arrow` converts.
//! `memory` reads a `memory_table` in place of a file.

#[cfg(feature = "parquet")]
mod arrow;
#[cfg(any(feature = "xlsx", feature = "parquet"))]
mod decoder_guard;
mod footer;
mod format_detection;
mod input;
mod layout;
mod memory;
mod memory_table;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod source;
mod summary_rows;
mod text;
#[cfg(feature = "xlsx")]
mod workbook;

pub use input::read_text;
pub use memory_table::{
    MemoryColumn, MemoryTable, MemoryTables, PartitionRow, PartitionTransport, Placement,
};
pub use options::{Progress, ReadOptions};
pub use source::Source;
