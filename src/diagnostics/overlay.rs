//! One sample's histogram, and the curves of a fitted distribution.

use std::f64::consts::LN_10;

use super::empirical::{EmpiricalDistribution, build_grid};
use super::types::{Curve, Diagnostics, FittedCurves, Overlay};
use super::univariate::UnivariateFit;
use crate::data::Numbers;
use crate::expr::{Expr, Interval, Unary};
use crate::initialize::mixture::split_log_sum;

const CURVE_POINTS: usize = 241;
const MAX_BARS: f64 = 60.0;
/// A mixture gets this many times the bars, since the width rule assumes a single mode.
const MIXTURE_RESOLUTION: f64 = 2.5;
/// The bars stop this many interquartile ranges beyond the quartiles, if the sample goes on for
/// as far again.
const FENCE: f64 = 5.0;
/// The minimum distance from a quartile to the fence, for count data.
const MIN_COUNT_FENCE: f64 = 25.0;

/// The first model's overlay, with the curves of every other model of the same sample.
pub fn merge_overlays(models: &[Diagnostics]) -> Option<Overlay> {
    let mut merged = models.first()?.distribution.clone()?;
    for overlay in models[1..].iter().filter_map(|model| model.distribution.as_ref()) {
        if overlay.logarithmic == merged.logarithmic && overlay.empirical == merged.empirical {
            merged.fitted.extend_from_slice(&overlay.fitted);
        }
    }
    Some(merged)
}

impl UnivariateFit<'_> {
    pub(crate) fn build_overlay(&self, variable: String) -> Option<Overlay> {
        let sample = (self.is_identically_distributed()
            && !self.has_censored_rows()
            && self.x.atoms.is_empty())
        .then(|| self.build_empirical_distribution())??;
        let discrete = self.x.domain.is_discrete();
        let logarithmic = !discrete && self.x.period.is_none() && sample.spans_decades();
        let is_mixture = !self.build_memberships().is_empty();
        let resolution = if is_mixture { MIXTURE_RESOLUTION } else { 1.0 };
        let bars = match &self.x.domain.members {
            Some(members) => compute_finite_set_bars(&sample, members),
            None => {
                compute_histogram(&sample, self.x.domain.compute_range(), logarithmic, resolution)
            }
        };
        let [first, last] = [bars.first()?.0.next_down(), bars.last()?.1];
        let beyond = sample.cdf(first) + (1.0 - sample.cdf(last));
        let (empirical, fitted) = (sample.build_cdf_curve(), Vec::new());
        let quantiles = sample
            .compute_plotting_positions()
            .into_iter()
            .map(|p| (p, sample.quantile(p)))
            .collect();
        Some(self.append_curves(Overlay {
            variable,
            discrete,
            logarithmic,
            bars,
            beyond,
            empirical,
            quantiles,
            fitted,
        }))
    }

    fn append_curves(&self, mut overlay: Overlay) -> Overlay {
        let (Some(&(lo, ..)), Some(&(_, hi, _))) = (overlay.bars.first(), overlay.bars.last())
        else {
            return overlay;
        };
        let mut values = match &self.x.domain.members {
            Some(members) => members.clone(),
            None if overlay.discrete => build_grid(lo.ceil(), hi.floor(), CURVE_POINTS, false)
                .into_iter()
                .map(f64::round)
                .collect(),
            None if overlay.logarithmic => build_grid(lo, hi, CURVE_POINTS, true),
            // A little beyond the bars, to show where the support ends.
            None => build_grid(lo - 0.03 * (hi - lo), hi + 0.03 * (hi - lo), CURVE_POINTS, false),
        };
        values.dedup();
        let mut at = self.data.select_rows(Some(&vec![0; values.len()]));
        at.columns[self.x.input_index()] = Some(Numbers::new(&values[..]));
        let curve = |log: Expr| -> Curve {
            values.iter().copied().zip(self.evaluate_on_rows(&at, &log.exp())).collect()
        };
        let model = self.model;
        let log_mass = model
            .observation_scheme
            .truncation
            .as_ref()
            .map_or(0.0.into(), |_| self.observable.ln_mass());
        let mut density = curve(self.observable.build_guarded_log_density() - log_mass);
        if overlay.logarithmic {
            density.iter_mut().for_each(|(x, height)| *height *= *x * LN_10);
        }
        let to_component = |membership: &Expr| -> Curve {
            let shares = self.evaluate_on_rows(&at, membership);
            density.iter().zip(shares).map(|(point, share)| (point.0, point.1 * share)).collect()
        };
        let components = self.build_memberships().iter().map(to_component).collect();
        let cdf = curve(
            model.observation_scheme.ln_cdf(&model.distribution, &self.x.to_unbounded_expr()),
        );
        let (probabilities, sample): (Vec<f64>, Vec<f64>) =
            overlay.quantiles.iter().copied().unzip();
        let mut quantiles: Curve =
            self.compute_quantiles(self.data, 0, &probabilities).into_iter().zip(sample).collect();
        quantiles.dedup();
        overlay.fitted.push(FittedCurves {
            model: model.name.clone(),
            density,
            components,
            cdf,
            quantiles,
        });
        overlay
    }

    /// Each mixture component's share of the density. Only a sum of densities becomes a log-sum-exp,
    /// with a shift that derivatives ignore; a polynomial factor does not.
    fn build_memberships(&self) -> Vec<Expr> {
        let log_density = &self.model.distribution.log_density;
        let is_shift = |node: &&Expr| node.match_unary(Unary::StopGradient).is_some();
        let log_terms = split_log_sum(log_density);
        let is_mixture = log_terms.len() > 1 && log_density.collect_nodes().iter().any(is_shift);
        log_terms.iter().filter(|_| is_mixture).map(|term| (term - log_density).exp()).collect()
    }

    /// The empirical distribution. Angles are wrapped into the period that integrals cover.
    fn build_empirical_distribution(&self) -> Option<EmpiricalDistribution> {
        let wrap =
            |x: f64| self.x.period.map_or(x, |period| x - period * (x / period + 0.5).floor());
        let values = self.data.get_column(self.x.input_index()).iter().enumerate();
        EmpiricalDistribution::new(values.map(|(row, x)| (wrap(*x), self.data.get_weight(row))))
    }
}

fn compute_finite_set_bars(
    sample: &EmpiricalDistribution,
    members: &[f64],
) -> Vec<(f64, f64, f64)> {
    let gap = members.array_windows().map(|[a, b]| b - a).reduce(f64::min).unwrap_or(1.0);
    let bar = |&x: &f64| (x - 0.4 * gap, x + 0.4 * gap, sample.cdf(x) - sample.cdf(x.next_down()));
    members.iter().map(bar).collect()
}

/// Bars of Freedman and Diaconis's width, or narrower where that gives too few to show a shape.
fn compute_histogram(
    sample: &EmpiricalDistribution,
    support: Interval,
    logarithmic: bool,
    resolution: f64,
) -> Vec<(f64, f64, f64)> {
    let discrete = support.is_integer;
    let transform = |x: f64| if logarithmic { x.log10() } else { x };
    let [min, lower, upper, max] = [0.0, 0.25, 0.75, 1.0].map(|p| transform(sample.quantile(p)));
    let fence = match upper - lower {
        spread if discrete => (FENCE * spread).max(MIN_COUNT_FENCE),
        0.0 => f64::INFINITY,
        spread => FENCE * spread,
    };
    // An empty bar at each end of counts shows what the model gives to values that were not seen.
    let padding = f64::from(discrete);
    let mut lo = if lower - min < 2.0 * fence { min - padding } else { lower - fence };
    let mut hi = if max - upper < 2.0 * fence { max + padding } else { upper + fence };
    if discrete {
        (lo, hi) = (lo.max(support.lo), hi.min(support.hi));
    }
    let ideal_count = resolution * (hi - lo) * sample.total_weight.cbrt() / (2.0 * (upper - lower));
    let mut count = ideal_count.max(sample.total_weight.log2() + 1.0).clamp(3.0, MAX_BARS).ceil();
    let mut width = (hi - lo) / count;
    // Rounded data need as many of their possible values in each bar.
    let unit = match sample.compute_resolution() {
        _ if discrete => 1.0,
        f64::INFINITY => 0.1 * if min == 0.0 { 1.0 } else { min.abs() },
        _ if logarithmic => 0.0,
        resolution => resolution,
    };
    if discrete || width < 8.0 * unit && sample.total_weight * unit > 0.5 * (hi - lo) {
        width = unit
            * if discrete && hi - lo < 0.6 * MAX_BARS {
                1.0
            } else {
                (width / unit).round().max(1.0)
            };
        lo = min + ((lo - min) / unit).round() * unit - 0.5 * unit;
        count = ((hi - lo) / width).ceil().min(2.0 * MAX_BARS);
    }
    let edges = build_grid(lo, lo + count * width, count.max(1.0) as usize + 1, false);
    let mut edges: Vec<f64> =
        edges.into_iter().map(|edge| if logarithmic { 10f64.powf(edge) } else { edge }).collect();
    // Rounding must not leave an extreme just outside.
    let last = edges.len() - 1;
    if lo <= min {
        edges[0] = edges[0].min(sample.quantile(0.0));
    }
    if hi >= max {
        edges[last] = edges[last].max(sample.quantile(1.0));
    }
    let bar = |at: usize| {
        let before = sample.cdf(if at == 0 { edges[0].next_down() } else { edges[at] });
        (edges[at], edges[at + 1], (sample.cdf(edges[at + 1]) - before) / width)
    };
    (0..last).map(bar).collect()
}
