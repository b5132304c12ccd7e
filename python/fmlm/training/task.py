"""What a fit is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmlm import _core
from fmlm.network import Architecture, Array, Loss, Moments, Scaling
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
    loss: Loss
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
    def groups(self) -> _core.Groups:
        return _core.Groups(self.architecture.core, self.sharing)

    @cached_property
    def sharing(self) -> _core.Sharing:
        return self.links.core

    @cached_property
    def units(self) -> Array:
        """Multiplies each dataset's scaled squares, output by output, into the reported loss."""
        scales = np.array([scaling.scale for scaling in self.targets])
        return scales**2 / self.loss.core.divisor(self.architecture.outputs)

    @property
    def negligible(self) -> float:
        """Progress is judged against the objective plus this, so that a nearly exact fit ends."""
        if self.options.goal or not self.options.tol:
            return 0.0
        return 1e-4 * self.counts.sum() * self.architecture.outputs

    def evidence(self, penalties: _core.ByGroup) -> _core.Evidence:
        tuned = self.options.alpha is None
        return _core.Evidence(self.loss.core, self.groups, penalties, self.counts, tuned)

    def squares(self, sums: Array) -> Array:
        """Each dataset's summed squares, output by output, from a site's loss sums."""
        return sums.reshape(len(sums), -1, self.architecture.outputs)[:, 1]

    def errors(self, sums: Array) -> Array:
        """Each dataset's reported loss, from the same."""
        return (self.squares(sums) * self.units).sum(axis=1) / self.counts
