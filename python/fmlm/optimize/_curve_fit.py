"""SciPy's `curve_fit`."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fmlm import _core
from fmlm.optimize import _data, _minpack
from fmlm.optimize._one_curve import solve_curve, warn_undetermined
from fmlm.optimize._settings import (
    UNBOUNDED,
    Function,
    Settings,
    check_method,
    make_settings,
    read_bounds,
    read_start,
)
from fmlm.optimize._solution import QUIET, RUNAWAY, Run, message, needs_scipy

_SOLVER_OPTIONS = {
    "ftol",
    "xtol",
    "gtol",
    "x_scale",
    "loss",
    "f_scale",
    "diff_step",
    "max_nfev",
    "restarts",
}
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

    Without `p0`, a start is searched for in the data. With it, only a degenerate fit leads to a
    search. ``restarts=0`` allows one descent and no search, for models that are slow to evaluate.
    ``loss="poisson"`` fits counts. `ydata` and the model may be complex.

    Raises
    ------
    ValueError
        If the data or the options are invalid, or the model is not finite at `p0`.
    RuntimeError
        If the fit does not converge, or a parameter runs away and leaves a poor fit.

    Warns
    -----
    scipy.optimize.OptimizeWarning
        If the data do not determine some parameters. It names them, and their variances are
        infinite.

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
            **{name: value for name, value in kwargs.items() if name != "restarts"},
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
        start = read_start(p0, "p0")
        start = start if start.ndim == 1 else start.ravel()
        n = start.size
        limits = read_bounds(bounds, n)
    if method is None:
        minpack = limits is None or not np.isfinite(limits).any()
    else:
        check_method(method)
        minpack = method == "lm"

    data = _data.read_data(xdata, ydata, sigma, check_finite, nan_policy, kwargs.get("loss"))
    if data.x is not xdata:
        data = data._replace(x=_data.usable_xdata(f, data.x, xdata, start))
    derivatives = "2-point" if jac is None else jac
    if kwargs or jac is not None:
        options = {k: v for k, v in kwargs.items() if k in _SOLVER_OPTIONS | _MINPACK_OPTIONS}
        if options.pop("col_deriv", False) and callable(jac):
            derivatives = _minpack.transposed(jac)
        _minpack.translate_options(options, minpack)
        settings = make_settings(n, derivatives, **options)
    else:
        settings = _default_settings(n)

    run = QUIET
    if full_output or kwargs:
        run = Run(
            bool(full_output and minpack),
            kwargs.get("callback"),
            kwargs.get("verbose", 0),
            kwargs.get("workers"),
        )
    hints = () if p0 is None else None

    def names() -> list[str]:
        return _data.parameter_names(f, n)

    try:
        solution = solve_curve(
            f, derivatives, data, start, limits, settings, bool(absolute_sigma), hints, names, run
        )
    except _core.JacobianNotDense:
        return with_scipy()

    if solution.status <= 0 and not solution.leaves_noise:
        reason = message(solution, names)
        if minpack and solution.status == 0:
            reason = _minpack.budget_message(solution, settings)
        raise RuntimeError(f"Optimal parameters not found: {reason}")
    covariance = solution.covariance
    if not solution.determined:
        warn_undetermined(solution, names)
    if not full_output:
        return solution.x, covariance

    info = {"nfev": solution.evaluations, "fvec": solution.residuals}
    # A runaway that comes this far has met ftol, on its way to a curve that fits.
    code = 2 if solution.status == RUNAWAY else solution.status
    if minpack:
        info, code = _minpack.information(solution, callable(jac)), _minpack.CODES[code]
    return solution.x, covariance, info, message(solution, names), code


@cache
def _default_settings(n: int) -> Settings:
    return make_settings(n, "2-point")


def _check_names(options: dict[str, Any]) -> None:
    if "args" in options:
        raise ValueError("'args' is not a supported keyword argument.")
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"curve_fit() got an unexpected keyword argument {min(unknown)!r}")
