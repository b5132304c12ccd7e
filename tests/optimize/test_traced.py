"""Batches of plain NumPy models, against the same models run through Python and against mpmath."""

import _thread
import inspect
import math
import threading
import tracemalloc

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

from fmlm import _core, curve_fit, curve_fit_many
from fmlm.optimize._tape import Untraceable
from fmlm.optimize._trace import trace

X = np.linspace(-3, 3, 40)
NOISE = np.random.default_rng(0).standard_normal((100, 40))


def peak(x, height, centre, width):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2)


Y = peak(X, 2, 0.3, 0.9) + 0.05 * NOISE
START = [1.5, 0, 1]


def run(model, x, params):
    params = np.array(params, float)
    limit = np.full(len(params), np.inf)
    return _core.run_program(trace(model, x, params, len(x), -limit, limit), params)


def untraced(model):
    return lambda x, *p: model(x, *np.array(p))


def assert_same_fits(ours, theirs):
    assert ours.path.startswith("traced"), ours.path
    assert theirs.path.startswith("Python")
    assert_array_equal(np.minimum(ours.status, 1), np.minimum(theirs.status, 1))
    assert np.all(np.abs(ours.params - theirs.params) <= 0.01 * theirs.stderr)
    assert_allclose(ours.stderr, theirs.stderr, rtol=0.01)


def random_shape(rng, depth):
    """A bounded function of x and two parameters."""
    if depth == 0:
        scale, shift = rng.uniform(0.3, 1), rng.uniform(-1, 1)
        return lambda x, p: scale * p * x + shift
    a, b = random_shape(rng, depth - 1), random_shape(rng, rng.integers(depth))
    combine = rng.choice(
        [
            lambda u, v: np.sin(u) + 0.3 * v,
            lambda u, v: np.exp(-u * u) * v,
            lambda u, v: u / (1 + v**2),
            lambda u, v: np.arctan2(u, 2 + np.cos(v)),
            lambda u, v: scipy.special.erf(u) - np.log1p(v**4),
            lambda u, v: np.where(X > 0.4, np.tanh(u), v),
            lambda u, v: (1 + u * u) ** (0.3 * np.sin(v)),
            lambda u, v: scipy.special.expit(u) * np.hypot(1, v),
        ]
    )
    return lambda x, p: combine(a(x, p), b(x, p))


@pytest.mark.parametrize("seed", range(25))
def test_random_expressions_fit_as_in_python(seed):
    rng = np.random.default_rng(seed)
    first, second = random_shape(rng, 2), random_shape(rng, 1)

    def model(x, a, b, c):
        return a * first(x, b) + second(x[::-1], c)

    truth = rng.uniform(0.8, 1.5, 3)
    rows = model(X, *truth) + 0.003 * NOISE
    assert_same_fits(*(curve_fit_many(f, X, rows, 1.02 * truth) for f in (model, untraced(model))))


NAMES = """sqrt exp expm1 log log1p log10 sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh
    sinc erf erfc gamma expit ndtr"""


@pytest.mark.parametrize("name", NAMES.split())
def test_slopes_are_mpmaths(name):
    mp = pytest.importorskip("mpmath")
    others = {"sinc": mp.sincpi, "expit": mp.sigmoid, "ndtr": mp.ncdf}
    exact = others.get(name) or getattr(mp, name.replace("arc", "a"))
    function = getattr(np, name, None) or getattr(scipy.special, name)
    positive = name in ("sqrt", "log", "log10", "gamma")
    x = np.array([1e-3, 0.2, 0.7, 30] if positive else [-0.7, 0, 1e-9, 0.004, 0.8])
    values, slopes = run(lambda x, p: function(x + p), x, [0.0])
    with mp.workdps(40):
        assert_allclose(values, [float(exact(mp.mpf(each))) for each in x], 1e-13)
        assert_allclose(
            slopes[:, 0], [float(mp.diff(exact, mp.mpf(each))) for each in x], 1e-10, 1e-30
        )


def test_waves_far_from_zero():
    x = np.geomspace(1e-3, 1e9, 2000) * np.resize([1, -1], 2000)
    values, slopes = run(lambda x, a: np.sin(x + a), x, [0.0])
    assert_allclose([values, slopes[:, 0]], [np.sin(x), np.cos(x)], rtol=0, atol=2e-15)


def test_slopes_at_zero_and_at_kinks():
    x = np.array([0.0, 1.0, 2.0])
    assert_allclose(run(lambda x, a, b: (a * x) ** b, x, [1, 0.5])[1][0], 0)
    assert_allclose(run(lambda x, a: np.where(x > 0, a * np.log(a * x), 0), x, [1])[1][0], 0)
    assert run(lambda x, a: abs(x - a), x, [1])[1][1] in (-1, 1)
    assert run(lambda x, a: np.clip(x - a, 0, 5), x, [1])[1][1] in (-1, 0)
    assert_array_equal(run(lambda x, a: np.exp(a * 800 * (x - 1)), x, [1])[0], [0, 1, np.inf])


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": (0, [9, 0.29, 9])},
        {"loss": "soft_l1", "f_scale": 0.05},
        {"fixed": {"p[2]": 1}},
        {"sigma": 2 + np.tanh(NOISE)},
    ],
)
def test_options(options):
    assert_same_fits(
        *(
            curve_fit_many(f, X, Y, START, **options)
            for f in (lambda x, *p: peak(x, *p), untraced(peak))
        )
    )


def test_a_search_and_a_sum_of_terms_over_several_tiles():
    def peaks(x, a, m, b, n):
        total = np.zeros_like(x)
        for height, centre in ((a, m), (b, n)):
            total += peak(x, height, centre, 3)
        return total

    x = np.linspace(500, 600, 700)
    rows = peaks(x, 1, 520, 2, 570) + np.resize(0.02 * NOISE, (30, 700))
    fits = curve_fit_many(peaks, x, rows)
    assert fits.path == "traced"
    assert_allclose(np.sort(fits.params)[:, 2:], [[520, 570]] * 30, atol=0.2)


def test_assignment_to_some_points():
    def saturating(x, *p):
        values = peak(x, *p)
        values[values > 1.9] = 1.9
        values[:3] = 0
        return values

    expected = np.minimum(peak(X, 2.5, 0, 1), 1.9) * (np.arange(40) > 2)
    values, slopes = run(saturating, X, [2.5, 0, 1])
    assert_allclose(values, expected)
    assert_allclose(slopes[:, 0], np.where(expected < 1.9, expected / 2.5, 0))


def test_rows_that_take_another_branch_run_in_python():
    def branching(x, height, centre, width):
        return peak(x, height, centre, max(0.9, width)) + 0.1 * (width - 0.9) * x

    fits = curve_fit_many(branching, X, Y, START)
    assert "another branch" in fits.path
    assert_same_fits(fits, curve_fit_many(untraced(branching), X, Y, START))


def test_what_is_not_traced_says_why():
    log, tally, count, rng = [], [0], 0, np.random.default_rng(0)

    def counting(x, *p):
        nonlocal count
        count += 1
        return peak(x, *p)

    def tallying(x, *p):
        tally[0] += 1
        return peak(x, *p)

    def aliased(x, *p):
        values = same = peak(x, *p)
        values += 0.1
        return same

    for model, words in [
        (counting, "writes"),
        (tallying, "writes"),
        (aliased, "does not match"),
        (lambda x, *p: log.append(p[0]) or peak(x, *p), "append"),
        (lambda x, *p: peak(x, *p) + 1e-14 * rng.normal(), "random|differs"),
        (lambda x, a, m, s: peak(x, a, m, math.sqrt(s * s)), "plain number"),
        (lambda x, *p: np.convolve(peak(x, *p), [1.0]), "convolve"),
    ]:
        fits = curve_fit_many(model, X, Y, START)
        assert any(word in fits.path for word in words.split("|")), fits.path
        assert fits.success.all()
    assert all(type(each) is np.float64 for each in log)
    assert min(count, len(log), tally[0]) > 1000


def test_lmfits_line_shapes():
    shapes = pytest.importorskip("lmfit.lineshapes")
    traced = []
    for name in shapes.functions:
        model = getattr(shapes, name)
        defaults = [p.default for p in inspect.signature(model).parameters.values()][1:]
        try:
            run(model, X + 3.1, [0.3 + 1.1 * d for d in defaults if isinstance(d, (int, float))])
        except Untraceable:
            continue
        traced.append(name)
    assert len(traced) >= 24, traced


def test_fixed_values_for_each_row():
    centres = np.linspace(0.2, 0.4, 6).reshape(2, 3)
    fits = curve_fit_many(peak, X, Y[:6].reshape(2, 3, 40), START, fixed={"centre": centres})
    params, covariance = curve_fit(lambda x, a, s: peak(x, a, 0.4, s), X, Y[5], [1.5, 1])
    assert_array_equal(fits.params[..., 1], centres)
    assert_allclose(fits.params[1, 2, ::2], params, rtol=1e-6)
    assert_allclose(fits.stderr[1, 2], np.insert(np.diag(covariance) ** 0.5, 1, 0), rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.uint16, np.int64])
def test_a_mapped_cube_is_read_in_place(dtype, tmp_path):
    cube = np.lib.format.open_memmap(tmp_path / "cube.npy", "w+", dtype, (40, 100, 100))
    cube[:] = np.round(100 * np.abs(Y)).T[:, None]
    view = np.moveaxis(cube, 0, -1)
    expected = curve_fit_many(peak, X, np.array(view[7], float), [150, 0, 1], loss="poisson")
    tracemalloc.start()
    fits = curve_fit_many(peak, X, view, [150, 0, 1], loss="poisson")
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(fits.params[7], expected.params)
    assert most < 1.5 * (fits.params.nbytes + fits.covariance.nbytes)


def test_progress_and_ctrl_c(capsys):
    curve_fit_many(peak, X, Y, START, verbose=True)
    assert "100%" in capsys.readouterr().err
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        curve_fit_many(peak, X, np.broadcast_to(NOISE[0], (200_000, 40)))
    timer.join()
