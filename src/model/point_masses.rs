//! Lowers `mass at` statements: values of a continuous variable that have positive probability.

use super::distribution::Distribution;
use super::error::{ModelError, ModelErrorKind};
use super::scope::Scope;
use crate::expr::Expr;
use crate::syntax::{ModelFile, Statement, StatementKind};

/// Adds the point masses of `file` to `distribution`, whose density is that of the other values.
pub(super) fn add_point_masses(
    file: &ModelFile,
    scope: &mut Scope,
    mut distribution: Distribution,
) -> Result<Distribution, ModelError> {
    let mut lines = Vec::new();
    for Statement { kind, span } in &file.statements {
        let StatementKind::PointMass { point, probability } = kind else { continue };
        let refuse = |requirement| Err(ModelError::unsupported("`mass at`", requirement, span));
        let [x] = &scope.variables.clone()[..] else {
            return refuse("one `data` variable with a `density`");
        };
        if x.domain.is_discrete() || !distribution.is_density || distribution.is_defined_by_tail {
            return refuse("the `density` of a continuous variable");
        }
        let Some(point) = scope.lower(point)?.as_constant().filter(|point| point.is_finite())
        else {
            return refuse("a number as its point");
        };
        if x.domain
            .build_bound_conditions(&point.into())
            .iter()
            .any(|(bound, _)| bound.is_constant(0.0))
        {
            return refuse("a point in the variable's domain, as `data x >= 0` has 0");
        }
        if let Some(index) = distribution.variables[0].atoms.iter().position(|atom| *atom == point)
        {
            let (statement, line) = (format!("`mass at {point}`"), lines[index]);
            return Err(ModelErrorKind::DuplicateStatement { statement, line }.with_span(span));
        }
        let log_mass = distribution
            .substitute_variable(0, &scope.lower(probability)?, &Expr::from(point))
            .ln();
        distribution.add_atom(point, &log_mass);
        lines.push(span.line());
    }
    Ok(distribution)
}
