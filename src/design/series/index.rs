//! How the rows of a frame or a dataset form series.

use std::ops::Range;
use std::sync::Arc;

use crate::model::SeriesDepths;

/// Only whole series, or their first rows, can be selected from it. So a dataset that has one has
/// no gap that its index does not record.
#[derive(Clone, Debug, Default)]
pub struct SeriesIndex {
    /// The first row of each series, and then the number of rows. No series is empty.
    pub offsets: Vec<usize>,
    /// Each row's position in its series; `None` if every row from the first one is present.
    pub positions: Option<Vec<usize>>,
    /// 1 on the rows whose observations are in the likelihood, and 0 on those that only advance a
    /// recursion. `None` if all are 1.
    pub observed_flags: Option<Vec<f64>>,
    /// The frame's row at which each series starts.
    pub frame_starts: Vec<usize>,
    pub depths: Arc<SeriesDepths>,
}

impl SeriesIndex {
    pub fn series_count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn get_rows(&self, series: usize) -> Range<usize> {
        self.offsets[series]..self.offsets[series + 1]
    }

    pub fn iter_series(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        (0..self.series_count()).map(|series| self.get_rows(series))
    }

    pub fn find_series(&self, row: usize) -> usize {
        self.offsets.partition_point(|&offset| offset <= row) - 1
    }

    pub fn is_observed(&self, row: usize) -> bool {
        self.observed_flags.as_ref().is_none_or(|flags| flags[row] != 0.0)
    }

    /// `None` if every row is observed.
    pub fn list_observed_rows(&self) -> Option<Vec<usize>> {
        let flags = self.observed_flags.as_ref()?;
        Some((0..flags.len()).filter(|&row| flags[row] != 0.0).collect())
    }

    /// The frame's row behind each row. A series that is longer than the frame repeats its rows.
    pub fn iter_frame_rows(&self, frame_row_count: usize) -> impl Iterator<Item = usize> {
        let series = self.iter_series().zip(&self.frame_starts);
        series.flat_map(move |(rows, &first)| {
            (first..first + rows.len()).map(move |row| row % frame_row_count)
        })
    }

    /// The index of the first `count` rows of these series repeated cyclically. With
    /// `is_extended`, the copies continue a single series instead of being new ones.
    pub fn repeat_rows(&self, count: usize, is_extended: bool) -> SeriesIndex {
        let (mut prefixes, mut remaining) = (Vec::new(), count);
        for series in (0..self.series_count()).cycle() {
            if remaining == 0 {
                break;
            }
            prefixes.push((series, remaining));
            remaining -= self.get_rows(series).len().min(remaining);
        }
        let (_, mut index) = self.select_prefixes(&prefixes);
        if is_extended {
            (index.offsets, index.frame_starts) = (vec![0, count], vec![0]);
        }
        index
    }

    /// Marks the rows that are conditioned on as unobserved.
    pub fn hide_conditioned_rows(&mut self) {
        let positions = self.iter_series().flat_map(|rows| 0..rows.len()).enumerate();
        let flags: Vec<f64> = positions
            .map(|(row, position)| {
                f64::from(self.is_observed(row) && position >= self.depths.conditioned_count)
            })
            .collect();
        self.observed_flags = flags.contains(&0.0).then_some(flags);
    }

    /// The index of each row's series.
    pub fn list_codes(&self) -> Vec<u32> {
        let series = self.iter_series().zip(0..);
        series.flat_map(|(rows, code)| std::iter::repeat_n(code, rows.len())).collect()
    }

    /// The first rows of some series, given as each one's index and number of rows, and their index.
    pub fn select_prefixes(&self, prefixes: &[(usize, usize)]) -> (Vec<usize>, SeriesIndex) {
        let (mut rows, mut offsets) = (Vec::new(), vec![0]);
        for &(series, length) in prefixes {
            rows.extend(self.get_rows(series).take(length));
            offsets.push(rows.len());
        }
        let flags =
            self.observed_flags.as_ref().map(|all| rows.iter().map(|&row| all[row]).collect());
        let index = SeriesIndex {
            offsets,
            positions: self
                .positions
                .as_ref()
                .map(|all| rows.iter().map(|&row| all[row]).collect()),
            observed_flags: flags,
            frame_starts: prefixes.iter().map(|&(series, _)| self.frame_starts[series]).collect(),
            depths: self.depths.clone(),
        };
        (rows, index)
    }

    /// The index of `rows`, if they are whole series.
    pub fn select_rows(&self, rows: &[usize]) -> Option<SeriesIndex> {
        let (mut prefixes, mut next) = (Vec::new(), 0);
        while let Some(&first) = rows.get(next) {
            let series = self.find_series(first);
            prefixes.push((series, usize::MAX));
            next += self.get_rows(series).len();
        }
        let (selected, index) = self.select_prefixes(&prefixes);
        (selected == rows).then_some(index)
    }

    /// Evenly spaced series, or the start of one, with about `count` observed rows in all.
    pub fn choose_subsample(&self, count: usize) -> Vec<(usize, usize)> {
        let (row_count, total) = (self.offsets[self.series_count()], self.series_count());
        let chosen_count = (count * total).div_ceil(row_count).clamp(1, total);
        let choose = |stratum: usize| {
            let series = (2 * stratum + 1) * total / (2 * chosen_count);
            let mut observed = self.get_rows(series).filter(|&row| self.is_observed(row));
            let last = observed.nth(count.max(1) - 1);
            (series, last.map_or(usize::MAX, |row| row + 1 - self.offsets[series]))
        };
        (0..chosen_count).map(choose).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_index(offsets: &[usize]) -> SeriesIndex {
        let frame_starts = offsets[..offsets.len() - 1].to_vec();
        SeriesIndex {
            offsets: offsets.to_vec(),
            positions: None,
            observed_flags: None,
            frame_starts,
            depths: Arc::default(),
        }
    }

    #[test]
    fn only_whole_series_can_be_selected() {
        let index = create_index(&[0, 2, 5]);
        assert_eq!(index.select_rows(&[2, 3, 4]).unwrap().frame_starts, [2]);
        assert!(index.select_rows(&[2, 4]).is_none() && index.select_rows(&[1, 2]).is_none());
    }

    #[test]
    fn a_subsample_is_a_prefix_or_whole_series() {
        let long = create_index(&[0, 100]);
        assert_eq!(long.select_prefixes(&long.choose_subsample(3)).0, [0, 1, 2]);
        let short = create_index(&[0, 2, 4, 6, 8]);
        assert_eq!(short.select_prefixes(&short.choose_subsample(4)).0, [2, 3, 6, 7]);
    }
}
