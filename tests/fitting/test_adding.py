"""Datasets that are added beside earlier ones which were all alike."""

import copy

import numpy as np
import pytest

from fmlm import MultiDatasetRegressor


def measure(rows, seed, gain=1.0, level=0.0, box=(-2, 2)):
    rng = np.random.default_rng(seed)
    X = rng.uniform(*box, (rows, 2))
    return X, level + gain * (np.sin(2 * X[:, 0]) + X[:, 1] + 0.05 * rng.normal(size=rows))


@pytest.fixture(scope="module")
def earlier():
    return MultiDatasetRegressor(random_state=0).fit(*measure(900, 0), np.arange(900) % 3)


@pytest.mark.parametrize(("gain", "level"), [(1.3, 0), (-1, 0), (1000, 0), (0.001, 5), (1, 100)])
def test_one_that_differs_is_learned(earlier, gain, level):
    model = copy.deepcopy(earlier).add_dataset(*measure(300, 1, gain, level), "new")
    assert model.score(*measure(500, 2, gain, level), "new") > 0.995


@pytest.mark.parametrize("box", [(-0.2, 0.2), (1.5, 1.9)])
def test_rows_from_a_corner_do_not_spoil_the_rest(earlier, box):
    X, y = measure(100, 1, box=box)
    drift = 0.03 * np.sin(12 * X[:, 0])  # as in a station's first days
    model = copy.deepcopy(earlier).add_dataset(X, y + drift, "new")
    assert model.score(*measure(500, 2), "new") > 0.95


def test_much_noise_is_not_taken_for_a_larger_scale(earlier):
    X, y = measure(200, 1)
    y += 5 * np.random.default_rng(2).normal(size=200)
    assert copy.deepcopy(earlier).add_dataset(X, y, "new").score(*measure(500, 2), "new") > 0.8


def test_new_units_reach_inputs_that_the_network_never_saw(earlier):
    model = copy.deepcopy(earlier).add_dataset(*measure(150, 1, box=(10, 14)), "new", new_units=6)
    assert model.score(*measure(500, 2, box=(10, 14)), "new") > 0.97


def test_a_flag_is_not_a_number_of_units(earlier):
    with pytest.raises(ValueError, match="new_units must be an integer"):
        copy.deepcopy(earlier).add_dataset(*measure(20, 1), "new", new_units=True)
