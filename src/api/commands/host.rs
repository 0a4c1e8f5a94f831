//! A program that runs commands on objects in memory, and keeps their results.

use std::path::PathBuf;
use std::sync::Arc;

use super::rendering::Render;
use crate::data::MemoryTables;
use crate::output::plot::Figure;
use crate::{FittedModel, Model, Trace};

/// The value of `--plot` that leaves the figure in [`Captured::figure`].
pub const CAPTURED_PLOT: &str = "<figure>.svg";

/// The objects that a command's arguments may name in place of files, and the host's callbacks.
#[derive(Default)]
pub struct Host {
    pub models: Vec<(String, Model)>,
    pub fits: Vec<(PathBuf, Arc<FittedModel>)>,
    pub tables: MemoryTables,
    pub progress: Option<crate::data::Progress>,
    /// Receives the lines of `--trace`.
    pub trace: Option<Trace>,
    pub captured: Captured,
}

/// What a command would have written to standard output.
#[derive(Default)]
pub struct Captured {
    pub result: Option<Arc<dyn Render>>,
    /// The fit, if the command was a fit of one sample with no plot.
    pub fitted: Option<Arc<FittedModel>>,
    pub figure: Option<Figure>,
}
