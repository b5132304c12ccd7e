"""The private step's accuracy, cost and leaks: ``python -m benchmarks.privacy PART``."""

import tempfile
from pathlib import Path

import numpy as np

import fmlm
from benchmarks.data import site_table
from benchmarks.sites import split
from fmlm.federated import Limits, Site, public_key


def tables(name, rows, seed):
    """Each site's training rows and its test rows."""
    X, y, sites = site_table(name)
    return [
        {
            str(site): (X[own], y[own])
            for site in np.unique(sites)
            for own in [part[sites[part] == site]]
        }
        for part in split(sites, rows, seed, most_test=1000)
    ]


def private_sites(train, epsilon=8, shared=True):
    with tempfile.TemporaryDirectory() as folder:
        keys = [Path(folder, str(number)) for number in range(len(train))]
        peers = [public_key(key) for key in keys] if shared else None
        return {
            site: Site(*rows, limits=Limits(epsilon=epsilon, key=key, peers=peers))
            for key, (site, rows) in zip(keys, train.items(), strict=True)
        }


def private_fit(train, seed, epsilon=8, shared=True, **parameters):
    model = fmlm.MultiDatasetRegressor(random_state=seed, **parameters)
    return model.fit_sites(private_sites(train, epsilon, shared))


def joined(sites):
    return [np.concatenate(parts) for parts in zip(*sites.values(), strict=True)]


def error(predict, test):
    """Test RMSE over the target's deviation. ``predict`` takes inputs and a site."""
    predicted, y = (
        np.concatenate([predict(X, site) for site, (X, _) in test.items()]),
        joined(test)[1],
    )
    return np.sqrt(np.mean((predicted - y) ** 2)) / y.std()
