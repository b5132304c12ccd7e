"""Seeded curves of many families, in odd units and with shifted origins, to fit with no start.

`HELD_OUT` was written with `TUNED`, and first run after the search had been tuned.
"""

from typing import NamedTuple

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt, tanh
from scipy.special import erf, erfc, expit, j0, voigt_profile


def gauss(x, a, m, s):
    return a * exp(-0.5 * ((x - m) / s) ** 2)


def lorentz(x, a, m, w):
    return a / (1 + ((x - m) / w) ** 2)


# Each model, and for each parameter its unit and its range, for x from 0 to 10. The unit is a
# product of x and y; "@" is a place, which moves with the origin, and "1" a pure number.
A, C = ("y", 1, 10), ("y", -3, 3)
PLACE, LEFT, RIGHT, PHASE = ("@", 2, 8), ("@", 1.5, 4), ("@", 5.5, 8.5), ("1", -3, 3)
WIDTH, NARROW = ("x", 0.15, 1.5), ("x", 0.15, 0.7)
TUNED = {
    "Gaussian": (lambda x, a, m, s, c: gauss(x, a, m, s) + c, [A, PLACE, WIDTH, C]),
    "dip on a slope": (
        lambda x, a, m, w, b, c: c + b * x - lorentz(x, a, m, w),
        [A, PLACE, NARROW, ("y/x", -0.5, 0.5), C],
    ),
    "two Gaussians": (
        lambda x, a, m, s, b, n, t, c: gauss(x, a, m, s) + gauss(x, b, n, t) + c,
        [A, LEFT, NARROW, A, RIGHT, WIDTH, C],
    ),
    "pseudo-Voigt": (
        lambda x, a, m, w, e, c: e * lorentz(x, a, m, w) + (1 - e) * gauss(x, a, m, w / 1.18) + c,
        [A, PLACE, WIDTH, ("1", 0.2, 0.8), C],
    ),
    "skewed peak": (
        lambda x, a, m, s, k: gauss(x, a, m, s) * (1 + erf(k * (x - m) / s)),
        [A, ("@", 3, 6), ("x", 0.7, 2), ("1", 1, 4)],
    ),
    "log-normal": (
        lambda x, a, m, s: a / x * exp(-0.5 * (log(x / m) / s) ** 2),
        [("y*x", 1, 10), ("x", 1, 5), ("1", 0.2, 0.7)],
    ),
    "peak on a decay": (
        lambda x, a, m, s, b, k: gauss(x, a, m, s) + b * exp(-k * x),
        [A, PLACE, NARROW, ("y", 5, 20), ("1/x", 0.1, 0.6)],
    ),
    "logistic step": (
        lambda x, a, m, k, c: a / (1 + exp(-k * (x - m))) + c,
        [A, PLACE, ("1/x", 0.8, 6), C],
    ),
    "jump": (lambda x, t, a, b: np.where(x < t, a, b), [PLACE, ("y", 4, 10), C]),
    "broken line": (
        lambda x, t, c, a, b: c + np.where(x < t, a, b) * (x - t),
        [PLACE, C, ("y/x", 0.5, 2), ("y/x", -2, 0)],
    ),
    "dose-response": (
        lambda x, low, high, k, n: low + (high - low) / (1 + (k / x) ** n),
        [C, ("y", 5, 10), ("x", 1, 5), ("1", 1, 4)],
    ),
    "decay": (lambda x, a, t, c: a * exp(-x / t) + c, [A, ("x", 0.4, 5), C]),
    "two decays": (
        lambda x, a, k, b, q, c: a * exp(-k * x) + b * exp(-q * x) + c,
        [A, ("1/x", 1.5, 4), A, ("1/x", 0.2, 0.5), C],
    ),
    "stretched decay": (
        lambda x, a, t, b, c: a * exp(-((x / t) ** b)) + c,
        [A, ("x", 1, 3), ("1", 0.5, 2), C],
    ),
    "population": (
        lambda x, k, n, r: k / (1 + (k - n) / n * exp(-r * x)),
        [("y", 5, 10), ("y", 0.05, 0.5), ("1/x", 0.6, 1.5)],
    ),
    "Gompertz": (
        lambda x, a, b, k: a * exp(-b * exp(-k * x)),
        [A, ("1", 3, 20), ("1/x", 0.4, 1)],
    ),
    "sine": (
        lambda x, a, w, p, c: a * sin(w * x + p) + c,
        [A, ("1/x", 0.8, 12), PHASE, C],
    ),
    "ringing": (
        lambda x, a, t, f, p, c: a * exp(-x / t) * cos(2 * pi * f * x + p) + c,
        [A, ("x", 2, 8), ("1/x", 0.3, 2), PHASE, C],
    ),
    "two tones": (
        lambda x, a, w, p, b, v, q, c: a * sin(w * x + p) + b * sin(v * x + q) + c,
        [A, ("1/x", 1, 4), PHASE, A, ("1/x", 5, 10), PHASE, C],
    ),
    "diffraction": (
        lambda x, a, m, w, c: a * np.sinc((x - m) / w) ** 2 + c,
        [A, PLACE, ("x", 0.5, 2), C],
    ),
    "rational": (
        lambda x, a, b, c, d: (a + b * x) / (1 + c * x + d * x**2),
        [("y", 1, 3), ("y/x", 2, 5), ("1/x", 0.1, 1), ("1/x/x", 0.1, 1)],
    ),
    "resonance": (
        lambda x, a, w, g: a / sqrt((w**2 - x**2) ** 2 + (g * x) ** 2),
        [("y*x*x", 1, 10), ("x", 2, 8), ("x", 0.3, 1.5)],
    ),
    "power law": (lambda x, a, b, c: a * x**b + c, [A, ("1", -1.5, -0.3), C]),
    "critical power": (
        lambda x, a, t, b: a * np.abs(1 - x / t) ** b,
        [A, ("x", 10.3, 13), ("1", 0.2, 0.7)],
    ),
}
HELD_OUT = {
    "Voigt": (
        lambda x, a, m, s, g, c: a * voigt_profile(x - m, s, g) + c,
        [("y*x", 3, 10), PLACE, ("x", 0.3, 0.7), ("x", 0.3, 0.7), C],
    ),
    "two Lorentzians": (
        lambda x, a, b, m, n, w, v, c: lorentz(x, a, m, w) + lorentz(x, b, n, v) + c,
        [A, A, ("@", 3, 4.5), ("@", 5.2, 7), NARROW, NARROW, C],
    ),
    "Fano": (
        lambda x, a, q, m, w, c: a * (q + (x - m) / w) ** 2 / (1 + ((x - m) / w) ** 2) + c,
        [A, ("1", 0.5, 3), PLACE, NARROW, C],
    ),
    "tailed peak": (
        lambda x, a, m, s, t: a * exp((m - x) / t) * erfc((m - x) / s + s / (2 * t)),
        [A, LEFT, ("x", 0.3, 0.8), ("x", 0.7, 2)],
    ),
    "plateau": (
        lambda x, a, m, n, w, c: a * (tanh((x - m) / w) - tanh((x - n) / w)) + c,
        [A, LEFT, RIGHT, NARROW, C],
    ),
    "Fermi edge": (
        lambda x, a, b, m, t, c: (a + b * (x - m)) * expit((m - x) / t) + c,
        [("y", 4, 10), ("y/x", -0.4, 0.4), PLACE, ("x", 0.1, 0.5), C],
    ),
    "absorption": (
        lambda x, a, k, q, t: a * (exp(-k * np.maximum(x - t, 0)) - exp(-q * np.maximum(x - t, 0))),
        [A, ("1/x", 0.15, 0.5), ("1/x", 1.2, 3), ("@", 0.5, 2)],
    ),
    "Richards": (
        lambda x, a, k, m, v: a / (1 + v * exp(-k * (x - m))) ** (1 / v),
        [A, ("1/x", 0.8, 2), ("@", 3, 6), ("1", 0.5, 3)],
    ),
    "wave packet": (
        lambda x, a, m, s, period, p: gauss(x, a, m, s) * cos(2 * pi * (x - m) / period + p),
        [A, ("@", 3, 7), ("x", 0.8, 2), ("x", 0.6, 2), PHASE],
    ),
    "Bessel": (lambda x, a, k, c: a * j0(k * x) + c, [A, ("1/x", 0.8, 5), C]),
    "substrate inhibition": (
        lambda x, v, k, q: v * x / (k + x + x**2 / q),
        [A, ("x", 0.3, 2), ("x", 2, 8)],
    ),
    "cut-off power law": (
        lambda x, a, b, t: a * (x / t) ** b * exp(-x / t),
        [A, ("1", 0.5, 3), ("x", 0.7, 2.5)],
    ),
}
# These have no place among their parameters, but their other parameters can follow the origin.
_SHIFTABLE = ("sine", "two tones")


class Problem(NamedTuple):
    model: object
    x: np.ndarray
    y: np.ndarray
    truth: np.ndarray


def problem(name, seed):
    """Units are from 1e-6 to 1e6, and the noise from 0.3% to 5% of the curve's range.

    In half of the problems that allow it, the origin is up to 1,000 spans away.
    """
    model, parameters = (TUNED | HELD_OUT)[name]
    rng = np.random.default_rng([seed, *name.encode()])
    x_unit, y_unit = 10 ** rng.uniform(-6, 6, 2)
    points = rng.integers(60, 250)
    x = np.linspace(0.05, 10, points) if seed % 3 else np.sort(rng.uniform(0.05, 10, points))
    truth = np.array([rng.uniform(low, high) for _, low, high in parameters])
    places = np.array([unit == "@" for unit, *_ in parameters])
    shiftable = (places.any() and name != "peak on a decay") or name in _SHIFTABLE
    origin = rng.choice([-1, 1, 1]) * 10 ** rng.uniform(0, 4) if shiftable and seed % 2 else 0
    if name == "dip on a slope":
        truth[4] -= truth[3] * origin
    scales = {"x": x_unit, "y": y_unit}
    units = [eval(unit.replace("@", "x"), scales) for unit, *_ in parameters]
    if name == "power law":
        units[0] /= x_unit ** truth[1]
    x, truth = (x + origin) * x_unit, (truth + origin * places) * units
    y = model(x, *truth)
    noise = np.ptp(y) * 10 ** rng.uniform(-2.5, -1.3)
    return Problem(model, x, y + noise * rng.standard_normal(points), truth)


def cost(problem, params):
    return np.sum((problem.model(problem.x, *params) - problem.y) ** 2)
