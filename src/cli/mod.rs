//! The command line: parses, calls the library, and picks the exit status.

mod allocator;

use std::ffi::OsString;
use std::io;

use clap::FromArgMatches;
use clap::error::ErrorKind as ClapKind;

pub use allocator::{CheckedAllocator, exit_out_of_memory};

use crate::ErrorKind;
use crate::api::commands::{
    CliError, CliResult, Command, Destination, OutputWriter, build_grammar, convert_parse_error,
    detect_colour, run_command, write_stderr,
};
use crate::output::json;
use crate::output::problem::Problem;

/// Runs one command line, which starts with the program's name, and returns the exit status.
pub fn run(arguments: Vec<OsString>) -> u8 {
    let as_json = arguments.iter().take_while(|word| *word != "--").any(|word| word == "--json");
    // Standard output allocates its buffer on first use, which must precede any failure to allocate.
    let _ = io::stdout();
    allocator::REPORTS_AS_JSON.store(as_json, std::sync::atomic::Ordering::Relaxed);
    let words = arguments.iter().skip(1).map(|word| word.to_string_lossy());
    let invocation = format!("mlec {}", shell_words::join(words));
    let outcome = match parse_arguments(arguments) {
        Ok(command) => run_command(command, &invocation, None),
        Err(error) => handle_parse_error(&error),
    };
    let kind = match outcome {
        Ok(()) => return 0,
        Err(CliError::Reported(kind)) => kind,
        Err(CliError::Problem(problem)) => {
            report_error(&problem, as_json);
            problem.kind
        }
    };
    match kind {
        ErrorKind::NoMaximum | ErrorKind::Unidentified | ErrorKind::NotConverged => 1,
        ErrorKind::Model | ErrorKind::Data | ErrorKind::Usage | ErrorKind::NotADensity => 2,
    }
}

fn report_error(problem: &Problem, as_json: bool) {
    let write = |out: &mut OutputWriter| json::write(out, json::problem(problem), None);
    if !(as_json && Destination::Stdout.write_data(write).is_ok()) {
        write_stderr(&problem.render(detect_colour(&io::stderr())));
    }
}

fn parse_arguments(arguments: Vec<OsString>) -> Result<Command, clap::Error> {
    Command::from_arg_matches(&build_grammar().try_get_matches_from(escape_hypotheses(arguments))?)
}

/// Prefixes a space to a hypothesis such as `-a = b`, which clap would parse as options.
fn escape_hypotheses(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if arguments.get(1).is_some_and(|command| command == "test") {
        for argument in &mut arguments {
            let Some(text) = argument.to_str() else { continue };
            let is_option = text.starts_with("--") || text.starts_with("-o=");
            if text.starts_with('-') && text.contains('=') && !is_option {
                *argument = format!(" {text}").into();
            }
        }
    }
    arguments
}

/// Prints requested help, or converts clap's error to a usage error.
fn handle_parse_error(error: &clap::Error) -> CliResult {
    if error.kind() == ClapKind::DisplayHelpOnMissingArgumentOrSubcommand {
        write_stderr(&error.render().ansi().to_string());
        return Err(CliError::Reported(ErrorKind::Usage));
    }
    if !error.use_stderr() {
        return Destination::Stdout.check_write_result(error.print());
    }
    Err(convert_parse_error(error, "add --help to see what the command takes"))
}
