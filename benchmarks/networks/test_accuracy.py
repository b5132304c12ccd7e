"""Test errors with default settings, over five random 80/20 splits."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fmlm
from benchmarks import data
from benchmarks.networks.pages import figures, geometric_mean

TABLES = [name for name in data.TABLES if name != "sarcos"]
SIZES = {"40 training rows": 40, "200": 200, "80% of the rows": 0.8}


def standardizing(seed, **parameters):
    network = make_pipeline(StandardScaler(), MLPRegressor(random_state=seed, **parameters))
    return TransformedTargetRegressor(network, transformer=StandardScaler())


REGRESSORS = {
    "fmlm": lambda seed: fmlm.LMRegressor(random_state=seed),
    "MLP, defaults": standardizing,
    "MLP, L-BFGS": lambda seed: standardizing(
        seed, hidden_layer_sizes=(30,), activation="tanh", solver="lbfgs", max_iter=1000
    ),
    "boosted trees": lambda seed: MultiOutputRegressor(
        HistGradientBoostingRegressor(random_state=seed)
    ),
}
CLASSIFIERS = {
    "fmlm": lambda seed: fmlm.LMClassifier(random_state=seed),
    "MLPClassifier": lambda seed: make_pipeline(StandardScaler(), MLPClassifier(random_state=seed)),
}


def splits(X, y, size=0.8):
    return enumerate(
        train_test_split(X, y, train_size=size, random_state=seed) for seed in range(5)
    )


@pytest.mark.parametrize("model", REGRESSORS)
@pytest.mark.parametrize("table", TABLES)
def test_regression(once, table, model):
    inputs, targets = data.table(table)

    def error(seed, X, X_test, y, y_test):
        predicted = REGRESSORS[model](seed).fit(X, y).predict(X_test).reshape(y_test.shape)
        return np.mean(np.sqrt(np.mean((predicted - y_test) ** 2, axis=0)) / targets.std(axis=0))

    once(
        lambda: {"score": np.mean([error(seed, *split) for seed, split in splits(inputs, targets)])}
    )


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("table", TABLES)
def test_coverage(once, table, size):
    def covered(seed, X, X_test, y, y_test):
        model = fmlm.LMRegressor(uncertainty=True, random_state=seed).fit(X, y)
        mean, deviation = model.predict(X_test, return_std=True)
        return np.mean(np.abs(y_test.reshape(mean.shape) - mean) < 1.6449 * deviation)

    cases = splits(*data.table(table), SIZES[size])
    once(lambda: {"shares": [covered(seed, *split) for seed, split in cases]})


@pytest.mark.parametrize("model", CLASSIFIERS)
@pytest.mark.parametrize("table", ["digits", "wine", "breast_cancer"])
def test_classification(once, table, model):
    def accuracy(seed, X, X_test, y, y_test):
        return CLASSIFIERS[model](seed).fit(X, y).score(X_test, y_test)

    rows = getattr(datasets, f"load_{table}")(return_X_y=True)
    once(lambda: {"score": np.mean([accuracy(seed, *split) for seed, split in splits(*rows)])})


def report(records):
    runs = records.set_index(["test", "table", "model"])
    table, ratios = (
        [["Table", *REGRESSORS, "fmlm over the better MLP"]],
        [],
    )
    for name in TABLES:
        errors = {model: runs.score["regression", name, model] for model in REGRESSORS}
        ratios.append(errors["fmlm"] / min(errors["MLP, defaults"], errors["MLP, L-BFGS"]))
        cells = [
            f"**{figures(e)}**" if e == min(errors.values()) else figures(e)
            for e in errors.values()
        ]
        table.append([name, *cells, f"{ratios[-1]:.3f}"])
    yield (
        "regression",
        [*table, ["**geometric mean**", *[""] * 4, f"**{geometric_mean(ratios):.3f}**"]],
    )

    shares = records[records.test == "coverage"].set_index(["table", "size"]).shares
    spread = "{:.0%} ({:.0%} to {:.0%})".format
    rows = [
        [name, *(spread(*(f(shares[name, size]) for f in (np.mean, min, max))) for size in SIZES)]
        for name in TABLES
    ]
    yield "coverage", [["Table", *SIZES], *rows]

    scores = records[records.test == "classification"].pivot(
        index="table", columns="model", values="score"
    )
    yield (
        "classification",
        [
            ["Data", *CLASSIFIERS],
            *([n, *(f"{row[m]:.1%}" for m in CLASSIFIERS)] for n, row in scores.iterrows()),
        ],
    )
