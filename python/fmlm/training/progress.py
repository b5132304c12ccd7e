"""Where a fit has got to, and how it ended."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fmlm import _core
from fmlm.network import Array
from fmlm.training.planning import suits_float32
from fmlm.training.task import Task

# `tol` is compared with the mean relative decrease over this many steps.
WINDOW = 12
# The level from which the evidence moves the penalties.
FIRST_LEVEL = 1e-3


@dataclass(frozen=True)
class Snapshot:
    """Everything that changes during a fit. One that starts from it goes on exactly."""

    weights: Array  # the stored ones
    penalties: _core.ByGroup
    output_weights: Array  # shaped (datasets, outputs), like the thresholds
    thresholds: Array
    float32: bool  # the tiles' type
    damping: Array  # one value, or one for each dataset; empty before the first step
    ceiling: float = np.inf  # on the penalties' level
    rejected_steps: int = 0
    # One entry for each accepted step.
    losses: Array = field(default_factory=lambda: np.empty(0))
    dampings: Array = field(default_factory=lambda: np.empty(0))
    decreases: Array = field(default_factory=lambda: np.empty(0))

    @staticmethod
    def initial(task: Task, weights: Array) -> "Snapshot":
        alpha, shape = task.options.alpha, (len(task.targets), task.architecture.outputs)
        return Snapshot(
            weights,
            penalties=task.penalties_at(FIRST_LEVEL)
            if alpha is None
            else task.groups.fixed_penalties(alpha),
            output_weights=np.ones(shape),
            thresholds=np.full(shape, task.loss.first_threshold),
            float32=suits_float32(task),
            damping=np.empty(0),
        )

    @property
    def tuned(self) -> bool:
        """Whether the evidence set the penalties. A fixed ``alpha`` spares the biases."""
        return self.penalties.output_biases > 0

    @property
    def terms(self) -> _core.Terms:
        return _core.Terms(self.output_weights, self.thresholds, self.float32)


@dataclass(frozen=True)
class Result:
    """How a fit ended.

    Attributes
    ----------
    reason : str
        ``"converged"``, ``"goal"``, ``"stalled"``, ``"early_stopping"``, ``"max_iter"``,
        ``"max_time"``, ``"callback"`` or ``"interrupted"``; ``"budget"`` at the end of a
        private fit; ``"given"`` after ``from_weights``.
    message : str
        The reason as a sentence, with the figures.
    epochs, rejected_steps : int
        Steps taken and steps turned down.
    time : float
        Seconds in all.
    phase_times : dict
        Seconds spent on the ``"curvature"``, on ``"solving"`` and on ``"trials"``.
    kernel : str
        How the curvature was found: ``"structured"``, ``"gathered"``, ``"dual"``, ``"kronecker"``,
        ``"remote"`` or
        ``"private"``.
    sampled : bool
        Whether the last curvature came from a sample of the rows.
    precision : str
        The type of the last epoch's tiles, ``"float32"`` or ``"float64"``.
    level : str
        The processor level of the core.
    threads : int
    """

    reason: str
    message: str
    epochs: int
    rejected_steps: int
    time: float
    phase_times: dict[str, float]
    kernel: str
    sampled: bool
    precision: str
    level: str
    threads: int


@dataclass(frozen=True)
class Spending:
    """What a private fit cost one site.

    Attributes
    ----------
    epsilon, delta : float
        Of differential privacy for each of its rows, in this run alone. ``epsilon`` is infinite for
        a site that sent exact sums.
    sharing_sites : int
        How many sites, itself included, shared the noise by a secure sum.
    """

    epsilon: float
    delta: float
    sharing_sites: int


# Called after each accepted step with each dataset's loss and the state. True ends the fit.
Monitor = Callable[[Array, Snapshot], bool]
