"""A site finishes a shared model on its own rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import fmlm
from fmlm.network import Architecture, Network, Scaling
from fmlm.network.mixing import best_shares, mixed


def rows(count, seed, sign=1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 4))
    return X, sign * (np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]) + rng.normal(0, 0.2, count)


@pytest.fixture(scope="module")
def shared():
    return fmlm.MultiDatasetRegressor((12,), random_state=0).fit_sites(
        {"a": rows(600, 0), "b": rows(600, 1)}
    )


@pytest.mark.parametrize(
    ("count", "sign", "most"), [(5, 1, 0.9), (60, 1, 0.6), (60, -1, 1.02), (600, -1, 1.02)]
)
def test_it_gains_from_a_model_that_suits_and_loses_nothing_to_one_that_does_not(
    shared, count, sign, most
):
    own, (X, y) = rows(count, 2, sign), rows(2000, 3, sign)
    before = shared.predict(X, "a")
    models = shared.finish(*own, "a"), fmlm.LMRegressor((12,), random_state=0).fit(*own)
    finished, alone = (np.linalg.norm(model.predict(X) - y) for model in models)
    assert finished < most * alone
    np.testing.assert_array_equal(shared.predict(X, "a"), before)


@pytest.mark.parametrize("hidden", [(), (4,), (4, 3)])
def test_it_is_an_ordinary_regressor_on_the_same_columns(tmp_path, hidden):
    X, y = rows(120, 0)
    frame = pd.DataFrame(X, columns=list("pqrs")).assign(site=np.repeat(["a", "b"], 60))
    model = fmlm.MultiDatasetRegressor(hidden, dataset_column="site", random_state=0).fit(frame, y)
    home = model.finish(frame[:60], y[:60], sample_weight=np.arange(60))
    fmlm.save(home, tmp_path / "home")
    np.testing.assert_allclose(
        fmlm.load(tmp_path / "home").predict(frame[list("srqp")]), home.predict(X)
    )
    with pytest.raises(ValueError, match="finish takes one dataset at a time"):
        model.finish(frame, y)


@pytest.mark.parametrize("hidden", [(), (3,), (3, 2)])
def test_a_mix_predicts_the_weighted_mean(hidden):
    rng, architecture = (
        np.random.default_rng(0),
        Architecture((4, *hidden, 2), ("tanh",) * len(hidden)),
    )
    networks = [
        Network(
            architecture,
            rng.normal(size=architecture.size),
            Scaling(rng.normal(size=4), rng.lognormal(size=4)),
            Scaling(rng.normal(size=2), rng.lognormal(size=2)),
        )
        for _ in range(3)
    ]
    X, shares = rows(20, 0)[0], np.array([0, 0.3, 0.7])
    expected = np.average([network.predict(X, 1) for network in networks], 0, shares)
    np.testing.assert_allclose(mixed(networks, shares).predict(X, 1), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_the_shares_are_the_best_on_the_simplex(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(50, 4)) @ rng.lognormal(size=(4, 4))
    found = minimize(
        lambda shares: np.linalg.norm(errors @ shares),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(best_shares(errors), found.x, atol=1e-4)
