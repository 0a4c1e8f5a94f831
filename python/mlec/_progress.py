"""The default display of progress: a bar in a notebook, a line on a terminal, or nothing."""

import importlib
import sys
import time
from typing import Any

# Shorter work shows nothing, to avoid flicker.
_DISPLAY_DELAY_SECONDS = 0.5
_BAR_WIDTH = 40
_ERASE_LINE = "\r\x1b[K"


class ProgressDisplay:
    """Shows the completed fraction of one call, or its elapsed time if the total is unknown."""

    __slots__ = ("_handle", "_is_on_terminal", "_started")

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._handle: Any = None
        self._is_on_terminal = False

    def __call__(self, done: int, total: int) -> None:
        elapsed = time.monotonic() - self._started
        if elapsed < _DISPLAY_DELAY_SECONDS:
            return
        fraction = done / total if done < total else None
        label = f"{elapsed:.0f} s" if fraction is None else f"{fraction:.0%}, {elapsed:.0f} s"
        if _is_in_notebook():
            value = "" if fraction is None else f' value="{fraction:.3f}"'
            content = {"text/html": f"<progress{value}></progress> {label}", "text/plain": label}
            if self._handle is None:
                display = importlib.import_module("IPython.display").display
                self._handle = display(content, raw=True, display_id=True)
            else:
                self._handle.update(content, raw=True)
        elif sys.stderr is not None and sys.stderr.isatty():
            bar = "" if fraction is None else f"{'#' * int(fraction * _BAR_WIDTH):-<{_BAR_WIDTH}} "
            print(f"{_ERASE_LINE}Working {bar}{label}", end="", file=sys.stderr, flush=True)
            self._is_on_terminal = True

    def close(self) -> None:
        """Removes whatever was shown."""
        if self._handle is not None:
            self._handle.update({"text/html": "", "text/plain": ""}, raw=True)
        if self._is_on_terminal:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
