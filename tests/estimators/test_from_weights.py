import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.neural_network import MLPRegressor

import fmlm
from fmlm import LMRegressor

X = np.random.default_rng(0).normal(size=(200, 3))
Y = np.column_stack([np.sin(X[:, 0]) + X[:, 1], X[:, 1] * X[:, 2]])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu", "identity"])
@pytest.mark.parametrize(("hidden", "y"), [((), Y), ((7,), Y[:, 0]), ((5, 4), Y)])
def test_it_predicts_as_the_mlp_whose_weights_it_has(activation, hidden, y, tmp_path):
    mlp = MLPRegressor(hidden_layer_sizes=hidden, activation=activation, max_iter=5).fit(X, y)
    model = LMRegressor.from_weights(mlp.coefs_, mlp.intercepts_, activation)
    fmlm.save(model, tmp_path / "model")
    for twin in model, fmlm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(twin.predict(X), mlp.predict(X), atol=1e-12)
        assert (twin.n_iter_, twin.result_.reason, twin.hidden_layer_sizes) == (0, "given", hidden)
        assert all(map(np.array_equal, twin.coefs_, mlp.coefs_))


def test_a_warm_start_goes_on_from_the_weights_in_the_scale_and_names_of_its_rows():
    frame = pd.DataFrame(X * [1e4, 1, 1e-3] + [1e6, 0, 0], columns=list("abc"))
    rough = LMRegressor((9,), tol=0.05, random_state=0).fit(frame, 1e3 * Y)
    model = LMRegressor.from_weights(rough.coefs_, rough.intercepts_).set_params(warm_start=True)
    model.fit(frame, 1e3 * Y)
    assert model.loss_curve_[0] < 1.5 * rough.loss_curve_[-1]
    assert model.score(frame[list("cab")], 1e3 * Y) > 0.99


def test_each_layer_may_have_its_own_activation():
    model = LMRegressor.from_weights([[[2]], [[3]], [[5]]], [[0], [-1], [1]], ["tanh", "relu"])
    np.testing.assert_allclose(
        model.predict(X[:, :1]), 5 * np.maximum(3 * np.tanh(2 * X[:, 0]) - 1, 0) + 1
    )


@pytest.mark.parametrize(
    ("coefs", "intercepts", "activation", "message"),
    [
        ([], [], "tanh", "an array for each layer"),
        (np.ones((2, 2)), [[0, 0]], "tanh", "coefs must be a list"),
        ([[[1, 1]]], [[0]], "tanh", r"got \(1, 2\) and \(1,\)"),
        ([[[1, 1]], [[1, 1]]], [[0, 0], [0, 0]], "tanh", r"coefs\[1\] has 1 rows.* 2 units"),
        ([[[np.nan]]], [[0]], "tanh", r"coefs\[0\] contains NaN"),
        ([[[1]], [[1]]], [[0], [0]], "gelu", "activation must be"),
        ([[[1]], [[1]]], [[0], [0]], ["tanh", "relu"], "each of the 1 hidden"),
    ],
)
def test_layers_that_do_not_fit_are_refused(coefs, intercepts, activation, message):
    with pytest.raises(ValueError, match=message):
        LMRegressor.from_weights(coefs, intercepts, activation)
