"""Times a logistic regression from Parquet on a local Dask cluster, against dask-glm.

Usage: python benches/dask_logistic.py DIRECTORY [mlec] [lbfgs] [newton] [admm]

The data, 20M rows of 20 covariates, are written to DIRECTORY unless it exists. Each contender runs
in a new process with a new cluster of one worker for each core. The time is from the unread files
to the estimates. It needs the `dask` extra, and dask-glm for the peer's solvers. Its `lbfgs`
fails with current SciPy, which has no `iprint` argument.
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

ROW_COUNT = int(os.environ.get("ROW_COUNT", "20000000"))
FILE_COUNT = 40
COVARIATES = [f"x{index}" for index in range(20)]


def write_data(directory):
    directory.mkdir(parents=True)
    coefficients = np.linspace(-0.5, 0.5, len(COVARIATES))
    for index in range(FILE_COUNT):
        random = np.random.default_rng(index)
        covariates = random.normal(size=(ROW_COUNT // FILE_COUNT, len(COVARIATES)))
        outcome = random.logistic(size=len(covariates)) < 0.2 + covariates @ coefficients
        frame = pd.DataFrame(covariates, columns=COVARIATES).assign(y=outcome.astype(np.int8))
        frame.to_parquet(directory / f"part.{index:02}.parquet", use_dictionary=False)


def fit_mlec(frame):
    import mlec

    statement = "regress p ~ " + " + ".join(COVARIATES)
    fit = mlec.fit("bernoulli", frame, column="y", statements=statement)
    return {"estimates": list(fit.params.values()), **fit.traffic}


def fit_dask_glm(frame, solver):
    import dask
    from dask_glm import algorithms, families

    design = frame.assign(one=1.0)[["one", *COVARIATES]]
    arrays = dask.persist(design.to_dask_array(), frame["y"].astype(float).to_dask_array())
    covariates, outcome = (array.compute_chunk_sizes() for array in arrays)
    penalty = {"lamduh": 0.0} if solver == "admm" else {}
    estimates = getattr(algorithms, solver)(
        covariates, outcome, family=families.Logistic, **penalty
    )
    return {"estimates": np.asarray(estimates).tolist()}


def run_contender(directory, name):
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=os.cpu_count(), **settings) as cluster, Client(cluster) as client:

        def measure_cpu():
            return time.process_time() + sum(client.run(time.process_time).values())

        cpu_start, start = measure_cpu(), time.perf_counter()
        frame = dd.read_parquet(directory)
        result = fit_mlec(frame) if name == "mlec" else fit_dask_glm(frame, name)
        result["seconds"] = time.perf_counter() - start
        result["cpu_seconds"] = measure_cpu() - cpu_start
    # This process is both the client and the scheduler.
    result["client_megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps(result))


def main(directory, *names):
    if not Path(directory).exists():
        subprocess.run([sys.executable, __file__, "--write", directory], check=True)
    reference = None
    for name in names or ["mlec", "newton"]:
        command = [sys.executable, __file__, "--run", directory, name]
        result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        estimates = np.array(result.pop("estimates"))
        reference = estimates if reference is None else reference
        result["difference_from_first"] = np.abs(estimates - reference).max()
        print(name, *(f"{key}={value:.4g}" for key, value in result.items()), flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--write", directory]:
            write_data(Path(directory))
        case ["--run", directory, name]:
            run_contender(directory, name)
        case [directory, *names]:
            main(directory, *names)
        case _:
            sys.exit(__doc__)
