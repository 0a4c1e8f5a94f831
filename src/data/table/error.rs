//! Errors in data files. Each message gives the location and the cause.

use std::io;

use super::location::Place;

/// A reason why data could not be read. `Display` gives the location and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes its fields")]
pub enum DataError {
    /// The rows are divided among processes, and the analysis needs them in one.
    #[error(
        "partitioned data can be fitted, tested, evaluated and checked; this analysis needs the rows, or a sample of them, on one machine"
    )]
    Partitioned,
    #[error("cannot read {origin}: {cause}")]
    Unreadable { origin: String, cause: io::Error },

    #[error("{origin} is truncated or damaged ({cause})")]
    Damaged { origin: String, cause: String },

    #[error("{origin} is not text, a workbook or a Parquet file")]
    NotText { origin: String },

    #[error("{origin} needs the `{feature}` feature, which is disabled in this build")]
    FeatureOff { origin: String, feature: &'static str },

    #[error("{origin} is larger than 1 MiB, the limit for a model file")]
    ModelTooLarge { origin: String },

    #[error("{origin} has no rows of data")]
    NoRows { origin: String },

    #[error("{place}: the line is longer than 256 MiB, the limit for a line of data")]
    LineTooLong { place: Place },

    #[error("{place}: the line has too many values to be a row of a table")]
    TooManyColumns { place: Place },

    #[error("{place}: a quote opens here and is never closed")]
    UnclosedQuote { place: Place },

    #[error("{place}: a quoted value spans several lines and ends in the middle of a field")]
    StrayQuote { place: Place },

    #[error(
        "{place}: the row `{row}` ends before column `{column}`, with {found} of {expected} fields"
    )]
    ShortRow { place: Place, row: String, column: String, found: usize, expected: usize },

    #[error("{place}: the row `{row}` has {found} fields, not {expected}")]
    LongRow { place: Place, row: String, found: usize, expected: usize },

    #[error("{place}: `{row}` may be a comment or a row")]
    CommentOrRow { place: Place, row: String },

    #[error(
        "{place}, column `{column}`: the value is the {statistic} of the rows above, not an observation"
    )]
    SummaryRow { place: Place, column: String, statistic: &'static str, footer_rows: usize },

    #[error(
        "{place}: `{row}` may be a header or data, since the values below it all have decimals"
    )]
    NumericHeader { place: Place, row: String },

    #[error("{origin} is {format}, which mlec does not read")]
    UnsupportedFormat { origin: String, format: &'static str },

    #[error("{origin} is a directory, and its file {file} is not a Parquet file")]
    NotAPartFile { origin: String, file: String },

    #[error(
        "{origin}: column `{column}` is absent, or its type differs from that in the other part files"
    )]
    InconsistentParts { origin: String, column: String },

    #[error("{origin}: the column name `{name}` is not UTF-8 text")]
    NameNotUtf8 { origin: String, name: String },

    #[error("{place}, column `{column}`: `{value}` {kind}")]
    InvalidValue { place: Place, column: String, value: String, kind: ValueErrorKind },

    #[error("{origin}: column `{column}` cannot be ordered against \"{text}\": {reason}")]
    NotComparable { origin: String, column: String, text: String, reason: &'static str },

    #[error("{place}, column `{column}`: `{value}` {}", ValueErrorKind::NotANumber)]
    NotANumber { place: Place, column: String, value: String },

    #[error("{place}, column `{column}`: `{value}` {}", ValueErrorKind::MostlyNumbers)]
    StrayWord { place: Place, column: String, value: String },

    #[error("{place}, column `{column}`: `{value}` {}", ValueErrorKind::NotUtf8)]
    NotUtf8 { place: Place, column: String, value: String },

    #[error("{place}, column `{column}`: `{value}` {}", ValueErrorKind::AmbiguousDecimal)]
    UnclearDecimal { place: Place, column: String, value: String },

    #[error(
        "{place}, column `{column}`: `{value}` does not have the column's decimal separator, `{mark}`"
    )]
    MixedDecimals { place: Place, column: String, value: String, mark: char },

    #[error("{place}: `{row}` may be one number or two")]
    UnclearComma { place: Place, row: String },

    #[error("{origin}: `{name}` matches columns {matches}")]
    AmbiguousName { origin: String, name: String, matches: String },

    #[error("{origin} has no column {position}: it has {count}")]
    NoSuchColumn { origin: String, position: usize, count: usize },

    #[error("{origin}: column `{column}` was not among those read")]
    NotRead { origin: String, column: String },

    #[error("{origin}: column `{column}` holds {holds}, which mlec does not read")]
    UnsupportedType { origin: String, column: String, holds: String },

    #[error("{origin} has no sheet `{sheet}`; its sheets are {sheets}")]
    NoSuchSheet { origin: String, sheet: String, sheets: String },

    #[error("column `{column}` has {found} values, but the table has {expected} rows")]
    UnequalLengths { column: String, found: usize, expected: usize },

    #[error("the option `{option}` cannot be `{value}`: {reason}")]
    BadOption { option: &'static str, value: String, reason: &'static str },
}

/// Why a value is invalid or ambiguous. The first five are reported as variants of [`DataError`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum ValueErrorKind {
    #[error("is not a number")]
    NotANumber,
    #[error("is not a number, but most of the column is")]
    MostlyNumbers,
    #[error("is not UTF-8 text")]
    NotUtf8,
    #[error("may have a decimal or a thousands separator")]
    AmbiguousDecimal,
    #[error("does not have the column's decimal separator, `{separator}`")]
    MixedDecimals { separator: char },
    #[error("is not a valid date in the column's format")]
    NotADate,
    #[error("may have the day or the month first")]
    AmbiguousDate,
    #[error("is a date with a two-digit year")]
    TwoDigitYear,
    #[error("may be hours and minutes, or minutes and seconds")]
    AmbiguousTime,
    #[error("may be a fraction or a number of percentage points")]
    AmbiguousPercent,
    #[error("does not have the unit of `{other}`")]
    MixedUnits { other: String },
    #[error("is a bound, not a measured value")]
    Bound,
    #[error("is a number stored as text, which may be a measurement or a label")]
    NumberAsText,
    #[error("and `{other}` may be one label or two")]
    CaseVariant { other: String },
    #[error("is a spreadsheet error")]
    SpreadsheetError,
    #[error("is a formula with no saved value")]
    FormulaWithoutValue,
}

/// An invalid value in a column whose name and location are not known.
#[derive(Clone, Debug)]
pub(crate) struct ValueError {
    pub row: usize,
    pub value: String,
    pub kind: ValueErrorKind,
}

impl ValueError {
    pub fn new(row: usize, text: &[u8], kind: ValueErrorKind) -> Self {
        Self { row, value: format_excerpt(text), kind }
    }

    pub fn into_data_error(self, place: Place, column: String) -> DataError {
        let value = self.value;
        match self.kind {
            ValueErrorKind::NotANumber => DataError::NotANumber { place, column, value },
            ValueErrorKind::MostlyNumbers => DataError::StrayWord { place, column, value },
            ValueErrorKind::NotUtf8 => DataError::NotUtf8 { place, column, value },
            ValueErrorKind::AmbiguousDecimal => DataError::UnclearDecimal { place, column, value },
            ValueErrorKind::MixedDecimals { separator: mark } => {
                DataError::MixedDecimals { place, column, value, mark }
            }
            kind => DataError::InvalidValue { place, column, value, kind },
        }
    }
}

impl DataError {
    /// Distinguishes a decoding error from an operating-system error.
    pub(crate) fn from_io_error(origin: &str, cause: io::Error) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        match cause.kind() {
            InvalidData | InvalidInput | UnexpectedEof => Self::from_corrupt_data(origin, cause),
            _ => Self::Unreadable { origin: origin.to_owned(), cause },
        }
    }

    pub(crate) fn from_corrupt_data(origin: &str, cause: impl ToString) -> Self {
        Self::Damaged { origin: origin.to_owned(), cause: cause.to_string() }
    }
}

/// Formats part of a file for a message: truncated, on one line, with control characters escaped.
pub(crate) fn format_excerpt(bytes: &[u8]) -> String {
    const MAX_CHARS: usize = 60;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(4 * MAX_CHARS + 4)]);
    let mut excerpt = String::new();
    for (count, c) in text.trim().chars().enumerate() {
        match c {
            _ if count == MAX_CHARS => return excerpt + "...",
            _ if c.is_control() => excerpt.extend(c.escape_default()),
            _ => excerpt.push(c),
        }
    }
    excerpt
}
