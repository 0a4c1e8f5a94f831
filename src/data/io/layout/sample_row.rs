//! One of a file's first rows, and the predicates that classify it.

use std::ops::Range;

use crate::data::table::{Cell, DateCandidates, Quantity, trim, unquote};

/// Whether a sample with these numbers of rows and fields is large enough.
pub fn is_sample_complete(row_count: usize, field_count: usize) -> bool {
    /// Allows 50 lines above the table, since the second half is assumed to be data.
    const MAX_ROWS: usize = 100;
    const MAX_FIELDS: usize = 100_000;
    row_count >= if field_count < MAX_FIELDS { MAX_ROWS } else { 3 }
}

pub struct SampleRow {
    pub line: usize,
    /// The row's bytes in a text file.
    pub span: Range<usize>,
    pub fields: Vec<SampleField>,
}

#[derive(Clone, Default)]
pub struct SampleField {
    pub text: smallvec::SmallVec<u8, 24>,
    pub is_quoted: bool,
    /// Whether its type and position in a sheet make it a name, whatever its text.
    pub is_name: bool,
    pub cell: Cell,
}

impl SampleField {
    pub fn parse(raw: &[u8], missing: &[String]) -> Self {
        let text = unquote(raw);
        let is_quoted = matches!(trim(raw), [b'"', inner @ .., b'"'] if !inner.contains(&b'"'));
        Self { cell: Cell::parse(&text, missing), text: (*text).into(), is_quoted, is_name: false }
    }

    /// Whether the field is text, but not a malformed number such as `12.5x`, `<0.1` or `#DIV/0!`.
    pub fn could_be_name(&self) -> bool {
        if self.cell != Cell::Text || self.is_name {
            return self.is_name;
        }
        let text = String::from_utf8_lossy(&self.text);
        let letters = text.chars().filter(|c| c.is_alphabetic()).count();
        let has_digit = text.contains(|c: char| c.is_numeric());
        let is_code = text.starts_with('#') && text.ends_with(['!', '?']);
        !is_code && (text.starts_with(char::is_alphabetic) || letters >= 3 || !has_digit)
    }

    /// Whether the field is a date or a quantity such as `5 mg`.
    pub fn is_formatted_value(&self) -> bool {
        let text = str::from_utf8(&self.text).unwrap_or_default();
        self.cell == Cell::Text
            && (DateCandidates::parse(text).is_some() || Quantity::parse(text).is_some())
    }

    pub fn to_integer(&self) -> Option<f64> {
        match self.cell {
            Cell::Number(value) if value.fract() == 0.0 => Some(value),
            _ => None,
        }
    }

    pub fn is_year(&self) -> bool {
        self.to_integer().is_some_and(|value| (1800.0..2200.0).contains(&value))
    }
}

impl SampleRow {
    /// Returns the number of fields, excluding trailing empty ones.
    pub fn count_filled_fields(&self) -> usize {
        self.fields.iter().rposition(|field| !field.text.is_empty()).map_or(0, |index| index + 1)
    }

    pub fn count_fields(&self, predicate: impl Fn(&SampleField) -> bool) -> usize {
        self.fields.iter().filter(|field| predicate(field)).count()
    }

    pub fn get_cell(&self, column: usize) -> Cell {
        self.fields.get(column).map_or(Cell::Missing, |field| field.cell)
    }

    /// Whether the row resembles a sentence or a `Key: value` note, rather than column names.
    pub fn is_prose(&self) -> bool {
        self.fields.iter().any(|field| {
            let outside_brackets = field.text.split(|b| b"([".contains(b)).next().unwrap_or(&[]);
            let words = || outside_brackets.split(|&b| b == b' ').filter(|word| !word.is_empty());
            let has_number = words().skip(1).any(|word| word[0].is_ascii_digit());
            words().count() >= 3 || has_number || outside_brackets.contains(&b':')
        })
    }

    /// Whether the row holds bracketed units or a rule of dashes, as found under a header.
    pub fn is_underline(&self) -> bool {
        let is_rule = |text: &[u8]| text.len() > 1 && text.iter().all(|b| b"-=+: ".contains(b));
        let is_unit = |field: &SampleField| {
            matches!(*field.text, [b'(', .., b')'] | [b'[', .., b']']) && field.could_be_name()
        };
        self.fields.len() > 1
            && self.count_fields(|f| !(f.text.is_empty() || is_rule(&f.text) || is_unit(f))) == 0
    }

    pub fn to_names(&self) -> Vec<String> {
        let name = |field: &SampleField| {
            let text = String::from_utf8_lossy(&field.text);
            text.split(char::is_control)
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join(" ")
        };
        self.fields.iter().map(name).collect()
    }
}
