//! Lags and summaries of the data, as columns in the table's order.

use std::ops::Range;

use super::order::SeriesOrder;
use crate::kernel::reduce_chunks;

/// The lag of `argument`, which is read from the position `start` of each series. Before that the
/// value is `default` on the same row, or missing.
pub fn compute_lag(
    order: &SeriesOrder,
    mut argument: Vec<f64>,
    (start, lag): (usize, usize),
    default: impl Fn(usize) -> f64,
) -> Vec<f64> {
    for series in order.iter_series() {
        let first_lagged = series.end.min(series.start + start + lag);
        if order.is_table_order() && first_lagged < series.end {
            argument.copy_within(first_lagged - lag..series.end - lag, first_lagged);
        } else {
            for index in (first_lagged..series.end).rev() {
                argument[order.get_row(index)] = argument[order.get_row(index - lag)];
            }
        }
        for row in (series.start..first_lagged).map(|index| order.get_row(index)) {
            argument[row] = default(row);
        }
    }
    argument
}

/// The mean or the variance of each series' values that are not missing.
pub fn compute_summaries(order: &SeriesOrder, values: &[f64], is_variance: bool) -> Vec<f64> {
    let summarize = |series: Range<usize>| {
        let gathered: Vec<f64>;
        let values = match order.is_table_order() {
            true => &values[series],
            false => {
                gathered = series.map(|index| values[order.get_row(index)]).collect();
                &gathered
            }
        };
        let mean = compute_mean(values, |value| value);
        if is_variance {
            compute_mean(values, |value| (value - mean) * (value - mean))
        } else {
            mean
        }
    };
    order.iter_series().map(summarize).collect()
}

fn compute_mean(values: &[f64], transform: impl Fn(f64) -> f64 + Sync) -> f64 {
    /// Independent partial sums let the compiler vectorize the loop.
    const LANES: usize = 8;
    let mut totals = [0.0; 2];
    reduce_chunks(values.len(), 1.0, &mut totals, |rows, totals| {
        let (mut sums, mut counts) = ([0.0; LANES], [0.0; LANES]);
        let mut add = |chunk: &[f64]| {
            for ((sum, count), &value) in sums.iter_mut().zip(&mut counts).zip(chunk) {
                *sum += if value.is_nan() { 0.0 } else { transform(value) };
                *count += if value.is_nan() { 0.0 } else { 1.0 };
            }
        };
        let (chunks, rest) = values[rows].as_chunks::<LANES>();
        chunks.iter().for_each(|chunk| add(chunk));
        add(rest);
        totals.copy_from_slice(&[sums.iter().sum(), counts.iter().sum()]);
    });
    totals[0] / totals[1]
}

/// A column of `row_count` rows with one of `values` for each series.
pub fn spread_over_series(order: &SeriesOrder, values: &[f64], row_count: usize) -> Vec<f64> {
    let mut column = vec![values.first().copied().unwrap_or(f64::NAN); row_count];
    for (series, &value) in order.iter_series().zip(values).skip(1) {
        series.for_each(|index| column[order.get_row(index)] = value);
    }
    column
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Labels;

    #[test]
    fn lags_and_summaries_stay_within_each_series() {
        let values = [1.0, 10.0, 2.0, 30.0, 6.0, f64::NAN];
        let labels = Labels { codes: vec![0, 1, 0, 1, 0, 1], levels: Vec::new() };
        let order = SeriesOrder::new(6, &[&labels], None).unwrap();
        let lagged = compute_lag(&order, values.to_vec(), (0, 2), |row| -(row as f64));
        assert_eq!(lagged, [0.0, -1.0, -2.0, -3.0, 1.0, 10.0]);
        assert_eq!(compute_summaries(&order, &values, false), [3.0, 20.0]);
        assert_eq!(compute_summaries(&order, &values, true), [14.0 / 3.0, 100.0]);
    }
}
