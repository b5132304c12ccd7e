"""A federated run, rehearsed in one process: three clinics that each keep their own rows."""

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error

import fmlm
from fmlm.federated import Limits, Site

rng = np.random.default_rng(0)
BIAS = {"north": 0.0, "south": 4.0, "coast": -3.0}  # of each clinic's instruments


def patients(clinic, rows):
    age, weight, dose = rng.uniform([20, 50, 0], [85, 120, 40], (rows, 3)).T
    pressure = 110 + 0.4 * age - 25 * np.tanh(4 * dose / weight) + BIAS[clinic]
    X = pd.DataFrame({"age": age, "weight": weight, "dose": dose})
    return X, pressure + rng.standard_normal(rows)


tables = {clinic: patients(clinic, 400) for clinic in BIAS}

# Only sums leave a site, and with limits it refuses those that would give single rows away. On a
# cluster, pass fmlm.federated.DaskSites(client, tables); examples/flower crosses organisations.
sites = {clinic: Site(X, y, limits=Limits()) for clinic, (X, y) in tables.items()}
model = fmlm.MultiDatasetRegressor((10,), random_state=0).fit_sites(sites)

# FedAdam sends fewer bytes in more rounds, and gives one network for all.
common = fmlm.fedopt.fit_regressor(tables, (10,), rounds=200, server=fmlm.fedopt.FedAdam(0.03))

X, y = patients("south", 1000)
print(f"RMSE at one clinic, LM: {root_mean_squared_error(y, model.predict(X, 'south')):.2f}")
print(f"RMSE at one clinic, FedAdam: {root_mean_squared_error(y, common.predict(X)):.2f}")
print(f"LM steps: {model.n_iter_}")
