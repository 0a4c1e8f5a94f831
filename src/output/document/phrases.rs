//! Phrases that several documents share.

use crate::fit::{Sample, Statistic};
use crate::output::rounding::{ABSENT, format_exact, format_loglik, format_p_value};

pub(super) fn describe_sample(sample: &Sample) -> String {
    let mut text = format!("Used {}", format_count(sample.rows, "row"));
    let named: Vec<_> = sample.columns.iter().filter(|name| !name.is_empty()).collect();
    if !named.is_empty() {
        let noun = if named.len() == 1 { "column" } else { "columns" };
        text += &format!(" of {noun} {}", format_list(named));
    }
    if sample.n != sample.rows as f64 {
        text += &format!(", weighted to n = {}", format_exact(sample.n));
    }
    if let Some(censored) = sample.censored {
        text += &format!(
            ": {} exact, {} censored",
            format_exact(sample.n - censored),
            format_exact(censored)
        );
    }
    let filter = if sample.has_row_condition {
        "by the conditions of `~` lines or --where"
    } else {
        "by --where"
    };
    let reasons = [(sample.rows_dropped, "with a missing value"), (sample.rows_filtered, filter)];
    let excluded = reasons.iter().filter(|(count, _)| *count > 0);
    let excluded =
        format_list(excluded.map(|(count, why)| format!("{} {why}", format_count(*count, "row"))));
    if !excluded.is_empty() {
        text += &format!("; left out {excluded}");
    }
    text + "."
}

/// A test's statistic and p-value.
pub(super) fn format_statistic(test: Option<Statistic>) -> [String; 2] {
    match test {
        Some(Statistic { statistic, p }) => {
            [format_loglik(statistic), format_p_value(p, statistic)]
        }
        None => [ABSENT; 2].map(str::to_owned),
    }
}

/// "1 row", "2 rows".
pub(super) fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "a, b and c". A long list ends in how many more there are.
pub(super) fn format_list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    const MAX_LISTED: usize = 8;
    let mut items: Vec<String> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    if items.len() > MAX_LISTED + 1 {
        let more = items.drain(MAX_LISTED..).count();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// The tests' names for people, in the order of their keywords.
pub(super) const TEST_TITLES: [&str; 4] = ["likelihood ratio", "Wald", "Wald at the null", "score"];
