"""Networks whose dense curvature would cost too much."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

import fmlm
from fmlm.training import descent


def truth(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]


def rows(count, seed=0, noise=0.2, inputs=4):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (count, inputs))
    return X, truth(X) + noise * rng.normal(size=count)


NEW = rows(2000, 9)[0]


def rmse(predicted, expected=None):
    return np.sqrt(np.mean((predicted - (truth(NEW) if expected is None else expected)) ** 2))


@pytest.fixture
def batches(monkeypatch):
    """Small networks take the batches too, which keeps the tests quick."""
    monkeypatch.setattr(descent, "work_for_batches", lambda task: np.inf)


def regressor(kind=fmlm.LMRegressor, **parameters):
    return kind(**{"hidden_layer_sizes": (19, 13), "random_state": 0} | parameters)


def test_a_larger_network_takes_batches_and_stops_by_itself():
    X, y = rows(5000)
    model = regressor(hidden_layer_sizes=(64, 64), uncertainty=True).fit(X, y)
    assert (model.result_.kernel, model.result_.reason) == ("kronecker", "converged")
    assert rmse(model.predict(NEW)) < 0.05
    assert model.loss_curve_[-1] == pytest.approx(rmse(model.predict(X), y) ** 2, rel=1e-4)
    mean, deviation = model.predict(NEW, return_std=True)
    assert 0.87 < np.mean(np.abs(mean - rows(2000, 9)[1]) < 1.645 * deviation) < 0.93
    assert model.predict([[9, 9, -9, 9]], return_std=True)[1] > deviation.mean()


def test_dense_steps_take_over_where_they_can_afford_to():
    X, y = rows(3000, noise=0)
    model = regressor(hidden_layer_sizes=(32, 30), alpha=0, goal=3e-7).fit(X, y)
    assert model.result_.reason == "goal" and model.result_.kernel != "kronecker"
    assert (
        regressor(hidden_layer_sizes=(32, 30), max_iter=2).fit(X, y).result_.kernel == "kronecker"
    )
    assert rmse(model.predict(X), y) ** 2 <= 3e-7


@pytest.mark.parametrize("hidden", [(700, 8), (8, 700), (128, 128, 128)])
def test_wide_layers_and_networks_beyond_the_dense_limit(batches, hidden):
    X, y = rows(3000)
    assert regressor(hidden_layer_sizes=hidden, max_iter=8).fit(X, y).score(NEW, truth(NEW)) > 0.9


@pytest.mark.parametrize("alpha", [0.0, 300.0])
def test_a_line_is_that_of_ridge_regression(batches, alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 6)) @ rng.normal(size=(6, 6))
    y, w = X @ rng.normal(size=(6, 2)) + rng.normal(size=(1500, 2)), rng.integers(1, 4, 1500)
    model = fmlm.LMRegressor((), alpha=alpha, tol=0, random_state=0).fit(X, y, w)
    dense = fmlm.LMRegressor((), alpha=alpha, curvature="exact", tol=0).fit(X, y, w)
    assert rmse(model.predict(X), dense.predict(X)) < 0.02


@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu", "softplus"])
def test_each_activation_is_as_good_as_with_dense_steps(monkeypatch, activation):
    X, y = rows(2000)
    dense = regressor(activation=activation).fit(X, y)
    monkeypatch.setattr(descent, "work_for_batches", lambda task: np.inf)
    model = regressor(activation=activation).fit(X, y)
    assert rmse(model.predict(NEW), rows(2000, 9)[1]) < 1.1 * rmse(
        dense.predict(NEW), rows(2000, 9)[1]
    )
    assert 0.5 < model.n_effective_weights_ / dense.n_effective_weights_ < 2


def test_huber_resists_outliers(batches):
    X, y = rows(2000)
    y[::20] = 1e3
    assert rmse(regressor(loss="huber").fit(X, y).predict(NEW)) < 0.12


def test_sample_weights_count(batches):
    X, y = rows(3000)
    spoiled = np.arange(3000) % 3 == 0
    model = regressor().fit(X, np.where(spoiled, -y, y), np.where(spoiled, 1e-4, 1))
    assert rmse(model.predict(NEW)) < 0.1


def test_sorted_rows_do_no_harm(batches):
    X, y = rows(6000)
    order = np.argsort(X[:, 0])
    assert rmse(regressor().fit(X[order], y[order]).predict(NEW)) < 0.06


@pytest.mark.parametrize("classes", [2, 5])
def test_classes_come_close_to_their_true_probabilities(batches, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 3))
    chances = softmax(3 * np.sin(X @ rng.normal(size=(3, classes))), axis=1)
    y = (chances.cumsum(axis=1) < rng.random((8000, 1))).sum(axis=1)
    model = regressor(fmlm.LMClassifier).fit(X[:4000], y[:4000])
    assert (
        log_loss(y[4000:], model.predict_proba(X[4000:]))
        < log_loss(y[4000:], chances[4000:]) + 0.06
    )


@pytest.mark.parametrize("sharing", [None, fmlm.RandomMasks()])
def test_several_datasets(batches, tmp_path, sharing):
    (X, y), labels = rows(3000), np.repeat([0, 1, 2], [1800, 900, 300])
    model = regressor(
        fmlm.MultiDatasetRegressor, hidden_layer_sizes=(60,), sharing=sharing, uncertainty=True
    )
    model.fit(X, y + labels * (1 + 0.3 * X[:, 3]), labels)
    fmlm.save(model, tmp_path / "model")
    for label, most in enumerate([0.1, 0.15, 0.3]):
        assert rmse(model.predict(NEW, label) - label * (1 + 0.3 * NEW[:, 3])) < most
        assert not model.coefs_[label][0][~model.masks_[label][0][:-1]].any()
    np.testing.assert_array_equal(
        *(m.predict(NEW, 1, True) for m in (model, fmlm.load(tmp_path / "model")))
    )
    before = model.predict(NEW, 0)
    model.add_dataset(X[:500], y[:500] - 2, "new", new_units=3)
    assert rmse(model.predict(NEW, "new") + 2) < 0.2
    np.testing.assert_array_equal(model.predict(NEW, 0), before)


def test_the_bits_do_not_depend_on_threads_or_on_a_distant_max_time(batches):
    X, y = rows(1500)
    first, *others = (
        regressor(hidden_layer_sizes=(50, 40), max_iter=5, **more).fit(X, y).predict(NEW)
        for more in ({"n_jobs": 1}, {"n_jobs": 3}, {"max_time": 1e3})
    )
    assert all(np.array_equal(first, other) for other in others)


def test_callbacks_ctrl_c_and_warm_starts(batches):
    def interrupt(epoch):
        if epoch.number == 3:
            raise KeyboardInterrupt

    model = regressor(callback=interrupt, warm_start=True)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*rows(2000))
    history = model.loss_curve_
    model.set_params(callback=lambda epoch: epoch.number == 6).fit(*rows(2000))
    assert (model.result_.reason, model.loss_curve_[:3]) == ("callback", history)
    assert model.loss_curve_[-1] < history[-1]
    assert regressor(max_time=1e-6).fit(*rows(2000)).result_.reason == "max_time"


@pytest.mark.parametrize("size", [0, 30, 1e6])
def test_it_cannot_diverge(batches, size):
    rng, (X, y) = np.random.default_rng(0), rows(1000)
    layers = [size * rng.normal(size=shape) for shape in [(5, 20), (21, 20), (21, 1)]]
    model = fmlm.LMRegressor.from_weights([a[:-1] for a in layers], [a[-1] for a in layers], "relu")
    start = rmse(model.predict(X), y) ** 2
    model.set_params(warm_start=True, alpha=0, max_iter=10).fit(X, y)
    assert np.all(np.diff([start, *model.loss_curve_]) < 0)
    assert np.isfinite(model.predict(NEW)).all()


def test_many_rows_are_judged_by_a_sample(batches):
    X, y = rows(200_000)
    model = regressor(max_iter=6).fit(X.astype(np.float32), y)
    assert model.loss_curve_[-1] == pytest.approx(rmse(model.predict(X), y) ** 2, rel=0.03)
    assert rmse(model.predict(NEW)) < 0.1
