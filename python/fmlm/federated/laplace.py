"""Finds the posterior at the end of a fit."""

from dataclasses import replace

import numpy as np

from fmlm import _core
from fmlm.federated.joint import JointSteps
from fmlm.federated.posterior import Posterior
from fmlm.federated.progress import Snapshot
from fmlm.federated.task import Sites, Task
from fmlm.network import Array


def find_posterior(
    sites: Sites, task: Task, snapshot: Snapshot, team: _core.Team
) -> tuple[_core.Objective, Posterior]:
    """The posterior, and the objective with its estimates at the fitted weights."""
    exact = replace(task, options=replace(task.options, exact=True))
    problem = JointSteps(sites, exact, replace(snapshot, single=False), team).problem
    # Where there is no penalty, the least damping that the fit used stands in for one.
    floor = 0.0 if snapshot.penalties.min() > 0 else float(snapshot.dampings.min(initial=1e-3))
    factors, floor = _factor(problem, floor)
    # A fit that stopped early has small weights, for which the evidence asks a larger one.
    squares = snapshot.weights**2
    if not snapshot.penalties.any() and 0 < 3 * floor * squares.sum() < _absorbed(problem):
        del factors
        factors, floor = _factor(problem, _absorbed(problem) / squares.sum())

    objective, penalties = problem.objective, snapshot.penalties[task.groups.members] + floor
    # The likeliest scale of the weights' covariance counts their penalty as well as the residuals,
    # so it does not vanish when the network passes through every row.
    residuals = task.counts.sum() * task.architecture.outputs
    scale = objective.variance + max(penalties @ squares - _absorbed(problem), 0) / residuals
    return objective, Posterior(factors, penalties, float(scale), np.array(objective.noise))


def _factor(problem: _core.NetworkProblem, floor: float) -> tuple[list[Array], float]:
    """The factors with ``floor`` added to every penalty, or with as much more as rounding needs."""
    while not (factors := problem.posterior(floor)):
        floor = max(100 * floor, 1e-12)
        if floor > 1e12:
            raise FloatingPointError("the curvature at the fitted weights is not finite")
    return factors, floor


def _absorbed(problem: _core.NetworkProblem) -> float:
    """γσ², the squared noise that the weights have fitted."""
    return float(problem.objective.variance * problem.objective.determined.sum())
