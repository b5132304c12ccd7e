"""What a fit is asked to do, and what it asks of the sites that hold the rows."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from fmlm import _core
from fmlm.federated.penalties import Groups
from fmlm.network import Architecture, Array, Moments, Scaling
from fmlm.sharing import Links


@dataclass(frozen=True)
class Summary:
    """What a site first says of its rows."""

    rows: int
    whole_weights: bool  # its sample weights are all integers
    observations: float  # how many of the rows are independent
    inputs: Moments
    targets: Moments


@dataclass(frozen=True)
class Options:
    """The estimators' settings that steer the steps."""

    alpha: float | None  # None has the evidence tune the penalties
    goal: float
    tol: float
    max_iter: int
    max_time: float
    exact: bool


@dataclass(frozen=True)
class Task:
    """Everything that stays fixed during a fit."""

    architecture: Architecture
    links: Links
    inputs: Scaling
    targets: Sequence[Scaling]  # of each dataset
    summaries: Sequence[Summary]
    options: Options

    @cached_property
    def rows(self) -> Array:
        return np.array([summary.rows for summary in self.summaries])

    @cached_property
    def weight_gain(self) -> float:
        """Rescales the sample weights, to total the observations that the evidence may count.

        Against a fixed penalty, whole weights are left as they are and others average one.
        """
        total = sum(summary.inputs.weight for summary in self.summaries)
        if self.options.alpha is None:
            return sum(summary.observations for summary in self.summaries) / total
        if all(summary.whole_weights for summary in self.summaries):
            return 1.0
        return float(self.rows.sum() / total)

    @cached_property
    def counts(self) -> Array:
        """How many observations each dataset stands for."""
        return self.weight_gain * np.array([summary.inputs.weight for summary in self.summaries])

    @property
    def spread(self) -> Array:
        """Each dataset's summed squares of scaled targets, by its summary."""
        mean_squares = [
            (summary.targets.rms_about(scaling.center) * scaling.gain) ** 2
            for summary, scaling in zip(self.summaries, self.targets, strict=True)
        ]
        return self.counts * np.sum(mean_squares, axis=1)

    @cached_property
    def groups(self) -> Groups:
        return Groups.of(self.architecture, self.links)

    @cached_property
    def sharing(self) -> _core.Sharing:
        return self.links.core

    @cached_property
    def units(self) -> Array:
        """Multiplies each dataset's scaled squares, output by output, into the reported loss."""
        if self.architecture.loss == "cross_entropy":
            return np.full((len(self.targets), self.architecture.outputs), 0.5)
        return (
            np.array([scaling.scale for scaling in self.targets]) ** 2 / self.architecture.outputs
        )

    @property
    def negligible(self) -> float:
        """Progress is judged against the objective plus this, so that a nearly exact fit ends."""
        if self.options.goal or not self.options.tol:
            return 0.0
        return 1e-4 * self.counts.sum() * self.architecture.outputs

    def objective(self, penalties: Array) -> _core.Objective:
        return _core.Objective(
            getattr(_core.Loss, self.architecture.loss),
            self.groups.members,
            penalties,
            self.groups.ratios,
            inputs=self.architecture.widths[0],
            offsets=2,
            counts=self.counts,
            tuned=self.options.alpha is None,
        )

    def squares(self, sums: Array) -> Array:
        """Each dataset's summed squares, output by output, from a site's loss sums."""
        return sums.reshape(len(sums), -1, self.architecture.outputs)[:, 1]

    def errors(self, sums: Array) -> Array:
        """Each dataset's reported loss, from the same."""
        return (self.squares(sums) * self.units).sum(axis=1) / self.counts


@dataclass(frozen=True)
class LocalRequest:
    """Asks one site for its own steps. The vectors run over the stored weights that it uses."""

    links: Links
    weights: Array
    penalties: Array
    thresholds: Array  # Huber's, for each output
    dampings: Array
    single: bool  # float32 tiles will do
    dual: bool
    wants_determined: bool


@dataclass(frozen=True)
class LocalSteps:
    steps: Array  # a row for each damping
    determined: Array  # how far the site's rows determine each weight, if that was wanted
    single: bool  # float32 tiles will still do


class Sites(Protocol):
    """The datasets of a fit, wherever their rows are, always in the order of the labels."""

    @property
    def labels(self) -> Sequence[Hashable]: ...

    def summarize(self) -> list[Summary]: ...

    def connect(self, task: Task, team: _core.Team) -> _core.Sites:
        """The source of losses, gradients and curvatures for a task."""

    def local_steps(
        self, task: Task, requests: Sequence[LocalRequest], team: _core.Team
    ) -> Iterable[LocalSteps]:
        """Answer one request for each dataset."""
