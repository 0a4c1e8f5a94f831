//! Compiled and fitted models.

use std::path::PathBuf;
use std::sync::Arc;

use mlec::commands::{CliError, open_model};
use mlec::{Error, SavedFitFault, UsageError};
use pyo3::prelude::*;

use crate::error::convert_error;
use crate::executor::Execution;

#[pyclass(frozen, module = "mlec._core")]
pub struct Model(pub mlec::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn parse(py: Python, text: String, statements: Vec<String>) -> PyResult<Model> {
        compile(py, move || mlec::Model::parse_with(&text, &statements)).map(Model)
    }

    #[staticmethod]
    fn open(py: Python, path_or_name: String, statements: Vec<String>) -> PyResult<Model> {
        compile(py, move || open_model(&path_or_name, &statements)).map(Model)
    }

    #[staticmethod]
    fn decode(py: Python, json: String) -> PyResult<Model> {
        compile(py, move || mlec::Model::decode(&json).map_err(create_pickle_error)).map(Model)
    }

    fn encode(&self) -> String {
        self.0.encode()
    }

    fn extend(&self, py: Python, name: String, statements: Vec<String>) -> PyResult<Model> {
        let model = self.0.clone();
        compile(py, move || model.extend(&name, &statements)).map(Model)
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn description(&self) -> &str {
        self.0.description()
    }
}

#[pyclass(frozen, module = "mlec._core")]
pub struct FittedModel(pub Arc<mlec::FittedModel>);

#[pymethods]
impl FittedModel {
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<FittedModel> {
        compile(py, move || mlec::FittedModel::load(&path).map(Arc::new)).map(FittedModel)
    }

    #[staticmethod]
    fn decode(py: Python, bytes: Vec<u8>) -> PyResult<FittedModel> {
        let decode = move || mlec::FittedModel::decode(&bytes).map_err(create_pickle_error);
        compile(py, decode).map(|fitted| FittedModel(Arc::new(fitted)))
    }

    fn find_series_column(&self, py: Python, names: Vec<String>) -> PyResult<Option<usize>> {
        self.0.find_series_column(names).map_err(|error| convert_error(py, error))
    }

    fn encode(&self) -> PyResult<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.save(&mut bytes)?;
        Ok(bytes)
    }
}

fn compile<T: Send + 'static, E: Into<CliError>>(
    py: Python,
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> PyResult<T> {
    Execution::new().run(py, None, None, move || work().map_err(Into::into))
}

fn create_pickle_error(fault: SavedFitFault) -> Error {
    UsageError::UnreadableFit { origin: "the pickle".into(), fault }.into()
}
