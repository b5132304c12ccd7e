"""What a fit leaves behind."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmlm import _core
from fmlm.network import Architecture, Array, Loss, Network, Scaling
from fmlm.sharing import Links
from fmlm.training.posterior import Posterior
from fmlm.training.progress import Result, Snapshot, Spending


@dataclass(frozen=True)
class Fit:
    """What a fit leaves behind. It holds no rows."""

    labels: list[Hashable]
    architecture: Architecture
    loss: Loss
    links: Links
    inputs: list[Scaling]  # of each dataset
    targets: list[Scaling]
    snapshot: Snapshot
    result: Result
    errors: Array  # each dataset's training loss
    effective_weights: float | None
    similarity: Array | None  # of each dataset, under partial pooling
    validation_losses: Array
    posterior: Posterior | None
    privacy: list[Spending] | None = None  # of each dataset, after the private step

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
            [network.inputs],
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
            Network(self.architecture, row, inputs, targets)
            for row, inputs, targets in zip(weights, self.inputs, self.targets, strict=True)
        ]

    def deviation(self, dataset: int, X: Array) -> Array:
        """The standard deviation of a new observation at each row, shaped (rows, outputs)."""
        if self.posterior is None:
            raise ValueError("return_std needs a model fitted with uncertainty=True, to the end")
        network = self.networks[dataset]
        variance = np.empty((len(X), self.architecture.outputs))
        step = max(2**19 // (self.architecture.size * self.architecture.outputs), 8)
        for first in range(0, len(X), step):
            jacobian = network.weight_jacobian(X[first : first + step], 1)
            variance[first : first + step] = self.posterior.variance(self.links, dataset, jacobian)
        return np.sqrt(variance, out=variance) * network.outputs.scale
