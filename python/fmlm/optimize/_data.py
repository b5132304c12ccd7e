"""The data and the start of a curve fit."""

import inspect
import math
from typing import Any, NamedTuple

import numpy as np

from fmlm import _core
from fmlm._dask import together
from fmlm._frames import as_array, column_names
from fmlm.optimize._settings import Array, Function


def positional_parameters(model: Function) -> list[inspect.Parameter]:
    """Those that follow xdata."""
    parameters = inspect.signature(model).parameters.values()
    return [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][1:]


def count_parameters(model: Function) -> int:
    if n := len(positional_parameters(model)):
        return n
    raise ValueError("Unable to determine number of fit parameters.")


def parameter_names(model: Function, n: int) -> list[str]:
    """The names in the model's signature, and positions for those that it does not name."""
    try:
        names = [each.name for each in positional_parameters(model)]
    except (TypeError, ValueError):  # it has no signature
        names = []
    return names[:n] + [f"p[{j}]" for j in range(len(names), n)]


def feasible_start(lower: Array, upper: Array) -> Array:
    """Ones; midway between two bounds; one away from a single bound."""
    below, above = np.isfinite(lower), np.isfinite(upper)
    low, high = np.where(below, lower, 0), np.where(above, upper, 0)
    return np.select([below & above, below, above], [0.5 * (low + high), low + 1, high - 1], 1.0)


def is_masked(values: Any) -> bool:
    return hasattr(type(values), "filled")  # naming the class would import numpy.ma


def numeric_array(values: Any) -> Any:
    """As float64 or complex128, with NaN for masked entries."""
    array = as_array(values)
    kind = complex if array.dtype.kind == "c" else float
    return values.astype(kind).filled(np.nan) if is_masked(values) else np.asarray(array, kind)


def real_array(values: Any, name: str) -> Array:
    array = numeric_array(values)
    if array.dtype.kind == "c":
        raise TypeError(f"`{name}` must be real.")
    return array


def in_parts(values: Any) -> Array:
    """Complex values with the real and the imaginary part of each in turn along the last axis."""
    missing = np.isnan(values)
    return np.ascontiguousarray(np.where(missing, complex(np.nan, np.nan), values)).view(float)


def sigma_in_parts(sigma: Any) -> Array:
    """A complex `sigma` holds the deviations of the two parts, and a real one is that of both."""
    return in_parts(sigma if sigma.dtype.kind == "c" else sigma * (1 + 1j))


def check_counts(counts: Any, sigma: Any, name: str) -> None:
    if sigma is not None:
        raise ValueError("loss='poisson' takes no `sigma`: a count's variance is its mean.")
    if counts.dtype.kind == "c" or np.fmin.reduce(counts, axis=None, initial=0) < 0:
        raise ValueError(
            f"loss='poisson' needs counts, but `{name}` has negative or complex entries. Put any "
            "background in the model instead of subtracting it."
        )


def read_xdata(xdata: Any) -> Any:
    """Sequences and arrays become arrays in double precision, and so do the items of a tuple whose
    shapes differ. Series and frames keep their type. Anything else is the model's business."""
    if isinstance(xdata, (np.ndarray, range)):
        return numeric_array(xdata)
    if not isinstance(xdata, (list, tuple)):
        return _in_double_precision(xdata)
    try:
        return numeric_array(xdata)
    except (TypeError, ValueError):
        if all(map(np.isscalar, xdata)):
            raise
        return tuple(map(read_xdata, xdata))


def _in_double_precision(table: Any) -> Any:
    """Powers of integers overflow, and float32 would round the model."""

    def narrow(column: Any) -> bool:
        dtype = as_array(column).dtype
        return dtype.kind in "iuf" and dtype != np.float64

    library = type(table).__module__.partition(".")[0]
    if library not in ("pandas", "polars", "xarray") or not hasattr(table, "shape"):
        return table
    cast = "cast" if library == "polars" else "astype"
    if (names := column_names(table)) is None:
        return getattr(table, cast)(float) if narrow(table) else table
    changes = {name: float for name in names if narrow(table[name])}
    return getattr(table, cast)(changes) if changes else table


def usable_xdata(model: Function, x: Any, given: Any, start: Array) -> Any:
    """`x`, unless it is a table in double precision whose integers the model needs as indices."""
    if x is given or isinstance(x, (np.ndarray, tuple)) or hasattr(model, "py_func"):
        return x
    try:
        with np.errstate(all="ignore"):
            model(x, *start)
    except (LookupError, TypeError):
        return given
    except Exception:  # the fit deals with it
        pass
    return x


def check_finite_array(array: Array, name: str) -> None:
    # The sum of squares is the quicker test; only if it overflows are the entries looked at.
    if not math.isfinite(np.vdot(array, array).real) and not np.isfinite(array).all():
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
    ragged = isinstance(xdata, tuple)
    arrays = [np.asarray(x) for x in (xdata if ragged else [xdata])]
    gaps = [np.isnan(x) for x in arrays if x.dtype.kind in "fc"]
    if not (any(gap.any() for gap in gaps) or np.isnan(ydata).any()):
        return xdata, ydata, sigma
    if nan_policy == "raise":
        raise ValueError("The input contains nan values")
    if all(x.shape[-1:] != ydata.shape for x in arrays):
        raise ValueError(
            f"nan_policy='omit' needs the {ydata.size} points along the last axis of `xdata`, "
            f"which has shape {arrays[0].shape}."
        )
    keep = ~np.isnan(ydata)
    for gap in gaps:
        if gap.shape[-1:] == ydata.shape:
            keep &= ~gap.reshape(-1, ydata.size).any(axis=0)
    if not keep.any():
        raise ValueError("Every point has a NaN, so nothing is left to fit.")
    if sigma is not None and sigma.size > 1 and set(sigma.shape) == {keep.size}:
        sigma = sigma[np.ix_(*[keep] * sigma.ndim)]
    return take_points(xdata if ragged else arrays[0], keep, ydata.size), ydata[keep], sigma


def take_points(x: Any, index: Any, points: int) -> Any:
    """Some of the points of an array, or of each array in a tuple or dict that has them all."""
    if isinstance(x, tuple):
        return tuple(take_points(item, index, points) for item in x)
    if isinstance(x, dict):
        return {name: take_points(item, index, points) for name, item in x.items()}
    shape = getattr(x, "shape", ())
    if shape[-1:] == (points,):
        return np.asarray(x)[..., index]
    return np.asarray(x)[index] if shape[:1] == (points,) else x


def whitening(sigma: Any, points: int, complex_data: bool) -> Array:
    """1/σ for standard deviations, or the Cholesky factor of a covariance matrix."""
    if sigma.dtype.kind == "c" and (not complex_data or sigma.ndim > 1):
        raise TypeError("`sigma` must be real, or a vector for complex data.")
    if complex_data and sigma.shape == (points, points):
        return whitening(np.kron(sigma, np.eye(2)), 2 * points, False)
    if complex_data and (sigma.size == 1 or sigma.shape == (points,)):
        sigma = sigma_in_parts(np.broadcast_to(sigma.ravel(), points))
    points *= 1 + complex_data
    if sigma.shape != (points, points) and (sigma.size == 1 or sigma.shape == (points,)):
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


class Data(NamedTuple):
    """One curve."""

    x: Any
    y: Array
    sigma: Array | None
    # What the core compares the model with, and how it weights the difference.
    target: Array
    whitening: Array | None
    # The number of points if they are complex, and else 0.
    complex_points: int


def read_data(
    xdata: Any, ydata: Any, sigma: Any, check_finite: bool | None, nan_policy: str | None, loss: Any
) -> Data:
    # Small fits take so little time that the conversions would show.
    if sigma is nan_policy is loss is None and _core.finite_vectors(xdata, ydata):
        return Data(xdata, ydata, None, ydata, None, 0)
    xdata, ydata, sigma = together(xdata, ydata, sigma)
    x, y = read_xdata(xdata), numeric_array(ydata)
    if nan_policy is None and (is_masked(xdata) or is_masked(ydata)):
        nan_policy = "omit"
    if y.size == 0:
        raise ValueError("`ydata` must not be empty!")
    if y.ndim > 1:
        raise ValueError(
            f"`ydata` must be 1-d, got shape {y.shape}. Flatten it and the model's result, or use "
            "curve_fit_many for one fit to each row."
        )
    if nan_policy is None if check_finite is None else check_finite:
        check_finite_array(y, "ydata")
        for item in x if isinstance(x, tuple) else (x,):
            if isinstance(item, np.ndarray):
                check_finite_array(item, "xdata")
    if isinstance(loss, str) and loss == "poisson":
        check_counts(y, sigma, "ydata")
    if sigma is not None:
        sigma = numeric_array(sigma)
    if nan_policy is not None:
        check_nan_policy(nan_policy)
        x, y, sigma = apply_nan_policy(nan_policy, x, y, sigma)
    is_complex = y.dtype.kind == "c"
    weights = None if sigma is None else whitening(sigma, y.size, is_complex)
    return Data(x, y, sigma, in_parts(y) if is_complex else y, weights, y.size * is_complex)
