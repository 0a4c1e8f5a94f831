//! The values of a model's inputs on some rows of a table.

use std::borrow::Cow;

use super::binding::ColumnBinding;
use super::inputs::evaluate_data_formula;
use crate::data::{Column, Labels, Numbers, Table};
use crate::expr::{ColumnId, Expr, Leaf};

pub struct InputColumns<'a> {
    pub table: &'a Table<'a>,
    pub row_count: usize,
    /// Indexed by input.
    pub values: Vec<Option<Cow<'a, Column<'a>>>>,
}

impl<'a> InputColumns<'a> {
    pub fn get(&self, input: usize) -> Option<&Column<'a>> {
        self.values[input].as_deref()
    }

    pub fn get_numeric(&self, input: usize) -> Option<&Numbers<'a>> {
        if let Some(Column::Numbers(numbers)) = self.get(input) { Some(numbers) } else { None }
    }

    pub fn get_categorical(&self, input: usize) -> Option<&Labels> {
        if let Some(Column::Labels(labels)) = self.get(input) { Some(labels) } else { None }
    }

    /// An input's column name in the file, or the text that defines it.
    pub fn get_name<'s>(&'s self, binding: &'s ColumnBinding, input: usize) -> &'s str {
        match binding.input_requests[input] {
            Some(request) => &self.table.header().names()[request.index],
            None => &binding.scope.inputs[input].name,
        }
    }

    fn get_leaf_values(&self, leaf: Leaf) -> &[f64] {
        let Leaf::Column(ColumnId(input)) = leaf else { return &[] };
        self.get_numeric(input).map_or(&[], |numbers| &numbers.values)
    }

    pub fn evaluate_formula(&self, formula: &Expr) -> Numbers<'a> {
        if let Some(Leaf::Column(ColumnId(input))) = formula.as_leaf()
            && let Some(numbers) = self.get_numeric(input)
        {
            return numbers.clone();
        }
        let get_column = |input| self.get_leaf_values(Leaf::Column(ColumnId(input)));
        Numbers::new(evaluate_data_formula(formula, self.row_count, get_column))
    }

    /// A predicate for the rows on which an input of `formula` is missing.
    pub fn build_missing_predicate(&self, formula: &Expr) -> impl Fn(usize) -> bool {
        let columns: Vec<&[f64]> =
            formula.collect_leaves().into_iter().map(|leaf| self.get_leaf_values(leaf)).collect();
        move |row| columns.iter().any(|column| column[row].is_nan())
    }
}
