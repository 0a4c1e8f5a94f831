//! Vector parameters and categorical outcomes.

use mlec::{FittedModel, Model, Options, PredictPlan, Table, Values};

use crate::support::library::{
    as_numbers, assert_fits_agree, assert_near, build_table, compile_model, draw_sample, fit_model,
    get_estimate,
};

const COUNTS: [(&str, usize); 3] = [("low", 12), ("medium", 20), ("high", 8)];

fn build_ratings() -> Table<'static> {
    let labels = COUNTS.iter().flat_map(|&(label, count)| std::iter::repeat_n(label, count));
    let groups: Vec<f64> = (0..40).map(|row| f64::from(row % 3 == 0 || row > 36)).collect();
    Table::new().with_labels("rating", labels).unwrap().with_numbers("g", groups).unwrap()
}

fn select_rating() -> Options {
    Options { columns: vec!["rating".into()], ..Options::default() }
}

fn describe_failure(text: &str, data: &Table) -> String {
    let fit = Model::parse(&text.replace(';', "\n"))
        .and_then(|model| model.fit(data, &Options::default()));
    fit.expect_err(text).to_string()
}

#[test]
fn vector_mixture_matches_its_scalar_form() {
    let x =
        draw_sample("normal_mixture", "w = 0.3, mu1 = 0, sigma1 = 1, mu2 = 6, sigma2 = 2", 200, 1);
    let data = build_table(&[("x", &x)]);
    let vector = "data x; param mu[2] increasing; param w[2] simplex; param s[2] > 0; \
        density = sum(w[k] * normal(x | mu[k], s[k]) for k in 1..2)";
    let [vector, scalar] =
        [vector, "normal_mixture"].map(|text| fit_model(&compile_model(text, &[]), &data));
    assert_near(vector.aic, scalar.aic, 1e-10);
    let (last, weight) = (get_estimate(&vector, "w[2]"), get_estimate(&scalar, "w"));
    assert_near(last.estimate, 1.0 - weight.estimate, 1e-6);
    assert_near(last.upper, 1.0 - weight.lower.unwrap(), 1e-5);
    assert_near(vector.covariance[5][2], -weight.se.unwrap().powi(2), 1e-4);
}

#[test]
fn simplex_of_levels_has_the_multinomial_estimates() {
    let model = compile_model("categorical", &[]);
    let fit = model.fit(&build_ratings(), &select_rating()).unwrap();
    assert_eq!((fit.parameters.len(), fit.count_free_parameters()), (3, 2));
    for (label, count) in COUNTS {
        let (estimate, share) = (get_estimate(&fit, &format!("p[{label}]")), count as f64 / 40.0);
        assert_near(estimate.estimate, share, 1e-7);
        assert_near(estimate.se, (share * (1.0 - share) / 40.0).sqrt(), 1e-6);
    }
    let options = Options { filter: Some("rating != \"high\"".into()), ..select_rating() };
    assert_near(
        get_estimate(&model.fit(&build_ratings(), &options).unwrap(), "p[low]").estimate,
        12.0 / 32.0,
        1e-7,
    );
}

#[test]
fn ordered_models_follow_the_declared_order() {
    let levels = "levels rating = \"low\", \"medium\", \"high\"";
    let fit =
        compile_model("ordered_logit", &[levels]).fit(&build_ratings(), &select_rating()).unwrap();
    assert_near(get_estimate(&fit, "cut[1]").estimate, (12.0f64 / 28.0).ln(), 1e-7);
    assert_near(get_estimate(&fit, "cut[2]").estimate, 4f64.ln(), 1e-7);
    let probit =
        compile_model("ordered_probit", &[levels]).fit(&build_ratings(), &select_rating()).unwrap();
    assert_near(probit.loglik, fit.loglik, 1e-10);
    let error =
        compile_model("ordered_logit", &[]).fit(&build_ratings(), &select_rating()).unwrap_err();
    assert!(error.help().unwrap().contains("levels rating = "));
    let incomplete = compile_model("ordered_logit", &["levels rating = \"low\", \"high\""]);
    assert!(
        incomplete
            .fit(&build_ratings(), &select_rating())
            .unwrap_err()
            .to_string()
            .contains("`medium`")
    );
}

#[test]
fn two_levels_give_the_logistic_regression() {
    let (z, x): (Vec<f64>, Vec<f64>) =
        (0..60).map(|i| (2000.0 + f64::from(i), f64::from(i * 7 % 11 < i / 6))).unzip();
    let data = build_table(&[("x", &x), ("z", &z)]);
    let [logistic, ordered, multinomial] = ["bernoulli", "ordered_logit", "multinomial_logit"]
        .map(|name| fit_model(&compile_model(name, &["regress ~ z"]), &data));
    assert_fits_agree(&multinomial, &logistic);
    assert_eq!(multinomial.parameters[1].name, "eta[1].z");
    assert_near(get_estimate(&ordered, "cut[1]").estimate, -logistic.parameters[0].estimate, 1e-6);
    assert_near(get_estimate(&ordered, "eta.z").se, logistic.parameters[1].se.unwrap(), 1e-5);
}

#[test]
fn saved_multinomial_predicts_probabilities_and_draws_labels() {
    let model = compile_model("multinomial_logit", &["regress ~ g"]);
    let mut bytes = Vec::new();
    model.fit_model(&build_ratings(), &select_rating()).unwrap().save(&mut bytes).unwrap();
    let (fitted, new_rows) = (FittedModel::decode(&bytes).unwrap(), build_table(&[("g", &[0.0])]));
    let predicted = fitted.predict(&new_rows, &PredictPlan::default()).unwrap().columns;
    let (_, low) = predicted.iter().find(|(name, _)| name == "P[low]").unwrap();
    assert_near(as_numbers(low)[0], 8.0 / 24.0, 1e-7);
    let drawn = fitted.simulate(Some(50), Some(&new_rows), 1).unwrap().columns;
    assert!(
        matches!(&drawn[0].1, Values::Labels(labels) if labels.levels == ["high", "low", "medium"])
    );
}

#[test]
fn column_or_its_level_indexes_a_vector() {
    let data = build_table(&[("y", &[1.0, 3.0, 10.0, 14.0]), ("g", &[2.0, 2.0, 5.0, 5.0])]);
    let fit = fit_model(
        &compile_model("param m[levels(g)]; y ~ normal(m[g], 1); report d = m[5] - m[2]", &[]),
        &data,
    );
    assert_near(get_estimate(&fit, "d").estimate, 10.0, 1e-9);
    let guarded = "param m[2]; let own = m[g]; y ~ normal(if g < 3 then own else m[1], 1)";
    assert_near(
        get_estimate(&fit_model(&compile_model(guarded, &[]), &data), "m[1]").estimate,
        12.0,
        1e-9,
    );
    for (text, message) in [
        ("param m[2]; y ~ normal(m[g], 1)", "row 3, column `g`: the value 5"),
        ("param m[2]; y ~ normal(sum(m[k] for k in 1..3), 1)", "no element `m[3]`"),
        ("param m[2]; y ~ normal(m + 1, 1)", "needs an index"),
        ("param m[1.5]; y ~ normal(m[1], 1)", "length of a vector"),
        ("param p; g ~ categorical(p, 0.7 - p, 0.5)", "do not sum to 1"),
    ] {
        let actual = describe_failure(text, &data);
        assert!(actual.contains(message), "{text}: {actual}");
    }
}

#[test]
fn categorical_takes_any_number_of_probabilities() {
    let data = build_table(&[("y", &[1.0, 4.0, 4.0, 2.0, 3.0, 4.0])]);
    for text in [
        "param w[4] simplex; y ~ categorical(w)",
        "param a in (0, 1); y ~ categorical(a / 3, a / 3, a / 3, 1 - a)",
    ] {
        assert_near(
            fit_model(&compile_model(text, &[]), &data).loglik,
            3.0 * (1.0f64 / 12.0).ln(),
            1e-10,
        );
    }
}
