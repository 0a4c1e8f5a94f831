//! The extension module `mlec._core`, whose interface is `python/mlec/_core.pyi`.
//!
//! A `command` converts `keywords` to the arguments of one of the library's commands, and the
//! `executor` runs it on a `table` and a `model` in memory. It returns an `outcome` or an `error`.
//! A table on Dask has a `transport`, which reaches each `partition`.

mod column;
mod command;
mod error;
mod executor;
mod keywords;
mod model;
mod outcome;
mod partition;
mod table;
mod transport;

use mlec::cli::CheckedAllocator;

#[global_allocator]
static ALLOCATOR: CheckedAllocator = CheckedAllocator(executor::handle_failed_allocation);

#[pyo3::pymodule(name = "_core")]
mod core {
    #[pymodule_export]
    use crate::command::{list_keywords, run_command, run_command_line};
    #[pymodule_export]
    use crate::model::{FittedModel, Model};
    #[pymodule_export]
    use crate::outcome::{Figure, Outcome, write_file};
    #[pymodule_export]
    use crate::partition::Partition;
    #[pymodule_export]
    use crate::table::Table;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
