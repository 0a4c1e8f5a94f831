//! Comparisons of models.

use mlec::{ComparePlan, Comparison, Error, Model, Options, Reference, Table, compare};

use crate::support::library::{assert_near, build_table, compile_model, draw_sample, mean};

#[test]
fn edf_statistics_match_their_textbook_formulas() {
    let x = [0.2, 0.7, 0.7, 1.5, 2.4, 6.5];
    let (n, rate) = (x.len() as f64, 1.0 / mean(&x));
    let u = x.map(|x| 1.0 - (-rate * x).exp());
    let ranks = || (0..x.len()).map(|i| (i, i as f64));
    let ks = ranks()
        .map(|(i, rank)| f64::max((rank + 1.0) / n - u[i], u[i] - rank / n))
        .fold(0.0, f64::max);
    let cvm = 1.0 / (12.0 * n)
        + ranks().map(|(i, rank)| (u[i] - (2.0 * rank + 1.0) / (2.0 * n)).powi(2)).sum::<f64>();
    let log_tails = |i: usize| u[i].ln() + (1.0 - u[x.len() - 1 - i]).ln();
    let ad = -n - ranks().map(|(i, rank)| (2.0 * rank + 1.0) * log_tails(i)).sum::<f64>() / n;

    // The tie is two rows in one table, and a weight of 2 in the other.
    let repeated = build_table(&[("x", &[2.4, 0.7, 6.5, 0.2, 0.7, 1.5])]);
    let weighted =
        build_table(&[("x", &[2.4, 0.7, 6.5, 0.2, 1.5]), ("w", &[1.0, 2.0, 1.0, 1.0, 1.0])]);
    for (with, data) in [(&[][..], repeated), (&["weights w"], weighted)] {
        let actual = compute_edf_statistics(compile_model("exponential", with), &data);
        actual
            .into_iter()
            .zip([ks, cvm, ad])
            .for_each(|(actual, expected)| assert_near(actual, expected, 1e-9));
    }
}

#[test]
fn discrete_ks_statistic_compares_the_two_step_functions() {
    let [ks, cvm, ad] = compute_edf_statistics(
        compile_model("poisson", &[]),
        &build_table(&[("x", &[0.0, 0.0, 0.0, 4.0])]),
    );
    // The rate is 1, and the distance is largest at 0, where the empirical cdf is 3/4.
    assert_near(ks, 0.75 - (-1f64).exp(), 1e-9);
    assert!(cvm.is_nan() && ad.is_nan());
}

fn compute_edf_statistics(model: Model, data: &Table) -> [f64; 3] {
    let comparison = compare(&[model], &[], data, ComparePlan::default(), &Options::default());
    comparison.unwrap().models[0].distances.unwrap()
}

fn compare_nested(
    models: [Model; 2],
    data: &Table,
    options: &Options,
) -> Result<Comparison, Error> {
    compare(&models, &[], data, ComparePlan { nested: true, ..ComparePlan::default() }, options)
}

/// A response with an effect of each of 12 clusters, and covariates `t` and `u`, of which `u` is
/// constant within a cluster.
fn build_clustered_table() -> Table<'static> {
    let noise = draw_sample("normal", "mu = 0, sigma = 1", 132, 5);
    let column = |value: &dyn Fn(usize) -> f64| (0..120).map(value).collect::<Vec<_>>();
    build_table(&[
        ("x", &column(&|row| 0.3 * (row % 7) as f64 + 2.0 * noise[120 + row / 10] + noise[row])),
        ("t", &column(&|row| (row % 7) as f64)),
        ("u", &column(&|row| if row == 0 { f64::NAN } else { (row / 10 % 3) as f64 })),
        ("g", &column(&|row| (row / 10) as f64)),
    ])
}

fn build_variants(statements: [&str; 2]) -> [Model; 2] {
    statements.map(|text| compile_model("normal", &[]).variant(text, false).unwrap())
}

#[test]
fn variants_share_rows_and_have_akaike_weights() {
    let variants = build_variants(["regress mu ~ t", "regress mu ~ t + u"]);
    let comparison =
        compare_nested(variants, &build_clustered_table(), &Options::default()).unwrap();
    assert_eq!((comparison.sample.rows, comparison.sample.rows_dropped), (119, 1));
    assert_eq!(*comparison.sample.columns, ["x", "t", "u"]);
    let [best, other] = &comparison.models[..] else { panic!("expected two models") };
    assert_eq!(best.delta_aic, 0.0);
    assert_near(other.delta_aic, other.fit.aic - best.fit.aic, 1e-12);
    assert_near(best.weight, 1.0 / (1.0 + (-0.5 * other.delta_aic).exp()), 1e-12);
    let smaller =
        comparison.models.iter().find(|model| model.fit.model == "regress mu ~ t").unwrap();
    assert_near(smaller.aicc, smaller.fit.aic + 24.0 / 115.0, 1e-12);
}

#[test]
fn nested_models_under_clustering_get_the_robust_wald_test() {
    let (data, options) =
        (build_clustered_table(), Options { cluster: Some("g".into()), ..Options::default() });
    // The second pair shares no coefficient, so the restriction is found from the scores alone.
    for (smaller, hypothesis) in
        [("regress mu ~ t", "mu.u = 0"), ("regress mu ~ I(t + 2 * u)", "mu.u = 2 * mu.t")]
    {
        let variants = build_variants([smaller, "regress mu ~ t + u"]);
        let expected = variants[1].test(&data, &[hypothesis], &options).unwrap().wald.unwrap();
        let nested = compare_nested(variants, &data, &options).unwrap().nested.unwrap();
        assert_near(nested.wald.unwrap().statistic, expected.statistic, 1e-6);
        assert!(nested.lr.p.is_nan());
    }
}

#[test]
fn null_distribution_of_nested_models_depends_on_where_the_smaller_lies() {
    use Reference::*;
    let (positive, counts) =
        (("gamma", "shape = 3, rate = 1"), ("negative_binomial", "mu = 4, size = 6"));
    for (smaller, larger, (source, at), expected) in [
        ("exponential", "weibull", positive, Some(ChiSquare)),
        ("exponential", "gamma", positive, Some(ChiSquare)),
        ("rayleigh", "weibull", positive, Some(ChiSquare)),
        ("gumbel", "gev", positive, Some(ChiSquare)),
        ("cauchy", "student_t", positive, Some(ChiSquare)),
        ("normal", "skew_normal", positive, Some(ChiSquare)),
        ("geometric", "negative_binomial", counts, Some(ChiSquare)),
        ("normal", "student_t", positive, Some(ChiSquareMixture)),
        ("exponential", "gompertz", positive, Some(ChiSquareMixture)),
        ("poisson", "negative_binomial", counts, Some(ChiSquareMixture)),
        ("poisson", "zero_inflated_poisson", counts, Some(ChiSquareMixture)),
        ("normal", "normal_mixture", positive, None),
    ] {
        let data = build_table(&[("x", &draw_sample(source, at, 150, 3))]);
        let result = compare_nested(
            [smaller, larger].map(|name| compile_model(name, &[])),
            &data,
            &Options::default(),
        );
        let nested = result.unwrap_or_else(|error| panic!("{error}")).nested.unwrap();
        assert_eq!(nested.reference, expected, "{smaller} in {larger}");
        assert_eq!(nested.lr.p.is_nan(), expected.is_none(), "{smaller} in {larger}");
    }
}

#[test]
fn models_that_are_not_nested_are_rejected() {
    let positive = build_table(&[("x", &draw_sample("gamma", "shape = 3, rate = 1", 150, 3))]);
    let families =
        [["exponential", "lognormal"], ["logistic", "student_t"], ["lognormal", "weibull3"]];
    let families = families.map(|names| (names.map(|name| compile_model(name, &[])), &positive));
    let clustered = build_clustered_table();
    let variants = (build_variants(["regress mu ~ u", "regress mu ~ t + g"]), &clustered);
    for (models, data) in families.into_iter().chain([variants]) {
        let error = compare_nested(models, data, &Options::default()).unwrap_err();
        assert!(error.to_string().contains("is not nested in"), "{error}");
    }
}
