//! Random effects, against closed forms.

use mlec::{
    ComparePlan, ErrorKind, Errors, Fit, FittedModel, IntegrationChoice, IntegrationMethod,
    Options, Position, PredictPlan, Reference, StudyPlan, Table, Warning, compare,
};

use crate::support::families::random::Random;
use crate::support::library::{
    as_numbers, assert_near, build_table, compile_model, fit_model, get_estimate, mean, variance,
};

const LEVEL_COUNT: usize = 12;
const LEVEL_SIZE: usize = 5;
const ONE_WAY: [&str; 1] = ["regress mu ~ (1 | g)"];
const SD: &str = "sd(mu.intercept | g)";

/// A balanced one-way layout, with its rows in cyclic order of the levels.
struct OneWay {
    values: Vec<f64>,
    levels: Vec<f64>,
    level_means: Vec<f64>,
    /// The mean square within the levels.
    within: f64,
}

impl OneWay {
    fn new(sd: f64) -> OneWay {
        let mut random = Random::new(3);
        let effects: Vec<f64> = (0..LEVEL_COUNT).map(|_| sd * random.draw_normal()).collect();
        let values: Vec<f64> = (0..LEVEL_COUNT * LEVEL_SIZE)
            .map(|row| 50.0 + effects[row % LEVEL_COUNT] + random.draw_normal())
            .collect();
        let list_level =
            |level: usize| Vec::from_iter(values.iter().skip(level).step_by(LEVEL_COUNT).copied());
        let variances: Vec<f64> =
            (0..LEVEL_COUNT).map(|level| variance(&list_level(level))).collect();
        OneWay {
            levels: (0..values.len()).map(|row| (row % LEVEL_COUNT) as f64).collect(),
            level_means: (0..LEVEL_COUNT).map(|level| mean(&list_level(level))).collect(),
            within: mean(&variances) * LEVEL_SIZE as f64 / (LEVEL_SIZE - 1) as f64,
            values,
        }
    }

    fn to_table(&self) -> Table<'static> {
        build_table(&[("x", &self.values), ("g", &self.levels)])
    }

    /// The fraction of a level mean's deviation that the effect keeps.
    fn compute_shrinkage(&self) -> f64 {
        1.0 - self.within / LEVEL_SIZE as f64 / variance(&self.level_means)
    }
}

fn get_method(fit: &Fit) -> IntegrationMethod {
    fit.integration.as_ref().unwrap().method
}

/// Poisson counts with a gamma frailty for each of 40 levels of 3 rows.
fn draw_counts() -> [Vec<f64>; 2] {
    let mut random = Random::new(5);
    let frailties: Vec<f64> =
        (0..40).map(|_| 0.5 * (random.draw_exponential() + random.draw_exponential())).collect();
    [
        (0..120).map(|row| random.draw_poisson(3.0 * frailties[row / 3])).collect(),
        (0..120).map(|row| f64::from(row / 3)).collect(),
    ]
}

#[test]
fn one_way_estimates_and_effects_match_the_analysis_of_variance() {
    let (layout, model) = (OneWay::new(2.0), compile_model("normal", &ONE_WAY));
    let (between, count) = (variance(&layout.level_means), LEVEL_COUNT as f64);
    for (reml, between) in [(false, between), (true, between * count / (count - 1.0))] {
        let fit = model
            .fit(&layout.to_table(), &Options { reml, random_effects: true, ..Options::default() })
            .unwrap();
        let effect_variance = between - layout.within / LEVEL_SIZE as f64;
        assert_eq!(get_method(&fit), IntegrationMethod::Exact);
        assert_near(get_estimate(&fit, "sigma").estimate, layout.within.sqrt(), 1e-7);
        assert_near(get_estimate(&fit, SD).estimate, effect_variance.sqrt(), 1e-7);
        assert_near(get_estimate(&fit, "mu.intercept").se, (between / count).sqrt(), 1e-5);
        let (effects, shrinkage) = (&fit.random_effects[0], effect_variance / between);
        assert_eq!(effects.levels[10], "10");
        assert_near(
            effects.estimates[10],
            shrinkage * (layout.level_means[10] - mean(&layout.values)),
            1e-6,
        );
        assert_near(effects.sds[10], (effect_variance * (1.0 - shrinkage)).sqrt(), 1e-6);
    }
}

#[test]
fn balanced_crossed_variances_match_the_analysis_of_variance() {
    let (layout, columns) =
        (OneWay::new(2.0), Vec::from_iter((0..60).map(|row| f64::from(row / 12))));
    let values: Vec<f64> =
        layout.values.iter().zip(&columns).map(|(value, column)| value + column * column).collect();
    let column_means: Vec<f64> = values.chunks(LEVEL_COUNT).map(mean).collect();
    let (row_square, column_square) = (
        5.0 * variance(&layout.level_means) * 12.0 / 11.0,
        12.0 * variance(&column_means) * 5.0 / 4.0,
    );
    let residual = (60.0 * variance(&values) - 11.0 * row_square - 4.0 * column_square) / 44.0;
    let table = build_table(&[("x", &values), ("g", &layout.levels), ("h", &columns)]);
    let fit = compile_model("normal", &["regress mu ~ (1 | g) + (1 | h)"])
        .fit(&table, &Options { reml: true, ..Options::default() })
        .unwrap();
    assert_near(get_estimate(&fit, SD).estimate.powi(2), (row_square - residual) / 5.0, 1e-6);
    assert_near(
        get_estimate(&fit, "sd(mu.intercept | h)").estimate.powi(2),
        (column_square - residual) / 12.0,
        1e-6,
    );
}

#[test]
fn variance_of_zero_is_a_boundary_estimate_and_its_correlation_is_held() {
    let layout = OneWay::new(0.0);
    let times: Vec<f64> = (0..60).map(|row| f64::from(row / 12)).collect();
    // Every level has the same mean and the same slope.
    let values: Vec<f64> = (0..60)
        .map(|row| layout.values[row % 12] / 50.0 * [1.0, -2.0, 0.0, 2.0, -1.0][row / 12])
        .collect();
    let table = build_table(&[("x", &values), ("g", &layout.levels), ("t", &times)]);
    let fit = fit_model(&compile_model("normal", &["regress mu ~ (1 + t | g)"]), &table);
    assert_eq!(
        (get_estimate(&fit, SD).estimate, get_estimate(&fit, SD).position),
        (0.0, Position::Boundary)
    );
    assert_near(get_estimate(&fit, "sigma").estimate, variance(&values).sqrt(), 1e-7);
    assert!(
        fit.warnings.iter().any(|warning| matches!(warning, Warning::UndefinedCorrelations { .. }))
    );
}

#[test]
fn singular_matrix_of_three_effects_matches_the_truncated_eigenvalues() {
    // Each level has the same orthogonal design, so the estimate keeps the eigenvectors of the
    // coefficients' covariance, and pools the small eigenvalues with the residual variance.
    let (design, mut random) = (
        [[1.0, 1.0, 1.0], [1.0, -1.0, -1.0], [-1.0, 1.0, -1.0], [-1.0, -1.0, 1.0]],
        Random::new(2),
    );
    for rank in [1, 2] {
        let mut columns: [Vec<f64>; 4] = Default::default();
        let mut scatter = nalgebra::Matrix3::<f64>::zeros();
        for level in 0..LEVEL_COUNT {
            let (u, v) = (random.draw_normal(), f64::from(rank - 1) * random.draw_normal());
            let effects = nalgebra::Vector3::new(2.0 * u + v, u - v, -u - 2.0 * v);
            // Opposite pairs of levels make the mean 0.
            for (copy, sign) in [1.0, -1.0].into_iter().enumerate() {
                scatter += effects * effects.transpose() / (2 * LEVEL_COUNT) as f64;
                for [a, b, noise] in design {
                    let value = sign * (effects[0] + effects[1] * a + effects[2] * b + 0.5 * noise);
                    columns
                        .iter_mut()
                        .zip([value, a, b, (2 * level + copy) as f64])
                        .for_each(|(column, it)| column.push(it));
                }
            }
        }
        let table = build_table(&[
            ("x", &columns[0]),
            ("a", &columns[1]),
            ("b", &columns[2]),
            ("g", &columns[3]),
        ]);
        let fit = fit_model(&compile_model("normal", &["regress mu ~ (1 + a + b | g)"]), &table);
        let (variance, mut eigen) = (1.0 / f64::from(4 - rank), scatter.symmetric_eigen());
        eigen.eigenvalues.apply(|value| *value = (*value - variance / 4.0).max(0.0));
        let (expected, correlation) =
            (eigen.recompose(), get_estimate(&fit, "cor(mu.a, mu.b | g)"));
        assert_near(get_estimate(&fit, "sigma").estimate, variance.sqrt(), 1e-6);
        assert_near(get_estimate(&fit, SD).estimate, expected[(0, 0)].sqrt(), 1e-5);
        assert_near(
            correlation.estimate,
            expected[(1, 2)] / (expected[(1, 1)] * expected[(2, 2)]).sqrt(),
            1e-5,
        );
        assert_eq!(correlation.position, Position::Boundary);
    }
}

#[test]
fn test_of_a_variance_uses_the_mixture_with_a_degree_of_freedom_for_each_correlation() {
    let layout = OneWay::new(1.0);
    let times: Vec<f64> = (0..60).map(|row| f64::from(row / 12)).collect();
    let values: Vec<f64> = (0..60)
        .map(|row| layout.values[row] + 0.3 * times[row] * (row as f64 % 12.0).sin())
        .collect();
    let table = build_table(&[("x", &values), ("g", &layout.levels), ("t", &times)]);
    let models = ["regress mu ~ t + (1 | g)", "regress mu ~ t + (1 + t | g)"]
        .map(|terms| compile_model("normal", &[terms]));
    let test = models[1].test(&table, &["sd(mu.t | g) = 0"], &Options::default()).unwrap();
    assert_eq!(
        (test.df, test.reference, test.score.is_none()),
        (2, Reference::ChiSquareMixture, true)
    );
    assert_near(test.null_fit.loglik, fit_model(&models[0], &table).loglik, 1e-9);
    let plan = ComparePlan { nested: true, ..ComparePlan::default() };
    assert_near(
        compare(&models, &[], &table, plan, &Options::default()).unwrap().nested.unwrap().lr.p,
        test.lr.p,
        1e-5,
    );
}

#[test]
fn gamma_frailty_of_a_poisson_rate_gives_the_negative_binomial() {
    let table = build_table(&[("x", &draw_counts()[0])]);
    let mixed = fit_model(
        &compile_model(
            "param mu > 0, size > 0; random u ~ gamma(size, size / mu); x ~ poisson(u)",
            &[],
        ),
        &table,
    );
    let closed = fit_model(
        &compile_model("param mu > 0, size > 0; x ~ negative_binomial(mu = mu, size = size)", &[]),
        &table,
    );
    assert_eq!(get_method(&mixed), IntegrationMethod::Quadrature);
    assert!((mixed.loglik - closed.loglik).abs() < 1e-3);
    for (mixed, closed) in mixed.parameters.iter().zip(&closed.parameters) {
        assert!((mixed.estimate - closed.estimate).abs() < 0.01 * closed.se.unwrap());
        assert_near(mixed.se, closed.se.unwrap(), 0.01);
    }
}

#[test]
fn discrete_variables_are_summed_exactly() {
    let table = build_table(&[("x", &draw_counts()[0])]);
    let summed = "param rate > 0, zero in [0, 1]; random absent ~ bernoulli(zero); x ~ poisson((1 - absent) * rate + 1e-300)";
    let [summed, closed] = [summed, "zero_inflated_poisson"]
        .map(|model| fit_model(&compile_model(model, &[]), &table));
    assert_eq!(get_method(&summed), IntegrationMethod::Exact);
    assert_near(summed.loglik, closed.loglik, 1e-10);
    // A thinned Poisson count is Poisson.
    let thinned = fit_model(
        &compile_model("param rate > 0; random n ~ poisson(rate); x ~ binomial(n, 0.02)", &[]),
        &table,
    );
    assert_near(thinned.parameters[0].estimate, 50.0 * mean(&draw_counts()[0]), 1e-8);
}

#[test]
fn quadrature_matches_a_direct_integral_and_laplace_is_optional() {
    let [counts, levels] = draw_counts();
    let (table, model) = (
        build_table(&[("x", &counts), ("g", &levels)]),
        compile_model("poisson", &["regress rate ~ (1 | g)"]),
    );
    let fit = fit_model(&model, &table);
    let integrate_level = |counts: &[f64]| {
        let compute_term = |step: i32| {
            let z = 0.02 * f64::from(step);
            let predictor = fit.parameters[0].estimate + fit.parameters[1].estimate * z;
            let compute_log = |&count: &f64| {
                count * predictor
                    - predictor.exp()
                    - (1..=count as u32).map(|k| f64::from(k).ln()).sum::<f64>()
            };
            (counts.iter().map(compute_log).sum::<f64>() - 0.5 * z * z).exp()
        };
        ((-400..=400).map(compute_term).sum::<f64>() * 0.02 / std::f64::consts::TAU.sqrt()).ln()
    };
    assert!((fit.loglik - counts.chunks(3).map(integrate_level).sum::<f64>()).abs() < 1e-3);
    let laplace = model
        .fit(&table, &Options { integration: IntegrationChoice::Laplace, ..Options::default() })
        .unwrap();
    assert_eq!(get_method(&laplace), IntegrationMethod::Laplace);
    assert!((0.003..1.0).contains(&(laplace.loglik - fit.loglik).abs()));
}

#[test]
fn weights_equal_repeated_rows_with_and_without_a_grouping() {
    let [counts, levels] = draw_counts();
    let weights: Vec<f64> = (0..120).map(|row| f64::from(1 + row % 2)).collect();
    let repeat = |values: &[f64]| {
        Vec::from_iter(
            values.iter().zip(&weights).flat_map(|(&value, &weight)| vec![value; weight as usize]),
        )
    };
    for grouping in ["by g", ""] {
        let model = format!(
            "param m; param s >= 0; random u ~ normal(m, s) {grouping}; x ~ poisson(exp(u))"
        );
        let weighted = fit_model(
            &compile_model(&format!("{model}; weights w"), &[]),
            &build_table(&[("x", &counts), ("g", &levels), ("w", &weights)]),
        );
        let repeated = fit_model(
            &compile_model(&model, &[]),
            &build_table(&[("x", &repeat(&counts)), ("g", &repeat(&levels))]),
        );
        assert_near(weighted.loglik, repeated.loglik, 1e-7);
    }
}

#[test]
fn factor_slope_equals_its_indicator() {
    let layout = OneWay::new(2.0);
    let flags: Vec<f64> = (0..60).map(|row| f64::from(row / 12 % 2)).collect();
    let values: Vec<f64> = (0..60)
        .map(|row| layout.values[row] + 2.0 * flags[row] * layout.levels[row].cos())
        .collect();
    let labels: Vec<&str> =
        flags.iter().map(|&flag| if flag == 0.0 { "off" } else { "on" }).collect();
    let table = build_table(&[("x", &values), ("g", &layout.levels), ("flag", &flags)])
        .with_labels("state", &labels)
        .unwrap();
    let [factor, indicator] = ["state", "flag"].map(|slope| {
        fit_model(&compile_model("normal", &[&format!("regress mu ~ (1 + {slope} | g)")]), &table)
    });
    assert_near(
        get_estimate(&factor, "sd(mu.state[on] | g)").estimate,
        get_estimate(&indicator, "sd(mu.flag | g)").estimate,
        1e-6,
    );
}

#[test]
fn robust_errors_take_whole_levels() {
    let (layout, model) = (OneWay::new(2.0), compile_model("normal", &ONE_WAY));
    let fit = model
        .fit(&layout.to_table(), &Options { errors: Errors::Robust, ..Options::default() })
        .unwrap();
    let expected = (variance(&layout.level_means) / LEVEL_COUNT as f64).sqrt();
    assert_near(fit.parameters[0].se, expected, 1e-4);
    let fit = model
        .fit(
            &layout.to_table(),
            &Options { errors: Errors::Bootstrap, replicates: 99, ..Options::default() },
        )
        .unwrap();
    assert_near(fit.parameters[0].se, expected, 0.25);
}

#[test]
fn predictions_are_conditional_for_fitted_levels_and_marginal_for_new_ones_after_saving() {
    let layout = OneWay::new(2.0);
    let mut saved = Vec::new();
    compile_model("normal", &ONE_WAY)
        .fit_model(&layout.to_table(), &Options::default())
        .unwrap()
        .save(&mut saved)
        .unwrap();
    let fitted = FittedModel::decode(&saved).unwrap();
    let plan = PredictPlan { quantiles: vec![0.975], ..PredictPlan::default() };
    let predict = |plan: &PredictPlan, name: &str| {
        let columns = fitted.predict(&build_table(&[("g", &[99.0, 4.0])]), plan).unwrap().columns;
        as_numbers(&columns.iter().find(|column| column.0 == name).unwrap().1).to_vec()
    };
    let (centre, z) = (mean(&layout.values), 1.959963984540054);
    let total_sd = (variance(&layout.level_means) + 0.8 * layout.within).sqrt();
    assert_near(predict(&plan, "mean")[0], centre, 1e-7);
    assert_near(predict(&plan, "q0.975")[0], centre + z * total_sd, 1e-6);
    let conditional = centre + layout.compute_shrinkage() * (layout.level_means[4] - centre);
    assert_near(predict(&plan, "mu")[1], conditional, 1e-7);
    assert_near(
        predict(&plan, "mu_upper")[1] - conditional,
        z * (layout.within / 5.0).sqrt(),
        0.05,
    );
    assert_near(predict(&PredictPlan { marginal: true, ..plan }, "mu")[1], centre, 1e-7);
}

#[test]
fn simulation_draws_one_effect_for_each_level_and_a_study_recovers_it() {
    let levels = build_table(&[("g", &Vec::from_iter((0..2000).map(|row| f64::from(row % 1000))))]);
    let (model, at) =
        (compile_model("normal", &ONE_WAY), format!("mu.intercept = 0, sigma = 1, {SD} = 2"));
    let drawn = model.simulate(&[&at], None, Some(&levels), &Options::default()).unwrap();
    let (first, second) = as_numbers(&drawn.columns[0].1).split_at(1000);
    assert_near(mean(&first.iter().zip(second).map(|(a, b)| a * b).collect::<Vec<_>>()), 4.0, 0.15);
    let plan = StudyPlan { at: vec![at], sizes: vec![120], ..StudyPlan::default() };
    let study = model
        .study(
            &plan,
            Some(&OneWay::new(1.0).to_table()),
            &Options { replicates: 30, ..Options::default() },
        )
        .unwrap();
    // Two copies of the design have 24 levels.
    assert_near(study.sizes[0].parameters[0].asymptotic_sd, (4.2f64 / 24.0).sqrt(), 0.05);
    assert_eq!(study.sizes[0].failed, 0);
}

#[test]
fn plots_show_the_effects_and_the_marginal_response() {
    let (layout, times) =
        (OneWay::new(2.0), Vec::from_iter((0..60).map(|row| f64::from(row / 12))));
    let table = build_table(&[("x", &layout.values), ("g", &layout.levels), ("t", &times)]);
    let (_, diagnostics) = compile_model("normal", &["regress mu ~ t + (1 | g)"])
        .diagnose(&table, &Options::default())
        .unwrap();
    assert_eq!(diagnostics.effects[0].levels.len(), LEVEL_COUNT);
    assert!(diagnostics.response.is_some());
}

#[test]
fn invalid_structures_are_refused_by_name() {
    let layout = OneWay::new(1.0);
    let table = build_table(&[
        ("x", &layout.values),
        ("g", &layout.levels),
        ("one", &[1.0; 60]),
        ("id", &Vec::from_iter((0..60).map(f64::from))),
    ]);
    let declarations = "param m; param s > 0, tau >= 0";
    for (statements, kind, name) in [
        ("random u ~ normal(m, tau) by one; x ~ normal(u, s)", ErrorKind::Unidentified, "`one`"),
        ("random u ~ normal(m, tau) by id; x ~ normal(u, s)", ErrorKind::Unidentified, "`tau`"),
        ("random u ~ normal(m * id, tau) by g; x ~ normal(u, s)", ErrorKind::Model, "`id`"),
    ] {
        let error = compile_model(&format!("{declarations}; {statements}"), &[])
            .fit(&table, &Options::default())
            .unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(name), "{error}");
    }
    let options = Options { reml: true, ..Options::default() };
    assert!(
        compile_model("normal", &ONE_WAY).test(&table, &["mu.intercept = 0"], &options).is_err()
    );
    assert!(compile_model("gamma", &["regress rate ~ (1 | g)"]).fit(&table, &options).is_err());
}
