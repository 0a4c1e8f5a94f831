//! An estimator's behaviour over repeated samples.

use super::blocks::{Document, Table};
use super::phrases::{TEST_TITLES, format_count};
use crate::fit::results::{Simulated, Study, StudyParameter};
use crate::output::rounding::{
    self, format_exact, format_monte_carlo, format_percent, format_proportion, format_significant,
    or_absent,
};

/// Two tables for each parameter, and one for the tests.
pub fn study(study: &Study) -> Document {
    let mut document = Document::default();
    document.add_heading(format!("Study of {}", study.model));
    document.add_paragraph(format!(
        "Drew {} at each n. Monte Carlo errors are in brackets.",
        format_count(study.replicates, "sample")
    ));
    let parameters = study.sizes.iter().map(|size| &size.parameters).max_by_key(|all| all.len());
    for parameter in parameters.into_iter().flatten() {
        document.add_heading(format!("{} = {}", parameter.name, format_exact(parameter.truth)));
        build_parameter_tables(study, parameter)
            .into_iter()
            .for_each(|table| document.add_table(table));
    }
    let (what, truth) = if study.null_is_true { ("Size", "true") } else { ("Power", "false") };
    document.add_heading(format!("{what} of the tests of {}", study.null.join(", ")));
    document.add_paragraph(format!(
        "How often each test rejects this {truth} hypothesis at the {} level.",
        format_percent(1.0 - study.level)
    ));
    let mut table = Table::default().with_number_columns(["n"]).with_number_columns(TEST_TITLES);
    for size in &study.sizes {
        let rates = size.rejection.map(|rate| or_absent(rate.map(format_proportion)));
        table.add_row([size.n.to_string()].into_iter().chain(rates));
    }
    document.add_table(table);
    document.add_verdict(describe_failures(study));
    document.add_notes(&study.notes);
    document
}

/// Builds the table of bias and spread, and the table of agreement with asymptotic theory.
fn build_parameter_tables(study: &Study, parameter: &StudyParameter) -> [Table; 2] {
    let mut spread =
        Table::default().with_number_columns(["n", "bias", "sd", "asymptotic sd", "rms error"]);
    let mut theory = Table::default().with_number_columns([
        "n".to_owned(),
        format!("{} coverage", format_percent(study.level)),
        format!("P(error > {})", rounding::format_number(parameter.epsilon)),
        "distance from normal".to_owned(),
    ]);
    for size in &study.sizes {
        let Some(result) = size.parameters.iter().find(|result| result.name == parameter.name)
        else {
            continue;
        };
        spread.add_row([
            size.n.to_string(),
            format_monte_carlo(Simulated {
                value: result.mean.value - result.truth,
                ..result.mean
            }),
            format_monte_carlo(result.sd),
            or_absent(result.asymptotic_sd.map(|sd| format_significant(sd, 3))),
            format_significant(result.rmse, 3),
        ]);
        theory.add_row([
            size.n.to_string(),
            or_absent(result.coverage.map(format_proportion)),
            format_proportion(result.beyond_epsilon),
            format_proportion(result.ks_to_normal),
        ]);
    }
    [spread, theory]
}

fn describe_failures(study: &Study) -> String {
    let failures = study.sizes.iter().filter(|size| size.failed > 0);
    let failures: Vec<_> =
        failures.map(|size| format!("{} at n = {}", size.failed, size.n)).collect();
    if failures.is_empty() {
        return "Every sample had a verified maximum.".to_owned();
    }
    format!("The statistics exclude the samples with no fit: {}.", failures.join(", "))
}
