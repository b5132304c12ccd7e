"""Turns the tables that users hold into checked arrays, with errors that name the column.

No error here quotes a value, since a site's errors travel to the coordinator. ``gap`` is the
position of a column that was taken out, so that messages number the others as the user does.
"""

import math
from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmlm._frames import as_array, column_names, column_title

Array = NDArray[Any]

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class TableError(ValueError, TypeError):
    """A table cannot be used. scikit-learn expects one base for some faults and one for others."""


def read_numbers(table: Any, name: str, gap: float = math.inf) -> Array:
    """Rows of finite real numbers, in any shape. Such an array keeps its type and is not copied."""
    values = table
    if type(table) is not np.ndarray or table.dtype.kind not in "biuf" or not table.ndim:
        values = _convert(table, name, gap)
    if values.dtype.kind != "f":
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        values = values.astype(float) if values.itemsize > 8 else values
        # A sum is quick and needs no array of flags. The values are searched only if it fails.
        total = values.sum()
    if not math.isfinite(total) and not (finite := np.isfinite(values)).all():
        row, column = divmod(int(finite.argmin()), values[0].size)
        kind = "NaN" if np.isnan(np.ravel(values[row])[column]) else "infinity"
        raise TableError(
            f"{name} contains {kind} in {_title(table, column, gap)}, first at row {row}. Drop or "
            "impute such values."
        )
    return values


def read_matrix(table: Any, name: str, gap: float = math.inf, least_rows: int = 1) -> Array:
    """A float32 or float64 matrix. Any table but ``X`` may be a vector, which is one column."""
    matrix = read_numbers(table, name, gap)
    if matrix.ndim == 1 and name != "X":
        matrix = matrix[:, None]
    if matrix.ndim != 2:
        raise TableError(
            f"Cannot use {name}: expected a 2-dimensional table, got shape {matrix.shape}. "
            f"Reshape your data, as by {name}.reshape(-1, 1) if it is one column."
        )
    if len(matrix) < least_rows or not matrix.shape[1]:
        what = "feature" if len(matrix) >= least_rows else "sample"
        raise TableError(
            f"Cannot use {name}: it has 0 {what}(s) (shape={matrix.shape}) while a minimum of 1 is "
            "required."
        )
    if matrix.dtype not in _FLOATS:
        return matrix.astype(float)
    return matrix if matrix.flags.aligned else matrix.copy()


def read_weights(sample_weight: Any, rows: int) -> Array | None:
    """Sample weights as one column."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = read_matrix(sample_weight, "sample_weight", least_rows=0)
    if weights.shape != (rows, 1):
        raise TableError(
            f"sample_weight needs one value for each of X's {rows} rows, got shape "
            f"{np.shape(sample_weight)}"
        )
    if weights.min(initial=0) < 0:
        raise TableError(f"sample_weight is negative at row {weights.argmin()}")
    return weights


def require_rows(table: Sized, name: str, rows: int) -> None:
    if len(table) != rows:
        raise TableError(
            f"X and {name} have inconsistent numbers of samples: X has {rows} rows and {name} has "
            f"{len(table)}."
        )


def _convert(table: Any, name: str, gap: float) -> Array:
    kind = type(table)
    if hasattr(kind, "toarray"):
        raise TableError(f"Cannot use {name}: Sparse data is not supported; pass {name}.toarray().")
    types = []
    if column_names(table):
        types = list(table.dtypes if hasattr(kind, "dtypes") else table.schema.types)
    _require_real(types or [getattr(table, "dtype", None)], table, name, gap)
    try:
        values = _as_array(table, types)
    except ValueError:
        raise TableError(f"Cannot use {name}: its rows differ in length.") from None
    if not values.ndim or values.dtype.kind == "V":
        raise TableError(
            f"Cannot use {name}: expected an array of numbers or a data frame, got {kind.__name__}."
        )
    if values.dtype.kind not in "biuf":
        values = _parse_cells(values, table, name, gap)
    return np.where(table.mask, np.nan, values) if np.ma.is_masked(table) else values


def _parse_cells(values: Array, table: Any, name: str, gap: float) -> Array:
    """Objects or text as floats, column by column so that an error can name one."""
    cells = values.reshape(len(values), math.prod(values.shape[1:]))
    _require_real([getattr(cell, "dtype", None) for cell in cells[:1].flat], table, name, gap)
    numbers = np.empty(cells.shape)
    for column, part in enumerate(cells.T):
        try:
            numbers[:, column] = part
        except (TypeError, ValueError) as error:
            # A TypeError names the cell's type, and a ValueError would quote it.
            cause = error if isinstance(error, TypeError) else "it holds text"
            raise TableError(
                f"Cannot use {name}, whose {_title(table, column, gap)} is not numeric: {cause}."
            ) from None
    return numbers.reshape(values.shape)


def _as_array(table: Any, types: list[Any]) -> Array:
    plain = all(isinstance(each, np.dtype) and each.kind in "iuf" for each in types)
    if (not plain or not types) and hasattr(type(table), "iat"):
        # pandas would box flags and nullable numbers one by one, and keep its own missing value.
        try:
            if types or table.hasnans:
                return table.to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError):
            return table.to_numpy(object, na_value=np.nan)
    return as_array(table)


def _require_real(types: list[Any], table: Any, name: str, gap: float) -> None:
    """Refuse the columns that would silently turn into the wrong numbers.

    A date would become a count of days or of nanoseconds, whichever it was held in.
    """
    for dtype in dict.fromkeys(types):
        held = str(getattr(getattr(dtype, "categories", None), "dtype", dtype)).lower()
        if held.startswith("complex"):
            raise TableError(f"Cannot use {name}: Complex data not supported")
        if held.startswith(("date", "time", "duration", "period")):
            raise TableError(
                f"Cannot use {name}, whose {_title(table, types.index(dtype), gap)} holds dates or "
                f"times ({held}). Convert it to numbers, in the unit of your choice."
            )


def _title(table: Any, column: int, gap: float) -> str:
    names = column_names(table)
    return column_title(names, column if names else column + (column >= gap))
