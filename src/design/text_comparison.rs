//! Comparisons of a column with quoted text, such as `sex == "male"`.

use super::binding::ColumnBinding;
use super::inputs::BindingMode;
use crate::data::{Column, Labels, Request, Table};
use crate::error::{DesignError, Error, format_name_list};

/// Stands for the missing cells among the levels of a flag column.
const BLANK: &str = "";

/// Returns the indicator that the column of `input` equals `text`. It is NaN where the column is
/// missing, unless the column is a flag: one label, and blanks for its absence.
///
/// A fit records the column's levels in `binding`, and rows to predict may have only those.
pub(super) fn compare_labels(
    table: &Table,
    request: Request,
    binding: &mut ColumnBinding,
    input: usize,
    text: &str,
) -> Result<Vec<f64>, Error> {
    let column = table.get(request.index, request.kind)?;
    let Column::Labels(Labels { codes, levels }) = &*column else { return Ok(Vec::new()) };
    let (definition, column_type) = (&binding.scope.inputs[input], table.get_column_type(request)?);
    let find_level = |levels: &[String], text: &str| table.find_level(levels, text, column_type);
    let name = &table.header().names()[request.index];
    let fitted_levels = binding.names.compared_levels.get(&definition.name);
    let (matches, is_flag): (Vec<bool>, bool) = match fitted_levels {
        Some(fitted) if binding.mode == BindingMode::Covariates => {
            let fitted_indices: Vec<_> =
                levels.iter().map(|level| find_level(fitted, level)).collect();
            let is_unseen = |&code: &u32| fitted_indices.get(code as usize) == Some(&None);
            if let Some(row) = codes.iter().position(is_unseen) {
                return Err(DesignError::UnseenLevel {
                    place: table.place(row),
                    factor: name.clone(),
                    level: levels[codes[row] as usize].clone(),
                    levels: format_name_list(fitted.iter().filter(|level| *level != BLANK)),
                }
                .into());
            }
            let expected = find_level(fitted, text);
            (
                fitted_indices.iter().map(|&index| index == expected).collect(),
                fitted.iter().any(|level| level == BLANK),
            )
        }
        _ if let Some(flag_inputs) = &binding.partition_flag_inputs => {
            let expected = find_level(levels, text);
            (
                (0..levels.len()).map(|level| Some(level) == expected).collect(),
                flag_inputs.contains(&definition.name),
            )
        }
        _ => {
            let expected = find_level(levels, text).ok_or_else(|| DesignError::UnknownText {
                column: name.clone(),
                text: text.to_owned(),
                span: definition.span.clone(),
                levels: format_name_list(levels),
            })?;
            let is_flag =
                levels.len() == 1 && !column_type.is_numeric() && codes.contains(&Labels::MISSING);
            if binding.mode == BindingMode::Fit {
                let recorded = levels.iter().cloned().chain(is_flag.then(|| BLANK.to_owned()));
                binding.names.compared_levels.insert(definition.name.clone(), recorded.collect());
            }
            ((0..levels.len()).map(|level| level == expected).collect(), is_flag)
        }
    };
    let if_missing = if is_flag { 0.0 } else { f64::NAN };
    Ok(codes
        .iter()
        .map(|&code| matches.get(code as usize).map_or(if_missing, |&is_match| is_match.into()))
        .collect())
}
