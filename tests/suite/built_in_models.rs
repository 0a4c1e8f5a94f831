//! Every built-in model, from one table.

use mlec::{Mass, Options, Position, built_in_models};

use crate::support::library::{
    assert_near, build_table, compile_model, draw_sample, draw_with_covariates, fit_model,
    fit_sample, get_estimate,
};

/// How a parameter transforms when the data become `origin + unit * x`.
#[derive(Clone, Copy, PartialEq)]
enum Equivariance {
    Invariant,
    Location,
    Scale,
    LogScale,
    Rate,
}
use Equivariance::*;

/// Each model's name, true values and, if the family is closed under scaling, the equivariance of
/// each parameter in the order declared.
const MODELS: &[(&str, &str, &[Equivariance])] = &[
    ("bernoulli", "p = 0.3", &[]),
    ("beta", "a = 0.7, b = 3", &[]),
    ("beta_binomial", "a = 2, b = 3", &[]),
    ("beta_mean", "mu = 0.3, precision = 6", &[]),
    ("binomial", "p = 0.4", &[]),
    ("categorical", "p[1] = 0.2, p[2] = 0.5, p[3] = 0.3", &[]),
    ("cauchy", "location = 2, scale = 3", &[Location, Scale]),
    ("com_poisson", "rate = 3, nu = 1.4", &[]),
    ("exponential", "rate = 0.5", &[Rate]),
    ("gamma", "shape = 2.5, rate = 3", &[Invariant, Rate]),
    ("gamma_mean", "mu = 3, shape = 2", &[Scale, Invariant]),
    ("generalized_gamma", "mu = 1, sigma = 0.5, q = -0.4", &[LogScale, Invariant, Invariant]),
    ("geometric", "p = 0.2", &[]),
    ("gev", "location = 5, scale = 2, shape = 0.2", &[Location, Scale, Invariant]),
    ("gompertz", "shape = 0.8, rate = 0.1", &[Rate, Rate]),
    ("gpd", "scale = 2, shape = -0.2", &[Scale, Invariant]),
    ("gumbel", "location = -1, scale = 2", &[Location, Scale]),
    ("hurdle_negative_binomial", "mu = 5, size = 2, zero = 0.3", &[]),
    ("hurdle_poisson", "rate = 2, zero = 0.3", &[]),
    ("inverse_gaussian", "mu = 2, shape = 5", &[Scale, Scale]),
    ("laplace", "location = 1, scale = 2", &[Location, Scale]),
    ("logistic", "location = 3, scale = 0.5", &[Location, Scale]),
    ("loglogistic", "shape = 3, scale = 2", &[Invariant, Scale]),
    ("lognormal", "mu = 1, sigma = 0.7", &[LogScale, Invariant]),
    ("multinomial_logit", "eta[2] = 0.5, eta[3] = -1", &[]),
    ("negative_binomial", "mu = 6, size = 1.5", &[]),
    ("normal", "mu = 10, sigma = 2", &[Location, Scale]),
    (
        "normal_mixture",
        "w = 0.3, mu1 = 0, sigma1 = 1, mu2 = 6, sigma2 = 2",
        &[Invariant, Location, Scale, Location, Scale],
    ),
    ("ordered_logit", "cut[1] = -1, cut[2] = 0.5", &[]),
    ("ordered_probit", "cut[1] = -1, cut[2] = 0.5", &[]),
    ("pareto", "minimum = 2, shape = 3", &[Scale, Invariant]),
    ("poisson", "rate = 4", &[]),
    ("rayleigh", "scale = 3", &[Scale]),
    ("skew_normal", "location = 1, scale = 2, shape = -3", &[Location, Scale, Invariant]),
    ("student_t", "location = 1, scale = 2, df = 3", &[Location, Scale, Invariant]),
    ("tweedie", "mu = 2, dispersion = 1.5, power = 1.4", &[]),
    ("uniform", "theta = 7", &[Scale]),
    ("uniform_between", "a = -1, b = 4", &[Location, Location]),
    ("von_mises", "mu = -2, kappa = 2", &[]),
    ("weibull", "shape = 1.7, scale = 4", &[Invariant, Scale]),
    ("weibull3", "shape = 3, scale = 4, location = 10", &[Invariant, Scale, Location]),
    ("zero_inflated_negative_binomial", "mu = 8, size = 3, zero = 0.3", &[]),
    ("zero_inflated_poisson", "rate = 4, zero = 0.3", &[]),
];

#[test]
fn table_lists_every_built_in_model() {
    assert!(MODELS.iter().map(|entry| entry.0).eq(built_in_models().map(|entry| entry.0)));
}

#[test]
fn every_model_is_normalized_and_its_fit_covers_the_true_values() {
    let (options, trials) = (Options { level: 0.9999, ..Options::default() }, [12.0; 1500]);
    for (name, at, _) in MODELS {
        let model =
            compile_model(name, if at.contains('[') { &["levels x = 1, 2, 3"] } else { &[] });
        let x = draw_with_covariates(
            &model,
            at,
            trials.len(),
            Some(&build_table(&[("n", &trials)])),
            1,
        );
        let data = build_table(&[("x", &x), ("n", &trials)]);
        // A check also compares a `cdf` line with the integral of the density.
        for data in [None, Some(&data)] {
            assert_eq!(model.check(data, &options).unwrap().mass, Mass::One, "{name}");
        }
        let fit = model.fit(&data, &options).unwrap();
        for (parameter, truth) in model.eval(&data, &[at], &options).unwrap().at {
            let estimate = get_estimate(&fit, &parameter);
            assert!(
                estimate.lower.unwrap() <= truth && truth <= estimate.upper.unwrap(),
                "{name}: {estimate:?}"
            );
        }
    }
}

#[test]
fn estimates_are_equivariant_under_changes_of_unit_and_origin() {
    for (seed, (name, at, rules)) in (1..).zip(MODELS.iter().filter(|entry| !entry.2.is_empty())) {
        let x = draw_sample(name, at, 150, seed);
        let original = fit_sample(name, &x);
        assert_eq!(original.parameters.len(), rules.len(), "{name}");
        for (unit, origin) in [(1e-9, 0.0), (1e9, 0.0), (1.0, 1e6), (1e-4, -3.0)] {
            let origin = if rules.contains(&Location) { origin } else { 0.0 };
            let transformed =
                fit_sample(name, &x.iter().map(|x| origin + unit * x).collect::<Vec<_>>());
            assert_near(transformed.loglik + 150.0 * f64::ln(unit), original.loglik, 1e-8);
            for ((before, after), rule) in
                original.parameters.iter().zip(&transformed.parameters).zip(*rules)
            {
                let expected = match rule {
                    Invariant => before.estimate,
                    Location => origin + before.estimate * unit,
                    Scale => before.estimate * unit,
                    LogScale => before.estimate + unit.ln(),
                    Rate => before.estimate / unit,
                };
                let tolerance = 1e-4 * after.se.unwrap_or(1e-4 * after.estimate.abs());
                assert!(
                    (after.estimate - expected).abs() <= tolerance,
                    "{name}: {before:?} became {after:?}"
                );
                assert_eq!(before.position, after.position, "{name}");
            }
        }
    }
}

#[test]
fn general_families_contain_their_special_cases() {
    let (amounts, counts) = ([0.4, 1.0, 7.0], [0.0, 2.0, 5.0]);
    for (x, general, special) in [
        (
            amounts,
            ("generalized_gamma", "mu = 0.3, sigma = 2, q = 0"),
            ("lognormal", "mu = 0.3, sigma = 2"),
        ),
        (
            amounts,
            ("generalized_gamma", "mu = 0, sigma = 0.5, q = 1"),
            ("weibull", "shape = 2, scale = 1"),
        ),
        // These are on both sides of the switch to the series in q.
        (
            amounts,
            ("generalized_gamma", "mu = 0, sigma = 0.5, q = 0.009999999999"),
            ("generalized_gamma", "mu = 0, sigma = 0.5, q = 0.01"),
        ),
        (amounts, ("gamma_mean", "mu = 2, shape = 3"), ("gamma", "shape = 3, rate = 1.5")),
        (counts, ("com_poisson", "rate = 3, nu = 1"), ("poisson", "rate = 3")),
        (counts, ("hurdle_poisson", "rate = 3, zero = exp(-3)"), ("poisson", "rate = 3")),
    ] {
        let [general, special] = [general, special].map(|(name, at)| {
            let model = compile_model(name, &["censored above if x > 4"]);
            model.eval(&x[..].into(), &[at], &Options::default()).unwrap().loglik
        });
        assert_near(general, special, 1e-9);
    }
}

#[test]
fn bernoulli_normal_and_uniform_match_closed_forms() {
    let trials = fit_sample("bernoulli", &[1.0, 0.0, 0.0, 1.0, 0.0]);
    assert_near(get_estimate(&trials, "p").estimate, 0.4, 1e-14);
    assert_near(get_estimate(&trials, "p").se, (0.4f64 * 0.6 / 5.0).sqrt(), 1e-7);
    let no_successes = fit_sample("bernoulli", &[0.0; 8]);
    assert_eq!(
        (get_estimate(&no_successes, "p").estimate, get_estimate(&no_successes, "p").position),
        (0.0, Position::Boundary)
    );

    // One size is summed row by row, and the other through sufficient statistics.
    for rows in [50, 5000] {
        let x: Vec<f64> =
            draw_sample("normal", "mu = 0, sigma = 1", rows, 2).iter().map(|x| 1e9 + x).collect();
        let normal = fit_sample("normal", &x);
        assert_near(get_estimate(&normal, "mu").estimate, crate::support::library::mean(&x), 1e-15);
        assert_near(
            get_estimate(&normal, "sigma").estimate.powi(2),
            crate::support::library::variance(&x),
            1e-7,
        );
    }

    let data = build_table(&[("x", &[0.3, 2.7, 1.1])]);
    for source in [
        "data x in [0, t]; density = 1 / t",
        "data x; density = I(0 <= x <= t) / t",
        "data x >= 0; density = if x / t > 1 then 0 else 1 / t",
    ] {
        let uniform = fit_model(&compile_model(&format!("param t > 0; {source}"), &[]), &data);
        let bound = get_estimate(&uniform, "t");
        assert_eq!(
            (bound.estimate, bound.lower, bound.position),
            (2.7, Some(2.7), Position::Edge),
            "{source}"
        );
        assert_near(bound.upper, 2.7 * 0.05f64.powf(-1.0 / 3.0), 1e-9);
    }
}
