//! Compresses a large dataset to a weighted sample that keeps every row that the fit explains
//! badly, since a random subsample would miss a small distant component.

use std::borrow::Cow;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::structure::Mixture;
use super::window_scan::Histogram;
use crate::design::dataset::Dataset;

/// The number of strata of the ordinary rows.
const STRATUM_COUNT: usize = 600;
/// Near an end of the data or of a window, a stratum spans this fraction of its distance from it.
const REFINEMENT_RATIO: usize = 8;
/// Only this many rows are sorted: a random row from each block, and all of the extreme ones.
const MAX_SORTED_ROWS: usize = 1 << 16;
/// A row is extreme if at most this many of the sampled rows are beyond it.
const EXTREME_RANK: usize = 32;
/// The error of the sample's log-likelihood ratios, as a multiple of its largest weight, if the
/// strata are intervals of the only variable. It is about 1 if they are intervals of the density.
const UNIVARIATE_ERROR: f64 = 0.01;

pub struct CompressedSample<'a> {
    /// For a univariate mixture, the values are distinct and in increasing order.
    pub data: Dataset<'a>,
    /// The approximate error of a difference of log-likelihoods; 0 if nothing was left out.
    pub error: f64,
}

#[derive(Clone, Copy)]
struct Entry {
    key: f64,
    row: usize,
    weight: f64,
}

/// Stratifies the rows by the variable, or with covariates by the log-density at `point`.
pub fn compress<'a>(
    mixture: &Mixture,
    data: &'a Dataset,
    point: &[f64],
    is_discrete: bool,
) -> CompressedSample<'a> {
    let evaluate_densities =
        |data: &Dataset| data.evaluate_rows(&mixture.log_density_program, point).swap_remove(0);
    let keys = match mixture.univariate_column {
        Some(column) => Cow::Borrowed(data.get_column(column)),
        None => Cow::Owned(evaluate_densities(data)),
    };
    let block_size = data.row_count.div_ceil(MAX_SORTED_ROWS);
    let mut entries = select_entries(data, &keys, block_size);
    if mixture.univariate_column.is_some() {
        entries.dedup_by(|later, first| {
            (later.key == first.key).then(|| first.weight += later.weight).is_some()
        });
    }
    let select = |entries: &[Entry]| {
        let (rows, weights): (Vec<_>, Vec<_>) =
            entries.iter().map(|entry| (entry.row, entry.weight)).unzip();
        data.select_rows(Some(&rows)).with_weights(Some(Cow::Owned(weights)))
    };
    let sorted = select(&entries);
    if entries.len() <= 2 * STRATUM_COUNT {
        return CompressedSample { data: sorted, error: (block_size - 1) as f64 };
    }
    let mut cuts = vec![0, entries.len()];
    if let (Some(column), Some(weights)) = (mixture.univariate_column, &sorted.weights) {
        let (values, log_densities) = (sorted.get_column(column), &evaluate_densities(&sorted));
        let windows = Histogram { values, weights, log_densities, is_discrete }
            .find_excess_windows(block_size as f64);
        cuts.extend(windows.into_iter().flat_map(|window| [window.start, window.end]));
    }
    let relative_error = if mixture.univariate_column.is_some() { UNIVARIATE_ERROR } else { 1.0 };
    let error = relative_error * data.total_weight / STRATUM_COUNT as f64;
    CompressedSample { data: select(&stratify(&entries, &cuts)), error }
}

/// In increasing order of key: the extreme rows, and one other row from each block.
fn select_entries(data: &Dataset, keys: &[f64], block_size: usize) -> Vec<Entry> {
    let create_entry = |row: usize, factor: usize| Entry {
        key: keys[row],
        row,
        weight: factor as f64 * data.get_weight(row),
    };
    let sort = |entries: &mut [Entry]| entries.sort_unstable_by(|a, b| a.key.total_cmp(&b.key));
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let blocks = (0..keys.len())
        .step_by(block_size)
        .map(|first| first..(first + block_size).min(keys.len()));
    let mut entries: Vec<_> =
        blocks.map(|block| create_entry(random.random_range(block.clone()), block.len())).collect();
    sort(&mut entries);
    if block_size > 1 {
        let ordinary = entries[EXTREME_RANK].key..=entries[entries.len() - 1 - EXTREME_RANK].key;
        let extreme_rows = (0..keys.len()).filter(|&row| !ordinary.contains(&keys[row]));
        let mut extremes: Vec<_> = extreme_rows.map(|row| create_entry(row, 1)).collect();
        sort(&mut extremes);
        let (below, above) =
            extremes.split_at(extremes.partition_point(|entry| entry.key < *ordinary.start()));
        entries.retain(|entry| ordinary.contains(&entry.key));
        entries = [below, &entries, above].concat();
    }
    entries
}

/// Replaces each run of entries by its middle one. The runs shrink to one entry at each of `cuts`.
fn stratify(entries: &[Entry], cuts: &[usize]) -> Vec<Entry> {
    let (max_length, mut first, mut strata) =
        (entries.len().div_ceil(STRATUM_COUNT), 0, Vec::new());
    while first < entries.len() {
        let distance = cuts.iter().map(|cut| cut.abs_diff(first)).min().unwrap_or(0);
        let stratum = &entries[first..first + (distance / REFINEMENT_RATIO).clamp(1, max_length)];
        // An even run has two middle entries, which take turns so that the sample is not biased.
        let middle = stratum[(stratum.len() - strata.len() % 2) / 2];
        strata.push(Entry { weight: stratum.iter().map(|entry| entry.weight).sum(), ..middle });
        first += stratum.len();
    }
    strata
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strata_keep_the_total_weight_and_every_entry_near_a_cut() {
        let entries: Vec<_> =
            (0..60_000).map(|row| Entry { key: row as f64, row, weight: 1.0 }).collect();
        let strata = stratify(&entries, &[0, 31_234, 60_000]);
        assert!(strata.len() < 2 * STRATUM_COUNT);
        assert_eq!(strata.iter().map(|entry| entry.weight).sum::<f64>(), 60_000.0);
        for row in [0, 7, 31_230, 31_240, 59_999] {
            assert!(strata.iter().any(|entry| entry.row == row && entry.weight == 1.0), "{row}");
        }
    }
}
