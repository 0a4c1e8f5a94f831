//! Renders results as text, JSON, CSV, plots and HTML. No arithmetic beyond rounding.
//!
//! For people, a result becomes a [`document::Document`], which holds the wording and the rounding,
//! and [`text`], [`markdown`] or [`latex`] lays that out. For programs, [`json`] and [`csv`] keep every digit. [`problem`]
//! renders every error.

pub mod csv;
pub mod derivation;
pub mod document;
mod hints;
pub mod json;
mod keywords;
pub mod latex;
pub mod markdown;
#[cfg(feature = "plots")]
pub mod plot;
pub mod problem;
#[cfg(feature = "plots")]
pub mod report;
mod rounding;
mod terminal;
pub mod text;
mod typeset;
pub(crate) mod warnings;
