//! Detects the delimiter by splitting the first rows with each candidate and scoring the tables.

use std::cmp::Reverse;

use super::sample::RowSample;
use super::settings::TextSettings;
use super::tokenizer::{Delimiter, Dialect, QuoteError};
use crate::data::io::layout::{HeaderMatch, SampleField, SampleRow, TableShape};
use crate::data::table::{Cell, DecimalSeparator};

/// The start of a file, parsed with one dialect.
pub struct DialectCandidate {
    pub dialect: Dialect,
    pub sample: RowSample,
    pub shape: TableShape,
    /// The two columns could also be one column with decimal commas.
    pub has_ambiguous_comma: bool,
}

/// Returns the best candidate. If there are no rows, the error is the malformed quote that caused
/// this, if any.
pub fn detect_dialect(
    text: &[u8],
    settings: &TextSettings,
) -> Result<DialectCandidate, Option<(QuoteError, usize)>> {
    let default_result = select_candidate(text, settings, false);
    if default_result.as_ref().is_ok_and(|candidate| !candidate.get_data_rows().is_empty()) {
        return default_result;
    }
    select_candidate(text, settings, true)
        .ok()
        .filter(|candidate| {
            candidate.shape.width > 1
                && candidate.shape.has_numbers
                && candidate.count_ragged_rows() == 0
        })
        .map_or(default_result, Ok)
}

const SEPARATORS: [u8; 4] = *b"\t;|,";

fn select_candidate(
    text: &[u8],
    settings: &TextSettings,
    hash_starts_rows: bool,
) -> Result<DialectCandidate, Option<(QuoteError, usize)>> {
    let try_delimiter =
        |delimiter| DialectCandidate::new(text, Dialect { delimiter, hash_starts_rows }, settings);
    if let Some(delimiter) = settings.delimiter {
        return try_delimiter(delimiter);
    }
    let occurs = |needle: &[u8]| memchr::memmem::find(text, needle).is_some();
    let present = SEPARATORS.into_iter().filter(|&byte| occurs(&[byte]));
    let mut split: Vec<_> = present.flat_map(|byte| try_delimiter(Delimiter::Byte(byte))).collect();
    // Runs of spaces include tabs, and would also split the text between tabs.
    let is_tabbed = |r: &DialectCandidate| {
        r.dialect.delimiter == Delimiter::Byte(b'\t')
            && r.splits_data_rows(settings)
            && r.shape.has_numbers
            && r.count_ragged_rows() == 0
    };
    if !split.iter().any(is_tabbed) {
        let spaced = [
            (Delimiter::Spaces, occurs(b" ") || occurs(b"\t")),
            (Delimiter::WideSpaces, occurs(b"  ")),
        ];
        split.extend(
            spaced.into_iter().filter(|entry| entry.1).flat_map(|entry| try_delimiter(entry.0)),
        );
    }
    split.retain(|candidate| candidate.splits_data_rows(settings));
    let unsplit = try_delimiter(Delimiter::NONE);
    match (split.into_iter().min_by_key(|candidate| Reverse(candidate.compute_score())), unsplit) {
        (Some(split), _) if split.is_list_of_pairs(text) => {
            Ok(DialectCandidate { has_ambiguous_comma: true, ..split })
        }
        (Some(split), Ok(unsplit)) => Ok(choose_split_or_unsplit(split, unsplit, settings)),
        (Some(split), Err(_)) => Ok(split),
        (None, unsplit) => unsplit,
    }
}

/// Lines such as `12,5`, `1 234` and `5 mg` are one value or two.
fn choose_split_or_unsplit(
    split: DialectCandidate,
    unsplit: DialectCandidate,
    settings: &TextSettings,
) -> DialectCandidate {
    let rows = unsplit.get_data_rows();
    let formatted_count =
        rows.iter().filter(|row| row.count_fields(SampleField::is_formatted_value) > 0).count();
    if unsplit.shape.header_row.is_some()
        && split.shape.header_match != HeaderMatch::Exact
        && 2 * formatted_count > rows.len()
    {
        return unsplit;
    }
    let cells = || rows.iter().map(|row| row.get_cell(0));
    let text_count = cells().filter(|&cell| cell == Cell::Text).count();
    let is_column = unsplit.shape.has_numbers
        && 2 * text_count
            <= if settings.options.pooled { 0 } else { unsplit.get_data_rows().len() };
    // `a,b` is two names even if the rows do not match it; `weight, kg` may be one.
    let is_names = |row: &SampleRow| {
        let is_between = |pair: &[u8]| pair[0] == b',' && pair[1] != b' ';
        row.count_fields(|field| !field.is_quoted && field.text.windows(2).any(is_between)) > 0
    };
    let has_names =
        unsplit.shape.header_row.is_some_and(|index| is_names(&unsplit.sample.rows[index]));
    if !is_column
        || split.shape.header_match != HeaderMatch::Mismatch
        || has_names && settings.format.decimal_separator.is_none()
    {
        return split;
    }
    let by_comma = split.dialect.delimiter == Delimiter::Byte(b',');
    let parses_with =
        |separator: DecimalSeparator| cells().all(|cell| cell.to_number(Some(separator)).is_some());
    if by_comma && settings.format.decimal_separator.is_some_and(parses_with) {
        return unsplit;
    }
    // `120,135,150` on every line is a table, although each line could be one grouped number.
    let all_but_last = &split.get_data_rows()
        [..split.get_data_rows().len().saturating_sub(1).max(1).min(split.get_data_rows().len())];
    let widths = || all_but_last.iter().map(SampleRow::count_filled_fields);
    if widths().min() == widths().max() && widths().min() >= Some(3) {
        return split;
    }
    if unsplit.shape.header_row.is_some()
        || by_comma && split.count_ragged_rows() > 0 && text_count == 0
    {
        return unsplit;
    }
    DialectCandidate {
        has_ambiguous_comma: by_comma && split.shape.width == 2 && text_count == 0,
        ..split
    }
}

impl DialectCandidate {
    fn new(
        text: &[u8],
        dialect: Dialect,
        settings: &TextSettings,
    ) -> Result<Self, Option<(QuoteError, usize)>> {
        let sample = RowSample::new(text, dialect, &settings.format.missing);
        if sample.rows.is_empty() {
            return Err(sample.quote_error);
        }
        let shape = TableShape::detect(
            &sample.rows,
            dialect.delimiter.to_separation(),
            settings.options.no_header,
        );
        Ok(Self { dialect, sample, shape, has_ambiguous_comma: false })
    }

    pub fn get_data_rows(&self) -> &[SampleRow] {
        &self.sample.rows[self.shape.first_data_row..]
    }

    /// Whether the delimiter splits the data rows, and not only a title or an isolated line.
    fn splits_data_rows(&self, settings: &TextSettings) -> bool {
        let split = self.get_data_rows().iter().filter(|row| row.fields.len() > 1).count();
        let is_header_only = self.get_data_rows().is_empty() && self.shape.header_row == Some(0);
        if settings.options.pooled || split == 0 {
            split > 0 || is_header_only && self.shape.width > 1
        } else {
            2 * split >= self.get_data_rows().len()
        }
    }

    /// Whether the data are one line such as `12,5, 3,25`, with both decimal and separating commas.
    fn is_list_of_pairs(&self, text: &[u8]) -> bool {
        let ([row], None) = (self.get_data_rows(), self.shape.header_row) else { return false };
        let items = || text[row.span.clone()].split(|&byte| byte == b' ').map(<[u8]>::trim_ascii);
        let cells =
            || items().map(|item| Cell::parse(item.strip_suffix(b",").unwrap_or(item), &[]));
        self.dialect.delimiter == Delimiter::Byte(b',')
            && cells().all(Cell::is_number)
            && (2..row.count_filled_fields()).contains(&items().count())
    }

    fn count_ragged_rows(&self) -> usize {
        self.get_data_rows()
            .iter()
            .filter(|row| !self.shape.accepts_row(row.fields.len(), row.count_filled_fields()))
            .count()
    }

    /// Higher is better: a matching header and a numeric column, then few separators inside text
    /// fields, then more digits parsed as numbers, then rows of equal length.
    fn compute_score(&self) -> impl Ord + use<> {
        let table = &self.sample.rows[self.shape.header_row.unwrap_or(self.shape.first_data_row)..];
        let fields = || table.iter().flat_map(|row| &row.fields);
        let text_fields = fields().filter(|field| field.cell == Cell::Text && !field.is_quoted);
        let embedded_separators =
            text_fields.flat_map(|field| field.text.iter()).filter(|b| SEPARATORS.contains(b));
        let numbers = fields().filter(|field| field.cell.is_number());
        let digits = numbers.flat_map(|number| number.text.iter()).filter(|b| b.is_ascii_digit());
        (
            u8::from(self.shape.header_match != HeaderMatch::Mismatch)
                + u8::from(self.shape.has_numbers),
            Reverse(embedded_separators.count()),
            self.shape.has_numbers,
            digits.count(),
            Reverse(self.count_ragged_rows()),
        )
    }
}
