"""SciPy's `curve_fit`."""

import warnings
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fmlm import _core
from fmlm._dask import together
from fmlm.optimize import _data, _minpack
from fmlm.optimize._models import describe
from fmlm.optimize._settings import (
    UNBOUNDED,
    Function,
    Settings,
    check_method,
    make_settings,
    read_bounds,
    read_start,
)
from fmlm.optimize._solution import MESSAGES, needs_scipy, solve

_SOLVER_OPTIONS = {"ftol", "xtol", "gtol", "x_scale", "loss", "f_scale", "diff_step", "max_nfev"}
_MINPACK_OPTIONS = {"maxfev", "epsfcn", "factor", "diag", "col_deriv"}
_SPARSE_OPTIONS = ("tr_solver", "tr_options", "jac_sparsity")
_RUN_OPTIONS = ("callback", "verbose", "workers")
_OPTIONS = {*_SOLVER_OPTIONS, *_MINPACK_OPTIONS, *_SPARSE_OPTIONS, *_RUN_OPTIONS}


def curve_fit(
    f: Function,
    xdata: Any,
    ydata: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = UNBOUNDED,
    method: str | None = None,
    jac: str | Function | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit ``ydata = f(xdata, *params)``, and return the parameters and their covariance.

    The parameters and the results are those of `scipy.optimize.curve_fit`. Every `method` runs the
    same Levenberg-Marquardt solver, and takes the options of both `least_squares` and `leastsq`.
    A model compiled with `numba.njit` is called without the interpreter.

    Raises
    ------
    ValueError
        If the data or the options are invalid, or the model is not finite at `p0`.
    RuntimeError
        If the fit does not converge.

    Warns
    -----
    scipy.optimize.OptimizeWarning
        If the data do not determine the parameters. The covariance is then infinite.

    Examples
    --------
    >>> x = np.linspace(0, 4, 50)
    >>> params, covariance = curve_fit(lambda x, a, b: a * np.exp(-b * x), x, 2 * np.exp(-x / 2))
    >>> params.round(6)
    array([2. , 0.5])
    """

    def with_scipy() -> tuple[Any, ...]:
        import scipy.optimize

        return scipy.optimize.curve_fit(
            *(
                f,
                xdata,
                ydata,
                p0,
                sigma,
                absolute_sigma,
                check_finite,
                bounds,
                method or "trf",
                jac,
            ),
            full_output=full_output,
            nan_policy=nan_policy,
            **kwargs,
        )

    if kwargs:
        _check_names(kwargs)
        if needs_scipy(*map(kwargs.get, _SPARSE_OPTIONS)):
            return with_scipy()

    if p0 is None:
        n = _data.count_parameters(f)
        limits = read_bounds(bounds, n)
        start = np.ones(n) if limits is None else _data.feasible_start(*limits)
    else:
        start = read_start(p0, "p0").ravel()
        n = start.size
        limits = read_bounds(bounds, n)
    if method is None:
        minpack = limits is None or not np.isfinite(limits).any()
    else:
        check_method(method)
        minpack = method == "lm"

    x, y, whitening = _read_data(xdata, ydata, sigma, check_finite, nan_policy)
    derivatives = "2-point" if jac is None else jac
    if kwargs or jac is not None:
        options = {k: v for k, v in kwargs.items() if k in _SOLVER_OPTIONS | _MINPACK_OPTIONS}
        if options.pop("col_deriv", False) and callable(jac):
            derivatives = _minpack.transposed(jac)
        _minpack.translate_options(options, minpack)
        settings = make_settings(n, derivatives, **options)
    else:
        settings = _default_settings(n)

    try:
        solution = solve(
            describe(f, (x,), n, spread=True),
            describe(derivatives, (x,), n, spread=True, matrix=True)
            if callable(derivatives)
            else None,
            start,
            limits,
            settings,
            target=y,
            whitening=whitening,
            absolute_sigma=bool(absolute_sigma),
            want_jacobian=bool(full_output and minpack),
            callback=kwargs.get("callback"),
            verbose=kwargs.get("verbose", 0),
            workers=kwargs.get("workers"),
        )
    except _core.JacobianNotDense:
        return with_scipy()

    if solution.status <= 0:
        reason = MESSAGES[solution.status]
        if minpack and solution.status == 0:
            limit = min(settings.max_calls, settings.max_evaluations)
            reason = f"Number of calls to function has reached maxfev = {limit}."
        raise RuntimeError(f"Optimal parameters not found: {reason}")
    covariance = solution.covariance
    if covariance is None or (limits is not None and np.isinf(covariance).any()):
        from scipy.optimize import OptimizeWarning

        covariance = np.full((n, n), np.inf) if covariance is None else covariance
        warnings.warn(
            "Covariance of the parameters could not be estimated", OptimizeWarning, stacklevel=2
        )
    if not full_output:
        return solution.x, covariance

    info = {"nfev": solution.evaluations, "fvec": solution.residuals}
    code = solution.status
    if minpack:
        info.update(_minpack.factorization(solution), nfev=solution.calls)
        if callable(jac):
            info["njev"] = solution.jacobians
        code = _minpack.CODES[code]
    return solution.x, covariance, info, MESSAGES[solution.status], code


@cache
def _default_settings(n: int) -> Settings:
    return make_settings(n, "2-point")


def _check_names(options: dict[str, Any]) -> None:
    if "args" in options:
        raise ValueError("'args' is not a supported keyword argument.")
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"curve_fit() got an unexpected keyword argument {min(unknown)!r}")


def _read_data(
    xdata: Any, ydata: ArrayLike, sigma: Any, check_finite: bool | None, nan_policy: str | None
) -> tuple[Any, Any, Any]:
    xdata, ydata, sigma = together(xdata, ydata, sigma)
    x, y = _data.read_xdata(xdata), _data.real_array(ydata, "ydata")
    if y.size == 0:
        raise ValueError("`ydata` must not be empty!")
    if y.ndim > 1:
        raise ValueError(
            f"`ydata` must be 1-d, got shape {y.shape}. Flatten it and the model's result, or use "
            "curve_fit_many for one fit to each row."
        )
    if nan_policy is None and (_data.is_masked(xdata) or _data.is_masked(ydata)):
        nan_policy = "omit"
    if nan_policy is None if check_finite is None else check_finite:
        _data.check_finite_array(y, "ydata")
        if isinstance(x, np.ndarray):
            _data.check_finite_array(x, "xdata")
    if sigma is not None:
        sigma = _data.real_array(sigma, "sigma")
    if nan_policy is not None:
        _data.check_nan_policy(nan_policy)
        x, y, sigma = _data.apply_nan_policy(nan_policy, x, y, sigma)
    return x, y, None if sigma is None else _data.whitening(sigma, y.size)
