//! The first rows of a file, split with one dialect.

use std::ops::Range;

use super::settings::MAX_COLUMNS;
use super::tokenizer::{Dialect, QuoteError, Tokenizer};
use crate::data::io::layout::{SampleField, SampleRow, is_sample_complete};

pub struct RowSample {
    pub rows: Vec<SampleRow>,
    /// The last comment before the first row.
    pub comment: Option<Range<usize>>,
    /// The error that ended the sample, and the number of lines before it.
    pub quote_error: Option<(QuoteError, usize)>,
}

impl RowSample {
    pub fn new(text: &[u8], dialect: Dialect, missing: &[String]) -> Self {
        let mut sample = Self { rows: Vec::new(), comment: None, quote_error: None };
        let (mut records, mut spans, mut field_count) =
            (Tokenizer::new(text, dialect), Vec::new(), 0);
        while !is_sample_complete(sample.rows.len(), field_count) {
            match records.next_record(&mut spans, MAX_COLUMNS + 1) {
                Ok(Some(record)) if !record.is_comment => {
                    let fields =
                        spans.iter().map(|span| SampleField::parse(&text[span.clone()], missing));
                    let row = SampleRow {
                        line: record.line,
                        span: record.span,
                        fields: fields.collect(),
                    };
                    field_count += spans.len();
                    sample.rows.extend(
                        Some(row).filter(|row| row.count_filled_fields() > 0 || spans.len() == 1),
                    );
                }
                Ok(Some(comment)) if sample.rows.is_empty() => sample.comment = Some(comment.span),
                Ok(Some(_)) => {}
                end => {
                    sample.quote_error = end.err().map(|error| (error, records.line));
                    break;
                }
            }
        }
        sample
    }
}
