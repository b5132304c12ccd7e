"""Many independent fits of one model."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fmlm import _core
from fmlm._frames import as_array
from fmlm._threads import thread_count
from fmlm.optimize import _data, _named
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
from fmlm.optimize._survey import Survey, survey
from fmlm.optimize._tape import Untraceable
from fmlm.optimize._trace import trace

# A batch is traced if it has this many fits, or this many values.
_FEWEST_FITS, _FEWEST_VALUES = 100, 20_000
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
    path : str
        How the model ran: "traced", "compiled with Numba", or "Python" with the reason.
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
    path: str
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
    fixed: Mapping[str, ArrayLike] | None = None,
    verbose: bool = False,
) -> CurveFits:
    """Fit ``f(xdata, *params)`` to each row of `Y`, as `curve_fit` would.

    A row that cannot be fitted gets a status that says why, and the others go on. If the model
    raises an exception on every row, that exception is raised.

    Parameters
    ----------
    f : callable
        The model. One in plain NumPy is traced, and then runs in C++ with exact derivatives.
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
        Threads. By default all cores for a traced or compiled model, and else one.
    restarts : int, optional
        The most rounds of a row's search. Give it, or True, to have degenerate fits from a `p0`
        searched, as `curve_fit` does unasked. 0 allows only one descent.
    fixed : dict, optional
        By name, the values of parameters that are not fitted: one for all fits, or one for each.
        They keep their places in `p0`, `bounds` and the results.
    verbose : bool
        Whether to show a progress bar.
    absolute_sigma, jac, loss, f_scale, ftol, xtol, gtol, x_scale, diff_step, max_nfev
        As in `curve_fit` and `least_squares`.

    Examples
    --------
    >>> x = np.linspace(0, 4, 50)
    >>> Y = np.exp(-np.outer([0.5, 1.0, 2.0], x))
    >>> curve_fit_many(lambda x, rate: np.exp(-rate * x), x, Y, [1.0]).params.round(6).ravel()
    array([0.5, 1. , 2. ])
    """
    targets = _in_place(Y)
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
    names = _data.parameter_names(f, n)
    lower, upper = (_table(side, shape, n, "bounds") for side in bound_arrays(bounds))
    check_order(lower, upper)
    starts = (
        _data.feasible_start(lower, upper) if starts is None else _table(starts, shape, n, "p0")
    )
    held = {
        j: _table(_data.real_array(value, "fixed")[..., None], shape, 1, "fixed")[..., 0]
        for j, value in _named.by_position(fixed, names, "fixed").items()
    }
    starts, lower, upper = _named.hold(held, starts, lower, upper, names)
    deviations = np.empty(0)
    if sigma is not None:
        given = _in_place(sigma)
        if given.dtype.kind == "c" and not complex_points:
            raise TypeError("`sigma` must be real.")
        deviations = _table(given, shape, m, "sigma")
        deviations = _data.sigma_in_parts(deviations) if complex_points else deviations
    if complex_points:
        targets = _data.in_parts(targets)

    x = _rows_of_xdata(xdata, shape) if x_per_row else _data.read_xdata(xdata)
    if count and not x_per_row:
        x = _data.usable_xdata(f, x, xdata, _first(starts))
    jac = "2-point" if jac is None else jac
    settings = make_settings(
        n, jac, ftol, xtol, gtol, x_scale, loss, f_scale, diff_step, max_nfev, restarts=restarts
    )
    if p0 is not None and restarts is None:
        settings = settings._replace(search_rounds=0)
    model, slopes = describe_curve(f, jac, x, n, complex_points, x_per_row)
    compiled = model.entry and (slopes is None or slopes.entry) and jac != "cs"
    program, path = None, "compiled with Numba" if compiled else "Python"
    if not compiled:
        try:
            _check_traceable(count, m, jac, diff_step, x_per_row, complex_points)
            program, path = trace(f, x, _first(starts), m, _first(lower), _first(upper)), "traced"
        except Untraceable as reason:
            path = f"Python, since {reason}"
    fast = (compiled or program) and not callable(loss)
    threads = thread_count(n_jobs) if n_jobs is not None or fast else 1
    if threads > 1 and not allows_threads():
        threads = 1

    def describe(row: int | None) -> Survey:
        found = survey(f, n, x if row is None else x[row], m, bool(complex_points))
        return found._replace(sample=None) if program else found

    with _progress(count) if verbose else nullcontext() as progress:
        params, covariance, cost, status, nfev, culprits, errors, untraced = _core.fit_rows(
            *(model, slopes, program, count, (targets, starts, lower, upper, deviations), settings),
            *(bool(x_per_row), bool(absolute_sigma), nan_policy == "omit", threads),
            *(describe, p0 is None, progress),
        )
    if untraced:
        path += (
            f", but Python for {untraced:,} fits that took another branch or had no finite slope"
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
        tuple(names),
        path,
        culprits.reshape(shape),
    )


def _in_place(values: Any) -> Any:
    """An array that the core can read. One of any common type and any strides is not copied."""
    array = as_array(values)
    common = array.dtype.kind in "iu" or array.dtype.char in "fd"
    if common and array.dtype.isnative and not _data.is_masked(values):
        return array
    return _data.numeric_array(values)


def _table(values: Array, shape: tuple[int, ...], width: int, name: str) -> Array:
    """One row of `width` entries for each fit, or a single row for all."""
    leading = shape if values.ndim > 1 else ()
    try:
        return np.broadcast_to(values, (*leading, width))
    except ValueError:
        raise ValueError(
            f"`{name}` must broadcast to shape {(*shape, width)}, got shape {values.shape}."
        ) from None


def _first(table: Array) -> Array:
    return table[(0,) * (table.ndim - 1)]


def _check_traceable(
    count: int, points: int, jac: Any, diff_step: Any, x_per_row: bool, complex_points: int
) -> None:
    if count < _FEWEST_FITS and count * points < _FEWEST_VALUES:
        raise Untraceable("so small a batch would gain little from a trace")
    if jac != "2-point" or diff_step is not None:
        raise Untraceable("`jac` or `diff_step` sets the derivatives")
    if x_per_row:
        raise Untraceable("each fit has its own xdata")
    if complex_points:
        raise Untraceable("the data are complex")


@contextmanager
def _progress(count: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task(f"{count:,} fits", total=count)
        yield lambda done: bar.update(task, completed=done)
        bar.update(task, completed=count)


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
