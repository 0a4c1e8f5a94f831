"""Threads, processes, progress and interruption."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mlec

WEIBULL = mlec.Model("weibull")
ENDLESS = {"ci": "bootstrap", "replicates": 10_000_000}
TIMEOUT_SECONDS = 60


def fit_large_sample(seed):
    return WEIBULL.fit(np.random.default_rng(seed).weibull(2, 50_000)).params


def wait_until_idle():
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        cpu_seconds = time.process_time()
        time.sleep(0.5)
        if time.process_time() - cpu_seconds < 0.01:
            return
    pytest.fail("the cancelled work is still running")


def test_threads_fit_at_once_with_the_same_results():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_large_sample, range(8))) == list(map(fit_large_sample, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_works_after_fork():
    expected = fit_large_sample(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_large_sample, (1,)).get(TIMEOUT_SECONDS) == expected


def test_interrupt_raises_and_stops_the_work(sample):
    # A process that a shell starts in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer's thread can run only if the fit has released the GIL.
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        WEIBULL.fit(sample, **ENDLESS)
    wait_until_idle()
    assert WEIBULL.fit(sample).n == 200


def test_progress_is_reported_and_its_exception_cancels(sample):
    def stop_after_progress(done, total):
        if done > 0:
            raise TimeoutError(total)

    with pytest.raises(TimeoutError, match="10000000"):
        WEIBULL.fit(sample, progress=stop_after_progress, **ENDLESS)
    wait_until_idle()


def test_interrupted_profile_gives_no_number(sample, monkeypatch):
    class InterruptingStream:
        line_count = 0

        def write(self, line):
            self.line_count += 1
            if self.line_count == limit:
                raise KeyboardInterrupt

    limit, stream = None, InterruptingStream()
    monkeypatch.setattr(sys, "stderr", stream)
    WEIBULL.fit(sample, ci="profile", trace=True)
    limit, stream.line_count = stream.line_count, 0
    with pytest.raises(KeyboardInterrupt):
        WEIBULL.fit(sample, ci="profile", trace=True)


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_exhausted_memory_is_an_exception():
    script = """
import resource, mlec
model = mlec.Model("normal")
model.fit([1.0, 2.0, 4.0] * 10)
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28, resource.RLIM_INFINITY))
try:
    model.simulate("mu = 0, sigma = 1", 200_000_000)
except MemoryError:
    print(model.fit([1.0, 2.0, 4.0] * 10).n)
"""
    command = [sys.executable, "-c", script]
    process = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert (process.returncode, process.stdout) == (0, "30\n"), process.stderr
