"""A plot, which a notebook shows inline."""

from pathlib import Path
from typing import TYPE_CHECKING

from . import _core
from ._call import check_path
from ._errors import UsageError

if TYPE_CHECKING:
    from ._options import StrPath


class Figure:
    """A plot drawn by the library."""

    __module__ = "mlec"

    def __init__(self, figure: _core.Figure) -> None:
        self._figure = figure

    def to_svg(self) -> str:
        """Returns an SVG document."""
        return self._figure.to_svg()

    def to_png(self) -> bytes:
        """Returns the content of a PNG file."""
        return self._figure.to_png()

    def save(self, path: StrPath) -> None:
        """Writes a `.svg` or `.png` file atomically."""
        match Path(check_path(path)).suffix.lower():
            case ".svg":
                _core.write_file(path, self.to_svg().encode())
            case ".png":
                _core.write_file(path, self.to_png())
            case _:
                raise UsageError(f"`path` must end in .svg or .png, not {str(path)!r}")

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __repr__(self) -> str:
        return "<mlec.Figure: show it in a notebook, or call save(path)>"
