//! The expectations, probabilities, quantiles and limits of a distribution.

use super::distribution::{
    Distribution, IntegrationRange, ObservedVariable, Outcome, TAIL_TOLERANCE,
};
use super::domain::DomainBound;
use super::support;
use crate::expr::{Binary, Expr, Integral, IntegralKind, Interval, Measure, Unary};

const INF: f64 = f64::INFINITY;
/// A limit at infinity is the value at the first of these at which the formula is defined.
const LIMIT_PROBES: [f64; 3] = [INF, 1e100, 1e15];

impl Distribution {
    pub fn build_expectation(&self, formula: &Expr) -> Expr {
        if !self.outcomes.is_empty() {
            return self.outcomes.iter().rfold(formula.clone(), |inner, it| {
                it.integrate_out(&inner, Distribution::build_expectation)
            });
        }
        let over = |inner, index| self.build_integral(index, IntegralKind::Mean(inner), None, None);
        self.include_infinity((0..self.variables.len()).rev().fold(formula.clone(), over), formula)
    }

    /// The outcome that is the only variable in `formula`, if it always applies and depends on no other.
    pub(super) fn find_marginal(&self, formula: &Expr) -> Option<&Distribution> {
        let is_in = |formula: &Expr, outcome: &Outcome| {
            formula.contains_leaf(outcome.distribution.variables[0].leaf)
        };
        let outcome =
            self.outcomes.iter().find(|it| is_in(formula, it) && it.applies.is_constant(1.0))?;
        let both = formula + outcome.distribution.build_guarded_log_density();
        (self.outcomes.iter().filter(|it| is_in(&both, it)).count() == 1)
            .then_some(&outcome.distribution)
    }

    /// Whether the survival function may level off above 0, as in a cure model.
    pub fn may_be_defective(&self) -> bool {
        self.is_defined_by_tail && self.variables[0].domain.upper.is_none()
    }

    /// The limits of the cdf at the lower end of the domain, and of the survival function at its upper end.
    pub fn build_tail_limits(&self) -> [Expr; 2] {
        let x = &self.variables[0];
        let log_survival =
            self.log_survival.clone().or(self.log_cdf.as_ref().map(Expr::ln_complement));
        let build_limit = |bound: &Option<DomainBound>, sign: f64| {
            let points = match bound {
                Some(bound) => vec![
                    bound.value.clone(),
                    &bound.value
                        - sign * (f64::MIN_POSITIVE + f64::EPSILON * bound.value.apply(Unary::Abs)),
                ],
                None => LIMIT_PROBES.iter().map(|probe| (sign * probe).into()).collect(),
            };
            let values = points.iter().filter_map(|point| {
                Some(self.substitute_variable(0, log_survival.as_ref()?, point).exp())
            });
            // A value is at most itself unless it is NaN.
            values.rfold(Expr::from(f64::NAN), |rest, value| {
                value.less_equal(&value).apply(Unary::StopGradient).select(value, rest)
            })
        };
        let lower =
            if x.domain.is_integer { 0.0.into() } else { 1.0 - build_limit(&x.domain.lower, -1.0) };
        [lower, build_limit(&x.domain.upper, 1.0)]
    }

    /// The probability of an infinite value.
    pub fn build_mass_at_infinity(&self) -> Expr {
        if !self.may_be_defective() {
            return 0.0.into();
        }
        let [_, mass] = self.build_tail_limits();
        Expr::from(TAIL_TOLERANCE).less(&mass).apply(Unary::StopGradient).select(mass, 0.0)
    }

    /// The expectation of `formula`, from its expectation given that the variable is finite.
    fn include_infinity(&self, finite_mean: Expr, formula: &Expr) -> Expr {
        let mass = self.build_mass_at_infinity();
        if mass.is_constant(0.0) {
            return finite_mean;
        }
        (1.0 - &mass) * finite_mean + mass * self.substitute_variable(0, formula, &INF.into())
    }

    pub fn build_probability(&self, condition: &Expr) -> Expr {
        if let Some(last) = self
            .outcomes
            .iter()
            .rfind(|it| condition.contains_leaf(it.distribution.variables[0].leaf))
        {
            return self.build_expectation(
                &last.integrate_out(condition, Distribution::build_probability),
            );
        }
        let clauses = support::split_conjunction(condition, true);
        if let Some(either) = condition.match_binary(Binary::Or) {
            return self.build_probability(either.0) + self.build_probability(either.1)
                - self.build_probability(&either.0.and(either.1));
        }
        let log = self.ln_probability_from_tails(&clauses).unwrap_or_else(|| {
            let conditions = [self.conditions.clone(), clauses].concat();
            let log = Distribution { conditions, ..self.clone() }.ln_mass() - self.ln_mass();
            if self.may_be_defective() {
                self.include_infinity(log.exp(), &condition.not().not()).ln()
            } else {
                log
            }
        });
        to_probability(&log)
    }

    /// The probability that the discrete variable `x` equals `value`.
    pub fn build_point_probability(&self, x: &ObservedVariable, value: f64) -> Expr {
        match self.variables.len() {
            1 => to_probability(&self.substitute_variable(
                0,
                &self.build_guarded_log_density(),
                &value.into(),
            )),
            _ => self.build_expectation(&x.to_bounded_expr().equals(value)),
        }
    }

    /// The logarithm of the probability of `clauses`, if they describe an interval and a tail has
    /// a verified formula.
    fn ln_probability_from_tails(&self, clauses: &[Expr]) -> Option<Expr> {
        let ([x], Some(_), true) = (&self.variables[..], &self.tail_span, self.has_verified_tails)
        else {
            return None;
        };
        let (mut above, mut up_to) = (None, None);
        for clause in clauses {
            let line = support::linearize_condition(clause, &x.to_bounded_expr())?;
            let slope = line
                .slope
                .as_constant()
                .filter(|slope| slope.abs() == 1.0 && x.domain.members.is_none())?;
            let is_strict = clause.match_binary(Binary::Less).is_some();
            let bound = if is_strict == (slope > 0.0) {
                line.root()
            } else {
                x.find_predecessor(&line.root())
            };
            if (if slope > 0.0 { &mut above } else { &mut up_to }).replace(bound).is_some() {
                return None;
            }
        }
        Some(self.ln_interval_probability(above.as_ref(), up_to.as_ref()))
    }

    /// The logarithm of the density at `t`, divided by P(X >= t).
    pub(super) fn ln_hazard(&self, t: &Expr) -> Expr {
        let x = &self.variables[0];
        let log_density = self.substitute_variable(0, &self.build_guarded_log_density(), t);
        x.domain.build_membership_condition(t).select(log_density, -INF)
            - self.ln_survival(&x.find_predecessor(t))
    }

    pub fn build_quantile(&self, p: &Expr) -> Expr {
        let (atoms, infinite_mass) = (self.list_atoms(), self.build_mass_at_infinity());
        if atoms.is_empty() && infinite_mass.is_constant(0.0) {
            return self.invert_density(p, p);
        }
        let fix = |condition: Expr| condition.apply(Unary::StopGradient);
        let cdfs: Vec<Expr> = atoms.iter().map(|atom| self.ln_cdf(&atom.0.into()).exp()).collect();
        let below: Expr = atoms
            .iter()
            .zip(&cdfs)
            .map(|((_, mass), cdf)| fix(cdf.less(p)).select(mass, 0.0))
            .sum();
        let total = atoms.iter().map(|atom| atom.1.clone()).sum::<Expr>() + &infinite_mass;
        let share = fix((p - below) / (1.0 - total));
        let continuous =
            fix((1.0 - infinite_mass).less(p)).select(INF, self.invert_density(p, &share));
        atoms.iter().zip(&cdfs).fold(continuous, |rest, ((atom, mass), cdf)| {
            fix((cdf - mass).less_equal(p).and(p.less_equal(cdf))).select(*atom, rest)
        })
    }

    /// The numerical quantile, refined by the Halley-type step that also defines its derivatives.
    /// `share` is the fraction of the density's integral that lies below it.
    fn invert_density(&self, p: &Expr, share: &Expr) -> Expr {
        let (IntegrationRange { lower, upper, measure, value }, log_density) =
            self.build_marginal(0);
        let leaf = self.variables[0].leaf;
        let x = Expr::leaf(leaf, Interval::ANY);
        let create_node = |iteration| {
            Integral {
                log_density,
                measure,
                kind: IntegralKind::Quantile(iteration),
                is_strict: false,
            }
            .into_node(leaf, &[lower, upper, share.clone()])
        };
        if measure == Measure::Counting {
            return self.substitute_variable(0, &value, &create_node(x));
        }
        let density = |x: &Expr| self.substitute_variable(0, &self.log_density, x).exp();
        let excess =
            p.less(0.5).select(self.ln_cdf(&x).exp() - p, (1.0 - p) - self.ln_survival(&x).exp());
        let step = -2.0 * &excess / (density(&x) + density(&(&x - &excess / density(&x))));
        let quantile = create_node(x + &step);
        let refined =
            self.substitute_variable(0, &step, &quantile).apply(Unary::StopGradient) + quantile;
        match self.variables[0].domain.compute_range() {
            Interval { lo: 0.0.., hi: ..=1.0, .. } => to_probability(&refined.ln()),
            Interval { lo: 0.0.., .. } => refined.apply(Unary::Abs),
            _ => refined,
        }
    }
}

impl Outcome {
    /// Applies `integrate` to a `formula` that has this variable. Where the variable has no value, it is NaN.
    fn integrate_out(&self, formula: &Expr, integrate: fn(&Distribution, &Expr) -> Expr) -> Expr {
        if !formula.contains_leaf(self.distribution.variables[0].leaf) {
            return formula.clone();
        }
        self.applies.select(
            integrate(&self.distribution, formula),
            self.distribution.substitute_variable(0, formula, &f64::NAN.into()),
        )
    }
}

/// exp(`log`), in a form that interval arithmetic bounds by 1. Unlike a minimum, it preserves NaN.
fn to_probability(log: &Expr) -> Expr {
    (-log.apply(Unary::Abs)).exp()
}
