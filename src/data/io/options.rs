//! The options for reading a data file.

use std::sync::Arc;

use super::memory_table::MemoryTables;
use crate::data::table::{
    DataError, DateOrder, DecimalSeparator, LabelMatching, PercentScale, ValueFormat,
};

/// Options for reading a data file. An option that is not set is inferred from the file.
#[derive(Clone, Default)]
pub struct ReadOptions {
    /// The separator between fields. A space stands for runs of spaces and tabs.
    pub delimiter: Option<char>,
    /// The decimal separator: `.` or `,`.
    pub decimal: Option<char>,
    /// The number of lines to skip before searching for the table.
    pub skip: usize,
    /// The number of non-empty rows to ignore at the end. If it is `None`, trailing rows that hold
    /// a total, mean or standard deviation are an error; `Some(0)` says that they are data.
    pub skip_footer: Option<usize>,
    /// Treat the first row as data, regardless of its content.
    pub no_header: bool,
    /// Additional tokens that denote a missing value.
    pub missing: Vec<String>,
    /// A workbook's sheet, by name or by position from 1.
    pub sheet: Option<String>,
    /// Treat every value in the file as one sample, exposed as the only column.
    pub pooled: bool,
    /// The encoding of text with no byte-order mark, by its WHATWG label, such as `windows-1252`.
    /// The default is UTF-8.
    pub encoding: Option<String>,
    /// How to treat labels that differ only in letter case. If it is `None`, they are an error.
    pub labels: Option<LabelMatching>,
    /// The order of the fields of a numeric date. If it is `None`, an ambiguous column is an error.
    pub date_order: Option<DateOrder>,
    /// The value of `5%`. If it is `None`, a column of percentages is an error.
    pub percent: Option<PercentScale>,
    /// Callback that reports the reading progress.
    pub progress: Option<Progress>,
    /// Tables that are read in place of the files at their paths.
    pub tables: MemoryTables,
}

/// Receives the completed work and the total, which is 0 if unknown. May be called from any thread.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

impl ReadOptions {
    pub(super) fn to_value_format(&self) -> Result<ValueFormat, DataError> {
        let decimal_separator = self.decimal.map(|c| match c {
            '.' => Ok(DecimalSeparator::Point),
            ',' => Ok(DecimalSeparator::Comma),
            _ => Err(DataError::BadOption {
                option: "decimal",
                value: c.escape_debug().to_string(),
                reason: "expected . or ,",
            }),
        });
        Ok(ValueFormat {
            missing: self.missing.clone(),
            decimal_separator: decimal_separator.transpose()?,
            is_point_ambiguous: false,
            label_matching: self.labels,
            date_order: self.date_order,
            percent_scale: self.percent,
        })
    }
}
