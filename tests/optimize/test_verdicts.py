"""What a fit says of itself: failures, undetermined parameters and error bars."""

import numpy as np
import pytest
from numpy import exp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.optimize import OptimizeWarning

from fmlm import curve_fit, curve_fit_many, least_squares, leastsq

X = np.linspace(1, 10, 40)
NOISE = np.random.default_rng(0).standard_normal(40)


def saturation(x, top, half):
    return top * x / (half + x)


def test_a_runaway_is_named_and_is_no_success():
    y = X + 0.2 * X**2  # bends the wrong way
    result = least_squares(lambda p: saturation(X, *p) - y, [1, 1], bounds=(0, np.inf))
    assert (result.status, result.success) == (-7, False)
    assert "`x[" in result.message
    for start in ([1, 1], None):
        with pytest.raises(RuntimeError, match=r"`(top|half)` runs away"):
            curve_fit(saturation, X, y, start, bounds=(0, np.inf))
    with pytest.warns(RuntimeWarning, match="runs away"):
        assert leastsq(lambda p: saturation(X, *np.abs(p)) - y, [1, 1])[1] == 7
    fits = curve_fit_many(saturation, X, [y, saturation(X, 3, 2)], [1, 1], bounds=(0, np.inf))
    assert_array_equal(fits.success, [False, True])
    assert "runs away" in fits.message(0)


def test_a_runaway_whose_curve_fits_is_a_warning():
    y = 2 + 1e-3 * X + 0.01 * NOISE
    with pytest.warns(OptimizeWarning, match="`tau`"):
        found, covariance = curve_fit(
            lambda x, a, tau: a * exp(-x / tau), X, y, [1, 5], bounds=(0, np.inf)
        )
    assert found[0] == pytest.approx(y.mean(), rel=1e-4)
    assert np.isinf(covariance[1, 1])


def test_a_redundant_parameter_does_not_run_away():
    result = least_squares(lambda p: p[0] * p[1] * X - 1e6 * X - 1e3 * NOISE, [1, 1])
    assert result.success


@pytest.mark.parametrize(
    ("model", "lost"),
    [
        (lambda x, a, c, k, b: a * exp(-k * x) + c, "`b`"),
        (lambda x, a, c, k, b: a * b * exp(-k * x) + c, "`a`, `b`"),
        (lambda x, a, c, k, b: a * exp(b - k * x) + c, "`a`, `b`"),
    ],
)
def test_undetermined_parameters_spare_the_others(model, lost):
    y = 3 * exp(-0.4 * X) + 1 + 0.02 * NOISE
    expected = curve_fit(lambda x, a, c, k: a * exp(-k * x) + c, X, y, [1, 1, 1], 0.02, True)[1]
    with pytest.warns(OptimizeWarning, match=f"determine {lost}\\."):
        covariance = curve_fit(model, X, y, [1, 1, 1, 1], 0.02, True)[1]
    assert_allclose(covariance[1:3, 1:3], expected[1:, 1:], rtol=1e-3)


def test_a_bad_start_names_its_parameter():
    with pytest.raises(ValueError, match="`half` is -1"):
        curve_fit(saturation, X, X, [1, -1], bounds=(0, 9))
    with pytest.raises(ValueError, match="`top` is not finite"):
        curve_fit(saturation, X, X, [np.nan, 1])
    with pytest.raises(ValueError, match=r"slope in `x\[1\]`"):
        least_squares(lambda p: p, [1, 1], lambda p: np.diag([1, np.inf]))


def test_a_spent_default_budget_states_the_calls():
    calls = []

    def crawling(x, a, b):
        calls.append(a)
        return np.array([1e3 * (b - np.sin(a)), 1e-2 * (a - 1e4), 0])

    with pytest.raises(RuntimeError, match="Set maxfev") as caught:
        curve_fit(crawling, None, np.zeros(3), [0, 0], restarts=0)
    assert f"reached {len(calls)}," in str(caught.value)


@pytest.mark.parametrize("seed", range(3))
def test_error_bars_of_an_adaptive_solver(seed):
    def swing(t, g, damping, angle, rtol=1e-3):
        def rates(_, z):
            return z[1], -g * np.sin(z[0]) - damping * z[1]

        return solve_ivp(rates, (0, 10), [angle, 0], t_eval=t, rtol=rtol, atol=1e-3 * rtol).y[0]

    truth, rng = np.array([4, 0.15, 2.5]), np.random.default_rng(seed)
    y, start = swing(X, *truth, 1e-8) + 0.05 * rng.normal(size=40), truth * 1.02
    rough = curve_fit(swing, X, y, start)[1]
    right = curve_fit(lambda t, *p: swing(t, *p, 1e-8), X, y, truth)[1]
    assert np.all(np.abs(np.log(np.diag(rough) / np.diag(right))) < 2 * np.log(2))


def test_an_exception_in_a_restart_keeps_the_fit():
    x, y = np.array([1, 2, 3, 5, 7, 10]), np.array([109, 149, 149, 191, 213, 224])
    starts = []

    def once(p):
        starts.append((p == 1).all())
        if starts[-1] and sum(starts) > 1:
            raise FloatingPointError
        return p[0] * (1 - exp(-np.maximum(p[1] * x, -50))) - y * (1 + (x == 3))

    first = least_squares(once, [1, 1], x_scale=[1e-2, 1e2])
    assert sum(starts) > 1
    assert first.success


def test_a_singular_root_is_not_polished_for_ever():
    result = least_squares(
        lambda p: [p[0] ** 3 + p[1] ** 3, 5 * p[0] - p[1] + p[1] ** 2], [0.3, 0.2]
    )
    assert result.cost < 1e-25
    assert result.njev < 70


def test_a_covariance_matrix_of_one_point():
    assert curve_fit(lambda x, a: a * x, [1.0], [5.0], None, [[4.0]], True)[1] == pytest.approx(4)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_integer_columns_do_not_overflow(library):
    x = 100_000 * np.arange(10)
    frame, y = pytest.importorskip(library).DataFrame({"x": x}), 3e-20 * x.astype(float) ** 4
    assert_allclose(curve_fit(lambda x, a: a * x**4, frame["x"], y, [1e-20])[0], 3e-20)
    assert_allclose(curve_fit(lambda t, a: a * t["x"] ** 4, frame, y, [1e-20])[0], 3e-20)


def test_an_integer_column_can_still_be_an_index():
    frame = pytest.importorskip("pandas").DataFrame({"group": [0, 1, 0, 1]})
    found = curve_fit(lambda t, a, b: np.array([a, b])[t["group"]], frame, [1, 5, 3, 7], [1, 1])[0]
    assert_allclose(found, [2, 6])


def test_xdata_of_unlike_items():
    y = np.where(X == 1, np.nan, 3 * X**2)
    assert_allclose(curve_fit(lambda d, a: a * d[0] ** d[1], (X, 2), y, nan_policy="omit")[0], 3)
