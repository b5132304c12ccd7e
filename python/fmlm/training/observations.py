"""How many independent draws of the noise some rows hold.

If copies or weights counted, a network that passed through every row would seem to have residuals
to spare, and the evidence would find no noise. So equal rows count once, unless they are what
discrete data gives by chance. ``docs/method.md`` has the cases as a table.
"""

import math
from collections.abc import Callable

import numpy as np

from fmlm import _core
from fmlm.network import Array, Moments

# With more different rows than this, a network is too small to pass through them all.
_MOST_COMPARED = 2**14
# Fewer values than this are cases, and not a sample from a continuum.
_FEW = 30


def count_observations(
    table: _core.Rows,
    rows: int,
    sample: Callable[[], tuple[Array, Array]],
    whole_weights: bool,
    targets: Moments,
) -> float:
    if (repeats := table.find_repeats(_MOST_COMPARED)) is None:
        return float(rows)
    inputs, different = repeats.inputs, repeats.inputs + repeats.replicates
    if 3 * repeats.replicates < inputs:
        is_lookup = rows >= 10 * inputs and (
            inputs < _FEW or 2 * inputs >= math.prod(_levels(sample()[0]))
        )
        return float(rows if is_lookup else inputs)
    if inputs >= _FEW and (repeats.variance < 0.01 * targets.deviation**2).all():
        # Such replicates show the instrument's noise, and not what the inputs fail to explain.
        return float(inputs)
    if max(_levels(sample()[1])) >= _FEW:
        return float(different)
    is_tally = whole_weights and rows == different
    return targets.weight if is_tally else float(rows)


def _levels(table: Array) -> list[int]:
    return [len(np.unique(column)) for column in table.T]
