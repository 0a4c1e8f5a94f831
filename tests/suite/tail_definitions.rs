//! Distributions that a cdf, a survival function or a hazard defines.

use crate::support::library::{
    assert_fits_agree, assert_near, build_table, compile_model, draw_sample, draw_with_covariates,
    fit_model,
};

#[test]
fn any_one_function_defines_a_continuous_distribution() {
    let x = draw_sample("weibull", "shape = 1.5, scale = 2", 25, 1);
    let censored: Vec<f64> = (0..25).map(|row| f64::from(row % 4 == 0)).collect();
    let data = build_table(&[("x", &x), ("c", &censored)]);
    let fit = |definition: &str| {
        let statements = "censored right if c; report q = quantile(x, 0.3); report m = E(x)";
        let text = format!("data x > 0; param k > 0, s > 0; {definition}; {statements}");
        fit_model(&compile_model(&text, &[]), &data)
    };
    let expected = fit("x ~ weibull(k, s)");
    for definition in [
        "cdf = 1 - exp(-(x / s)^k)",
        "survival = exp(-(x / s)^k)",
        "cumulative_hazard = (x / s)^k",
        "hazard = k / s * (x / s)^(k - 1)",
        "hazard = weibull.hazard(x | k, s); cumulative_hazard = weibull.cumulative_hazard(x | k, s)",
    ] {
        let actual = fit(definition);
        assert_fits_agree(&actual, &expected);
        for (actual, expected) in actual.reports.iter().zip(&expected.reports) {
            assert_near(actual.estimate, expected.estimate, 1e-6);
            assert_near(actual.se, expected.se.unwrap(), 1e-4);
        }
    }
}

#[test]
fn any_one_function_defines_a_distribution_of_counts() {
    let data = build_table(&[("x", &[0.0, 3.0, 1.0, 0.0, 6.0])]);
    for definition in ["hazard = p", "survival = (1 - p)^(x + 1)", "cdf = 1 - (1 - p)^(x + 1)"] {
        let model = compile_model(
            &format!("data x in {{0, 1, ...}}; param p in (0, 1); {definition}"),
            &[],
        );
        assert_near(fit_model(&model, &data).parameters[0].estimate, 1.0 / 3.0, 1e-7);
    }
}

#[test]
fn cure_model_has_mass_at_infinity() {
    let cure = "data x > 0; param cured in [0, 1), rate > 0; survival = cured + (1 - cured) * exp(-rate * x)";
    let generator = compile_model(cure, &[]);
    let times = draw_with_covariates(&generator, "cured = 0.3, rate = 1", 400, None, 1);
    let cured_share = times.iter().filter(|time| time.is_infinite()).count() as f64 / 400.0;
    assert_near(cured_share, 0.3, 0.25);
    let x: Vec<f64> = times.iter().map(|time| time.min(40.0)).collect();
    let reports = "report q = quantile(x, 0.5); report q_closed = -log(1 - 0.5 / (1 - cured)) / rate; \
        report m = E(min(x, 2)); report m_closed = 2 * cured + (1 - cured) * (1 - exp(-2 * rate)) / rate; \
        report p = P(x^2 > 4); report p_closed = P(x > 2); report never = quantile(x, 0.95)";
    let model = compile_model(&format!("{cure}; censored right if x == 40; {reports}"), &[]);
    let fit = fit_model(&model, &build_table(&[("x", &x)]));
    assert!(fit.warnings.contains(&mlec::Warning::MassAtInfinity));
    assert_near(fit.parameters[0].estimate, cured_share, 1e-6);
    for [actual, expected] in fit.reports.as_chunks().0 {
        assert_near(actual.estimate, expected.estimate, 1e-7);
        assert_near(actual.se, expected.se.unwrap(), 1e-5);
    }
    assert_eq!(fit.reports[6].estimate, f64::INFINITY);
}

#[test]
fn improper_tail_is_an_error() {
    let data = build_table(&[("x", &[0.5, 1.0, 2.5])]);
    for (definition, message) in [
        ("survival = 0.5 + 0.5 * exp(-rate * x)", "levels off"),
        ("cdf = 2 * (1 - exp(-rate * x))", "exceeds 1"),
        ("survival = 0.5 * exp(-rate * x)", "starts at 0.5"),
    ] {
        let model = compile_model(&format!("data x > 0; param rate > 0; {definition}"), &[]);
        let error = model.fit(&data, &mlec::Options::default()).expect_err(definition);
        assert!(error.to_string().contains(message), "{definition}: {error}");
    }
}
