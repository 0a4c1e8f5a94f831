//! Detects trailing rows that hold the total, mean or standard deviation of the rows above.
//!
//! A value can equal such a statistic by coincidence, most often in a short column of small counts.
//! So each match gets a rough probability of arising by chance, and only improbable ones count.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use crate::data::table::{DataError, Summary, Table};

/// The number of trailing rows that may be summaries or notes.
const MAX_FOOTER_ROWS: usize = 8;
/// The number of trailing rows whose labels are examined: a footer, and as many rows above it.
pub const LABELLED_ROWS: usize = 2 * MAX_FOOTER_ROWS;
/// Above this many rows, one more mean changes no estimate, so only an extreme, labelled or
/// detached row justifies a pass over the column.
const MAX_UNCONDITIONAL_ROWS: usize = 10_000;
/// The largest probability of a coincidence at which a total is reported. Means and standard
/// deviations lie among the data, so a coincidence is more plausible and the limit is lower.
const MAX_CHANCE_OF_TOTAL: f64 = 1e-3;
const MAX_CHANCE_OF_MEAN_AND_SD: f64 = 1e-4;
const MAX_CHANCE_OF_OTHER: f64 = 1e-5;
/// The probability that the last observations are preceded by the only empty line near them.
const CHANCE_OF_GAP: f64 = 1e-2;
/// Covers the roundoff of a sum, and the 15 digits that a spreadsheet writes.
const RELATIVE_ROUNDOFF: f64 = 1e-12;
/// The number of values from which a column's resolution is estimated.
const RESOLUTION_SAMPLE: usize = 64;
/// √(2π): the reciprocal of a normal density's peak, in standard deviations.
const PEAK_WIDTH: f64 = 2.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Statistic {
    Total,
    Mean,
    StandardDeviation,
}

/// A value that equals a statistic of the rows above.
#[derive(Clone, Copy)]
struct StatisticMatch {
    row: usize,
    column_index: usize,
    statistic: Statistic,
    chance: f64,
    is_outside_range: bool,
}

/// Fails if the table ends in summary rows. `labelled_lines` are the source lines, among the last
/// [`LABELLED_ROWS`] rows, that satisfy [`has_summary_label`].
pub fn check_summary_rows(table: &Table, labelled_lines: &[u64]) -> Result<(), DataError> {
    let row_count = table.rows();
    let get_line = |row: usize| table.place(row).number();
    let is_labelled = |row: usize| labelled_lines.contains(&get_line(row));
    let follows_gap = |row: usize| get_line(row) > get_line(row - 1) + 1;
    let starts = row_count.saturating_sub(MAX_FOOTER_ROWS).max(2).min(row_count)..row_count;
    let has_evidence = starts.clone().any(|row| is_labelled(row) || follows_gap(row));
    let is_suspect = |&(_, values, summary): &(usize, &[f64], Summary)| {
        let is_new_extreme = |value: &f64| {
            [summary.min, summary.max].contains(value)
                && !values[..MAX_UNCONDITIONAL_ROWS - MAX_FOOTER_ROWS].contains(value)
        };
        row_count <= MAX_UNCONDITIONAL_ROWS
            || has_evidence
            || values[starts.clone()].iter().any(is_new_extreme)
    };
    let columns = table.iter_number_columns().filter(is_suspect);
    let mut columns: Vec<_> =
        columns.map(|(index, values, _)| (index, values, BodyStatistics::default())).collect();
    let mut result = Ok(());
    for start in starts {
        // A label or a gap is evidence only if the rows above have none.
        let mut rows_above = row_count.saturating_sub(LABELLED_ROWS).max(1)..start;
        let has_labels = !rows_above.clone().any(is_labelled);
        let is_detached = follows_gap(start) && !rows_above.any(follows_gap);
        let (mut matches, mut value_count) = (Vec::new(), 0);
        for (column_index, values, body) in &mut columns {
            body.extend_to(&values[..start]);
            for row in (start..row_count).filter(|&row| !values[row].is_nan()) {
                value_count += 1;
                matches.extend(body.match_value(
                    values[row],
                    has_labels && is_labelled(row),
                    row,
                    *column_index,
                ));
            }
        }
        let is_conclusive = |m: &&StatisticMatch| {
            has_labels && is_labelled(m.row) || m.is_outside_range && m.chance < MAX_CHANCE_OF_OTHER
        };
        let prior = if is_detached { CHANCE_OF_GAP } else { 1.0 };
        let all_match = matches.len() == value_count && is_improbable(&matches, prior);
        // A later start overwrites this, since the shortest footer that explains the values is
        // meant.
        if let Some(first) =
            matches.iter().find(is_conclusive).or(matches.first().filter(|_| all_match))
        {
            result = Err(DataError::SummaryRow {
                place: table.place(first.row),
                column: table.header().names()[first.column_index].clone(),
                statistic: match first.statistic {
                    Statistic::Total => "total",
                    Statistic::Mean => "mean",
                    Statistic::StandardDeviation => "standard deviation",
                },
                footer_rows: row_count - start,
            });
        }
    }
    result
}

/// Whether each row holds one statistic, a different one, and a coincidence is improbable.
fn is_improbable(matches: &[StatisticMatch], prior: f64) -> bool {
    let pairs: BTreeSet<_> = matches.iter().map(|m| (m.row, m.statistic)).collect();
    let (rows, statistics): (BTreeSet<_>, BTreeSet<_>) = pairs.iter().copied().unzip();
    let compute_chance = |is_included: fn(&&StatisticMatch) -> bool| {
        prior * matches.iter().filter(is_included).map(|m| m.chance).product::<f64>()
    };
    let has_mean_and_sd =
        [Statistic::Mean, Statistic::StandardDeviation].iter().all(|s| statistics.contains(s));
    let max_chance = if has_mean_and_sd { MAX_CHANCE_OF_MEAN_AND_SD } else { MAX_CHANCE_OF_OTHER };
    rows.len() == pairs.len()
        && statistics.len() == pairs.len()
        && (compute_chance(|m| m.is_outside_range) < MAX_CHANCE_OF_TOTAL
            || compute_chance(|_| true) < max_chance)
}

/// Whether `text` contains a word that names a summary statistic.
pub fn has_summary_label(text: &[u8]) -> bool {
    const WORDS: &str = "total totals sum summe gesamt somme suma totale totaal mean average avg \
        mittelwert moyenne sd std stdev stddev deviation";
    let is_label =
        |word: &[u8]| WORDS.split(' ').any(|label| word.eq_ignore_ascii_case(label.as_bytes()));
    text.split(|byte| !byte.is_ascii_alphabetic()).any(is_label)
}

/// Statistics of the rows above a candidate footer.
#[derive(Default)]
struct BodyStatistics<'a> {
    values: &'a [f64],
    count: f64,
    nonzero_count: f64,
    max_magnitude: f64,
    /// The first value. The sums are of differences from it, which limits cancellation.
    origin: Option<f64>,
    shifted_sum: f64,
    shifted_squares: f64,
}

impl<'a> BodyStatistics<'a> {
    /// Updates the statistics to `values`, which start with the present ones.
    fn extend_to(&mut self, values: &'a [f64]) {
        for &value in values[self.values.len()..].iter().filter(|value| !value.is_nan()) {
            let shifted = value - *self.origin.get_or_insert(value);
            self.count += 1.0;
            self.nonzero_count += f64::from(value != 0.0);
            self.max_magnitude = self.max_magnitude.max(value.abs());
            self.shifted_sum += shifted;
            self.shifted_squares += shifted * shifted;
        }
        self.values = values;
    }

    /// Returns the least probable match of `value` with a statistic, if there is one.
    fn match_value(
        &self,
        value: f64,
        is_labelled: bool,
        row: usize,
        column_index: usize,
    ) -> Option<StatisticMatch> {
        let sum = self.shifted_sum + self.count * self.origin?;
        let sum_of_squares =
            (self.shifted_squares - self.shifted_sum.powi(2) / self.count).max(0.0);
        if !(value + self.shifted_squares).is_finite() || value == 0.0 || self.nonzero_count < 2.0 {
            return None;
        }
        let standard_deviation = (sum_of_squares / (self.count - 1.0)).sqrt();
        let statistics = [
            (Statistic::Total, sum),
            (Statistic::Mean, sum / self.count),
            (Statistic::StandardDeviation, standard_deviation),
            (Statistic::StandardDeviation, (sum_of_squares / self.count).sqrt()),
        ];
        let sample = self.values.iter().rev().take(RESOLUTION_SAMPLE).copied().chain([value]);
        let resolution =
            LazyCell::new(|| estimate_resolution(sample.filter(|value| value.is_finite())));
        let (value_digit, _) = estimate_resolution([value]);
        let is_outside_range = value.abs() > self.max_magnitude;
        let matches = statistics.into_iter().filter_map(|(statistic, expected)| {
            let (error, roundoff) = ((value - expected).abs(), RELATIVE_ROUNDOFF * expected.abs());
            let slack = if statistic == Statistic::Total { self.count.sqrt() } else { 0.0 };
            if error > (1.0 + slack) * value_digit / 2.0 + roundoff {
                return None;
            }
            let (last_digit, resolution) = *resolution;
            let is_integer = last_digit >= 1.0;
            // A labelled summary may have fewer digits than the data, and a total is often of
            // values that were rounded only for display.
            let displayed_digit = if is_labelled { value_digit } else { last_digit };
            let accumulated = if is_labelled || !is_integer { slack * last_digit } else { 0.0 };
            if error > (displayed_digit + accumulated) / 2.0 + roundoff {
                return None;
            }
            let is_exact_mean = statistic == Statistic::Mean && error <= roundoff && !is_integer;
            let window =
                (resolution / if is_exact_mean { self.count } else { 1.0 }).max(2.0 * error);
            let chance = if is_outside_range {
                // The value must exceed the others by this much, and then fall in the window.
                let exceedance = (self.max_magnitude / value).powi(2) / self.nonzero_count;
                window / value.abs() * exceedance.max(window / value.abs())
            } else {
                let ties = self.values.iter().filter(|&&other| other == value).count() as f64;
                (window / (PEAK_WIDTH * standard_deviation)).max(ties / self.count).min(1.0)
            };
            Some(StatisticMatch { row, column_index, statistic, chance, is_outside_range })
        });
        matches.min_by(|a, b| a.chance.total_cmp(&b.chance))
    }
}

/// Returns the unit of the last decimal digit that `values` use (1 for integers), and the largest
/// step of which all are multiples.
fn estimate_resolution(values: impl IntoIterator<Item = f64, IntoIter: Clone>) -> (f64, f64) {
    let values = values.into_iter();
    let largest = values.clone().fold(0.0, |largest, value| value.abs().max(largest));
    let is_integer =
        |scaled: f64| (scaled - scaled.round()).abs() <= 4.0 * f64::EPSILON * scaled.abs();
    let scales = std::iter::successors(Some(1.0), |scale| Some(scale * 10.0));
    let Some(scale) = scales
        .take_while(|scale| largest * scale * RELATIVE_ROUNDOFF < 1.0)
        .find(|scale| values.clone().all(|value| is_integer(value * scale)))
    else {
        return (largest * RELATIVE_ROUNDOFF, largest * RELATIVE_ROUNDOFF);
    };
    let divisor =
        values.map(|value| (value * scale).abs().round() as u64).fold(0, |mut a, mut b| {
            while b != 0 {
                (a, b) = (b, a % b);
            }
            a
        });
    (1.0 / scale, divisor as f64 / scale)
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn find_footer(values: &[f64], labelled_lines: &[u64]) -> Option<(&'static str, usize)> {
        match check_summary_rows(&values.into(), labelled_lines) {
            Err(DataError::SummaryRow { statistic, footer_rows, .. }) => {
                Some((statistic, footer_rows))
            }
            _ => None,
        }
    }

    #[test]
    fn finds_summaries_by_value() {
        let with_footer = |footer: &[f64]| [&[1.52, 2.5, 4.23, 3.75][..], footer].concat();
        assert_eq!(find_footer(&with_footer(&[12.0]), &[]), Some(("total", 1)));
        assert_eq!(find_footer(&with_footer(&[12.0, f64::NAN]), &[]), Some(("total", 2)));
        assert_eq!(find_footer(&with_footer(&[3.0, 1.23]), &[]), Some(("mean", 2)));
        assert_eq!(find_footer(&[1.5, 2.5, 4.3, 8.3 / 3.0], &[]), Some(("mean", 1)));
        assert_eq!(find_footer(&[12.0, 15.0, 9.0, 14.0, 11.0, 61.0], &[]), Some(("total", 1)));
        assert_eq!(find_footer(&with_footer(&[3.0]), &[]), None);
    }

    #[test]
    fn a_label_confirms_a_weak_match() {
        assert_eq!(find_footer(&[1.0, 2.0, 3.0], &[]), None);
        assert_eq!(find_footer(&[1.0, 2.0, 3.0], &[3]), Some(("total", 1)));
        assert_eq!(find_footer(&[1.0, 2.0, 3.0], &[2, 3]), None);
        assert_eq!(find_footer(&[1.0, 2.0, 7.0], &[3]), None);
    }

    #[test]
    fn random_samples_are_almost_never_rejected() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut rejections = 0;
        for trial in 0..5_000 {
            let (len, mean, step) =
                (3 + trial % 13, [1.0, 3.0, 30.0, 300.0][trial % 4], [1.0, 0.1, 0.01][trial % 3]);
            let draw = |_| (-rng.random::<f64>().ln() * mean).round() * step;
            let rejected = find_footer(&(0..len).map(draw).collect::<Vec<_>>(), &[]).is_some();
            assert!(!rejected || mean > 3.0, "small counts, trial {trial}");
            rejections += usize::from(rejected);
        }
        assert!(rejections <= 3, "{rejections}");
    }
}
