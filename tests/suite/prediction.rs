//! Predictions against closed forms.

use mlec::{Columns, Options, PredictPlan, Values, Warning};

use crate::support::library::{
    as_numbers, assert_near, build_table, compile_model, fit_model, get_estimate,
};

#[test]
fn linear_predictions_match_closed_form() {
    let (t, y) = ([1.0, 2.0, 3.0, 4.0, 5.0], [2.0, 2.5, 4.5, 4.0, 7.0]);
    let (line, data) =
        (compile_model("normal", &["regress mu ~ t"]), build_table(&[("x", &y), ("t", &t)]));
    let sigma = get_estimate(&fit_model(&line, &data), "sigma").estimate;
    let first = |new, name: &str| {
        let predicted = line.predict(&data, new, &[0.975], &Options::default()).unwrap();
        as_numbers(&predicted.columns.iter().find(|column| column.0 == name).unwrap().1)[0]
    };
    let (new, z) = (build_table(&[("t", &[3.0])]), 1.959963984540054);
    assert_near(first(Some(&new), "mean"), 4.0, 1e-9);
    assert_near(first(Some(&new), "mean_upper"), 4.0 + z * sigma / 5f64.sqrt(), 1e-7);
    assert_near(first(Some(&new), "q0.975"), 4.0 + z * sigma, 1e-9);
    assert_near(first(None, "residual"), (2.0 - 1.7) / sigma, 1e-9);
}

#[test]
fn prediction_requires_no_truncation_column() {
    let data = build_table(&[("x", &[3.0, 5.0, 4.0, 9.0]), ("entry", &[1.0, 2.0, 0.0, 6.0])]);
    let new = build_table(&[("other", &[0.0])]);
    let truncated = compile_model("exponential", &["truncated to > entry"]);
    let predicted = truncated.predict(&data, Some(&new), &[], &Options::default()).unwrap();
    let (_, means) = predicted.columns.iter().find(|column| column.0 == "mean").unwrap();
    assert_near(as_numbers(means)[0], 3.0, 1e-9);
}

#[test]
fn fitted_model_has_typed_warnings_and_their_notes() {
    let model =
        compile_model("data x > 0; param rate > 0; density = 3 * rate * exp(-rate * x)", &[]);
    let fitted = model.fit_model(&build_table(&[("x", &[1.0, 3.0])]), &Options::default()).unwrap();
    let [Warning::SmallSample, Warning::NormalizedByConstant { integral }] =
        fitted.fit().warnings[..]
    else {
        panic!("{:?}", fitted.fit().warnings)
    };
    assert_near(integral, 3.0, 1e-8);
    assert!(fitted.fit().notes[1].contains("integrates to 3,"), "{:?}", fitted.fit().notes);
}

fn get_column<'a>(columns: &'a Columns, name: &str) -> &'a Values {
    &columns
        .columns
        .iter()
        .find(|column| column.0 == name)
        .unwrap_or_else(|| panic!("no column {name}"))
        .1
}

#[test]
fn shown_expression_has_the_delta_method_error_and_may_read_unfitted_columns() {
    let data =
        build_table(&[("x", &[1.0, f64::NAN, 2.0, 5.0]), ("horizon", &[1.0, 1.0, 4.0, f64::NAN])]);
    let plan = PredictPlan { show: vec!["s = P(x > horizon)".into()], ..PredictPlan::default() };
    let columns = compile_model("exponential", &[])
        .predict_fitted_rows(&data, &plan, &Options::default())
        .unwrap();
    assert_eq!(as_numbers(get_column(&columns, "row")), [1.0, 3.0]);
    assert_eq!(columns.warnings, [Warning::SmallSample, Warning::RowsDropped { count: 2 }]);
    let (rate, get) = (3.0 / 8.0, |name| as_numbers(get_column(&columns, name))[1]);
    assert_near(get("s"), f64::exp(-4.0 * rate), 1e-9);
    assert_near(get("s.se"), 4.0 * get("s") * rate / 3f64.sqrt(), 1e-6);
    // It is monotone in the rate, whose interval is symmetric in its logarithm.
    assert_near(
        get("s.lower"),
        f64::exp(-4.0 * rate * f64::exp(1.959963984540054 / 3f64.sqrt())),
        1e-6,
    );
}

#[test]
fn loglik_model_predicts_without_its_outcome_and_keeps_identifiers() {
    let model = compile_model(
        "param mu; param s > 0; loglik = -log(s) - ((y - mu) / s)^2 / 2; regress mu ~ t",
        &[],
    );
    let fitted = model
        .fit_model(
            &build_table(&[("y", &[1.0, 3.0, 2.0, 6.0]), ("t", &[0.0, 0.0, 1.0, 1.0])]),
            &Options::default(),
        )
        .unwrap();
    let new = build_table(&[("t", &[2.0])]).with_labels("id", ["007"]).unwrap();
    let plan = PredictPlan { keep: vec!["id".into(), "t".into()], ..PredictPlan::default() };
    let columns = fitted.predict(&new, &plan).unwrap();
    let names: Vec<&str> = columns.columns.iter().map(|column| column.0.as_str()).collect();
    assert_eq!(names, ["row", "id", "t", "mu", "mu_lower", "mu_upper"]);
    assert!(
        matches!(get_column(&columns, "id"), Values::Labels(labels) if labels.levels == ["007"])
    );
    assert_eq!(as_numbers(get_column(&columns, "t")), [2.0]);
    assert_near(as_numbers(get_column(&columns, "mu"))[0], 6.0, 1e-9);
}
