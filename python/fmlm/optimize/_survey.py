"""Tells the core's search for a start where the points of a curve lie."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fmlm._frames import as_array, column_names
from fmlm.optimize._data import take_points
from fmlm.optimize._models import Call, describe_curve
from fmlm.optimize._settings import Array, Function

# A search of more than twice this many points uses a sample of this size.
_SAMPLE = 1500
_MOST_AXES = 8


class Survey(NamedTuple):
    """The fields of the core's `Survey`, in order. Each has an entry for each real residual."""

    axes: list[Array]
    order: Any
    sample: "Sample | None" = None


class Sample(NamedTuple):
    points: Any
    survey: Survey
    model: Call


def survey(model: Function, n: int, x: Any, points: int, is_complex: bool) -> Survey:
    """`x` may be anything. Without numbers in it, the points are taken to be evenly spaced."""
    axes = [axis for axis in _axes(x, points) if np.isfinite(axis).all()][:_MOST_AXES]
    # The outputs of a model with several, one after another, are apart from each other.
    repeats = points // min(map(len, axes), default=points)
    axes = [np.resize(axis, points) for axis in axes] or [np.arange(float(points))]
    order = np.lexsort([*axes[::-1], np.arange(points) * repeats // points])

    index = np.arange(points)
    names = column_names(x)
    if points > 2 * _SAMPLE:
        # One point at random from each stretch, since a regular sample would alias a wave.
        edges = np.linspace(0, points, _SAMPLE + 1).astype(int)
        index = order[np.random.default_rng(0).integers(edges[:-1], edges[1:])]
    elif isinstance(x, np.ndarray) or not hasattr(x, "shape"):
        return _in_parts(Survey(axes, order), is_complex)

    # A series or a frame is sampled whole, since a model runs many times faster on plain arrays.
    compiled = hasattr(model, "py_func")
    plain = {name: as_array(x[name]) for name in names} if names and not compiled else x
    some = take_points(plain, index, points)
    call = describe_curve(model, "2-point", some, n, len(index) * is_complex)[0]
    inner = Survey([axis[index] for axis in axes], np.argsort(np.argsort(order)[index]))
    if is_complex:
        index = np.column_stack([2 * index, 2 * index + 1]).ravel()
    sample = Sample(index, _in_parts(inner, is_complex), call)
    return _in_parts(Survey(axes, order, sample), is_complex)


def _in_parts(survey: Survey, is_complex: bool) -> Survey:
    if not is_complex:
        return survey
    order = np.concatenate([2 * survey.order, 2 * survey.order + 1])
    return Survey([np.repeat(axis, 2) for axis in survey.axes], order, survey.sample)


def _axes(x: Any, points: int) -> Iterator[Array]:
    """The independent variables in `x`. Each has a value for every point, or for one output's."""
    if names := column_names(x):
        x = [x[name] for name in names]
    if isinstance(x, (tuple, list, Mapping)):
        for item in x.values() if isinstance(x, Mapping) else x:
            yield from _axes(item, points)
        return
    array = as_array(x) if hasattr(x, "__array__") else np.empty(0)
    if array.dtype.kind not in "iufc" or array.size < 2:
        return
    array = np.abs(array) if array.dtype.kind == "c" else np.asarray(array, float)
    if array.size % points == 0 and array.ndim > 1:
        by_rows = array.shape[0] == points and array.shape[-1] != points
        yield from array.reshape(points, -1).T if by_rows else array.reshape(-1, points)
    elif points % array.size == 0:
        yield array.ravel()
    else:  # such as the edges of bins
        yield np.interp(np.linspace(0, 1, points), np.linspace(0, 1, array.size), array.ravel())
