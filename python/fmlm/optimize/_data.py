"""The data and the start of a curve fit."""

import inspect
import math
from typing import Any

import numpy as np

from fmlm._frames import as_array
from fmlm.optimize._settings import Array, Function


def count_parameters(model: Function) -> int:
    kinds = [parameter.kind for parameter in inspect.signature(model).parameters.values()]
    n = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds) - 1
    if n < 1:
        raise ValueError("Unable to determine number of fit parameters.")
    return n


def feasible_start(lower: Array, upper: Array) -> Array:
    """Ones; midway between two bounds; one away from a single bound."""
    below, above = np.isfinite(lower), np.isfinite(upper)
    low, high = np.where(below, lower, 0), np.where(above, upper, 0)
    return np.select([below & above, below, above], [0.5 * (low + high), low + 1, high - 1], 1.0)


def is_masked(values: Any) -> bool:
    return hasattr(type(values), "filled")  # naming the class would import numpy.ma


def real_array(values: Any, name: str) -> Array:
    """As float64, with NaN for masked entries."""
    array = as_array(values)
    if array.dtype.kind == "c":
        raise TypeError(f"`{name}` must be real: fit real and imaginary parts as separate points.")
    if is_masked(values):
        return values.astype(float).filled(np.nan)
    return np.asarray(array, float)


def read_xdata(xdata: Any) -> Any:
    """Lists, tuples and arrays become float64 arrays. Anything else is the model's business."""
    return real_array(xdata, "xdata") if isinstance(xdata, (np.ndarray, list, tuple)) else xdata


def check_finite_array(array: Array, name: str) -> None:
    # The sum of squares is the quicker test; only if it overflows are the entries looked at.
    if not math.isfinite(np.vdot(array, array)) and not np.isfinite(array).all():
        raise ValueError(f"`{name}`: array must not contain infs or NaNs")


def check_nan_policy(nan_policy: str | None) -> None:
    if nan_policy == "propagate":
        raise ValueError("`nan_policy='propagate'` is not supported by this function.")
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")


def apply_nan_policy(
    nan_policy: str, xdata: Any, ydata: Array, sigma: Array | None
) -> tuple[Any, Array, Array | None]:
    """The data without the points that have a NaN. The last axis of xdata counts points."""
    x = np.asarray(xdata)
    x_missing = np.isnan(x) if x.dtype.kind == "f" else np.zeros(x.shape, bool)
    if not (x_missing.any() or np.isnan(ydata).any()):
        return xdata, ydata, sigma
    if nan_policy == "raise":
        raise ValueError("The input contains nan values")
    if x.shape[-1:] != ydata.shape:
        raise ValueError(
            f"nan_policy='omit' needs the {ydata.size} points along the last axis of `xdata`, "
            f"which has shape {x.shape}."
        )
    keep = ~(x_missing.reshape(-1, ydata.size).any(axis=0) | np.isnan(ydata))
    if not keep.any():
        raise ValueError("Every point has a NaN, so nothing is left to fit.")
    if sigma is not None and sigma.size > 1 and set(sigma.shape) == {keep.size}:
        sigma = sigma[np.ix_(*[keep] * sigma.ndim)]
    return x[..., keep], ydata[keep], sigma


def whitening(sigma: Array, points: int) -> Array:
    """1/σ for standard deviations, or the Cholesky factor of a covariance matrix."""
    if sigma.size == 1 or sigma.shape == (points,):
        if not (np.abs(sigma) > 0).all():
            raise ValueError("`sigma` must not contain zeros or NaNs.")
        return 1 / sigma.ravel()
    if sigma.shape != (points, points):
        raise ValueError("`sigma` has incorrect shape.")
    check_finite_array(sigma, "sigma")
    try:
        return np.asarray(np.linalg.cholesky(sigma), float)
    except np.linalg.LinAlgError as error:
        raise ValueError("`sigma` must be positive definite.") from error
