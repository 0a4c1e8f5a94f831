//! Lowers model text, and compares the resulting formulas with closed forms.

use std::f64::consts::TAU;
use std::sync::Arc;

use super::*;
use crate::expr::{ColumnId, Expr, Leaf, ParameterId};
use crate::syntax::parse_file;

const EXPONENTIAL: &str = "param rate > 0\nx ~ exponential(rate)\n";

fn try_compile(text: &str, library: Library) -> Result<CheckedModel, ModelError> {
    CheckedModel::new("test", parse_file("test", text)?, library)
}

fn compile(text: &str) -> CheckedModel {
    try_compile(text, Library::default()).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// Evaluates `formula` by constant folding. `values` names parameters, predictors and inputs.
fn evaluate(model: &CheckedModel, formula: &Expr, values: &[(&str, f64)]) -> f64 {
    let folded = formula.substitute(|leaf| {
        let name = match leaf {
            Leaf::Param(ParameterId(i)) | Leaf::Predictor(ParameterId(i)) => {
                &model.parameters[i].name.text
            }
            Leaf::Column(ColumnId(i)) => &model.scope.inputs[i].name,
            _ => return None,
        };
        Some(values.iter().find(|(known, _)| known == name)?.1.into())
    });
    folded.as_constant().unwrap_or_else(|| panic!("{folded:?} is not constant"))
}

#[track_caller]
fn assert_log_likelihood(text: &str, values: &[(&str, f64)], expected: f64) {
    let model = compile(text);
    for formula in [&model.row.unstabilized, &model.row.stabilized] {
        let actual = evaluate(&model, formula, values);
        assert!((actual - expected).abs() < 1e-12, "{text}: {actual} is not {expected}");
    }
}

#[test]
fn every_form_of_a_density_has_the_same_log_likelihood() {
    let expected = -0.5 * 0.75f64.powi(2) - 2f64.ln() - 0.5 * TAU.ln();
    for definition in [
        "data x\ndensity = exp(-z^2 / 2) / (s * sqrt(2 * pi))\nlet z = (x - m) / s",
        "data x\nlogdensity = normal.logdensity(x | m, s)",
        "loglik = log(normal(x | sigma = s, m))",
        "x ~ normal(m, s)",
    ] {
        let text = format!("param m\nparam s > 0\n{definition}");
        assert_log_likelihood(&text, &[("x", 2.5), ("m", 1.0), ("s", 2.0)], expected);
    }
}

#[test]
fn censoring_and_truncation_use_the_tail_probabilities() {
    let survival = |x: f64| (-0.5 * x).exp();
    let values = [("x", 3.0), ("rate", 0.5), ("c", 1.0), ("a", 1.0), ("b", 4.0)];
    for (statements, probability) in [
        ("censored right if c", survival(3.0)),
        ("censored left if c", 1.0 - survival(3.0)),
        ("censored between a and b", survival(1.0) - survival(4.0)),
        ("truncated to > 2", 0.5 * survival(3.0) / survival(2.0)),
        ("censored left if c\ntruncated to > 2", 1.0 - survival(3.0) / survival(2.0)),
    ] {
        assert_log_likelihood(&format!("{EXPONENTIAL}{statements}"), &values, probability.ln());
    }
}

#[test]
fn censoring_of_counts_distinguishes_strict_inequality() {
    let values = [("x", 2.0), ("p", 0.25), ("c", 1.0)];
    for (side, failures) in [("above", 3.0), ("at least", 2.0)] {
        let text = format!("param p in (0, 1)\nx ~ geometric(p)\ncensored {side} if c");
        assert_log_likelihood(&text, &values, failures * 0.75f64.ln());
    }
}

#[test]
fn link_follows_from_the_domain() {
    let e = 1f64.exp();
    for (domain, link, expected) in [
        ("", Link::Identity, 1.0),
        ("> 2", Link::Log, 2.0 + e),
        ("< 2", Link::Log, 2.0 - e),
        ("in (1, 3)", Link::Logit, 1.0 + 2.0 * e / (1.0 + e)),
    ] {
        let model = compile(&format!("param m {domain}\ny ~ normal(m, 1)\nregress m ~ x"));
        let regression = &model.regressions[0];
        assert_eq!(regression.link, link);
        assert!((evaluate(&model, &regression.value, &[("m", 1.0)]) - expected).abs() < 1e-14);
    }
}

#[test]
fn support_becomes_checks_and_constraints() {
    for definition in [
        "data x in [0, t]\ndensity = 1 / t",
        "data x\ndensity = I(0 <= x <= t) / t",
        "data x\ndensity = if x < 0 or x > t then 0 else 1 / t",
    ] {
        let model = compile(&format!("param t > 0\n{definition}"));
        let ([check], [constraint]) = (&model.row.checks[..], &model.row.constraints[..]) else {
            panic!("{definition}");
        };
        assert_eq!(evaluate(&model, &check.predicate, &[("x", -1.0)]), 0.0);
        assert_eq!(constraint.kind, ConstraintKind::Support);
        assert_eq!(evaluate(&model, &constraint.slack, &[("x", 1.0), ("t", 3.0)]), 2.0);
    }
}

#[test]
fn kinks_and_periods_are_detected() {
    let laplace = compile("param m\nparam s > 0\nx ~ laplace(m, s)");
    let [kink] = &laplace.row.kinks[..] else { panic!("expected one kink") };
    assert_eq!(evaluate(&laplace, kink, &[("x", 3.0), ("m", 1.0)]).abs(), 2.0);
    let axial = compile("param m\nloglik = cos(2 * (x - m))");
    assert_eq!(axial.row.find_period(0), Some(TAU / 2.0));
    assert_eq!(laplace.row.find_period(0), None);
}

#[test]
fn called_model_supplies_start_values_and_domains() {
    let loader = |name: &str| {
        let text = "data x > 0\nparam r > 0 start 1 / mean(x)\ndensity = r * exp(-r * x)";
        Ok((name == "wait").then(|| ("wait.model".to_owned(), text.to_owned())))
    };
    let model =
        try_compile("param a\ny ~ wait(a)", Library::with_loader(Arc::new(loader))).unwrap();
    assert_eq!(model.parameters[0].start.as_ref().unwrap().aggregates[0].kind, AggregateKind::Mean);
    assert_eq!(evaluate(&model, &model.row.constraints[0].slack, &[("a", -2.0)]), -2.0);
}

#[test]
fn recursive_model_call_is_an_error() {
    let text = "data x\nparam a\ndensity = inner(x | a)";
    let loader = move |_: &str| Ok(Some(("inner.model".to_owned(), text.to_owned())));
    let error = try_compile(text, Library::with_loader(Arc::new(loader))).err().unwrap();
    assert!(error.to_string().contains("inner calls inner"), "{error}");
}

/// Checks each case: the model text, part of the message, and the text of the error's span.
#[track_caller]
fn assert_errors(cases: &[(&str, &str, &str)]) {
    for (text, message, location) in cases {
        let error = try_compile(text, Library::default()).err().expect(text);
        assert!(error.to_string().contains(message), "{text}: {error}");
        assert_eq!(error.span.as_ref().map_or("", |span| span.as_str()), *location, "{text}");
    }
}

#[test]
fn errors_have_a_cause_and_a_location() {
    assert_errors(&[
        ("param a\nparam a", "declared twice", "a"),
        ("param a", "no `density`", ""),
        ("param a\ndensity = a", "observed variable", "density = a"),
        ("param a, b\nloglik = a * x", "does not appear", "b"),
        ("param sigma\nloglik = sigam * x", "not declared", "sigam"),
        ("param a\nlet u = v\nlet v = u\nloglik = a * u", "u uses v uses u", "u"),
        ("param a > b, b > a\nloglik = a * b * x", "infeasible", "a"),
        ("param a in (2, 1)\nloglik = a * x", "empty", "a"),
        ("param a\nloglik = sqtr(a)", "no function", "sqtr"),
        ("param a\nloglik = exp(a, x)", "takes 1 argument", "exp(a, x)"),
        ("param a\nx ~ normal(a, sd = 1)", "no argument `sd`", "sd"),
        ("param a\nx ~ normal(a)", "2 arguments (mu, sigma)", "normal"),
        ("param a\nloglik = a * E(x)", "belongs in a `report`", "E(x)"),
        ("param a > 0\nx ~ poisson(a)\ncensored right if c", "for counts", "censored right if c"),
        ("param a\nx ~ normal(a, 1)\nweights a", "must not depend on", "a"),
        ("param a\nx ~ normal(a, 1)\nregress b ~ z", "not a parameter", "b"),
    ]);
}

#[test]
fn unnamed_regression_applies_to_the_main_parameter() {
    for (text, expected) in [
        ("param a, b main\nloglik = a * b * y\nregress ~ x", "b"),
        ("param k > 0, s > 0\ny ~ weibull(k, s)\nregress ~ log(x)", "s"),
        ("param k > 0 main, s > 0\ny ~ weibull(k, s)\nregress ~ x + z", "k"),
        ("param a\nloglik = a * y\nregress ~ factor(x)", "a"),
    ] {
        let model = compile(text);
        assert_eq!(model.parameters[model.regressions[0].parameter].name.text, expected, "{text}");
    }
    assert!(compile("param a\nregress ~ normal(a, 1)").regressions.is_empty());
    assert_errors(&[
        ("param a, b\nloglik = a * b * y\nregress ~ x", "no main parameter", "regress ~ x"),
        ("param a main, b main\nloglik = a * b * y", "`main` is given twice", "b"),
        ("param a\ndata y main\nloglik = a * y", "cannot be used here", "main"),
    ]);
}
