"""Converts tables to the extension module's, and its columns back to the same kind of table."""

import importlib
import os
from collections.abc import Mapping, Sized
from typing import Any, Literal, NamedTuple

from . import _core
from ._columns import convert_column, get_library, has_arrow_interface
from ._core_types import Column
from ._dask import PartitionedFrame
from ._errors import DataError, describe_mismatch

type Data = Any
"""A path, a 1-D array or list, a mapping of them, a data frame, or Arrow data."""

type TableKind = Literal["array", "dict", "pandas", "polars", "pyarrow"]


class InputTable(NamedTuple):
    """A command's data, with what is needed to return a table of the same kind."""

    argument: _core.Table | str
    kind: TableKind
    pandas_index: Any = None
    partitions: PartitionedFrame | None = None


def convert_table(data: Data, name: str = "data") -> InputTable:
    """Converts the argument `name`. Only the columns that a model uses are converted."""
    import numpy as np

    if isinstance(data, np.ndarray):
        return _convert_array(data, name)
    if isinstance(data, InputTable):
        return data
    if isinstance(data, str | os.PathLike):
        return InputTable(os.fsdecode(data), "dict")
    if isinstance(data, Mapping):
        return InputTable(_convert_mapping(data, name), "dict")
    match get_library(data):
        case "pandas":
            return _convert_pandas(data, name)
        case "polars":
            return _convert_polars(data, name)
        case "dask":
            frame = PartitionedFrame(data, name)
            return InputTable(
                _core.Table.from_partitions(frame.names, frame), "pandas", None, frame
            )
        case library if has_arrow_interface(data):
            return InputTable(_core.Table.from_arrow(data), "pyarrow" if library else "dict")
    if hasattr(data, "__array__"):
        return _convert_array(np.asarray(data), name)
    if not _is_column(data):
        expected = "a path, an array, a list, a mapping of columns or a data frame"
        raise DataError(describe_mismatch(name, expected, data))
    return InputTable(_core.Table([""], len(data), [convert_column(data, name)]), "array")


def _is_column(values: object) -> bool:
    is_scalar = isinstance(values, str | bytes | type) or getattr(values, "ndim", 1) == 0
    return isinstance(values, Sized) and not is_scalar and not isinstance(values, Mapping | set)


def _convert_array(array: Any, name: str) -> InputTable:
    if array.dtype.names and array.ndim == 1:
        columns = {field: array[field] for field in array.dtype.names}
        return InputTable(_convert_mapping(columns, name), "dict")
    if array.shape[1:] == (1,):
        array = array.__array__()[:, 0] if hasattr(array, "A") else array[:, 0]
    column = convert_column(array, name)
    return InputTable(_core.Table([""], len(array), [column]), "array")


def _convert_mapping(mapping: Mapping[Any, Any], name: str) -> _core.Table:
    if not mapping:
        raise DataError(f"`{name}` has no columns")
    names, columns = [str(key) for key in mapping], list(mapping.values())
    for key, column in zip(names, columns, strict=True):
        if not _is_column(column):
            raise DataError(describe_mismatch(f"{name}[{key!r}]", "an array or a list", column))
        if len(column) != len(columns[0]):
            raise DataError(
                f"`{name}[{key!r}]` has {len(column)} values, "
                f"but `{name}[{names[0]!r}]` has {len(columns[0])}"
            )
    indices = [column.index for column in columns if hasattr(column, "iloc")]
    if any(not index.equals(indices[0]) for index in indices):
        raise DataError(f"the Series in `{name}` have different indices; put them in a DataFrame")

    def load_column(index: int) -> Column:
        return convert_column(columns[index], names[index])

    return _core.Table(names, len(columns[0]), load_column)


def _convert_pandas(data: Any, name: str) -> InputTable:
    if getattr(data, "ndim", None) != 2:  # noqa: PLR2004
        if not _is_column(data):
            raise DataError(describe_mismatch(name, "a DataFrame or a Series", data))
        title = getattr(data, "name", None)
        title = title if isinstance(title, str) else ""
        data = data.copy(deep=False) if hasattr(data, "iloc") else data
        table = _core.Table([title], len(data), [convert_column(data, title or name)])
        return InputTable(table, "pandas", data.index if hasattr(data, "iloc") else None)
    # With copy-on-write, later changes to `data` do not reach this copy.
    frame = data.copy(deep=False)
    labels = frame.columns.tolist()
    names = [str(label) for label in labels]
    # A named level of the index serves as a column.
    levels = [level for level in frame.index.names if level is not None and level not in labels]

    def load_column(index: int) -> Column:
        if index >= len(labels):
            level = levels[index - len(labels)]
            return convert_column(frame.index.get_level_values(level), str(level))
        series = frame[labels[index]] if frame.columns.is_unique else frame.iloc[:, index]
        return convert_column(series, names[index])

    table = _core.Table(names + [str(level) for level in levels], len(frame), load_column)
    return InputTable(table, "pandas", frame.index)


def _convert_polars(data: Any, name: str) -> InputTable:
    if hasattr(data, "collect"):
        data = data.collect()
    if not hasattr(data, "clone"):
        raise DataError(describe_mismatch(name, "a DataFrame or a Series", data))
    frame = data.to_frame() if hasattr(data, "to_frame") else data.clone()
    names = frame.columns

    def load_column(index: int) -> Column:
        return convert_column(frame.to_series(index), names[index])

    return InputTable(_core.Table(names, frame.height, load_column), "polars")


def export_table(outcome: _core.Outcome, kind: TableKind, pandas_index: Any = None) -> Any:
    """Returns the draws or predictions of `outcome` as a table of this `kind`.

    A first column `row` holds the input's row numbers, which select from any `pandas_index`.
    """
    import numpy as np

    columns: dict[str, Any] = {}
    for name, content, levels in outcome.export_columns():
        if levels is None:
            columns[name] = np.frombuffer(content, np.float64)
        else:
            columns[name] = _create_labels(np.frombuffer(content, np.int32), levels, kind)
    has_rows = next(iter(columns), None) == "row" and columns["row"].dtype == np.float64
    if has_rows:
        row_numbers = columns["row"].astype(np.int64)
        columns["row"] = row_numbers if (row_numbers == columns["row"]).all() else columns["row"]
    match kind:
        case "pandas":
            index = (
                pandas_index[columns["row"] - 1] if has_rows and pandas_index is not None else None
            )
            return importlib.import_module(kind).DataFrame(columns, index=index, copy=False)
        case "polars":
            return importlib.import_module(kind).DataFrame(columns, nan_to_null=True)
        case "pyarrow":
            return importlib.import_module(kind).table(columns)
        case "array" if len(columns) == 1:
            return next(iter(columns.values()))
        case _:
            return columns


def _create_labels(codes: Any, levels: list[str], kind: TableKind) -> Any:
    """Returns a categorical column, in which the code -1 is a missing value."""
    import numpy as np

    if kind == "pandas":
        return importlib.import_module(kind).Categorical.from_codes(codes, levels)
    if kind == "pyarrow":
        dictionary_array = importlib.import_module(kind).DictionaryArray
        return dictionary_array.from_arrays(codes, levels, mask=codes < 0)
    if kind == "polars":
        polars = importlib.import_module(kind)
        choices = polars.Series([*levels, None], dtype=polars.Enum(levels))
        return choices.gather(codes)
    return np.array([*levels, None], dtype=object)[codes]
