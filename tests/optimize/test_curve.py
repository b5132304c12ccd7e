"""`Curve` and its result, against linear theory and lmfit."""

import numpy as np
import pytest
import scipy.stats
from numba import njit
from numpy.testing import assert_allclose
from scipy.optimize import OptimizeWarning

from fmlm import Curve, curve_fit

X = np.linspace(0, 20, 120)
NOISE = np.random.default_rng(0).standard_normal(120)


def peak(x, height, centre, width, offset):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + offset


def line(x, slope, level):
    return slope * x + level


def decay(x, a, tau):
    return a * np.exp(-x / tau)


Y = peak(X, 4, 14, 0.8, 0.2) + 0.05 * NOISE


@pytest.mark.parametrize("model", [peak, njit(peak)])
def test_a_fixed_parameter_is_one_less(model):
    fit = Curve(model, fixed={"centre": 14}, bounds={"width": (0, None)}).fit(X, Y)
    params, covariance = curve_fit(lambda x, a, w, c: peak(x, a, 14, w, c), X, Y, [4, 1, 0])
    assert_allclose(list(fit.params.values()), np.insert(params, 1, 14), rtol=1e-6)
    assert_allclose(fit.covariance, np.insert(np.insert(covariance, 1, 0, 0), 1, 0, 1), rtol=1e-3)
    assert (fit.fixed, fit.dof, fit.interval("centre")) == (("centre",), 117, (14, 14))


def test_a_jacobian_with_a_fixed_parameter():
    def slopes(x, slope, level):
        return np.column_stack([x, x**0])

    fit = Curve(line, fixed={"slope": 2}, jac=slopes).fit(X, 2 * X + NOISE)
    assert fit.params["level"] == pytest.approx(NOISE.mean())
    assert fit.stderr["level"] == pytest.approx(scipy.stats.sem(NOISE))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize(("hint", "centre"), [(5.3, 5), (13, 14)])
def test_a_start_for_one_parameter_chooses_the_peak(unit, hint, centre):
    y = Y + peak(X, 1, 5, 0.5, -0.2)
    fit = Curve(peak, {"centre": hint * unit}, {"offset": 0}).fit(X * unit, y)
    assert fit.params["centre"] == pytest.approx(centre * unit, rel=0.01)


def test_signatures():
    def shaped(x, a=2.0, b=1, form="line"):
        return a * x + b

    assert list(Curve(shaped).fit(X, Y).params) == ["a", "b"]
    fit = Curve(lambda x, *p: np.polyval(p, x), {"slope": 1, "level": 0}).fit(X, Y)
    assert_allclose(list(fit.params.values()), np.polyfit(X, Y, 1))


@pytest.mark.parametrize("absolute", [False, True])
def test_a_line_has_the_textbook_intervals_and_bands(absolute):
    x, y, new = X[:9] + 1e3, X[:9] + 0.3 * NOISE[:9], np.array([990, 1001, 1010])
    fit = Curve(line).fit(x, y, 0.5, absolute)
    theory = scipy.stats.linregress(x, y)
    squares = np.sum((x - x.mean()) ** 2)
    noise = 0.5 if absolute else theory.stderr * np.sqrt(squares)
    quantile = (scipy.stats.norm if absolute else scipy.stats.t(7)).ppf(0.975)
    sides = np.array([-1, 1]) * quantile
    assert_allclose(
        fit.interval("slope", 0.95), theory.slope + sides * noise / np.sqrt(squares), 1e-4
    )
    middle, leverage = line(new, *theory[:2]), 1 / 9 + (new - x.mean()) ** 2 / squares
    assert_allclose(fit.predict(new, return_std=True), [middle, noise * np.sqrt(leverage)], 1e-4)
    for kind, own in (("confidence", 0), ("prediction", 1)):
        expected = middle + np.outer(sides, noise * np.sqrt(own + leverage))
        assert_allclose(fit.predict_interval(new, 0.95, kind), expected, 1e-4)


def test_statistics_and_profiles_agree_with_lmfit():
    lmfit = pytest.importorskip("lmfit")
    x, y = X[:30:3], decay(X[:30:3], 1, 4) + 0.1 * NOISE[:10]
    ours, theirs = Curve(decay).fit(x, y), lmfit.Model(decay).fit(y, x=x, a=1, tau=4)
    assert_allclose(
        [ours.chi2, ours.reduced_chi2, ours.aic, ours.bic, ours.r2, ours.correlation[0, 1]],
        [
            theirs.chisqr,
            theirs.redchi,
            theirs.aic,
            theirs.bic,
            theirs.rsquared,
            theirs.params["a"].correl["tau"],
        ],
        rtol=1e-4,
    )
    (_, low), _, (_, high) = theirs.conf_interval(sigmas=[0.9])["tau"]
    assert_allclose(ours.interval("tau", 0.9), [low, high], rtol=2e-3)
    assert_allclose(
        ours.predict(x, True)[1],
        theirs.eval_uncertainty(sigma=1) / scipy.stats.t(8).ppf(0.841345),
        rtol=5e-3,
    )


def test_profile_intervals_cover_a_skewed_parameter(problem_set):
    below, inside, above = problem_set("spots").coverage(600)[0]
    assert 0.63 < inside < 0.73
    assert abs(below - above) < 0.06


def test_open_and_bounded_intervals():
    x, y = X[:10], decay(X[:10], 1, 12) + 0.1 * NOISE[:10]
    fit = Curve(decay, bounds={"tau": (0, None)}).fit(x, y)
    assert fit.interval("tau", 0.99)[1] == np.inf
    fit = Curve(decay, bounds={"tau": (0, 5)}).fit(x, y)
    low, high = fit.interval("tau")
    assert 2 < low < high == 5
    assert fit.at_bound == ("tau",)


def test_a_single_free_parameter_and_counts():
    counts = np.random.default_rng(0).poisson(3, 400)
    fit = Curve(lambda x, rate: rate, loss="poisson").fit(np.arange(4.0), counts[:4])
    for end in fit.interval("rate"):
        drop = scipy.stats.poisson.logpmf(counts[:4], [[counts[:4].mean()], [end]]).sum(axis=1)
        assert drop[0] - drop[1] == pytest.approx(0.5, rel=1e-3)
    fit = Curve(lambda x, rate: rate, loss="poisson").fit(np.arange(400.0), counts)
    assert_allclose(fit.predict_interval([0.0]), [[1], [6]])


def test_the_report():
    with pytest.warns(OptimizeWarning, match="`spare`"):
        fit = Curve(lambda x, a, m, w, c, spare: peak(x, a, m, w, c), fixed={"c": 0.2}).fit(X, Y)
    rows = {row.split()[0]: row.split()[1:] for row in str(fit).splitlines()}
    assert float(rows["m"][0]) == pytest.approx(fit.params["m"], abs=0.01 * fit.stderr["m"])
    assert float(rows["m"][2]) == pytest.approx(fit.stderr["m"], rel=0.01)
    assert float(rows["a,"][1]) == pytest.approx(fit.correlation[0, 2], abs=1e-3)
    assert float(rows["AIC"][0]) == pytest.approx(fit.aic, abs=0.01)
    assert (rows["c"], rows["spare"][1:]) == (["0.2", "fixed"], ["not", "determined"])
    assert np.isfinite(fit.predict(X, True)[1]).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"start": {"center": 5}}, "'center'.* height, centre"),
        ({"start": [1, 2, 3, 4]}, "dict"),
        ({"start": {"width": -1}, "bounds": {"width": (0, None)}}, "`width` is -1"),
        ({"fixed": {"width": np.nan}}, "finite number for `width`"),
        ({"fixed": {"width": -1}, "bounds": {"width": (0, 1)}}, "outside its bounds"),
        ({"fixed": dict.fromkeys(["height", "centre", "width", "offset"], 1)}, "nothing is left"),
        ({"bounds": {"width": (1, 1)}}, "use `fixed`"),
        ({"bounds": {"width": 0}}, "bounds of `width`"),
        ({"restarts": -1}, "restarts"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Curve(peak, **options).fit(X, Y)
