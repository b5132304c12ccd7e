"""Fits whose statistics are not those of normal errors."""

import warnings

import numpy as np

import fmlm

PIXELS = np.mgrid[:7, :7].reshape(2, -1).astype(float)
TRUTH = np.array([20, 3.2, 2.9, 1.1, 2])
START = [15, 3, 3, 1.3, 1]


def spot(pixels, height, x, y, width, background):
    squares = (pixels[0] - x) ** 2 + (pixels[1] - y) ** 2
    return height * np.exp(-0.5 * squares / width**2) + background


def counts(fits):
    return np.random.default_rng(0).poisson(spot(PIXELS, *TRUTH), (fits, 49))


def coverage(curves):
    """How often a lifetime lies below, inside and above its 68.3% interval: by profile, and by
    its standard error. Eight points span one lifetime, so long ones are hard to rule out."""
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 8)
    model = fmlm.Curve(lambda t, a, tau: a * np.exp(-t / tau), {"a": 1, "tau": 1})
    ends = np.empty((2, curves, 2))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a few curves show no decay
        for k in range(curves):
            fit = model.fit(t, np.exp(-t) + 0.12 * rng.standard_normal(8))
            ends[0, k] = fit.interval("tau")
            ends[1, k] = fit.params["tau"] + np.array([-1, 1]) * fit.stderr["tau"]
    below, above = np.mean(ends[..., 0] > 1, axis=1), np.mean(ends[..., 1] < 1, axis=1)
    return np.column_stack([below, 1 - below - above, above])
