"""When a site's sums would say too much about single rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fmlm import _checks
from fmlm._frames import Names, column_title
from fmlm.federated.engine import Refusal
from fmlm.network import Array
from fmlm.training.datasets import Dataset

# Rows are set apart if all the others together hold less than this share of a column's spread.
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Limits:
    """What a site requires of its own rows before it answers. Zero turns a limit off.

    Parameters
    ----------
    rows_per_weight : float
        The fewest rows for each weight of the network.
    rows_apart : int
        The fewest rows that a column may set apart from all the rest, and the fewest rows in all.
    """

    rows_per_weight: float = 1.0
    rows_apart: int = 10

    def __post_init__(self) -> None:
        _checks.amount("rows_per_weight", self.rows_per_weight)
        _checks.count("rows_apart", self.rows_apart)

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
