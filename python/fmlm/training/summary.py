"""What a site first says of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fmlm.network import Array, Loss, Moments, Scaling
from fmlm.training.observations import Observations, entropy

# No input's reach is more than this many of its scales, which keeps a rare flag small.
_FARTHEST_REACH = 2


@dataclass(frozen=True)
class Inquiry:
    """What a fit needs to be told."""

    loss: Loss
    observations: bool  # they take a pass over the rows, and only the evidence uses them
    tames: bool  # rows with a wild input get less weight
    classes: int = 0
    threads: int = 1


@dataclass(frozen=True)
class Summary:
    rows: int
    wholeness: float  # 1 if its sample weights are all integers, and 0 unless they nearly are
    inputs: Moments
    bulk: Moments  # of the inputs, with wild values cut off
    reach: Array  # how far each input is from its median, in nine of ten rows where it differs
    targets: Moments
    observations: Observations
    shares: Array | None = None  # of each class

    @staticmethod
    def merge(parts: Sequence["Summary"]) -> "Summary":
        """Of all the parts' rows, if no two parts have a point in common."""
        if len(parts) == 1:
            return parts[0]
        rows, targets = sum(part.rows for part in parts), Moments.merge([p.targets for p in parts])
        return Summary(
            rows,
            min(part.wholeness for part in parts),
            Moments.merge([part.inputs for part in parts]),
            Moments.merge([part.bulk for part in parts]),
            np.max([part.reach for part in parts], axis=0),
            targets,
            Observations.independent(rows, targets.weight, len(targets.mean)),
        )

    @property
    def weight(self) -> float:
        return self.inputs.weight

    @property
    def input_scaling(self) -> Scaling:
        deviation = self.bulk.deviation
        return Scaling(
            self.bulk.mean, np.maximum(deviation, (deviation > 0) * self.reach / _FARTHEST_REACH)
        )

    @property
    def entropy(self) -> float:
        """Of the classes, in nats."""
        assert self.shares is not None
        return float(entropy(self.shares))
