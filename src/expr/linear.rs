//! Decomposes an expression into a sum, a product, or an affine function of a subexpression.

use super::function::{Binary, Unary};
use super::node::{Expr, ExprMap, Op};
use super::traverse::traverse_postorder;

/// `offset + slope * part`
#[derive(Clone, Debug)]
pub struct Affine {
    pub offset: Expr,
    pub slope: Expr,
}

impl Affine {
    pub fn root(&self) -> Expr {
        -&self.offset / &self.slope
    }
}

impl Expr {
    /// The terms of a sum with their numeric multipliers. A constant term is a multiple of 1.
    pub fn collect_terms(&self) -> Vec<(Expr, f64)> {
        let mut constant = 0.0;
        let mut terms = self.propagate_weights(|node| {
            Some(match (node.op(), node.args()) {
                (Op::Unary(Unary::Neg), _) => [-1.0, 0.0],
                (Op::Binary(Binary::Add), _) => [1.0, 1.0],
                (Op::Binary(Binary::Sub), _) => [1.0, -1.0],
                (Op::Binary(Binary::Mul), [a, b]) => match a.as_constant() {
                    Some(multiplier) => [0.0, multiplier],
                    None => [b.as_constant()?, 0.0],
                },
                (Op::Binary(Binary::Div), [_, b]) => [1.0 / b.as_constant()?, 0.0],
                _ => return None,
            })
        });
        terms.retain(|(term, weight)| {
            term.as_constant().map(|value| constant += value * weight).is_none()
        });
        terms.extend((constant != 0.0).then(|| (1.0.into(), constant)));
        terms
    }

    /// The factors of a product with their integer exponents. A negation is a factor of -1.
    pub fn collect_factors(&self) -> Vec<(Expr, f64)> {
        let mut sign = 1.0;
        let child_weights = |node: &Expr| {
            Some(match (node.op(), node.args()) {
                (Op::Unary(Unary::Neg), _) => [1.0, 0.0],
                (Op::Unary(Unary::Recip), _) => [-1.0, 0.0],
                (Op::Binary(Binary::Mul), _) => [1.0, 1.0],
                (Op::Binary(Binary::Div), _) => [1.0, -1.0],
                (Op::Binary(Binary::Pow), [_, b]) if b.range().is_integer => {
                    [b.as_constant()?, 0.0]
                }
                _ => return None,
            })
        };
        let mut factors = self.propagate_weights_with_visitor(child_weights, |node, power| {
            if node.match_unary(Unary::Neg).is_some() && power % 2.0 != 0.0 {
                sign = -sign;
            }
        });
        factors.retain(|(factor, _)| !factor.is_constant(1.0));
        factors.extend((sign < 0.0).then(|| ((-1.0).into(), 1.0)));
        factors
    }

    pub fn from_terms(terms: impl IntoIterator<Item = (Expr, f64)>) -> Expr {
        let signed = |(term, weight): (Expr, f64)| {
            if weight < 0.0 { -(-weight * term) } else { weight * term }
        };
        terms.into_iter().map(signed).sum()
    }

    pub fn from_factors(factors: impl IntoIterator<Item = (Expr, f64)>) -> Expr {
        let (numerator, denominator): (Vec<_>, Vec<_>) =
            factors.into_iter().partition(|f| f.1 >= 0.0);
        let product = |side: Vec<(Expr, f64)>| -> Expr {
            side.into_iter().map(|(factor, power)| factor.pow(power.abs())).product()
        };
        product(numerator) / product(denominator)
    }

    /// The other operand, if this node is a sum with the operand `part`.
    pub(super) fn remove_term(&self, part: &Expr) -> Option<Expr> {
        let (a, b) = self.match_binary(Binary::Add)?;
        (a == part).then(|| b.clone()).or_else(|| (b == part).then(|| a.clone()))
    }

    /// This expression as an affine function of `part` with a non-zero slope, if it is one.
    pub fn as_affine_in(&self, part: &Expr) -> Option<Affine> {
        self.find_affine_forms(part).remove(self).filter(|line| !line.slope.is_constant(0.0))
    }

    /// The affine form of every node that is affine in `part` or independent of it.
    pub fn find_affine_forms(&self, part: &Expr) -> ExprMap<Affine> {
        let mut forms = ExprMap::<Affine>::default();
        for node in traverse_postorder([self], |node| node != part) {
            let args: Option<Vec<&Affine>> = node.args().iter().map(|a| forms.get(a)).collect();
            let (offset, slope) = match (node.op(), args.as_deref()) {
                _ if node == part => (0.0.into(), 1.0.into()),
                (_, Some(args)) if args.iter().all(|arg| arg.slope.is_constant(0.0)) => {
                    (node.clone(), 0.0.into())
                }
                (Op::Unary(Unary::Neg), Some([a])) => (-&a.offset, -&a.slope),
                (Op::Binary(sum @ (Binary::Add | Binary::Sub)), Some([a, b])) => {
                    (a.offset.combine(*sum, &b.offset), a.slope.combine(*sum, &b.slope))
                }
                (Op::Binary(scale @ (Binary::Mul | Binary::Div)), Some([a, b]))
                    if b.slope.is_constant(0.0) =>
                {
                    (a.offset.combine(*scale, &b.offset), a.slope.combine(*scale, &b.offset))
                }
                (Op::Binary(Binary::Mul), Some([a, b])) if a.slope.is_constant(0.0) => {
                    (&a.offset * &b.offset, &a.offset * &b.slope)
                }
                _ => continue,
            };
            forms.insert(node.clone(), Affine { offset, slope });
        }
        forms
    }

    fn propagate_weights(
        &self,
        child_weights: impl Fn(&Expr) -> Option<[f64; 2]>,
    ) -> Vec<(Expr, f64)> {
        self.propagate_weights_with_visitor(child_weights, |_, _| {})
    }

    /// Propagates a weight of 1 from the root, multiplied along each edge by `child_weights`, and
    /// returns the nodes at which `child_weights` is `None` with their accumulated weights. Each
    /// shared node is visited once.
    fn propagate_weights_with_visitor(
        &self,
        child_weights: impl Fn(&Expr) -> Option<[f64; 2]>,
        mut visit: impl FnMut(&Expr, f64),
    ) -> Vec<(Expr, f64)> {
        let mut weights = ExprMap::<f64>::default();
        weights.insert(self.clone(), 1.0);
        let mut terminals = Vec::new();
        for node in
            traverse_postorder([self], |node| child_weights(node).is_some()).into_iter().rev()
        {
            let weight = weights.get(node).copied().unwrap_or(0.0);
            match child_weights(node) {
                _ if weight == 0.0 => {}
                None => terminals.push((node.clone(), weight)),
                Some(child_weights) => {
                    visit(node, weight);
                    for (arg, share) in node.args().iter().zip(child_weights) {
                        *weights.entry(arg.clone()).or_default() += weight * share;
                    }
                }
            }
        }
        terminals.reverse();
        terminals
    }
}
