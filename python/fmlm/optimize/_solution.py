"""Runs one fit in the core, and names its outcomes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fmlm import _core
from fmlm._threads import thread_count
from fmlm.optimize._models import Call
from fmlm.optimize._monitor import Monitor
from fmlm.optimize._settings import Array, Settings
from fmlm.optimize._workers import prefetching

# Gives the parameters' names. Reading a signature takes time, so it waits for a message.
Names = Callable[[], Sequence[str]]

CALLBACK_STOPPED = -2
MODEL_RAISED = -6
RUNAWAY = -7
MESSAGES = {
    RUNAWAY: "A parameter runs away: the fit is as good or better however large it grows.",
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


class NoResult(ValueError):
    """A fit could not start, or met a Jacobian that is not finite."""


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
    # None unless asked for. Infinite for the parameters that the data do not determine.
    covariance: Any
    determined: bool
    # None unless asked for.
    jacobian: Any
    gradient: Any
    # The parameter that runs away or whose slope is not finite, or -1.
    culprit: int
    # For a curve with a parameter that runs away: whether the residuals look like noise.
    leaves_noise: bool


def explain(status: int, name: str | None) -> str:
    """Why a fit ended, with the name of the parameter that is to blame."""
    if status == RUNAWAY:
        return (
            f"The parameter `{name}` runs away: the fit is as good or better however large it "
            "grows. Bound it, fix it, or use a simpler model."
        )
    if status == -5 and name is not None:
        return f"The Jacobian is not finite: the model has no finite slope in `{name}`."
    return MESSAGES[status]


def message(solution: Solution, names: Names | None = None) -> str:
    j = solution.culprit
    return explain(solution.status, None if j < 0 else _name(j, names))


def _name(j: int, names: Names | None) -> str:
    return f"x[{j}]" if names is None else names()[j]


def _refusal(
    solution: Solution, start: Array, bounds: Any, names: Names | None, searched: bool
) -> str:
    """Why a fit has no result."""
    if solution.status == -3:
        j = np.argmax((start < bounds[0]) | (start > bounds[1]))
        return (
            f"{MESSAGES[-3]}: `{_name(int(j), names)}` is {start[j]:g}, and must be from "
            f"{bounds[0][j]:g} to {bounds[1][j]:g}."
        )
    if solution.status == -4 and not np.isfinite(start).all():
        return f"The start of `{_name(int(np.argmin(np.isfinite(start))), names)}` is not finite."
    if solution.status == -4 and searched:
        return f"{MESSAGES[-4]} A search found no better start: check the data, or give a start."
    return message(solution, names)


class Run(NamedTuple):
    """What a caller wants beyond the fit."""

    want_jacobian: bool = False
    callback: Callable[..., Any] | None = None
    verbose: int = 0
    workers: Any = None


QUIET = Run()


def solve(
    function: Call,
    jacobian: Call | None,
    start: Array,
    bounds: tuple[Array, Array] | None,
    settings: Settings,
    absolute_sigma: bool | None,
    run: Run,
    curve: tuple[Any, ...] = (None, None, None, None),
    names: Names | None = None,
) -> Solution:
    """The covariance is computed unless `absolute_sigma` is None.

    A `curve` has a target, its whitening, a function that gives the `Survey` for a search, and
    hints: None if the user gave all of `start`, and else the entries that were given.
    """
    target, whitening, survey, hints = curve
    want_jacobian, callback, verbose, workers = run
    if target is None and settings.loss == "poisson":
        raise ValueError("loss='poisson' needs the counts themselves: use curve_fit or Curve.")
    monitor = Monitor(callback, verbose, start) if callback is not None or verbose != 0 else None
    problem = jacobian, start, bounds, settings, target, whitening, survey, hints
    wishes = absolute_sigma, want_jacobian or verbose != 0, monitor, thread_count
    if workers is None:
        fields = _core.fit_residuals(function, None, *problem, *wishes)
    else:
        with prefetching(function, workers, len(start)) as cache:
            cached = Call(cache, function.arguments, function.spread)
            fields = _core.fit_residuals(cached, cache.fetch, *problem, *wishes)
    solution = Solution._make(fields)
    if RUNAWAY < solution.status < CALLBACK_STOPPED:
        searched = hints is not None and settings.restarts
        raise NoResult(_refusal(solution, start, bounds, names, searched))
    if verbose:
        print(message(solution, names))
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
    return np.float64(max(map(abs, gradient.tolist()), default=0.0))


def needs_scipy(tr_solver: str | None, tr_options: Any, jac_sparsity: Any) -> bool:
    """Whether the options ask for sparse or iterative linear algebra."""
    if tr_solver not in (None, "exact", "lsmr"):
        raise ValueError("`tr_solver` must be None, 'exact' or 'lsmr'.")
    if tr_options is not None and not isinstance(tr_options, Mapping):
        raise TypeError(f"`tr_options` must be a dict, got {type(tr_options).__name__}.")
    return tr_solver == "lsmr" or jac_sparsity is not None or bool(tr_options)
