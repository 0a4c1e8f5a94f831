//! A result as one HTML page, which loads nothing and runs nothing.
//!
//! The content is a [`document`]'s, as on the terminal. maud escapes every string.

#[cfg(test)]
mod tests;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::document::{self, Align, Block, Document, Table};
use super::plot::{self, Figure};
use super::text::printable;
use super::typeset::Math;
use crate::diagnostics::{Diagnostics, Overlay};
use crate::error::Error;
use crate::fit::results::{Comparison, Fit, Group, Study, TermTests, Test};
use crate::syntax::{FunctionRole, ModelFile, Statement, StatementKind};

const STYLE: &str = include_str!("page.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A fit, with its plots. `command` is shown as the way to make the page again.
pub fn fit(
    model: &impl AsRef<ModelFile>,
    fit: &Fit,
    diagnostics: &Diagnostics,
    command: &str,
) -> Result<String, Error> {
    render_page(
        &document::fit(fit),
        Some(model.as_ref()),
        Some(plot::fit(fit, diagnostics)),
        command,
    )
}

/// A test, with the free fit and its plots.
pub fn test(
    model: &impl AsRef<ModelFile>,
    test: &Test,
    diagnostics: &Diagnostics,
    command: &str,
) -> Result<String, Error> {
    render_page(
        &document::test(test),
        Some(model.as_ref()),
        Some(plot::fit(&test.fit, diagnostics)),
        command,
    )
}

/// The tests of each term, with the plots of the full fit.
pub fn terms(
    model: &impl AsRef<ModelFile>,
    tests: &TermTests,
    diagnostics: &Diagnostics,
    command: &str,
) -> Result<String, Error> {
    render_page(
        &document::terms(tests),
        Some(model.as_ref()),
        Some(plot::fit(&tests.fit, diagnostics)),
        command,
    )
}

/// A ranking, with the best models over the data.
pub fn comparison(
    comparison: &Comparison,
    overlay: Option<&Overlay>,
    command: &str,
) -> Result<String, Error> {
    render_page(&document::comparison(comparison), None, overlay.map(plot::comparison), command)
}

/// A ranking, with the plots of the best models.
pub fn models(
    comparison: &Comparison,
    models: &[Diagnostics],
    command: &str,
) -> Result<String, Error> {
    render_page(&document::comparison(comparison), None, Some(plot::models(models)), command)
}

/// A simulation study, with its plots.
pub fn study(model: &impl AsRef<ModelFile>, study: &Study, command: &str) -> Result<String, Error> {
    render_page(&document::study(study), Some(model.as_ref()), Some(plot::study(study)), command)
}

/// The fits of several groups, with their intervals side by side.
pub fn groups(
    model: &impl AsRef<ModelFile>,
    groups: &[Group],
    command: &str,
) -> Result<String, Error> {
    render_page(
        &document::groups(groups),
        Some(model.as_ref()),
        Some(plot::groups(groups)),
        command,
    )
}

fn render_page(
    document: &Document,
    model: Option<&ModelFile>,
    figure: Option<Result<Figure, Error>>,
    command: &str,
) -> Result<String, Error> {
    let figure = match figure {
        Some(Err(Error::Usage(crate::error::UsageError::Unavailable { .. }))) => None,
        other => other.transpose()?,
    };
    let (title, blocks) = match &document.blocks[..] {
        [Block::Heading(title), rest @ ..] => (printable(title), rest),
        all => ("Results".into(), all),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (title) }
                @for block in blocks { (render_block(block)) }
                @if let Some(model) = model { (render_model(model)) }
                @if let Some(figure) = figure {
                    h2 { "Plots" }
                    figure { (PreEscaped(figure.svg())) }
                }
                h2 { "Command" }
                pre { (printable(command)) }
                footer { "Made by mlec " (env!("CARGO_PKG_VERSION")) "." }
            }
        }
    };
    Ok(page.into_string())
}

/// A document as HTML to embed in another page, such as a notebook, whose style it inherits.
pub fn render_fragment(document: &Document) -> String {
    const STYLE: &str = ".mlec h2{font-size:1.1em;margin:0.6em 0 0.3em}\
        .mlec table{margin:0.6em 0}.mlec th,.mlec td{text-align:left!important}\
        .mlec .number{text-align:right!important;font-variant-numeric:tabular-nums}\
        .mlec p{margin:0.2em 0}.mlec .verdict{font-weight:600}\
        .mlec .note{border-left:3px solid #e69f00;padding-left:0.7em}";
    // MathJax ignores these classes, so that a dollar sign in a name stays text.
    let fragment = html! {
        div.mlec.tex2jax_ignore.mathjax_ignore {
            style { (PreEscaped(STYLE)) }
            @for block in &document.blocks { (render_block(block)) }
        }
    };
    fragment.into_string()
}

fn render_block(block: &Block) -> Markup {
    html! {
        @match block {
            Block::Heading(text) => h2 { (printable(text)) },
            Block::Paragraph(text) => p { (printable(text)) },
            Block::Verdict(text) => p.verdict { (printable(text)) },
            Block::Note(text) => p.note { b { "Note. " } (printable(text)) },
            Block::Table(table) => (render_table(table)),
        }
    }
}

fn render_table(Table { columns, rows }: &Table) -> Markup {
    let class = |align| (align == Align::Right).then_some("number");
    html! {
        div.wide { table {
            thead { tr { @for column in columns { th class=[class(column.align)] { (printable(&column.title)) } } } }
            tbody { @for row in rows { tr {
                @for (cell, column) in row.iter().zip(columns) { td class=[class(column.align)] { (printable(cell)) } }
            } } }
        } }
    }
}

fn render_model(file: &ModelFile) -> Markup {
    let line = |Statement { kind, span }: &Statement| {
        html! { tr {
            th { (get_statement_label(kind)) }
            td {
                @match Math::from_statement(kind, file) {
                    Some(math) => math displaystyle="true" { (math.to_mathml()) },
                    None => code { (printable(span.as_str())) },
                }
            }
        } }
    };
    html! {
        h2 { "Model" }
        @if !file.description.is_empty() { p { (printable(&file.description)) } }
        div.wide { table.model { @for statement in &file.statements { (line(statement)) } } }
    }
}

fn get_statement_label(kind: &StatementKind) -> &'static str {
    match kind {
        StatementKind::Data(_) => "Observed",
        StatementKind::Param(_) => "Parameter",
        StatementKind::Given(_) => "Given",
        StatementKind::Let(..) => "Definition",
        StatementKind::Report(..) => "Reported",
        StatementKind::Define(FunctionRole::Density | FunctionRole::LogDensity, _) => "Density",
        StatementKind::Define(FunctionRole::LogLik, _) => "Log-likelihood",
        StatementKind::Define(FunctionRole::Cdf, _) => "Distribution function",
        StatementKind::Define(FunctionRole::Survival, _) => "Survival function",
        StatementKind::Distributed { .. } => "Distribution",
        StatementKind::Regress { .. } => "Regression",
        StatementKind::Censored(..) | StatementKind::CensoredBetween(..) => "Censoring",
        StatementKind::Truncated(_) => "Truncation",
        StatementKind::Weights(..) => "Weights",
        StatementKind::Define(FunctionRole::Hazard, _) => "Hazard",
        StatementKind::Define(FunctionRole::CumulativeHazard, _) => "Cumulative hazard",
        StatementKind::PointMass { .. } => "Point mass",
        StatementKind::Levels(..) => "Levels",
        StatementKind::Extended(_) => "Expected count",
        StatementKind::Constraint(..) => "Constraint",
        StatementKind::Random(_) => "Random variable",
        StatementKind::Series { .. } => "Series",
    }
}
