"""Runs one fit in the core, and names its outcomes."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fmlm import _core
from fmlm._threads import thread_count
from fmlm.optimize._models import Call
from fmlm.optimize._monitor import Monitor
from fmlm.optimize._settings import Array, Settings
from fmlm.optimize._workers import prefetching

CALLBACK_STOPPED = -2
MODEL_RAISED = -6
MESSAGES = {
    MODEL_RAISED: "The model raised an exception.",
    -5: "The Jacobian is not finite.",
    -4: "Residuals are not finite in the initial point, or too large to square.",
    -3: "Initial guess is outside of provided bounds",
    CALLBACK_STOPPED: "Stopped because `callback` function raised `StopIteration`",
    0: "The maximum number of function evaluations is exceeded.",
    1: "`gtol` termination condition is satisfied.",
    2: "`ftol` termination condition is satisfied.",
    3: "`xtol` termination condition is satisfied.",
    4: "Both `ftol` and `xtol` termination conditions are satisfied.",
}


class Solution(NamedTuple):
    """What the core's `fit_residuals` returns."""

    status: int
    x: Array
    residuals: Array
    cost: float
    first_cost: float
    evaluations: int
    # The evaluations, and those for differences too.
    calls: int
    jacobians: int
    # None unless asked for and determined by the data.
    covariance: Array | None
    # None unless asked for.
    jacobian: Any
    gradient: Any


def solve(
    function: Call,
    jacobian: Call | None,
    start: Array,
    bounds: tuple[Array, Array] | None,
    settings: Settings,
    *,
    target: Array | None = None,
    whitening: Array | None = None,
    absolute_sigma: bool | None = None,
    want_jacobian: bool = False,
    callback: Callable[..., Any] | None = None,
    verbose: int = 0,
    workers: Any = None,
) -> Solution:
    """The covariance is computed unless `absolute_sigma` is None."""
    monitor = Monitor(callback, verbose, start) if callback is not None or verbose != 0 else None
    want_jacobian = want_jacobian or verbose != 0
    data = (jacobian, start, bounds, settings, target, whitening, absolute_sigma, want_jacobian)
    if workers is None:
        fields = _core.fit_residuals(function, *data, monitor, None, thread_count)
    else:
        with prefetching(function, workers, len(start)) as cache:
            cached = Call(cache, function.arguments, function.spread)
            fields = _core.fit_residuals(cached, *data, monitor, cache.fetch, thread_count)
    solution = Solution._make(fields)
    if solution.status < CALLBACK_STOPPED:
        raise ValueError(MESSAGES[solution.status])
    if verbose:
        print(MESSAGES[solution.status])
        print(
            f"Function evaluations {solution.evaluations}, initial cost {solution.first_cost:.4e}, "
            f"final cost {solution.cost:.4e}, "
            f"first-order optimality {optimality(solution, bounds):.2e}."
        )
    return solution


def optimality(solution: Solution, bounds: tuple[Array, Array] | None) -> float:
    """The largest entry of the gradient that no bound holds back."""
    gradient = solution.gradient
    if bounds is not None:
        gradient = gradient[solution.x != np.where(gradient > 0, *bounds)]
    return np.abs(gradient).max(initial=0.0)


def needs_scipy(tr_solver: str | None, tr_options: Any, jac_sparsity: Any) -> bool:
    """Whether the options ask for sparse or iterative linear algebra."""
    if tr_solver not in (None, "exact", "lsmr"):
        raise ValueError("`tr_solver` must be None, 'exact' or 'lsmr'.")
    if tr_options is not None and not isinstance(tr_options, Mapping):
        raise TypeError(f"`tr_options` must be a dict, got {type(tr_options).__name__}.")
    return tr_solver == "lsmr" or jac_sparsity is not None or bool(tr_options)
