"""Rows and outputs that are not independent do not pass for more evidence than they are."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fitting.problems import coverage, over_seeds, regress, ridge, rmse
from fmlm import LMClassifier
from fmlm.network import Scaling
from fmlm.training.datasets import Dataset


def judged(model, reference, inputs, noise, rng):
    """The error of the first output over the reference's, and its coverage."""
    new = rng.random((2000, inputs))
    truth = ridge(new)
    prediction = [part.reshape(2000, -1)[:, 0] for part in model.predict(new, return_std=True)]
    ratio = rmse(prediction[0], truth) / rmse(reference.predict(new), truth)
    return ratio, coverage(prediction, truth + noise * rng.normal(size=2000))


@pytest.mark.parametrize(("inputs", "cases", "times"), [(5, 40, 10), (5, 150, 3), (2, 60, 6)])
@pytest.mark.parametrize(
    ("shared", "scatter", "jitter"), [(2, 0.5, 0), (1.5, 1.5, 0), (0, 2, 0), (2, 0, 0.003)]
)
def test_replicates_do_as_well_as_their_means(inputs, cases, times, shared, scatter, jitter):
    def trial(seed, rng):
        X = rng.random((cases, inputs))
        Y = ridge(X) + shared * rng.normal(size=cases) + scatter * rng.normal(size=(times, cases))
        rows = np.tile(X, (times, 1)) + jitter * rng.normal(size=(Y.size, inputs))
        raw, averaged = regress(seed, rows, Y.ravel()), regress(seed, X, Y.mean(axis=0))
        return judged(raw, averaged, inputs, np.hypot(shared, scatter), rng)

    ratio, covered = over_seeds(trial)
    assert ratio < 1.15
    assert 0.85 < covered < 0.95


@pytest.mark.parametrize(("rows", "outputs"), [(200, 3), (150, 12)])
@pytest.mark.parametrize("correlation", [0.5, 0.9, 0.9999])
def test_outputs_that_share_noise_do_as_well_as_one(rows, outputs, correlation):
    def trial(seed, rng):
        X = rng.random((rows, 5))
        noise = np.sqrt(correlation) * rng.normal(size=(rows, 1))
        noise = noise + np.sqrt(1 - correlation) * rng.normal(size=(rows, outputs))
        Y = ridge(X)[:, None] + 2 * noise
        return judged(regress(seed, X, Y), regress(seed, X, Y[:, 0]), 5, 2, rng)

    ratio, covered = over_seeds(trial, 3)
    assert ratio < 1.1
    assert 0.85 < covered < 0.95


@pytest.mark.parametrize(("rows", "spread"), [(150, 0.5), (150, 1), (150, 2), (700, 0.5), (700, 2)])
def test_uneven_weights_cost_no_more_than_their_effective_rows(rows, spread):
    def trial(seed, rng):
        X, weights = rng.random((rows, 5)), np.exp(spread * rng.normal(size=rows))
        y, kish = ridge(X) + 2 * rng.normal(size=rows), weights.sum() ** 2 / (weights @ weights)
        fewer = regress(seed, X[: round(kish)], y[: round(kish)])
        return judged(regress(seed, X, y, weights), fewer, 5, 2, rng)

    ratio, covered = over_seeds(trial)
    assert ratio < 1.1
    assert (0.85 if rows * spread < 1000 else 0.7) < covered < 0.95  # as docs/networks.md warns


@pytest.mark.parametrize(("rows", "inputs", "odds"), [(6000, 8, -6.5), (1500, 5, -4.5)])
@pytest.mark.parametrize("strength", [0, 1.5])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_rare_class_does_as_well_as_a_line(rows, inputs, odds, strength, class_weight):
    def trial(seed, rng):
        X = rng.normal(size=(rows + 40_000, inputs))
        y = rng.random(len(X)) < expit(odds + strength * (X[:, 0] - X[:, 1]) + 1.5 * (not strength))
        weights = np.where(y[rows:], 1 / y.mean(), 1) if class_weight else None
        ours, line = (
            log_loss(
                y[rows:], m.fit(X[:rows], y[:rows]).predict_proba(X[rows:]), sample_weight=weights
            )
            for m in (
                LMClassifier(class_weight=class_weight, random_state=seed),
                LogisticRegression(class_weight=class_weight),
            )
        )
        return ours / line

    assert over_seeds(trial, 3) < 1.12


@pytest.mark.parametrize(("rows", "questions"), [(200, 5), (2000, 8)])
def test_whole_survey_weights_are_not_counts(rows, questions):
    def trial(seed, rng):
        answers, weights = rng.integers(2, size=(rows, questions)), rng.integers(50, 200, rows)
        truth = (answers - 0.5) @ rng.normal(size=questions)
        y, errors = truth + rng.normal(size=rows), []
        for each in weights, weights / 77:
            chances = (
                LMClassifier(random_state=seed).fit(answers, y > 0, each).predict_proba(answers)
            )
            numbers = regress(seed, answers, y, each).predict(answers)
            errors.append([rmse(chances[:, 1], norm.cdf(truth)), rmse(numbers, truth)])
        return np.divide(*errors)

    np.testing.assert_allclose(over_seeds(trial, 3), 1, atol=0.03)


@pytest.mark.parametrize(
    "changes",
    [
        lambda X, y, k: (
            X[: 28 + k].repeat(10, axis=0),
            y[: 28 + k].repeat(10),
            [1] * 280 + [1e-3] * 10 * k,
        ),
        lambda X, y, k: (X.repeat(9 + k, axis=0), y.repeat(9 + k)),
        lambda X, y, k: (np.r_[X, X + 1e-6 * k], np.r_[y, y]),
        lambda X, y, k: (X, y, np.full(len(y), 40 + 1e-6 * k)),
    ],
    ids=["a light point more", "a copy more", "copies moved", "weights not whole"],
)
def test_a_small_change_in_the_data_is_a_small_change_in_the_model(changes):
    def trial(seed, rng):
        X, new = rng.random((40, 5)), rng.random((500, 5))
        y = ridge(X) + rng.normal(size=40)
        before, after = (regress(seed, *changes(X, y, k)).predict(new) for k in (0, 1))
        return rmse(before, after) / rmse(before, ridge(new))

    assert over_seeds(trial) < 0.15


@pytest.mark.parametrize("rows", [1, 247, 3000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbourhoods_equal_a_plain_formula(rows, dtype):
    rng = np.random.default_rng(rows)
    X, y = rng.random((rows, 3)).astype(dtype), rng.integers(3, size=(rows, 2)).astype(dtype)
    weights, points = rng.random((rows, 1)), np.hstack([X, y])[:300].astype(float)
    unscaled = Scaling.identity(3), Scaling.identity(2)
    found = Dataset(X, y, weights).neighbours(points, 0.2, *unscaled, classes=0, threads=2)

    squares = ((points[:, None, :3] - X) ** 2).sum(axis=2)
    kernel = weights[:, 0] * np.maximum(1 - (squares / 0.04) ** 2, 0)
    beyond = np.where(squares < 0.04, np.inf, squares)
    np.testing.assert_allclose(found.weight, kernel.sum(axis=1))
    np.testing.assert_allclose(found.copies, (kernel * (points[:, None, 3:] == y).all(2)).sum(1))
    np.testing.assert_allclose(found.sums, kernel @ y, atol=1e-12)
    np.testing.assert_allclose(found.squares, kernel @ y**2, atol=1e-12)
    np.testing.assert_allclose(found.distance, beyond.min(axis=1), rtol=1e-5)
    if rows > 1:
        np.testing.assert_array_equal(found.nearest, y[beyond.argmin(axis=1)])
