"""Runs one fit, from its start to its result."""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np

from fmlm import _core
from fmlm._interrupts import Interrupts
from fmlm.network import Array
from fmlm.training.descent import Descent
from fmlm.training.fit import Fit
from fmlm.training.laplace import factored_posterior, find_posterior
from fmlm.training.monitors import EarlyStopping, Watcher, watching
from fmlm.training.progress import Result, Snapshot
from fmlm.training.sites import Sites
from fmlm.training.task import Task

INTERRUPTED = _core.Stop(
    _core.Reason.interrupted, "Interrupted; the model has the best weights so far."
)


def fit(
    sites: Sites,
    task: Task,
    start: Snapshot,
    interrupts: Interrupts,
    *,
    method: str,
    threads: int,
    uncertainty: bool = False,
    stopping: EarlyStopping | None = None,
    watchers: Sequence[Watcher] = (),
) -> Fit:
    """Fit the task's network. After Ctrl-C it returns what it has, with that as the reason."""
    started = perf_counter()
    with _core.Team(threads) as team:
        with interrupts.allowed():
            descent = Descent(sites, task, start, method, team)
        try:
            with interrupts.allowed():
                stop = descent.run(watching(task, team, stopping, watchers))
        except KeyboardInterrupt:
            stop = INTERRUPTED
        snapshot = descent.best()
        if stopping:
            snapshot, stop = stopping.restore(snapshot), stopping.verdict or stop
        result = Result(
            stop.reason.name,
            stop.message,
            epochs=len(snapshot.losses),
            rejected_steps=snapshot.rejected_steps,
            time=perf_counter() - started,
            phase_times=descent.phase_times,
            kernel=descent.kernel,
            sampled=descent.steps.sampled,
            precision="float32" if snapshot.float32 else "float64",
            level=_core.LEVEL,
            threads=threads,
        )
        errors, similarity, posterior = np.full(len(task.targets), np.nan), None, None
        sums, gamma = descent.steps.sums, descent.steps.evidence.gamma
        del descent  # its matrices, before the posterior's are made
        try:
            with interrupts.allowed():
                errors, similarity = _assess(sums, task, snapshot)
                if uncertainty and stop is not INTERRUPTED:
                    find = factored_posterior if result.kernel == "kronecker" else find_posterior
                    gamma, posterior = find(sites, task, snapshot, team)
        except KeyboardInterrupt:
            result = replace(result, reason=INTERRUPTED.reason.name, message=INTERRUPTED.message)
    return Fit(
        list(sites.labels),
        task.architecture,
        task.loss,
        task.links,
        list(task.inputs),
        list(task.targets),
        snapshot,
        result,
        errors,
        None if gamma is None else float(gamma.all.sum()),
        similarity,
        np.array(stopping.losses if stopping else []),
        posterior,
    )


def _assess(source: _core.Sums, task: Task, snapshot: Snapshot) -> tuple[Array, Array | None]:
    """Each dataset's loss and, if it has offsets, how much of its fit the shared network gives."""

    def sums(networks: Array) -> Array:
        return source.losses(_core.Request(networks, snapshot.terms))

    def squares(networks: Array) -> Array:
        return task.squares(sums(networks)).sum(axis=1)

    networks = task.sharing.networks(snapshot.weights)
    final = sums(networks)
    errors, fitted = task.errors(final), task.squares(final).sum(axis=1)
    offsets = task.links.is_offset
    if not offsets.any():
        return errors, None
    shared = squares(task.sharing.networks(snapshot.weights * ~offsets))
    # The summaries save an exchange, but under Huber's loss they leave out the outliers.
    spread = squares(0 * networks) if task.loss.robust else task.spread
    explained = np.maximum(spread - fitted, 1e-12 * task.counts)
    return errors, np.clip(1 - (shared - fitted) / explained, 0, 1)
