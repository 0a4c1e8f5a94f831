//! The commands, which the `mlec` program and the Python package both run.
//!
//! `arguments` and `options` declare and validate what each takes. `run` calls the library through
//! a `session`, which writes a result's `rendering` to a `destination`, or leaves it with a `host`.

mod arguments;
mod atomic_file;
mod destination;
mod error;
mod grammar;
mod host;
mod options;
mod progress;
mod rendering;
mod run;
mod session;
mod values;

pub use arguments::Command;
pub use destination::{Destination, OutputWriter};
pub(crate) use destination::{detect_colour, write_stderr};
pub use error::{CliError, CliResult};
pub use grammar::{build_grammar, convert_parse_error};
pub use host::{CAPTURED_PLOT, Captured, Host};
pub use options::open_model;
pub use rendering::Render;
pub use run::run_command;
