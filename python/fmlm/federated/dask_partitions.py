"""The partitions of Dask arrays and frames as sites. As in ``_dask.py``, no graph is optimised."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fmlm._dask import partitions
from fmlm._extras import needs_extra
from fmlm._frames import column_names
from fmlm.federated.dask_sites import DaskSites
from fmlm.federated.engine import Refusal
from fmlm.federated.parts import Part

with needs_extra("dask"):
    import dask
    import dask.array as da
    import pandas as pd
    from distributed import get_client


class _Partitions(DaskSites):
    def _maker(self) -> Callable[[Any], Part]:
        return Part.holding


def partition_sites(X: Any, y: Any, sample_weight: Any) -> DaskSites | None:
    """A site for each partition of ``X``, or None if there is no cluster."""
    try:
        client = get_client()
    except ValueError:
        return None
    blocks = [partitions(X), partitions(_partitioned_like(X, y, "y"))]
    if np.isscalar(sample_weight):
        blocks.append([sample_weight] * len(blocks[0]))
    elif sample_weight is not None:
        blocks.append(partitions(_partitioned_like(X, sample_weight, "sample_weight")))
    gather = dask.delayed(_Gather(column_names(y)))
    gathered = [gather(*parts) for parts in zip(*blocks, strict=True)]
    futures = client.compute(gathered, optimize_graph=False)
    return _Partitions(client, {f"partition {k}": future for k, future in enumerate(futures)})


def _partitioned_like(X: Any, table: Any, name: str) -> Any:
    if dask.is_dask_collection(table):
        sizes = [_as_array(each).chunks[0] for each in (X, table)]
        if len(sizes[0]) == len(sizes[1]) and np.isnan(sum(sizes[0])) and np.isnan(sum(sizes[1])):
            return table  # the sites check the partitions' lengths
        array = _measured(table)
    else:
        array = da.from_array(np.asarray(table), chunks=-1)
    lengths = _measured(X).chunks[0]
    if array.shape[:1] != (sum(lengths),):
        raise ValueError(f"X has {sum(lengths)} rows, but {name} has the shape {array.shape}")
    return array.rechunk({0: lengths})


def _as_array(table: Any) -> Any:
    return table if isinstance(table, da.Array) else table.to_dask_array(optimize=False)


def _measured(table: Any) -> Any:
    """A table as an array that knows the length of each partition."""
    array = _as_array(table)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


class _Gather:
    """Makes one partition's tuple of tables."""

    def __init__(self, target_names: list[Any] | None) -> None:
        self._target_names = target_names

    def __call__(self, X: Any, y: Any, *weights: Any) -> tuple[Any, ...]:
        indexes = [t.index for t in (X, y, *weights) if isinstance(t, pd.DataFrame | pd.Series)]
        if not all(index.equals(indexes[0]) for index in indexes):
            raise Refusal("its tables have different indexes; take them all from one Dask frame")
        if self._target_names and isinstance(y, np.ndarray):
            y = pd.DataFrame(y, columns=self._target_names)
        return X, y, *weights
