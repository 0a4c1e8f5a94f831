//! A worker's end of a fit to a Dask data frame.

use std::sync::Arc;

use pyo3::prelude::*;

use crate::executor::Execution;
use crate::table::Table;

/// Dask already runs a task on each of a worker's threads.
const THREADS_PER_TASK: Option<usize> = Some(1);

#[pyclass(frozen, module = "mlec._core")]
pub struct Partition(Arc<mlec::Partition>);

#[pymethods]
impl Partition {
    #[new]
    fn new(py: Python, plan: String, table: Bound<Table>) -> PyResult<Partition> {
        let execution = Execution::new();
        let rows = Table::bind(&table, execution.get_caller());
        let load = move || Ok(Partition(Arc::new(mlec::Partition::new(&plan, rows)?)));
        execution.run(py, THREADS_PER_TASK, None, load)
    }

    fn respond(&self, py: Python, request: Vec<u8>) -> PyResult<Vec<u8>> {
        let partition = Arc::clone(&self.0);
        Execution::new().run(py, THREADS_PER_TASK, None, move || Ok(partition.respond(&request)?))
    }

    fn select_rows(&self, py: Python, request: Vec<u8>) -> PyResult<Vec<usize>> {
        let partition = Arc::clone(&self.0);
        Execution::new()
            .run(py, THREADS_PER_TASK, None, move || Ok(partition.select_rows(&request)?))
    }
}
