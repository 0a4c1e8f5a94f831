//! Evaluation of a fitted univariate density on rows.

use rayon::prelude::*;

use super::types::Centre;
use crate::data::Numbers;
use crate::design::dataset::Dataset;
use crate::design::inputs::{
    BindingMode, compile_row_program, find_column_inputs, find_model_inputs,
};
use crate::expr::{ColumnId, Expr, Leaf, Unary};
use crate::fit::{FittedModel, RowDensity};
use crate::inference::replicate::{create_stream, sample_open_uniform};
use crate::model::{CheckedModel, Distribution, ObservedVariable};
use crate::quadrature::InverseCdf;

/// A mean absolute deviation of more than this many interquartile ranges indicates heavy tails.
const HEAVY_TAIL_RATIO: f64 = 20.0;
/// A `loglik` is taken as a density up to a constant if its integral on this many rows agrees to
/// within `LOG_MASS_TOLERANCE`, which is well above the quadrature's error.
const MASS_CHECK_ROWS: usize = 20;
const LOG_MASS_TOLERANCE: f64 = 1e-6;

/// A fitted univariate density, with its data.
pub struct UnivariateFit<'a> {
    pub fitted: &'a FittedModel,
    pub model: &'a CheckedModel,
    pub x: &'a ObservedVariable,
    pub data: &'a Dataset<'a>,
    pub point: &'a [f64],
    /// The distribution after truncation.
    pub observable: Distribution,
    density: RowDensity,
}

impl<'a> UnivariateFit<'a> {
    pub fn new(fitted: &'a FittedModel, data: &'a Dataset<'a>) -> Option<UnivariateFit<'a>> {
        let model = fitted.compiled.model();
        let [x] = &model.distribution.variables[..] else { return None };
        let observable = model.observation_scheme.restrict_distribution(&model.distribution);
        let density = RowDensity::new(&observable, 0);
        let fit =
            UnivariateFit { fitted, model, x, data, point: &fitted.point, observable, density };
        (model.distribution.is_density || fit.has_constant_mass()).then_some(fit)
    }

    fn has_constant_mass(&self) -> bool {
        let rows = self.data.select_rows(Some(&self.sample_rows(MASS_CHECK_ROWS)));
        let logs = self.evaluate_on_rows(&rows, &self.observable.ln_mass());
        !self.is_identically_distributed()
            && logs.iter().all(|log| (log - logs[0]).abs() < LOG_MASS_TOLERANCE)
    }

    /// The same fit without any truncation that depends on columns, which new rows do not have.
    pub fn for_new_rows(&self) -> UnivariateFit<'a> {
        let count_inputs = |distribution: &Distribution| {
            find_column_inputs(&distribution.build_guarded_log_density()).len()
        };
        let is_by_row = count_inputs(&self.observable) > count_inputs(&self.model.distribution);
        let observable =
            if is_by_row { &self.model.distribution } else { &self.observable }.clone();
        UnivariateFit { density: RowDensity::new(&observable, 0), observable, ..*self }
    }

    /// The levels of a categorical variable, and otherwise none.
    pub fn get_levels(&self) -> &[String] {
        self.model.scope.inputs[self.x.input_index()].source.get_levels().unwrap_or_default()
    }

    pub fn is_binary(&self) -> bool {
        let range = self.x.domain.compute_range();
        range.is_integer && range.hi - range.lo <= 1.0
    }

    /// The input that bounds a count from above.
    pub fn find_trials_input(&self) -> Option<usize> {
        match self.x.domain.upper.as_ref()?.value.as_leaf()? {
            Leaf::Column(ColumnId(input)) if self.x.domain.is_integer => Some(input),
            _ => None,
        }
    }

    pub fn has_censored_rows(&self) -> bool {
        self.fitted.fit.sample.censored.is_some_and(|count| count > 0.0)
    }

    pub fn is_identically_distributed(&self) -> bool {
        let model = self.model;
        let is_constant = |input: usize| {
            self.data.columns[input]
                .as_ref()
                .is_some_and(|column| column.summary.min == column.summary.max)
        };
        model.regressions.is_empty()
            && find_model_inputs(model, BindingMode::Covariates).into_iter().all(is_constant)
    }

    pub fn evaluate_on_rows(&self, data: &Dataset, formula: &Expr) -> Vec<f64> {
        data.evaluate_rows(&compile_row_program(&[formula.stabilize()]), self.point).swap_remove(0)
    }

    /// A row's quantiles, which are NaN if its distribution cannot be found.
    pub fn compute_quantiles(&self, data: &Dataset, row: usize, probabilities: &[f64]) -> Vec<f64> {
        if !self.x.atoms.is_empty() || self.observable.may_be_defective() {
            let quantiles: Vec<Expr> = probabilities
                .iter()
                .map(|&p| self.observable.build_quantile(&p.into()).stabilize())
                .collect();
            return data.evaluate_row(&compile_row_program(&quantiles), self.point, row);
        }
        let (instance, lo, hi) =
            self.density.instantiate(&data.evaluate_row(&self.density.arguments, self.point, row));
        let distribution: Option<InverseCdf> = instance.build_inverse_cdf(lo, hi);
        let quantile = |p: &f64| {
            let at = distribution.as_ref()?.quantile(*p);
            self.x
                .domain
                .members
                .as_ref()
                .map_or(Some(at), |members| members.get(at as usize).copied())
        };
        probabilities.iter().map(|p| quantile(p).unwrap_or(f64::NAN)).collect()
    }

    pub fn compute_row_quantiles(&self, data: &Dataset, probability: f64) -> Vec<f64> {
        if !self.x.atoms.is_empty() || self.observable.may_be_defective() {
            return self
                .evaluate_on_rows(data, &self.observable.build_quantile(&probability.into()));
        }
        let rows = (0..data.row_count).into_par_iter();
        rows.map(|row| self.compute_quantiles(data, row, &[probability])[0]).collect()
    }

    pub fn build_centre(&self, centre: Centre) -> Expr {
        match centre {
            Centre::Mean => {
                self.observable.stabilize().build_expectation(&self.x.to_bounded_expr())
            }
            Centre::Median => self.observable.stabilize().build_quantile(&0.5.into()),
        }
    }

    /// The mean, or the median where the tails are too heavy for a mean.
    pub fn choose_centre(&self, data: &Dataset) -> Centre {
        let means = self.evaluate_on_rows(data, &self.build_centre(Centre::Mean));
        // Infinite tails that cancel, as the Cauchy's do, leave a finite integral.
        let has_light_tails = || {
            let quartiles = self.compute_quantiles(data, 0, &[0.25, 0.75]);
            let deviation = (self.x.to_bounded_expr() - quartiles[0]).apply(Unary::Abs);
            let deviation = self.observable.stabilize().build_expectation(&deviation);
            self.evaluate_on_rows(&data.select_rows(Some(&[0])), &deviation)[0]
                < HEAVY_TAIL_RATIO * (quartiles[1] - quartiles[0])
        };
        let has_mean = means.iter().all(|mean| mean.is_finite())
            && (self.observable.is_discrete() || has_light_tails());
        if has_mean { Centre::Mean } else { Centre::Median }
    }

    /// For each of the variable's `values`, the weighted mean of `formula` over `data`, or over a
    /// sample of `max_rows` of it.
    pub fn average_over_rows(
        &self,
        data: &Dataset,
        max_rows: usize,
        formula: &Expr,
        values: &[f64],
    ) -> Vec<f64> {
        let weighted: Vec<(usize, f64)> = match data.row_count {
            _ if self.is_identically_distributed() => vec![(0, 1.0)],
            count if count <= max_rows => {
                (0..count).map(|row| (row, data.get_weight(row) / data.total_weight)).collect()
            }
            _ => sample_rows(data, max_rows)
                .into_iter()
                .map(|row| (row, 1.0 / max_rows as f64))
                .collect(),
        };
        let (rows, weights): (Vec<usize>, Vec<f64>) = weighted.into_iter().unzip();
        let mut pairs = data.select_rows(Some(&rows.repeat(values.len())));
        let repeated = values.iter().flat_map(|value| std::iter::repeat_n(*value, rows.len()));
        pairs.columns[self.x.input_index()] = Some(Numbers::new(repeated.collect::<Vec<_>>()));
        let average =
            |terms: &[f64]| terms.iter().zip(&weights).map(|(term, weight)| term * weight).sum();
        self.evaluate_on_rows(&pairs, formula).chunks(rows.len()).map(average).collect()
    }

    pub fn sample_rows(&self, max_count: usize) -> Vec<usize> {
        sample_rows(self.data, max_count)
    }
}

/// A deterministic, stratified sample of at most `max_count` rows, proportional to weight.
fn sample_rows(data: &Dataset, max_count: usize) -> Vec<usize> {
    let count = (data.total_weight.round() as usize).max(data.row_count).min(max_count);
    let (mut random, mut row, mut cumulative_weight) = (create_stream(0, 0), 0, data.get_weight(0));
    let draw = |stratum: usize| {
        let target =
            (stratum as f64 + sample_open_uniform(&mut random)) / count as f64 * data.total_weight;
        while cumulative_weight <= target && row + 1 < data.row_count {
            row += 1;
            cumulative_weight += data.get_weight(row);
        }
        row
    };
    (0..count).map(draw).collect()
}
