//! The classes of error.

/// The error classes that scripts can distinguish.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ErrorKind {
    /// The likelihood is unbounded, or regression coefficients diverge.
    NoMaximum,
    /// Some parameters are not identifiable.
    Unidentified,
    /// No maximum was verified.
    NotConverged,
    /// The model is invalid.
    Model,
    /// The data are invalid.
    Data,
    /// The options or arguments are invalid.
    Usage,
    /// The formula's integral depends on the parameters.
    NotADensity,
}
