//! Each format and encoding, through the public interface.

#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "xlsx")]
mod workbook;

use std::io::{Cursor, Write};
use std::sync::{Arc, Mutex};

use super::*;

fn open_bytes(bytes: &[u8], options: &ReadOptions) -> Result<Source, DataError> {
    Source::from_reader("f", Cursor::new(bytes.to_vec()), options)
}

/// A column's values as text, or the error.
fn format_column(bytes: &[u8], options: &ReadOptions, name: &str) -> String {
    let read = || {
        let source = open_bytes(bytes, options)?;
        let index = source.header().find(name)?.unwrap();
        let table = source.read(&[Request { index, kind: Kind::Either }])?;
        Ok(format_values(&table, index, Kind::Either).join(" "))
    };
    read().unwrap_or_else(|error: DataError| error.to_string())
}

/// A column's values as text, with labels in single quotes.
pub fn format_values(table: &Table, index: usize, kind: Kind) -> Vec<String> {
    match &*table.get(index, kind).unwrap() {
        Column::Numbers(numbers) => numbers.values.iter().map(f64::to_string).collect(),
        Column::Labels(Labels { codes, levels }) => {
            let label = |&code| {
                levels.get(code as usize).map_or("NaN".into(), |level| format!("'{level}'"))
            };
            codes.iter().map(label).collect()
        }
    }
}

fn compress_gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn decodes_byte_order_marks() {
    let text = "\u{feff}größe\tn\r\n−1.5\t2\r\n";
    for bytes in [
        text.as_bytes().to_vec(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        assert_eq!(format_column(&bytes, &ReadOptions::default(), " GRÖßE"), "-1.5");
    }
}

#[test]
fn gzip_is_read_to_its_end() {
    let options = ReadOptions::default();
    assert_eq!(
        format_column(&[compress_gzip("x\n1\n"), compress_gzip("2\n")].concat(), &options, "x"),
        "1 2"
    );
    for rows in [3, 100_000] {
        let bytes = compress_gzip(&(0..rows).map(|row| format!("{row}\n")).collect::<String>());
        for removed_bytes in [1, 9, bytes.len() / 3] {
            let error = format_column(&bytes[..bytes.len() - removed_bytes], &options, "1");
            assert!(error.starts_with("f is truncated or damaged"), "{rows}, {removed_bytes}");
        }
    }
}

#[test]
fn name_must_match_one_column() -> Result<(), DataError> {
    let source = open_bytes(b"x,X,y,y,Zz,zZ\n1,2,3,4,5,6\n", &ReadOptions::default())?;
    assert_eq!(source.header().find("X")?, Some(1));
    assert_eq!(source.header().find("w")?, None);
    for name in ["y", "zz"] {
        assert!(matches!(source.header().find(name), Err(DataError::AmbiguousName { .. })));
    }
    let beyond = source.read(&[Request { index: 6, kind: Kind::Numbers }]);
    assert!(matches!(beyond, Err(DataError::NoSuchColumn { position: 7, count: 6, .. })));
    Ok(())
}

#[test]
fn column_may_be_read_as_two_types() -> Result<(), DataError> {
    let requests = [Kind::Numbers, Kind::Labels].map(|kind| Request { index: 1, kind });
    let table = open_bytes(b"id,ok\n1,Yes\n\n2,no\n", &ReadOptions::default())?.read(&requests)?;
    assert_eq!(format_values(&table, 1, Kind::Numbers), ["1", "0"]);
    assert_eq!(format_values(&table, 1, Kind::Labels), ["'Yes'", "'no'"]);
    assert_eq!(table.place(1).to_string(), "f, line 4");
    assert!(matches!(table.get(0, Kind::Numbers), Err(DataError::NotRead { .. })));
    Ok(())
}

#[test]
fn progress_reaches_the_end() {
    let (text, seen) = ("1.5\n".repeat(100_000), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let progress: Progress = Arc::new(move |done, _| log.lock().unwrap().push(done));
    format_column(
        text.as_bytes(),
        &ReadOptions { progress: Some(progress), ..ReadOptions::default() },
        "1",
    );
    let seen = seen.lock().unwrap();
    assert!(seen.is_sorted());
    assert_eq!(seen.last(), Some(&400_000));
}

#[test]
fn reads_model_files() {
    let path = std::env::temp_dir().join(format!("mlec-{}.model", std::process::id()));
    let read = |bytes: Vec<u8>| std::fs::write(&path, bytes).map(|()| read_text(&path)).unwrap();
    let utf16 = read("\u{feff}param μ".encode_utf16().flat_map(u16::to_le_bytes).collect());
    let (largest, too_large) = (read(vec![b' '; 1 << 20]), read(vec![b' '; (1 << 20) + 1]));
    std::fs::remove_file(&path).unwrap();
    assert_eq!(utf16.unwrap(), "param μ");
    assert_eq!(largest.unwrap().len(), 1 << 20);
    assert!(matches!(too_large, Err(DataError::ModelTooLarge { .. })));
}

/// A sheet of notes, then one whose table starts at B3 under a title.
const WORKBOOK: &[u8] = include_bytes!("../fixtures/plants.xlsx");

/// Two row groups, with columns under zstd, gzip, snappy and lz4, and a pandas index.
const PARQUET: &[u8] = include_bytes!("../fixtures/types.parquet");

#[test]
fn gzip_may_be_padded_with_zeros() {
    let bytes = [compress_gzip("x\n1\n"), vec![0; 100]].concat();
    assert_eq!(format_column(&bytes, &ReadOptions::default(), "x"), "1");
}

#[test]
fn other_encodings_need_their_name() {
    let bytes = b"Gr\xf6\xdfe,site\n1,Z\xfcrich\n";
    let options = ReadOptions { encoding: Some("windows-1252".into()), ..ReadOptions::default() };
    assert_eq!(format_column(bytes, &options, "größe"), "1");
    assert_eq!(format_column(bytes, &options, "site"), "'Zürich'");
    for name in ["größe", "site"] {
        assert!(format_column(bytes, &ReadOptions::default(), name).ends_with("is not UTF-8 text"));
    }
}

#[test]
fn other_formats_are_named() {
    for (bytes, format) in
        [(b"<stata_dta><header>".to_vec(), "Stata"), (compress_gzip("[\n {\"x\": 1}]"), "JSON")]
    {
        assert!(format_column(&bytes, &ReadOptions::default(), "x").contains(format));
    }
}

#[test]
fn a_format_needs_its_feature() {
    for (bytes, is_on) in [(WORKBOOK, cfg!(feature = "xlsx")), (PARQUET, cfg!(feature = "parquet"))]
    {
        let opened = open_bytes(bytes, &ReadOptions::default());
        assert_eq!(matches!(opened, Err(DataError::FeatureOff { .. })), !is_on);
    }
}
