//! Copies columns of a table into a result.

use crate::data::{Column, Labels};
use crate::design::frame::gather_rows;
use crate::fit::{Columns, Values};

/// A double holds every integer of this many digits.
const MAX_EXACT_DIGITS: usize = 15;

pub(super) fn gather_values(column: &Column, rows: &[usize]) -> Values {
    match column {
        Column::Numbers(numbers) => Values::Numbers(gather_rows(&numbers.values, rows)),
        Column::Labels(Labels { codes, levels }) => {
            Values::Labels(Labels { codes: gather_rows(codes, rows), levels: levels.clone() })
        }
    }
}

/// The `rows` as numbers, unless some level is text, or an identifier that a number would alter.
pub(super) fn convert_to_numbers(labels: &Labels, rows: &[usize]) -> Option<Vec<f64>> {
    let parse = |level: &String| {
        let is_digits = level.bytes().all(|byte| byte.is_ascii_digit());
        let is_identifier = is_digits
            && (level.len() > MAX_EXACT_DIGITS || level.len() > 1 && level.starts_with('0'));
        level.parse::<f64>().ok().filter(|_| !is_identifier)
    };
    let numbers: Vec<f64> = labels.levels.iter().map(parse).collect::<Option<_>>()?;
    Some(
        rows.iter()
            .map(|&row| numbers.get(labels.codes[row] as usize).copied().unwrap_or(f64::NAN))
            .collect(),
    )
}

/// Appends a column for each suffix of `name`, which gets a prefix if it is taken, as by a parameter
/// called `mean`.
pub(super) fn append_columns<'s>(
    result: &mut Columns,
    name: &str,
    parts: impl IntoIterator<Item = (&'s str, Vec<f64>)>,
) {
    let mut name = name.to_owned();
    while result.columns.iter().any(|(known, _)| *known == name) {
        name.insert_str(0, "fitted_");
    }
    result.columns.extend(
        parts
            .into_iter()
            .map(|(suffix, values)| (format!("{name}{suffix}"), Values::Numbers(values))),
    );
}
