"""SciPy's `leastsq`."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fmlm import _core
from fmlm.optimize import _minpack
from fmlm.optimize._models import describe
from fmlm.optimize._settings import EPSILON, Array, Function, make_settings, read_start
from fmlm.optimize._solution import NoResult, Run, message, solve

_SCIPY_FACTOR = 100


def leastsq(
    func: Function,
    x0: ArrayLike,
    args: Any = (),
    Dfun: Function | None = None,
    full_output: bool = False,
    col_deriv: bool = False,
    ftol: float = 1.49012e-8,
    xtol: float = 1.49012e-8,
    gtol: float = 0.0,
    maxfev: int = 0,
    epsfcn: float | None = None,
    factor: float = _SCIPY_FACTOR,
    diag: ArrayLike | None = None,
) -> tuple[Any, ...]:
    """Minimise ``sum(func(x, *args) ** 2)``.

    The parameters and the results are those of `scipy.optimize.leastsq`: ``(x, ier)``, or with
    `full_output` ``(x, cov_x, infodict, mesg, ier)``. `ier` is from 1 to 4 if the fit converged, 5
    if the calls were spent, 7 if a parameter runs away, and 0 if the fit could not be made, which
    without `full_output` is an error. A `factor` of 100 stands for fmlm's own, shorter first step.

    Examples
    --------
    >>> x, ier = leastsq(lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1.0])
    >>> x.round(6)
    array([1., 1.])
    """
    args = args if isinstance(args, tuple) else (args,)
    if full_output and np.size(x0) == 0:
        return _no_result(func, np.empty(0), args, "Improper input parameters: `x0` is empty.")
    start = read_start(x0, "x0").ravel()
    n = start.size
    if min(ftol, xtol, gtol, maxfev) < 0:
        raise TypeError("Improper input parameters: a tolerance or `maxfev` is negative.")
    options: dict[str, Any] = {
        # MINPACK stops at rounding error, whatever it is asked for.
        "ftol": max(ftol, EPSILON),
        "xtol": max(xtol, EPSILON),
        "gtol": gtol if gtol >= EPSILON else None,
        "maxfev": maxfev,
        "epsfcn": epsfcn,
        "factor": None if factor == _SCIPY_FACTOR else factor,
        "diag": diag,
    }
    _minpack.translate_options(options, minpack=True)
    jac = _minpack.transposed(Dfun) if Dfun is not None and col_deriv else Dfun
    settings = make_settings(n, "2-point" if jac is None else jac, **options)
    try:
        solution = solve(
            describe(func, args, n, spread=False),
            None if jac is None else describe(jac, args, n, spread=False, matrix=True),
            start,
            None,
            settings,
            absolute_sigma=True if full_output else None,
            run=Run(want_jacobian=bool(full_output)),
        )
    except _core.JacobianShapeError as error:
        raise TypeError(str(error).replace("`jac`", "`Dfun`")) from None
    except NoResult as error:
        if not full_output:
            raise
        return _no_result(func, start, args, str(error))
    if n > len(solution.residuals):
        raise TypeError(
            f"Improper input: func input vector length N={n} must not exceed func output vector "
            f"length M={len(solution.residuals)}. `least_squares` takes such problems."
        )

    code = _minpack.CODES[solution.status]
    text = (
        _minpack.budget_message(solution, settings) if solution.status == 0 else message(solution)
    )
    if not full_output:
        if code > 4:
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        return solution.x, code
    info = _minpack.information(solution, analytic=jac is not None)
    return solution.x, solution.covariance if solution.determined else None, info, text, code


def _no_result(func: Function, start: Array, args: tuple[Any, ...], reason: str) -> tuple[Any, ...]:
    """With `full_output`, SciPy reports improper input instead of raising an error."""
    residuals, n = np.atleast_1d(func(start.copy(), *args)), len(start)
    info = {
        "fvec": residuals,
        "nfev": 1,
        "fjac": np.full((n, len(residuals)), np.nan),
        "ipvt": np.arange(n),
        "qtf": np.full(n, np.nan),
    }
    return start.copy(), None, info, reason, 0
