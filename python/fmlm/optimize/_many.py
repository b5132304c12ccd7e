"""Many independent fits of one model."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fmlm import _core
from fmlm._threads import thread_count
from fmlm.optimize import _data
from fmlm.optimize._models import allows_threads, describe_curve
from fmlm.optimize._one_curve import undetermined
from fmlm.optimize._settings import (
    UNBOUNDED,
    Array,
    Function,
    bound_arrays,
    check_order,
    make_settings,
)
from fmlm.optimize._solution import RUNAWAY, explain
from fmlm.optimize._survey import survey

_NOT_FINITE = (
    "The row's data, its start or the model there is not finite, or its sigma has a zero. "
    "nan_policy='omit' leaves out the points that are NaN."
)


@dataclass(frozen=True)
class CurveFits:
    """The results of `curve_fit_many`. Each array starts with the axes of ``Y`` but its last.

    Attributes
    ----------
    params : ndarray of shape (..., n)
        The best parameters found, or NaN where `status` is from -3 to -6.
    covariance : ndarray of shape (..., n, n)
        Infinite where the data do not determine the parameters, and NaN where the fit failed.
    cost : ndarray
        Half the sum of the squared weighted residuals, or of their robust loss.
    status : ndarray
        1 to 4: converged, as in `least_squares`. 0: `max_nfev` was spent. -3: the start is outside
        the bounds. -4: the data, the start or the model there is not finite. -5: the Jacobian is
        not finite. -6: the model raised an exception. -7: a parameter runs away.
    nfev : ndarray
        Evaluations of the model, apart from those for differences.
    names : tuple of str
        The parameters' names in the model's signature.
    errors : dict
        The exception of each fit with status -6, by the fit's index.
    """

    params: Array
    covariance: Array
    cost: Array
    status: NDArray[np.intc]
    nfev: NDArray[np.intp]
    errors: dict[Any, Exception]
    names: tuple[str, ...]
    _culprits: NDArray[np.intc] = field(repr=False)

    @property
    def success(self) -> NDArray[np.bool_]:
        """Which fits converged."""
        return self.status > 0

    @property
    def stderr(self) -> Array:
        """The parameters' standard errors."""
        return np.sqrt(np.diagonal(self.covariance, axis1=-2, axis2=-1))

    def message(self, index: Any) -> str:
        """Why one fit ended."""
        status, culprit = int(self.status[index]), self._culprits[index]
        if status == -4:
            return _NOT_FINITE
        text = explain(status, self.names[culprit] if culprit >= 0 else None)
        if status > 0 and np.isinf(self.covariance[index]).any():
            text += (
                f" The data do not determine {undetermined(self.covariance[index], self.names)}."
            )
        return text


def curve_fit_many(
    f: Function,
    xdata: Any,
    Y: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    *,
    bounds: Any = UNBOUNDED,
    jac: str | Function | None = None,
    nan_policy: str | None = None,
    x_per_row: bool = False,
    loss: str | Function = "linear",
    f_scale: float = 1.0,
    ftol: float | None = 1e-8,
    xtol: float | None = 1e-8,
    gtol: float | None = 1e-8,
    x_scale: Any = None,
    diff_step: ArrayLike | None = None,
    max_nfev: int | None = None,
    n_jobs: int | None = None,
    restarts: int | None = None,
) -> CurveFits:
    """Fit ``f(xdata, *params)`` to each row of `Y`, as `curve_fit` would.

    A row that cannot be fitted gets a status that says why, and the others go on. If the model
    raises an exception on every row, that exception is raised.

    Parameters
    ----------
    f : callable
        The model. If it is compiled with `numba.njit`, the fits run on all cores.
    xdata : array_like or object
        The model's first argument.
    Y : array_like of shape (..., m)
        The last axis holds the points of one fit, so an image cube needs no reshaping.
    p0 : array_like of shape (n,) or (..., n), optional
        One start for all fits, or one for each. Without it, each row's is searched for.
    sigma : array_like that broadcasts to the shape of Y, optional
        The points' standard deviations.
    bounds : pair of array_like or scipy.optimize.Bounds
        Each side is a number, or has the shape (n,) or (..., n).
    nan_policy : {None, "omit", "raise"}
        A NaN in `Y` fails its row, leaves its point out, or raises a ValueError. Masked
        points are left out.
    x_per_row : bool
        Whether `xdata` starts with the same axes as `Y`, and so differs from fit to fit.
    n_jobs : int, optional
        Threads. By default all cores for a compiled model, and one for a Python model.
    restarts : int, optional
        The most rounds of a row's search. Give it, or True, to have degenerate fits from a `p0`
        searched, as `curve_fit` does unasked. 0 allows only one descent.
    absolute_sigma, jac, loss, f_scale, ftol, xtol, gtol, x_scale, diff_step, max_nfev
        As in `curve_fit` and `least_squares`.

    Examples
    --------
    >>> x = np.linspace(0, 4, 50)
    >>> Y = np.exp(-np.outer([0.5, 1.0, 2.0], x))
    >>> curve_fit_many(lambda x, rate: np.exp(-rate * x), x, Y, [1.0]).params.round(6).ravel()
    array([0.5, 1. , 2. ])
    """
    targets = _data.numeric_array(Y)
    if targets.ndim < 2 or targets.shape[-1] == 0:
        raise ValueError(
            f"`Y` must have one row of points for each fit, got shape {targets.shape}."
        )
    shape, m = targets.shape[:-1], targets.shape[-1]
    count = math.prod(shape)
    _data.check_nan_policy(nan_policy)
    if nan_policy is None and _data.is_masked(Y):
        nan_policy = "omit"
    if nan_policy == "raise" and np.isnan(targets).any():
        raise ValueError("The input contains nan values")
    if isinstance(loss, str) and loss == "poisson":
        _data.check_counts(targets, sigma, "Y")
    complex_points = m if targets.dtype.kind == "c" else 0

    starts = None if p0 is None else np.atleast_1d(_data.real_array(p0, "p0"))
    n = _data.count_parameters(f) if starts is None else starts.shape[-1]
    if n == 0:
        raise ValueError("`p0` must not be empty.")
    lower, upper = (_table(side, shape, n, "bounds") for side in bound_arrays(bounds))
    check_order(lower, upper)
    starts = (
        _data.feasible_start(lower, upper) if starts is None else _table(starts, shape, n, "p0")
    )
    weights = np.empty((1, 0))
    if sigma is not None:
        given = _data.numeric_array(sigma) if complex_points else _data.real_array(sigma, "sigma")
        deviations = _table(given, shape, m, "sigma")
        with np.errstate(divide="ignore"):  # a zero fails its own row
            weights = 1 / (_data.sigma_in_parts(deviations) if complex_points else deviations)
    targets = targets.reshape(count, m)
    if complex_points:
        targets = _data.in_parts(targets)

    x = _rows_of_xdata(xdata, shape) if x_per_row else _data.read_xdata(xdata)
    if count and not x_per_row:
        x = _data.usable_xdata(f, x, xdata, starts[0])
    jac = "2-point" if jac is None else jac
    settings = make_settings(
        n, jac, ftol, xtol, gtol, x_scale, loss, f_scale, diff_step, max_nfev, restarts=restarts
    )
    if p0 is not None and restarts is None:
        settings = settings._replace(search_rounds=0)
    model, slopes = describe_curve(f, jac, x, n, complex_points, x_per_row)
    compiled = model.entry and (slopes is None or slopes.entry) and jac != "cs"
    threads = thread_count(n_jobs) if n_jobs is not None or (compiled and not callable(loss)) else 1
    if threads > 1 and not allows_threads():
        threads = 1

    params, covariance, cost, status, nfev, culprits, errors = _core.fit_rows(
        *(model, slopes, targets, starts, lower, upper, weights, settings),
        *(bool(x_per_row), bool(absolute_sigma), nan_policy == "omit", threads),
        lambda row: survey(f, n, x if row is None else x[row], m, bool(complex_points)),
        p0 is None,
    )
    if errors and not ((status >= 0) | (status == RUNAWAY)).any():
        raise errors[min(errors)]
    return CurveFits(
        params.reshape(*shape, n),
        covariance.reshape(*shape, n, n),
        cost.reshape(shape),
        status.reshape(shape),
        nfev.reshape(shape),
        {_index(row, shape): errors[row] for row in sorted(errors)},
        tuple(_data.parameter_names(f, n)),
        culprits.reshape(shape),
    )


def _table(values: Array, shape: tuple[int, ...], width: int, name: str) -> Array:
    """One row of `width` entries for each fit, or a single row for all."""
    leading = shape if values.ndim > 1 else ()
    try:
        return np.broadcast_to(values, (*leading, width)).reshape(-1, width)
    except ValueError:
        raise ValueError(
            f"`{name}` must broadcast to shape {(*shape, width)}, got shape {values.shape}."
        ) from None


def _rows_of_xdata(xdata: ArrayLike, shape: tuple[int, ...]) -> Array:
    x = _data.numeric_array(xdata)
    if x.shape[: len(shape)] != shape or x.ndim == len(shape):
        raise ValueError(
            f"With x_per_row, `xdata` must hold an array for each of the {shape} fits, got shape "
            f"{x.shape}."
        )
    return x.reshape(math.prod(shape), *x.shape[len(shape) :])


def _index(row: int, shape: tuple[int, ...]) -> int | tuple[int, ...]:
    return row if len(shape) == 1 else tuple(map(int, np.unravel_index(row, shape)))
