"""What the evidence counts as an observation, and the error bars that follow from it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes

from fitting.problems import over_seeds
from fmlm import LMClassifier, LMRegressor


def signal(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]


def sample(rows, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 5))
    return X, signal(X) + noise * rng.normal(size=rows)


def fitted(*data, **parameters):
    return LMRegressor(uncertainty=True, random_state=0, **parameters).fit(*data)


def coverage(model, X, y):
    """Of the 90% interval."""
    mean, deviation = model.predict(X, return_std=True)
    return np.mean(np.abs(y - mean) < 1.645 * deviation, axis=0)


X, Y = sample(120)
TEST = sample(2000, seed=1)


@pytest.mark.parametrize("copies", [2, 3, 12])
def test_copies_and_equal_weights_leave_the_model_as_it_was(copies):
    expected = fitted(X, Y).predict(TEST[0], return_std=True)
    for data in ((np.tile(X, (copies, 1)), np.tile(Y, copies)), (X, Y, np.full(120, copies))):
        difference = np.subtract(fitted(*data).predict(TEST[0], return_std=True), expected)
        assert np.sqrt(np.mean(difference**2, axis=1)).max() < 0.04  # a fifth of the noise


@pytest.mark.parametrize(
    "repeat",
    [
        lambda X, y, rng: (X[drawn := rng.integers(120, size=120)], y[drawn]),
        lambda X, y, rng: (X, y, rng.integers(1, 6, 120)),
        lambda X, y, rng: (X, y, rng.integers(500, 1500, 120)),
        lambda X, y, rng: (X.repeat(3, axis=0), y.repeat(3) + 0.02 * rng.normal(size=360)),
    ],
    ids=["bootstrap", "importance", "populations", "close replicates"],
)
def test_repeats_do_not_hide_the_noise(repeat):
    def trial(seed, rng):
        model = fitted(*repeat(*sample(120, seed + 10), rng))
        return model.score(*TEST), coverage(model, *TEST)

    score, covered = over_seeds(trial, 8)
    assert score > 0.8
    assert 0.85 < covered < 0.95


def test_many_measurements_of_a_few_cases_pin_down_their_means():
    rng = np.random.default_rng(0)
    cases, means = rng.integers(2, size=(12, 6)), rng.normal(size=12)
    targets = means.repeat(400) + rng.normal(size=4800)
    table = pd.DataFrame(cases.repeat(400, axis=0)).assign(y=targets)
    expected = table.groupby(list(range(6))).y.transform("mean")[::400]
    np.testing.assert_allclose(
        fitted(cases.repeat(400, axis=0), targets).predict(cases), expected, atol=0.05
    )


def test_counts_of_classes_are_observations():
    model = LMClassifier(random_state=0).fit(
        [[0], [0], [1], [1]], [0, 1, 0, 1], [600, 400, 450, 550]
    )
    np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.4, 0.55], atol=0.015)


def test_a_precise_output_beside_a_noisy_one_keeps_honest_error_bars():
    def both(rows, seed):
        inputs, first = sample(rows, seed, noise=0.05)
        return inputs, np.column_stack([first, sample(rows, seed, noise=0.6)[1][::-1]])

    shares = [coverage(fitted(*both(60, seed)), *both(1000, 99)) for seed in range(5)]
    assert np.mean(shares, axis=0).min() > 0.82


@pytest.mark.parametrize("alpha", [0, 1e-6])
def test_error_bars_survive_a_network_that_passes_through_every_row(alpha):
    inputs, targets = sample(60, noise=0)
    model = fitted(inputs, targets, alpha=alpha)
    assert coverage(model, *sample(1000, 1, noise=0)) > 0.85
    assert model.predict(inputs, return_std=True)[1].max() < 0.05


def test_a_linear_fit_goes_on_until_the_evidence_has_settled():
    rng = np.random.default_rng(0)
    inputs, noise = rng.normal(size=(60, 30)), rng.normal(size=60)
    model = LMRegressor((), random_state=0).fit(inputs, noise)
    assert model.n_effective_weights_ < 15
    assert model.predict(rng.normal(size=(1000, 30))).std() < 0.4


@pytest.mark.parametrize("alpha", ["auto", 0])
@pytest.mark.parametrize("seed", range(3))
def test_error_bars_after_early_stopping_are_of_the_errors_size(alpha, seed):
    inputs, targets = load_diabetes(return_X_y=True)
    model = LMRegressor(alpha=alpha, early_stopping=True, uncertainty=True, random_state=seed)
    mean, deviation = model.fit(inputs[:300], targets[:300]).predict(inputs[300:], True)
    assert 0.7 < deviation.mean() / np.std(mean - targets[300:]) < 2.5


@pytest.mark.parametrize("estimator", [LMRegressor, LMClassifier])
def test_survey_weights_on_discrete_inputs_are_relative(estimator):
    rng = np.random.default_rng(0)
    answers, weights = rng.integers(2, size=(600, 7)), rng.integers(50, 200, 600)
    targets = answers @ rng.normal(size=7) + rng.normal(size=600)
    targets = targets if estimator is LMRegressor else targets > np.median(targets)
    whole, scaled = (
        estimator(random_state=0).fit(answers, targets, each) for each in (weights, weights / 77)
    )
    assert whole.n_effective_weights_ == pytest.approx(scaled.n_effective_weights_, rel=0.1)


def test_a_lookup_table_that_is_seen_often_is_learned():
    cells = np.array([(i, j) for i in range(6) for j in range(6)]).repeat(12, axis=0)
    values = np.random.default_rng(0).normal(size=(6, 6))[*cells.T]
    assert fitted(cells, values).score(cells, values) > 0.99
