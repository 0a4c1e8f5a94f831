//! The forms in which a command's result can be shown.

use std::io;
use std::sync::Arc;

use super::destination::OutputWriter;
use crate::output::document::{self, Document};
use crate::output::json::{self, Seconds};
use crate::output::warnings::describe_warning;
use crate::output::{csv, derivation};
use crate::{
    Checked, Columns, Comparison, Derivation, Evaluation, Fit, FittedModel, Group, Study,
    TermTests, Test, Warning,
};

/// A command's result.
pub trait Render: Send + Sync + 'static {
    fn write_json(&self, out: &mut OutputWriter, seconds: Option<Seconds>) -> io::Result<()>;

    fn to_document(&self) -> Document {
        Document::default()
    }

    fn write_csv(&self, _out: &mut OutputWriter) -> io::Result<()> {
        Ok(())
    }

    /// The text of a result that is data to keep, such as formulas or a model.
    fn to_source(&self, _is_latex: bool) -> Option<String> {
        None
    }

    /// Present for draws and predictions, which are CSV by default.
    fn as_columns(&self) -> Option<&Columns> {
        None
    }

    fn get_warnings(&self) -> &[Warning] {
        &[]
    }

    /// The notes that call for care, without those that only describe what was done.
    fn list_cautions(&self) -> Vec<String> {
        use Warning::*;
        let is_descriptive = |warning: &&Warning| {
            matches!(
                warning,
                NormalizedByConstant { .. }
                    | NormalizedByRow
                    | AddedReportsUseWald
                    | PseudoLikelihood
                    | OnlyWaldIsRobust
                    | UncensoredDraws
                    | MixedMeasures
            )
        };
        self.get_warnings()
            .iter()
            .filter(|warning| !is_descriptive(warning))
            .map(describe_warning)
            .collect()
    }

    /// The fits that the result contains, in the order of its JSON.
    fn list_fits(&self) -> Vec<&Fit> {
        Vec::new()
    }
}

/// The name and description of each built-in model.
pub struct Catalogue(pub Vec<(&'static str, String)>);

/// The name and text of one built-in model.
pub struct ModelText(pub String, pub &'static str);

/// Implements [`Render`] with the functions called `$kind` in `document`, `json` and `csv`.
macro_rules! impl_render {
    ($($result:ty: $kind:ident, |$this:ident| $view:expr, $warnings:expr $(, $fits:expr)?;)*) => {$(
        impl Render for $result {
            fn write_json(&self, out: &mut OutputWriter, seconds: Option<Seconds>) -> io::Result<()> {
                let $this = self;
                json::write(out, json::$kind($view), seconds)
            }

            fn to_document(&self) -> Document {
                let $this = self;
                document::$kind($view)
            }

            fn write_csv(&self, out: &mut OutputWriter) -> io::Result<()> {
                let $this = self;
                csv::$kind(out, $view)
            }

            #[allow(unused_variables, reason = "some results have no warnings of their own")]
            fn get_warnings(&self) -> &[Warning] {
                let $this = self;
                $warnings
            }

            $(fn list_fits(&self) -> Vec<&Fit> {
                let $this = self;
                $fits.into_iter().collect()
            })?
        }
    )*};
}

impl_render! {
    Fit: fit, |fit| fit, &fit.warnings;
    Arc<FittedModel>: fit, |fitted| fitted.fit(), &fitted.fit().warnings;
    Vec<Group>: groups, |groups| groups, &[], groups.iter().flat_map(|group| &group.fit);
    Test: test, |test| test, &test.warnings, [&test.fit, &test.null_fit];
    TermTests: terms, |tests| tests, &tests.warnings, [&tests.fit];
    Evaluation: evaluation, |evaluation| evaluation, &evaluation.warnings;
    Comparison: comparison, |all| all, &all.warnings, all.models.iter().map(|model| &model.fit);
    Study: study, |study| study, &study.warnings;
    Catalogue: catalogue, |models| &models.0, &[];
}

impl Render for Checked {
    fn write_json(&self, out: &mut OutputWriter, seconds: Option<Seconds>) -> io::Result<()> {
        json::write(out, json::checked(self), seconds)
    }

    fn to_document(&self) -> Document {
        document::checked(self)
    }
}

impl Render for Columns {
    fn write_json(&self, out: &mut OutputWriter, seconds: Option<Seconds>) -> io::Result<()> {
        json::write(out, json::columns(self), seconds)
    }

    fn as_columns(&self) -> Option<&Columns> {
        Some(self)
    }

    fn get_warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

impl Render for Derivation {
    fn write_json(&self, out: &mut OutputWriter, seconds: Option<Seconds>) -> io::Result<()> {
        json::write(out, derivation::json(self), seconds)
    }

    fn to_source(&self, is_latex: bool) -> Option<String> {
        Some(if is_latex { derivation::latex(self) } else { derivation::text(self) })
    }
}

impl Render for ModelText {
    fn write_json(&self, out: &mut OutputWriter, seconds: Option<Seconds>) -> io::Result<()> {
        json::write(out, json::source(&self.0, self.1), seconds)
    }

    fn to_source(&self, _is_latex: bool) -> Option<String> {
        Some(self.1.to_owned())
    }
}
