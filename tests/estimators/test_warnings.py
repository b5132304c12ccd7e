import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import fmlm

X = np.random.default_rng(0).normal(size=(400, 3))
SIGNAL, NOISE = np.sin(2 * X[:, 0]) + X[:, 1], np.tile([0.0, 1.0], 200)
FITS = {
    "regressor": lambda X, y, **settings: fmlm.LMRegressor(**settings).fit(X, y),
    "classifier": lambda X, y, **settings: fmlm.LMClassifier(**settings).fit(X, y > 0.5),
    "datasets": lambda X, y, **settings: fmlm.MultiDatasetRegressor(**settings).fit(
        X, y, np.arange(400) < 200
    ),
    "sites": lambda X, y, **settings: fmlm.MultiDatasetRegressor(**settings).fit_sites(
        {"a": (X, y)}
    ),
}
pytestmark = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


def test_max_iter_warns_at_the_callers_line(fit):
    with pytest.warns(ConvergenceWarning, match="max_iter=3") as caught:
        fit(X, SIGNAL, max_iter=3)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_constant_model_warns(fit):
    with pytest.warns(ConvergenceWarning, match="constant"):
        fit(X[:200].repeat(2, axis=0), NOISE, random_state=0)


@pytest.mark.parametrize("settings", [{}, {"callback": lambda epoch: True}, {"max_time": 1e-9}])
def test_a_stop_that_was_asked_for_or_earned_is_silent(fit, settings):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit(X, SIGNAL + NOISE, random_state=0, **settings)
    assert not caught
