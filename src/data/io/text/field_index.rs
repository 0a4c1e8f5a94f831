//! Indexes the cells of a chunk, and checks that its rows are complete.

use std::ops::Range;

use super::parse_plan::{ChunkError, ParsePlan};
use super::schema::ContentType;
use super::settings::MAX_COLUMNS;
use super::simd_index::index_regular_chunk;
use super::tokenizer::{
    Delimiter, Dialect, QuoteError, Record, Tokenizer, count_filled_fields, is_unspaced_comment,
};
use crate::data::io::layout::Arrangement;
use crate::data::table::{Cell, DataError, format_excerpt, unquote};

/// The offsets of a chunk's cells, up to the first error.
#[derive(Default)]
pub struct FieldIndex {
    /// A cell starts at one bound, and ends one byte before the next. There may be unused entries.
    pub bounds: Vec<u32>,
    pub encoding: IndexEncoding,
    pub row_count: usize,
    /// In the `Listed` encoding, the number of the chunk's lines before each row.
    pub row_lines: Vec<u32>,
    /// The lines and bytes consumed: all of them, unless the last record has an open quote.
    pub line_count: usize,
    pub consumed_bytes: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum IndexEncoding {
    /// Each line is a row of `fields` cells, and adjacent cells share a bound.
    Regular { fields: usize, crlf: bool },
    /// Each row lists two bounds for each requested column.
    #[default]
    Listed,
}

/// The cells of one column.
#[derive(Clone, Copy)]
pub struct CellRanges<'a> {
    bounds: &'a [u32],
    stride: usize,
    /// The length of the separator or line end that follows each.
    terminator_len: usize,
}

impl CellRanges<'_> {
    #[inline(always)]
    pub fn get(&self, row: usize) -> Range<usize> {
        let pair = &self.bounds[row * self.stride..][..2];
        self.get_range(pair)
    }

    /// Iterates over the cells from `row` on. Ranges after the last row are unspecified.
    #[inline(always)]
    pub fn iter_from(&self, row: usize) -> impl Iterator<Item = Range<usize>> {
        self.bounds[row * self.stride..]
            .windows(2)
            .step_by(self.stride)
            .map(|pair| self.get_range(pair))
    }

    #[inline(always)]
    fn get_range(&self, pair: &[u32]) -> Range<usize> {
        pair[0] as usize..pair[1] as usize - self.terminator_len
    }
}

impl FieldIndex {
    pub fn build(&mut self, text: &[u8], plan: &ParsePlan) -> Result<(), ChunkError> {
        if plan.schema.arrangement == Arrangement::Table
            && let Some((rows, fields, crlf)) = index_regular_chunk(text, plan, &mut self.bounds)
        {
            (self.encoding, self.row_count) = (IndexEncoding::Regular { fields, crlf }, rows);
            (self.line_count, self.consumed_bytes) = (rows, text.len());
            return Ok(());
        }
        self.bounds.clear();
        self.row_lines.clear();
        (self.encoding, self.row_count) = (IndexEncoding::Listed, 0);
        let (mut tokenizer, mut fields) = (Tokenizer::new(text, plan.schema.dialect), Vec::new());
        let max_fields = match plan.schema.arrangement {
            Arrangement::Table => MAX_COLUMNS + 1,
            _ => usize::MAX,
        };
        loop {
            match tokenizer.next_record(&mut fields, max_fields) {
                Ok(Some(record)) if record.is_comment => check_comment(text, &record, plan)?,
                Ok(Some(record)) => self.add_record(text, record, &fields, plan)?,
                Ok(None) | Err(QuoteError::Unclosed) => break,
                Err(QuoteError::Misplaced) => {
                    return Err(ChunkError::new(tokenizer.line, |place| DataError::StrayQuote {
                        place,
                    }));
                }
            }
        }
        (self.line_count, self.consumed_bytes) = (tokenizer.line, tokenizer.offset);
        Ok(())
    }

    /// Returns the cells for the plan's target at index `target`.
    pub fn get_cells(&self, target: usize, plan: &ParsePlan) -> CellRanges<'_> {
        let index = plan.targets[target].request.index;
        let (first, stride, terminator_len) = match self.encoding {
            IndexEncoding::Regular { fields, crlf } => {
                (index, fields, 1 + usize::from(crlf && index + 1 == fields))
            }
            IndexEncoding::Listed => (2 * target, 2 * plan.targets.len(), 1),
        };
        CellRanges { bounds: self.bounds.get(first..).unwrap_or_default(), stride, terminator_len }
    }

    /// Returns the number of the chunk's lines before `row`.
    pub fn get_line(&self, row: usize) -> usize {
        if self.encoding == IndexEncoding::Listed { self.row_lines[row] as usize } else { row }
    }

    fn add_record(
        &mut self,
        text: &[u8],
        record: Record,
        fields: &[Range<usize>],
        plan: &ParsePlan,
    ) -> Result<(), ChunkError> {
        let (schema, filled) = (plan.schema, count_filled_fields(text, fields));
        let row_names = match schema.arrangement {
            Arrangement::Pooled { row_names } => row_names,
            Arrangement::OneLine => 0,
            Arrangement::Table => {
                if !schema.shape.accepts_row(fields.len(), filled) {
                    return Err(create_row_length_error(text, &record, fields.len(), filled, plan));
                }
                self.push_row(fields, record.line, plan);

                return Ok(());
            }
        };
        fields[row_names.min(filled)..filled]
            .chunks(1)
            .for_each(|field| self.push_row(field, record.line, plan));
        Ok(())
    }

    fn push_row(&mut self, fields: &[Range<usize>], line: usize, plan: &ParsePlan) {
        for target in plan.targets {
            let field = fields.get(target.request.index).cloned().unwrap_or_default();
            self.bounds.extend([field.start as u32, field.end as u32 + 1]);
        }
        self.row_lines.push(line as u32);
        self.row_count += 1;
    }
}

fn create_row_length_error(
    text: &[u8],
    record: &Record,
    found: usize,
    filled: usize,
    plan: &ParsePlan,
) -> ChunkError {
    let (row, expected) = (format_excerpt(&text[record.span.clone()]), plan.schema.shape.min_width);
    let absent = plan.schema.header.names().get(found).filter(|_| found < expected).cloned();
    ChunkError::new(record.line, move |place| match absent {
        Some(column) => DataError::ShortRow { place, row, column, found, expected },
        None => DataError::LongRow { place, row, found: filled, expected },
    })
}

/// If the first column is text, `#4,12.5` could be a row, and must not be discarded as a comment.
fn check_comment(text: &[u8], record: &Record, plan: &ParsePlan) -> Result<(), ChunkError> {
    let (schema, line) = (plan.schema, &text[record.span.clone()]);
    if !is_unspaced_comment(line)
        || schema.profiles[0].content != ContentType::Text
        || schema.dialect.delimiter == Delimiter::NONE
    {
        return Ok(());
    }
    let mut fields = Vec::new();
    let as_row = Dialect { hash_starts_rows: true, ..schema.dialect };
    let is_row =
        Tokenizer::new(line, as_row).next_record(&mut fields, schema.shape.width + 1).is_ok()
            && schema.shape.accepts_row(fields.len(), count_filled_fields(line, &fields))
            && fields.into_iter().any(|field| Cell::parse(&unquote(&line[field]), &[]).is_number());
    if is_row {
        let row = format_excerpt(line);
        return Err(ChunkError::new(record.line, |place| DataError::CommentOrRow { place, row }));
    }
    Ok(())
}
