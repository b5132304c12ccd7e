"""A classifier's targets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fmlm import _checks
from fmlm._frames import as_array
from fmlm._tables import require_rows
from fmlm.estimators.labels import is_missing
from fmlm.network import Array
from fmlm.training.datasets import Dataset


def read_classes(y: Any, rows: int) -> Array:
    """One label for each row, in the type that it was given in."""
    # Converted here, since scikit-learn would turn pandas' nullable integers into floats.
    labels = as_array(y)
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


def class_factors(
    class_weight: Any, classes: Array, labels: Array, weights: Array | None
) -> Array | None:
    """What ``class_weight`` multiplies each class's weights by."""
    if class_weight is None:
        return None
    if isinstance(class_weight, Mapping):
        unknown = set(class_weight) - set(classes.tolist())
        if unknown and not set(classes.tolist()) <= set(class_weight):  # a fold may lack a class
            raise ValueError(
                f"class_weight names {list(unknown)}, but the classes are {classes.tolist()}"
            )
        return np.array(
            [
                _checks.amount(f"class_weight[{label!r}]", class_weight.get(label, 1))
                for label in classes.tolist()
            ]
        )
    totals = np.bincount(
        _numbers(labels, classes), None if weights is None else weights[:, 0], len(classes)
    )
    return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)


def class_dataset(
    inputs: Array, labels: Array, weights: Array | None, classes: Array, factors: Array | None
) -> Dataset:
    present = np.unique(labels if weights is None else labels[weights[:, 0] > 0]).tolist()
    if unknown := [label for label in present if label not in classes.tolist()]:
        raise ValueError(f"y has the labels {unknown}, but the classes are {classes.tolist()}")
    numbers = _numbers(labels, classes)[:, None]
    if factors is not None:
        weights = factors[numbers] * (1 if weights is None else weights)
        if not weights.any():
            raise ValueError("class_weight is zero for every row")
    return Dataset.weighted(inputs, numbers.astype(np.float32), weights)


def _numbers(labels: Array, classes: Array) -> Array:
    """A row of weight zero may have another label, and gets any number."""
    return np.searchsorted(classes, labels).clip(max=len(classes) - 1)


def _require_one_kind(values: list[Any]) -> None:
    for row, value in enumerate(values):
        if is_missing(value):
            raise ValueError(f"y has a missing label, first at row {row}: {value!r}")
    if any(isinstance(value, str) for value in values):
        raise ValueError("y mixes labels of text with others; convert them all to one type")
