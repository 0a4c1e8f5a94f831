//! Conflicts between the model's names and the file's column names.

use super::binder::Binder;
use super::inputs::find_column_inputs;
use super::terms::RegressionTerms;
use crate::error::{DesignError, Error};
use crate::model::InputSource;

/// The model's names that are also columns. In filters and regression terms these refer to the
/// file, since the user may not know that a built-in model names its variable `x` or a parameter
/// `size`.
pub fn find_shadowed_names(binder: &Binder) -> Vec<String> {
    let model = binder.model;
    let variables =
        model.distribution.variables.iter().map(|x| &model.scope.inputs[x.input_index()].name);
    let names = variables.chain(model.parameters.iter().map(|parameter| &parameter.name.text));
    names.filter(|name| binder.find_exact_column(name).is_some()).cloned().collect()
}

/// Rejects an ambiguous use of the observed variable's name, and its column as a covariate.
pub fn check_response_conflicts(
    binder: &Binder,
    regressions: &[RegressionTerms],
) -> Result<(), Error> {
    let [x] = &binder.model.distribution.variables[..] else { return Ok(()) };
    let (declared, observed) = (
        &binder.model.scope.inputs[x.input_index()],
        binder.find_same_row_columns(x.input_index())?,
    );

    // In a statement that is added to a model, the name may mean the variable or the column.
    if binder.find_exact_column(&declared.name).is_some_and(|column| !observed.contains(&column)) {
        let added = binder.model.scope.inputs.iter().find(|input| {
                input.span.source != declared.span.source
                    && matches!(&input.source, InputSource::Formula(formula) if find_column_inputs(formula).contains(&x.input_index()))
            });
        if let Some(input) = added {
            return Err(DesignError::AmbiguousVariable {
                name: declared.name.clone(),
                span: input.span.clone(),
            }
            .into());
        }
    }

    let [response] = Vec::from_iter(observed)[..] else { return Ok(()) };
    let truncations = binder.model.observation_scheme.truncation.iter();
    let truncation_inputs = truncations
        .flat_map(|truncation| truncation.lower.iter().chain(&truncation.upper))
        .flat_map(|bound| find_column_inputs(&bound.value));
    for input in regressions.iter().flat_map(RegressionTerms::list_inputs).chain(truncation_inputs)
    {
        if binder.find_same_row_columns(input)?.contains(&response) {
            let (column, span) =
                (binder.header.names()[response].clone(), binder.scope.inputs[input].span.clone());
            return Err(DesignError::ResponseAsCovariate { column, span }.into());
        }
    }
    Ok(())
}
