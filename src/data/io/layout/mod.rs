//! Finds a table among the first rows of a text file or a sheet: `sample_row` classifies a row,
//! `header_detection` finds the titles and the header, and `table_layout` names the columns.

mod header_detection;
mod sample_row;
mod table_layout;

pub use header_detection::{FieldSeparation, HeaderMatch, TableShape};
pub use sample_row::{SampleField, SampleRow, is_sample_complete};
pub use table_layout::{Arrangement, TableLayout};
