//! A table whose columns are Python objects.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::DataType;
use mlec::data::{MemoryColumn, MemoryTable, PartitionTransport};
use pyo3::prelude::*;

use crate::column::{import_arrow, import_column};
use crate::executor::Caller;
use crate::transport::DaskTransport;

#[pyclass(frozen, module = "mlec._core")]
pub struct Table {
    #[pyo3(get)]
    names: Vec<String>,
    #[pyo3(get)]
    row_count: usize,
    columns: Columns,
    origin: Option<String>,
}

enum Columns {
    Imported(Vec<MemoryColumn>),
    /// A function from an index to a column. It is called only for the columns that are used.
    Lazy(Py<PyAny>),
    /// A `PartitionedFrame`.
    Partitioned(Arc<Py<PyAny>>),
}

#[pymethods]
impl Table {
    #[new]
    #[pyo3(signature = (names, row_count, columns, origin = None))]
    fn new(
        names: Vec<String>,
        row_count: usize,
        columns: Bound<PyAny>,
        origin: Option<String>,
    ) -> PyResult<Table> {
        let columns = match columns.is_callable() {
            true => Columns::Lazy(columns.unbind()),
            false => Columns::Imported(
                columns
                    .try_iter()?
                    .map(|column| import_column(&column?))
                    .collect::<PyResult<_>>()?,
            ),
        };
        Ok(Table { names, row_count, columns, origin })
    }

    #[staticmethod]
    fn from_partitions(names: Vec<String>, frame: Py<PyAny>) -> Table {
        Table { names, row_count: 0, columns: Columns::Partitioned(Arc::new(frame)), origin: None }
    }

    /// Imports a stream of record batches, or else of one unnamed column.
    #[staticmethod]
    fn from_arrow(source: Bound<PyAny>) -> PyResult<Table> {
        let (field, arrays) = import_arrow(&source)?;
        let row_count = arrays.iter().map(|array| array.len()).sum();
        let DataType::Struct(fields) = field.data_type() else {
            let columns = Columns::Imported(vec![MemoryColumn::Arrow(field, arrays)]);
            return Ok(Table { names: vec![String::new()], row_count, columns, origin: None });
        };
        let columns = fields.iter().enumerate().map(|(index, field)| {
            let parts = arrays.iter().map(|batch| extract_child(batch, index)).collect();
            MemoryColumn::Arrow((**field).clone(), parts)
        });
        let names = fields.iter().map(|field| field.name().clone()).collect();
        Ok(Table { names, row_count, columns: Columns::Imported(columns.collect()), origin: None })
    }
}

impl Table {
    /// The library's view of `table` for one call.
    pub fn bind(table: &Bound<Table>, caller: Caller) -> Arc<dyn MemoryTable> {
        Arc::new(BoundTable { table: Arc::new(table.clone().unbind()), caller })
    }
}

/// A child of a struct array, which is null wherever the struct is.
fn extract_child(batch: &ArrayRef, index: usize) -> ArrayRef {
    let child = batch.as_struct().column(index);
    let Some(nulls) = batch.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return child.clone();
    };
    let is_valid = |row| nulls.is_valid(row) && child.is_valid(row);
    let data = child.to_data().into_builder().nulls(Some((0..child.len()).map(is_valid).collect()));
    // Only a type with no validity buffer fails, and all its values are null or unsupported.
    data.build().map_or_else(|_| child.clone(), make_array)
}

struct BoundTable {
    table: Arc<Py<Table>>,
    caller: Caller,
}

impl MemoryTable for BoundTable {
    fn list_column_names(&self) -> Vec<String> {
        self.table.get().names.clone()
    }

    fn row_count(&self) -> usize {
        self.table.get().row_count
    }

    fn get_origin(&self) -> Option<String> {
        self.table.get().origin.clone()
    }

    fn get_transport(&self) -> Option<Arc<dyn PartitionTransport>> {
        let Columns::Partitioned(frame) = &self.table.get().columns else { return None };
        Some(Arc::new(DaskTransport {
            frame: Arc::clone(frame),
            caller: self.caller.clone(),
            bind_table: |table, caller| Ok(Table::bind(table.cast()?, caller)),
        }))
    }

    fn get_columns(&self, indices: &[usize]) -> Vec<MemoryColumn> {
        if let Columns::Imported(columns) = &self.table.get().columns {
            return indices.iter().map(|&index| columns[index].clone()).collect();
        }
        let (table, indices) = (Arc::clone(&self.table), indices.to_vec());
        self.caller.call(move |py| {
            let Columns::Lazy(load) = &table.get().columns else { return Ok(Vec::new()) };
            indices
                .into_iter()
                .map(|index| import_column(&load.bind(py).call1((index,))?))
                .collect()
        })
    }
}
