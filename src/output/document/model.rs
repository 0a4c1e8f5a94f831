//! Models without a fit: one that was checked, and the list of built-in ones.

use super::blocks::{Document, Table};
use super::phrases::{describe_sample, format_list};
use crate::fit::results::{Checked, Mass};
use crate::output::rounding::format_number;

/// What a model declares and needs, and whether it is a density.
pub fn checked(checked: &Checked) -> Document {
    let mut document = Document::default();
    document.add_heading(format!("Check of {}", checked.model));
    document.add_paragraph(match &checked.sample {
        Some(sample) => describe_sample(sample),
        None => format!("It needs data for {}.", format_list(&checked.columns)),
    });
    let mut table = Table::default().with_text_column("parameters");
    checked.parameters.iter().for_each(|parameter| table.add_row([parameter.clone()]));
    document.add_table(table);
    document.add_verdict("The model has no errors.");
    document.add_paragraph(match checked.mass {
        Mass::One => "Its formula is a density: the total probability is 1.".to_owned(),
        Mass::Constant(mass) => {
            format!(
                "Its formula is {} times a density; a fit divides that out.",
                format_number(mass)
            )
        }
        Mass::ByRow => "Its formula is a density times a factor that differs by row but has no \
                        parameter; a fit divides that out."
            .to_owned(),
        Mass::NotClaimed => {
            "A `loglik`, or `~` lines that depend on each other, need not be a density.".to_owned()
        }
        Mass::Unknown => {
            "Its formula's integral could not be computed, so it may not be a density.".to_owned()
        }
    });
    document
}

/// Models by name and description.
pub fn catalogue(models: &[(&str, String)]) -> Document {
    let mut document = Document::default();
    let mut table = Table::default().with_text_column("model").with_text_column("description");
    for (name, description) in models {
        let first_sentence = description.split_inclusive(". ").next().unwrap_or_default();
        table.add_row([*name, first_sentence.trim_end()].map(str::to_owned));
    }
    document.add_table(table);
    document.add_paragraph("`mlec models NAME` prints a model, to read or to copy.");
    document
}
