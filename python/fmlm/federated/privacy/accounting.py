"""Budgets. A sum of vectors of length at most 1, with Gaussian noise of deviation 1/μ, costs μ².

Costs add, even if each is chosen after seeing the earlier sums (Smith and Thakurta, "Fully Adaptive
Composition for Gaussian Differential Privacy"). Their total is that of one Gaussian mechanism.
"""

import math

from fmlm._extras import needs_extra

# A smaller cost would need noise beyond the range of the fixed-point sums.
LEAST_COST = 1e-12


def cost_of(epsilon: float, delta: float) -> float:
    with needs_extra("privacy"):
        from dp_accounting import get_sigma_gaussian

    return float(get_sigma_gaussian(epsilon, delta) ** -2)


def epsilon_of(cost: float, delta: float) -> float:
    with needs_extra("privacy"):
        from dp_accounting import get_epsilon_gaussian

    return float(get_epsilon_gaussian(cost**-0.5 if cost else math.inf, delta))
