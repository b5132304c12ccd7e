"""The sums of the private step.

Each row adds a vector of length at most 1, which depends on that row and the request alone. So one
row more or less moves a sum by at most 1, whatever the request holds. Nor may a row cause an error:
one whose vector is not finite adds nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fmlm.federated.engine import Message, Refusal
from fmlm.federated.privacy.whitening import architecture_of, whitening
from fmlm.network import Array, Network, Scaling
from fmlm.training.datasets import Dataset

# Lengths are cut to this, which leaves room for their rounding.
_LONGEST = 0.9999
_BLOCK = 512  # rows at a time
_MOST_BINS = 2**20


@dataclass(frozen=True)
class _Block:
    X: Array
    y: Array
    weight: Array


def _blocks(dataset: Dataset, weight_gain: float = 1.0) -> Iterator[_Block]:
    for first in range(0, len(dataset), _BLOCK):
        span = slice(first, first + _BLOCK)
        rows = span if dataset.index is None else dataset.index[span]
        X, y = dataset.X[rows].astype(float), dataset.y[rows].astype(float)
        weight = np.ones(len(X)) if dataset.weight is None else dataset.weight[rows, 0]
        yield _Block(X, y, float(weight_gain) * weight.astype(float))


def _clipped_sum(vectors: Array) -> Array:
    lengths = np.sqrt(np.einsum("rk,rk->r", vectors, vectors, dtype=float))
    finite = np.isfinite(lengths)
    vectors[~finite] = 0
    return np.where(finite, _LONGEST / np.maximum(lengths, 1), 0) @ vectors


def _vector(request: Message, name: str, size: int) -> Array:
    """Any other shape could be broadcast over a block, and treat a row by its position."""
    return np.asarray(request[name], float).reshape(size)


def _scalings(dataset: Dataset, request: Message) -> list[Scaling]:
    return [
        Scaling(_vector(request, f"{name}_center", size), _vector(request, f"{name}_scale", size))
        for name, size in (("input", dataset.X.shape[1]), ("target", dataset.y.shape[1]))
    ]


def _scaled(values: Array, scaling: Scaling) -> Array:
    return (values - scaling.center) * scaling.gain


def _rows(dataset: Dataset, request: Message, threads: int) -> Array:
    return np.array([float(len(dataset))])


def _counts(dataset: Dataset, request: Message, threads: int) -> Array:
    """For some columns of [X, y, weight], the rows between ``edges``, and last those at zero.

    A row adds 1/√columns to one bin of each.
    """
    # Among edges out of order, a value's bin would depend on the value before it.
    columns = request["columns"].astype(int).ravel()
    edges = np.sort(np.nan_to_num(request["edges"].astype(float).reshape(len(columns), -1)))
    if edges.size > _MOST_BINS:
        raise Refusal(f"a request may have at most {_MOST_BINS:,} bins")
    counts = np.zeros((len(edges), bins := edges.shape[1] + 2))
    for block in _blocks(dataset):
        table = np.column_stack([block.X, block.y, block.weight])[:, columns]
        for count, values, bounds in zip(counts, table.T, edges, strict=True):
            places = np.where(values == 0, bins - 1, np.searchsorted(bounds, values))
            count += np.bincount(places, minlength=bins)
    return counts.ravel() * _LONGEST / np.sqrt(len(edges))


def _moments(dataset: Dataset, request: Message, threads: int) -> Array:
    """With z = [1, x] scaled: the upper triangle of zzᵀ, and then y², over ``clip``."""
    inputs, targets = _scalings(dataset, request)
    width, clip = dataset.X.shape[1] + 1, float(request["clip"])
    products, others = np.zeros((width, width)), np.zeros(dataset.y.shape[1])
    for block in _blocks(dataset):
        z = np.column_stack([np.ones(len(block.X)), _scaled(block.X, inputs)])
        rest = _scaled(block.y, targets) ** 2
        squares = (z**2).sum(axis=1) ** 2 / 2 + (z**4).sum(axis=1) / 2 + (rest**2).sum(axis=1)
        factors = _LONGEST / np.maximum(np.sqrt(squares), clip)
        kept = np.isfinite(squares) & np.isfinite(factors)
        products += (z[kept].T * factors[kept]) @ z[kept]
        others += factors[kept] @ rest[kept]
    return np.concatenate([products[np.triu_indices(width)], others])


def _live(request: Message) -> Array:
    return request["masks"][int(request["own_mask"])].astype(bool).ravel()


def _network(dataset: Dataset, request: Message) -> Network:
    architecture = architecture_of(request)
    if (architecture.widths[0], architecture.outputs) != (dataset.X.shape[1], dataset.y.shape[1]):
        raise Refusal(f"a {architecture} network does not fit its columns")
    weights = _vector(request, "weights", architecture.size) * _live(request)
    return Network(architecture, weights, *_scalings(dataset, request))


def _residuals(network: Network, block: _Block) -> Array:
    return (block.y - network.predict(block.X, 1)) * network.outputs.gain


def _level(dataset: Dataset, request: Message, threads: int) -> Array:
    """``weight · [residuals / clip, count_gain]``: its ratio is a robust mean of the residuals."""
    network, total = _network(dataset, request), np.zeros(dataset.y.shape[1] + 1)
    for block in _blocks(dataset, request["weight_gain"]):
        counted = np.full(len(block.X), float(request["count_gain"]))
        vectors = np.column_stack([_residuals(network, block) / float(request["clip"]), counted])
        total += _clipped_sum(vectors * block.weight[:, None])
    return total


def _gradient(dataset: Dataset, request: Message, threads: int) -> Array:
    """``weight · B·Jᵀe / clip``, and then ``√weight · ‖e‖ / error_clip``, each clipped.

    The second takes ``error_share`` of the squared length, and the first the rest.
    """
    from scipy.linalg.blas import strmm  # here, so that a site's process starts quickly

    matrix = np.asfortranarray(whitening(request, threads).matrix, np.float32)
    network, live = _network(dataset, request), _live(request)
    gradient, error = np.zeros(len(matrix)), np.zeros(1)
    for block in _blocks(dataset, request["weight_gain"]):
        residuals, weight = _residuals(network, block), block.weight
        pulls = residuals * (weight / float(request["clip"]))[:, None]
        each = np.einsum("kwr,rk->wr", network.weight_jacobian(block.X, 1), pulls)
        each = each.astype(np.float32)
        each[~live] = 0
        gradient += _clipped_sum(strmm(1, matrix, each.T, side=1, lower=1, trans_a=1))
        sizes = np.sqrt(weight * (residuals**2).sum(axis=1)) / float(request["error_clip"])
        error += _clipped_sum(sizes[:, None])
    if not 0 <= (share := float(request["error_share"])) <= 1:
        raise Refusal("error_share must be from 0 to 1")
    return np.concatenate([np.sqrt(1 - share) * gradient, np.sqrt(share) * error])


QUERIES: dict[str, Callable[[Dataset, Message, int], Array]] = {
    "rows": _rows,
    "counts": _counts,
    "moments": _moments,
    "level": _level,
    "gradient": _gradient,
}


def add_up(dataset: Dataset, request: Message, threads: int) -> Array:
    """One made-up row goes first, so that a faulty request fails whether there are rows or not."""
    query = QUERIES[request["task"]]
    with np.errstate(all="ignore"):
        query(
            Dataset(*(np.ones((1, t.shape[1])) for t in (dataset.X, dataset.y))), request, threads
        )
        return query(dataset, request, threads)
