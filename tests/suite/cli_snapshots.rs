//! What users see. Each `tests/cases/*.sh` holds command lines, and its snapshot their output.

use crate::support::cli::{CASES, run_mlec};

const WIDTH: usize = 80;
/// A comment for a case whose message quotes a point that depends on the path of the search.
const MASK_NUMBERS_MARKER: &str = "# Numbers in the message are masked.";

#[test]
fn transcripts_match_snapshots() {
    insta::glob!(CASES, "*.sh", |path| {
        let script = std::fs::read_to_string(path).unwrap();
        let lines = script.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let transcript =
            lines.map(|line| record_transcript(line, &script)).collect::<Vec<_>>().join("\n");
        insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!("case", transcript);
        });
    });
}

fn record_transcript(line: &str, script: &str) -> String {
    let mut run = run_mlec(line);
    run.stdout = round_csv_cells(&run.stdout);
    if !line.contains("--latex") {
        let wide = run.stdout.lines().find(|line| line.chars().count() > WIDTH);
        assert_eq!(wide, None, "{line}");
    }
    if script.contains(MASK_NUMBERS_MARKER) {
        let (message, rest) = run.stderr.split_once('\n').unwrap();
        let is_number = |word: &str| word.trim_end_matches(',').parse::<f64>().is_ok();
        let words: Vec<_> =
            message.split(' ').map(|w| if is_number(w) { "#" } else { w }).collect();
        run.stderr = format!("{}\n{rest}", words.join(" "));
    }
    let status = if run.status == 0 { String::new() } else { format!("[exit {}]\n", run.status) };
    format!("$ {line}\n{}{}{status}", run.stdout, run.stderr)
}

/// Rounds the full-precision cells of CSV, whose last digits depend on the processor.
fn round_csv_cells(text: &str) -> String {
    let cell = |cell: &str| match cell.parse::<f64>() {
        Ok(value) if cell.len() > 12 => format!("{value:.4}"),
        _ => cell.to_owned(),
    };
    text.lines()
        .map(|line| line.split(',').map(cell).collect::<Vec<_>>().join(",") + "\n")
        .collect()
}
