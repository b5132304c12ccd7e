"""The one way out for a sum over private rows: charged, noised and masked."""

import math
import os
from collections.abc import Callable, Sequence
from secrets import SystemRandom

import numpy as np

from fmlm.federated.engine import Message
from fmlm.federated.privacy.ledger import Ledger, identifier
from fmlm.network import Array

# Sums travel as whole multiples of this. Rounding to it also drops the last bits of the noise,
# which could tell what it was added to.
_GRID = 2.0**-24
_RANDOM = SystemRandom()

Path = str | os.PathLike[str]


def encode(values: Array) -> Array:
    return np.rint(values / _GRID).astype(np.int64).view(np.uint64)


def decode(total: Array) -> Array:
    return total.view(np.int64) * _GRID


def noise_share(members: int) -> float:
    """Each member's share of the variance. All but one of them still add up to the whole."""
    return 1 / max(members - 1, 1)


class Guard:
    """Takes its settings from the owner. A request chooses only how to spend the budget."""

    def __init__(
        self,
        epsilon: float,
        delta: float,
        ledger: Path | None,
        key: Path | None,
        peers: Sequence[str] | None,
    ) -> None:
        self._epsilon, self._delta, self._ledger = epsilon, delta, Ledger(ledger)
        self._budget, self._peers = self._ledger.budget(epsilon, delta), None
        if key is not None and peers:
            from fmlm.federated.privacy.secure_sum import Peers

            self._peers = Peers(key, peers)

    def terms(self) -> Message:
        """None of them depends on the rows."""
        return {
            "epsilon": self._epsilon,
            "delta": self._delta,
            "budget": self._budget,
            "spent": self._ledger.spent,
            "key": self._peers.own if self._peers else "",
            "group": " ".join(self._peers.group) if self._peers else "",
        }

    def release(self, request: Message, add_up: Callable[[], Array]) -> Array:
        """``add_up`` gives a sum to which each row adds a vector of length at most 1."""
        return self._ledger.release(request, lambda: self._protected(request, add_up))

    def _protected(self, request: Message, add_up: Callable[[], Array]) -> Array:
        cost, peers = float(request["cost"]), self._peers if request["masked"] else None
        self._ledger.require_room(request, self._epsilon, self._delta)
        total = add_up()
        deviation = math.sqrt(noise_share(len(peers.group) if peers else 1) / cost)
        noised = encode(total + [_RANDOM.normalvariate(0, deviation) for _ in total])
        # Masks cancel only among members that were asked for the same noise.
        occasion = repr((*identifier(request), cost))
        return noised + peers.mask(occasion, len(total)) if peers else noised
