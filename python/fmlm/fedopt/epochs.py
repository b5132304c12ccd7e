"""How many local epochs a client runs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fmlm import _checks
from fmlm.federated.engine import Message


@dataclass(frozen=True)
class PoissonEpochs:
    """The client-side controller of Barros et al.: ``clip(base ± Poisson(rate), 1, maximum)``.

    Parameters
    ----------
    base : int
        The count that the draw is added to or taken from. The paper uses 1 and 10.
    rate : float, optional
        The mean of the draw; ``base`` by default.
    direction : {"up", "down"}, optional
        Whether to add or subtract; by default, toward the farther of 1 and ``maximum``.
    maximum : int
        The largest number of epochs.

    Examples
    --------
    >>> round(PoissonEpochs(10).mean, 2)
    1.79
    """

    base: int
    rate: float | None = None
    direction: Literal["up", "down"] | None = None
    maximum: int = 10

    def __post_init__(self) -> None:
        self.request()

    def request(self) -> Message:
        """The fields of a training request from which a client draws its epochs."""
        base = _checks.integer("base", self.base)
        maximum = _checks.integer("maximum", self.maximum)
        if base > maximum:
            raise ValueError(
                f"the controller allows at most {maximum} epochs, got a base of {base}"
            )
        if self.direction not in ("up", "down", None):
            raise ValueError(f"direction must be 'up', 'down' or None, got {self.direction!r}")
        upward = self.direction == "up" if self.direction else base - 1 <= maximum - base
        rate = base if self.rate is None else self.rate
        return {
            "epochs": base,
            "epoch_limit": maximum if upward else 1,
            "epoch_rate": _checks.amount("rate", rate),
        }

    @property
    def mean(self) -> float:
        """The expected number of epochs."""
        from scipy.special import pdtrc

        request = self.request()
        room = request["epoch_limit"] - self.base
        # For a count K, the mean of min(K, n) is the sum of P(K > k) over k < n.
        moved = pdtrc(np.arange(abs(room)), request["epoch_rate"]).sum()
        return float(self.base + np.sign(room) * moved)


def epoch_request(epochs: int | PoissonEpochs) -> Message:
    """The fields of a training request that stand for an ``epochs`` setting."""
    if isinstance(epochs, PoissonEpochs):
        return epochs.request()
    count = _checks.integer("epochs", epochs)
    return {"epochs": count, "epoch_limit": count, "epoch_rate": 0.0}


def draw_epochs(request: Message, generator: np.random.Generator) -> int:
    """Move a Poisson-distributed distance from the base toward the limit, and stop there."""
    room = request["epoch_limit"] - request["epochs"]
    distance = min(int(generator.poisson(request["epoch_rate"])), abs(room))
    return request["epochs"] + (distance if room > 0 else -distance)
