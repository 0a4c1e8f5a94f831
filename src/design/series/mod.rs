//! The rows of a table as series.
//!
//! The `order` of the table's rows comes first, so that `columns` takes lags and summaries before
//! any row is dropped. `selection` then chooses the rows of the frame, and an `index` records how
//! they form series. `binding` and `frame` apply these steps to a model.

mod binding;
mod columns;
mod frame;
mod index;
mod order;
mod selection;

pub use binding::{SeriesBinding, has_series, list_observed_sources};
pub use frame::create_placeholder_observations;
pub(super) use frame::{
    compute_series_column, list_conditioned_rows, select_series_rows, sort_into_series,
};
pub use index::SeriesIndex;
pub use order::SeriesOrder;
