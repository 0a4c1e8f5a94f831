//! `at`, `average` and `derivative`, against closed forms and the same formulas written out.

use mlec::{Errors, Fit, Intervals, Model, Options, Table};

use crate::support::library::{
    assert_near, build_table, compile_model, draw_sample, draw_with_covariates, fit_model,
    get_estimate, mean,
};

const LEVELS: [&str; 3] = ["a", "b", "c"];

/// The covariates `u` and `g`, and an outcome `x` that is drawn from `model`.
fn simulate_table(model: &Model, values: &str, row_count: usize) -> (Vec<f64>, Table<'static>) {
    let u = draw_sample("normal", "mu = 0, sigma = 1", row_count, 1);
    let g: Vec<&str> = (0..row_count).map(|row| LEVELS[row % 3]).collect();
    let covariates = build_table(&[("u", &u)]).with_labels("g", &g).unwrap();
    let x = draw_with_covariates(model, values, row_count, Some(&covariates), 2);
    (u, covariates.with_numbers("x", x).unwrap())
}

#[track_caller]
fn assert_reports_agree(fit: &Fit, first: &str, second: &str, tolerance: f64) {
    let (first, second) = (get_estimate(fit, first), get_estimate(fit, second));
    assert_near(first.estimate, second.estimate, tolerance);
    assert_near(first.se, second.se.unwrap(), tolerance);
}

const LOGISTIC: &str = "regress p ~ u * g + I(u^2)";

fn simulate_logistic(row_count: usize) -> (Vec<f64>, Table<'static>) {
    let model = compile_model("bernoulli", &["regress p ~ u"]);
    simulate_table(&model, "p.intercept = 0.2, p.u = 0.5", row_count)
}

#[test]
fn at_and_derivative_expand_every_term() {
    let model = compile_model(
        "bernoulli",
        &[
            LOGISTIC,
            "let q = inv_logit(p.intercept + 2 * p.u + p.g[c] + 4 * `p.I(u^2)` + 2 * `p.u:g[c]`)",
            "report value = at(p, u = 2, g = 'c')",
            "report value_expanded = q",
            "report slope = at(derivative(p, u), g = 'c', u = 2)",
            "report slope_expanded = q * (1 - q) * (p.u + 4 * `p.I(u^2)` + `p.u:g[c]`)",
            "report reference = at(logit(p), u = 0, g = 'a')",
        ],
    );
    let fit = fit_model(&model, &simulate_logistic(90).1);
    assert_reports_agree(&fit, "value", "value_expanded", 1e-12);
    assert_reports_agree(&fit, "slope", "slope_expanded", 1e-10);
    assert_reports_agree(&fit, "reference", "p.intercept", 1e-10);
}

#[test]
fn average_equals_the_sum_over_rows_in_every_kind_of_inference() {
    let (u, table) = simulate_logistic(40);
    let sum_rows = |formula: &str| {
        let term = |(row, u)| format!("at({formula}, u = {u}, g = '{}')", LEVELS[row % 3]);
        format!("({}) / 40", u.iter().enumerate().map(term).collect::<Vec<_>>().join(" + "))
    };
    let effect = "at(p, g = 'b') / at(p, u = u + 1) + derivative(p, u)";
    let model = compile_model(
        "bernoulli",
        &[
            "regress p ~ u + g",
            &format!("report averaged = average({effect})"),
            &format!("report summed = {}", sum_rows(effect)),
            "report nested = average((p - average(p))^2)",
            "report moments = average(p^2) - average(p)^2",
        ],
    );
    let bootstrap = Options { errors: Errors::Bootstrap, replicates: 20, ..Options::default() };
    let profile = Options { intervals: Intervals::Profile, ..Options::default() };
    for options in [bootstrap, profile] {
        let fit = model.fit(&table, &options).unwrap();
        assert_reports_agree(&fit, "averaged", "summed", 1e-9);
        assert_reports_agree(&fit, "nested", "moments", 1e-9);
        if options.intervals == Intervals::Profile {
            let [averaged, summed] = ["averaged", "summed"].map(|name| get_estimate(&fit, name));
            assert_near(averaged.lower, summed.lower.unwrap(), 1e-5);
            assert_near(averaged.upper, summed.upper.unwrap(), 1e-5);
        }
    }
    let [averaged, summed] = [format!("average({effect}) = 1.5"), "summed = 1.5".to_owned()]
        .map(|hypothesis| model.test(&table, &[hypothesis], &Options::default()).unwrap());
    assert_near(averaged.lr.statistic, summed.lr.statistic, 1e-6);
}

#[test]
fn average_is_weighted_and_includes_offsets() {
    // With an intercept, the fitted Poisson means have the weighted mean of the counts.
    let (x, exposure) = ([1.0, 4.0, 2.0, 9.0, 3.0], [1.0, 2.0, 1.5, 4.0, 1.0]);
    let (u, w) = ([0.0, 1.0, 2.0, 3.0, 5.0], [1.0, 2.0, 3.0, 1.0, 3.0]);
    let statements = ["regress ~ u + offset(log(t))", "weights w", "report m = average(E(x))"];
    let table = build_table(&[("x", &x), ("t", &exposure), ("u", &u), ("w", &w)]);
    let fit = fit_model(&compile_model("poisson", &statements), &table);
    assert_near(get_estimate(&fit, "m").estimate, 3.3, 1e-8);
    assert_near(get_estimate(&fit, "m").se, 0.33f64.sqrt(), 1e-6);
}

#[test]
fn interpolated_average_of_an_integral_matches_its_closed_form() {
    let generator = compile_model("weibull", &["regress ~ u"]);
    let (_, table) =
        simulate_table(&generator, "shape = 2, scale.intercept = 1, scale.u = 0.5", 1500);
    let model = compile_model(
        "weibull",
        &[
            "regress ~ u + g",
            "report integral = average(E(x), g = 'b')",
            "report closed = average(scale * gamma(1 + 1 / shape), g = 'b')",
            "report median_slope = average(derivative(quantile(x, 0.5), u))",
            "report closed_slope = average(scale.u * scale * log(2)^(1 / shape))",
        ],
    );
    let fit = fit_model(&model, &table);
    assert_reports_agree(&fit, "integral", "closed", 1e-8);
    assert_reports_agree(&fit, "median_slope", "closed_slope", 1e-7);
}

#[test]
fn observed_variable_has_the_name_of_its_column() {
    let time = draw_sample("exponential", "rate = 2", 30, 3);
    let x = draw_sample("normal", "mu = 0, sigma = 1", 30, 4);
    let model = compile_model(
        "exponential",
        &[
            "regress ~ x",
            "report survival = at(P(time > 2), x = 1)",
            "report survival_closed = exp(-2 * exp(rate.intercept + rate.x))",
            "report hazard = at(hazard(x, 3), x = 1)",
            "report hazard_closed = exp(rate.intercept + rate.x)",
        ],
    );
    let options = Options { columns: vec!["time".into()], ..Options::default() };
    let fit = model.fit(&build_table(&[("time", &time), ("x", &x)]), &options).unwrap();
    assert_reports_agree(&fit, "survival", "survival_closed", 1e-10);
    assert_reports_agree(&fit, "hazard", "hazard_closed", 1e-10);
}

#[test]
fn each_group_averages_over_its_rows() {
    let x = draw_sample("exponential", "rate = 1", 120, 5);
    let g: Vec<f64> = (0..120).map(|row| f64::from(row / 4)).collect();
    let model = compile_model("exponential", &["report m = average(x) * rate^2"]);
    let options = Options { by: Some("g".into()), ..Options::default() };
    let groups = model.fit_groups(&build_table(&[("x", &x), ("g", &g)]), &options).unwrap();
    for (group, rows) in groups.iter().zip(x.chunks(4)) {
        assert_near(
            get_estimate(group.fit.as_ref().unwrap(), "m").estimate,
            1.0 / mean(rows),
            1e-8,
        );
    }
}

#[test]
fn invalid_settings_are_errors() {
    let (_, table) = simulate_logistic(60);
    let gaps: Vec<f64> = (0..60).map(|row| if row == 7 { f64::NAN } else { 1.0 }).collect();
    let table = table.with_numbers("gaps", gaps).unwrap();
    for (report, message) in [
        ("at(p, g = 'a')", "depends on `u`"),
        ("at(p, u = 1, g = 'z')", "one of the fitted levels"),
        ("average(p, u = 'high')", "must be a number"),
        ("average(p, g = u)", "must be a level"),
        ("average(p, u = 1, u = 2)", "given twice"),
        ("average(p, v = 1)", "reads no column `v`"),
        ("average(derivative(p, g))", "categorical"),
        ("average(p * gaps)", "missing value"),
        ("average(p * absent)", "`absent` is not a parameter"),
    ] {
        let model = compile_model("bernoulli", &[LOGISTIC, &format!("report r = {report}")]);
        let error = model.fit(&table, &Options::default()).expect_err(report);
        assert!(error.to_string().contains(message), "{report}: {error}");
    }
}

#[test]
fn data_summary_at_covariate_values_is_refused() {
    let statements = ["regress mu ~ a", "report effect = at(mean(x), a = 1) - at(mean(x), a = 0)"];
    let data = build_table(&[("x", &[1.0, 2.0, 4.0, 7.0]), ("a", &[0.0, 0.0, 1.0, 1.0])]);
    let fit =
        Model::open("normal", &statements).and_then(|model| model.fit(&data, &Options::default()));
    assert!(fit.unwrap_err().to_string().contains("E(...)"));
}
