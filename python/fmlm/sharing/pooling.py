"""Partial pooling: one shared network, and an offset to its output layer for each dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fmlm._lazy import public
from fmlm.network import Architecture, Moments, Scaling
from fmlm.sharing.links import Links


@public
@dataclass(frozen=True)
class PartialPooling:
    """Share the whole network, and give each dataset a private offset to the output layer.

    With ``alpha="auto"`` the evidence sets the penalty on the offsets, so the data decide how alike
    the datasets are. The fitted model reports it as ``similarity_``.

    Examples
    --------
    >>> import fmlm
    >>> model = fmlm.MultiDatasetRegressor(sharing=fmlm.PartialPooling())
    """

    def links(self, architecture: Architecture, datasets: int) -> Links:
        links = Links.whole(architecture, datasets)
        architecture.split(links.own)[-1][:] = datasets > 1
        return links


def pooled_scalings(targets: Sequence[Moments]) -> list[Scaling]:
    """Scale all datasets' targets alike, but for those far from the rest in level or spread."""
    typical = typical_scaling([Scaling.standard(moments) for moments in targets])
    typical = typical.extended(Moments.merge(targets))
    return [scaling_near(typical, moments) for moments in targets]


def typical_scaling(scalings: Sequence[Scaling]) -> Scaling:
    """The median level and spread; a constant dataset has no say in the spread."""
    spreads = np.array([scaling.scale for scaling in scalings]).T
    return Scaling(
        np.median([scaling.center for scaling in scalings], axis=0),
        np.array([np.median(column[column > 0]) if column.any() else 0.0 for column in spreads]),
    )


def scaling_near(typical: Scaling, targets: Moments) -> Scaling:
    """The typical scaling where it leaves the targets of ordinary size, else their own.

    Standardising each dataset by its own few rows would add noise that hides how alike they are,
    while a common scaling would drown a dataset a thousand times smaller than the others.
    """
    own = targets.deviation
    slack = 2 * np.exp(8 / max(targets.weight - 1, 0.5))  # the fewer rows, the less they say
    alike = (own == 0) | ((own / slack < typical.scale) & (typical.scale < own * slack))
    scale = np.where(alike, typical.scale, own)
    near = alike & (np.abs(targets.mean - typical.center) < 2 * scale)
    return Scaling(np.where(near, typical.center, targets.mean), scale)
