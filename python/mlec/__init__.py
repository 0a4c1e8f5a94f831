"""A maximum-likelihood model compiler: type a density, get a verified fit.

>>> import mlec
>>> fit = mlec.fit("exponential", [0.5, 1.5, 2.0, 4.0] * 5)
>>> round(fit.params["rate"], 6)
0.5

The keywords of each function are the options of the `mlec` command.
"""

from ._core import VERSION as __version__  # noqa: N811
from ._errors import DataError, Error, FitError, FitWarning, ModelError, UsageError
from ._figure import Figure
from ._fit import Fit, load
from ._model import Model, compare, fit, fit_groups, models
from ._record import Record
from ._result import FitSummary, Result
from ._results import (
    Catalogue,
    Comparison,
    Derivation,
    Evaluation,
    Groups,
    HypothesisTest,
    Study,
    TermTests,
)

__all__ = [
    "Catalogue",
    "Comparison",
    "DataError",
    "Derivation",
    "Error",
    "Evaluation",
    "Figure",
    "Fit",
    "FitError",
    "FitSummary",
    "FitWarning",
    "Groups",
    "HypothesisTest",
    "Model",
    "ModelError",
    "Record",
    "Result",
    "Study",
    "TermTests",
    "UsageError",
    "__version__",
    "compare",
    "fit",
    "fit_groups",
    "load",
    "models",
]
