"""Where most of each input's values lie, and what is done about the others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fmlm import _core
from fmlm.network import Array, Moments, Scaling
from fmlm.training.sample import Sample, quantiles

# An input's reach holds this share of the values that differ from its median.
_SHARE = 0.9
# In reaches from the median: values are cut off here for the scaling, and are wild beyond here.
_CUT, _WILD = 4, 30
# Wild rows keep their whole weight once they are this many, plus this share of all.
_GROUP_ROWS, _GROUP_SHARE = 20, 0.02


@dataclass(frozen=True)
class Bulk:
    median: Array
    reach: Array
    farthest: Array  # the greatest distance of any row from the median

    @staticmethod
    def of(sample: Sample, least: Array, greatest: Array) -> "Bulk":
        weights = sample.weight[:, None]
        median = quantiles(sample.X, weights, 0.5)
        distances, farthest = (
            np.abs(sample.X - median),
            np.maximum(greatest - median, median - least),
        )
        reach = quantiles(distances, weights * (distances > 0), _SHARE)
        # A flag may be too rare for the sample.
        return Bulk(median, np.where(distances.any(axis=0), reach, farthest), farthest)

    def moments(self, plain: Moments, rows: Callable[[Scaling], _core.Rows]) -> Moments:
        """The inputs' moments with far values cut off, given the ``plain`` ones."""
        if not (is_cut := self.farthest > _CUT * self.reach).any():
            return plain
        found, columns = rows(Scaling(self.median, self.reach)).moments(_CUT), len(self.reach)
        return Moments(
            plain.weight,
            np.where(is_cut, self.median + self.reach * found.mean[:columns], plain.mean),
            np.where(is_cut, self.reach**2 * found.squares[:columns], plain.squares),
        )

    def weight_factors(self, X: Array, index: Array | None) -> Array | None:
        """For each row of ``X``, as one column; or None if no row is wild.

        A wild row saturates every unit, so its error jumps whenever a weight changes sign, and
        steps are rejected. Its share of the curvature is therefore bounded. Many wild rows are a
        group of their own, as under a code for "missing", and must be learned.
        """
        if not len(columns := np.flatnonzero(self.farthest > _WILD * self.reach)):
            return None
        rows = slice(None) if index is None else index
        excess = np.ones(len(X) if index is None else len(index))
        for c in columns:
            np.maximum(
                excess, np.abs(X[rows, c] - self.median[c]) / (_WILD * self.reach[c]), out=excess
            )
        group = np.count_nonzero(excess > 1) / (_GROUP_ROWS + _GROUP_SHARE * len(excess))
        factors = np.ones((len(X), 1))
        factors[rows, 0] = np.maximum(excess**-2, min(group, 1) ** 4)
        return factors
