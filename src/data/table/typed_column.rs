//! A column with its type, and its conversion to the numbers or labels that a model needs.

use std::borrow::Cow;

use super::buffer::NumberBuffer;
use super::cell::{Cell, mask_missing_codes};
use super::column::{Column, ColumnType, Kind, Labels, Numbers, Summary};
use super::date::{DateCandidates, format_date};
use super::error::{ValueError, ValueErrorKind};
use super::levels::LevelInterner;
use super::quantity::Quantity;
use super::text_conversion::TextConverter;
use super::value_format::{LabelMatching, ValueFormat};

/// A column as a table stores it.
#[derive(Debug)]
pub(crate) struct TypedColumn<'a> {
    pub column_type: ColumnType,
    storage: ColumnStorage<'a>,
}

#[derive(Debug)]
enum ColumnStorage<'a> {
    Column(Column<'a>),
    Buffer(NumberBuffer, Summary),
}

impl<'a> TypedColumn<'a> {
    pub fn from_numbers(column_type: ColumnType, values: impl Into<Cow<'a, [f64]>>) -> Self {
        Self { column_type, storage: ColumnStorage::Column(Column::Numbers(Numbers::new(values))) }
    }

    pub fn from_buffer(column_type: ColumnType, buffer: NumberBuffer, summary: Summary) -> Self {
        Self { column_type, storage: ColumnStorage::Buffer(buffer, summary) }
    }

    /// Creates a text column from the `codes` that `interner` assigned.
    pub fn from_codes(
        column_type: ColumnType,
        codes: Vec<u32>,
        interner: LevelInterner,
        format: &ValueFormat,
    ) -> Self {
        let raw = Labels { codes, levels: interner.into_levels() };
        let labels = raw.normalize(column_type, format);
        let may_have_unused = column_type != ColumnType::Text;
        Self::from_labels(
            column_type,
            if may_have_unused { labels.remove_unused_levels() } else { labels },
        )
    }

    pub fn from_texts(
        column_type: ColumnType,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
        format: &ValueFormat,
    ) -> Self {
        let mut interner = LevelInterner::default();
        let codes = texts.into_iter().map(|text| interner.intern_str(text.as_ref())).collect();
        Self::from_codes(column_type, codes, interner, format)
    }

    fn from_labels(column_type: ColumnType, labels: Labels) -> Self {
        Self { column_type, storage: ColumnStorage::Column(Column::Labels(labels)) }
    }

    pub fn as_column(&self) -> Cow<'_, Column<'_>> {
        match &self.storage {
            ColumnStorage::Column(column) => Cow::Borrowed(column),
            ColumnStorage::Buffer(buffer, summary) => {
                let numbers = Numbers { values: buffer.as_slice().into(), summary: *summary };
                Cow::Owned(Column::Numbers(numbers))
            }
        }
    }

    /// Returns the values, unless they are stored as labels.
    pub fn as_numbers(&self) -> Option<&[f64]> {
        match &self.storage {
            ColumnStorage::Column(Column::Numbers(numbers)) => Some(&numbers.values),
            ColumnStorage::Column(Column::Labels(_)) => None,
            ColumnStorage::Buffer(buffer, _) => Some(buffer.as_slice()),
        }
    }

    pub fn len(&self) -> usize {
        match &*self.as_column() {
            Column::Numbers(numbers) => numbers.values.len(),
            Column::Labels(labels) => labels.codes.len(),
        }
    }

    pub fn into_column(self) -> Column<'a> {
        match self.storage {
            ColumnStorage::Column(column) => column,
            ColumnStorage::Buffer(buffer, summary) => {
                Column::Numbers(Numbers { values: buffer.as_slice().to_vec().into(), summary })
            }
        }
    }

    /// Removes the rows after the first `row_count`.
    #[cfg(feature = "parquet")]
    pub fn truncate(mut self, row_count: usize) -> Self {
        if let Some(values) = self.as_numbers().filter(|values| values.len() > row_count) {
            return Self::from_numbers(self.column_type, values[..row_count].to_vec());
        }
        if let ColumnStorage::Column(Column::Labels(labels)) = &mut self.storage
            && labels.codes.len() > row_count
        {
            labels.codes.truncate(row_count);
            *labels = std::mem::take(labels).remove_unused_levels();
        }
        self
    }

    /// Converts a column that was just read to `kind`.
    pub fn into_kind(self, kind: Kind, format: &ValueFormat) -> Result<Self, ValueError> {
        if let Some(converted) = self.convert(kind, format)? {
            return Ok(converted);
        }
        let Self { column_type, storage: ColumnStorage::Column(Column::Labels(labels)) } = self
        else {
            return Ok(self);
        };
        let is_date = |level: &String| DateCandidates::parse(level).is_some();
        if !column_type.is_categorical()
            && labels.levels.iter().all(is_date)
            && let Ok(Some(days)) = TextConverter::new(&labels, format).parse_dates()
        {
            return Ok(Self::from_labels(ColumnType::Date, labels.reformat(&days, format_date)));
        }
        let is_boolean =
            |level: &String| matches!(Cell::parse(level.as_bytes(), &[]), Cell::Boolean(_));
        let (column_type, matching) =
            if !column_type.is_categorical() && labels.levels.iter().all(is_boolean) {
                (ColumnType::Boolean, format.label_matching.or(Some(LabelMatching::IgnoreCase)))
            } else {
                (column_type, format.label_matching)
            };
        Ok(Self::from_labels(column_type, labels.merge_case_variants(matching)?))
    }

    /// Converts between numbers and labels, or returns `None` if the column already suits `kind`.
    pub fn convert<'any>(
        &self,
        kind: Kind,
        format: &ValueFormat,
    ) -> Result<Option<TypedColumn<'any>>, ValueError> {
        let column = self.as_column();
        let labels = match (&*column, kind) {
            (Column::Numbers(numbers), Kind::Labels) => {
                let format_level = |value| format_value(self.column_type, value);
                let labels = Labels::from_formatted_numbers(&numbers.values, format_level);
                return Ok(Some(TypedColumn::from_labels(self.column_type, labels)));
            }
            (Column::Numbers(_), _) | (_, Kind::Labels) => return Ok(None),
            (_, Kind::Either) if self.column_type.is_categorical() => return Ok(None),
            (Column::Labels(labels), _) => labels,
        };
        // A typed string is a label even if it is a numeral.
        let is_numeral = |level: &String| Cell::parse(level.as_bytes(), &[]).is_number();
        let has_unit_or_bound =
            |level: &String| !is_numeral(level) && Quantity::parse(level).is_some();
        if (kind, self.column_type) == (Kind::Either, ColumnType::String)
            && labels.levels.iter().any(is_numeral)
            && !labels.levels.iter().any(has_unit_or_bound)
        {
            return Ok(None);
        }
        let converter = TextConverter::new(labels, format);
        let (column_type, mut level_values) = match (converter.infer_values(), kind) {
            (Ok(Some(values)), _) => values,
            (Ok(None), Kind::Either) => return Ok(None),
            (Ok(None), _)
            | (Err(ValueError { kind: ValueErrorKind::MostlyNumbers, .. }), Kind::Numbers) => {
                return Err(converter.create_text_error(ValueErrorKind::NotANumber));
            }
            (Err(error), _) => return Err(error),
        };
        if column_type == ColumnType::Number {
            mask_missing_codes(&mut level_values, &format.missing, format.decimal_separator);
        }
        let get_value = |&code: &u32| level_values.get(code as usize).copied().unwrap_or(f64::NAN);
        Ok(Some(TypedColumn::from_numbers(
            column_type,
            labels.codes.iter().map(get_value).collect::<Vec<_>>(),
        )))
    }
}

/// Formats a value of a numeric type as a label.
pub(crate) fn format_value(column_type: ColumnType, value: f64) -> String {
    match column_type {
        ColumnType::Date => format_date(value),
        ColumnType::Boolean => if value == 0.0 { "FALSE" } else { "TRUE" }.into(),
        _ => value.to_string(),
    }
}
