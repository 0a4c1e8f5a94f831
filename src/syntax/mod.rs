//! Source text to an abstract syntax tree with spans.
//!
//! The `parser` runs `normalize` on the text, and pest parses the result by `grammar/model.pest`.
//! Then `diagnostics` reports the first error or, if there is none, `statement` builds the `ast`.

mod ast;
mod declaration;
mod diagnostics;
mod error;
mod formula;
mod grammar;
mod limits;
mod normalize;
mod parser;
mod statement;
mod suggestion;
mod terms;
#[cfg(test)]
mod tests;

pub use ast::*;
pub use error::SyntaxError;
pub use parser::{parse_equations, parse_file, parse_formula};
pub use suggestion::find_closest_match;
