"""Finishes a shared network on one site's own rows."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fmlm.network import Array, Network
from fmlm.network.mixing import best_shares, mixed
from fmlm.training.datasets import Dataset

_FOLDS = 5
_ENOUGH_HELD_OUT = 2_000  # rows, after which no more folds are fitted

Member = Callable[[Dataset], Network]


def finished(members: list[Member], rows: Dataset, rng: np.random.Generator) -> Network:
    """A mix of the members' networks. It leaves the first only as far as held-out rows support."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        whole = [member(rows) for member in members]
        if len(rows) < 2 * _FOLDS:
            return mixed(whole, np.full(len(whole), 1 / len(whole)))
        errors = _held_out_errors(members, rows, whole[0].outputs.gain, rng)
    shares, first = best_shares(errors), np.eye(len(members))[0]
    # The move from the first member to the best mix is cut short by twice its standard error.
    move = errors @ (shares - first)
    doubt = np.linalg.norm(move * (errors @ shares)) / (move @ move or 1)
    return mixed(whole, first + max(1 - 2 * doubt, 0) * (shares - first))


def _held_out_errors(
    members: list[Member], rows: Dataset, gain: Array, rng: np.random.Generator
) -> Array:
    index = np.arange(len(rows)) if rows.index is None else rows.index
    folds, errors = rng.permutation(len(index)) % _FOLDS, []
    for fold in range(_FOLDS):
        kept, held = (
            Dataset(rows.X, rows.y, rows.weight, index[folds != fold]),
            index[folds == fold],
        )
        gains = gain * (1 if rows.weight is None else np.sqrt(rows.weight[held]))
        X, y = rows.X[held], rows.y[held]
        errors.append([((member(kept).predict(X, 1) - y) * gains).ravel() for member in members])
        if np.count_nonzero(folds <= fold) >= _ENOUGH_HELD_OUT:
            break
    return np.hstack(errors).T
