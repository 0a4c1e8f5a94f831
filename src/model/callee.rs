//! A model that another model calls, and the binding of a call's arguments.

use std::sync::Arc;

use super::distribution::Distribution;
use super::domain::DomainConstraint;
use super::error::{ModelError, ModelErrorKind, format_argument_count, suggest};
use super::parameter::{ModelParameter, StartFormula};
use crate::expr::{Expr, Leaf, Unary};
use crate::syntax::{FunctionRole, Name};

/// Probabilities that are typed with 6 decimals sum to 1 within this.
const SHARE_SUM_TOLERANCE: f64 = 1e-4;

/// A called model in terms of its leaves, for which callers substitute their arguments.
pub(super) struct Callee {
    pub distribution: Distribution,
    pub parameters: Vec<ModelParameter>,
    /// The constraints of all declared domains.
    pub domain_constraints: Vec<DomainConstraint>,
    /// The `given` and `param` names, in the order declared.
    pub arguments: Vec<(String, Leaf)>,
    /// The positions among `arguments` of each `simplex`.
    pub simplexes: Vec<std::ops::Range<usize>>,
    /// The name of a categorical variable whose number of levels follows from that of the arguments.
    pub unsized_variable: Option<String>,
    /// Whether the variable is categorical, and if so whether it is ordered.
    pub has_ordered_levels: Option<bool>,
}

/// A called model, with the caller's formulas for its arguments.
pub(super) struct BoundCall {
    pub callee: Arc<Callee>,
    values: Vec<Expr>,
}

impl BoundCall {
    /// Matches named arguments first. The unnamed ones fill the remaining positions in order.
    pub fn new(
        name: &Name,
        callee: Arc<Callee>,
        arguments: Vec<(Option<Name>, Expr)>,
    ) -> Result<BoundCall, ModelError> {
        let names: Vec<&str> = callee.arguments.iter().map(|(name, _)| name.as_str()).collect();
        let (mut values, mut unnamed) = (vec![None; names.len()], Vec::new());
        let actual = arguments.len();
        for (label, value) in arguments {
            let Some(Name { text, span, .. }) = &label else {
                unnamed.push(value);
                continue;
            };
            let Some(index) = names.iter().position(|known| known == text) else {
                let (callee, suggestion) = (name.text.clone(), suggest(text, names));
                let name = text.clone();
                let kind = ModelErrorKind::UnknownArgument { callee, name, suggestion };
                return Err(kind.with_span(span));
            };
            if values[index].replace(value).is_some() {
                return Err(
                    ModelErrorKind::DuplicateArgument { name: text.clone() }.with_span(span)
                );
            }
        }
        if actual != names.len() {
            let expected = format!("{} ({})", format_argument_count(names.len()), names.join(", "));
            return Err(ModelError::argument_count(&name.text, expected, actual, &name.span));
        }
        let mut unnamed = unnamed.into_iter();
        let values = values.into_iter().filter_map(|value| value.or_else(|| unnamed.next()));
        let mut values: Vec<Expr> = values.collect();
        for range in &callee.simplexes {
            normalize_shares(&mut values[range.clone()], name)?;
        }
        Ok(BoundCall { values, callee })
    }

    /// Builds the callee's density, cdf or other function at `points`.
    pub fn build_function(
        &self,
        name: &Name,
        role: FunctionRole,
        points: &[Expr],
    ) -> Result<Expr, ModelError> {
        let distribution = &self.callee.distribution;
        let variables = &distribution.variables;
        let log = match (role, &variables[..], points) {
            (FunctionRole::Cdf, [x], [_]) => distribution.ln_cdf(&x.to_unbounded_expr()),
            (FunctionRole::Survival | FunctionRole::CumulativeHazard, [x], [_]) => {
                distribution.ln_survival(&x.to_unbounded_expr())
            }
            (FunctionRole::Hazard, [x], [_]) => distribution.ln_hazard(&x.to_unbounded_expr()),

            (FunctionRole::Density | FunctionRole::LogDensity, ..)
                if points.len() == variables.len() =>
            {
                distribution.build_guarded_log_density()
            }
            _ => {
                let expected = format!("{} before the `|`", format_argument_count(variables.len()));
                let actual = points.len();
                return Err(ModelError::argument_count(&name.text, expected, actual, &name.span));
            }
        };
        let mut log = self.substitute(&log, points);
        if matches!(role, FunctionRole::Density | FunctionRole::LogDensity) {
            let pairs = variables.iter().zip(points);
            let members = pairs.map(|(x, point)| x.domain.build_membership_condition(point));
            log = members.fold(Expr::from(1.0), |a, b| a.and(b)).select(log, f64::NEG_INFINITY);
        }
        let constraints = self.get_domain_constraints(points).into_iter();
        let in_domain = constraints.fold(Expr::from(1.0), |all, next| all.and(next.predicate));
        // The optimiser must not treat the boundary of the undefined region as a kink.
        let log = in_domain.apply(Unary::StopGradient).select(log, f64::NAN);
        Ok(match role {
            FunctionRole::LogDensity => log,
            FunctionRole::CumulativeHazard => -log,
            _ => log.exp(),
        })
    }

    /// Substitutes the arguments into one of the callee's formulas, and `points` for its observed
    /// variables.
    pub fn substitute(&self, formula: &Expr, points: &[Expr]) -> Expr {
        let variables = self.callee.distribution.variables.iter().map(|x| x.leaf).zip(points);
        let arguments = self.callee.arguments.iter().map(|(_, leaf)| *leaf).zip(&self.values);
        let pairs: Vec<_> = variables.chain(arguments).collect();
        formula
            .substitute(|leaf| pairs.iter().find(|pair| pair.0 == leaf).map(|pair| pair.1.clone()))
    }

    /// Substitutes the arguments into one of the callee's start formulas.
    pub fn substitute_start(&self, start: &StartFormula, points: &[Expr]) -> StartFormula {
        let mut aggregates = start.aggregates.clone();
        for aggregate in &mut aggregates {
            aggregate.argument = self.substitute(&aggregate.argument, points);
        }
        StartFormula { formula: self.substitute(&start.formula, points), aggregates }
    }

    /// The callee's domain constraints on the arguments, except those that their ranges imply.
    pub fn get_domain_constraints(&self, points: &[Expr]) -> Vec<DomainConstraint> {
        (self.callee.domain_constraints.iter())
            .map(|constraint| constraint.map(|predicate| self.substitute(predicate, points)))
            .filter(|constraint| !constraint.predicate.is_constant(1.0))
            .collect()
    }
}

/// Divides the arguments for a `simplex` by their sum, unless that is 1 by construction.
fn normalize_shares(shares: &mut [Expr], model: &Name) -> Result<(), ModelError> {
    let total = Expr::from_terms(shares.iter().cloned().sum::<Expr>().collect_terms());
    if total.as_constant().is_some_and(|total| (total - 1.0).abs() > SHARE_SUM_TOLERANCE) {
        return Err(ModelError::not_callable(model, "its probabilities do not sum to 1"));
    }
    shares.iter_mut().for_each(|share| *share /= &total);
    Ok(())
}
