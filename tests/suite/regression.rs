//! Regression and joint models against closed forms.

use mlec::Options;

use crate::support::library::{
    as_numbers, assert_near, build_table, compile_model, draw_sample, fit_model, get_estimate,
    mean, variance,
};

#[test]
fn least_squares_on_unix_time_is_accurate() {
    let times: Vec<f64> = (0..50).map(|step| 1.7e9 + 60.0 * f64::from(step)).collect();
    let y: Vec<f64> = draw_sample("normal", "mu = 0, sigma = 1", 50, 1)
        .iter()
        .zip(&times)
        .map(|(noise, t)| noise + 0.01 * (t - 1.7e9))
        .collect();
    let line = fit_model(
        &compile_model("normal", &["regress mu ~ t"]),
        &build_table(&[("x", &y), ("t", &times)]),
    );
    let products: Vec<f64> = times.iter().zip(&y).map(|(t, y)| (t - mean(&times)) * y).collect();
    assert_near(get_estimate(&line, "mu.t").estimate, mean(&products) / variance(&times), 1e-10);
    assert_near(
        get_estimate(&line, "mu.t").se,
        get_estimate(&line, "sigma").estimate / (50.0 * variance(&times)).sqrt(),
        1e-7,
    );
}

#[test]
fn factor_coefficients_are_log_rate_ratios() {
    // The small table uses dense dummy columns; the large one keeps the level codes.
    for rows in [240, 30_000] {
        let (x, levels) = (
            draw_sample("poisson", "rate = 6", rows, 2),
            (0..rows).map(|row| (row % 12) as f64).collect::<Vec<_>>(),
        );
        let rates = fit_model(
            &compile_model("poisson", &["regress rate ~ factor(g, base = 3)"]),
            &build_table(&[("x", &x), ("g", &levels)]),
        );
        let total = |level: usize| x.iter().skip(level).step_by(12).sum::<f64>();
        assert_near(get_estimate(&rates, "rate.g[10]").estimate, (total(10) / total(3)).ln(), 1e-8);
        assert_near(
            get_estimate(&rates, "rate.g[10]").se,
            (1.0 / total(10) + 1.0 / total(3)).sqrt(),
            1e-6,
        );
    }
}

#[test]
fn bivariate_normal_estimates_the_sample_correlation() {
    let joint = compile_model(
        "data a; data b; param m, n; param s > 0, t > 0, r in (-1, 1); let u = (a - m) / s; let v = (b - n) / t;
         density = exp(-(u^2 - 2 * r * u * v + v^2) / (2 * (1 - r^2))) / (2 * pi * s * t * sqrt(1 - r^2))",
        &[],
    );
    let drawn = joint
        .simulate(&["m = 1, n = -2, s = 1, t = 3, r = 0.6"], Some(200), None, &Options::default())
        .unwrap();
    let (a, b) = (as_numbers(&drawn.columns[0].1), as_numbers(&drawn.columns[1].1));
    let products: Vec<f64> = a.iter().zip(b).map(|(x, y)| (x - mean(a)) * y).collect();
    let correlation = mean(&products) / (variance(a) * variance(b)).sqrt();
    assert_near(
        get_estimate(&fit_model(&joint, &build_table(&[("a", a), ("b", b)])), "r").estimate,
        correlation,
        1e-9,
    );
    assert_near(correlation, 0.6, 0.2);
}

#[test]
fn slopes_by_two_factors_span_the_common_slope() {
    let column =
        |value: fn(u32) -> u32| (0..24).map(|row| f64::from(value(row))).collect::<Vec<_>>();
    let (a, s, t) = (column(|row| row), column(|row| row % 2), column(|row| row % 3));
    let x = draw_sample("normal", "mu = 0, sigma = 1", 24, 1);
    let data = build_table(&[("x", &x), ("a", &a), ("s", &s), ("t", &t)]);
    let [short, long] = ["", "a + "].map(|main| {
        fit_model(
            &compile_model("normal", &[&format!("regress mu ~ {main}a:factor(s) + a:factor(t)")]),
            &data,
        )
    });
    assert_near(short.loglik, long.loglik, 1e-10);
}
