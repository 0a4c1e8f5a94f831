//! Derivations and diagnostic plot data.

use super::comparison::{compare, list_candidates};
use super::model::Model;
use super::notes::WithNotes;
use crate::data::Table;
use crate::diagnostics::{Diagnostics, Overlay, merge_overlays};
use crate::error::{Error, UsageError};
use crate::fit::options::{ComparePlan, Errors, Intervals, Options, Panels, PlotOptions};
use crate::fit::results::{Comparison, Fit};
use crate::output::derivation::Derivation;
use crate::study::bind_to_common_rows;

/// More curves than this are not distinguishable in one plot.
const MAX_OVERLAY_CURVES: usize = 4;

impl Model {
    /// One row's log-likelihood, score and Hessian as formulas, and the sufficient statistics.
    pub fn derive(&self) -> Derivation {
        Derivation::new(self.inner())
    }

    /// A fit, with the data for its plots, as [`Options::plot`] selects them.
    pub fn diagnose(&self, data: &Table, options: &Options) -> Result<(Fit, Diagnostics), Error> {
        if data.population.is_some() {
            return Err(UsageError::NotPartitionable {
                operation: "a plot",
                requirement: "a fit to a sample of the rows",
            }
            .into());
        }
        let (fit, diagnostics) = self.bind(data, options)?.diagnose()?;
        Ok((fit.with_notes(), diagnostics))
    }
}

/// [`compare`], with the curves of the best models overlaid on the data. There is no overlay unless
/// the rows are one uncensored, identically distributed sample under the best model.
pub fn compare_with_overlay(
    models: &[Model],
    with: &[String],
    data: &Table,
    plan: ComparePlan,
    options: &Options,
) -> Result<(Comparison, Option<Overlay>), Error> {
    let options = Options {
        plot: PlotOptions { panels: Panels::Standard, ..PlotOptions::default() },
        ..options.clone()
    };
    let (comparison, diagnostics) = compare_with_diagnostics(models, with, data, plan, &options)?;
    Ok((comparison, merge_overlays(&diagnostics)))
}

/// [`compare`], with the diagnostics of the best few models of one kind, best first. All have the
/// same covariate on the axis, and the same levels.
pub fn compare_with_diagnostics(
    models: &[Model],
    with: &[String],
    data: &Table,
    plan: ComparePlan,
    options: &Options,
) -> Result<(Comparison, Vec<Diagnostics>), Error> {
    let comparison = compare(models, with, data, plan, options)?;
    let candidates = list_candidates(models, with)?;
    let compiled: Vec<_> = candidates.iter().map(|model| &*model.0).collect();
    let same_kind = comparison.models.chunk_by(|a, b| a.discrete == b.discrete).next();
    let diagnose_all = |options: &Options| -> Result<Vec<Diagnostics>, Error> {
        let mut analyses = bind_to_common_rows(&compiled, data, options, &mut Vec::new())?;
        let best = same_kind.into_iter().flatten().take(MAX_OVERLAY_CURVES).filter_map(|ranked| {
            let index = analyses
                .iter()
                .position(|analysis| analysis.compiled.model().name == ranked.fit.model)?;
            Some(analyses.remove(index))
        });
        best.map(|analysis| Ok(analysis.diagnose()?.1)).collect()
    };
    // The bootstrap and the profiles do not change a curve.
    let mut options =
        Options { intervals: Intervals::Wald, errors: Errors::Observed, ..options.clone() };
    let panels = std::mem::replace(&mut options.plot.panels, Panels::Standard);
    let mut diagnostics = diagnose_all(&options)?;
    let get_columns = |model: &Diagnostics| {
        (model.response.as_ref().map(|response| response.covariate.clone()), model.by.clone())
    };
    let (x, by): (Vec<_>, Vec<_>) = diagnostics.iter().map(get_columns).unzip();
    let is_consistent = [&x, &by].iter().all(|names| names.iter().all(|name| *name == names[0]));
    if !is_consistent || matches!(panels, Panels::Only(_)) {
        let [x, by] = [x, by].map(|names| names.into_iter().flatten().next());
        options.plot = PlotOptions {
            x: x.filter(|_| !is_consistent).or(options.plot.x),
            by,
            panels,
            ..options.plot
        };
        diagnostics = diagnose_all(&options)?;
    }
    Ok((comparison, diagnostics))
}

/// Gives [`report`](crate::output::report) the statements to typeset.
impl AsRef<crate::syntax::ModelFile> for Model {
    fn as_ref(&self) -> &crate::syntax::ModelFile {
        &self.inner().file
    }
}
