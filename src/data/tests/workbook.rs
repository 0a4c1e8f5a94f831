//! Workbooks, from a stored file and from sheets written here.

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::*;

fn create_zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        let options =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        writer.start_file(*name, options).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// Creates an .xlsx file from rows separated by `/` and cells by `,`. A cell is a number, `'text`,
/// `@date serial`, `~duration in days`, `#error`, `=` for a formula with no value, or empty.
fn create_xlsx(rows: &str, merged_ranges: &[&str]) -> Vec<u8> {
    let mut sheet = String::from("<worksheet><sheetData>");
    for (row, cells) in (1..).zip(rows.split(" / ")) {
        sheet += &format!("<row r='{row}'>");
        for (column, cell) in ('A'..).zip(cells.split(',')).filter(|(_, cell)| !cell.is_empty()) {
            let content = match cell.split_at(1) {
                ("'", text) => format!("t='inlineStr'><is><t>{text}</t></is>"),
                ("@", serial) => format!("s='1'><v>{serial}</v>"),
                ("~", days) => format!("s='2'><v>{days}</v>"),
                ("#", _) => format!("t='e'><v>{cell}</v>"),
                ("=", _) => "><f>A1</f><v/>".into(),
                _ => format!("><v>{cell}</v>"),
            };
            sheet += &format!("<c r='{column}{row}' {content}</c>");
        }
        sheet += "</row>";
    }
    let merged: String =
        merged_ranges.iter().map(|range| format!("<mergeCell ref='{range}'/>")).collect();
    sheet += &format!("</sheetData><mergeCells>{merged}</mergeCells></worksheet>");
    let relationship = |kind: &str, target: &str| {
        let kind =
            format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(
            "<Relationships><Relationship Id='rId1' Type='{kind}' Target='{target}'/></Relationships>"
        )
    };
    create_zip(&[
        ("_rels/.rels", relationship("officeDocument", "xl/workbook.xml").as_bytes()),
        ("xl/workbook.xml", b"<workbook><sheets><sheet name='S' r:id='rId1'/></sheets></workbook>"),
        ("xl/_rels/workbook.xml.rels", relationship("worksheet", "s.xml").as_bytes()),
        ("xl/styles.xml", b"<styleSheet><cellXfs><xf numFmtId='0'/><xf numFmtId='14'/><xf numFmtId='46'/></cellXfs></styleSheet>"),
        ("xl/s.xml", sheet.as_bytes()),
    ])
}

#[test]
fn selects_the_sheet_and_finds_its_table() {
    let sheet = |name: &str| ReadOptions { sheet: Some(name.to_owned()), ..ReadOptions::default() };
    for options in [ReadOptions::default(), sheet("plants"), sheet("2")] {
        assert_eq!(format_column(WORKBOOK, &options, "x"), "1.125 NaN -3");
        assert_eq!(format_column(WORKBOOK, &options, "g"), "'b \"1\"' 'a' NaN");
        assert_eq!(format_column(WORKBOOK, &options, "ok"), "1 0 NaN");
        assert_eq!(format_column(WORKBOOK, &options, "day"), "18263 NaN NaN");
        let error = format_column(WORKBOOK, &options, "slip");
        assert!(error.starts_with("f, sheet Plants, row 5, column `slip`: `two`"), "{error}");
    }
    assert!(format_column(WORKBOOK, &sheet("3"), "x").ends_with("are `Notes`, `Plants`"));
    assert!(format_column(&WORKBOOK[..2000], &sheet("2"), "x").starts_with("f is truncated"));
}

#[test]
fn cells_keep_their_types() {
    for (rows, expected) in [
        ("'x,'y / '# 1,1 / 'NA,2 / 'b,4", "'# 1' 'NA' 'b'"),
        ("'x,'y / '1,1 / '2,2 / '1,5 / '2,7", "'1' '2' '1' '2'"),
        ("'x,'y / '1.5,1 / '2.5,2", "f, row 2, column `x`: `1.5` is a number stored as text"),
        ("'x,'y / 1.234,1 / '2.5,2 / 'NA,4 / #N/A,9", "1.234 2.5 NaN NaN"),
        ("'x,'y / 1,1 / '2 kg,2 / 4,4", "f, row 3, column `x`: `2 kg` is not a number"),
        ("'x,'y / 1,1 / 'a,2 / 'b,4", "'1' 'a' 'b'"),
        ("'x,'y / @25570.5,1 / '1970-01-04,2", "1.5 3"),
        ("'x,'y / @25570,1 / @25571,2 / 7,4", "f, row 4, column `x`: `7` is not a valid date"),
        ("'x / ~0.5 / ~2", "43200 172800"),
        ("'x,'y / 1,1 / =,2", "f, row 3, column `x`: `=...` is a formula with no saved value"),
        ("'x,'y / 1,= / 2,#DIV/0!", "1 2"),
        ("'x / 1 / #DIV/0!", "f, row 3, column `x`: `#DIV/0!` is a spreadsheet error"),
        ("'x / 1.5 / 2.5 / 4.25 /  / 8.25", "f, row 6, column `x`: the value is the total"),
        ("'g,'x / 'a,1 / 'b,2 / 'Total,3", "f, row 4, column `x`: the value is the total"),
    ] {
        let actual = format_column(&create_xlsx(rows, &[]), &ReadOptions::default(), "x");
        assert!(
            actual == expected || expected.starts_with("f, ") && actual.starts_with(expected),
            "{rows}: {actual}"
        );
    }
}

#[test]
fn text_in_the_first_row_is_a_name() {
    let bytes = create_xlsx("'2019,'NA / 1,2 / 3,5", &[]);
    assert_eq!(format_column(&bytes, &ReadOptions::default(), "2019"), "1 3");
    assert_eq!(format_column(&bytes, &ReadOptions::default(), "NA"), "2 5");
}

#[test]
fn merged_cells_fill_their_range() {
    let rows = "'Title / 'dose,'y / 1,5 / ,6 / 2,8 / ,1 / 'Note";
    let bytes = create_xlsx(rows, &["A1:B1", "A3:A4", "A5:A6", "A7:B7"]);
    assert_eq!(format_column(&bytes, &ReadOptions::default(), "y"), "5 6 8 1 NaN");
    let options = ReadOptions { skip_footer: Some(1), ..ReadOptions::default() };
    assert_eq!(format_column(&bytes, &options, "dose"), "1 1 2 2");
}

#[test]
fn zip_archive_must_hold_one_file() {
    let (text, options) = (&b"x\n1\n2\n"[..], ReadOptions::default());
    assert_eq!(
        format_column(&create_zip(&[("a.csv", text), ("__MACOSX/._a.csv", b"")]), &options, "x"),
        "1 2"
    );
    assert_eq!(format_column(&create_zip(&[("a.xlsx", WORKBOOK)]), &options, "x"), "1.125 NaN -3");
    let error = format_column(&create_zip(&[("a.csv", text), ("b.csv", text)]), &options, "x");
    assert!(error.starts_with("f is a zip archive of several files"), "{error}");
}
