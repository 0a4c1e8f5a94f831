"""The types of the keywords. The library's commands define their meaning and validate them."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypedDict

type StrPath = str | os.PathLike[str]
type Texts = str | Sequence[str]
type Assignments = Mapping[str, float] | Texts


class ExecutionOptions(TypedDict, total=False):
    """How a call runs. `progress` is False, or a function of the completed work and the total."""

    threads: int | None
    trace: bool
    progress: bool | Callable[[int, int], object]


class ReadingOptions(ExecutionOptions, total=False):
    """How a file or a column of text is read."""

    delimiter: str | None
    decimal: Literal[".", ","] | None
    skip: int | None
    skip_footer: int | None
    no_header: bool
    missing: str | float | Sequence[str | float] | None
    sheet: str | int | None
    encoding: str | None
    labels: Literal["exact", "ignore-case"] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    percent: Literal["fraction", "points"] | None


class DataOptions(ReadingOptions, total=False):
    """Which columns and rows the model uses, and the statements that are added to it."""

    statements: Texts | None
    column: int | Texts | Mapping[str, str] | None
    where: str | None


class EvaluateOptions(DataOptions, total=False):
    """How the likelihood is computed."""


class EstimationOptions(EvaluateOptions, total=False):
    """How the estimates and their uncertainty are computed."""

    fix: Assignments | None
    start: Assignments | None
    se: Literal["observed", "expected", "opg", "robust", "bootstrap"] | None
    cluster: str | None
    ci: Literal["wald", "profile", "bootstrap"] | None
    level: float | None
    interval: Literal["both", "lower", "upper"] | None
    small_sample: bool
    integration: Literal["auto", "laplace"] | None
    reml: bool
    replicates: int | None
    seed: int | None


class PanelOptions(TypedDict, total=False):
    """What a plot shows."""

    plot_x: str | None
    plot_by: str | None
    panels: Texts | None
    plot_label: Mapping[str, str] | None


class AnalysisOptions(EstimationOptions, PanelOptions, total=False):
    """The keywords of an analysis that can write a plot and a report."""

    plot: StrPath | None
    report: StrPath | None


class FitOptions(AnalysisOptions, total=False):
    """The keywords of `fit`."""

    save: StrPath | None
    random_effects: bool


class CompareOptions(AnalysisOptions, total=False):
    """The keywords of `compare`."""

    variant: Texts | None
    nested: bool
    gof: bool


class StudyOptions(EstimationOptions, total=False):
    """The keywords of `study`."""

    epsilon: float | None
    null: Texts | None
    plot: StrPath | None
    report: StrPath | None


class SimulateOptions(DataOptions, total=False):
    """The keywords of `simulate`."""

    seed: int | None


class PredictOptions(ReadingOptions, total=False):
    """The keywords of `predict`."""

    quantiles: float | Sequence[float] | None
    show: Texts | Mapping[str, str] | None
    keep: Texts | None
    marginal: bool
    ahead: int | None
