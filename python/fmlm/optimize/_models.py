"""Describes a user's function to the core."""

import sys
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from fmlm.optimize._settings import Function


class Call(NamedTuple):
    """The fields that the core's `Callable` reads, in order."""

    function: Function
    arguments: tuple[Any, ...]
    # Whether the call is f(xdata, *x) and not f(x, *arguments).
    spread: bool
    # The address of a compiled entry point, or 0; its owner; and the arguments as the arrays that
    # it reads.
    entry: int = 0
    owner: Any = None
    arrays: tuple[Any, ...] = ()


def describe(
    function: Function,
    arguments: tuple[Any, ...],
    n: int,
    spread: bool,
    matrix: bool = False,
    per_row: bool = False,
    complex_points: int = 0,
) -> Call:
    """`matrix` marks a Jacobian, and `per_row` an xdata whose first axis counts fits.

    With `complex_points`, that many values are complex, and the core gets the two parts of each.
    """
    # Whoever has a compiled function has imported Numba already.
    numba = sys.modules.get("numba.core.dispatcher")
    if numba is None or not isinstance(function, numba.Dispatcher):
        call = Call(function, arguments, spread)
    else:
        parts = 2 if complex_points else 1
        call = _compiled().describe_compiled(function, arguments, n, spread, matrix, per_row, parts)
    if complex_points:
        return call._replace(function=partial(_in_parts, function, complex_points, matrix))
    return call


def describe_curve(
    model: Function, jac: str | Function, x: Any, n: int, complex_points: int, per_row: bool = False
) -> tuple[Call, Call | None]:
    """A curve's model, and its Jacobian if the user gave one."""
    if complex_points and jac == "cs":
        raise ValueError("jac='cs' needs a real model, but the data are complex.")
    call = describe(model, (x,), n, True, False, per_row, complex_points)
    if not callable(jac):
        return call, None
    return call, describe(jac, (x,), n, True, True, per_row, complex_points)


def _in_parts(function: Function, points: int, matrix: bool, *arguments: Any) -> Any:
    values = np.asarray(function(*arguments))
    if values.ndim == 0 and not matrix:
        values = np.full(points, values)
    if values.shape[:1] != (points,):
        raise ValueError(f"The model returned shape {values.shape} for {points} complex points.")
    parts = np.empty((2 * points, *values.shape[1:]), values.real.dtype)
    parts[::2], parts[1::2] = values.real, values.imag
    return parts


def allows_threads() -> bool:
    """Numba's fallback threading layer aborts the process if two threads enter parallel code."""
    try:
        return "numba" not in sys.modules or sys.modules["numba"].threading_layer() != "workqueue"
    except ValueError:  # no parallel code has been compiled
        return True


@cache
def _compiled() -> ModuleType:
    return import_module("fmlm.optimize._compiled")
