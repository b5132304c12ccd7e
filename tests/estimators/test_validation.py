"""The user's own held-out rows, and weights by class."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

import fmlm

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(150, 3)), RNG.normal(size=(90, 3))
Y, NEW_Y = (np.sin(2 * rows[:, 0]) + 0.5 * RNG.normal(size=len(rows)) for rows in (X, NEW))
WEIGHTS = RNG.random(90)
CLASSES = np.array(["low", "middle", "high"])[np.digitize(Y, [-1, 1.2])]


@pytest.mark.parametrize("alpha", [0, "auto"])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_the_model_is_the_best_on_the_given_rows(alpha, weights):
    model = fmlm.LMRegressor(alpha=alpha, random_state=0)
    model.fit(X, Y, validation=(NEW, NEW_Y, weights))
    error = np.average((model.predict(NEW) - NEW_Y) ** 2, weights=weights)
    assert error == pytest.approx(min(model.validation_curve_))
    assert alpha == "auto" or model.result_.reason == "early_stopping"


def test_no_training_row_is_set_aside():
    settings = {"alpha": 0.1, "max_iter": 4, "random_state": 0}
    stopped = fmlm.LMRegressor(early_stopping=True, **settings).fit(X, Y, validation=(X, Y))
    assert stopped.loss_curve_ == fmlm.LMRegressor(**settings).fit(X, Y).loss_curve_


def test_a_classifier_is_judged_by_the_cross_entropy():
    model = fmlm.LMClassifier(alpha=0, random_state=0).fit(X, Y > 0, validation=(NEW, NEW_Y > 0))
    loss = log_loss(NEW_Y > 0, model.predict_proba(NEW))
    assert loss == pytest.approx(min(model.validation_curve_))


def test_held_out_frames_are_aligned_and_may_lack_a_dataset():
    frame = pd.DataFrame(X, columns=list("abc")).assign(site=np.arange(150) % 3)
    held = pd.DataFrame(NEW, columns=list("abc")).assign(site=np.arange(90) % 2 * 2).iloc[:, ::-1]
    model = fmlm.MultiDatasetRegressor(alpha=0, dataset_column="site", random_state=0)
    model.fit(frame, Y, validation=(held, NEW_Y))
    assert np.mean((model.predict(held) - NEW_Y) ** 2) == pytest.approx(
        min(model.validation_curve_)
    )


@pytest.mark.parametrize(
    ("estimator", "validation", "message"),
    [
        (fmlm.LMRegressor, NEW, "must be a tuple"),
        (fmlm.LMRegressor, (NEW[:, :2], NEW_Y), "In validation: X has 2 features"),
        (fmlm.LMRegressor, (NEW, NEW_Y * np.nan), "In validation: y contains NaN"),
        (fmlm.LMClassifier, (NEW, np.full(90, 7)), r"In validation: y has the labels \[7\]"),
        (fmlm.MultiDatasetRegressor, (NEW, NEW_Y, "east"), "no training rows of dataset 'east'"),
    ],
)
def test_bad_held_out_rows_are_named(estimator, validation, message):
    model = estimator()
    with pytest.raises(ValueError, match=message):
        model.fit(
            X, (Y > 0).astype(int), *["west"] * hasattr(model, "sharing"), validation=validation
        )
    assert not model.__sklearn_is_fitted__()


@pytest.mark.parametrize("class_weight", ["balanced", {"high": 4}, {"low": 0.5, "middle": 2}])
def test_class_weights_are_scikit_learns(class_weight):
    settings = {"max_iter": 10, "random_state": 0}
    by_class = fmlm.LMClassifier(class_weight=class_weight, **settings).fit(X, CLASSES)
    by_row = fmlm.LMClassifier(**settings).fit(
        X, CLASSES, compute_sample_weight(class_weight, CLASSES)
    )
    np.testing.assert_allclose(by_class.predict_proba(NEW), by_row.predict_proba(NEW), atol=1e-6)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("even", "class_weight"),
        ({"hihg": 2}, "names .'hihg'."),
        ({"low": -1}, "class_weight.'low'."),
    ],
)
def test_bad_class_weights_are_named(class_weight, message):
    with pytest.raises(ValueError, match=message):
        fmlm.LMClassifier(class_weight=class_weight).fit(X, CLASSES)


def test_class_weights_are_saved(tmp_path):
    model = fmlm.LMClassifier(class_weight={np.int64(1): 3.0, 0: 1}).fit(X, (Y > 0).astype(int))
    fmlm.save(model, tmp_path / "model")
    assert fmlm.load(tmp_path / "model").class_weight == {1: 3.0, 0: 1}
