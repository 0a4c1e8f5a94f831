//! One subinterval of the integration range, and its quadrature rule.
//!
//! A subinterval is measured from an anchor, so that it can be refined geometrically towards a
//! singular endpoint or along a heavy tail. Its local coordinate t runs from 0 to 1.

use smallvec::SmallVec;

use super::integrand::UNDEFINED_LOG;
use crate::expr::{Measure, mul_strong_zero};

use crate::math::gauss_kronrod::{GAUSS, KRONROD, NODES, get_endpoint_weights};
use crate::math::vector::{self, SIMD_LEVEL};

/// The rule's nodes, a probe at each endpoint, and for a sum the integers adjacent to each
/// endpoint.
pub const MAX_POINTS: usize = 32;
pub const NODE_COUNT: usize = NODES.len();
const ENDPOINT_PROBES: [usize; 2] = [NODE_COUNT, NODE_COUNT + 1];
const FIRST_NEIGHBOR: usize = NODE_COUNT + 2;
/// The distance in t of a probe from an anchor or from infinity.
const PROBE_OFFSET: f64 = 1e-9;
/// Tails are integrated to this distance, at which fourth powers do not yet overflow.
const MAX_DISTANCE: f64 = 1e66;
/// A larger second difference of the log-density indicates a peak between two nodes.
const MAX_RESOLVED_CURVATURE: f64 = 6.0;
/// A second difference below this fraction of a large log-density is roundoff in its terms.
const LOG_ROUNDOFF: f64 = 1e-12;

#[derive(Clone, Copy, Debug)]
pub struct Subinterval {
    pub anchor: f64,
    /// 1 or -1.
    pub direction: f64,
    /// Distances from the anchor. `near` may be 0 and `far` infinite, but not both.
    pub near: f64,
    pub far: f64,
    /// The ratio of the next split towards an open endpoint.
    pub split_ratio: f64,
}

pub struct Panel {
    pub subinterval: Subinterval,
    /// The logarithm of the scale factor of `estimates` and `density`.
    pub log_scale: f64,
    /// The mass, then the integral of each averaged expression times the density.
    pub estimates: SmallVec<IntegralEstimate, 6>,
    pub density: PanelDensity,
    pub has_unresolved_peak: bool,
    /// Further splitting cannot reduce the error.
    pub is_final: bool,
    pub components: Vec<ComponentMass>,
}

/// The mass of one mixture component on a panel. Each component has its own scale, because a
/// distant one can be negligible at every node until its peak is found.
#[derive(Clone, Copy)]
pub struct ComponentMass {
    pub log_mass: f64,
    pub log_error: f64,
}

#[derive(Clone, Copy, Default)]
pub struct IntegralEstimate {
    pub value: f64,
    /// The integral of the absolute value.
    pub absolute: f64,
    pub error: f64,
}

/// The distribution of the mass along t.
#[derive(Clone)]
pub enum PanelDensity {
    /// The density at the rule's nodes.
    Smooth([f64; NODE_COUNT]),
    /// The mass below t is t to this power.
    Power(f64),
    /// The masses of the integers, from the anchor outward.
    Terms([f64; MAX_POINTS]),
}

impl Subinterval {
    pub fn is_open(&self) -> bool {
        self.near == 0.0 || self.far == f64::INFINITY
    }

    /// Whether x increases with t.
    pub fn is_increasing(&self) -> bool {
        (self.direction > 0.0) == self.far.is_finite()
    }

    fn is_logarithmic(&self) -> bool {
        !self.is_open() && self.far > 2.0 * self.near
    }

    pub fn is_summed(&self, measure: Measure) -> bool {
        measure == Measure::Counting && self.far - self.near <= MAX_POINTS as f64
    }

    pub fn map_to_x(&self, t: f64) -> f64 {
        let distance = if self.far == f64::INFINITY {
            self.near / t
        } else if self.is_logarithmic() {
            self.near * ((self.far / self.near).ln() * t).exp()
        } else {
            self.near + (self.far - self.near) * t
        };
        self.anchor + self.direction * distance
    }

    /// The two halves, or `None` at the limit of floating-point resolution.
    pub fn split(&self, measure: Measure) -> Option<[Subinterval; 2]> {
        let cut = match (self.near, self.far) {
            (0.0, far) => far / self.split_ratio,
            (near, f64::INFINITY) => near * self.split_ratio,
            (near, far) if self.is_logarithmic() => near.sqrt() * far.sqrt(),
            (near, far) => 0.5 * (near + far),
        };
        let cut = if measure == Measure::Counting { cut.round() } else { cut };
        let resolution = (256.0 * f64::EPSILON * (self.anchor.abs() + cut)).max(1e-290);
        let split_ratio = (self.split_ratio * self.split_ratio).min(1e8);
        (cut - self.near > resolution
            && self.far - cut > resolution
            && cut < MAX_DISTANCE * self.anchor.abs().max(1.0))
        .then_some([
            Subinterval { far: cut, split_ratio, ..*self },
            Subinterval { near: cut, split_ratio, ..*self },
        ])
    }

    /// Writes the evaluation points to `points`. Returns dx/dt at each as a multiple of a common
    /// scale, and that scale.
    pub fn compute_points(&self, measure: Measure, points: &mut [f64]) -> ([f64; MAX_POINTS], f64) {
        let (mut t, mut jacobian) = ([0.5; MAX_POINTS], [1.0; MAX_POINTS]);
        let to_x = |distance: f64| self.anchor + self.direction * distance;
        if self.is_summed(measure) {
            let last = self.far - 0.5;
            (0..points.len())
                .for_each(|i| points[i] = to_x((self.near + 0.5 + i as f64).min(last)));
            return (jacobian, 1.0);
        }
        (0..NODE_COUNT).for_each(|i| t[i] = 0.5 + 0.5 * NODES[i]);
        (t[ENDPOINT_PROBES[0]], t[ENDPOINT_PROBES[1]]) =
            (if self.is_open() { PROBE_OFFSET } else { 0.0 }, 1.0);
        let mut distance = [0.0; MAX_POINTS];
        let scale = if self.far == f64::INFINITY {
            (0..MAX_POINTS)
                .for_each(|i| (distance[i], jacobian[i]) = (self.near / t[i], 1.0 / (t[i] * t[i])));
            self.near
        } else if self.is_logarithmic() {
            let length = (self.far / self.near).ln();
            jacobian = t.map(|t| t * length);
            vector::exp(*SIMD_LEVEL, &mut jacobian[..points.len()]);
            distance = jacobian.map(|jacobian| self.near * jacobian);
            self.near * length
        } else {
            distance = t.map(|t| self.near + (self.far - self.near) * t);
            self.far - self.near
        };
        // The far endpoint may be a discontinuity or a support bound, so its probe is just inside.
        distance[ENDPOINT_PROBES[1]] =
            distance[ENDPOINT_PROBES[1]] * (1.0 - 1e-12) + distance[NODE_COUNT - 1] * 1e-12;
        if measure == Measure::Counting {
            let far = if self.far.is_finite() { self.far } else { self.near };
            let neighbors = [self.near - 0.5, self.near + 0.5, far - 0.5, far + 0.5];
            distance[FIRST_NEIGHBOR..FIRST_NEIGHBOR + 4].copy_from_slice(&neighbors);
        }
        points.iter_mut().zip(distance).for_each(|(point, distance)| *point = to_x(distance));
        (jacobian, scale)
    }
}

impl Panel {
    /// `outputs` yields the log-density and then each averaged expression, evaluated at `points`.
    pub fn new<'a>(
        subinterval: Subinterval,
        measure: Measure,
        points: &[f64],
        (jacobian, scale): &([f64; MAX_POINTS], f64),
        mut outputs: impl Iterator<Item = &'a [f64]>,
    ) -> Panel {
        let summed = subinterval.is_summed(measure);
        let used =
            if summed { (subinterval.far - subinterval.near) as usize } else { points.len() };
        // Where the integrand is undefined there is no mass.
        let (mut logs, mut is_undefined) = ([f64::NEG_INFINITY; MAX_POINTS], false);
        for (index, (log, value)) in
            logs[..used].iter_mut().zip(outputs.next().unwrap_or_default()).enumerate()
        {
            // A probe may be outside the range by roundoff.
            is_undefined |= *value == UNDEFINED_LOG && (summed || index < NODE_COUNT);
            *log = if *value < UNDEFINED_LOG { *value } else { f64::NEG_INFINITY };
        }
        let max_log = logs.iter().copied().fold(f64::MIN, f64::max);
        let mut density = logs.map(|log| log - max_log);
        vector::exp(*SIMD_LEVEL, &mut density[..points.len()]);
        density[points.len()..].fill(0.0);

        let mut shape = None;
        let mut integrate = |averaged: Option<&[f64]>| {
            let mut values = density;
            for (value, factor) in values.iter_mut().zip(averaged.unwrap_or_default()) {
                *value = mul_strong_zero(*value, *factor);
            }
            let (estimate, found) = if summed {
                let (value, absolute) = (values.iter().sum(), values.iter().map(|v| v.abs()).sum());
                (IntegralEstimate { value, absolute, error: 0.0 }, PanelDensity::Terms(values))
            } else {
                apply_gauss_kronrod(&subinterval, measure, points, values, jacobian, *scale)
            };
            shape.get_or_insert(found);
            estimate
        };
        let mut estimates = SmallVec::new();
        estimates.push(integrate(None));
        estimates.extend(outputs.map(|averaged| integrate(Some(averaged))));
        if is_undefined {
            estimates
                .iter_mut()
                .for_each(|estimate: &mut IntegralEstimate| estimate.value = f64::NAN);
        }
        // Towards an open endpoint the mass per decade must decrease, or more mass lies beyond the
        // probe.
        let per_decade = |i: usize, t: f64| logs[i] + (jacobian[i] * t).ln();
        let rises_outward =
            || per_decade(ENDPOINT_PROBES[0], PROBE_OFFSET) > per_decade(0, 0.5 + 0.5 * NODES[0]);
        let has_unresolved_peak =
            !summed && (detect_unresolved_peak(&logs) || subinterval.is_open() && rises_outward());
        let shape = shape.unwrap_or(PanelDensity::Power(1.0));
        Panel {
            subinterval,
            log_scale: if is_undefined { max_log.max(0.0) } else { max_log + scale.ln() },
            estimates,
            density: shape,
            has_unresolved_peak,
            is_final: summed || is_undefined,
            components: Vec::new(),
        }
    }

    /// Appends the component whose log-density at `points` is `logs`.
    pub fn add_component(
        &mut self,
        measure: Measure,
        points: &[f64],
        jacobian: &([f64; MAX_POINTS], f64),
        logs: &[f64],
    ) {
        let [min, max] = [f64::min, f64::max].map(|pick| logs.iter().copied().fold(f64::NAN, pick));
        let is_flat = max - min < MAX_RESOLVED_CURVATURE && self.subinterval.far.is_finite();
        self.components.push(if is_flat || self.subinterval.is_summed(measure) {
            ComponentMass { log_mass: max + jacobian.1.ln(), log_error: f64::NEG_INFINITY }
        } else {
            let panel = Panel::new(self.subinterval, measure, points, jacobian, [logs].into_iter());
            let IntegralEstimate { absolute, error, .. } = panel.estimates[0];
            let error = if panel.has_unresolved_peak { f64::INFINITY } else { error };
            ComponentMass {
                log_mass: panel.log_scale + absolute.ln(),
                log_error: panel.log_scale + error.ln(),
            }
        });
    }
}

fn detect_unresolved_peak(logs: &[f64; MAX_POINTS]) -> bool {
    let mut line = [logs[ENDPOINT_PROBES[0]]; NODE_COUNT + 2];
    line[1..=NODE_COUNT].copy_from_slice(&logs[..NODE_COUNT]);
    line[NODE_COUNT + 1] = logs[ENDPOINT_PROBES[1]];
    line.array_windows().any(|[left, middle, right]| {
        let curvature = 2.0 * middle - left - right;
        middle > left
            && middle > right
            && curvature > MAX_RESOLVED_CURVATURE.max(LOG_ROUNDOFF * middle)
            && curvature.is_finite()
    })
}

/// Gauss-Kronrod, or a power law where that fits an open endpoint better.
fn apply_gauss_kronrod(
    subinterval: &Subinterval,
    measure: Measure,
    points: &[f64],
    mut values: [f64; MAX_POINTS],
    jacobian: &[f64; MAX_POINTS],
    scale: f64,
) -> (IntegralEstimate, PanelDensity) {
    (0..FIRST_NEIGHBOR).for_each(|i| values[i] *= jacobian[i]);
    let nodes: [f64; NODE_COUNT] = std::array::from_fn(|i| values[i]);
    let dot =
        |weights: &[f64; NODE_COUNT]| nodes.iter().zip(weights).map(|(v, w)| v * w).sum::<f64>();
    let value = 0.5 * dot(&KRONROD);
    let absolute = 0.5 * nodes.iter().zip(&KRONROD).map(|(v, w)| v.abs() * w).sum::<f64>();
    // A peak between the last node and an endpoint makes the probe differ from the extrapolated
    // nodes.
    let ends = [
        nodes.iter().rev().zip(get_endpoint_weights()).map(|(v, w)| v * w).sum(),
        dot(get_endpoint_weights()),
    ];
    let endpoint_error: f64 = (0..2)
        .map(|end| (values[ENDPOINT_PROBES[end]] - ends[end]).abs())
        .filter(|difference| difference.is_finite())
        .sum();
    let error = (value - 0.5 * dot(&GAUSS)).abs() + endpoint_error * 0.5 * (1.0 + NODES[0]);
    let mut best = (IntegralEstimate { value, absolute, error }, PanelDensity::Smooth(nodes));
    // The integral diverges if the mass per decade does not decrease in the outermost subinterval.
    let is_outermost = subinterval.is_open()
        && subinterval.split(Measure::Continuous).is_none()
        && (subinterval.near > 0.0 || subinterval.anchor == 0.0);
    if is_outermost
        && values[ENDPOINT_PROBES[0]].abs() * PROBE_OFFSET
            > (1.0 - 1e-6) * values[0].abs() * 0.5 * (1.0 + NODES[0])
    {
        let value = f64::INFINITY.copysign(values[ENDPOINT_PROBES[0]]);
        return (IntegralEstimate { value, absolute: f64::INFINITY, error: 0.0 }, best.1);
    }
    if subinterval.is_open() && error > 1e-12 * absolute {
        let power_law = fit_power_law(subinterval, points, &values);
        if let Some(power_law) = power_law.filter(|(power_law, _)| power_law.error < error) {
            best = power_law;
        }
    }
    if measure == Measure::Counting {
        // Euler-Maclaurin: a sum is the integral less f'/24 across the ends.
        for (end, sign) in [(FIRST_NEIGHBOR, 1.0), (FIRST_NEIGHBOR + 2, -1.0)] {
            let (before, after) = (values[end], values[end + 1]);
            if before != after && (sign > 0.0 || subinterval.far.is_finite()) {
                let correction = sign * (after - before) / (24.0 * scale);
                best.0.value += correction;
                best.0.error +=
                    correction.abs() * ((after - before) / (after.abs() + before.abs())).powi(2);
            }
        }
    }
    best
}

/// The integral of c·tˢ through two nodes, with an error estimate from the residuals at other
/// nodes.
fn fit_power_law(
    subinterval: &Subinterval,
    points: &[f64],
    values: &[f64; MAX_POINTS],
) -> Option<(IntegralEstimate, PanelDensity)> {
    // Rounding moves points close to a non-zero anchor, so t is recomputed from them.
    let ln_t = |i: usize| {
        let distance = (points[i] - subinterval.anchor).abs();
        if subinterval.near == 0.0 {
            distance / subinterval.far
        } else {
            subinterval.near / distance
        }
        .ln()
    };
    let outer = NODE_COUNT - 1;
    let ln_ratio = |i: usize| (values[i] / values[outer]).ln();
    let slope = ln_ratio(0) / (ln_t(0) - ln_t(outer));
    let misfit = |i: usize| (ln_ratio(i) - slope * (ln_t(i) - ln_t(outer))).abs();
    let probed = (ln_t(ENDPOINT_PROBES[0]).is_finite()).then(|| misfit(ENDPOINT_PROBES[0]));
    let residual = misfit(NODE_COUNT / 4) + misfit(NODE_COUNT / 2) + probed.unwrap_or(0.0);
    let at_one = values[outer] * (-slope * ln_t(outer)).exp();
    let power = slope + 1.0;
    if power < 1e-9 && residual < 1e-9 && subinterval.split(Measure::Continuous).is_none() {
        let estimate = IntegralEstimate {
            value: f64::INFINITY.copysign(at_one),
            absolute: f64::INFINITY,
            error: 0.0,
        };
        return Some((estimate, PanelDensity::Power(1.0)));
    }
    let value = at_one / power;
    // The mass beyond the probe counts as error, unless no floating-point number lies there.
    let is_outermost = subinterval.far * PROBE_OFFSET
        < 1e3 * f64::EPSILON * subinterval.anchor.abs()
        || subinterval.split(Measure::Continuous).is_none();
    let error = value.abs()
        * (residual * (1.0 + 1.0 / power)
            + if is_outermost { 0.0 } else { PROBE_OFFSET.powf(power) });
    (power > 0.0 && error.is_finite()).then_some((
        IntegralEstimate { value, absolute: value.abs(), error },
        PanelDensity::Power(power),
    ))
}
