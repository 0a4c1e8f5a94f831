//! The remedy for each error in a data file.

use super::hint::{Hint, OptionName};
use crate::data::{DataError, ValueErrorKind};

/// Returns the help text for `error`, and the options that it refers to.
pub(super) fn get_remedy(error: &DataError) -> Option<(String, Vec<Hint>)> {
    use DataError::*;
    let option = |name| OptionName::Read(name).hint();
    let with_value = |name, value: &str| OptionName::Read(name).hint_with(value);
    let (help, hints) = match error {
        Damaged { .. } | UnclosedQuote { .. } => ("save or copy the file again", vec![]),
        NotText { .. } => {
            ("save it as CSV in UTF-8, or specify its encoding", vec![option("encoding")])
        }
        FeatureOff { .. } => ("save it as CSV in UTF-8", vec![]),
        ModelTooLarge { .. } => ("check that it is not the data file", vec![]),
        TooManyColumns { .. } => {
            ("pool the values if the file is one sample", vec![option("pooled")])
        }
        StrayQuote { .. } => ("close the quote, or double it if it is part of the value", vec![]),
        ShortRow { .. } => (
            "write NA for a missing value, skip notes below the table, or pool the values if the file is one sample",
            vec![option("skip_footer"), option("pooled")],
        ),
        LongRow { .. } => (
            "quote a value that contains the delimiter, set the delimiter or the lines to skip, or \
             pool the values if the file is one sample",
            vec![option("delimiter"), option("skip"), option("pooled")],
        ),
        CommentOrRow { .. } => ("put a space after the # of a comment, or quote the value", vec![]),
        SummaryRow { footer_rows, .. } => (
            "skip the summary rows, or skip none if they are data",
            vec![
                with_value("skip_footer", &footer_rows.to_string()),
                with_value("skip_footer", "0"),
            ],
        ),
        NumericHeader { place, .. } => (
            "skip it if it is a header, or declare that there is no header",
            vec![with_value("skip", &place.number().to_string()), option("no_header")],
        ),
        UnsupportedFormat { .. } => ("save the table as CSV, .xlsx or Parquet", vec![]),
        UnsupportedType { .. } => {
            ("convert the column, or save the file with other settings", vec![])
        }
        NotAPartFile { .. } => ("name one data file, or a directory of Parquet files", vec![]),
        InvalidValue { value, kind, .. } => return Some(get_value_remedy(value, kind)),
        NotANumber { value, .. } => (
            &*format!(
                "correct it, convert text to 1 and 0 with a comparison such as `NAME == \"{value}\"`, \
                 declare it missing, or skip the lines around the table"
            ),
            vec![with_value("missing", value), option("skip"), option("skip_footer")],
        ),
        StrayWord { value, .. } => (
            "correct it, write factor(...) if the column holds categories, or declare it missing",
            vec![with_value("missing", value)],
        ),
        NotUtf8 { .. } | NameNotUtf8 { .. } => (
            "save the file as UTF-8, or specify its encoding",
            vec![with_value("encoding", "windows-1252")],
        ),
        UnclearDecimal { .. } | MixedDecimals { .. } => (
            "correct it, or specify the decimal separator",
            vec![with_value("decimal", "."), with_value("decimal", ",")],
        ),
        UnclearComma { .. } => (
            "add a header, or specify decimal commas or two columns",
            vec![with_value("decimal", ","), with_value("delimiter", ",")],
        ),
        AmbiguousName { .. } => {
            ("rename one, or select it by position", vec![OptionName::Columns.hint()])
        }
        NoSuchSheet { .. } => ("select one of them", vec![option("sheet")]),
        BadOption { option: name, .. } => ("correct or remove it", vec![option(name)]),
        _ => return None,
    };
    Some((help.to_owned(), hints))
}

fn get_value_remedy(value: &str, kind: &ValueErrorKind) -> (String, Vec<Hint>) {
    use ValueErrorKind::*;
    let (help, option, values): (_, _, &[&str]) = match kind {
        AmbiguousDate => ("specify the order", "date_order", &["dmy", "mdy"]),
        TwoDigitYear => (
            "write four-digit years, or specify the order, under which 69 to 99 are in the 1900s",
            "date_order",
            &["dmy", "mdy", "ymd"],
        ),
        NotADate => (
            "write it as in 2020-01-31, write factor(...) if the column holds categories, or declare it missing",
            "missing",
            &[value],
        ),
        AmbiguousPercent => (
            "write factor(...) if the column holds categories, or specify whether 5% is 0.05 or 5",
            "percent",
            &["fraction", "points"],
        ),
        CaseVariant { .. } => (
            "correct one, or specify whether they are the same",
            "labels",
            &["ignore-case", "exact"],
        ),
        AmbiguousTime => ("write h:mm:ss, or factor(...) if the column holds categories", "", &[]),
        MixedUnits { .. } => (
            "use one unit, write factor(...) if the column holds categories, or declare it missing",
            "missing",
            &[value],
        ),
        Bound => (
            "replace it by a number, with `censored` if it is an observation; or write factor(...) if the column holds categories",
            "",
            &[],
        ),
        NumberAsText => ("write I(...) for numbers or factor(...) for labels", "", &[]),
        FormulaWithoutValue => ("open the workbook in a spreadsheet program and save it", "", &[]),
        _ => ("correct it, or declare it missing", "missing", &[value]),
    };
    (
        help.to_owned(),
        values.iter().map(|value| OptionName::Read(option).hint_with(*value)).collect(),
    )
}
