//! A row is dropped only for a missing value that its likelihood reads.

use mlec::Table;

use crate::support::library::{
    assert_fits_agree, assert_near, build_table, compile_model, fit_model, get_estimate,
};

const NA: f64 = f64::NAN;

/// `y` and `u` are `unread` where `seen` is 0. The last row lacks a value that it reads.
fn build_selection_table(unread: f64) -> Table<'static> {
    build_table(&[
        ("seen", &[1.0, 0.0, 1.0, 1.0, 0.0, 1.0, 0.0, 1.0]),
        ("y", &[1.0, unread, 2.5, 4.0, unread, 3.0, unread, NA]),
        ("u", &[0.0, unread, 1.0, 3.0, 2.0, 4.0, unread, 1.0]),
    ])
}

#[test]
fn value_in_a_branch_not_taken_is_not_read() {
    let density = "lognormal.logdensity(y | mu, s)";
    for loglik in [
        format!("if seen == 1 then log(p) + {density} else log(1 - p)"),
        format!("seen * (log(p) + {density}) + (1 - seen) * log(1 - p)"),
        format!("if seen == 0 or y < 0 then log(1 - p) else log(p) + {density}"),
    ] {
        let text = format!("param mu; param s > 0, p in (0, 1); regress mu ~ u; loglik = {loglik}");
        let model = compile_model(&text, &[]);
        let fit = fit_model(&model, &build_selection_table(NA));
        assert_eq!((fit.sample.rows, fit.sample.rows_dropped), (7, 1), "{loglik}");
        assert_near(get_estimate(&fit, "p").estimate, 4.0 / 7.0, 1e-8);
        assert_fits_agree(&fit, &fit_model(&model, &build_selection_table(7.0)));
    }
}

#[test]
fn missing_is_a_condition() {
    let table = build_table(&[("y", &[1.0, 2.0, 4.0, 7.0, NA]), ("u", &[1.0, NA, 2.0, NA, 1.0])]);
    let model = compile_model("param a, b; y ~ normal(if missing(u) then a else b * u, 1)", &[]);
    let fit = fit_model(&model, &table);
    assert_eq!((fit.sample.rows, fit.sample.rows_dropped), (4, 1));
    assert_near(get_estimate(&fit, "a").estimate, 4.5, 1e-10);
    assert_near(get_estimate(&fit, "b").estimate, 9.0 / 5.0, 1e-10);
}

#[test]
fn branch_that_a_parameter_selects_is_read() {
    let table = build_table(&[("y", &[1.0, 2.0, 4.0]), ("u", &[1.0, NA, 2.0])]);
    let model = compile_model("param a; y ~ normal(if a > -100 then a else u, 1)", &[]);
    assert_eq!(fit_model(&model, &table).sample.rows_dropped, 1);
}
