import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fmlm

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("Agg")
pyplot = pytest.importorskip("matplotlib.pyplot")

X = np.random.default_rng(0).uniform(-2, 2, (150, 2))
y = np.sin(X[:, 0]) + X[:, 1] + 0.3 * np.cos(999 * X[:, 0])
SITES = np.tile(["$\\bad$", "_b", "c"], 50)
SMALL = {"hidden_layer_sizes": (6,), "max_iter": 30, "random_state": 0}


@pytest.fixture(autouse=True)
def every_figure_can_be_drawn():
    yield
    try:
        for number in pyplot.get_fignums():
            pyplot.figure(number).canvas.draw()
    finally:
        pyplot.close("all")


def test_history():
    model = fmlm.LMRegressor(early_stopping=True, **SMALL).fit(X, y)
    given = pyplot.subplots()[1]
    assert fmlm.plot.history(model, given) is given
    training, validation, best = given.lines
    assert_array_equal(training.get_ydata(), model.loss_curve_)
    assert_array_equal(validation.get_ydata(), model.validation_curve_)
    assert best.get_xdata()[0] == 1 + np.argmin(model.validation_curve_)


def test_history_of_a_fit_with_nothing_to_do():
    ax = fmlm.plot.history(fmlm.LMRegressor().fit(X, np.ones(150)))
    assert ax.get_title() == "Stopped: goal"


def test_fit_matches_outputs_by_name():
    targets = pd.DataFrame({"$\\a$": y, "_b": X[:, 0]})
    model = fmlm.LMRegressor(**SMALL).fit(X, targets)
    ax = fmlm.plot.fit(model, X, targets[["_b", "$\\a$"]])
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([y, model.predict(X)[:, 0]]))
    assert len(ax.get_legend().texts) == 2
    with pytest.raises(ValueError, match="y has 1 columns"):
        fmlm.plot.fit(model, X, y)


def test_fit_of_several_datasets():
    model = fmlm.MultiDatasetRegressor(**SMALL).fit(X, y, SITES)
    (points,) = fmlm.plot.fit(model, X, y, SITES).collections
    assert_allclose(points.get_offsets()[:, 1], model.predict(X, SITES))


def test_fit_of_a_classifier():
    labels = np.where(y > 0, "$\\up$", "down")
    model = fmlm.LMClassifier(**SMALL).fit(X, labels)
    counts = fmlm.plot.fit(model, X, labels).images[0].get_array()
    assert counts.sum() == 150
    assert counts.trace() == (model.predict(X) == labels).sum()
    assert fmlm.plot.fit(model, X, ["other", *labels[1:]]).images[0].get_array().sum() == 150


def test_sharing_under_pooling():
    model = fmlm.MultiDatasetRegressor(**SMALL).fit(X, y, SITES).add_dataset(X, -y, "d")
    widths = [bar.get_width() for bar in fmlm.plot.sharing(model).patches]
    assert_allclose(widths, list(model.similarity_.values()))


def test_sharing_under_masks():
    model = fmlm.MultiDatasetRegressor(sharing=fmlm.RandomMasks(), **SMALL).fit(X, y, SITES)
    masks = [np.concatenate([m.ravel() for m in layers]) for layers in model.masks_.values()]
    assert_array_equal(fmlm.plot.sharing(model).images[0].get_array() > 0, masks)


def test_bad_arguments_open_no_figure():
    model = fmlm.LMRegressor(**SMALL)
    with pytest.raises(ValueError, match="not fitted"):
        fmlm.plot.history(model)
    with pytest.raises(TypeError, match="needs a MultiDatasetRegressor"):
        fmlm.plot.sharing(model.fit(X, y))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        fmlm.plot.fit(model, X, y[1:])
    assert not pyplot.get_fignums()


def test_a_pipeline_is_drawn_through_its_steps():
    pipeline = make_pipeline(StandardScaler(), fmlm.LMRegressor(**SMALL)).fit(100 * X, y)
    points = fmlm.plot.fit(pipeline, 100 * X, y).collections[0].get_offsets()
    assert_allclose(points[:, 1], pipeline.predict(100 * X))
    assert_array_equal(fmlm.plot.history(pipeline).lines[0].get_ydata(), pipeline[-1].loss_curve_)
    with pytest.raises(TypeError, match=r"fmlm's estimators.*got a StandardScaler"):
        fmlm.plot.history(pipeline[:1])


@pytest.mark.parametrize("kind", ["plain", "complex", "two inputs", "fixed length"])
def test_curve(kind):
    x = X[:, 0]
    model, given, data = {
        "plain": (lambda x, a: a * np.sin(x), x, y),
        "complex": (lambda x, a: a * np.exp(1j * x), x, y + 1j * x),
        "two inputs": (lambda x, a: a * x[1], X.T, y),
        "fixed length": (lambda x, a: a * x + X[:, 1], x, y),
    }[kind]
    fit = fmlm.Curve(model).fit(given, data, sigma=0.3)
    ax = fmlm.plot.curve(fit)
    points, curve = ax.lines[:2]
    assert_array_equal(points.get_ydata(), data.real)
    assert_allclose(ax.figure.axes[1].lines[0].get_ydata(), fit.residuals.real)
    assert np.isin(fit.predict(given).real.round(9), curve.get_ydata().round(9)).mean() > 0.95
    assert (len(curve.get_xdata()) > len(x)) == (kind in ("plain", "complex"))
    with pytest.raises(TypeError, match=r"Curve\.fit"):
        fmlm.plot.curve(fmlm.Curve(model))
