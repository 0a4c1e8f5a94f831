//! Interval arithmetic, which bounds every node from the declared domains of its leaves.

use super::function::{Binary, Unary, mul_strong_zero};

const INF: f64 = f64::INFINITY;
/// Represents an open bound at zero.
const MIN_SUBNORMAL: f64 = f64::from_bits(1);

/// Bounds on the values of a node, excluding NaN. An open bound is stored as the nearest interior
/// number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub lo: f64,
    pub hi: f64,
    /// All values are integers.
    pub is_integer: bool,
}

impl Interval {
    pub const ANY: Interval = Interval::new(-INF, INF);
    pub const BOOLEAN: Interval = Interval { lo: 0.0, hi: 1.0, is_integer: true };
    const POSITIVE: Interval = Interval::new(MIN_SUBNORMAL, INF);
    const PROBABILITY: Interval = Interval::new(MIN_SUBNORMAL, 1.0f64.next_down());

    pub const fn new(lo: f64, hi: f64) -> Interval {
        let lo = if lo.is_nan() { -INF } else { lo };
        let hi = if hi.is_nan() { INF } else { hi };
        Interval { lo, hi, is_integer: false }
    }

    pub fn point(value: f64) -> Interval {
        Interval::new(value, value).with_integer(value.fract() == 0.0)
    }

    pub fn with_integer(self, is_integer: bool) -> Interval {
        Interval { is_integer, ..self }
    }

    pub fn intersect(self, other: Interval) -> Interval {
        let is_integer = self.is_integer || other.is_integer;
        Interval::new(self.lo.max(other.lo), self.hi.min(other.hi)).with_integer(is_integer)
    }

    pub fn hull(self, other: Interval) -> Interval {
        let is_integer = self.is_integer && other.is_integer;
        Interval::new(self.lo.min(other.lo), self.hi.max(other.hi)).with_integer(is_integer)
    }

    /// Contains zero, or has an open bound at zero.
    pub fn touches_zero(self) -> bool {
        self.lo <= MIN_SUBNORMAL && self.hi >= -MIN_SUBNORMAL
    }

    pub(super) fn apply_unary(self, function: Unary) -> Interval {
        use Unary::*;
        let increasing = |from: f64, to: f64| {
            Interval::new(function.apply(self.lo.max(from)), function.apply(self.hi.min(to)))
        };
        match function {
            Neg => Interval { lo: -self.hi, hi: -self.lo, ..self },
            Recip if self.lo >= 0.0 => {
                Interval::new((1.0 / self.hi).min(f64::MAX), 1.0 / self.lo.abs())
                    .intersect(Interval::POSITIVE)
            }
            Recip if self.hi <= 0.0 => self.apply_unary(Neg).apply_unary(Recip).apply_unary(Neg),
            Abs => {
                Interval { lo: self.lo.max(-self.hi).max(0.0), hi: self.hi.max(-self.lo), ..self }
            }
            StopGradient => self,
            Sign | Floor => increasing(-INF, INF).with_integer(true),
            GammaSign => Interval::new(-1.0, 1.0).with_integer(true),
            Exp | Softplus => {
                let range = increasing(-INF, INF);
                Interval::new(range.lo.max(MIN_SUBNORMAL), range.hi.max(MIN_SUBNORMAL))
            }
            InvLogit | Phi => Interval::PROBABILITY,
            ExpM1 | Atan | Sinh | Tanh | Asinh | Erf | LnPhi | BesselRatio(0) => {
                increasing(-INF, INF)
            }
            Sqrt | Ln => increasing(0.0, INF),
            Ln1p => increasing(-1.0, INF),
            Asin | Atanh => increasing(-1.0, 1.0),
            Ln1mExp => Interval::new(-INF, 0.0),
            Sin | Cos => Interval::new(-1.0, 1.0),
            Cosh => Interval::new(1.0, INF),
            Acos | LnBesselI0 | InverseMillsRatio => Interval::new(0.0, INF),
            Ln1pRatio | ExpM1Ratio => Interval::POSITIVE,

            _ => Interval::ANY,
        }
    }

    pub(super) fn apply_binary(self, operation: Binary, other: Interval) -> Interval {
        let is_integer = self.is_integer && other.is_integer;
        match operation {
            Binary::Add => {
                Interval::new(self.lo + other.lo, self.hi + other.hi).with_integer(is_integer)
            }
            Binary::Sub => self.apply_binary(Binary::Add, other.apply_unary(Unary::Neg)),
            Binary::Mul => {
                // Underflow must not move an open bound onto zero.
                let corner = |a: f64, b: f64| match mul_strong_zero(a, b) {
                    0.0 if a != 0.0 && b != 0.0 => Interval::point(MIN_SUBNORMAL.copysign(a * b)),
                    product => Interval::point(product),
                };
                let low = corner(self.lo, other.lo).hull(corner(self.lo, other.hi));
                low.hull(corner(self.hi, other.lo))
                    .hull(corner(self.hi, other.hi))
                    .with_integer(is_integer)
            }
            Binary::Div => self.apply_binary(Binary::Mul, other.apply_unary(Unary::Recip)),
            Binary::Pow => self.pow(other),
            Binary::Zeta(0) if self.lo >= 1.0 && other.lo >= 0.0 => {
                Interval::new(if other.hi <= 1.0 { 1.0 } else { MIN_SUBNORMAL }, INF)
            }
            Binary::Min => {
                Interval::new(self.lo.min(other.lo), self.hi.min(other.hi)).with_integer(is_integer)
            }
            Binary::Max => {
                Interval::new(self.lo.max(other.lo), self.hi.max(other.hi)).with_integer(is_integer)
            }
            _ => Interval::ANY,
        }
    }

    pub(super) fn pow(self, exponent: Interval) -> Interval {
        let even = exponent.lo == exponent.hi && exponent.lo % 2.0 == 0.0;
        let base = if even { self.apply_unary(Unary::Abs) } else { self };
        if base.lo < 0.0 && exponent.is_integer {
            return Interval::ANY;
        }
        let range =
            base.apply_unary(Unary::Ln).apply_binary(Binary::Mul, exponent).apply_unary(Unary::Exp);
        // Only the comparisons with 0 and 1 are exact after the rounding in exp and ln.
        let lo = if range.lo >= 1.0 {
            1.0
        } else if base.lo > 0.0 {
            MIN_SUBNORMAL
        } else {
            0.0
        };
        Interval::new(lo, if range.hi <= 1.0 { 1.0 } else { INF })
    }
}
