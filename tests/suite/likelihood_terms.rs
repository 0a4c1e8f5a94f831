//! Several `~` lines, point masses, `extended`, `constraint` and one-sided limits.

use mlec::{Errors, Intervals, Model, Options, Sides, StudyPlan};

use crate::support::library::{
    as_numbers, assert_near, build_table, compile_model, draw_sample, draw_with_covariates,
    fit_model, fit_sample, get_estimate, mean,
};

const NAN: f64 = f64::NAN;

#[test]
fn lines_of_one_variable_apply_to_their_own_rows() {
    let data =
        build_table(&[("y", &[1.0, 3.0, -4.0, -2.0, 99.0]), ("g", &[1.0, 1.0, 2.0, 2.0, 3.0])]);
    let text =
        "param rate > 0; param m; y ~ exponential(rate) if g == 1; y ~ normal(m, 1) if g == 2";
    let fit = fit_model(&compile_model(text, &[]), &data);
    assert_eq!((fit.sample.rows, fit.sample.rows_filtered), (4, 1));
    assert_near(get_estimate(&fit, "rate").estimate, 0.5, 1e-8);
    assert_near(get_estimate(&fit, "m").estimate, -3.0, 1e-8);
    let overlapping = compile_model(&text.replace("g == 2", "g <= 2"), &[]);
    assert!(
        overlapping
            .fit(&data, &Options::default())
            .unwrap_err()
            .to_string()
            .contains("at most one")
    );
}

#[test]
fn second_outcome_may_be_missing_and_depend_on_the_first() {
    let text = "param m, b; y ~ normal(b * x, 1) if not missing(y); x ~ normal(m, 1); report e = E(y); report q = quantile(x, 0.5)";
    let model = compile_model(text, &[]);
    let fit = fit_model(&model, &build_table(&[("x", &[1.0, 2.0, 6.0]), ("y", &[3.0, 6.0, NAN])]));
    assert_eq!(fit.sample.rows_dropped, 0);
    for (name, expected) in [("m", 3.0), ("b", 3.0), ("e", 9.0), ("q", 3.0)] {
        assert_near(get_estimate(&fit, name).estimate, expected, 1e-7);
    }
    let drawn =
        model.simulate(&["m = 5, b = -2"], Some(300), None, &Options::default()).unwrap().columns;
    let (_, y) = drawn.iter().find(|(name, _)| name == "y").unwrap();
    assert_near(mean(as_numbers(y)), -10.0, 0.05);
}

#[test]
fn two_part_model_draws_no_amount_for_a_nonparticipant() {
    let model = compile_model(
        "param p in (0, 1), rate > 0; buys ~ bernoulli(p); amount ~ exponential(rate) if buys == 1",
        &[],
    );
    let drawn = model
        .simulate(&["p = 0.4, rate = 2"], Some(100), None, &Options::default())
        .unwrap()
        .columns;
    let [buys, amount] = [0, 1].map(|column| as_numbers(&drawn[column].1));
    assert!(buys.iter().zip(amount).all(|(buys, amount)| (*buys == 0.0) == amount.is_nan()));
    let plan = StudyPlan {
        at: vec!["p = 0.4, rate = 2".into()],
        sizes: vec![200],
        ..StudyPlan::default()
    };
    let study =
        model.study(&plan, None, &Options { replicates: 20, ..Options::default() }).unwrap();
    assert_eq!(study.sizes[0].failed, 0);
    assert_near(study.sizes[0].parameters[1].asymptotic_sd, 2.0 / 80f64.sqrt(), 1e-6);
}

#[test]
fn lines_that_depend_on_each_other_are_fitted_but_not_drawn() {
    let model = compile_model("param b; x ~ normal(b * y, 1); y ~ normal(b * x, 1)", &[]);
    let fit = fit_model(&model, &build_table(&[("x", &[1.0, 2.0]), ("y", &[1.0, -1.0])]));
    assert_near(fit.parameters[0].estimate, -2.0 / 7.0, 1e-8);
    assert!(model.simulate(&["b = 0"], Some(1), None, &Options::default()).is_err());
}

#[test]
fn point_mass_enters_the_fit_the_reports_and_the_draws() {
    let text = "data x >= 0; param zero in (0, 1), rate > 0; mass at 0 = zero; density = (1 - zero) * rate * exp(-rate * x)";
    let reports = "report m = E(x); report p0 = P(x == 0); report p1 = P(x > 0); report low = quantile(x, 0.3); report high = quantile(x, 0.8)";
    let fit = fit_sample(&format!("{text}; {reports}"), &[0.0, 0.0, 1.0, 2.0, 3.0]);
    for (name, expected) in [
        ("zero", 0.4),
        ("rate", 0.5),
        ("m", 1.2),
        ("p0", 0.4),
        ("p1", 0.6),
        ("low", 0.0),
        ("high", 2.0 * 3f64.ln()),
    ] {
        assert_near(get_estimate(&fit, name).estimate, expected, 1e-7);
    }
    let draws =
        draw_with_covariates(&compile_model(text, &[]), "zero = 0.4, rate = 1", 2000, None, 1);
    assert_near(draws.iter().filter(|x| **x == 0.0).count() as f64, 800.0, 0.1);
    let unweighted = compile_model(&text.replace("(1 - zero) * ", ""), &[]);
    assert!(unweighted.check(None, &Options::default()).is_err());
}

#[test]
fn extended_and_constraint_count_once() {
    // Enough rows for the search to use a subsample.
    let x = draw_sample("cauchy", "location = 0, scale = 1", 4000, 1);
    let text = "param nu > 0; param m, t; x ~ cauchy(m, 1); extended nu; constraint t - 1 ~ normal(2, 0.5)";
    let (fit, rows_only) = (fit_sample(text, &x), fit_sample("param m; x ~ cauchy(m, 1)", &x));
    assert_near(get_estimate(&fit, "nu").estimate, 4000.0, 1e-7);
    assert_near(get_estimate(&fit, "nu").se, 4000f64.sqrt(), 1e-6);
    assert_near(get_estimate(&fit, "t").se, 0.5, 1e-8);
    let tau = std::f64::consts::TAU;
    let constants = -0.5 * (tau * 4000.0).ln() - 1.0 / 48_000.0 - 0.5 * (tau * 0.25).ln();
    assert_near(fit.loglik - rows_only.loglik, constants, 1e-8);
    let options = Options { errors: Errors::Robust, ..Options::default() };
    assert!(compile_model(text, &[]).fit(&x[..].into(), &options).is_err());
}

#[test]
fn constraint_on_a_coefficient_is_a_ridge_penalty() {
    let data = build_table(&[("y", &[1.0, 2.0, 6.0]), ("z", &[9.0, 10.0, 11.0])]);
    let text = "param mu; y ~ normal(mu, 1); regress mu ~ z; constraint mu.z ~ normal(0, 1)";
    let fit = fit_model(&compile_model(text, &[]), &data);
    assert_near(get_estimate(&fit, "mu.z").estimate, 5.0 / 3.0, 1e-8);
    assert_near(get_estimate(&fit, "mu.z").se, 3f64.sqrt().recip(), 1e-8);
    let misspelt = Model::parse(&text.replace("mu.z", "mu.w").replace(';', "\n")).unwrap();
    assert!(misspelt.fit(&data, &Options::default()).unwrap_err().to_string().contains("`mu.w`"));
}

#[test]
fn one_sided_limit_is_that_of_the_wider_two_sided_interval() {
    let (model, data) = (
        compile_model("poisson", &["report half = rate / 2"]),
        build_table(&[("x", &[0.0, 2.0, 1.0])]),
    );
    for intervals in [Intervals::Wald, Intervals::Profile] {
        let fit = |sides, level| {
            model.fit(&data, &Options { intervals, sides, level, ..Options::default() }).unwrap()
        };
        let (both, upper, lower) =
            (fit(Sides::Both, 0.9), fit(Sides::Upper, 0.95), fit(Sides::Lower, 0.95));
        for name in ["rate", "half"] {
            let [both, upper, lower] = [&both, &upper, &lower].map(|fit| get_estimate(fit, name));
            assert_near(upper.upper, both.upper.unwrap(), 1e-7);
            assert_near(lower.lower, both.lower.unwrap(), 1e-7);
            assert_eq!((upper.lower, lower.upper), (Some(0.0), Some(f64::INFINITY)));
        }
    }
}
