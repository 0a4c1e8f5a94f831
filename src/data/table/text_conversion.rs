//! Infers the type of a text column and converts it to numbers, parsing each distinct text once.

use rayon::prelude::*;

use super::cell::{Cell, DecimalSeparator, SeparatorCounts, is_mostly_numeric};
use super::column::{ColumnType, Labels};
use super::date::DateCandidates;
use super::error::{ValueError, ValueErrorKind, format_excerpt};
use super::levels::count_rows;
use super::quantity::{Quantity, QuantityKind, is_interval};
use super::value_format::{PercentScale, ValueFormat};

/// Enough dates to amortise the cost of waking a thread.
const DATES_PER_TASK: usize = 4096;

/// A numeric type, and the value of each level. NaN is missing.
pub(crate) type LevelValues = (ColumnType, Vec<f64>);

/// The levels of a text column, parsed as numbers where possible.
pub(crate) struct TextConverter<'a> {
    labels: &'a Labels,
    format: &'a ValueFormat,
    cells: Vec<Cell>,
    row_counts: Vec<usize>,
}

impl<'a> TextConverter<'a> {
    pub fn new(labels: &'a Labels, format: &'a ValueFormat) -> Self {
        let cells =
            labels.levels.iter().map(|l| Cell::parse(l.as_bytes(), &format.missing)).collect();
        Self { labels, format, cells, row_counts: count_rows(&labels.codes) }
    }

    /// Returns the values of a column of numbers, Booleans, dates or quantities, and `None` for
    /// labels. A column that is mostly of one of these types, but not entirely, is an error.
    pub fn infer_values(&self) -> Result<Option<LevelValues>, ValueError> {
        if !self.cells.contains(&Cell::Text) {
            let is_boolean =
                !self.cells.iter().any(|cell| cell.is_number()) && !self.cells.is_empty();
            let column_type = if is_boolean { ColumnType::Boolean } else { ColumnType::Number };
            return Ok(Some((column_type, self.resolve_numbers(&self.cells, "")?)));
        }
        if self.is_majority(|level| self.cells[level].is_number()) {
            return Err(self.create_text_error(ValueErrorKind::MostlyNumbers));
        }
        if let Some(days) = self.parse_dates()? {
            return Ok(Some((ColumnType::Date, days)));
        }
        Ok(self.parse_quantities()?.map(|values| (ColumnType::Number, values)))
    }

    /// Creates an error at the first row that is not a number.
    pub fn create_text_error(&self, kind: ValueErrorKind) -> ValueError {
        self.labels.create_error(|level| self.cells[level] == Cell::Text, kind)
    }

    /// Returns each level's days since 1970, or `None` if the column is not mostly dates.
    pub fn parse_dates(&self) -> Result<Option<Vec<f64>>, ValueError> {
        let levels = self.labels.levels.par_iter().with_min_len(DATES_PER_TASK);
        let dates: Vec<_> = levels.map(|level| DateCandidates::parse(level)).collect();
        if !self.is_majority(|level| dates[level].is_some()) {
            return Ok(None);
        }
        let compute_days = |order| -> Vec<Option<f64>> {
            let days = dates.iter().zip(&self.cells).map(|(date, cell)| match cell {
                Cell::Missing => Some(f64::NAN),
                _ => date.as_ref()?.get_days(order),
            });
            days.collect()
        };
        let orders =
            self.format.date_order.map_or(DateCandidates::ORDERS.into(), |order| vec![order]);
        let mut candidates: Vec<_> = orders.into_iter().map(compute_days).collect();
        candidates.sort_by_cached_key(|days| days.iter().filter(|days| days.is_none()).count());
        let best = &candidates[0];
        self.check_levels(|level| best[level].is_none(), ValueErrorKind::NotADate)?;
        if self.format.date_order.is_none() {
            let is_short = |level: usize| dates[level].is_some_and(|date| date.has_two_digit_year);
            self.check_levels(is_short, ValueErrorKind::TwoDigitYear)?;
        }
        for other in candidates[1..].iter().filter(|days| !days.contains(&None)) {
            self.check_levels(|level| best[level] != other[level], ValueErrorKind::AmbiguousDate)?;
        }
        Ok(Some(best.iter().flatten().copied().collect()))
    }

    /// Returns each level's value in the column's one unit, or `None` if the column holds labels.
    fn parse_quantities(&self) -> Result<Option<Vec<f64>>, ValueError> {
        let levels = &self.labels.levels;
        let quantities: Vec<_> = levels.iter().map(|level| Quantity::parse(level)).collect();
        let has_kind = |level: usize, kind| quantities[level].is_some_and(|q| q.kind == kind);
        let is_measured =
            |level: usize| quantities[level].is_some_and(|q| q.kind != QuantityKind::Bound);
        let most_frequent = (0..self.row_counts.len())
            .filter(|&level| is_measured(level))
            .max_by_key(|&level| self.row_counts[level]);
        // Bounds alone, or among intervals, are the names of classes.
        let Some((reference, Some(Quantity { unit, kind, .. }))) =
            most_frequent.map(|level| (level, quantities[level]))
        else {
            return Ok(None);
        };
        let has_unit = |level: usize| quantities[level].is_some_and(|q| q.unit == unit);
        let is_word_unit = kind == QuantityKind::NumberAndWord
            && self.count_rows_where(|level| has_unit(level) && level != reference) > 0;
        let is_quantity = |level: usize| {
            quantities[level].is_some()
                && (!has_kind(level, QuantityKind::NumberAndWord) || is_word_unit)
        };
        if !self.is_majority(is_quantity) || levels.iter().any(|level| is_interval(level)) {
            return Ok(None);
        }
        self.check_levels(|level| has_kind(level, QuantityKind::Bound), ValueErrorKind::Bound)?;
        self.check_levels(
            |level| has_kind(level, QuantityKind::ShortTime),
            ValueErrorKind::AmbiguousTime,
        )?;
        let other = format_excerpt(levels[reference].as_bytes());
        self.check_levels(|level| !has_unit(level), ValueErrorKind::MixedUnits { other })?;

        let divisor = match self.format.percent_scale {
            None if unit == "%" => {
                return Err(self.create_text_error(ValueErrorKind::AmbiguousPercent));
            }
            Some(PercentScale::Fraction) if unit == "%" => 100.0,
            _ => 1.0,
        };
        let cells: Vec<_> =
            quantities.iter().map(|q| q.map_or(Cell::Missing, |q| q.number)).collect();
        let mut values = self.resolve_numbers(&cells, unit)?;
        for (value, quantity) in values.iter_mut().zip(&quantities) {
            *value /= if quantity.is_some_and(|q| q.is_negated) { -divisor } else { divisor };
        }
        Ok(Some(values))
    }

    /// Converts one numeric cell for each level, under the column's decimal separator.
    fn resolve_numbers(&self, cells: &[Cell], unit: &str) -> Result<Vec<f64>, ValueError> {
        let counts = SeparatorCounts::from_cells(cells.iter().copied());
        let implied = match unit {
            "$" | "£" | "¥" => Some(DecimalSeparator::Point),
            // Amounts in euros are written with either separator.
            _ => {
                counts.get_most_likely().filter(|_| unit != "€" && !self.format.is_point_ambiguous)
            }
        };
        let separator = self.format.decimal_separator.or(counts.get_majority()).or(implied);
        let kind = separator.map_or(ValueErrorKind::AmbiguousDecimal, |separator| {
            ValueErrorKind::MixedDecimals { separator: separator.to_byte().into() }
        });
        self.check_levels(|level| cells[level].to_number(separator).is_none(), kind)?;
        Ok(cells.iter().map(|cell| cell.to_number(separator).unwrap_or(f64::NAN)).collect())
    }

    /// Fails at the first row that is not missing and whose level satisfies `is_invalid`.
    fn check_levels(
        &self,
        is_invalid: impl Fn(usize) -> bool,
        kind: ValueErrorKind,
    ) -> Result<(), ValueError> {
        if self.count_rows_where(&is_invalid) == 0 {
            return Ok(());
        }
        Err(self
            .labels
            .create_error(|level| self.cells[level] != Cell::Missing && is_invalid(level), kind))
    }

    fn is_majority(&self, predicate: impl Fn(usize) -> bool) -> bool {
        let matching = self.count_rows_where(predicate);
        matching > 0 && is_mostly_numeric(matching, self.count_rows_where(|_| true) - matching)
    }

    /// Counts the rows that are not missing and whose level satisfies `predicate`.
    fn count_rows_where(&self, predicate: impl Fn(usize) -> bool) -> usize {
        let counts = self.row_counts.iter().enumerate();
        counts
            .filter(|&(level, _)| self.cells[level] != Cell::Missing && predicate(level))
            .map(|(_, count)| count)
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::table::value_format::DateOrder;

    /// Converts texts separated by `|`, and describes the result.
    fn convert(texts: &str, format: &ValueFormat) -> String {
        let levels: Vec<String> = texts.split('|').map(String::from).collect();
        let labels = Labels { codes: (0..levels.len() as u32).collect(), levels };
        match TextConverter::new(&labels, format).infer_values() {
            Ok(Some((column_type, values))) => format!("{column_type:?} {values:?}"),
            Ok(None) => "labels".into(),
            Err(error) => format!("{} {:?}", error.value, error.kind),
        }
    }

    #[test]
    fn infers_each_type_or_names_the_ambiguity() {
        for (texts, expected) in [
            ("yes|No|NA", "Boolean [1.0, 0.0, NaN]"),
            ("1,5|2", "Number [1.5, 2.0]"),
            ("1,234|2", "1,234 AmbiguousDecimal"),
            ("1|2|x", "x MostlyNumbers"),
            ("1970-01-02|NA|3 Jan 1970", "Date [1.0, NaN, 2.0]"),
            ("02/01/1970|13/01/1970", "Date [1.0, 12.0]"),
            ("01/02/1970|01/13/1970", "Date [1.0, 12.0]"),
            ("01/01/1970|02/01/1970", "02/01/1970 AmbiguousDate"),
            ("13/01/1970|14/01/1970|01/15/1970", "01/15/1970 NotADate"),
            ("13/01/70|14/01/70", "13/01/70 TwoDigitYear"),
            ("1970-01-02|1970-01-03|1970-02-30", "1970-02-30 NotADate"),
            ("3 Mai 2020|4 Mai 2020", "3 Mai 2020 NotADate"),
            ("$1,200|($5)", "Number [1200.0, -5.0]"),
            ("1.200 €|950 €", "1.200 € AmbiguousDecimal"),
            ("5 mg|2,5 mg", "Number [5.0, 2.5]"),
            ("1 day|2 days", "Number [1.0, 2.0]"),
            ("0:00:10|0:01:00", "Number [10.0, 60.0]"),
            ("1:30|2:45", "1:30 AmbiguousTime"),
            ("5 g|5 mg|6 mg", "5 g MixedUnits { other: \"6 mg\" }"),
            ("5%|10%", "5% AmbiguousPercent"),
            ("<0.05|<0.01|0.3", "<0.05 Bound"),
            ("<50|>=50", "labels"),
            ("<1l|1-2l|2l|>2l", "labels"),
            ("1 agree|2 disagree", "labels"),
            ("2WD|4WD", "labels"),
        ] {
            assert_eq!(convert(texts, &ValueFormat::default()), expected, "{texts}");
        }
    }

    #[test]
    fn options_resolve_ambiguities() {
        let format = ValueFormat {
            date_order: Some(DateOrder::MonthFirst),
            percent_scale: Some(PercentScale::Fraction),
            ..ValueFormat::default()
        };
        assert_eq!(convert("01/01/1970|02/01/70", &format), "Date [0.0, 31.0]");
        assert_eq!(convert("5%|12.5 %", &format), "Number [0.05, 0.125]");
    }
}
