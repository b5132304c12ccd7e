"""The curvature of made-up rows, which steers the private step in place of the real rows'.

The coordinator and each site build it from one request, so that no P×P matrix travels.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fmlm import _core
from fmlm.federated.engine import Message, Refusal
from fmlm.network import Architecture, Array, Scaling
from fmlm.network.loss import SQUARED_ERROR
from fmlm.sharing import Links
from fmlm.training.datasets import Dataset

MOST_WEIGHTS = 5_000
_ROWS = 3_000
# Of the mean diagonal. It keeps the factor's rounding small, whatever damping is asked for.
_LEAST_DAMPING = 1e-6
_FIELDS = ("widths", "activations", "weights", "masks", "shares", "mean", "root", "damping", "seed")


def architecture_of(request: Message) -> Architecture:
    return Architecture(tuple(request["widths"].tolist()), tuple(request["activations"].split()))


@dataclass(frozen=True)
class Whitening:
    """B, with ``BᵀB = (C + damping·I)⁻¹`` for the made-up rows' mean curvature C."""

    matrix: Array  # lower triangular
    gamma: float  # tr(BCBᵀ), the mean squared length of a whitened row of the Jacobian
    rows: Array


class _Key:
    """A request, compared by the fields that decide its whitening."""

    def __init__(self, request: Message) -> None:
        self.request = request
        values = [np.asarray(request[name]) for name in _FIELDS]
        self._bytes = tuple((value.dtype.str, value.shape, value.tobytes()) for value in values)

    def __hash__(self) -> int:
        return hash(self._bytes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self._bytes == other._bytes


def whitening(request: Message, threads: int) -> Whitening:
    """Sites in the coordinator's process share its copy."""
    return _build(_Key(request), threads)


@lru_cache(maxsize=2)
def _build(key: _Key, threads: int) -> Whitening:
    from scipy.linalg import cholesky, lapack  # here, so that a site's process starts quickly

    request = key.request
    architecture, masks = architecture_of(request), request["masks"]
    if (size := architecture.size) > MOST_WEIGHTS:
        raise Refusal(f"the private step takes at most {MOST_WEIGHTS:,} weights")
    inputs, outputs = architecture.widths[0], architecture.outputs
    # RandomState, because its streams are the same in every version of NumPy.
    draws = np.random.RandomState(request["seed"]).standard_normal(
        (max(_ROWS, size, 20 * len(masks)), inputs)
    )
    made_up = request["mean"] + draws @ request["root"]
    parts = np.array_split(made_up, len(masks))
    rows = [
        Dataset(part, np.zeros((len(part), outputs))).rows(
            Scaling.identity(inputs), Scaling.identity(outputs)
        )
        for part in parts
    ]
    sharing = Links(masks, np.zeros_like(masks), np.zeros(size)).core
    ones = np.ones((len(masks), outputs))
    point = _core.Request(request["weights"] * masks, _core.Terms(ones, np.inf * ones, False))
    with _core.Team(threads) as team:
        sums = _core.LocalSums(architecture.core, SQUARED_ERROR.core, sharing, rows, team)
        triangles = sums.curvature(point)
    curvature = np.zeros((size, size))
    for mask, share, part, triangle in zip(masks, request["shares"], parts, triangles, strict=True):
        curvature[np.triu(np.outer(mask, mask))] += share / len(part) * triangle
    damping = max(request["damping"], _LEAST_DAMPING * np.trace(curvature) / size)
    curvature[np.diag_indices(size)] += damping
    matrix = lapack.dtrtri(cholesky(curvature.T, lower=True, overwrite_a=True), lower=True)[0]
    return Whitening(matrix, float(size - damping * np.square(matrix).sum()), made_up)
