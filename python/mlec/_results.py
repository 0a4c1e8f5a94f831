"""The result of each command other than a single fit."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, override

from ._errors import Error, create_error
from ._record import Record
from ._result import FitSummary, PlottableResult, Result, create_array

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Groups(PlottableResult, Mapping[str, FitSummary]):
    """A mapping from each group that has a fit to that fit. `errors` has the other groups."""

    __module__ = "mlec"
    _INDEX_COLUMNS = ("group", "name")

    @property
    def errors(self) -> dict[str, Error]:
        """The exception of each group that has no fit."""
        failed = (group for group in self._record["groups"] if "error" in group)
        return {group["group"]: create_error(dict(group["error"])) for group in failed}

    @cached_property
    def _fits_by_name(self) -> dict[str, FitSummary]:
        names = (group["group"] for group in self._record["groups"] if "error" not in group)
        return dict(zip(names, self._fits, strict=True))

    def __getitem__(self, group: object) -> FitSummary:
        name = str(group).upper() if isinstance(group, bool) else str(group)
        is_integer = isinstance(group, float) and group.is_integer()
        return self._fits_by_name[name.removesuffix(".0") if is_integer else name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits_by_name)

    def __len__(self) -> int:
        return len(self._fits_by_name)

    @override
    def _list_rows(self) -> list[dict[str, Any]]:
        return [
            {"group": group["group"], **estimate, "n": group["n"], "loglik": group["loglik"]}
            for group in self._record["groups"]
            if "error" not in group
            for estimate in group["parameters"] + group["reports"]
        ]


class HypothesisTest(PlottableResult):
    """The tests of one joint hypothesis. Each has `statistic` and `p`, or is None."""

    __module__ = "mlec"
    _INDEX_COLUMNS = ("test",)
    df: int
    lr: Record
    wald: Record
    score: Record

    @property
    def fit(self) -> FitSummary:
        """The unrestricted fit."""
        return self._fits[0]

    @property
    def null_fit(self) -> FitSummary:
        """The fit under the hypothesis."""
        return self._fits[1]

    @override
    def _list_rows(self) -> list[dict[str, Any]]:
        fields = self._record.items()
        tests = ((key, value) for key, value in fields if isinstance(value, Record))
        return [{"test": key, **test, "df": self.df} for key, test in tests if "p" in test]


class TermTests(PlottableResult):
    """The tests of dropping each regression term."""

    __module__ = "mlec"
    terms: list[Record]

    @property
    def fit(self) -> FitSummary:
        """The fit with every term."""
        return self._fits[0]

    @override
    def _list_rows(self) -> list[Record]:
        return self.terms


class Comparison(PlottableResult):
    """Models ranked on the same rows."""

    __module__ = "mlec"
    models: list[Record]
    failed: list[Record]
    nested: Record | None

    @property
    def fits(self) -> dict[str, FitSummary]:
        """The fit of each model by name, best first."""
        return dict(zip((model["name"] for model in self.models), self._fits, strict=True))

    @override
    def _list_rows(self) -> list[Record]:
        return self.models


class Study(PlottableResult):
    """The estimator's behaviour over repeated samples."""

    __module__ = "mlec"
    _INDEX_COLUMNS = ("n", "name")
    sizes: list[Record]

    @override
    def _list_rows(self) -> list[dict[str, Any]]:
        return [{"n": size.n, **parameter} for size in self.sizes for parameter in size.parameters]


class Evaluation(Result):
    """The likelihood and its derivatives at a point."""

    __module__ = "mlec"
    loglik: float

    @property
    def score(self) -> NDArray[np.float64]:
        """The gradient of the log-likelihood."""
        return create_array(self._record["score"])

    @property
    def hessian(self) -> NDArray[np.float64]:
        """The second derivatives of the log-likelihood."""
        return create_array(self._record["hessian"])

    @property
    def expected_information(self) -> NDArray[np.float64] | None:
        """Fisher's information, where the model has one."""
        matrix = self._record["expected_information"]
        return None if matrix is None else create_array(matrix)

    @override
    def _list_rows(self) -> list[dict[str, Any]]:
        pairs = zip(self._record["at"], self._record["score"], strict=True)
        return [{**parameter, "score": score} for parameter, score in pairs]


class Derivation(Result):
    """The log-density, score and Hessian as formulas, each with `text` and `latex`."""

    __module__ = "mlec"

    @override
    def _repr_html_(self) -> None:
        return None


class Catalogue(Result):
    """The built-in models."""

    __module__ = "mlec"
    models: list[Record]

    @override
    def _list_rows(self) -> list[Record]:
        return self.models
