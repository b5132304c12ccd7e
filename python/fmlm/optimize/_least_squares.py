"""SciPy's `least_squares`."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from operator import is_
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fmlm import _core
from fmlm.optimize._models import Call, describe
from fmlm.optimize._settings import (
    UNBOUNDED,
    Function,
    Settings,
    check_method,
    make_settings,
    read_bounds,
    read_start,
)
from fmlm.optimize._solution import Run, message, needs_scipy, optimality, solve

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


_DEFAULTS = ("2-point", 1e-8, 1e-8, 1e-8, None, "linear", 1.0, None, None)


@cache
def _default_settings(n: int) -> Settings:
    return make_settings(n, *_DEFAULTS, radius_factor=1.0)


def least_squares(
    fun: Function,
    x0: ArrayLike,
    jac: str | Function = "2-point",
    bounds: Any = UNBOUNDED,
    method: str = "trf",
    ftol: float | None = 1e-8,
    xtol: float | None = 1e-8,
    gtol: float | None = 1e-8,
    x_scale: Any = None,
    loss: str | Function = "linear",
    f_scale: float = 1.0,
    diff_step: ArrayLike | None = None,
    tr_solver: str | None = None,
    tr_options: Mapping[str, Any] | None = None,
    jac_sparsity: Any = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    callback: Function | None = None,
    workers: Any = None,
) -> "OptimizeResult":
    """Minimise ``0.5 * sum(loss(fun(x) ** 2))`` within bounds.

    The parameters and the result are those of `scipy.optimize.least_squares`. Every `method` runs
    the same Levenberg-Marquardt solver, which takes bounds, robust losses and fewer residuals than
    parameters. Sparse or operator Jacobians, `jac_sparsity`, `tr_options` and ``tr_solver="lsmr"``
    are passed on to SciPy.

    A function compiled with `numba.njit` is called without the interpreter, if `args` holds only
    arrays and numbers.

    Examples
    --------
    >>> result = least_squares(lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1.0])
    >>> result.x.round(6)
    array([1., 1.])
    """
    given = dict(locals())
    import scipy.optimize

    if needs_scipy(tr_solver, tr_options, jac_sparsity):
        return scipy.optimize.least_squares(**given)

    check_method(method)
    start = read_start(x0, "x0")
    if start.ndim > 1:
        raise ValueError("`x0` must have at most 1 dimension.")
    n = start.size
    limits = read_bounds(bounds, n)
    options = jac, ftol, xtol, gtol, x_scale, loss, f_scale, diff_step, max_nfev
    if all(map(is_, options, _DEFAULTS)):
        settings = _default_settings(n)
    else:
        settings = make_settings(n, *options, radius_factor=1.0)

    def bind(function: Function, matrix: bool) -> Call:
        function = partial(function, **kwargs) if kwargs else function
        return describe(function, tuple(args), n, spread=False, matrix=matrix)

    try:
        solution = solve(
            bind(fun, False),
            bind(jac, True) if callable(jac) else None,
            start,
            limits,
            settings,
            None,
            Run(True, callback, verbose, workers),
        )
    except _core.JacobianNotDense:
        return scipy.optimize.least_squares(**given)

    active = np.zeros(n, int)
    if limits is not None:
        active[solution.x == limits[0]] = -1
        active[solution.x == limits[1]] = 1
    return scipy.optimize.OptimizeResult(
        x=solution.x,
        cost=np.float64(solution.cost),
        fun=solution.residuals,
        jac=solution.jacobian,
        grad=solution.gradient,
        optimality=optimality(solution, limits),
        active_mask=active,
        nfev=solution.evaluations,
        njev=solution.jacobians if method != "lm" or callable(jac) else None,
        status=solution.status,
        message=message(solution),
        success=solution.status > 0,
    )
