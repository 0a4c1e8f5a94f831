//! The tests of each regression term.

use super::blocks::{Document, Table};
use super::fit::describe_methods;
use super::phrases::{describe_sample, format_list, format_statistic};
use crate::fit::{TermTest, TermTests};
use crate::output::rounding::{ABSENT, format_percent};

/// Each term's likelihood-ratio and Wald tests.
pub fn terms(TermTests { terms, fit, notes, .. }: &TermTests) -> Document {
    let mut document = Document::default();
    document.add_heading(format!("Tests of each term in {}", fit.model));
    document.add_paragraph(describe_sample(&fit.sample));
    let titles = ["df", "likelihood ratio", "p", "Wald", "p"];
    let mut table = Table::default().with_text_column("term").with_number_columns(titles);
    for TermTest { name, df, lr, wald } in terms {
        table.add_row(
            [[name.clone(), df.to_string()], format_statistic(*lr), format_statistic(*wald)]
                .concat(),
        );
    }
    document.add_table(table.without_columns_of(ABSENT));
    let uses_wald = fit.errors.allow_a_wrong_model() || fit.residual_df.is_some();
    let size = 1.0 - fit.level;
    let is_rejected = |term: &&TermTest| {
        if uses_wald { term.wald } else { term.lr }.is_some_and(|test| test.p <= size)
    };
    let rejected = format_list(terms.iter().filter(is_rejected).map(|term| &term.name));
    document.add_verdict(format!(
        "At the {} level, the {} test rejects dropping {}.",
        format_percent(size),
        if uses_wald { "Wald" } else { "likelihood-ratio" },
        if rejected.is_empty() { "no term" } else { &rejected },
    ));
    document.add_paragraph(
        "Each term is dropped from the full model, unless an interaction contains it.",
    );
    if uses_wald {
        document.add_paragraph(describe_methods(fit));
    }
    document.add_notes(notes.iter().chain(&fit.notes));
    document
}
