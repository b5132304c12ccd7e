"""What `curve_fit` and `Curve` share."""

import warnings
from collections.abc import Sequence

import numpy as np

from fmlm.optimize._data import Data
from fmlm.optimize._models import describe_curve
from fmlm.optimize._settings import Array, Function, Settings
from fmlm.optimize._solution import QUIET, RUNAWAY, Names, Run, Solution, message, solve
from fmlm.optimize._survey import Survey, survey


def solve_curve(
    model: Function,
    jac: str | Function,
    data: Data,
    start: Array,
    bounds: tuple[Array, Array] | None,
    settings: Settings,
    absolute_sigma: bool | None = None,
    hints: Sequence[int] | None = None,
    names: Names | None = None,
    run: Run = QUIET,
) -> Solution:
    """A parameter whose bounds are equal is fixed. `solve` explains the last four."""
    n = len(start)
    x, y, _, target, whitening, complex_points = data
    function, jacobian = describe_curve(model, jac, x, n, complex_points)

    def describe(_: None) -> Survey:
        return survey(model, n, x, y.size, bool(complex_points))

    curve = target, whitening, describe, hints
    return solve(function, jacobian, start, bounds, settings, absolute_sigma, run, curve, names)


def undetermined(covariance: Array, names: Sequence[str]) -> str:
    """The parameters whose variance is not finite."""
    return ", ".join(
        f"`{names[j]}`" for j in range(len(names)) if not np.isfinite(covariance[j, j])
    )


def warn_undetermined(solution: Solution, names: Names) -> None:
    from scipy.optimize import OptimizeWarning

    text = (
        "Covariance of the parameters could not be estimated: the data do not determine "
        f"{undetermined(solution.covariance, names())}."
    )
    if solution.status == RUNAWAY:
        text += f" {message(solution, names)}"
    warnings.warn(text, OptimizeWarning, stacklevel=3)
