"""Fits with no start, or with one that leads nowhere."""

import math

import numpy as np
import pytest
from numba import njit
from numpy import exp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import OptimizeWarning

from fmlm import curve_fit, curve_fit_many

X = np.linspace(500, 600, 80)
NOISE = np.random.default_rng(0).standard_normal(80)
TRUTH = [40, 548, 7, 3]


def peak(x, height, centre, width, floor):
    return height * exp(-0.5 * ((x - centre) / width) ** 2) + floor


def wave(x, a, w, phase):
    return a * np.sin(w * x + phase)


Y = peak(X, *TRUTH) + NOISE
BEST = curve_fit(peak, X, Y, TRUTH)[0]


def counted(model, calls):
    def watched(x, a, b, c, d):
        calls.append((a, b, c, d))
        return model(x, a, b, c, d)

    return watched


@pytest.mark.filterwarnings("ignore")
def test_many_families_in_any_units(problem_set):
    families = problem_set("families")
    missed = []
    for name in families.TUNED | families.HELD_OUT:
        for seed in range(4):
            problem = families.problem(name, seed)
            found = curve_fit(*problem[:3])[0]
            if families.cost(problem, found) > families.cost(problem, problem.truth):
                missed.append((name, seed))
    assert len(missed) <= 4, missed


@pytest.mark.filterwarnings("ignore")
def test_nist_with_no_start(problem_set, data_dir):
    cost = problem_set("families").cost
    right = [
        cost(s, curve_fit(s.model, s.x, s.y)[0]) <= 1.0001 * cost(s, s.certified)
        for s in problem_set("nist").load(data_dir)[::2]
    ]
    assert sum(right) >= 25


def test_it_is_repeatable_and_silent():
    assert_array_equal(curve_fit(peak, X, Y)[0], curve_fit(peak, X, Y)[0])
    assert_allclose(curve_fit(peak, X, Y)[0], BEST, rtol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_it_stays_within_bounds(seed):
    rng, calls = np.random.default_rng(seed), []
    lower, upper = BEST - 10 ** rng.uniform(-1, 3, 4), BEST + 10 ** rng.uniform(-1, 3, 4)
    upper[seed % 4] = np.inf
    found = curve_fit(counted(peak, calls), X, Y, bounds=(lower, upper))[0]
    assert_allclose(np.abs(found), BEST, rtol=1e-4)
    assert np.all((calls >= lower) & (calls <= upper))


def test_a_plainly_good_fit_is_not_searched():
    x, calls = np.linspace(-3, 5, 80), []
    curve_fit(counted(peak, calls), x, peak(x, 2, 1.3, 0.8, 0.5) + 0.02 * NOISE)
    assert len(calls) < 60


def test_limits_on_the_calls():
    calls = []
    with pytest.warns(OptimizeWarning, match="`b`, `c`"):
        curve_fit(counted(peak, calls), X, Y, restarts=0)
    assert len(calls) < 100
    for limit in (200, 350, 600):
        calls.clear()
        curve_fit(counted(peak, calls), X, Y, maxfev=limit)
        assert len(calls) <= limit + 20


@pytest.mark.parametrize("seed", range(6))
def test_a_wave_gets_its_lowest_frequency_and_a_positive_height(seed):
    rng, x = np.random.default_rng(seed), 1e3 * np.arange(80.0)
    truth = [2, rng.uniform(0.2, 2.5) * 1e-3, rng.uniform(-3, 3)]
    found = curve_fit(wave, x, wave(x, *truth) + 0.01 * NOISE)[0]
    assert_allclose(found[:2], truth[:2], rtol=0.01)
    assert found[2] == pytest.approx(truth[2], abs=0.01)


@pytest.mark.parametrize(
    ("start", "bounds"),
    [
        ([1, 1, 1, 0], (-np.inf, np.inf)),
        ([1, 400, 3, 0], (-np.inf, np.inf)),
        ([0, 590, 0, 0], (0, np.inf)),
        ([10, 502, 1, 0], ([0, 500, 0.5, 0], [99, 600, 20, 99])),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_start_that_leads_nowhere(start, bounds):
    assert_allclose(curve_fit(peak, X, Y, start, bounds=bounds)[0], BEST, rtol=1e-4)


def test_a_start_chooses_among_sound_minima():
    y = Y + peak(X, 6, 585, 3, 0)
    assert curve_fit(lambda x, a, m, s: peak(x, a, m, s, 3), X, y, [5, 584, 2])[0][1] > 580


@pytest.mark.parametrize("start", [100, 300, 300.5])
def test_the_place_of_a_jump(start):
    x = np.arange(400.0)
    y = np.where(x < 123.5, 4, -1) + 0.2 * np.resize(NOISE, 400)
    with pytest.warns(OptimizeWarning, match="determine `t`\\."):
        found = curve_fit(lambda x, t, a, b: np.where(x < t, a, b), x, y, [start, 0, 0])[0]
    assert 123 < found[0] <= 124


@pytest.mark.parametrize("start", [None, [1, 1e-3], [50 * exp(-0.25 * 2000), 0.25]])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_height_of_1e_minus_216(start):
    years = np.arange(2000.0, 2012)
    y = 50 * exp(0.25 * (years - 2000)) + NOISE[:12]
    near_zero = curve_fit(lambda x, a, k: a * exp(k * x), years - 2000, y, [50, 0.25])
    found = curve_fit(lambda x, a, k: a * exp(k * x), years, y, start)
    assert found[0][1] == pytest.approx(near_zero[0][1], rel=1e-4)
    assert found[1][1, 1] == pytest.approx(near_zero[1][1, 1], rel=0.02)


def test_a_model_that_raises_for_most_values():
    def strict(x, a, centre, variance, floor):
        if abs(centre - 550) > 60:
            raise IndexError("outside the table")
        return peak(x, a, centre, math.sqrt(variance), floor)

    assert curve_fit(strict, X, Y)[0][2] == pytest.approx(BEST[2] ** 2, rel=1e-4)
    with pytest.raises(NameError):
        curve_fit(lambda x, a: undefined, X, Y)  # noqa: F821
    with pytest.raises(ValueError, match="search found no better start"):
        curve_fit(lambda x, a: x * np.nan, X, Y)


def test_ctrl_c_ends_a_search():
    calls = []

    def interrupted(*arguments):
        if len(calls) == 200:
            raise KeyboardInterrupt
        return peak(*arguments)

    with pytest.raises(KeyboardInterrupt):
        curve_fit(counted(interrupted, calls), X, Y)


def test_outliers_and_weights():
    y = Y + 300 * (np.arange(80) % 13 == 5)
    assert_allclose(curve_fit(peak, X, y, loss="cauchy")[0], BEST, rtol=0.1)
    assert_allclose(curve_fit(peak, X, y, sigma=1 + 1e6 * (y > 200))[0], BEST, rtol=0.1)


@pytest.mark.parametrize(
    "form", ["shuffled", "series", "frame", "dict", "rows", "columns", "object"]
)
def test_x_as_users_hold_it(form):
    pd = pytest.importorskip("pandas")
    order = np.random.default_rng(0).permutation(80)
    x, read = {
        "shuffled": (X[order], lambda x: x),
        "series": (pd.Series(X[order], order), lambda x: x),
        "frame": (pd.DataFrame({"name": "a", "nm": X[order]}), lambda x: x["nm"]),
        "dict": ({"nm": X[order]}, lambda x: x["nm"]),
        "rows": (np.stack([NOISE, X[order]]), lambda x: x[1]),
        "columns": (np.column_stack([NOISE, X[order]]), lambda x: x[:, 1]),
        "object": (None, lambda x: X[order] - 500),
    }[form]
    found = curve_fit(lambda x, a, m, s, c: peak(read(x), a, m, s, c), x, Y[order])[0]
    assert_allclose(found[[0, 2, 3]], BEST[[0, 2, 3]], rtol=1e-4)


@pytest.mark.parametrize("pointwise", [True, False])
def test_many_points_are_sampled_where_the_model_allows(pointwise):
    x, sizes = np.linspace(500, 600, 6000), []

    def model(x, a, m, s, c):
        sizes.append(len(x))
        return peak(x, a, m, s, c) * (1 if pointwise else len(x) / 6000)

    y = peak(x, *TRUTH) + np.random.default_rng(0).standard_normal(6000)
    assert_allclose(curve_fit(model, x, y)[0], TRUTH, rtol=0.02)
    assert (sizes.count(6000) < 200) == pointwise


@pytest.mark.parametrize("compiled", [False, True])
def test_a_batch_searches_without_a_start_or_on_request(compiled):
    model, centres = njit(peak) if compiled else peak, np.linspace(510, 590, 6)
    rows = peak(X, 40, centres[:, None], 3, 3) + NOISE
    fits = curve_fit_many(model, X, rows, n_jobs=2)
    assert_allclose(fits.params[:, 1], centres, atol=0.3)
    assert_array_equal(fits.params[2], curve_fit(model, X, rows[2])[0])
    assert_array_equal(curve_fit_many(model, X, rows, [1, 1, 1, 0]).params[:, 1], 1)
    asked = curve_fit_many(model, X, rows, [1, 1, 1, 0], restarts=True)
    assert_allclose(asked.params, fits.params, rtol=1e-4)
    moved = curve_fit_many(model, X + 1e4 * np.arange(6)[:, None], rows, x_per_row=True)
    assert_allclose(moved.params[:, 1], centres + 1e4 * np.arange(6), atol=0.3)


def test_a_call_that_would_never_end_is_given_up():
    def stepped(x, a, centre, width, floor):
        for _ in range(int(min(abs(width), 1e18)) + 300):  # as a solver does for a stiff equation
            (lambda: None)()
        return peak(x, a, centre, width, floor)

    assert_allclose(curve_fit(stepped, X, Y, [1, 400, 3, 0], restarts=2)[0], BEST, rtol=1e-4)
