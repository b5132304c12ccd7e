"""Where the fit of an added dataset starts: beside an earlier fit, whose weights are frozen."""

from dataclasses import replace

import numpy as np

from fmlm import _core
from fmlm.network import Architecture, Array, Network, Scaling
from fmlm.sharing import Links
from fmlm.training.datasets import Dataset
from fmlm.training.fit import Fit
from fmlm.training.planning import check_size
from fmlm.training.progress import Snapshot
from fmlm.training.scalings import breadths, inputs_near, targets_near, typical_scaling
from fmlm.training.summary import Summary
from fmlm.training.task import Options, Task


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
    check_size(architecture, summary.rows, 1, None, options.exact)

    earlier = typical_scaling(first.inputs)
    inputs = inputs_near(earlier, summary)
    frozen = _frozen_network(first, inputs, dataset.sample.X, dataset.sample.y)
    links = _links(frozen, architecture)
    weights = architecture.initial_weights(rng)
    architecture.split(weights)[-1][:] = 0
    # New units in the first layer bend among the new rows, wherever those lie.
    layer = architecture.split(weights)[0]
    layer[-1] -= (summary.bulk.mean - inputs.center) * inputs.gain @ layer[:-1]
    task = Task(
        architecture,
        first.loss,
        links,
        [inputs],
        [targets_near(frozen.outputs, summary, earlier.scale)],
        [_discounted(summary, earlier)],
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


def _discounted(summary: Summary, earlier: Scaling) -> Summary:
    """Rows from a corner of the inputs say little about the rest, so they count as fewer points."""
    seen, (breadth,) = summary.observations, breadths([summary], earlier.scale)
    points = max(breadth * seen.points, min(seen.points, _core.FEW))
    return replace(summary, observations=seen.merged_to(points))


def _frozen_network(first: Fit, inputs: Scaling, X: Array, y: Array) -> Network:
    """The shared network or, under masks, the subnetwork that already fits the new rows best."""
    offsets = first.links.is_offset
    if offsets.any():
        shared = first.links.core.networks(first.snapshot.weights * ~offsets)[0]
        return Network(first.architecture, shared, inputs, typical_scaling(first.targets))
    networks = [replace(network, inputs=inputs) for network in first.networks]
    best = min(networks, key=lambda network: np.square(network.predict(X, 1) - y).sum())
    # The hidden units that it lacks are lent by the other datasets, with no weight on them yet.
    weights = best.weights.copy()
    for other in first.networks:
        layers = zip(*map(first.architecture.split, (weights, other.weights)), strict=True)
        for own, lent in list(layers)[:-1]:
            unused = ~own.any(axis=0)
            own[:, unused] = lent[:, unused]
    return replace(best, weights=weights)
