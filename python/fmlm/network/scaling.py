"""How inputs and targets are standardised, from sums that merge across datasets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fmlm.network.architecture import Array


@dataclass(frozen=True)
class Moments:
    """Weighted means and spreads of some columns."""

    weight: float  # the sum of the rows' weights
    mean: Array
    squares: Array  # sums of squares about the means

    @staticmethod
    def merge(parts: Sequence["Moments"]) -> "Moments":
        """The moments of all the parts' rows together."""
        if len(parts) == 1:
            return parts[0]
        weights = np.array([part.weight for part in parts])
        # Measured from one part's mean, so that a constant column stays exactly constant.
        shifts = np.array([part.mean for part in parts]) - parts[0].mean
        shift = np.average(shifts, axis=0, weights=weights)
        between = (weights[:, None] * (shifts - shift) ** 2).sum(axis=0)
        within = np.sum([part.squares for part in parts], axis=0)
        return Moments(float(weights.sum()), parts[0].mean + shift, within + between)

    def take(self, columns: Array) -> "Moments":
        return Moments(self.weight, self.mean[columns], self.squares[columns])

    @property
    def deviation(self) -> Array:
        """Standard deviations; zero for a column that varies only by rounding."""
        return self.rms_about(self.mean)

    def rms_about(self, center: Array) -> Array:
        """Root mean square distances from ``center``; zero where they are only rounding."""
        rms = np.hypot(np.sqrt(self.squares / self.weight), self.mean - center)
        return np.where(rms > 2**-50 * np.abs(center), rms, 0.0)


@dataclass(frozen=True)
class Scaling:
    """The network sees ``(value - center) / scale``, or zero where the scale is zero."""

    center: Array
    scale: Array

    @staticmethod
    def standard(moments: Moments) -> "Scaling":
        return Scaling(moments.mean, moments.deviation)

    @staticmethod
    def identity(columns: int) -> "Scaling":
        return Scaling(np.zeros(columns), np.ones(columns))

    @property
    def gain(self) -> Array:
        return 1 / np.where(self.scale > 0, self.scale, np.inf)

    def extended(self, moments: Moments) -> "Scaling":
        """The same, but a column that was constant takes its scale from new rows."""
        return Scaling(
            self.center, np.where(self.scale > 0, self.scale, moments.rms_about(self.center))
        )
