//! Converts the library's errors to the exceptions of `mlec._errors`.

use mlec::commands::CliError;
use mlec::output::json;
use mlec::output::problem::Problem;
use mlec::output::text::Colour;
use pyo3::prelude::*;

use crate::keywords::respell_problem;

pub fn convert_error(py: Python, error: impl Into<CliError>) -> PyErr {
    let problem = match error.into() {
        CliError::Problem(problem) => respell_problem(*problem),
        CliError::Reported(kind) => {
            Problem { kind, message: "no fit succeeded".into(), span: None, help: None }
        }
    };
    let rendered = problem.render(Colour::Off);
    // The exception's class replaces the label `error[kind]`.
    let text = rendered.split_once(": ").map_or(&*rendered, |(_, text)| text).trim_end();
    let fields = serde_json::json!(json::problem(&problem)).to_string();
    call_factory(py, "parse_error", (fields, text))
}

pub fn create_usage_error(py: Python, message: String, help: impl Into<String>) -> PyErr {
    convert_error(py, CliError::usage(message, help))
}

/// The exception for a panic with `message`.
pub fn create_internal_error(py: Python, message: &str) -> PyErr {
    call_factory(py, "create_internal_error", (message,))
}

fn call_factory<'py>(
    py: Python<'py>,
    name: &str,
    arguments: impl pyo3::call::PyCallArgs<'py>,
) -> PyErr {
    let exception =
        py.import("mlec._errors").and_then(|module| module.call_method1(name, arguments));
    exception.map_or_else(|error| error, PyErr::from_value)
}

pub fn create_data_error(message: String) -> PyErr {
    let problem = Problem { kind: mlec::ErrorKind::Data, message, span: None, help: None };
    Python::attach(|py| convert_error(py, CliError::Problem(Box::new(problem))))
}
