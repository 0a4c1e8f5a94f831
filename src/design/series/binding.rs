//! What a binding knows about the series of a model.

use std::sync::Arc;

use crate::design::inputs::{find_column_inputs, to_column_leaf};
use crate::design::terms::{RegressionTerms, list_all_inputs};
use crate::model::{CheckedModel, InputSource, ModelInput, SeriesDepths, SeriesFunction};

#[derive(Clone)]
pub struct SeriesBinding {
    pub depths: Arc<SeriesDepths>,
    /// False if the model has summaries of the data but nothing else, so that its rows are independent.
    pub has_dependent_rows: bool,
    /// Whether the observations will be drawn, so that the table need not have them.
    pub is_simulated: bool,
    /// Whether the frame keeps every row, for a forecast.
    pub has_future_rows: bool,
}

impl SeriesBinding {
    /// `None` if none of the `needed` inputs concerns a series.
    pub fn new(
        model: &CheckedModel,
        inputs: &[ModelInput],
        needed: &[usize],
        regressions: &[RegressionTerms],
        is_simulated: bool,
    ) -> Option<SeriesBinding> {
        let structure = &model.series;
        let mut functions =
            needed.iter().filter_map(|&input| inputs[input].source.get_series_function());
        let has_dependent_rows = structure.has_ordered_rows()
            || functions.clone().any(|function| matches!(function, SeriesFunction::Lag(_)));
        if !has_dependent_rows && functions.next().is_none() {
            return None;
        }
        let mut predictor_inputs = vec![Vec::new(); model.parameters.len()];
        for (regression, terms) in model.regressions.iter().zip(regressions) {
            predictor_inputs[regression.parameter] = terms.list_inputs();
        }
        let observed = model.distribution.variables.iter().map(|x| to_column_leaf(x.input_index()));
        let observation: Vec<_> = observed.chain([model.row.unstabilized.clone()]).collect();
        let priors = model.latents.list_formulas();
        let depths = SeriesDepths::new(
            inputs,
            &predictor_inputs,
            &observation,
            &priors,
            &structure.recursive_inputs,
        );
        Some(SeriesBinding {
            depths: Arc::new(depths),
            has_dependent_rows,
            is_simulated,
            has_future_rows: false,
        })
    }
}

/// Whether the order of the rows matters to a model, or to its regression terms.
pub fn has_series(model: &CheckedModel) -> bool {
    let is_lag =
        |input: &ModelInput| matches!(input.source, InputSource::Series(SeriesFunction::Lag(_)));
    model.series.has_ordered_rows() || list_all_inputs(model).iter().any(is_lag)
}

/// The inputs that read the columns from which the observed variables are computed on their own row.
pub fn list_observed_sources(model: &CheckedModel, inputs: &[ModelInput]) -> Vec<usize> {
    let mut pending: Vec<usize> =
        model.distribution.variables.iter().map(|x| x.input_index()).collect();
    let mut visited = Vec::new();
    while let Some(input) = pending.pop() {
        if !visited.contains(&input) {
            visited.push(input);
            pending.extend(
                inputs[input].source.get_formula().into_iter().flat_map(find_column_inputs),
            );
        }
    }
    visited.retain(|&input| {
        inputs[input].source.get_formula().is_none()
            && !matches!(inputs[input].source, InputSource::Series(_))
    });
    visited
}
