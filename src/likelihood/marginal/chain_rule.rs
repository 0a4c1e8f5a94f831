//! Differentiates a formula through the few linear combinations by which the latent variables
//! enter it, so that all its derivatives share those of the outer function.

use crate::expr::{Expr, LatentId, Leaf, Unary, compute_degrees, rewrite_all};

pub struct ChainRule {
    /// Each inner function, with the leaf that stands for it.
    inner: Vec<(Leaf, Expr)>,
}

impl ChainRule {
    /// Also returns `formula` in terms of the inner functions' leaves, which are the latent leaves
    /// from index `first_unused`.
    pub fn new(formula: &Expr, variables: &[Leaf], first_unused: usize) -> (ChainRule, Expr) {
        let (degrees, mut candidates) = (compute_degrees(formula, variables), Vec::<&Expr>::new());
        for node in formula.collect_nodes().into_iter().filter(|node| degrees[node] > 1) {
            for argument in node.args().iter().filter(|argument| degrees[argument] == 1) {
                let argument = argument.match_unary(Unary::Neg).unwrap_or(argument);
                if !argument.args().is_empty() && !candidates.contains(&argument) {
                    candidates.push(argument);
                }
            }
        }
        let is_minimal = |node: &&&Expr| {
            let parts = node.collect_nodes();
            candidates.iter().all(|other| other == *node || !parts.contains(other))
        };
        let leaves = (first_unused..).map(|index| Leaf::Latent(LatentId(index)));
        let inner: Vec<_> =
            leaves.zip(candidates.iter().filter(is_minimal).copied().cloned()).collect();
        let outer = formula.rewrite(|node, _| {
            inner.iter().find(|it| it.1 == *node).map(|(leaf, _)| Expr::leaf(*leaf, node.range()))
        });
        (ChainRule { inner }, outer)
    }

    /// The total derivatives of a formula that uses the inner functions' leaves.
    pub fn compute_gradient(&self, outer: &Expr, leaves: &[Leaf]) -> Vec<Expr> {
        let mut gradient = outer.compute_gradient(leaves);
        for (leaf, inner) in &self.inner {
            let partial = outer.differentiate(*leaf);
            for (total, derivative) in gradient.iter_mut().zip(inner.compute_gradient(leaves)) {
                *total += &partial * derivative;
            }
        }
        gradient
    }

    /// The upper triangle of the Hessian by rows, given the `gradient` in `leaves`.
    pub fn compute_hessian(&self, gradient: &[Expr], leaves: &[Leaf]) -> Vec<Expr> {
        (0..leaves.len()).flat_map(|i| self.compute_gradient(&gradient[i], &leaves[i..])).collect()
    }

    /// Replaces the inner functions' leaves by their formulas.
    pub fn substitute_inner(&self, formulas: &[Expr]) -> Vec<Expr> {
        rewrite_all(formulas, |node, _| {
            let leaf = node.as_leaf()?;
            self.inner.iter().find(|it| it.0 == leaf).map(|it| it.1.clone())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::{Interval, ParameterId};

    const LEAVES: [Leaf; 3] =
        [Leaf::Latent(LatentId(0)), Leaf::Param(ParameterId(0)), Leaf::Param(ParameterId(1))];

    #[test]
    fn second_derivatives_equal_the_direct_ones() {
        let [z, mean, sd] = LEAVES.map(|leaf| Expr::leaf(leaf, Interval::ANY));
        let predictor = &mean + &sd * &z;
        let formula = &mean * &predictor - predictor.exp() + (&z * &sd).apply(Unary::Sin);
        let (rule, outer) = ChainRule::new(&formula, &LEAVES[..1], 1);
        let hessian = rule.compute_hessian(&rule.compute_gradient(&outer, &LEAVES), &LEAVES);
        let evaluate = |formula: &Expr| {
            let get_value =
                |leaf| LEAVES.iter().position(|it| *it == leaf).map(|i| (0.3 + i as f64).into());
            formula.substitute(get_value).as_constant().unwrap()
        };
        for (actual, expected) in
            rule.substitute_inner(&hessian).iter().zip(formula.compute_derivatives(&LEAVES).hessian)
        {
            assert!((evaluate(actual) - evaluate(&expected)).abs() < 1e-12);
        }
    }
}
