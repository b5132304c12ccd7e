"""Plain NumPy models for batches, from few points to many."""

import numpy as np
from numpy import exp, linspace

from benchmarks.curves.families import gauss, lorentz


def four_peaks(x, *p):
    return sum(gauss(x, *p[k : k + 3]) for k in range(0, 12, 3))


# Each model with its x and its usual parameters.
MODELS = {
    "saturation": (lambda x, v, k: v * x / (k + x), np.geomspace(0.1, 20, 12), [5, 2]),
    "decay": (lambda x, a, t, c: a * exp(-x / t) + c, linspace(0, 10, 32), [5, 2, 1]),
    "Gaussian": (gauss, linspace(0, 10, 64), [2, 5, 1]),
    "Lorentzian": (
        lambda x, a, m, w, c: lorentz(x, a, m, w) + c,
        linspace(0, 10, 100),
        [2, 5, 1, 1],
    ),
    "logistic": (
        lambda x, a, m, k, c: a / (1 + exp(k * (m - x))) + c,
        linspace(0, 10, 50),
        [2, 5, 2, 1],
    ),
    "ringing": (
        lambda x, a, t, w, p: a * exp(-x / t) * np.cos(w * x + p),
        linspace(0, 10, 200),
        [2, 4, 2, 1],
    ),
    "two decays": (
        lambda x, a, s, b, t: a * exp(-x / s) + b * exp(-x / t),
        linspace(0, 10, 256),
        [2, 0.5, 1, 4],
    ),
    "four peaks": (four_peaks, linspace(0, 10, 1000), [2, 2, 0.5, 1, 4, 0.5, 3, 6, 0.5, 2, 8, 0.5]),
}


def data(name):
    """Rows whose parameters are within 5% of the usual ones, and those as the start."""
    model, x, usual = MODELS[name]
    rng = np.random.default_rng(0)
    truth = usual * rng.uniform(0.95, 1.05, (1_000_000 // max(len(x), 60), len(usual)))
    y = model(x, *truth.T[..., None])
    return y + 0.02 * rng.standard_normal(y.shape), usual
