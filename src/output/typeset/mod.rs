//! Typesets formulas: from the AST to a `Math` tree, and from that to markup.

mod formula;
mod latex;
#[cfg(feature = "plots")]
mod mathml;
#[cfg(feature = "plots")]
mod statement;
mod symbols;
mod tree;

pub use latex::escape_latex;
pub use tree::Math;
