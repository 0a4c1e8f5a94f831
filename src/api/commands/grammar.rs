//! The parser of the commands' arguments, and its errors.

use clap::error::ErrorKind;
use clap::{Arg, CommandFactory};

use super::arguments::Command;
use super::error::CliError;

/// The parser whose matches convert to a [`Command`].
pub fn build_grammar() -> clap::Command {
    // A negative number is never an option, so the option's value parser reports any error.
    let allow_numbers = |arg: Arg| {
        let takes_value = arg.get_action().takes_values();
        arg.allow_negative_numbers(takes_value)
    };
    Command::command().mut_subcommands(|command| command.mut_args(allow_numbers))
}

/// Splits clap's error into a message and, if there is a useful one, a remedy.
pub fn convert_parse_error(error: &clap::Error, default_help: &str) -> CliError {
    let text = error.render().to_string();
    let mut paragraphs = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .map(|paragraph| paragraph.split_whitespace().collect::<Vec<_>>().join(" "));
    let message = paragraphs.next().unwrap_or_default();
    // clap's other tip, to pass an unknown option as a value, is seldom what was meant.
    let help = paragraphs.find_map(|paragraph| match error.kind() {
        ErrorKind::MissingRequiredArgument => {
            paragraph.strip_prefix("Usage: ").map(|usage| format!("the form is `{usage}`"))
        }
        _ => paragraph
            .split("tip: ")
            .find(|tip| tip.contains("similar"))
            .map(|tip| tip.trim().into()),
    });
    CliError::usage(message, help.unwrap_or_else(|| default_help.into()))
}
