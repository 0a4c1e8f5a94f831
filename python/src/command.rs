//! Runs one of the library's commands on Python's objects.

use std::cell::RefCell;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use clap::FromArgMatches;
use mlec::commands::{self, CliError, Command, Host, convert_parse_error};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::error::{convert_error, create_usage_error};
use crate::executor::{Caller, Execution, IS_COMMAND_LINE};
use crate::keywords::{GRAMMAR, Keyword, get_keywords};
use crate::model::{FittedModel, Model};
use crate::outcome::Outcome;
use crate::table::Table;

/// A keyword with a smaller Jaro similarity is not suggested.
const MIN_SIMILARITY: f64 = 0.8;

thread_local! {
    /// clap needs exclusive access to parse, and a copy for each call would cost more than a fit.
    static PARSER: RefCell<clap::Command> = RefCell::new(GRAMMAR.clone());
}

/// Runs `command` with positional `inputs`. An option with no values is a flag.
#[pyfunction]
pub fn run_command(
    py: Python,
    command: &str,
    inputs: Vec<Bound<PyAny>>,
    options: Vec<(String, Option<Vec<Bound<PyAny>>>)>,
    invocation: &str,
    on_progress: Option<Bound<PyAny>>,
) -> PyResult<Outcome> {
    let execution = Execution::new();
    let mut builder = ArgumentBuilder {
        words: vec!["mlec".into(), command.into()],
        host: Host { progress: Some(execution.create_progress_callback()), ..Host::default() },
        caller: execution.get_caller(),
    };
    for (name, values) in options {
        builder.add_option(py, find_option(py, command, &name)?, values)?;
    }
    builder.words.push("--".into());
    for input in inputs {
        let word = builder.register_value(&input)?;
        builder.words.push(word);
    }
    let ArgumentBuilder { words, mut host, caller } = builder;
    let (command, thread_count) = parse_arguments(words)
        .map_err(|error| convert_error(py, convert_parse_error(&error, "")))?;
    host.trace = Some(Arc::new(move |line| {
        let line = format!("{line}\n");
        caller.call(|py| {
            py.import("sys")?.getattr("stderr")?.call_method1("write", (line,)).map(drop)
        })
    }));
    let invocation = invocation.to_owned();
    // The host returns to this thread, which can release its Python objects at once.
    let host = execution.run(py, thread_count, on_progress.as_ref(), move || {
        match commands::run_command(command, &invocation, Some(&mut host)) {
            // The result lists the failures.
            Ok(()) | Err(CliError::Reported(_)) => Ok(host),
            Err(error) => Err(error),
        }
    })?;
    Outcome::new(py, host.captured)
}

/// The keywords that `command` takes.
#[pyfunction]
pub fn list_keywords(command: &str) -> Vec<&'static str> {
    get_keywords(command).iter().map(|keyword| keyword.name.as_str()).collect()
}

/// Runs the `mlec` program, and returns its exit status.
#[pyfunction]
pub fn run_command_line(py: Python, arguments: Vec<OsString>) -> u8 {
    IS_COMMAND_LINE.store(true, Ordering::Relaxed);
    py.detach(|| mlec::cli::run(arguments))
}

/// Returns the command and its `--threads`.
fn parse_arguments(words: Vec<OsString>) -> Result<(Command, Option<usize>), clap::Error> {
    let mut matches = PARSER.with_borrow_mut(|parser| parser.try_get_matches_from_mut(words))?;
    let thread_count = matches.subcommand().and_then(|(_, matches)| {
        matches.try_get_one::<u16>("threads").ok()?.map(|&count| count.into())
    });
    Ok((Command::from_arg_matches_mut(&mut matches)?, thread_count))
}

fn find_option(py: Python, command: &str, name: &str) -> PyResult<&'static Keyword> {
    let keywords = get_keywords(command);
    keywords.iter().find(|keyword| keyword.name == name).ok_or_else(|| {
        let known = list_keywords(command);
        let get_similarity = |other: &str| strsim::jaro(name, other);
        let nearest = known.iter().max_by(|a, b| get_similarity(a).total_cmp(&get_similarity(b)));
        let help = match nearest.filter(|other| get_similarity(other) >= MIN_SIMILARITY) {
            Some(other) => format!("did you mean `{other}`?"),
            None => format!("the keywords are {}", known.join(", ")),
        };
        create_usage_error(py, format!("`{command}` has no keyword `{name}`"), help)
    })
}

/// A command line, and the objects that its placeholders name.
struct ArgumentBuilder {
    words: Vec<OsString>,
    host: Host,
    caller: Caller,
}

impl ArgumentBuilder {
    fn add_option(
        &mut self,
        py: Python,
        keyword: &Keyword,
        values: Option<Vec<Bound<PyAny>>>,
    ) -> PyResult<()> {
        let Keyword { name, flag, argument } = keyword;
        let arity = argument.get_num_args().unwrap_or_default();
        let reject = |expected: &str, found: String| {
            Err(create_usage_error(py, format!("`{name}` must be {expected}, not {found}"), ""))
        };
        let Some(values) = values else {
            self.words.push(flag.into());
            return if arity.min_values() == 0 { Ok(()) } else { reject("a value", "True".into()) };
        };
        let is_repeatable = matches!(argument.get_action(), clap::ArgAction::Append);
        if values.len() > 1 && !is_repeatable {
            return reject("one value", format!("{values:?}"));
        }
        for value in values {
            let parts = match value.cast::<PyTuple>() {
                Ok(pair) => pair.iter().map(|part| self.register_value(&part)).collect(),
                Err(_) => self.register_value(&value).map(|word| vec![word]),
            }?;
            match arity.max_values() {
                0 => return reject("True or False", value.repr()?.to_string()),
                1 => self.words.push([vec![flag.into()], parts].concat().join("=".as_ref())),
                count if count == parts.len() => {
                    self.words.extend([vec![flag.into()], parts].concat())
                }
                _ => return reject("a mapping", value.repr()?.to_string()),
            }
        }
        Ok(())
    }

    /// The text of `value`, or a placeholder for an object that the host then holds.
    fn register_value(&mut self, value: &Bound<PyAny>) -> PyResult<OsString> {
        let Host { models, fits, tables, .. } = &mut self.host;
        let placeholder = format!("<object {}>", models.len() + fits.len() + tables.len());
        if let Ok(model) = value.cast::<Model>() {
            models.push((placeholder.clone(), model.get().0.clone()));
        } else if let Ok(fitted) = value.cast::<FittedModel>() {
            fits.push((placeholder.clone().into(), fitted.get().0.clone()));
        } else if let Ok(table) = value.cast::<Table>() {
            tables.push((placeholder.clone().into(), Table::bind(table, self.caller.clone())));
        } else {
            return value.extract();
        }
        Ok(placeholder.into())
    }
}
