//! The arithmetic common to `f64` and SIMD vectors.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// One or several `f64`s, for formulas without branches.
///
/// Code over this trait is `#[inline(always)]`, so that it takes its caller's instruction set.
pub(super) trait Real:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    /// `value` broadcast like `self`, which carries the SIMD token.
    fn constant(self, value: f64) -> Self;
    /// `self * factor + term`, fused only where the hardware supports it.
    fn multiply_add(self, factor: Self, term: Self) -> Self;
    /// `then` where `self < limit`, and `otherwise` elsewhere.
    fn select_below(self, limit: f64, then: Self, otherwise: Self) -> Self;
    fn magnitude(self) -> Self;
    fn exponential(self) -> Self;
    /// The logarithm of a positive, normal number.
    fn logarithm(self) -> Self;
    /// The logarithm of `1 + self`, for `self` between -1 and 1e300.
    fn logarithm_1p(self) -> Self;

    #[inline(always)]
    fn inverse(self) -> Self {
        self.constant(1.0) / self
    }

    /// The polynomial with these coefficients (two or more), the constant term first.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: &[f64; N]) -> Self {
        // Separate Horner recurrences for the odd and even terms halve the dependency chain.
        let square = self * self;
        let mut even = self.constant(coefficients[(N - 1) / 2 * 2]);
        let mut odd = self.constant(coefficients[N / 2 * 2 - 1]);
        for k in (0..(N - 1) / 2).rev() {
            even = even.multiply_add(square, self.constant(coefficients[2 * k]));
        }
        for k in (0..N / 2 - 1).rev() {
            odd = odd.multiply_add(square, self.constant(coefficients[2 * k + 1]));
        }
        odd.multiply_add(self, even)
    }
}

impl Real for f64 {
    #[inline(always)]
    fn constant(self, value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn multiply_add(self, factor: f64, term: f64) -> f64 {
        self * factor + term
    }

    #[inline(always)]
    fn select_below(self, limit: f64, then: f64, otherwise: f64) -> f64 {
        if self < limit { then } else { otherwise }
    }

    #[inline(always)]
    fn magnitude(self) -> f64 {
        self.abs()
    }

    #[inline(always)]
    fn exponential(self) -> f64 {
        self.exp()
    }

    #[inline(always)]
    fn logarithm(self) -> f64 {
        self.ln()
    }

    #[inline(always)]
    fn logarithm_1p(self) -> f64 {
        self.ln_1p()
    }
}
