//! Removes the last rows of a text stream.

use std::io::{self, Read};

/// Larger than any usual footer, so that most of each block is released at once.
const BLOCK_BYTES: usize = 256 << 10;

/// A stream without its last `row_count` lines. Empty rows and comments are not counted.
pub struct FooterSkipper<R> {
    stream: R,
    row_count: usize,
    buffer: Vec<u8>,
    /// The bytes of `buffer` that precede the footer and have not been returned.
    released: std::ops::Range<usize>,
    is_finished: bool,
}

impl<R: Read> FooterSkipper<R> {
    pub fn new(stream: R, row_count: usize) -> Self {
        Self { stream, row_count, buffer: Vec::new(), released: 0..0, is_finished: false }
    }

    /// Returns the offset of the footer, if the buffer were the end of the stream.
    fn find_footer(&self) -> usize {
        let (mut offset, mut remaining) = (self.buffer.len(), self.row_count);
        for line in self.buffer.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')).rev() {
            if remaining == 0 {
                break;
            }
            offset -= line.len();
            remaining -= usize::from(has_content(line));
        }
        offset
    }
}

impl<R: Read> Read for FooterSkipper<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        while self.released.is_empty() && !self.is_finished {
            self.buffer.drain(..self.released.end);
            // Doubling keeps the rescans of a long footer linear.
            let requested = self.buffer.len().max(BLOCK_BYTES);
            self.is_finished =
                (&mut self.stream).take(requested as u64).read_to_end(&mut self.buffer)?
                    < requested;
            self.released = 0..self.find_footer();
        }
        let count = (&self.buffer[self.released.clone()]).read(output)?;
        self.released.start += count;
        Ok(count)
    }
}

/// Whether a line is neither a comment nor only separators.
pub fn has_content(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    !line.starts_with(b"# ") && line.iter().any(|byte| !b",;|\t #".contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_rows_from_streams_of_any_length() {
        for (line_count, line_end) in [(1, "\n"), (100_000, "\r\n"), (100_001, "\r")] {
            let body = "a,1.5\n".repeat(line_count).replace('\n', line_end);
            let text = body.clone() + &"Total,3\n,\n# note\nSource\n\n".replace('\n', line_end);
            let read = |row_count| {
                io::read_to_string(FooterSkipper::new(text.as_bytes(), row_count)).unwrap()
            };
            assert!(read(0) == text && read(2) == body && read(usize::MAX).is_empty());
        }
    }
}
