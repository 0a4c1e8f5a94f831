"""Fits on a cluster of worker processes equal those on one machine."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import mlec
from mlec import _dask

pytestmark = pytest.mark.filterwarnings("ignore::mlec.FitWarning")

LOGISTIC = mlec.Model("bernoulli", "regress p ~ x + z + site")
# More rows than the pilot sample has.
ROW_COUNT = 48_000


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(7)
    x, z = random.normal(size=(2, ROW_COUNT))
    site = random.choice(["north", "south", "west"], ROW_COUNT)
    predictor = 0.3 + 0.8 * x - 0.5 * z + 0.4 * (site == "west")
    columns = {
        "y": (random.logistic(size=ROW_COUNT) < predictor).astype(int),
        "time": np.exp(predictor) * random.weibull(1.4, ROW_COUNT),
        "died": random.random(ROW_COUNT) < 0.7,
        "x": np.where(random.random(ROW_COUNT) < 0.01, np.nan, x),
        "z": z,
        "site": site,
        "clinic": random.integers(0, 60, ROW_COUNT),
        "w": random.uniform(1, 2, ROW_COUNT) * np.linspace(1, 3, ROW_COUNT),
    }
    return pd.DataFrame(columns)


def split_frame(frame, count=4):
    return dd.from_pandas(frame, npartitions=count)


def assert_same_fit(actual, expected, tolerance=1e-8):
    assert list(actual.params) == list(expected.params)
    assert actual.params == pytest.approx(expected.params, rel=tolerance, abs=tolerance)
    assert actual.loglik == pytest.approx(expected.loglik, rel=tolerance / 100)
    # On large data each Hessian has about six digits.
    assert actual.se == pytest.approx(expected.se, rel=1000 * tolerance, nan_ok=True)
    for field in ("rows", "rows_dropped", "rows_filtered", "clusters", "columns", "regressions"):
        assert actual.to_dict()[field] == expected.to_dict()[field], field
    assert (actual.n, actual.censored) == pytest.approx((expected.n, expected.censored))
    assert actual.notes == expected.notes


def compare_fits(model, frame, tolerance=1e-8, **options):
    actual, expected = (mlec.fit(model, data, **options) for data in (split_frame(frame), frame))
    assert_same_fit(actual, expected, tolerance)
    return actual, expected


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"se": "robust", "where": 'site != "south"'},
        {"se": "expected", "fix": {"p.x": 1}},
        {"cluster": "clinic"},
        {"statements": "sampling weights w"},
        {"statements": "frequency weights w", "se": "opg"},
    ],
    ids=str,
)
def test_fit_equals_the_one_on_a_single_machine(client, frame, options):
    fit, _ = compare_fits(LOGISTIC, frame, column="y", **options)
    assert fit.traffic.partitions == 4
    assert fit.traffic.passes <= 6


def test_tests_profiles_and_evaluations_are_equal(client, frame):
    model = mlec.Model("weibull", ["censored right if died == 0", "regress scale ~ x - 1"])
    actual, expected = compare_fits(model, frame, column="time", ci="profile")
    assert actual.conf_int() == {
        name: pytest.approx(limits, abs=1e-6) for name, limits in expected.conf_int().items()
    }
    tests = [fit.test("shape = 1.1").to_pandas()["statistic"] for fit in (actual, expected)]
    assert list(tests[0]) == pytest.approx(list(tests[1]), rel=1e-5)
    evaluations = [
        model.evaluate(data, expected.params, column="time") for data in (split_frame(frame), frame)
    ]
    assert evaluations[0].hessian == pytest.approx(evaluations[1].hessian, rel=1e-10)


def test_number_of_workers_changes_no_digit(client, frame):
    results = []
    for worker_count in (1, 3, 2):
        client.cluster.scale(worker_count)
        client.sync(client.cluster._correct_state)
        client.wait_for_workers(worker_count)
        assert len(client.nthreads()) == worker_count
        results.append(LOGISTIC.fit(split_frame(frame, 6), column="y", cluster="clinic").to_dict())
    assert results[0] == results[1] == results[2]


def test_killed_worker_changes_nothing(client, frame, monkeypatch):
    expected = LOGISTIC.fit(split_frame(frame), column="y")
    run_pass, killed = _dask.PartitionedFrame._run_pass, []

    def kill_before_third_pass(self, *arguments):
        if self.traffic.passes == 2:
            owner = client.who_has(self._loaded[1])[self._loaded[1][0].key][0]
            killed.append(client.run(os.getpid, workers=[owner])[owner])
            os.kill(killed[0], signal.SIGKILL)
        return run_pass(self, *arguments)

    monkeypatch.setattr(_dask.PartitionedFrame, "_run_pass", kill_before_third_pass)
    assert LOGISTIC.fit(split_frame(frame), column="y").to_dict() == expected.to_dict()
    assert len(killed) == 1
    client.wait_for_workers(2)


def test_level_in_one_partition_counts(client, frame):
    rare = frame.assign(sex=np.where(frame.index < 24_000, "F", "M"))
    rare.loc[[40_001, 40_002, 40_003], ["site", "y", "x"]] = [["east", y, 0.0] for y in (0, 1, 1)]
    model = mlec.Model("bernoulli", "regress p ~ x + site + sex")
    fit = model.fit(split_frame(rare), column="y")
    evaluation = model.evaluate(rare, fit.params, column="y")
    assert np.linalg.solve(evaluation.hessian, evaluation.score) == pytest.approx(0, abs=1e-8)
    assert fit.covariance == pytest.approx(np.linalg.inv(-evaluation.hessian), rel=1e-5, abs=1e-9)
    assert fit.regressions[0].reference_levels[0].level == "east"


def test_extreme_value_in_one_partition_counts(client, frame):
    extreme = frame.assign(u=np.where(frame.index == 30_123, 9.5, frame.w))
    fit, _ = compare_fits(
        "data u\nparam b > 0\ndensity = if 0 <= u and u <= b then 1 / b else 0", extreme
    )
    assert fit.params["b"] == 9.5


def test_support_that_depends_on_covariates_is_found(client, frame):
    frontier = frame.assign(cost=2 + 0.5 * frame.z + frame.time / np.exp(0.8 * frame.x.fillna(0)))
    model = "data cost\nparam low\nparam rate > 0\nregress low ~ z\n"
    model += "density = if cost >= low then rate * exp(-rate * (cost - low)) else 0"
    compare_fits(model, frontier)


def test_rare_rows_break_a_collinearity(client, frame):
    nearly_equal = frame.assign(copy=frame.z)
    nearly_equal.loc[[20_011, 44_005], "copy"] = [0.2, -0.3]
    # Two rows determine the difference, whose standard error is near 1.
    compare_fits("normal", nearly_equal, 1e-7, column="w", statements="regress mu ~ z + copy")


def test_empty_partitions_flags_and_unnormalised_formulas(client, frame):
    flagged = frame.assign(flag=np.where((frame.index > 30_000) & frame.died, "x", None))
    flagged.loc[:12_000, "time"] = np.nan
    model = (
        'data time > 0\nparam r > 0\nregress r ~ I(flag == "x")\ndensity = 2 * r * exp(-r * time)'
    )
    partitioned = split_frame(flagged, 8)
    actual = mlec.fit(model, partitioned)
    assert_same_fit(actual, mlec.fit(model, flagged))


def test_many_clusters_are_shuffled(client):
    random = np.random.default_rng(2)
    pairs = pd.DataFrame({"x": random.normal(size=120_000), "pair": np.arange(120_000) % 60_000})
    fit, _ = compare_fits("normal", pairs, cluster="pair")
    assert fit.traffic.bytes_received < 1_000_000


def test_groups_and_predictions_map_over_partitions(client, frame):
    few = frame.iloc[:4000].assign(clinic=lambda rows: rows.clinic % 12)
    few.loc[0, "clinic"] = 99
    actual, expected = (
        mlec.fit_groups("normal", data, "clinic", column="z") for data in (split_frame(few), few)
    )
    assert list(actual) == list(expected)
    assert actual.errors["99"].message == expected.errors["99"].message
    pd.testing.assert_frame_equal(actual.to_pandas(), expected.to_pandas(), rtol=1e-8)

    fit = LOGISTIC.fit(few, column="y")
    few.loc[:1500, "x"] = np.nan
    predictions = fit.predict(split_frame(few), keep="site")
    assert isinstance(predictions, dd.DataFrame)
    assert predictions.compute()["p"].equals(fit.predict(few)["p"])


def test_levels_of_an_outcome_come_from_all_partitions(client, frame):
    ordered = frame.iloc[:3000].sort_values("site", ignore_index=True)
    fit, _ = compare_fits("categorical", ordered, column="site")
    assert len(fit.params) >= 2


def create_panel(subject_count):
    random = np.random.default_rng(3)
    day, subject = np.divmod(np.arange(12 * subject_count), subject_count)
    dose = random.normal(size=len(day))
    predictor = 0.5 * dose + random.normal(size=subject_count)[subject]
    reading = predictor + random.normal(size=len(day))
    columns = {"subject": subject, "day": day, "dose": dose, "reading": reading}
    return pd.DataFrame(columns | {"is_high": reading > 0})


@pytest.mark.parametrize(
    ("model", "column", "parameter"), [("normal", "reading", "mu"), ("bernoulli", "is_high", "p")]
)
def test_random_effects_are_partitioned_by_their_grouping(client, model, column, parameter):
    panel = create_panel(900)
    statement = f"regress {parameter} ~ dose + (1 | subject)"
    options = {"column": column, "statements": statement, "random_effects": True, "se": "robust"}
    actual, expected = compare_fits(model, panel, 1e-5, **options)
    assert actual.integration.groupings == expected.integration.groupings
    tables = [pd.DataFrame(fit.to_dict()["random_effects"]) for fit in (actual, expected)]
    pd.testing.assert_frame_equal(*tables, atol=1e-4)
    new = panel.iloc[::500]
    pd.testing.assert_frame_equal(actual.predict(new), expected.predict(new), atol=1e-4)


@pytest.mark.parametrize(
    "statement",
    [
        "reading ~ normal(a + b * lag(reading), s)",
        "let m = a + b * lag(m, default = 0) + dose\nreading ~ normal(m, s)",
    ],
    ids=["lag", "recursion"],
)
def test_series_are_partitioned_by_their_column(client, statement):
    model = f"param a, b\nparam s > 0\nseries by subject order by day\n{statement}"
    panel = create_panel(900)
    fit, _ = compare_fits(model, panel, se="robust")
    assert fit.clusters == 900
    predictions = fit.predict(split_frame(panel)).compute().sort_index()
    pd.testing.assert_series_equal(predictions["mean"], fit.predict(panel).sort_index()["mean"])


def test_invalid_value_names_its_partition(client, frame):
    invalid = frame.assign(y=np.where(frame.index == 24_004, 2, frame.y))
    with pytest.raises(mlec.DataError, match="partition 2, row 5, column `y`"):
        LOGISTIC.fit(split_frame(invalid), column="y")


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ("normal", {"se": "bootstrap"}, "the bootstrap"),
        ("laplace", {}, "a kink"),
        ("normal", {"statements": "regress mu ~ (1 | site) + (1 | clinic)"}, "crossed"),
        ("normal", {"statements": "regress mu ~ lag(z)"}, "one long series"),
        ("normal", {"statements": "regress mu ~ spline(w, 3)"}, "spline"),
        ("normal", {"statements": ["regress mu ~ w", "report m = average(mu)"]}, "`average`"),
        ("normal", {"plot": "unused.svg"}, "a plot"),
    ],
)
def test_what_cannot_be_distributed_is_refused_by_name(client, frame, model, options, expected):
    with pytest.raises(mlec.Error, match=expected):
        mlec.fit(model, split_frame(frame.iloc[:400]), column="z", **options)


def test_comparison_is_refused(client, frame):
    with pytest.raises(mlec.DataError, match="partitioned data"):
        mlec.compare(split_frame(frame), ["normal", "logistic"], column="z")
