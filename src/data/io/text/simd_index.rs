//! Indexes a chunk with SIMD instructions, if every line is a regular row.
//!
//! This is only a fast path: the `tokenizer` splits any other chunk.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use memchr::{memchr, memchr_iter};

use super::parse_plan::ParsePlan;

use super::tokenizer::Delimiter;

/// Fills `bounds`, and returns the numbers of rows and of fields per row and whether lines end in
/// CRLF. Returns `None` if the chunk is irregular.
pub fn index_regular_chunk(
    text: &[u8],
    plan: &ParsePlan,
    bounds: &mut Vec<u32>,
) -> Option<(usize, usize, bool)> {
    /// A larger chunk contains an extremely long line, whose index would need four bytes per
    /// separator.
    const MAX_CHUNK_BYTES: usize = 16 << 20;
    let (delimiter, merges) = match plan.schema.dialect.delimiter {
        Delimiter::Byte(byte) => (byte, false),
        Delimiter::Spaces if memchr(b'\t', text).is_none() => (b' ', true),
        _ => return None,
    };
    if text.is_empty() || text.len() > MAX_CHUNK_BYTES {
        return None;
    }
    let scan = dispatch!(Level::new(), simd => scan_separators(simd, text, delimiter, bounds));
    let (rows, bounds) = (scan.row_count, &bounds[..=scan.cell_count]);
    let fields = scan.cell_count / rows;
    let shape = &plan.schema.shape;
    let crlf = scan.carriage_return_count == rows;
    if fields * rows != scan.cell_count
        || !shape.accepts_row(fields, shape.min_width.min(fields))
        || plan.targets.iter().any(|target| target.request.index >= fields)
        || scan.carriage_return_count > 0 && !crlf
        || merges && scan.has_hash
    {
        return None;
    }

    let cell = |pair: &[u32]| text[pair[0] as usize..pair[1] as usize - 1].trim_ascii();
    let is_row = |row: usize| {
        let bounds = &bounds[row * fields..][..=fields];
        let first = text[bounds[0] as usize];
        let has_regular_start = first.is_ascii_graphic() && first != b'#' && first != delimiter;
        text[bounds[fields] as usize - 1] == b'\n'
            && (has_regular_start
                || is_unusual_row(&text[bounds[0] as usize..bounds[fields] as usize], delimiter))
            && (fields == shape.width
                || bounds[shape.min_width..].windows(2).all(|pair| cell(pair).is_empty()))
    };
    let is_single_column = scan.cell_count == rows && !scan.has_unusual_start;
    if !is_single_column && !(0..rows).all(is_row)
        || merges && bounds.windows(2).any(|pair| cell(pair).is_empty())
        || scan.has_quote && !quotes_wrap_cells(text, bounds.windows(2).map(cell))
    {
        return None;
    }
    Some((rows, fields, crlf))
}

/// Whether a line that starts with padding, a separator or a non-ASCII letter is certainly a row.
fn is_unusual_row(line: &[u8], delimiter: u8) -> bool {
    let content = line.iter().find(|&&byte| byte.is_ascii_graphic() && byte != delimiter);
    content.is_some_and(|&byte| byte != b'#')
}

/// Whether each quote is the first or last byte of a cell that has both, so that none encloses a
/// separator.
fn quotes_wrap_cells<'a>(text: &[u8], cells: impl Iterator<Item = &'a [u8]>) -> bool {
    let wrapped =
        cells.filter(|cell| matches!(cell, [b'"', .., b'"'] if cell[cell.len() - 2] != b'\\'));
    2 * wrapped.count() == memchr_iter(b'"', text).count()
}

struct ScanResult {
    row_count: usize,
    cell_count: usize,
    carriage_return_count: usize,
    has_quote: bool,
    has_hash: bool,
    /// Some line starts with a space, a control, a byte outside ASCII, or one of `!"#`.
    has_unusual_start: bool,
}

/// Writes 0 and then the position after each delimiter and line end.
#[inline(always)]
fn scan_separators<S: Simd>(
    simd: S,
    text: &[u8],
    delimiter: u8,
    bounds: &mut Vec<u32>,
) -> ScanResult {
    let (blocks, rest) = text.as_chunks::<64>();
    let mut last = [b'0'; 64];
    last[..rest.len()].copy_from_slice(rest);
    let (mut rows, mut cells, mut unusual_starts, mut after_line_end) = (0, 0, 0, 1);
    for block_index in 0..=blocks.len() {
        let bytes = u8x64::from_slice(simd, blocks.get(block_index).unwrap_or(&last));
        let line_ends = bytes.simd_eq(b'\n').to_bitmask();
        let unusual = (bytes - b'$').simd_gt(b'~' - b'$').to_bitmask();
        unusual_starts |= unusual & (line_ends << 1 | after_line_end);
        after_line_end = line_ends >> 63;
        rows += line_ends.count_ones() as usize;

        let mut ends = line_ends | bytes.simd_eq(delimiter).to_bitmask();
        let count = ends.count_ones() as usize;
        if bounds.len() <= cells + 64 {
            bounds.resize(cells + 1024, 0);
        }
        // Eight at a time, even past the last, since a branch on each would be unpredictable.
        for group in bounds[cells + 1..][..64].as_chunks_mut::<8>().0 {
            for bound in group {
                *bound = (block_index * 64 + 1) as u32 + ends.trailing_zeros();
                ends &= ends.wrapping_sub(1);
            }
            if ends == 0 {
                break;
            }
        }
        cells += count;
    }
    bounds[0] = 0;
    ScanResult {
        row_count: rows,
        cell_count: cells,
        carriage_return_count: memchr(b'\r', text).map_or(0, |_| memchr_iter(b'\r', text).count()),
        has_quote: memchr(b'"', text).is_some(),
        has_hash: delimiter == b' ' && memchr(b'#', text).is_some(),
        has_unusual_start: unusual_starts != 0,
    }
}
