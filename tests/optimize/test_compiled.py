"""Models compiled with Numba."""

import _thread
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from fmlm import curve_fit, curve_fit_many, least_squares

GAIN = 1.0
X = np.linspace(0, 4, 30)
Y = 3 * np.exp(-0.7 * X) + 0.05 * np.random.default_rng(0).standard_normal(30)


@njit
def decay(x, a, k):
    return a * np.exp(-k * x)


@njit
def slopes(x, a, k):
    return np.stack((np.exp(-k * x), -a * x * np.exp(-k * x))).T


@pytest.fixture
def interpreted_calls(monkeypatch):
    """Counts the calls that reach a compiled function from Python."""
    calls = []
    dispatch = type(decay).__call__

    def call(self, *arguments):
        calls.append(arguments)
        return dispatch(self, *arguments)

    monkeypatch.setattr(type(decay), "__call__", call)
    return calls


def assert_same_fit(found, expected, rtol=1e-7):
    assert_allclose(found[0], expected[0], rtol=rtol)
    assert_allclose(found[1], expected[1], rtol=1e3 * rtol)


@pytest.mark.parametrize(
    "options", [{}, {"jac": slopes, "sigma": 1 + X}, {"bounds": (0, 2), "loss": "cauchy"}]
)
def test_no_python_in_the_loop(options, interpreted_calls):
    strided = np.column_stack([X, X])[:, 0]
    found = curve_fit(decay, strided, Y, **options)
    assert not interpreted_calls
    assert_same_fit(found, curve_fit(decay.py_func, X, Y, **options))


def test_columns_of_a_data_frame():
    frame = pytest.importorskip("pandas").DataFrame({"x": X, "y": Y})
    assert_same_fit(curve_fit(decay, frame["x"], frame["y"]), curve_fit(decay, X, Y))


def test_two_dimensional_xdata(interpreted_calls):
    @njit
    def plane(xy, a, b):
        return a * xy[0] + np.exp(b * xy[1])

    points = np.random.default_rng(0).random((30, 2))
    params, _ = curve_fit(plane, points.T, 2 * points[:, 0] + np.exp(-points[:, 1]))
    assert not interpreted_calls
    assert_allclose(params, [2, -1])


def test_least_squares_with_arrays_and_numbers(interpreted_calls):
    @njit
    def fun(p, x, y, first, scale):
        return scale * (decay(x, p[0], p[1]) - y)[first:]

    args = (np.arange(30, dtype=np.int32), Y.astype(np.float32), 2, 0.5)
    result = least_squares(fun, [1, 1], args=args)
    assert len(interpreted_calls) == 1  # which tells how many residuals there are
    expected = least_squares(lambda p: fun(p, *args), [1, 1])
    assert_allclose(result.x, expected.x, rtol=1e-12)
    assert result.fun.size == 28


def test_what_has_no_entry_point_is_interpreted():
    @njit
    def fun(p, data):
        return decay(data[0], p[0], p[1]) - data[1]

    expected = curve_fit(decay, X, Y)
    assert_allclose(least_squares(fun, [1, 1], args=((X, Y),)).x, expected[0], rtol=1e-6)
    assert_same_fit(curve_fit(decay, X, Y, jac="cs"), expected, 1e-6)
    assert_allclose(curve_fit(njit(lambda x, c: c), X, Y)[0], Y.mean())


def test_float32_values_and_a_declared_signature():
    @njit("float32[:](float64[:], float64, float64)")
    def single(x, a, k):
        return decay(x, a, k).astype(np.float32)

    assert_same_fit(curve_fit(single, X, Y), curve_fit(decay, X, Y), 1e-4)


def test_exceptions_are_the_models_own():
    @njit
    def picky(x, a, k):
        if a > 5:
            raise OverflowError("too tall")
        return decay(x, a, k)

    with pytest.raises(OverflowError, match="too tall"):
        curve_fit(picky, X, 10 * Y)
    with pytest.raises(ValueError, match="30 values where 29"):
        curve_fit(picky, X, Y[1:])
    with pytest.raises(TypeError, match="not enough arguments"):
        curve_fit(picky, X, Y, [1.0])
    fits = curve_fit_many(picky, X, np.outer([1, 10, 1, 1] * 20, Y), n_jobs=2)
    assert list(fits.errors) == list(range(1, 80, 4))
    assert isinstance(fits.errors[1], OverflowError)
    assert fits.success.sum() == 60


def test_a_recompiled_model_is_fitted_as_it_is_now(monkeypatch):
    monkeypatch.setitem(globals(), "GAIN", 1.0)
    model = njit(lambda x, a: GAIN * a * x)
    assert_allclose(curve_fit(model, X, 6 * X, [1])[0], 6)
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    model.recompile()
    assert_allclose(curve_fit(model, X, 6 * X, [1])[0], 3)


def test_parallel_models_do_not_abort_a_batch():
    script = (
        "import numpy as np, numba, fmlm; x = np.linspace(0, 1, 50); "
        "f = numba.njit(lambda x, a: np.exp(a * x), parallel=True); "
        "fits = fmlm.curve_fit_many(f, x, np.exp(np.outer(np.ones(500), 2 * x)), n_jobs=2); "
        "assert np.allclose(fits.params, 2)"
    )
    environment = {**os.environ, "NUMBA_THREADING_LAYER": "workqueue"}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0


def test_ctrl_c_ends_a_compiled_batch():
    @njit
    def slow(x, a, k):
        total = np.zeros_like(x)
        for i in range(20_000):
            total += decay(x, a, k + i * 1e-9)
        return total / 20_000

    curve_fit(slow, X, Y)
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        curve_fit_many(slow, X, np.tile(Y, (100_000, 1)), n_jobs=2)
    timer.join()
