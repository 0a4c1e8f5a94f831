use super::*;
use crate::math::{ln_gamma, phi, phi_inverse};
use crate::{ComparePlan, Model, Options, Table, compare_with_overlay};
use crate::{Fit, PanelKind, Panels, PlotOptions, compare_with_diagnostics};

fn build_table(columns: &[(&str, &[f64])]) -> Table<'static> {
    let add = |table: Table<'static>, (name, values): &(&str, &[f64])| {
        table.with_numbers(name, values.to_vec()).unwrap()
    };
    columns.iter().fold(Table::new(), add)
}

fn fit_with_diagnostics(
    model: &str,
    with: &[&str],
    columns: &[(&str, &[f64])],
) -> (Fit, Diagnostics) {
    Model::open(model, with).unwrap().diagnose(&build_table(columns), &Options::default()).unwrap()
}

/// A sample with no noise, from a quantile function.
fn build_quantile_sample(count: usize, quantile: impl Fn(f64) -> f64) -> Vec<f64> {
    (0..count).map(|rank| quantile((rank as f64 + 0.5) / count as f64)).collect()
}

#[track_caller]
fn assert_curve_matches(curve: &[(f64, f64)], expected: impl Fn(f64) -> f64, tolerance: f64) {
    assert!(curve.len() > 1);
    for &(x, y) in curve {
        assert!((y - expected(x)).abs() <= tolerance, "{y} at {x}, not {}", expected(x));
    }
}

#[test]
fn a_normal_fit_has_its_closed_forms() {
    let (fit, diagnostics) = fit_with_diagnostics(
        "normal",
        &[],
        &[("x", &build_quantile_sample(50, |p| 3.0 + 2.0 * phi_inverse(p)))],
    );
    let (mu, sigma) = (fit.parameters[0].estimate, fit.parameters[1].estimate);
    let curves = &diagnostics.distribution.unwrap().fitted[0];
    let normal_density = |z: f64| (-0.5 * z * z).exp() / std::f64::consts::TAU.sqrt();
    assert_curve_matches(&curves.density, |x| normal_density((x - mu) / sigma) / sigma, 1e-12);
    assert_curve_matches(&curves.cdf, |x| phi((x - mu) / sigma), 1e-12);
    assert_curve_matches(&curves.quantiles, |fitted| 3.0 + 2.0 * (fitted - mu) / sigma, 1e-6);
    let deviance = |value: f64| 50.0 * ((value - mu) / sigma).powi(2).ln_1p();
    assert_curve_matches(&diagnostics.profiles[0].deviance, deviance, 1e-6);
    assert!(
        (deviance(diagnostics.profiles[0].interval.1) - diagnostics.profiles[0].cutoff).abs()
            < 1e-6
    );
}

#[test]
fn a_report_has_a_profile() {
    let (_, diagnostics) = fit_with_diagnostics(
        "exponential",
        &["report mean = 1 / rate"],
        &[("x", &[1.0, 2.0, 6.0])],
    );
    let deviance = |mean: f64| 6.0 * ((mean / 3.0).ln() + 3.0 / mean - 1.0);
    assert_eq!(diagnostics.profiles[1].name, "mean");
    assert_curve_matches(&diagnostics.profiles[1].deviance, deviance, 1e-5);
}

#[test]
fn bars_hold_the_whole_sample_at_any_size_and_scale() {
    let samples = [
        ("exponential", build_quantile_sample(100_000, |p| -1e-9 * p.ln())),
        ("lognormal", build_quantile_sample(500, |p| (4.0 * phi_inverse(p)).exp())),
        ("cauchy", build_quantile_sample(500, |p| (std::f64::consts::PI * (p - 0.5)).tan())),
        ("normal", build_quantile_sample(500, |p| (20.0 * phi_inverse(p)).round() / 10.0)),
        ("geometric", build_quantile_sample(500, |p| (-300.0 * p.ln()).floor())),
        ("exponential", vec![2.0]),
        ("bernoulli", vec![0.0; 9]),
    ];
    for (model, values) in samples {
        let overlay = fit_with_diagnostics(model, &[], &[("x", &values)]).1.distribution.unwrap();
        let width = |a: f64, b: f64| if overlay.logarithmic { (b / a).log10() } else { b - a };
        let area: f64 = overlay.bars.iter().map(|(a, b, height)| width(*a, *b) * height).sum();
        assert!((area + overlay.beyond - 1.0).abs() < 1e-9, "{model}: {area}");
        assert_eq!(overlay.logarithmic, model == "lognormal");
        assert!(overlay.bars.len() + overlay.empirical.len() + overlay.quantiles.len() < 750);
    }
}

#[test]
fn weights_give_the_diagnostics_of_repeated_rows() {
    let counted = fit_with_diagnostics(
        "poisson",
        &["weights k"],
        &[("x", &[0.0, 1.0, 4.0]), ("k", &[2.0, 3.0, 1.0])],
    );
    let repeated = fit_with_diagnostics("poisson", &[], &[("x", &[0.0, 0.0, 1.0, 1.0, 1.0, 4.0])]);
    let [a, b] = [counted, repeated].map(|(_, diagnostics)| diagnostics.distribution.unwrap());
    assert_eq!((a.bars, a.empirical, a.quantiles), (b.bars, b.empirical, b.quantiles));
}

#[test]
fn a_truncated_density_is_renormalized() {
    let (fit, diagnostics) =
        fit_with_diagnostics("exponential", &["truncated to (1, inf)"], &[("x", &[1.5, 2.0, 4.0])]);
    let rate = fit.parameters[0].estimate;
    let density = |x: f64| if x < 1.0 { 0.0 } else { rate * (-rate * (x - 1.0)).exp() };
    assert_curve_matches(&diagnostics.distribution.unwrap().fitted[0].density, density, 1e-8);
}

#[test]
fn kaplan_meier_counts_only_those_at_risk() {
    let columns: [(&str, &[f64]); 3] = [
        ("x", &[1.0, 2.0, 2.0, 3.0, 5.0]),
        ("lost", &[0.0, 0.0, 1.0, 0.0, 1.0]),
        ("entry", &[0.0, 0.0, 0.0, 0.0, 2.5]),
    ];
    let censored = "censored right if lost";
    for (with, expected) in [
        (&[censored][..], [1.0, 0.8, 0.6, 0.3, 0.3]),
        (&[censored, "truncated to (entry, inf)"], [1.0, 0.75, 0.5, 0.25, 0.25]),
    ] {
        let (fit, diagnostics) = fit_with_diagnostics("exponential", with, &columns);
        let Survival { kaplan_meier, fitted, .. } = diagnostics.survival.unwrap();
        assert_eq!(kaplan_meier.len(), expected.len());
        assert!(kaplan_meier.iter().zip(expected).all(|(step, p)| (step.1 - p).abs() < 1e-12));
        assert_curve_matches(&fitted, |time| (-fit.parameters[0].estimate * time).exp(), 1e-12);
    }
}

#[test]
fn a_regression_has_its_line_band_and_residuals() {
    let (dose, y) = ([1.0, 2.0, 3.0, 4.0, 5.0], [1.0, 3.0, 2.0, 5.0, 4.0]);
    let (fit, diagnostics) =
        fit_with_diagnostics("normal", &["regress mu ~ dose"], &[("x", &y), ("dose", &dose)]);
    let (line, sigma) = (|dose: f64| 0.6 + 0.8 * dose, fit.parameters[2].estimate);
    let response = diagnostics.response.unwrap();
    assert_curve_matches(&response.centre.1, line, 1e-7);
    assert_curve_matches(
        &response.band.unwrap()[1],
        |dose| line(dose) + phi_inverse(0.975) * sigma,
        1e-6,
    );
    let (_, points) = diagnostics.residuals.unwrap().against_fitted.unwrap();
    assert_curve_matches(
        &points,
        |mean| (y[((mean - 1.4) / 0.8).round() as usize] - mean) / sigma,
        1e-6,
    );
}

#[test]
fn a_regression_with_no_mean_shows_the_median() {
    let (dose, y) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], [1.0, 3.0, 2.2, 5.1, 4.3, 6.9, 5.0]);
    let (fit, diagnostics) =
        fit_with_diagnostics("cauchy", &["regress location ~ dose"], &[("x", &y), ("dose", &dose)]);
    let (centre, curve) = diagnostics.response.unwrap().centre;
    assert_eq!(centre, Centre::Median);
    assert_curve_matches(
        &curve,
        |dose| fit.parameters[0].estimate + fit.parameters[1].estimate * dose,
        1e-6,
    );
}

#[test]
fn successes_are_shown_as_proportions() {
    let columns: [(&str, &[f64]); 3] =
        [("x", &[1.0, 10.0, 27.0]), ("n", &[10.0, 20.0, 30.0]), ("dose", &[-1.0, 0.0, 1.0])];
    let response =
        fit_with_diagnostics("binomial", &["regress p ~ dose"], &columns).1.response.unwrap();
    assert_eq!(response.points, [(-1.0, 0.1), (0.0, 0.5), (1.0, 0.9)]);
    assert_curve_matches(&response.centre.1, |dose| 1.0 / (1.0 + 9f64.powf(-dose)), 1e-7);
}

#[test]
fn an_overlay_has_the_best_models_in_order() {
    let models = ["normal", "exponential"].map(|name| Model::built_in(name).unwrap());
    let (data, plan) =
        (build_table(&[("x", &build_quantile_sample(80, |p| -p.ln()))]), ComparePlan::default());
    let (_, overlay) =
        compare_with_overlay(&models, &[], &data, plan, &Options::default()).unwrap();
    let names: Vec<String> =
        overlay.unwrap().fitted.into_iter().map(|curves| curves.model).collect();
    assert_eq!(names, ["exponential", "normal"]);
}

fn diagnose_with(model: &Model, columns: &[(&str, &[f64])], options: Options) -> Diagnostics {
    model.diagnose(&build_table(columns), &options).unwrap().1
}

/// y = 1 + 2 t - 0.5 t² + 3 arm + 0.25 age, with residuals that cancel in each pair of rows.
fn build_factorial_columns() -> [Vec<f64>; 4] {
    let cells = (0..60)
        .map(|row| [row % 2, row / 2 % 5, row / 10 % 2, 40 + 10 * (row / 20)].map(f64::from));
    let rows = cells.map(|[noise, t, arm, age]| {
        [1.0 + 2.0 * t - 0.5 * t * t + 3.0 * arm + 0.25 * age + noise - 0.5, t, arm, age]
    });
    let rows: Vec<[f64; 4]> = rows.collect();
    [0, 1, 2, 3].map(|column| rows.iter().map(|row| row[column]).collect())
}

#[test]
fn each_level_has_a_curve_with_the_other_covariates_at_their_medians() {
    let [y, t, arm, age] = build_factorial_columns();
    let columns: [(&str, &[f64]); 4] = [("density", &y), ("t", &t), ("arm", &arm), ("age", &age)];
    let model = Model::open("normal", &["regress mu ~ arm + t + I(t^2) + age"]).unwrap();
    let options = Options { columns: vec!["x=density".into()], ..Options::default() };
    let diagnostics = diagnose_with(&model, &columns, options.clone());
    assert_eq!(diagnostics.panels[0], PanelKind::Response);
    assert_eq!(diagnostics.levels.len(), 2);
    for (arm, level) in [0.0, 1.0].into_iter().zip(&diagnostics.levels) {
        let response = level.response.as_ref().unwrap();
        assert_eq!(level.name, format!("arm = {arm}"));
        assert_eq!(
            (&response.conditions[..], response.points.len()),
            (&["age = 50".to_owned()][..], 30)
        );
        assert_curve_matches(
            &response.centre.1,
            |t| 13.5 + 2.0 * t - 0.5 * t * t + 3.0 * arm,
            1e-6,
        );
    }

    let plot =
        PlotOptions { x: Some("arm".into()), by: Some("age".into()), ..PlotOptions::default() };
    let diagnostics = diagnose_with(&model, &columns, Options { plot, ..options });
    let response = diagnostics.levels[2].response.as_ref().unwrap();
    assert_eq!(
        (&response.categories[..], response.centre.1.len()),
        (&["0", "1"].map(String::from)[..], 2)
    );
    assert_curve_matches(&response.centre.1, |arm| 18.0 + 3.0 * arm, 1e-6);
}

#[test]
fn the_confidence_band_of_a_line_has_its_closed_form() {
    let (dose, y) = ([1.0, 2.0, 3.0, 4.0, 5.0], [1.0, 3.0, 2.0, 5.0, 4.0]);
    let (fit, diagnostics) =
        fit_with_diagnostics("normal", &["regress mu ~ dose"], &[("x", &y), ("dose", &dose)]);
    let se = |dose: f64| fit.parameters[2].estimate * (0.2 + (dose - 3.0).powi(2) / 10.0).sqrt();
    let upper = |dose: f64| 0.6 + 0.8 * dose + phi_inverse(0.975) * se(dose);
    assert_curve_matches(&diagnostics.response.unwrap().confidence_band.unwrap()[1], upper, 1e-6);
}

#[test]
fn survival_curves_are_by_level_with_their_numbers_at_risk() {
    let columns: [(&str, &[f64]); 3] = [
        ("x", &[1.0, 2.0, 3.0, 4.0, 6.0, 10.0]),
        ("lost", &[0.0, 1.0, 0.0, 0.0, 0.0, 1.0]),
        ("arm", &[0.0, 0.0, 0.0, 1.0, 1.0, 1.0]),
    ];
    let with = ["censored right if lost", "regress rate ~ arm"];
    let (_, diagnostics) = fit_with_diagnostics("exponential", &with, &columns);
    assert_eq!(
        (diagnostics.panels[0], diagnostics.response.is_some()),
        (PanelKind::Survival, false)
    );
    let treated = diagnostics.levels[1].survival.as_ref().unwrap();
    assert_eq!(treated.at_risk, [(4.0, 3.0), (6.0, 2.0), (10.0, 1.0)]);
    assert_curve_matches(
        &treated.kaplan_meier,
        |time| {
            if time < 4.0 {
                1.0
            } else if time < 6.0 {
                2.0 / 3.0
            } else {
                1.0 / 3.0
            }
        },
        1e-12,
    );
    assert_curve_matches(&treated.fitted, |time| (-0.1 * time).exp(), 1e-7);

    let models = ["exponential", "weibull"].map(|name| Model::open(name, &with[..1]).unwrap());
    let plot = PlotOptions { by: Some("arm".into()), ..PlotOptions::default() };
    let options = Options { plot, ..Options::default() };
    let (_, best) = compare_with_diagnostics(
        &models,
        &[],
        &build_table(&columns),
        ComparePlan::default(),
        &options,
    )
    .unwrap();
    let get_steps = |model: &Diagnostics| model.levels[1].survival.clone().unwrap().kaplan_meier;
    assert_eq!(best.iter().map(get_steps).collect::<Vec<_>>(), [&treated.kaplan_meier[..]; 2]);
}

#[test]
fn a_rootogram_sums_the_probabilities_of_all_rows() {
    let columns: [(&str, &[f64]); 2] =
        [("x", &[0.0, 2.0, 3.0, 3.0]), ("arm", &[0.0, 0.0, 1.0, 1.0])];
    let bins = fit_with_diagnostics("poisson", &["regress rate ~ arm"], &columns)
        .1
        .rootogram
        .unwrap()
        .bins;
    assert_eq!(bins.iter().map(|bin| bin.1).collect::<Vec<_>>(), [1.0, 0.0, 1.0, 2.0, 0.0]);
    let poisson = |k: f64, rate: f64| (k * rate.ln() - rate - ln_gamma(k + 1.0)).exp();
    let expected: Curve = bins.iter().map(|bin| (bin.0, bin.2)).collect();
    assert_curve_matches(&expected, |k| 2.0 * (poisson(k, 1.0) + poisson(k, 3.0)), 1e-6);
}

#[test]
fn only_a_mixture_has_components() {
    let values = [
        build_quantile_sample(20, phi_inverse),
        build_quantile_sample(60, |p| 20.0 + phi_inverse(p)),
    ]
    .concat();
    let fit_curves = |model| fit_with_diagnostics(model, &[], &[("x", &values)]);
    let (fit, diagnostics) = fit_curves("normal_mixture");
    let components = &diagnostics.distribution.unwrap().fitted[0].components;
    let sigma = fit.get("sigma1").unwrap().estimate;
    let first =
        |x: f64| 0.25 * (-0.5 * (x / sigma).powi(2)).exp() / (sigma * std::f64::consts::TAU.sqrt());
    assert_eq!(components.len(), 2);
    assert_curve_matches(&components[0], first, 1e-6);
    assert!(fit_curves("logistic").1.distribution.unwrap().fitted[0].components.is_empty());
}

#[test]
fn a_requested_panel_or_column_that_does_not_apply_is_an_error() {
    let (model, table) =
        (Model::built_in("normal").unwrap(), build_table(&[("x", &[1.0, 2.0, 4.0])]));
    let diagnose = |plot| model.diagnose(&table, &Options { plot, ..Options::default() });
    let only = |kind| PlotOptions { panels: Panels::Only(vec![kind]), ..PlotOptions::default() };
    assert_eq!(diagnose(only(PanelKind::Fit)).unwrap().1.panels, [PanelKind::Histogram]);
    assert!(diagnose(only(PanelKind::Survival)).unwrap_err().to_string().contains("censored"));
    let by = PlotOptions { by: Some("arm".into()), ..PlotOptions::default() };
    assert!(diagnose(by).unwrap_err().to_string().contains("`arm`"));
}
