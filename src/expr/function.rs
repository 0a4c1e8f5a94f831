//! The elementary and special functions of the graph, and their values at numeric arguments.

use crate::math::{self, Tail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Neg,
    Recip,
    Sqrt,
    Abs,
    Sign,
    Floor,
    Not,
    /// The argument, treated as a constant by derivatives.
    StopGradient,
    Exp,
    ExpM1,
    Ln,
    Ln1p,
    /// ln(1 + exp(z))
    Softplus,
    /// ln(1 - exp(z))
    Ln1mExp,
    InvLogit,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Atanh,
    GammaSign,
    LnGamma,
    Digamma,
    Trigamma,
    Erf,
    Phi,
    LnPhi,
    InverseMillsRatio,
    InverseMillsRatioDerivative,
    LnBesselI0,
    /// The derivative of this order of I1 / I0.
    BesselRatio(u32),
    /// ln(1 + y) / y
    Ln1pRatio,
    /// (exp(y) - 1) / y
    ExpM1Ratio,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    /// Zero times anything is zero; see [`mul_strong_zero`].
    Mul,
    Div,
    Pow,
    Min,
    Max,
    Less,
    LessEqual,
    Equal,
    And,
    Or,
    /// lgamma(a + d) - lgamma(a), and the same for the next two derivatives.
    LnRising,
    DigammaDifference,
    TrigammaDifference,
    /// The derivative of this order at the first operand. The second operand is the derivative one
    /// order lower, from which the vector form is computed.
    Ln1pRatioDerivative(u32),
    ExpM1RatioDerivative(u32),
    /// The derivative of this order in s of Hurwitz's zeta(s, q).
    Zeta(u32),
}

/// The logarithm of a special function whose value and derivatives share one iterative method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    /// A regularised incomplete gamma function of (shape, x).
    Gamma(Tail),
    /// A regularised incomplete beta function of (a, b, x).
    Beta(Tail),
    /// The modified Bessel functions of (order, x).
    BesselI,
    BesselK,
    /// The bivariate normal cdf of (a, b, rho).
    Phi2,
}

/// A product that is zero if either factor is, even with an infinity or NaN, as `0 * log(0)` needs.
#[inline(always)]
pub fn mul_strong_zero(a: f64, b: f64) -> f64 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}

/// The indices of the upper triangle of a square matrix, in row-major order.
pub fn upper_triangle_indices(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(move |i| (i..size).map(move |j| (i, j)))
}

impl Unary {
    #[inline]
    pub fn apply(self, x: f64) -> f64 {
        use Unary::*;
        match self {
            Neg => -x,
            Recip => 1.0 / x,
            Sqrt => x.sqrt(),
            Abs => x.abs(),
            Sign if x == 0.0 => 0.0,
            Sign => x.signum(),
            Floor => x.floor(),
            Not => f64::from(x == 0.0),
            StopGradient => x,
            Exp => x.exp(),
            ExpM1 => x.exp_m1(),
            Ln => x.ln(),
            Ln1p => x.ln_1p(),
            Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Ln1mExp if x > -std::f64::consts::LN_2 => (-x.exp_m1()).ln(),
            Ln1mExp => (-x.exp()).ln_1p(),
            InvLogit => 1.0 / (1.0 + (-x).exp()),
            Sin => x.sin(),
            Cos => x.cos(),
            Tan => x.tan(),
            Asin => x.asin(),
            Acos => x.acos(),
            Atan => x.atan(),
            Sinh => x.sinh(),
            Cosh => x.cosh(),
            Tanh => x.tanh(),
            Asinh => x.asinh(),
            Atanh => x.atanh(),
            GammaSign if x < 0.0 && x.fract() != 0.0 && x.floor() % 2.0 != 0.0 => -1.0,
            GammaSign => 1.0,
            LnGamma => math::ln_gamma(x),
            Digamma => math::digamma(x),
            Trigamma => math::trigamma(x),
            Erf => math::erf(x),
            Phi => math::phi(x),
            LnPhi => math::ln_phi(x),
            InverseMillsRatio => math::inverse_mills_ratio(x),
            InverseMillsRatioDerivative => math::inverse_mills_ratio_derivative(x),
            LnBesselI0 => math::ln_bessel_i0(x),
            BesselRatio(order) => math::bessel_ratio(order, x),
            Ln1pRatio => math::ln_1p_ratio(0, x),
            ExpM1Ratio => math::exp_m1_ratio(0, x),
        }
    }
}

impl Binary {
    #[inline]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        use Binary::*;
        match self {
            Add => a + b,
            Sub => a - b,
            Mul => mul_strong_zero(a, b),
            Div => a / b,
            Pow if b == 2.0 => a * a,
            Pow => a.powf(b),
            Min | Max if a.is_nan() || b.is_nan() => f64::NAN,
            Min => a.min(b),
            Max => a.max(b),
            Less => f64::from(a < b),
            LessEqual => f64::from(a <= b),
            Equal => f64::from(a == b),
            And => f64::from(a != 0.0 && b != 0.0),
            Or => f64::from(a != 0.0 || b != 0.0),
            LnRising => math::ln_rising(a, b),
            DigammaDifference => math::digamma_difference(a, b),
            TrigammaDifference => math::trigamma_difference(a, b),
            Ln1pRatioDerivative(order) => math::ln_1p_ratio(order, a),
            ExpM1RatioDerivative(order) => math::exp_m1_ratio(order, a),
            Zeta(order) => math::zeta(order, a, b),
        }
    }
}

impl Special {
    pub fn evaluate(self, args: &[f64]) -> f64 {
        match self {
            Special::Gamma(tail) => math::ln_gamma_inc(tail, args[0], args[1]),
            Special::Beta(tail) => math::ln_beta_inc(tail, args[0], args[1], args[2]),
            Special::BesselI | Special::BesselK => self.evaluate_partials(args)[0],
            Special::Phi2 => math::ln_phi2(args[0], args[1], args[2]),
        }
    }

    /// For each element of [`Special::evaluate_partials`], the arguments that it differentiates.
    pub fn list_partials(self) -> &'static [&'static [usize]] {
        match self {
            Special::Phi2 => &[&[]],
            Special::Gamma(_) | Special::BesselI | Special::BesselK => {
                &[&[], &[0], &[1], &[0, 0], &[0, 1], &[1, 1]]
            }
            Special::Beta(_) => {
                &[&[], &[0], &[1], &[2], &[0, 0], &[0, 1], &[0, 2], &[1, 1], &[1, 2], &[2, 2]]
            }
        }
    }

    pub fn evaluate_partials(self, args: &[f64]) -> [f64; 10] {
        let pad =
            |partials: &[f64]| std::array::from_fn(|i| partials.get(i).copied().unwrap_or(0.0));
        match self {
            Special::Gamma(tail) => pad(&math::ln_gamma_inc_partials(tail, args[0], args[1])),
            Special::Beta(tail) => math::ln_beta_inc_partials(tail, args[0], args[1], args[2]),
            Special::BesselI => pad(&math::ln_bessel_i_partials(args[0], args[1])),
            Special::BesselK => pad(&math::ln_bessel_k_partials(args[0], args[1])),
            Special::Phi2 => pad(&[self.evaluate(args)]),
        }
    }

    /// The other tail of an incomplete function.
    pub(super) fn complement(self) -> Option<Special> {
        let other = |tail| if tail == Tail::Lower { Tail::Upper } else { Tail::Lower };
        match self {
            Special::Gamma(tail) => Some(Special::Gamma(other(tail))),
            Special::Beta(tail) => Some(Special::Beta(other(tail))),
            _ => None,
        }
    }
}
