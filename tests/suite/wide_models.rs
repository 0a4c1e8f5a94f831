//! Large factors, long typed predictors and interpolated integrals, against closed forms.

use mlec::{ErrorKind, Errors, FittedModel, Intervals, Options, PredictPlan, Table};

use crate::support::library::{
    as_numbers, assert_near, build_table, compile_model, draw_sample, fit_model, get_estimate, mean,
};

const ROWS_PER_LEVEL: usize = 4;

/// A balanced one-way layout, and its outcome.
fn build_layout(level_count: usize) -> (Table<'static>, Vec<f64>) {
    let x = draw_sample("normal", "mu = 3, sigma = 2", level_count * ROWS_PER_LEVEL, 5);
    let levels: Vec<f64> = (0..x.len()).map(|row| (row / ROWS_PER_LEVEL) as f64).collect();
    (build_table(&[("x", &x), ("g", &levels)]), x)
}

#[test]
fn factor_above_the_dense_limit_has_the_closed_form_estimates_and_errors() {
    let (data, x) = build_layout(2500);
    let model = compile_model("normal", &["regress mu ~ factor(g)"]);
    let levels: Vec<&[f64]> = x.chunks(ROWS_PER_LEVEL).collect();
    let sum_squares = |level: &[f64]| level.iter().map(|x| (x - mean(level)).powi(2)).sum::<f64>();
    let variance = levels.iter().map(|level| sum_squares(level)).sum::<f64>() / x.len() as f64;
    let size = ROWS_PER_LEVEL as f64;

    let fitted = model.fit_model(&data, &Options::default()).unwrap();
    let contrast = get_estimate(fitted.fit(), "mu.g[77]");
    assert_near(contrast.estimate, mean(levels[77]) - mean(levels[0]), 1e-8);
    assert_near(contrast.se, (2.0 * variance / size).sqrt(), 1e-6);
    assert!(fitted.fit().covariance.is_empty());

    let robust =
        model.fit(&data, &Options { errors: Errors::Robust, ..Options::default() }).unwrap();
    let expected = (sum_squares(levels[77]) + sum_squares(levels[0])).sqrt() / size;
    assert_near(get_estimate(&robust, "mu.g[77]").se, expected, 1e-6);

    let test = model.test(&data, &["mu.g[5] = mu.g[9]"], &Options::default()).unwrap();
    let squares = (mean(levels[5]) - mean(levels[9])).powi(2) * size / 2.0 / variance;
    assert_near(test.wald.unwrap().statistic, squares, 1e-6);
    assert_near(test.lr.statistic, x.len() as f64 * (squares / x.len() as f64).ln_1p(), 1e-6);

    let mut saved = Vec::new();
    fitted.save(&mut saved).unwrap();
    let new_rows = build_table(&[("g", &[77.0])]);
    let loaded = FittedModel::decode(&saved).unwrap();
    let columns = loaded.predict(&new_rows, &PredictPlan::default()).unwrap().columns;
    let half_width = as_numbers(&columns[3].1)[0] - as_numbers(&columns[1].1)[0];
    assert_near(half_width, 1.959963984540054 * (variance / size).sqrt(), 1e-6);

    let options = Options { intervals: Intervals::Profile, ..Options::default() };
    assert_eq!(model.fit(&data, &options).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn identifier_with_a_level_for_each_row_is_refused() {
    let x = draw_sample("normal", "mu = 0, sigma = 1", 2500, 1);
    let data = build_table(&[("x", &x), ("g", &Vec::from_iter((0..2500).map(f64::from)))]);
    let error =
        compile_model("normal", &["regress mu ~ factor(g)"]).fit(&data, &Options::default());
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Model);
}

#[test]
fn long_typed_predictor_agrees_with_its_regression() {
    const COVARIATE_COUNT: usize = 60;
    let names: Vec<String> = (0..COVARIATE_COUNT).map(|k| format!("z{k}")).collect();
    let mut columns: Vec<Vec<f64>> = (0..COVARIATE_COUNT)
        .map(|k| draw_sample("normal", "mu = 1, sigma = 1", 4000, k as u64))
        .collect();
    columns.push(draw_sample("poisson", "rate = 3", 4000, 99));
    let titles = names.iter().map(String::as_str).chain(["x"]);
    let data = build_table(&Vec::from_iter(titles.zip(columns.iter().map(Vec::as_slice))));
    let slopes = names.iter().map(|name| format!(", b{name}")).collect::<String>();
    let terms = names.iter().map(|name| format!(" + b{name} * {name}")).collect::<String>();
    let typed = compile_model(&format!("param a{slopes}; x ~ poisson(exp(a{terms}))"), &[]);
    let regressed = compile_model("poisson", &["regress rate ~ ."]);
    let [typed, regressed] = [(typed, "bz3 = 0"), (regressed, "rate.z3 = 0")]
        .map(|(model, hypothesis)| model.test(&data, &[hypothesis], &Options::default()).unwrap());
    assert_near(typed.score.unwrap().statistic, regressed.score.unwrap().statistic, 1e-6);
    for (a, b) in typed.fit.parameters.iter().zip(&regressed.fit.parameters) {
        assert_near(a.estimate, b.estimate, 1e-7);
        assert_near(a.se, b.se.unwrap(), 1e-5);
    }
    // The score equation of a slope.
    let predict = |row: usize| {
        let terms =
            regressed.fit.parameters[1..].iter().zip(&columns).map(|(b, z)| b.estimate * z[row]);
        (regressed.fit.parameters[0].estimate + terms.sum::<f64>()).exp()
    };
    let score: f64 =
        (0..4000).map(|row| (columns[COVARIATE_COUNT][row] - predict(row)) * columns[7][row]).sum();
    assert!(score.abs() < 1e-4, "{score}");
}

#[test]
fn covariate_that_is_undefined_in_an_untaken_branch_does_not_reach_the_derivatives() {
    let terms: String = (1..9).map(|k| format!(" + b{k} * cos({k} * log(z))")).collect();
    let model = format!(
        "param m, b1, b2, b3, b4, b5, b6, b7, b8; x ~ normal(if z > 0 then 0{terms} else m, 1)"
    );
    let [x, z] = [1, 2].map(|seed| draw_sample("normal", "mu = 0, sigma = 1", 300, seed));
    let fit = fit_model(&compile_model(&model, &[]), &build_table(&[("x", &x), ("z", &z)]));
    let rest: Vec<f64> = x.iter().zip(&z).filter(|row| *row.1 <= 0.0).map(|row| *row.0).collect();
    assert_near(fit.parameters[0].estimate, mean(&rest), 1e-9);
}

#[test]
fn interpolated_mean_matches_its_closed_form_on_every_row() {
    let x = draw_sample("gamma", "shape = 2, rate = 1", 6000, 3);
    let z = draw_sample("student_t", "location = 0, scale = 1, df = 5", 6000, 4);
    let x: Vec<f64> = x.iter().zip(&z).map(|(x, z)| x * (0.5 * z).exp()).collect();
    let (model, data) =
        (compile_model("gamma", &["regress rate ~ z"]), build_table(&[("x", &x), ("z", &z)]));
    let fitted = model.fit_model(&data, &Options::default()).unwrap();
    let columns = fitted.predict(&data, &PredictPlan::default()).unwrap().columns;
    let get_column =
        |name: &str| as_numbers(&columns.iter().find(|column| column.0 == name).unwrap().1);
    for (rate, mean) in get_column("rate").iter().zip(get_column("mean")) {
        assert_near(rate * mean, get_estimate(fitted.fit(), "shape").estimate, 1e-9);
    }
}

#[test]
fn level_that_no_subsample_holds_has_its_closed_form_error() {
    let mut x = draw_sample("bernoulli", "p = 0.3", 200_000, 1);
    let mut levels = vec![1.0; x.len()];
    x[1001..1004].copy_from_slice(&[0.0, 1.0, 1.0]);
    levels[1001..1004].fill(0.0);
    let model = compile_model("bernoulli", &["regress p ~ factor(g)"]);
    let fit = fit_model(&model, &build_table(&[("x", &x), ("g", &levels)]));
    assert_near(fit.parameters[0].estimate, 2f64.ln(), 1e-8);
    assert_near(fit.parameters[0].se, 1.5f64.sqrt(), 2e-5);
}
