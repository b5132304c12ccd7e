"""Threads, forks and signals."""

import itertools
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest
from joblib import Parallel, cpu_count, delayed

from fmlm import LMRegressor, MultiDatasetRegressor
from fmlm.federated import Site

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGINT")


def sample(rows):
    X = np.random.default_rng(0).normal(size=(rows, 6))
    return X, np.sin(X).prod(axis=1)


@posix
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_an_epoch_early_and_keeps_the_best_weights(n_jobs):
    X, y = sample(60_000)
    timer = threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGINT])
    model = LMRegressor((150,), alpha=0, curvature="exact", n_jobs=n_jobs, random_state=0)
    model.callback = lambda epoch: epoch.number == 2 and timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert (model.result_.reason, model.n_iter_) == ("interrupted", 2)
    assert np.mean((model.predict(X) - y) ** 2) == pytest.approx(model.loss_curve_[-1], rel=1e-4)


@posix
def test_fit_fork_and_fit_again():
    script = """
import os, numpy as np, fmlm
X = np.random.default_rng(0).normal(size=(5000, 4))
fit = lambda: fmlm.LMRegressor(max_iter=5, n_jobs=2, random_state=0).fit(X, X[:, 0] ** 2).predict(X)
first = fit()
if not os.fork():
    os._exit(int(not np.array_equal(fit(), first)))
raise SystemExit(os.wait()[1] or not np.array_equal(fit(), first))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_no_thread_outlives_a_fit():
    X, y = sample(5000)
    LMRegressor(max_iter=1).fit(X, y)
    before = psutil.Process().num_threads()
    LMRegressor(max_iter=3, n_jobs=2).fit(X, y)
    assert psutil.Process().num_threads() <= before


def test_worker_processes_together_use_no_more_threads_than_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    models = Parallel(2)(delayed(LMRegressor(max_iter=3).fit)(*sample(500)) for _ in range(2))
    assert sum(model.result_.threads for model in models) <= max(cpu_count(), 2)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity masks")
def test_threads_follow_the_affinity_mask():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert LMRegressor(max_iter=1, n_jobs=-1).fit(*sample(50)).result_.threads == 1
    finally:
        os.sched_setaffinity(0, cores)
    assert LMRegressor(max_iter=1, n_jobs=-1).fit(*sample(50)).result_.threads == cpu_count()


def test_the_gil_is_released():
    X, y = sample(50_000)
    model = LMRegressor(tol=0, max_iter=30, n_jobs=1)
    thread, turns = threading.Thread(target=model.fit, args=(X, y)), 0
    # With a long switch interval, this thread runs only if the fit gives up the GIL by itself.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        while thread.is_alive():
            thread.join(1e-4)
            turns += 1
    finally:
        sys.setswitchinterval(interval)
    assert turns > 50


@posix
@pytest.mark.parametrize("uncertainty", [False, True])
def test_ctrl_c_at_any_call_after_the_first_step_keeps_the_model(uncertainty):
    X, y = sample(100)

    def interrupted_at(call):
        """The model, and whether the fit made that many calls."""
        calls = iter(range(call, -1, -1))

        def count(frame, event, _):
            if event == "call" and next(calls, None) == 0:
                signal.raise_signal(signal.SIGINT)

        model = LMRegressor((3,), max_iter=4, uncertainty=uncertainty, random_state=0)
        model.callback = lambda epoch: sys.setprofile(count)
        try:
            model.fit(X, y)
        except KeyboardInterrupt:
            return model, True
        finally:
            sys.setprofile(None)
        return model, False

    for call in itertools.count(step=3):
        model, was_reached = interrupted_at(call)
        assert np.mean((model.predict(X) - y) ** 2) == pytest.approx(model.loss_curve_[-1])
        if not was_reached:
            break
    assert call > 30
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("uncertainty", [False, True])
def test_only_error_bars_take_a_curvature_after_the_last_step(uncertainty):
    X, y = sample(200)
    site, requests = Site(X, y), []

    class Recorded(Site):
        def __call__(self, request, n_jobs=1):
            requests.append(request)
            return site(request)

    model = MultiDatasetRegressor(
        (4,), max_iter=7, uncertainty=uncertainty, callback=lambda epoch: requests.clear()
    )
    model.fit_sites({"a": Recorded(X, y)})
    assert any(request["wants_curvature"].any() for request in requests) == uncertainty
