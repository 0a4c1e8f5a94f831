//! The fits of several groups, as one table.

use std::collections::HashMap;

use super::blocks::{Document, Table};
use super::fit;
use super::phrases::{describe_sample, format_count, format_list};
use crate::fit::results::{Fit, Group, Sample};
use crate::output::keywords;
use crate::output::problem::Problem;
use crate::output::rounding::{format_exact, format_loglik};

/// Each group's estimates, or its error.
pub fn groups(groups: &[Group]) -> Document {
    let mut document = Document::default();
    let fits: Vec<&Fit> = groups.iter().filter_map(|group| group.fit.as_ref().ok()).collect();
    let all = format_count(groups.len(), "group");
    if let Some(first) = fits.first() {
        document.add_heading(format!("Fit of {} to {all}", first.model));
        let caveat =
            if fits.len() < groups.len() { " That counts the groups with a fit." } else { "" };
        document.add_paragraph(describe_sample(&pool_samples(&fits)) + caveat);
        document.add_table(build_group_estimate_table(groups, first));
        document.add_table(build_criteria_table(groups));
    }
    document.add_verdict(match groups.len() - fits.len() {
        0 if fits.iter().any(|fit| !fit.search.is_complete) => {
            "Every group has a local maximum, but a scan reached its work limit in some.".to_owned()
        }
        0 => "Every group has a verified maximum.".to_owned(),
        failed => format!("There is no fit for {failed} of {all}; the notes say why."),
    });
    if let Some(first) = fits.first() {
        document.add_paragraph(fit::describe_methods(&Fit {
            clusters: None,
            residual_df: None,
            ..(*first).clone()
        }));
    }
    document.add_notes(&collect_notes(groups));
    document
}

fn pool_samples(fits: &[&Fit]) -> Sample {
    fits.iter().fold(Sample::default(), |sum, Fit { sample, .. }| Sample {
        n: sum.n + sample.n,
        rows: sum.rows + sample.rows,
        rows_dropped: sum.rows_dropped + sample.rows_dropped,
        rows_filtered: sample.rows_filtered,
        has_row_condition: sample.has_row_condition,
        censored: sample.censored.map(|censored| censored + sum.censored.unwrap_or(0.0)),
        columns: sample.columns.clone(),
    })
}

fn build_group_estimate_table(groups: &[Group], first: &Fit) -> Table {
    let mut table = fit::with_estimate_columns(
        Table::default().with_text_column("group").with_text_column(""),
        first,
    );
    for group in groups {
        let Ok(fit) = &group.fit else {
            table.add_row([group.name.clone(), "(no fit)".to_owned()]);
            continue;
        };
        for estimate in fit.parameters.iter().chain(&fit.reports) {
            table.add_row(
                [group.name.clone()].into_iter().chain(fit::format_estimate_row(estimate)),
            );
        }
    }
    table
}

fn build_criteria_table(groups: &[Group]) -> Table {
    let titles = ["n", "log-likelihood", "AIC", "BIC"];
    let mut table = Table::default()
        .with_text_column("group")
        .with_number_columns(titles)
        .with_text_column("error");
    for Group { name, fit } in groups {
        let cells = match fit {
            Ok(fit) => [
                format_exact(fit.sample.n),
                format_loglik(fit.loglik),
                format_loglik(fit.aic),
                format_loglik(fit.bic),
            ],
            Err(_) => Default::default(),
        };
        let error =
            fit.as_ref().err().map(|error| keywords::format_error_kind(error.kind()).to_owned());
        table.add_row([name.clone()].into_iter().chain(cells).chain(error));
    }
    table
}

/// Each distinct note or error, with the groups that it applies to.
fn collect_notes(groups: &[Group]) -> Vec<String> {
    let mut groups_by_note: HashMap<String, Vec<&str>> = HashMap::new();
    let mut in_order = Vec::new();
    for group in groups {
        let notes = match &group.fit {
            Ok(fit) => fit.notes.clone(),
            Err(error) => vec![Problem::from(error).line()],
        };
        for note in notes {
            let names = groups_by_note.entry(note).or_insert_with_key(|note| {
                in_order.push(note.clone());
                Vec::new()
            });
            names.push(&group.name);
        }
    }
    let with_groups = |note: &String| match groups_by_note[note].as_slice() {
        [name] => format!("Group {name}: {note}"),
        names => format!("Groups {}: {note}", format_list(names)),
    };
    in_order.iter().map(with_groups).collect()
}
