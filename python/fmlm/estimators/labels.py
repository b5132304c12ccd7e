"""Dataset labels of any ordinary type."""

import datetime
from collections.abc import Container, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from fmlm._frames import as_array, column_names, time_zone
from fmlm._tables import read_matrix, require_rows
from fmlm.network import Array

Groups = dict[Hashable, Array | None]


def canonical(label: Any) -> Hashable:
    """The plain Python value of a label, so that it is the same from any container.

    Dates and times are kept to the microsecond.
    """
    if type(label) in (str, int):
        return label
    if hasattr(label, "to_numpy") and isinstance(label, datetime.timedelta):
        label = label.to_numpy()  # type: ignore[attr-defined]
    if isinstance(label, np.datetime64 | np.timedelta64):
        label = label.astype(f"{label.dtype.char}8[us]")
    if getattr(label, "ndim", None) == 0:
        label = label.item()
    if isinstance(label, tuple):
        return tuple(map(canonical, label))
    if not isinstance(label, Hashable):
        raise TypeError(f"a dataset label must be hashable, got {label!r}")
    if is_missing(label):
        raise ValueError(f"a dataset label is missing: got {label!r}")
    if hasattr(label, "to_pydatetime"):
        label = label.to_pydatetime(warn=False)
    if isinstance(label, datetime.datetime) and (offset := label.utcoffset()) is not None:
        # In a zone's own time, the hour that comes twice is one hour, and equals no other time.
        return label.replace(tzinfo=datetime.timezone(offset), fold=0)
    if type(label) is datetime.date:
        return datetime.datetime.combine(label, datetime.time())
    return label


def is_missing(label: Any) -> bool:
    """``None``, NaN, NaT or pandas' NA, whose comparisons are neither true nor false."""
    equal = label == label
    return label is None or (equal is not True and equal is not np.True_)


def is_one_label(dataset: Any, rows: int, known: Container[Hashable] = ()) -> bool:
    """A tuple with an entry for each row labels the rows, unless it is a ``known`` label."""
    if hasattr(dataset, "ndim"):
        return dataset.ndim == 0
    if isinstance(dataset, tuple) and len(dataset) == rows:
        return canonical(dataset) in known
    if isinstance(dataset, str | bytes | tuple | frozenset):
        return True
    return not hasattr(dataset, "__len__") and not isinstance(dataset, Iterator)


def group_rows(dataset: Any, rows: int, known: Container[Hashable] = ()) -> Groups:
    """The row numbers of each label, in sorted order if labels can be sorted. ``None`` is all."""
    if is_one_label(dataset, rows, known):
        return {canonical(dataset[()] if isinstance(dataset, np.ndarray) else dataset): None}
    if isinstance(dataset, list | tuple):
        values = np.fromiter(dataset, object)
    elif np.ma.is_masked(dataset):
        raise ValueError("a dataset label is missing: it is masked")
    else:
        values = as_array(dataset)
    if not values.ndim or values.shape[1:] not in {(), (1,)}:
        raise ValueError(
            f"dataset must be one label, or a sequence with one for each row, got a "
            f"{type(dataset).__name__} of shape {values.shape}"
        )
    require_rows(values, "dataset", rows)
    if values.dtype == object:
        distinct, codes = _number(values.ravel().tolist())
        if any(map(_has_zone, distinct)):
            distinct, codes = _number(map(canonical, values.flat))
    else:
        found, codes = np.unique(values.ravel(), return_inverse=True)
        distinct = list(found)
    # Two spellings of one label, such as a date and its midnight, become one dataset.
    spellings: list[Any] = [canonical(value) for value in distinct]
    if time_zone(dataset):
        spellings = [label.replace(tzinfo=datetime.UTC) for label in spellings]
    labels = list(dict.fromkeys(spellings))
    if len(labels) < len(distinct) and values.dtype != object:
        raise ValueError("some dataset labels differ by less than a microsecond; use integers")
    with suppress(TypeError):
        labels = sorted(labels)
    ranks = {label: rank for rank, label in enumerate(labels)}
    codes = np.array([ranks[label] for label in spellings], np.min_scalar_type(len(labels)))[codes]
    order = np.argsort(codes, kind="stable")
    return dict(zip(labels, np.split(order, np.bincount(codes).cumsum()[:-1]), strict=True))


def _number(labels: Iterable[Any]) -> tuple[list[Any], Array]:
    """The different labels, and each one's place among them."""
    numbers: dict[Any, int] = {}
    try:
        codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    except TypeError as error:
        raise TypeError(f"a dataset label must be hashable: {error}") from error
    return list(numbers), codes


def _has_zone(label: Any) -> bool:
    """Whether it has a Python time that may equal another, an hour apart. pandas' never do."""
    if isinstance(label, tuple):
        return any(map(_has_zone, label))
    return type(label) is datetime.datetime and label.tzinfo is not None


def same_groups(first: Groups, second: Groups) -> bool:
    if first.keys() != second.keys():
        return False
    return len(first) == 1 or all(np.array_equal(first[k], second[k]) for k in first)  # type: ignore[arg-type]


def table_width(X: Any) -> int:
    shape = _as_table(X).shape
    if len(shape) != 2:
        raise ValueError(f"X must be a table with a dataset column, got shape {shape}")
    return shape[1]


def find_column(X: Any, column: str | int) -> int:
    """The position of the column that is named or numbered."""
    count, names = table_width(X), column_names(X) or []
    if isinstance(column, str) and names.count(column) == 1:
        return names.index(column)
    if isinstance(column, str) or not -count <= column < count:
        raise ValueError(
            f"dataset_column={column!r} must be there once among X's columns, "
            f"{names or f'0 to {count - 1}'}. In a pipeline, the steps before must keep its name."
        )
    if column in names and names[column] != column:
        raise ValueError(
            f"dataset_column={column} is ambiguous: X has a column of that name at position "
            f"{names.index(column)}. Give the columns text names."
        )
    return int(column) % count


def take_column(X: Any, position: int) -> tuple[Array, Any]:
    """The matrix of a table's other columns, and the column at ``position``."""
    X = _as_table(X)
    others = [index for index in range(X.shape[1]) if index != position]
    if not others:
        raise ValueError("X has no columns but its dataset_column")
    features = _safe_indexing(X, others, axis=1)
    return read_matrix(features, "X", gap=position), _safe_indexing(X, position, axis=1)


def _as_table(X: Any) -> Any:
    return X if hasattr(X, "shape") else np.asarray(X, dtype=object)
