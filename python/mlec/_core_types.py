"""The types of the extension module's arguments."""

from collections.abc import Buffer
from typing import Literal, Protocol

from ._core import FittedModel, Model, Table


class ArrowStream(Protocol):
    """An exporter of Arrow data."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


class ArrowArray(Protocol):
    """An exporter of Arrow data."""

    def __arrow_c_array__(self, requested_schema: object = None) -> object: ...


type Column = (
    Buffer  # Contiguous doubles.
    | ArrowStream
    | ArrowArray
    # The values, and a mask of the missing ones. A datetime counts microseconds from 1970.
    | tuple[Literal["int64", "uint64", "float32", "datetime", "bool"], Buffer, Buffer | None]
    | tuple[Literal["string"], list[str | None], None]
    # The 64-bit codes, which are negative where a value is missing, and the levels.
    | tuple[Literal["category"], Buffer, Column]
)
type Argument = str | Model | FittedModel | Table
type OptionValues = list[Argument | tuple[str, str]] | None
