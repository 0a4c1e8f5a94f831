//! A maximum-likelihood model compiler: type a density, get a verified fit.
//!
//! ```
//! use mlec::{Model, Options};
//!
//! let model = Model::parse("data x > 0 \n param rate > 0 \n density = rate * exp(-rate * x)")?;
//! let waits: &[f64] = &[0.5, 1.5, 2.0, 4.0];
//! let fit = model.fit(&waits.into(), &Options::default())?;
//! assert!((fit.parameters[0].estimate - 0.5).abs() < 1e-12);
//! # Ok::<(), mlec::Error>(())
//! ```
//!
//! [`Model`] also tests, simulates and predicts; [`Table`] holds the data, and [`Options`] the
//! choices.

mod api;
// Public for the binary and the Python package alone.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod data;
mod design;
mod diagnostics;
mod error;
mod expr;
mod fit;
mod inference;
mod initialize;
mod kernel;
mod likelihood;
mod linalg;
mod math;
mod model;
mod optimize;
pub mod output;
mod predict;
mod quadrature;
mod recursion;
mod study;
mod symbolic;
// Public for the fuzzer alone.
#[doc(hidden)]
pub mod syntax;

// Public for the Python package alone.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use api::commands;
pub use api::{
    Model, Partition, built_in_models, compare, compare_with_diagnostics, compare_with_overlay,
    read_for_comparison,
};
pub use data::{ReadOptions, Table};
pub use diagnostics::{
    Autocorrelation, Centre, Curve, Diagnostics, FittedCurves, Level, Overlay, Profile, Residuals,
    Response, Rootogram, SeriesCurves, StateCurves, Survival,
};
pub use error::{
    DesignError, Error, ErrorKind, FitError, Hint, OptionName, SavedFitFault, UsageError,
};
pub use fit::options::*;
pub use fit::results::*;
pub use fit::{FittedModel, Warning};
pub use kernel::{CancellablePool, Interruption, check_cancellation};
pub use model::{ModelError, ModelErrorKind};
pub use output::derivation::Derivation;
pub use predict::PredictPlan;
pub use syntax::{SourceFile, Span, SyntaxError};
