//! Source locations of rows.

use std::fmt;
use std::sync::Arc;

/// A line of a file, or a row of a sheet or table, counted from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub(crate) origin: Option<Arc<str>>,
    pub(crate) unit: LocationUnit,
    pub(crate) number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LocationUnit {
    Line,
    Row,
}

impl Place {
    /// The number of the line or row.
    pub fn number(&self) -> u64 {
        self.number
    }

    pub(crate) fn with_number(&self, number: u64) -> Self {
        Self { number, ..self.clone() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(origin) = &self.origin {
            write!(f, "{origin}, ")?;
        }
        match self.unit {
            LocationUnit::Line => write!(f, "line {}", self.number),
            LocationUnit::Row => write!(f, "row {}", self.number),
        }
    }
}

/// Maps rows to line numbers: no memory per row where lines are consecutive, and one byte
/// otherwise.
#[derive(Clone, Debug, Default)]
pub(crate) struct LineMap {
    runs: Vec<LineRun>,
    row_count: usize,
    last_line: u64,
}

#[derive(Clone, Debug)]
struct LineRun {
    first_row: usize,
    first_line: u64,
    /// The line increment of each later row; 1 for the rows beyond these.
    deltas: Vec<u8>,
}

/// Bounds both the cost of a lookup and the deltas stored for consecutive lines.
const MAX_RUN_ROWS: usize = 4096;

impl LineMap {
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// Appends a row. `line` must not be less than that of the previous row.
    pub fn push(&mut self, line: u64) {
        match (self.runs.last_mut(), u8::try_from(line - self.last_line)) {
            (Some(_), Ok(1)) => {}
            (Some(run), Ok(delta)) if self.row_count - run.first_row < MAX_RUN_ROWS => {
                run.deltas.resize(self.row_count - run.first_row - 1, 1);
                run.deltas.push(delta);
            }
            _ => self.runs.push(LineRun {
                first_row: self.row_count,
                first_line: line,
                deltas: Vec::new(),
            }),
        }
        self.row_count += 1;
        self.last_line = line;
    }

    /// Adds `count` rows on consecutive lines.
    pub fn push_consecutive(&mut self, first: u64, count: usize) {
        if count > 0 {
            self.push(first);
            self.row_count += count - 1;
            self.last_line += count as u64 - 1;
        }
    }

    pub fn get_line(&self, row: usize) -> u64 {
        let Some(run) = self.runs[..self.runs.partition_point(|run| run.first_row <= row)].last()
        else {
            return row as u64 + 1;
        };
        let offset = row - run.first_row;
        let stored = &run.deltas[..offset.min(run.deltas.len())];
        let delta_sum: u64 = stored.iter().map(|&delta| u64::from(delta)).sum();
        run.first_line + delta_sum + (offset - stored.len()) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::data::create_proptest_config(32))]
        #[test]
        fn line_map_round_trips(runs in prop::collection::vec((0..300u64, 1..5000usize), 1..8)) {
            let (mut lines, mut expected) = (LineMap::default(), Vec::new());
            for (gap, count) in runs {
                let first = expected.last().unwrap_or(&1) + gap;
                lines.push_consecutive(first, count);
                expected.extend(first..first + count as u64);
            }
            let actual: Vec<_> = (0..lines.row_count()).map(|row| lines.get_line(row)).collect();
            prop_assert_eq!(actual, expected);
        }
    }
}
