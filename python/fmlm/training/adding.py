"""Where the fit of an added dataset starts: beside an earlier fit, whose weights are frozen."""

from dataclasses import replace

import numpy as np

from fmlm.network import Architecture, Array, Moments, Network, Scaling
from fmlm.sharing import Links
from fmlm.sharing.pooling import scaling_near, typical_scaling
from fmlm.training.datasets import Dataset
from fmlm.training.fit import Fit
from fmlm.training.planning import check_size
from fmlm.training.progress import Snapshot
from fmlm.training.task import Options, Summary, Task


def added(
    first: Fit,
    dataset: Dataset,
    summary: Summary,
    new_units: int,
    options: Options,
    rng: np.random.Generator,
) -> tuple[Task, Snapshot]:
    """A new dataset's own output offsets and hidden units, on top of a frozen network."""
    *before, last_hidden, outputs = first.architecture.widths
    if new_units and not before:
        raise ValueError("new_units needs a network with a hidden layer")
    architecture = replace(first.architecture, widths=(*before, last_hidden + new_units, outputs))
    check_size(architecture, summary.rows, 1, None)

    X, y = dataset.sample()
    frozen = _frozen_network(first, X, y)
    links = _links(frozen, architecture)
    weights = architecture.initial_weights(rng)
    architecture.split(weights)[-1][:] = 0
    inputs = frozen.inputs.extended(summary.inputs)
    # New units in the first layer bend among the new rows, wherever those lie.
    layer = architecture.split(weights)[0]
    layer[-1] -= (summary.inputs.mean - inputs.center) * inputs.gain @ layer[:-1]
    task = Task(
        architecture,
        first.loss,
        links,
        inputs,
        [_target_scaling(frozen, X, y, summary.targets)],
        [replace(summary, observations=_observations(summary, frozen.inputs))],
        options,
    )
    start = Snapshot.initial(task, weights[links.places])
    if options.alpha is None and first.snapshot.tuned:
        # Where the earlier datasets were all alike, their offsets' penalty would pin the new one's.
        penalties = np.minimum(first.snapshot.penalties.all, 0.03 * task.groups.ratios.all)
        start = replace(start, penalties=start.penalties.with_values(penalties))
    return task, start


def _links(frozen: Network, wider: Architecture) -> Links:
    base, own = np.zeros(wider.size), np.zeros(wider.size, bool)
    layers = frozen.architecture.split(frozen.weights)
    for wide, layer in zip(wider.split(base), layers, strict=True):
        wide[: len(layer) - 1, : layer.shape[1]] = layer[:-1]
        wide[-1, : layer.shape[1]] = layer[-1]
    *hidden, output = wider.split(own)
    output[:] = True
    if hidden:
        hidden[-1][:, frozen.architecture.widths[-2] :] = True
    return Links(np.zeros_like(own)[None], own[None], base)


def _target_scaling(frozen: Network, X: Array, y: Array, targets: Moments) -> Scaling:
    """The earlier datasets' scaling, unless the new one is at another level or scale.

    A station's first days have a level of their own and little spread, but so do the network's
    predictions for them. Only what those do not explain counts as a difference.
    """
    typical = frozen.outputs
    predicted = (frozen.predict(X, 1) - typical.center) * typical.gain
    mean, variance, own = predicted.mean(axis=0), predicted.var(axis=0), targets.deviation
    narrow = (typical.scale * variance / 2 < own) & (own < typical.scale)
    # What a dataset's spread does not owe to a steeper response, it owes to noise.
    response = np.mean((predicted - mean) * y, axis=0) * typical.gain
    noisy = (own > typical.scale) & (np.abs(response - variance) < 0.8 * variance)
    squares = targets.weight * np.where(narrow | noisy, typical.scale, own) ** 2
    scale = scaling_near(typical, replace(targets, squares=squares)).scale
    level = targets.mean - scale * mean
    return scaling_near(typical, Moments(targets.weight, level, squares))


def _observations(summary: Summary, earlier: Scaling) -> float:
    """What the rows count for. Those from a corner of the inputs say little about the rest of it.

    Their share of its volume is estimated as if the inputs varied in eight directions. A spread of
    0.8 of the earlier one counts as the whole, since a small random sample may have no more.
    """
    widths = np.minimum(1.25 * summary.inputs.deviation * earlier.gain, 1)[earlier.scale > 0]
    share = widths.mean() ** 8 if len(widths) else 1.0
    return max(share * summary.observations, min(summary.observations, 10.0))


def _frozen_network(first: Fit, X: Array, y: Array) -> Network:
    """The shared network or, under masks, the subnetwork that already fits the new rows best."""
    offsets = first.links.is_offset
    if offsets.any():
        shared = first.links.core.networks(first.snapshot.weights * ~offsets)[0]
        return Network(first.architecture, shared, first.inputs, typical_scaling(first.targets))
    best = min(first.networks, key=lambda network: np.square(network.predict(X, 1) - y).sum())
    # The hidden units that it lacks are lent by the other datasets, with no weight on them yet.
    weights = best.weights.copy()
    for other in first.networks:
        layers = zip(*map(first.architecture.split, (weights, other.weights)), strict=True)
        for own, lent in list(layers)[:-1]:
            unused = ~own.any(axis=0)
            own[:, unused] = lent[:, unused]
    return replace(best, weights=weights)
