import numpy as np
import pandas as pd
import pytest

import fmlm
from fmlm import fedopt

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform([300, 0], [400, 1e-3], (400, 2)), columns=["kelvin", "flow"])
Y = 1000 + 50 * np.sin(X.kelvin / 20) + 4e4 * X.flow
SITES = {"a": (X[:150], Y[:150]), "b": (X[150:][["flow", "kelvin"]], Y[150:])}


def test_it_is_a_run_on_rows_that_are_standardised_together(tmp_path):
    settings = {"rounds": 20, "server": fedopt.FedAdam(0.03), "seed": 3}
    fmlm.save(fedopt.fit_regressor(SITES, (8,), **settings), tmp_path / "model")
    inputs, targets = ((table - table.mean()) / table.std(ddof=0) for table in (X, Y))
    clients = {"a": (inputs[:150], targets[:150]), "b": (inputs[150:], targets[150:])}
    result = fedopt.run(fedopt.NetworkModel((2, 8, 1), seed=3), clients, **settings)
    expected = Y.mean() + Y.std(ddof=0) * result.predict(inputs)
    np.testing.assert_allclose(fmlm.load(tmp_path / "model").predict(X), expected, atol=1e-3)


@pytest.mark.parametrize("width", [4, 30, 300])
def test_the_default_rate_suits_any_width(width):
    assert fedopt.fit_regressor(SITES, (width,), rounds=100, epochs=3).score(X, Y) > 0.9


def test_bad_sites_are_named():
    with pytest.raises(fmlm.federated.SiteError, match="site 'c' refused: y contains NaN"):
        fedopt.fit_regressor(SITES | {"c": (X, Y * np.nan)}, rounds=1)
    with pytest.raises(ValueError, match="no sites"):
        fedopt.fit_regressor({}, rounds=1)


def test_sgd_that_blows_up_without_overflowing_is_an_error():
    model, clients = fedopt.NetworkModel((2, 30, 1)), {"a": (X[:150], Y[:150])}
    with pytest.raises(fedopt.RoundError, match="lower client_rate"):
        fedopt.run(model, clients, rounds=2, server=fedopt.FedAdam())
    assert fedopt.run(model, clients, rounds=1, client_rate=1e-3).history[0].train_loss > 1e5
