"""What is particular to pandas, Polars and Arrow tables. It imports none of them."""

from typing import Any

import numpy as np

Names = list[str] | None


def as_array(table: Any) -> Any:
    """``np.asarray``, which alone would give the nulls of an Arrow dictionary its last value."""
    if type(table).__module__.startswith("pyarrow"):
        if names := column_names(table):
            return np.column_stack([as_array(table.column(k)) for k in range(len(names))])
        if hasattr(getattr(table, "type", None), "index_type"):
            table = table.cast(table.type.value_type)
    return np.asarray(table)


def time_zone(column: Any) -> str | None:
    """Of a Polars or Arrow column, which NumPy sees as UTC with no zone."""
    arrow = getattr(type(column), "type", None) and column.type
    arrow = getattr(arrow, "value_type", arrow)
    return getattr(getattr(column, "dtype", None), "time_zone", None) or getattr(arrow, "tz", None)


def column_names(table: Any) -> list[Any] | None:
    """The names in a frame. Other tables have none."""
    kind = type(table)  # on a frame or series itself, any label is an attribute
    if kind is np.ndarray:
        return None
    if hasattr(kind, "column_names"):
        return list(table.column_names)
    return list(table.columns) if hasattr(kind, "columns") else None


def text_names(table: Any) -> Names:
    """The same as text, which is how columns are matched."""
    names = column_names(table)
    return None if names is None else list(map(str, names))


def has_text_names(table: Any) -> bool:
    names = column_names(table)
    return names is not None and all(isinstance(name, str) for name in names)


def column_title(names: list[Any] | None, column: int) -> str:
    return f"column {names[column]!r}" if names else f"column {column}"


def column_order(found: list[str], wanted: list[str], table: str) -> list[int]:
    """Where each wanted column is. The names must be the same ones, once each."""
    if found == wanted:
        return list(range(len(found)))
    positions = {name: position for position, name in enumerate(found)}
    if len(positions) < len(found) or sorted(found) != sorted(wanted):
        unseen, missing = set(found) - set(wanted), set(wanted) - set(found)
        raise ValueError(
            f"{table} has the unseen columns {sorted(unseen)} and lacks {sorted(missing)}; each of "
            f"{wanted} must be there once."
        )
    return [positions[name] for name in wanted]
