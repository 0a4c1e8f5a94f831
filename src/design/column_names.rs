//! The names by which reports refer to the columns of the fitted table.

use serde::{Deserialize, Serialize};

use super::inputs::find_column_inputs;
use crate::model::{CheckedModel, InputSource, ModelInput, Scope};

/// Pairs of a name in the model and the different name of the column that it is bound to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnAliases(pub Vec<(String, String)>);

impl ColumnAliases {
    fn resolve<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.iter().find(|(alias, _)| alias == name).map_or(name, |(_, column)| column)
    }

    /// The name of the column that `input` reads; `None` if it is derived from other inputs.
    pub fn get_column_name<'a>(&'a self, input: &'a ModelInput) -> Option<&'a str> {
        match input.source.get_formula() {
            Some(_) => None,
            None if input.is_file_column => Some(&input.name),
            None => Some(self.resolve(&input.name)),
        }
    }

    /// The scope of reports: the model's declarations, the `inputs` of a binding, and the columns'
    /// names as aliases for the model's.
    pub fn build_report_scope(&self, model: &CheckedModel, inputs: &[ModelInput]) -> Scope {
        let columns = inputs.iter().enumerate().filter_map(|(index, input)| {
            let name = self.get_column_name(input).filter(|_| input.source.is_column_value())?;
            // The index of a covariate's level is not what its name means.
            let is_index = input.source != InputSource::Column;
            if is_index && model.distribution.variables.iter().all(|x| x.input_index() != index) {
                return None;
            }
            (input.is_file_column || is_index || name != input.name)
                .then(|| (name.to_owned(), index))
        });
        model.scope.bind_columns(inputs.to_vec(), columns.collect())
    }

    /// The inputs that `name` sets. The name of a column takes precedence over a name in the model.
    pub fn find_inputs(
        &self,
        name: &str,
        model: &CheckedModel,
        inputs: &[ModelInput],
    ) -> Vec<usize> {
        let find_readers = |column: &str| -> Vec<usize> {
            (0..inputs.len())
                .filter(|&i| self.get_column_name(&inputs[i]) == Some(column))
                .collect()
        };
        // A name that is bound to a formula in the columns no longer reads a column.
        let is_rebound =
            |input: &ModelInput| input.name == name && input.source == InputSource::Column;
        let rebound = model.scope.inputs.iter().position(is_rebound);
        [find_readers(name), find_readers(self.resolve(name)), Vec::from_iter(rebound)]
            .into_iter()
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    /// The names of the columns that `roots` depend on, without repeats.
    pub fn list_columns(&self, roots: Vec<usize>, inputs: &[ModelInput]) -> Vec<String> {
        let (mut pending, mut is_visited, mut names) =
            (roots, vec![false; inputs.len()], Vec::new());
        pending.reverse();
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_visited[index], true) {
                pending.extend(
                    inputs[index].source.get_formula().into_iter().flat_map(find_column_inputs),
                );
                let name = self.get_column_name(&inputs[index]).map(str::to_owned);
                names.extend(name.filter(|name| !names.contains(name)));
            }
        }
        names
    }
}
