//! Wald statistics, the small-sample correction and the tests of each term, against closed forms.

use mlec::{Fit, Intervals, Link, Model, Options, Table, Warning};

use crate::support::library::assert_near;

/// The least-squares line is 0.6 + 0.8 t, with a residual sum of squares of 3.6 and Sxx = 10.
fn build_line_table() -> Table<'static> {
    let table = Table::new().with_numbers("x", vec![1.0, 3.0, 2.0, 5.0, 4.0]).unwrap();
    table.with_numbers("t", vec![1.0, 2.0, 3.0, 4.0, 5.0]).unwrap()
}

fn fit_line(model: &Model, intervals: Intervals) -> Fit {
    let options = Options { small_sample: true, intervals, ..Options::default() };
    model.fit(&build_line_table(), &options).unwrap()
}

/// P(|T| > t) with 3 degrees of freedom.
fn compute_t3_p_value(t: f64) -> f64 {
    let angle = (t / 3f64.sqrt()).atan();
    1.0 - (angle + angle.sin() * angle.cos()) / std::f64::consts::FRAC_PI_2
}

#[test]
fn the_small_sample_correction_gives_the_least_squares_table() {
    let (model, se) = (Model::open("normal", &["regress mu ~ t"]).unwrap(), 0.12f64.sqrt());
    for intervals in [Intervals::Wald, Intervals::Profile] {
        let fit = fit_line(&model, intervals);
        let slope = fit.get("mu.t").unwrap();
        assert_eq!((fit.residual_df, fit.get("sigma").unwrap().p), (Some(3.0), None));
        assert_near(slope.se, se, 1e-6);
        assert_near(slope.p, compute_t3_p_value(0.8 / se), 1e-6);
        assert_near(slope.upper.map(|upper| compute_t3_p_value((upper - 0.8) / se)), 0.05, 1e-6);
        assert!(!fit.warnings.contains(&Warning::SmallSample));
    }
    let options = Options { small_sample: true, ..Options::default() };
    let test = model.test(&build_line_table(), &["mu.t = 0"], &options).unwrap();
    assert_near(test.wald.map(|wald| wald.p), compute_t3_p_value(0.8 / se), 1e-6);
    let uncorrected = model.fit(&build_line_table(), &Options::default()).unwrap();
    assert_eq!(uncorrected.warnings, [Warning::SmallSample]);
}

#[test]
fn only_free_parameters_of_the_mean_cost_a_degree_of_freedom() {
    let model =
        Model::parse("param a, b, c\nparam s > 0\nx ~ normal(a + b * t + c * t^2, s)").unwrap();
    let fix = vec!["c = 0".to_owned()];
    let fit =
        model.fit(&build_line_table(), &Options { small_sample: true, fix, ..Options::default() });
    assert_eq!(fit.unwrap().residual_df, Some(3.0));
    let gamma = fit_line(&Model::built_in("gamma").unwrap(), Intervals::Wald);
    assert_eq!(gamma.residual_df, Some(3.0));
}

#[test]
fn a_factor_has_the_tests_of_its_contingency_table() {
    let counts: [f64; 6] = [10.0, 14.0, 20.0, 16.0, 31.0, 29.0];
    let table = Table::new().with_numbers("x", counts.to_vec()).unwrap();
    let table = table.with_labels("g", ["a", "a", "b", "b", "c", "c"]).unwrap();
    let model = Model::open("poisson", &["regress rate ~ g"]).unwrap();
    let tests = model.test_terms(&table, &Options::default()).unwrap();
    let [term] = &tests.terms[..] else { panic!("{:?}", tests.terms) };
    let deviance: f64 =
        [24.0, 36.0, 60.0].iter().map(|total: &f64| 2.0 * total * (total / 40.0).ln()).sum();
    assert_eq!((term.name.as_str(), term.df), ("rate.g", 2));
    assert_near(term.lr.map(|lr| lr.statistic), deviance, 1e-6);
    assert_near(term.lr.map(|lr| lr.p), (-0.5 * deviance).exp(), 1e-6);
    assert_near(
        tests.fit.get("rate.g[b]").unwrap().z,
        1.5f64.ln() / (1.0 / 24.0 + 1.0 / 36.0f64).sqrt(),
        1e-6,
    );
    let regression = &tests.fit.regressions[0];
    assert_eq!(
        (regression.link, &regression.reference_levels[..]),
        (Link::Log, &[("g".into(), "a".into())][..])
    );
}

#[test]
fn terms_in_an_interaction_are_not_dropped() {
    let table = build_line_table().with_numbers("u", vec![0.0, 1.0, 0.0, 1.0, 1.0]).unwrap();
    let table = table.with_numbers("v", vec![2.0, 0.0, 1.0, 1.0, 5.0]).unwrap();
    let model = Model::open("poisson", &["regress rate ~ t * u + v"]).unwrap();
    let tests = model.test_terms(&table, &Options::default()).unwrap();
    assert_eq!(
        tests.terms.iter().map(|term| &term.name).collect::<Vec<_>>(),
        ["rate.v", "rate.t:u"]
    );
    assert!(Model::built_in("poisson").unwrap().test_terms(&table, &Options::default()).is_err());
}
