//! Saved fits, through the command line.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::cli::{CASES, run_mlec, run_mlec_in};
use crate::support::library::assert_near;

/// Calls a sibling file and a built-in model, is not normalised, and has a factor and a filter.
const MODEL: &str = "data weeks > 0\nparam shape > 0, scale > 0\ndensity = 2 * lifetime(weeks | shape, scale)\nregress scale ~ dose + I(dose^2) + site\n";
const CALLED: &str = "data t > 0\nparam k > 0, s > 0\ndensity = weibull(t | k, s)\n";
const FIT: &str = "main.model trial.csv --with \"censored right if relapsed == 0\" --where \"score > 0\" --level 0.9 --se robust";

/// A directory with the model, the data and their fit, saved as `fit.json`.
fn save_fit() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("main.model"), MODEL).unwrap();
    fs::write(directory.path().join("lifetime.model"), CALLED).unwrap();
    for name in ["trial.csv", "doses.csv"] {
        fs::copy(Path::new(CASES).join("data").join(name), directory.path().join(name)).unwrap();
    }
    run_mlec_in(directory.path(), &format!("mlec fit {FIT} --save fit.json")).expect_success();
    directory
}

#[test]
fn saved_fit_gives_the_same_digits_without_the_model_and_data_files() {
    let directory = save_fit();
    let run = |line: String| run_mlec_in(directory.path(), &line).expect_success();
    let columns = ["--quantiles 0.5", "--show \"s = P(weeks > 5)\" --keep site"];
    let report = "--with \"report s = at(P(weeks > 5), dose = 1, site = \\\"north\\\")\" --with \"report inverse = 1 / shape\"";
    let predictions =
        columns.map(|columns| run(format!("mlec predict {FIT} --new doses.csv {columns}")));
    let fit = run(format!("mlec fit {FIT} --json"));
    let expected: Value =
        serde_json::from_str(&run(format!("mlec fit {FIT} {report} --json"))).unwrap();
    for name in ["main.model", "lifetime.model", "trial.csv"] {
        fs::remove_file(directory.path().join(name)).unwrap();
    }
    assert_eq!(
        columns.map(|columns| run(format!("mlec predict fit.json doses.csv {columns}"))),
        predictions
    );
    assert_eq!(run("mlec show fit.json --json".into()), fit);

    let actual: Value =
        serde_json::from_str(&run(format!("mlec show fit.json {report} --json"))).unwrap();
    let predicted: Value = serde_json::from_str(&run(format!(
        "mlec predict fit.json doses.csv {} --json",
        columns[1]
    )))
    .unwrap();
    for (column, key) in (2..).zip(["estimate", "se", "lower", "upper"]) {
        let get = |fit: &Value, report: usize| fit["reports"][report][key].as_f64().unwrap();
        assert_near(get(&actual, 0), get(&expected, 0), 1e-9);
        assert_near(get(&actual, 1), get(&expected, 1), 1e-9);
        assert_near(predicted["columns"][column]["values"][0].as_f64(), get(&expected, 0), 1e-9);
    }
}

#[test]
fn simulation_from_a_saved_fit_draws_at_the_estimates() {
    let directory = tempfile::tempdir().unwrap();
    let run = |line: &str| run_mlec_in(directory.path(), line).expect_success();
    fs::write(directory.path().join("counts.txt"), "1\n2\n6\n7\n").unwrap();
    run("mlec fit poisson counts.txt --save counts.fit");
    assert_eq!(
        run("mlec simulate counts.fit --seed 4"),
        run("mlec simulate poisson --at rate=4 -n 4 --seed 4")
    );
}

#[test]
fn infinite_estimates_survive_saving() {
    let directory = tempfile::tempdir().unwrap();
    let run = |line: &str| run_mlec_in(directory.path(), line).expect_success();
    fs::write(directory.path().join("counts.txt"), "3\n4\n4\n5\n4\n").unwrap();
    let fit = run("mlec fit negative_binomial counts.txt --save fit.json --json");
    assert!(fit.contains("\"estimate\":\"inf\""), "{fit}");
    assert_eq!(run("mlec show fit.json --json"), fit);
}

#[test]
fn damaged_files_and_options_that_need_a_refit_are_errors() {
    let directory = save_fit();
    let saved = fs::read_to_string(directory.path().join("fit.json")).unwrap();
    for (content, command, expected) in [
        (saved[..saved.len() / 2].to_owned(), "show other.json", "damaged"),
        (saved.replace("north", "nirth"), "predict other.json doses.csv", "checksum"),
        (saved.replace("\"version\": 1", "\"version\": 2"), "show other.json", "format version 2"),
        (String::new(), "simulate other.json", "not a saved fit"),
        (saved.clone(), "show other.json --with \"report m = average(scale)\"", "rows of data"),
        (saved.clone(), "show other.json --with \"weights dose\"", "requires a new fit"),
        (saved.clone(), "predict other.json doses.csv --fix shape=1", "is a saved fit"),
        (saved.clone(), "fit other.json trial.csv", "is a saved fit"),
    ] {
        fs::write(directory.path().join("other.json"), content).unwrap();
        let output = run_mlec_in(directory.path(), &format!("mlec {command}"));
        assert!(
            output.status == 2 && output.stderr.contains(expected),
            "{command}: {}",
            output.stderr
        );
    }
}

/// The file holds `poisson` with `regress rate ~ site * dose`, fitted to two doses, so that each
/// prediction is the mean of a cell. It must never be regenerated.
#[test]
fn stored_file_of_version_1_predicts_its_cell_means() {
    let output = run_mlec("mlec predict data/saved_fit_v1.json data/doses.csv --show rate --json")
        .parse_json();
    for (row, (mean, total)) in [(2.0, 4.0), (9.0, 18.0)].into_iter().enumerate() {
        assert_near(output["columns"][1]["values"][row].as_f64(), mean, 1e-9);
        assert_near(output["columns"][2]["values"][row].as_f64(), mean / f64::sqrt(total), 1e-6);
    }
}
