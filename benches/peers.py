"""Times the mlec command against Python's and R's fitters, on the benchmark's first workloads.

    pip install numpy scipy polars jax iminuit numba scikit-learn statsmodels
    Rscript -e 'install.packages(c("ordinal", "mgcv"))'
    python benches/peers.py [WORKLOAD ...]

A peer gets a log-likelihood written for it and starts near the answer, and its compile time is
left out of its fit. A time counts only if the peer reaches mlec's log-likelihood.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars

ROOT = Path(__file__).resolve().parent.parent
HALF_LOG_TAU = math.log(math.tau) / 2
NODES, WEIGHTS = np.polynomial.legendre.leggauss(10)
# A rule on [0, 1] after the substitution t = u^3, which smooths a power of t at 0.
UNIT_NODES, UNIT_WEIGHTS = ((NODES + 1) / 2) ** 3, 1.5 * WEIGHTS * ((NODES + 1) / 2) ** 2
LOG_UNIT_NODES = np.log(UNIT_NODES)
# For each workload, an R package and its fit of the data frame d.
R_PEERS = {
    "ordered": ("ordinal", "clm(factor(x) ~ ., data = d)"),
    "tweedie": ("mgcv", "gam(reformulate(names(d)[-1], 'x'), tw(), d, method = 'ML')"),
}


def build_densities(exp, log, lgamma):
    """For each workload, a row's log-likelihood in unconstrained parameters, and their start."""

    def weibull(p, x, event):
        w = exp(p[0]) * (log(x) - p[1])
        return event * (p[0] + w - log(x)) - exp(w)

    def student(p, x, _):
        df = exp(p[2])
        constant = lgamma(df / 2 + 0.5) - lgamma(df / 2) - log(df * math.pi) / 2 - p[1]
        return constant - (df / 2 + 0.5) * log(1 + ((x - p[0]) / exp(p[1])) ** 2 / df)

    def gev(p, x, _):
        reduced = log(1 + p[2] * (x - p[0]) / exp(p[1])) / p[2]
        return -p[1] - (1 + p[2]) * reduced - exp(-reduced)

    def mixture(p, x, _):
        first = exp(p[0] - p[2] - ((x - p[1]) / exp(p[2])) ** 2 / 2)
        second = exp(-p[4] - ((x - p[3]) / exp(p[4])) ** 2 / 2)
        return log(first + second) - log(1 + exp(p[0])) - HALF_LOG_TAU

    def hazard(p, x, event):
        log_time, integral = log(x / 1000), 0.0
        for k in range(len(UNIT_NODES)):
            exponent = p[1] * LOG_UNIT_NODES[k] - p[2] * UNIT_NODES[k] * x / 1000
            integral += UNIT_WEIGHTS[k] * exp(exponent)
        log_level = p[0] + p[1] * log_time
        return event * (log_level - p[2] * x / 1000) - x * exp(log_level) * integral

    return {
        "hazard": (hazard, [-6, 0.5, 0]),
        "censored": (weibull, [0, 6.5]),
        "small": (weibull, [0, 1]),
        "groups": (weibull, None),
        "student": (student, [5, 1, 2]),
        "gev": (gev, [30, 2, 0.1]),
        "mixture": (mixture, [0, 11, 0.7, 18, 0.7]),
    }


def fit_scipy(name, x, event, z):
    from scipy import stats

    family, fixed = (stats.norm, {}) if name == "normal" else (stats.gamma, {"floc": 0})
    return lambda: family.fit(x, **fixed), lambda result: family.logpdf(x, *result).sum()


def fit_minuit(name, x, event, z):
    import iminuit
    import numba

    density, start = build_densities(math.exp, math.log, math.lgamma)[name]
    density = numba.njit(density, fastmath=True)

    @numba.njit(fastmath=True, parallel=len(x) > 1000)
    def deviance(p, x, event):
        total = 0.0
        for row in numba.prange(len(x)):
            total -= 2 * density(p, x[row], event[row])
        return total

    def fit():
        minimizer = iminuit.Minuit(lambda p: deviance(p, x, event), np.array(start, float))
        minimizer.errordef, minimizer.strategy = 1, 0
        return minimizer.migrad().hesse().fval

    return fit, lambda minimum: -minimum / 2


def fit_jax_newton(name, x, event, z):
    """Damped Newton steps on all the groups at once, which relies on their equal size."""
    import jax

    jax.config.update("jax_enable_x64", True)
    density = build_densities(jax.numpy.exp, jax.numpy.log, None)[name][0]

    def maximize(rows):
        def loglik(p):
            return density(p, rows, 1).sum()

        def newton(p, _):
            step = jax.numpy.linalg.solve(-jax.hessian(loglik)(p), jax.grad(loglik)(p))
            return p + step.clip(-0.5, 0.5), None

        logs = jax.numpy.log(rows)
        start = jax.numpy.array([jax.numpy.log(1.28 / logs.std()), logs.mean() + 0.45 * logs.std()])
        return loglik(jax.lax.scan(newton, start, length=8)[0])

    fit_all = jax.jit(jax.vmap(maximize))
    return lambda: float(fit_all(x.reshape(-1, 50)).sum()), float


def fit_scikit_learn(name, x, event, z):
    from sklearn.linear_model import LogisticRegression

    codes = (x - x.min()).astype(int)
    return (
        lambda: LogisticRegression(C=math.inf, tol=1e-5).fit(z, x),
        lambda result: result.predict_log_proba(z)[np.arange(len(x)), codes].sum(),
    )


def fit_gaussian_mixture(name, x, event, z):
    from sklearn.mixture import GaussianMixture

    means = [[0], [4], [9], [13], [18]]
    mixture = GaussianMixture(5, covariance_type="diag", tol=3e-8, max_iter=1000, means_init=means)
    return lambda: mixture.fit(x[:, None]), lambda result: result.score(x[:, None]) * len(x)


def fit_statsmodels(name, x, event, z):
    import statsmodels.api as sm

    return lambda: sm.NegativeBinomial(x, sm.add_constant(z)).fit(
        disp=0, maxiter=200
    ), lambda result: result.llf


PEERS = {
    "normal": fit_scipy,
    "gamma": fit_scipy,
    "groups": fit_jax_newton,
    "logit": fit_scikit_learn,
    "multinomial": fit_scikit_learn,
    "vector-mixture": fit_gaussian_mixture,
    "counts": fit_statsmodels,
}


def time_call(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def run_peer(name, file, mode):
    """Runs in a separate process, so that the whole job can be timed from outside."""
    table = polars.read_csv(file, infer_schema_length=1000).cast(polars.Float64)
    x = table["x"].to_numpy()
    event = table["event"].to_numpy() if "event" in table.columns else np.broadcast_to(1.0, len(x))
    fit, loglik = PEERS.get(name, fit_minuit)(name, x, event, table.select("^z.*$").to_numpy())
    result = fit()
    if mode == "timed":
        print(json.dumps([min(time_call(fit)[1] for _ in range(3)), float(loglik(result))]))


def build_peer_command(name, file, mode):
    if name not in R_PEERS:
        return sys.executable, __file__, "--peer", name, file, mode
    package, call = R_PEERS[name]
    script = f"""suppressMessages(library({package})); d <- read.csv(commandArgs(TRUE))
        seconds <- min(replicate({3 if mode == "timed" else 1}, system.time(fit <<- {call})[[3]]))
        cat(sprintf('[%f, %f]', seconds, logLik(fit)))"""
    return "Rscript", "-e", script.replace("\n", ";"), file


def capture_output(*command):
    return subprocess.run(
        [str(argument) for argument in command], cwd=ROOT, check=True, stdout=subprocess.PIPE
    ).stdout


def main():
    capture_output("cargo", "build", "--release", "--quiet")
    with tempfile.TemporaryDirectory() as directory:
        capture_output("cargo", "bench", "--quiet", "--bench", "speed", "--", "--write", directory)
        print("| Workload | Peer | Its fit, ms | mlec's fit, ms | Ratio | File to answer, ratio |")
        for line in Path(directory, "commands.tsv").read_text().splitlines():
            name, model, statement = line.split("\t")
            if sys.argv[1:] and name not in sys.argv[1:]:
                continue
            file = Path(directory, name + ".csv")
            command = [
                ROOT / "target/release/mlec",
                "fit",
                model,
                file,
                "--with",
                statement,
                "--json",
                "--timing",
            ]
            command += ["--by", "g"] * (name == "groups")
            runs = [time_call(partial(capture_output, *command)) for _ in range(5)]
            results = [json.loads(text) for text, _ in runs]
            mlec_seconds = min(result["seconds"]["fit"] for result in results)
            loglik = sum(fit["loglik"] for fit in results[0].get("groups", results[:1]))
            peer_seconds, peer_loglik = json.loads(
                capture_output(*build_peer_command(name, file, "timed"))
            )
            peer_total = time_call(
                partial(capture_output, *build_peer_command(name, file, "once"))
            )[1]
            mlec_total = min(elapsed for _, elapsed in runs)
            ratios = f"{peer_seconds / mlec_seconds:.1f} | {peer_total / mlec_total:.0f}"
            peer_name = PEERS.get(name, fit_minuit).__name__.removeprefix("fit_")
            peer_name = R_PEERS.get(name, [peer_name])[0]

            print(
                f"| {name} | {peer_name} | {1e3 * peer_seconds:.1f} | {1e3 * mlec_seconds:.1f} |",
                ratios
                if abs(peer_loglik - loglik) < 0.1
                else f"log-likelihoods {peer_loglik} and {loglik}",
                "|",
                flush=True,
            )


if __name__ == "__main__":
    run_peer(*sys.argv[2:]) if sys.argv[1:2] == ["--peer"] else main()
