//! Sums, products, integrals and special functions in formulas, and the checks that integrate.

use std::f64::consts::PI;

use mlec::{Model, Options, Table};

use crate::support::library::*;

fn get_error(text: &str, data: &Table) -> String {
    compile_model(text, &[]).fit(data, &Options::default()).unwrap_err().to_string()
}

#[test]
fn interval_between_parameters_does_not_set_their_scale() {
    let text = "data x; param a > 0, b in (-a, a)
        density = (a^2 - b^2) / (2 * a) * exp(b * x - a * abs(x))";
    // The rates a - b and a + b of the two tails are 1 / 4 and 1 / 2.
    let fit = fit_sample(text, &[-1.0, -3.0, 4.0, 12.0].map(|x| x * 2.0 / 3.0));
    assert_near(get_estimate(&fit, "a").estimate, 0.375, 1e-6);
    assert_near(get_estimate(&fit, "b").estimate, 0.125, 1e-6);
}

/// The value of a report at `a = 2`, and its derivative in `a`.
fn evaluate_report(formula: &str) -> (f64, f64) {
    let fit = fit_sample(
        &format!("data x; param a; density = normal(x | a, 1); report r = {formula}"),
        &[2.0],
    );
    let report = get_estimate(&fit, "r");
    (report.estimate, report.se.unwrap_or(0.0))
}

#[test]
fn ranges_match_closed_forms_with_their_derivatives() {
    let e2 = 2f64.exp();
    for (formula, value, derivative) in [
        ("sum(a^k for k in 1..3)", 14.0, 17.0),
        ("a + sum(a for k in 3..2) * product(a for k in 3..2)", 2.0, 1.0),
        ("sum(sum(a * j for j in 1..k) for k in 1..200)", 2_706_800.0, 1_353_400.0),
        ("sum(exp(a)^k / k! for k in 0..inf)", e2.exp(), e2 * e2.exp()),
        ("sum((-a)^k / k! for k in 0..inf)", 1.0 / e2, 1.0 / e2),
        (
            "sum(I(k >= 500) * exp(a * (500 - k)) for k in 0..inf)",
            e2 / (e2 - 1.0),
            e2 / (e2 - 1.0).powi(2),
        ),
        ("a * sum(1 / k^2 for k in 1..inf)", PI * PI / 3.0, PI * PI / 6.0),
        ("a * product(1 - 1 / k^2 for k in 2..1000)", 1.001, 0.5005),
        ("a * product(-1 for k in 1..1001)", -2.0, 1.0),
        ("integral(t^2 for t in a..1)", -7.0 / 3.0, 4.0),
        ("integral(sin(a * t) * exp(-t) for t in 0..inf)", 0.4, 0.12),
        ("integral(abs(t - a) for t in 0..5)", 6.5, 1.0),
        ("integral(I(t < a) * exp(t) for t in -inf..inf)", e2, e2),
        (
            "bessel_i(-1.5, a)",
            (2f64.sinh() - 2f64.cosh() / 2.0) / PI.sqrt(),
            (1.375 * 2f64.cosh() - 0.75 * 2f64.sinh()) / PI.sqrt(),
        ),
        ("Phi2(0, 0, a / 4)", 1.0 / 3.0, 1.0 / (4.0 * PI * 3f64.sqrt())),
    ] {
        let actual = evaluate_report(formula);
        let errors = [actual.0 / value - 1.0, actual.1 / derivative - 1.0];
        assert!(errors.iter().all(|error| error.abs() < 1e-8), "{formula}: {actual:?}");
    }
}

#[test]
fn ranges_fit_like_their_closed_forms() {
    let counts = draw_sample("negative_binomial", "mu=4,size=2", 40, 1);
    let declared = "data x in {0, 1, ...}; param a > 0";
    for (range, closed) in [
        ("sum(poisson(n | a) * binomial(x | n, 0.3) for n in x..inf)", "poisson(x | 0.3 * a)"),
        ("integral(poisson(x | r) * exponential(r | a) for r in 0..inf)", "a / (1 + a)^(x + 1)"),
        (
            "product(a + j for j in 0..x - 1) / (x! * 2^(a + x))",
            "gamma(a + x) / (gamma(a) * x! * 2^(a + x))",
        ),
    ] {
        let fit = |formula| fit_sample(&format!("{declared}; loglik = log({formula})"), &counts);
        assert_fits_agree(&fit(range), &fit(closed));
    }
    // The integrand has a jump that the parameter moves.
    let values = draw_sample("normal", "mu=3,sigma=1.5", 20, 2);
    let fit = |formula| fit_sample(&format!("data x; param a; loglik = log({formula})"), &values);
    let convolution = "integral(normal(x | t, 1) * exponential(t - a | 1) for t in -inf..inf)";
    assert_fits_agree(&fit(convolution), &fit("exp(0.5 + a - x) * Phi(x - a - 1)"));
}

#[test]
fn range_variables_are_lexically_scoped() {
    let text = "data x; param mu; let k = 3; let shift = k; density = normal(x | mu + sum(k * shift for k in 1..2), 1)";
    assert_near(get_estimate(&fit_sample(text, &[9.0, 11.0]), "mu").estimate, 1.0, 1e-9);
    assert!(Model::parse("data a..b\nparam mu\ndensity = normal(a..b | mu, 1)").is_ok());
}

#[test]
fn invalid_ranges_name_their_cause() {
    for (formula, expected) in [
        ("sum(a for k in 0.5..3)", "integer limits"),
        ("sum(a for k in 3)", "a variable and its range"),
        ("exp(a for k in 1..3)", "`for` follows"),
        ("integral(a)", "a range"),
        ("integral(I(t^2 < a) for t in 0..9)", "split the range"),
    ] {
        let error =
            Model::parse(&format!("data x\nparam a > 0\nloglik = x * {formula}")).err().unwrap();
        let message = format!("{error} {:?}", error.help());
        assert!(message.contains(expected), "{formula}: {message}");
    }
    let text = "data x; param a > 0; loglik = x * a - log(sum(1 / (k + a) for k in 1..inf))";
    assert!(get_error(text, &build_table(&[("x", &[1.0, 2.0])])).contains("diverges"));
}

#[test]
fn simulation_draws_a_distant_component() {
    let text = "data x in {0, 1, ...}; param a > 0, b > 0; density = (poisson(x | a) + 3 * poisson(x | b)) / 4";
    let draws = draw_sample(text, "a=2,b=50000", 2000, 1);
    assert_near(mean(&draws), 37_500.0, 0.05);
}

#[test]
fn joint_densities_of_three_variables_are_checked() {
    let columns = [1, 2, 3].map(|seed| draw_sample("gamma", "shape=3,rate=2", 30, seed));
    let data = build_table(&[("a", &columns[0]), ("b", &columns[1]), ("c", &columns[2])]);
    let text = |power| {
        format!(
            "data a > 0, b > 0, c > 0; param r > 0; density = a * r^{power} * exp(-r * (a + a * b + c))"
        )
    };
    assert!(fit_model(&compile_model(&text(3), &[]), &data).notes.is_empty());
    assert!(get_error(&text(2), &data).contains("not a density"));
}

#[test]
fn unsuitable_data_are_rejected_by_structure() {
    let binary: Vec<f64> = (0..12).map(|row| f64::from(row % 2)).collect();
    assert!(
        get_error("logistic", &build_table(&[("x", &binary)])).contains("only the values 0 and 1")
    );
    assert_near(get_estimate(&fit_sample("normal", &binary[..4]), "mu").estimate, 0.5, 1e-9);
    let cardioid = "data x; param m; density = (1 + 0.9 * cos(x - m)) / (2 * pi)";
    assert!(
        get_error(cardioid, &build_table(&[("x", &[170.0, 185.0, 230.0])])).contains("degrees")
    );
}

#[test]
fn undefined_term_makes_a_range_undefined() {
    let data = build_table(&[("x", &[1.0, 2.0])]);
    for range in
        ["integral(sqrt(t - x) for t in 0..3)", "sum(sqrt(k - x) * exp(-k) for k in 0..inf)"]
    {
        let error = get_error(&format!("param m; loglik = -(m - {range})^2"), &data);
        assert!(error.contains("undefined"), "{range}: {error}");
    }
    let guarded =
        "param m; loglik = -(m - integral(if t > x then sqrt(t - x) else 0 for t in 0..2))^2";
    assert_near(
        fit_model(&compile_model(guarded, &[]), &data).parameters[0].estimate,
        1.0 / 3.0,
        1e-8,
    );
}
