"""A network from the layers that a user gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fmlm import _checks
from fmlm._tables import read_numbers
from fmlm.network import ACTIVATIONS, Architecture, Array, Network, Scaling


def read_network(coefs: Sequence[Any], intercepts: Sequence[Any], activation: Any) -> Network:
    listed = _checks.instance(list | tuple, "a list with an array for each layer")
    if not len(listed("coefs", coefs)) == len(listed("intercepts", intercepts)) > 0:
        raise ValueError(
            f"coefs and intercepts need an array for each layer, got {len(coefs)} and "
            f"{len(intercepts)}"
        )
    layers = [
        _layer(depth, *pair) for depth, pair in enumerate(zip(coefs, intercepts, strict=True))
    ]
    widths = (len(layers[0]) - 1, *(layer.shape[1] for layer in layers))
    for depth, layer in enumerate(layers):
        if len(layer) - 1 != widths[depth]:
            raise ValueError(
                f"coefs[{depth}] has {len(layer) - 1} rows, but the layer before it has "
                f"{widths[depth]} units. Each must be shaped (inputs, units)."
            )
    architecture = Architecture(widths, _activations(activation, len(layers) - 1))
    weights = np.concatenate([layer.ravel() for layer in layers], dtype=float)
    return Network(architecture, weights, Scaling.identity(widths[0]), Scaling.identity(widths[-1]))


def _layer(depth: int, weights: Any, biases: Any) -> Array:
    weights = read_numbers(weights, f"coefs[{depth}]")
    biases = read_numbers(biases, f"intercepts[{depth}]")
    if weights.ndim != 2 or not weights.size or biases.shape != weights.shape[1:]:
        raise ValueError(
            f"coefs[{depth}] and intercepts[{depth}] must be shaped (inputs, units) and (units,), "
            f"got {weights.shape} and {biases.shape}"
        )
    return np.vstack([weights, biases])


def _activations(activation: Any, hidden_layers: int) -> tuple[str, ...]:
    known = _checks.one_of(*ACTIVATIONS)
    if not isinstance(activation, list | tuple):
        return (known("activation", activation),) * hidden_layers
    if len(activation) != hidden_layers:
        raise ValueError(
            f"activation must be one name, or one for each of the {hidden_layers} hidden layers, "
            f"got {activation!r}"
        )
    return tuple(known("activation", name) for name in activation)
