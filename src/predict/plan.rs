//! The columns that a prediction gives.

use super::table_values::{append_columns, convert_to_numbers, gather_values};
use crate::data::{Column, Header, Kind, Request, Table};
use crate::design::frame::ModelFrame;
use crate::error::{DesignError, Error, OptionName, format_name_list};
use crate::fit::{Columns, Values};
use crate::syntax::{Formula, FormulaKind, find_closest_match, parse_equations, parse_formula};

/// The columns of a prediction. By default they are the regressed parameters and the mean.
#[derive(Clone, Debug, Default)]
pub struct PredictPlan {
    /// The probabilities of the quantiles to add.
    pub quantiles: Vec<f64>,
    /// Expressions such as `"survival = P(time > 1825)"`, which replace the default columns.
    pub show: Vec<String>,
    /// The input columns to copy.
    pub keep: Vec<String>,
    /// Averages over the random effects, even for the levels that were fitted.
    pub marginal: bool,
    /// Forecasts this many rows after the last observation of each series, instead of its own rows.
    pub ahead: Option<usize>,
}

impl PredictPlan {
    /// The names and formulas of `show`. An expression with no name is named by its text.
    pub(crate) fn parse_expressions(&self) -> Result<(Vec<String>, Vec<Formula>), Error> {
        let (origin, mut expressions) = (OptionName::Show.origin(), Vec::new());
        for text in &self.show {
            match (parse_equations(origin, text), parse_formula(origin, text)) {
                (Ok(equations), _) => expressions.extend(equations.into_iter().map(|equation| {
                    match &*equation.left.kind {
                        FormulaKind::Name(name) => (name.text.clone(), equation.right),
                        _ => (equation.left.span.as_str().to_owned(), equation.right),
                    }
                })),
                (_, Ok(formula)) => expressions.push((text.trim().to_owned(), formula)),
                (Err(error), _) => return Err(error.into()),
            }
        }
        Ok(expressions.into_iter().unzip())
    }

    /// The columns of `keep`, as text, so that an identifier such as `007` is copied unchanged.
    pub(crate) fn list_kept_columns(&self, header: &Header) -> Result<Vec<Request>, Error> {
        let find = |name: &String| {
            let index = header.find(name)?.ok_or_else(|| DesignError::UnknownColumn {
                name: name.clone(),
                origin: header.origin().to_owned(),
                meant: find_closest_match(name, header.names().iter().map(String::as_str))
                    .map(str::to_owned),
                columns: format_name_list(header.names()),
            })?;
            Ok(Request { index, kind: Kind::Labels })
        };
        self.keep.iter().map(find).collect()
    }

    /// The number and the kept columns of some `rows` of a frame.
    pub(super) fn identify_rows(
        &self,
        frame: &ModelFrame,
        rows: &[usize],
    ) -> Result<Columns, Error> {
        let rows: Vec<usize> = rows.iter().map(|&row| frame.get_source_row(row)).collect();
        let mut result =
            Columns { columns: self.copy_columns(frame.table(), &rows)?, ..Columns::default() };
        append_columns(
            &mut result,
            "row",
            [("", rows.iter().map(|row| (row + 1) as f64).collect())],
        );
        result.columns.rotate_right(1);
        Ok(result)
    }

    pub(super) fn copy_columns(
        &self,
        table: &Table,
        rows: &[usize],
    ) -> Result<Vec<(String, Values)>, Error> {
        let copy = |Request { index, kind }| {
            let column = table.get(index, kind)?;
            let values = match &*column {
                Column::Labels(labels) if let Some(numbers) = convert_to_numbers(labels, rows) => {
                    Values::Numbers(numbers)
                }
                column => gather_values(column, rows),
            };
            Ok((table.header().names()[index].clone(), values))
        };
        self.list_kept_columns(table.header())?.into_iter().map(copy).collect()
    }
}
