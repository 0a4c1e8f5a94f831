//! Columns in memory, read from a file or borrowed from the caller.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use super::cell::{Cell, normalize_nfc, trim};
use super::column::{Column, ColumnType, Kind, Request, Summary};
use super::date::parse_date;
use super::error::{DataError, ValueError};
use super::header::Header;
use super::levels::fold_case;
use super::location::{LineMap, LocationUnit, Place};
use super::typed_column::TypedColumn;
use super::value_format::{LabelMatching, ValueFormat};

/// Columns of equal length. Rows with missing values are kept.
#[derive(Debug)]
pub struct Table<'a> {
    header: Header,
    columns: Vec<(Request, TypedColumn<'a>)>,
    lines: LineMap,
    start: Place,
    format: ValueFormat,
    /// Describes the rows in other processes, if this table is only a sample of them.
    pub(crate) population: Option<Arc<dyn Any + Send + Sync>>,
}

impl<'a> Table<'a> {
    /// A table with no columns yet.
    pub fn new() -> Self {
        Self {
            header: Header::new("the table".into(), Vec::new()),
            columns: Vec::new(),
            lines: LineMap::default(),
            start: Place { origin: None, unit: LocationUnit::Row, number: 1 },
            format: ValueFormat::default(),
            population: None,
        }
    }

    /// Adds a column of numbers, without a copy. NaN is missing.
    pub fn with_numbers(
        self,
        name: &str,
        values: impl Into<Cow<'a, [f64]>>,
    ) -> Result<Self, DataError> {
        self.with_column(name, Kind::Numbers, TypedColumn::from_numbers(ColumnType::Number, values))
    }

    /// Adds a column of categories. Empty text, `NA` and the like are missing, as in a file.
    pub fn with_labels(
        self,
        name: &str,
        labels: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, DataError> {
        let column = TypedColumn::from_texts(ColumnType::Text, labels, &self.format);
        self.with_column(name, Kind::Either, column)
    }

    /// The names of all the source's columns, read or not.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The number of rows, including those with missing values.
    pub fn rows(&self) -> usize {
        self.lines.row_count()
    }

    /// Returns a column: borrowed if it is stored as `kind`, and converted otherwise.
    pub fn get(&self, index: usize, kind: Kind) -> Result<Cow<'_, Column<'_>>, DataError> {
        let (stored_kind, column) = self.find_column(Request { index, kind })?;
        let converted =
            if stored_kind == kind { Ok(None) } else { column.convert(kind, &self.format) };
        let converted = converted.map_err(|error| self.locate_error(index, error))?;
        Ok(converted.map_or_else(|| column.as_column(), |column| Cow::Owned(column.into_column())))
    }

    /// Returns the source location of `row`, counted from 0.
    pub fn place(&self, row: usize) -> Place {
        self.start.with_number(self.lines.get_line(row))
    }

    pub(crate) fn get_column_type(&self, request: Request) -> Result<ColumnType, DataError> {
        Ok(self.find_column(request)?.1.column_type)
    }

    /// Returns the index of the level that `text` denotes: the one with that text, or else with the
    /// same number, truth value or date, or else with that text in any letter case if case is
    /// ignored.
    pub(crate) fn find_level(
        &self,
        levels: &[String],
        text: &str,
        column_type: ColumnType,
    ) -> Option<usize> {
        let text = normalize_nfc(trim(text.as_bytes()));
        let parse = |text: &str| match column_type {
            ColumnType::Date => {
                parse_date(text, None).or_else(|| parse_date(text, self.format.date_order))
            }
            ColumnType::Boolean | ColumnType::Number => {
                Cell::parse(text.as_bytes(), &[]).to_number(None)
            }
            _ => None,
        };
        let by_value = || {
            parse(&text)
                .and_then(|value| levels.iter().position(|level| parse(level) == Some(value)))
        };
        let by_folded_case = || {
            let folded = (self.format.label_matching == Some(LabelMatching::IgnoreCase))
                .then(|| fold_case(&text))?;
            levels.iter().position(|level| fold_case(level) == folded)
        };
        levels.iter().position(|level| *level == text).or_else(by_value).or_else(by_folded_case)
    }

    /// The form of `label` in which the labels of one level are equal.
    pub(crate) fn fold_label(&self, label: &str) -> String {
        let ignores_case = self.format.label_matching == Some(LabelMatching::IgnoreCase);
        if ignores_case { fold_case(label) } else { label.to_owned() }
    }

    /// Returns each row's signed distance from the date `text`, or NaN where it is missing.
    pub(crate) fn subtract_date(&self, index: usize, text: &str) -> Result<Vec<f64>, DataError> {
        let create_error = |reason| DataError::NotComparable {
            origin: self.header.origin().to_owned(),
            column: self.header.names[index].clone(),
            text: text.to_owned(),
            reason,
        };
        let (_, stored) = self.find_column(Request { index, kind: Kind::Either })?;
        let converted = stored.convert(Kind::Numbers, &self.format).ok().flatten();
        let column = converted.as_ref().unwrap_or(stored);
        let days = column.as_numbers().filter(|_| column.column_type == ColumnType::Date);
        let days = days.ok_or_else(|| create_error("it does not hold dates"))?;
        let date = parse_date(text, None).or_else(|| parse_date(text, self.format.date_order));
        let date = date.ok_or_else(|| create_error("the text is not a date such as 2020-01-31"))?;
        Ok(days.iter().map(|days| days - date).collect())
    }

    /// Creates a table for a reader to fill, or fails if it would have no rows.
    pub(crate) fn without_columns(
        header: Header,
        lines: LineMap,
        start: Place,
        format: ValueFormat,
    ) -> Result<Self, DataError> {
        if lines.row_count() == 0 {
            return Err(DataError::NoRows { origin: header.origin().to_owned() });
        }
        Ok(Self { header, columns: Vec::new(), lines, start, format, population: None })
    }

    /// Stores the column that was read for `request`, converted to the requested type.
    pub(crate) fn insert_column(
        &mut self,
        request: Request,
        column: TypedColumn<'a>,
    ) -> Result<(), DataError> {
        let column = column.into_kind(request.kind, &self.format);
        self.columns
            .push((request, column.map_err(|error| self.locate_error(request.index, error))?));
        Ok(())
    }

    pub(crate) fn locate_error(&self, index: usize, error: ValueError) -> DataError {
        let place = self.place(error.row);
        error.into_data_error(place, self.header.names[index].clone())
    }

    /// Iterates over the index, values and summary of each column of plain numbers, once each.
    pub(crate) fn iter_number_columns(&self) -> impl Iterator<Item = (usize, &[f64], Summary)> {
        self.columns.chunk_by(|a, b| a.0.index == b.0.index).filter_map(|columns| {
            let (Request { index, .. }, column) =
                columns.iter().find(|(_, column)| column.as_numbers().is_some())?;
            let Column::Numbers(numbers) = &*column.as_column() else { return None };
            (column.column_type == ColumnType::Number).then_some((
                *index,
                column.as_numbers()?,
                numbers.summary,
            ))
        })
    }

    /// Returns all the values as one sample, row by row as in a text file.
    pub(crate) fn pool_columns(self, header: Header) -> Result<Table<'static>, DataError> {
        let columns: Vec<_> =
            self.columns.iter().filter_map(|(_, column)| column.as_numbers()).collect();
        let (mut values, mut lines) = (Vec::new(), LineMap::default());
        for row in 0..self.rows() {
            for column in &columns {
                values.push(column[row]);
                lines.push(self.lines.get_line(row));
            }
        }
        let mut pooled = Table::without_columns(header, lines, self.start, self.format)?;
        pooled.insert_column(
            Request { index: 0, kind: Kind::Numbers },
            TypedColumn::from_numbers(ColumnType::Number, values),
        )?;
        Ok(pooled)
    }

    /// Returns the column that was stored for `request`, or else for another kind, with that kind.
    fn find_column(
        &self,
        Request { index, kind }: Request,
    ) -> Result<(Kind, &TypedColumn<'a>), DataError> {
        let name = self.header.get_name(index)?;
        let stored = self.columns.iter().filter(|(request, _)| request.index == index);
        match stored.max_by_key(|(request, _)| request.kind == kind) {
            Some((request, column)) => Ok((request.kind, column)),
            None => Err(DataError::NotRead {
                origin: self.header.origin().to_owned(),
                column: name.to_owned(),
            }),
        }
    }

    fn with_column(
        mut self,
        name: &str,
        kind: Kind,
        column: TypedColumn<'a>,
    ) -> Result<Self, DataError> {
        if !self.columns.is_empty() && column.len() != self.rows() {
            return Err(DataError::UnequalLengths {
                column: name.to_owned(),
                found: column.len(),
                expected: self.rows(),
            });
        }
        self.header.is_named = true;
        self.push_column(name, kind, column);
        Ok(self)
    }

    fn push_column(&mut self, name: &str, kind: Kind, column: TypedColumn<'a>) {
        if self.rows() == 0 {
            self.lines.push_consecutive(1, column.len());
        }
        let index = self.header.names.len();
        self.header.names.push(name.to_owned());
        self.header.data_column_indices.push(index);
        self.columns.push((Request { index, kind }, column));
    }
}

/// The rank of each of `labels` in the order of a column's levels.
pub(crate) fn rank_labels(labels: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<u32> {
    match TypedColumn::from_texts(ColumnType::String, labels, &ValueFormat::default()).into_column()
    {
        Column::Labels(labels) => labels.codes,
        Column::Numbers(_) => Vec::new(),
    }
}

impl Default for Table<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> From<&'a [f64]> for Table<'a> {
    /// One sample, as a column with no name.
    fn from(values: &'a [f64]) -> Self {
        let mut table = Self::new();
        table.push_column(
            "1",
            Kind::Numbers,
            TypedColumn::from_numbers(ColumnType::Number, values),
        );
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Labels;

    #[test]
    fn borrows_and_converts_columns() -> Result<(), DataError> {
        let x = [10.0, 9.0, f64::NAN];
        let table = Table::new().with_numbers("x", &x[..])?.with_labels("g", ["b", "NA", "a"])?;
        let borrowed = table.get(0, Kind::Either)?;
        assert!(matches!(&*borrowed, Column::Numbers(n) if n.values.as_ptr() == x.as_ptr()));
        let levels = vec!["9".to_owned(), "10".to_owned()];
        let expected = Labels { codes: vec![1, 0, Labels::MISSING], levels };
        assert!(matches!(&*table.get(0, Kind::Labels)?, Column::Labels(l) if *l == expected));
        let error = table.get(1, Kind::Numbers).unwrap_err().to_string();
        assert!(error.starts_with("row 1, column `g`: `b` is not a number"), "{error}");
        assert!(matches!(
            table.with_numbers("y", vec![1.0]),
            Err(DataError::UnequalLengths { .. })
        ));
        Ok(())
    }
}
