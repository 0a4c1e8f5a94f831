//! Lays a document out for a terminal.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::document::{Align, Block, Document, Table};
pub use super::terminal::{Colour, printable, printable_lines};

/// The wrap width. Only a table of numbers can be wider.
const WIDTH: usize = 80;
const GAP: &str = "  ";

/// The document as lines of text.
pub fn render(document: &Document, colour: Colour) -> String {
    let mut text = String::new();
    let mut previous = None;
    let mut lines = |lines: Vec<String>, style: Style| {
        let style = if colour == Colour::On { style } else { Style::new() };
        lines.iter().for_each(|line| text += &format!("{style}{line}{style:#}\n"));
    };
    for block in &document.blocks {
        if previous.replace(block).is_some_and(|previous| needs_blank_line(previous, block)) {
            lines(vec![String::new()], Style::new());
        }
        match block {
            Block::Heading(content) | Block::Verdict(content) => {
                lines(wrap_text(content, "", WIDTH), Style::new().bold());
            }
            Block::Paragraph(content) => lines(wrap_text(content, "", WIDTH), Style::new()),
            Block::Note(content) => {
                lines(wrap_text(content, "Note: ", WIDTH), AnsiColor::Yellow.on_default());
            }
            Block::Table(table) => {
                let mut titles = format_table(table);
                let rows = titles.split_off(1);
                lines(titles, Style::new().dimmed());
                lines(rows, Style::new());
            }
        }
    }
    text
}

fn needs_blank_line(previous: &Block, next: &Block) -> bool {
    let is_prose = |block: &Block| matches!(block, Block::Paragraph(_) | Block::Verdict(_));
    match previous {
        Block::Heading(_) => false,
        Block::Note(_) => !matches!(next, Block::Note(_)),
        _ => !(is_prose(previous) && is_prose(next)),
    }
}

/// Wraps `text` with a hanging indent after `label`.
fn wrap_text(text: &str, label: &str, width: usize) -> Vec<String> {
    let indent = " ".repeat(label.width());
    let options = textwrap::Options::new(width)
        .initial_indent(label)
        .subsequent_indent(&indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&printable(text), options).into_iter().map(Cow::into_owned).collect()
}

/// Returns the header line and then one line for each row.
fn format_table(table: &Table) -> Vec<String> {
    let columns = |align_decimal_point: bool| -> Vec<Vec<String>> {
        (0..table.columns.len())
            .map(|index| pad_column(table, index, align_decimal_point))
            .collect()
    };
    let width = |columns: &[Vec<String>]| -> usize {
        columns.iter().map(|cells| cells[0].width() + GAP.len()).sum()
    };
    let mut columns = Some(columns(true))
        .filter(|columns| width(columns) <= WIDTH + GAP.len())
        .unwrap_or_else(|| columns(false));
    let is_prose = table.columns.iter().all(|column| column.align == Align::Left);
    let last = columns.pop().unwrap_or_default();
    let mut lines = Vec::new();
    for (row, last) in last.iter().enumerate() {
        let start: String = columns.iter().flat_map(|cells| [cells[row].as_str(), GAP]).collect();
        if is_prose {
            lines.extend(wrap_text(last, &start, WIDTH));
        } else {
            lines.push((start + last).trim_end().to_owned());
        }
    }
    lines
}

/// Returns a column's title and cells, padded to one width.
fn pad_column(table: &Table, index: usize, align_decimal_point: bool) -> Vec<String> {
    let column = &table.columns[index];
    let mut cells: Vec<String> =
        table.rows.iter().map(|row| printable(&row[index]).into()).collect();
    if column.align == Align::Right && align_decimal_point {
        let fraction = |cell: &str| cell.find(['.', 'e']).map_or(0, |point| cell[point..].width());
        let longest = cells.iter().map(|cell| fraction(cell)).max().unwrap_or(0);
        for cell in &mut cells {
            *cell += &" ".repeat(longest - fraction(cell));
        }
    }
    cells.insert(0, printable(&column.title).into());
    let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
    for cell in &mut cells {
        let offset = if column.align == Align::Left { cell.len() } else { 0 };
        cell.insert_str(offset, &" ".repeat(width - cell.width()));
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::super::document::Column;
    use super::*;

    #[test]
    fn aligns_wide_names_and_escapes_control_characters() {
        let column = |title: &str, align| Column { title: title.into(), align };
        let rows = [["体重", "10.5"], ["a\x1b[2J", "0.125"], ["μ", "-"]];
        let table = Table {
            columns: vec![column("name", Align::Left), column("x", Align::Right)],
            rows: rows.iter().map(|row| row.map(String::from).to_vec()).collect(),
        };
        let document =
            Document { blocks: vec![Block::Table(table), Block::Note("a\u{9b}".into())] };
        let expected = [
            r"name             x",
            r"体重        10.5",
            r"a\u{1b}[2J   0.125",
            r"μ            -",
            r"",
            r"Note: a\u{9b}",
        ];
        assert_eq!(render(&document, Colour::Off).lines().collect::<Vec<_>>(), expected);
    }
}
