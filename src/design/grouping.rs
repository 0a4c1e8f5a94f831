//! The level of each row in the groupings of a model's random variables.

use std::borrow::Cow;

use super::contrasts::{RowSelection, select_values};
use super::frame::ModelFrame;
use super::levels::ResolvedLevels;
use crate::data::Labels;
use crate::error::DesignError;
use crate::model::{CheckedModel, Grouping};

/// Each row's level, numbered in the levels' order. `None` if each row is a level.
pub type LevelCodes<'a> = Option<Cow<'a, [u32]>>;

/// How the random variables are integrated out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IntegrationRequest {
    /// Use the Laplace approximation even where quadrature is possible.
    pub is_laplace: bool,
    /// Integrate the coefficients of the mean too.
    pub is_restricted: bool,
}

/// `None` also if the frame lacks a column of `grouping`.
pub(super) fn encode_levels<'a>(
    grouping: &Grouping,
    frame: &'a ModelFrame,
    rows: RowSelection,
) -> LevelCodes<'a> {
    let columns = list_label_columns(grouping, frame)?;
    columns.into_iter().map(|labels| select_values(&labels.codes, rows)).reduce(|outer, inner| {
        let pairs: Vec<(u32, u32)> = outer.iter().copied().zip(inner.iter().copied()).collect();
        let mut distinct = pairs.clone();
        distinct.sort_unstable();
        distinct.dedup();
        pairs.iter().map(|pair| distinct.partition_point(|other| other < pair) as u32).collect()
    })
}

fn list_label_columns<'a>(grouping: &Grouping, frame: &'a ModelFrame) -> Option<Vec<&'a Labels>> {
    grouping.inputs.iter().map(|&input| frame.get_categorical(input)).collect()
}

/// The level of a frame's row, such as `A:x`, or the row's number if each row is a level. `None` if
/// the frame has no level for it.
pub fn format_level(grouping: &Grouping, frame: &ModelFrame, row: usize) -> Option<String> {
    if grouping.inputs.is_empty() {
        return Some((frame.get_source_row(row) + 1).to_string());
    }
    let get_label = |&input: &usize| {
        let labels = frame.get_categorical(input)?;
        labels.levels.get(labels.codes[row] as usize).map(String::as_str)
    };
    Some(grouping.inputs.iter().map(get_label).collect::<Option<Vec<_>>>()?.join(":"))
}

/// Renumbers the levels of `row_count` rows from 0 without gaps, and also returns their count.
pub fn compact_levels(codes: Option<&[u32]>, row_count: usize) -> (Vec<u32>, usize) {
    let Some(codes) = codes else { return ((0..row_count as u32).collect(), row_count) };
    let mut ranks = vec![0; codes.iter().max().map_or(0, |&max| max as usize + 1)];
    codes.iter().for_each(|&code| ranks[code as usize] = 1);
    let mut level_count = 0;
    for rank in &mut ranks {
        (*rank, level_count) = (level_count, level_count + *rank);
    }
    (codes.iter().map(|&code| ranks[code as usize]).collect(), level_count as usize)
}

/// The first row of each of `level_count` levels that are numbered without gaps.
pub fn find_first_rows(codes: &[u32], level_count: usize) -> Vec<usize> {
    let mut first_rows = vec![0; level_count];
    codes.iter().enumerate().rev().for_each(|(row, &code)| first_rows[code as usize] = row);
    first_rows
}

/// The levels of the categorical columns in random-effects terms that `model` does not have yet.
pub fn resolve_slope_levels(
    model: &CheckedModel,
    frame: &ModelFrame,
) -> Result<ResolvedLevels, DesignError> {
    let mut resolved = ResolvedLevels::new();
    for &input in &model.latents.slope_inputs {
        let name = &model.scope.inputs[input].name;
        if let Some(labels) =
            frame.get_categorical(input).filter(|_| !model.file.resolved_levels.contains_key(name))
        {
            let (codes, count) = compact_levels(Some(&labels.codes), frame.row_count);
            if count < 2 {
                return Err(DesignError::TooFewLevels { column: name.clone() });
            }
            let levels = find_first_rows(&codes, count)
                .into_iter()
                .map(|row| labels.levels[labels.codes[row] as usize].clone());
            resolved.insert(name.clone(), levels.collect());
        }
    }
    Ok(resolved)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::design::test_support::{build_frame, compile_model, parse_table};

    #[test]
    fn combined_levels_are_ordered_by_the_first_column_and_then_the_second() {
        let model = compile_model("param m; y ~ normal(m, 1); regress m ~ (1 | a:b)");
        let table = parse_table("y,a,b\n1,q,1\n2,p,2\n3,p,1\n4,q,1\n");
        let (frame, grouping) = (build_frame(&model, &table), &model.latents.groupings[0]);
        assert_eq!(*encode_levels(grouping, &frame, None).unwrap(), [2, 1, 0, 2]);
        assert_eq!(format_level(grouping, &frame, 1).unwrap(), "p:2");
    }

    #[test]
    fn compaction_removes_gaps_and_keeps_the_order() {
        let (codes, level_count) = compact_levels(Some(&[7, 2, 7, 4]), 4);
        assert_eq!((&codes[..], level_count), (&[2, 0, 2, 1][..], 3));
        assert_eq!(find_first_rows(&codes, level_count), [1, 3, 0]);
    }
}
