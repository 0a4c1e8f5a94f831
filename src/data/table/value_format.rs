//! The options that say how to interpret text values.

use serde::{Deserialize, Serialize};

use super::cell::DecimalSeparator;

/// How to treat labels that differ only in letter case, such as `Male` and `male`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LabelMatching {
    /// They are different labels, as the genotypes `Aa` and `aa` are.
    Exact,
    /// They are one label, with the most frequent spelling.
    IgnoreCase,
}

/// The order of the fields of a numeric date such as `01/02/03`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DateOrder {
    /// Day, month, year.
    DayFirst,
    /// Month, day, year.
    MonthFirst,
    /// Year, month, day.
    YearFirst,
}

/// The value of a percentage such as `5%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PercentScale {
    /// 0.05.
    Fraction,
    /// 5.
    Points,
}

/// How to interpret text values. Where a field is `None`, a value that depends on it is an error.
#[derive(Clone, Debug, Default)]
pub(crate) struct ValueFormat {
    pub missing: Vec<String>,
    pub decimal_separator: Option<DecimalSeparator>,
    /// Whether `1.234` needs another value to show that the point is a decimal separator.
    pub is_point_ambiguous: bool,
    pub label_matching: Option<LabelMatching>,
    pub date_order: Option<DateOrder>,
    pub percent_scale: Option<PercentScale>,
}
