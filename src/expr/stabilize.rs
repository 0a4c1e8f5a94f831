//! Algebraic rewrites that avoid cancellation and removable singularities.

use std::sync::Arc;

use super::function::{Binary, Unary};
use super::node::{Expr, Op};

impl Expr {
    /// An equivalent, numerically stable expression, to differentiate and evaluate.
    pub fn stabilize(&self) -> Expr {
        let has_gammas =
            self.collect_nodes().iter().any(|node| node.match_unary(Unary::LnGamma).is_some());
        let mut has_ratios = false;
        self.rewrite(|node, args| match (node.op(), args) {
            (Op::Unary(Unary::Ln | Unary::Ln1mExp), [y])
                if !y.depends_on_row() && y.depends_on_parameters() =>
            {
                let split = split_vanishing_logarithm(&node.with_args(args));
                has_ratios |= split.is_some();
                split
            }
            (Op::Binary(Binary::Pow), [base, power]) => rewrite_power_as_exp(base, power),
            (Op::Binary(Binary::Mul | Binary::Div), _) => remove_singularity(&node.with_args(args)),
            (Op::Binary(Binary::Add | Binary::Sub), _) if has_gammas || has_ratios => {
                let sum = node.with_args(args);
                combine_ln_gamma_differences(&sum).or_else(|| cancel_logarithms(args, &sum))
            }
            (Op::Integral(integral), _) => {
                let integral = integral.stabilize(args);
                let fixed = integral.with_fixed_limits(args);
                Some(fixed.unwrap_or_else(|| Expr::from_op(Op::Integral(Arc::new(integral)), args)))
            }
            _ => None,
        })
    }
}

/// b^p as exp(p ln b), so that ln b is shared with the rest of a log-density.
fn rewrite_power_as_exp(base: &Expr, power: &Expr) -> Option<Expr> {
    // A negative base is valid only for integer exponents, which a continuous estimate never is.
    let positive =
        base.range().lo >= 0.0 || power.depends_on_parameters() && !power.range().is_integer;
    (positive && power.as_constant().is_none()).then(|| {
        let log = power * base.ln();
        remove_singularity(&log).unwrap_or(log).exp()
    })
}

/// Extracts ln y from the logarithm of a function that is O(y) at 0, so that it can cancel, as in
/// the constant r / (1 - exp(-r)) of a truncated exponential.
fn split_vanishing_logarithm(log: &Expr) -> Option<Expr> {
    let (y, ratio, sign) = match (log.match_unary(Unary::Ln1mExp), log.match_unary(Unary::Ln)) {
        (Some(y), _) => (y, Unary::ExpM1Ratio, -1.0),
        (_, inner) => (
            inner?.match_unary(Unary::Ln1p).filter(|y| y.range().lo >= 0.0)?,
            Unary::Ln1pRatio,
            1.0,
        ),
    };
    let is_product = y.collect_terms().len() == 1
        && y.collect_factors().iter().all(|(factor, _)| factor.depth() == 0);
    (is_product && y.range().touches_zero())
        .then(|| (sign * y).ln() + y.apply(ratio).apply(Unary::Ln))
}

/// The sum without a logarithm that occurs in both `sides` with opposite signs.
fn cancel_logarithms(sides: &[Expr], sum: &Expr) -> Option<Expr> {
    let terms = sum.collect_terms();
    let is_cancelled = |(term, _): &(Expr, f64)| {
        term.match_unary(Unary::Ln).is_some() && terms.iter().all(|(kept, _)| kept != term)
    };
    sides[0]
        .collect_terms()
        .iter()
        .any(is_cancelled)
        .then(|| Expr::from_terms(terms.iter().cloned()))
}

/// Turns ln(1 + a z) / a and (exp(a z) - 1) / a into z times a ratio that is smooth at a = 0,
/// and likewise their inverses.
fn remove_singularity(product: &Expr) -> Option<Expr> {
    if !product.depends_on_parameters() {
        return None;
    }
    let factors = product.collect_factors();
    factors.iter().enumerate().find_map(|(index, (factor, power))| {
        let y = factor.args().first().filter(|_| power.abs() == 1.0)?;
        let ratio = match factor.op() {
            Op::Unary(Unary::Ln1p) => y.apply(Unary::Ln1pRatio),
            Op::Unary(Unary::ExpM1) => y.apply(Unary::ExpM1Ratio),
            Op::Unary(Unary::Sinh) => {
                0.5 * (y.apply(Unary::ExpM1Ratio) + (-y).apply(Unary::ExpM1Ratio))
            }
            _ => return None,
        };
        let side = *power;
        let vanishing = |(a, power): &(Expr, f64)| {
            *power == 1.0 && a.depends_on_parameters() && a.range().touches_zero()
        };
        y.collect_factors().into_iter().filter(vanishing).find_map(|(a, _)| {
            let (pole, cleared) = factors.iter().enumerate().find_map(|(i, (other, power))| {
                let cleared = if *other == a && power * side < 0.0 {
                    (a.clone(), power + side)
                } else {
                    (clear_pole(other, &a).filter(|_| *power == 1.0 && side == 1.0)?, 1.0)
                };
                Some((i, cleared))
            })?;
            let mut factors = factors.clone();
            factors[pole] = cleared;
            factors[index] = (multiply_by_power(y, &a, -1.0) * &ratio, side);
            Some(Expr::from_factors(factors))
        })
    })
}

/// `sum * a`, if a term of `sum` has `a` in its denominator.
fn clear_pole(sum: &Expr, a: &Expr) -> Option<Expr> {
    let terms = sum.collect_terms();
    let divides = |(term, _): &(Expr, f64)| term.collect_factors().contains(&(a.clone(), -1.0));
    terms.iter().any(divides).then(|| {
        Expr::from_terms(
            terms.iter().map(|(term, weight)| (multiply_by_power(term, a, 1.0), *weight)),
        )
    })
}

/// `product * a^power`, with `a` cancelled.
fn multiply_by_power(product: &Expr, a: &Expr, power: f64) -> Expr {
    Expr::from_factors((product * a.pow(power)).collect_factors())
}

/// Rewrites lgamma(a + d) - lgamma(a) as one function, which stays accurate as `a` tends to
/// infinity.
fn combine_ln_gamma_differences(sum: &Expr) -> Option<Expr> {
    let mut terms = sum.collect_terms();
    let argument = |(term, _): &(Expr, f64)| {
        term.match_unary(Unary::LnGamma).filter(|a| a.depends_on_parameters()).cloned()
    };
    let mut paired = false;
    for i in 0..terms.len() {
        for j in i + 1..terms.len() {
            let (Some(a), Some(b)) = (argument(&terms[i]), argument(&terms[j])) else { continue };
            let difference = Expr::from_terms((&a - &b).collect_terms());
            if terms[i].1 != -terms[j].1 || difference.depends_on_parameters() {
                continue;
            }
            terms[i].0 =
                if b.depends_on_row() && !a.depends_on_row() || difference.range().hi <= 0.0 {
                    -cancel_terms(&a)
                        .combine(Binary::LnRising, Expr::from_terms((-difference).collect_terms()))
                } else {
                    cancel_terms(&b).combine(Binary::LnRising, difference)
                };
            terms[j].0 = 0.0.into();
            paired = true;
        }
    }
    paired.then(|| Expr::from_terms(terms))
}

/// Cancels terms such as the x in (x + r - 1) - x + 1.
fn cancel_terms(sum: &Expr) -> Expr {
    Expr::from_terms(sum.collect_terms())
}
