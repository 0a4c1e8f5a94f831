//! The inverse cdf, built from the panels of an integral.

use super::adaptive::Partition;
use super::integrand::BoundIntegrand;
use super::panel::{PanelDensity, Subinterval};
use crate::expr::Measure;
use crate::math::gauss_kronrod::Interpolant;

/// A probability within this relative roundoff of a cumulative sum maps to the last term of that
/// sum.
const TIE_TOLERANCE: f64 = 1e-12;

pub struct InverseCdf {
    /// In increasing order of x.
    pub(super) segments: Vec<CdfSegment>,
    pub(super) measure: Measure,
}

pub(super) struct CdfSegment {
    pub subinterval: Subinterval,
    /// The probability to the left of the segment.
    pub cumulative: f64,
    pub mass: f64,
    pub density: SegmentDensity,
}

pub(super) enum SegmentDensity {
    /// The density on [-1, 1], and its integral.
    Smooth(Box<Interpolant>, f64),
    Power(f64),
    /// Each integer, in increasing order, with the cumulative fraction of the segment's mass.
    Terms(Vec<(f64, f64)>),
}

impl BoundIntegrand<'_> {
    /// `None` where the mass is zero or infinite.
    pub fn build_inverse_cdf(&self, lo: f64, hi: f64) -> Option<InverseCdf> {
        InverseCdf::new(Partition::refine(self, lo, hi))
    }
}

impl InverseCdf {
    fn new(partition: Partition) -> Option<InverseCdf> {
        let log_mass = partition.sum_panels().log_mass();
        let mut segments = Vec::new();
        for panel in partition.panels.iter().filter(|_| log_mass.is_finite()) {
            let mass = panel.estimates[0].value * (panel.log_scale - log_mass).exp();
            if mass > 1e-300 {
                let curve = SegmentDensity::new(
                    &panel.subinterval,
                    &panel.density,
                    panel.estimates[0].value,
                );
                segments.push(CdfSegment {
                    subinterval: panel.subinterval,
                    cumulative: 0.0,
                    mass,
                    density: curve,
                });
            }
        }
        segments
            .sort_by(|a, b| a.subinterval.map_to_x(0.5).total_cmp(&b.subinterval.map_to_x(0.5)));
        let mut cumulative = 0.0;
        for segment in &mut segments {
            segment.cumulative = cumulative;
            cumulative += segment.mass;
        }
        (!segments.is_empty()).then_some(InverseCdf { segments, measure: partition.measure })
    }

    pub fn quantile(&self, p: f64) -> f64 {
        if !(0.0..=1.0).contains(&p) {
            return f64::NAN;
        }
        let p = if self.measure == Measure::Counting { p * (1.0 - TIE_TOLERANCE) } else { p };
        let segment = &self.segments
            [self.segments.partition_point(|segment| segment.cumulative < p).max(1) - 1];
        self.round_to_support(
            segment.invert(((p - segment.cumulative) / segment.mass).clamp(0.0, 1.0)),
        )
    }

    pub(super) fn round_to_support(&self, x: f64) -> f64 {
        if self.measure == Measure::Counting { (x - 0.5).ceil() + 0.0 } else { x }
    }
}

impl CdfSegment {
    /// The x that has `fraction` of this segment's mass to its left.
    pub fn invert(&self, fraction: f64) -> f64 {
        let oriented = if self.subinterval.is_increasing() { fraction } else { 1.0 - fraction };
        let t = match &self.density {
            SegmentDensity::Terms(terms) => {
                return terms[terms.partition_point(|term| term.1 < fraction).min(terms.len() - 1)]
                    .0;
            }
            SegmentDensity::Power(power) => oriented.powf(1.0 / power),
            SegmentDensity::Smooth(density, total) => {
                0.5 + 0.5 * invert_integral(density, oriented * total, 2.0 * oriented - 1.0)
            }
        };
        self.map_to_interior(t)
    }

    /// Maps t to x, excluding an open endpoint.
    pub fn map_to_interior(&self, t: f64) -> f64 {
        let Subinterval { anchor, direction, .. } = self.subinterval;
        let x = self.subinterval.map_to_x(t).clamp(f64::MIN, f64::MAX);
        match x == anchor {
            true if direction > 0.0 => x.next_up(),
            true => x.next_down(),
            false => x,
        }
    }
}

impl SegmentDensity {
    fn new(subinterval: &Subinterval, shape: &PanelDensity, total: f64) -> SegmentDensity {
        match shape {
            PanelDensity::Power(power) => SegmentDensity::Power(*power),
            PanelDensity::Smooth(values) => {
                let density = Interpolant::new(values);
                let total = density.integral(1.0);
                SegmentDensity::Smooth(Box::new(density), total)
            }
            PanelDensity::Terms(masses) => {
                let at = |i: usize| {
                    subinterval.anchor + subinterval.direction * (subinterval.near + 0.5 + i as f64)
                };
                let mut terms: Vec<_> = (0..masses.len())
                    .filter(|&i| masses[i] > 0.0)
                    .map(|i| (at(i), masses[i]))
                    .collect();
                terms.sort_by(|a, b| a.0.total_cmp(&b.0));
                let mut running = 0.0;
                for term in &mut terms {
                    running += term.1 / total;
                    term.1 = running;
                }
                SegmentDensity::Terms(terms)
            }
        }
    }
}

/// Solves `density.integral(t) = target` by safeguarded Newton iteration.
fn invert_integral(density: &Interpolant, target: f64, mut t: f64) -> f64 {
    let (mut lo, mut hi) = (-1.0, 1.0);
    for _ in 0..60 {
        let excess = density.integral(t) - target;
        *(if excess > 0.0 { &mut hi } else { &mut lo }) = t;
        let next = t - excess / density.value(t);
        if (next - t).abs() < 1e-9 {
            return next.clamp(lo, hi);
        }
        t = if lo < next && next < hi { next } else { 0.5 * (lo + hi) };
    }
    t
}
