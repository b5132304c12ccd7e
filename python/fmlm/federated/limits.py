"""What a site's owner lets leave it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from fmlm import _checks
from fmlm._frames import Names, column_title
from fmlm.federated.engine import Refusal
from fmlm.federated.privacy.guard import Guard
from fmlm.network import Array
from fmlm.training.datasets import Dataset

# Rows are set apart if all the others together hold less than this share of a column's spread.
_NEGLIGIBLE = 1e-6

EPSILON = _checks.numbers(lambda v: 1e-3 <= v <= 1e6, "a number from 0.001 to a million")
_DELTA = _checks.numbers(lambda v: 1e-30 <= v < 1, "a number from 1e-30 to below 1")
_PATH = _checks.none | _checks.instance(str | os.PathLike, "a path")
_KEYS = _checks.none | _checks.Rule(
    lambda v: isinstance(v, list | tuple | set) and all(isinstance(key, str) for key in v),
    "a list of public keys",
)


@dataclass(frozen=True)
class Limits:
    """What a site's owner lets leave it: by default, only sums that protect each row.

    Parameters
    ----------
    rows_per_weight : float
        With ``trust_coordinator``, the fewest rows for each weight of the network, or 0.
    rows_apart : int
        With ``trust_coordinator``, the fewest rows that a column may set apart from all the rest,
        and the fewest rows in all, or 0.
    epsilon, delta : float
        The budget of differential privacy for each row, over all runs in the ledger.
    peers : list of str, optional
        The `public_key` of each site with which this one shares the noise, by a secure sum. All of
        them must list the same sites. A site's own key may be in the list.
    key : path, optional
        The file with this site's private key, which ``peers`` needs.
    ledger : path, optional
        The file that records what was released. Without one, the record ends with the `Site`.
    trust_coordinator : bool
        Send exact sums, from which the coordinator can work out the rows.

    Examples
    --------
    >>> from fmlm.federated import Limits, Site
    >>> Site([[1], [2]], [3, 4], limits=Limits(epsilon=2))({"task": "summary"})["epsilon"]
    2.0
    """

    rows_per_weight: float = 1.0
    rows_apart: int = 10
    _: KW_ONLY
    epsilon: float = 8.0
    delta: float = 1e-5
    peers: Sequence[str] | None = None
    key: str | os.PathLike[str] | None = None
    ledger: str | os.PathLike[str] | None = None
    trust_coordinator: bool = False

    def __post_init__(self) -> None:
        _checks.amount("rows_per_weight", self.rows_per_weight)
        _checks.count("rows_apart", self.rows_apart)
        EPSILON("epsilon", self.epsilon)
        _DELTA("delta", self.delta)
        _KEYS("peers", self.peers)
        _PATH("key", self.key)
        _PATH("ledger", self.ledger)
        _checks.flag("trust_coordinator", self.trust_coordinator)
        if self.peers and self.key is None:
            raise ValueError("peers needs key, the path of this site's own private key")
        if self.peers and self.trust_coordinator:
            raise ValueError("a site with trust_coordinator adds no noise, so it can have no peers")

    def guard(self) -> Guard | None:
        if self.trust_coordinator:
            return None
        return Guard(float(self.epsilon), float(self.delta), self.ledger, self.key, self.peers)

    def check_columns(self, dataset: Dataset, names: Mapping[str, Names]) -> None:
        if len(dataset) < self.rows_apart:
            raise Refusal(f"it has fewer than {self.rows_apart} rows")
        rows = slice(None) if dataset.index is None else dataset.index
        for title, table in (("X", dataset.X), ("y", dataset.y)) if self.rows_apart > 1 else ():
            for column, values in enumerate(table.T):
                if _sets_apart(values[rows], self.rows_apart - 1):
                    raise Refusal(
                        f"{title}'s {column_title(names[title], column)} sets fewer than "
                        f"{self.rows_apart} rows apart from the rest. Its owner can drop "
                        "or merge that column, or lower rows_apart"
                    )

    def check_network(self, rows: int, weights: int) -> None:
        if rows < self.rows_per_weight * weights:
            raise Refusal(
                f"it has too few rows for a network of {weights:,} weights; its owner asks for "
                f"{self.rows_per_weight:g} for each"
            )


def _sets_apart(values: Array, few: int) -> bool:
    """Whether a column varies, but in no more than ``few`` rows to speak of."""
    squares = np.partition(np.square(values - np.median(values), dtype=float), -few)
    return bool(squares[:-few].sum() < _NEGLIGIBLE * squares[-few:].sum())
