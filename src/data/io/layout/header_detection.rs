//! Finds the titles, the header and the first data row among a file's first rows.
//!
//! A row is skipped only if it cannot be an observation. An uncertain row is kept as data, where a
//! non-numeric value causes an error that names its line.

use std::collections::{BTreeMap, BTreeSet};

use super::sample_row::{SampleField, SampleRow};
use crate::data::table::Cell;

/// What separates the fields of the rows, which limits how they can have been split wrongly.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldSeparation {
    /// Commas, which may also be within numbers.
    Comma,
    /// Any other delimiter, or the cells of a sheet.
    Delimiter,
    /// Spaces, which also split titles.
    Spaces,
}

/// The position and width of a table within a sample's rows.
pub struct TableShape {
    pub header_row: Option<usize>,
    pub header_match: HeaderMatch,
    /// The first row of data.
    pub first_data_row: usize,
    /// The number of fields in a row.
    pub width: usize,
    /// The number of fields that a row needs if it omits trailing separators.
    pub min_width: usize,
    pub has_numbers: bool,
}

/// How a header's fields correspond to those of the data rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderMatch {
    Exact,
    /// The rows have one more, for a row name.
    RowNames,
    Mismatch,
}

/// Properties of the later rows of a sample, which are assumed to be data.
struct BodyProfile<'s> {
    rows: &'s [SampleRow],
    separation: FieldSeparation,
    width: usize,
    /// The median and the maximum number of fields up to the last non-empty one.
    median_filled: usize,
    max_filled: usize,
    /// The number of columns that are non-empty in most rows.
    populated_columns: usize,
    is_numeric: Vec<bool>,
}

impl TableShape {
    /// `rows` is not empty.
    pub fn detect(rows: &[SampleRow], separation: FieldSeparation, no_header: bool) -> Self {
        let body = BodyProfile::new(rows, separation);
        let header = if no_header { None } else { body.find_header() };
        let has_numbers = body.is_numeric.contains(&true);
        let Some(index) = header else {
            let titles = rows.iter().take_while(|row| !no_header && body.is_title(row)).count();
            let (width, min_width) = (body.width, body.max_filled.max(1));
            return Self {
                header_row: header,
                header_match: HeaderMatch::Mismatch,
                first_data_row: titles,
                width,
                min_width,
                has_numbers,
            };
        };
        let first =
            index + 1 + rows[index + 1..].iter().take_while(|row| row.is_underline()).count();
        let header_match = body.match_header(index);
        let extra = usize::from(header_match == HeaderMatch::RowNames);
        let width = rows[index].fields.len() + extra;
        let min_width =
            (rows[index].count_filled_fields() + extra).max(body.median_filled.min(width));
        Self {
            header_row: header,
            header_match,
            first_data_row: first,
            width,
            min_width,
            has_numbers,
        }
    }

    /// Whether a row with `fields` fields, of which `filled` precede the trailing empty ones, is
    /// complete.
    pub fn accepts_row(&self, fields: usize, filled: usize) -> bool {
        fields == self.width || (filled..=fields).contains(&self.min_width)
    }
}

impl<'s> BodyProfile<'s> {
    fn new(rows: &'s [SampleRow], separation: FieldSeparation) -> Self {
        let first_value =
            rows.iter().position(|row| row.count_fields(|f| f.cell.is_numeric_or_boolean()) > 0);
        let later = &rows[first_value.unwrap_or(0).max(rows.len() / 2)..];
        let mut widths = BTreeMap::new();
        later.iter().for_each(|row| *widths.entry(row.fields.len()).or_insert(0) += 1);
        let width = widths.into_iter().max_by_key(|&(_, count)| count).map_or(1, |mode| mode.0);

        let typical_rows: Vec<_> = later.iter().filter(|row| row.fields.len() == width).collect();
        let mut filled: Vec<_> = typical_rows.iter().map(|row| row.count_filled_fields()).collect();
        filled.sort_unstable();
        let count = |column: usize, predicate: fn(&SampleField) -> bool| {
            typical_rows.iter().filter(|row| predicate(&row.fields[column])).count()
        };
        let is_numeric = |c| {
            count(c, |f| f.cell.is_numeric_or_boolean())
                >= count(c, |f| f.cell == Cell::Text).max(1)
        };
        Self {
            rows,
            separation,
            width,
            median_filled: filled[filled.len() / 2],
            max_filled: filled[filled.len() - 1],
            populated_columns: (0..width)
                .filter(|&c| 2 * count(c, |f| !f.text.is_empty()) > typical_rows.len())
                .count(),
            is_numeric: (0..width).map(is_numeric).collect(),
        }
    }

    fn find_header(&self) -> Option<usize> {
        let rows = self.rows;
        if !self.is_numeric.contains(&true) {
            let is_full = |index: usize| {
                self.is_substantial(&rows[index])
                    && self.match_header(index) != HeaderMatch::Mismatch
            };
            let is_title = |index: usize| {
                self.width == 1
                    && rows[index].is_prose()
                    && !rows[index].fields[0].is_formatted_value()
                    && index + 1 < rows.len()
            };
            let index =
                (0..rows.len()).find(|&index| is_full(index) && !is_title(index)).unwrap_or(0);
            let is_name =
                |field: &SampleField| field.could_be_name() && !field.is_formatted_value();
            return (rows[index].count_fields(is_name) > 0).then_some(index);
        }
        let data = rows.iter().position(|row| self.is_data(row)).unwrap_or(rows.len());
        if data + 1 < rows.len() && self.has_numbers_for_names(data) {
            return Some(data);
        }
        let names = || (0..data).rev().filter(|&index| self.is_names(&rows[index]));
        let Some(mut index) =
            names().find(|&index| self.match_header(index) != HeaderMatch::Mismatch)
        else {
            // Text split by a byte delimiter is a header even if the rows do not match it.
            let is_split = |&index: &usize| {
                self.has_byte_delimiter()
                    && rows[index].count_fields(SampleField::could_be_name) > 1
            };
            return self.find_header_after_notes(data).or_else(|| names().next().filter(is_split));
        };
        while index > 0 && self.is_header_of_next(index - 1) {
            index -= 1;
        }
        Some(index)
    }

    /// Given two text rows, whether the upper is the header, and the lower holds units or invalid
    /// data.
    fn is_header_of_next(&self, index: usize) -> bool {
        let (upper, lower) = (&self.rows[index], &self.rows[index + 1]);
        let could_be_header = self.is_names(upper)
            && self.match_header(index) != HeaderMatch::Mismatch
            && upper.count_fields(|field| field.cell.is_number()) == 0
            && upper.count_fields(|field| !field.text.is_empty()) + 1 >= self.populated_columns;
        let could_be_invalid_row =
            self.count_in_numeric_columns(lower, SampleField::could_be_name) <= 1;
        let too_wide_for_title = self.has_byte_delimiter()
            && upper.count_fields(SampleField::could_be_name) >= self.populated_columns.max(3);
        let is_title = (upper.is_prose() || lower.line > upper.line + 1) && !too_wide_for_title;
        could_be_header
            && (lower.is_underline() || !is_title && (could_be_invalid_row || too_wide_for_title))
    }

    /// Notes such as `Year,2019` resemble data, but are followed by an empty line and a text row.
    fn find_header_after_notes(&self, data: usize) -> Option<usize> {
        (data + 1..self.rows.len().div_ceil(2)).find(|&index| {
            let row = &self.rows[index];
            row.line > self.rows[index - 1].line + 1
                && row.count_fields(SampleField::could_be_name) >= self.populated_columns.max(2)
                && self.match_header(index) == HeaderMatch::Exact
        })
    }

    /// Detects the header `,0,1` that pandas writes for an array, or one such as
    /// `country,2019,2020`.
    fn has_numbers_for_names(&self, index: usize) -> bool {
        let (row, next) = (&self.rows[index], &self.rows[index + 1]);
        let [first, rest @ ..] = &row.fields[..] else { return false };
        let counts_up =
            rest.iter().zip(0..).all(|(field, i)| field.to_integer() == Some(f64::from(i)));
        let is_pandas = first.text.is_empty() && counts_up && next.get_cell(0) == Cell::Number(0.0);
        let years = self.count_in_numeric_columns(row, SampleField::is_year);
        let is_years = first.could_be_name()
            && years >= 2
            && years == row.count_fields(|field| field.cell.is_numeric_or_boolean())
            && self.rows[index + 1..]
                .iter()
                .all(|row| row.count_fields(SampleField::is_year) < years);
        let above = index.checked_sub(1).filter(|&above| self.is_names(&self.rows[above]));
        (is_pandas || is_years)
            && above.is_none_or(|above| self.match_header(above) == HeaderMatch::Mismatch)
    }

    fn match_header(&self, header: usize) -> HeaderMatch {
        let row = &self.rows[header];
        if row.fields.len() == self.width
            || (self.median_filled..=self.width).contains(&row.count_filled_fields())
        {
            HeaderMatch::Exact
        } else if row.count_filled_fields() + 1 == self.median_filled && self.has_row_names(header)
        {
            HeaderMatch::RowNames
        } else {
            HeaderMatch::Mismatch
        }
    }

    /// With a comma delimiter, row names must be quoted, or `7,12,5` under `id,x` would be read as
    /// row 7.
    fn has_row_names(&self, header: usize) -> bool {
        let rows = &self.rows[header + 1..];
        let firsts = || rows.iter().map(|row| &row.fields[0]);
        let distinct =
            firsts().map(|field| &field.text).collect::<BTreeSet<_>>().len() == rows.len();
        let is_sequence =
            firsts().zip(1..).all(|(field, i)| field.to_integer() == Some(f64::from(i)));
        let is_unquoted_index = self.separation != FieldSeparation::Comma
            && rows.len() > 1
            && (is_sequence || self.width > 2 && firsts().all(SampleField::could_be_name));
        distinct && (is_unquoted_index || firsts().all(|field| field.is_quoted))
    }

    fn is_data(&self, row: &SampleRow) -> bool {
        self.is_substantial(row)
            && self.count_in_numeric_columns(row, |field| field.cell == Cell::Text) == 0
            && self.count_in_numeric_columns(row, |field| !field.text.is_empty()) > 0
    }

    fn is_names(&self, row: &SampleRow) -> bool {
        let is_measurement = |field: &SampleField| {
            field.cell.is_number() && !field.is_year() && !field.text[0].is_ascii_alphabetic()
        };
        // As in `dose,0,5,10`.
        let values = || row.fields[1..].iter().map(SampleField::to_integer);
        let is_scale = row.fields.len() > 3
            && self.is_numeric[0]
            && row.fields[0].could_be_name()
            && values().is_sorted_by(|a, b| a.is_some() && a < b);
        let outnumber = row.count_fields(SampleField::could_be_name)
            > row.count_fields(is_measurement)
            && self.count_in_numeric_columns(row, SampleField::could_be_name)
                > self.count_in_numeric_columns(row, is_measurement);
        let is_short_of_row_names = row.count_filled_fields() + 1 == self.median_filled
            && row.count_fields(SampleField::could_be_name) == row.count_filled_fields();
        is_scale || (outnumber || is_short_of_row_names) && self.is_substantial(row)
    }

    fn is_title(&self, row: &SampleRow) -> bool {
        let first = row.fields.iter().find(|field| !field.text.is_empty());
        let name_count = row.count_fields(SampleField::could_be_name);
        let has_misplaced_text =
            self.count_in_numeric_columns(row, |field| field.cell == Cell::Text) > 0;
        let is_irregular = row.fields.len() != self.width
            || !self.is_substantial(row) && (has_misplaced_text || row.is_prose());
        let is_broken_row = self.count_in_numeric_columns(row, |field| {
            field.cell.is_numeric_or_boolean() && !field.is_year()
        }) > 0
            && !has_misplaced_text;
        first.is_some_and(SampleField::could_be_name)
            && name_count >= row.count_fields(|field| field.cell.is_numeric_or_boolean())
            && is_irregular
            && !is_broken_row
    }

    /// Whether the row has too many non-empty cells to be a title, which is one cell with any
    /// padding.
    fn is_substantial(&self, row: &SampleRow) -> bool {
        let cells = row.count_fields(|field| !field.text.is_empty());
        let beside_row_names =
            row.fields[0].text.is_empty() || row.fields[0].is_quoted && row.fields.len() == 1;
        cells >= self.populated_columns.clamp(1, 2)
            || self.populated_columns == 2
                && cells == 1
                && (beside_row_names || !self.has_byte_delimiter())
    }

    fn has_byte_delimiter(&self) -> bool {
        self.separation != FieldSeparation::Spaces
    }

    fn count_in_numeric_columns(
        &self,
        row: &SampleRow,
        predicate: impl Fn(&SampleField) -> bool,
    ) -> usize {
        row.fields
            .iter()
            .zip(&self.is_numeric)
            .filter(|&(field, &numeric)| numeric && predicate(field))
            .count()
    }
}
