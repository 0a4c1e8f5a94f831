//! Computer algebra for printing formulas and finding sufficient statistics.
//!
//! `convert` turns a graph into a `sum` of products of atoms in a `simplifier`, with like terms
//! collected, `constants` recognised and `functions` simplified. `minimize` shortens a sum for
//! printing.

mod constants;
mod convert;
mod fraction;
mod functions;
mod minimize;
mod simplifier;
mod sufficient_statistics;
mod sum;

pub use convert::Converter;
pub use fraction::find_fraction;
pub use simplifier::{Atom, Simplifier, SymbolKind};
pub use sufficient_statistics::find_sufficient_statistics;
pub use sum::{AtomId, Sum, Term};
