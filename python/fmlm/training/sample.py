"""A few hundred rows that stand for all of a dataset's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fmlm.network import Array

SIZE = 512
Size = tuple[int, float]  # a number of rows, and their weight


@dataclass(frozen=True)
class Sample:
    X: Array
    y: Array
    weight: Array  # of the rows that each stands for

    @staticmethod
    def join(parts: Sequence["Sample"]) -> "Sample":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Sample(*map(np.concatenate, columns))


def draw(rows: int, weights: Array | None, before: Size, whole: Size) -> tuple[Array, Array]:
    """Which of a stretch of rows to take, always the same, and the weight that each stands for.

    Half of a row's chance follows its weight, so that a few heavy rows are not missed.
    """
    if whole[0] <= SIZE:
        return np.arange(rows), np.ones(rows) if weights is None else weights.astype(float)
    by_row, by_weight = SIZE / 2 / np.array(whole, float)
    # One random place in each unit of chance.
    places = np.arange(SIZE) + np.random.default_rng(0).random(SIZE)
    places -= by_row * before[0] + by_weight * before[1]
    places = places[places >= 0]
    if weights is None:
        found = (places / (by_row + by_weight)).astype(int)
    else:
        found = np.searchsorted((by_row + by_weight * weights).cumsum(dtype=float), places)
    drawn, times = np.unique(found[found < rows], return_counts=True)
    own = np.ones(len(drawn)) if weights is None else weights[drawn].astype(float)
    return drawn, times * own / (by_row + by_weight * own)


def quantiles(values: Array, weights: Array, share: float) -> Array:
    """Each column's weighted quantile. ``weights`` broadcasts to the shape of ``values``."""
    order, columns = values.argsort(axis=0), np.arange(values.shape[1])
    totals = np.broadcast_to(weights, values.shape)[order, columns].cumsum(axis=0)
    return values[order[(totals < share * totals[-1]).sum(axis=0), columns], columns]
