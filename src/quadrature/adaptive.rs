//! Adaptive refinement: partitions a range into panels and splits them until the error is small.

use smallvec::SmallVec;

use super::integrand::BoundIntegrand;
use super::panel::{IntegralEstimate, MAX_POINTS, Panel, Subinterval};
use crate::expr::{Measure, mul_strong_zero};

/// The tolerance on a panel's error, relative to the whole integral. The estimate is that of the
/// lower-order rule, so the result is usually far more accurate.
pub(super) const TOLERANCE: f64 = 1e-10;
/// Bounds the time on an integrand that never converges, such as an oscillating one.
const MAX_PANELS: usize = 1500;
const MAX_PEAK_SPLITS: usize = 200;
/// Each round splits the panels whose error is at least this fraction of the largest.
const SPLIT_FRACTION: f64 = 0.01;
/// A mean whose error exceeds this fraction of its absolute integral has not converged.
const MAX_MEAN_ERROR: f64 = 0.01;
/// A mean this small relative to its absolute integral is zero up to roundoff.
const MEAN_ROUNDOFF: f64 = 1e-13;
/// A mixture component is refined until its own error is below exp(this), about 0.1%. By then it
/// shows in the error of the whole integrand, if it matters.
const COMPONENT_LOG_TOLERANCE: f64 = -7.0;
/// Bounds the time on a series that the Euler-Maclaurin formula does not apply to.
const MAX_DIRECT_TERMS: f64 = 65536.0;
/// A relative error below this that splitting does not reduce is roundoff in the integrand.
const MAX_ROUNDOFF_ERROR: f64 = 1e-3;

pub struct Partition {
    pub panels: Vec<Panel>,
    pub measure: Measure,
    output_count: usize,
}

/// The mass and the integrals of the averaged expressions, with a common scale factor.
#[derive(Clone)]
pub struct IntegralTotals {
    log_scale: f64,
    estimates: SmallVec<IntegralEstimate, 6>,
}

impl BoundIntegrand<'_> {
    pub fn integrate(&self, lo: f64, hi: f64) -> IntegralTotals {
        Partition::refine(self, lo, hi).sum_panels()
    }
}

impl Partition {
    /// For a sum, `lo` and `hi` are the first and last integers.
    pub fn refine(integrand: &BoundIntegrand, lo: f64, hi: f64) -> Partition {
        let (measure, outputs) = (integrand.compiled.measure, integrand.compiled.output_count);
        let mut partition = Partition { panels: Vec::new(), measure, output_count: outputs };
        if !integrand.compiled.is_smooth {
            partition.sum_directly(integrand, lo.ceil() - 0.5, hi.floor() + 0.5);
            return partition;
        }
        partition.panels =
            partition.evaluate_panels(integrand, &create_initial_subintervals(integrand, lo, hi));
        let mut peak_splits = 0;
        while partition.panels.len() < MAX_PANELS {
            let totals = partition.sum_panels();
            let errors: Vec<f64> =
                partition.panels.iter().map(|panel| totals.compute_error_fraction(panel)).collect();
            // The roundoff of a large log-density is a relative error of the density.
            let tolerance = TOLERANCE.max(f64::EPSILON * totals.log_scale);
            let threshold =
                (SPLIT_FRACTION * errors.iter().copied().fold(0.0, f64::max)).max(tolerance);
            let component_masses =
                partition.find_component_masses(integrand.compiled.component_count);
            let (mut parents, mut halves) = (Vec::new(), Vec::new());
            for (index, error) in errors.into_iter().enumerate().rev() {
                let panel = &mut partition.panels[index];
                let seek_peak = panel.has_unresolved_peak && peak_splits < MAX_PEAK_SPLITS;
                let seek_component = (panel.components.iter().zip(&component_masses))
                    .any(|(component, mass)| component.log_error - mass > COMPONENT_LOG_TOLERANCE);
                if !seek_component && (panel.is_final || error < threshold && !seek_peak) {
                    continue;
                }
                peak_splits += usize::from(seek_peak);
                let split = panel.subinterval.split(measure);
                panel.is_final = true;
                panel
                    .components
                    .iter_mut()
                    .for_each(|component| component.log_error = f64::NEG_INFINITY);
                halves.extend(split.into_iter().flatten());
                parents.push(split.map(|_| partition.panels.swap_remove(index)));
            }
            if parents.is_empty() {
                break;
            }
            let mut children = partition.evaluate_panels(integrand, &halves);
            for (parent, pair) in parents.iter().flatten().zip(children.chunks_mut(2)) {
                if pair.iter().all(|child| is_roundoff_limited(parent, child)) {
                    pair.iter_mut().for_each(|child| child.is_final = true);
                }
            }
            partition.panels.append(&mut children);
        }
        partition
    }

    /// Adds every term between two half-integers, in batches that double, until a batch is negligible.
    /// The sum is NaN if that takes more than `MAX_DIRECT_TERMS`.
    fn sum_directly(&mut self, integrand: &BoundIntegrand, lo: f64, hi: f64) {
        let anchor = [lo, hi].into_iter().find(|end| end.is_finite()).unwrap_or(0.5);
        for (direction, length) in [(1.0, hi - anchor), (-1.0, anchor - lo)] {
            let mut near = 0.0;
            while near < length {
                let far = (2.0 * near).max(4.0 * MAX_POINTS as f64).min(length);
                let create = |start: usize| Subinterval {
                    anchor,
                    direction,
                    near: start as f64,
                    far: far.min((start + MAX_POINTS) as f64),
                    split_ratio: 1.0,
                };
                let batch: Vec<_> =
                    (near as usize..far as usize).step_by(MAX_POINTS).map(create).collect();
                let first = self.panels.len();
                self.panels.append(&mut self.evaluate_panels(integrand, &batch));
                let totals = self.sum_panels();
                let is_negligible = |panel: &Panel| {
                    let scale = (panel.log_scale - totals.log_scale).exp();
                    (panel.estimates.iter().zip(&totals.estimates))
                        .skip(usize::from(integrand.compiled.is_unweighted))
                        .all(|(term, sum)| scale * term.absolute <= f64::EPSILON * sum.absolute)
                };
                if length > MAX_DIRECT_TERMS
                    && totals.estimates[0].value > 0.0
                    && self.panels[first..].iter().all(is_negligible)
                {
                    break;
                } else if far >= MAX_DIRECT_TERMS && far < length {
                    self.panels[0].estimates.iter_mut().for_each(|sum| sum.value = f64::NAN);
                    self.panels[0].log_scale = totals.log_scale;
                    return;
                }
                near = far;
            }
        }
    }

    /// For each component, the largest of the panels' log masses.
    fn find_component_masses(&self, count: usize) -> Vec<f64> {
        let find_max = |index: usize| {
            self.panels
                .iter()
                .map(|panel| panel.components[index].log_mass)
                .fold(f64::MIN, f64::max)
        };
        (0..count).map(find_max).collect()
    }

    fn evaluate_panels(
        &self,
        integrand: &BoundIntegrand,
        subintervals: &[Subinterval],
    ) -> Vec<Panel> {
        let width = if self.measure == Measure::Counting { MAX_POINTS } else { 24 };
        let mut points = vec![0.0; subintervals.len() * width];
        let jacobians: Vec<_> = (subintervals.iter().zip(points.chunks_mut(width)))
            .map(|(subinterval, points)| subinterval.compute_points(self.measure, points))
            .collect();
        let mut values =
            vec![0.0; (self.output_count + integrand.compiled.component_count) * points.len()];
        integrand.evaluate(&points, &mut values);
        let panel = |i: usize| {
            let indices = i * width..(i + 1) * width;
            let outputs = values.chunks(points.len()).map(|output| &output[indices.clone()]);
            let (points, jacobian) = (&points[indices.clone()], &jacobians[i]);
            let integrated = outputs.clone().take(self.output_count);
            let mut panel = Panel::new(subintervals[i], self.measure, points, jacobian, integrated);
            for logs in outputs.skip(self.output_count) {
                panel.add_component(self.measure, points, jacobian, logs);
            }
            panel
        };
        (0..subintervals.len()).map(panel).collect()
    }

    pub fn sum_panels(&self) -> IntegralTotals {
        let log_scale = self.panels.iter().map(|panel| panel.log_scale).fold(f64::MIN, f64::max);
        let mut totals = IntegralTotals {
            log_scale,
            estimates: std::iter::repeat_n(IntegralEstimate::default(), self.output_count)
                .collect(),
        };
        self.panels
            .iter()
            .for_each(|panel| totals.add_estimates(panel.log_scale, &panel.estimates));
        totals
    }
}

fn is_roundoff_limited(parent: &Panel, child: &Panel) -> bool {
    let relative =
        |panel: &Panel| panel.estimates.iter().map(|p| p.error / p.absolute).fold(0.0, f64::max);
    relative(child) < MAX_ROUNDOFF_ERROR
        && relative(child) > relative(parent) / 8.0
        && !child.subinterval.is_open()
}

/// Two subintervals between adjacent breakpoints, one anchored at each, and two for each infinite
/// limit.
fn create_initial_subintervals(integrand: &BoundIntegrand, lo: f64, hi: f64) -> Vec<Subinterval> {
    let counting = integrand.compiled.measure == Measure::Counting;
    let (lo, hi) = if counting { (lo.ceil() - 0.5, hi.floor() + 0.5) } else { (lo, hi) };
    if lo.partial_cmp(&hi) != Some(std::cmp::Ordering::Less) {
        return Vec::new();
    }
    let snap = |location: f64| if counting { location.floor() + 0.5 } else { location };
    let mut anchors = vec![lo];
    if !counting || hi - lo > 4.0 * MAX_POINTS as f64 {
        anchors.extend(
            integrand
                .breakpoints
                .iter()
                .map(|breakpoint| snap(breakpoint.0))
                .filter(|&x| lo < x && x < hi),
        );
    }
    anchors.push(hi);
    anchors.retain(|anchor| anchor.is_finite());
    anchors.dedup();
    if anchors.is_empty() {
        anchors.push(snap(0.0));
    }
    let width =
        integrand.breakpoints.iter().map(|breakpoint| breakpoint.1).find(|width| width.is_normal());
    let mut subintervals = Vec::new();
    let mut extend = |anchor: f64, direction: f64, length: f64| {
        let first = match (counting, length.is_finite()) {
            (true, _) => length.min(MAX_POINTS as f64),
            (false, true) => length,
            (false, false) => {
                width
                    .unwrap_or(if anchor == 0.0 { 1.0 } else { anchor.abs() })
                    .max(1e-10 * anchor.abs())
                    * 2.0
            }
        };
        let subinterval =
            |near, far| Subinterval { anchor, direction, near, far, split_ratio: 4.0 };
        subintervals.extend(
            [subinterval(0.0, first), subinterval(first, length)].iter().filter(|s| s.near < s.far),
        );
    };
    if lo == f64::NEG_INFINITY {
        extend(anchors[0], -1.0, f64::INFINITY);
    }
    for &[from, to] in anchors.array_windows() {
        let length = to - from;
        let half = if counting {
            (0.5 * length).ceil().max(length.min(MAX_POINTS as f64))
        } else {
            0.5 * length
        };
        extend(from, 1.0, half);
        extend(to, -1.0, length - half);
    }
    if hi == f64::INFINITY {
        extend(anchors[anchors.len() - 1], 1.0, f64::INFINITY);
    }
    subintervals
}

impl IntegralTotals {
    pub fn log_mass(&self) -> f64 {
        self.log_scale + self.estimates[0].value.ln()
    }

    /// The estimated error of the mass, relative to it.
    pub fn relative_error(&self) -> f64 {
        self.estimates[0].error / self.estimates[0].value
    }

    /// The mean of the i-th averaged expression. It is 0 when the mass is 0, so that it adds
    /// nothing to a sum.
    pub fn mean(&self, i: usize) -> f64 {
        mul_strong_zero(self.get_scaled_integral(i), 1.0 / self.estimates[0].value)
    }

    /// The integral of the i-th averaged expression times the density.
    pub fn total(&self, i: usize) -> f64 {
        mul_strong_zero(self.get_scaled_integral(i), self.log_scale.exp())
    }

    fn get_scaled_integral(&self, i: usize) -> f64 {
        let estimate = self.estimates[i + 1];
        match estimate.value.abs() {
            _ if estimate.error > MAX_MEAN_ERROR * estimate.absolute => f64::NAN,
            // An enclosing integral would try to resolve the roundoff noise.
            magnitude if magnitude < MEAN_ROUNDOFF * estimate.absolute && magnitude.is_finite() => {
                0.0
            }
            _ => estimate.value,
        }
    }

    pub(super) fn add(&mut self, other: &IntegralTotals) {
        if other.log_scale > self.log_scale {
            let smaller = std::mem::replace(self, other.clone());
            self.add_estimates(smaller.log_scale, &smaller.estimates);
        } else {
            self.add_estimates(other.log_scale, &other.estimates);
        }
    }

    fn add_estimates(&mut self, log_scale: f64, estimates: &[IntegralEstimate]) {
        let scale = (log_scale - self.log_scale).exp();
        for (index, (total, estimate)) in self.estimates.iter_mut().zip(estimates).enumerate() {
            // A divergent tail or an undefined term decides the total, however small its scale factor.
            let scale =
                if estimate.absolute == f64::INFINITY || estimate.value.is_nan() && index == 0 {
                    1.0
                } else {
                    scale
                };
            total.value += mul_strong_zero(scale, estimate.value);
            total.absolute += mul_strong_zero(scale, estimate.absolute);
            total.error += mul_strong_zero(scale, estimate.error);
        }
    }

    fn compute_error_fraction(&self, panel: &Panel) -> f64 {
        if panel.is_final {
            return 0.0;
        }
        let fractions = panel
            .estimates
            .iter()
            .zip(&self.estimates)
            .map(|(estimate, total)| estimate.error / total.absolute);
        mul_strong_zero(fractions.fold(0.0, f64::max), (panel.log_scale - self.log_scale).exp())
            .min(1.0)
    }
}
