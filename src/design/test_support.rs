//! Small models and tables for unit tests.

use super::binding::{ColumnBinding, DataSelection};
use super::frame::ModelFrame;
use super::inputs::BindingMode;
use crate::data::Table;
use crate::model::CheckedModel;

/// Compiles statements that are separated by semicolons.
pub fn compile_model(text: &str) -> CheckedModel {
    crate::Model::parse(&text.replace(';', "\n")).unwrap().inner().clone()
}

/// A column is numeric if all its cells are.
pub fn parse_table(csv: &str) -> Table<'static> {
    let rows: Vec<Vec<&str>> = csv.lines().map(|line| line.split(',').collect()).collect();
    (0..rows[0].len()).fold(Table::new(), |table, column| {
        let cells: Vec<&str> = rows[1..].iter().map(|row| row[column]).collect();
        match cells.iter().map(|cell| cell.parse()).collect::<Result<Vec<f64>, _>>() {
            Ok(values) => table.with_numbers(rows[0][column], values).unwrap(),
            Err(_) => table.with_labels(rows[0][column], &cells).unwrap(),
        }
    })
}

pub fn build_frame<'a>(model: &CheckedModel, table: &'a Table<'a>) -> ModelFrame<'a> {
    let selection = DataSelection::default();
    let binding = ColumnBinding::new(model, table.header(), selection, BindingMode::Fit).unwrap();
    ModelFrame::new(model, binding, table, None).unwrap()
}
