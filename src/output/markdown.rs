//! Renders a document as GitHub-flavoured Markdown, which pandoc also converts.

use unicode_width::UnicodeWidthStr;

use super::document::{Align, Block, Document, Table};
use super::text::printable;

/// The document's headings, sentences and pipe tables.
pub fn render(document: &Document) -> String {
    let render_block = |block: &Block| match block {
        Block::Heading(text) => format!("### {}\n", escape_text(text)),
        Block::Paragraph(text) | Block::Verdict(text) => format!("{}\n", escape_text(text)),
        Block::Note(text) => format!("Note: {}\n", escape_text(text)),
        Block::Table(table) => render_table(table),
    };
    document.blocks.iter().map(render_block).collect::<Vec<_>>().join("\n")
}

fn render_table(Table { columns, rows }: &Table) -> String {
    /// A delimiter cell needs a colon and at least two hyphens.
    const MIN_WIDTH: usize = 3;
    let header = columns.iter().map(|column| escape_text(&column.title)).collect();
    let body = rows.iter().map(|row| row.iter().map(|cell| escape_text(cell)).collect());
    let mut lines: Vec<Vec<String>> = [header, vec![String::new(); columns.len()]].into();
    lines.extend(body);
    for (index, column) in columns.iter().enumerate() {
        let width = lines.iter().map(|line| line[index].width()).fold(MIN_WIDTH, usize::max);
        let is_left = column.align == Align::Left;
        let rule = "-".repeat(width - 1);
        lines[1][index] = if is_left { format!(":{rule}") } else { format!("{rule}:") };
        for cell in lines.iter_mut().map(|line| &mut line[index]) {
            cell.insert_str(
                if is_left { cell.len() } else { 0 },
                &" ".repeat(width - cell.width()),
            );
        }
    }
    lines.iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect()
}

/// Escapes every character of `text` that could start inline markup, HTML, math or a citation.
fn escape_text(text: &str) -> String {
    let characters: Vec<char> = printable(text).chars().collect();
    let is_word = |index: Option<usize>| {
        index.and_then(|index| characters.get(index)).is_some_and(|c| c.is_alphanumeric())
    };
    let mut escaped = String::new();
    for (index, &c) in characters.iter().enumerate() {
        let is_markup = match c {
            // An underscore inside a word is literal.
            '_' => !(is_word(index.checked_sub(1)) && is_word(Some(index + 1))),
            // A bracket is literal unless a link's target follows it.
            ']' => matches!(characters.get(index + 1), Some('(' | '[' | ':')),
            // `://` starts an automatic link.
            ':' => characters.get(index + 1) == Some(&'/'),
            _ => r"\`*<>|#&~^$@{}".contains(c),
        };
        escaped.extend(is_markup.then_some('\\'));
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::super::document::Column;
    use super::*;

    #[test]
    fn tables_are_aligned_and_names_stay_text() {
        let column = |title: &str, align| Column { title: title.into(), align };
        let rows = [["a|b\n<i>", "-1.5"], ["[x](y) *z_1_", "10"]];
        let table = Table {
            columns: vec![column("", Align::Left), column("p", Align::Right)],
            rows: rows.iter().map(|row| row.map(String::from).to_vec()).collect(),
        };
        let blocks = vec![Block::Heading("Fit of `m` #".into()), Block::Table(table)];
        let expected = [
            r"### Fit of \`m\` \#",
            r"",
            r"|                 |    p |",
            r"| :-------------- | ---: |",
            r"| a\|b\\n\<i\>    | -1.5 |",
            r"| [x\](y) \*z_1\_ |   10 |",
        ];
        assert_eq!(render(&Document { blocks }).lines().collect::<Vec<_>>(), expected);
    }
}
