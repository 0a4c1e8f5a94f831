//! Draws or predictions.

use super::blocks::{Document, Table};
use crate::fit::{Columns, Values};
use crate::output::rounding::{ABSENT, format_exact, format_number};

/// One table, with a row for each row of the result.
pub fn columns(Columns { columns, notes, .. }: &Columns) -> Document {
    let (mut document, mut table) = (Document::default(), Table::default());
    for (name, values) in columns {
        let cells: Vec<String> = match values {
            Values::Numbers(numbers) => {
                table = table.with_number_columns([name]);
                numbers
                    .iter()
                    .map(|&x| if x.fract() == 0.0 { format_exact(x) } else { format_number(x) })
                    .collect()
            }
            Values::Labels(labels) => {
                table = table.with_text_column(name);
                let get_level =
                    |&code: &u32| labels.levels.get(code as usize).map_or(ABSENT, String::as_str);
                labels.codes.iter().map(get_level).map(str::to_owned).collect()
            }
        };
        table.rows.resize(cells.len(), Vec::new());
        table.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
    }
    document.add_table(table);
    document.add_notes(notes);
    document
}
