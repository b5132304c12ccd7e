"""Computes Dask collections whose rows belong together.

Optimised apart, ``frame[inputs]`` and ``frame[target]`` would each get a shuffle or a merge of
their own, and those need not leave the rows in the same order. So no graph is optimised.
"""

from typing import Any

import numpy as np


def is_partitioned(table: Any) -> bool:
    """Whether a table is a Dask array or frame. It does not import Dask."""
    return type(table).__module__.startswith(("dask.array", "dask.dataframe"))


def together(*tables: Any) -> tuple[Any, ...]:
    """The tables, with those that are partitioned computed in one go."""
    if sum(map(is_partitioned, tables)) < 2:
        return tables
    import dask

    blocks = [partitions(table) for table in tables if is_partitioned(table)]
    computed = map(_join, dask.compute(*blocks, optimize_graph=False))
    return tuple(next(computed) if is_partitioned(table) else table for table in tables)


def joined(table: Any) -> Any:
    """A partitioned table as one delayed value."""
    import dask

    return dask.delayed(_join)(partitions(table))


def partitions(table: Any) -> list[Any]:
    """Each partition as a delayed value, with whole rows."""
    if hasattr(type(table), "rechunk"):
        whole_rows = table.rechunk(dict.fromkeys(range(1, table.ndim), -1))
        return list(whole_rows.to_delayed(optimize_graph=False).ravel())
    return table.to_delayed(optimize_graph=False)


def _join(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return (np.ma if np.ma.isMaskedArray(parts[0]) else np).concatenate(parts)
    import pandas

    return (
        parts[0].append(parts[1:]) if isinstance(parts[0], pandas.Index) else pandas.concat(parts)
    )
