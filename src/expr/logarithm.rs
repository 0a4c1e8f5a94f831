//! Rewrites an expression in log space, so that a density of 1e-5000 does not underflow.

use std::f64::consts::LN_2;

use super::function::{Binary, Unary};
use super::node::{Expr, ExprMap, Op, ensure_sufficient_stack};

/// Prevents `-inf - -inf` in the log-sum-exp of terms that are all zero.
const MIN_SHIFT: f64 = -1e300;

impl Expr {
    /// The logarithm, distributed over products and powers where the signs permit. It is NaN where
    /// the expression is negative.
    pub fn ln(&self) -> Expr {
        LogRewriter::default().ln(self)
    }

    /// `(log, cofactor)` such that this is `exp(log) * cofactor`, with every positive factor in `log`.
    pub fn factor_exponential(&self) -> (Expr, Expr) {
        let LogFactorization { log, cofactor } = LogRewriter::default().factorize(self);
        (log, cofactor)
    }

    /// ln(1 - exp(self)): the log-probability of the complementary event.
    pub fn ln_complement(&self) -> Expr {
        let minus_softplus =
            self.match_unary(Unary::Neg).and_then(|e| e.match_unary(Unary::Softplus));
        match (self.op(), self.args(), minus_softplus) {
            (_, _, Some(z)) => -(-z).apply(Unary::Softplus),
            (Op::Unary(Unary::LnPhi), [z], _) => (-z).apply(Unary::LnPhi),
            (Op::Unary(Unary::Ln1mExp), [log], _) => log.clone(),
            (Op::Special(function, 0), args, _) if let Some(complement) = function.complement() => {
                Expr::from_op(Op::Special(complement, 0), args)
            }
            (Op::Select, [condition, a, b], _) if self.depth() < 32 => {
                condition.select(a.ln_complement(), b.ln_complement())
            }
            _ => self.apply(Unary::Ln1mExp),
        }
    }
}

/// `exp(log) * cofactor`, where the sign of `cofactor` is unknown.
#[derive(Clone)]
struct LogFactorization {
    log: Expr,
    cofactor: Expr,
}

#[derive(Default)]
struct LogRewriter {
    factorizations: ExprMap<LogFactorization>,
    logs: ExprMap<Expr>,
    overflow_cache: ExprMap<bool>,
}

impl LogRewriter {
    fn ln(&mut self, expr: &Expr) -> Expr {
        let LogFactorization { log, cofactor } = self.factorize(expr);
        log + self.ln_irreducible(&cofactor)
    }

    fn factorize(&mut self, expr: &Expr) -> LogFactorization {
        if let Some(cached) = self.factorizations.get(expr) {
            return cached.clone();
        }
        let factorization = ensure_sufficient_stack(|| self.factorize_uncached(expr));
        self.factorizations.insert(expr.clone(), factorization.clone());
        factorization
    }

    fn factorize_uncached(&mut self, expr: &Expr) -> LogFactorization {
        use Unary::*;
        let positive = |log| LogFactorization { log, cofactor: 1.0.into() };
        let range = expr.range();
        match (expr.op(), expr.args()) {
            (op, _) if op.is_condition() => positive(expr.select(0.0, f64::NEG_INFINITY)),
            (Op::Select, [condition, a, b]) => {
                let (a, b) = (self.factorize(a), self.factorize(b));
                LogFactorization {
                    log: condition.select(a.log, b.log),
                    cofactor: condition.select(a.cofactor, b.cofactor),
                }
            }
            (Op::Binary(Binary::Max), [a, zero] | [zero, a]) if zero.is_constant(0.0) => {
                positive(zero.less(a).select(self.ln(a), f64::NEG_INFINITY))
            }
            (Op::Binary(operation @ (Binary::Mul | Binary::Div)), [a, b]) => {
                if let Some(log) = self.ln_proportion(*operation, a, b) {
                    return positive(log);
                }
                let (a, b) = (self.factorize(a), self.factorize(b));
                let log = if *operation == Binary::Mul { a.log + b.log } else { a.log - b.log };
                LogFactorization { log, cofactor: a.cofactor.combine(*operation, b.cofactor) }
            }
            (Op::Binary(Binary::Pow), [base, power]) => {
                let factorization = self.factorize(base);
                match power.as_constant() {
                    Some(n) if n % 2.0 == 0.0 => {
                        positive(n * (factorization.log + self.ln_abs(&factorization.cofactor)))
                    }
                    Some(n) if n.fract() == 0.0 => LogFactorization {
                        log: n * factorization.log,
                        cofactor: factorization.cofactor.pow(n),
                    },
                    // (-1)^x alternates in sign; any other base must be positive for a real
                    // exponent.
                    _ if base.range().hi < 0.0 => LogFactorization {
                        log: power * self.ln(&-base),
                        cofactor: Expr::from(-1.0).pow(power),
                    },
                    _ => positive(power * self.ln(base)),
                }
            }
            (Op::Unary(Neg), [a]) => {
                let LogFactorization { log, cofactor } = self.factorize(a);
                LogFactorization { log, cofactor: -cofactor }
            }
            (Op::Unary(Recip), [a]) => self.factorize(&(1.0 / a)),
            (Op::Unary(Sqrt), [a]) => positive(0.5 * self.ln(a)),
            (Op::Unary(Abs), [a]) => {
                let factorization = self.factorize(a);
                positive(factorization.log + self.ln_abs(&factorization.cofactor))
            }
            (Op::Unary(Exp), [a]) => positive(a.clone()),
            (Op::Unary(Phi), [a]) => positive(a.apply(LnPhi)),
            (Op::Unary(InvLogit), [a]) => positive(-(-a).apply(Softplus)),
            (Op::Unary(Cosh), [a]) => positive(a + (-2.0 * a).apply(Softplus) - LN_2),
            (Op::Unary(Sinh), [a]) if range.lo >= 0.0 => {
                positive(a + (-2.0 * a).apply(Ln1mExp) - LN_2)
            }
            (Op::Unary(ExpM1), [a]) if range.lo >= 0.0 => positive(a + (-a).apply(Ln1mExp)),
            _ if range.lo >= 0.0 => positive(self.ln_irreducible(expr)),
            _ if range.hi <= 0.0 => {
                LogFactorization { log: self.ln_irreducible(&-expr), cofactor: (-1.0).into() }
            }
            _ => LogFactorization { log: 0.0.into(), cofactor: expr.clone() },
        }
    }

    /// ln(a / (a + c)) as -ln(1 + c / a), which is accurate when `a` is much larger than `c`.
    fn ln_proportion(&mut self, operation: Binary, a: &Expr, total: &Expr) -> Option<Expr> {
        let c = total.remove_term(a).filter(|_| operation == Binary::Div)?;
        (a.range().lo > 0.0 && c.range().lo >= 0.0).then(|| -self.ln_one_plus(&(c / a)))
    }

    fn ln_abs(&mut self, cofactor: &Expr) -> Expr {
        if cofactor.range().lo >= 0.0 {
            self.ln_irreducible(cofactor)
        } else {
            cofactor.apply(Unary::Abs).apply(Unary::Ln)
        }
    }

    /// The logarithm of an expression that does not factorize.
    fn ln_irreducible(&mut self, expr: &Expr) -> Expr {
        if let Some(cached) = self.logs.get(expr) {
            return cached.clone();
        }
        let minus = expr.match_unary(Unary::Neg);
        let log = ensure_sufficient_stack(|| match (expr.op(), expr.args()) {
            (Op::Select, [condition, a, b]) => {
                condition.select(self.ln_irreducible(a), self.ln_irreducible(b))
            }
            (Op::Unary(Unary::Neg), [a]) if a.match_unary(Unary::ExpM1).is_some() => {
                a.args()[0].ln_complement()
            }
            (Op::Binary(Binary::Add), [one, a] | [a, one]) if one.is_constant(1.0) => {
                self.ln_one_plus(a)
            }
            (Op::Binary(Binary::Sub), [one, a]) if one.is_constant(1.0) => self.ln_one_plus(&-a),
            _ if is_sum(minus.unwrap_or(expr)) && self.may_overflow(expr) => self.ln_sum(expr),
            _ => expr.apply(Unary::Ln),
        });
        self.logs.insert(expr.clone(), log.clone());
        log
    }

    fn ln_one_plus(&mut self, a: &Expr) -> Expr {
        if self.may_overflow(a) {
            let LogFactorization { log, cofactor } = self.factorize(a);
            if cofactor.is_constant(1.0) {
                return log.apply(Unary::Softplus);
            } else if cofactor.is_constant(-1.0) {
                return log.ln_complement();
            }
        }
        a.apply(Unary::Ln1p)
    }

    /// Signed log-sum-exp. Factors that cannot overflow, such as mixture weights, stay outside the
    /// exponentials, so that derivatives are exact at a weight of zero.
    fn ln_sum(&mut self, sum: &Expr) -> Expr {
        let mut terms = Vec::new();
        for (term, multiplier) in sum.collect_terms() {
            let (unbounded, bounded): (Vec<_>, Vec<_>) = term
                .collect_factors()
                .into_iter()
                .partition(|(factor, _)| self.may_overflow(factor));
            let LogFactorization { log, cofactor } = self.factorize(&Expr::from_factors(unbounded));
            terms.push((log, multiplier * Expr::from_factors(bounded) * cofactor));
        }
        let ln_magnitude =
            |(log, weight): &(Expr, Expr)| log + weight.apply(Unary::Abs).apply(Unary::Ln);
        let ln_magnitudes: Vec<Expr> =
            terms.iter().map(ln_magnitude).chain([MIN_SHIFT.into()]).collect();
        let shift =
            Expr::reduce_balanced(Binary::Max, &ln_magnitudes).unwrap_or_else(|| 0.0.into());
        let shift = shift.apply(Unary::StopGradient);
        let scaled: Expr = terms.iter().map(|(log, weight)| weight * (log - &shift).exp()).sum();
        shift + scaled.apply(Unary::Ln)
    }

    /// Whether the expression can overflow, underflow or be zero for inputs of moderate ln_magnitude.
    fn may_overflow(&mut self, expr: &Expr) -> bool {
        use {Binary::*, Unary::*};
        if let Some(cached) = self.overflow_cache.get(expr) {
            return *cached;
        }
        let may_overflow = match (expr.op(), expr.args()) {
            (Op::Unary(Exp | Phi | InvLogit | Cosh | Sinh), _) => true,
            (op, _) if op.is_condition() => true,
            (Op::Binary(Pow), [_, power]) if power.as_constant().is_none() => true,
            (Op::Binary(Add | Sub | Mul | Div | Pow) | Op::Unary(Neg | Recip | Sqrt), args) => {
                ensure_sufficient_stack(|| args.iter().any(|arg| self.may_overflow(arg)))
            }
            (Op::Select, [_, branches @ ..]) => ensure_sufficient_stack(|| {
                branches.iter().any(|arg| arg.is_constant(0.0) || self.may_overflow(arg))
            }),
            _ => false,
        };
        self.overflow_cache.insert(expr.clone(), may_overflow);
        may_overflow
    }
}

fn is_sum(expr: &Expr) -> bool {
    matches!(expr.op(), Op::Binary(Binary::Add | Binary::Sub))
}
