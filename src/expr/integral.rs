//! Construction and rewriting of integral nodes.

use std::sync::Arc;

use super::function::Binary;
use super::interval::Interval;
use super::leaf::{ArgumentId, Leaf};
use super::node::{Expr, Integral, IntegralKind, Measure, Op};
use super::traverse::traverse_postorder;

/// The two limits come first among the node's arguments.
pub(super) const LIMIT_COUNT: usize = 2;

impl Integral {
    /// The node that integrates the open expressions in `self` over `variable`. For a quantile,
    /// `limits` is followed by the probability.
    pub fn into_node(self, variable: Leaf, limits: &[Expr]) -> Expr {
        let mut inputs = Vec::new();
        let is_input = |node: &Expr| {
            node.as_leaf().is_some_and(|leaf| leaf != variable)
                || is_linear_predictor(node) && !node.contains_leaf(variable)
        };
        let closed = self.map(|open| {
            for node in traverse_postorder([open], |node| !is_input(node)) {
                inputs.extend((is_input(node) && !inputs.contains(node)).then(|| node.clone()));
            }
            open.rewrite(|node, _| {
                let leaf = match node.as_leaf() {
                    Some(leaf) if leaf == variable => Leaf::IntegrationVariable,
                    _ => Leaf::Argument(ArgumentId(inputs.iter().position(|input| input == node)?)),
                };
                Some(Expr::leaf(leaf, node.range()))
            })
        });
        let args = [&limits[..LIMIT_COUNT], &inputs, &limits[LIMIT_COUNT..]].concat();
        Expr::from_op(Op::Integral(Arc::new(closed)), &args)
    }

    /// The inverse of [`Integral::into_node`]: substitutes the node's `args`, and `variable` for the
    /// integration variable, whose interval it receives.
    pub fn open(&self, args: &[Expr], variable: impl Fn(Interval) -> Expr) -> Integral {
        self.map(|closed| {
            closed.rewrite(|node, _| match node.as_leaf()? {
                Leaf::Argument(ArgumentId(index)) => Some(args[LIMIT_COUNT + index].clone()),
                _ => Some(variable(node.range())),
            })
        })
    }

    fn map(&self, mut transform: impl FnMut(&Expr) -> Expr) -> Integral {
        let log_density = transform(&self.log_density);
        let kind = match &self.kind {
            IntegralKind::LogMass => IntegralKind::LogMass,
            IntegralKind::Mean(averaged) => IntegralKind::Mean(transform(averaged)),
            IntegralKind::Total(factor) => IntegralKind::Total(transform(factor)),
            IntegralKind::Quantile(iteration) => IntegralKind::Quantile(transform(iteration)),
        };
        Integral { log_density, kind, measure: self.measure, is_strict: self.is_strict }
    }

    /// Stabilizes the inner expressions, which depends on which of `args` are data-only.
    pub(super) fn stabilize(&self, args: &[Expr]) -> Integral {
        let mark_data = |leaf| match leaf {
            Leaf::Argument(id) if args[LIMIT_COUNT + id.0].is_data_only() => {
                Some(Leaf::DataArgument(id))
            }
            _ => None,
        };
        let unmark_data =
            |leaf| if let Leaf::DataArgument(id) = leaf { Some(Leaf::Argument(id)) } else { None };
        self.map(|closed| closed.rename_leaves(mark_data).stabilize().rename_leaves(unmark_data))
    }

    /// The same integral with parameter-free limits, by a change of variable. Unlike Leibniz's
    /// rule, differentiation under the integral sign is then valid at a singular endpoint.
    pub(super) fn with_fixed_limits(&self, args: &[Expr]) -> Option<Expr> {
        const INF: f64 = f64::INFINITY;
        let (lo, hi) = (&args[0], &args[1]);
        let varies =
            |end: &Expr| end.depends_on_parameters() && !matches!(end.op(), Op::Integral(_));
        let is_quantile = matches!(self.kind, IntegralKind::Quantile(_));
        if self.measure == Measure::Counting || is_quantile || !(varies(lo) || varies(hi)) {
            return None;
        }
        let variable = Leaf::Placeholder(usize::MAX);
        let t = Expr::leaf(variable, Interval::new(0.0, INF));
        let (x, log_jacobian, end) = match (lo.is_constant(-INF), hi.is_constant(INF)) {
            (true, _) => (hi - t, 0.0.into(), INF.into()),
            (_, true) => (lo + t, 0.0.into(), INF.into()),
            _ => {
                // Either limit may still be infinite on some row.
                let is_unbounded = hi.equals(INF).or(lo.equals(-INF));
                let width = is_unbounded.select(1.0, hi - lo);
                let x = lo.equals(-INF).select(hi - &t, lo + &width * &t);
                (x, width.less(0.0).select(-INF, width.ln()), is_unbounded.select(INF, 1.0))
            }
        };
        let mut open = self.open(args, |_| x.clone());
        open.log_density += log_jacobian;
        Some(open.into_node(variable, &[0.0.into(), end]))
    }
}

/// Whether `node` is a sum with a term that is a parameter times data. As one input of an integral,
/// it is one variable to differentiate and to interpolate in, however many terms it has.
fn is_linear_predictor(node: &Expr) -> bool {
    let is_slope_term = |term: &Expr| {
        term.match_binary(Binary::Mul).is_some_and(|(a, b)| {
            [(a, b), (b, a)].iter().any(|(slope, covariate)| {
                matches!(slope.as_leaf(), Some(Leaf::Param(_))) && covariate.is_data_only()
            })
        })
    };
    matches!(node.op(), Op::Binary(Binary::Add | Binary::Sub))
        && node.collect_terms().iter().any(|(term, _)| is_slope_term(term))
}
