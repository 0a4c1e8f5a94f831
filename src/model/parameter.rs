//! A model's parameters.

use super::domain::{Domain, DomainBound, DomainConstraint};
use super::error::{ModelError, ModelErrorKind};
use super::input::Aggregate;
use crate::expr::{Expr, Interval, Leaf, ParameterId};
use crate::syntax::Name;

pub const MAX_PARAMETERS: usize = 2000;

#[derive(Clone, Debug)]
pub struct ModelParameter {
    pub name: Name,
    pub domain: Domain,
    pub start: Option<StartFormula>,
    /// Whether `regress ~ terms` regresses it.
    pub is_main: bool,
    /// Whether its regression has no intercept, since other parameters have that role.
    pub omits_intercept: bool,
    pub element: Option<VectorElement>,
}

/// The position of a parameter in a vector.
#[derive(Clone, Debug)]
pub struct VectorElement {
    pub vector: String,
    /// From 0.
    pub position: usize,
    pub length: usize,
    pub is_increasing: bool,
    pub is_simplex: bool,
}

#[derive(Clone, Debug)]
pub struct StartFormula {
    /// Its `Aggregate` leaves index `aggregates`.
    pub formula: Expr,
    pub aggregates: Vec<Aggregate>,
}

impl ModelParameter {
    /// A parameter with no start value.
    pub(super) fn new(name: Name, domain: Domain) -> ModelParameter {
        ModelParameter {
            name,
            domain,
            start: None,
            is_main: false,
            omits_intercept: false,
            element: None,
        }
    }

    /// Its name, or that of its vector.
    pub(super) fn get_declared_name(&self) -> &str {
        self.element.as_ref().map_or(&self.name.text, |element| &element.vector)
    }

    /// The domain constraints on this parameter, as `Param(index)`.
    pub(super) fn get_domain_constraints(&self, index: usize) -> Vec<DomainConstraint> {
        let value = Expr::leaf(Leaf::Param(ParameterId(index)), Interval::ANY);
        self.domain.constrain(&value, &self.name)
    }

    /// The domain constraints that involve other parameters.
    pub(super) fn get_coupled_constraints(&self, index: usize) -> Vec<DomainConstraint> {
        let mut bounds = self.get_domain_constraints(index);
        bounds.retain(|bound| bound.predicate.collect_leaves().len() > 1);
        bounds
    }
}

/// Rejects bounds such as `a > b` and `b >= a`. They are infeasible, but the optimiser could
/// satisfy both in a limit.
pub(super) fn check_circular_bounds(parameters: &[ModelParameter]) -> Result<(), ModelError> {
    // For each parameter, its upper neighbours, and whether equality is allowed.
    let mut above = vec![Vec::new(); parameters.len()];
    let other = |bound: &Option<DomainBound>| match bound.as_ref()?.value.as_leaf()? {
        Leaf::Param(ParameterId(index)) => Some((index, bound.as_ref()?.inclusive)),
        _ => None,
    };
    for (index, ModelParameter { domain, .. }) in parameters.iter().enumerate() {
        above[index].extend(other(&domain.upper));
        if let Some((lower, inclusive)) = other(&domain.lower) {
            above[lower].push((index, inclusive));
        }
    }
    for (index, parameter) in parameters.iter().enumerate() {
        let mut stack: Vec<usize> =
            above[index].iter().filter(|step| !step.1).map(|step| step.0).collect();
        let mut seen = vec![false; parameters.len()];
        while let Some(next) = stack.pop() {
            if next == index {
                return Err(ModelErrorKind::CircularBounds { name: parameter.name.text.clone() }
                    .with_span(&parameter.name.span));
            } else if !std::mem::replace(&mut seen[next], true) {
                stack.extend(above[next].iter().map(|step| step.0));
            }
        }
    }
    Ok(())
}
