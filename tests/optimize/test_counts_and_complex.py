"""The Poisson loss, and complex data."""

import numpy as np
import pytest
import scipy.optimize
from numba import njit
from numpy.testing import assert_allclose
from scipy.stats import poisson

from fmlm import Curve, curve_fit, curve_fit_many, least_squares

RNG = np.random.default_rng(0)
T = np.linspace(0, 10, 50)
W = np.geomspace(10, 1e6, 40)


def decay(t, a, tau, floor):
    return a * np.exp(-t / tau) + floor


def impedance(w, series, parallel, tau):
    return series + parallel / (1 + 1j * w * tau)


COUNTS = RNG.poisson(decay(T, 30, 2, 0.5))
Z = impedance(W, 20, 300, 2e-4) + RNG.normal(size=(40, 2)) @ [1, 1j]


@pytest.mark.parametrize("start", [None, [20, 1, 1], [20, 0.1, -3], [20, 0.01, 0]])
def test_counts_get_the_most_likely_fit(start):
    best = scipy.optimize.minimize(
        lambda p: -poisson.logpmf(COUNTS, decay(T, *p)).sum(),
        [30, 2, 0.5],
        method="Nelder-Mead",
        tol=1e-10,
    ).x
    found, covariance = curve_fit(decay, T, COUNTS, start, loss="poisson")
    assert_allclose(found, best, rtol=1e-4)
    shape = decay(T, 1, best[1], 0)
    slopes = np.stack([shape, best[0] * T / best[1] ** 2 * shape, T**0])
    assert_allclose(covariance, np.linalg.inv(slopes / decay(T, *best) @ slopes.T), rtol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_a_background_of_zero_is_not_passed(seed):
    counts = np.random.default_rng(seed).poisson(decay(T, 30, 0.4, 0))
    free = Curve(decay, {"a": 20, "tau": 1, "floor": 1}, loss="poisson").fit(T, counts)
    held = Curve(decay, {"a": 20, "tau": 1}, {"floor": 0}, loss="poisson").fit(T, counts)
    assert free.chi2 <= held.chi2 + 1e-3
    assert free.predict(T).min() > -1e-6


def test_spots_are_unbiased(problem_set):
    spots = problem_set("spots")
    fits = curve_fit_many(spots.spot, spots.PIXELS, spots.counts(1500), spots.START, loss="poisson")
    assert fits.success.all()
    errors = np.median(fits.stderr, axis=0)
    assert np.all(np.abs(fits.params.mean(axis=0) - spots.TRUTH) < 0.2 * errors)
    assert_allclose(fits.params.std(axis=0), errors, rtol=0.15)


def test_missing_counts_in_a_batch():
    keep = np.arange(50) % 7 != 3
    fits = curve_fit_many(
        decay, T, [np.where(keep, COUNTS, np.nan)], loss="poisson", nan_policy="omit"
    )
    found, covariance = curve_fit(decay, T[keep], COUNTS[keep], loss="poisson")
    assert_allclose(fits.params[0], found, rtol=1e-4)
    assert_allclose(fits.covariance[0], covariance, rtol=1e-3)


def test_what_counts_refuse():
    with pytest.raises(ValueError, match="negative"):
        curve_fit(decay, T, COUNTS - 1, loss="poisson")
    with pytest.raises(ValueError, match="sigma"):
        curve_fit_many(decay, T, [COUNTS], sigma=1, loss="poisson")
    with pytest.raises(ValueError, match="curve_fit"):
        least_squares(np.sin, 1, loss="poisson")


def stacked(values):
    return np.concatenate([np.real(values), np.imag(values)])


@pytest.mark.parametrize("model", [impedance, njit(impedance)])
@pytest.mark.parametrize("sigma", [None, 2.0, np.abs(Z), np.abs(Z) + 50j])
def test_complex_data_are_their_two_parts(model, sigma):
    both = (
        None
        if sigma is None
        else stacked(np.broadcast_to(sigma * (1 if np.iscomplexobj(sigma) else 1 + 1j), 40))
    )
    expected = scipy.optimize.curve_fit(
        lambda w, *p: stacked(impedance(w, *p)), W, stacked(Z), [20, 300, 2e-4], both
    )
    fits = curve_fit_many(model, W, [Z], sigma=sigma)
    named = Curve(model).fit(W, Z, sigma)
    for params, covariance in (
        curve_fit(model, W, Z, sigma=sigma),
        (fits.params[0], fits.covariance[0]),
        (list(named.params.values()), named.covariance),
    ):
        assert_allclose(params, expected[0], rtol=1e-5)
        assert_allclose(covariance, expected[1], rtol=1e-2)


@pytest.mark.parametrize("wrap", [lambda f: f, njit])
def test_a_complex_jacobian_and_complex_x(wrap):
    def model(s, a, tau):
        return a / (1 + s * tau)

    def slopes(s, a, tau):
        return np.stack((1 / (1 + s * tau), -a * s / (1 + s * tau) ** 2)).T

    found = curve_fit(wrap(model), 1j * W, Z - 20, [200, 1e-4], jac=wrap(slopes))
    for ours, expected in zip(found, curve_fit(model, 1j * W, Z - 20), strict=True):
        assert_allclose(ours, expected, rtol=1e-3)


def test_complex_gaps_matrices_and_bands():
    z = np.where(np.arange(40) == 3, complex(1, np.nan), Z)
    expected = curve_fit(impedance, np.delete(W, 3), np.delete(Z, 3))[0]
    assert_allclose(
        curve_fit(impedance, W, z, sigma=np.eye(40), nan_policy="omit")[0], expected, 1e-5
    )
    assert_allclose(curve_fit_many(impedance, W, [z], nan_policy="omit").params[0], expected, 1e-5)
    low, high = Curve(impedance).fit(W, Z).predict_interval(W)
    assert 0.8 < np.mean((stacked(low) < stacked(Z)) & (stacked(Z) < stacked(high))) < 0.99
    with pytest.raises(TypeError, match="complex"):
        curve_fit(impedance, W, Z.real)
