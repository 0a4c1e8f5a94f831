//! One model bound to one table.

use std::sync::Arc;

use super::compiled::CompiledModel;
use super::options::{Errors, Intervals, Options};
use super::partitioned::PartitionedRows;
use super::results::Sample;
use crate::data::Table;
use crate::design::binding::ColumnBinding;
use crate::design::dataset::Dataset;
use crate::design::frame::ModelFrame;
use crate::design::grouping::resolve_slope_levels;
use crate::design::inputs::BindingMode;
use crate::design::levels::{remove_absent_levels, resolve_levels};
use crate::error::{Error, UsageError};
use crate::model::CheckedModel;
use crate::syntax::WeightKind;

/// A model, the usable rows of a table, and the options of the fit.
pub struct Analysis<'a> {
    pub compiled: &'a CompiledModel,
    pub frame: ModelFrame<'a>,
    pub options: &'a Options,
    pub columns: Arc<[String]>,
}

impl<'a> Analysis<'a> {
    pub fn new(
        compiled: &'a CompiledModel,
        table: &'a Table<'a>,
        options: &'a Options,
        mode: BindingMode,
    ) -> Result<Analysis<'a>, Error> {
        Analysis::with_rows(compiled, table, options, mode, None)
    }

    /// With `subset`, the table's other rows count as having a missing value.
    pub fn with_rows(
        compiled: &'a CompiledModel,
        table: &'a Table<'a>,
        options: &'a Options,
        mode: BindingMode,
        subset: Option<&[usize]>,
    ) -> Result<Analysis<'a>, Error> {
        options.validate()?;
        let binding =
            ColumnBinding::new(compiled.model(), table.header(), options.to_selection(), mode)?;
        let mut levels = resolve_levels(&binding, table)?;
        if !levels.is_empty() {
            levels.extend(compiled.model().file.resolved_levels.clone());
            return Analysis::with_rows(
                compiled.specialize(&levels)?,
                table,
                options,
                mode,
                subset,
            );
        }
        let columns = binding.list_column_names(table.header()).into();
        let frame = ModelFrame::new(compiled.model(), binding, table, subset)?;
        let levels = &compiled.model().file.resolved_levels;
        let get_indices = |input| frame.get_numeric(input).map_or(&[][..], |column| &column.values);
        let mut present = levels.clone();
        if mode == BindingMode::Fit {
            present = remove_absent_levels(&frame.binding, table, present, get_indices)?;
        }
        present.extend(resolve_slope_levels(compiled.model(), &frame)?);
        if present != *levels {
            return Analysis::with_rows(
                compiled.specialize(&present)?,
                table,
                options,
                mode,
                subset,
            );
        }
        check_sample_terms(compiled.model(), options)?;
        check_weights(compiled.model(), &frame, options)?;
        Ok(Analysis { compiled, frame, options, columns })
    }

    pub fn build_dataset(&self) -> Result<Dataset<'_>, Error> {
        Ok(Dataset::new(self.compiled.model(), &self.frame, None)?)
    }

    pub fn describe_sample(&self, data: &Dataset) -> Sample {
        if let Some(rows) = PartitionedRows::of(self.frame.table()) {
            return rows.sample.clone();
        }
        // Sampling weights do not count observations.
        let unweighted = self
            .compiled
            .model()
            .has_sampling_weights()
            .then(|| data.select_rows(None).with_weights(None));
        let data = unweighted.as_ref().unwrap_or(data);
        let censoring = &self.compiled.model().observation_scheme.censoring;
        let censored = (!censoring.is_empty())
            .then(|| censoring.iter().map(|kind| data.count_censored(kind)).sum());
        let (rows_dropped, rows_filtered) =
            (self.frame.dropped_rows.len(), self.frame.filtered_count);
        Sample {
            n: data.total_weight,
            rows: data
                .series
                .as_ref()
                .and_then(|it| it.list_observed_rows())
                .map_or(data.row_count, |rows| rows.len()),
            rows_dropped,
            rows_filtered,
            has_row_condition: self.compiled.model().observation_scheme.row_condition.is_some(),

            censored,
            columns: self.columns.clone(),
        }
    }
}

/// Rejects the inference that treats the log-likelihood as a sum over the rows alone.
fn check_sample_terms(model: &CheckedModel, options: &Options) -> Result<(), UsageError> {
    let uses_rows = !matches!(options.errors, Errors::Observed | Errors::Expected)
        || options.intervals == Intervals::Bootstrap
        || options.cluster.is_some()
        || model.has_sampling_weights();
    if uses_rows && !model.sample_terms.is_empty() {
        let operation = "a robust, outer-product or bootstrap covariance";
        return Err(UsageError::Unavailable {
            operation,
            requirement: "a model without `extended` or `constraint`",
        });
    }
    Ok(())
}

/// Rejects the inference that the kind of the weights leaves invalid or ambiguous.
fn check_weights(
    model: &CheckedModel,
    frame: &ModelFrame,
    options: &Options,
) -> Result<(), UsageError> {
    let Some(weights) = frame.get_weights(model) else { return Ok(()) };
    let needs_likelihood = matches!(options.errors, Errors::Expected | Errors::OuterProduct)
        || options.intervals == Intervals::Profile;
    // Within clusters, both kinds of weights give the same sandwich and the same resamples.
    let depends_on_kind = options.cluster.is_none()
        && (options.errors.allow_a_wrong_model() || options.intervals == Intervals::Bootstrap);
    match model.observation_scheme.weight_kind {
        WeightKind::Sampling if needs_likelihood => Err(UsageError::SamplingWeightsMethod),
        WeightKind::Unspecified if depends_on_kind && !weights.summary.whole => {
            Err(UsageError::AmbiguousWeights)
        }
        _ => Ok(()),
    }
}
