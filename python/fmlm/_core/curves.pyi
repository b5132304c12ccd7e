from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.float64]

class JacobianNotDense(ValueError): ...
class JacobianShapeError(ValueError): ...

def finite_vectors(x: Any, y: Any, /) -> bool: ...
def fit_residuals(
    function: tuple[Any, ...],
    prefetch: Callable[[_Array], None] | None,
    jacobian: tuple[Any, ...] | None,
    start: _Array,
    bounds: tuple[_Array, _Array] | None,
    settings: tuple[Any, ...],
    target: _Array | None,
    whitening: _Array | None,
    survey: Callable[[Any], tuple[Any, ...]] | None,
    hints: Sequence[int] | None,
    absolute_sigma: bool | None,
    want_jacobian: bool,
    callback: Callable[[_Array, _Array, float, int, int], bool] | None,
    count_threads: Callable[[None], int],
    /,
) -> tuple[Any, ...]: ...
def run_program(program: tuple[Any, ...], x: _Array, /) -> tuple[_Array, _Array] | None: ...
def fit_rows(
    function: tuple[Any, ...],
    jacobian: tuple[Any, ...] | None,
    program: tuple[Any, ...] | None,
    count: int,
    tables: tuple[Any, ...],
    settings: tuple[Any, ...],
    x_per_row: bool,
    absolute_sigma: bool,
    omit: bool,
    threads: int,
    survey: Callable[[Any], tuple[Any, ...]],
    guessed: bool,
    progress: Callable[[int], None] | None,
    /,
) -> tuple[Any, ...]: ...
