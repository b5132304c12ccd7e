"""A fit of a fixed time, for `in_fresh_process`."""

import time

import numpy as np

import fmlm
from benchmarks.data import generated
from fmlm.training.joint import BatchSteps


def prepare(width, rows, seconds, threads):
    X, y = generated(rows + 2000, 20, 1, dtype=np.float32)
    fmlm.LMRegressor().fit(X[:50], y[:50])  # loads all that a fit imports
    run, found = BatchSteps.run, {}

    def timed(steps, *arguments):
        started, stop = time.perf_counter(), run(steps, *arguments)
        found["pace"] = (time.perf_counter() - started) / steps.problem.work
        return stop

    def fit():
        BatchSteps.run = timed
        model = fmlm.LMRegressor((width, width), max_time=seconds, random_state=0, n_jobs=threads)
        architecture = model.fit(X[:rows], y[:rows])._network.architecture
        epoch = found["pace"] * architecture.core.pass_cost * rows
        return {
            "weights": architecture.size,
            "epoch": epoch,
            "score": model.score(X[rows:], y[rows:]),
        }

    return fit
