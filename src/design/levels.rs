//! Applies `levels` statements to columns, and finds the levels that a model takes from the data.

use std::collections::BTreeMap;

use super::binding::ColumnBinding;
use super::inputs::BindingMode;
use crate::data::{Column, ColumnType, Kind, Labels, Numbers, Request, Table};
use crate::error::{DesignError, Error, format_name_list};
use crate::model::{InputSource, LevelOrigin, LevelSet, ModelInput};

/// The levels of each name that `levels(NAME)` counts or that is a categorical variable.
pub type ResolvedLevels = BTreeMap<String, Vec<String>>;

/// The levels of the names whose levels are placeholders in `binding`.
pub fn resolve_levels(binding: &ColumnBinding, table: &Table) -> Result<ResolvedLevels, Error> {
    let mut resolved = ResolvedLevels::new();
    for (name, set) in
        binding.scope.level_sets.iter().filter(|it| it.1.origin == LevelOrigin::Placeholder)
    {
        let input = find_index_input(binding, name);
        let request = input.and_then(|input| binding.input_requests[input]);
        let request = request.ok_or_else(|| DesignError::UnknownLevels {
            name: name.clone(),
            span: set.span.clone(),
        })?;
        let levels = match (
            binding.find_declared_levels(request.index),
            &*table.get(request.index, request.kind)?,
        ) {
            (Some(declared), _) => declared.labels.to_vec(),
            (None, Column::Labels(labels)) => {
                let column_type = table.get_column_type(request)?;
                let has_order = || {
                    column_type.is_numeric()
                        || column_type == ColumnType::Category
                        || table.get(request.index, Kind::Numbers).is_ok()
                };
                if set.is_ordered && !has_order() {
                    let column = table.header().names()[request.index].clone();
                    return Err(DesignError::UnorderedLevels {
                        column,
                        levels: labels.levels.clone(),
                    }
                    .into());
                }
                labels.levels.clone()
            }
            _ => Vec::new(),
        };
        resolved.insert(
            name.clone(),
            check_level_count(levels, &table.header().names()[request.index])?,
        );
    }
    Ok(resolved)
}

/// `resolved` without the levels that came from the data but occur on no retained row. `get_indices`
/// gives the values of an input on those rows.
pub fn remove_absent_levels<'a>(
    binding: &ColumnBinding,
    table: &Table,
    mut resolved: ResolvedLevels,
    get_indices: impl Fn(usize) -> &'a [f64],
) -> Result<ResolvedLevels, DesignError> {
    for (name, levels) in &mut resolved {
        let Some(input) = find_index_input(binding, name) else { continue };
        let request = binding.input_requests[input]
            .filter(|it| binding.find_declared_levels(it.index).is_none());
        let Some(Request { index: column, .. }) = request else { continue };
        let mut is_present = vec![false; levels.len() + 1];
        get_indices(input).iter().for_each(|&index| is_present[index as usize] = true);
        let present = levels.drain(..).zip(&is_present[1..]).filter(|it| *it.1).map(|it| it.0);
        *levels = check_level_count(present.collect(), &table.header().names()[column])?;
    }
    Ok(resolved)
}

fn check_level_count(levels: Vec<String>, column: &str) -> Result<Vec<String>, DesignError> {
    if levels.len() < 2 {
        Err(DesignError::TooFewLevels { column: column.to_owned() })
    } else {
        Ok(levels)
    }
}

fn find_index_input(binding: &ColumnBinding, name: &str) -> Option<usize> {
    let is_index = |input: &ModelInput| {
        input.name == name && matches!(input.source, InputSource::LevelIndex(_))
    };
    binding.scope.inputs.iter().position(is_index)
}

impl ColumnBinding {
    /// The `levels` statement for the header's column with this index.
    fn find_declared_levels(&self, column: usize) -> Option<&LevelSet> {
        let (name, _) = self.declared_levels.iter().find(|it| it.1 == column)?;
        self.scope.level_sets.get(name)
    }

    /// The column of `input` as level indices, or with its declared levels. `None` if neither applies.
    pub(super) fn recode_levels(
        &self,
        input: usize,
        column: &Column,
        table: &Table,
    ) -> Result<Option<Column<'static>>, Error> {
        let (Some(request), Column::Labels(labels)) = (self.input_requests[input], column) else {
            return Ok(None);
        };
        let (ModelInput { name, source, .. }, declared) =
            (&self.scope.inputs[input], self.find_declared_levels(request.index));
        let levels = match (source, declared) {
            (InputSource::LevelIndex(levels), _) => levels,
            (InputSource::Categorical | InputSource::InferredType, Some(declared)) => {
                &declared.labels
            }
            _ => return Ok(None),
        };
        let (mut translation, column_type) =
            (vec![Labels::MISSING; labels.levels.len()], table.get_column_type(request)?);
        for (level, code) in levels.iter().zip(0..) {
            table
                .find_level(&labels.levels, level, column_type)
                .into_iter()
                .for_each(|found| translation[found] = code);
        }
        // A level that the fitted rows lack occurs only on rows that the fit leaves out.
        let is_from_rows = self.mode == BindingMode::Fit
            && declared.is_none()
            && self
                .scope
                .level_sets
                .get(name)
                .is_some_and(|set| set.origin == LevelOrigin::Resolved);
        let is_unlisted = |&code: &u32| translation.get(code as usize) == Some(&Labels::MISSING);
        if !is_from_rows && let Some(row) = labels.codes.iter().position(is_unlisted) {
            return Err(DesignError::UnlistedLevel {
                place: table.place(row),
                column: table.header().names()[request.index].clone(),
                level: labels.levels[labels.codes[row] as usize].clone(),
                levels: format_name_list(levels.iter()),
            }
            .into());
        }
        let codes = labels
            .codes
            .iter()
            .map(|&code| translation.get(code as usize).copied().unwrap_or(Labels::MISSING));
        let to_index =
            |code| if code == Labels::MISSING { f64::NAN } else { f64::from(code) + 1.0 };
        Ok(Some(match source {
            InputSource::LevelIndex(_) => {
                Column::Numbers(Numbers::new(codes.map(to_index).collect::<Vec<_>>()))
            }
            _ => Column::Labels(Labels { codes: codes.collect(), levels: levels.to_vec() }),
        }))
    }
}
