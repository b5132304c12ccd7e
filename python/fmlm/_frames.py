"""The names of the columns in pandas, Polars and Arrow tables. It imports none of them."""

from typing import Any

import numpy as np

Names = list[str] | None


def is_partitioned(table: Any) -> bool:
    """Whether a table is a Dask array or frame."""
    return type(table).__module__.startswith(("dask.array", "dask.dataframe"))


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
