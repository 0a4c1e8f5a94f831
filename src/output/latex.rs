//! Renders a document's tables as LaTeX, to `\input` into a paper.

use super::document::{Align, Block, Document, Table};
use super::text::printable;
use super::typeset::escape_latex;

/// A `tabular` with `booktabs` rules for each table. The sentences become comments, since a paper
/// has its own caption.
pub fn render(document: &Document) -> String {
    let render_block = |block: &Block| match block {
        Block::Heading(text) | Block::Paragraph(text) | Block::Verdict(text) => {
            format_comment(text)
        }
        Block::Note(text) => format_comment(&format!("Note: {text}")),
        Block::Table(table) => render_table(table),
    };
    let mut latex = format_comment(r"Requires \usepackage{booktabs}.");
    let mut has_table = false;
    for block in &document.blocks {
        if matches!(block, Block::Table(_)) && std::mem::replace(&mut has_table, true) {
            latex += "\n\\medskip\n";
        }
        latex += &render_block(block);
    }
    latex
}

fn format_comment(text: &str) -> String {
    // TeX reads `^^M` as the end of the line, which would end the comment.
    format!("% {}\n", printable(text).replace("^^", "^ ^").replace("^^", "^ ^"))
}

fn render_table(Table { columns, rows }: &Table) -> String {
    let format_line = |cells: Vec<String>| format!("{} \\\\\n", cells.join(" & "));
    let alignment: String =
        columns.iter().map(|column| if column.align == Align::Left { 'l' } else { 'r' }).collect();
    let header = format_line(columns.iter().map(|column| format_text(&column.title)).collect());
    let format_row = |row: &Vec<String>| {
        let cells = row.iter().zip(columns).map(|(cell, column)| match column.align {
            Align::Left => format_text(cell),
            Align::Right => format_numbers(cell),
        });
        format_line(cells.collect())
    };
    let body: String = rows.iter().map(format_row).collect();
    format!(
        "\\begin{{tabular}}{{{alignment}}}\n\\toprule\n{header}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n"
    )
}

fn format_text(text: &str) -> String {
    let escaped = escape_latex(&printable(text)).replace("--", "-{}-");
    // After `\\` or a rule, these characters would start an optional argument.
    if escaped.trim_start().starts_with(['[', '*', '(']) {
        format!("{{}}{escaped}")
    } else {
        escaped
    }
}

/// Typesets each number in a cell such as `-1.5e-7`, `< 1e-300` or `0.25 (0.01)`.
fn format_numbers(cell: &str) -> String {
    let format_word = |word: &str| {
        let number = word.trim_matches(['(', ')']);
        let math = match (number, number.split_once('e')) {
            ("-", _) => return "--".to_owned(),
            ("<", _) => "<".to_owned(),
            ("inf" | "-inf", _) => number.replace("inf", r"\infty"),
            _ if !number.parse().is_ok_and(f64::is_finite) => return format_text(word),
            (_, Some((mantissa, exponent))) => format!(r"{mantissa} \times 10^{{{exponent}}}"),
            (_, None) => number.to_owned(),
        };
        format!("${}$", word.replace(number, &math))
    };
    cell.split(' ').map(format_word).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::super::document::Column;
    use super::*;

    #[test]
    fn numbers_are_math_and_names_stay_text() {
        let column = |title: &str, align| Column { title: title.into(), align };
        let rows = [[r"[a_b] & \input{x}", "-1.5e-7"], ["μ--", "-"], ["", "-inf (0.2)"]];
        let table = Table {
            columns: vec![column("", Align::Left), column("95% lower", Align::Right)],
            rows: rows.iter().map(|row| row.map(String::from).to_vec()).collect(),
        };
        let blocks = vec![Block::Heading("a^2\n^^M\\end".into()), Block::Table(table)];
        let expected = [
            r"% Requires \usepackage{booktabs}.",
            r"% a^2\n^ ^M\end",
            r"\begin{tabular}{lr}",
            r"\toprule",
            r" & 95\% lower \\",
            r"\midrule",
            r"{}[a\_b] \& \textbackslash{}input\{x\} & $-1.5 \times 10^{-7}$ \\",
            r"\ensuremath{\mu}-{}- & -- \\",
            r" & $-\infty$ $(0.2)$ \\",
            r"\bottomrule",
            r"\end{tabular}",
        ];
        assert_eq!(render(&Document { blocks }).lines().collect::<Vec<_>>(), expected);
    }
}
