"""Runs the Python examples of the README and of `docs/`."""

import doctest
import re
import shutil

import pytest

import mlec


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/dask.md"])
def test_examples_work_as_shown(root, page, tmp_path, monkeypatch):
    shutil.copytree(root / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```(python|pycon)\n(.*?)^```", (root / page).read_text(), re.M | re.S)
    assert blocks
    namespace = {}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for kind, body in blocks:
        if kind == "python":
            exec(body, namespace)
            continue
        # A blank line in an output does not end it.
        transcript = re.sub(r"\n(?=\n(?!>>>))", "\n<BLANKLINE>", body)
        examples = doctest.DocTestParser().get_doctest(transcript, namespace, page, page, 0)
        assert runner.run(examples, clear_globs=False).failed == 0
        namespace = examples.globs


def test_package_docstring_works_as_shown():
    assert doctest.testmod(mlec) == (0, 3)
