//! Builds `sum`, `product` and `integral` over a range of a bound variable.

use std::f64::consts::PI;

use crate::expr::{
    Binary, Expr, Integral, IntegralKind, Leaf, Measure, Op, Unary, traverse_postorder,
};

/// Each breakpoint adds one integral to every row.
const MAX_MOVING_BREAKPOINTS: usize = 8;

/// The variable of a range, with its inclusive limits.
pub(super) struct BoundRange {
    pub variable: Expr,
    pub leaf: Leaf,
    pub lower: Expr,
    pub upper: Expr,
}

impl BoundRange {
    pub fn build_sum(&self, term: &Expr) -> Expr {
        self.build_node(term, Measure::Counting, [&self.lower, &self.upper])
    }

    pub fn build_product(&self, factor: &Expr) -> Expr {
        let negative_count = self.build_sum(&factor.less(0.0));
        let sign = (PI * negative_count).apply(Unary::Cos).apply(Unary::Sign);
        let kind = IntegralKind::Total(factor.apply(Unary::Abs).ln());
        let logs =
            Integral { log_density: 0.0.into(), measure: Measure::Counting, kind, is_strict: true };
        sign * logs.into_node(self.leaf, &[self.lower.clone(), self.upper.clone()]).exp()
    }

    /// Splits the range at each kink or jump that parameters move, because differentiation under the
    /// integral sign is valid only between them. `None` if their locations have no closed form.
    pub fn build_integral(&self, integrand: &Expr) -> Option<Expr> {
        // These selections are no kinks of the integral, so they are hidden from the optimiser.
        let order = |a: &Expr, b: &Expr| {
            let is_reversed = b.less(a).apply(Unary::StopGradient);
            (is_reversed.select(b, a), is_reversed.select(a, b), is_reversed.select(-1.0, 1.0))
        };
        let (lower, upper, sign) = order(&self.lower, &self.upper);
        let mut limits = vec![lower.clone()];
        for breakpoint in self.find_moving_breakpoints(integrand)? {
            let mut largest = order(&order(&lower, &breakpoint).1, &upper).0;
            for limit in &mut limits[1..] {
                (*limit, largest, _) = order(limit, &largest);
            }
            limits.push(largest);
        }
        limits.push(upper);
        let integrate =
            |[a, b]: &[Expr; 2]| self.build_node(integrand, Measure::Continuous, [a, b]);
        Some(sign * limits.array_windows().map(integrate).sum::<Expr>())
    }

    fn find_moving_breakpoints(&self, integrand: &Expr) -> Option<Vec<Expr>> {
        use {Binary::*, Unary::*};
        let limits_move = self.lower.depends_on_parameters() || self.upper.depends_on_parameters();
        let mut breakpoints = Vec::new();
        for node in traverse_postorder([integrand], |node| node.match_unary(StopGradient).is_none())
        {
            let argument = match (node.op(), node.args()) {
                (Op::Binary(Less | LessEqual | Min | Max), [a, b]) => a - b,
                (Op::Unary(Abs | Sign | Floor), [a]) => a.clone(),
                _ => continue,
            };
            if argument.contains_leaf(self.leaf)
                && (limits_move || argument.depends_on_parameters())
            {
                let form = argument.as_affine_in(&self.variable);
                let root = form.filter(|_| node.match_unary(Floor).is_none())?.root();
                breakpoints.extend((!breakpoints.contains(&root)).then_some(root));
            }
        }
        (breakpoints.len() <= MAX_MOVING_BREAKPOINTS).then_some(breakpoints)
    }

    /// The positive factors of `body` are integrated in log space.
    fn build_node(&self, body: &Expr, measure: Measure, limits: [&Expr; 2]) -> Expr {
        if body.is_constant(0.0) {
            return body.clone();
        }
        let (varying, constant): (Vec<_>, Vec<_>) = body
            .collect_factors()
            .into_iter()
            .partition(|(factor, _)| factor.contains_leaf(self.leaf));
        // The logarithm of a power assumes that a base of unknown sign is positive.
        let may_alternate = |(factor, _): &(Expr, f64)| {
            factor.match_binary(Binary::Pow).is_some_and(|(base, power)| {
                base.range().lo < 0.0 && base.range().hi >= 0.0 && power.range().is_integer
            })
        };
        let (alternating, varying): (Vec<_>, Vec<_>) = varying.into_iter().partition(may_alternate);
        let (log_density, cofactor) = Expr::from_factors(varying).factor_exponential();
        let cofactor = cofactor * Expr::from_factors(alternating);
        let create_node = |kind| {
            Integral { log_density, measure, kind, is_strict: true }
                .into_node(self.leaf, &limits.map(Expr::clone))
        };
        Expr::from_factors(constant)
            * match cofactor.is_constant(1.0) {
                true => create_node(IntegralKind::LogMass).exp(),
                false => create_node(IntegralKind::Total(cofactor)),
            }
    }
}
