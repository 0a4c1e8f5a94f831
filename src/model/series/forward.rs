//! The scaled forward algorithm for a discrete latent series (Rabiner, 1989).

use super::filter::{DiscreteSmoother, Filter, InputBuilder, Smoother, Transition};
use crate::expr::{Binary, Expr, Op, Unary};
use crate::model::checked_model::CheckedModel;
use crate::model::distribution::Distribution;
use crate::model::latent::{Prior, match_latent};
use crate::model::row::RowLikelihood;
use crate::syntax::FunctionRole;

/// An observation with at most this many values has its probabilities in closed form.
const MAX_OBSERVED_VALUES: usize = 16;

/// Prevents `-inf - -inf` where no state can produce the observation.
const MIN_SHIFT: f64 = -1e300;

/// The values of each variable at lags 0, 1 and so on.
type Assignment = Vec<Vec<f64>>;

/// `None` unless every latent variable is discrete.
pub fn build_forward_filter(model: &CheckedModel) -> Option<Filter> {
    let (variables, orders) = (&model.latents.variables, &model.series.latent_orders);
    let list_support =
        |prior: &Prior| prior.distribution.variables[0].domain.list_members(usize::MAX >> 16);
    let supports: Vec<Vec<f64>> =
        variables.iter().map(|it| list_support(&it.prior)).collect::<Option<_>>()?;
    let lagged_supports =
        supports.iter().zip(orders).flat_map(|(it, &order)| std::iter::repeat_n(it, order));
    let (histories, outcomes) =
        (list_combinations(lagged_supports), list_combinations(supports.iter()));

    // Rows of the transition matrix, with the index of each one's distinct observation density.
    let mut builder = InputBuilder::new(model);
    let support_slacks =
        RowLikelihood::new(&model.distribution, &model.observation_scheme, &[]).latent_slacks;
    let domain_slacks: Vec<&Expr> =
        model.row.latent_slacks.iter().filter(|it| !support_slacks.contains(it)).collect();
    let (mut transitions, mut emission_indices, mut conditions) =
        (Vec::new(), Vec::new(), Vec::new());
    let mut emissions: Vec<(Expr, Assignment)> = Vec::new();
    for (history, lagged) in histories.iter().enumerate() {
        for (outcome, current) in outcomes.iter().enumerate() {
            let mut lagged = lagged.iter().copied();
            let join = |(&value, &order): (&f64, &usize)| {
                [value].into_iter().chain(lagged.by_ref().take(order)).collect()
            };
            let assignment: Assignment = current.iter().zip(orders).map(join).collect();
            let assign = |formula: &Expr| assign_latents(formula, &assignment);
            let get_probability = |prior: &Prior| {
                let x = &prior.distribution.variables[0];
                let is_member = x.domain.build_membership_condition(&x.to_unbounded_expr());
                assign(&is_member)
                    * exponentiate(
                        &assign(&prior.distribution.build_guarded_log_density()).stabilize(),
                    )
            };
            let ratio: Expr =
                variables.iter().map(|it| builder.select_prior(it, get_probability)).product();
            if ratio.is_constant(0.0) {
                continue;
            }
            let guard = |log: Expr, slack: &Expr| {
                Expr::from(0.0).less_equal(assign(slack)).select(log, f64::NEG_INFINITY)
            };
            let log_density =
                support_slacks.iter().fold(assign(&model.row.unstabilized).stabilize(), guard);
            conditions.extend(
                domain_slacks.iter().map(|slack| Expr::from(0.0).less_equal(assign(slack))),
            );
            let next: Vec<f64> =
                assignment.iter().flat_map(|it| &it[..it.len() - 1]).copied().collect();
            let next_history = histories.iter().position(|other| *other == next)?;
            transitions.push(Transition { history, outcome, next_history, ratio });
            emission_indices.push(
                emissions.iter().position(|it| it.0 == log_density).unwrap_or_else(|| {
                    emissions.push((log_density, assignment.clone()));
                    emissions.len() - 1
                }),
            );
        }
    }

    // One probability follows from the others, unless it may be too small to survive the subtraction.
    let is_mixing = histories.len() == 1
        || transitions.len() == histories.len() * outcomes.len()
            && transitions.iter().all(|it| it.ratio.range().lo > 0.0);
    let first_state = usize::from(is_mixing);
    let states: Vec<Expr> = (first_state..histories.len())
        .map(|it| builder.add_state(&format!("filtered{it}")))
        .collect();
    let start_state = |(index, state): (usize, &Expr)| {
        builder.step.less(1.0).select(f64::from(index == 0), state)
    };
    let mut history_probabilities: Vec<Expr> =
        (first_state..).zip(&states).map(start_state).collect();
    if is_mixing {
        history_probabilities.insert(0, 1.0 - history_probabilities.iter().cloned().sum::<Expr>());
    }

    let logs: Vec<Expr> = emissions.iter().map(|(log, _)| log.clone()).collect();
    let (shift, densities) = scale_densities(model, &logs);
    let densities: Vec<Expr> =
        densities.iter().map(|density| builder.is_observed.select(density, 1.0)).collect();
    let mut weights = vec![vec![Expr::from(0.0); emissions.len()]; histories.len()];
    for (transition, &emission) in transitions.iter().zip(&emission_indices) {
        weights[transition.next_history][emission] +=
            &history_probabilities[transition.history] * &transition.ratio;
    }
    let combine =
        |weights: &Vec<Expr>| weights.iter().zip(&densities).map(|(a, b)| a * b).sum::<Expr>();
    let joint: Vec<Expr> = weights.iter().map(combine).collect();
    let total: Expr = joint.iter().cloned().sum();
    for (state, joint) in states.iter().zip(&joint[first_state..]) {
        builder.assign_state(state, &(joint / &total));
    }
    for (transition, &emission) in transitions.iter_mut().zip(&emission_indices) {
        transition.ratio = &transition.ratio * &densities[emission] / &total;
    }

    let mixture_weight =
        |emission: usize| weights.iter().map(|row| row[emission].clone()).sum::<Expr>();
    let components: Vec<_> = emissions
        .iter()
        .enumerate()
        .map(|(index, (_, values))| {
            (
                mixture_weight(index),
                model.distribution.map(|formula| assign_latents(formula, values)),
            )
        })
        .collect();
    let is_valid = Expr::reduce_balanced(Binary::And, &conditions).unwrap_or_else(|| 1.0.into());
    let log_likelihood = shift + total.apply(Unary::Ln) + is_valid.select(0.0, f64::NEG_INFINITY);
    Some(Filter {
        model: builder.finish(build_mixture(&model.distribution, &components), log_likelihood),
        intermediates: logs,
        smoother: Smoother::Discrete(DiscreteSmoother {
            histories,
            history_probabilities,
            outcomes,
            transitions,
        }),
    })
}

/// Every choice of one value from each set, with the last varying fastest.
fn list_combinations<'a>(sets: impl Iterator<Item = &'a Vec<f64>>) -> Vec<Vec<f64>> {
    sets.fold(vec![Vec::new()], |partial, set| {
        let extend = |start: &Vec<f64>| {
            set.iter().map(|&value| [&start[..], &[value]].concat()).collect::<Vec<_>>()
        };
        partial.iter().flat_map(extend).collect()
    })
}

fn assign_latents(formula: &Expr, assignment: &Assignment) -> Expr {
    formula.substitute(|leaf| {
        match_latent(leaf).map(|(variable, lag)| assignment[variable][lag].into())
    })
}

/// A shift, and the exponential of each of `logs` minus that shift.
fn scale_densities(model: &CheckedModel, logs: &[Expr]) -> (Expr, Vec<Expr>) {
    // Probabilities do not underflow, and keep exact derivatives at 0 outside a logarithm.
    if let [x] = &model.distribution.variables[..]
        && let Some(members) = x.domain.list_members(MAX_OBSERVED_VALUES)
        && model.observation_scheme.censoring.is_empty()
    {
        let to_probability = |log: &Expr| {
            let at = |value: f64| {
                exponentiate(&model.distribution.substitute_variable(0, log, &value.into()))
            };
            let select = |others: Expr, &value: &f64| {
                x.to_unbounded_expr().equals(value).select(at(value), others)
            };
            members[1..].iter().fold(at(members[0]), select)
        };
        return (0.0.into(), logs.iter().map(to_probability).collect());
    }
    let largest = Expr::reduce_balanced(Binary::Max, &[logs, &[MIN_SHIFT.into()]].concat());
    let shift = largest.unwrap_or_else(|| 0.0.into()).apply(Unary::StopGradient);
    let densities = logs.iter().map(|log| (log - &shift).exp()).collect();
    (shift, densities)
}

/// exp(`log`) with its logarithms cancelled, so that its derivatives are exact where it is 0.
fn exponentiate(log: &Expr) -> Expr {
    let to_factor = |(term, weight): (Expr, f64)| match (term.op(), term.args()) {
        (Op::Unary(Unary::Ln), [a]) => (a.clone(), weight),
        (Op::Unary(Unary::Ln1p), [a]) => (1.0 + a, weight),
        (Op::Unary(Unary::Softplus), [a]) => ((-a).apply(Unary::InvLogit), -weight),
        (Op::Select, [condition, a, b]) => {
            (condition.select(exponentiate(a), exponentiate(b)), weight)
        }
        _ => ((weight * &term).exp(), 1.0),
    };
    Expr::from_factors(log.collect_terms().into_iter().map(to_factor))
}

/// The mixture of `components` with their weights, on the union of their supports.
fn build_mixture(conditional: &Distribution, components: &[(Expr, Distribution)]) -> Distribution {
    let mix = |get_log: &dyn Fn(&Distribution) -> Expr| {
        components.iter().map(|(weight, it)| weight * get_log(it).exp()).sum::<Expr>().ln()
    };
    let mut variables = conditional.variables.clone();
    for bound in variables.iter_mut().flat_map(|x| [&mut x.domain.lower, &mut x.domain.upper]) {
        bound.take_if(|it| {
            it.value.collect_leaves().into_iter().any(|leaf| match_latent(leaf).is_some())
        });
    }
    let mut mixture = Distribution::new(variables, &mix(&Distribution::build_guarded_log_density));
    (mixture.is_density, mixture.density_span) =
        (conditional.is_density, conditional.density_span.clone());
    if let (Some(span), [x]) = (&conditional.tail_span, &conditional.variables[..]) {
        mixture.set_tail(FunctionRole::Cdf, &mix(&|it| it.ln_cdf(&x.to_unbounded_expr())), span);
        mixture.set_tail(
            FunctionRole::Survival,
            &mix(&|it| it.ln_survival(&x.to_unbounded_expr())),
            span,
        );
    }
    mixture
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::{Interval, Leaf, ParameterId};

    #[test]
    fn exponentiation_recovers_the_probability() {
        let p = Expr::leaf(Leaf::Param(ParameterId(0)), Interval::new(0.0, 1.0));
        for probability in [p.clone(), 1.0 - &p, p.apply(Unary::InvLogit)] {
            assert_eq!(exponentiate(&probability.ln()), probability);
        }
    }
}
