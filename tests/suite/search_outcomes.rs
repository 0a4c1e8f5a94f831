//! What a fit claims about its maximum, and the causes that it must not claim.

use mlec::{Position, Proof};

use crate::support::library::{
    assert_near, build_table, compile_model, draw_sample, fit_model, fit_sample, get_estimate, mean,
};

#[test]
fn concavity_is_proved_where_it_holds_and_nowhere_else() {
    let t: Vec<f64> = (0..40).map(|row| f64::from(row % 7)).collect();
    let positive = draw_sample("gamma", "shape = 3, rate = 1", t.len(), 1);
    let counts: Vec<f64> = positive.iter().map(|x| x.round()).collect();
    let binary: Vec<f64> = positive.iter().map(|&x| f64::from(x > 3.0)).collect();
    let cases: [(&str, &[&str], &[f64], bool); 10] = [
        ("normal", &["regress mu ~ t"], &positive, true),
        ("poisson", &["regress rate ~ t"], &counts, true),
        ("bernoulli", &["regress p ~ t"], &binary, true),
        ("laplace", &[], &positive, true),
        ("gamma", &[], &positive, true),
        ("lognormal", &[], &positive, true),
        ("cauchy", &[], &positive, false),
        ("normal_mixture", &[], &positive, false),
        ("param a; param s > 0; x ~ normal(a^3 - 3 * a, s)", &[], &positive, false),
        ("param a > 0; x ~ normal(a, a)", &[], &positive, false),
    ];
    let is_wrong = |(text, with, x, expected): &&(&str, &[&str], &[f64], bool)| {
        let search =
            fit_model(&compile_model(text, with), &build_table(&[("x", x), ("t", &t)])).search;
        assert!((1..=search.start_count).contains(&search.agreeing_count), "{text}: {search:?}");
        search.proof != expected.then_some(Proof::Concavity)
    };
    assert_eq!(cases.iter().filter(is_wrong).map(|case| case.0).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn one_change_point_is_enumerated() {
    let t: Vec<f64> = (1..=30).map(f64::from).collect();
    let y = [draw_sample("poisson", "rate = 3", 20, 1), draw_sample("poisson", "rate = 12", 10, 2)]
        .concat();
    let model =
        compile_model("param a, b, c; param s > 0; y ~ normal(if t < c then a else b, s)", &[]);
    let fit = fit_model(&model, &build_table(&[("t", &t), ("y", &y)]));
    assert_eq!(fit.search.proof, Some(Proof::Enumeration));
}

#[test]
fn huge_counts_have_a_maximum() {
    let x = draw_sample("normal", "mu = 1e12, sigma = 1e6", 100, 1);
    let counts: Vec<f64> = x.into_iter().map(f64::round).collect();
    assert_near(
        get_estimate(&fit_sample("poisson", &counts), "rate").estimate,
        mean(&counts),
        1e-12,
    );
}

#[test]
fn a_curve_that_tends_to_a_step_is_at_a_limit() {
    let (dose, successes) = ([1.0, 2.0, 3.0, 5.0, 8.0, 13.0], [1.0, 3.0, 1.0, 7.0, 10.0, 10.0]);
    let text = "param m > 0, k > 0; y ~ binomial(10, 0.2 + 0.8 * (1 - exp(-(dose / m)^k)))";
    let fit =
        fit_model(&compile_model(text, &[]), &build_table(&[("dose", &dose), ("y", &successes)]));
    assert_eq!(get_estimate(&fit, "k").position, Position::Limit);
    // In the limit, p is 0.2 below a dose of 5, 0.7 at it and 1 above it.
    let masses = [(10.0, 1, 0.2), (120.0, 3, 0.2), (10.0, 1, 0.2), (120.0, 7, 0.7_f64)];
    let loglik = masses.map(|(ways, k, p)| (ways * p.powi(k) * (1.0 - p).powi(10 - k)).ln());
    assert_near(fit.loglik, loglik.iter().sum(), 1e-6);
}
