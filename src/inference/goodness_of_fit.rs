//! The probability integral transform, with the EDF statistics and quantile residuals based on it.

use super::replicate::{create_stream, sample_open_uniform};
use crate::design::dataset::Dataset;
use crate::design::inputs::compile_row_program;
use crate::expr::Expr;
use crate::kernel::Program;
use crate::math::phi_inverse;
use crate::model::CheckedModel;

/// Evaluates the log cdf and log survival at the upper bound of each row's observed interval, and
/// also at its lower bound unless the row is an exact continuous observation.
pub struct CdfEvaluator {
    program: Program,
    /// Every row has the same distribution.
    is_identically_distributed: bool,
    is_uncensored: bool,
}

impl CdfEvaluator {
    /// `None` unless the model is the density of one variable.
    pub fn new(model: &CheckedModel) -> Option<CdfEvaluator> {
        let (distribution, scheme) = (&model.distribution, &model.observation_scheme);
        let [x] = &distribution.variables[..] else { return None };
        // An angle is first wrapped into the period that integrals cover.
        let wrap = |value: Expr, period: f64| (value + 0.5 * period) % period - 0.5 * period;
        let recorded = x
            .period
            .map_or_else(|| x.to_unbounded_expr(), |period| wrap(x.to_unbounded_expr(), period));
        let mut bounds = [x.find_predecessor(&recorded), recorded];
        for censoring in &scheme.censoring {
            let (lower, upper) = censoring.build_interval(distribution);
            let censored =
                [lower.unwrap_or(f64::NEG_INFINITY.into()), upper.unwrap_or(f64::INFINITY.into())];
            bounds = [0, 1]
                .map(|bound| censoring.build_condition().select(&censored[bound], &bounds[bound]));
        }
        let used = if bounds[0] == bounds[1] { &bounds[1..] } else { &bounds[..] };
        let formulas: Vec<Expr> = used
            .iter()
            .rev()
            .flat_map(|bound| {
                [
                    scheme.ln_cdf(distribution, bound).stabilize(),
                    scheme.ln_survival(distribution, bound).stabilize(),
                ]
            })
            .collect();
        let shared = formulas[0]
            .collect_leaves()
            .iter()
            .all(|leaf| matches!(leaf, crate::expr::Leaf::Param(_)) || *leaf == x.leaf);
        distribution.is_density.then(|| CdfEvaluator {
            program: compile_row_program(&formulas),
            is_identically_distributed: shared,
            is_uncensored: scheme.censoring.is_empty(),
        })
    }

    fn compute_log_tails(&self, data: &Dataset, point: &[f64]) -> Vec<Vec<f64>> {
        let mut logs = data.evaluate_rows(&self.program, point);
        // On a bound of the support one tail may round to above 1, which makes the other NaN.
        logs.iter_mut()
            .flatten()
            .for_each(|log| *log = if log.is_nan() { f64::NEG_INFINITY } else { log.min(0.0) });
        logs
    }

    /// The approximate cost of one row, in nanoseconds.
    pub fn cost(&self) -> f64 {
        self.program.row_cost_ns()
    }

    /// Kolmogorov-Smirnov's D, Cramér-von Mises' W² and Anderson-Darling's A². For counts only the
    /// first is defined, and the others are NaN.
    pub fn compute_edf_statistics(&self, data: &Dataset, point: &[f64]) -> Option<[f64; 3]> {
        let discrete = self.program.row_output_count() > 2;
        let logs = (self.is_uncensored && (self.is_identically_distributed || !discrete))
            .then(|| self.compute_log_tails(data, point))?;
        let mut order: Vec<usize> = (0..data.row_count).collect();
        order.sort_unstable_by(|&a, &b| {
            logs[0][a].total_cmp(&logs[0][b]).then(logs[1][b].total_cmp(&logs[1][a]))
        });
        let total_weight = data.total_weight;
        let steps = order.iter().map(|&row| {
            (
                logs[if discrete { 2 } else { 0 }][row].exp(),
                logs[0][row].exp(),
                data.get_weight(row),
            )
        });
        let distance = compute_ks_statistic(steps, total_weight);
        let (mut cumulative_weight, mut cramer_von_mises, mut log_tail_sum) = (0.0, 0.0, 0.0);
        for row in order {
            // A row of weight w stands for w consecutive ranks, summed in closed form.
            let (weight, middle) = (
                data.get_weight(row),
                (cumulative_weight + 0.5 * data.get_weight(row)) / total_weight,
            );
            cramer_von_mises += weight
                * ((logs[0][row].exp() - middle).powi(2)
                    + weight * weight / (12.0 * total_weight * total_weight));
            log_tail_sum += 2.0 * weight * (middle * logs[0][row] + (1.0 - middle) * logs[1][row]);
            cumulative_weight += weight;
        }
        Some(if discrete {
            [distance, f64::NAN, f64::NAN]
        } else {
            [distance, cramer_von_mises, -total_weight - log_tail_sum]
        })
    }

    /// Dunn and Smyth's quantile residuals, randomised for a discrete or censored row.
    pub fn compute_quantile_residuals(&self, data: &Dataset, point: &[f64], seed: u64) -> Vec<f64> {
        let (logs, mut random) = (self.compute_log_tails(data, point), create_stream(seed, 0));
        let residual = |row: usize| {
            let fraction = sample_open_uniform(&mut random);
            let tail = |side: usize| {
                fraction * logs[side][row].exp()
                    + (1.0 - fraction) * logs[(side + 2) % logs.len()][row].exp()
            };
            let (side, sign) = if tail(0) < 0.5 { (0, 1.0) } else { (1, -1.0) };
            // Where the probability underflows, use the asymptotic expansion of the normal
            // quantile.
            let log = logs[side][row].max(logs[(side + 2) % logs.len()][row]);
            sign * if tail(side) > 1e-300 {
                phi_inverse(tail(side))
            } else {
                -(-2.0 * log - (-4.0 * std::f64::consts::PI * log).ln()).sqrt()
            }
        };
        (0..data.row_count).map(residual).collect()
    }
}

/// The supremum distance between a cdf and the empirical cdf. `steps` is sorted by value and holds
/// the cdf's left limit, the cdf and the weight of each value.
pub fn compute_ks_statistic(
    steps: impl Iterator<Item = (f64, f64, f64)>,
    total_weight: f64,
) -> f64 {
    let gaps = steps.scan(0.0, |cumulative_weight, (below, at, weight)| {
        let gap = f64::max(
            below - *cumulative_weight / total_weight,
            (*cumulative_weight + weight) / total_weight - at,
        );
        *cumulative_weight += weight;
        Some(gap)
    });
    gaps.fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ks_statistic_takes_the_larger_side_of_each_step() {
        let compute =
            |cdf: [f64; 2]| compute_ks_statistic(cdf.into_iter().map(|p| (p, p, 1.0)), 2.0);
        assert_eq!(compute([0.25, 0.75]), 0.25);
        assert_eq!(compute([0.125, 0.25]), 0.75);
        assert_eq!(compute([0.625, 0.75]), 0.625);
    }
}
