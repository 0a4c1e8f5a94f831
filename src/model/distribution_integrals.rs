//! Integrals over the support of a distribution.

use super::distribution::{Distribution, IntegrationRange, guard_log_density};
use super::domain::DomainBound;
use super::support;
use crate::expr::{Binary, Expr, Integral, IntegralKind, Interval, Measure, Unary};

const INF: f64 = f64::INFINITY;
/// A sum of up to this many terms is unrolled, which is faster than quadrature.
const MAX_UNROLLED_TERMS: f64 = 4.0;

impl Distribution {
    /// The integration range of the `index`-th variable, and the support conditions that its limits
    /// do not imply.
    pub fn build_integration_range(&self, index: usize) -> (IntegrationRange, Vec<Expr>) {
        let x = &self.variables[index];
        let measure = if x.domain.is_discrete() { Measure::Counting } else { Measure::Continuous };
        let later = |condition: &Expr| {
            self.variables[index + 1..].iter().any(|y| condition.contains_leaf(y.leaf))
        };
        let mut conditions = self.conditions.clone();
        conditions.retain(|condition| {
            !later(condition) && (index == 0 || condition.contains_leaf(x.leaf))
        });
        if let Some(members) = &x.domain.members {
            let position = Expr::leaf(x.leaf, Interval::ANY.with_integer(true));
            let value = members
                .iter()
                .enumerate()
                .map(|(i, member)| *member * position.equals(i as f64))
                .sum();
            return (
                IntegrationRange {
                    lower: 0.0.into(),
                    upper: (members.len() as f64 - 1.0).into(),
                    measure,
                    value,
                },
                conditions,
            );
        }
        let half_period = x.period.map_or(INF, |period| 0.5 * period);
        let end = |bound: &Option<DomainBound>, none: f64| {
            bound.as_ref().map_or(none.into(), |bound| bound.value.clone())
        };
        let (mut lower, mut upper) =
            (end(&x.domain.lower, -half_period), end(&x.domain.upper, half_period));
        conditions.retain(|condition| {
            let Some(line) = support::linearize_condition(condition, &x.to_bounded_expr()) else {
                return true;
            };
            match line.slope.range() {
                Interval { lo: min_slope, .. } if min_slope > 0.0 => {
                    lower = lower.combine(Binary::Max, line.root())
                }
                Interval { hi: max_slope, .. } if max_slope < 0.0 => {
                    upper = upper.combine(Binary::Min, line.root())
                }
                _ => return true,
            }
            // In a sum it matters whether the limit itself is included.
            measure == Measure::Counting
        });
        (IntegrationRange { lower, upper, measure, value: x.to_bounded_expr() }, conditions)
    }

    /// The joint log-density of the variables up to `index`, in the integration coordinate of the
    /// last.
    pub fn build_marginal(&self, index: usize) -> (IntegrationRange, Expr) {
        let (axis, conditions) = self.build_integration_range(index);
        let log = match index + 1 < self.variables.len() {
            true => self.build_integral(index + 1, IntegralKind::LogMass, None, None),
            false => self.log_density.clone(),
        };
        let (x, log) = (&self.variables[index], guard_log_density(&log, &conditions));
        let atom_tests: Vec<Expr> =
            x.atoms.iter().map(|atom| x.to_unbounded_expr().equals(*atom)).collect();
        let log = if x.atoms.is_empty() {
            log
        } else {
            log.rewrite(|node, _| atom_tests.contains(node).then(|| 0.0.into()))
        };
        let log = self.substitute_variable(index, &log, &axis.value);
        (axis, log)
    }

    /// An integral over the `index`-th variable, restricted to the interval (`above`, `up_to`].
    pub(super) fn build_integral(
        &self,
        index: usize,
        kind: IntegralKind,
        above: Option<&Expr>,
        up_to: Option<&Expr>,
    ) -> Expr {
        let integrate = |kind| self.integrate_density(index, kind, above, up_to);
        if self.variables[index].atoms.is_empty() {
            return integrate(kind);
        }
        let restrict = |(atom, mass): (f64, Expr)| {
            let bounds = above
                .map(|bound| bound.less(atom))
                .into_iter()
                .chain(up_to.map(|bound| Expr::from(atom).less_equal(bound)));
            (
                atom,
                bounds.fold(mass, |mass, bound| bound.apply(Unary::StopGradient).select(mass, 0.0)),
            )
        };
        let atoms: Vec<_> = self.list_atoms().into_iter().map(restrict).collect();
        let continuous_mass = integrate(IntegralKind::LogMass).exp();
        let total = atoms.iter().map(|atom| atom.1.clone()).sum::<Expr>() + &continuous_mass;
        let IntegralKind::Mean(formula) = &kind else { return total.ln() };
        let discrete: Expr = atoms
            .iter()
            .map(|(atom, mass)| mass * self.substitute_variable(0, formula, &(*atom).into()))
            .sum();
        (discrete + continuous_mass * integrate(kind)) / total
    }

    /// `build_integral` without the point masses.
    pub(super) fn integrate_density(
        &self,
        index: usize,
        kind: IntegralKind,
        above: Option<&Expr>,
        up_to: Option<&Expr>,
    ) -> Expr {
        let x = &self.variables[index];
        let (IntegrationRange { mut lower, mut upper, measure, value }, log_density) =
            self.build_marginal(index);
        if let Some(above) = above {
            lower = lower.combine(
                Binary::Max,
                x.floor_to_coordinate(above) + f64::from(measure == Measure::Counting),
            );
        }
        if let Some(up_to) = up_to {
            upper = upper.combine(Binary::Min, x.floor_to_coordinate(up_to));
        }
        let kind = match kind {
            IntegralKind::Mean(formula) => {
                IntegralKind::Mean(self.substitute_variable(index, &formula, &value))
            }
            other => other,
        };
        if let (Measure::Counting, Some(first), Some(last), IntegralKind::Mean(formula)) =
            (measure, lower.as_constant(), upper.as_constant(), &kind)
            && last - first < MAX_UNROLLED_TERMS
        {
            let sum = |term: &Expr| -> Expr {
                (first.ceil() as i64..=last.floor() as i64)
                    .map(|k| self.substitute_variable(index, term, &(k as f64).into()))
                    .sum()
            };
            return sum(&(log_density.exp() * formula)) / sum(&log_density.exp());
        }
        Integral { log_density, measure, kind, is_strict: false }.into_node(x.leaf, &[lower, upper])
    }

    /// `formula` with `value` for the `index`-th variable.
    pub fn substitute_variable(&self, index: usize, formula: &Expr, value: &Expr) -> Expr {
        formula.substitute(|leaf| (leaf == self.variables[index].leaf).then(|| value.clone()))
    }

    pub fn ln_mass(&self) -> Expr {
        self.build_integral(0, IntegralKind::LogMass, None, None)
    }
}
