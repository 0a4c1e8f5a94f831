//! The client's end of a fit to a Dask data frame. `mlec._dask` carries the bytes.

use std::sync::Arc;

use mlec::data::{MemoryTable, PartitionRow, PartitionTransport, Placement};
use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, conversion::FromPyObjectOwned};

use crate::executor::Caller;

/// Converts the `Table` that `collect_rows` returns.
type TableBinder = fn(&Bound<PyAny>, Caller) -> PyResult<Arc<dyn MemoryTable>>;

/// Calls the methods of a `PartitionedFrame`.
pub struct DaskTransport {
    pub frame: Arc<Py<PyAny>>,
    pub caller: Caller,
    pub bind_table: TableBinder,
}

impl DaskTransport {
    fn call_method<T: Send + 'static>(
        &self,
        name: &'static str,
        placement: &Placement,
        argument: impl for<'py> IntoPyObject<'py> + Send + 'static,
        convert: impl FnOnce(&Bound<PyAny>) -> PyResult<T> + Send + 'static,
    ) -> T {
        let (frame, Placement { plan, columns, key }) =
            (Arc::clone(&self.frame), placement.clone());
        self.caller.call(move |py| {
            let arguments = ((plan, columns, key), argument.into_bound_py_any(py)?);
            convert(&frame.bind(py).call_method1(name, arguments)?)
        })
    }
}

impl PartitionTransport for DaskTransport {
    fn broadcast(&self, placement: &Placement, request: &[u8]) -> Vec<Vec<u8>> {
        self.call_method("broadcast", placement, request.to_vec(), extract)
    }

    fn collect_rows(&self, placement: &Placement, requests: Vec<Vec<u8>>) -> Arc<dyn MemoryTable> {
        let (bind_table, caller) = (self.bind_table, self.caller.clone());
        self.call_method("collect_rows", placement, requests, move |table| {
            bind_table(table, caller)
        })
    }

    fn list_added_rows(&self, placement: &Placement) -> Vec<PartitionRow> {
        self.call_method("add_rows", placement, Vec::<PartitionRow>::new(), extract)
    }

    fn restart_with_rows(&self, placement: &Placement, rows: Vec<PartitionRow>) -> ! {
        self.call_method("add_rows", placement, rows, |_| Ok(()));
        unreachable!("`add_rows` raises if it is given rows")
    }
}

fn extract<T: for<'py> FromPyObjectOwned<'py>>(value: &Bound<PyAny>) -> PyResult<T> {
    value.extract().map_err(Into::into)
}
