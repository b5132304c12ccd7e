"""The Numba kernels that draw random masks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from fmlm.network import Array


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return njit(cache=True)(function)
    except RuntimeError:  # Numba found no folder that it may write to
        return njit(function)


@_compiled
def _below(count: int, rng: np.random.Generator) -> int:
    return int(rng.random() * count)


@_compiled
def assign(
    masks: Array,
    start: int,
    size: int,
    private: int,
    fewest: int,
    most: int,
    rng: np.random.Generator,
) -> None:
    """Give ``private`` of a run of weights to one dataset each, and the others to several."""
    datasets = len(masks)
    order = np.arange(datasets)
    for weight in range(size):
        if size == 1:
            owners = datasets
        elif _below(size - weight, rng) < private:  # picks each subset as often as a shuffle would
            owners = 1
            private -= 1
        else:
            owners = fewest + _below(most - fewest + 1, rng)
        for k in range(owners):
            other = k + _below(datasets - k, rng)
            order[k], order[other] = order[other], order[k]
            masks[order[k], start + weight] = True


@_compiled
def connect(masks: Array, widths: Array, rng: np.random.Generator) -> None:
    """Turn on weights until, in every mask, each input reaches each output."""
    depth = len(widths) - 1
    starts = np.zeros(depth, np.int64)
    for layer in range(1, depth):
        starts[layer] = starts[layer - 1] + (widths[layer - 1] + 1) * widths[layer]
    reached = np.zeros((depth + 1, widths.max()), np.bool_)
    for mask in masks:
        for source in range(widths[0]):
            _reach(mask, widths, starts, source, reached)
            for output in range(widths[depth]):
                if not reached[depth, output]:
                    _add_path(mask, widths, starts, output, reached, rng)
                    _reach(mask, widths, starts, source, reached)


@_compiled
def _reach(mask: Array, widths: Array, starts: Array, source: int, reached: Array) -> None:
    """Mark the units of each layer that one input reaches."""
    reached.fill(False)
    reached[0, source] = True
    for layer in range(len(starts)):
        units = widths[layer + 1]
        for origin in range(widths[layer]):
            if reached[layer, origin]:
                for unit in range(units):
                    reached[layer + 1, unit] |= mask[starts[layer] + origin * units + unit]


@_compiled
def _add_path(
    mask: Array, widths: Array, starts: Array, unit: int, reached: Array, rng: np.random.Generator
) -> None:
    """Walk back from an output to a unit that is reached, reusing active weights on the way."""
    for layer in range(len(starts) - 1, -1, -1):
        best, chosen = -1.0, 0
        for origin in range(widths[layer]):
            active = mask[starts[layer] + origin * widths[layer + 1] + unit]
            merit = 2.0 * reached[layer, origin] + active + rng.random()
            if merit > best:
                best, chosen = merit, origin
        mask[starts[layer] + chosen * widths[layer + 1] + unit] = True
        if reached[layer, chosen]:
            return
        unit = chosen
