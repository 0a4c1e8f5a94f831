//! Results as sentences and tables of rounded numbers, with no layout.
//!
//! Every string is plain text that may hold a user's names, so each renderer escapes it.

mod blocks;
mod columns;
mod comparison;
mod evaluation;
mod fit;
mod groups;
mod hypothesis_test;
mod model;
mod phrases;
mod study;
mod terms;

pub use blocks::{Align, Block, Column, Document, Table};
pub use columns::columns;
pub use comparison::comparison;
pub use evaluation::evaluation;
pub use fit::fit;
pub use groups::groups;
pub use hypothesis_test::test;
pub use model::{catalogue, checked};
pub use study::study;
pub use terms::terms;
