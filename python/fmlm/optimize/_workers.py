"""The `workers` option: the evaluations for one Jacobian, through a parallel map."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from fmlm.optimize._models import Call
from fmlm.optimize._settings import Array, Function


class Prefetched:
    """Stands in for a function, and answers from the last `fetch` where it can."""

    def __init__(self, call: Call, mapper: Function) -> None:
        self._spread = call.spread
        self._evaluate = partial(_evaluate, call.function, call.arguments, call.spread)
        self._mapper = mapper
        self._values: dict[bytes, Any] = {}

    def fetch(self, points: Array) -> None:
        keys = [point.tobytes() for point in points]
        self._values = dict(zip(keys, self._mapper(self._evaluate, list(points)), strict=True))

    def __call__(self, *arguments: Any) -> Any:
        x = np.asarray(arguments[1:] if self._spread else arguments[0])
        values = self._values.get(x.tobytes())
        return self._evaluate(x) if values is None else values


@contextmanager
def prefetching(call: Call, workers: Any, n: int) -> Iterator[Prefetched]:
    """`workers` is a map-like callable, or a number of processes with -1 for all cores."""
    if callable(workers) or workers == 1:
        yield Prefetched(call, workers if callable(workers) else map)
        return
    from multiprocessing import Pool

    # A Jacobian takes at most two points for each of the n parameters.
    with Pool(None if workers == -1 else min(operator.index(workers), 2 * n)) as pool:
        yield Prefetched(call, pool.map)


def _evaluate(function: Function, arguments: tuple[Any, ...], spread: bool, x: Array) -> Any:
    # A copy, since the function may reuse its output buffer.
    return np.array(function(*arguments, *x) if spread else function(x, *arguments))
