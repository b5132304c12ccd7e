"""What a fit is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmlm import _core
from fmlm.network import Architecture, Array, Loss, Scaling
from fmlm.sharing import Links
from fmlm.training.observations import stack
from fmlm.training.scalings import breadths
from fmlm.training.summary import Summary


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
    inputs: Sequence[Scaling]  # of each dataset
    targets: Sequence[Scaling]
    summaries: Sequence[Summary]
    options: Options

    @cached_property
    def rows(self) -> Array:
        return np.array([summary.rows for summary in self.summaries])

    @cached_property
    def weight_gain(self) -> float:
        """Rescales the sample weights, so that under the evidence a point weighs 1 on average.

        Against a fixed penalty, whole weights are left as they are and others average one.
        """
        total = sum(summary.weight for summary in self.summaries)
        if self.options.alpha is None:
            return sum(summary.observations.points for summary in self.summaries) / total
        if all(summary.wholeness == 1 for summary in self.summaries):
            return 1.0
        return float(self.rows.sum() / total)

    @cached_property
    def counts(self) -> Array:
        """Each dataset's sum of rescaled sample weights."""
        return self.weight_gain * np.array([summary.weight for summary in self.summaries])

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

    @cached_property
    def variation(self) -> Array:
        """Each dataset's summed loss about its own mean, for each column of its targets."""
        if self.loss.classifies:
            means = [[2 * summary.entropy] for summary in self.summaries]
        else:
            pairs = zip(self.summaries, self.targets, strict=True)
            means = [(summary.targets.deviation * scaling.gain) ** 2 for summary, scaling in pairs]
        return self.counts[:, None] * np.array(means)

    def penalties_at(self, level: float) -> _core.ByGroup:
        """As if the outputs all shared their noise."""
        ratios, overlap = self.groups.ratios, len(self.summaries[0].targets.mean)
        return ratios.with_values(level * ratios.all * self.groups.in_output_layer(1, overlap).all)

    def evidence(self, penalties: _core.ByGroup, ceiling: float) -> _core.Evidence:
        seen = [summary.observations for summary in self.summaries]
        observations = _core.Observations(
            self.weight_gain * stack([each.point_weights for each in seen]),
            stack([each.point_counts for each in seen]),
            rows=np.array([each.repeats for each in seen]),
            breadths=breadths(self.summaries),
            scatter=self.variation * [each.scatter for each in seen],
            information=seen[0].information,
            imbalance=seen[0].imbalance,
        )
        ceiling = ceiling if self.options.alpha is None else 0
        return _core.Evidence(self.loss.core, self.groups, observations, penalties, ceiling)

    @property
    def errors_of_a_constant(self) -> Array:
        """Each dataset's reported loss about its own mean."""
        return (self.variation * self.units[:, : self.variation.shape[1]]).sum(axis=1) / self.counts

    def squares(self, sums: Array) -> Array:
        """Each dataset's summed squares, output by output, from a site's loss sums."""
        return sums.reshape(len(sums), -1, self.architecture.outputs)[:, 1]

    def errors(self, sums: Array) -> Array:
        """Each dataset's reported loss, from the same."""
        return (self.squares(sums) * self.units).sum(axis=1) / self.counts
