//! The typed cells of one worksheet, decoded by the `calamine` crate.

use calamine::{CellErrorType, Data, DataRef, Dimensions, ExcelDateTime, Reader, Sheets};
use chrono::NaiveDate;

use super::container::{Workbook, WorkbookFile};
use crate::data::io::decoder_guard::run_decoder;
use crate::data::io::options::Progress;
use crate::data::table::{DataError, LevelInterner, SECONDS_PER_DAY, datetime_to_days, parse_date};

/// The largest numbers of rows and columns that a spreadsheet program allows.
const MAX_ROWS: u32 = 1 << 24;
const MAX_COLUMNS: u32 = 1 << 14;
/// The number of cells between reports of progress.
const PROGRESS_INTERVAL: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SheetValue {
    /// A number, or a duration or time of day in seconds.
    Number(f64),
    Boolean(bool),
    /// Days since 1970.
    Date(f64),
    /// An index into [`Sheet::texts`].
    Text(u32),
    /// An error such as `#DIV/0!`, as an index into [`Sheet::texts`].
    Error(u32),
    /// `#N/A`.
    NotAvailable,
    FormulaWithoutValue,
}

/// A non-empty cell. Its row and column count from 0.
#[derive(Clone, Copy)]
pub struct SheetCell {
    pub row: u32,
    pub column: u32,
    pub value: SheetValue,
}

pub struct Sheet {
    /// In row-major order.
    pub cells: Vec<SheetCell>,
    pub texts: Vec<String>,
    /// In order of their first rows.
    pub merged_ranges: Vec<Dimensions>,
}

impl Sheet {
    /// Decodes the sheet called `name`. A second reader of `file` finds the merged
    /// ranges in parallel: they are stored after the cells, and need a pass of their own.
    pub fn load(
        file: &WorkbookFile,
        workbook: &mut Workbook,
        name: &str,
        origin: &str,
        progress: Option<&Progress>,
    ) -> Result<Self, DataError> {
        let is_ods = matches!(workbook, Sheets::Ods(_));
        let read_merged_ranges = || {
            if is_ods {
                return Ok(Vec::new());
            }
            let workbook = file.create_reader()?;
            run_decoder(origin, || match workbook {
                Sheets::Xlsx(mut xlsx) => {
                    xlsx.merge_cells_by_sheet_name(name).map_err(calamine::Error::Xlsx)
                }
                Sheets::Xlsb(mut xlsb) => {
                    xlsb.merge_cells_by_sheet_name(name).map_err(calamine::Error::Xlsb)
                }
                Sheets::Xls(xls) => {
                    xls.merge_cells_by_sheet_name(name).map_err(calamine::Error::Xls)
                }
                Sheets::Ods(_) => Ok(Vec::new()),
            })
        };
        let mut builder = SheetBuilder::default();
        let (decoded, merged_ranges) = rayon::join(
            || builder.read_cells(workbook, name, origin, progress),
            read_merged_ranges,
        );
        let (SheetBuilder { mut cells, texts }, mut merged_ranges) =
            (decoded.map(|()| builder)?, merged_ranges?);
        cells.sort_by_key(|cell| (cell.row, cell.column));
        if cells.array_windows().any(|[a, b]| (a.row, a.column) == (b.row, b.column)) {
            return Err(DataError::from_corrupt_data(origin, "a cell has two values"));
        }
        if cells.iter().any(|cell| cell.row >= MAX_ROWS || cell.column >= MAX_COLUMNS) {
            return Err(DataError::from_corrupt_data(origin, "a cell is outside the sheet"));
        }
        merged_ranges.sort_by_key(|range| range.start);
        Ok(Self { cells, texts: texts.into_levels(), merged_ranges })
    }

    pub fn has_numbers(&self) -> bool {
        self.cells
            .iter()
            .any(|cell| matches!(cell.value, SheetValue::Number(_) | SheetValue::Boolean(_)))
    }

    /// Iterates over the rows that have a non-empty cell.
    pub fn iter_rows(&self) -> impl Iterator<Item = &[SheetCell]> {
        self.cells.chunk_by(|a, b| a.row == b.row)
    }

    /// Returns the value in `column` of each of `rows`. A merged range gives its value to every
    /// cell that it covers, except in a row with no other cell, which is a heading or a note.
    pub fn extract_column(&self, rows: &[&[SheetCell]], column: u32) -> Vec<Option<SheetValue>> {
        let mut values: Vec<_> =
            rows.iter().map(|row| find_value(row, row[0].row, column)).collect();
        let mut next_row = 0;
        for Dimensions { start, end } in self
            .merged_ranges
            .iter()
            .filter(|range| (range.start.1..=range.end.1).contains(&column))
        {
            let value = find_value(&self.cells, start.0, start.1);
            // Valid ranges do not overlap, and `next_row` keeps invalid ones from taking quadratic
            // time.
            next_row = rows.partition_point(|row| row[0].row < start.0).max(next_row);
            while let Some(row) = rows.get(next_row).filter(|row| row[0].row <= end.0) {
                let is_note = row.len() == 1
                    && (row[0].row, row[0].column) == *start
                    && matches!(value, Some(SheetValue::Text(_)));
                values[next_row] = values[next_row].or(value.filter(|_| !is_note));
                next_row += 1;
            }
        }
        values
    }
}

fn find_value(cells: &[SheetCell], row: u32, column: u32) -> Option<SheetValue> {
    let index = cells.binary_search_by_key(&(row, column), |cell| (cell.row, cell.column)).ok()?;
    Some(cells[index].value)
}

#[derive(Default)]
struct SheetBuilder {
    cells: Vec<SheetCell>,
    texts: LevelInterner,
}

impl SheetBuilder {
    fn read_cells(
        &mut self,
        workbook: &mut Workbook,
        name: &str,
        origin: &str,
        progress: Option<&Progress>,
    ) -> Result<(), DataError> {
        let Sheets::Xlsx(xlsx) = workbook else {
            let range = run_decoder(origin, || workbook.worksheet_range(name))?;
            let (first_row, first_column) = range.start().unwrap_or_default();
            for (row, column, data) in range.used_cells() {
                let position = (
                    first_row.saturating_add(row as u32),
                    first_column.saturating_add(column as u32),
                );
                self.push_cell(position, data);
            }
            return Ok(());
        };
        // Only the streaming reader tells a formula with no value from an empty cell.
        let mut reader = run_decoder(origin, || xlsx.worksheet_cells_reader(name))?;
        let last_row = u64::from(reader.dimensions().end.0);
        while let Some(cell) = run_decoder(origin, || reader.next_cell_with_formula_metadata())? {
            let (row, column) = cell.pos;
            match cell.value {
                DataRef::Empty if cell.formula.is_some() => self.cells.push(SheetCell {
                    row,
                    column,
                    value: SheetValue::FormulaWithoutValue,
                }),
                DataRef::SharedString(text) => self.push_text(cell.pos, text),
                value => self.push_cell(cell.pos, &value.into()),
            }
            if let Some(progress) =
                progress.filter(|_| self.cells.len().is_multiple_of(PROGRESS_INTERVAL))
            {
                progress(row.into(), last_row.max(row.into()));
            }
        }
        Ok(())
    }

    fn push_cell(&mut self, position @ (row, column): (u32, u32), data: &Data) {
        let value = match data {
            Data::Empty => return,
            Data::Int(value) => SheetValue::Number(*value as f64),
            Data::Float(value) => SheetValue::Number(*value),
            Data::Bool(value) => SheetValue::Boolean(*value),
            Data::DateTime(time) => convert_datetime(time),
            Data::DateTimeIso(text) if let Some(days) = parse_date(text, None) => {
                SheetValue::Date(days)
            }
            Data::DurationIso(text) if let Some(seconds) = parse_iso_duration(text) => {
                SheetValue::Number(seconds)
            }
            Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => {
                return self.push_text(position, text);
            }
            Data::Error(CellErrorType::NA) => SheetValue::NotAvailable,
            Data::Error(code) => SheetValue::Error(self.texts.intern_str(&code.to_string())),
        };
        self.cells.push(SheetCell { row, column, value });
    }

    fn push_text(&mut self, (row, column): (u32, u32), text: &str) {
        if !text.trim().is_empty() {
            self.cells.push(SheetCell {
                row,
                column,
                value: SheetValue::Text(self.texts.intern_str(text.trim())),
            });
        }
    }
}

fn convert_datetime(time: &ExcelDateTime) -> SheetValue {
    /// The serial number of the year 10000.
    const MAX_SERIAL: f64 = 2_958_466.0;
    let serial = time.as_f64();
    if time.is_duration() || serial < 1.0 {
        // A spreadsheet resolves milliseconds.
        return SheetValue::Number((serial * SECONDS_PER_DAY * 1e3).round() / 1e3);
    }
    let convert_fields = || {
        let (year, month, day, hour, minute, second, millisecond) = time.to_ymd_hms_milli();
        let date = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into())?;
        date.and_hms_milli_opt(hour.into(), minute.into(), second.into(), millisecond.into())
    };
    let datetime = (serial < MAX_SERIAL).then(convert_fields).flatten();
    datetime.map_or(SheetValue::Number(serial), |datetime| {
        SheetValue::Date(datetime_to_days(datetime, 0))
    })
}

/// Parses OpenDocument's `PT1H30M00S` as seconds.
fn parse_iso_duration(text: &str) -> Option<f64> {
    let (hours, rest) = text.strip_prefix("PT")?.strip_suffix('S')?.split_once('H')?;
    let (minutes, seconds) = rest.split_once('M')?;
    [hours, minutes, seconds]
        .iter()
        .try_fold(0.0, |total, field| Some(total * 60.0 + field.parse::<f64>().ok()?))
}
