"""The arguments of `least_squares` and `curve_fit`, good and bad."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fmlm
from fmlm import curve_fit, least_squares

X = np.linspace(0, 4, 30)
Y = 3 * np.exp(-0.7 * X) + 0.05 * np.random.default_rng(0).standard_normal(30)


def decay(x, a, k):
    return a * np.exp(-k * x)


def slopes(x, a, k):
    return np.column_stack([decay(x, 1, k), -x * decay(x, a, k)])


def residuals(p):
    return decay(X, *p) - Y


@pytest.mark.parametrize("name", ["curve_fit", "least_squares", "leastsq"])
def test_signatures_are_scipys(name):
    pytest.importorskip("scipy", minversion="1.16")

    def parameters(module):
        signature = inspect.signature(getattr(module, name))
        return [(p.name, p.kind, p.default) for p in signature.parameters.values()]

    assert parameters(fmlm) == parameters(scipy.optimize)


def test_result_fields_are_scipys():
    ours, theirs = (module.least_squares(residuals, [1, 1]) for module in (fmlm, scipy.optimize))
    assert type(ours) is type(theirs)
    assert {k: np.shape(v) for k, v in ours.items()} == {k: np.shape(v) for k, v in theirs.items()}


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": 0.1, "absolute_sigma": True},
        {"sigma": 0.1 + X, "jac": slopes},
        {"sigma": np.exp(-np.abs(X - X[:, None])), "jac": slopes, "absolute_sigma": True},
        {"sigma": np.exp(-np.abs(X - X[:, None])), "jac": "cs", "method": "trf"},
        {"jac": lambda *arguments: slopes(*arguments).T, "col_deriv": True},
        {"diag": [1, 10], "factor": 1, "epsfcn": 1e-12, "maxfev": 500, "gtol": 0},
        {"bounds": scipy.optimize.Bounds([0, 0.8], [9, 9]), "x_scale": [1, 0.1]},
        {"method": "trf", "loss": "soft_l1", "f_scale": 0.05, "ftol": 1e-12},
        {"method": "trf", "tr_solver": "lsmr"},
        {"method": "trf", "jac": "3-point", "diff_step": 1e-5},
    ],
)
def test_curve_fit_agrees_with_scipy(options):
    ours, theirs = (m.curve_fit(decay, X, Y, [1, 1], **options) for m in (fmlm, scipy.optimize))
    assert_allclose(ours[0], theirs[0], rtol=1e-5)
    assert_allclose(ours[1], theirs[1], rtol=1e-3)


def test_minpack_output():
    ours, theirs = (m.curve_fit(decay, X, Y, full_output=True)[2] for m in (fmlm, scipy.optimize))
    assert ours.keys() == theirs.keys()
    assert_array_equal(curve_fit(decay, X, Y, full_output=True)[1], curve_fit(decay, X, Y)[1])
    assert_array_equal(ours["ipvt"], theirs["ipvt"])
    triangles = (np.abs(np.triu(info["fjac"].T[:2])) for info in (ours, theirs))
    assert_allclose(*triangles, rtol=1e-4)


def test_maxfev_counts_every_call_as_minpack_does():
    calls = []

    def counted(x, a, k):
        calls.append(a)
        return decay(x, a, k)

    assert curve_fit(counted, X, Y, full_output=True)[2]["nfev"] == len(calls)
    with pytest.raises(RuntimeError, match=r"Optimal parameters not found: .* maxfev = 5"):
        curve_fit(decay, X, Y, maxfev=5)


def test_lm_takes_bounds_losses_and_too_few_points():
    assert curve_fit(decay, X, Y, bounds=(0, 2), method="lm", loss="huber")[0][0] == 2
    with pytest.warns(scipy.optimize.OptimizeWarning):
        params, _ = curve_fit(decay, [1.0], [2.0])
    assert decay(1.0, *params) == pytest.approx(2)


def test_loose_tolerances_stop_sooner():
    default = least_squares(residuals, [1, 1]).nfev
    for name, status in (("gtol", 1), ("ftol", 2), ("xtol", 3)):
        result = least_squares(residuals, [1, 1], **{name: 1e-2})
        assert result.nfev < default
        assert result.status == status


def test_diff_step_sets_the_step():
    result = least_squares(lambda x: x**2, 2.0, diff_step=0.5, max_nfev=1)
    assert result.jac == 5


def test_x_scale_shapes_the_first_step():
    seen = []
    least_squares(lambda x: x - [50, 50], [1, 1], x_scale=[1, 1e-3], callback=seen.append)
    assert seen[0][0] > 40 > 3 > seen[0][1]


def test_callbacks_see_only_improvements_even_across_restarts():
    x, y = np.array([1, 2, 3, 5, 7, 10]), np.array([109, 149, 149, 191, 213, 224])
    costs = []
    result = least_squares(
        lambda p: p[0] * (1 - np.exp(-np.maximum(p[1] * x, -50))) - y,
        [1, 1],
        method="lm",
        callback=lambda intermediate_result: costs.append(intermediate_result.cost),
    )
    assert np.all(np.diff(costs) < 0)
    assert costs[-1] == result.cost < 600


@pytest.mark.parametrize("jac", ["2-point", "3-point"])
def test_workers_evaluate_the_differences(jac):
    batches = []

    def mapper(function, points):
        batches.append(len(points))
        return map(function, points)

    result = least_squares(residuals, [1, 1], jac, workers=mapper)
    assert_array_equal(result.x, least_squares(residuals, [1, 1], jac).x)
    assert batches == [int(jac[0]) * 2 - 2] * result.njev
    assert_array_equal(curve_fit(decay, X, Y, workers=map)[0], curve_fit(decay, X, Y)[0])


def test_verbose(capsys):
    result = least_squares(residuals, [1, 1], verbose=2)
    printed = capsys.readouterr().out
    assert "Iteration" in printed
    assert f"final cost {result.cost:.4e}" in printed


def test_sparse_jacobians_go_to_scipy():
    problem = (residuals, [1, 1], lambda p: scipy.sparse.csr_array(slopes(X, *p)))
    assert_array_equal(least_squares(*problem).x, scipy.optimize.least_squares(*problem).x)


def test_masked_points_are_left_out():
    masked = np.ma.array(np.where(X > 3, -999, Y), mask=X > 3)
    expected = curve_fit(decay, X[X <= 3], Y[X <= 3])[0]
    assert_array_equal(curve_fit(decay, X, masked)[0], expected)
    assert_allclose(fmlm.curve_fit_many(decay, X, masked[None]).params[0], expected, rtol=1e-6)


def test_data_frames():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": X, "y": Y}, index=np.arange(30)[::-1])
    params, _ = curve_fit(lambda t, a, k: decay(t["x"], a, k), frame, frame["y"])
    assert_allclose(params, curve_fit(decay, X, Y)[0], rtol=1e-9)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"fun": lambda p: None}, TypeError, "returned None"),
        ({"fun": lambda p: []}, ValueError, "no values"),
        ({"fun": lambda p: p * 1j}, TypeError, "complex"),
        ({"fun": lambda p: "text"}, ValueError, "text"),
        ({"fun": lambda p: np.ones(2 + (p[0] != 1))}, ValueError, "3 values where 2"),
        ({"fun": lambda p: p * np.nan}, ValueError, "not finite in the initial point"),
        ({"fun": lambda p: p.real, "jac": "cs"}, ValueError, "complex"),
        ({"fun": 3}, TypeError, "not callable"),
        ({"jac": lambda p: np.full((30, 2), np.nan)}, ValueError, "Jacobian is not finite"),
        ({"jac": lambda p: np.ones((2, 30))}, ValueError, r"expected \(30, 2\)"),
        ({"x0": []}, ValueError, "empty"),
        ({"x0": [1, np.nan]}, ValueError, "not finite"),
        ({"bounds": (np.nan, 5)}, ValueError, "strictly less"),
        ({"bounds": (2, 5)}, ValueError, "outside of provided bounds"),
        ({"loss": lambda z: z}, ValueError, "wrong shape"),
        ({"loss": "hinge"}, ValueError, "hinge"),
        ({"f_scale": 0}, ValueError, "f_scale"),
        ({"diff_step": [1, 2, 3]}, ValueError, "diff_step"),
        ({"max_nfev": 0}, ValueError, "max_nfev"),
        ({"verbose": 3}, ValueError, "verbose"),
        ({"fun": np.sin, "x0": np.ones(100_000)}, ValueError, "100000 parameters"),
    ],
)
def test_bad_arguments_to_least_squares(change, error, words):
    with pytest.raises(error, match=words):
        least_squares(**{"fun": residuals, "x0": [1, 1], **change})


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"ydata": Y[:-1]}, ValueError, "30 values where 29"),
        ({"ydata": Y[:, None]}, ValueError, "1-d"),
        ({"sigma": 1 + 1j}, TypeError, "real"),
        ({"ydata": np.where(X > 1, np.inf, Y)}, ValueError, "infs or NaNs"),
        ({"ydata": Y * np.nan, "nan_policy": "omit"}, ValueError, "nothing is left"),
        ({"sigma": X}, ValueError, "zeros"),
        ({"sigma": np.ones(29)}, ValueError, "incorrect shape"),
        ({"sigma": -np.eye(30)}, ValueError, "positive definite"),
        ({"diag": [1, 1], "x_scale": 1}, TypeError, "only one"),
        ({"tolerance": 1}, TypeError, "tolerance"),
    ],
)
def test_bad_arguments_to_curve_fit(change, error, words):
    with pytest.raises(error, match=words):
        curve_fit(**{"f": decay, "xdata": X, "ydata": Y, **change})


def test_a_curve_fit_imports_only_numpy():
    script = (
        "import sys; from fmlm import curve_fit; curve_fit(lambda x, a: a * x, [1, 2], [1, 3]); "
        "print({'scipy', 'numba', 'joblib', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
