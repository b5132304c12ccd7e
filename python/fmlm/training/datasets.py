"""Datasets whose rows are in this process."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fmlm import _core
from fmlm.network import Architecture, Array, Loss, Moments, Scaling
from fmlm.training.observations import count_observations
from fmlm.training.planning import suits_float32
from fmlm.training.sites import LocalRequest, LocalSteps
from fmlm.training.task import Summary, Task


@dataclass(frozen=True)
class Dataset:
    """Checked rows: finite float32 or float64 matrices, which are read in place."""

    X: Array
    y: Array  # a column for each output, or one of class numbers
    weight: Array | None = None  # one column
    index: Array | None = None  # the rows that belong to the dataset, all of positive weight

    @staticmethod
    def weighted(X: Array, y: Array, weight: Array | None, index: Array | None = None) -> "Dataset":
        """A dataset without the rows of weight zero."""
        if weight is not None and index is not None:
            index = index[weight[index, 0] > 0]
        elif weight is not None and not weight.all():
            index = np.flatnonzero(weight)
        return Dataset(X, y, weight, index)

    def __len__(self) -> int:
        return len(self.X if self.index is None else self.index)

    def rows(self, inputs: Scaling, targets: Scaling, weight_gain: float = 1.0) -> _core.Rows:
        columns = self.y.shape[1]
        return _core.Rows(
            self.X,
            inputs.center,
            inputs.gain,
            self.y,
            targets.center[:columns],
            targets.gain[:columns],
            self.weight,
            weight_gain,
            self.index,
        )

    def sample(self) -> tuple[Array, Array]:
        """The inputs and targets of all rows, or of a fixed random draw of 2,000."""
        drawn = np.sort(np.random.default_rng(0).choice(len(self), min(len(self), 2000), False))
        rows = drawn if self.index is None else self.index[drawn]
        return self.X[rows], self.y[rows]

    def unscaled(self) -> _core.Rows:
        return self.rows(Scaling.identity(self.X.shape[1]), Scaling.identity(self.y.shape[1]))

    def summarize(self, robust: bool = False) -> Summary:
        """With ``robust``, gross outliers do not count in the targets' moments."""
        if robust:
            return replace(self, y=np.clip(self.y, *self._bulk())).summarize()
        n_inputs = self.X.shape[1]
        weight, mean, squares = self.unscaled().moments()
        if not np.isfinite(squares).all():
            column = int(np.argmin(np.isfinite(squares)))
            name, column = ("X", column) if column < n_inputs else ("y", column - n_inputs)
            raise ValueError(f"{name}'s column {column} is too large to square; rescale it")
        weights = (
            self.weight if self.weight is None or self.index is None else self.weight[self.index]
        )
        whole = weights is None or not np.any(weights % 1)
        targets = Moments(weight, mean[n_inputs:], squares[n_inputs:])
        return Summary(
            rows=len(self),
            whole_weights=whole,
            observations=count_observations(
                self.unscaled(), len(self), self.sample, whole, targets
            ),
            inputs=Moments(weight, mean[:n_inputs], squares[:n_inputs]),
            targets=targets,
        )

    def _bulk(self) -> tuple[Array, Array]:
        """Each target's limits: 100 median deviations from its median, unless that is zero."""
        rows = slice(None) if self.index is None else self.index
        weights = None if self.weight is None else self.weight[rows, 0]
        median = partial(np.quantile, q=0.5, axis=0, weights=weights, method="inverted_cdf")
        center = median(self.y[rows])
        reach = 100 * median(np.abs(self.y[rows] - center))
        reach[reach == 0] = np.inf
        return center - reach, center + reach


@dataclass(frozen=True)
class LocalSites:
    """The `Sites` of a fit in one process."""

    labels: Sequence[Hashable]
    datasets: Sequence[Dataset]
    loss: Loss

    def summarize(self) -> list[Summary]:
        return [dataset.summarize(self.loss.robust) for dataset in self.datasets]

    def connect(self, task: Task, team: _core.Team) -> _core.LocalSums:
        network, loss = task.architecture.core, task.loss.core
        sums = _core.LocalSums(network, loss, task.sharing, self._rows(task), team)
        if suits_float32(task):
            sums.pack_rows()
        return sums

    def local_steps(
        self, task: Task, requests: Sequence[LocalRequest], team: _core.Team
    ) -> Iterator[LocalSteps]:
        for rows, request in zip(self._rows(task), requests, strict=True):
            yield solve_locally(task.architecture, task.loss, rows, request, team)

    def _rows(self, task: Task) -> list[_core.Rows]:
        return [
            dataset.rows(task.inputs, targets, task.weight_gain)
            for dataset, targets in zip(self.datasets, task.targets, strict=True)
        ]


def solve_locally(
    architecture: Architecture,
    loss: Loss,
    rows: _core.Rows,
    request: LocalRequest,
    team: _core.Team,
) -> LocalSteps:
    """A site's part of the averaged step: its own LM step for each of some dampings."""
    architecture, links = request.links.without_idle_units(architecture)
    network, sharing, size = architecture.core, links.core, len(request.weights)
    ones = np.ones((1, architecture.outputs))
    problem = _core.NetworkProblem(
        network,
        loss.core,
        sharing,
        _core.LocalSums(network, loss.core, sharing, [rows], team),
        team,
        _core.NetworkSettings(np.ones(1), ones, dual=request.dual),
        request.penalties,
        _core.Terms(ones, request.thresholds[None], request.float32),
        request.weights,
    )
    problem.linearize()
    steps = [problem.step(damping) for damping in request.dampings]
    determined = problem.determined() if request.wants_determined else np.empty(0)
    return LocalSteps(
        steps=np.array([np.zeros(size) if step is None else step for step in steps]),
        determined=determined if len(determined) else np.zeros(size),
        float32=problem.terms.float32,
    )
