//! A command's result, which is rendered on request.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use mlec::Values;
use mlec::commands::{Captured, Destination, OutputWriter, Render};
use mlec::output::text::Colour;
use mlec::output::{latex, markdown, plot, report, text};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::error::{convert_error, create_internal_error};
use crate::executor::Execution;
use crate::keywords::{respell_document, respell_flags};
use crate::model::FittedModel;

#[pyclass(frozen, module = "mlec._core")]
pub struct Outcome {
    result: Arc<dyn Render>,
    fitted: Option<Arc<mlec::FittedModel>>,
    figure: Option<plot::Figure>,
}

/// A column's name, the bytes of its doubles or of its 32-bit codes, and the codes' levels.
type ExportedColumn<'py> = (String, Bound<'py, PyByteArray>, Option<Vec<String>>);

impl Outcome {
    pub fn new(py: Python, Captured { result, fitted, figure }: Captured) -> PyResult<Outcome> {
        let result =
            result.ok_or_else(|| create_internal_error(py, "the command has no result"))?;
        Ok(Outcome { result, fitted, figure })
    }

    fn from_result(result: impl Render) -> Outcome {
        Outcome { result: Arc::new(result), fitted: None, figure: None }
    }
}

#[pymethods]
impl Outcome {
    /// `format` is `json`, `csv`, `html`, `markdown`, `latex` or `text`.
    fn render(&self, format: &str) -> PyResult<String> {
        let build_document = || respell_document(self.result.to_document());
        Ok(match format {
            "json" => write_to_string(|out| self.result.write_json(out, None))?,
            "csv" => write_to_string(|out| self.result.write_csv(out))?,
            _ if let Some(source) = self.result.to_source(format == "latex") => source,
            "html" => report::render_fragment(&build_document()),
            "markdown" => markdown::render(&build_document()),
            "latex" => latex::render(&build_document()),
            _ => text::render(&build_document(), Colour::Off),
        })
    }

    fn list_cautions(&self) -> Vec<String> {
        self.result.list_cautions().iter().map(|note| respell_flags(note)).collect()
    }

    /// The fits that the result contains, in the order of its JSON.
    fn list_fits(&self) -> Vec<Outcome> {
        self.result.list_fits().into_iter().cloned().map(Outcome::from_result).collect()
    }

    fn export_columns<'py>(&self, py: Python<'py>) -> PyResult<Vec<ExportedColumn<'py>>> {
        let export = |(name, values): &(String, Values)| {
            Ok(match values {
                Values::Numbers(numbers) => {
                    (name.clone(), copy_to_bytes(py, numbers, f64::to_ne_bytes)?, None)
                }
                Values::Labels(labels) => {
                    let codes = copy_to_bytes(py, &labels.codes, u32::to_ne_bytes)?;
                    (name.clone(), codes, Some(labels.levels.clone()))
                }
            })
        };
        self.result.as_columns().iter().flat_map(|table| &table.columns).map(export).collect()
    }

    #[getter]
    fn fitted(&self) -> Option<FittedModel> {
        self.fitted.clone().map(FittedModel)
    }

    #[getter]
    fn figure(&self) -> Option<Figure> {
        self.figure.clone().map(Figure)
    }
}

#[pyclass(frozen, module = "mlec._core")]
pub struct Figure(plot::Figure);

#[pymethods]
impl Figure {
    /// The value of the keyword `plot` that asks for [`Outcome::figure`].
    #[classattr]
    const PLACEHOLDER: &str = mlec::commands::CAPTURED_PLOT;

    fn to_svg(&self) -> &str {
        self.0.svg()
    }

    fn to_png(&self, py: Python) -> PyResult<Vec<u8>> {
        let figure = self.0.clone();
        Execution::new().run(py, None, None, move || Ok(figure.png()?))
    }
}

/// Replaces the file at `path` atomically.
#[pyfunction]
pub fn write_file(py: Python, path: PathBuf, content: &[u8]) -> PyResult<()> {
    py.detach(|| Destination::from_path(&path, &[])?.write(|out| out.write_all(content)))
        .map_err(|error| convert_error(py, error))
}

fn write_to_string(write: impl FnOnce(&mut OutputWriter) -> io::Result<()>) -> io::Result<String> {
    let mut bytes = Vec::new();
    let mut out = OutputWriter::new(&mut bytes);
    write(&mut out).and_then(|()| out.flush())?;
    drop(out);
    String::from_utf8(bytes).map_err(io::Error::other)
}

fn copy_to_bytes<'py, T: Copy, const N: usize>(
    py: Python<'py>,
    values: &[T],
    to_bytes: impl Fn(T) -> [u8; N],
) -> PyResult<Bound<'py, PyByteArray>> {
    PyByteArray::new_with(py, values.len() * N, |bytes| {
        let slots = bytes.as_chunks_mut().0.iter_mut();
        slots.zip(values).for_each(|(slot, &value)| *slot = to_bytes(value));
        Ok(())
    })
}
