"""A fitted model."""

import contextlib
import dataclasses
import functools
import numbers
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Unpack, override

from . import _core
from ._call import Call, check_path, list_texts
from ._columns import get_library
from ._dask import convert_to_frame, map_predictions, shuffle_frame
from ._errors import Error, UsageError, create_internal_error, describe_mismatch
from ._record import Record
from ._result import FitSummary, PlottableResult
from ._results import HypothesisTest, TermTests
from ._tables import Data, InputTable, convert_table, export_table

if TYPE_CHECKING:
    from ._options import EstimationOptions, PredictOptions, SimulateOptions, StrPath, Texts

# The draws, the covariates and a copy of each are in memory at once.
_MIN_BYTES_PER_DRAW = 32


class Fit(FitSummary, PlottableResult):
    """A verified maximum of the likelihood.

    It refers to its data for `test`, `plot` and `predict()`. A saved or pickled fit has no rows.
    """

    __module__ = "mlec"

    def __init__(
        self, outcome: _core.Outcome, call: Call | None = None, table: InputTable | None = None
    ) -> None:
        super().__init__(outcome, call)
        fitted = outcome.fitted
        if fitted is None:
            raise create_internal_error("the outcome has no fitted model")
        self._fitted = fitted
        self._table = table

    @property
    def traffic(self) -> Record | None:
        """On Dask: the `partitions`, and the `passes`, `bytes_sent` and `bytes_received` so far."""
        frame = self._table and self._table.partitions
        return Record(dataclasses.asdict(frame.traffic)) if frame else None

    @override
    def conf_int(
        self,
        *,
        level: float | None = None,
        ci: Literal["wald", "profile", "bootstrap"] | None = None,
    ) -> dict[str, tuple[float, float]]:
        """Returns the interval of each parameter and report. Another `level` or `ci` refits."""
        if level in {None, self.level} and ci in {None, self.ci_method}:
            return super().conf_int()
        call = self._get_call("another interval")
        options = {"level": self.level if level is None else level, "ci": ci or self.ci_method}
        if "bootstrap" not in {options["ci"], call.options.get("se")}:
            options["replicates"] = None
        other = FitSummary(call.derive("fit", **options).run())
        self.verify_same_data(other)
        return other.conf_int()

    def test(self, *hypothesis: Texts, **options: Unpack[EstimationOptions]) -> HypothesisTest:
        """Tests equations in the parameters and reports jointly, as in `test("shape = 1")`."""
        equations = [text for texts in hypothesis for text in list_texts("hypothesis", texts)]
        if not equations:
            raise UsageError("`test` needs a hypothesis; `test_terms` tests each regression term")
        call = self._get_call("a test").derive("test", *equations, **options)
        test = HypothesisTest(call.run(), call)
        if not options:
            self.verify_same_data(test.fit)
        return test

    def test_terms(self, **options: Unpack[EstimationOptions]) -> TermTests:
        """Drops in turn each regression term that no interaction contains, and tests it."""
        call = self._get_call("a test").derive("test", each_term=True, **options)
        tests = TermTests(call.run(), call)
        if not options:
            self.verify_same_data(tests.fit)
        return tests

    def report(self, *definitions: Texts) -> Fit:
        """Returns this fit with further reports, as in `report("cv = sigma / mu")`.

        It refits only if a report needs the rows, or the intervals are not Wald's.
        """
        texts = [text.strip() for item in definitions for text in list_texts("definitions", item)]
        if not texts or any("=" not in text for text in texts):
            expected = 'definitions such as "cv = sigma / mu" (`write_report` writes a page)'
            raise UsageError(describe_mismatch("definitions", expected, definitions))
        statements = [text if text.startswith("report ") else f"report {text}" for text in texts]
        without_rows = Call("show", (self._fitted,), {"statements": statements})
        if self._call is None:
            return Fit(without_rows.run(warn=False))
        earlier = list_texts("statements", self._call.options.get("statements"))
        call = self._call.derive("fit", statements=earlier + statements)
        if self.ci_method == "wald":
            with contextlib.suppress(Error):
                return Fit(without_rows.run(warn=False), call, self._table)
        fit = Fit(call.run(), call, self._table)
        self.verify_same_data(fit)
        return fit

    def predict(self, data: Data = None, **options: Unpack[PredictOptions]) -> Any:
        """Returns each row's parameters, mean, `quantiles`, or the expressions in `show`.

        Without `data` it predicts for the fitted rows, and adds their quantile residuals. The
        result is the same kind of table as the input, and keeps a pandas index.
        """
        if data is None and self._table is not None and self._table.partitions is not None:
            raise UsageError("after a fit to a Dask data frame, `predict` needs `data`")
        if get_library(data) == "dask":
            frame = convert_to_frame(data, "data")
            column = self._fitted.find_series_column([str(label) for label in frame.columns])
            frame = frame if column is None else shuffle_frame(frame, frame.columns[column])
            return map_predictions(frame, functools.partial(self.predict, **options))
        if data is None and self._table is not None:
            table, call = self._table, self._get_call("`predict()`")
            is_resampled = call.options.get("se") == "bootstrap"
            plain = call.derive("fit", se=None, ci=None, replicates=None)
            self.verify_same_data(FitSummary(plain.run(warn=False)))
            replicates = call.options.get("replicates") if is_resampled else None
            call = call.derive("predict", ci=None, replicates=replicates, **options)
        elif data is None:
            raise UsageError("`predict` needs `data`, since a loaded or unpickled fit has no rows")
        else:
            table = convert_table(data)
            call = Call("predict", (self._fitted, table.argument), options)
        kind = "dict" if table.kind == "array" else table.kind
        return export_table(call.run(), kind, table.pandas_index)

    def simulate(
        self, n: int | None = None, covariates: Data = None, **options: Unpack[SimulateOptions]
    ) -> Any:
        """Draws `n` rows at the estimates: by default one for each row of `covariates`."""
        return run_simulation(self._fitted, n, covariates, options, self._table)

    def save(self, path: StrPath) -> None:
        """Writes the fit, without its rows, for `mlec.load` and for the command line."""
        _core.write_file(check_path(path), self._fitted.encode())

    @override
    def _verify_repetition(self, outcome: _core.Outcome) -> None:
        self.verify_same_data(FitSummary(outcome))

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        return _decode_fit, (self._fitted.encode(),)


def load(path: StrPath) -> Fit:
    """Reads a file that `Fit.save` or `mlec fit --save` wrote."""
    return _wrap_fitted_model(_core.FittedModel.load(check_path(path)))


def _decode_fit(content: bytes) -> Fit:
    return _wrap_fitted_model(_core.FittedModel.decode(content))


def _wrap_fitted_model(fitted: _core.FittedModel) -> Fit:
    return Fit(Call("show", (fitted,), {}).run(warn=False))


def run_simulation(
    model: _core.Model | _core.FittedModel,
    n: int | None,
    covariates: Data,
    options: Mapping[str, Any],
    fitted_table: InputTable | None = None,
) -> Any:
    """Returns draws as the kind of table of `covariates`, or else of `fitted_table`."""
    if isinstance(n, numbers.Real) and hasattr(os, "sysconf"):
        memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if n * _MIN_BYTES_PER_DRAW > memory_bytes:
            raise UsageError(f"`n` = {n} draws do not fit in memory; the command streams them")
    table = None if covariates is None else convert_table(covariates, "covariates")
    options = {**options, "n": n, "covariates": table and table.argument}
    outcome = Call("simulate", (model,), options).run()
    table = table or fitted_table
    return export_table(outcome, table.kind if table else "dict")
