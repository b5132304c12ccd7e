"""Starts, bounds and fixed values that are given by the parameters' names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fmlm.optimize._settings import Array


def position(name: str, names: Sequence[str], argument: str) -> int:
    if name not in names:
        raise ValueError(
            f"{argument} names {name!r}, but the model's parameters are {', '.join(names)}."
        )
    return names.index(name)


def by_position(values: Any, names: Sequence[str], argument: str) -> dict[int, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise TypeError(f"`{argument}` must be a dict by parameter name, got {values!r}.")
    return {position(name, names, f"`{argument}`"): value for name, value in values.items()}


def numbers(values: Any, names: Sequence[str], argument: str) -> dict[int, float]:
    found = by_position(values, names, argument)
    for j, value in found.items():
        if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf" or not np.isfinite(value):
            raise ValueError(f"`{argument}` needs a finite number for `{names[j]}`, got {value!r}.")
    return {j: float(value) for j, value in found.items()}


def limits(bounds: Any, names: Sequence[str]) -> tuple[Array, Array]:
    lower, upper = np.full(len(names), -np.inf), np.full(len(names), np.inf)
    for j, pair in by_position(bounds, names, "bounds").items():
        try:
            low, high = pair
            lower[j], upper[j] = -np.inf if low is None else low, np.inf if high is None else high
        except (TypeError, ValueError):
            lower[j] = np.nan
        if not lower[j] < upper[j]:
            raise ValueError(
                f"The bounds of `{names[j]}` must be a lower and a higher number or None, got "
                f"{pair!r}. To hold it at one value, use `fixed`."
            )
    return lower, upper


def hold(
    fixed: Mapping[int, Any], start: Array, lower: Array, upper: Array, names: Sequence[str]
) -> tuple[Array, Array, Array]:
    """The start and the bounds as the core takes them, where equal bounds fix a parameter.

    The last axis of each counts parameters. Any other counts fits, as that of a fixed value does.
    """
    if not fixed:
        return start, lower, upper
    if len(fixed) == len(names):
        raise ValueError("Every parameter is fixed, so nothing is left to fit.")
    shape = np.broadcast_shapes(
        start.shape, lower.shape, upper.shape, *((*np.shape(v), 1) for v in fixed.values())
    )
    start, lower, upper = (np.array(np.broadcast_to(each, shape)) for each in (start, lower, upper))
    for j, value in fixed.items():
        if np.any((value < lower[..., j]) | (value > upper[..., j])):
            raise ValueError(f"`{names[j]}` is fixed outside its bounds.")
        start[..., j] = lower[..., j] = upper[..., j] = value
    return start, lower, upper
