//! Compares the results of different starts.

use crate::optimize::diagnose::divergence::detect_divergence;
use crate::optimize::local::trust_region::LocalResult;
use crate::optimize::problem::Problem;
use crate::optimize::roundoff::Tolerance;

const MAX_CANDIDATES: usize = 4;
/// On a subsample, a result this far below the best cannot be the best on all the rows. The gap
/// is `GAP_PER_OBSERVATION` times the sample size, clamped to this range.
const CANDIDATE_GAP_RANGE: (f64, f64) = (8.0, 20.0);
const GAP_PER_OBSERVATION: f64 = 0.002;
/// Results whose values differ by less than this are one candidate.
const DUPLICATE_GAP: f64 = 1e-4;

/// The distinct best results that could be the best on more rows, in descending order.
pub fn select_candidates(problem: &Problem, results: &[LocalResult]) -> Vec<LocalResult> {
    let mut valid: Vec<_> =
        results.iter().filter(|x| detect_divergence(problem, x).is_none()).collect();
    // Rounded, so that the earliest of equal results stays first.
    let key = |result: &LocalResult| (result.iterate.value * (10.0 / DUPLICATE_GAP)).round();
    valid.sort_by(|a, b| key(b).total_cmp(&key(a)));
    valid.dedup_by(|later, first| first.iterate.value - later.iterate.value < DUPLICATE_GAP);
    let (min_gap, max_gap) = CANDIDATE_GAP_RANGE;
    let gap = (GAP_PER_OBSERVATION * problem.objective.sample_size()).clamp(min_gap, max_gap);
    let close = valid.iter().filter(|result| valid[0].iterate.value - result.iterate.value < gap);
    close.take(MAX_CANDIDATES).map(|&result| result.clone()).collect()
}

/// The number of valid stationary results whose value is the best of any that does not diverge.
pub fn count_agreeing_results(problem: &Problem, results: &[LocalResult]) -> usize {
    let valid: Vec<_> =
        results.iter().filter(|x| detect_divergence(problem, x).is_none()).collect();
    let best = valid.iter().map(|result| result.iterate.value).fold(f64::NEG_INFINITY, f64::max);
    valid.into_iter().filter(|result| result.is_stationary() && !is_below(result, best)).count()
}

/// The number of starts that led to `value`. `start_counts[i]` of them led to `values[i]`.
pub fn count_starts_at(values: &[f64], start_counts: &[usize], value: f64, roundoff: f64) -> usize {
    let gap = DUPLICATE_GAP + Tolerance::MAXIMUM.get_threshold(roundoff);
    let matching =
        values.iter().zip(start_counts).filter(|(other, _)| (*other - value).abs() < gap);
    matching.map(|(_, count)| count).sum()
}

/// Whether some of `results` is a regular maximum below `best`, so that one start is not enough.
pub fn has_lower_maximum(problem: &Problem, results: &[LocalResult], best: &LocalResult) -> bool {
    results.iter().any(|result| {
        is_below(result, best.iterate.value)
            && result.is_regular()
            && detect_divergence(problem, result).is_none()
    })
}

pub fn is_below(result: &LocalResult, value: f64) -> bool {
    Tolerance::MAXIMUM.is_significant(value - result.iterate.value, result.roundoff_error)
}
