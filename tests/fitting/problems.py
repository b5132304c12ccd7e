"""Known functions, and the measures by which fits to them are judged."""

import numpy as np

from fmlm import LMRegressor


def rmse(predicted, expected):
    return np.sqrt(np.mean((predicted - expected) ** 2))


def ridge(X):
    """Of inputs between 0 and 1, with a standard deviation of about 5."""
    if X.shape[1] < 4:
        return 5 * np.sin(5 * X[:, 0]) + 6 * X[:, -1]
    return 6 * np.sin(4 * X[:, 0]) + 18 * X[:, 1] * X[:, 2] - 5 * X[:, 3]


def regress(seed, *data, **parameters):
    return LMRegressor(uncertainty=True, random_state=seed, **parameters).fit(*data)


def coverage(prediction, observed):
    """Of the 90% interval, given a mean and a standard deviation."""
    return np.mean(np.abs(observed - prediction[0]) < 1.645 * prediction[1])


def over_seeds(trial, seeds=5):
    """The means of what ``trial(seed, generator)`` returns."""
    return np.mean([trial(seed, np.random.default_rng(seed)) for seed in range(seeds)], axis=0)
