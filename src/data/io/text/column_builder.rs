//! Concatenates parsed chunks into columns, in file order.

use super::chunk_parser::{CellExcerpt, ColumnChunk, TextChunk, TypeEvidence};
use super::field_index::IndexEncoding;
use super::parse_plan::{ParseMode, ParsePlan};
use super::settings::MAX_LINE_BYTES;
use crate::data::io::layout::Arrangement;
use crate::data::io::summary_rows::{LABELLED_ROWS, has_summary_label};
use crate::data::table::{DataError, LevelInterner, LineMap, NumberBuffer, Summary};

/// Enough for a footer and the rows above it, in a table of a hundred columns.
const TAIL_BYTES: usize = 16 << 10;

/// The rows read so far.
pub struct TableBuilder {
    /// One for each target.
    pub columns: Vec<ColumnBuilder>,
    pub lines: LineMap,
    /// The end of the text so far, in which summary rows have their labels.
    tail: Vec<u8>,
    /// The line on which the next text starts.
    next_line: u64,
    /// Text from a record whose quote was still open at the end of its chunk. The following chunks
    /// were parsed from a wrong state, so they are appended here and parsed again.
    pending_text: Vec<u8>,
    /// The length of `pending_text` at which it is parsed again. It doubles, which keeps the work
    /// linear.
    retry_len: usize,
}

pub enum ColumnBuilder {
    Numbers { values: NumberBuffer, summary: Summary, evidence: Box<TypeEvidence> },
    Labels { codes: Vec<u32>, levels: LevelInterner },
}

impl TableBuilder {
    pub fn new(plan: &ParsePlan, expected_rows: usize) -> Self {
        let column = |mode| match mode {
            ParseMode::Labels => {
                ColumnBuilder::Labels { codes: Vec::new(), levels: LevelInterner::default() }
            }
            _ => ColumnBuilder::Numbers {
                values: NumberBuffer::with_expected_len(expected_rows),
                summary: Summary::EMPTY,
                evidence: Box::default(),
            },
        };
        Self {
            columns: plan.targets.iter().map(|target| column(target.mode)).collect(),
            lines: LineMap::default(),
            tail: Vec::new(),
            next_line: plan.schema.start.number(),
            pending_text: Vec::new(),
            retry_len: 0,
        }
    }

    /// Appends the next chunk.
    pub fn push_chunk(&mut self, chunk: &mut TextChunk, plan: &ParsePlan) -> Result<(), DataError> {
        let is_read_error = chunk.text.is_empty() && chunk.error.is_some();
        if self.pending_text.is_empty() || is_read_error {
            return self.append(chunk, plan);
        }
        self.pending_text.extend_from_slice(&chunk.text);
        if self.pending_text.len() >= self.retry_len.min(MAX_LINE_BYTES) {
            self.reparse_pending_text(chunk, plan)?;
        }
        self.check_open_quote(MAX_LINE_BYTES, plan)
    }

    /// To be called after the last chunk.
    pub fn finish(&mut self, plan: &ParsePlan) -> Result<(), DataError> {
        if !self.pending_text.is_empty() {
            self.reparse_pending_text(&mut TextChunk::default(), plan)?;
        }
        self.check_open_quote(0, plan)
    }

    /// Returns the lines near the end that have a word such as `Total`.
    pub fn find_summary_labels(&self) -> Vec<u64> {
        let first_line = self.lines.get_line(self.lines.row_count().saturating_sub(LABELLED_ROWS));
        let lines =
            self.tail.rsplit(|&byte| byte == b'\n').skip(1).zip((first_line..self.next_line).rev());
        lines.filter(|(text, _)| has_summary_label(text)).map(|(_, line)| line).collect()
    }

    fn check_open_quote(&self, max_len: usize, plan: &ParsePlan) -> Result<(), DataError> {
        if self.pending_text.len() > max_len {
            return Err(DataError::UnclosedQuote {
                place: plan.schema.start.with_number(self.next_line),
            });
        }
        Ok(())
    }

    fn reparse_pending_text(
        &mut self,
        chunk: &mut TextChunk,
        plan: &ParsePlan,
    ) -> Result<(), DataError> {
        chunk.text = std::mem::take(&mut self.pending_text);
        chunk.parse(plan);
        self.append(chunk, plan)
    }

    fn append(&mut self, chunk: &mut TextChunk, plan: &ParsePlan) -> Result<(), DataError> {
        let get_location = |line| plan.schema.start.with_number(line);
        if let Some(error) = chunk.error.take() {
            return Err((error.error)(get_location(self.next_line + error.line as u64)));
        }
        let (field_index, previous_rows) = (&chunk.field_index, self.lines.row_count());
        for (column, column_chunk) in self.columns.iter_mut().zip(&mut chunk.columns) {
            column.extend(column_chunk, previous_rows);
        }
        match field_index.encoding {
            IndexEncoding::Regular { .. } => {
                self.lines.push_consecutive(self.next_line, field_index.row_count)
            }
            IndexEncoding::Listed => field_index
                .row_lines
                .iter()
                .for_each(|&line| self.lines.push(self.next_line + u64::from(line))),
        }
        if plan.schema.arrangement == Arrangement::OneLine && field_index.row_count > 0 {
            let (first, last) =
                (self.lines.get_line(0), self.lines.get_line(self.lines.row_count() - 1));
            if last > first {
                return Err(DataError::TooManyColumns { place: get_location(first) });
            }
        }
        let consumed = &chunk.text[..field_index.consumed_bytes];
        let new_tail = &consumed[consumed.len().saturating_sub(TAIL_BYTES)..];
        self.tail.drain(..(self.tail.len() + new_tail.len()).saturating_sub(TAIL_BYTES));
        self.tail.extend_from_slice(new_tail);
        self.next_line =
            self.next_line + field_index.line_count as u64 - u64::from(chunk.is_line_continued);
        self.pending_text = chunk.text[field_index.consumed_bytes..].to_vec();
        self.retry_len = 2 * self.pending_text.len();
        Ok(())
    }
}

impl ColumnBuilder {
    fn extend(&mut self, column_chunk: &mut ColumnChunk, rows_before: usize) {
        match self {
            Self::Numbers { values, summary, evidence } => {
                values.extend(&column_chunk.values);
                *summary = summary.merge(column_chunk.summary.unwrap_or(Summary::EMPTY));
                evidence.text_count += column_chunk.evidence.text_count;
                evidence.boolean_count += column_chunk.evidence.boolean_count;
                for (first, new) in evidence.first.iter_mut().zip(&mut column_chunk.evidence.first)
                {
                    if first.is_none() {
                        *first = new
                            .take()
                            .map(|cell| CellExcerpt { row: rows_before + cell.row, ..cell });
                    }
                }
            }
            Self::Labels { codes, levels } => {
                levels.merge(&mut column_chunk.levels, &mut column_chunk.codes);
                codes.extend_from_slice(&column_chunk.codes);
            }
        }
    }
}
