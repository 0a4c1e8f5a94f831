"""The exceptions and the warning category."""

import json
import os
import reprlib
import traceback
from typing import Any


class Error(Exception):
    """The base of mlec's exceptions.

    `kind`, `message`, `help`, `file` and `line` are the fields of the command's JSON error. The
    kind is `internal` for a fault in mlec itself.
    """

    __module__ = "mlec"
    kind: str = "internal"
    help: str | None = None
    file: str | None = None
    line: int | None = None

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.message = text

    def _render_traceback_(self) -> list[str]:
        """Returns the lines that IPython shows, without the package's own frames."""
        frames = traceback.extract_tb(self.__traceback__)
        hidden = (f"{os.sep}mlec{os.sep}_", f"{os.sep}IPython{os.sep}")
        shown = [frame for frame in frames if not any(part in frame.filename for part in hidden)]
        lines = [*traceback.format_list(shown), *traceback.format_exception_only(self)]
        return "".join(lines).splitlines()


class ModelError(Error, ValueError):
    """The model is invalid, or its formula is not a density."""

    __module__ = "mlec"
    kind = "model"


class DataError(Error, ValueError):
    """The data cannot be read, or do not suit the model."""

    __module__ = "mlec"
    kind = "data"


class UsageError(Error, ValueError, TypeError):
    """An argument has an invalid type or value."""

    __module__ = "mlec"
    kind = "usage"


class FitError(Error):
    """There is no estimate: `kind` is `no_maximum`, `unidentified` or `not_converged`."""

    __module__ = "mlec"
    kind = "not_converged"


class FitWarning(UserWarning):
    """A note on a result that calls for care."""

    __module__ = "mlec"


class RestartRequest(Exception):  # noqa: N818
    """Asks `Call.run` to start again, with a pilot sample that has gained rows."""


_CLASSES: dict[str, type[Error]] = {
    "model": ModelError,
    "not_a_density": ModelError,
    "data": DataError,
    "usage": UsageError,
}


def create_error(fields: dict[str, Any], text: str | None = None) -> Error:
    """Returns the exception for the `fields` of a JSON error, which displays as `text`."""
    error = _CLASSES.get(fields["kind"], FitError)(text or fields["message"])
    vars(error).update(fields)
    return error


def parse_error(document: str, text: str) -> Error:
    """Returns the exception for a JSON `document`. The extension module calls it."""
    return create_error(json.loads(document)["error"], text)


def create_internal_error(message: str) -> Error:
    """Returns the exception for a panic. The extension module calls it."""
    return Error(f"internal error, which is a fault in mlec: {message}")


def describe_mismatch(name: str, expected: str, value: object) -> str:
    """Returns the message for an argument `name` whose `value` is not what is `expected`."""
    return f"`{name}` must be {expected}, not {reprlib.repr(value)} ({type(value).__name__})"
