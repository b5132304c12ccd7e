"""What a user of release 0.1 may have stored. Run as a script on that release, it writes them."""

import dataclasses
import datetime
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fmlm
from fmlm import fedopt

FOLDER = Path(__file__).with_name("released")
X = np.random.RandomState(0).uniform(-2, 2, (90, 2))
Y = np.column_stack([np.sin(X[:, 0]) + X[:, 1], X.prod(axis=1)]) + 0.1 * np.cos(99 * X)
SITES = np.repeat(["a", "b", "c"], 30)
DAYS = [datetime.datetime(2020, 1, day) for day in np.repeat([1, 2, 3], 30)]
FRAME = pd.DataFrame({"u": X[:, 0], "day": DAYS, "v": X[:, 1]})
CLASSES = np.array(["low", "middle", "high"])[np.digitize(Y[:, 0], [-1, 1])]
BY_SITE = {site: (X[site == SITES], Y[site == SITES]) for site in "abc"}
SMALL = {"hidden_layer_sizes": (5,), "max_iter": 40, "random_state": 0}
ATTRIBUTES = [
    *("coefs_", "intercepts_", "masks_", "n_iter_", "n_effective_weights_", "n_features_in_"),
    *("loss_curve_", "validation_curve_", "damping_curve_", "feature_names_in_", "classes_"),
    *("datasets_", "dataset_losses_", "similarity_", "result_"),
]

# The arguments with which each model is fitted. The first and any third are also predict's.
ROWS = {
    "regressor": (X, Y),
    "classifier": (X, CLASSES),
    "multi": (X, Y, SITES),
    "binary": (X, Y[:, 0] > 0),
    "deep": (X, Y[:, 0]),
    "wide": (X[:16], Y[:16, 0]),
    "linear": (X, Y),
    "masked": (FRAME, Y),
    "averaged": (X, Y, SITES),
    "fedopt": (X, Y),
}
CHECKPOINTS = {
    "joint": {"loss": "huber"},
    "average": {"method": "average", "sharing": fmlm.RandomMasks(0.9), "alpha": 0.01},
}


def models():
    multi = fmlm.MultiDatasetRegressor(uncertainty=True, **SMALL).fit(X[:60], Y[:60], SITES[:60])
    unfitted = {
        "regressor": fmlm.LMRegressor(uncertainty=True, **SMALL),
        "classifier": fmlm.LMClassifier(**SMALL),
        "binary": fmlm.LMClassifier(early_stopping=True, **SMALL),
        "deep": fmlm.LMRegressor(
            (4, 3), "softplus", loss="huber", max_iter=40, random_state=np.random.default_rng(0)
        ),
        "wide": fmlm.LMRegressor((40,), alpha=0.1, uncertainty=True, max_iter=9, random_state=0),
        "linear": fmlm.LMRegressor((), random_state=0),
        "masked": fmlm.MultiDatasetRegressor(
            sharing=fmlm.RandomMasks(0.2), dataset_column="day", **SMALL
        ),
        "averaged": fmlm.MultiDatasetRegressor(
            method="average", sharing=fmlm.PartialPooling(), **SMALL
        ),
    }
    return {name: model.fit(*ROWS[name]) for name, model in unfitted.items()} | {
        "multi": multi.add_dataset(X[60:], Y[60:], "c", new_units=1),
        "fedopt": fedopt.fit_regressor(BY_SITE, (5,), rounds=30),
    }


def fit_sites(name, checkpoint, max_iter, **parameters):
    settings = SMALL | CHECKPOINTS[name] | {"max_iter": max_iter} | parameters
    return fmlm.MultiDatasetRegressor(**settings).fit_sites(BY_SITE, checkpoint)


def run_fedopt(checkpoint, rounds):
    return fedopt.run(
        fedopt.NetworkModel((2, 5, 2)),
        BY_SITE,
        rounds=rounds,
        server=fedopt.FedAdam(rate=0.03),
        epochs=fedopt.PoissonEpochs(1),
        validation=(X, Y),
        checkpoint=checkpoint,
    )


def leaves(value):
    """Every number and text in a value, in order."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value if isinstance(value, int | float) else str(value)]


def facts(model, name):
    """All that a model tells its user."""
    inputs = [table[::15] for table in ROWS[name][::2]]
    told = {attribute: getattr(model, attribute, None) for attribute in ATTRIBUTES}
    told |= {"predict": model.predict(*inputs), "jacobian": model.jacobian(*inputs)}
    if getattr(model, "uncertainty", False):
        told["std"] = model.predict(*inputs, return_std=True)[1]
    for parameter, value in model.get_params().items():
        told[parameter] = value.bit_generator.state if hasattr(value, "bit_generator") else value
    return {title: leaves(value) for title, value in told.items()}


def write():
    expected, fitted = {}, models()
    for name, model in fitted.items():
        fmlm.save(model, FOLDER / f"{name}.fmlm")
        expected[name] = facts(model, name)
    (FOLDER / "models.pickle").write_bytes(pickle.dumps(fitted))

    epochs = []
    pipeline = make_pipeline(StandardScaler(), fmlm.LMRegressor(callback=epochs.append, **SMALL))
    pipeline.set_params(lmregressor__max_iter=5).fit(X, Y)
    expected["pipeline"] = leaves(pipeline.predict(X[::15]))
    (FOLDER / "pipeline.pickle").write_bytes(pickle.dumps(pipeline))

    for name in CHECKPOINTS:
        model = fit_sites(name, FOLDER / f"{name}.checkpoint", 4)
        expected[name] = leaves(model.predict(X[::15], SITES[::15]))
    run_fedopt(FOLDER / "fedopt.npz", 4)
    unbroken = run_fedopt(None, 9)
    expected["rounds"] = leaves([unbroken.weights, unbroken.history])
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write()
