"""Partial pooling, masks and datasets added later."""

import numpy as np
import pytest

from fmlm import LMRegressor, MultiDatasetRegressor, RandomMasks
from fmlm.experiments import three_functions


def station(X, twist):
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + twist * np.cos(3 * X[:, 1])


def stations(twists, rows, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(twists)), rows)
    X = rng.uniform(-1, 1, (len(labels), 3))
    return X, station(X, np.array(twists)[labels]) + 0.05 * rng.normal(size=len(X)), labels


PROBES = np.random.default_rng(99).uniform(-1, 1, (1000, 3))


def error(predicted, twist):
    return np.sqrt(np.mean((predicted - station(PROBES, twist)) ** 2))


def test_pooling_beats_separate_and_pooled_fits():
    twists = np.linspace(-0.4, 0.4, 8)
    X, y, labels = stations(twists, 25)
    model = MultiDatasetRegressor(random_state=0).fit(X, y, labels)
    pooled = LMRegressor(random_state=0).fit(X, y).predict(PROBES)
    errors = [
        [
            error(model.predict(PROBES, d), twist),
            error(pooled, twist),
            error(
                LMRegressor(random_state=0).fit(X[labels == d], y[labels == d]).predict(PROBES),
                twist,
            ),
        ]
        for d, twist in enumerate(twists)
    ]
    ours, *others = np.mean(errors, axis=0)
    assert ours < 0.6 * min(others)


def test_similarity_tells_like_from_unlike():
    def similarity(twists):
        model = MultiDatasetRegressor(random_state=0).fit(*stations(twists, 80))
        return np.array(list(model.similarity_.values()))

    assert similarity([0, 0, 0, 0]).min() > 0.99
    odd_one_out = similarity([0, 0, 0, 0, 0, 0, 1.5])
    assert odd_one_out[-1] < 0.7 < odd_one_out[:-1].min()


@pytest.mark.parametrize("sharing", [None, RandomMasks()])
def test_datasets_of_any_level_and_scale_all_fit_well(sharing):
    X, y, labels = stations([0] * 5, 150)
    levels, scales = np.array([0, 1e6, -3, 0, 40]), np.array([1, 1, 1e-4, 1e5, 7])
    model = MultiDatasetRegressor((80,), sharing=sharing, random_state=0)
    model.fit(X, levels[labels] + scales[labels] * y, labels)
    for d in range(5):
        assert error((model.predict(PROBES, d) - levels[d]) / scales[d], 0) < (
            0.1 if sharing else 0.04
        )


def test_datasets_of_one_row_or_one_value_do_no_harm():
    X, y, labels = stations([0] * 4, 60)
    labels[0], y[labels == 3] = 9, 0.5
    model = MultiDatasetRegressor(random_state=0).fit(X, y, labels)
    assert error(model.predict(PROBES, 1), 0) < 0.07
    np.testing.assert_allclose(model.predict(PROBES, 3), 0.5, atol=0.02)


def test_each_dataset_gets_its_own_error_bars():
    X, y, labels = stations([0, 0.3], 400)
    y[labels == 1] += 0.4 * np.random.default_rng(1).normal(size=400)
    model = MultiDatasetRegressor(uncertainty=True, random_state=0).fit(X, y, labels)
    deviations = [np.median(model.predict(PROBES, d, return_std=True)[1]) for d in (0, 1)]
    noises = (y - station(X, 0.3 * labels)).reshape(2, -1).std(axis=1)
    misfits = [error(model.predict(PROBES, d), twist) for d, twist in enumerate([0, 0.3])]
    np.testing.assert_allclose(deviations, np.hypot(noises, misfits), rtol=0.1)


@pytest.mark.parametrize("sharing", [None, RandomMasks()])
@pytest.mark.parametrize(("level", "scale"), [(0, 1), (500, 100)])
def test_an_added_dataset_borrows_strength_and_changes_nothing(sharing, level, scale):
    model = MultiDatasetRegressor((60,), sharing=sharing, uncertainty=True, random_state=0)
    model.fit(*stations([-0.3, 0, 0.3], 200))
    before = [model.predict(PROBES, d, return_std=True) for d in range(3)]
    X, y, _ = stations([0.15], 20, seed=1)
    model.add_dataset(X, level + scale * y, "new")
    np.testing.assert_array_equal(
        [model.predict(PROBES, d, return_std=True) for d in range(3)], before
    )
    alone = LMRegressor(random_state=0).fit(X, y).predict(PROBES)
    assert error((model.predict(PROBES, "new") - level) / scale, 0.15) < 0.8 * error(alone, 0.15)


def test_new_units_learn_what_the_frozen_network_cannot():
    X, y, _ = stations([0], 400, seed=1)
    errors = []
    for new_units in (0, 10):
        model = MultiDatasetRegressor((8,), random_state=0).fit(*stations([0, 0.1], 200))
        model.add_dataset(X, y + np.sin(5 * X[:, 2]), "new", new_units=new_units)
        errors.append(error(model.predict(PROBES, "new") - np.sin(5 * PROBES[:, 2]), 0))
    assert errors[1] < 0.05 < errors[0]


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"curvature": "exact"},
        {"method": "average"},
        {"sharing": None},
        {"sharing": None, "alpha": "auto"},
    ],
    ids=str,
)
def test_the_papers_task(parameters):
    X, y, labels = three_functions.rows()
    model = three_functions.model(random_state=2, **parameters).fit(X, y, labels)
    assert model.result_.reason == "goal"
    assert model.n_iter_ <= (2000 if "method" in parameters else 40)
    squares = (model.predict(X, labels) - y) ** 2
    assert squares.reshape(3, -1).mean(axis=1).max() <= three_functions.GOAL


def test_the_papers_functions_are_orthogonal_in_order():
    grid, targets = three_functions.surfaces()
    np.testing.assert_allclose(targets[0], np.sinc(grid[:, 0]) * np.sinc(grid[:, 1]))
    np.testing.assert_allclose(np.triu(targets @ targets.T, 1), 0, atol=1e-10)
