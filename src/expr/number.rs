//! Implements num-dual's number traits for [`Expr`], so that dual arithmetic builds expressions.

use std::cmp::Ordering;
use std::f64::consts::{LN_2, LN_10};
use std::fmt;

use num_dual::{DualNum, DualStruct, Mappable};
use num_traits::{FromPrimitive, Inv, Num, One, Signed, Zero};

use super::function::{Binary, Unary};
use super::node::{Expr, Op};

/// The component type of a dual number: an expression, or `f64` in tests.
pub trait Number: DualNum<Primitive = f64> {
    fn from_op(op: Op, args: &[Self]) -> Self;

    fn unary(&self, function: Unary) -> Self {
        Self::from_op(Op::Unary(function), std::slice::from_ref(self))
    }

    fn binary(&self, operation: Binary, other: &Self) -> Self {
        Self::from_op(Op::Binary(operation), &[self.clone(), other.clone()])
    }
}

impl Number for Expr {
    fn from_op(op: Op, args: &[Expr]) -> Expr {
        Expr::from_op(op, args)
    }
}

macro_rules! functions {
    ($($method:ident: $function:ident),*) => {
        $(fn $method(&self) -> Expr { self.apply(Unary::$function) })*
    };
}

// num-dual requires this whenever any crate in a build has its default features.
impl ndarray::ScalarOperand for Expr {}

impl DualNum for Expr {
    type Primitive = f64;
    type InnerDual = Expr;
    const NDERIV: usize = 0;

    functions!(recip: Recip, sqrt: Sqrt, exp: Exp, exp_m1: ExpM1, ln: Ln, ln_1p: Ln1p, sin: Sin,
        cos: Cos, tan: Tan, asin: Asin, acos: Acos, atan: Atan, sinh: Sinh, cosh: Cosh, tanh: Tanh,
        asinh: Asinh, atanh: Atanh);

    fn from_re(re: Expr) -> Expr {
        re
    }
    fn scale(self, factor: &Expr) -> Expr {
        self * factor
    }
    fn powi(&self, n: i32) -> Expr {
        self.pow(f64::from(n))
    }
    fn powf(&self, n: f64) -> Expr {
        self.pow(n)
    }
    fn cbrt(&self) -> Expr {
        self.signum() * self.abs().pow(1.0 / 3.0)
    }
    fn exp2(&self) -> Expr {
        (self * LN_2).exp()
    }
    fn log(&self, base: f64) -> Expr {
        self.ln() / base.ln()
    }
    fn log2(&self) -> Expr {
        self.ln() / LN_2
    }
    fn log10(&self) -> Expr {
        self.ln() / LN_10
    }
    fn sin_cos(&self) -> (Expr, Expr) {
        (self.sin(), self.cos())
    }
    fn atan2(&self, x: Expr) -> Expr {
        2.0 * (self / ((self * self + &x * &x).sqrt() + x)).atan()
    }
    fn acosh(&self) -> Expr {
        (self * self - 1.0).sqrt().asinh()
    }
    fn sph_j0(&self) -> Expr {
        self.sin() / self
    }
    fn sph_j1(&self) -> Expr {
        (self.sph_j0() - self.cos()) / self
    }
    fn sph_j2(&self) -> Expr {
        3.0 * self.sph_j1() / self - self.sph_j0()
    }
}

impl DualStruct for Expr {
    type Real = f64;
    type Inner = Expr;

    fn re(&self) -> f64 {
        self.as_constant().unwrap_or(f64::NAN)
    }
    fn from_inner(inner: &Expr) -> Expr {
        inner.clone()
    }
}

impl Mappable<Expr> for Expr {
    type Output<O> = O;

    fn map_dual<M: Fn(Expr) -> O, O>(self, map: M) -> O {
        map(self)
    }
}

impl Zero for Expr {
    fn zero() -> Expr {
        0.0.into()
    }
    fn is_zero(&self) -> bool {
        self.is_constant(0.0)
    }
}

impl One for Expr {
    fn one() -> Expr {
        1.0.into()
    }
}

impl Num for Expr {
    type FromStrRadixErr = <f64 as Num>::FromStrRadixErr;

    fn from_str_radix(text: &str, radix: u32) -> Result<Expr, Self::FromStrRadixErr> {
        f64::from_str_radix(text, radix).map(Expr::constant)
    }
}

impl Signed for Expr {
    functions!(abs: Abs, signum: Sign);

    fn abs_sub(&self, other: &Expr) -> Expr {
        (self - other).combine(Binary::Max, 0.0)
    }
    fn is_positive(&self) -> bool {
        self.range().lo > 0.0
    }
    fn is_negative(&self) -> bool {
        self.range().hi < 0.0
    }
}

impl Inv for Expr {
    type Output = Expr;

    fn inv(self) -> Expr {
        self.recip()
    }
}

impl FromPrimitive for Expr {
    fn from_i64(n: i64) -> Option<Expr> {
        Expr::from_f64(n as f64)
    }
    fn from_u64(n: u64) -> Option<Expr> {
        Expr::from_f64(n as f64)
    }
    fn from_f64(n: f64) -> Option<Expr> {
        Some(n.into())
    }
}

impl PartialOrd for Expr {
    fn partial_cmp(&self, other: &Expr) -> Option<Ordering> {
        if self == other { Some(Ordering::Equal) } else { self.re().partial_cmp(&other.re()) }
    }
}

impl PartialEq<f64> for Expr {
    fn eq(&self, other: &f64) -> bool {
        self.is_constant(*other)
    }
}

impl PartialOrd<f64> for Expr {
    fn partial_cmp(&self, other: &f64) -> Option<Ordering> {
        self.re().partial_cmp(other)
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
