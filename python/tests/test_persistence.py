"""Saved and pickled fits, models and results."""

import pickle

import pytest

import mlec


def test_saved_fit_opens_on_either_side(root, trial, survival_model, tmp_path, run_json_command):
    fit = survival_model.fit(trial)
    fit.save(tmp_path / "python.json")
    assert run_json_command("show", tmp_path / "python.json") == fit.to_dict()
    model, data = root / "examples/survival.model", root / "examples/survival.csv"
    run_json_command("fit", model, data, "--save", tmp_path / "command.json")
    loaded = mlec.load(tmp_path / "command.json")
    assert loaded.to_dict() == fit.to_dict()
    assert loaded.predict(trial).equals(fit.predict(trial))


def test_version_1_file_opens(root):
    assert mlec.load(root / "tests/cases/data/saved_fit_v1.json").n > 0


def test_pickled_fit_keeps_its_reports_but_not_its_rows(trial, survival_model):
    fit = survival_model.fit(trial).report("double = 2 * shape")
    restored = pickle.loads(pickle.dumps(fit))
    assert restored.to_dict() == fit.to_dict()
    assert restored.predict(trial).equals(fit.predict(trial))
    assert restored.report("half = shape / 2")["half"].estimate == fit.params["shape"] / 2
    for use_rows in (restored.plot, restored.predict, lambda: restored.test("shape = 1")):
        with pytest.raises(mlec.UsageError, match="unpickled"):
            use_rows()


def test_pickled_model_carries_the_files_that_it_calls(sample, tmp_path):
    (tmp_path / "base.model").write_text("data x > 0\nparam r > 0\ndensity = r * exp(-r * x)")
    (tmp_path / "outer.model").write_text("param mean > 0\nx ~ base(1 / mean)")
    content = pickle.dumps(mlec.Model(tmp_path / "outer.model", "report twice = 2 * mean"))
    (tmp_path / "base.model").unlink()
    assert pickle.loads(content).fit(sample)["twice"].estimate == pytest.approx(2 * sample.mean())


def test_other_results_pickle(sample):
    test = mlec.fit("weibull", sample).test("shape = 1")
    restored = pickle.loads(pickle.dumps(test))
    assert (repr(restored), restored.lr.p) == (repr(test), test.lr.p)
    assert restored.null_fit.params == test.null_fit.params


def test_damaged_file_and_unwritable_path_are_errors(sample, tmp_path):
    (tmp_path / "fit.json").write_text('{"format": "mlec-fit"')
    with pytest.raises(mlec.UsageError, match="cannot load"):
        mlec.load(tmp_path / "fit.json")
    with pytest.raises(mlec.UsageError, match="its directory does not exist"):
        mlec.fit("weibull", sample).save(tmp_path / "absent/fit.json")
