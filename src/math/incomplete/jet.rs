//! A number with its gradient and Hessian in `N` shapes.
//!
//! This is a second-order dual number, dense and `Copy`; with `N = 0` it costs what an `f64` does.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Sub};

#[derive(Clone, Copy)]
pub struct Jet<const N: usize> {
    pub value: f64,
    pub gradient: [f64; N],
    /// Only `hessian[i][j]` with `i <= j` is stored.
    pub hessian: [[f64; N]; N],
}

impl<const N: usize> Jet<N> {
    #[inline(always)]
    pub fn new(
        value: f64,
        gradient: impl Fn(usize) -> f64,
        hessian: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let hessian = from_fn(|i| from_fn(|j| if i <= j { hessian(i, j) } else { 0.0 }));
        Self { value, gradient: from_fn(gradient), hessian }
    }

    #[inline(always)]
    pub fn constant(value: f64) -> Self {
        Self::new(value, |_| 0.0, |_, _| 0.0)
    }

    #[inline(always)]
    pub fn variable(index: usize, value: f64) -> Self {
        Self::new(value, |i| f64::from(i == index), |_, _| 0.0)
    }

    /// A function of `self`, from its value and first two derivatives; those only if needed.
    #[inline(always)]
    pub fn chain(self, value: f64, derivatives: impl FnOnce() -> [f64; 2]) -> Self {
        let [first, second] = if N == 0 { [0.0; 2] } else { derivatives() };
        Self::new(
            value,
            |i| first * self.gradient[i],
            |i, j| first * self.hessian[i][j] + second * self.gradient[i] * self.gradient[j],
        )
    }

    /// The same derivatives with a value that was found more accurately.
    #[inline(always)]
    pub fn with_value(self, value: f64) -> Self {
        Self { value, ..self }
    }

    pub fn exp(self) -> Self {
        let value = self.value.exp();
        self.chain(value, || [value; 2])
    }

    pub fn ln(self) -> Self {
        (self / self.value).chain(self.value.ln(), || [1.0, -1.0])
    }

    pub fn ln_1p(self) -> Self {
        (self + 1.0).ln().with_value(self.value.ln_1p())
    }

    /// ln(1 - exp(self)).
    pub fn ln_complement(self) -> Self {
        let (probability, rest) = (self.value.exp(), -self.value.exp_m1());
        let value = if probability < 0.5 { (-probability).ln_1p() } else { rest.ln() };
        if probability == 0.0 {
            return Self::constant(0.0);
        }
        (self / rest).chain(value, || [-probability, -probability])
    }

    /// Whether adding `self` to `sum` changes no component beyond its tolerance.
    #[inline(always)]
    pub fn is_negligible_in(&self, sum: &Self) -> bool {
        /// Derivatives need fewer digits than the value, and converge later.
        const DERIVATIVE_TOLERANCE: f64 = 1e-14;
        let is_significant =
            |part: f64, total: f64| part.abs() > DERIVATIVE_TOLERANCE * total.abs();
        !(self.value.abs() > f64::EPSILON * sum.value.abs()
            || (0..N).any(|i| {
                is_significant(self.gradient[i], sum.gradient[i])
                    || (i..N).any(|j| is_significant(self.hessian[i][j], sum.hessian[i][j]))
            }))
    }

    #[inline(always)]
    fn zip(self, other: Self, f: impl Fn(f64, f64) -> f64) -> Self {
        Self::new(
            f(self.value, other.value),
            |i| f(self.gradient[i], other.gradient[i]),
            |i, j| f(self.hessian[i][j], other.hessian[i][j]),
        )
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $right:ty, |$a:ident, $b:ident| $body:expr) => {
        impl<const N: usize> $trait<$right> for Jet<N> {
            type Output = Self;

            #[inline(always)]
            #[allow(clippy::suspicious_arithmetic_impl, reason = "the product rule adds")]
            fn $method(self, $b: $right) -> Self {
                let $a = self;
                $body
            }
        }
    };
}

operator!(Add, add, f64, |a, b| a.with_value(a.value + b));
operator!(Sub, sub, f64, |a, b| a.with_value(a.value - b));
operator!(Mul, mul, f64, |a, b| a.zip(a, |part, _| part * b));
operator!(Div, div, f64, |a, b| a.zip(a, |part, _| part / b));
operator!(Add, add, Self, |a, b| a.zip(b, f64::add));
operator!(Sub, sub, Self, |a, b| a.zip(b, f64::sub));
operator!(Mul, mul, Self, |a, b| Self::new(
    a.value * b.value,
    |i| a.gradient[i] * b.value + a.value * b.gradient[i],
    |i, j| (a.hessian[i][j] * b.value + a.value * b.hessian[i][j])
        + (a.gradient[i] * b.gradient[j] + a.gradient[j] * b.gradient[i]),
));
operator!(Div, div, Self, |a, b| {
    let inverse = 1.0 / b.value;
    let value = a.value * inverse;
    let gradient: [f64; N] = from_fn(|i| (a.gradient[i] - value * b.gradient[i]) * inverse);
    let cross = |i: usize, j: usize| gradient[i] * b.gradient[j] + gradient[j] * b.gradient[i];
    Self::new(
        value,
        |i| gradient[i],
        |i, j| (a.hessian[i][j] - value * b.hessian[i][j] - cross(i, j)) * inverse,
    )
});
