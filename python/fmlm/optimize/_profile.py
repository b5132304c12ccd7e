"""One end of a profile-likelihood interval."""

import math
from collections.abc import Callable

import numpy as np

from fmlm.optimize._settings import Array

# Doublings of the step after which an end counts as infinite.
_MOST_DOUBLINGS = 40


def profile_end(
    refit: Callable[[Array], tuple[float, Array]],
    best: Array,
    j: int,
    step: Array,
    lower: Array,
    upper: Array,
) -> float:
    """Where the rise reaches 1, as parameter j leaves `best` in the direction of `step`.

    `refit` fits the other parameters from a start, and returns the rise and where they ended. The
    rise is the root of the increase in χ², so it is nearly linear in the parameter.
    """
    from scipy.optimize import brentq

    bound = upper[j] if step[j] > 0 else lower[j]
    # The points of the profile that are known, with their rises. Each fit starts from two of them.
    known = {best[j]: (0.0, best)}

    def excess(value: float) -> float:
        if value not in known:
            inside = [point for rise, point in known.values() if rise < 1]
            near, *others = sorted(inside, key=lambda point: abs(point[j] - value))
            along = near - others[0] if others else step
            known[value] = (math.inf, near)
            for start in (near + along * (value - near[j]) / along[j], near.copy()):
                start[j] = value
                try:
                    with np.errstate(all="ignore"):
                        found = refit(np.clip(start, lower, upper))
                except (ArithmeticError, ValueError):  # the model ends here
                    continue
                known[value] = min(known[value], found, key=lambda each: each[0])
                if found[0] < 1.5:
                    break
        return min(known[value][0], 1e3) - 1

    inner = best[j]
    for doublings in range(_MOST_DOUBLINGS):
        outer = float(np.clip(best[j] + step[j] * 2.0**doublings, lower[j], upper[j]))
        if excess(outer) >= 0:
            return brentq(excess, inner, outer, xtol=max(1e-5 * abs(outer - inner), 1e-300))
        if outer == bound:
            break
        inner = outer
    return float(bound)
