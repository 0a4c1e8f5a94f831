//! The tests of a hypothesis, beside the two fits that they compare.

use super::blocks::{Document, Table};
use super::fit;
use super::phrases::{TEST_TITLES, describe_sample, format_count, format_statistic};
use crate::fit::results::{Reference, Statistic, Test};
use crate::output::keywords;
use crate::output::rounding;
use crate::output::rounding::{format_loglik, format_percent};

/// The statistics, the verdict, and the estimates with and without the hypothesis.
pub fn test(test: &Test) -> Document {
    let mut document = Document::default();
    document.add_heading(format!("Test of {} in {}", test.hypothesis.join(", "), test.fit.model));
    document.add_paragraph(describe_sample(&test.fit.sample));
    let mut table =
        Table::default().with_text_column("test").with_number_columns(["statistic", "p"]);
    for (title, statistic) in TEST_TITLES.into_iter().zip(keywords::list_statistics(test)) {
        let [statistic, p] = format_statistic(statistic);
        table.add_row([title.to_owned(), statistic, p]);
    }
    document.add_table(table);
    document.add_verdict(
        match test
            .wald
            .filter(|_| test.fit.errors.allow_a_wrong_model() || test.fit.residual_df.is_some())
        {
            Some(wald) => describe_decision("Wald", wald, test.fit.level, "the hypothesis"),
            None => describe_lr_decision(test.lr, test.fit.level, "the hypothesis"),
        },
    );
    document.add_paragraph(describe_null_distribution(test.reference, test.df));
    if let Some(df) = test.fit.residual_df.filter(|_| test.reference == Reference::ChiSquare) {
        document.add_paragraph(format!("With the small-sample correction, Wald's statistic over its degrees of freedom is referred to F({}, {df}).", test.df));
    }

    document.add_heading("Estimates");
    document.add_table(build_null_estimate_table(test));
    let [free, null] = [test.fit.loglik, test.null_fit.loglik].map(format_loglik);
    document.add_paragraph(format!("Log-likelihood {free}, and {null} under the hypothesis."));
    document.add_notes(&test.notes);
    document.add_notes(test.fit.notes.iter().filter(|note| !test.notes.contains(note)));
    document
}

/// States the likelihood-ratio decision on `subject` at significance level 1 - `level`.
pub(super) fn describe_lr_decision(lr: Statistic, level: f64, subject: &str) -> String {
    if lr.statistic.is_nan() {
        return format!("There is no valid test of {subject}.");
    } else if lr.statistic == f64::INFINITY {
        return format!("The data rule out {subject}: they are impossible under it.");
    }
    describe_decision("likelihood-ratio", lr, level, subject)
}

pub(super) fn describe_decision(
    title: &str,
    statistic: Statistic,
    level: f64,
    subject: &str,
) -> String {
    let size = 1.0 - level;
    let rejects = if statistic.p <= size { "rejects" } else { "does not reject" };
    format!("The {title} test {rejects} {subject} at the {} level.", format_percent(size))
}

fn format_chi_square(df: usize) -> String {
    format!("chi-square with {} of freedom", format_count(df, "degree"))
}

pub(super) fn describe_null_distribution(reference: Reference, df: usize) -> String {
    match reference {
        Reference::ChiSquare => format!("The null distribution is {}.", format_chi_square(df)),
        Reference::ChiSquareMixture => format!(
            "The null value is on a boundary, so the null distribution is half {} and half \
             chi-square with {}.",
            format_chi_square(df),
            df.saturating_sub(1)
        ),
        Reference::Bootstrap { replicates, failed } => format!(
            "The null distribution is a parametric bootstrap of {}{}.",
            format_count(replicates, "replicate"),
            if failed == 0 { String::new() } else { format!("; {failed} more had no fit") }
        ),
    }
}

fn build_null_estimate_table(test: &Test) -> Table {
    let mut table = fit::build_estimate_table(&test.fit, "");
    table.rows.iter_mut().for_each(|row| row[fit::WALD_COLUMNS].fill(String::new()));
    let before_position = table.columns.len() - 1;
    table = table.with_number_columns(["at the null"]);
    table.columns.swap(before_position, before_position + 1);
    let mut null_estimates = test.null_fit.parameters.iter().chain(&test.null_fit.reports);
    for row in &mut table.rows {
        let null = null_estimates.next().map(|null| {
            let [estimate, ..] = rounding::format_estimate(null);
            estimate
        });
        row.insert(before_position, rounding::or_absent(null));
    }
    table
}
