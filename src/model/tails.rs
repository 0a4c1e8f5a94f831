//! The `cdf`, `survival`, `hazard` and `cumulative_hazard` statements. Without a density, they
//! define the distribution.

use super::distribution::{Distribution, ObservedVariable};
use super::error::{ModelError, ModelErrorKind};
use super::library::is_built_in;
use super::ranges::BoundRange;
use super::scope::Scope;
use super::statements::find_unique_statement;
use crate::expr::{Expr, Leaf};
use crate::syntax::{FunctionRole, ModelFile, Span, Statement, StatementKind};

/// No range in a formula is nested this deeply, so this leaf is free for the hazard's integral.
const HAZARD_VARIABLE: Leaf = Leaf::Placeholder(usize::MAX - 1);

type Definition = Option<(Expr, Span)>;

pub(super) struct Tails {
    cdf: Definition,
    survival: Definition,
    hazard: Definition,
}

impl Tails {
    pub fn lower(file: &ModelFile, scope: &mut Scope) -> Result<Tails, ModelError> {
        use FunctionRole::*;
        let mut lower = |description, roles: &[FunctionRole]| -> Result<Definition, ModelError> {
            let has_role =
                |kind: &_| matches!(kind, StatementKind::Define(role, _) if roles.contains(role));
            let Some(Statement { kind: StatementKind::Define(role, formula), span }) =
                find_unique_statement(file, description, has_role)?
            else {
                return Ok(None);
            };
            let value = scope.lower(formula)?;
            Ok(Some((if *role == CumulativeHazard { (-value).exp() } else { value }, span.clone())))
        };
        Ok(Tails {
            cdf: lower("`cdf`", &[Cdf])?,
            survival: lower("`survival`", &[Survival, CumulativeHazard])?,
            hazard: lower("`hazard`", &[Hazard])?,
        })
    }

    /// Adds the cdf and the survival function to a distribution that has a density.
    pub fn attach(&self, mut distribution: Distribution) -> Result<Distribution, ModelError> {
        if let (Some((_, span)), Some(density)) = (&self.hazard, &distribution.density_span) {
            let (statement, line) = ("the distribution".to_owned(), density.line());
            return Err(ModelErrorKind::DuplicateStatement { statement, line }.with_span(span));
        }
        for (role, feature, definition) in [
            (FunctionRole::Cdf, "`cdf`", &self.cdf),
            (FunctionRole::Survival, "`survival`", &self.survival),
        ] {
            let Some((value, span)) = definition else { continue };
            if distribution.variables.len() != 1 {
                return Err(ModelError::unsupported(feature, "one observed variable", span));
            }
            distribution.set_tail(role, &value.ln(), span);
            distribution.has_verified_tails = is_built_in(span);
        }
        Ok(distribution)
    }

    /// Derives the density by differentiation or differencing, and the survival function from a
    /// hazard by integration or as a product.
    pub fn define_distribution(
        mut self,
        variables: &[ObservedVariable],
    ) -> Result<Distribution, ModelError> {
        let definitions: Vec<_> =
            [&self.hazard, &self.survival, &self.cdf].into_iter().flatten().collect();
        let (span, is_unique) = (
            definitions.first().ok_or(ModelErrorKind::NoDensity)?.1.clone(),
            definitions.len() == 1,
        );
        let x = match variables {
            [] => return Err(ModelErrorKind::NoData.with_span(&span)),
            [x] if x.domain.members.is_none() => x,
            _ => {
                let requirement =
                    "one observed variable, on an interval or on consecutive integers";
                return Err(ModelError::unsupported(
                    "a model without a density",
                    requirement,
                    &span,
                ));
            }
        };
        if let (Some((hazard, _)), true) = (&self.hazard, is_unique) {
            self.survival = Some((integrate_hazard(hazard, x, &span)?, span.clone()));
        }
        let tails = self.attach(Distribution::new(variables.to_vec(), &0.0.into()))?;
        let differentiate = |function: &Expr| function.stabilize().differentiate(x.leaf);
        let (value, is_continuous) = (x.to_bounded_expr(), !x.domain.is_integer);
        let previous = x.find_predecessor(&value);
        let log_density = match (&self.hazard, &self.survival, &self.cdf) {
            (Some((hazard, _)), Some((survival, _)), _) if is_continuous => {
                hazard.ln() + survival.ln()
            }
            (Some((hazard, _)), ..) => hazard.ln() + tails.ln_survival(&previous),
            (_, Some((survival, _)), _) if is_continuous => (-differentiate(survival)).ln(),
            (.., Some((cdf, _))) if is_continuous => differentiate(cdf).ln(),
            _ => tails.ln_interval_probability(Some(&previous), Some(&value)),
        };
        let mut distribution = self.attach(Distribution::new(variables.to_vec(), &log_density))?;
        (distribution.density_span, distribution.is_defined_by_tail) = (Some(span), true);
        distribution.has_verified_tails |= is_unique;
        Ok(distribution)
    }
}

/// The survival function that has this `hazard`.
fn integrate_hazard(hazard: &Expr, x: &ObservedVariable, span: &Span) -> Result<Expr, ModelError> {
    let range = BoundRange {
        variable: Expr::leaf(HAZARD_VARIABLE, x.domain.compute_range()),
        leaf: HAZARD_VARIABLE,
        lower: x
            .domain
            .lower
            .as_ref()
            .map_or(f64::NEG_INFINITY.into(), |bound| bound.value.clone()),
        upper: x.to_bounded_expr(),
    };
    let hazard = hazard.rename_leaves(|other| (other == x.leaf).then_some(HAZARD_VARIABLE));
    if x.domain.is_integer {
        return Ok(range.build_sum(&(1.0 - hazard).ln()).exp());
    }
    let requirement =
        "kinks and jumps that are linear in the variable; give `cumulative_hazard` too";
    let cumulative = range
        .build_integral(&hazard)
        .ok_or_else(|| ModelError::unsupported("`hazard`", requirement, span))?;
    Ok((-cumulative).exp())
}
