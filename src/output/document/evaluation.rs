//! The likelihood and its derivatives at a point.

use super::blocks::{Document, Table};
use super::phrases::describe_sample;
use crate::fit::results::{Evaluation, Matrix};
use crate::output::rounding::{
    format_exact, format_loglik, format_matrix_entry, format_number, or_absent,
};

/// The likelihood, the score and the two matrices.
pub fn evaluation(evaluation: &Evaluation) -> Document {
    let mut document = Document::default();
    document.add_heading(format!("Likelihood of {}", evaluation.model));
    document.add_paragraph(describe_sample(&evaluation.sample));
    let mut table = Table::default().with_text_column("").with_number_columns(["value", "score"]);
    for ((name, value), score) in evaluation.at.iter().zip(&evaluation.score) {
        table.add_row([name.clone(), format_exact(*value), or_absent(score.map(format_number))]);
    }
    document.add_table(table);
    let likelihood = match evaluation.likelihood {
        0.0 if evaluation.loglik.is_finite() => "below the floating-point range".to_owned(),
        f64::INFINITY if evaluation.loglik.is_finite() => {
            "above the floating-point range".to_owned()
        }
        likelihood => format_number(likelihood),
    };
    let loglik = format_loglik(evaluation.loglik);
    document
        .add_verdict(format!("The log-likelihood is {loglik}; the likelihood is {likelihood}."));
    document.add_heading("Hessian (minus the observed information)");
    document.add_table(build_matrix_table(evaluation, &evaluation.hessian));
    if let Some(information) = &evaluation.expected_information {
        document.add_heading("Expected information");
        document.add_table(build_matrix_table(evaluation, information));
    }
    document.add_notes(&evaluation.notes);
    document
}

fn build_matrix_table(evaluation: &Evaluation, matrix: &Matrix) -> Table {
    let names = || evaluation.at.iter().map(|(name, _)| name.clone());
    let mut table = Table::default().with_text_column("").with_number_columns(names());
    let diagonal = |index: usize| matrix[index][index].unwrap_or(0.0);
    for (i, (name, row)) in names().zip(matrix).enumerate() {
        let cell =
            |j: usize| row[j].map(|value| format_matrix_entry(value, [diagonal(i), diagonal(j)]));
        table.add_row([name].into_iter().chain((0..row.len()).map(cell).map(or_absent)));
    }
    table
}
