//! The log-likelihood of one row, with its conditions on the data and the parameters.

use super::distribution::Distribution;
use super::domain::DomainConstraint;
use super::latent::match_latent;
use super::observation_scheme::{Censoring, ObservationScheme};
use super::support::{self, SupportSplit};
use crate::expr::{Binary, Expr, ExprSet, Leaf, Op, ParameterId, Unary, traverse_postorder};

#[derive(Clone)]
pub struct RowLikelihood {
    /// Before numerical stabilisation. Valid where the checks and the constraints are satisfied.
    pub unstabilized: Expr,
    /// The same function, in a numerically stable form.
    pub stabilized: Expr,
    pub checks: Vec<DataCheck>,
    pub constraints: Vec<RowConstraint>,
    /// The slacks of the constraints that involve a latent variable. The likelihood is 0 where one is
    /// negative.
    pub latent_slacks: Vec<Expr>,
    /// Formulas at whose zeros the log-likelihood may have a kink or a jump.
    pub kinks: Vec<Expr>,
}

/// A condition on the data alone.
#[derive(Clone)]
pub struct DataCheck {
    pub predicate: Expr,
    /// Completes "the value ...".
    pub message: String,
}

/// A condition on the parameters, which may involve the row: `slack` must not be negative.
#[derive(Clone)]
pub struct RowConstraint {
    pub slack: Expr,
    pub kind: ConstraintKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstraintKind {
    /// An observation has zero density where it is violated.
    Support,
    /// A bound of a declared domain.
    InclusiveBound,
    ExclusiveBound,
}

impl RowLikelihood {
    pub(super) fn new(
        distribution: &Distribution,
        observation_scheme: &ObservationScheme,
        domain_constraints: &[DomainConstraint],
    ) -> RowLikelihood {
        let SupportSplit { log_density: log, conditions } =
            support::extract_support(&observation_scheme.build_log_likelihood(distribution));
        let formula = log.stabilize();
        let mut row = RowLikelihood {
            kinks: find_kinks(&formula),
            stabilized: formula,
            unstabilized: log,
            checks: Vec::new(),
            constraints: Vec::new(),
            latent_slacks: Vec::new(),
        };

        for DomainConstraint { predicate, inclusive, source_text } in domain_constraints {
            let kind = if *inclusive {
                ConstraintKind::InclusiveBound
            } else {
                ConstraintKind::ExclusiveBound
            };
            row.add_condition(predicate, Some(kind), &format!("does not satisfy `{source_text}`"));
        }
        for (index, x) in distribution.variables.iter().enumerate() {
            let outcome = distribution.outcomes.get(index);
            let exact = outcome.map_or_else(
                || observation_scheme.build_uncensored_condition(),
                |it| it.is_recorded.clone(),
            );
            let outside = format!("is outside the support, `{}`", x.source_text);
            let not_member = if x.domain.is_integer {
                format!("is not an integer, as `{}` requires", x.source_text)
            } else {
                outside.clone()
            };
            row.add_condition(
                &exact.select(x.domain.build_membership_condition(&x.to_unbounded_expr()), 1.0),
                None,
                &not_member,
            );
            for (bound, _) in x.domain.build_bound_conditions(&x.to_unbounded_expr()) {
                row.add_condition(&exact.select(bound, 1.0), None, &outside);
            }
            let observable = exact
                .select(observation_scheme.build_observable_condition(&x.to_unbounded_expr()), 1.0);
            row.add_condition(
                &observable,
                None,
                "is outside the interval that the data are truncated to",
            );
        }
        let kinds: Expr = observation_scheme.censoring.iter().map(Censoring::build_condition).sum();
        row.add_condition(&kinds.less_equal(1.0), None, "is censored in two ways at once");
        for censoring in &observation_scheme.censoring {
            if let Censoring::Interval { lower: after, upper: until } = censoring {
                row.add_condition(
                    &after.less_equal(until),
                    None,
                    "has its lower bound above its upper bound",
                );
            }
        }
        for condition in &conditions {
            row.add_condition(
                condition,
                Some(ConstraintKind::Support),
                "has probability zero under the model",
            );
        }
        let has_latents = |formula: &Expr| {
            formula.collect_leaves().into_iter().any(|leaf| match_latent(leaf).is_some())
        };
        let latent_constraints = row.constraints.extract_if(.., |it| has_latents(&it.slack));
        row.latent_slacks = latent_constraints.map(|constraint| constraint.slack).collect();
        row.kinks.retain(|kink| !has_latents(kink));
        row
    }

    /// Adds each clause of `condition` as a data check or, if it depends on parameters, as a
    /// constraint of `constraint_kind`.
    fn add_condition(
        &mut self,
        condition: &Expr,
        constraint_kind: Option<ConstraintKind>,
        message: &str,
    ) {
        for predicate in support::split_conjunction(condition, true) {
            if !predicate.depends_on_parameters() {
                if self.checks.iter().all(|known| known.predicate != predicate) {
                    self.checks.push(DataCheck { predicate, message: message.to_owned() });
                }
            } else if let Some(kind) = constraint_kind {
                let slack = support::build_slack(&predicate).stabilize();
                if slack.range().lo < 0.0
                    && self.constraints.iter().all(|known| known.slack != slack)
                {
                    self.constraints.push(RowConstraint { slack, kind });
                }
            }
        }
    }

    /// Adds the kinks of a formula that the log-likelihood reads on earlier rows.
    pub(super) fn add_kinks(&mut self, formula: &Expr) {
        for kink in find_kinks(&formula.stabilize()) {
            if !self.kinks.contains(&kink) {
                self.kinks.push(kink);
            }
        }
    }

    /// The indices of the constraints that are bounds of domains.
    pub fn iter_bound_indices(&self) -> impl Iterator<Item = usize> {
        (0..self.constraints.len())
            .filter(|&index| self.constraints[index].kind != ConstraintKind::Support)
    }

    /// The period of the log-likelihood in a parameter, if it is an angle.
    pub fn find_period(&self, parameter: usize) -> Option<f64> {
        support::find_period(&self.stabilized, Leaf::Param(ParameterId(parameter)))
    }
}

fn find_kinks(formula: &Expr) -> Vec<Expr> {
    let mut seen = ExprSet::default();
    let nodes =
        traverse_postorder([formula], |node| node.match_unary(Unary::StopGradient).is_none());
    let switch = |node: &Expr| match (node.op(), node.args()) {
        (Op::Unary(Unary::Abs | Unary::Sign), [a]) => Some(a.clone()),
        (Op::Binary(Binary::Less | Binary::LessEqual | Binary::Min | Binary::Max), [a, b]) => {
            Some(a - b)
        }
        _ => None,
    };
    // A difference and its negative have the same zeros.
    let is_new = |zero: &Expr| {
        let flipped = zero.match_binary(Binary::Sub).map(|(a, b)| b - a);
        !flipped.is_some_and(|flipped| seen.contains(&flipped)) && seen.insert(zero.clone())
    };
    nodes
        .into_iter()
        .filter(|node| node.depends_on_parameters())
        .filter_map(switch)
        .map(remove_nonzero_factors)
        .filter(is_new)
        .collect()
}

/// A product without the factors that cannot be zero: x - mu for (x - mu) / sigma.
fn remove_nonzero_factors(product: Expr) -> Expr {
    let mut factors = product.collect_factors();
    factors.retain(|(factor, power)| {
        *power > 0.0 && factor.range().lo <= 0.0 && factor.range().hi >= 0.0
    });
    if let [(only, _)] = &factors[..] { only.clone() } else { product }
}
