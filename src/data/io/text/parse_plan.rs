//! What the threads that parse chunks share.

use super::schema::TextSchema;
use super::settings::TextSettings;
use crate::data::table::{DataError, DecimalSeparator, Place, Request};

/// Everything that is needed to parse any chunk.
pub struct ParsePlan<'a> {
    pub schema: &'a TextSchema,
    pub settings: &'a TextSettings,
    pub targets: &'a [ColumnTarget],
}

/// A requested column, and how to parse it.
#[derive(Clone, Copy)]
pub struct ColumnTarget {
    pub request: Request,
    pub mode: ParseMode,
    pub decimal_separator: Option<DecimalSeparator>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ParseMode {
    Numbers,
    /// Non-numeric cells are counted, and the column's type is inferred at the end.
    NumbersOrText,
    Labels,
}

/// An error in a chunk. Its location is known once the lines of the previous chunks are counted.
pub struct ChunkError {
    pub line: usize,
    pub error: Box<dyn FnOnce(Place) -> DataError + Send>,
}

impl ChunkError {
    pub fn new(line: usize, error: impl FnOnce(Place) -> DataError + Send + 'static) -> Self {
        Self { line, error: Box::new(error) }
    }
}
