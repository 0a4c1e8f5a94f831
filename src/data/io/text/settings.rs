//! The limits and validated options of the text reader.

use super::tokenizer::Delimiter;
use crate::data::io::options::ReadOptions;
use crate::data::table::{DataError, ValueFormat};

pub const MAX_LINE_BYTES: usize = 256 << 20;
pub const MAX_COLUMNS: usize = 1 << 20;
/// A chunk, its index and its values fit in a core's L2 cache. The fuzzer's inputs are short, and
/// must also cross chunk boundaries.
pub const CHUNK_BYTES: usize = if cfg!(fuzzing) { 61 } else { 128 << 10 };

/// The validated options.
#[derive(Clone)]
pub struct TextSettings {
    pub options: ReadOptions,
    pub delimiter: Option<Delimiter>,
    pub format: ValueFormat,
}

impl TextSettings {
    pub fn new(options: &ReadOptions) -> Result<Self, DataError> {
        let delimiter = options.delimiter.map(|c| match c {
            ' ' => Ok(Delimiter::Spaces),
            '\t' => Ok(Delimiter::Byte(b'\t')),
            _ if c.is_ascii_punctuation() && !"\"#".contains(c) => Ok(Delimiter::Byte(c as u8)),
            _ => Err(DataError::BadOption {
                option: "delimiter",
                value: c.escape_debug().to_string(),
                reason: "expected a space, a tab, or punctuation such as , or ;",
            }),
        });
        Ok(Self {
            options: options.clone(),
            delimiter: delimiter.transpose()?,
            format: options.to_value_format()?,
        })
    }
}
