//! Converts one chunk's cells, a column at a time.

use fearless_simd::{Level, Simd, dispatch};

use super::field_index::{CellRanges, FieldIndex};
use super::parse_plan::{ChunkError, ParseMode, ParsePlan};
use super::simd_float::{BLOCK_CELLS, DigitBlock, parse_long_decimal};
use super::tokenizer::normalize_line_ends;
use crate::data::table::{
    Cell, DecimalSeparator, LevelInterner, Summary, ValueError, ValueErrorKind, format_excerpt,
    mask_missing_codes, unquote,
};

/// A chunk of text and its parsed columns. The buffers are reused, and so stay in cache.
#[derive(Default)]
pub struct TextChunk {
    pub text: Vec<u8>,
    /// Whether the last line continues in the next chunk.
    pub is_line_continued: bool,
    pub field_index: FieldIndex,
    /// One for each target.
    pub columns: Vec<ColumnChunk>,
    /// The first error in the chunk.
    pub error: Option<ChunkError>,
}

/// One column of a chunk: values or codes, according to the target's mode.
#[derive(Default)]
pub struct ColumnChunk {
    pub values: Vec<f64>,
    pub summary: Option<Summary>,
    pub evidence: TypeEvidence,
    pub codes: Vec<u32>,
    pub levels: LevelInterner,
}

/// Cells of a numeric column that can be validated only when the column is complete.
#[derive(Default)]
pub struct TypeEvidence {
    /// The first cell of each kind, indexed by [`EvidenceKind`].
    pub first: [Option<CellExcerpt>; 5],
    pub text_count: usize,
    pub boolean_count: usize,
}

#[derive(Clone, Copy)]
pub enum EvidenceKind {
    Text,
    Point,
    Comma,
    AmbiguousPoint,
    AmbiguousComma,
}

#[derive(Clone)]
pub struct CellExcerpt {
    pub row: usize,
    pub value: String,
}

impl TextChunk {
    pub fn parse(&mut self, plan: &ParsePlan) {
        normalize_line_ends(&mut self.text);
        self.error = self.field_index.build(&self.text, plan).err();
        self.columns.resize_with(plan.targets.len(), ColumnChunk::default);
        for (target_index, (target, column_chunk)) in
            plan.targets.iter().zip(&mut self.columns).enumerate()
        {
            let (cells, missing) =
                (self.field_index.get_cells(target_index, plan), &plan.settings.format.missing[..]);
            let column = ColumnText {
                text: &self.text,
                cells,
                row_count: self.field_index.row_count,
                missing,
            };
            let converted = match target.mode {
                ParseMode::Labels => column_chunk.parse_labels(&column),
                mode => column_chunk.parse_numbers(&column, target.decimal_separator, mode),
            };
            let Err(error) = converted else { continue };
            let line = self.field_index.get_line(error.row);
            if self.error.as_ref().is_none_or(|earlier| line < earlier.line) {
                let name = plan.schema.header.names()[target.request.index].clone();

                self.error =
                    Some(ChunkError::new(line, |place| error.into_data_error(place, name)));
            }
        }
    }
}

struct ColumnText<'a> {
    text: &'a [u8],
    cells: CellRanges<'a>,
    row_count: usize,
    missing: &'a [String],
}

impl ColumnChunk {
    fn parse_labels(&mut self, column: &ColumnText) -> Result<(), ValueError> {
        self.codes.clear();
        self.levels = LevelInterner::default();
        for row in 0..column.row_count {
            let text = unquote(&column.text[column.cells.get(row)]);
            let code = self.levels.intern(&text);
            self.codes
                .push(code.ok_or_else(|| ValueError::new(row, &text, ValueErrorKind::NotUtf8))?);
        }
        Ok(())
    }

    fn parse_numbers(
        &mut self,
        column: &ColumnText,
        separator: Option<DecimalSeparator>,
        mode: ParseMode,
    ) -> Result<(), ValueError> {
        self.values.resize(column.row_count, 0.0);
        self.evidence = TypeEvidence::default();
        let mut slow_path = SlowPathParser {
            column,
            known_separator: separator,
            observed_separator: separator,
            mode,
            evidence: &mut self.evidence,
        };
        dispatch!(Level::new(), simd => convert_cells(simd, &mut slow_path, &mut self.values))?;
        mask_missing_codes(&mut self.values, column.missing, separator);
        self.summary = Some(Summary::compute_serial(&self.values));
        Ok(())
    }
}

#[inline(always)]
fn convert_cells<S: Simd>(
    simd: S,
    slow_path: &mut SlowPathParser,
    values: &mut [f64],
) -> Result<(), ValueError> {
    /// Only a quoted cell can contain this byte, so only integers take the fast path.
    const NO_SEPARATOR: u8 = b'\n';
    let (text, cells) = (slow_path.column.text, slow_path.column.cells);
    let mut block = DigitBlock::EMPTY;
    for (first, values) in (0..).step_by(BLOCK_CELLS).zip(values.chunks_mut(BLOCK_CELLS)) {
        let (separator, mut slow_mask) =
            (slow_path.observed_separator.map_or(NO_SEPARATOR, DecimalSeparator::to_byte), 0u64);
        for (lane, cell) in cells.iter_from(first).take(values.len().min(BLOCK_CELLS)).enumerate() {
            if block.set_cell(simd, lane, text, cell, separator).is_none() {
                slow_mask |= 1 << lane;
            }
        }
        block.compute_values(simd, values);
        while slow_mask != 0 {
            let (lane, row) =
                (slow_mask.trailing_zeros() as usize, first + slow_mask.trailing_zeros() as usize);
            values[lane] = match parse_long_decimal(simd, text, cells.get(row), separator) {
                Some(value) => value,
                None => slow_path.parse_cell(row).map_err(|error| *error)?,
            };
            slow_mask &= slow_mask - 1;
        }
    }
    Ok(())
}

/// Parses the cells that the SIMD path rejects.
struct SlowPathParser<'a> {
    column: &'a ColumnText<'a>,
    /// The column's decimal separator, as known before the pass and as observed in this chunk.
    known_separator: Option<DecimalSeparator>,
    observed_separator: Option<DecimalSeparator>,
    mode: ParseMode,
    evidence: &'a mut TypeEvidence,
}

impl SlowPathParser<'_> {
    #[inline(always)]
    fn parse_cell(&mut self, row: usize) -> Result<f64, Box<ValueError>> {
        let field = &self.column.text[self.column.cells.get(row)];
        match fast_float2::parse(field) {
            Ok(value) if self.observed_separator == Some(DecimalSeparator::Point) => Ok(value),
            _ => self.parse_irregular_cell(row, field),
        }
    }

    #[inline(never)]
    fn parse_irregular_cell(&mut self, row: usize, field: &[u8]) -> Result<f64, Box<ValueError>> {
        let text = unquote(field);
        if self.observed_separator == Some(DecimalSeparator::Point)
            && let Ok(value) = fast_float2::parse(&text)
        {
            return Ok(value);
        }
        let cell = Cell::parse(&text, self.column.missing);
        let mut record = |kind: EvidenceKind| {
            self.evidence.first[kind as usize]
                .get_or_insert_with(|| CellExcerpt { row, value: format_excerpt(&text) });
        };
        match (cell, self.known_separator) {
            (Cell::Text, _) if self.mode == ParseMode::NumbersOrText => {
                record(EvidenceKind::Text);
                self.evidence.text_count += 1;
                return Ok(f64::NAN);
            }
            (Cell::Boolean(_), _) => self.evidence.boolean_count += 1,
            (Cell::Decimal(required, _), Some(separator)) if required != separator => {
                let kind = ValueErrorKind::MixedDecimals { separator: separator.to_byte().into() };
                return Err(ValueError::new(row, &text, kind).into());
            }
            (Cell::Decimal(required, _), None) => {
                record(if required == DecimalSeparator::Point {
                    EvidenceKind::Point
                } else {
                    EvidenceKind::Comma
                });
                self.observed_separator = Some(required);
            }
            (Cell::Ambiguous { point, .. }, None) => {
                record(if text.contains(&b',') {
                    EvidenceKind::AmbiguousComma
                } else {
                    EvidenceKind::AmbiguousPoint
                });
                return Ok(point);
            }
            _ => {}
        }
        cell.to_number(self.known_separator)
            .ok_or_else(|| ValueError::new(row, &text, ValueErrorKind::NotANumber).into())
    }
}
