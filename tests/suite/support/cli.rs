//! Runs the `mlec` binary.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

/// Holds the cases, with their `data/` and `models/`.
pub const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases");

pub struct CommandOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a line such as `mlec fit normal data/sample.txt` beside the cases.
pub fn run_mlec(line: &str) -> CommandOutput {
    run_mlec_in(CASES.as_ref(), line)
}

pub fn run_mlec_in(directory: &Path, line: &str) -> CommandOutput {
    capture_output(&mut build_command(directory, line))
}

/// The command for a line with a shell's quoting, but none of its other syntax.
pub fn build_command(directory: &Path, line: &str) -> Command {
    let arguments = shell_words::split(line).expect("balanced quotes");
    assert_eq!(arguments[0], "mlec");
    let mut command = Command::new(env!("CARGO_BIN_EXE_mlec"));
    command
        .args(&arguments[1..])
        .current_dir(directory)
        .stdin(Stdio::null())
        .env_remove("CLICOLOR_FORCE");
    command
}

pub fn capture_output(command: &mut Command) -> CommandOutput {
    let output = command.output().expect("mlec starts");
    let text = |bytes| String::from_utf8(bytes).expect("UTF-8 output");
    let status = output.status.code().expect("an exit, not a signal");
    CommandOutput { status, stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl CommandOutput {
    /// The output of a run that must have succeeded.
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert_eq!(self.status, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect("one JSON value")
    }
}
