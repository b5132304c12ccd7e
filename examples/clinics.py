"""A federated run, rehearsed in one process: three clinics that each keep their own rows."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error

import fmlm
from fmlm.federated import Limits, Site, public_key

rng = np.random.default_rng(0)
BIAS = {"north": 0.0, "south": 4.0, "coast": -3.0}  # of each clinic's instruments


def patients(clinic, rows):
    age, weight, dose = rng.uniform([20, 50, 0], [85, 120, 40], (rows, 3)).T
    pressure = 110 + 0.4 * age - 25 * np.tanh(4 * dose / weight) + BIAS[clinic]
    X = pd.DataFrame({"age": age, "weight": weight, "dose": dose})
    return X, pressure + rng.standard_normal(rows)


tables = {clinic: patients(clinic, 400) for clinic in BIAS}

# With Limits, only noisy sums leave a site. Clinics that list each other's keys share the noise.
with TemporaryDirectory() as folder:
    keys = {clinic: Path(folder, clinic) for clinic in BIAS}
    peers = [public_key(path) for path in keys.values()]
    sites = {
        clinic: Site(X, y, limits=Limits(key=keys[clinic], peers=peers))
        for clinic, (X, y) in tables.items()
    }
model = fmlm.MultiDatasetRegressor((10,), random_state=0).fit_sites(sites)
print(f"epsilon spent: {model.privacy_['south'].epsilon:.1f}")

# Each clinic gets the model, and finishes it on its own rows.
at_home = model.finish(*tables["south"], "south")

X, y = patients("south", 1000)
print(f"RMSE of the shared model: {root_mean_squared_error(y, model.predict(X, 'south')):.2f}")
print(f"RMSE once finished: {root_mean_squared_error(y, at_home.predict(X)):.2f}")
