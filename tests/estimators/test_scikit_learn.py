import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import parametrize_with_checks

import fmlm

X = np.random.default_rng(0).uniform(-2, 2, (120, 2))
CODES = np.tile([0, 1, 2], 40)
SITES = np.array(["a", "b", "c"])[CODES]
y = np.sin(X[:, 0]) + X[:, 1] + 3 * CODES
COLUMNS = {"u": X[:, 0], "site": SITES, "v": X[:, 1]}
SMALL = {"hidden_layer_sizes": (5,), "max_iter": 15, "random_state": 0}


@parametrize_with_checks([fmlm.LMRegressor(), fmlm.LMClassifier()])
def test_conformance(estimator, check):
    check(estimator)


def by_hand(model):
    predicted = np.empty(len(y))
    for train, test in KFold(3).split(X):
        fitted = clone(model).fit(X[train], y[train], SITES[train])
        predicted[test] = fitted.predict(X[test], SITES[test])
    return predicted


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (pd.DataFrame(COLUMNS), "site"),
        (pd.DataFrame(COLUMNS).astype({"site": "category"}), 1),
        (pl.DataFrame(COLUMNS), "site"),
        (pl.DataFrame(COLUMNS).cast({"site": pl.Categorical}), "site"),
        (np.column_stack([X, CODES]), -1),
        ([[site, *row] for site, row in zip(SITES, X, strict=True)], 0),
    ],
)
def test_cross_validation_through_a_dataset_column(table, column):
    model = fmlm.MultiDatasetRegressor(dataset_column=column, **SMALL)
    expected = by_hand(fmlm.MultiDatasetRegressor(**SMALL))
    assert_array_equal(cross_val_predict(model, table, y, cv=3), expected)


def test_grid_search_with_any_scorer():
    model = fmlm.MultiDatasetRegressor(dataset_column="site", **SMALL)
    grid = {"sharing": [None, fmlm.RandomMasks()], "max_iter": [15, 0]}
    search = GridSearchCV(model, grid, scoring="neg_mean_absolute_error", cv=3, error_score="raise")
    search.fit(pd.DataFrame(COLUMNS), y)
    expected = mean_absolute_error(y, by_hand(fmlm.MultiDatasetRegressor(**SMALL)))
    assert_allclose(-search.cv_results_["mean_test_score"][0], expected)
    assert search.best_params_["max_iter"] == 15


def test_pipelines():
    scale = make_column_transformer(
        (StandardScaler(), ["u", "v"]), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    model = fmlm.MultiDatasetRegressor(dataset_column="site", **SMALL)
    frame = pd.DataFrame(COLUMNS)
    assert make_pipeline(scale, model).fit(frame, y).score(frame, y) > 0.99
    pipeline = make_pipeline(StandardScaler(), fmlm.LMRegressor(uncertainty=True, **SMALL))
    mean, deviation = pipeline.fit(X, y).predict(X, return_std=True)
    assert mean.shape == deviation.shape == y.shape


def test_metadata_routing():
    weights = 1 + CODES
    with sklearn.config_context(enable_metadata_routing=True):
        model = fmlm.MultiDatasetRegressor(**SMALL | {"max_iter": 30}).set_fit_request(
            sample_weight=True
        )
        model.set_score_request(sample_weight=False)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        pipeline.fit(X, y, dataset=SITES, sample_weight=weights)
        assert np.abs(pipeline.predict(X, dataset=SITES) - y).max() < 0.1
        params = {"dataset": SITES, "sample_weight": weights}
        scores = cross_validate(model, X, y, params=params, cv=3, error_score="raise")
    direct = clone(model).fit(X[40:], y[40:], SITES[40:], weights[40:])
    assert scores["test_score"][0] == direct.score(X[:40], y[:40], SITES[:40])


def test_a_multi_dataset_model_is_cloned_copied_and_shown():
    masks = {site: [np.ones((2, 5)), np.ones((5, 1))] for site in "abc"}
    model = fmlm.MultiDatasetRegressor(sharing=masks, uncertainty=True, **SMALL)
    expected = model.fit(X, y, SITES).predict(X, SITES, return_std=True)
    twins = pickle.loads(pickle.dumps(model)), copy.deepcopy(model), clone(model).fit(X, y, SITES)
    for twin in twins:
        assert_array_equal(twin.predict(X, SITES, return_std=True), expected)
    assert not hasattr(clone(model), "datasets_")
    assert "MultiDatasetRegressor" in estimator_html_repr(model)
    assert repr(fmlm.MultiDatasetRegressor(tol=0)) == "MultiDatasetRegressor(tol=0)"
