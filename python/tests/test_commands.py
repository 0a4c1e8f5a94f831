"""Each command gives from Python what it gives on the command line."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import mlec
from mlec import _core, _options


def test_exponential_fit_matches_its_closed_form(sample):
    fit = mlec.Model("data x > 0\nparam rate > 0\ndensity = rate * exp(-rate * x)").fit(sample)
    rate = 1 / sample.mean()
    assert fit.params == {"rate": pytest.approx(rate, rel=1e-10)}
    assert fit.se["rate"] == pytest.approx(rate / np.sqrt(200))
    assert fit.covariance == pytest.approx(np.array([[rate**2 / 200]]))
    assert (fit.n, fit.loglik) == (200, pytest.approx(200 * (np.log(rate) - 1)))
    assert fit.aic == pytest.approx(2 - 2 * fit.loglik)
    assert fit.conf_int()["rate"] == (fit["rate"].lower, fit["rate"].upper)


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({}, []),
        ({"fix": {"shape": np.float64(1.5)}}, ["--fix", "shape=1.5"]),
        ({"se": "robust", "where": "age > 50"}, ["--se", "robust", "--where", "age > 50"]),
        ({"cluster": "age", "level": 0.9}, ["--cluster", "age", "--level", "0.9"]),
        ({"ci": "profile", "small_sample": False}, ["--ci", "profile"]),
        (
            {"se": "bootstrap", "replicates": 20, "seed": 3, "threads": 1},
            ["--se", "bootstrap", "--replicates", "20", "--seed", "3"],
        ),
    ],
)
def test_fit_equals_the_commands_json(root, trial, run_json_command, keywords, flags):
    model = root / "examples/survival.model"
    expected = run_json_command("fit", model, root / "examples/survival.csv", *flags)
    assert mlec.fit(model, trial, **keywords).to_dict() == expected
    assert mlec.fit(model, root / "examples/survival.csv", **keywords).to_dict() == expected


def test_other_commands_equal_their_json(root, trial, survival_model, run_json_command):
    model, data = root / "examples/survival.model", root / "examples/survival.csv"
    fit = survival_model.fit(trial, where="age > 40")
    selection = [model, data, "--where", "age > 40"]
    at = ",".join(f"{name}={value}" for name, value in fit.params.items())
    results = [
        (fit.test("-shape = -1"), ["test", *selection, "-shape = -1"]),
        (fit.test_terms(), ["test", *selection, "--each-term"]),
        (survival_model.evaluate(trial, fit.params), ["eval", model, data, "--at", at]),
        (survival_model.check(trial), ["check", model, data]),
        (survival_model.derive(), ["derive", model]),
        (mlec.models(), ["models"]),
        (
            mlec.fit_groups("gamma", trial, "treated", column="months"),
            ["fit", "gamma", data, "--by", "treated", "--column", "months"],
        ),
        (
            mlec.compare(trial, ["exponential", "weibull"], column="months", nested=True),
            ["compare", data, "exponential", "weibull", "--column", "months", "--nested"],
        ),
        (
            mlec.Model("poisson").study({"rate": 3}, [20, 40], replicates=30),
            ["study", "poisson", "--at", "rate=3", "-n", "20,40", "--replicates", "30"],
        ),
    ]
    for result, arguments in results:
        assert result.to_dict() == run_json_command(*arguments), arguments[0]
        assert repr(result)
        assert len(result.to_pandas()) == len(result.to_polars()) > 0


def test_every_option_of_a_command_has_a_typed_keyword():
    typed = {
        "fit": (_options.FitOptions, {"by"}),
        "test": (_options.AnalysisOptions, {"each_term"}),
        "compare": (_options.CompareOptions, set()),
        "study": (_options.StudyOptions, {"at", "n", "covariates"}),
        "simulate": (_options.SimulateOptions, {"at", "n", "covariates"}),
        "eval": (_options.EvaluateOptions, {"at"}),
        "check": (_options.DataOptions, set()),
    }
    for command, (options, parameters) in typed.items():
        keywords = options.__optional_keys__ - {"progress"} | parameters
        assert keywords == set(_core.list_keywords(command)), command
    inherited = _options.EstimationOptions.__optional_keys__ | {"new"}
    specific = set(_core.list_keywords("predict")) - inherited
    assert specific == _options.PredictOptions.__optional_keys__ - inherited


def test_results_contain_their_fits(trial):
    trial.loc[0, "treated"] = 2
    groups = mlec.fit_groups("normal", trial, "treated", column="months")
    assert list(groups) == ["0", "1"]
    assert groups[1].params["mu"] == pytest.approx(trial.months[trial.treated == 1].mean())
    assert isinstance(groups.errors["2"], mlec.FitError)
    assert groups.to_pandas().loc[("0", "mu"), "estimate"] == groups[0.0].params["mu"]

    test = mlec.fit("normal", trial.age).test("mu = 60")
    assert test.lr.statistic == pytest.approx(2 * (test.fit.loglik - test.null_fit.loglik))

    ranking = mlec.compare(trial.months, {"first": "gamma", "second": "normal"})
    assert [(name, fit.aic) for name, fit in ranking.fits.items()] == [
        (model.name, model.aic) for model in ranking.models
    ]


def test_models_given_as_text_get_distinct_names(sample):
    texts = [f"param a > 0, b > 0\nx ~ {family}(a, b)" for family in ("gamma", "weibull")]
    assert set(mlec.compare(sample, texts).fits) == {"model 1", "model 2"}


def test_reports_are_added_with_and_without_rows(trial, survival_model):
    fit = survival_model.fit(trial).report("double = 2 * shape")
    assert fit["double"].se == pytest.approx(2 * fit.se["shape"])
    assert fit.test("double = 2").lr.p == pytest.approx(fit.test("shape = 1").lr.p)
    averaged = fit.report("mean_scale = average(scale)")
    assert averaged["mean_scale"].estimate == pytest.approx(fit.predict()["scale"].mean())
    assert "double" in averaged.conf_int()


def test_another_interval_refits(sample):
    fit = mlec.fit("weibull", sample)
    expected = mlec.fit("weibull", sample, ci="profile", level=0.8).conf_int()
    assert fit.conf_int(ci="profile", level=0.8) == expected != fit.conf_int()


def test_simulation_is_seeded_and_recovers_its_parameters():
    model = mlec.Model("normal")
    draws = model.simulate({"mu": 5, "sigma": 2}, 20_000, seed=2)
    assert (draws["x"] == model.simulate("mu = 5, sigma = 2", 20_000, seed=2)["x"]).all()
    fit = model.fit(draws["x"])
    assert fit.params == pytest.approx({"mu": 5, "sigma": 2}, abs=0.05)
    assert fit.simulate(7).shape == (7,)


def test_random_effects_match_the_balanced_closed_form():
    random = np.random.default_rng(4)
    readings = random.normal(size=(30, 1)) + random.normal(size=(30, 6))
    frame = pd.DataFrame({"x": readings.ravel(), "g": np.repeat(np.arange(30), 6)})
    fit = mlec.fit(
        "normal", frame, statements="regress mu ~ (1 | g)", reml=True, random_effects=True
    )
    within, means = readings.var(axis=1, ddof=1).mean(), readings.mean(axis=1)
    assert fit.params["sigma"] == pytest.approx(np.sqrt(within), rel=1e-5)
    expected = (1 - within / 6 / means.var(ddof=1)) * (means - means.mean())
    assert list(pd.DataFrame(fit.random_effects)["estimate"]) == pytest.approx(expected, abs=1e-4)
    restored = pickle.loads(pickle.dumps(fit))
    assert list(restored.predict(frame)["mu"][::6] - means.mean()) == pytest.approx(
        expected, abs=1e-4
    )
    assert restored.predict(frame, marginal=True)["mean"][0] == pytest.approx(means.mean())


def test_series_is_forecast(sample):
    frame = pd.DataFrame({"x": sample}, index=pd.date_range("2020-01-01", periods=200))
    fit = mlec.fit("param a, b\nparam s > 0\nx ~ normal(a + b * lag(x), s)", frame)
    slope, intercept = np.polyfit(sample[:-1], sample[1:], 1)
    assert (fit.params["a"], fit.params["b"]) == pytest.approx((intercept, slope))
    assert fit.predict().index.equals(frame.index[1:])
    forecast = fit.predict(frame, ahead=3)
    assert list(forecast["ahead"]) == [1, 2, 3]
    assert forecast["mean"][0] == pytest.approx(intercept + slope * sample[-1], abs=0.05)


def test_infinite_estimate_is_a_float_and_its_note_a_warning():
    values = np.linspace(-1, 1, 100)
    with pytest.warns(mlec.FitWarning, match="the limit in `df`") as caught:
        fit = mlec.fit("student_t", values)
    assert caught[0].filename == __file__
    assert fit.params["df"] == np.inf
    assert np.isnan(fit.se["df"])
    assert fit.to_dict()["parameters"][2]["estimate"] == "inf"


def test_plots_and_reports_are_written(trial, survival_model, tmp_path):
    fit = survival_model.fit(trial, plot=tmp_path / "direct.svg")
    figure = fit.plot(tmp_path / "fit.svg")
    assert figure._repr_svg_() == (tmp_path / "direct.svg").read_text()
    assert (tmp_path / "fit.svg").read_text() == figure.to_svg()
    relabelled = fit.plot(panels="survival", plot_label={"months": "Time, in months"})
    assert "Time, in months" in relabelled.to_svg()
    assert relabelled.to_png().startswith(b"\x89PNG")
    fit.write_report(tmp_path / "fit.html")
    assert "fit(survival, ..., report=" in (tmp_path / "fit.html").read_text()


def test_names_stay_text_in_html(sample):
    data = {"x": sample, "g": ["a", "<script>$x$"] * 100}
    html = mlec.fit("weibull", data, statements="regress scale ~ g")._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


def test_command_has_an_exit_status_and_needs_no_numpy():
    script = "import sys; from mlec.__main__ import main; s = main(); "
    script += "assert 'numpy' not in sys.modules; sys.exit(s)"
    for arguments, expected_status in [(["models"], 0), (["fit", "normal", "absent.csv"], 2)]:
        command = [sys.executable, "-c", script, *arguments]
        assert subprocess.run(command, capture_output=True, check=False).returncode == (
            expected_status
        )
