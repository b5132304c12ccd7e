"""A client's rows."""

from typing import Any

import numpy as np

from fmlm._frames import Names, column_order, text_names
from fmlm._tables import read_numbers


def read_rows(table: Any, name: str, columns: Names = None) -> np.ndarray:
    """Finite numbers, with a data frame's columns in the order given."""
    names, values = text_names(table), read_numbers(table, name)
    if names is None or columns is None or names == columns:
        return values
    return values[:, column_order(names, columns, name)]


def read_pair(pair: Any, name: str) -> tuple[Any, Any]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"{name} must be a pair (X, y), got {type(pair).__name__}")
    return pair[0], pair[1]


def class_indices(y: np.ndarray) -> np.ndarray:
    """Targets as the class numbers that a cross-entropy takes."""
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim != 1 or (y < 0).any() or (y % 1).any():
        raise ValueError("for cross_entropy, y must hold one class number a row: 0, 1, 2, ...")
    return y.astype(np.int64)
