//! JSON and CSV: the keys that scripts rely on, and values against closed forms.

use std::fs;

use serde_json::{Value, json};

use crate::support::cli::{CASES, run_mlec, run_mlec_in};

#[track_caller]
fn assert_near(actual: &Value, expected: f64) {
    let actual = actual.as_f64().expect("a number");
    assert!(
        (actual - expected).abs() <= 1e-8 * expected.abs().max(1.0),
        "{actual}, not {expected}"
    );
}

/// `fields` are paths such as `lr/p`, separated by spaces.
#[track_caller]
fn assert_has_fields(line: &str, fields: &str) {
    let json = run_mlec(&format!("{line} --json")).parse_json();
    for field in fields.split_whitespace() {
        assert!(json.pointer(&format!("/{field}")).is_some(), "no {field} in {json}");
    }
}

/// Returns the rows of a table, header first. The reader rejects rows of unequal length.
fn parse_csv(text: &str) -> Vec<Vec<String>> {
    let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    reader.into_records().map(|row| row.unwrap().iter().map(String::from).collect()).collect()
}

#[test]
fn fit_output_has_full_precision() {
    // The values are 1 to 8.
    let fit = run_mlec("mlec fit normal data/rows.txt --column all --json").parse_json();
    let variance: f64 = 63.0 / 12.0;
    assert_eq!((&fit["model"], &fit["n"]), (&json!("normal"), &json!(8)));
    assert_near(&fit["parameters"][0]["estimate"], 4.5);
    assert_near(&fit["parameters"][1]["estimate"], variance.sqrt());
    assert_near(&fit["covariance"][0][0], variance / 8.0);
    assert_near(&fit["loglik"], -4.0 * ((std::f64::consts::TAU * variance).ln() + 1.0));
    let rows =
        parse_csv(&run_mlec("mlec fit normal data/rows.txt --column all --csv").expect_success());
    assert_eq!(rows[2][..2], ["sigma", "parameter"]);
    assert_eq!(rows[2][2], fit["parameters"][1]["estimate"].to_string());
}

#[test]
fn each_command_has_its_documented_fields() {
    assert_has_fields(
        "mlec fit normal data/sample.txt --timing",
        "model n rows_dropped loglik aic bic iterations notes reports covariance/1/1 \
         parameters/0/name parameters/0/estimate parameters/0/se parameters/0/lower \
         parameters/0/upper parameters/0/position seconds/read seconds/fit",
    );
    assert_has_fields(
        "mlec fit normal data/trial.csv --column score --by site",
        "groups/0/group groups/0/loglik groups/2/group groups/2/error/kind",
    );
    assert_has_fields(
        "mlec test normal data/sample.txt mu=5",
        "df reference lr/statistic lr/p wald/p wald_null/p score/p fit/loglik null_fit/loglik",
    );
    assert_has_fields(
        "mlec eval normal data/sample.txt --at mu=0 --at sigma=1",
        "likelihood loglik score/1 hessian/1/1 expected_information/1/1",
    );
    assert_has_fields(
        "mlec compare data/sample.txt normal gamma",
        "failed models/0/name models/0/kind models/0/loglik models/0/aic models/0/bic \
         models/0/ks models/0/cvm models/0/ad",
    );
    assert_has_fields(
        "mlec study exponential --at rate=1 -n 10 --replicates 20",
        "sizes/0/n sizes/0/failed sizes/0/rejection/lr sizes/0/rejection/wald \
         sizes/0/rejection/wald_null sizes/0/rejection/score sizes/0/parameters/0/mean \
         sizes/0/parameters/0/bias sizes/0/parameters/0/sd sizes/0/parameters/0/asymptotic_sd \
         sizes/0/parameters/0/coverage sizes/0/parameters/0/beyond_epsilon \
         sizes/0/parameters/0/ks_to_normal",
    );
    assert_has_fields("mlec check normal", "model needs/0 mass");
    assert_has_fields("mlec derive normal", "loglik score/1");
    assert_has_fields("mlec models", "models/0/name models/0/description");
    assert_has_fields(
        "mlec simulate normal --at mu=0,sigma=1 -n 2",
        "columns/0/name columns/0/values/1",
    );
}

#[test]
fn undefined_is_null_and_infinity_is_a_string() {
    let fit = run_mlec("mlec fit negative_binomial data/even_counts.txt --json").parse_json();
    let size = &fit["parameters"][1];
    assert_eq!((&size["estimate"], &size["se"]), (&json!("inf"), &Value::Null));
    let test = run_mlec("mlec test uniform data/sample.txt theta=1 --json").parse_json();
    assert_eq!(test["null_fit"]["loglik"], "-inf");
    assert_eq!(test.get("wald"), Some(&Value::Null));
}

#[test]
fn json_error_has_location_and_help() {
    let failed = run_mlec("mlec fit models/misspelt.model data/sample.txt --json");
    let error = &failed.parse_json()["error"];
    assert_eq!((failed.status, &error["kind"], failed.stderr.as_str()), (2, &json!("model"), ""));
    for part in ["models/misspelt.model", "line 3", "sqtr", "did you mean `sqrt`"] {
        assert!(error["message"].as_str().unwrap().contains(part), "{error}");
    }
    for line in ["mlec fit --json", "mlec fot --json", "mlec fit normal x --json --csv"] {
        let failed = run_mlec(line);
        assert_eq!((failed.status, &failed.parse_json()["error"]["kind"]), (2, &json!("usage")));
    }
}

#[test]
fn groups_fail_the_run_only_if_all_fail() {
    let line = "mlec fit normal data/trial.csv --column score --by site --json";
    assert_eq!(run_mlec(line).status, 0);
    let failed = run_mlec(&format!("{line} --where 'site == \"west\"'"));
    assert_eq!((failed.status, &failed.parse_json()["error"]["kind"]), (1, &json!("no_maximum")));
}

#[test]
fn each_csv_is_one_table() {
    let rows = [
        ("mlec fit normal data/trial.csv --column score --by site", 2 + 2 + 1),
        ("mlec test normal data/sample.txt mu=5", 4),
        ("mlec eval normal data/sample.txt --at mu=0,sigma=1", 2 + 2 + 4 + 4),
        ("mlec compare data/waits.txt exponential weibull --nested --timing", 2),
        ("mlec study exponential --at rate=1 -n 10,20 --replicates 20", 2 * (10 + 4 + 1)),
    ];
    for (line, rows) in rows {
        assert_eq!(
            parse_csv(&run_mlec(&format!("{line} --csv")).expect_success()).len(),
            1 + rows,
            "{line}"
        );
    }
}

#[test]
fn predictions_match_the_closed_form() {
    let line = "mlec predict exponential data/rows.txt --column all --quantiles 0.5";
    let rows = parse_csv(&run_mlec(line).expect_success());
    assert_eq!(rows.len(), 1 + 8);
    for expected in [4.5, 4.5 * 2f64.ln()] {
        let near = |cell: &String| cell.parse().is_ok_and(|x: f64| (x - expected).abs() < 1e-6);
        assert!(rows[1].iter().any(near), "no {expected} in {rows:?}");
    }
}

#[test]
fn simulated_data_round_trip_for_any_thread_count() {
    let directory = tempfile::tempdir().unwrap();
    let draw = "mlec simulate normal --at mu=-3,sigma=2 -n 1e5 --seed 4";
    run_mlec_in(directory.path(), &format!("{draw} --threads 3 -o draws.csv")).expect_success();
    let written = fs::read_to_string(directory.path().join("draws.csv")).unwrap();
    assert!(
        written == run_mlec_in(CASES.as_ref(), &format!("{draw} --threads 1")).expect_success()
    );
    let values = written.lines().skip(1).map(|line| line.parse::<f64>().unwrap());
    let fit = run_mlec_in(directory.path(), "mlec fit normal draws.csv --json").parse_json();
    assert_eq!(fit["n"], 100_000);
    assert_near(&fit["parameters"][0]["estimate"], values.sum::<f64>() / 1e5);
}

#[test]
fn labels_are_escaped_in_output() {
    let directory = tempfile::tempdir().unwrap();
    let rows = ["=1+1", "-2", "\x1b[2J\u{9b}"].map(|group| format!("{group},1\n{group},2\n"));
    fs::write(directory.path().join("a.csv"), format!("g,x\n{}", rows.concat())).unwrap();
    let fit = |more| run_mlec_in(directory.path(), &format!("mlec fit poisson a.csv {more}"));
    let groups: Vec<_> = parse_csv(&fit("--by g --csv").expect_success())
        .into_iter()
        .map(|r| r[0].clone())
        .collect();
    assert_eq!(groups, ["group", "\x1b[2J\u{9b}", "-2", "'=1+1"]);
    let outputs = [
        fit("--by g").expect_success(),
        fit("--with 'report \x1b[2J = 1'").stderr,
        fit("--column '`\u{9b}`'").stderr,
        fit("--level \u{9b}").stderr,
    ];
    for text in outputs {
        assert!(
            !text.is_empty() && !text.contains(|c: char| c.is_control() && c != '\n'),
            "{text:?}"
        );
    }
}
