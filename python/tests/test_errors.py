"""Bad input is an exception that names the argument and its value."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import mlec

X = np.linspace(1, 5, 40)


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"levle": 0.9}, "no keyword `levle`\nhelp: did you mean `level`?"),
        ({"unknown": False}, "no keyword `unknown`"),
        ({"json": True}, "no keyword `json`"),
        ({"level": 95}, "invalid value '95' for 'level': it must lie between 0 and 1"),
        ({"level": [0.9, 0.95]}, "`level` must be one value"),
        ({"level": True}, "`level` must be a value, not True"),
        ({"level": 1j}, "`level` must be text or a number, not 1j"),
        ({"se": "robsut"}, "invalid value 'robsut' for 'se'"),
        ({"seed": -1}, "invalid value '-1' for 'seed'"),
        ({"small_sample": "yes"}, "`small_sample` must be True or False, not 'yes'"),
        ({"replicates": 9}, 'add `se="bootstrap"` or `ci="bootstrap"`'),
        ({"fix": {"sgima": 1}}, "--> fix:1:1"),
        ({"fix": {"sigma": -1}}, "-1 is outside the domain"),
        ({"fix": {"sigma": None}}, "`fix` must be text or a number, not None"),
        ({"statements": 3}, "`statements` must be a string or a list of strings, not 3"),
        ({"progress": "yes"}, "`progress` must be a bool or a function, not 'yes'"),
        ({"plot": "fit.pdf"}, "invalid value 'fit.pdf' for 'plot'"),
        ({"by": "g"}, "`fit_groups` fits each group"),
    ],
)
def test_invalid_keyword_is_a_usage_error(keywords, expected):
    with pytest.raises(mlec.UsageError) as caught:
        mlec.fit("normal", X, **keywords)
    assert expected in str(caught.value)
    assert caught.value.kind == "usage"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (None, "`data` must be a path, an array"),
        (3.5, "not 3.5"),
        (np.float64(3.5), "one dimension"),
        (iter([1.0]), "list_iterator"),
        ([], "no rows|no data"),
        ({}, "`data` has no columns"),
        (np.ones((3, 2)), r"`data` must have one dimension, not the shape \(3, 2\)"),
        (X * 1j, "dtype complex128"),
        ([[1, 2], [3]], r"row 1: `data` must be a number"),
        ([1.0, 10**400], "out of range"),
        (["\ud800"], "Unicode text"),
        ([1.0, np.inf, 2.0], "row 2.*inf"),
        ({"x": X, "y": X[1:]}, r"`data\['y'\]` has 39 values"),
        ({"x": 1}, r"`data\['x'\]` must be an array or a list, not 1"),
        ({"x": pd.Series(X), "y": pd.Series(X)[::-1]}, "different indices"),
        ({"a": X, "b": X}, '`column="NAME"`'),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "x"),
        (pa.table({"x": [[1.0], [2.0]]}), "lists"),
        ("absent.csv", "absent.csv"),
    ],
)
def test_invalid_data_is_a_data_error(data, expected):
    with pytest.raises(mlec.DataError, match=expected):
        mlec.fit("normal", data)


def test_model_error_has_its_location_and_pickles():
    with pytest.raises(mlec.ModelError) as caught:
        mlec.Model("data x\nparam mu\ndensity = exp(-(x - mu)^2")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.kind, error.line) == (mlec.ModelError, "model", 3)
    assert "3 | density" in str(error)
    with pytest.raises(mlec.ModelError, match=r"mlec\.models\(\)"):
        mlec.Model("qqqqqqq")


def test_fit_error_has_its_kind():
    with pytest.raises(mlec.FitError) as caught:
        mlec.fit("normal", [2.0] * 5)
    assert caught.value.kind == "no_maximum"
    shown = "\n".join(caught.value._render_traceback_())
    assert 'mlec.fit("normal", [2.0] * 5)' in shown
    assert "_call.py" not in shown
    with pytest.raises(mlec.FitError):
        mlec.fit_groups("normal", {"x": [1, 2], "g": ["a", "b"]}, "g")


def test_hints_are_keywords():
    with pytest.raises(mlec.Error) as caught:
        mlec.fit("binomial", [1, 2, 3])
    assert '(`column="n=COLUMN"`, `statements="let n = 10"`)' in caught.value.help
    with pytest.raises(mlec.UsageError, match="add `n`, or `covariates`"):
        mlec.Model("normal").simulate("mu = 0, sigma = 1")
    with pytest.warns(mlec.FitWarning):
        summary = mlec.fit("normal", X, where="x < 2").summary()
    assert "`small_sample=True`" in summary
    assert "--" not in summary


def test_impossible_sizes_are_refused():
    with pytest.raises(mlec.UsageError, match="`n` = 1000000000000 draws"):
        mlec.Model("normal").simulate("mu = 0, sigma = 1", 10**12)
    with pytest.raises(mlec.ModelError):
        mlec.Model("data x\nparam a\ndensity = " + "(" * 100_000 + "x")
