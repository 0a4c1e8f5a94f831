"""Attribute access to the JSON of a result."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

_INFINITIES = {"inf": math.inf, "-inf": -math.inf}
# The fields that hold names, where "inf" is text.
_TEXT_FIELDS = frozenset(
    {
        *("name", "group", "model", "parameter", "factor", "level", "columns", "needs"),
        *("smaller", "larger", "text", "latex", "file", "sufficient"),
    }
)


class Record(Mapping[str, Any]):
    """A JSON object whose fields are also attributes. Infinities are floats, and null is None."""

    __module__ = "mlec"

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getitem__(self, key: str) -> Any:
        return _decode_value(self._fields[key], is_text=key in _TEXT_FIELDS)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"the record has no field {name!r}", name=name, obj=self)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        return f"Record({', '.join(f'{key}={value!r}' for key, value in self.items())})"


def _decode_value(value: Any, *, is_text: bool) -> Any:
    match value:
        case dict():
            return Record(value)
        case list():
            return [_decode_value(item, is_text=is_text) for item in value]
        case str() if not is_text:
            return _INFINITIES.get(value, value)
        case _:
            return value


def flatten_record(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns one row of a table: a field `p` inside `lr` becomes `lr_p`, and lists are omitted."""
    row: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, Mapping):
            row |= flatten_record(value, f"{prefix}{key}_")
        elif not isinstance(value, list):
            row[prefix + key] = value
    return row


def replace_none(value: float | None) -> float:
    """Returns `value`, or NaN if it is None."""
    return math.nan if value is None else value
