//! Verifies that one fit with random effects or a recursion is another with some parameters set to 0.

use crate::design::dataset::Dataset;
use crate::expr::ParameterIndex;
use crate::fit::fitter::Fitter;
use crate::fit::{FittedModel, Position, Reference};
use crate::initialize::start_values::build_default_variables;

/// Each log-likelihood may have a quadrature error of 0.001.
const LOGLIK_TOLERANCE: f64 = 5e-3;

/// `None` unless `larger`, on its `data`, has the log-likelihood of `smaller` at those estimates and at
/// 0 for its other parameters. The inner `None` is a null distribution that is not known.
pub(super) fn find_reference_by_name(
    smaller: &FittedModel,
    larger: &FittedModel,
    data: &Dataset,
) -> Option<Option<Reference>> {
    let (layout, estimates) = (&larger.layout, smaller.layout.to_original_basis(&smaller.point));
    let (fitter, declared) =
        (Fitter::new(&larger.compiled, data), build_default_variables(larger.compiled.model()));
    let find_estimate = |name: &str| {
        smaller.layout.names.iter().position(|it| it == name).map(|index| estimates[index])
    };
    let (mut values, mut bound_count) = (Vec::new(), 0);
    for (index, name) in layout.names.iter().enumerate() {
        // An intercept stands for a parameter that the smaller model does not regress.
        let variable = &declared[layout.get_declared_parameter(ParameterIndex(index)).0];
        let apply_link =
            |value| if variable.is_unbounded() { value } else { variable.to_unconstrained(value) };
        let value = find_estimate(name)
            .or_else(|| find_estimate(name.strip_suffix(".intercept")?).map(apply_link));
        let is_fixed = larger.fit.parameters[index].position == Position::Fixed;
        bound_count += usize::from(
            value.is_none() && !is_fixed && !fitter.variables()[index].is_interior(0.0),
        );
        values.push(value.unwrap_or(if is_fixed {
            larger.fit.parameters[index].estimate
        } else {
            0.0
        }));
    }
    let point = layout.to_standardized_basis(&values);
    fitter.select_rule(&point, 1.0);
    let is_on_bound = smaller.fit.parameters.iter().any(|it| it.position == Position::Boundary);
    ((fitter.evaluate_value(&point) - smaller.fit.loglik).abs() < LOGLIK_TOLERANCE).then_some(
        match bound_count {
            0 => Some(Reference::ChiSquare),
            1 if !is_on_bound => Some(Reference::ChiSquareMixture),
            _ => None,
        },
    )
}
