"""`curve_fit_many` against a loop over `curve_fit`."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import OptimizeWarning

from fmlm import curve_fit, curve_fit_many

RNG = np.random.default_rng(0)
X = np.linspace(-5, 5, 40)
TRUE = RNG.uniform([1, -1, 0.7], [3, 1, 1.5], (60, 3))
START = [2.0, 0.0, 1.0]


def peak(x, height, centre, width):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2)


Y = peak(X, *TRUE.T[..., None]) + 0.05 * RNG.standard_normal((60, 40))
SIGMA = RNG.uniform(0.5, 2, Y.shape)


@pytest.fixture(scope="module", params=["python", "compiled"])
def model(request):
    return peak if request.param == "python" else njit(peak)


def assert_rows_equal(fits, loop):
    assert fits.success.all()
    for row, (params, covariance) in enumerate(loop):
        assert_array_equal(fits.params[row], params)
        assert_array_equal(fits.covariance[row], covariance)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": SIGMA[0], "absolute_sigma": True},
        {"bounds": ([0, -0.5, 0.1], [2.5, 0.5, 9])},
        {"loss": "huber", "f_scale": 0.05, "jac": "3-point"},
    ],
)
def test_each_row_is_its_own_curve_fit(model, n_jobs, options):
    fits = curve_fit_many(model, X, Y, START, n_jobs=n_jobs, **options)
    assert_rows_equal(fits, (curve_fit(model, X, y, START, **options) for y in Y))


def test_arguments_that_differ_by_row(model):
    x, upper = X + 0.1 * SIGMA, TRUE + np.array([0.01, 1, 1])
    fits = curve_fit_many(model, x, Y, TRUE, SIGMA, bounds=(-9, upper), x_per_row=True, n_jobs=2)
    rows = zip(x, Y, TRUE, SIGMA, upper, strict=True)
    assert_rows_equal(fits, (curve_fit(model, *row[:4], bounds=(-9, row[4])) for row in rows))


def test_an_image_cube_as_users_hold_it(model):
    cube = np.asfortranarray(Y.reshape(6, 10, 40), np.float32)
    fits = curve_fit_many(model, list(X), cube, TRUE.reshape(6, 10, 3))
    assert fits.covariance.shape == (6, 10, 3, 3)
    assert np.all(np.abs(fits.params - TRUE.reshape(6, 10, 3)) < 5 * fits.stderr)
    residuals = peak(X, *fits.params[2, 3]) - cube[2, 3]
    assert fits.cost[2, 3] == pytest.approx(0.5 * residuals @ residuals)


def test_bad_rows_do_not_stop_the_rest(model):
    y, starts, sigma = Y.copy(), TRUE.copy(), np.ones_like(Y)
    y[1, 5], y[2, 5], starts[3, 0], starts[4, 0], sigma[5, 0] = np.nan, np.inf, np.nan, 99, 0
    y[6] = 0
    fits = curve_fit_many(model, X, y, starts, sigma, bounds=(-9, 9))
    assert_array_equal(fits.status[1:6], [-4, -4, -4, -3, -4])
    assert np.isnan(fits.params[1:6]).all()
    assert np.isnan(fits.covariance[1:6]).all()
    assert "outside" in fits.message(4)
    assert_allclose(peak(X, *fits.params[6]), 0, atol=1e-10)
    clean = curve_fit_many(model, X, Y[7:], TRUE[7:], 1.0, bounds=(-9, 9))
    assert_array_equal(fits.params[7:], clean.params)


def test_omitted_points(model):
    y = np.where(SIGMA > 1.7, np.nan, Y)
    y[-1] = np.nan
    fits = curve_fit_many(model, X, y, START, nan_policy="omit")
    assert not fits.success[-1]
    for row in range(59):
        params, covariance = curve_fit(model, X, y[row], START, nan_policy="omit")
        assert_allclose(fits.params[row], params, atol=1e-6)
        assert_allclose(np.diag(fits.covariance[row]), np.diag(covariance), rtol=1e-3)


def test_a_spent_budget_keeps_the_best_point():
    fits = curve_fit_many(peak, X, Y, START, max_nfev=2)
    assert_array_equal(fits.status, 0)
    assert np.isfinite(fits.params).all()


def test_a_model_that_always_raises_is_an_error():
    with pytest.raises(TypeError, match="width"):
        curve_fit_many(peak, X, Y, [1.0, 1.0])


def test_no_rows():
    assert curve_fit_many(peak, X, Y[:0], START).covariance.shape == (0, 3, 3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"Y": Y[0]}, "one row of points"),
        ({"Y": Y.T}, "40 values where 60"),
        ({"p0": TRUE[:7]}, "`p0` must broadcast"),
        ({"sigma": np.ones(60)}, "`sigma` must broadcast"),
        ({"bounds": (1, 0)}, "strictly less"),
        ({"x_per_row": True}, "x_per_row"),
        ({"Y": Y * np.nan, "nan_policy": "raise"}, "contains nan"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_arguments(change, words):
    with pytest.raises(ValueError, match=words):
        curve_fit_many(**{"f": peak, "xdata": X, "Y": Y, "p0": START, **change})


def test_an_absent_peak_leaves_the_other_its_errors():
    def two(x, *p):
        return peak(x, *p[:3]) + peak(x, *p[3:])

    dipped = Y[:1] - peak(X, 0.3, 4, 0.5)
    start, bounds = [*START, 1, 4, 0.5], ([0, -2, 0.1, 0, 3.9, 0.4], [9, 2, 3, 9, 4.1, 0.6])
    fits = curve_fit_many(two, X, dipped, start, 0.05, True, bounds=bounds)
    assert fits.success[0] and fits.params[0, 3] == 0
    shifts = 1e-6 * np.eye(6)[:4]
    slopes = [(two(X, *fits.params[0] + h) - two(X, *fits.params[0] - h)) / 2e-6 for h in shifts]
    expected = 0.05**2 * np.linalg.inv(np.inner(slopes, slopes))
    assert_allclose(fits.covariance[0, :4, :4], expected, rtol=1e-3, atol=1e-9)
    assert np.isinf(fits.stderr[0, 4:]).all()
    with pytest.warns(OptimizeWarning):
        covariance = curve_fit(two, X, dipped[0], start, 0.05, True, bounds=bounds)[1]
    assert_allclose(covariance, fits.covariance[0])
