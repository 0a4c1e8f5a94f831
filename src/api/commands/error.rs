//! The errors of a command.

use crate::output::problem::Problem;
use crate::{Error, ErrorKind};

pub type CliResult<T = ()> = Result<T, CliError>;

/// Why the exit status is not 0.
pub enum CliError {
    Problem(Box<Problem>),
    /// The error is already part of the output.
    Reported(ErrorKind),
}

impl CliError {
    pub fn usage(message: impl Into<String>, help: impl Into<String>) -> CliError {
        let (message, help) = (message.into(), Some(help.into()));
        CliError::Problem(Box::new(Problem { kind: ErrorKind::Usage, message, span: None, help }))
    }
}

impl From<Error> for CliError {
    fn from(error: Error) -> CliError {
        CliError::Problem(Box::new((&error).into()))
    }
}
