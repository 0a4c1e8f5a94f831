//! A table of the inverse cdf, for many draws from one distribution.

use super::inverse_cdf::{CdfSegment, InverseCdf, SegmentDensity};
use crate::math::gauss_kronrod::Interpolant;

/// The maximum absolute error of the tabulated cdf.
const TOLERANCE: f64 = 1e-10;
/// Segments with less mass than this are sampled too rarely to justify a table.
const MIN_TABULATED_MASS: f64 = 1e-4;

pub struct Sampler {
    inverse_cdf: InverseCdf,
    cells: Vec<SamplerCell>,
    /// For each equal slice of probability, the index of the first cell that overlaps it.
    guide: Vec<u32>,
}

struct SamplerCell {
    /// The probability to the left of the cell.
    cumulative: f64,
    mass: f64,
    segment: usize,
    /// The segment's t as a cubic in the fraction of the cell's mass; `None` to invert the segment
    /// directly.
    cubic: Option<[f64; 4]>,
}

impl Sampler {
    pub fn new(inverse_cdf: InverseCdf) -> Sampler {
        let mut cells = Vec::new();
        for (index, segment) in inverse_cdf.segments.iter().enumerate() {
            match &segment.density {
                SegmentDensity::Smooth(density, total) if segment.mass > MIN_TABULATED_MASS => {
                    let table = Tabulation { segment, index, density, total: *total };
                    let start = if segment.subinterval.is_increasing() { -1.0 } else { 1.0 };
                    table.append_cells(
                        table.create_knot(start),
                        table.create_knot(-start),
                        &mut cells,
                    );
                }
                _ => cells.push(SamplerCell {
                    cumulative: segment.cumulative,
                    mass: segment.mass,
                    segment: index,
                    cubic: None,
                }),
            }
        }
        let slices = 2 * cells.len();
        let first = |slice: usize| {
            cells.partition_point(|cell| cell.cumulative <= slice as f64 / slices as f64).max(1)
                as u32
                - 1
        };
        let guide = (0..=slices).map(first).collect();
        Sampler { inverse_cdf, cells, guide }
    }

    /// The draw for a uniform number in (0, 1).
    pub fn draw(&self, p: f64) -> f64 {
        let mut index = self.guide[(p * (self.guide.len() - 1) as f64) as usize] as usize;
        while self.cells.get(index + 1).is_some_and(|next| next.cumulative <= p) {
            index += 1;
        }
        let cell = &self.cells[index];
        let segment = &self.inverse_cdf.segments[cell.segment];
        self.inverse_cdf.round_to_support(match cell.cubic {
            Some(cubic) => segment.map_to_interior(
                0.5 + 0.5 * evaluate_cubic(cubic, (p - cell.cumulative) / cell.mass),
            ),
            None => segment.invert(((p - segment.cumulative) / segment.mass).clamp(0.0, 1.0)),
        })
    }
}

struct Tabulation<'a> {
    segment: &'a CdfSegment,
    index: usize,
    density: &'a Interpolant,
    total: f64,
}

#[derive(Clone, Copy)]
struct Knot {
    t: f64,
    p: f64,
    /// dt/dp
    slope: f64,
}

impl Tabulation<'_> {
    fn create_knot(&self, t: f64) -> Knot {
        let (along, is_increasing) =
            (self.density.integral(t) / self.total, self.segment.subinterval.is_increasing());
        let p = self.segment.cumulative
            + self.segment.mass * if is_increasing { along } else { 1.0 - along };
        let slope = self.total / (self.segment.mass * self.density.value(t));
        Knot { t, p, slope: if is_increasing { slope } else { -slope } }
    }

    /// Bisects between two knots until the cubic Hermite interpolant inverts the cdf within
    /// `TOLERANCE`.
    fn append_cells(&self, left: Knot, right: Knot, cells: &mut Vec<SamplerCell>) {
        let (mass, width) = (right.p - left.p, right.t - left.t);
        let (a, b) = (left.slope * mass, right.slope * mass);
        let cubic = [left.t, a, 3.0 * width - 2.0 * a - b, a + b - 2.0 * width];
        let fits = |fraction: f64| {
            let t = evaluate_cubic(cubic, fraction);
            t.abs() <= 1.0 && (self.create_knot(t).p - left.p - fraction * mass).abs() < TOLERANCE
        };
        let monotone = [a, b].iter().all(|slope| (0.0..=3.0).contains(&(slope / width)));
        let fitted = monotone && fits(0.35) && fits(0.7);
        if fitted || mass < MIN_TABULATED_MASS * MIN_TABULATED_MASS || width.abs() < 1e-6 {
            cells.push(SamplerCell {
                cumulative: left.p,
                mass,
                segment: self.index,
                cubic: fitted.then_some(cubic),
            });
        } else {
            let middle = self.create_knot(0.5 * (left.t + right.t));
            self.append_cells(left, middle, cells);
            self.append_cells(middle, right, cells);
        }
    }
}

fn evaluate_cubic([a, b, c, d]: [f64; 4], s: f64) -> f64 {
    a + s * (b + s * (c + s * d))
}
