import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlec

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture
def trial():
    return pd.read_csv(ROOT / "examples/survival.csv")


@pytest.fixture(scope="session")
def survival_model():
    return mlec.Model(ROOT / "examples/survival.model")


@pytest.fixture
def sample():
    return np.random.default_rng(1).weibull(1.5, 200) * 3


@pytest.fixture(scope="session")
def run_json_command():
    def run(*arguments):
        command = [sys.executable, "-m", "mlec", *map(str, arguments), "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)

    return run
