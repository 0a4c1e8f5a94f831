//! Fills each result's `notes` from its typed warnings.

use crate::fit::{Columns, Comparison, Evaluation, Fit, Group, Study, TermTests, Test};
use crate::output::warnings::describe_warning;

pub(super) trait WithNotes: Sized {
    fn fill_notes(&mut self);

    fn with_notes(mut self) -> Self {
        self.fill_notes();
        self
    }
}

/// Implements [`WithNotes`] for results, each with an iterable of the fits that it contains.
macro_rules! impl_with_notes {
    ($($result:ty $(: |$this:ident| $fits:expr)?;)*) => {$(
        impl WithNotes for $result {
            fn fill_notes(&mut self) {
                self.notes = self.warnings.iter().map(describe_warning).collect();
                $(let $this = self; $fits.into_iter().for_each(Fit::fill_notes);)?
            }
        }
    )*};
}

impl_with_notes! {
    Fit;
    Evaluation;
    Study;
    Columns;
    TermTests: |tests| [&mut tests.fit];
    Test: |test| [&mut test.fit, &mut test.null_fit];
    Comparison: |comparison| comparison.models.iter_mut().map(|model| &mut model.fit);
}

impl WithNotes for Vec<Group> {
    fn fill_notes(&mut self) {
        self.iter_mut().flat_map(|group| &mut group.fit).for_each(Fit::fill_notes);
    }
}
