"""Checks SciPy's options and puts them in the form that the core reads."""

import math
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fmlm import _core

Array = NDArray[np.float64]
Function = Callable[..., Any]

EPSILON = sys.float_info.epsilon
UNBOUNDED = (-np.inf, np.inf)
_UNLIMITED = 2**62
_SEARCH_ROUNDS = 100
# The core's `Derivatives`; 0 is the user's own.
_DIFFERENCES = {"2-point": 1, "3-point": 2, "cs": 3}


class Settings(NamedTuple):
    """The fields of the core's `Settings`, in order."""

    derivatives: int
    ftol: float
    xtol: float
    gtol: float
    max_evaluations: int
    max_calls: int
    x_scale: Array | None
    diff_step: Array | None
    radius_factor: float
    loss: str | Function
    f_scale: float
    restarts: bool
    search_rounds: int
    search_calls: int


def make_settings(
    n: int,
    jac: str | Function,
    ftol: float | None = 1e-8,
    xtol: float | None = 1e-8,
    gtol: float | None = 1e-8,
    x_scale: Any = None,
    loss: str | Function = "linear",
    f_scale: float = 1.0,
    diff_step: ArrayLike | None = None,
    max_nfev: float | None = None,
    max_calls: float | None = None,
    # Below 1, so that a first step cannot put a lone width or time constant on zero.
    radius_factor: float = 0.9,
    restarts: int | None = None,
) -> Settings:
    derivatives = 0 if callable(jac) else _DIFFERENCES.get(jac) if isinstance(jac, str) else None
    if derivatives is None:
        raise ValueError("`jac` must be '2-point', '3-point', 'cs' or callable.")
    if not (isinstance(loss, str) or callable(loss)):
        raise ValueError(f"`loss` must be the name of a loss or a callable, got {loss!r}.")
    if not 0 < abs(f_scale) < math.inf:
        raise ValueError(f"`f_scale` must be finite and not zero, got {f_scale!r}.")
    ftol, xtol, gtol = _tolerance(ftol, "ftol"), _tolerance(xtol, "xtol"), _tolerance(gtol, "gtol")
    if max(ftol, xtol, gtol) < EPSILON:
        raise ValueError(
            f"At least one of the tolerances must be higher than machine epsilon ({EPSILON:.2e})."
        )
    if restarts is None or restarts is True:
        restarts = _SEARCH_ROUNDS
    elif not isinstance(restarts, (int, np.integer)) or restarts < 0:
        raise ValueError(f"`restarts` must be None or an integer from 0 up, got {restarts!r}.")
    calls = _UNLIMITED if max_calls is None else _budget(max_calls, "maxfev")
    evaluations = _UNLIMITED if max_nfev is None else _budget(max_nfev, "max_nfev")
    return Settings(
        derivatives,
        ftol,
        xtol,
        gtol,
        300 * (n + 1) if max_nfev is None and max_calls is None else evaluations,
        calls,
        None if x_scale is None else _x_scale(x_scale, n),
        None if diff_step is None else _diff_step(diff_step, n),
        radius_factor,
        loss,
        f_scale,
        bool(restarts),
        int(min(restarts, _UNLIMITED)),
        min(calls, evaluations),
    )


def check_method(method: str) -> None:
    if method not in ("trf", "dogbox", "lm"):
        raise ValueError("`method` must be 'trf', 'dogbox' or 'lm'.")


def read_start(x0: ArrayLike, name: str) -> Array:
    if _core.finite_vectors(x0, x0):  # the core only reads it
        return cast(Array, x0)
    start = np.asarray(x0)
    if start.dtype.kind == "c":
        raise ValueError(f"`{name}` must be real.")
    if start.size == 0:
        raise ValueError(f"`{name}` must not be empty.")
    return np.array(start, float, ndmin=1, order="C")


def bound_arrays(bounds: Any) -> tuple[Array, Array]:
    """The lower and upper bounds of a pair or a `scipy.optimize.Bounds`, in their own shapes."""
    if hasattr(bounds, "lb"):
        # Bounds turns a scalar into an array of one entry.
        bounds = np.squeeze(bounds.lb), np.squeeze(bounds.ub)
    if len(bounds) != 2:
        raise ValueError("`bounds` must contain 2 elements.")
    return np.asarray(bounds[0], float), np.asarray(bounds[1], float)


def check_order(lower: Array, upper: Array) -> None:
    if not (lower < upper).all():
        raise ValueError("Each lower bound must be strictly less than each upper bound.")


def read_bounds(bounds: Any, n: int) -> tuple[Array, Array] | None:
    if bounds is UNBOUNDED:
        return None
    lower, upper = (np.full(n, side) if side.ndim == 0 else side for side in bound_arrays(bounds))
    if lower.shape != (n,) or upper.shape != (n,):
        raise ValueError(
            f"Inconsistent shapes between bounds and `x0`: {lower.shape} and {upper.shape} "
            f"for {n} parameters."
        )
    check_order(lower, upper)
    return lower, upper


def _tolerance(value: float | None, name: str) -> float:
    if value is None:
        return 0.0
    if value >= EPSILON:
        return value
    warnings.warn(
        f"Setting `{name}` below the machine epsilon ({EPSILON:.2e}) effectively disables the "
        "corresponding termination condition.",
        stacklevel=4,
    )
    return 0.0


def _budget(value: float, name: str) -> int:
    if not value > 0:
        raise ValueError(f"`{name}` must be None or positive integer.")
    return math.ceil(min(value, _UNLIMITED))


def _x_scale(x_scale: Any, n: int) -> Array | None:
    if isinstance(x_scale, str) and x_scale == "jac":
        return None
    scale = np.asarray(x_scale)
    if scale.dtype.kind not in "iuf" or not (np.isfinite(scale) & (scale > 0)).all():
        raise ValueError("`x_scale` must be 'jac' or array_like with positive numbers.")
    if scale.shape not in ((), (n,)):
        raise ValueError("Inconsistent shapes between `x_scale` and `x0`.")
    return np.full(n, scale, float)


def _diff_step(diff_step: ArrayLike, n: int) -> Array:
    step = np.asarray(diff_step, float)
    if step.shape not in ((), (1,), (n,)) or not np.isfinite(step).all():
        raise ValueError(f"`diff_step` must be a finite number, or {n} of them.")
    return np.full(n, step)
