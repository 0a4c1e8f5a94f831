//! Round trips of random tables in random dialects.

use proptest::prelude::*;
use proptest::sample::select;

use super::*;

#[derive(Clone, Debug)]
struct TestDialect {
    delimiter: &'static str,
    line_end: &'static str,
    missing: &'static str,
    preamble: &'static str,
    /// What follows every fifth row.
    filler: &'static str,
    decimal_comma: bool,
    quote_all: bool,
    trailing_separator: bool,
    last_line_ends: bool,
}

type TestRow = (Option<f64>, &'static str, i32);

proptest! {
    #![proptest_config(crate::data::create_proptest_config(600))]
    #[test]
    fn tables_round_trip(
        rows in arbitrary_rows(),
        style in arbitrary_dialect(),
        order in Just(vec![0, 1, 2]).prop_shuffle(),
        width in 1..=3usize,
        chunk in select(vec![16, 64, 300, CHUNK_BYTES]),
    ) {
        let order = &order[..width];
        prop_assume!(order != [1]);
        let (text, lines) = style.write(&rows, order);
        let names: Vec<_> = order.iter().map(|&column| ["größe", "site", "n"][column]).collect();
        let table = read_table(text.as_bytes(), &ReadOptions::default(), &names, Kind::Either, chunk);
        let table = table.map_err(|error| TestCaseError::fail(format!("{error}\n{text}")))?;
        for (index, column) in order.iter().enumerate() {
            let expected = rows.iter().map(|(x, site, n)| match column {
                0 => x.unwrap_or(f64::NAN).to_string(),
                1 => format!("'{site}'"),
                _ => n.to_string(),
            });
            prop_assert_eq!(format_values(&table, index, Kind::Either), expected.collect::<Vec<_>>(), "{}", text);
        }
        let actual: Vec<_> = (0..table.rows()).map(|row| table.place(row).number()).collect();
        prop_assert_eq!(actual, lines, "{}", text);
    }
}

/// The first row determines the decimal separator, so that the file is unambiguous.
fn arbitrary_rows() -> impl Strategy<Value = Vec<TestRow>> {
    let rounded =
        (-9_999_999..9_999_999, 0..7).prop_map(|(n, decimals)| f64::from(n) / 10f64.powi(decimals));
    let number = prop::option::weighted(0.9, prop_oneof![4 => rounded, 1 => -1e3..1e3]);
    let special_labels =
        select(vec!["far east", "a, b", "c;d", "5\" pipe", "two\nlines", "#4", "北"]);
    let label = prop_oneof![8 => select(vec!["north", "south"]), 1 => special_labels];
    let rest = prop::collection::vec((number, label, -50..2000), 1..60);
    rest.prop_map(|rest| [vec![(Some(0.25), "north", 7)], rest].concat())
}

fn arbitrary_dialect() -> impl Strategy<Value = TestDialect> {
    let texts = (
        select(vec![",", ", ", ";", "\t", "|", " ", "   "]),
        select(vec!["\n", "\r\n", "\r"]),
        select(vec!["", "NA", "NaN", "N/A", "#N/A", "null", "."]),
        select(vec![
            "",
            "",
            "\n\n",
            "# 3 trays, 2 rooms\n",
            "Growth trial 2019\nExported 3 May\n\n",
        ]),
        select(vec!["", "", "\n", "  \n", "# it's \"odd\n"]),
    );
    (texts, any::<[bool; 4]>()).prop_map(
        |((delimiter, line_end, missing, preamble, filler), flags)| {
            let [decimal_comma, quote_all, trailing_separator, last_line_ends] = flags;
            TestDialect {
                delimiter,
                line_end,
                missing,
                preamble,
                filler,
                decimal_comma,
                quote_all,
                trailing_separator,
                last_line_ends,
            }
        },
    )
}

impl TestDialect {
    /// Returns the text, and each row's line number.
    fn write(&self, rows: &[TestRow], order: &[usize]) -> (String, Vec<u64>) {
        let line = |fields: [String; 3]| {
            let fields: Vec<_> =
                order.iter().map(|&i| self.quote(&fields[i], order.len())).collect();
            fields.join(self.delimiter)
                + if self.trailing_separator { self.delimiter } else { "" }
                + "\n"
        };
        let mut text = self.preamble.to_owned() + &line(["Größe", "site", "N"].map(String::from));
        let mut lines = Vec::new();
        for (row, (x, site, n)) in rows.iter().enumerate() {
            let mark = if self.decimal_comma { "," } else { "." };
            let x = x.map_or(self.missing.to_owned(), |x| x.to_string().replace('.', mark));
            lines.push(text.matches('\n').count() as u64 + 1);
            text += &line([x, (*site).to_owned(), n.to_string()]);
            text += if row % 5 == 4 { self.filler } else { "" };
        }
        text.truncate(text.len() - usize::from(!self.last_line_ends));
        (text.replace('\n', self.line_end).replace("two\r\n", "two\n"), lines)
    }

    fn quote(&self, field: &str, width: usize) -> String {
        let vanishes = field.is_empty() && (width == 1 || self.delimiter.starts_with(' '));
        let splits = field.contains(['"', '\n']) || field.contains(&self.delimiter[..1]);
        if self.quote_all || vanishes || splits || field == "#4" {
            format!("\"{}\"", field.replace('"', "\"\""))
        } else {
            field.to_owned()
        }
    }
}
