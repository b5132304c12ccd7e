"""One fit, from a task to the networks that it gives."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter

import numpy as np

from fmlm import _core
from fmlm.network import Architecture, Array, Loss, Network, Scaling
from fmlm.sharing import Links
from fmlm.training.average import AveragedSteps
from fmlm.training.joint import JointSteps
from fmlm.training.laplace import find_posterior
from fmlm.training.monitors import EarlyStopping, Watcher, watching
from fmlm.training.posterior import Posterior
from fmlm.training.progress import Result, Snapshot
from fmlm.training.sites import Sites
from fmlm.training.task import Task


@dataclass(frozen=True)
class Fit:
    """What a fit leaves behind. It holds no rows."""

    labels: list[Hashable]
    architecture: Architecture
    loss: Loss
    links: Links
    inputs: Scaling
    targets: list[Scaling]
    snapshot: Snapshot
    result: Result
    errors: Array  # each dataset's training loss
    effective_weights: float | None
    similarity: Array | None  # of each dataset, under partial pooling
    validation_losses: Array
    posterior: Posterior | None

    @staticmethod
    def of(network: Network, loss: Loss, reason: str, message: str) -> "Fit":
        """A network that was trained elsewhere, as a fit of no steps."""
        architecture, links = network.architecture, Links.whole(network.architecture)
        shape = (1, architecture.outputs)
        penalties = _core.Groups(architecture.core, links.core).fixed_penalties(0)
        thresholds = np.full(shape, loss.first_threshold)
        return Fit(
            [0],
            architecture,
            loss,
            links,
            network.inputs,
            [network.outputs],
            Snapshot(network.weights, penalties, np.ones(shape), thresholds, True, np.empty(0)),
            Result(reason, message, 0, 0, 0.0, {}, "none", False, "float64", _core.LEVEL, 0),
            errors=np.full(1, np.nan),
            effective_weights=None,
            similarity=None,
            validation_losses=np.empty(0),
            posterior=None,
        )

    @cached_property
    def networks(self) -> list[Network]:
        weights = self.links.core.networks(self.snapshot.weights)
        return [
            Network(self.architecture, row, self.inputs, targets)
            for row, targets in zip(weights, self.targets, strict=True)
        ]

    def deviation(self, dataset: int, X: Array) -> Array:
        """The standard deviation of a new observation at each row, shaped (rows, outputs)."""
        if self.posterior is None:
            raise ValueError("return_std needs a model that was fitted with uncertainty=True")
        network = self.networks[dataset]
        variance = np.empty((len(X), self.architecture.outputs))
        step = max(2**19 // (self.architecture.size * self.architecture.outputs), 64)
        for first in range(0, len(X), step):
            jacobian = network.weight_jacobian(X[first : first + step], 1)
            variance[first : first + step] = self.posterior.variance(self.links, dataset, jacobian)
        return np.sqrt(variance, out=variance) * network.outputs.scale


def fit(
    sites: Sites,
    task: Task,
    start: Snapshot,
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
        steps = (JointSteps if method == "joint" else AveragedSteps)(sites, task, start, team)
        try:
            stop = steps.run(watching(task, team, stopping, watchers))
        except KeyboardInterrupt:
            stop = _core.Stop(
                _core.Reason.interrupted, "Interrupted; the model has the best weights so far."
            )
        snapshot = steps.best()
        if stopping:
            snapshot = stopping.restore(snapshot)
            stop = stopping.verdict or stop
        result = Result(
            stop.reason.name,
            stop.message,
            epochs=len(snapshot.losses),
            rejected_steps=snapshot.rejected_steps,
            time=perf_counter() - started,
            phase_times=steps.phase_times,
            kernel=_kernel(steps),
            sampled=steps.sampled,
            precision="float32" if snapshot.float32 else "float64",
            level=_core.LEVEL,
            threads=threads,
        )
        errors, similarity = _assess(steps.sums, task, snapshot)
        evidence, posterior = steps.evidence, None
        del steps  # its matrices, before the posterior's are made
        unestimated = task.options.alpha is None and evidence.gamma is None
        # Sites that take averaged steps send no curvature, and a mere count is no reason to.
        unestimated &= method == "joint" or result.kernel != "remote"
        if (uncertainty or unestimated) and stop.reason != _core.Reason.interrupted:
            evidence, posterior = find_posterior(sites, task, snapshot, team)
    return Fit(
        list(sites.labels),
        task.architecture,
        task.loss,
        task.links,
        task.inputs,
        list(task.targets),
        snapshot,
        result,
        errors,
        None if evidence.gamma is None else float(evidence.gamma.all.sum()),
        similarity,
        np.array(stopping.losses if stopping else []),
        posterior if uncertainty else None,
    )


def _kernel(steps: JointSteps | AveragedSteps) -> str:
    if not isinstance(steps.sums, _core.LocalSums):
        return "remote"
    return "dual" if steps.dual else steps.sums.plan(0)[0]


def _assess(source: _core.Sums, task: Task, snapshot: Snapshot) -> tuple[Array, Array | None]:
    """Each dataset's loss and, if it has offsets, how much of its fit the shared network gives."""

    def sums(networks: Array) -> Array:
        return source.evaluate(_core.Request(networks, snapshot.terms))[0]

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
