//! Several models on one table.

use std::path::Path;

use super::model::Model;
use super::notes::WithNotes;
use super::prediction::read_distinct;
use super::source::built_in_models;
use crate::data::{ReadOptions, Source, Table};
use crate::design::inputs::BindingMode;
use crate::diagnostics::add_plot_requests;
use crate::error::Error;
use crate::fit::options::{ComparePlan, Options};
use crate::fit::results::Comparison;
use crate::study;

/// Fits models to the same rows and ranks them. With no `models`, it takes every built-in one
/// that suits the data, each with the statements in `with`.
pub fn compare(
    models: &[Model],
    with: &[String],
    data: &Table,
    plan: ComparePlan,
    options: &Options,
) -> Result<Comparison, Error> {
    let all = list_candidates(models, with)?;
    study::compare(
        &all.iter().map(|model| &*model.0).collect::<Vec<_>>(),
        !models.is_empty(),
        data,
        plan,
        options,
    )
    .map(WithNotes::with_notes)
}

/// Reads the columns that [`compare`] uses.
pub fn read_for_comparison(
    models: &[Model],
    with: &[String],
    path: &Path,
    read: &ReadOptions,
    options: &Options,
) -> Result<Table<'static>, Error> {
    let (source, mut requests, mut first_error) = (Source::open(path, read)?, Vec::new(), None);
    for model in list_candidates(models, with)? {
        match model.bind_header(source.header(), options, BindingMode::Fit) {
            Ok(binding) => requests.extend(binding.list_requests()),
            Err(error) if !models.is_empty() => return Err(error),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    match first_error.filter(|_| requests.is_empty()) {
        Some(error) => Err(error),
        None => {
            let requests = add_plot_requests(requests, &options.plot, source.header())?;
            read_distinct(source, requests)
        }
    }
}

pub(super) fn list_candidates(models: &[Model], with: &[String]) -> Result<Vec<Model>, Error> {
    if !models.is_empty() {
        return Ok(models.to_vec());
    }
    let (valid, invalid): (Vec<_>, Vec<_>) = built_in_models()
        .map(|(name, _)| Model::built_in_with(name, with))
        .partition(Result::is_ok);
    // The values do not show whether they are angles, so periodic models are excluded. So are
    // the categorical ones, which fit any values, and those whose point masses change the measure.
    let is_candidate = |model: &Model| {
        model.inner().distribution.variables.iter().all(|x| {
            x.period.is_none()
                && x.atoms.is_empty()
                && model.inner().scope.inputs[x.input_index()].source.get_levels().is_none()
        })
    };
    let candidates = if valid.is_empty() { invalid } else { valid };
    candidates.into_iter().filter(|model| model.as_ref().map_or(true, is_candidate)).collect()
}
