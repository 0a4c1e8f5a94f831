//! Replaces recursions and latent series with plain formulas of the same magnitudes.

use std::collections::HashMap;

use crate::expr::{Expr, Leaf, ensure_sufficient_stack};
use crate::model::input::{Lag, ModelInput, SeriesFunction};
use crate::model::latent::{LatentStructure, match_latent, to_latent_leaf};

/// The scales of a discrete variable's parameters are inferred from this many of its values.
const MAX_ENUMERATED_VALUES: usize = 16;

/// The log-density and the priors, with each recursion unrolled once from its default, and with a
/// term for each value of a discrete latent variable.
pub fn unroll_recursions(
    log_density: &Expr,
    latents: &LatentStructure,
    inputs: &[ModelInput],
) -> (Expr, LatentStructure) {
    let mut formula = log_density.clone();
    for (index, variable) in latents.variables.iter().enumerate() {
        let prior = &variable.prior.distribution;
        let Some(members) = prior.variables[0].domain.list_members(MAX_ENUMERATED_VALUES) else {
            continue;
        };
        let joint = &formula + &prior.log_density;
        let is_variable = |leaf| match_latent(leaf).is_some_and(|it| it.0 == index);
        let at = |member: f64| joint.substitute(|leaf| is_variable(leaf).then(|| member.into()));
        formula = members.into_iter().map(at).sum();
    }
    let unroll = |formula: &Expr| {
        let without_lagged_latents = formula.substitute(|leaf| {
            let (index, _) = match_latent(leaf).filter(|it| it.1 > 0)?;
            let variable = &latents.variables[index];
            Some(
                match (
                    &variable.prior.normal,
                    variable.initial.as_ref().and_then(|it| it.normal.as_ref()),
                ) {
                    (Some(_), initial) => initial.map_or(0.0.into(), |it| it.mean.clone()),
                    (None, _) => to_latent_leaf(index),
                },
            )
        });
        unroll_formula(&without_lagged_latents, inputs, &mut HashMap::new())
    };
    (unroll(&formula), latents.map(unroll))
}

/// `unrolled` has `None` for the inputs that are being unrolled.
fn unroll_formula(
    formula: &Expr,
    inputs: &[ModelInput],
    unrolled: &mut HashMap<usize, Option<Expr>>,
) -> Expr {
    formula.substitute(|leaf| {
        let Leaf::Recursive(id) = leaf else { return None };
        let function = inputs[id.0].source.get_series_function()?;
        match (unrolled.get(&id.0), function) {
            (Some(Some(known)), _) => Some(known.clone()),
            (Some(None), SeriesFunction::Lag(Lag { default: Some(default), .. })) => {
                Some(unroll_formula(default, inputs, unrolled))
            }
            (Some(None), _) => None,
            (None, _) => {
                let argument = function.get_argument()?;
                unrolled.insert(id.0, None);
                let value = ensure_sufficient_stack(|| unroll_formula(argument, inputs, unrolled));
                unrolled.insert(id.0, Some(value.clone()));
                Some(value)
            }
        }
    })
}
