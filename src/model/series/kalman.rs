//! The Kalman filter, for normal latent series that enter a normal mean linearly.

use std::f64::consts::TAU;

use super::filter::{Filter, InputBuilder, NormalSmoother, Smoother};
use crate::expr::{Expr, Leaf, Op, Unary, upper_triangle_indices};
use crate::model::checked_model::CheckedModel;
use crate::model::distribution::Distribution;
use crate::model::latent::{NormalForm, Prior, match_latent, to_lagged_latent};
use crate::model::random_statement::find_normal_form;
use crate::syntax::{FunctionRole, StatementKind};

type Matrix = Vec<Vec<Expr>>;

/// `None` unless the model is normal and linear.
pub fn build_kalman_filter(model: &CheckedModel) -> Option<Filter> {
    let (variables, orders) = (&model.latents.variables, &model.series.latent_orders);
    let observation = find_observation_form(model).filter(is_linear)?;
    let is_normal = |prior: &Prior| {
        prior.normal.as_ref().is_some_and(is_linear)
            && prior.distribution.variables[0].domain.lower.is_none()
    };
    if !model.latents.iter_priors().all(is_normal) || !model.row.latent_slacks.is_empty() {
        return None;
    }
    let current = (0..variables.len()).map(|variable| (variable, 0));
    let lagged = orders
        .iter()
        .enumerate()
        .flat_map(|(variable, &order)| (1..=order).map(move |lag| (variable, lag)));
    let components: Vec<(usize, usize)> = current.chain(lagged).collect();
    let leaves: Vec<Leaf> =
        components.iter().map(|&(variable, lag)| to_lagged_latent(variable, lag)).collect();
    let (size, first_lagged) = (components.len(), variables.len());
    // The component that each lagged one was on the previous row.
    let find_source = |index: usize| {
        components
            .iter()
            .position(|it| *it == (components[index].0, components[index].1 - 1))
            .unwrap_or(0)
    };

    let mut builder = InputBuilder::new(model);
    let (zero, has_history) = (Expr::from(0.0), builder.step.less(1.0).not());
    let (mut mean, mut covariance) =
        (vec![zero.clone(); size], vec![vec![zero.clone(); size]; size]);
    let (mut transition, mut mean_states, mut covariance_states) =
        (covariance.clone(), Vec::new(), Vec::new());
    for i in first_lagged..size {
        mean_states.push((builder.add_state(&format!("mean{i}")), find_source(i)));
        mean[i] = has_history.select(&mean_states[i - first_lagged].0, 0.0);
        transition[i][find_source(i)] = has_history.clone();
        for j in i..size {
            let state = builder.add_state(&format!("covariance{i}_{j}"));
            covariance[i][j] = has_history.select(&state, 0.0);
            covariance[j][i] = covariance[i][j].clone();
            covariance_states.push((state, find_source(i), find_source(j)));
        }
    }

    let at_mean = |formula: &Expr, mean: &[Expr]| {
        formula.rewrite(|node, _| {
            Some(mean[leaves.iter().position(|it| node.as_leaf() == Some(*it))?].clone())
        })
    };
    for i in model.latents.sort_topologically().ok()? {
        let get_form = |prior: &Prior| {
            prior.normal.clone().unwrap_or(NormalForm { mean: zero.clone(), sd: zero.clone() })
        };
        let prior_mean =
            builder.select_prior(&variables[i], |prior| get_form(prior).mean.stabilize());
        let variance =
            builder.select_prior(&variables[i], |prior| square(&get_form(prior).sd.stabilize()));
        let coefficients = prior_mean.compute_gradient(&leaves);
        mean[i] = at_mean(&prior_mean, &mean);
        for (j, entry) in multiply(&covariance, &coefficients).into_iter().enumerate() {
            (covariance[i][j], covariance[j][i]) = (entry.clone(), entry);
        }
        covariance[i][i] = dot(&covariance[i], &coefficients) + variance;
        transition[i] = (0..size)
            .map(|j| coefficients.iter().zip(&transition).map(|(a, row)| a * &row[j]).sum())
            .collect();
    }

    let x = &model.distribution.variables[0];
    let is_logarithmic = x.domain.lower.is_some();
    let value = if is_logarithmic { x.to_bounded_expr().ln() } else { x.to_bounded_expr() };
    let (observation_mean, noise) =
        (observation.mean.stabilize(), square(&observation.sd.stabilize()));
    let loadings = observation_mean.compute_gradient(&leaves);
    let cross = multiply(&covariance, &loadings);
    let (innovation, variance) =
        (&value - at_mean(&observation_mean, &mean), dot(&cross, &loadings) + &noise);
    let precision = &builder.is_observed / &variance;
    let gain: Vec<Expr> = cross.iter().map(|entry| entry * &precision).collect();
    let mut intermediates =
        [&mean[..], &covariance.concat(), &cross, &gain, &[innovation.clone(), variance.clone()]]
            .concat();

    // Joseph's form, which stays accurate after a nearly diffuse start.
    let reduce_row =
        |i: usize| (0..size).map(|j| &covariance[i][j] - &gain[i] * &cross[j]).collect();
    let reduced: Matrix = (0..size).map(reduce_row).collect();
    let residual = multiply(&reduced, &loadings);
    let corrections: Vec<Expr> = (0..size).map(|i| &noise * &gain[i] - &residual[i]).collect();
    for (i, j) in upper_triangle_indices(size) {
        covariance[i][j] = &reduced[i][j] + &corrections[i] * &gain[j];
        covariance[j][i] = covariance[i][j].clone();
    }
    mean.iter_mut().zip(&gain).for_each(|(mean, gain)| *mean += gain * &innovation);
    mean_states.iter().for_each(|(state, i)| builder.assign_state(state, &mean[*i]));
    covariance_states
        .iter()
        .for_each(|(state, i, j)| builder.assign_state(state, &covariance[*i][*j]));
    intermediates.extend(corrections);

    let log_jacobian = if is_logarithmic { value } else { zero };
    let log_density = -0.5 * (variance.apply(Unary::Ln) + TAU.ln())
        - 0.5 * &innovation * (&innovation / &variance)
        - log_jacobian;
    let mut predictive = Distribution::new(vec![x.clone()], &log_density);
    predictive.density_span.clone_from(&model.distribution.density_span);
    let standardized = &innovation / variance.apply(Unary::Sqrt);
    if let Some(span) = &model.distribution.density_span {
        predictive.set_tail(FunctionRole::Cdf, &standardized.apply(Unary::LnPhi), span);
    }
    let transition =
        (0..size).flat_map(|j| transition.iter().map(move |row| row[j].clone())).collect();
    let smoother = NormalSmoother {
        components,
        mean,
        covariance: covariance.concat(),
        transition,
        loadings,
        gain,
        innovation,
        precision,
    };
    Some(Filter {
        model: builder.finish(predictive, log_density),
        intermediates,
        smoother: Smoother::Normal(smoother),
    })
}

/// The mean and the standard deviation of an uncensored normal or lognormal observation.
fn find_observation_form(model: &CheckedModel) -> Option<NormalForm> {
    let (scheme, [x]) = (&model.observation_scheme, &model.distribution.variables[..]) else {
        return None;
    };
    let call = model.file.statements.iter().find_map(|statement| match &statement.kind {
        StatementKind::Distributed { model: name, arguments, .. } => {
            model.scope.clone().bind_call(name, arguments).ok()
        }
        _ => None,
    })?;
    let log_density = call.substitute(
        &call.callee.distribution.log_density,
        &[Expr::leaf(x.leaf, crate::expr::Interval::ANY)],
    );
    let is_unmodified = scheme.censoring.is_empty()
        && scheme.truncation.is_none()
        && model.apply_links(&log_density) == model.distribution.log_density;
    let NormalForm { mean, sd } = find_normal_form(&call).filter(|_| is_unmodified)?;
    Some(NormalForm { mean: model.apply_links(&mean), sd: model.apply_links(&sd) })
}

/// Whether the mean is affine in the latent variables, and the standard deviation free of them.
fn is_linear(NormalForm { mean, sd }: &NormalForm) -> bool {
    let list_latents = |formula: &Expr| {
        let mut leaves = formula.collect_leaves();
        leaves.retain(|leaf| match_latent(*leaf).is_some());
        leaves
    };
    let is_step = |node: &&Expr| {
        node.op().is_condition() || matches!(node.op(), Op::Unary(Unary::Floor | Unary::Sign))
    };
    let steps = mean.collect_nodes().into_iter().filter(is_step).cloned();
    let slopes = mean.compute_gradient(&list_latents(mean));
    slopes.into_iter().chain(steps).chain([sd.clone()]).all(|it| list_latents(&it).is_empty())
}

/// The square of a standard deviation, without square roots whose derivatives are infinite at 0.
fn square(sd: &Expr) -> Expr {
    let to_square = |(factor, power): (Expr, f64)| match factor.match_unary(Unary::Sqrt) {
        Some(variance) => (variance.clone(), power),
        None => (factor, 2.0 * power),
    };
    Expr::from_factors(sd.collect_factors().into_iter().map(to_square))
}

fn dot(a: &[Expr], b: &[Expr]) -> Expr {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn multiply(matrix: &Matrix, vector: &[Expr]) -> Vec<Expr> {
    matrix.iter().map(|row| dot(row, vector)).collect()
}
