//! A model's log-likelihood, score and Hessian in simplified symbolic form.
//!
//! The model's formulas are stripped of numerical devices (`source`), differentiated and
//! simplified. A `printer` turns them into `fragments` of the model language, and long repeated
//! fragments get names. The LaTeX is typeset from that same text (`render`).

mod formulas;
mod fragments;
mod printer;
mod recursion;
mod render;
mod source;
#[cfg(test)]
mod tests;

pub use formulas::Derivation;
pub use render::{json, latex, text};
