"""Small inputs on which similar tools fail."""

import tracemalloc

import numpy as np
import pytest

from fmlm import LMClassifier, LMRegressor


def rmse(predicted, expected):
    return np.sqrt(np.mean((predicted - expected) ** 2, axis=0))


def surface(X):
    return np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1]


def sample(rows, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 2))
    return X, surface(X) + noise * rng.normal(size=rows)


PROBES = sample(1000, seed=99)[0]


def fitted(X, y, sample_weight=None, **parameters):
    return LMRegressor(**{"random_state": 0} | parameters).fit(X, y, sample_weight)


@pytest.mark.parametrize("alpha", ["auto", 0])
def test_a_wide_network_on_few_rows_trains_in_the_dual_form(alpha):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(38, 2000)), rng.normal(size=(38, 3))
    X[:, 1:] = X[:, 1:] / 10 + (y @ rng.normal(size=(3, 1999)))
    # Its curvature would take 160 GB.
    model = fitted(X, y, hidden_layer_sizes=(100,), alpha=alpha, goal=1e-3)
    assert (model.result_.kernel, model.result_.reason) == ("dual", "goal")


@pytest.mark.parametrize(
    ("hidden", "curvature", "weights"),
    [((9100,), "exact", "200,201"), ((4000, 4000), "auto", "16,092,001")],
)
def test_a_fit_too_large_for_memory_is_refused_before_allocating(hidden, curvature, weights):
    X = np.zeros((100_000, 20), np.float32)
    LMRegressor(max_iter=0).fit(X[:9], X[:9, 0])
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=rf"{weights} weights.*GiB.*Shrink hidden_layer"):
            LMRegressor(hidden, curvature=curvature).fit(X, X[:, 0])
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("alpha", ["auto", 0])
def test_duplicate_columns_on_a_straight_line(alpha):
    X = np.repeat(np.linspace(0, 1, 50)[:, None], 3, axis=1)
    model = fitted(X, 2 * X[:, 0] + 1, alpha=alpha)
    assert all(np.isfinite(layer).all() for layer in model.coefs_)
    assert model.predict([[0.505] * 3]) == pytest.approx(2.01, abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_xor(seed):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = fitted(X, y, hidden_layer_sizes=(5,), alpha=0, random_state=seed)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-6)


def test_a_column_of_targets_is_a_vector_of_them():
    X, y = sample(60)
    vector, column = fitted(X, y).predict(X), fitted(X, y[:, None]).predict(X)
    assert column.shape == (60,)
    np.testing.assert_array_equal(vector, column)


def test_outputs_of_very_different_size_fit_equally_well():
    X, y = sample(300)
    other = surface(X[:, ::-1]) + y - surface(X)
    errors = rmse(
        fitted(X, np.column_stack([y, 1e6 * other])).predict(PROBES) / [1, 1e6],
        np.column_stack([surface(PROBES), surface(PROBES[:, ::-1])]),
    )
    assert errors.max() < min(0.025, 1.5 * errors.min())


@pytest.mark.parametrize(
    ("parameters", "rounding"),  # which a long fit amplifies
    [
        ({}, 1e-5),
        ({"max_iter": 15}, 1e-8),
        ({"alpha": 0.1}, 1e-6),
        ({"loss": "huber", "max_iter": 20}, 1e-6),
    ],
)
@pytest.mark.parametrize("rows", [30, 120])
def test_whole_weights_are_repeats(rows, parameters, rounding):
    X, y = sample(rows)
    counts = np.random.default_rng(1).integers(3, size=rows)
    X[counts == 0], y[counts == 0] = 1e30, -1e30  # they must not reach the scaling
    weighted = fitted(X, y, counts, **parameters)
    repeated = fitted(X.repeat(counts, axis=0), y.repeat(counts), **parameters)
    np.testing.assert_allclose(weighted.predict(PROBES), repeated.predict(PROBES), atol=rounding)


@pytest.mark.parametrize("total", [1, 1e9])
def test_the_scale_of_fractional_weights_does_not_matter(total):
    X, y = sample(100)
    weights = np.random.default_rng(1).uniform(0.5, 1.5, 100)
    np.testing.assert_allclose(
        fitted(X, y, weights * total / weights.sum()).predict(PROBES),
        fitted(X, y, weights / weights.mean()).predict(PROBES),
        atol=1e-4,
    )


def test_each_output_gets_its_own_error_bars():
    X, _ = sample(800)
    noise = np.array([0.01, 0.5])
    y = np.column_stack([surface(X), surface(X[:, ::-1])])
    model = fitted(X, y + noise * np.random.default_rng(1).normal(size=y.shape), uncertainty=True)
    np.testing.assert_allclose(np.median(model.predict(PROBES, True)[1], axis=0), noise, rtol=0.1)


def test_error_bars_widen_away_from_the_data():
    X, y = sample(100)
    inside, outside = fitted(X, y, uncertainty=True).predict([[0, 0], [3, -3]], True)[1]
    assert 0.03 < inside < 0.07 < outside / 3


@pytest.mark.parametrize("alpha", ["auto", 0])
def test_constant_columns_and_targets(alpha):
    X, y = sample(100)
    padded = fitted(
        np.column_stack([X, np.full(100, 0.1)]), y, alpha=alpha, hidden_layer_sizes=(5,)
    )
    assert padded.coefs_[0].shape == (3, 5)
    assert (
        rmse(padded.predict(np.column_stack([PROBES, np.full(1000, 7.0)])), surface(PROBES)) < 0.06
    )
    blind = fitted(np.full((100, 2), 0.1), y, alpha=alpha, uncertainty=True)
    mean, deviation = blind.predict(PROBES[:3], True)
    np.testing.assert_allclose(mean, y.mean(), atol=1e-6)
    np.testing.assert_allclose(deviation, y.std(), rtol=0.02)
    np.testing.assert_array_equal(fitted(X, np.full(100, 0.3), alpha=alpha).predict(PROBES), 0.3)


@pytest.mark.parametrize("rows", [100, 3000])
def test_inputs_far_from_zero(rows):
    X, y = sample(rows)
    far = rmse(fitted(1.7e9 + 50 * X, y).predict(1.7e9 + 50 * PROBES), surface(PROBES))
    assert far == pytest.approx(rmse(fitted(X, y).predict(PROBES), surface(PROBES)), rel=0.1)


@pytest.mark.parametrize(
    ("parameters", "reason"), [({}, None), ({"alpha": 0, "tol": 0}, "stalled")]
)
def test_equal_inputs_with_different_targets_stop(parameters, reason):
    model = fitted([[0], [0], [1], [1]], [0, 1, 2, 3], goal=0, **parameters)
    assert model.result_.reason in ([reason] if reason else ["converged", "stalled"])
    assert "objective" in model.result_.message
    np.testing.assert_allclose(model.predict([[0], [1]]), [0.5, 2.5], atol=1e-6 if reason else 0.4)


@pytest.mark.parametrize("seed", range(5))
def test_a_noisy_sine_is_smooth_by_default(seed):
    X, grid = np.linspace(-1, 1, 41)[:, None], np.linspace(-1, 1, 500)[:, None]
    y = np.sin(2 * np.pi * X[:, 0]) + 0.1 * np.random.default_rng(seed).normal(size=41)
    model = fitted(X, y, random_state=seed)
    assert rmse(model.predict(grid), np.sin(2 * np.pi * grid[:, 0])) < 0.08
    assert 5 < model.n_effective_weights_ < 20
    assert model.result_.reason == "converged"


@pytest.mark.parametrize("rows", [100, 30_000])
def test_one_seed_gives_the_same_bits_on_any_threads_and_leaves_numpy_alone(rows):
    X, y = sample(rows)
    before = np.random.get_state()  # noqa: NPY002
    one, *others = (fitted(X, y, n_jobs=jobs, max_iter=20).predict(PROBES) for jobs in (1, 2, 2))
    fitted(X, y, random_state=None, max_iter=2)
    np.testing.assert_array_equal(others, [one, one])
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@pytest.mark.parametrize(
    ("rows", "inputs", "hidden"),
    [(50, 1, (30,)), (400, 1, (10,)), (1000, 2, (30,)), (6000, 1, (8, 6))],
)
def test_reduced_precision_never_sets_the_floor(rows, inputs, hidden):
    X = np.random.default_rng(0).uniform(-1, 1, (rows, inputs))
    y = np.sin(2 * X).sum(axis=1)
    model = fitted(X, y, hidden_layer_sizes=hidden, alpha=0, tol=0, goal=1e-13)
    assert np.mean((model.predict(X) - y) ** 2) <= 1e-13


@pytest.mark.parametrize("size", [5, 1e3, 1e4, 1e9])
def test_huber_ignores_outliers_of_any_size(size):
    X, y = sample(500)
    y[:25] += size * np.random.default_rng(1).uniform(1, 2, 25)
    assert rmse(fitted(X, y, loss="huber").predict(PROBES), surface(PROBES)) < 0.03


def test_a_classifier_copes_with_separable_and_with_uninformative_data():
    X, _ = sample(400)
    model = LMClassifier(random_state=0).fit(X, X[:, 0] * X[:, 1] > 0)
    assert model.score(PROBES, PROBES[:, 0] * PROBES[:, 1] > 0) > 0.96
    assert model.result_.reason == "converged"
    labels = np.random.default_rng(1).choice(3, 400, p=[0.85, 0.1, 0.05])
    shares = LMClassifier(random_state=0).fit(X, labels).predict_proba(PROBES)
    assert rmse(shares, np.bincount(labels) / 400).max() < 0.04


@pytest.mark.parametrize("periods", [7, 10])
def test_a_quick_wave_is_not_taken_for_noise(periods):
    rng = np.random.default_rng(0)
    X, grid = rng.random((300, 1)), np.linspace(0.02, 0.98, 1000)[:, None]
    model = fitted(X, np.sin(2 * np.pi * periods * X[:, 0]) + 0.05 * rng.normal(size=300))
    assert rmse(model.predict(grid), np.sin(2 * np.pi * periods * grid[:, 0])) < 0.05
