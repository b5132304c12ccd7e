"""Finds the posterior at the end of a fit."""

from dataclasses import replace

import numpy as np

from fmlm import _core
from fmlm.network import Array
from fmlm.training.joint import BatchSteps, JointSteps
from fmlm.training.posterior import Posterior
from fmlm.training.progress import Snapshot
from fmlm.training.sites import Sites
from fmlm.training.task import Task


def find_posterior(
    sites: Sites, task: Task, snapshot: Snapshot, team: _core.Team
) -> tuple[_core.ByGroup | None, Posterior]:
    """Each group's effective number of weights, and the posterior."""
    exact = replace(task, options=replace(task.options, exact=True))
    precisions = snapshot.output_weights ** (1 / _core.NOISE_POWER)
    end = replace(snapshot, float32=False, output_weights=precisions)
    steps = JointSteps(sites, exact, end, team)
    problem = steps.problem
    # Where there is no penalty, the least damping that the fit used stands in for one.
    floor = 0.0 if snapshot.tuned else float(snapshot.dampings.min(initial=1e-3))
    factors, floor = _factor(problem, floor)
    # A fit that stopped early has small weights, for which the evidence asks a larger one.
    squares = snapshot.weights**2
    if not snapshot.penalties.all.any() and 0 < 3 * floor * squares.sum() < _absorbed(problem):
        del factors
        factors, floor = _factor(problem, _absorbed(problem) / squares.sum())

    evidence, penalties = problem.evidence, task.groups.by_weight(snapshot.penalties) + floor
    # The likeliest scale of the weights' covariance counts their penalty as well as the residuals,
    # so it does not vanish when the network passes through every row.
    residuals = task.counts.sum() * task.architecture.outputs
    scale = evidence.noise.variance + max(penalties @ squares - _absorbed(problem), 0) / residuals
    # Noise that outputs share moves the weights that they share further.
    gamma = _gamma(problem)
    scale *= np.average(
        task.groups.in_output_layer(1, evidence.overlap).all, weights=gamma + 1e-300
    )
    return evidence.gamma, Posterior(
        "dual" if steps.dual else "primal",
        factors,
        penalties,
        float(scale),
        np.array(evidence.noise.by_output),
    )


def factored_posterior(
    sites: Sites, task: Task, snapshot: Snapshot, team: _core.Team
) -> tuple[_core.ByGroup | None, Posterior]:
    """After batches. The Kronecker factors say where the fit is less sure, and γ by how much."""
    end = replace(snapshot, output_weights=snapshot.output_weights ** (1 / _core.NOISE_POWER))
    problem = BatchSteps(sites, task, end, team).problem
    if not (found := problem.posterior()):
        raise FloatingPointError("the curvature at the fitted weights is not finite")
    (*factors, mean_form), evidence = found, problem.evidence
    # At a new row, jᵀH⁻¹j averages γ / (N − γ) for each output.
    leverage = task.architecture.outputs * (1 / evidence.noise.free_share - 1)
    scale = evidence.noise.variance * leverage / max(mean_form.item(), 1e-300)
    penalties = task.groups.by_weight(snapshot.penalties)
    noise = np.array(evidence.noise.by_output)
    return evidence.gamma, Posterior("kronecker", factors, penalties, float(scale), noise)


def _factor(problem: _core.NetworkProblem, floor: float) -> tuple[list[Array], float]:
    """The factors with ``floor`` added to every penalty, or with as much more as rounding needs."""
    while not (factors := problem.posterior(floor)):
        floor = max(100 * floor, 1e-12)
        if floor > 1e12:
            raise FloatingPointError("the curvature at the fitted weights is not finite")
    return factors, floor


def _absorbed(problem: _core.NetworkProblem) -> float:
    """γσ², the squared noise that the weights have fitted."""
    return float(problem.evidence.noise.variance * _gamma(problem).sum())


def _gamma(problem: _core.NetworkProblem) -> Array:
    gamma = problem.evidence.gamma
    assert gamma
    return gamma.all
