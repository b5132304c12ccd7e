"""`leastsq` beside SciPy's, and under lmfit."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import fmlm

X = np.linspace(0, 4, 30)
Y = 3 * np.exp(-0.7 * X) + 0.05 * np.random.default_rng(0).standard_normal(30)


def residuals(p, y):
    return p[0] * np.exp(-p[1] * X) - y


def slopes(p, y):
    return np.stack([np.exp(-p[1] * X), -p[0] * X * np.exp(-p[1] * X)])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"Dfun": slopes, "col_deriv": True},
        {"epsfcn": 1e-10, "diag": [1, 2], "factor": 1},
        {"ftol": 0, "xtol": 0},
    ],
)
def test_agrees_with_scipy(options):
    ours = fmlm.leastsq(residuals, [1, 1], Y, full_output=True, **options)
    options = {name: value for name, value in options.items() if value}
    theirs = scipy.optimize.leastsq(residuals, [1, 1], Y, full_output=True, **options)
    assert_allclose(ours[0], theirs[0], rtol=1e-5)
    assert_allclose(ours[1], theirs[1], rtol=1e-3)
    assert ours[2].keys() == theirs[2].keys()
    assert 1 <= ours[4] <= 4


def test_failures():
    with pytest.warns(RuntimeWarning, match="maxfev = 4"):
        assert fmlm.leastsq(residuals, [1, 1], Y, maxfev=4)[1] == 5
    assert fmlm.leastsq(residuals, [1, 1, 1], Y, full_output=True)[1] is None
    assert fmlm.leastsq(residuals, [1, 1], Y * np.nan, full_output=True)[4] == 0
    assert fmlm.leastsq(lambda p: Y, [], full_output=True)[4] == 0
    with pytest.raises(ValueError, match="not finite"):
        fmlm.leastsq(residuals, [1, 1], Y * np.nan)


def test_a_set_step_still_moves_a_parameter_near_zero():
    found = fmlm.leastsq(lambda p: p[0] + p[1] * X - Y, [1, 1e-20], epsfcn=1e-10)[0]
    assert_allclose(found, np.polyfit(X, Y, 1)[::-1], rtol=1e-6)


@pytest.mark.parametrize("method", ["leastsq", "least_squares"])
def test_under_lmfit(method, monkeypatch):
    lmfit = pytest.importorskip("lmfit")

    def fit():
        model = lmfit.models.ExponentialModel()
        start = model.make_params(amplitude=1, decay={"value": 1, "min": 0})
        found = model.fit(Y, start, x=X, method=method).params.values()
        return [(each.value, each.stderr) for each in found]

    expected = fit()
    monkeypatch.setattr(lmfit.minimizer, "scipy_leastsq", fmlm.leastsq)
    monkeypatch.setattr(lmfit.minimizer, "least_squares", fmlm.least_squares)
    assert fit() != expected
    assert_allclose(fit(), expected, rtol=1e-3)
