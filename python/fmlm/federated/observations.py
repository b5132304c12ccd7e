"""How many independent draws of the noise some rows hold."""

from fmlm import _core
from fmlm.network import Moments

# With more different rows than this, a network is too small to pass through them all.
_MOST_COMPARED = 2**14


def count_observations(
    rows: _core.Rows, count: int, whole_weights: bool, targets: Moments
) -> float:
    """Each different row of inputs counts once, unless its repeats are measurements of their own.

    If copies or weights counted, a network that passed through every row would seem to have
    residuals to spare, and the evidence would find no noise. Replicates that agree closely do the
    same: they show the instrument's noise, and not what the inputs fail to explain.
    """
    if (repeats := rows.find_repeats(_MOST_COMPARED)) is None:
        return float(count)
    discrete = count >= 10 * repeats.inputs
    close = repeats.inputs >= 30 and (repeats.variance < 0.01 * targets.deviation**2).all()
    if discrete or (3 * repeats.replicates >= repeats.inputs and not close):
        return targets.weight if whole_weights else float(count)
    return float(repeats.inputs)
