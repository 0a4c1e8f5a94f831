//! Errors in reading a saved fit.

use thiserror::Error;

/// The reason that a file cannot be read as a saved fit.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum SavedFitFault {
    #[error("it is not a saved fit")]
    NotASavedFit,
    #[error(
        "it has format version {version}, and this release reads up to version {supported}; upgrade mlec"
    )]
    LaterVersion { version: u64, supported: u64 },
    #[error("it requires the feature `{feature}`, which this release does not have; upgrade mlec")]
    UnsupportedFeature { feature: String },
    #[error("it is damaged: {reason}")]
    Damaged { reason: String },
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl SavedFitFault {
    pub(crate) fn damaged(reason: impl ToString) -> SavedFitFault {
        SavedFitFault::Damaged { reason: reason.to_string() }
    }
}
