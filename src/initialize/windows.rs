//! The scan statistic: the windows of consecutive cells, of any length, whose score is greatest.

use std::ops::Range;

/// Each length is tried at this many offsets within its own length.
const OFFSETS_PER_LENGTH: usize = 4;
const WINDOW_COUNT: usize = 3;
/// Among `n` cells, noise alone gives an increase of about `ln(n)`. A window is significant if it
/// exceeds that by this much.
const SIGNIFICANCE_MARGIN: f64 = 2.0;
/// The fewest distinct values of a continuous variable in a window. A component on fewer is a
/// spike that fits noise.
pub const MIN_DENSITY_WINDOW_LENGTH: usize = 5;

#[derive(Debug, PartialEq)]
pub struct Window {
    pub cells: Range<usize>,
    /// The log-likelihood increase from a constant added within the window.
    pub increase: f64,
}

pub struct WindowScan {
    pub min_length: usize,
    pub min_increase: f64,
    /// Each score is an observed less an expected count, and its information the expected count.
    pub is_count: bool,
}

impl WindowScan {
    /// The best disjoint windows with a positive score, in descending order. Each cell is a score
    /// and its information.
    pub fn find_windows(&self, cells: impl Iterator<Item = (f64, f64)>) -> Vec<Window> {
        let mut prefix_sums = vec![(0.0, 0.0)];
        for cell in cells {
            let (score, information) = prefix_sums[prefix_sums.len() - 1];
            prefix_sums.push((score + cell.0, information + cell.1));
        }
        let cell_count = prefix_sums.len() - 1;
        let lengths = std::iter::successors(Some(self.min_length), |length| {
            Some(length + (length / 2).max(1))
        });
        let mut windows: Vec<Window> = Vec::new();
        while windows.len() < WINDOW_COUNT {
            let mut best = Window { cells: 0..0, increase: self.min_increase };
            for length in lengths.clone().take_while(|length| 2 * length <= cell_count) {
                for start in (0..=cell_count - length).step_by((length / OFFSETS_PER_LENGTH).max(1))
                {
                    let (end, before) = (start + length, prefix_sums[start]);
                    let (score, information) =
                        (prefix_sums[end].0 - before.0, prefix_sums[end].1 - before.1);
                    // The normal approximation bounds the Poisson deviance from above.
                    let mut increase = 0.5 * score * score / information.max(0.0);
                    if score <= 0.0 || increase <= best.increase {
                        continue;
                    } else if self.is_count {
                        let expected = information.max(f64::MIN_POSITIVE.sqrt());
                        increase = (score + expected) * (score / expected).ln_1p() - score;
                    }
                    let is_disjoint =
                        |other: &Window| end <= other.cells.start || other.cells.end <= start;
                    if increase > best.increase
                        && increase.is_finite()
                        && windows.iter().all(is_disjoint)
                    {
                        best = Window { cells: start..end, increase };
                    }
                }
            }
            if best.cells.is_empty() {
                break;
            }
            windows.push(best);
        }
        windows
    }
}

pub fn compute_significance_threshold(cell_count: usize) -> f64 {
    (cell_count as f64).ln() + SIGNIFICANCE_MARGIN
}

/// The width of the cell at `index`, which extends halfway to the neighbouring values.
pub fn compute_cell_width(
    index: usize,
    cell_count: usize,
    get_value: impl Fn(usize) -> f64,
) -> f64 {
    let (before, after) = (index.saturating_sub(1), (index + 1).min(cell_count - 1));
    (get_value(after) - get_value(before)).abs() / (after - before) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_cover_bumps_of_different_lengths() {
        let get_score =
            |i| if (40..44).contains(&i) { 3.0 } else { f64::from((99..108).contains(&i)) };
        let scan = WindowScan { min_length: 3, min_increase: 3.0, is_count: false };
        let windows = scan.find_windows((0..200).map(|i| (get_score(i), 1.0)));
        assert_eq!((windows.len(), &windows[0]), (2, &Window { cells: 40..44, increase: 18.0 }));
        assert!(
            windows[1].cells.start.abs_diff(99) <= 1 && windows[1].cells.len() == 9,
            "{windows:?}"
        );
    }
}
