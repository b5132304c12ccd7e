"""The rules that arguments must follow."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Generic, TypeVar

import numpy as np

Plain = TypeVar("Plain")


@dataclass(frozen=True)
class Rule(Generic[Plain]):
    """``rule(name, value)`` gives the value in a plain Python type, or raises a ``ValueError``."""

    holds: Callable[[Any], object]
    wording: str
    plain: Callable[[Any], Plain] = lambda value: value

    def __call__(self, name: str, value: Any) -> Plain:
        if not self.holds(value):
            raise ValueError(f"{name} must be {self.wording}, got {value!r}")
        return self.plain(value)

    def __or__(self, other: "Rule[Any]") -> "Rule[Any]":
        return Rule(lambda v: self.holds(v) or other.holds(v), f"{self.wording} or {other.wording}")


def integers(least: float, most: float = 2**63 - 1) -> Rule[int]:
    def holds(value: Any) -> bool:
        return _is_number(value) and isinstance(value, Integral) and least <= int(value) <= most

    span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
    return Rule(holds, f"an integer {span}", int)


def numbers(holds: Callable[[float], bool], wording: str) -> Rule[float]:
    return Rule(lambda value: _is_number(value) and holds(_as_float(value)), wording, float)


def one_of(*choices: str) -> Rule[str]:
    return Rule(lambda v: isinstance(v, str) and v in choices, " or ".join(map(repr, choices)))


def instance(kind: Any, wording: str) -> Rule[Any]:
    return Rule(lambda value: isinstance(value, kind), wording)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _as_float(value: Any) -> float:
    return math.nan if isinstance(value, int) and abs(value) > sys.float_info.max else float(value)


none = instance(type(None), "None")
flag = instance(bool | np.bool_, "True or False")
integer = integers(1)
count = integers(0)
positive = numbers(lambda v: 0 < v < math.inf, "a positive number")
amount = numbers(lambda v: 0 <= v < math.inf, "a number of at least 0")
fraction = numbers(lambda v: 0 <= v < 1, "at least 0 and below 1")
seconds = numbers(lambda v: v > 0, "a positive number of seconds")
jobs = none | Rule(lambda v: isinstance(v, Integral) and v != 0, "a non-zero integer")
