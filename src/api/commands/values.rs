//! Parses the values of options.

use std::convert::Infallible;
use std::path::{Path, PathBuf};

type ParseResult<T> = Result<T, &'static str>;

/// Parses a positive integer, which may be written as `1e6`.
pub fn parse_count(text: &str) -> ParseResult<usize> {
    let is_count = |count: &f64| *count >= 1.0 && count.fract() == 0.0;
    let count = parse_number(text).filter(is_count).ok_or("it must be an integer, 1 or more")?;
    u32::try_from(count as u64).map(|count| count as usize).or(Err("the limit is 4294967295"))
}

pub fn parse_positive(text: &str) -> ParseResult<f64> {
    parse_number(text).filter(|value| *value > 0.0).ok_or("it must be a number above 0")
}

pub fn parse_probability(text: &str) -> ParseResult<f64> {
    let inside = |value: &f64| 0.0 < *value && *value < 1.0;
    parse_number(text).filter(inside).ok_or("it must lie between 0 and 1, such as 0.95")
}

pub fn parse_delimiter(text: &str) -> ParseResult<char> {
    match text {
        "tab" | r"\t" => Ok('\t'),
        "space" => Ok(' '),
        _ => text.parse().or(Err("it must be one character, `tab` or `space`")),
    }
}

pub fn parse_trimmed(text: &str) -> Result<String, Infallible> {
    Ok(text.trim().to_owned())
}

pub fn parse_plot_path(text: &str) -> ParseResult<PathBuf> {
    parse_path_with_extension(text, ["svg", "png"]).ok_or("the name must end in .svg or .png")
}

pub fn parse_report_path(text: &str) -> ParseResult<PathBuf> {
    parse_path_with_extension(text, ["html", "htm"]).ok_or("the name must end in .html")
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

fn parse_path_with_extension(text: &str, extensions: [&str; 2]) -> Option<PathBuf> {
    Some(PathBuf::from(text)).filter(|path| extensions.iter().any(|e| has_extension(path, e)))
}

fn parse_number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|value: &f64| value.is_finite())
}
