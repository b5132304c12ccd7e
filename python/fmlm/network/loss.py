"""The losses that a network is fitted by."""

from dataclasses import dataclass

import numpy as np

from fmlm import _core


@dataclass(frozen=True)
class Loss:
    """What Python needs to know of a loss. Its formulas are in ``cpp/network/loss.cpp``."""

    name: str
    title: str  # of the figure that users are shown
    classifies: bool = False  # its targets are class numbers, which are not scaled
    robust: bool = False  # it clips residuals, so gross outliers must not set the targets' scale

    @property
    def core(self) -> _core.Loss:
        return getattr(_core, self.name.upper())

    @property
    def first_threshold(self) -> float:
        """Where scaled residuals are clipped until the noise is known."""
        return 1.0 if self.robust else np.inf


SQUARED_ERROR = Loss("squared_error", "MSE")
HUBER = Loss("huber", "MSE", robust=True)
CROSS_ENTROPY = Loss("cross_entropy", "cross-entropy", classifies=True)
LOSSES = {loss.name: loss for loss in (SQUARED_ERROR, HUBER, CROSS_ENTROPY)}
