//! Reads a table from a sheet of an .xlsx, .xlsb, .xls or .ods workbook.
//!
//! `container` opens the file, `sheet` decodes its typed cells, and `column` combines them.

mod column;
mod container;
mod sheet;

use calamine::{Reader, SheetType, SheetVisible};

use self::column::{SheetColumn, format_cell};
pub use self::container::Container;
use self::container::WorkbookFile;
use self::sheet::{Sheet, SheetCell, SheetValue};
use super::layout::{
    Arrangement, FieldSeparation, SampleField, SampleRow, TableLayout, TableShape,
    is_sample_complete,
};
use super::options::ReadOptions;
use super::summary_rows::{LABELLED_ROWS, check_summary_rows, has_summary_label};
use crate::data::table::{
    Cell, DataError, DecimalSeparator, Header, LineMap, LocationUnit, Place, Request, Table,
    ValueFormat,
};

/// A sheet whose cells have been decoded and whose header is known.
pub struct WorkbookReader {
    sheet: Sheet,
    layout: TableLayout,
    /// The indices of the data rows among the non-empty rows.
    data_rows: std::ops::Range<usize>,
    start: Place,
    format: ValueFormat,
    checks_footer: bool,
}

impl WorkbookReader {
    pub fn open(file: &WorkbookFile, options: &ReadOptions) -> Result<Self, DataError> {
        let format = options.to_value_format()?;
        let (sheet, origin) = select_sheet(file, options)?;
        let skipped_rows =
            sheet.iter_rows().take_while(|row| (row[0].row as usize) < options.skip).count();
        let end = sheet.iter_rows().count().saturating_sub(options.skip_footer.unwrap_or(0));
        let rows =
            sample_rows(sheet.iter_rows().take(end).skip(skipped_rows), &sheet.texts, &format);
        if rows.is_empty() {
            return Err(DataError::NoRows { origin });
        }
        let start = Place { origin: Some(origin.into()), unit: LocationUnit::Row, number: 1 };
        let shape = TableShape::detect(&rows, FieldSeparation::Delimiter, options.no_header);
        let layout = TableLayout::new(&rows, &shape, None, &start, options)?;
        let checks_footer =
            options.skip_footer.is_none() && layout.arrangement == Arrangement::Table;
        Ok(Self {
            sheet,
            layout,
            data_rows: skipped_rows + shape.first_data_row..end,
            start,
            format,
            checks_footer,
        })
    }

    pub fn header(&self) -> &Header {
        &self.layout.header
    }

    pub fn read(self, requests: &[Request]) -> Result<Table<'static>, DataError> {
        let Self {
            sheet,
            layout: TableLayout { header, arrangement },
            data_rows,
            start,
            format,
            checks_footer,
        } = self;
        let rows: Vec<_> = sheet.iter_rows().take(data_rows.end).skip(data_rows.start).collect();
        let row_names =
            if let Arrangement::Pooled { row_names } = arrangement { row_names } else { 0 };
        let pooled_cells =
            || rows.iter().copied().flatten().filter(|cell| cell.column as usize >= row_names);
        let get_line = |cell: &SheetCell| u64::from(cell.row) + 1;
        let mut lines = LineMap::default();
        match arrangement {
            Arrangement::Table => rows.iter().for_each(|row| lines.push(get_line(&row[0]))),
            _ => pooled_cells().for_each(|cell| lines.push(get_line(cell))),
        }
        let mut table = Table::without_columns(header, lines, start, format.clone())?;
        for &request in requests {
            let values = match arrangement {
                Arrangement::Table => sheet.extract_column(&rows, request.index as u32),
                _ => pooled_cells().map(|cell| Some(cell.value)).collect(),
            };
            let column = SheetColumn { values: &values, texts: &sheet.texts, format: &format }
                .convert(request.kind);
            table.insert_column(
                request,
                column.map_err(|error| table.locate_error(request.index, error))?,
            )?;
        }
        if checks_footer {
            let is_label = |cell: &&SheetCell| {
                has_summary_label(format_cell(cell.value, &sheet.texts).as_bytes())
            };
            let last_cells = rows.iter().rev().take(LABELLED_ROWS).copied().flatten();
            check_summary_rows(
                &table,
                &last_cells.filter(is_label).map(get_line).collect::<Vec<_>>(),
            )?;
        }
        Ok(table)
    }
}

/// Loads the requested sheet, or else the first visible one with a number, or else with any cell.
/// Also returns its name for messages.
fn select_sheet(file: &WorkbookFile, options: &ReadOptions) -> Result<(Sheet, String), DataError> {
    let mut workbook = file.create_reader()?;
    let names = workbook.sheet_names();
    let candidates = if let Some(requested) = &options.sheet {
        let is_similar =
            |name: &&String| name.trim().to_lowercase() == requested.trim().to_lowercase();
        let by_position = || names.get(requested.parse::<usize>().ok()?.checked_sub(1)?);
        let name = names
            .iter()
            .find(|name| *name == requested)
            .or(names.iter().find(is_similar))
            .or_else(by_position);
        vec![name.cloned().ok_or_else(|| DataError::NoSuchSheet {
            origin: file.origin.to_string(),
            sheet: requested.clone(),
            sheets: names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", "),
        })?]
    } else {
        let sheets = workbook.sheets_metadata().iter();
        let visible = sheets.filter(|sheet| {
            sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet
        });
        visible.map(|sheet| sheet.name.clone()).collect()
    };
    let mut fallback = None;
    for name in candidates {
        let origin = if names.len() > 1 {
            format!("{}, sheet {name}", file.origin)
        } else {
            file.origin.to_string()
        };
        let sheet = Sheet::load(file, &mut workbook, &name, &origin, options.progress.as_ref())?;
        if sheet.has_numbers() {
            return Ok((sheet, origin));
        } else if fallback.is_none() && !sheet.cells.is_empty() {
            fallback = Some((sheet, origin));
        }
    }
    fallback.ok_or_else(|| DataError::NoRows { origin: file.origin.to_string() })
}

/// Converts the first rows for header detection, padded to one width.
fn sample_rows<'a>(
    rows: impl Iterator<Item = &'a [SheetCell]>,
    texts: &[String],
    format: &ValueFormat,
) -> Vec<SampleRow> {
    let (mut sampled, mut width) = (Vec::new(), 0);
    for row in rows {
        if is_sample_complete(sampled.len(), sampled.len() * width) {
            break;
        }
        width = row.iter().fold(width, |width, cell| width.max(cell.column as usize + 1));
        sampled.push(row);
    }
    // Above typed numbers, a text cell in the first row after any one-cell titles is a name even if
    // it reads `1` or `NA`.
    let has_numbers =
        sampled.iter().copied().flatten().any(|cell| matches!(cell.value, SheetValue::Number(_)));
    let first_row = sampled.iter().position(|row| row.len() > 1).unwrap_or(0);
    let is_all_text =
        |row: &[SheetCell]| row.iter().all(|cell| matches!(cell.value, SheetValue::Text(_)));
    let convert_row = |(index, row): (usize, &[SheetCell])| {
        let mut fields = vec![SampleField::default(); width];
        for &SheetCell { column, value, .. } in row {
            let text = format_cell(value, texts);
            let is_name = has_numbers && index == first_row && is_all_text(row);
            let cell = match value {
                _ if is_name => Cell::Text,
                SheetValue::Number(number) if number.fract() != 0.0 => {
                    Cell::Decimal(DecimalSeparator::Point, number)
                }
                _ => Cell::parse(text.as_bytes(), &format.missing),
            };
            // A cell with no text of its own must still count as filled.
            let text = if text.is_empty() { "#N/A".as_bytes() } else { text.as_bytes() };
            fields[column as usize] =
                SampleField { text: text.into(), is_quoted: false, is_name, cell };
        }
        SampleRow { line: row[0].row as usize, span: 0..0, fields }
    };
    sampled.into_iter().enumerate().map(convert_row).collect()
}
