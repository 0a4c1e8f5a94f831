//! The observed variable against one covariate, with the fitted curve.

use super::covariates::{Covariate, Covariates};
use super::empirical::{EmpiricalDistribution, build_grid};
use super::residuals::MAX_SCATTER_POINTS;
use super::types::{Centre, Curve, Response};
use super::univariate::UnivariateFit;
use crate::design::dataset::Dataset;
use crate::design::frame::ModelFrame;
use crate::expr::{ColumnId, Expr, Interval, Leaf};
use crate::model::Domain;

const CURVE_POINTS: usize = 81;
/// Binary rows are averaged in bins of about this many observations, within `BIN_COUNT_RANGE`.
const BIN_SIZE: f64 = 20.0;
const BIN_COUNT_RANGE: (f64, f64) = (3.0, 10.0);
/// The axis is logarithmic if the positive values span more than this ratio, and the median is in
/// the first `CROWDED_FRACTION` of a linear axis.
const MIN_LOG_RATIO: f64 = 60.0;
const CROWDED_FRACTION: f64 = 0.15;
/// On a logarithmic axis with a zero, the curve continues this factor below the least positive value.
const ZERO_GAP_RATIO: f64 = 100.0;
/// The probabilities of the quantiles that enclose 95% of the values.
const BAND_PROBABILITIES: [f64; 2] = [0.025, 0.975];

impl UnivariateFit<'_> {
    /// The `rows` against `x`. The curve has `by` at the given value, and each other covariate at
    /// its typical value. `None` if the model rejects such a row.
    pub fn compute_response(
        &self,
        covariates: &Covariates,
        x: &Covariate,
        by: Option<(&Covariate, f64)>,
        rows: &[usize],
    ) -> Option<Response> {
        self.compute_level_response(covariates, x, by, rows, None)
    }

    /// `compute_response`, for the indicator of `level` if that is given.
    pub fn compute_level_response(
        &self,
        covariates: &Covariates,
        x: &Covariate,
        by: Option<(&Covariate, f64)>,
        rows: &[usize],
        level: Option<f64>,
    ) -> Option<Response> {
        let is_binary = self.is_binary() || level.is_some();
        let along = EmpiricalDistribution::new(
            rows.iter().map(|row| (x.get(*row), self.data.get_weight(*row))),
        )?;
        let categories = if x.is_categorical() { x.list_values() } else { Vec::new() };
        let logarithmic = categories.is_empty() && is_logarithmic(&x.distribution);
        let grid = if categories.is_empty() {
            build_axis_grid(&along, logarithmic)
        } else {
            categories.clone()
        };
        let to_position = |value: f64| match categories.is_empty() {
            true => value,
            false => categories
                .iter()
                .position(|known| *known == value)
                .map_or(f64::NAN, |index| index as f64),
        };

        let table = covariates
            .build_table(grid.len(), |column| match by {
                _ if column.name == x.name => grid.clone(),
                Some((by, value)) if column.name == by.name => vec![value; grid.len()],
                _ => vec![column.find_typical_value(); grid.len()],
            })
            .ok()?;
        let binding = self.fitted.schema.bind(self.model, table.header()).ok()?;
        let frame = ModelFrame::new(self.model, binding, &table, None)
            .ok()
            .filter(|frame| frame.row_count == grid.len())?;
        let line = Dataset::with_layout(self.model, &frame, &self.data.layout).ok()?;
        let to_curve = |heights: Vec<f64>| -> Curve {
            grid.iter().copied().map(to_position).zip(heights).collect()
        };

        let trials = self.find_trials_input();
        let divisor = trials
            .map_or(1.0.into(), |input| Expr::leaf(Leaf::Column(ColumnId(input)), Interval::ANY));
        let population = self.for_new_rows();
        let centre = if level.is_some() { Centre::Mean } else { population.choose_centre(&line) };
        let (formula, domain) = match level {
            Some(level) => (
                self.observable.stabilize().build_point_probability(self.x, level),
                &Domain::from_members(vec![0.0, 1.0]),
            ),
            None => (population.build_centre(centre) / divisor, &self.x.domain),
        };
        let [fitted, lower, upper] = self.fitted.evaluate(&formula, domain, &line);
        let has_limits = lower.iter().any(|limit| limit.is_finite());
        let band = (!is_binary && trials.is_none()).then(|| {
            BAND_PROBABILITIES.map(|p| to_curve(population.compute_row_quantiles(&line, p)))
        });

        let get_point = |row: usize| {
            let observed = self.data.get_column(self.x.input_index())[row];
            let observed = level.map_or(observed, |level| f64::from(observed == level));
            (
                to_position(x.get(row)),
                observed / trials.map_or(1.0, |input| self.data.get_column(input)[row]),
            )
        };
        let mut shown = match self.data.row_count {
            count @ ..=MAX_SCATTER_POINTS => (0..count).collect(),
            _ => self.sample_rows(MAX_SCATTER_POINTS),
        };
        shown.dedup();
        shown.retain(|row| rows.binary_search(row).is_ok());
        let is_exact = self.model.observation_scheme.build_uncensored_condition();
        let is_exact = self.evaluate_on_rows(&self.data.select_rows(Some(&shown)), &is_exact);
        let select_points = |exact: bool| {
            shown
                .iter()
                .zip(&is_exact)
                .filter(|(_, flag)| (**flag != 0.0) == exact)
                .map(|(row, _)| get_point(*row))
                .collect()
        };
        let bin_count =
            (along.total_weight / BIN_SIZE).clamp(BIN_COUNT_RANGE.0, BIN_COUNT_RANGE.1).floor();
        let find_bin = |value: f64| {
            if categories.is_empty() {
                along.cdf(value.next_down()) * bin_count
            } else {
                to_position(value)
            }
        };
        let binary_rows =
            rows.iter().filter(|row| is_binary && !to_position(x.get(**row)).is_nan());
        let shares = average_bins(binary_rows.map(|&row| {
            (find_bin(x.get(row)) as usize, self.data.get_weight(row), get_point(row))
        }));

        let is_fixed = |column: &&Covariate| {
            column.name != x.name && by.is_none_or(|(by, _)| by.name != column.name)
        };
        let describe = |column: &Covariate| {
            format!("{} = {}", column.name, column.format_value(column.find_typical_value()))
        };
        Some(Response {
            covariate: x.name.to_owned(),
            categories: categories.iter().map(|value| x.format_value(*value)).collect(),
            conditions: covariates.iter_predictors().filter(is_fixed).map(describe).collect(),
            trials: trials.map(|input| covariates.get_input_name(input)),
            logarithmic,
            // The rows of several levels would overlap.
            points: if level.is_some() { Vec::new() } else { select_points(true) },
            censored: select_points(false),
            shares,
            centre: (centre, to_curve(fitted)),
            level: self.fitted.fit.level,
            confidence_band: has_limits.then(|| [lower, upper].map(to_curve)),
            band,
        })
    }
}

fn is_logarithmic(values: &EmpiricalDistribution) -> bool {
    let [min, median, max] = [0.0, 0.5, 1.0].map(|p| values.quantile(p));
    min >= 0.0
        && max > MIN_LOG_RATIO * find_min_positive(values)
        && median < min + CROWDED_FRACTION * (max - min)
}

fn find_min_positive(values: &EmpiricalDistribution) -> f64 {
    values.iter_weights().map(|(value, _)| value).find(|value| *value > 0.0).unwrap_or(f64::NAN)
}

fn build_axis_grid(values: &EmpiricalDistribution, logarithmic: bool) -> Vec<f64> {
    let [min, max] = [0.0, 1.0].map(|p| values.quantile(p));
    if logarithmic && min == 0.0 && max > 0.0 {
        let first = find_min_positive(values) / ZERO_GAP_RATIO;
        return [vec![0.0], build_grid(first, max, CURVE_POINTS, true)].concat();
    }
    build_grid(min, max, CURVE_POINTS, logarithmic && min > 0.0)
}

/// The weighted mean point of each bin, from each row's bin, weight and point.
fn average_bins(rows: impl Iterator<Item = (usize, f64, (f64, f64))>) -> Curve {
    let mut bins = std::collections::BTreeMap::<usize, [f64; 3]>::new();
    for (bin, weight, (x, y)) in rows {
        let sums = bins.entry(bin).or_default();
        sums.iter_mut().zip([1.0, x, y]).for_each(|(sum, term)| *sum += weight * term);
    }
    bins.into_values().map(|[weight, x, y]| (x / weight, y / weight)).collect()
}
