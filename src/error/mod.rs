//! The crate's error type, with one variant for each stage.

mod data;
mod design;
mod fit;
mod hint;
mod kind;
mod saved_fit;
mod usage;

use thiserror::Error;

use crate::data::DataError;

use crate::model::ModelError;
use crate::syntax::{Span, SyntaxError};
pub use design::{DesignError, format_name_list};
pub use fit::FitError;
pub use hint::{Hint, OptionName};
pub use kind::ErrorKind;
pub use saved_fit::SavedFitFault;
pub use usage::UsageError;

/// The error of any operation.
#[derive(Debug, Error)]
pub enum Error {
    /// The model is invalid.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The data cannot be read.
    #[error(transparent)]
    Data(#[from] DataError),
    /// The data are incompatible with the model.
    #[error(transparent)]
    Sample(#[from] Box<DesignError>),
    /// The fit has no estimate to report.
    #[error(transparent)]
    Fit(#[from] FitError),
    /// The options or arguments are invalid.
    #[error(transparent)]
    Usage(#[from] UsageError),
}

impl Error {
    /// A failure of a fit with the `count` of rows that it dropped, since they may be the cause.
    pub(crate) fn with_dropped_rows(self, count: usize) -> Error {
        match self {
            Error::Fit(cause) if count > 0 => {
                FitError::AfterDroppedRows { cause: Box::new(cause), count }.into()
            }
            Error::Sample(cause) if count > 0 => {
                DesignError::AfterDroppedRows { cause, count }.into()
            }
            _ => self,
        }
    }

    /// The error's class.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Error::Model(_) => ErrorKind::Model,
            Error::Data(_) => ErrorKind::Data,
            Error::Sample(error) => error.kind(),
            Error::Fit(error) => error.kind(),
            Error::Usage(_) => ErrorKind::Usage,
        }
    }

    /// The source range, in a model or an option, that caused the error.
    pub fn span(&self) -> Option<&Span> {
        match self {
            Error::Model(error) => error.span.as_ref(),
            Error::Data(_) => None,
            Error::Sample(error) => error.span(),
            Error::Fit(error) => error.span(),
            Error::Usage(error) => error.span(),
        }
    }

    /// A suggested remedy.
    pub fn help(&self) -> Option<String> {
        match self {
            Error::Model(error) => error.kind.help(),
            Error::Data(error) => data::get_remedy(error).map(|(help, _)| help),
            Error::Sample(error) => error.help(),
            Error::Fit(error) => error.help(),
            Error::Usage(error) => error.help(),
        }
    }

    /// The options that [`Error::help`] refers to, for a front end to spell in its own syntax.
    pub fn hints(&self) -> Vec<Hint> {
        match self {
            Error::Model(_) => Vec::new(),
            Error::Data(error) => data::get_remedy(error).map_or_default(|(_, hints)| hints),
            Error::Sample(error) => error.hints(),
            Error::Fit(error) => error.hints(),
            Error::Usage(error) => error.hints(),
        }
    }
}

impl From<SyntaxError> for Error {
    fn from(error: SyntaxError) -> Error {
        Error::Model(error.into())
    }
}

impl From<DesignError> for Error {
    fn from(error: DesignError) -> Error {
        Error::Sample(Box::new(error))
    }
}
