//! Splines, polynomials, summaries and redundant dummy columns in regression terms.

use mlec::{FittedModel, Options, Position, PredictPlan, Table, Warning};

use crate::support::library::{
    as_numbers, assert_near, build_table, compile_model, fit_model, get_estimate,
};

fn build_curve() -> Table<'static> {
    let (t, x): (Vec<f64>, Vec<f64>) =
        (1..=30).map(f64::from).map(|i| (i * i / 10.0, i.sqrt() + i.sin())).unzip();
    build_table(&[("x", &x), ("t", &t)])
}

#[test]
fn orthogonal_polynomial_spans_the_raw_one() {
    let fit = |terms: &str| {
        fit_model(&compile_model("normal", &[&format!("regress ~ {terms}")]), &build_curve())
    };
    let (orthogonal, raw) = (fit("poly(t, 2)"), fit("t + I(t^2)"));
    assert_near(orthogonal.loglik, raw.loglik, 1e-10);
    assert_near(
        get_estimate(&orthogonal, "mu.poly(t, 2)[2]").se,
        get_estimate(&raw, "sigma").estimate,
        1e-7,
    );
}

#[test]
fn saved_fit_keeps_the_constants_of_its_terms() {
    for terms in ["ns(t, 3)", "poly(log(t), 3)", "I((t - mean(t))^2 / sd(t - median(t)))"] {
        let model = compile_model(
            "normal",
            &[&format!("regress ~ {terms}"), "report first = at(mu, t = 0.1)"],
        );
        let (fitted, mut bytes) =
            (model.fit_model(&build_curve(), &Options::default()).unwrap(), Vec::new());
        fitted.save(&mut bytes).unwrap();
        let predict = |table: &Table| {
            let columns = FittedModel::decode(&bytes)
                .unwrap()
                .predict(table, &PredictPlan::default())
                .unwrap()
                .columns;
            as_numbers(&columns[1].1)[0]
        };
        let expected = get_estimate(&fit_model(&model, &build_curve()), "first").estimate;
        assert_near(predict(&build_table(&[("t", &[0.1])])), expected, 1e-9);
        assert_near(predict(&build_curve()), expected, 1e-9);
    }
}

#[test]
fn summaries_are_those_of_the_fitted_rows() {
    let data = build_table(&[("x", &[1.0, 5.0, 6.0, f64::NAN]), ("t", &[1.0, 2.0, 3.0, 50.0])]);
    let fit = fit_model(&compile_model("normal", &["regress ~ I((t - mean(t)) / sd(t))"]), &data);
    assert_near(fit.parameters[0].estimate, 4.0, 1e-9);
    assert_near(fit.parameters[1].estimate, 2.5, 1e-9);
}

#[test]
fn basis_is_tested_as_one_term() {
    let tests = compile_model("normal", &["regress ~ ns(t, 3)"])
        .test_terms(&build_curve(), &Options::default())
        .unwrap();
    assert_eq!(
        tests.terms.iter().map(|term| (term.name.as_str(), term.df)).collect::<Vec<_>>(),
        [("mu.ns(t, 3)", 3)]
    );
}

#[test]
fn redundant_dummies_are_dropped_however_they_are_stored() {
    for row_count in [44, 4400] {
        // Eleven of the twelve cells have rows.
        let cells = || (0..row_count).map(|row| row % 11);
        let (a, b): (Vec<f64>, Vec<f64>) =
            cells().map(|cell| (f64::from(cell % 3), f64::from(cell / 3))).unzip();
        let (cell, x): (Vec<f64>, Vec<f64>) =
            cells().zip(1..).map(|(cell, row)| (f64::from(cell), f64::from(row).sin())).unzip();
        let data = build_table(&[("x", &x), ("a", &a), ("b", &b), ("cell", &cell)]);
        let fit = |terms: &str, fix: &[&str]| {
            let options = Options {
                fix: fix.iter().map(|text| text.to_string()).collect(),
                ..Options::default()
            };
            compile_model("normal", &[&format!("regress ~ {terms}")]).fit(&data, &options).unwrap()
        };
        let expected = fit("factor(cell)", &[]);
        for terms in ["factor(a) * factor(b)", "factor(a):factor(b)", "factor(cell) + factor(a)"] {
            let actual = fit(terms, &[]);
            assert_near(actual.aic, expected.aic, 1e-9);
            assert!(
                actual
                    .warnings
                    .iter()
                    .any(|warning| matches!(warning, Warning::RedundantDummies { .. }))
            );
        }
        let chosen = fit("factor(a):factor(b)", &["mu.a[0]:b[0] = 0"]);
        assert_near(chosen.aic, expected.aic, 1e-9);
        assert_eq!(get_estimate(&chosen, "mu.a[1]:b[3]").position, Position::Interior);
    }
}

#[test]
fn collinear_numbers_are_an_error_that_counts_the_dropped_rows() {
    let data =
        build_table(&[("x", &[1.0, 5.0, 6.0, 2.0, f64::NAN]), ("t", &[1.0, 2.0, 3.0, 5.0, 7.0])]);
    let error = compile_model("normal", &["regress ~ t + I(2 * t)"])
        .fit(&data, &Options::default())
        .unwrap_err()
        .to_string();
    assert!(error.contains("collinear") && error.contains("missing value: 1"), "{error}");
}
