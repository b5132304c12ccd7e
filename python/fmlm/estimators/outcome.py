"""Warns of a fit that may not be what its user wanted."""

import sys
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fmlm.training.fit import Fit
from fmlm.training.task import Task

# A model that explains less than this share of its training targets' variation is a constant.
_NOTHING = 0.005


def warn_if_unfinished(estimator: str, task: Task, fit: Fit) -> None:
    result, constant = fit.result, task.errors_of_a_constant
    if result.reason == "max_iter" and result.epochs:
        warn(f"{estimator} has not converged. {result.message}")
    elif (
        result.reason in ("converged", "stalled", "early_stopping")
        and constant.any()
        and np.all(fit.errors >= (1 - _NOTHING) * constant)
    ):
        warn(
            f"{estimator} found nothing in X that predicts y, so its predictions are nearly a "
            "constant. If you know of a fine pattern, give it more rows or a small fixed alpha."
        )


def warn(message: str) -> None:
    """At the line that called fmlm."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fmlm."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ConvergenceWarning, stacklevel=level)
