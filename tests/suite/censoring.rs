//! Censoring and truncation against closed forms.

use crate::support::library::{
    assert_fits_agree, assert_near, build_table, compile_model, draw_sample, fit_model,
};

#[test]
fn censored_exponential_rate_is_events_over_exposure() {
    let (times, entry, event) = ([3.0, 5.0, 2.0, 8.0], [1.0, 0.0, 1.5, 2.0], [1.0, 0.0, 1.0, 1.0]);
    let data = build_table(&[("x", &times), ("entry", &entry), ("event", &event)]);
    let rate = |with: &[&str]| {
        fit_model(&compile_model("exponential", with), &data).parameters[0].estimate
    };
    assert_near(rate(&["censored right if event == 0"]), 3.0 / 18.0, 1e-12);
    assert_near(
        rate(&["censored right if event == 0", "truncated to (entry, inf)"]),
        3.0 / 13.5,
        1e-12,
    );
}

#[test]
fn numerical_cdf_matches_closed_form_cdf() {
    let x = draw_sample("gamma", "shape = 2, rate = 1", 60, 3);
    let (lo, hi): (Vec<f64>, Vec<f64>) =
        x.iter().map(|x| (x.floor(), if *x > 4.0 { f64::NAN } else { x.ceil() })).unzip();
    let data = build_table(&[("x", &x), ("lo", &lo), ("hi", &hi)]);
    let typed = "data x > 0; param shape > 0, rate > 0; density = rate^shape * x^(shape - 1) * exp(-rate * x) / gamma(shape)";
    for added in [
        "censored right if x > 3",
        "censored left if x < 1",
        "censored between lo and hi",
        "truncated to [0.001, 12]",
    ] {
        assert_fits_agree(
            &fit_model(&compile_model(&format!("{typed}; {added}"), &[]), &data),
            &fit_model(&compile_model("gamma", &[added]), &data),
        );
    }
}

#[test]
fn censored_fit_at_a_limit_matches_the_limiting_family() {
    let waits: Vec<f64> = (0..60).map(|row| f64::from(row % 20) / 4.0).collect();
    let counts: Vec<f64> = (0..60).map(|row| f64::from(3 + row % 3)).collect();
    for (general, limiting, x, with) in [
        ("student_t", "normal", &waits, &["censored right if x >= 4.6"][..]),
        ("negative_binomial", "poisson", &counts, &["censored at most if x == 3"]),
        ("beta_binomial", "binomial", &counts, &["censored at least if x == 5", "let n = 10"]),
    ] {
        let [general, limiting] = [general, limiting]
            .map(|name| fit_model(&compile_model(name, with), &build_table(&[("x", x)])));
        assert_near(general.loglik, limiting.loglik, 1e-7);
    }
}
