"""Datasets whose rows are in this process."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fmlm import _core
from fmlm.network import Architecture, Array, Loss, Moments, Scaling
from fmlm.training.bulk import Bulk
from fmlm.training.observations import Neighbours, Observations, observe, radius, wholeness
from fmlm.training.planning import suits_float32
from fmlm.training.sample import Sample, Size, draw
from fmlm.training.sites import LocalRequest, LocalSteps
from fmlm.training.summary import Inquiry, Summary
from fmlm.training.task import Task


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

    @property
    def total_weight(self) -> float:
        return len(self) if (weights := self._weights) is None else float(weights.sum(dtype=float))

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

    @cached_property
    def sample(self) -> Sample:
        return self.sample_within((0, 0), (len(self), self.total_weight))

    def sample_within(self, before: Size, whole: Size) -> Sample:
        """Its rows of the sample of a larger dataset."""
        drawn, weights = draw(len(self), self._weights, before, whole)
        rows = drawn if self.index is None else self.index[drawn]
        return Sample(self.X[rows].astype(float), self.y[rows].astype(float), weights)

    def summarize(self, inquiry: Inquiry) -> Summary:
        dataset = self.for_loss(inquiry.loss)
        summary = dataset._describe(inquiry.classes)
        if not inquiry.observations:
            return summary
        return surveyed(
            summary, dataset.sample, partial(dataset.neighbours, threads=inquiry.threads)
        )

    def tamed(self) -> "Dataset":
        """With less weight on the few rows that have a wild input."""
        if not len(self) or (factors := self._extent[1].weight_factors(self.X, self.index)) is None:
            return self
        return replace(self, weight=factors if self.weight is None else self.weight * factors)

    def for_loss(self, loss: Loss) -> "Dataset":
        """A robust loss has the targets cut off at 100 median deviations, unless that is zero."""
        if not loss.robust:
            return self
        y = self.y if self.index is None else self.y[self.index]
        median = partial(np.quantile, q=0.5, axis=0, weights=self._weights, method="inverted_cdf")
        center = median(y)
        reach = 100 * median(np.abs(y - center))
        reach[reach == 0] = np.inf
        return replace(self, y=np.clip(self.y, center - reach, center + reach))

    def neighbours(
        self,
        points: Array,
        within: float,
        inputs: Scaling,
        targets: Scaling,
        classes: int,
        threads: int,
    ) -> Neighbours:
        """Of points that are scaled inputs followed by scaled targets."""
        rows = self.rows(inputs, targets)
        return Neighbours.of(rows.find_neighbours(points, within, classes, threads))

    @property
    def _weights(self) -> Array | None:
        if self.weight is None:
            return None
        return self.weight[slice(None) if self.index is None else self.index, 0]

    @cached_property
    def _extent(self) -> tuple[Moments, Bulk]:
        """The moments of the inputs and then the targets."""
        columns = self.X.shape[1]
        found = self.rows(Scaling.identity(columns), Scaling.identity(self.y.shape[1])).moments()
        if not np.isfinite(found.squares).all():
            column = int(np.argmin(np.isfinite(found.squares)))
            name, column = ("X", column) if column < columns else ("y", column - columns)
            raise ValueError(f"{name}'s column {column} is too large to square; rescale it")
        bulk = Bulk.of(self.sample, found.least[:columns], found.greatest[:columns])
        return Moments(found.weight, found.mean, found.squares), bulk

    def _describe(self, classes: int) -> Summary:
        (found, bulk), split, weights = self._extent, self.X.shape[1], self._weights
        inputs = Moments(found.weight, found.mean[:split], found.squares[:split])
        targets = Moments(found.weight, found.mean[split:], found.squares[split:])
        shares = None
        if classes:
            numbers = self.y[slice(None) if self.index is None else self.index, 0].astype(int)
            shares = np.bincount(numbers, weights, classes) / found.weight
        return Summary(
            len(self),
            1.0 if weights is None else wholeness(weights),
            inputs,
            bulk.moments(inputs, partial(self.rows, targets=Scaling.identity(self.y.shape[1]))),
            bulk.reach,
            targets,
            Observations.independent(len(self), found.weight, len(targets.mean)),
            shares,
        )


def surveyed(summary: Summary, sample: Sample, search: Callable[..., Neighbours]) -> Summary:
    """A summary with its observations. ``search`` does what `Dataset.neighbours` does."""
    shares = summary.shares
    targets = Scaling.standard(summary.targets) if shares is None else Scaling.identity(1)
    inputs, classes = summary.input_scaling, 0 if shares is None else len(shares)
    points = (sample.X - inputs.center) * inputs.gain
    scaled = replace(sample, y=(sample.y - targets.center) * targets.gain)
    within = radius(points, sample.weight)
    found = search(np.hstack([points, scaled.y]), within, inputs, targets, classes)
    seen = observe(scaled, found, (summary.rows, summary.weight), summary.wholeness, shares)
    return replace(summary, observations=seen.rounded())


@dataclass(frozen=True)
class LocalSites:
    """The `Sites` of a fit in one process."""

    labels: Sequence[Hashable]
    datasets: Sequence[Dataset]
    inquiry: Inquiry

    def summarize(self) -> list[Summary]:
        return [dataset.summarize(self.inquiry) for dataset in self.datasets]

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
            dataset.rows(inputs, targets, task.weight_gain)
            for dataset, inputs, targets in zip(
                self.datasets, task.inputs, task.targets, strict=True
            )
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
