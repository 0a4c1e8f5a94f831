//! The columns of a table whose header row is known.

use super::header_detection::{HeaderMatch, TableShape};
use super::sample_row::{SampleField, SampleRow};
use crate::data::io::options::ReadOptions;
use crate::data::table::{Cell, DataError, Header, Place, format_excerpt};

pub struct TableLayout {
    pub header: Header,
    pub arrangement: Arrangement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    Table,
    /// Every field is an observation, apart from this many row names at the start of a line.
    Pooled {
        row_names: usize,
    },
    /// Pooled implicitly, because the data are a single line.
    OneLine,
}

impl TableLayout {
    /// `start` is the location of line 0 of `rows`. `fallback_names` apply if there is no header
    /// row.
    pub fn new(
        rows: &[SampleRow],
        shape: &TableShape,
        fallback_names: Option<Vec<String>>,
        start: &Place,
        options: &ReadOptions,
    ) -> Result<Self, DataError> {
        let data = &rows[shape.first_data_row..];
        let row_names = (shape.header_match == HeaderMatch::RowNames).then(String::new);
        let names = shape
            .header_row
            .map(|index| row_names.into_iter().chain(rows[index].to_names()).collect());
        let mut names =
            names.or(fallback_names).unwrap_or_else(|| vec![String::new(); shape.width]);
        let upper_names = shape
            .header_row
            .and_then(|index| find_upper_names(&rows[..=index]))
            .unwrap_or_default();
        for (name, upper) in names.iter_mut().zip(&upper_names).filter(|(name, _)| name.is_empty())
        {
            name.clone_from(upper);
        }
        let is_named = names.iter().any(|name| !name.is_empty());
        let row_names =
            usize::from(is_named && names.len() > 1 && matches!(&*names[0], "" | "Unnamed: 0"));
        let origin = start.origin.clone().unwrap_or_default();
        if options.pooled || !is_named && is_one_line(data) {
            let arrangement = if options.pooled {
                Arrangement::Pooled { row_names }
            } else {
                Arrangement::OneLine
            };
            return Ok(Self { header: Header::new(origin, vec![String::new()]), arrangement });
        }
        if !is_named && !options.no_header && options.skip == 0 && may_be_numeric_header(data) {
            let place = start.with_number(start.number + data[0].line as u64);
            return Err(DataError::NumericHeader {
                place,
                row: format_excerpt(data[0].to_names().join(" ").as_bytes()),
            });
        }
        let has_values = |index: usize| {
            data.iter().filter_map(|row| row.fields.get(index)).any(|field| !field.text.is_empty())
        };
        let mut data_column_indices: Vec<_> = (row_names..shape.width)
            .filter(|&index| !names[index].is_empty() || has_values(index))
            .collect();
        if data_column_indices.is_empty() {
            data_column_indices.push(0);
        }
        let header = Header {
            data_column_indices,
            alternative_names: upper_names,
            ..Header::new(origin, names)
        };
        Ok(Self { header, arrangement: Arrangement::Table })
    }
}

/// Whether the data are one row of several values that are mostly numbers.
fn is_one_line(data: &[SampleRow]) -> bool {
    matches!(data, [row] if row.count_filled_fields() > 1
        && 2 * row.count_fields(|field| field.cell == Cell::Text) < row.count_filled_fields())
}

/// Returns the names in the row directly above the header, the last of `rows`. Either row may hold
/// the column names: the upper above units, or the lower below the names of column groups.
fn find_upper_names(rows: &[SampleRow]) -> Option<Vec<String>> {
    let [.., upper, header] = rows else { return None };
    let name_count = upper.count_fields(SampleField::could_be_name);
    let is_names = upper.line + 1 == header.line
        && upper.fields.len() == header.fields.len()
        && name_count > 1
        && name_count == upper.count_fields(|field| !field.text.is_empty());
    is_names.then(|| upper.to_names())
}

/// Whether the first row is integers above columns that have none, as pandas' `0,1` above decimals
/// is, and this is unlikely to be a coincidence.
fn may_be_numeric_header(data: &[SampleRow]) -> bool {
    /// A value with k decimals is an integer with probability 10^-k, and equals its column's index
    /// with about 0.1 more. The first row is suspect at a probability of 10^-4.
    const MIN_COINCIDENT_DIGITS: usize = 4;
    let [first, rest @ ..] = data else { return false };
    if rest.len() < 2
        || first.count_fields(|field| field.to_integer().is_some()) < first.count_filled_fields()
    {
        return false;
    }
    let count_decimals = |column: usize| {
        let fields = rest
            .iter()
            .filter_map(|row| row.fields.get(column))
            .filter(|field| field.cell.is_number());
        let decimals = fields.map(|field| {
            let separator = field.text.iter().rposition(|byte| b".,".contains(byte));
            separator.map_or(0, |index| {
                field.text[index + 1..].iter().take_while(|b| b.is_ascii_digit()).count()
            })
        });
        decimals.min().unwrap_or(0)
    };
    let decimals: usize = (0..first.count_filled_fields()).map(count_decimals).sum();
    let is_index = first
        .fields
        .iter()
        .zip(0..)
        .all(|(field, index)| field.to_integer() == Some(f64::from(index)));
    decimals > 0
        && decimals + if is_index { first.fields.len() } else { 0 } >= MIN_COINCIDENT_DIGITS
}
