//! Fits of series, against likelihoods that are computed directly.

use std::f64::consts::TAU;

use mlec::{
    ComparePlan, ErrorKind, Errors, Fit, IntegrationMethod, Model, Options, Position, Table,
    compare,
};

use crate::support::families::random::Random;
use crate::support::library::{
    assert_fits_agree, assert_near, build_table, compile_model, fit_model, get_estimate, mean,
    variance,
};
use crate::support::series::{
    AUTOREGRESSION, GARCH, HIDDEN_MARKOV, LOCAL_LEVEL, LOCAL_LEVEL_DENSITY, draw_autoregression,
    draw_series, evaluate_log_likelihood, filter_local_level, list_estimates,
};

/// The same autoregression, whose lag uses a parameter and is therefore a recursion.
const CENTRED: &str =
    "param mu; param phi in (-1, 1), sigma > 0; y ~ normal(mu + phi * lag(y - mu), sigma)";

fn fit_series(text: &str, y: &[f64]) -> Fit {
    fit_model(&compile_model(text, &[]), &build_table(&[("y", y)]))
}

fn compute_garch_likelihood(y: &[f64], [mu, omega, alpha, beta]: [f64; 4]) -> f64 {
    let (mut square, mut variance) = (1.0, 1.0);
    let compute_term = |y: &f64| {
        variance = omega + alpha * square + beta * variance;
        square = (y - mu).powi(2);
        -0.5 * ((TAU * variance).ln() + square / variance)
    };
    y.iter().map(compute_term).sum()
}

#[test]
fn autoregression_is_least_squares_on_the_shifted_column() {
    let y = draw_autoregression(200, 1);
    let shifted = build_table(&[("x", &y[1..]), ("previous", &y[..199])]);
    let expected = fit_model(&compile_model("normal", &["regress mu ~ previous"]), &shifted);
    let fit = fit_series(AUTOREGRESSION, &y);
    assert_fits_agree(&fit, &expected);
    assert_eq!((fit.sample.n, fit.sample.rows_dropped), (199.0, 0));
    assert!(fit.get("mu.lag(y)").is_some());
    assert_near(fit_series(CENTRED, &y).loglik, expected.loglik, 1e-10);
}

#[test]
fn markov_chain_estimates_are_the_transition_frequencies() {
    let days = ["dry", "dry", "wet", "wet", "wet", "dry", "dry", "dry", "wet", "dry"];
    let text = r#"param p in (0, 1), q in (0, 1); day == "wet" ~ bernoulli(if lag(day) == "wet" then p else q)"#;
    let fit = fit_model(&compile_model(text, &[]), &Table::new().with_labels("day", days).unwrap());
    let [p, q] = list_estimates(&fit);
    assert_near(p, 0.5, 1e-8);
    assert_near(q, 0.4, 1e-8);
}

#[test]
fn a_gap_never_joins_two_rows() {
    let mut y = draw_autoregression(100, 2);
    y[40] = f64::NAN;
    let shifted = build_table(&[("x", &y[1..]), ("previous", &y[..99])]);
    let expected = fit_model(&compile_model("normal", &["regress mu ~ previous"]), &shifted);
    let fit = fit_series(AUTOREGRESSION, &y);
    assert_fits_agree(&fit, &expected);
    assert_eq!((fit.sample.n, fit.sample.rows_dropped), (97.0, 2));
}

#[test]
fn series_are_sorted_and_kept_apart() {
    let parts = [draw_autoregression(60, 3), draw_autoregression(60, 4)];
    let rows = || (0..120).map(|row| row * 49 % 120);
    let to_column = |get: &dyn Fn(usize) -> f64| Vec::from_iter(rows().map(get));
    let table = build_table(&[
        ("y", &to_column(&|row| parts[row % 2][row / 2])),
        ("id", &to_column(&|row| (row % 2) as f64)),
        ("time", &to_column(&|row| (row / 2) as f64)),
    ]);
    let at = "mu = 9, omega = 0.5, alpha = 0.2, beta = 0.6";
    let model = compile_model(&format!("series by id order by time; {GARCH}"), &[]);
    let expected = parts.iter().map(|y| compute_garch_likelihood(y, [9.0, 0.5, 0.2, 0.6])).sum();
    assert_near(evaluate_log_likelihood(&model, &table, at), expected, 1e-12);

    let model = compile_model(&format!("series order by time; {CENTRED}"), &[]);
    let groups = model.fit_groups(&table, &Options { by: Some("id".into()), ..Options::default() });
    for (group, y) in groups.unwrap().iter().zip(&parts) {
        assert_fits_agree(group.fit.as_ref().unwrap(), &fit_series(CENTRED, y));
    }
}

#[test]
fn garch_has_the_curvature_of_its_likelihood_in_any_units() {
    let y = draw_series(GARCH, "mu = 0, omega = 0.1, alpha = 0.2, beta = 0.7", 600);
    let fit = fit_series(GARCH, &y);
    let estimates: [f64; 4] = list_estimates(&fit);
    assert_near(fit.loglik, compute_garch_likelihood(&y, estimates), 1e-12);
    // Along a column of the covariance, the quadratic approximation falls by a known amount.
    for column in 0..4 {
        let step = |sign: f64| {
            let scale = sign * 0.01 / fit.parameters[column].se.unwrap();
            std::array::from_fn(|row| estimates[row] + scale * fit.covariance[row][column].unwrap())
        };
        let values = [1.0, -1.0].map(|sign| compute_garch_likelihood(&y, step(sign)));
        assert_near(2.0 * fit.loglik - values[0] - values[1], 1e-4, 1e-3);
    }

    let model = GARCH.replace("default = 1", "default = mean((y - mu)^2)");
    let [small, large] =
        [1e-3, 1e4].map(|unit| fit_series(&model, &Vec::from_iter(y.iter().map(|y| y * unit))));
    assert_near(
        get_estimate(&small, "alpha").estimate,
        get_estimate(&large, "alpha").estimate,
        1e-6,
    );
    assert_near(get_estimate(&small, "beta").se, get_estimate(&large, "beta").se.unwrap(), 1e-5);
}

#[test]
fn long_series_are_neither_subsampled_nor_cut() {
    let y = draw_series(LOCAL_LEVEL, "tau = 0.3, sigma = 2", 40_000);
    let table = build_table(&[("y", &y)]);
    let fit = fit_model(&compile_model(LOCAL_LEVEL, &[]), &table);
    let [tau, sigma] = list_estimates(&fit);
    assert_near(fit.loglik, filter_local_level(&y, tau, sigma).log_likelihood, 1e-11);
    // This recursion remembers its start for longer than a burn-in.
    let actual = evaluate_log_likelihood(
        &compile_model(GARCH, &[]),
        &table,
        "mu = 0, omega = 1, alpha = 0.0001, beta = 0.9999",
    );
    assert_near(actual, compute_garch_likelihood(&y, [0.0, 1.0, 1e-4, 0.9999]), 1e-11);
}

#[test]
fn repeated_counts_are_not_tabulated() {
    let model =
        "param omega > 0, alpha in [0, 1); y ~ poisson(omega + lag(alpha * y, default = 0))";
    let y = draw_series(model, "omega = 0.5, alpha = 0.5", 3000);
    let compute_term = |row: usize| {
        let rate = 0.5 + if row == 0 { 0.0 } else { 0.5 * y[row - 1] };
        y[row] * rate.ln() - rate - (1..=y[row] as u32).map(|k| f64::from(k).ln()).sum::<f64>()
    };
    let actual = evaluate_log_likelihood(
        &compile_model(model, &[]),
        &build_table(&[("y", &y)]),
        "omega = 0.5, alpha = 0.5",
    );
    assert_near(actual, (0..y.len()).map(compute_term).sum(), 1e-11);
    assert_near(mean(&y), 1.0, 0.15);
}

#[test]
fn kalman_filter_and_smoother_keep_missing_rows() {
    let mut y = draw_series(LOCAL_LEVEL, "tau = 1, sigma = 2", 80);
    y[30..35].fill(f64::NAN);
    let options = Options { random_effects: true, ..Options::default() };
    let fit = compile_model(LOCAL_LEVEL, &[]).fit(&build_table(&[("y", &y)]), &options).unwrap();
    let [tau, sigma] = list_estimates(&fit);
    let filter = filter_local_level(&y, tau, sigma);
    assert_near(fit.loglik, filter.log_likelihood, 1e-11);
    assert_eq!(
        (fit.sample.n, fit.integration.as_ref().unwrap().method),
        (75.0, IntegrationMethod::Exact)
    );

    // The backward pass of Rauch, Tung and Striebel.
    let (mut level, mut variance) = filter.states[79];
    for (row, &(filtered, spread)) in filter.states.iter().enumerate().rev().skip(1) {
        let gain = spread / (spread + tau * tau);
        level = filtered + gain * (level - filtered);
        variance = spread + gain * gain * (variance - spread - tau * tau);
        assert_near(fit.random_effects[0].estimates[row], level, 1e-8);
        assert_near(fit.random_effects[0].sds[row], variance.sqrt(), 1e-8);
    }
}

#[test]
fn constant_level_is_a_boundary_estimate() {
    let y = Vec::from_iter((0..60).map(|row| f64::from(row % 3) - 0.5));
    assert_eq!(get_estimate(&fit_series(LOCAL_LEVEL, &y), "tau").position, Position::Boundary);
}

#[test]
fn hidden_markov_model_sums_over_every_path() {
    let y = [0.3, -0.5, 3.9, 4.4, 2.2, 0.1, -1.2, 4.8, 3.1, 0.4];
    let options = Options {
        random_effects: true,
        fix: vec!["p = 0.2, q = 0.3".into()],
        ..Options::default()
    };
    let fit = compile_model(HIDDEN_MARKOV, &[]).fit(&build_table(&[("y", &y)]), &options).unwrap();
    let [p, q, shift] = list_estimates(&fit);
    let compute_joint = |path: usize| -> f64 {
        let get_state = |row: usize| path >> row & 1;
        let compute_factor = |row: usize| {
            let high = if row == 0 { 0.5 } else { [p, 1.0 - q][get_state(row - 1)] };
            let residual = y[row] - shift * get_state(row) as f64;
            [1.0 - high, high][get_state(row)] * (-0.5 * residual * residual).exp() / TAU.sqrt()
        };
        (0..y.len()).map(compute_factor).product()
    };
    let total: f64 = (0..1 << y.len()).map(compute_joint).sum();
    assert_near(fit.loglik, total.ln(), 1e-12);
    for (row, &smoothed) in fit.random_effects[0].estimates.iter().enumerate() {
        let high: f64 =
            (0..1 << y.len()).filter(|path| path >> row & 1 == 1).map(compute_joint).sum();
        assert_near(smoothed, high / total, 1e-9);
    }
}

#[test]
fn laplace_approximation_is_exact_for_a_normal_series() {
    let y = draw_series(LOCAL_LEVEL, "tau = 1, sigma = 2", 60);
    assert_fits_agree(&fit_series(LOCAL_LEVEL_DENSITY, &y), &fit_series(LOCAL_LEVEL, &y));
}

#[test]
fn bootstrap_of_one_series_is_parametric() {
    let table = build_table(&[("y", &draw_autoregression(300, 5))]);
    for (text, slope) in [(AUTOREGRESSION, "mu.lag(y)"), (CENTRED, "phi")] {
        let model = compile_model(text, &[]);
        let expected = get_estimate(&fit_model(&model, &table), slope).se.unwrap();
        for errors in [Errors::Bootstrap, Errors::Robust] {
            let fit = model
                .fit(&table, &Options { errors, replicates: 100, ..Options::default() })
                .unwrap();
            assert_near(get_estimate(&fit, slope).se, expected, 0.25);
            assert_eq!(fit.clusters, None);
        }
    }
}

#[test]
fn bootstrap_of_many_series_takes_each_whole() {
    let mut random = Random::new(6);
    let levels = Vec::from_iter((0..30).map(|_| random.draw_normal()));
    let y = Vec::from_iter((0..300).map(|row| levels[row / 10] + 0.01 * random.draw_normal()));
    let table =
        build_table(&[("y", &y), ("id", &Vec::from_iter((0..300).map(|row| f64::from(row / 10))))]);
    let model =
        compile_model("series by id; param mu; y ~ normal(lag(mu + 0 * y, default = mu), 1)", &[]);
    let options = Options { errors: Errors::Bootstrap, replicates: 200, ..Options::default() };
    let fit = model.fit(&table, &options).unwrap();
    assert_eq!(fit.clusters, Some(30));
    assert_near(fit.parameters[0].se, (variance(&levels) / 30.0).sqrt(), 0.2);
}

#[test]
fn comparison_uses_the_rows_that_every_model_counts() {
    let second_order = AUTOREGRESSION.replace("lag(y)", "lag(y) + lag(y, 2)");
    let models = [AUTOREGRESSION, &second_order, CENTRED].map(|text| compile_model(text, &[]));
    let y = draw_autoregression(100, 7);
    let ranked = compare(
        &models,
        &[],
        &build_table(&[("y", &y)]),
        ComparePlan::default(),
        &Options::default(),
    )
    .unwrap();
    let expected = fit_series(AUTOREGRESSION, &y[1..]).loglik;
    assert!(ranked.models.iter().all(|model| model.fit.sample.n == 98.0));
    assert_eq!(
        ranked.models.iter().filter(|model| (model.fit.loglik - expected).abs() < 1e-8).count(),
        2
    );
}

#[test]
fn derivation_gives_the_recursion_of_each_derivative() {
    let derivation = compile_model(GARCH, &[]).derive();
    let define = |name: &str| &derivation.definitions.iter().find(|it| it.0 == name).unwrap().1;
    assert_eq!(define("v2"), "lag(h, default = 1)");
    assert_eq!(define("dv2_dbeta"), "lag(v2 + beta*dv2_dbeta, default = 0)");
    assert!(derivation.score[3].contains("dv2_dbeta") && derivation.hessian.is_empty());
}

#[test]
fn mistakes_are_refused_by_name() {
    let mut y = draw_series(GARCH, "mu = 0, omega = 0.1, alpha = 0.2, beta = 0.7", 50);
    let assert_refused = |text: &str, table: &Table, kind, expected: &str| {
        let fit = Model::parse(&text.replace(';', "\n"))
            .and_then(|model| model.fit(table, &Options::default()));
        let error = fit.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(expected), "{text}: {error}");
    };
    let table = build_table(&[("y", &y), ("g", &[1.0; 50])]);
    assert_refused(
        &GARCH.replace("lag(h, default = 1)", "lag(h)"),
        &table,
        ErrorKind::Model,
        "lag(h)",
    );
    assert_refused(&format!("series order by g; {GARCH}"), &table, ErrorKind::Data, "`g`");
    assert_refused(
        &format!("{GARCH}; regress mu ~ (1 | g)"),
        &table,
        ErrorKind::Model,
        "a random effect by level",
    );
    assert_refused(
        &format!("{GARCH}; report last = average(h)"),
        &table,
        ErrorKind::Model,
        "without a recursion",
    );
    y[20] = f64::NAN;
    assert_refused(GARCH, &build_table(&[("y", &y)]), ErrorKind::Data, "row 21");
}
