//! A damaged workbook or Parquet file is a data error, never a crash. `MLEC_BINARY` selects another
//! build of the command, such as the release one.

use std::process::Command;
use std::{env, fs};

use crate::support::cli::capture_output;

/// Fits each of `columns` in copies of `original` that have one byte set to 0, at every `step`th
/// offset, and returns the error messages.
fn collect_errors(original: &[u8], step: usize, columns: &str) -> Vec<String> {
    let binary = env::var_os("MLEC_BINARY").unwrap_or(env!("CARGO_BIN_EXE_mlec").into());
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("damaged");
    let mut messages = Vec::new();
    for offset in (0..original.len()).step_by(step).filter(|&offset| original[offset] != 0) {
        fs::write(&path, [&original[..offset], &[0], &original[offset + 1..]].concat()).unwrap();
        let mut command = Command::new(&binary);
        let output = capture_output(
            command.args(["check", "normal", "--json", "--column", columns]).arg(&path),
        );
        assert!(matches!(output.status, 0 | 2), "offset {offset}: {}", output.stderr);
        messages.extend(output.parse_json()["error"]["message"].as_str().map(String::from));
    }
    messages
}

#[test]
fn damaged_parquet_file_is_an_error() {
    let original = include_bytes!("../../src/data/fixtures/types.parquet");
    let messages = collect_errors(original, 8, "x + ok + n + d");
    assert!(
        messages.iter().any(|message| message.contains("cannot be decoded")),
        "no decoder panicked"
    );
}

#[test]
fn damaged_workbook_is_an_error() {
    let messages = collect_errors(include_bytes!("../../src/data/fixtures/plants.xlsx"), 29, "x");
    assert!(messages.iter().any(|message| message.contains("damaged")));
}
