"""Finds where each column lies, from noisy histograms that close in on it."""

from dataclasses import dataclass

import numpy as np

from fmlm.federated.private_fit.channel import Channel
from fmlm.network import Array, Scaling

# The first histogram is of magnitudes. Each bin spans a factor of eight.
_MAGNITUDES = 1.5 * 8.0 ** np.arange(-40, 41)
_MOST_ZOOMS = 8
# A histogram's noise should be this share of the rows, but it may take only so much of the budget.
_WANTED_NOISE, _FIRST_SHARE, _ZOOM_SHARE = 3e-4, 0.04, 0.03
_SIGNIFICANT = 4.5  # deviations of the noise
_TAIL = 0.01  # the share of a column that is cut off at either end, at the least
_CUT_SPREAD = 1.8  # cutting off a share t at either end takes about 1.8·t off a normal deviation
_WILD = 0.15  # rows far from the rest are left out of the scale, up to this share


@dataclass
class _Column:
    low: float
    high: float
    center: float = 0.0
    scale: float = 0.0


def find_ranges(channel: Channel, numbers: Array) -> Scaling:
    """Of some columns of [X, y, weight]. One that the noise hides gets a scale of zero."""
    count = len(numbers)
    edges = np.tile(np.concatenate([-_MAGNITUDES[::-1], _MAGNITUDES]), (count, 1))
    share = _share(channel, count, _FIRST_SHARE)
    histograms, noise = _count(channel, numbers, edges, share)
    columns = [_window(histogram, noise) for histogram in histograms]
    unsettled = [k for k, column in enumerate(columns) if column.low < column.high]
    for _ in range(_MOST_ZOOMS):
        if not unsettled:
            break
        share = _share(channel, len(unsettled), _ZOOM_SHARE * max(len(unsettled) / count, 0.3))
        noise = channel.noise(share) * np.sqrt(len(unsettled))
        bins = int(np.clip(0.3 / max(noise, 1e-9), 10, 64))
        edges = np.array(
            [np.linspace(columns[k].low, columns[k].high, bins + 1) for k in unsettled]
        )
        histograms, noise = _count(channel, numbers[unsettled], edges, share)
        unsettled = [
            k
            for k, histogram, bounds in zip(unsettled, histograms, edges, strict=True)
            if not _zoom(columns[k], histogram, bounds, noise)
        ]
    return Scaling(*np.array([(column.center, column.scale) for column in columns]).T.copy())


def _share(channel: Channel, columns: int, most: float) -> float:
    return float(np.clip(columns * (channel.noise(1) / _WANTED_NOISE) ** 2, 1e-4, most))


def _count(channel: Channel, columns: Array, edges: Array, share: float) -> tuple[Array, float]:
    """Each column's shares of the rows by bin, with the zeros last, and their noise."""
    query, gain = {"task": "counts", "columns": columns, "edges": edges}, np.sqrt(len(columns))
    mean = channel.mean(query, share, edges.size + 2 * len(edges))
    return gain * mean.reshape(len(edges), -1), max(gain * channel.noise(share), 1e-6)


def _window(histogram: Array, noise: float) -> _Column:
    """Out to the greatest magnitude that is common, or that joins up with a common one."""
    middle = len(_MAGNITUDES)
    # A row for either sign, and a column for each magnitude but the first.
    signed = np.array([histogram[1:middle][::-1], histogram[middle + 1 : -2]])
    shares, seen = signed.sum(axis=0), signed > _SIGNIFICANT * noise
    if not seen.any() and histogram[-1] > 0.5:
        return _Column(0, 0)
    common = np.flatnonzero(seen.any(axis=0) & (shares > _WILD * (1 - histogram[-1])))
    top = common[-1] if len(common) else np.convolve(shares, [1, 1], "same").argmax()
    least = _TAIL * (1 - histogram[-1])
    while top + 1 < len(shares) and shares[top + 1] > max(2 * noise, least):
        top += 1
    below, above = signed[:, max(top - 2, 0) : top + 1].sum(axis=1) > max(3 * noise, least / 2)
    reach = _MAGNITUDES[top + 1]
    # A side on which no rows were seen keeps a tenth.
    return _Column(-reach / (10 if above > below else 1), reach / (10 if below > above else 1))


def _zoom(column: _Column, histogram: Array, edges: Array, noise: float) -> bool:
    """Moves a column's window to its rows. Returns whether the bins were fine enough."""
    below, *_, above, zeros = histogram
    width, span = edges[1] - edges[0], edges[-1] - edges[0]
    held = _best_run(histogram[1:-2] - noise)
    shares, middles = np.maximum(histogram[1:-2][held], 1e-12), (edges[1:] - width / 2)[held]
    tail = min(max(_TAIL, 3.5 * noise / shares.sum()), 0.2)
    ends = np.searchsorted(np.cumsum(shares) / shares.sum(), [tail, 1 - tail])
    low, high = middles[ends]
    values = np.append(np.clip(middles, low, high), 0)
    # Zero may stand for a missing value, far from the others.
    is_near = low - 2 * (high - low) <= 0 <= high + 2 * (high - low)
    has_zeros = zeros > _SIGNIFICANT * noise and (is_near or zeros > _WILD or low == high)
    weights = np.append(shares, zeros * has_zeros)
    column.center = float(np.average(values, weights=weights))
    deviation = np.sqrt(np.average((values - column.center) ** 2, weights=weights))
    below, above = np.array([below, above]) > _WILD * shares.sum() + 3 * noise
    if width < 1e-12 * abs(column.center):  # a constant
        return True
    column.low = edges[0] - 3 * span if below else low - 1.5 * width
    column.high = edges[-1] + 3 * span if above else high + 1.5 * width
    if is_fine := deviation > 0.8 * width:
        column.scale = max(
            deviation / (1 - _CUT_SPREAD * tail),
            (high - column.center) / 5,
            (column.center - low) / 5,
        )
    return bool(is_fine and not below and not above)


def _best_run(values: Array) -> slice:
    """The consecutive values with the greatest sum."""
    totals = np.concatenate([[0], values.cumsum()])
    end = int((totals[1:] - np.minimum.accumulate(totals[:-1])).argmax()) + 1
    return slice(int(totals[:end].argmin()), end)
