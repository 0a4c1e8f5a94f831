//! The cdf and the survival function of a distribution, as declared or by integration.

use super::distribution::Distribution;
use super::support;
use crate::expr::{Expr, IntegralKind, Unary};

const INF: f64 = f64::INFINITY;

impl Distribution {
    /// ln P(X <= t)
    pub fn ln_cdf(&self, t: &Expr) -> Expr {
        match self.log_cdf.clone().or(self.log_survival.as_ref().map(Expr::ln_complement)) {
            Some(explicit) => self.evaluate_explicit_tail(&explicit, t, [-INF, 0.0]),
            None => self.build_integral(0, IntegralKind::LogMass, None, Some(t)),
        }
    }

    /// ln P(X > t)
    pub fn ln_survival(&self, t: &Expr) -> Expr {
        match self.log_survival.clone().or(self.log_cdf.as_ref().map(Expr::ln_complement)) {
            Some(explicit) => self.evaluate_explicit_tail(&explicit, t, [0.0, -INF]),
            None => self.build_integral(0, IntegralKind::LogMass, Some(t), None),
        }
    }

    /// ln P(above < X <= up_to)
    pub(super) fn ln_interval_probability(
        &self,
        above: Option<&Expr>,
        up_to: Option<&Expr>,
    ) -> Expr {
        let (above, up_to) = match (above, up_to) {
            (None, None) => return 0.0.into(),
            (None, Some(up_to)) => return self.ln_cdf(up_to),
            (Some(above), None) => return self.ln_survival(above),
            (Some(above), Some(up_to)) => (above, up_to),
        };
        let exclude_empty = |log: Expr| up_to.less_equal(above).select(-INF, log);
        if self.tail_span.is_none() {
            return exclude_empty(self.build_integral(
                0,
                IntegralKind::LogMass,
                Some(above),
                Some(up_to),
            ));
        }
        let difference = |big: Expr, small: Expr| &big + (small - &big).apply(Unary::Ln1mExp);
        let in_left_tail =
            self.ln_cdf(above).less(-std::f64::consts::LN_2).apply(Unary::StopGradient);
        exclude_empty(in_left_tail.select(
            difference(self.ln_cdf(up_to), self.ln_cdf(above)),
            difference(self.ln_survival(above), self.ln_survival(up_to)),
        ))
    }

    /// Evaluates an explicit tail formula inside the support. `outside` has the values to its left
    /// and right.
    fn evaluate_explicit_tail(&self, explicit: &Expr, t: &Expr, outside: [f64; 2]) -> Expr {
        let x = &self.variables[0];
        let mut tail = explicit.clone();
        for condition in self.collect_support_conditions() {
            if let Some(line) = support::linearize_condition(&condition, &x.to_unbounded_expr()) {
                let from_below = Expr::from(0.0).less(&line.slope);
                // At the upper bound the tail is known, and its formula may be 0 / 0.
                let strictly = condition.args()[0].less(&condition.args()[1]);
                let inside = if from_below.is_constant(0.0) { strictly } else { condition };
                tail = inside.select(
                    tail,
                    from_below.apply(Unary::StopGradient).select(outside[0], outside[1]),
                );
            }
        }
        let tail = self.substitute_variable(
            0,
            &tail,
            &if x.domain.is_integer { x.floor_to_coordinate(t) } else { t.clone() },
        );
        t.equals(-INF)
            .apply(Unary::StopGradient)
            .select(outside[0], t.equals(INF).apply(Unary::StopGradient).select(outside[1], tail))
    }

    /// Whether the tails are expensive enough to skip on rows that do not need them.
    pub(super) fn has_expensive_tails(&self) -> bool {
        let is_expensive =
            |tail: &Expr| tail.collect_nodes().iter().any(|node| node.op().is_intrinsic());
        // A derived density has already evaluated its tail.
        self.tail_span.is_none()
            || !self.is_defined_by_tail
                && self.log_cdf.iter().chain(&self.log_survival).any(is_expensive)
    }
}
