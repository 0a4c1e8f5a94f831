//! Splits text into records and fields. All rules for quoting and comments are here.

use std::ops::Range;

use memchr::{memchr, memchr_iter};

use crate::data::io::layout::FieldSeparation;
use crate::data::table::trim;

/// What separates fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delimiter {
    Byte(u8),
    /// Any run of spaces and tabs.
    Spaces,
    /// A tab or at least two spaces, so that a field may contain single spaces.
    WideSpaces,
}

impl Delimiter {
    /// A line is one field.
    pub const NONE: Self = Self::Byte(b'\n');

    pub fn to_separation(self) -> FieldSeparation {
        match self {
            Self::Byte(b',') => FieldSeparation::Comma,
            Self::Byte(_) => FieldSeparation::Delimiter,
            Self::Spaces | Self::WideSpaces => FieldSeparation::Spaces,
        }
    }
}

/// How to split a file's lines.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: Delimiter,
    /// Whether a line such as `#17,2.5`, with no space after the `#`, is a row.
    pub hash_starts_rows: bool,
}

/// A row or comment, on one line unless a quoted field contains line breaks.
pub struct Record {
    /// The number of lines of the text before it.
    pub line: usize,
    /// Its bytes, with the line end.
    pub span: Range<usize>,
    pub is_comment: bool,
}

/// A malformed quoted field, in the record before which the tokenizer stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuoteError {
    /// The quote may still be closed if more text follows.
    Unclosed,
    Misplaced,
}

/// Reads text in which every line ends in `\n`.
pub struct Tokenizer<'a> {
    text: &'a [u8],
    dialect: Dialect,
    /// The start of the next record, in bytes and in lines.
    pub offset: usize,
    pub line: usize,
}

impl<'a> Tokenizer<'a> {
    pub fn new(text: &'a [u8], dialect: Dialect) -> Self {
        Self { text, dialect, offset: 0, line: 0 }
    }

    /// Returns the next non-empty record. `fields` receives up to `max_fields` fields of a row,
    /// with their quotes; the last one includes any remaining fields.
    pub fn next_record(
        &mut self,
        fields: &mut Vec<Range<usize>>,
        max_fields: usize,
    ) -> Result<Option<Record>, QuoteError> {
        while self.offset < self.text.len() {
            fields.clear();
            let (start, line) = (self.offset, self.line);
            let first = self.skip_padding(start);
            let is_comment = is_comment(&self.text[first..], self.dialect.hash_starts_rows);
            let (end, breaks) = if is_comment {
                (self.find_line_end(first), 0)
            } else {
                self.split_fields(first, fields, max_fields)?
            };
            (self.offset, self.line) = (end + 1, line + breaks + 1);
            if is_comment || count_filled_fields(self.text, fields) > 0 {
                return Ok(Some(Record { line, span: start..self.offset, is_comment }));
            }
        }
        Ok(None)
    }

    /// Returns the end offset of the record, and the number of line ends inside its quotes.
    fn split_fields(
        &self,
        mut offset: usize,
        fields: &mut Vec<Range<usize>>,
        max_fields: usize,
    ) -> Result<(usize, usize), QuoteError> {
        let mut breaks = 0;
        loop {
            let start = offset;
            if self.text[offset] == b'"' {
                offset = self.find_closing_quote(offset, &mut breaks)?;
            }
            let end = self.find_field_end(offset);
            match fields.get_mut(max_fields - 1) {
                Some(last) if start < end => last.end = end,
                Some(_) => {}
                None => fields.push(start..end),
            }
            if self.text[end] == b'\n' {
                return Ok((end, breaks));
            }
            offset = self.skip_padding(end + 1);
            if !matches!(self.dialect.delimiter, Delimiter::Byte(_))
                && let [b'\n', ..] | [b'#', b' ', ..] = self.text[offset..]
            {
                return Ok((self.find_line_end(offset), breaks));
            }
        }
    }

    /// Returns the offset just after the quote that closes the one at `open`.
    fn find_closing_quote(&self, open: usize, breaks: &mut usize) -> Result<usize, QuoteError> {
        let mut offset = open + 1;
        loop {
            offset +=
                self.text[offset..].iter().position(|&b| b == b'"').ok_or(QuoteError::Unclosed)?
                    + 1;
            let ends_field = self.ends_field(offset) || self.ends_field(self.skip_padding(offset));
            // R's write.table puts a backslash before a quote, where others double it.
            let by_byte = matches!(self.dialect.delimiter, Delimiter::Byte(_));
            let escaped = self.text[offset - 2] == b'\\' && !(by_byte && ends_field);
            if self.text[offset] == b'"' && (by_byte || !escaped) {
                offset += 1;
            } else if !escaped {
                let inside = self.text[open..offset].iter().filter(|&&b| b == b'\n').count();
                *breaks += inside;
                return if inside > 0 && !ends_field {
                    Err(QuoteError::Misplaced)
                } else {
                    Ok(offset)
                };
            }
        }
    }

    fn find_field_end(&self, from: usize) -> usize {
        let rest = &self.text[from..];
        let length = match self.dialect.delimiter {
            Delimiter::Byte(byte) => rest.iter().position(|&b| b == byte || b == b'\n'),
            _ => (0..rest.len()).position(|i| rest[i] <= b' ' && self.ends_field(from + i)),
        };
        from + length.unwrap_or(rest.len() - 1)
    }

    fn ends_field(&self, offset: usize) -> bool {
        match (self.text[offset], self.dialect.delimiter) {
            (b'\n', _) => true,
            (byte, Delimiter::Byte(delimiter)) => byte == delimiter,
            (b' ', Delimiter::WideSpaces) => self.text[offset + 1].is_ascii_whitespace(),
            (byte, _) => matches!(byte, b' ' | b'\t'),
        }
    }

    fn skip_padding(&self, from: usize) -> usize {
        let is_padding = |&&byte: &&u8| {
            matches!(byte, b' ' | b'\t' | b'\r') && self.dialect.delimiter != Delimiter::Byte(byte)
        };
        from + self.text[from..].iter().take_while(is_padding).count()
    }

    fn find_line_end(&self, from: usize) -> usize {
        memchr(b'\n', &self.text[from..]).map_or(self.text.len() - 1, |length| from + length)
    }
}

/// Returns the number of fields, excluding trailing empty ones.
pub fn count_filled_fields(text: &[u8], fields: &[Range<usize>]) -> usize {
    fields
        .iter()
        .rposition(|field| !trim(&text[field.clone()]).is_empty())
        .map_or(0, |index| index + 1)
}

/// Whether a line is a comment. A spreadsheet's error codes start with `#` but are values.
pub fn is_comment(line: &[u8], hash_starts_rows: bool) -> bool {
    const CODES: [&str; 8] =
        ["N/A", "DIV/0!", "VALUE!", "REF!", "NAME?", "NUM!", "NULL!", "SPILL!"];
    let [b'#', rest @ ..] = line else { return false };
    let is_code = |code: &&str| {
        rest.get(..code.len()).is_some_and(|start| start.eq_ignore_ascii_case(code.as_bytes()))
    };
    !(CODES.iter().any(is_code) || hash_starts_rows && is_unspaced_comment(line))
}

/// Whether text follows a comment's `#` with no space between.
pub fn is_unspaced_comment(comment: &[u8]) -> bool {
    comment.trim_ascii_start().get(1).is_some_and(|&b| b != b'#' && !b.is_ascii_whitespace())
}

/// Replaces each lone `\r` by `
/// `. The last byte is unchanged, since more text may follow.
pub fn normalize_line_ends(text: &mut [u8]) {
    let Some(first) = memchr(b'\r', text) else { return };
    let is_lone = |(&byte, &next): (&u8, &u8)| (byte == b'\r') & (next != b'\n');
    if text[first..].iter().zip(&text[first + 1..]).fold(false, |any, pair| any | is_lone(pair)) {
        for index in first..text.len() - 1 {
            if is_lone((&text[index], &text[index + 1])) {
                text[index] = b'\n';
            }
        }
    }
}

/// Appends `
/// ` to non-empty text that does not end with one.
pub fn terminate_last_line(text: &mut Vec<u8>) {
    if text.last().is_some_and(|&last| last != b'\n') {
        text.push(b'\n');
    }
}

pub fn count_lines(text: &[u8]) -> usize {
    memchr_iter(b'\n', text).count()
}
