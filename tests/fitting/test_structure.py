"""Fine structure is not taken for noise, nor noise for structure."""

import itertools

import numpy as np
import pytest

from fitting.problems import over_seeds, regress, ridge, rmse
from fmlm import LMClassifier, LMRegressor


def corners(inputs):
    return np.array(list(itertools.product([0, 1], repeat=inputs)))


@pytest.mark.parametrize("estimator", [LMClassifier, LMRegressor])
@pytest.mark.parametrize("bits", [2, 3, 5])
@pytest.mark.parametrize("seed", range(3))
def test_parity(estimator, bits, seed):
    X = corners(bits)
    assert estimator(random_state=seed).fit(X, X.sum(1) % 2).score(X, X.sum(1) % 2) > 0.99


@pytest.mark.parametrize(("rows", "turns"), [(80, 2), (200, 3)])
def test_spirals(rows, turns):
    def trial(seed, _):
        angle = np.linspace(1, 2 * np.pi * turns, rows)
        arm = angle[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
        X, y = np.vstack([arm, -arm]), np.repeat(["left", "right"], rows)
        return LMClassifier(random_state=seed).fit(X, y).score(X, y)

    assert over_seeds(trial, 3) > 0.9


@pytest.mark.parametrize(
    ("periods", "rows", "noise"), [(6, 80, 0.1), (10, 150, 0.1), (10, 250, 0.3)]
)
def test_quick_waves(periods, rows, noise):
    def trial(seed, rng):
        x, new = rng.random((rows, 1)), rng.random((1000, 1))
        y = np.sin(2 * np.pi * periods * x) + noise * rng.normal(size=x.shape)
        return regress(seed, x, y).score(new, np.sin(2 * np.pi * periods * new))

    assert over_seeds(trial, 3) > 0.8


@pytest.mark.parametrize(("factors", "copies"), [(4, 1), (5, 1), (5, 3), (7, 1)])
@pytest.mark.parametrize("effect", [0.5, 4])
def test_a_noisy_factorial_is_not_interpolated(factors, copies, effect):
    def trial(seed, rng):
        X = corners(factors)
        truth = effect * (X[:, 0] - X[:, 1])
        y = truth + rng.normal(size=len(X))
        return rmse(regress(seed, X.repeat(copies, 0), y.repeat(copies)).predict(X), truth)

    assert over_seeds(trial, 8) < 0.65  # interpolation gives 1


@pytest.mark.parametrize(("rows", "inputs"), [(30, 1), (100, 2), (100, 10), (1000, 5)])
def test_noise_is_not_learned(rows, inputs):
    def trial(seed, rng):
        model = regress(seed, rng.normal(size=(rows, inputs)), rng.normal(size=rows))
        return model.predict(rng.normal(size=(1000, inputs))).std()

    assert over_seeds(trial) < 0.25


@pytest.mark.parametrize(("rows", "inputs"), [(150, 1), (400, 2), (600, 4)])
def test_a_fit_without_noise_goes_on_while_it_gains(rows, inputs):
    def trial(seed, rng):
        X, new = rng.random((2, rows, inputs))
        default, patient = (
            rmse(regress(seed, X, ridge(X), **each).predict(new), ridge(new))
            for each in ({}, {"tol": 0, "max_iter": 300})
        )
        return np.log(default / patient)

    assert np.exp(over_seeds(trial, 3)) < 2.5
