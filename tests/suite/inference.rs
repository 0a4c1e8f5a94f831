//! Information, tests, intervals and simulation against closed forms.

use mlec::{
    ErrorKind, Errors, Fit, Intervals, Model, Options, Reference, StudyPlan, Table, Warning,
};

use crate::support::library::{
    as_numbers, assert_near, build_table, compile_model, draw_sample, fit_model, get_estimate,
    mean, variance,
};

/// The 95% point of chi-square with one degree of freedom.
const CHI_SQUARE_95: f64 = 3.841458820694124;

#[test]
fn expected_information_is_n_times_that_of_a_row() {
    let (data, options) = (build_table(&[("x", &[0.0, 1.0, 1.0, 0.0, 1.0])]), Options::default());
    let information = |name, at| {
        compile_model(name, &[]).eval(&data, &[at], &options).unwrap().expected_information.unwrap()
    };
    assert_near(information("bernoulli", "p = 0.2")[0][0], 5.0 / 0.16, 1e-12);
    assert_near(information("poisson", "rate = 700")[0][0], 5.0 / 700.0, 1e-9);
    assert_near(information("laplace", "location = 0.3, scale = 2")[0][0], 5.0 / 4.0, 1e-9);
    let normal = information("normal", "mu = 1e6, sigma = 2");
    [(0, 0, 1.25), (0, 1, 0.0), (1, 1, 2.5)]
        .into_iter()
        .for_each(|(i, j, expected)| assert_near(normal[i][j], expected, 1e-8));
}

#[test]
fn normal_mean_test_statistics_match_closed_forms() {
    let x = draw_sample("normal", "mu = 0.4, sigma = 1", 30, 1);
    let test =
        compile_model("normal", &[]).test(&x[..].into(), &["mu = 0"], &Options::default()).unwrap();
    let ratio = mean(&x).powi(2) / variance(&x);
    assert_near(test.lr.statistic, 30.0 * ratio.ln_1p(), 1e-9);
    assert_near(test.wald.unwrap().statistic, 30.0 * ratio, 1e-6);
    assert_near(test.score.unwrap().statistic, 30.0 * ratio / (1.0 + ratio), 1e-8);
    assert_near(test.wald_null.unwrap().statistic, 30.0 * ratio / (1.0 + ratio), 1e-8);
}

#[test]
fn likelihood_ratio_is_invariant_to_the_form_of_the_hypothesis() {
    let (gamma, data) = (
        compile_model("gamma", &[]),
        build_table(&[("x", &draw_sample("gamma", "shape = 3, rate = 2", 60, 2))]),
    );
    let lr = |hypothesis: &[&str]| {
        let test = gamma.test(&data, hypothesis, &Options::default()).unwrap();
        assert_eq!(test.df, 1);
        test.lr.statistic
    };
    for written in [
        &["shape = 1.2 * rate"][..],
        &["E(x) = 1.2"],
        &["log(shape / rate) = log(1.2)", "rate = shape / 1.2"],
    ] {
        assert_near(lr(written), lr(&["shape / rate = 1.2"]), 1e-6);
    }
}

#[test]
fn null_distribution_depends_on_the_regularity_of_the_null() {
    let options = Options { replicates: 99, ..Options::default() };
    let edge = compile_model("uniform", &[])
        .test(&[0.2, 0.9, 0.5][..].into(), &["theta = 2"], &options)
        .unwrap();
    assert_near(edge.lr.p, 0.45f64.powi(3), 1e-12);
    let counts =
        build_table(&[("x", &draw_sample("negative_binomial", "mu = 2, size = 2", 100, 3))]);
    let on_boundary =
        compile_model("zero_inflated_poisson", &[]).test(&counts, &["zero = 0"], &options).unwrap();
    assert_eq!(on_boundary.reference, Reference::ChiSquareMixture);
    let at_limit =
        compile_model("negative_binomial", &[]).test(&counts, &["size = inf"], &options).unwrap();
    assert_eq!(
        (at_limit.reference, at_limit.lr.p),
        (Reference::Bootstrap { replicates: 99, failed: 0 }, 0.01)
    );
}

#[test]
fn tiny_p_values_keep_relative_precision() {
    // With 2 degrees of freedom the p-value is exp(-statistic / 2).
    let x = draw_sample("normal", "mu = 3.5, sigma = 1", 100, 4);
    let test = compile_model("normal", &[])
        .test(&x[..].into(), &["mu = 0", "sigma = 1"], &Options::default())
        .unwrap();
    assert!(test.lr.p < 1e-200);
    assert_near(test.lr.p, (-0.5 * test.lr.statistic).exp(), 1e-11);
}

#[test]
fn profile_intervals_of_parameters_and_reports_match_closed_forms() {
    let x = draw_sample("normal", "mu = 5, sigma = 2", 25, 5);
    let normal = compile_model(
        "normal",
        &[
            "report twice = 2 * E(x)",
            "report upper = quantile(x, 0.975)",
            "report tail = P(x > mu + 1)",
        ],
    );
    let fit = normal
        .fit(&x[..].into(), &Options { intervals: Intervals::Profile, ..Options::default() })
        .unwrap();
    let (sd, z) = (variance(&x).sqrt(), CHI_SQUARE_95.sqrt());
    let half_width = sd * (CHI_SQUARE_95 / 25.0).exp_m1().sqrt();
    assert_near(get_estimate(&fit, "mu").upper, mean(&x) + half_width, 1e-8);
    assert_near(get_estimate(&fit, "twice").lower, 2.0 * (mean(&x) - half_width), 1e-7);
    assert_near(get_estimate(&fit, "upper").estimate, mean(&x) + z * sd, 1e-9);
    assert_near(get_estimate(&fit, "upper").se, sd * ((1.0 + z * z / 2.0) / 25.0).sqrt(), 1e-6);
    // The tail probability is monotone in sigma, whose limits solve n (r - 1 - ln r) = cutoff for
    // r = (estimate / sigma)^2.
    let (tail, sigma) = (get_estimate(&fit, "tail"), get_estimate(&fit, "sigma"));
    assert!(tail.lower.unwrap() < tail.estimate && tail.estimate < tail.upper.unwrap());
    for limit in [sigma.lower, sigma.upper] {
        let ratio = (sd / limit.unwrap()).powi(2);
        assert_near(25.0 * (ratio - 1.0 - ratio.ln()), CHI_SQUARE_95, 1e-7);
    }
}

#[test]
fn sandwich_and_bootstrap_errors_include_overdispersion() {
    let x = draw_sample("negative_binomial", "mu = 5, size = 1", 300, 6);
    let se = |errors| {
        compile_model("poisson", &[])
            .fit(&x[..].into(), &Options { errors, ..Options::default() })
            .unwrap()
            .parameters[0]
            .se
    };
    assert_near(se(Errors::Observed), (mean(&x) / 300.0).sqrt(), 1e-7);
    assert_near(se(Errors::Robust), (variance(&x) / 300.0).sqrt(), 1e-7);
    assert_near(se(Errors::Bootstrap), (variance(&x) / 300.0).sqrt(), 0.07);
}

#[test]
fn clustered_errors_of_a_weighted_poisson_rate_match_the_closed_form() {
    let x = draw_sample("negative_binomial", "mu = 5, size = 1", 600, 8);
    let column = |value: fn(usize) -> usize| Vec::from_iter((0..600).map(|row| value(row) as f64));
    // Unequal clusters whose rows are not adjacent.
    let (clusters, weights) = (column(|row| row * row % 557), column(|row| 1 + row % 3));
    let table = build_table(&[("x", &x), ("g", &clusters), ("w", &weights)]);
    let options = Options { cluster: Some("g".into()), ..Options::default() };
    let fit = compile_model("poisson", &["weights w"]).fit(&table, &options).unwrap();

    let total_weight: f64 = weights.iter().sum();
    let rate = x.iter().zip(&weights).map(|(x, w)| x * w).sum::<f64>() / total_weight;
    let mut residuals = std::collections::BTreeMap::<usize, f64>::new();
    for row in 0..600 {
        *residuals.entry(clusters[row] as usize).or_default() += weights[row] * (x[row] - rate);
    }
    let count = residuals.len() as f64;
    let meat = count / (count - 1.0) * residuals.values().map(|sum| sum * sum).sum::<f64>();
    assert_near(fit.parameters[0].se, meat.sqrt() / total_weight, 1e-7);
}

#[test]
fn coverage_and_test_size_are_nominal() {
    for (name, at) in
        [("weibull", "shape = 2, scale = 3"), ("poisson", "rate = 4"), ("uniform", "theta = 2")]
    {
        let plan = StudyPlan { at: vec![at.into()], sizes: vec![200], ..StudyPlan::default() };
        let study = compile_model(name, &[])
            .study(&plan, None, &Options { replicates: 2000, ..Options::default() })
            .unwrap();
        let size = &study.sizes[0];
        assert_eq!(size.failed, 0);
        assert!((0.035..0.065).contains(&size.rejection[0].unwrap().value), "{name}");
        assert!(
            size.parameters
                .iter()
                .all(|parameter| (0.935..0.965).contains(&parameter.coverage.unwrap().value)),
            "{name}"
        );
    }
}

#[test]
fn results_do_not_depend_on_thread_count() {
    let work = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let x = draw_sample("student_t", "location = 1, scale = 2, df = 4", 100_000, 7);
            let bootstrap_fit = compile_model("gamma", &[]).fit(
                &[1.0, 2.0, 4.0, 9.0, 3.0][..].into(),
                &Options { errors: Errors::Bootstrap, ..Options::default() },
            );
            format!(
                "{:?} {bootstrap_fit:?}",
                fit_model(&compile_model("student_t", &[]), &x[..].into())
            )
        })
    };
    assert_eq!(work(1), work(3));
}

#[test]
fn integrated_mixture_mean_has_the_profile_of_its_closed_form() {
    let x = draw_sample(
        "normal_mixture",
        "w = 0.6, mu1 = 0, sigma1 = 1, mu2 = 5, sigma2 = 0.8",
        200,
        1,
    );
    let reports = ["report integrated = E(x)", "report closed = w * mu1 + (1 - w) * mu2"];
    let options = Options { intervals: Intervals::Profile, ..Options::default() };
    let found = compile_model("normal_mixture", &reports).fit(&x[..].into(), &options).unwrap();
    let [integrated, closed] = ["integrated", "closed"].map(|name| get_estimate(&found, name));
    assert_near(integrated.lower, closed.lower.unwrap(), 1e-6);
    assert_near(integrated.upper, closed.upper.unwrap(), 1e-6);
}

#[test]
fn profile_interval_spans_the_gaps_between_integer_values() {
    let (data, options) = (
        build_table(&[("x", &draw_sample("gamma", "shape = 8, rate = 3", 150, 1))]),
        Options::default(),
    );
    let erlang = compile_model("param k in {1, 2, ...}; param r > 0; x ~ gamma(k, r)", &[]);
    let found =
        erlang.fit(&data, &Options { intervals: Intervals::Profile, ..options.clone() }).unwrap();
    let rate = get_estimate(&found, "r");
    for step in 0..60 {
        let value = 1.5 + 0.05 * f64::from(step);
        let test =
            erlang.fit(&data, &Options { fix: vec![format!("r = {value}")], ..options.clone() });
        if 2.0 * (found.loglik - test.unwrap().loglik) < CHI_SQUARE_95 {
            assert!(
                (rate.lower.unwrap()..=rate.upper.unwrap()).contains(&value),
                "{value}: {rate:?}"
            );
        }
    }
}

fn fit_with_profiles(model: &Model, table: &Table) -> Fit {
    model.fit(table, &Options { intervals: Intervals::Profile, ..Options::default() }).unwrap()
}

/// The least-squares slope of `y` on `t`, and the residual sum of squares.
fn fit_line(t: &[f64], y: &[f64]) -> (f64, f64) {
    let (count, t_mean) = (t.len() as f64, mean(t));
    let slope = t.iter().zip(y).map(|(t, y)| (t - t_mean) * y).sum::<f64>() / count / variance(t);
    (slope, count * (variance(y) - slope * slope * variance(t)))
}

#[test]
fn ratio_intervals_and_tests_match_the_closed_form_for_any_strength_of_denominator() {
    let line = compile_model(
        "param a, b; param s > 0; y ~ normal(a + b * t, s); report root = -a / b; report growth = exp(-a / b / 1000)",
        &[],
    );
    let t = Vec::from_iter((0..12).map(f64::from));
    let noise = Vec::from_iter(t.iter().map(|t| (2.3 * t * t).sin()));
    let (noise_slope, residual_sum) = fit_line(&t, &noise);
    // The slope at which the likelihood ratio for b = 0 equals the cutoff.
    let critical_slope =
        (residual_sum * (CHI_SQUARE_95 / 12.0).exp_m1() / 12.0 / variance(&t)).sqrt();
    for strength in [3.0, 1.0001, 0.9, 0.02] {
        let slope = strength * critical_slope;
        let y =
            Vec::from_iter(t.iter().zip(&noise).map(|(t, e)| e - 3.0 + (slope - noise_slope) * t));
        let compute_deviance = |root: f64| {
            let (offset, leverage) =
                (root - mean(&t), 1.0 + (root - mean(&t)).powi(2) / variance(&t));
            12.0 * (12.0 * (mean(&y) + slope * offset).powi(2) / leverage / residual_sum).ln_1p()
        };
        let table = build_table(&[("t", &t), ("y", &y)]);
        let fit = fit_with_profiles(&line, &table);
        let (root, growth) = (get_estimate(&fit, "root"), get_estimate(&fit, "growth"));
        let (lower, upper) = (root.lower.unwrap(), root.upper.unwrap());
        assert!(0.0 < lower && lower < root.estimate && root.estimate < upper, "{root:?}");
        assert_near(compute_deviance(lower), CHI_SQUARE_95, 1e-6);
        assert_near(growth.lower, (lower / 1000.0).exp(), 1e-8);
        if strength > 1.0 {
            assert_near(compute_deviance(upper), CHI_SQUARE_95, 1e-6);
        } else {
            assert_eq!((upper, growth.upper), (f64::INFINITY, Some(f64::INFINITY)));
        }
        let is_disjoint = |warning| matches!(warning, &Warning::DisjointConfidenceSet { .. });
        assert_eq!(fit.warnings.iter().any(is_disjoint), strength < 1.0);
        for (hypothesis, value) in
            [("root = 1e5", 1e5), ("root = -40", -40.0), ("growth = exp(9)", 9e3)]
        {
            let test = line.test(&table, &[hypothesis], &Options::default()).unwrap();
            assert_near(test.lr.statistic, compute_deviance(value), 1e-5);
        }
    }
}

#[test]
fn profile_limits_of_a_segmented_regression_are_on_the_highest_branch() {
    let model = compile_model(
        "param a, b, d, c; param s > 0; y ~ normal(a + b * t + d * max(t - c, 0), s)",
        &[],
    );
    let t = Vec::from_iter((0..30).map(f64::from));
    for seed in 1..=3 {
        let noise = draw_sample("normal", "mu = 0, sigma = 0.8", 30, seed);
        let y = Vec::from_iter(t.iter().zip(noise).map(|(t, e)| e - 0.5 * (t - 15.0).max(0.0)));
        let fit = fit_with_profiles(&model, &build_table(&[("t", &t), ("y", &y)]));
        let change = get_estimate(&fit, "d");
        for d in [change.lower.unwrap(), change.upper.unwrap()] {
            let compute_residual_sum = |step: u32| {
                let hinge = |t: f64| d * (t - f64::from(step) / 500.0).max(0.0);
                fit_line(&t, &Vec::from_iter(t.iter().zip(&y).map(|(t, y)| y - hinge(*t)))).1
            };
            let least = (0..15_000).map(compute_residual_sum).fold(f64::INFINITY, f64::min);
            let deviance = 30.0 * (least / 30.0 / get_estimate(&fit, "s").estimate.powi(2)).ln();
            assert_near(deviance, CHI_SQUARE_95, 1e-4);
        }
    }
}

#[test]
fn profile_is_open_where_a_step_function_fits_within_the_cutoff() {
    let model = compile_model(
        "param at > 0, slope > 0; k ~ binomial(10, 0.1 + 0.8 / (1 + (at / x)^slope))",
        &[],
    );
    let table =
        build_table(&[("x", &[1.0, 2.0, 3.0, 4.0, 5.0]), ("k", &[1.0, 2.0, 5.0, 8.0, 9.0])]);
    let fit = fit_with_profiles(&model, &table);
    let slope = get_estimate(&fit, "slope");
    assert!(slope.estimate.is_finite() && slope.lower.unwrap() > 0.0);
    assert_eq!(slope.upper, Some(f64::INFINITY));
}

#[test]
fn wald_intervals_of_reports_stay_in_their_range() {
    let table = build_table(&[("g", &[0.0, 1.0]), ("x", &[2.0, 9.0]), ("n", &[10.0, 10.0])]);
    let reports = [
        "report treated = inv_logit(p.intercept + p.g)",
        "report odds = exp(p.intercept + p.g)",
        "report linear = p.intercept + p.g",
    ];
    let fit =
        fit_model(&compile_model("binomial", &[&["regress p ~ g"][..], &reports].concat()), &table);
    let upper = 9f64.ln() + (CHI_SQUARE_95 * (1.0 / 9.0 + 1.0)).sqrt();
    assert_near(get_estimate(&fit, "linear").upper, upper, 1e-6);
    assert_near(get_estimate(&fit, "odds").upper, upper.exp(), 1e-6);
    assert_near(get_estimate(&fit, "treated").upper, 1.0 / (1.0 + (-upper).exp()), 1e-6);
}

#[test]
fn predictions_and_reports_give_one_quantity_the_same_interval() {
    for (name, at) in
        [("weibull", "shape = 1.5, scale = 2"), ("rayleigh", "scale = 2"), ("beta", "a = 2, b = 9")]
    {
        let x = draw_sample(name, at, 12, 3);
        let model = compile_model(name, &["report mean = E(x)", "report q = quantile(x, 0.9)"]);
        let fit = fit_model(&model, &x[..].into());
        let predicted = model.predict(&x[..].into(), None, &[0.9], &Options::default()).unwrap();
        for (report, column) in [("mean", "mean_lower"), ("q", "q0.9_lower")] {
            let values = &predicted.columns.iter().find(|found| found.0 == column).unwrap().1;
            assert_near(get_estimate(&fit, report).lower, as_numbers(values)[0], 1e-6);
        }
    }
}

#[test]
fn intervals_beside_irregular_estimates_cover() {
    for (name, at, size, replicates, checked) in [
        ("weibull3", "shape = 1.8, scale = 5, location = 6", 144, 500, &["shape", "scale"][..]),
        ("pareto", "minimum = 1, shape = 2", 15, 3000, &["shape"]),
        ("zero_inflated_poisson", "rate = 2, zero = 0.02", 60, 1500, &["rate"]),
    ] {
        let plan = StudyPlan { at: vec![at.into()], sizes: vec![size], ..StudyPlan::default() };
        let options = Options { replicates, ..Options::default() };
        let study = compile_model(name, &[]).study(&plan, None, &options).unwrap();
        for checked in checked {
            let parameter = study.sizes[0].parameters.iter().find(|found| found.name == *checked);
            let coverage = parameter.unwrap().coverage.unwrap().value;
            assert!((0.92..0.98).contains(&coverage), "{name} {checked}: {coverage}");
        }
    }
}

#[test]
fn fixing_an_aliased_coefficient_identifies_the_regression() {
    // No row has both a and b, and c is their sum.
    let table = build_table(&[
        ("a", &[0.0, 0.0, 1.0, 1.0, 0.0, 0.0]),
        ("b", &[0.0, 0.0, 0.0, 0.0, 1.0, 1.0]),
        ("c", &[0.0, 0.0, 1.0, 1.0, 1.0, 1.0]),
        ("x", &[1.0, 3.0, 4.0, 8.0, 9.0, 11.0]),
    ]);
    let model = compile_model("poisson", &["regress rate ~ a * b + c"]);
    let fit_fixing =
        |fix: &str| model.fit(&table, &Options { fix: vec![fix.into()], ..Options::default() });
    let fit = fit_fixing("rate.a:b = 0, rate.a = 1").unwrap();
    assert_near(get_estimate(&fit, "rate.c").estimate, 3f64.ln() - 1.0, 1e-8);
    assert_near(get_estimate(&fit, "rate.c").se, (1.0 / 4.0 + 1.0 / 12.0f64).sqrt(), 1e-6);
    assert_near(get_estimate(&fit, "rate.b").estimate, (10.0 / 6.0f64).ln() + 1.0, 1e-8);
    assert_eq!(fit_fixing("rate.a:b = 0").unwrap_err().kind(), ErrorKind::Unidentified);
}

#[test]
fn bootstrap_refits_keep_the_labels_of_a_symmetric_mixture() {
    let x =
        draw_sample("normal_mixture", "w = 0.5, mu1 = 0, sigma1 = 1, mu2 = 8, sigma2 = 1", 120, 9);
    let model = compile_model(
        "data x; param w in (0, 1); param a, b; density = w * normal(x | a, 1) + (1 - w) * normal(x | b, 1)",
        &[],
    );
    let options = Options { errors: Errors::Bootstrap, replicates: 60, ..Options::default() };
    let fit = model.fit(&x[..].into(), &options).unwrap();
    for name in ["a", "b"] {
        assert_near(get_estimate(&fit, name).se, 60f64.sqrt().recip(), 0.4);
    }
}
