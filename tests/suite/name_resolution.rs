//! Resolution of names that both a model and a data file define.

use mlec::{Error, Fit, Options};

use crate::support::library::{assert_near, build_table, compile_model, fit_model, get_estimate};

const COVARIATE: [f64; 5] = [1.0, 2.0, 3.0, 4.0, 5.0];
const RESPONSE: [f64; 5] = [2.5, 3.5, 7.0, 7.5, 9.5];

/// Fits the normal to `y`, in a table that also has a covariate called `name`.
fn fit_with_covariate(name: &str, with: &[&str], filter: Option<&str>) -> Result<Fit, Error> {
    let options =
        Options { columns: vec!["y".into()], filter: filter.map(Into::into), ..Options::default() };
    compile_model("normal", with)
        .fit(&build_table(&[(name, &COVARIATE), ("y", &RESPONSE)]), &options)
}

#[test]
fn terms_and_filters_resolve_to_the_column() {
    for name in ["x", "sigma", "other"] {
        for term in [name, ".", &format!("I({name} + 1)")] {
            let line = fit_with_covariate(name, &[&format!("regress mu ~ {term}")], None).unwrap();
            assert_near(line.parameters[1].estimate, 1.8, 1e-10);
        }
        let filtered = fit_with_covariate(name, &[], Some(&format!("{name} > 3"))).unwrap();
        assert_near(get_estimate(&filtered, "mu").estimate, 8.5, 1e-12);
    }
}

#[test]
fn ambiguous_name_is_rejected() {
    for (name, with, expected) in [
        ("x", "weights x", "observed variable or the column"),
        ("e", "weights 1 / e^2", "constant or the column"),
        ("pi", "weights 1 / pi", "constant or the column"),
        ("inf", "censored right if inf == 1", "constant or the column"),
        ("z", "weights sigma", "must not depend on a parameter"),
        ("z", "regress mu ~ z + log(y)", "holds the observations"),
        ("z", "regress mu ~ x", "holds the observations"),
    ] {
        let message = fit_with_covariate(name, &[with], None).unwrap_err().to_string();
        assert!(message.contains(expected), "{with}: {message}");
    }
}

#[test]
fn constants_in_a_density_shadow_columns() {
    let data = build_table(&[("x", &RESPONSE), ("e", &COVARIATE), ("pi", &COVARIATE)]);
    let typed = compile_model("data x; param m; density = e^(-(x - m)^2 / 2) / sqrt(2 * pi)", &[]);
    assert_near(get_estimate(&fit_model(&typed, &data), "m").estimate, 6.0, 1e-12);
}

#[test]
fn censoring_bound_may_share_the_variable_name() {
    let between = |lower: &str| {
        let data = build_table(&[(lower, &COVARIATE), ("hi", &RESPONSE)]);
        fit_model(&compile_model("weibull", &[&format!("censored between {lower} and hi")]), &data)
            .loglik
    };
    assert_near(between("x"), between("lo"), 1e-12);
}

#[test]
fn given_may_be_bound_to_a_constant() {
    let result =
        fit_model(&compile_model("binomial", &["let n = 10"]), &build_table(&[("x", &COVARIATE)]));
    assert_near(get_estimate(&result, "p").estimate, 0.3, 1e-12);
}

#[test]
fn added_weights_may_share_a_parameter_name() {
    let result = fit_with_covariate("sigma", &["weights sigma"], None).unwrap();
    assert_near(get_estimate(&result, "mu").estimate, 108.0 / 15.0, 1e-12);
}
