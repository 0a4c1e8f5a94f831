//! Text is read through chunks of many sizes, which must never change the result.

mod dialects;
mod layouts;
mod long_files;

use std::io::Cursor;

use super::*;
use crate::data::tests::format_values;
use crate::data::{Column, Labels};

/// Reads the columns in `names`, or all data columns, from a stream that can be reopened like a
/// file.
fn read_table(
    bytes: &[u8],
    options: &ReadOptions,
    names: &[&str],
    kind: Kind,
    chunk: usize,
) -> Result<Table<'static>, DataError> {
    let bytes = bytes.to_vec();
    let stream = move || Ok(Box::new(Cursor::new(bytes.clone())) as Stream);
    let (first, reopen) = (stream().unwrap(), Box::new(stream));
    let mut text = TextReader::open("f".into(), first, Some(reopen), 0, options)?;
    text.chunk_bytes = chunk;
    let requests: Vec<_> = find_indices(text.header(), names)
        .into_iter()
        .map(|index| Request { index, kind })
        .collect();
    text.read(&requests)
}

fn find_indices(header: &Header, names: &[&str]) -> Vec<usize> {
    let find = |name: &&str| {
        header.find(name).unwrap().unwrap_or_else(|| panic!("no {name} in {header:?}"))
    };
    if names.is_empty() { header.candidates() } else { names.iter().map(find).collect() }
}

/// `name: values | name: values`, or the error.
fn format_table(bytes: impl AsRef<[u8]>, options: &ReadOptions, names: &[&str]) -> String {
    let [first, rest @ ..] = [CHUNK_BYTES, 1, 7, 23].map(|chunk| {
        match read_table(bytes.as_ref(), options, names, Kind::Either, chunk) {
            Ok(table) => {
                let column = |i: usize| {
                    format!(
                        "{}: {}",
                        table.header().names()[i],
                        format_values(&table, i, Kind::Either).join(" ")
                    )
                };
                find_indices(table.header(), names)
                    .into_iter()
                    .map(column)
                    .collect::<Vec<_>>()
                    .join(" | ")
            }
            Err(error) => error.to_string(),
        }
    });
    rest.iter().for_each(|other| assert_eq!(*other, first, "the size of a chunk matters"));
    first
}

/// Each text must produce the expected table, or an error with the expected prefix.
fn check_cases(options: &ReadOptions, cases: &[(&str, &str)]) {
    let mismatch = |&(text, expected): &(&str, &str)| {
        let actual = format_table(text, options, &[]);
        let is_error = expected.starts_with("f, ") || expected.starts_with("f ");
        let is_match = if is_error { actual.starts_with(expected) } else { actual == expected };
        (!is_match).then(|| format!("{text:?}\n  expected {expected}\n  found    {actual}\n"))
    };
    let mismatches: String = cases.iter().filter_map(mismatch).collect();
    assert!(mismatches.is_empty(), "{mismatches}");
}
