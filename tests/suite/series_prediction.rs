//! Predictions, forecasts and simulations of series, against closed forms.

use mlec::{Columns, ErrorKind, FittedModel, Options, PanelKind, PredictPlan, StudyPlan, Table};

use crate::support::library::{
    as_numbers, assert_near, build_table, compile_model, fit_model, mean, variance,
};
use crate::support::series::{
    AUTOREGRESSION, GARCH, HIDDEN_MARKOV, LOCAL_LEVEL, LOCAL_LEVEL_DENSITY, draw_autoregression,
    draw_series, filter_local_level, list_estimates,
};

const UPPER_NORMAL_QUANTILE: f64 = 1.959963984540054;

fn get_column<'a>(columns: &'a Columns, name: &str) -> &'a [f64] {
    as_numbers(&columns.columns.iter().find(|column| column.0 == name).unwrap().1)
}

/// A fit that has been saved and read back.
fn save_and_load(text: &str, table: &Table) -> FittedModel {
    let mut saved = Vec::new();
    compile_model(text, &[])
        .fit_model(table, &Options::default())
        .unwrap()
        .save(&mut saved)
        .unwrap();
    assert!(String::from_utf8_lossy(&saved).contains("\"series\""));
    FittedModel::decode(&saved).unwrap()
}

fn create_forecast_plan(horizon: usize) -> PredictPlan {
    PredictPlan { ahead: Some(horizon), ..PredictPlan::default() }
}

#[test]
fn autoregression_forecast_is_exact_and_reads_future_covariates() {
    let mut y = draw_autoregression(103, 1);
    y[100..].fill(f64::NAN);
    let x = Vec::from_iter((0..103).map(|row| f64::from(row).sin()));
    let table = build_table(&[("y", &y), ("x", &x)]);
    let fitted = save_and_load(&format!("{AUTOREGRESSION} + x"), &table);
    let [intercept, phi, slope, sigma] = list_estimates(fitted.fit());
    let forecast = fitted.predict(&table, &create_forecast_plan(3)).unwrap();
    let (mut centre, mut spread) = (y[99], 0.0f64);
    for step in 0..3 {
        (centre, spread) =
            (intercept + phi * centre + slope * x[100 + step], sigma.hypot(phi * spread));
        assert_near(get_column(&forecast, "mean")[step], centre, 1e-10);
        assert_near(
            get_column(&forecast, "q0.975")[step],
            centre + UPPER_NORMAL_QUANTILE * spread,
            1e-10,
        );
    }
    let error = fitted.predict(&table, &create_forecast_plan(4)).unwrap_err();
    assert!(error.to_string().contains("a row with the covariates"), "{error}");
}

#[test]
fn local_level_predictions_follow_the_filter() {
    let y = draw_series(LOCAL_LEVEL, "tau = 1, sigma = 2", 80);
    let table = build_table(&[("y", &y)]);
    let fitted = save_and_load(LOCAL_LEVEL, &table);
    let [tau, sigma] = list_estimates(fitted.fit());
    let states = filter_local_level(&y, tau, sigma).states;
    let compute_sd =
        |row: usize, step: f64| (states[row].1 + step * tau * tau + sigma * sigma).sqrt();

    let rows = fitted.predict(&table, &PredictPlan::default()).unwrap();
    assert_near(get_column(&rows, "mean")[50], states[49].0, 1e-8);
    assert_near(get_column(&rows, "sd")[50], compute_sd(49, 1.0), 1e-8);
    assert_near(
        get_column(&rows, "residual")[50],
        (y[50] - states[49].0) / compute_sd(49, 1.0),
        1e-8,
    );
    let forecast = fitted.predict(&table, &create_forecast_plan(5)).unwrap();
    assert_near(get_column(&forecast, "mean")[4], states[79].0, 1e-10);
    assert_near(get_column(&forecast, "sd")[4], compute_sd(79, 5.0), 1e-10);
}

#[test]
fn particle_filter_approximates_the_kalman_filter() {
    let y = draw_series(LOCAL_LEVEL, "tau = 1, sigma = 2", 30);
    let table = build_table(&[("y", &y)]);
    let [exact, approximate] =
        [LOCAL_LEVEL, LOCAL_LEVEL_DENSITY].map(|text| save_and_load(text, &table));
    for plan in [PredictPlan::default(), create_forecast_plan(2)] {
        let [expected, actual] =
            [&exact, &approximate].map(|it| it.predict(&table, &plan).unwrap());
        let get_last = |columns, name| *get_column(columns, name).last().unwrap();
        let sd = get_last(&expected, "sd");
        assert_near(get_last(&actual, "sd"), sd, 0.05);
        assert!((get_last(&actual, "mean") - get_last(&expected, "mean")).abs() < 0.1 * sd);
    }
}

#[test]
fn garch_forecast_variance_follows_its_recursion() {
    let y = draw_series(GARCH, "mu = 0, omega = 0.1, alpha = 0.2, beta = 0.7", 500);
    let table = build_table(&[("y", &y)]);
    let fitted = save_and_load(GARCH, &table);
    let [mu, omega, alpha, beta] = list_estimates(fitted.fit());
    let shown = fitted
        .predict(&table, &PredictPlan { show: vec!["h".into()], ..PredictPlan::default() })
        .unwrap();
    let mut expected = omega + alpha * (y[499] - mu).powi(2) + beta * get_column(&shown, "h")[499];
    let forecast = fitted.predict(&table, &create_forecast_plan(3)).unwrap();
    for (step, sd) in get_column(&forecast, "sd").iter().enumerate() {
        assert_near(sd * sd, expected, if step == 0 { 1e-10 } else { 0.02 });
        expected = omega + (alpha + beta) * expected;
    }
}

#[test]
fn hidden_markov_forecast_starts_from_the_filtered_state() {
    let table =
        build_table(&[("y", &draw_series(HIDDEN_MARKOV, "p = 0.1, q = 0.2, shift = 3", 200))]);
    let options = Options { random_effects: true, ..Options::default() };
    let fitted = compile_model(HIDDEN_MARKOV, &[]).fit_model(&table, &options).unwrap();
    let [p, q, shift] = list_estimates(fitted.fit());
    let mut high = fitted.fit().random_effects[0].estimates[199];
    for actual in get_column(&fitted.predict(&table, &create_forecast_plan(2)).unwrap(), "mean") {
        high = high * (1.0 - q) + (1.0 - high) * p;
        assert!((actual - shift * high).abs() < 0.02, "{actual} is not {}", shift * high);
    }
}

#[test]
fn simulation_feeds_each_draw_back() {
    let y = draw_series(AUTOREGRESSION, "mu.intercept = 200, mu.lag(y) = 0.8, sigma = 3", 5000);
    assert!((y[0] - 1000.0).abs() < 25.0, "the first row, {}, is not stationary", y[0]);
    assert_near(mean(&y), 1000.0, 1e-3);
    assert_near(variance(&y), 25.0, 0.15);
    let fit = fit_model(&compile_model(AUTOREGRESSION, &[]), &build_table(&[("y", &y)]));
    assert_near(fit.parameters[1].estimate, 0.8, 0.04);
}

#[test]
fn simulation_needs_the_data_of_a_summary() {
    let model = compile_model(&GARCH.replace("default = 1", "default = var(y)"), &[]);
    let simulate = |covariates| {
        model.simulate(
            &["mu = 0, omega = 1, alpha = 0.1, beta = 0.8"],
            Some(5),
            covariates,
            &Options::default(),
        )
    };
    assert_eq!(simulate(None).unwrap_err().kind(), ErrorKind::Usage);
    let table = build_table(&[("y", &draw_autoregression(20, 1))]);
    assert_eq!(get_column(&simulate(Some(&table)).unwrap(), "y_drawn").len(), 5);
}

#[test]
fn study_has_the_information_of_the_series() {
    let at = "mu.intercept = 4, mu.lag(y) = 0.6, sigma = 1".to_owned();
    let plan = StudyPlan { at: vec![at], sizes: vec![400], ..StudyPlan::default() };
    let options = Options { replicates: 40, ..Options::default() };
    let study = compile_model(AUTOREGRESSION, &[]).study(&plan, None, &options).unwrap();
    let slope = &study.sizes[0].parameters[1];
    assert_near(slope.asymptotic_sd, (0.64f64 / 400.0).sqrt(), 0.05);
    assert_near(slope.mean.value, 0.6, 0.05);
}

#[test]
fn diagnostics_show_the_autocorrelation_that_a_model_omits() {
    let table = build_table(&[("y", &draw_autoregression(500, 2))]);
    for (text, expected) in [(AUTOREGRESSION, 0.0), (GARCH, 0.6)] {
        let (_, diagnostics) =
            compile_model(text, &[]).diagnose(&table, &Options::default()).unwrap();
        assert_eq!(diagnostics.panels[0], PanelKind::Series);
        let (_, correlation) = diagnostics.autocorrelation.unwrap().residuals[0];
        assert!((correlation - expected).abs() < 0.15, "{text}: {correlation}");
    }
}
