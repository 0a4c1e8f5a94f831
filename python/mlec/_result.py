"""What all results share. Their fields are those of the command's JSON."""

import importlib
import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, override

from . import _core
from ._errors import DataError, UsageError
from ._figure import Figure
from ._record import Record, flatten_record, replace_none

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ._call import Call
    from ._options import PanelOptions, StrPath

_FORMATS = ("json", "csv", "text", "html", "markdown", "latex")


class Snapshot(NamedTuple):
    """An outcome in every format, which is how a result is pickled."""

    renderings: dict[str, str]
    fits: list[Snapshot]

    def render(self, format_name: str) -> str:
        """Returns one of the renderings."""
        return self.renderings[format_name]

    def list_fits(self) -> list[Snapshot]:
        """Returns the fits that the result contains."""
        return self.fits


def _create_snapshot(outcome: _core.Outcome | Snapshot) -> Snapshot:
    fits = [_create_snapshot(fit) for fit in outcome.list_fits()]
    return Snapshot({name: outcome.render(name) for name in _FORMATS}, fits)


class Summary(str):
    """Text that displays without quotes, and as a table in a notebook."""

    __slots__ = ("html",)
    html: str

    def __repr__(self) -> str:
        return str(self).rstrip()

    def _repr_html_(self) -> str:
        return self.html


class Result:
    """A command's result. Each field of `to_dict()` is also an attribute."""

    __module__ = "mlec"

    def __init__(self, outcome: _core.Outcome | Snapshot, call: Call | None = None) -> None:
        self._outcome = outcome
        self._call = call

    def to_dict(self) -> dict[str, Any]:
        """Returns the command's JSON, in which infinities are "inf" and "-inf"."""
        fields: dict[str, Any] = json.loads(self._outcome.render("json"))
        return fields

    def summary(self) -> Summary:
        """Returns the text that the command prints."""
        summary = Summary(self._outcome.render("text"))
        summary.html = self._outcome.render("html")
        return summary

    def to_markdown(self) -> str:
        """Returns the summary as Markdown."""
        return self._outcome.render("markdown")

    def to_latex(self) -> str:
        """Returns the summary as LaTeX."""
        return self._outcome.render("latex")

    def to_csv(self) -> str:
        """Returns the command's CSV table."""
        return self._outcome.render("csv")

    def to_pandas(self) -> Any:
        """Returns the main table as a pandas DataFrame, indexed by its identifying columns."""
        columns = self._build_columns()
        frame = importlib.import_module("pandas").DataFrame(columns)
        keys = [key for key in self._INDEX_COLUMNS if key in columns]
        return frame.set_index(keys) if keys else frame

    def to_polars(self) -> Any:
        """Returns the main table as a polars DataFrame."""
        polars = importlib.import_module("polars")
        return polars.DataFrame(self._build_columns(), strict=False).fill_nan(None)

    _INDEX_COLUMNS: tuple[str, ...] = ("name",)

    def _list_rows(self) -> Sequence[Mapping[str, Any]]:
        return [self._record]

    def _build_columns(self) -> dict[str, list[Any]]:
        rows = [flatten_record(row) for row in self._list_rows()]
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: [row.get(name) for row in rows] for name in names}
        return {
            name: values
            if any(isinstance(value, str | bool) for value in values)
            else list(map(replace_none, values))
            for name, values in columns.items()
        }

    @cached_property
    def _record(self) -> Record:
        return Record(self.to_dict())

    @cached_property
    def _fits(self) -> list[FitSummary]:
        return [FitSummary(outcome) for outcome in self._outcome.list_fits()]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._record:
            message = f"{type(self).__name__!r} object has no attribute {name!r}"
            raise AttributeError(message, name=name, obj=self)
        return self._record[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._record})

    def __repr__(self) -> str:
        return self._outcome.render("text").rstrip()

    def _repr_html_(self) -> str | None:
        return self._outcome.render("html")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (_create_snapshot(self._outcome),)


class PlottableResult(Result):
    """A result with plots, which are computed by running its command again."""

    def plot(self, path: StrPath | None = None, **options: Unpack[PanelOptions]) -> Figure:
        """Returns the plot, and writes it to `path` if that is given."""
        figure = self._repeat_call(plot=_core.Figure.PLACEHOLDER, **options).figure
        if figure is None:
            raise UsageError("this result has no plot")
        if path is not None:
            Figure(figure).save(path)
        return Figure(figure)

    def write_report(self, path: StrPath, **options: Unpack[PanelOptions]) -> None:
        """Writes a self-contained `.html` page with the model, the result and its plots."""
        self._repeat_call(report=path, **options)

    def _get_call(self, purpose: str) -> Call:
        if self._call is None:
            raise UsageError(f"{purpose} needs the data, which a loaded or unpickled result lacks")
        return self._call

    def _repeat_call(self, **options: Any) -> _core.Outcome:
        call = self._get_call("a plot")
        outcome = call.derive(call.command, **options).run(warn=False)
        self._verify_repetition(outcome)
        return outcome

    def _verify_repetition(self, outcome: _core.Outcome) -> None:
        for original, repeated in zip(self._fits, outcome.list_fits(), strict=False):
            original.verify_same_data(FitSummary(repeated))


class FitSummary(Result):
    """The estimates of a fit, as in a group, a test or a comparison.

    `fit["name"]` is the record of a parameter or a report, with `estimate`, `se`, `lower`,
    `upper`, `z`, `p` and `position`.
    """

    __module__ = "mlec"
    n: float
    loglik: float
    notes: list[str]

    @property
    def params(self) -> dict[str, float]:
        """The estimate of each parameter, in declared order."""
        return self._collect_field("estimate")

    @property
    def se(self) -> dict[str, float]:
        """The standard error of each parameter, or NaN where there is none."""
        return self._collect_field("se")

    @property
    def pvalues(self) -> dict[str, float]:
        """The Wald p-value of each regression coefficient against 0, and otherwise NaN."""
        return self._collect_field("p")

    @property
    def aic(self) -> float:
        """Akaike's criterion, or NaN for a pseudo-likelihood."""
        return replace_none(self._record["aic"])

    @property
    def bic(self) -> float:
        """Schwarz's criterion, or NaN for a pseudo-likelihood."""
        return replace_none(self._record["bic"])

    @property
    def covariance(self) -> NDArray[np.float64]:
        """The covariance matrix of the parameters, with NaN where it is undefined."""
        return create_array(self._record["covariance"])

    def conf_int(self) -> dict[str, tuple[float, float]]:
        """Returns the interval of each parameter and report, at the fit's `level`."""
        estimates = self._list_rows()
        return {e["name"]: (replace_none(e["lower"]), replace_none(e["upper"])) for e in estimates}

    def verify_same_data(self, other: FitSummary) -> None:
        """Raises `DataError` unless `other` has the same rows and log-likelihood."""
        if self.n != other.n or not math.isclose(self.loglik, other.loglik, rel_tol=1e-9):
            raise DataError("the data have changed since the fit; fit them again")

    def __getitem__(self, name: str) -> Record:
        return {estimate["name"]: estimate for estimate in self._list_rows()}[name]

    @override
    def _list_rows(self) -> list[Record]:
        return [*self._record["parameters"], *self._record["reports"]]

    def _collect_field(self, field: str) -> dict[str, float]:
        return {row["name"]: replace_none(row[field]) for row in self._record["parameters"]}


def create_array(values: list[Any]) -> NDArray[np.float64]:
    """Returns a JSON vector or matrix as an array, with NaN for null."""
    import numpy as np

    return np.array(values, dtype=np.float64)
