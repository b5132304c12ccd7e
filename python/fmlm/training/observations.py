"""What a dataset's rows say of their own noise, before any network is fitted.

All of it comes from the neighbours of a sample's rows. ``docs/method.md`` has the equations.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from fmlm.network import Array
from fmlm.training.sample import Sample, Size

# Rows are one point if they are closer than this many points would be, spread over the inputs.
_RESOLUTION = 128
# The neighbours' error is raised by this many of its standard errors.
_CAUTION = 6
# Weights are no counts if they are one part in this from whole, or that share of the rows recurs.
_DOUBT = 8


@dataclass(frozen=True)
class Observations:
    """Rows with the same inputs, or nearly, are one point, whose weight is the sum of theirs."""

    point_weights: Array
    point_counts: Array  # how many points have about each of those weights
    scatter: Array  # within points, as a share of each output's loss about its mean
    repeats: float  # how many rows may be separate measurements
    neighbour_error: float = 1.0  # the same share, of the best that a nearest neighbour predicts
    signal: float = 1.0  # the share of the targets' variance that is surely not noise
    information: float = 1.0  # the weights that a point can determine: for a class, its bits
    imbalance: float = 1.0  # by how much the classes' unequal weights raise the noise

    @staticmethod
    def independent(rows: float, weight: float, outputs: int) -> "Observations":
        return Observations(
            np.array([weight / rows]), np.array([float(rows)]), np.zeros(outputs), rows
        )

    @property
    def points(self) -> float:
        return float(self.point_counts.sum())

    def rounded(self) -> "Observations":
        """To eight digits, so that the order of the columns leaves no trace."""
        parts = map(np.frexp, vars(self).values())
        return Observations(*(np.ldexp(digits.round(8), power) for digits, power in parts))

    def merged_to(self, points: float) -> "Observations":
        """The same weight in fewer points."""
        share = points / self.points
        return replace(
            self, point_weights=self.point_weights / share, point_counts=self.point_counts * share
        )


@dataclass(frozen=True)
class Neighbours:
    """The fields of ``_core.Neighbourhoods``, with scaled targets."""

    weight: Array
    copies: Array
    sums: Array
    squares: Array
    distance: Array
    nearest: Array

    @staticmethod
    def of(found: Any) -> "Neighbours":
        return Neighbours(*(getattr(found, field.name) for field in fields(Neighbours)))

    def __add__(self, other: "Neighbours") -> "Neighbours":
        """Among the rows of both."""
        closer = other.distance < self.distance
        return Neighbours(
            self.weight + other.weight,
            self.copies + other.copies,
            self.sums + other.sums,
            self.squares + other.squares,
            np.where(closer, other.distance, self.distance),
            np.where(closer[:, None], other.nearest, self.nearest),
        )


def entropy(shares: Array) -> Array:
    """In nats, over the last axis."""
    return -(shares * np.log(np.maximum(shares, 1e-300))).sum(axis=-1)


def wholeness(weights: Array) -> float:
    return max(1 - _DOUBT * float(np.abs(weights - weights.round()).mean(dtype=float)), 0.0)


def radius(points: Array, weights: Array) -> float:
    """Within which scaled rows are one point. Correlated inputs count as fewer dimensions."""
    points = points.clip(-3, 3) * np.sqrt(weights / weights.sum())[:, None]
    products = points.T @ points if len(points) > points.shape[1] else points @ points.T
    dimensions = products.trace() ** 2 / max(np.vdot(products, products), 1e-300)
    return float(_RESOLUTION ** (-1 / max(dimensions, 1)))


def observe(
    sample: Sample, found: Neighbours, size: Size, whole: float, shares: Array | None
) -> Observations:
    """``sample`` has scaled targets or, if there are ``shares`` of classes, class numbers."""
    rows, weight = size
    weights = sample.weight * (weight / sample.weight.sum())
    # A table of counts has whole weights and no row twice.
    different = min(weights @ (1 / found.copies), rows)
    counted = rows * max(weight / rows, 1) ** max(whole - _DOUBT * (1 - different / rows), 0)
    # Equal rows are copies, as far as the targets do not also recur by chance.
    repeats = different * (counted / different) ** _recurrence(sample)
    counts = weights / found.weight  # the points that each row of the sample stands for
    means = found.sums / found.weight[:, None]
    if shares is None:
        own = sample.y
        scatter = weights @ np.maximum(found.squares / found.weight[:, None] - means**2, 0) / weight
        seen = Observations(*_histogram(found.weight, counts), scatter, repeats)
    else:
        own = (sample.y == np.arange(len(shares))).astype(float)
        scatter = weights @ entropy(means)[:, None] / weight / (entropy(shares) or 1)
        seen = _of_classes(own, shares, found.weight, counts, scatter, repeats)
    if not np.isfinite(found.distance).all():
        return seen

    # A new row's nearest neighbour is another point or, on a grid, a row of its own point.
    repeated = 1 - seen.points / counted
    hit = repeated * _coverage(sample.X, seen.points) if repeated > 1e-9 else 0.0
    by_own_point = _with_margin(1 - hit * (1 - scatter.mean()), seen.points)
    center = counts @ own / seen.points
    own, nearest = own - center, found.nearest - center
    error = min(_neighbour_error(own, nearest, counts), by_own_point)
    signal = max(1 - error, _best_line(sample.X, own, counts))
    return replace(seen, neighbour_error=error, signal=signal)


def _recurrence(sample: Sample) -> float:
    """The share of the different rows whose targets are also another's."""
    targets = np.unique(np.hstack([sample.X, sample.y]), axis=0)[:, sample.X.shape[1] :]
    times = np.unique(targets, axis=0, return_counts=True)[1]
    return 1 - np.count_nonzero(times == 1) / len(targets)


def _histogram(point_weights: Array, counts: Array) -> tuple[Array, Array]:
    """The mean weight and the number of the points in each octave of weights."""
    octaves = np.rint(np.log2(point_weights * counts.sum() / (counts @ point_weights)))
    bins = np.unique(octaves, return_inverse=True)[1]
    totals = np.bincount(bins, counts)
    return np.bincount(bins, counts * point_weights) / totals, totals


def _of_classes(
    indicators: Array,
    shares: Array,
    point_weights: Array,
    counts: Array,
    scatter: Array,
    repeats: float,
) -> Observations:
    """A heavy row can be fitted exactly and do no harm, but a heavy class cannot."""
    points, weights = counts @ indicators, (counts * point_weights) @ indicators
    relative = np.divide(
        weights, points * weights.sum() / points.sum(), np.ones(len(shares)), where=points > 0
    )
    of_points = shares / relative / (shares / relative).sum()
    errors = shares * (1 - 2 * shares + shares @ shares)  # each class's part of the mean ‖y − p‖²
    return Observations(
        *_histogram(point_weights / (indicators @ relative), counts),
        scatter,
        repeats,
        information=float(entropy(of_points) / np.log(2)) or 1.0,
        imbalance=float(np.average(relative, weights=errors + 1e-300)),
    )


def _with_margin(error: float, pairs: float) -> float:
    return float(np.clip(error * np.exp(min(_CAUTION / np.sqrt(pairs), 50)), 0, 1))


def _neighbour_error(own: Array, nearest: Array, counts: Array) -> float:
    """1 − |r|, for the correlation r between neighbours' targets, and a margin for chance."""
    sizes = counts * (own**2 + nearest**2).sum(axis=1)
    if sizes.sum() < 1e-20 * counts.sum():
        return 1.0
    correlation = 2 * counts @ (own * nearest).sum(axis=1) / sizes.sum()
    pairs = sizes.sum() ** 2 / (sizes**2 / np.minimum(counts, 1)).sum()
    return _with_margin(1 - abs(correlation), pairs)


def _best_line(X: Array, targets: Array, counts: Array) -> float:
    """The largest share of a target's variance that one input explains, less what chance would."""
    X = (X - X[0]) / np.maximum(np.ptp(X, axis=0), 1e-300)
    X -= counts @ X / counts.sum()
    sizes = np.outer(counts @ X**2, counts @ targets**2)
    shares = (X.T @ (counts[:, None] * targets)) ** 2 / np.maximum(sizes, 1e-300)
    return float(shares.max() - _CAUTION / np.minimum(counts, 1).sum())


def _coverage(X: Array, points: float) -> float:
    """The chance that a new row has a point's inputs, if its columns vary independently."""
    distinct = np.unique(X, axis=0)
    times = (np.unique(column, return_counts=True)[1] for column in distinct.T)
    agreements = np.array([each @ each for each in times]) / len(distinct) ** 2
    # A column whose every value belongs to one point is a continuum, and no axis of a grid.
    is_grid = min(agreements.min() * len(distinct) - 1, 1)
    return min(points * agreements.prod(), 1) * is_grid


def stack(arrays: Sequence[Array]) -> Array:
    """Rows of different lengths, padded with zeros."""
    table = np.zeros((len(arrays), max(map(len, arrays))))
    for row, values in zip(table, arrays, strict=True):
        row[: len(values)] = values
    return table
