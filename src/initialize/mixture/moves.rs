//! The moves between local maxima of a mixture, as in the split-and-merge EM algorithm (Ueda,
//! Nakano, Ghahramani and Hinton, 2000).
//!
//! A move merges one component into the others, and gives it either a half of another component or
//! rows that the fit explains badly. Two components can also exchange their rows.

use super::m_step::{Responsibilities, compute_component_sizes, compute_responsibilities};
use super::structure::Mixture;
use super::window_scan::Histogram;
use crate::design::dataset::Dataset;

/// Only this many components are moved: those whose removal loses least.
const MAX_MOVED_COMPONENTS: usize = 3;
/// The fractions of the rows, from the lowest density up, that are tried as a component.
const OUTLIER_FRACTIONS: [f64; 2] = [0.005, 0.05];
const MIN_OUTLIER_WEIGHT: f64 = 5.0;

pub struct Move {
    pub responsibilities: Responsibilities,
    /// The component whose parameters are no longer a useful start, if there is one.
    pub relocated: Option<usize>,
}

pub fn list_moves(
    mixture: &Mixture,
    data: &Dataset,
    point: &[f64],
    is_discrete: bool,
) -> Vec<Move> {
    let log_terms = mixture.evaluate_log_terms(data, point);
    let (current, log_densities) = compute_responsibilities(&log_terms, None);
    let (sizes, count) = (compute_component_sizes(data, &current), log_terms.len());
    let mut removals: Vec<_> = (0..count)
        .filter(|&j| !mixture.components[j].parameters.is_empty())
        .map(|j| {
            let (merged, remaining) = compute_responsibilities(&log_terms, Some(j));
            let value: f64 =
                remaining.iter().enumerate().map(|(row, log)| log * data.get_weight(row)).sum();
            // The other weights grow to make up for the removed one.
            let value = value - data.total_weight * (-sizes[j] / data.total_weight).ln_1p();
            (if value.is_nan() { f64::NEG_INFINITY } else { value }, j, merged)
        })
        .collect();
    removals.sort_by(|a, b| b.0.total_cmp(&a.0));
    let scores: Vec<_> =
        mixture.components.iter().map(|c| c.evaluate_scores(data, point)).collect();
    let row_sets = list_unexplained_rows(mixture, data, &log_densities, is_discrete);
    let mut moves = Vec::new();
    for (_, j, merged) in removals.into_iter().take(MAX_MOVED_COMPONENTS) {
        let mut add_move = |donors: std::ops::Range<usize>, rows: &[usize]| {
            let mut responsibilities = merged.clone();
            for (k, &row) in
                donors.filter(|&k| k != j).flat_map(|k| rows.iter().map(move |row| (k, row)))
            {
                responsibilities[j][row] += std::mem::take(&mut responsibilities[k][row]);
            }
            moves.push(Move { responsibilities, relocated: Some(j) });
        };
        // The sign of a location's score splits a component into left and right, and that of a
        // scale's into centre and tails.
        for k in (0..count).filter(|&k| k != j) {
            for score in &scores[k] {
                add_move(k..k + 1, &split_by_score(data, &merged[k], score));
            }
        }
        row_sets.iter().for_each(|rows| add_move(0..count, rows));
    }
    for (j, k) in (0..count).flat_map(|j| (0..j).map(move |k| (j, k))) {
        let mut responsibilities = current.clone();
        responsibilities.swap(j, k);
        moves.push(Move { responsibilities, relocated: None });
    }
    moves
}

/// The rows whose `score` is above its mean in a component with these `responsibilities`.
fn split_by_score(data: &Dataset, responsibilities: &[f64], score: &[f64]) -> Vec<usize> {
    let rows = (0..score.len()).filter(|&row| score[row].is_finite());
    let get_weight = |row: usize| responsibilities[row] * data.get_weight(row);
    let total: f64 = rows.clone().map(|row| get_weight(row) * score[row]).sum();
    let mean = total / rows.clone().map(get_weight).sum::<f64>();
    rows.filter(|&row| score[row] > mean).collect()
}

/// Sets of rows that could be a missing component: windows with an excess, and outliers.
fn list_unexplained_rows(
    mixture: &Mixture,
    data: &Dataset,
    log_densities: &[f64],
    is_discrete: bool,
) -> Vec<Vec<usize>> {
    let mut row_sets: Vec<Vec<usize>> = Vec::new();
    if let (Some(column), Some(weights)) = (mixture.univariate_column, &data.weights) {
        let histogram =
            Histogram { values: data.get_column(column), weights, log_densities, is_discrete };
        row_sets.extend(histogram.find_excess_windows(1.0).into_iter().map(Vec::from_iter));
    }
    let mut ranked: Vec<usize> = (0..data.row_count).collect();
    ranked.sort_by(|&a, &b| log_densities[a].total_cmp(&log_densities[b]));
    for fraction in OUTLIER_FRACTIONS {
        let mut remaining = (fraction * data.total_weight).max(MIN_OUTLIER_WEIGHT);
        let outliers = ranked.iter().copied().take_while(|&row| {
            let is_needed = remaining > 0.0;
            remaining -= data.get_weight(row);
            is_needed
        });
        row_sets.push(outliers.collect());
    }
    row_sets.dedup();
    row_sets
}
