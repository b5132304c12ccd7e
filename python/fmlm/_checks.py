"""Checks of numeric settings. Each returns a plain Python number, fit for a message or JSON."""

import math
from numbers import Integral, Real
from typing import Any


def integer(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or not least <= int(value) < 2**63:
        raise ValueError(f"{name} must be an integer from {least} to 2**63 - 1, got {value!r}")
    return int(value)


def positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive number, got {value!r}")
    return float(value)


def amount(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a number of at least 0, got {value!r}")
    return float(value)


def fraction(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, got {value!r}")
    return float(value)


def seconds(name: str, value: Any) -> float:
    """Infinity is allowed."""
    if not isinstance(value, Real) or not float(value) > 0:
        raise ValueError(f"{name} must be a positive number of seconds, got {value!r}")
    return float(value)
