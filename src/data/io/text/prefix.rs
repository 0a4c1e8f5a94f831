//! Reads enough of a file's start to infer its schema.

use std::io::Read;

use memchr::{memchr_iter, memrchr};

use super::settings::MAX_LINE_BYTES;
use super::tokenizer::{count_lines, normalize_line_ends, terminate_last_line};
use crate::data::io::footer::has_content;
use crate::data::io::format_detection::{FileFormat, detect_format};
use crate::data::table::{DataError, Place};

/// The start of a file, after the lines that the user skips.
pub struct Prefix {
    pub bytes: Vec<u8>,
    /// The number of bytes read from the stream, including those skipped.
    pub consumed_bytes: u64,
    /// The number of the first line in `bytes`.
    pub first_line: u64,
    pub extent: PrefixExtent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrefixExtent {
    EntireFile,
    FirstLines,
    /// The prefix ends within a line of numbers that is too long to be a row.
    StartOfLongLine,
}

const INITIAL_READ_BYTES: usize = 64 << 10;
const MIN_LINES: usize = 32;
/// Above this size, three lines are enough, and one line of numbers is a complete sample.
const LARGE_PREFIX_BYTES: usize = 1 << 20;
/// The number of bytes of such a line that are examined.
const LONG_LINE_SAMPLE_BYTES: usize = 4096;

impl Prefix {
    pub fn read(stream: &mut dyn Read, skip: usize, file: &Place) -> Result<Self, DataError> {
        let origin = file.origin.as_deref().unwrap_or_default();
        let mut prefix = Self {
            bytes: Vec::new(),
            consumed_bytes: 0,
            first_line: 1,
            extent: PrefixExtent::FirstLines,
        };
        loop {
            let requested = prefix.bytes.len().clamp(INITIAL_READ_BYTES, MAX_LINE_BYTES / 4);
            prefix.bytes.reserve(requested);
            let read = stream.take(requested as u64).read_to_end(&mut prefix.bytes);
            let count = read.map_err(|cause| DataError::from_io_error(origin, cause))?;
            prefix.consumed_bytes += count as u64;
            if count < requested {
                terminate_last_line(&mut prefix.bytes);
                prefix.extent = PrefixExtent::EntireFile;
            }
            // Decompression or decoding may have revealed another format.
            if prefix.consumed_bytes == count as u64
                && let FileFormat::Unsupported(format) = detect_format(&prefix.bytes)
            {
                return Err(DataError::UnsupportedFormat { origin: origin.to_owned(), format });
            }
            normalize_line_ends(&mut prefix.bytes);
            prefix.skip_to_line((skip as u64).saturating_add(1));
            if prefix.first_line > skip as u64 && is_binary(&prefix.bytes) {
                return Err(DataError::NotText { origin: origin.to_owned() });
            }
            if prefix.extent == PrefixExtent::EntireFile {
                return Ok(prefix);
            }
            let (lines, partial_line) = prefix.split_at_last_newline();
            let rows = || lines.split(|&byte| byte == b'\n').filter(|line| has_content(line));
            let required_rows = if lines.len() > LARGE_PREFIX_BYTES { 3 } else { MIN_LINES };
            if rows().nth(required_rows - 1).is_some() {
                return Ok(prefix);
            }
            let is_first = prefix.first_line > skip as u64
                && rows().all(|line| line.len() < LONG_LINE_SAMPLE_BYTES);
            if partial_line.len() > LARGE_PREFIX_BYTES
                && is_first
                && is_number_list(&partial_line[..LONG_LINE_SAMPLE_BYTES])
            {
                return Ok(Self { extent: PrefixExtent::StartOfLongLine, ..prefix });
            }
            if partial_line.len() > MAX_LINE_BYTES {
                let place = file.with_number(prefix.first_line + count_lines(lines) as u64);
                return Err(DataError::LineTooLong { place });
            }
            if lines.len() > LARGE_PREFIX_BYTES && rows().next().is_none() {
                prefix.skip_to_line(u64::MAX);
            }
        }
    }

    /// Returns the complete lines, at the same offsets as in `bytes`.
    pub fn get_complete_lines(&self) -> std::borrow::Cow<'_, [u8]> {
        let (lines, partial_line) = self.split_at_last_newline();
        if self.extent != PrefixExtent::StartOfLongLine {
            return lines.into();
        }
        let last_digit =
            partial_line[..LONG_LINE_SAMPLE_BYTES].iter().rposition(u8::is_ascii_digit);
        [lines, &partial_line[..=last_digit.unwrap_or(0)], b"\n"].concat().into()
    }

    fn split_at_last_newline(&self) -> (&[u8], &[u8]) {
        self.bytes.split_at(memrchr(b'\n', &self.bytes).map_or(0, |index| index + 1))
    }

    /// Discards the lines before `line`, as far as they have been read.
    fn skip_to_line(&mut self, line: u64) {
        let ends = memchr_iter(b'\n', &self.bytes).zip(self.first_line..line);
        if let Some((end, last)) = ends.last() {
            self.bytes.drain(..=end);
            self.first_line = last + 1;
        }
    }
}

fn is_number_list(text: &[u8]) -> bool {
    let count = |predicate: fn(&u8) -> bool| text.iter().filter(|byte| predicate(byte)).count();
    let digits = count(u8::is_ascii_digit);
    count(|byte| b" \t,;".contains(byte)) > 1 && digits > 2 * count(u8::is_ascii_alphabetic)
}

/// One control byte is tolerated; a binary file, or UTF-16 with no byte-order mark, has many.
fn is_binary(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(512)];
    let controls = start.iter().filter(|&&byte| byte < b' ' && !byte.is_ascii_whitespace());
    controls.count() > 2 + start.len() / 20
}
