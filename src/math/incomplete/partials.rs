//! Converts one directly computed tail into either tail with all its derivatives.

use super::jet::Jet;

/// Which side of x a probability lies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tail {
    Lower,
    Upper,
}

impl Tail {
    /// The sign of the tail's derivative in x.
    pub fn sign(self) -> f64 {
        if self == Self::Lower { 1.0 } else { -1.0 }
    }
}

/// One tail, as computed by one of the methods.
///
/// Here "density" is the density times a span: x for the gamma, and x(1 - x) for the beta.
pub struct DirectTail<const N: usize> {
    pub tail: Tail,
    pub log: Jet<N>,
    /// The logarithm of the density over the tail.
    pub ratio: Jet<N>,
    /// The span times the second derivative of `log` in x over the first, where the method knows
    /// it. The general formula cancels far out.
    pub curvature: Option<f64>,
}

impl<const N: usize> DirectTail<N> {
    pub fn from_ratio(
        tail: Tail,
        ln_density: Jet<N>,
        ratio: Jet<N>,
        curvature: Option<f64>,
    ) -> Self {
        Self { tail, log: ln_density - ratio, ratio, curvature }
    }

    /// `ln_density_derivative` is the span times the derivative in x of the unscaled log-density.
    pub fn into_partials(
        self,
        requested: Tail,
        span: f64,
        ln_density_derivative: f64,
    ) -> Partials<N> {
        let (log, ratio, curvature) = if requested == self.tail {
            (self.log, self.ratio, self.curvature)
        } else {
            let log = self.log.ln_complement();
            (log, self.log + self.ratio - log, None)
        };
        if N == 0 || ratio.value == f64::NEG_INFINITY {
            return Partials { log, ..Partials::constant(0.0) };
        }
        let scaled = requested.sign() * ratio.value.exp();
        let x = if scaled.is_normal() {
            scaled / span
        } else {
            requested.sign() * (ratio.value - span.ln()).exp()
        };
        // An overflow times an exact zero is zero.
        let times_x = |factor: f64| if x == 0.0 || factor == 0.0 { 0.0 } else { x * factor };
        let xx = times_x(curvature.unwrap_or(ln_density_derivative - scaled) / span);
        Partials { log, x, shape_x: ratio.gradient.map(times_x), xx }
    }
}

/// The logarithm of a tail and all its derivatives.
pub struct Partials<const N: usize> {
    pub log: Jet<N>,
    pub x: f64,
    pub shape_x: [f64; N],
    pub xx: f64,
}

impl<const N: usize> Partials<N> {
    /// Where all the probability lies in the tail `full`.
    pub fn degenerate(requested: Tail, full: Tail) -> Self {
        Self::constant(if requested == full { 0.0 } else { f64::NEG_INFINITY })
    }

    pub fn constant(value: f64) -> Self {
        Self { log: Jet::constant(value), x: 0.0, shape_x: [0.0; N], xx: 0.0 }
    }

    pub fn undefined() -> Self {
        let nan = f64::NAN;
        Self { log: Jet::constant(0.0) * nan, x: nan, shape_x: [nan; N], xx: nan }
    }
}
