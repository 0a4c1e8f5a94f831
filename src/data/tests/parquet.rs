//! Parquet files, from a stored file and from arrays written here.

use ::parquet::arrow::ArrowWriter;
use ::parquet::file::properties::WriterProperties;
use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;

use super::*;

/// Writes `array` as column `x`, in row groups of two rows.
fn create_parquet(array: impl Array + 'static) -> Vec<u8> {
    let batch =
        RecordBatch::try_from_iter_with_nullable([("x", Arc::new(array) as ArrayRef, true)])
            .unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn format_array(array: impl Array + 'static, kind: Kind) -> String {
    let source = open_bytes(&create_parquet(array), &ReadOptions::default()).unwrap();
    match source.read(&[Request { index: 0, kind }]) {
        Ok(table) => format_values(&table, 0, kind).join(" "),
        Err(error) => error.to_string(),
    }
}

#[test]
fn reads_each_compression() {
    let options = ReadOptions::default();
    assert_eq!(format_column(PARQUET, &options, "x"), "1.125 NaN -3");
    assert_eq!(format_column(PARQUET, &options, "g"), "'b' 'a' NaN");
    assert_eq!(format_column(PARQUET, &options, "ok"), "1 0 NaN");
    assert_eq!(format_column(PARQUET, &options, "n"), "1 2 4294967295");
    assert_eq!(format_column(PARQUET, &options, "d"), "-1.25 NaN 2.5");
    assert_eq!(open_bytes(PARQUET, &options).unwrap().header().candidates(), [0, 1, 2, 3, 4, 5]);
    assert!(format_column(&PARQUET[..500], &options, "x").starts_with("f is truncated"));
}

#[test]
fn converts_numeric_types() {
    let decimals =
        Decimal128Array::from(vec![15 * 10i128.pow(29), -1]).with_precision_and_scale(38, 30);
    assert_eq!(format_array(decimals.unwrap(), Kind::Numbers), format!("1.5 {}", -1e-30));
    assert_eq!(
        format_array(Float32Array::from(vec![Some(0.2), None, Some(1e-7)]), Kind::Either),
        "0.2 NaN 0.0000001"
    );
    assert_eq!(format_array(DurationMillisecondArray::from(vec![1500]), Kind::Either), "1.5");
    let timestamps = || TimestampMicrosecondArray::from(vec![129_600_000_000, -86_400_000_000]);
    assert_eq!(format_array(timestamps(), Kind::Either), "1.5 -1");
    assert_eq!(format_array(timestamps(), Kind::Labels), "'1970-01-02 12:00:00' '1969-12-31'");
    let identifiers = Int64Array::from(vec![Some(1 << 60), None, Some((1 << 60) + 1)]);
    assert_eq!(
        format_array(identifiers, Kind::Labels),
        "'1152921504606846976' NaN '1152921504606846977'"
    );
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])]);
    assert!(format_array(lists, Kind::Either).contains("holds lists"));
}

#[test]
fn strings_are_labels() {
    let strings = |texts: &[&str]| StringArray::from(texts.to_vec());
    assert_eq!(format_array(strings(&["1.1", "1.10", "NA"]), Kind::Either), "'1.1' '1.10' 'NA'");
    assert_eq!(format_array(strings(&["1.1", "1.10", "NA"]), Kind::Numbers), "1.1 1.1 NaN");
    assert_eq!(format_array(strings(&["1970-01-03"]), Kind::Either), "2");
    assert!(format_array(strings(&["0.3", "<0.05", "0.4"]), Kind::Either).starts_with("f, row 2"));
}

#[test]
fn categories_keep_their_order() {
    let array: DictionaryArray<Int8Type> = ["low", "high", "low", "5%"].into_iter().collect();
    let source = open_bytes(&create_parquet(array), &ReadOptions::default()).unwrap();
    let table = source.read(&[Request { index: 0, kind: Kind::Either }]).unwrap();
    let Column::Labels(labels) = &*table.get(0, Kind::Either).unwrap() else {
        panic!("not labels")
    };
    assert_eq!(
        (&labels.codes[..], labels.levels.join(" ")),
        (&[0, 1, 0, 2][..], "low high 5%".into())
    );
}

#[test]
fn directory_is_one_table() {
    let directory = std::env::temp_dir().join(format!("mlec-parts-{}", std::process::id()));
    let write = |name: &str, bytes: Vec<u8>| {
        std::fs::create_dir_all(directory.join(name).parent().unwrap()).unwrap();
        std::fs::write(directory.join(name), bytes).unwrap();
    };
    let read = || {
        let requests = [0, 1].map(|index| Request { index, kind: Kind::Either });
        let table = Source::open(&directory, &ReadOptions::default())?.read(&requests)?;
        Ok::<_, DataError>([0, 1].map(|index| format_values(&table, index, Kind::Either).join(" ")))
    };
    write("g=a%20b/part-10", create_parquet(Float64Array::from(vec![2.5])));
    write("g=a%20b/part-2", create_parquet(Int32Array::from(vec![1])));
    write("g=__HIVE_DEFAULT_PARTITION__/part-0", create_parquet(NullArray::new(1)));
    write("_SUCCESS", Vec::new());
    let consistent = read();
    write("g=c/part-0", create_parquet(StringArray::from(vec!["text"])));
    let inconsistent = read();
    std::fs::remove_dir_all(&directory).unwrap();
    assert_eq!(consistent.unwrap(), ["1 2.5 NaN", "'a b' 'a b' NaN"]);
    assert!(matches!(inconsistent, Err(DataError::InconsistentParts { .. })));
}
