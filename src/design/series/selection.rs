//! Chooses the rows of a frame of series.
//!
//! With lags of the data alone, the frame has only the rows in the likelihood. A recursion also
//! needs the rows between them, so those stay, marked as unobserved.

use std::ops::Range;
use std::sync::Arc;

use super::index::SeriesIndex;
use super::order::SeriesOrder;
use crate::expr::Expr;
use crate::model::{CheckedModel, SeriesDepths, SeriesFunction};

/// A formula that a recursion evaluates.
pub struct RecursionRead {
    pub formula: Expr,
    pub positions: Range<usize>,
    /// The number of rows after which its value is first used.
    pub delay: usize,
}

/// A read, and whether it meets a missing value on each row of the table.
pub type MissingRead = (RecursionRead, Vec<bool>);

pub fn list_recursion_reads(model: &CheckedModel, depths: &SeriesDepths) -> Vec<RecursionRead> {
    let mut reads = Vec::new();
    let mut add = |formula: &Expr, positions, delay| {
        reads.push(RecursionRead { formula: model.apply_links(formula), positions, delay })
    };
    for &input in &model.series.recursive_inputs {
        let start = depths.argument_starts[input];
        match model.scope.inputs[input].source.get_series_function() {
            Some(SeriesFunction::Lag(lag)) => {
                add(&lag.argument, start..usize::MAX, lag.order);
                lag.default.iter().for_each(|default| add(default, start..start + lag.order, 0));
            }
            Some(SeriesFunction::Mean(argument)) => add(argument, start..usize::MAX, 0),
            _ => {}
        }
    }
    for formula in model.latents.list_formulas().iter().filter(|_| model.series.has_latent_series())
    {
        add(formula, depths.latent_start..usize::MAX, 0);
    }
    reads
}

/// The rows of a series that a frame keeps.
#[derive(Clone, Copy, PartialEq)]
pub enum RowRetention {
    /// Those in the likelihood.
    Counted,
    /// All, up to the first on which a recursion needs a missing value.
    Computable,
    All,
}

pub struct SeriesSelection {
    /// The table's row for each row of the frame; `None` if they are the same.
    pub rows: Option<Vec<usize>>,
    pub index: SeriesIndex,
}

impl SeriesSelection {
    /// `counted_flags` marks the table's rows in the likelihood, or is `None` for all of them. `Err`
    /// has a row on which a recursion needs a missing value, and the index of that read.
    pub fn new(
        order: &SeriesOrder,
        depths: Arc<SeriesDepths>,
        counted_flags: Option<&[bool]>,
        retention: RowRetention,
        missing_reads: &[MissingRead],
    ) -> Result<SeriesSelection, (usize, usize)> {
        let is_sequential = retention != RowRetention::Counted;
        let create_index = |offsets: Vec<usize>, positions, observed_flags| {
            let frame_starts = offsets[..offsets.len() - 1].to_vec();
            SeriesIndex { offsets, positions, observed_flags, frame_starts, depths }
        };
        if order.is_table_order() && counted_flags.is_none() && missing_reads.is_empty() {
            let index = create_index(order.get_offsets().to_vec(), None, None);
            return Ok(SeriesSelection { rows: None, index });
        }
        let is_counted =
            |index: &usize| counted_flags.is_none_or(|flags| flags[order.get_row(*index)]);
        let (mut rows, mut offsets, mut positions, mut flags) =
            (Vec::new(), vec![0], Vec::new(), Vec::new());
        for series in order.iter_series() {
            let Some(last_counted) = series.clone().rfind(is_counted) else { continue };
            let mut end = series.end;
            for (read_index, (read, is_missing)) in missing_reads.iter().enumerate() {
                let mut read_rows =
                    series.clone().take(read.positions.end).skip(read.positions.start);
                if let Some(index) = read_rows.find(|&index| is_missing[order.get_row(index)]) {
                    if index + read.delay <= last_counted {
                        return Err((order.get_row(index), read_index));
                    }
                    if retention != RowRetention::All {
                        end = end.min(index + read.delay);
                    }
                }
            }
            for index in (series.start..end).filter(|index| is_sequential || is_counted(index)) {
                rows.push(order.get_row(index));
                match is_sequential {
                    true => flags.push(f64::from(is_counted(&index))),
                    false => positions.push(index - series.start),
                }
            }
            offsets.push(rows.len());
        }
        let index = create_index(
            offsets,
            (!is_sequential).then_some(positions),
            flags.contains(&0.0).then_some(flags),
        );
        let is_whole_table =
            counted_flags.is_some_and(|flags| rows.iter().copied().eq(0..flags.len()));
        Ok(SeriesSelection { rows: (!is_whole_table).then_some(rows), index })
    }
}
