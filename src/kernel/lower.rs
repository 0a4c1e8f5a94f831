//! Lowers row expressions to the operations that have SIMD implementations.
//!
//! Related functions are lowered to common subexpressions, so that a softplus and its two
//! derivatives share one exponential.

use crate::expr::{Binary, Expr, Op, Unary, rewrite_all};

/// Integer powers up to this exponent are faster as repeated multiplications.
const MAX_UNROLLED_EXPONENT: f64 = 16.0;

/// The first `sum_count` expressions are only summed, so their products may be reassociated.
pub fn lower_to_vector_ops(roots: &[Expr], sum_count: usize) -> Vec<Expr> {
    rewrite_all(roots, |node, args| {
        if !node.depends_on_row() {
            return None;
        }
        match (node.op(), args) {
            (Op::Unary(function), [a]) => lower_unary(*function, a),
            (Op::Binary(Binary::Pow), [base, power]) => lower_power(base, power),
            (Op::Binary(Binary::Div), [a, b]) if sum_count > 0 && !b.depends_on_row() => {
                Some(multiply_by_scalar(a, b.apply(Unary::Recip)))
            }
            (Op::Binary(Binary::Mul), [a, b] | [b, a]) if sum_count > 0 && !b.depends_on_row() => {
                Some(multiply_by_scalar(a, b.clone()))
            }
            _ => None,
        }
    })
}

fn lower_unary(function: Unary, a: &Expr) -> Option<Expr> {
    use Unary::*;
    // |x - y| and |y - x| must be one node.
    let magnitude = || match a.match_unary(Neg).unwrap_or(a).match_binary(Binary::Sub) {
        Some((x, y)) if x.sort_key() > y.sort_key() => (y - x).apply(Abs),
        _ => a.apply(Abs),
    };
    let decay = || (-magnitude()).exp();
    // Clamping gives a ratio its limit at infinity, instead of inf / inf.
    let clamp = |value: &Expr| value.combine(Binary::Min, f64::MAX);
    Some(match function {
        StopGradient => a.clone(),
        Softplus => a.combine(Binary::Max, 0.0) + decay().apply(Ln1p),
        InvLogit => a.less(0.0).select(decay(), 1.0) * (1.0 + decay()).apply(Recip),
        Ln1mExp => {
            let near_zero = Expr::from(-std::f64::consts::LN_2).less(a);
            near_zero.select((-a.apply(ExpM1)).apply(Ln), (-a.exp()).apply(Ln1p))
        }
        Phi => a.apply(LnPhi).exp(),
        Ln1pRatio => a.equals(0.0).select(1.0, clamp(&a.apply(Ln1p)) / a),
        ExpM1Ratio => a.equals(0.0).select(1.0, a.apply(ExpM1) / clamp(a)),
        _ => return None,
    })
}

fn lower_power(base: &Expr, power: &Expr) -> Option<Expr> {
    match power.as_constant() {
        Some(n) if n.fract() == 0.0 && n.abs() <= MAX_UNROLLED_EXPONENT => {
            let base = if n < 0.0 { base.apply(Unary::Recip) } else { base.clone() };
            Some(unroll_integer_power(&base, n.abs() as u32))
        }
        Some(n) if n.fract() != 0.0 => Some((n * base.apply(Unary::Ln)).exp()),
        _ => None,
    }
}

fn unroll_integer_power(base: &Expr, n: u32) -> Expr {
    if n <= 1 {
        base.pow(f64::from(n))
    } else {
        unroll_integer_power(base, n / 2) * unroll_integer_power(base, n - n / 2)
    }
}

/// `row * scalar`, with one multiplication however many scalars there were.
fn multiply_by_scalar(row: &Expr, scalar: Expr) -> Expr {
    if let Some(inner) = row.match_unary(Unary::Neg) {
        return multiply_by_scalar(inner, scalar * -1.0);
    }
    match row.match_binary(Binary::Mul) {
        Some((inner, earlier) | (earlier, inner)) if !earlier.depends_on_row() => {
            inner * (earlier * scalar)
        }
        _ => row * scalar,
    }
}
