//! Imports a column through the buffer protocol or the Arrow C interface.

use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::types::*;
use arrow_array::{
    ArrayReader, ArrayRef, ArrowPrimitiveType, BooleanArray, DictionaryArray, LargeStringArray,
    PrimitiveArray, make_array,
};
use arrow_schema::{ArrowError, Field};
use mlec::data::{MemoryColumn, SharedNumbers};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};

/// `column` is one of the forms of `_core.Column`.
pub fn import_column(column: &Bound<PyAny>) -> PyResult<MemoryColumn> {
    if column.is_instance_of::<PyTuple>() {
        let (kind, values, extra): (String, Bound<PyAny>, Bound<PyAny>) = column.extract()?;
        let array = build_array(&kind, &values, &extra)?;
        return Ok(MemoryColumn::Arrow(
            Field::new("", array.data_type().clone(), true),
            vec![array],
        ));
    }
    match PyBuffer::get(column).ok().filter(|buffer| buffer.as_slice_ptr().is_some()) {
        Some(buffer) => Ok(MemoryColumn::Numbers(SharedNumbers(Arc::new(Doubles(buffer))))),
        None => import_arrow(column).map(|(field, arrays)| MemoryColumn::Arrow(field, arrays)),
    }
}

/// Reads all the arrays of an object with Arrow's PyCapsule interface.
pub fn import_arrow(source: &Bound<PyAny>) -> PyResult<(Field, Vec<ArrayRef>)> {
    if source.hasattr("__arrow_c_stream__")? {
        let capsule: Bound<PyCapsule> = source.call_method0("__arrow_c_stream__")?.cast_into()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule with this name holds an `ArrowArrayStream`, which is moved out of it.
        let reader = unsafe { ArrayStreamReader::from_raw(stream.cast().as_ptr()) };
        let reader = reader.map_err(convert_arrow_error)?;
        let field = (**reader.field()).clone();
        // A producer may run Python code on its own threads.
        let arrays = source.py().detach(|| reader.collect::<Result<_, _>>());
        return Ok((field, arrays.map_err(convert_arrow_error)?));
    }
    let (schema, array): (Bound<PyCapsule>, Bound<PyCapsule>) =
        source.call_method0("__arrow_c_array__")?.extract()?;
    let schema_pointer = schema.pointer_checked(Some(c"arrow_schema"))?.cast::<FFI_ArrowSchema>();
    let array_pointer = array.pointer_checked(Some(c"arrow_array"))?.cast::<FFI_ArrowArray>();
    // SAFETY: the capsules' names give their types. `schema` outlives the borrow, and the array is
    // moved out of its capsule.
    let (field, data) = unsafe {
        let schema = schema_pointer.as_ref();
        (
            Field::try_from(schema),
            from_ffi(FFI_ArrowArray::from_raw(array_pointer.as_ptr()), schema),
        )
    };
    Ok((field.map_err(convert_arrow_error)?, vec![make_array(data.map_err(convert_arrow_error)?)]))
}

/// An aligned, contiguous buffer, which its exporter cannot resize or free while this exists.
struct Doubles(PyBuffer<f64>);

impl AsRef<[f64]> for Doubles {
    fn as_ref(&self) -> &[f64] {
        // SAFETY: the memory is valid for the buffer's lifetime. As with NumPy's own functions
        // that release the GIL, the caller must not write to it during a call.
        self.0.as_slice_ptr().map_or(&[], |values| unsafe { values.as_ref() })
    }
}

/// `extra` holds the levels of a `category`, and otherwise `None` or a mask of missing values.
fn build_array(kind: &str, values: &Bound<PyAny>, extra: &Bound<PyAny>) -> PyResult<ArrayRef> {
    Ok(match kind {
        "int64" => Arc::new(build_primitive::<Int64Type>(values, extra)?),
        "uint64" => Arc::new(build_primitive::<UInt64Type>(values, extra)?),
        "float32" => Arc::new(build_primitive::<Float32Type>(values, extra)?),
        "datetime" => Arc::new(build_primitive::<TimestampMicrosecondType>(values, extra)?),
        "bool" => {
            let bytes = build_primitive::<UInt8Type>(values, extra)?;
            Arc::new(BooleanArray::from_unary(&bytes, |byte| byte != 0))
        }
        "string" => Arc::new(LargeStringArray::from(values.extract::<Vec<Option<String>>>()?)),
        _ => {
            let codes = copy_buffer::<i64>(values)?.into_iter();
            let keys: PrimitiveArray<Int64Type> =
                codes.map(|code| (code >= 0).then_some(code)).collect();
            let levels = match &import_column(extra)? {
                MemoryColumn::Arrow(_, arrays) if let [array] = &arrays[..] => array.clone(),
                MemoryColumn::Numbers(SharedNumbers(numbers)) => {
                    Arc::new(PrimitiveArray::<Float64Type>::from((**numbers).as_ref().to_vec()))
                }
                _ => return Err(PyValueError::new_err("the categories are not one array")),
            };
            Arc::new(DictionaryArray::try_new(keys, levels).map_err(convert_arrow_error)?)
        }
    })
}

fn build_primitive<T: ArrowPrimitiveType<Native: Element>>(
    values: &Bound<PyAny>,
    mask: &Bound<PyAny>,
) -> PyResult<PrimitiveArray<T>> {
    let mask = (!mask.is_none()).then(|| copy_buffer::<u8>(mask)).transpose()?;
    let nulls = mask.map(|mask| mask.into_iter().map(|is_missing| is_missing == 0).collect());
    PrimitiveArray::try_new(copy_buffer(values)?.into(), nulls).map_err(convert_arrow_error)
}

fn copy_buffer<T: Element>(values: &Bound<PyAny>) -> PyResult<Vec<T>> {
    PyBuffer::get(values)?.to_vec(values.py())
}

fn convert_arrow_error(error: ArrowError) -> PyErr {
    crate::error::create_data_error(format!("the Arrow data cannot be imported: {error}"))
}
