"""A few cells, or a dataset unlike the others, do not spoil the scaling."""

import numpy as np
import pytest

from fitting.problems import coverage, over_seeds, regress, ridge, rmse
from fmlm import MultiDatasetRegressor
from fmlm.federated import Site


@pytest.mark.parametrize("rows", [100, 2000])
@pytest.mark.parametrize("value", [40, -9999, 1e12])
def test_a_wild_cell_costs_little(rows, value):
    def trial(seed, rng):
        X, new = rng.random((rows, 4)), rng.random((1000, 4))
        y = ridge(X) + rng.normal(size=rows)
        clean = rmse(regress(seed, X, y).predict(new), ridge(new))
        X[seed, seed] = value
        return rmse(regress(seed, X, y).predict(new), ridge(new)) / clean

    assert over_seeds(trial, 4) < 1.2


@pytest.mark.parametrize(("rows", "flagged"), [(1000, 5), (10_000, 10)])
def test_a_rare_flag_keeps_the_shape_of_the_other_rows(rows, flagged):
    def trial(seed, rng):
        X, new = rng.random((rows, 2)), rng.random((300, 2))
        flag = np.arange(rows) < flagged
        y = ridge(X) + 5 * flag + 0.05 * rng.normal(size=rows)
        model = regress(seed, np.column_stack([X, flag]), y)
        return rmse(model.predict(np.column_stack([new, np.ones(300)])), ridge(new) + 5)

    assert over_seeds(trial, 3) < 0.3 * ridge(np.random.default_rng(0).random((999, 2))).std()


def stations(rng, labels, kind, size, training):
    """Inputs, true values and noise. The last station is the odd one."""
    X, odd = rng.random((len(labels), 2)), labels == 3
    if kind == "corner" and training:
        X[odd] = 1 - size * X[odd]
    truth, noise = ridge(X), np.full(len(X), 0.3)
    if kind == "far":
        X[:, 0] += size * labels
    if kind in ("noisy", "gain"):
        noise[odd] *= size
    truth[odd] = {"gain": size * truth, "level": size + truth}.get(kind, truth)[odd]
    return X, truth, truth + noise * rng.normal(size=len(X))


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        *[("corner", size) for size in (0.03, 0.1, 0.4)],
        *[("far", size) for size in (2, 30, 1e4)],
        *[("noisy", size) for size in (10, 100)],
        *[("gain", size) for size in (1e-3, 3, 1e3)],
        *[("level", size) for size in (20, 1e5)],
    ],
)
def test_partial_pooling_is_never_much_worse_than_pooled_or_separate_fits(kind, size):
    def trial(seed, rng):
        labels = np.repeat(range(4), [120, 120, 120, 30 if kind == "corner" else 120])
        X, _, y = stations(rng, labels, kind, size, training=True)
        new, truth, observed = stations(rng, np.full(1000, 3), kind, size, training=False)
        model = MultiDatasetRegressor(uncertainty=True, random_state=seed).fit(X, y, labels)
        peers = regress(seed, X, y), regress(seed, X[labels == 3], y[labels == 3])
        errors = [rmse(peer.predict(new), truth) for peer in peers]
        prediction = model.predict(new, 3, return_std=True)
        return rmse(prediction[0], truth), *errors, coverage(prediction, observed)

    ours, pooled, separate, covered = over_seeds(trial, 4)
    assert ours < 1.35 * min(pooled, separate)
    assert 0.85 < covered < 0.96


@pytest.mark.parametrize(("kind", "size"), [("corner", 0.1), ("far", 100), ("gain", 1e3)])
def test_sites_are_scaled_as_datasets_are(kind, size):
    labels = np.repeat(range(4), 150)
    X, _, y = stations(np.random.default_rng(0), labels, kind, size, training=True)
    X[0, 1] = -9999
    model = MultiDatasetRegressor((8,), curvature="exact", max_iter=20, random_state=0)
    expected = model.fit(X, y, labels).predict(X, labels)
    model.fit_sites({k: Site(X[labels == k], y[labels == k]) for k in range(4)})
    np.testing.assert_array_equal(model.predict(X, labels), expected)
