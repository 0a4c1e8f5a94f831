"""Times calls from Python: a small fit against Minuit, and a large one against the command.

Usage: python benches/python_calls.py. It needs iminuit and pandas.
"""

import json
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from iminuit import Minuit

import mlec

WEIBULL = mlec.Model("weibull")


def measure_milliseconds(call, count):
    return 1e3 * min(timeit.repeat(call, number=count, repeat=15)) / count


def fit_minuit(values):
    logs = np.log(values)

    def compute_cost(shape, scale):
        standardized = shape * (logs - np.log(scale))
        return -np.sum(np.log(shape) + standardized - logs - np.exp(standardized))

    minuit = Minuit(compute_cost, shape=1.0, scale=values.mean())
    minuit.errordef = Minuit.LIKELIHOOD
    minuit.limits = [(1e-9, None)] * 2
    return minuit.migrad().hesse()


def main():
    random = np.random.default_rng(1)
    small, large = (3 * random.weibull(1.5, size) for size in (200, 10_000_000))
    frame = pd.DataFrame({"x": small})
    calls = {
        "200 rows, Minuit": lambda: fit_minuit(small),
        "200 rows, compiled model": lambda: WEIBULL.fit(small),
        "200 rows, compiled model, with params": lambda: WEIBULL.fit(small).params,
        "200 rows, compiled model, pandas": lambda: WEIBULL.fit(frame),
        "200 rows, with compilation": lambda: mlec.fit("weibull", small),
    }
    for name, call in calls.items():
        print(f"{name}: {measure_milliseconds(call, 50):.3f} ms")
    print(f"10M rows, array: {measure_milliseconds(lambda: mlec.fit('weibull', large), 1):.1f} ms")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "large.parquet")
        pd.DataFrame({"x": large}).to_parquet(path)
        command = [sys.executable, "-m", "mlec", "fit", "weibull", path, "--json", "--timing"]
        runs = [json.loads(subprocess.check_output(command))["seconds"]["fit"] for _ in range(15)]
    print(f"10M rows, the command's fit without reading: {1e3 * min(runs):.1f} ms")


if __name__ == "__main__":
    main()
