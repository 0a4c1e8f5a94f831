//! The definition of a recursion, and the data that it runs on.

use std::ops::Range;

use crate::expr::{Expr, Interval, Leaf, Signal};

/// Formulas in `Estimate` and `Signal` leaves that are evaluated on each row in turn.
///
/// A lag that reaches before the start of its series has an arbitrary value, so formulas must
/// select on the position there.
#[derive(Clone, Default)]
pub struct System {
    /// The value of each slot on the current row.
    pub slots: Vec<Expr>,
    /// From this position on, no formula depends on the position.
    pub transient_length: usize,
    /// The inputs that are 1 on most rows, such as weights.
    pub unit_inputs: Vec<usize>,
    /// Subexpressions through which derivatives are best propagated, such as linear predictors.
    pub intermediates: Vec<Expr>,
}

/// The rows of consecutive series.
#[derive(Clone, Copy)]
pub struct SeriesColumns<'a> {
    /// The first row of each series, and then the number of rows.
    pub offsets: &'a [usize],
    /// Indexed by `Signal::Input`.
    pub inputs: &'a [&'a [f64]],
}

impl System {
    /// Adds a slot whose formula is assigned later.
    pub fn add_slot(&mut self) -> usize {
        self.slots.push(0.0.into());
        self.slots.len() - 1
    }
}

impl SeriesColumns<'_> {
    pub fn row_count(&self) -> usize {
        self.offsets.last().copied().unwrap_or(0)
    }

    pub fn series_count(&self) -> usize {
        self.offsets.len().saturating_sub(1)
    }

    pub fn find_series(&self, row: usize) -> usize {
        self.offsets.partition_point(|&offset| offset <= row) - 1
    }

    /// Each series that intersects `rows`, with the intersection.
    pub fn split_rows(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let series = self.find_series(rows.start)..self.series_count();
        series.take_while(move |&index| self.offsets[index] < rows.end).map(move |index| {
            (index, self.offsets[index].max(rows.start)..self.offsets[index + 1].min(rows.end))
        })
    }
}

fn to_signal(signal: Signal) -> Expr {
    Expr::leaf(Leaf::Signal(signal), Interval::ANY)
}

/// The 0-based index of the row within its series.
pub fn to_position() -> Expr {
    to_signal(Signal::Position)
}

pub fn to_input(index: usize) -> Expr {
    to_signal(Signal::Input(index as u32))
}

/// The value of a slot `lag` rows earlier.
pub fn to_slot(index: usize, lag: usize) -> Expr {
    to_signal(Signal::Slot { index: index as u32, lag: lag as u32 })
}

/// The sum of a slot over all the rows of the series.
pub fn to_total(index: usize) -> Expr {
    to_signal(Signal::Total(index as u32))
}

pub(super) fn match_signal(node: &Expr) -> Option<Signal> {
    if let Some(Leaf::Signal(signal)) = node.as_leaf() { Some(signal) } else { None }
}

/// The index and the lag of a slot's leaf.
pub(super) fn match_slot(node: &Expr) -> Option<(usize, usize)> {
    let Signal::Slot { index, lag } = match_signal(node)? else { return None };
    Some((index as usize, lag as usize))
}
