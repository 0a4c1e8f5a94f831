//! A fit: its estimates, and what kind of maximum they are.

use std::ops::Range;

use super::blocks::{Document, Table};
use super::phrases::{describe_sample, format_list};
use crate::fit::options::{Errors, Intervals, Sides};
use crate::fit::results::{Estimate, Fit, Position, Proof, Ratio, SearchEvidence};
use crate::fit::{Integration, IntegrationMethod, RandomEffects, Regression, Warning};
use crate::output::keywords;
use crate::output::rounding::{
    self, format_decimals, format_exact, format_loglik, format_p_value, format_percent,
};

/// The columns of z and p in the table of estimates.
pub(super) const WALD_COLUMNS: Range<usize> = 3..5;

/// The estimates, the verdict and the notes.
pub fn fit(fit: &Fit) -> Document {
    let mut document = Document::default();
    document.add_heading(format!("Fit of {}", fit.model));
    document.add_paragraph(describe_sample(&fit.sample));
    document.add_table(build_estimate_table(fit, ""));
    for same_parameter in
        fit.ratios.chunk_by(|a, b| get_regressed_parameter(a) == get_regressed_parameter(b))
    {
        document.add_table(build_ratio_table(same_parameter, fit));
    }
    fit.random_effects.iter().for_each(|effects| document.add_table(build_effect_table(effects)));
    document.add_verdict(describe_maximum(fit));
    if fit.parameters.iter().any(|parameter| parameter.position != Position::Fixed) {
        document.add_paragraph(describe_search(fit.search));
    }
    fit.regressions
        .iter()
        .for_each(|regression| document.add_paragraph(describe_regression(regression)));
    fit.integration
        .iter()
        .for_each(|integration| document.add_paragraph(describe_integration(integration)));
    let is_restricted =
        fit.integration.as_ref().is_some_and(|integration| integration.is_restricted);
    let [loglik, aic, bic] = [fit.loglik, fit.aic, fit.bic].map(format_loglik);
    document.add_paragraph(match fit.aic.is_nan() {
        true => format!("Pseudo-log-likelihood {loglik}."),
        false if is_restricted => {
            format!("Restricted log-likelihood {loglik}, AIC {aic}, BIC {bic}.")
        }
        false => format!("Log-likelihood {loglik}, AIC {aic}, BIC {bic}."),
    });
    if fit.parameters.iter().any(|parameter| parameter.se.is_some()) {
        document.add_paragraph(describe_methods(fit));
    }
    for (warning, note) in fit.warnings.iter().zip(&fit.notes) {
        let hint =
            if *warning == Warning::SmallSample { " Add --small-sample for it." } else { "" };
        document.add_notes([&format!("{note}{hint}")]);
    }
    document
}

/// The parameters, and then the reports.
pub(super) fn build_estimate_table(fit: &Fit, title: &str) -> Table {
    let mut table = with_estimate_columns(Table::default().with_text_column(title), fit);
    let mut parameters: Vec<&Estimate> = fit.get_independent_parameters().iter().collect();
    for element in &fit.parameters[parameters.len()..] {
        let vector = element.name.split_inclusive('[').next().unwrap_or_default();
        let previous = parameters.iter().rposition(|other| other.name.starts_with(vector));
        parameters.insert(previous.map_or(parameters.len(), |index| index + 1), element);
    }
    parameters
        .into_iter()
        .chain(&fit.reports)
        .for_each(|estimate| table.add_row(format_estimate_row(estimate)));
    table
}

/// The ratios of one regressed parameter: "odds ratio", "rate ratio", "scale ratio".
fn build_ratio_table(ratios: &[Ratio], fit: &Fit) -> Table {
    let quantity = if ratios[0].of_odds { "odds" } else { get_regressed_parameter(&ratios[0]) };
    let mut table = Table::default()
        .with_text_column("")
        .with_number_columns([format!("{quantity} ratio")])
        .with_number_columns(format_interval_titles(fit))
        .with_number_columns(["p"]);
    for ratio in ratios {
        let [estimate, _, lower, upper] = rounding::format_estimate(&ratio.estimate);
        let [_, p] = format_wald_test(&ratio.estimate);
        table.add_row([ratio.estimate.name.clone(), estimate, lower, upper, p]);
    }
    table
}

fn get_regressed_parameter(ratio: &Ratio) -> &str {
    ratio.estimate.name.split('.').next().unwrap_or_default()
}

pub(super) fn with_estimate_columns(table: Table, fit: &Fit) -> Table {
    table
        .with_number_columns([
            "estimate",
            "std. error",
            if fit.residual_df.is_some() { "t" } else { "z" },
            "p",
        ])
        .with_number_columns(format_interval_titles(fit))
        .with_text_column("position")
}

/// The name, and a cell for each of the columns that [`with_estimate_columns`] adds.
pub(super) fn format_estimate_row(estimate: &Estimate) -> [String; 8] {
    let [point, se, lower, upper] = rounding::format_estimate(estimate);
    let position = match estimate.position {
        Position::Interior => "",
        unusual => keywords::format_position(unusual),
    };
    let [z, p] = format_wald_test(estimate);
    [estimate.name.clone(), point, se, z, p, lower, upper, position.to_owned()]
}

fn format_wald_test(estimate: &Estimate) -> [String; 2] {
    estimate
        .z
        .zip(estimate.p)
        .map_or_default(|(z, p)| [format_decimals(z, 2), format_p_value(p, z)])
}

fn describe_regression(Regression { parameter, link, reference_levels }: &Regression) -> String {
    let link = format!("The link of {parameter} is {}", keywords::format_link(*link));
    let levels: Vec<String> =
        reference_levels.iter().map(|(factor, level)| format!("{factor} = {level}")).collect();
    match levels.len() {
        0 => format!("{link}."),
        1 => format!("{link}, and the reference level is {}.", levels[0]),
        _ => format!("{link}, and the reference levels are {}.", levels.join(", ")),
    }
}

fn build_effect_table(effects: &RandomEffects) -> Table {
    let mut table = Table::default()
        .with_text_column(&effects.group)
        .with_number_columns([&effects.name[..], "sd"]);
    for (level, (&value, &sd)) in
        effects.levels.iter().zip(effects.estimates.iter().zip(&effects.sds))
    {
        let estimate = Estimate { se: Some(sd), ..Estimate::new(level, value, Position::Interior) };
        let [value, sd, ..] = rounding::format_estimate(&estimate);
        table.add_row([level.clone(), value, sd]);
    }
    table
}

fn describe_integration(integration: &Integration) -> String {
    let groupings =
        integration.groupings.iter().map(|(name, count)| format!("{name} ({count} levels)"));
    let subject = match (format_list(groupings).as_str(), integration.is_restricted) {
        ("", true) => "The coefficients of the mean are".to_owned(),
        ("", false) => "The random variables are".to_owned(),
        (list, true) => {
            format!("The coefficients of the mean and the random effects of {list} are")
        }
        (list, false) => format!("The random effects of {list} are"),
    };
    let method = match integration.method {
        IntegrationMethod::Exact => "exactly".to_owned(),
        IntegrationMethod::Quadrature => {
            format!("by adaptive quadrature with {} nodes", integration.nodes.unwrap_or(0))
        }
        IntegrationMethod::Laplace => "by the Laplace approximation".to_owned(),
    };
    format!("{subject} integrated out {method}.")
}

fn format_interval_titles(fit: &Fit) -> [String; 2] {
    ["lower", "upper"].map(|end| format!("{} {end}", format_percent(fit.level)))
}

fn describe_maximum(fit: &Fit) -> String {
    const POSITION_DESCRIPTIONS: [(Position, &str); 7] = [
        (Position::Boundary, "on the boundary of the domain"),
        (Position::Edge, "at the edge of the support"),
        (Position::Nonregular, "moving a bound of the support"),
        (Position::Kink, "at a kink of the likelihood"),
        (Position::Limit, "at a limit that the likelihood rises to"),
        (Position::Discrete, "chosen from a set of values"),
        (Position::Fixed, "held fixed"),
    ];
    if fit.parameters.iter().all(|parameter| parameter.position == Position::Fixed) {
        return "Every parameter is held fixed, so nothing was estimated.".to_owned();
    }
    let clauses = POSITION_DESCRIPTIONS.iter().filter_map(|(position, description)| {
        let matching = fit.parameters.iter().filter(|parameter| parameter.position == *position);
        let names = format_list(matching.map(|parameter| &parameter.name));
        (!names.is_empty()).then(|| format!("{names} {description}"))
    });
    let kind = if fit.search.is_complete { "verified" } else { "local" };
    match format_list(clauses).as_str() {
        "" => format!("This is a {kind} maximum, with every parameter in the interior."),
        clauses => format!("This is a {kind} maximum, with {clauses}."),
    }
}

fn describe_search(search: SearchEvidence) -> String {
    let SearchEvidence { start_count, agreeing_count, .. } = search;
    match search.proof {
        Some(Proof::Concavity) => "Concavity proves that it is the global maximum.".into(),
        Some(Proof::Enumeration) => "Enumeration proves that it is the global maximum.".into(),
        None if !search.is_complete => {
            "A scan reached its work limit, so a higher maximum may exist; narrow the domains."
                .into()
        }
        None if agreeing_count == 0 => format!(
            "A scan found it, above the best of {start_count} starts; that is no proof that it is global."
        ),
        None => format!(
            "{agreeing_count} of {start_count} starts reached it; that is no proof that it is global."
        ),
    }
}

/// Names the methods of the standard errors and intervals.
pub(super) fn describe_methods(fit: &Fit) -> String {
    let errors = match fit.errors {
        Errors::Observed => "Standard errors from the observed information",
        Errors::Expected => "Standard errors from the expected information",
        Errors::OuterProduct => "Standard errors from the scores' outer product",
        Errors::Robust => "Robust (sandwich) standard errors",
        Errors::Bootstrap => "Bootstrap standard errors",
    };
    let intervals = match fit.intervals {
        Intervals::Wald => "Wald",
        Intervals::Profile => "profile-likelihood",
        Intervals::Bootstrap => "bootstrap percentile",
    };
    let clusters = fit.clusters.map_or_default(|count| format!(" with {count} clusters"));
    let correction = fit.residual_df.map_or_default(|df| {
        format!(" The small-sample correction has {} degrees of freedom.", format_exact(df))
    });
    let sides = if fit.sides == Sides::Both { "" } else { "one-sided " };
    format!("{errors}{clusters}; {sides}{intervals} intervals.{correction}")
}
