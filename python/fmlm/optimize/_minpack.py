"""The options and outputs that come from MINPACK: SciPy's `leastsq` and ``method="lm"``."""

import math
from typing import Any

import numpy as np

from fmlm.optimize._settings import EPSILON, Function, Settings
from fmlm.optimize._solution import RUNAWAY, Solution

# MINPACK's `ier` for each status of `least_squares`.
CODES = {1: 4, 2: 1, 3: 2, 4: 3, 0: 5, RUNAWAY: 7}


def translate_options(options: dict[str, Any], minpack: bool) -> None:
    """Rewrite, in place, the options of `leastsq` as those of `make_settings`."""

    def put(given: str, name: str, value: Any) -> None:
        if options.get(name) is not None:
            raise TypeError(f"`{given}` and `{name}` set the same thing: give only one.")
        options[name] = value

    if maxfev := options.pop("maxfev", None):
        # MINPACK also counts the calls for differences.
        put("maxfev", "max_calls" if minpack else "max_nfev", maxfev)
    if (epsfcn := options.pop("epsfcn", None)) is not None and epsfcn > EPSILON:
        put("epsfcn", "diff_step", math.sqrt(epsfcn))
    if (diag := options.pop("diag", None)) is not None:
        if not (np.asarray(diag) > 0).all():
            raise ValueError("`diag` must hold positive numbers.")
        put("diag", "x_scale", 1 / np.asarray(diag, float))
    if (factor := options.pop("factor", None)) is not None:
        if not factor > 0:
            raise ValueError(f"`factor` must be positive, got {factor!r}.")
        options["radius_factor"] = factor
    if minpack:
        # There, a tolerance of zero is the way to turn a rule off.
        for name in ("ftol", "xtol", "gtol"):
            if options.get(name) == 0:
                options[name] = None


def budget_message(solution: Solution, settings: Settings) -> str:
    if settings.max_calls <= settings.max_evaluations:
        return f"Number of calls to function has reached maxfev = {settings.max_calls}."
    return (
        f"Number of calls to function has reached {solution.calls}, and a descent has spent its "
        f"{settings.max_evaluations} evaluations. Set maxfev to allow more."
    )


def transposed(jacobian: Function) -> Function:
    """For ``col_deriv=True``, where the Jacobian has one row for each parameter."""
    return lambda *arguments: np.transpose(jacobian(*arguments))


def information(solution: Solution, analytic: bool) -> dict[str, Any]:
    """The `infodict` of `leastsq`, with the pivoted QR decomposition of the Jacobian."""
    from scipy.linalg import qr

    m, n = solution.jacobian.shape
    q, r, pivots = qr(solution.jacobian, mode="economic", pivoting=True, check_finite=False)
    fjac = np.zeros((n, m))
    fjac[:, : len(r)] = r.T
    counts = {"nfev": solution.calls} | ({"njev": solution.jacobians} if analytic else {})
    return {
        "fvec": solution.residuals,
        **counts,
        "fjac": fjac,
        "ipvt": pivots,
        "qtf": q.T @ solution.residuals,
    }
