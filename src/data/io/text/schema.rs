//! Infers a text file's schema from its prefix: its columns, their decimal separators and its first
//! row.

use super::dialect_detection::{DialectCandidate, detect_dialect};
use super::prefix::{Prefix, PrefixExtent};
use super::sample::RowSample;
use super::settings::{MAX_COLUMNS, TextSettings};
use super::tokenizer::{Delimiter, Dialect, QuoteError, count_lines};
use crate::data::io::layout::{Arrangement, SampleRow, TableLayout, TableShape};
use crate::data::table::{
    Cell, DataError, DecimalSeparator, Header, Place, SeparatorCounts, format_excerpt,
    is_mostly_numeric,
};

pub struct TextSchema {
    pub header: Header,
    pub dialect: Dialect,
    pub shape: TableShape,
    pub arrangement: Arrangement,
    /// One for each column of the header.
    pub profiles: Vec<ColumnProfile>,
    /// The start of the data: its offset in the prefix, and its location.
    pub offset: usize,
    pub start: Place,
    pub bytes_per_row: usize,
    /// The error to report unless the second column is requested, which implies that it exists.
    pub ambiguous_comma_error: Option<DataError>,
}

/// Properties of a column's first cells.
#[derive(Clone, Copy, Debug)]
pub struct ColumnProfile {
    pub content: ContentType,
    /// `None` until a cell determines it.
    pub decimal_separator: Option<DecimalSeparator>,
    /// Whether `1.234` is ambiguous unless another cell shows that the point is a decimal
    /// separator.
    pub is_point_ambiguous: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContentType {
    Numbers,
    Text,
    Unknown,
}

impl TextSchema {
    pub fn infer(
        prefix: &Prefix,
        settings: &TextSettings,
        file: &Place,
    ) -> Result<Self, DataError> {
        let origin = file.origin.clone().unwrap_or_default();
        let get_location = |line: usize| file.with_number(prefix.first_line + line as u64);
        let text = prefix.get_complete_lines();
        let (declared, settings) = parse_declared_delimiter(&text, settings);
        let get_location = |line| get_location(line + usize::from(declared > 0));
        let text = &text[declared..];
        let candidate = detect_dialect(text, &settings).map_err(|error| match error {
            Some((QuoteError::Unclosed, line)) => {
                DataError::UnclosedQuote { place: get_location(line) }
            }
            Some((QuoteError::Misplaced, line)) => {
                DataError::StrayQuote { place: get_location(line) }
            }
            None => DataError::NoRows { origin: origin.to_string() },
        })?;
        let (rows, shape, data) =
            (&candidate.sample.rows, &candidate.shape, candidate.get_data_rows());
        if let Some(row) = rows.iter().find(|row| row.fields.len() > MAX_COLUMNS) {
            return Err(DataError::TooManyColumns { place: get_location(row.line) });
        }

        let comment_names = find_comment_names(&candidate, text, &settings);
        let has_ambiguous_comma = candidate.has_ambiguous_comma && comment_names.is_none();
        let fallback_names = comment_names.clone().filter(|_| shape.width > 1);
        let TableLayout { mut header, mut arrangement } =
            TableLayout::new(rows, shape, fallback_names, &get_location(0), &settings.options)?;
        if let (Some(names), Arrangement::Table) = (comment_names, arrangement) {
            header.alternative_names = vec![format!("# {}", names[0])];
        }
        if arrangement == Arrangement::Table
            && prefix.extent == PrefixExtent::StartOfLongLine
            && data.len() == 1
        {
            (header, arrangement) =
                (Header::new(origin, vec![String::new()]), Arrangement::OneLine);
        }
        if has_ambiguous_comma {
            header.data_column_indices = vec![0];
        }
        let pool_cells = |row_names| {
            vec![
                data.iter()
                    .flat_map(|row: &SampleRow| row.fields.iter().skip(row_names))
                    .map(|field| field.cell)
                    .collect(),
            ]
        };
        let columns: Vec<Vec<Cell>> = match arrangement {
            Arrangement::Table => (0..shape.width)
                .map(|index| data.iter().map(|row| row.get_cell(index)).collect())
                .collect(),
            Arrangement::Pooled { row_names } => pool_cells(row_names),
            Arrangement::OneLine => pool_cells(0),
        };

        // Comments between the header and the first row are validated when the rows are read.
        let above = shape.first_data_row.checked_sub(1).map(|last| rows[last].span.end);
        let offset = above.unwrap_or(rows[0].span.start);
        let ambiguous_row = data.iter().find(|row| has_ambiguous_comma && row.fields.len() > 1);
        Ok(Self {
            header,
            dialect: candidate.dialect,
            arrangement,
            profiles: profile_columns(
                &columns,
                candidate.dialect.delimiter,
                settings.format.decimal_separator,
            ),
            offset: declared + offset,
            start: get_location(count_lines(&text[..offset])),
            bytes_per_row: data
                .last()
                .map_or(usize::MAX, |last| (last.span.end - offset) / data.len()),
            ambiguous_comma_error: ambiguous_row.map(|row| DataError::UnclearComma {
                place: get_location(row.line),
                row: format_excerpt(&text[row.span.clone()]),
            }),
            shape: candidate.shape,
        })
    }
}

/// Parses Excel's first line `sep=;`. Returns its length, and the settings with that delimiter.
fn parse_declared_delimiter(text: &[u8], settings: &TextSettings) -> (usize, TextSettings) {
    let line = text.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
    match line {
        [b's', b'e', b'p', b'=', byte, rest @ ..]
            if rest.trim_ascii().is_empty() && b",;\t|:".contains(byte) =>
        {
            let delimiter = settings.delimiter.or(Some(Delimiter::Byte(*byte)));
            (line.len(), TextSettings { delimiter, ..settings.clone() })
        }
        _ => (0, settings.clone()),
    }
}

/// Returns the names in a comment directly above the data, where NumPy and gnuplot put them.
fn find_comment_names(
    candidate: &DialectCandidate,
    text: &[u8],
    settings: &TextSettings,
) -> Option<Vec<String>> {
    let DialectCandidate { shape, sample, dialect, has_ambiguous_comma } = candidate;
    let comment =
        sample.comment.clone().filter(|comment| comment.end == sample.rows[0].span.start)?;
    // `# weight, kg` above `12,5` may be one name.
    let may_be_one_name =
        *has_ambiguous_comma && text[comment.clone()].windows(2).any(|pair| pair == b", ");
    let has_one_row = candidate.get_data_rows().len() < 2;
    if shape.header_row.is_some() || settings.options.no_header || may_be_one_name || has_one_row {
        return None;
    }
    let row = RowSample::new(&text[comment].trim_ascii_start()[1..], *dialect, &[]).rows.pop()?;
    let mut names = row.to_names();
    // A first column may be called `#`.
    if names[0].is_empty() {
        names[0].push('#');
    }
    (names.len() == shape.width && row.count_fields(|field| field.cell.is_number()) == 0)
        .then_some(names)
}

/// A column's cells determine its decimal separator; otherwise the other columns do, if they agree.
fn profile_columns(
    columns: &[Vec<Cell>],
    delimiter: Delimiter,
    given: Option<DecimalSeparator>,
) -> Vec<ColumnProfile> {
    let content = |cells: &[Cell]| {
        let numbers = cells.iter().filter(|cell| cell.is_number()).count();
        match cells.iter().filter(|&&cell| cell != Cell::Missing).count() {
            0 => ContentType::Unknown,
            present if is_mostly_numeric(numbers, present - numbers) => ContentType::Numbers,
            _ => ContentType::Text,
        }
    };
    let numeric = columns.iter().filter(|cells| content(cells) == ContentType::Numbers);
    let file = SeparatorCounts::from_cells(numeric.flatten().copied());
    let shared = file.get_majority().filter(|_| file.point == 0 || file.comma == 0);
    let profile = |cells: &Vec<Cell>| {
        let counts = SeparatorCounts::from_cells(cells.iter().copied());
        // A three-digit integer among numbers with three decimals suggests grouping, as in 987 and
        // 1.234. So does 1.200 among integers, since a writer that pads decimals pads them all.
        let has_hundreds = cells
            .iter()
            .any(|cell| matches!(cell, Cell::Number(v) if (100.0..1000.0).contains(&v.abs())));
        let has_padding = cells.iter().any(|cell| match cell {
            Cell::Ambiguous { point, comma } => point.abs() < comma.abs() && comma % 10.0 == 0.0,
            _ => false,
        });
        let is_point_ambiguous = match delimiter {
            Delimiter::Byte(b',') => has_hundreds && has_padding,
            Delimiter::Byte(b';') => true,
            _ => {
                has_hundreds
                    || has_padding
                        && cells.iter().any(|cell| matches!(cell, Cell::Number(v) if *v != 0.0))
            }
        };
        // A column with no separator so far may still determine one later.
        let inherited = shared.filter(|_| counts.ambiguous_points + counts.ambiguous_commas > 0);
        let decimal_separator = given
            .or(counts.get_majority())
            .or(inherited)
            .or(counts.get_most_likely().filter(|_| !is_point_ambiguous));
        ColumnProfile { content: content(cells), decimal_separator, is_point_ambiguous }
    };
    columns.iter().map(profile).collect()
}
