//! Columns in memory, and the conversion of text to values.
//!
//! A reader produces a `typed_column`, which a [`Table`] converts to the numbers or labels that
//! were requested. Text is interned as `levels`, and `text_conversion` parses each level once, as a
//! `cell`, a `date` or a `quantity`.

mod buffer;
mod cell;
mod column;
mod container;
mod date;
mod error;
mod header;
mod levels;
mod location;
mod quantity;
mod text_conversion;
mod typed_column;
mod value_format;

pub(crate) use buffer::NumberBuffer;
pub use buffer::SharedNumbers;
pub(crate) use cell::*;
pub use column::*;
pub use container::*;
pub(crate) use date::*;
pub use error::*;
pub use header::*;
pub(crate) use levels::LevelInterner;
pub use location::*;
pub(crate) use quantity::Quantity;
pub(crate) use typed_column::*;
pub use value_format::*;
