"""Where a fit starts: from nothing, from given weights or from an earlier fit."""

import zlib
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fmlm.network import Architecture, Array, Loss, Moments, Network, Scaling
from fmlm.sharing import Links, PartialPooling, RandomMasks, read_masks
from fmlm.training.fit import Fit
from fmlm.training.progress import Snapshot
from fmlm.training.scalings import input_scalings, pooled_target_scalings
from fmlm.training.summary import Summary
from fmlm.training.task import Options, Task

# The penalties' level in a second descent, and its ceiling.
_LIGHT_LEVEL = 3e-5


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
    inputs = input_scalings(summaries)
    if loss.classifies:
        targets = [Scaling.identity(architecture.outputs)]
    elif isinstance(sharing, PartialPooling) and len(labels) > 1:
        targets = pooled_target_scalings(summaries)
    else:
        targets = [Scaling.standard(summary.targets) for summary in summaries]

    # Drawn before the masks, so that one seed gives every kind of sharing the same weights.
    weights = architecture.initial_weights(rng)
    links = links_for(architecture, sharing, labels, rng)
    if (shares := summaries[0].shares) is not None:
        # The output biases are penalised towards the classes' shares, not towards even odds.
        logits = np.log(np.maximum(shares, 1e-9))
        links.base[-architecture.outputs :] = (
            np.diff(logits) if len(shares) == 2 else logits - logits.mean()
        )
    task = Task(architecture, loss, links, inputs, targets, summaries, options)
    return task, Snapshot.initial(task, _stored(task, weights))


def second_start(task: Task, first: Snapshot) -> Snapshot:
    """New weights under light penalties, with the history of a fit that took structure for noise.

    They are drawn from that fit's, so that a fit which was resumed draws the same.
    """
    rng = np.random.default_rng(zlib.crc32(first.weights.tobytes()))
    start = Snapshot.initial(task, _stored(task, task.architecture.initial_weights(rng)))
    return replace(
        start,
        penalties=task.penalties_at(_LIGHT_LEVEL),
        ceiling=_LIGHT_LEVEL,
        rejected_steps=first.rejected_steps,
        losses=first.losses,
        dampings=first.dampings,
    )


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
    inputs, targets = summary.input_scaling, Scaling.standard(summary.targets)
    task = Task(
        architecture, loss, Links.whole(architecture), [inputs], [targets], [summary], options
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
    bulk = Moments.merge([summary.bulk for summary in summaries])
    inputs = [scaling.extended(bulk) for scaling in last.inputs]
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
        ceiling=tuned.ceiling,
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


def _stored(task: Task, weights: Array) -> Array:
    """The stored weights that start as a network's."""
    # Weights on a constant column get no gradient. At zero they stay harmless if it later varies.
    task.architecture.split(weights)[0][:-1][task.inputs[0].scale == 0] = 0
    return weights[task.links.places] * ~task.links.is_offset


def links_for(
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
