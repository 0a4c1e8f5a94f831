//! Models ranked on the same rows.

use super::blocks::{Document, Table};
use super::fit;
use super::hypothesis_test::{describe_decision, describe_null_distribution};
use super::phrases::{describe_sample, format_count};
use crate::fit::results::{Comparison, Fit, Nested, Ranked};
use crate::output::problem::Problem;
use crate::output::rounding::{self, ABSENT, format_decimals, format_p_value, format_significant};

const EDF_TITLES: [&str; 3] = ["KS", "CvM", "AD"];
/// More columns of estimates than this do not fit on a page.
const MAX_SIDE_BY_SIDE: usize = 6;

/// A ranking for each kind of model, and the models that failed.
pub fn comparison(comparison: &Comparison) -> Document {
    let mut document = Document::default();
    let model_count = comparison.models.len() + comparison.failed.len();
    document.add_heading(format!("Comparison of {}", format_count(model_count, "model")));
    document.add_paragraph(describe_sample(&comparison.sample));
    let kinds: Vec<_> = comparison.models.chunk_by(|a, b| a.discrete == b.discrete).collect();
    for models in &kinds {
        if kinds.len() > 1 {
            document.add_heading(if models[0].discrete { "Masses" } else { "Densities" });
        }
        document.add_table(build_ranking_table(models).without_columns_of(ABSENT));
        document.add_table(build_goodness_of_fit_table(models).without_columns_of(ABSENT));
        if !models[0].fit.aic.is_nan() {
            document.add_verdict(describe_best_model(models));
        }
        match build_coefficient_table(models) {
            Some(table) => {
                document.add_table(table);
                document.add_paragraph("Each column has the estimates of the model with that rank, with standard errors in parentheses.");
            }
            None => {
                document.add_table(fit::build_estimate_table(&models[0].fit, &models[0].fit.model))
            }
        }
    }
    if kinds.is_empty() {
        document.add_verdict("No model has a fit; the notes say why.");
    }
    if comparison.models.iter().any(|model| model.distances.is_some()) {
        document.add_paragraph(
            "k counts the free parameters. KS, CvM and AD are the Kolmogorov-Smirnov, \
             Cramér-von Mises and Anderson-Darling distances from the data.",
        );
    }
    if let (Some(nested), Some(first)) = (&comparison.nested, comparison.models.first()) {
        add_nested_test(&mut document, nested, first.fit.level);
    }
    document.add_notes(&comparison.notes);
    let failed = comparison.failed.iter();
    let failed =
        failed.map(|(name, error)| format!("No fit of {name}: {}", Problem::from(error).line()));
    document.add_notes(&failed.collect::<Vec<_>>());
    document
}

fn add_nested_test(document: &mut Document, nested: &Nested, level: f64) {
    let Nested { smaller, larger, df, lr, wald, reference } = nested;
    document.add_heading(format!("Test of {smaller} within {larger}"));
    let test =
        wald.map(|wald| ("Wald", wald)).or(lr.if_defined().map(|lr| ("likelihood-ratio", lr)));
    let Some((title, test)) = test else {
        return document.add_verdict("The models are nested, but there is no valid test.");
    };
    let statistic = format!("The {title} statistic is {}", rounding::format_loglik(test.statistic));
    let Some(reference) = reference else {
        return document.add_verdict(format!("{statistic}, with no known null distribution."));
    };
    let p = format_p_value(test.p, test.statistic);
    document.add_paragraph(format!(
        "{statistic}; p {p}. {}",
        describe_null_distribution(*reference, *df)
    ));
    document.add_verdict(describe_decision(title, test, level, smaller));
}

fn build_ranking_table(models: &[Ranked]) -> Table {
    let criteria = ["k", "loglik", "AIC", "ΔAIC", "weight", "AICc", "BIC"];
    let mut table = Table::default().with_text_column("model").with_number_columns(criteria);
    for Ranked { fit, aicc, delta_aic, weight, .. } in models {
        let criteria = [
            (fit.loglik, 2),
            (fit.aic, 2),
            (*delta_aic, 2),
            (*weight, 3),
            (*aicc, 2),
            (fit.bic, 2),
        ];
        let criteria = criteria.map(|(value, decimals)| format_decimals(value, decimals));
        table.add_row(
            [fit.model.clone(), fit.count_free_parameters().to_string()]
                .into_iter()
                .chain(criteria),
        );
    }
    table
}

/// The estimates side by side, if the models are a few that share a regressed parameter.
fn build_coefficient_table(models: &[Ranked]) -> Option<Table> {
    let fits: Vec<&Fit> = models.iter().map(|model| &model.fit).collect();
    let mut names: Vec<&str> = Vec::new();
    for fit in &fits {
        let mut position = 0;
        for estimate in fit.parameters.iter().chain(&fit.reports) {
            position =
                1 + names.iter().position(|name| *name == estimate.name).unwrap_or_else(|| {
                    names.insert(position, &estimate.name);
                    position
                });
        }
    }
    let has_parameter = |fit: &Fit, declared: &str| {
        fit.parameters.iter().any(|estimate| estimate.name.split('.').next() == Some(declared))
    };
    let mut regressed = names.iter().filter_map(|name| Some(name.split_once('.')?.0));
    if !(2..=MAX_SIDE_BY_SIDE).contains(&fits.len())
        || !regressed.any(|declared| fits.iter().all(|fit| has_parameter(fit, declared)))
    {
        return None;
    }
    let titles = (1..=fits.len()).map(|rank| format!("({rank})"));
    let mut table = Table::default().with_text_column("").with_number_columns(titles);
    for name in names {
        let cells = fits.iter().map(|fit| match fit.get(name).map(rounding::format_estimate) {
            Some([estimate, se, ..]) if se == ABSENT => estimate,
            Some([estimate, se, ..]) => format!("{estimate} ({se})"),
            None => String::new(),
        });
        table.add_row([name.to_owned()].into_iter().chain(cells));
    }
    Some(table)
}

fn build_goodness_of_fit_table(models: &[Ranked]) -> Table {
    let p_titles = EDF_TITLES.map(|title| format!("p of {title}"));
    let mut table = Table::default()
        .with_text_column("model")
        .with_number_columns(EDF_TITLES)
        .with_number_columns(p_titles);
    for model in models {
        let Some(distances) = model.distances else { continue };
        let distances = distances.map(|distance| format_decimals(distance, 3));
        let p_values = model.p_values.unwrap_or([f64::NAN; 3]).map(|p| format_significant(p, 2));
        table.add_row([model.fit.model.clone()].into_iter().chain(distances).chain(p_values));
    }
    table
}

fn describe_best_model(models: &[Ranked]) -> String {
    let by_aic = &models[0].fit;
    let fits = models.iter().map(|model| &model.fit);
    let by_bic = fits.fold(by_aic, |best, fit| if fit.bic < best.bic { fit } else { best });
    if std::ptr::eq(by_aic, by_bic) {
        format!("The best model by both AIC and BIC is {}.", by_aic.model)
    } else {
        format!("The best model by AIC is {}, and by BIC {}.", by_aic.model, by_bic.model)
    }
}
