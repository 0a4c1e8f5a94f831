"""A compiled model, and the functions that take models."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

from . import _core
from ._call import Call, list_texts
from ._errors import UsageError, create_error, describe_mismatch
from ._fit import Fit, run_simulation
from ._result import Result
from ._results import Catalogue, Comparison, Derivation, Evaluation, Groups, Study
from ._tables import Data, convert_table

if TYPE_CHECKING:
    from ._options import (
        AnalysisOptions,
        Assignments,
        CompareOptions,
        DataOptions,
        EvaluateOptions,
        FitOptions,
        SimulateOptions,
        StudyOptions,
        Texts,
    )

type ModelSource = Model | str | os.PathLike[str]


class Model:
    """A compiled model, to use on any data and from any thread.

    `source` is model text, the name of a built-in model, or a path. `statements` are lines to add,
    such as "regress p ~ age". `name` labels the model in results.
    """

    __module__ = "mlec"

    def __init__(
        self, source: ModelSource, statements: Texts | None = (), *, name: str | None = None
    ) -> None:
        added = list_texts("statements", statements)
        if isinstance(source, Model):
            model = source._model  # noqa: SLF001
            model = model.extend(model.name, added) if added else model
        elif isinstance(source, str) and _is_model_text(source):
            model = _core.Model.parse(source, added)
        elif isinstance(source, str | os.PathLike):
            model = _core.Model.open(os.fsdecode(source), added)
        else:
            expected = "model text, a built-in name or a path"
            raise UsageError(describe_mismatch("model", expected, source))
        self._model: _core.Model = model if name is None else model.extend(str(name), [])

    @property
    def name(self) -> str:
        """The model's label in results."""
        return self._model.name

    @property
    def description(self) -> str:
        """The first comment of the model's text."""
        return self._model.description

    def fit(self, data: Data, **options: Unpack[FitOptions]) -> Fit:
        """Finds and verifies the maximum of the likelihood."""
        if "by" in options:
            raise UsageError("`fit` has no keyword `by`; `fit_groups` fits each group")
        table = convert_table(data)
        call = Call("fit", (self._model, table.argument), options)
        return Fit(call.run(), call, table)

    def fit_groups(self, data: Data, by: str, **options: Unpack[AnalysisOptions]) -> Groups:
        """Fits each group of rows that share a value of the column `by`.

        A group's failure does not stop the others. If all fail, the first error is raised.
        """
        if not isinstance(by, str):
            raise UsageError(describe_mismatch("by", "the name of a column", by))
        call = Call("fit", (self._model, convert_table(data).argument), {**options, "by": by})
        return _raise_total_failure(Groups(call.run(), call))

    def evaluate(
        self, data: Data, at: Assignments, **options: Unpack[EvaluateOptions]
    ) -> Evaluation:
        """Returns the likelihood, score, Hessian and information at the values `at`."""
        inputs = (self._model, convert_table(data).argument)
        return Evaluation(Call("eval", inputs, {**options, "at": at}).run())

    def simulate(
        self,
        at: Assignments,
        n: int | None = None,
        covariates: Data = None,
        **options: Unpack[SimulateOptions],
    ) -> Any:
        """Draws `n` rows at the values `at`: by default one for each row of `covariates`.

        The result is the same kind of table as `covariates`, or else a dict of arrays.
        """
        return run_simulation(self._model, n, covariates, {**options, "at": at})

    def study(
        self,
        at: Assignments,
        n: int | Sequence[int],
        covariates: Data = None,
        **options: Unpack[StudyOptions],
    ) -> Study:
        """Finds the estimator's bias, variance and coverage at each sample size in `n`."""
        table = None if covariates is None else convert_table(covariates, "covariates").argument
        call = Call("study", (self._model,), {**options, "at": at, "n": n, "covariates": table})
        return Study(call.run(), call)

    def derive(self) -> Derivation:
        """Returns the log-density, score and Hessian as formulas."""
        return Derivation(Call("derive", (self._model,), {}).run())

    def check(self, data: Data = None, **options: Unpack[DataOptions]) -> Result:
        """Checks that the formula is a density, and that any `data` suit it."""
        tables = () if data is None else (convert_table(data).argument,)
        return Result(Call("check", (self._model, *tables), options).run())

    def __repr__(self) -> str:
        return f"<mlec.Model {self.name!r}>"

    def __getstate__(self) -> str:
        return self._model.encode()

    def __setstate__(self, state: str) -> None:
        self._model = _core.Model.decode(state)


def fit(model: ModelSource, data: Data, **options: Unpack[FitOptions]) -> Fit:
    """Compiles `model` with any `statements`, and fits it to `data`."""
    return Model(model, options.pop("statements", None)).fit(data, **options)


def fit_groups(
    model: ModelSource, data: Data, by: str, **options: Unpack[AnalysisOptions]
) -> Groups:
    """Compiles `model` with any `statements`, and fits each group of the column `by`."""
    return Model(model, options.pop("statements", None)).fit_groups(data, by, **options)


def compare(
    data: Data,
    models: ModelSource | Iterable[ModelSource] | Mapping[str, ModelSource] | None = None,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Fits `models` to the same rows and ranks them. The keys of a mapping name them.

    By default it tries every built-in model that suits the data.
    """
    if isinstance(models, Mapping):
        compiled = [Model(source, name=name) for name, source in models.items()]
    elif isinstance(models, Iterable) and not isinstance(models, str):
        compiled = [Model(source) for source in models]
    else:
        compiled = [] if models is None else [Model(models)]
    names = [model.name for model in compiled]
    distinct = [
        Model(model, name=f"{model.name} {number}") if names.count(model.name) > 1 else model
        for number, model in enumerate(compiled, 1)
    ]
    inputs = (convert_table(data).argument, *(model._model for model in distinct))  # noqa: SLF001
    call = Call("compare", inputs, options)
    return _raise_total_failure(Comparison(call.run(), call))


@overload
def models() -> Catalogue: ...
@overload
def models(name: str) -> str: ...
def models(name: str | None = None) -> Catalogue | str:
    """Lists the built-in models, or returns the text of the one called `name`."""
    outcome = Call("models", tuple(list_texts("name", name)), {}).run()
    return Catalogue(outcome) if name is None else outcome.render("text")


def _is_model_text(source: str) -> bool:
    """Every model has a `=` or a `~`, which a path may also have."""
    is_home_path = source.startswith("~")
    has_operator = "=" in source or ("~" in source and not is_home_path)
    is_path = source.endswith(".model") or os.path.isfile(source)  # noqa: PTH113
    return "\n" in source or (has_operator and not is_path)


def _raise_total_failure[T: Result](result: T) -> T:
    if hasattr(result, "error"):
        raise create_error(dict(result.error))
    return result
