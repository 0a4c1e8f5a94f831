//! Builds a typed column from a sheet's cells, which may be of several types.

use super::sheet::SheetValue;
use crate::data::table::{
    Cell, Column, ColumnType, Kind, Labels, TypedColumn, ValueError, ValueErrorKind, ValueFormat,
    format_value, is_missing, is_mostly_numeric, mask_missing_codes,
};

/// A spreadsheet stores numbers as text more often by accident than by design. Numerals are taken
/// for labels only if they are integers that repeat, with at most this many distinct values.
const MAX_NUMERAL_LEVELS: usize = 10;

/// The cells of one column. `None` is an empty cell.
pub struct SheetColumn<'a> {
    pub values: &'a [Option<SheetValue>],
    pub texts: &'a [String],
    pub format: &'a ValueFormat,
}

impl SheetColumn<'_> {
    pub fn convert(&self, kind: Kind) -> Result<TypedColumn<'static>, ValueError> {
        self.check_cells(
            |value| value == SheetValue::FormulaWithoutValue,
            ValueErrorKind::FormulaWithoutValue,
        )?;
        self.check_cells(
            |value| matches!(value, SheetValue::Error(_)),
            ValueErrorKind::SpreadsheetError,
        )?;
        let count = |predicate: &dyn Fn(SheetValue) -> bool| {
            self.values.iter().flatten().filter(|&&value| predicate(value)).count()
        };
        let typed_count = count(&|value| get_number(value).is_some());
        let text_count = count(&|value| {
            self.get_text(value)
                .is_some_and(|text| !is_missing(text.as_bytes(), &self.format.missing))
        });
        if typed_count == 0 || kind == Kind::Labels && text_count > 0 {
            return self.convert_to_labels(kind);
        }

        let date_count = count(&|value| matches!(value, SheetValue::Date(_)));
        let column_type = match count(&|value| matches!(value, SheetValue::Boolean(_))) {
            boolean_count if boolean_count == typed_count => ColumnType::Boolean,
            _ if 2 * date_count >= typed_count => ColumnType::Date,
            _ => ColumnType::Number,
        };
        let is_date = column_type == ColumnType::Date;
        let mismatch = || match kind {
            _ if is_date => ValueErrorKind::NotADate,
            Kind::Either => ValueErrorKind::MostlyNumbers,
            _ => ValueErrorKind::NotANumber,
        };
        let is_other_type = |value| {
            get_number(value).is_some_and(|(other, _)| (other == ColumnType::Date) != is_date)
        };
        if kind == Kind::Labels && count(&is_other_type) > 0 {
            return self.convert_to_labels(kind);
        }
        self.check_cells(is_other_type, mismatch())?;
        let to_number =
            |value: &Option<_>| value.and_then(get_number).map_or(f64::NAN, |(_, number)| number);
        let mut numbers: Vec<_> = self.values.iter().map(to_number).collect();
        if column_type == ColumnType::Number {
            mask_missing_codes(&mut numbers, &self.format.missing, None);
        }
        if text_count == 0 {
            return Ok(TypedColumn::from_numbers(column_type, numbers));
        }

        // Numbers or dates that were entered as text complete the column.
        let texts = self
            .values
            .iter()
            .map(|value| value.and_then(|value| self.get_text(value)).unwrap_or_default());
        match TypedColumn::from_texts(ColumnType::String, texts, self.format)
            .into_kind(Kind::Numbers, self.format)
        {
            Ok(parsed) => {
                let is_word = |value| {
                    self.get_text(value).is_some_and(|text| {
                        Cell::parse(text.as_bytes(), &self.format.missing) == Cell::Text
                    })
                };
                let is_present = |value| {
                    self.get_text(value)
                        .is_some_and(|text| !is_missing(text.as_bytes(), &self.format.missing))
                };
                match (is_date, parsed.column_type == ColumnType::Date) {
                    (true, true) => {}
                    (true, false) => self.check_cells(is_present, mismatch())?,
                    // The unit of `5 mg` need not be that of the numeric cells.
                    (false, _) => self.check_cells(is_word, mismatch())?,
                }
                for (number, parsed) in
                    numbers.iter_mut().zip(parsed.as_numbers().unwrap_or_default())
                {
                    *number = if number.is_nan() { *parsed } else { *number };
                }
                Ok(TypedColumn::from_numbers(
                    if is_date { column_type } else { ColumnType::Number },
                    numbers,
                ))
            }
            Err(error) if error.kind != ValueErrorKind::NotANumber => Err(error),
            Err(_) if kind == Kind::Either && !is_mostly_numeric(typed_count, text_count) => {
                self.convert_to_labels(kind)
            }
            Err(error) => Err(ValueError { kind: mismatch(), ..error }),
        }
    }

    fn convert_to_labels(&self, kind: Kind) -> Result<TypedColumn<'static>, ValueError> {
        let texts = self
            .values
            .iter()
            .map(|value| value.map(|value| self.format_cell(value)).unwrap_or_default());
        let column = TypedColumn::from_texts(ColumnType::String, texts, self.format);
        if let (Kind::Either, Column::Labels(Labels { codes, levels })) =
            (kind, &*column.as_column())
        {
            let cells: Vec<_> =
                levels.iter().map(|level| Cell::parse(level.as_bytes(), &[])).collect();
            let present = || {
                codes
                    .iter()
                    .filter_map(|&code| cells.get(code as usize))
                    .filter(|&&cell| cell != Cell::Missing)
            };
            let numeral_count = present().filter(|cell| cell.is_number()).count();
            let is_fraction =
                |cell: &Cell| matches!(cell, Cell::Decimal(..) | Cell::Ambiguous { .. });
            let are_codes = levels.len() <= MAX_NUMERAL_LEVELS.min(present().count() / 2)
                && !cells.iter().any(is_fraction);
            if is_mostly_numeric(numeral_count, present().count() - numeral_count) && !are_codes {
                let is_numeral = |value| {
                    self.get_text(value)
                        .is_some_and(|text| Cell::parse(text.as_bytes(), &[]).is_number())
                };
                self.check_cells(is_numeral, ValueErrorKind::NumberAsText)?;
            }
        }
        Ok(column)
    }

    /// Fails at the first cell that satisfies `is_invalid`.
    fn check_cells(
        &self,
        is_invalid: impl Fn(SheetValue) -> bool,
        kind: ValueErrorKind,
    ) -> Result<(), ValueError> {
        let mut cells =
            self.values.iter().enumerate().filter_map(|(row, value)| Some((row, (*value)?)));
        match cells.find(|&(_, value)| is_invalid(value) && !self.is_declared_missing(value)) {
            Some((row, SheetValue::FormulaWithoutValue)) => {
                Err(ValueError::new(row, b"=...", kind))
            }
            Some((row, value)) => {
                Err(ValueError::new(row, self.format_cell(value).as_bytes(), kind))
            }
            None => Ok(()),
        }
    }

    fn is_declared_missing(&self, value: SheetValue) -> bool {
        self.format.missing.iter().any(|token| token.trim() == self.format_cell(value))
    }

    fn get_text(&self, value: SheetValue) -> Option<&str> {
        if let SheetValue::Text(index) = value { Some(&self.texts[index as usize]) } else { None }
    }

    fn format_cell(&self, value: SheetValue) -> std::borrow::Cow<'_, str> {
        format_cell(value, self.texts)
    }
}

/// Returns a cell's value as a label or a column name. A missing value is empty.
pub fn format_cell(value: SheetValue, texts: &[String]) -> std::borrow::Cow<'_, str> {
    match value {
        SheetValue::Text(index) | SheetValue::Error(index) => (&texts[index as usize]).into(),
        _ => get_number(value)
            .map_or("".into(), |(column_type, number)| format_value(column_type, number).into()),
    }
}

fn get_number(value: SheetValue) -> Option<(ColumnType, f64)> {
    match value {
        SheetValue::Number(number) => Some((ColumnType::Number, number)),
        SheetValue::Boolean(truth) => Some((ColumnType::Boolean, truth.into())),
        SheetValue::Date(days) => Some((ColumnType::Date, days)),
        _ => None,
    }
}
