"""Where a fit starts: from nothing, from given weights or from an earlier fit."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fmlm.network import Architecture, Array, Loss, Moments, Network, Scaling
from fmlm.sharing import Links, PartialPooling, RandomMasks, read_masks
from fmlm.sharing.pooling import pooled_scalings
from fmlm.training.fit import Fit
from fmlm.training.progress import Snapshot
from fmlm.training.task import Options, Summary, Task


def fresh(
    architecture: Architecture,
    loss: Loss,
    sharing: Any,
    labels: list[Hashable],
    summaries: list[Summary],
    options: Options,
    rng: np.random.Generator,
) -> tuple[Task, Snapshot]:
    """``sharing`` is None for one dataset."""
    inputs = Scaling.standard(_merged_inputs(summaries))
    if loss.classifies:
        targets = [Scaling.identity(architecture.outputs)]
    elif isinstance(sharing, PartialPooling) and len(labels) > 1:
        targets = pooled_scalings([summary.targets for summary in summaries])
    else:
        targets = [Scaling.standard(summary.targets) for summary in summaries]

    # Drawn before the masks, so that one seed gives every kind of sharing the same weights.
    weights = architecture.initial_weights(rng)
    # Weights on a constant column get no gradient. At zero they stay harmless if it later varies.
    architecture.split(weights)[0][:-1][inputs.scale == 0] = 0
    links = _links(architecture, sharing, labels, rng)
    task = Task(architecture, loss, links, inputs, targets, summaries, options)
    return task, Snapshot.initial(task, weights[links.places] * ~links.is_offset)


def given(
    network: Network, architecture: Architecture, loss: Loss, summary: Summary, options: Options
) -> tuple[Task, Snapshot]:
    """Start one dataset's fit from a network that has seen no rows, in the scaling of these."""
    columns = architecture.widths[0], architecture.outputs
    if columns != (network.architecture.widths[0], network.architecture.outputs):
        raise ValueError(
            f"a {network.architecture} network does not fit X and y, which have {columns[0]} and "
            f"{columns[1]} columns"
        )
    architecture, layers = _fitted(network.architecture, architecture), network.layers()
    inputs, targets = Scaling.standard(summary.inputs), Scaling.standard(summary.targets)
    task = Task(
        architecture, loss, Links.whole(architecture), inputs, [targets], [summary], options
    )
    return task, Snapshot.initial(
        task, Network.from_layers(architecture, layers, inputs, targets).weights
    )


def continued(
    fits: list[Fit],
    architecture: Architecture,
    loss: Loss,
    labels: list[Hashable],
    summaries: list[Summary],
    options: Options,
) -> tuple[Task, Snapshot]:
    """Go on from a fit, in its scaling, on the same datasets or new rows of them."""
    last = fits[0]
    if len(fits) > 1:
        raise ValueError(
            "warm_start cannot go on after add_dataset, which froze the shared weights. Set "
            "warm_start=False to fit all datasets afresh."
        )
    architecture = _fitted(last.architecture, architecture)
    if labels != last.labels:
        raise ValueError(
            f"warm_start needs rows of exactly the fitted datasets, {last.labels}, got {labels}. "
            "Use add_dataset for a new one."
        )
    inputs = last.inputs.extended(_merged_inputs(summaries))
    targets = [
        scaling.extended(summary.targets)
        for scaling, summary in zip(last.targets, summaries, strict=True)
    ]
    task = Task(architecture, loss, last.links, inputs, targets, summaries, options)
    start = Snapshot.initial(task, last.snapshot.weights)
    # What the evidence learned carries over only while it is still in charge.
    tuned = last.snapshot if options.alpha is None and last.snapshot.tuned else start
    return task, replace(
        last.snapshot,
        penalties=tuned.penalties,
        output_weights=tuned.output_weights,
        thresholds=(last.snapshot if loss == last.loss else start).thresholds,
        float32=start.float32 and last.snapshot.float32,
        decreases=start.decreases,
    )


def _fitted(fitted: Architecture, asked: Architecture) -> Architecture:
    """The network to go on with. The settings can name only its first activation."""
    if (fitted.widths, fitted.activations[:1]) != (asked.widths, asked.activations[:1]):
        raise ValueError(
            f"warm_start needs the fitted {fitted} network and its activations, but the data and "
            f"settings now ask for {asked}. Set warm_start=False to start afresh."
        )
    return fitted


def _merged_inputs(summaries: list[Summary]) -> Moments:
    return Moments.merge([summary.inputs for summary in summaries])


def _links(
    architecture: Architecture, sharing: Any, labels: list[Hashable], rng: np.random.Generator
) -> Links:
    masks: Array
    if isinstance(sharing, RandomMasks):
        masks = sharing.draw(architecture, len(labels), rng)
    elif isinstance(sharing, Mapping):
        masks = read_masks(sharing, architecture, labels)
    else:
        return (sharing or PartialPooling()).links(architecture, len(labels))
    return Links.from_masks(architecture, masks)
