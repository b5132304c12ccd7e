"""No argument may crash the interpreter or hang, and repeated fits hold no memory."""

import copy
import gc
import inspect
import warnings
from contextlib import suppress
from operator import attrgetter

import numpy as np
import psutil
import pytest

import fmlm
from fmlm import fedopt

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3))
Y = np.sin(X[:, 0])
LABELS = np.arange(40) % 2

ODD = [
    *(None, True, -1, 0, 2**70, -1.5, 1e308, 5e-324, np.nan, np.inf, 1j),
    *("", "auto", b"x", object()),
    *((), [], {}, [[]], [None], (0,), (2**40,), (3, -1), [[1, 2], [3]], {0: []}, len, slice(2)),
    *(np.empty((0, 3)), np.empty((40, 0)), np.zeros((40, 3, 2)), np.full((40, 3), 1e300)),
    *(np.full(40, 1e-320), np.full(40, 1e300), X[::-1, ::-1], X.astype(complex), X.astype(str)),
]
EXPECTED = (ValueError, TypeError, MemoryError)
ESTIMATORS = {
    fmlm.LMRegressor: {"X": X, "y": Y, "sample_weight": None},
    fmlm.LMClassifier: {"X": X, "y": LABELS, "sample_weight": None},
    fmlm.MultiDatasetRegressor: {"X": X, "y": Y, "sample_weight": None, "dataset": LABELS},
}


def outcome(call, **arguments):
    """The call's result, or None if it refused in the ordinary way."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return call(**arguments)
        except EXPECTED:
            return None


def has_finite_weights(model):
    return model is None or np.isfinite(model._state.fits[-1].snapshot.weights).all()


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_odd_parameters(estimator):
    for name in estimator().get_params():
        for value in ODD:
            model = estimator((4,), max_iter=7).set_params(**{name: value})
            assert has_finite_weights(outcome(model.fit, **ESTIMATORS[estimator])), (name, value)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_odd_data(estimator):
    data = ESTIMATORS[estimator]
    fitted = estimator((4,), max_iter=7).fit(**data)
    query = {name: data[name] for name in ("X", "dataset") if name in data}
    for value in ODD:
        for name in data:
            model = outcome(estimator((4,), max_iter=7).fit, **data | {name: value})
            assert has_finite_weights(model), (name, value)
        for name in query:
            for method in (fitted.predict, fitted.jacobian):
                result = outcome(method, **query | {name: value})
                assert result is None or np.isfinite(result).all(), (name, value)


@pytest.mark.parametrize("name", ["private", "min_shared", "max_shared"])
def test_odd_masks(name):
    for value in ODD:
        model = fmlm.MultiDatasetRegressor(sharing=fmlm.RandomMasks(**{name: value}), max_iter=3)
        assert has_finite_weights(outcome(model.fit, X=X, y=Y, dataset=LABELS)), value


def test_a_thousand_fits_leave_memory_flat():
    inputs = RNG.normal(size=(1200, 3))
    targets, labels = np.sin(inputs[:, 0]), np.arange(1200) % 3

    def memory_after(rounds):
        for _ in range(rounds):
            fmlm.LMRegressor(max_iter=4, uncertainty=True).fit(inputs, targets).predict(X, True)
            fmlm.LMClassifier(max_iter=4).fit(X, LABELS)
            fmlm.MultiDatasetRegressor(max_iter=2).fit(inputs, targets, labels)
            fmlm.MultiDatasetRegressor(max_iter=2, method="average").fit(X, Y, LABELS)
        gc.collect()
        return psutil.Process().memory_info().rss

    settled = memory_after(50)
    assert memory_after(250) - settled < 8 * 2**20


def line(x, a, b):
    return a + b * x


FITTED = fmlm.MultiDatasetRegressor((4,), max_iter=3, uncertainty=True).fit(X, Y, LABELS)
CLIENTS = {"a": (X, Y), "b": (X[:9], Y[:9])}
CURVE = {"f": line, "xdata": X[:, 0], "p0": [0, 1]}
# Each public function or class, with arguments that work. Every other parameter is tried as well.
CALLS = {
    "curve_fit": CURVE | {"ydata": Y},
    "curve_fit_many": CURVE | {"Y": X.T},
    "leastsq": {"func": np.negative, "x0": [0, 1]},
    "least_squares": {"fun": np.negative, "x0": [0, 1]},
    "save": {"model": FITTED, "path": "model"},
    "load": {"path": "model"},
    "interop.to_onnx": {"model": FITTED, "dataset": 0},
    "interop.fit_torch": {"sequential": None, "X": X, "y": Y},
    "plot.fit": {"model": FITTED, "X": X, "y": Y, "dataset": LABELS},
    "plot.curve": {"fit": fmlm.Curve(line).fit(X[:, 0], Y)},
    "plot.history": {"model": FITTED},
    "plot.sharing": {"model": FITTED},
    "federated.Limits": {},
    "federated.Site": {"X": X, "y": Y},
    "federated.ThreadEngine": {"sites": {}},
    "fedopt.run": {"model": fedopt.NetworkModel((3, 1)), "clients": CLIENTS, "rounds": 2},
    "fedopt.fit_regressor": {"sites": CLIENTS, "hidden_layer_sizes": (2,), "rounds": 2},
    "fedopt.Client": {"model": fedopt.NetworkModel((3, 1)), "X": X, "y": Y},
    "fedopt.NetworkModel": {"widths": (3, 1)},
    "fedopt.FedAdam": {},
    "fedopt.FedAvg": {},
    "fedopt.PoissonEpochs": {"base": 1},
}


def odd_calls(function, arguments):
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is not parameter.VAR_KEYWORD and name != "ax":
            yield from ((name, value, arguments | {name: value}) for value in ODD)


@pytest.mark.parametrize("name", CALLS)
def test_odd_arguments(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fmlm.save(FITTED, "model")
    function, arguments, faults = attrgetter(name)(fmlm), CALLS[name], []
    if name.startswith("plot"):
        arguments = arguments | {"ax": pytest.importorskip("matplotlib.figure").Figure().subplots()}
    if name.startswith("interop"):
        extra = pytest.importorskip("onnx" if "onnx" in name else "torch")
        arguments = arguments | ({"sequential": extra.nn.Linear(3, 1)} if "torch" in name else {})
    function(**arguments)
    for parameter, value, changed in odd_calls(function, arguments):
        try:
            outcome(function, **changed)
        except (OSError, RuntimeError):  # no such file; a fit that does not converge
            pass
        except Exception as error:
            faults.append(f"{parameter}={value!r:.30}: {error!r:.100}")
    assert not faults, "\n".join(faults)


def test_odd_arguments_to_a_curve():
    data = {"x": X[:, 0], "y": Y}
    for _, _, changed in odd_calls(fmlm.Curve, {"f": line}):
        with suppress(RuntimeError):
            outcome(fmlm.Curve(**changed).fit, **data)
    for _, _, changed in odd_calls(fmlm.Curve(line).fit, data):
        with suppress(RuntimeError):
            outcome(fmlm.Curve(line).fit, **changed)
    fit = fmlm.Curve(line).fit(**data)
    for method, arguments in (
        (fit.interval, {"name": "a"}),
        (fit.predict_interval, {"x": X[:, 0]}),
    ):
        for _, _, changed in odd_calls(method, arguments):
            outcome(method, **changed)


@pytest.mark.parametrize("method", ["add_dataset", "fit_sites", "predict", "score"])
def test_odd_arguments_to_methods(method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = {
        "add_dataset": {"X": X, "y": Y, "dataset": "new"},
        "fit_sites": {"sites": CLIENTS},
        "predict": {"X": X, "dataset": 0, "return_std": True},
        "score": {"X": X, "y": Y, "dataset": 0},
    }[method]
    for name, value, changed in odd_calls(getattr(FITTED, method), arguments):
        model = copy.deepcopy(FITTED)
        with suppress(OSError, fmlm.federated.SiteError):
            outcome(getattr(model, method), **changed)
        assert has_finite_weights(model), (name, value)
