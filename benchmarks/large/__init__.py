"""Larger networks against first-order optimisers: ``python -m benchmarks.large``."""

from functools import cache

import numpy as np

from benchmarks.data import read, standardized, table

TABLES = ("kin40k", "protein", "pol", "sarcos", "pendigits", "arm", "waves")


def arm(rng, rows=25_000):
    """The reach of five planar links, from their angles and lengths."""
    angles, lengths = (
        rng.uniform(-np.pi / 2, np.pi / 2, (rows, 5)),
        rng.uniform(0.5, 1.5, (rows, 5)),
    )
    return np.hstack([angles, lengths]), np.abs((lengths * np.exp(1j * angles.cumsum(1))).sum(1))


def waves(rng, rows=25_000):
    """Products of waves across twelve inputs, with 2% of noise."""
    X = rng.normal(size=(rows, 12))
    phases = X @ rng.normal(size=(12, 16)) / np.sqrt(12) * 1.5 + rng.uniform(0, 6, 16)
    y = (np.sin(phases[:, :8]) * np.cos(phases[:, 8:])).sum(1)
    return X, y + 0.02 * y.std() * rng.normal(size=rows)


@cache
def problem(name):
    """Standardised training and test rows. A classification's targets are class numbers."""
    rng = np.random.default_rng(0)
    if name in ("arm", "waves"):
        X, y = {"arm": arm, "waves": waves}[name](rng)
    elif name in ("protein", "sarcos"):
        X, y = table(name)
    else:
        kind = "classification" if name == "pendigits" else "regression"
        values = read(f"tables/{kind}/{name}.csv").to_numpy(float)
        X, y = values[:, :-1], values[:, -1]
    X = standardized(X).astype(np.float32)
    y = (
        y.astype(int)
        if name == "pendigits"
        else standardized(y.reshape(len(y), -1)).astype(np.float32)
    )
    order = rng.permutation(len(X))
    train, test = np.split(order, [int(0.8 * len(X))])
    return X[train], y[train], X[test], y[test]


def widths(name, hidden):
    X, y, *_ = problem(name)
    return X.shape[1], *hidden, y.max() + 1 if y.ndim == 1 else y.shape[1]


def test_error(name, outputs):
    """RMSE, or the log loss of logits."""
    y = problem(name)[3]
    if y.ndim == 2:
        return float(np.sqrt(np.mean((outputs - y) ** 2)))
    return float(np.mean(np.logaddexp.reduce(outputs, axis=1) - outputs[np.arange(len(y)), y]))
