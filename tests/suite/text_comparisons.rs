//! Comparisons of columns with quoted text and dates, and blank censoring flags.

use std::fs;

use crate::support::cli::{CommandOutput, run_mlec_in};

/// Runs `arguments` beside `a.csv` and `new.csv`, whose rows are separated by spaces.
fn run_with_files(rows: &str, new_rows: &str, arguments: &str) -> CommandOutput {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a.csv"), rows.replace(' ', "\n")).unwrap();
    fs::write(directory.path().join("new.csv"), new_rows.replace(' ', "\n")).unwrap();
    run_mlec_in(directory.path(), &format!("mlec {arguments}"))
}

#[test]
fn filters_compare_by_the_type_of_the_column() {
    let rows = "x,day,ok,g 1,13/01/2020,TRUE,a 2,01/02/2020,false,a 4,02/03/2020,True, 8,,FALSE,b";
    let fit =
        |filter| run_with_files(rows, "", &format!("fit poisson a.csv --where '{filter}' --json"));
    for (filter, mean) in [
        ("day >= \"2020-02-01\"", 3.0),
        ("\"2020-02-01\" < day", 4.0),
        ("day == \"1 Feb 2020\"", 2.0),
        ("ok == \"true\"", 2.5),
        ("g != \"a\"", 8.0),
        ("g == \"\"", 4.0),
    ] {
        let estimate = fit(filter).parse_json()["parameters"][0]["estimate"].as_f64();
        assert!(estimate.is_some_and(|rate| (rate - mean).abs() < 1e-8), "{filter}: {estimate:?}");
    }
    for filter in ["x > \"2020-02-01\"", "day > \"soon\"", "g == \"A\""] {
        assert_eq!(fit(filter).status, 2, "{filter}");
    }
}

#[test]
fn blank_censoring_flag_is_not_dropped() {
    let fit = |rows, condition| {
        run_with_files(
            rows,
            "",
            &format!("fit exponential a.csv --with 'censored right if {condition}' --json"),
        )
    };
    for (rows, condition) in [("x,c 1,C 2, 5,", "c == \"C\""), ("x,c 1,1 2, 5,", "c != \"\"")] {
        let rate = fit(rows, condition).parse_json()["parameters"][0]["estimate"].as_f64();
        assert!((rate.unwrap() - 2.0 / 8.0).abs() < 1e-8, "{condition}");
    }
    assert!(fit("x,c 1,1 2, 5,", "c == 1").stdout.contains("the censoring flag is blank"));
    assert_eq!(fit("x,c 1,1 2,0 5,", "c == 1").parse_json()["rows_dropped"], 1);
    assert!(fit("x,c 1,1 2,0 5,0", "c == 2").stdout.contains("No row meets a censoring condition"));
}

#[test]
fn new_rows_must_have_fitted_labels() {
    let predict = |new_rows, more| {
        let arguments = format!(
            "predict poisson a.csv --with 'regress rate ~ I(g == \"b\")' --new new.csv {more}"
        );
        run_with_files("x,g 1,a 3,a 7,b 9,b", new_rows, &arguments)
    };
    assert!(predict("g a B", "").stderr.contains("line 3: `g` has the level `B`"));
    assert_eq!(predict("g a a", "").status, 0);
    assert_eq!(
        predict("g B", "--labels ignore-case").expect_success(),
        predict("g b", "").expect_success()
    );
}

#[test]
fn simulated_covariates_read_back() {
    let model = "--with 'regress rate ~ g + day'";
    let at = "--at rate.intercept=1 --at 'rate.g[NA]=0' --at rate.day=0";
    let arguments = format!("simulate poisson {model} {at} --covariates a.csv");
    let draws = run_with_files("g,day '+ve,1.1.2020 'NA,2.1.2020 '+ve,3.1.2020", "", &arguments)
        .expect_success();
    let covariates: Vec<_> = draws.lines().map(|line| line.split_once(',').unwrap().1).collect();
    assert_eq!(covariates, ["g,day", "'+ve,2020-01-01", "'NA,2020-01-02", "'+ve,2020-01-03"]);
}
