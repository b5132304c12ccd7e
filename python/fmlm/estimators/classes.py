"""A classifier's targets."""

from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fmlm._tables import require_rows
from fmlm.estimators.labels import is_missing
from fmlm.network import Array


def read_classes(y: Any, rows: int) -> Array:
    """One label for each row, in the type that it was given in."""
    # Converted here, since scikit-learn would turn pandas' nullable integers into floats.
    labels = np.asarray(y)
    if labels.dtype == object or (labels.dtype.kind == "U" and isinstance(y, list | tuple)):
        values = np.asarray(y, object).ravel().tolist()  # where NaN and 1 are not yet text
        if not all(issubclass(kind, str) for kind in set(map(type, values))):
            _require_one_kind(values)
            labels = np.array(labels.tolist())
    labels = column_or_1d(labels, warn=True)
    require_rows(labels, "y", rows)
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return labels


def _require_one_kind(values: list[Any]) -> None:
    for row, value in enumerate(values):
        if is_missing(value):
            raise ValueError(f"y has a missing label, first at row {row}: {value!r}")
    if any(isinstance(value, str) for value in values):
        raise ValueError("y mixes labels of text with others; convert them all to one type")
