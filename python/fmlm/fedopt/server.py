"""Server optimisers: how the clients' mean change moves the weights.

After Reddi et al., "Adaptive Federated Optimization". They are pure: an optimiser's memory goes in
and comes out as named arrays, so a failed round leaves nothing behind.
"""

import math
from dataclasses import dataclass

import numpy as np

from fmlm import _checks

Memory = dict[str, np.ndarray]


@dataclass
class FedAvg:
    """SGD at the server: ``w += rate · change``. A rate of 1 is plain federated averaging."""

    rate: float = 1.0

    def __post_init__(self) -> None:
        self.rate = _checks.positive("rate", self.rate)

    def step(self, change: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        """Return what to add to the weights, and the new memory."""
        return self.rate * change, memory


@dataclass
class FedAdam:
    """Adam at the server, with ``m = β₁m + (1−β₁)·change`` and ``v = β₂v + (1−β₂)·change²``.

    Parameters
    ----------
    rate, beta1, beta2, tau : float
        η, β₁, β₂ and τ. The defaults are those published for federated EMNIST.
    bias_correction : bool
        True is the form of Reddi et al.'s code, ``w += η·√(1−β₂ᵗ)/(1−β₁ᵗ) · m/(√v + τ)`` with v
        from 0. False is the form printed in their paper, ``w += η·m/(√v + τ)`` with v from τ².
    """

    rate: float = 0.003
    beta1: float = 0.9
    beta2: float = 0.999
    tau: float = 1e-4
    bias_correction: bool = True

    def __post_init__(self) -> None:
        self.rate = _checks.positive("rate", self.rate)
        self.beta1 = _checks.fraction("beta1", self.beta1)
        self.beta2 = _checks.fraction("beta2", self.beta2)
        self.tau = _checks.positive("tau", self.tau)
        self.bias_correction = bool(self.bias_correction)

    def step(self, change: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        """Return what to add to the weights, and the new memory."""
        steps = int(memory.get("steps", 0)) + 1
        first = (1 - self.beta1) * change
        first += self.beta1 * memory.get("first", 0.0)
        second = (1 - self.beta2) * np.square(change)
        second += self.beta2 * memory.get("second", 0.0 if self.bias_correction else self.tau**2)
        rate = self.rate
        if self.bias_correction:
            rate *= math.sqrt(1 - self.beta2**steps) / (1 - self.beta1**steps)
        step = rate * first / (np.sqrt(second) + self.tau)
        return step, {"steps": np.array(steps), "first": first, "second": second}
