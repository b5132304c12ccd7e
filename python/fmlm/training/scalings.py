"""How each of several datasets is scaled.

Datasets are scaled alike, since standardising each by its own rows would hide how alike they are.
But one scaling would drown a dataset that is far from the rest, or a thousand times smaller. So a
difference is kept while it is of ordinary size, and taken out as it grows beyond that.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fmlm.network import Array, Moments, Scaling
from fmlm.training.summary import Summary

# The ordinary differences: between centres, in spreads, and between the targets' spreads.
_DISTANCE, _RATIO = 6, 2
# A dataset's breadth is a volume in this many directions. A small random sample may have no more
# than this share of the typical spread, which therefore counts as the whole.
_DIRECTIONS, _WHOLE_WIDTH = 8, 0.8


def input_scalings(summaries: Sequence[Summary]) -> list[Scaling]:
    if len(summaries) == 1:
        return [summaries[0].input_scaling]
    centers = np.array([summary.bulk.mean for summary in summaries])
    spreads = np.array([summary.input_scaling.scale for summary in summaries])
    shifts = _excess(centers - np.median(centers, axis=0), np.median(spreads, axis=0), spreads)
    moved = [
        replace(summary, bulk=replace(summary.bulk, mean=center))
        for summary, center in zip(summaries, centers - shifts, strict=True)
    ]
    common = Summary.merge(moved).input_scaling
    return [Scaling(common.center + shift, common.scale) for shift in shifts]


def inputs_near(typical: Scaling, summary: Summary) -> Scaling:
    """For a dataset that joins earlier ones."""
    shift = _excess(summary.bulk.mean - typical.center, typical.scale, summary.input_scaling.scale)
    return Scaling(typical.center + shift, typical.scale).extended(summary.bulk)


def pooled_target_scalings(summaries: Sequence[Summary]) -> list[Scaling]:
    spreads = np.median([summary.input_scaling.scale for summary in summaries], axis=0)
    typical = typical_scaling([Scaling.standard(summary.targets) for summary in summaries])
    typical = typical.extended(Moments.merge([summary.targets for summary in summaries]))
    return [targets_near(typical, summary, spreads) for summary in summaries]


def targets_near(typical: Scaling, summary: Summary, spreads: Array) -> Scaling:
    """A small spread may be that of narrow inputs, and a large one may be noise.

    Only what those cannot explain counts as a difference.
    """
    own, seen = summary.targets.deviation, summary.observations
    both = (own > 0) & (typical.scale > 0)
    ratio = np.log(np.where(both, own, 1) / np.where(both, typical.scale, 1))
    widths = summary.input_scaling.scale[spreads > 0] / spreads[spreads > 0]
    least = widths[widths > 0].min(initial=1)
    most = widths.max(initial=1) / np.sqrt(max(seen.signal, 0.01))
    unexplained = ratio - np.clip(ratio, np.log(least), np.log(most))
    # The fewer the points, the less their spread says.
    kept = _kept(unexplained, np.log(_RATIO) + 8 / max(seen.points - 1, 0.5))
    scale = np.where(typical.scale > 0, typical.scale * np.exp((1 - kept) * ratio), own)
    distance = summary.targets.mean - typical.center
    kept = kept * _kept(distance, _DISTANCE * scale) * (typical.scale > 0)
    return Scaling(
        np.where(kept == 1, typical.center, summary.targets.mean - kept * distance), scale
    )


def breadths(summaries: Sequence[Summary], typical: Array | None = None) -> Array:
    """The share of the inputs' volume that each dataset has seen, against ``typical`` spreads."""
    spreads = np.array([summary.input_scaling.scale for summary in summaries])
    typical = np.median(spreads, axis=0) if typical is None else typical
    if not typical.any():
        return np.ones(len(spreads))
    widths = np.minimum(spreads[:, typical > 0] / typical[typical > 0] / _WHOLE_WIDTH, 1)
    return widths.mean(axis=1) ** _DIRECTIONS


def typical_scaling(scalings: Sequence[Scaling]) -> Scaling:
    """The median level and spread; a constant dataset has no say in the spread."""
    spreads = np.array([scaling.scale for scaling in scalings]).T
    return Scaling(
        np.median([scaling.center for scaling in scalings], axis=0),
        np.array([np.median(column[column > 0]) if column.any() else 0.0 for column in spreads]),
    )


def _kept(difference: Array, ordinary: Array | float) -> Array:
    """The share of a difference that stays: all, up to the ordinary, and then ever less."""
    return (
        np.minimum(ordinary / np.maximum(np.abs(difference), np.maximum(ordinary, 1e-300)), 1) ** 4
    )


def _excess(difference: Array, typical: Array, own: Array) -> Array:
    """What is taken out of it. An input that is constant within each dataset stays."""
    ordinary = _DISTANCE * np.maximum(typical, own)
    return np.where(typical > 0, (1 - _kept(difference, ordinary)) * difference, 0)
