//! Any sheet gives a consistent table or an error.
//!
//! A mutated .xlsx file fails its zip checksum, so the input describes the cells of a valid one.

#![no_main]

use std::io::{Cursor, Write};

use libfuzzer_sys::fuzz_target;
use mlec_fuzz::check_reader;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

fuzz_target!(|input: &[u8]| {
    if let [layout, values, cells @ ..] = input {
        check_reader(
            &create_xlsx(&create_sheet(&String::from_utf8_lossy(cells))),
            *layout,
            *values,
        );
    }
});

/// Rows are lines, and cells are separated by `|`. A cell's first character selects its type.
fn create_sheet(rows: &str) -> String {
    let (mut sheet, mut merged) = (String::from("<worksheet><sheetData>"), String::new());
    for (row, cells) in (1..).zip(rows.lines()) {
        for (column, cell) in ('A'..='Z').zip(cells.split('|')) {
            let Some((prefix, value)) = cell.split_at_checked(1) else { continue };
            let content = match prefix {
                "@" => format!("s='1'><v>{value}</v>"),
                "~" => format!("s='2'><v>{value}</v>"),
                "?" => format!("t='b'><v>{value}</v>"),
                "!" => format!("t='d'><v>{value}</v>"),
                "#" => format!("t='e'><v>{cell}</v>"),
                "=" => format!("><f>A1</f><v>{value}</v>"),
                "^" => {
                    merged += &format!("<mergeCell ref='{value}'/>");
                    continue;
                }
                _ if cell.parse::<f64>().is_ok() => format!("><v>{cell}</v>"),
                _ => {
                    let text =
                        cell.trim_start_matches('\'').replace('&', "&amp;").replace('<', "&lt;");
                    format!("t='inlineStr'><is><t>{text}</t></is>")
                }
            };
            sheet += &format!("<c r='{column}{row}' {content}</c>");
        }
    }
    format!("{sheet}</sheetData><mergeCells>{merged}</mergeCells></worksheet>")
}

fn create_xlsx(sheet: &str) -> Vec<u8> {
    let relationship = |kind: &str, target: &str| {
        let kind =
            format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(
            "<Relationships><Relationship Id='r' Type='{kind}' Target='{target}'/></Relationships>"
        )
    };
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("_rels/.rels", &*relationship("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", "<workbook><sheets><sheet name='S' r:id='r'/></sheets></workbook>"),
        ("xl/_rels/workbook.xml.rels", &relationship("worksheet", "s.xml")),
        (
            "xl/styles.xml",
            "<styleSheet><cellXfs><xf numFmtId='0'/><xf numFmtId='14'/><xf numFmtId='46'/></cellXfs></styleSheet>",
        ),
        ("xl/s.xml", sheet),
    ] {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        writer.start_file(name, options).unwrap();
        writer.write_all(content.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}
