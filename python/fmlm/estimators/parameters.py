"""The values that the estimators' parameters may take."""

import math
from collections.abc import Iterator, Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np

from fmlm import _checks
from fmlm._checks import Rule, instance, integers, none, one_of
from fmlm.network import ACTIVATIONS, LOSSES
from fmlm.sharing import PartialPooling, RandomMasks


def layer_sizes(value: Any) -> tuple[Any, ...]:
    """An iterator is not unpacked: it would be empty when it is next read."""
    if isinstance(value, str | bytes | Iterator | Set) or not np.iterable(value):
        return (value,)
    return tuple(value)


_WIDTH = integers(1, 2**31 - 1)
_RULES: dict[str, Rule[Any]] = {
    "hidden_layer_sizes": Rule(
        lambda v: all(map(_WIDTH.holds, layer_sizes(v))), "a sequence of positive integers"
    ),
    "activation": one_of(*ACTIVATIONS),
    "loss": one_of(*(name for name, loss in LOSSES.items() if not loss.classifies)),
    "alpha": one_of("auto") | _checks.amount,
    "goal": _checks.amount,
    "tol": _checks.amount,
    "max_iter": integers(0, math.inf),
    "max_time": none | _checks.seconds,
    "early_stopping": _checks.flag,
    "validation_fraction": _checks.numbers(lambda v: 0 < v < 1, "a number between 0 and 1"),
    "n_iter_no_change": integers(1, math.inf),
    "uncertainty": _checks.flag,
    "curvature": one_of("auto", "exact"),
    "warm_start": _checks.flag,
    "random_state": none
    | integers(0, math.inf)
    | instance(np.random.RandomState | np.random.Generator, "a NumPy generator"),
    "n_jobs": _checks.jobs,
    "verbose": instance(Integral | np.bool_, "True or False"),
    "callback": none | Rule(callable, "a function"),
    "sharing": none
    | instance(PartialPooling | RandomMasks, "PartialPooling() or RandomMasks()")
    | instance(Mapping, "a dict of masks by label"),
    "class_weight": none | one_of("balanced") | instance(Mapping, "a dict of weights by class"),
    "method": one_of("joint", "average"),
    "dataset_column": none
    | instance(str, "a name")
    | Rule(integers(-math.inf, math.inf).holds, "a position"),
}


def check_parameters(estimator: object) -> None:
    for name, value in vars(estimator).items():
        if name in _RULES:
            _RULES[name](f"The {name!r} parameter of {type(estimator).__name__}", value)
