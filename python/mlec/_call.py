"""A call of one of the library's commands, which a result keeps in order to run related ones."""

import contextlib
import numbers
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from . import _core
from ._core_types import Argument, OptionValues
from ._errors import FitWarning, RestartRequest, UsageError, describe_mismatch
from ._progress import ProgressDisplay

# The keywords that write or print something, which a related call must not repeat.
_OUTPUT_KEYWORDS = frozenset(
    {"save", "plot", "report", "trace", "plot_x", "plot_by", "panels", "plot_label"}
)
_PACKAGE_PREFIXES = (os.path.dirname(__file__) + os.sep,)  # noqa: PTH120


class Call(NamedTuple):
    """A command, its positional arguments and its keywords."""

    command: str
    inputs: tuple[Argument, ...]
    options: Mapping[str, Any]

    def run(self, *, warn: bool = True) -> _core.Outcome:
        """Runs the command. With `warn`, each note that calls for care is also a `FitWarning`."""
        encoded = [
            (name, None if value is True else _encode_values(name, value))
            for name, value in self.options.items()
            if name != "progress" and value is not None and not self._is_unset_flag(name, value)
        ]
        invocation = self._describe() if "report" in self.options else ""
        progress = self.options.get("progress", True)
        display = ProgressDisplay() if progress is True else None
        if display is None and progress and not callable(progress):
            raise UsageError(describe_mismatch("progress", "a bool or a function", progress))
        try:
            callback = display or progress or None
            outcome = None
            while outcome is None:
                with contextlib.suppress(RestartRequest):
                    outcome = _core.run_command(
                        self.command, self.inputs, encoded, invocation, callback
                    )
        finally:
            if display is not None:
                display.close()
        for note in outcome.list_cautions() if warn else ():
            warnings.warn(note, FitWarning, skip_file_prefixes=_PACKAGE_PREFIXES)
        return outcome

    def derive(self, command: str, *inputs: Argument, **options: Any) -> Call:
        """Returns a call of `command` with further `inputs` and `options`.

        It inherits the keywords that `command` takes, except those that write an output.
        """
        inherited = {"progress", *_core.list_keywords(command)} - _OUTPUT_KEYWORDS
        kept = {name: value for name, value in self.options.items() if name in inherited}
        return Call(command, self.inputs + inputs, kept | options)

    def _is_unset_flag(self, name: str, value: object) -> bool:
        # An unknown keyword is passed on, to be reported.
        return value is False and name in _core.list_keywords(self.command)

    def _describe(self) -> str:
        """Returns Python-like text for a report, in which each object is `...`."""

        def format_value(value: object) -> str:
            if isinstance(value, _core.Model):
                return value.name
            return "..." if isinstance(value, _core.Table) or callable(value) else repr(value)

        keywords = [f"{name}={format_value(value)}" for name, value in self.options.items()]
        return f"{self.command}({', '.join([*map(format_value, self.inputs), *keywords])})"


def _encode_values(name: str, value: Any) -> OptionValues:
    if isinstance(value, _core.Table):
        return [value]
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [format_scalar(name, value)]
    if hasattr(value, "items"):
        return [(format_scalar(name, k), format_scalar(name, v)) for k, v in value.items()]
    return [format_scalar(name, item) for item in value]


def format_scalar(name: str, value: object) -> str:
    """Returns `value` as the command line would have it. `name` is its keyword."""
    match value:
        case str() | bool():
            return str(value)
        case os.PathLike():
            return os.fsdecode(value)
        case numbers.Integral():
            return str(int(value))
        case numbers.Real():
            return repr(float(value))
        case _:
            raise UsageError(describe_mismatch(name, "text or a number", value))


def list_texts(name: str, texts: object) -> list[str]:
    """Returns the argument `name`, which is None, a string or several strings, as a list."""
    items = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    if texts is None:
        return []
    if not all(isinstance(item, str) for item in items) or isinstance(texts, Mapping):
        raise UsageError(describe_mismatch(name, "a string or a list of strings", texts))
    return [str(item) for item in items]


def check_path(path: object) -> str:
    """Returns the argument `path` as a string."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(describe_mismatch("path", "a string or a path", path))
    return os.fsdecode(path)
