//! A nonparametric estimate of the survival function, against the model's.

use super::empirical::{EmpiricalDistribution, build_grid};
use super::nonparametric::{CensoredRow, compute_kaplan_meier, compute_turnbull, count_at_risk};
use super::types::{Curve, Survival};
use super::univariate::UnivariateFit;
use crate::design::dataset::Dataset;
use crate::expr::Expr;

const CURVE_POINTS: usize = 101;
/// The rows over which the model's curve is averaged.
const MAX_AVERAGED_ROWS: usize = 400;
/// Turnbull's estimate iterates over the rows, so it uses a sample of this size.
const MAX_TURNBULL_ROWS: usize = 5000;
/// More censoring marks than this would merge into a band.
const MAX_CENSORING_MARKS: usize = 300;
/// The numbers at risk are listed only for at most this many distinct times.
const MAX_RISK_TIMES: usize = 5000;

impl UnivariateFit<'_> {
    /// The curves of `rows`. `None` if the model has no censoring, or if truncation is other than
    /// delayed entry with right censoring.
    pub fn compute_survival(&self, rows: &[usize]) -> Option<Survival> {
        let scheme = &self.model.observation_scheme;
        let window = scheme.truncation.clone().unwrap_or_default();
        if scheme.censoring.is_empty() || window.upper.is_some() {
            return None;
        }
        let (data, recorded) = (self.data.select_rows(Some(rows)), self.x.to_unbounded_expr());
        let mut ends = [recorded.clone(), recorded];
        for censoring in &scheme.censoring {
            let (after, until) = censoring.build_interval(&self.model.distribution);
            let range =
                [after.unwrap_or(f64::NEG_INFINITY.into()), until.unwrap_or(f64::INFINITY.into())];
            ends = [0, 1].map(|end| censoring.build_condition().select(&range[end], &ends[end]));
        }
        let [after, until] = ends.map(|end| self.evaluate_on_rows(&data, &end));
        let entries = window.lower.map(|bound| {
            let entry =
                if bound.inclusive { self.x.find_predecessor(&bound.value) } else { bound.value };
            self.evaluate_on_rows(&data, &entry)
        });
        let build_sample = |value: &dyn Fn(usize) -> f64| {
            EmpiricalDistribution::new(
                (0..data.row_count).map(|row| (value(row), data.get_weight(row))),
            )
        };
        let is_exact = |row: usize| after[row] == until[row];
        let is_turnbull = (0..data.row_count).any(|row| !is_exact(row) && until[row].is_finite());
        let exits =
            build_sample(&|row| if until[row].is_finite() { until[row] } else { after[row] })?;
        let (first, last) = (exits.quantile(0.0), exits.quantile(1.0));
        let first_entry =
            entries.as_ref().map(|all| all.iter().copied().fold(f64::INFINITY, f64::min));
        let support = self.x.domain.lower.as_ref().and_then(|bound| bound.value.as_constant());
        let start =
            first_entry.or(support).filter(|start| start.is_finite()).unwrap_or(first).min(first);

        let (mut steps, mut at_risk, mut censored) =
            (vec![(start, 1.0)], Curve::new(), Curve::new());
        if is_turnbull {
            if entries.is_some() {
                return None;
            }
            let to_interval = |row: usize| {
                let after = if is_exact(row) { after[row].next_down() } else { after[row] };
                CensoredRow { after, until: until[row], weight: data.get_weight(row) }
            };
            let sample = (0..data.row_count).step_by(data.row_count.div_ceil(MAX_TURNBULL_ROWS));
            steps.extend(compute_turnbull(&sample.map(to_interval).collect::<Vec<_>>(), last));
        } else {
            let select_times = |exact: bool| {
                build_sample(&|row| if is_exact(row) == exact { after[row] } else { f64::NAN })
            };
            // A row with no entry time is at risk from the start.
            let entries = entries.and_then(|all| build_sample(&|row| all[row].max(f64::MIN)));
            steps.extend(compute_kaplan_meier(
                &exits,
                select_times(true).as_ref(),
                entries.as_ref(),
            ));
            let counts_rows = !self.model.has_sampling_weights();
            if counts_rows
                && entries.is_none()
                && exits.iter_weights().nth(MAX_RISK_TIMES).is_none()
            {
                at_risk.extend(
                    exits.iter_weights().map(|(time, _)| (time, count_at_risk(&exits, None, time))),
                );
            }
            let times = select_times(false)
                .filter(|times| times.iter_weights().nth(MAX_CENSORING_MARKS).is_none());
            let get_height = |time: f64| steps[steps.partition_point(|step| step.0 <= time) - 1].1;
            censored.extend(
                times
                    .iter()
                    .flat_map(|times| times.iter_weights())
                    .map(|(time, _)| (time, get_height(time))),
            );
        }
        let logarithmic = exits.spans_decades();
        let times =
            build_grid(if logarithmic { first } else { start }, last, CURVE_POINTS, logarithmic);
        let fitted = self.compute_mean_survival(&data, times, first_entry);
        Some(Survival { logarithmic, is_turnbull, kaplan_meier: steps, censored, at_risk, fitted })
    }

    /// The model's survival function, averaged over `data`. With delayed entry it is conditional on
    /// survival to `first_entry`, as the nonparametric estimate is.
    fn compute_mean_survival(
        &self,
        data: &Dataset,
        mut times: Vec<f64>,
        first_entry: Option<f64>,
    ) -> Curve {
        let entry = first_entry.filter(|entry| entry.is_finite());
        times.extend(entry);
        let survival: Expr = self.model.distribution.ln_survival(&self.x.to_unbounded_expr()).exp();
        let mut means = self.average_over_rows(data, MAX_AVERAGED_ROWS, &survival, &times);
        let at_entry = entry.and_then(|_| means.pop()).unwrap_or(1.0);
        times.into_iter().zip(means).map(|(time, mean)| (time, mean / at_entry)).collect()
    }
}
