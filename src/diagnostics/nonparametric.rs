//! Nonparametric estimates of the survival function from censored rows.

use super::empirical::EmpiricalDistribution;
use super::types::Curve;

/// A smaller step is invisible, and is merged with the next.
const MIN_STEP: f64 = 0.002;
/// Turnbull's iteration stops once no probability changes by more than this, far below `MIN_STEP`.
const TURNBULL_TOLERANCE: f64 = 1e-7;
const MAX_TURNBULL_ITERATIONS: usize = 2000;

/// The weight of the rows that have entered before `time`, and exit at it or later.
pub fn count_at_risk(
    exits: &EmpiricalDistribution,
    entries: Option<&EmpiricalDistribution>,
    time: f64,
) -> f64 {
    let before =
        |sample: &EmpiricalDistribution| sample.cdf(time.next_down()) * sample.total_weight;
    entries.map_or(exits.total_weight, before) - before(exits)
}

/// Kaplan and Meier's product-limit estimate, up to the last exit. `events` is `None` if every row
/// is censored.
pub fn compute_kaplan_meier(
    exits: &EmpiricalDistribution,
    events: Option<&EmpiricalDistribution>,
    entries: Option<&EmpiricalDistribution>,
) -> Curve {
    let hazards = events.into_iter().flat_map(EmpiricalDistribution::iter_weights);
    let steps = hazards.scan(1.0, |survival, (time, deaths)| {
        *survival *= 1.0 - deaths / count_at_risk(exits, entries, time).max(deaths);
        Some((time, *survival))
    });
    merge_small_steps(steps, exits.quantile(1.0))
}

/// A weighted row whose value is above `after` and at most `until`.
#[derive(Clone, Copy)]
pub struct CensoredRow {
    pub after: f64,
    pub until: f64,
    pub weight: f64,
}

/// Turnbull's self-consistent estimate (JRSS B 38, 1976), up to `last_time`. It is undefined inside
/// an innermost interval, so each step is placed at the interval's upper end.
pub fn compute_turnbull(rows: &[CensoredRow], last_time: f64) -> Curve {
    // At a tie an upper end sorts first, because lower ends are exclusive.
    let mut ends: Vec<(f64, bool)> =
        rows.iter().flat_map(|row| [(row.after, true), (row.until, false)]).collect();
    ends.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let times: Vec<f64> =
        ends.array_windows().filter(|[a, b]| a.1 && !b.1).map(|[_, upper]| upper.0).collect();
    let count_up_to = |end: f64| times.partition_point(|time| *time <= end);
    let ranges: Vec<_> =
        rows.iter().map(|row| count_up_to(row.after)..count_up_to(row.until)).collect();
    let total_weight: f64 = rows.iter().map(|row| row.weight).sum();

    let mut cdf: Vec<f64> = (0..=times.len()).map(|i| i as f64 / times.len() as f64).collect();
    for _ in 0..MAX_TURNBULL_ITERATIONS {
        // Each row multiplies a range of probabilities, so accumulate differences of the multiplier.
        let mut differences = vec![0.0; cdf.len()];
        for (row, range) in rows.iter().zip(&ranges).filter(|(_, range)| !range.is_empty()) {
            let multiplier = row.weight / (total_weight * (cdf[range.end] - cdf[range.start]));
            differences[range.start] += multiplier;
            differences[range.end] -= multiplier;
        }
        let (mut multiplier, mut previous, mut max_change) = (0.0, 0.0, 0.0f64);
        for index in 0..times.len() {
            multiplier += differences[index];
            let updated = cdf[index] + (cdf[index + 1] - previous) * multiplier;
            previous = std::mem::replace(&mut cdf[index + 1], updated);
            max_change = max_change.max((updated - previous).abs());
        }
        if max_change < TURNBULL_TOLERANCE {
            break;
        }
    }
    let steps = times.iter().zip(&cdf[1..]).map(|(time, below)| (*time, 1.0 - below));
    merge_small_steps(steps.filter(|step| step.0.is_finite()), last_time)
}

fn merge_small_steps(steps: impl Iterator<Item = (f64, f64)>, last_time: f64) -> Curve {
    let (mut curve, mut last_survival) = (Curve::new(), 1.0);
    for (time, survival) in steps {
        last_survival = survival;
        if curve.last().map_or(1.0, |step| step.1) - survival >= MIN_STEP {
            curve.push((time, survival));
        }
    }
    curve.push((last_time, last_survival));
    curve
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_estimate(intervals: &[(f64, f64)], expected: &[(f64, f64)]) {
        let rows =
            intervals.iter().map(|&(after, until)| CensoredRow { after, until, weight: 1.0 });
        let actual = compute_turnbull(&rows.collect::<Vec<_>>(), 9.0);
        assert_eq!(actual.len(), expected.len(), "{actual:?}");
        for (actual, expected) in actual.iter().zip(expected) {
            assert!(actual.0 == expected.0 && (actual.1 - expected.1).abs() < 1e-5, "{actual:?}");
        }
    }

    #[test]
    fn turnbull_equals_kaplan_meier_under_right_censoring() {
        let (exact, after) = (|t: f64| (t.next_down(), t), |t| (t, f64::INFINITY));
        let rows = [exact(1.0), exact(2.0), after(2.0), exact(3.0), after(5.0)];
        assert_estimate(&rows, &[(1.0, 0.8), (2.0, 0.6), (3.0, 0.3), (9.0, 0.3)]);
    }

    #[test]
    fn turnbull_equals_isotonic_regression_for_current_status_data() {
        let (before, after) = (|t| (f64::NEG_INFINITY, t), |t| (t, f64::INFINITY));
        let rows = [after(1.0), before(2.0), after(3.0), after(4.0), before(5.0)];
        assert_estimate(&rows, &[(2.0, 2.0 / 3.0), (5.0, 0.0), (9.0, 0.0)]);
    }
}
