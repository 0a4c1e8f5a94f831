//! Files long enough to be read in parallel, with an anomaly far beyond their prefix.

use super::*;

const ROWS: usize = 9000;

/// Returns a header and `ROWS` rows, with `replacement` on line `replaced_line`.
fn generate_text(
    header: &str,
    row: impl Fn(usize) -> String,
    replaced_line: usize,
    replacement: &str,
) -> String {
    let rows = (2..ROWS + 2)
        .map(|line| if line == replaced_line { replacement.to_owned() } else { row(line) });
    let text: String =
        [header.to_owned()].into_iter().chain(rows).map(|line| line + "\n").collect();
    assert!(text.len() > 64 << 10);
    text
}

fn read_inferred(text: &str, names: &[&str], chunk: usize) -> Result<Table<'static>, DataError> {
    read_table(text.as_bytes(), &ReadOptions::default(), names, Kind::Either, chunk)
}

#[test]
fn error_line_is_independent_of_chunk_boundaries() {
    for (replacement, expected) in [
        ("p,twelve", ", column `x`: `twelve` is not a number"),
        ("p", ": the row `p` ends before column `x`"),
        ("p,1,2", ": the row `p,1,2` has 3 fields"),
        ("\"p,1", ": a quote opens here"),
        ("p,\"1,5\"", ", column `x`: `1,5` does not have"),
    ] {
        for (replaced_line, line_end) in
            [(8000, "\n"), (8001, "\r\n"), (8002, "\r"), (ROWS + 1, "\n")]
        {
            let text =
                generate_text("g,x", |line| format!("p,{line}.25"), replaced_line, replacement)
                    .replace('\n', line_end);
            for chunk in [31, 32, 33, 1000, CHUNK_BYTES] {
                let error = read_inferred(text.trim_end(), &["x"], chunk).unwrap_err().to_string();
                assert!(
                    error.starts_with(&format!("f, line {replaced_line}{expected}")),
                    "{chunk}: {error}"
                );
            }
        }
    }
}

#[test]
fn quoted_line_breaks_may_cross_chunk_boundaries() {
    let text = generate_text("g,x", |line| format!("\"a\n9,9\n# \"\"b\",{line}"), 0, "");
    for chunk in [5, 17, 1000, CHUNK_BYTES] {
        let table = read_inferred(&text, &[], chunk).unwrap();
        assert_eq!(format_values(&table, 0, Kind::Either), vec!["'a\n9,9\n# \"b'"; ROWS]);
        let expected: Vec<_> = (2..ROWS + 2).map(|line| line.to_string()).collect();
        assert_eq!(format_values(&table, 1, Kind::Either), expected);
        assert_eq!(table.place(ROWS - 1).number(), 3 * ROWS as u64 - 1);
    }
}

#[test]
fn late_cell_determines_decimal_separator() {
    for (replacement, expected) in [("p;0,5", "1.234"), ("p;0.5", "1234")] {
        let text = generate_text("g;x", |_| "plot;1,234".into(), 8000, replacement);
        let actual = format_values(&read_inferred(&text, &["x"], 1000).unwrap(), 1, Kind::Either);
        assert_eq!([&actual[0], &actual[7998], &actual[ROWS - 1]], [expected, "0.5", expected]);
    }
}

#[test]
fn entire_column_determines_its_type() {
    let sorted = |numbers: usize| {
        move |line| if line < numbers { "01,123456".into() } else { "A,1234567".into() }
    };
    let table = read_inferred(&generate_text("g,x", sorted(500), 0, ""), &["g"], 1000).unwrap();
    assert_eq!(format_values(&table, 0, Kind::Either)[497..499], ["'01'", "'A'"]);
    let error = read_inferred(&generate_text("g,x", sorted(8000), 0, ""), &["g"], 1000)
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("f, line 8000, column `g`: `A` is not a number, but most"),
        "{error}"
    );
}

#[test]
fn a_sample_may_be_one_long_line() {
    let line: String = (0..300_000).map(|i| format!("{i}.5, ")).collect();
    let table = read_inferred(&format!("# heights\n{line}\n"), &[], CHUNK_BYTES).unwrap();
    let column = table.get(0, Kind::Numbers).unwrap();
    let expected = (0..300_000).map(|i| f64::from(i) + 0.5);
    assert!(
        matches!(&*column, Column::Numbers(actual) if actual.values.iter().copied().eq(expected))
    );
    assert_eq!(table.place(299_999).number(), 2);
    assert!(matches!(
        read_inferred(&format!("{line}\n1\n"), &[], CHUNK_BYTES),
        Err(DataError::TooManyColumns { .. })
    ));
}
