//! Groups the rows of a table into series, and sorts each one.

use std::ops::Range;

use rayon::prelude::*;

use crate::data::Labels;

#[derive(Clone, Debug)]
pub struct SeriesOrder {
    /// The table's rows, one series after another; `None` if that is the table's own order.
    rows: Option<Vec<usize>>,
    /// The index in that order of each series' first row, and then the number of rows.
    offsets: Vec<usize>,
}

impl SeriesOrder {
    /// A series is a combination of `keys`, and a row with a missing key is in none. `times` must not
    /// be NaN in a series. `Err` has two rows of one series with equal times.
    pub fn new(
        row_count: usize,
        keys: &[&Labels],
        times: Option<&[f64]>,
    ) -> Result<SeriesOrder, [usize; 2]> {
        if let Some(offsets) = find_sorted_runs(row_count, keys, times) {
            return Ok(SeriesOrder { rows: None, offsets });
        }
        let list_codes = |row: usize| keys.iter().map(move |labels| labels.codes[row]);
        let is_labelled = |row: &usize| list_codes(*row).all(|code| code != Labels::MISSING);
        let get_time = |row: usize| times.map_or(row as f64, |times| times[row] + 0.0);
        let mut rows: Vec<usize> = (0..row_count).filter(is_labelled).collect();
        rows.par_sort_by(|&a, &b| {
            list_codes(a).cmp(list_codes(b)).then_with(|| get_time(a).total_cmp(&get_time(b)))
        });
        let mut offsets = vec![0];
        for series in rows.chunk_by(|&a, &b| list_codes(a).eq(list_codes(b))) {
            if let Some(pair) = series.array_windows().find(|[a, b]| get_time(*a) == get_time(*b)) {
                return Err(*pair);
            }
            offsets.push(offsets[offsets.len() - 1] + series.len());
        }
        Ok(SeriesOrder { rows: Some(rows), offsets })
    }

    /// The same series without their leading rows for which `is_skipped` holds.
    pub fn trim_leading_rows(&self, is_skipped: impl Fn(usize) -> bool) -> SeriesOrder {
        let (mut rows, mut offsets) = (Vec::new(), vec![0]);
        for series in self.iter_series() {
            rows.extend(series.map(|index| self.get_row(index)).skip_while(|&row| is_skipped(row)));
            offsets.push(rows.len());
        }
        offsets.dedup();
        SeriesOrder { rows: Some(rows), offsets }
    }

    pub fn is_table_order(&self) -> bool {
        self.rows.is_none()
    }

    pub fn get_offsets(&self) -> &[usize] {
        &self.offsets
    }

    /// The indices of each series, for [`Self::get_row`].
    pub fn iter_series(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.offsets.array_windows().map(|[start, end]| *start..*end)
    }

    #[inline]
    pub fn get_row(&self, index: usize) -> usize {
        self.rows.as_ref().map_or(index, |rows| rows[index])
    }
}

/// The offsets of the series, if each is one run of rows with increasing times.
fn find_sorted_runs(
    row_count: usize,
    keys: &[&Labels],
    times: Option<&[f64]>,
) -> Option<Vec<usize>> {
    let mut offsets = vec![0, row_count];
    for labels in keys {
        let runs = labels.codes.chunk_by(|a, b| a == b);
        offsets.extend(runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len()))));
    }
    offsets.sort();
    offsets.dedup();
    let list_codes = |row: usize| keys.iter().map(move |labels| labels.codes[row]);
    let mut first_rows = offsets[..offsets.len() - 1].to_vec();
    first_rows.sort_by(|&a, &b| list_codes(a).cmp(list_codes(b)));
    let is_increasing = |[start, end]: &[usize; 2]| {
        times.is_none_or(|times| {
            times[*start..*end].array_windows().fold(true, |all, [a, b]| all & (a < b))
        })
    };
    let is_sorted = first_rows.array_windows().all(|[a, b]| list_codes(*a).ne(list_codes(*b)))
        && first_rows.iter().flat_map(|&row| list_codes(row)).all(|code| code != Labels::MISSING)
        && offsets.array_windows().all(is_increasing);
    is_sorted.then_some(offsets)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_rows(codes: &[u32], times: &[f64]) -> Result<Vec<Vec<usize>>, [usize; 2]> {
        let labels = Labels { codes: codes.to_vec(), levels: Vec::new() };
        let order = SeriesOrder::new(codes.len(), &[&labels], Some(times))?;
        Ok(order
            .iter_series()
            .map(|series| series.map(|index| order.get_row(index)).collect())
            .collect())
    }

    #[test]
    fn runs_keep_their_order_and_interleaved_series_are_sorted() {
        assert_eq!(list_rows(&[1, 1, 0], &[1.0, 2.0, 1.0]), Ok(vec![vec![0, 1], vec![2]]));
        assert_eq!(list_rows(&[1, 0, 1], &[2.0, 5.0, 1.0]), Ok(vec![vec![1], vec![2, 0]]));
        assert_eq!(list_rows(&[0, Labels::MISSING, 0], &[1.0, 1.0, 2.0]), Ok(vec![vec![0, 2]]));
    }

    #[test]
    fn equal_times_are_an_error_only_within_a_series() {
        assert_eq!(list_rows(&[0, 1, 0], &[3.0, 3.0, 3.0]), Err([0, 2]));
    }
}
