"""The shape of a network, and its initial weights."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from fmlm import _core
from fmlm._tables import Array

ACTIVATIONS = tuple(_core.Activation.__members__)


@dataclass(frozen=True)
class Architecture:
    """A fully connected network with linear outputs.

    Its weights are one vector. Each layer's part is a row-major matrix with a row for each input,
    a last row of biases, and a column for each unit.
    """

    widths: tuple[int, ...]  # from the inputs to the outputs
    activations: tuple[str, ...]  # of each hidden layer

    def __str__(self) -> str:
        return "-".join(map(str, self.widths))

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(inputs + 1, units) for inputs, units in pairwise(self.widths)]

    @property
    def size(self) -> int:
        return sum(rows * units for rows, units in self.shapes)

    @property
    def outputs(self) -> int:
        return self.widths[-1]

    @property
    def core(self) -> _core.Architecture:
        return _compile(self)

    def split(self, weights: Array) -> list[Array]:
        """View the last axis of ``weights`` as one matrix for each layer."""
        layers, start = [], 0
        for rows, units in self.shapes:
            part = weights[..., start : start + rows * units]
            layers.append(part.reshape(*weights.shape[:-1], rows, units))
            start += rows * units
        return layers

    def initial_weights(self, rng: np.random.Generator, for_sgd: bool = False) -> Array:
        """Draw weights for standardised inputs, after Nguyen and Widrow.

        Each hidden unit gets a random direction and a bias that puts its bend among the data. The
        more units there are for each dimension, the sharper they are made. On a single input they
        are evenly spaced, and sharp enough to follow a quick wave before the evidence takes it for
        noise; SGD would diverge on those. The outputs start near zero, so that the first step is
        close to a linear fit on random features.
        """
        weights = np.empty(self.size)
        *hidden, output = self.split(weights)
        for depth, (layer, activation) in enumerate(zip(hidden, self.activations, strict=True)):
            inputs, units = layer.shape[0] - 1, layer.shape[1]
            on_a_line = depth == 0 and inputs == 1 and not for_sgd
            sharpest = 7 if on_a_line else 1.5
            length = min(0.45 * units ** (1 / inputs), sharpest) if depth == 0 else 1.2
            if activation == "logistic":
                length *= 2
            directions = rng.standard_normal((inputs, units))
            layer[:-1] = length * directions / np.linalg.norm(directions, axis=0)
            layer[-1] = length * rng.uniform(-1, 1, units) * (1.6 if depth == 0 else 0.5)
            if on_a_line:
                layer[-1] = layer[0] * 1.8 * (2 * (np.arange(units) + 0.5) / units - 1)
        output[:] = rng.uniform(-1, 1, output.shape) * 0.1 / np.sqrt(len(output))
        return weights


@lru_cache(maxsize=64)
def _compile(architecture: Architecture) -> _core.Architecture:
    activations = [getattr(_core.Activation, name) for name in architecture.activations]
    return _core.Architecture(architecture.widths, [*activations, _core.Activation.identity])
