"""The values that the estimators' parameters may take."""

import sys
from collections.abc import Callable, Iterator, Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np

from fmlm.network import ACTIVATIONS
from fmlm.sharing import PartialPooling, RandomMasks

Rule = tuple[Callable[[Any], Any], str]


def is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def layer_sizes(value: Any) -> tuple[Any, ...]:
    """An iterator is not unpacked: it would be empty when it is next read."""
    if isinstance(value, str | bytes | Iterator | Set) or not np.iterable(value):
        return (value,)
    return tuple(value)


def _is_amount(value: Any, most: float = sys.float_info.max) -> bool:
    value = value.item() if isinstance(value, np.generic) else value
    return isinstance(value, int | float) and 0 <= value <= most and not isinstance(value, bool)


def _one_of(*choices: str) -> Rule:
    return lambda v: isinstance(v, str) and v in choices, " or ".join(map(repr, choices))


_FLAG: Rule = (lambda v: isinstance(v, bool | np.bool_), "True or False")
_AMOUNT: Rule = (_is_amount, "a number of at least 0")
_RULES: dict[str, Rule] = {
    "hidden_layer_sizes": (
        lambda v: all(is_count(n) and n < 2**31 for n in layer_sizes(v)),
        "a sequence of positive integers",
    ),
    "activation": _one_of(*ACTIVATIONS),
    "loss": _one_of("squared_error", "huber"),
    "alpha": (lambda v: _is_amount(v) or str(v) == "auto", "'auto' or a number of at least 0"),
    "goal": _AMOUNT,
    "tol": _AMOUNT,
    "max_iter": (lambda v: is_count(v, 0), "an integer of at least 0"),
    "max_time": (
        lambda v: v is None or (_is_amount(v, np.inf) and v > 0),
        "None or seconds",
    ),
    "early_stopping": _FLAG,
    "validation_fraction": (lambda v: _is_amount(v) and 0 < v < 1, "a number between 0 and 1"),
    "n_iter_no_change": (is_count, "a positive integer"),
    "uncertainty": _FLAG,
    "curvature": _one_of("auto", "exact"),
    "warm_start": _FLAG,
    "random_state": (
        lambda v: (
            v is None
            or is_count(v, 0)
            or isinstance(v, np.random.RandomState | np.random.Generator)
        ),
        "None, an integer of at least 0 or a NumPy generator",
    ),
    "n_jobs": (
        lambda v: v is None or (isinstance(v, Integral) and v != 0),
        "None or a non-zero integer",
    ),
    "verbose": (lambda v: isinstance(v, Integral | np.bool_), "True or False"),
    "callback": (lambda v: v is None or callable(v), "None or a function"),
    "sharing": (
        lambda v: v is None or isinstance(v, PartialPooling | RandomMasks | Mapping),
        "None, PartialPooling(), RandomMasks() or a dict of masks by label",
    ),
    "method": _one_of("joint", "average"),
    "dataset_column": (
        lambda v: v is None or (isinstance(v, str | Integral) and not isinstance(v, bool)),
        "None, a name or a position",
    ),
}


def check_parameters(estimator: object) -> None:
    for name, value in vars(estimator).items():
        if name in _RULES and not _RULES[name][0](value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {_RULES[name][1]}, "
                f"got {value!r}."
            )
