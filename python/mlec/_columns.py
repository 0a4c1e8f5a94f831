"""Converts one column of any library to a form that the extension module imports."""

import datetime as dt
import decimal
import numbers
import sys
from typing import TYPE_CHECKING, Any

from ._errors import DataError, describe_mismatch

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._core_types import Column


def get_library(value: object) -> str:
    """Returns the top-level package of the class of `value`, or of a base class that is known."""
    names = [base.__module__.partition(".")[0] for base in type(value).__mro__]
    return next((name for name in names if name in {"pandas", "polars", "pyarrow", "dask"}), "")


def has_arrow_interface(value: object) -> bool:
    """Returns whether `value` exports Arrow data."""
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def convert_column(values: Any, name: str) -> Column:
    """Converts `values`, which is not copied if it is contiguous float64. `name` is for errors."""
    import numpy as np

    if isinstance(values, np.ndarray):
        return _convert_array(values, name)
    library = get_library(values)
    if library == "pandas":
        return _convert_pandas(values, name)
    if library == "polars" and str(values.dtype) in {"Object", "Null", "Int128", "UInt128"}:
        values = values.to_list()
    if has_arrow_interface(values):
        arrow_column: Column = values
        return arrow_column
    if hasattr(values, "__array__"):
        return _convert_array(np.asarray(values), name)
    return _convert_objects(list(values), name)


def _convert_pandas(series: Any, name: str) -> Column:
    import numpy as np

    pandas, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, np.dtype):
        return _convert_array(series.to_numpy(), name)
    array = getattr(series, "array", series)
    if isinstance(dtype, pandas.CategoricalDtype):
        levels = _convert_pandas(dtype.categories, name)
        if not dtype.categories.is_monotonic_increasing and dtype.categories.dtype.kind in "iufb":
            # The library orders numeric levels by value, and text levels as they are given.
            texts: list[str | None] = [str(level).removesuffix(".0") for level in dtype.categories]
            levels = "string", texts, None
        elif not isinstance(levels, tuple | np.ndarray):
            levels = _convert_objects(dtype.categories.tolist(), name)
        return "category", array.codes.astype(np.int64), levels
    if isinstance(dtype, pandas.IntervalDtype | pandas.PeriodDtype):
        return "string", [None if pandas.isna(value) else str(value) for value in array], None
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        arrow_column: Column = array.__arrow_array__()
        return arrow_column
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return _convert_array(array.tz_convert(None).to_numpy(), name)
    if hasattr(dtype, "numpy_dtype"):
        values = array.to_numpy(dtype.numpy_dtype, na_value=0)
        return _convert_array(np.ma.array(values, mask=array.isna()), name)
    return _convert_array(np.asarray(array), name)


def _convert_array(array: NDArray[Any], name: str) -> Column:
    import numpy as np

    if array.ndim != 1:
        raise DataError(f"`{name}` must have one dimension, not the shape {array.shape}")
    kind, mask = array.dtype.kind, None
    if kind in "OUST":
        return _convert_objects(array.tolist(), name)
    if type(array) is not np.ndarray:
        array, mask = np.asarray(array), np.ma.getmaskarray(array)
    if kind in "Mm":
        mask = np.isnat(array) if mask is None else mask | np.isnat(array)
    mask_bytes = None if mask is None else mask.astype(np.uint8)
    match kind:
        case "f" if array.dtype.itemsize == np.dtype(np.float32).itemsize:
            return "float32", np.require(array, np.float32, ("C", "A")), mask_bytes
        case "f" | "m":
            array = array / np.timedelta64(1, "s") if kind == "m" else array
            array = array if mask is None else np.where(mask, np.nan, array)
            return np.require(array, np.float64, ("C", "A"))
        case "i":
            return "int64", np.require(array, np.int64, ("C", "A")), mask_bytes
        case "u":
            return "uint64", np.require(array, np.uint64, ("C", "A")), mask_bytes
        case "b":
            return "bool", array.astype(np.uint8), mask_bytes
        case "M":
            return "datetime", array.astype("datetime64[us]").view(np.int64), mask_bytes
        case _:
            raise DataError(f"`{name}` has the dtype {array.dtype}, which is not supported")


def _convert_objects(values: list[Any], name: str) -> Column:
    import numpy as np

    types = set(map(type, values))
    if types <= {float, int} and float in types:
        return _convert_array(_create_array(values, np.float64, name), name)
    pandas = sys.modules.get("pandas")
    markers = {id(None), id(np.ma.masked), *([id(pandas.NA), id(pandas.NaT)] if pandas else [])}
    is_missing = [
        id(value) in markers or (isinstance(value, float | np.floating) and bool(np.isnan(value)))
        for value in values
    ]
    cells = [None if missing else value for value, missing in zip(values, is_missing, strict=True)]
    types = set(map(type, cells)) - {type(None)}
    conversions: list[tuple[Any, Any, Any]] = [
        (bool | np.bool_, np.bool_, False),
        (numbers.Integral, np.int64, 0),
        (numbers.Real | decimal.Decimal, np.float64, 0.0),
        (dt.date | np.datetime64, "datetime64[us]", "NaT"),
        (dt.timedelta | np.timedelta64, "timedelta64[us]", "NaT"),
    ]
    for classes, dtype, placeholder in conversions:
        if all(issubclass(found, classes) for found in types):
            filled = [placeholder if cell is None else _remove_time_zone(cell) for cell in cells]
            array = _create_array(filled, dtype, name)
            return _convert_array(np.ma.array(array, mask=is_missing), name)
    return "string", [_format_cell(cell, row, name) for row, cell in enumerate(cells)], None


def _create_array(values: list[Any], dtype: Any, name: str) -> NDArray[Any]:
    import numpy as np

    try:
        return np.array(values, dtype)
    except OverflowError as error:
        if dtype is np.int64:
            return _create_array(values, np.float64, name)
        raise DataError(f"`{name}` has a value that is out of range: {error}") from None


def _remove_time_zone(cell: Any) -> Any:
    is_aware = isinstance(cell, dt.datetime) and cell.tzinfo is not None
    return cell.astimezone(dt.UTC).replace(tzinfo=None) if is_aware else cell


def _format_cell(cell: object, row: int, name: str) -> str | None:
    """Returns the text of a cell in a column of text, or of mixed types."""
    try:
        match cell:
            case None:
                return None
            case bytes():
                return cell.decode()
            case str():
                return cell if cell.isascii() else cell.encode().decode()
            case numbers.Real() | decimal.Decimal() | dt.date():
                return str(cell)
    except UnicodeError:
        pass
    expected = "a number, a date or Unicode text"
    raise DataError(f"row {row + 1}: {describe_mismatch(name, expected, cell)}")
