"""Every kind of table gives the same fit, and comes back as the same kind."""

import datetime as dt
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mlec

VALUES = [float(value * value % 17) for value in range(40)]
INTEGERS = [int(value) for value in VALUES]
DTYPES = ("f2", "f4", ">f8", "g", "i1", "u8", "O", "m8[s]")
NORMAL = mlec.Model("normal")
REGRESSION = mlec.Model("normal", "regress mu ~ g")


@pytest.mark.parametrize(
    "values",
    [
        VALUES,
        tuple(INTEGERS),
        [decimal.Decimal(value) for value in INTEGERS],
        [str(value) for value in VALUES],
        *(np.array(INTEGERS, dtype) for dtype in DTYPES),
        np.repeat(VALUES, 2)[::2],
        np.array(VALUES)[:, None],
        np.frombuffer(b"\0" + np.array(VALUES).tobytes(), np.float64, offset=1),
        np.array([(value,) for value in VALUES], [("x", "f8")]),
        pd.Series(VALUES),
        pd.Index(VALUES),
        pd.Series(VALUES, dtype="Sparse[float]"),
        pl.Series(VALUES),
        pl.Series(INTEGERS, dtype=pl.Int128),
        pl.LazyFrame({"x": VALUES}),
        pa.array([0.0, *VALUES])[1:],
        pa.chunked_array([VALUES[:7], [], VALUES[7:]]),
        pa.record_batch({"x": [0.0, *VALUES]})[1:],
        pa.table({"x": VALUES}).to_reader(8),
    ],
)
def test_each_container_gives_the_same_fit(values):
    fit = NORMAL.fit(values)
    assert fit.params == pytest.approx({"mu": np.mean(VALUES), "sigma": np.std(VALUES)}, rel=1e-9)


@pytest.mark.parametrize(
    "values",
    [
        [*VALUES, None],
        [*INTEGERS, float("nan")],
        [*INTEGERS, pd.NA],
        np.ma.array([*VALUES, 99.0], mask=[False] * 40 + [True]),
        np.ma.masked_equal([*INTEGERS, 99], 99),
        np.array([*INTEGERS, "NaT"], "m8[s]"),
        *(pd.Series([*INTEGERS, None], dtype=t) for t in ("Int16", "Float32", "int64[pyarrow]")),
        pl.Series([*VALUES, None]),
        pa.array([*INTEGERS, None]),
        pa.StructArray.from_arrays([[*VALUES, 99.0]], ["x"], mask=pa.array([False] * 40 + [True])),
    ],
)
def test_each_missing_marker_drops_its_row(values):
    fit = NORMAL.fit(values)
    assert (fit.n, fit.rows_dropped) == (40, 1)
    assert fit.params["mu"] == pytest.approx(np.mean(VALUES))


LABELS = ["low", "high", "medium", None] * 10
ORDER = ["low", "medium", "high", "unused"]


@pytest.mark.parametrize(
    ("labels", "expected_levels"),
    [
        (LABELS, ["low", "medium"]),
        (pd.Series(LABELS), ["low", "medium"]),
        (pd.Series(LABELS, dtype="string[python]"), ["low", "medium"]),
        (np.array(LABELS, np.dtypes.StringDType(na_object=None)), ["low", "medium"]),
        (pl.Series(LABELS, dtype=pl.Categorical), ["low", "medium"]),
        (pd.Categorical(LABELS, ORDER), ["medium", "high"]),
        (pd.Series(pd.Categorical(LABELS, ORDER)), ["medium", "high"]),
        (pl.Series(LABELS, dtype=pl.Enum(ORDER)), ["medium", "high"]),
        (pa.array(pd.Categorical(LABELS, ORDER)), ["medium", "high"]),
        (pd.Categorical([3, 1, 2, None] * 10, [3, 2, 1]), ["2", "1"]),
        (pd.cut([1, 12, 7, np.nan] * 10, [0, 5, 10, 15]), ["(5, 10]", "(10, 15]"]),
    ],
)
def test_categoricals_keep_their_order(labels, expected_levels):
    with pytest.warns(mlec.FitWarning, match="small-sample"):
        fit = REGRESSION.fit({"x": VALUES, "g": labels})
    assert list(fit.params)[1:3] == [f"mu.g[{level}]" for level in expected_levels]
    assert fit.rows_dropped == 10


def test_dates_are_days_and_booleans_are_indicators():
    dates = [dt.datetime(2020, 1, 1) + dt.timedelta(days=value) for value in VALUES]
    aware = pd.Series(dates).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for column in (dates, np.array(dates, "M8[D]"), aware, aware.tolist(), pl.Series(dates)):
        assert NORMAL.fit(column).params["mu"] == pytest.approx(18262 + np.mean(VALUES))
    flags = [True, False, False, False] * 10
    for column in (flags, np.array(flags), pd.array([*flags, None], "boolean")):
        assert mlec.fit("bernoulli", column).params["p"] == pytest.approx(0.25)


def test_large_identifiers_stay_distinct():
    identifiers = np.array([2**60, 2**60 + 1] * 20)
    groups = NORMAL.fit_groups({"x": VALUES, "id": identifiers}, "id")
    assert list(groups) == [str(2**60), str(2**60 + 1)]


def test_unused_columns_are_not_converted():
    unusable = [{"a": 1}] * 40
    for table in (dict, pd.DataFrame):
        assert NORMAL.fit(table({"x": VALUES, "other": unusable})).n == 40
    assert NORMAL.fit(pl.DataFrame({"x": VALUES, "o": pl.Series(unusable, dtype=pl.Object)})).n


def test_contiguous_doubles_are_not_copied():
    values = np.random.default_rng(0).normal(size=200_000)
    frame = pd.DataFrame({"x": values}, copy=False)
    for data in (values, {"x": values}, frame, pa.array(values)):
        fit = NORMAL.fit(data)
        tracemalloc.start()
        NORMAL.fit(data)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak_bytes < values.nbytes / 10
        # The fit sees a later change only if it refers to the caller's memory.
        values[0] += 100
        with pytest.raises(mlec.DataError, match="changed since the fit"):
            fit.test("mu = 0")


def test_later_changes_to_a_frame_do_not_reach_its_fit(trial, survival_model):
    fit = survival_model.fit(trial)
    trial.loc[0, "months"] = 1000
    assert fit.test("shape = 1").fit.loglik == fit.loglik


def test_predictions_come_back_as_the_kind_that_went_in(trial, survival_model):
    fit = survival_model.fit(trial)
    new = {"age": [50, 60, 70], "treated": [0, None, 1], "id": ["a", "b", None]}
    coefficients = list(fit.params.values())[1:]
    expected = np.exp(np.array([[1, 0, 50], [1, 1, 70]]) @ coefficients)
    with pytest.warns(mlec.FitWarning, match="Rows dropped"):
        tables = [
            (fit.predict(create(new), keep="id"), kind)
            for create, kind in [
                (lambda new: pd.DataFrame(new, index=[7, 8, 9]), pd.DataFrame),
                (pl.DataFrame, pl.DataFrame),
                (pa.table, pa.Table),
                (dict, dict),
            ]
        ]
    for table, kind in tables:
        assert isinstance(table, kind)
        assert np.asarray(table["scale"]) == pytest.approx(expected)
        assert pa.array(table["id"]).to_pylist() == ["a", None]
    assert list(tables[0][0].index) == [7, 9]


def test_fitted_rows_keep_their_index_and_named_levels_are_columns(trial, survival_model):
    indexed = trial.set_index("age")
    predictions = survival_model.fit(indexed, where="age > 60").predict(quantiles=[0.5])
    assert predictions.index.equals(indexed.index[indexed.index > 60])
    assert "residual" in predictions
