"""C entry points for functions compiled with Numba, so that the core calls them directly."""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError

from fmlm.optimize._data import read_xdata
from fmlm.optimize._models import Call

# `Callable::Entry` in the core. Exceptions cannot cross it, so it reports them as 0.
_SIGNATURE = types.intp(
    types.CPointer(types.float64),
    types.CPointer(types.voidptr),
    types.CPointer(types.intp),
    types.CPointer(types.float64),
    types.intp,
    types.intp,
)
_ENTRY = """
def entry(x, data, shapes, out, rows, size):
    try:
        values = asarray(function({arguments}))
    except Exception:
        return 0
    if values.ndim != {ndim} or {parts} * len(values) != rows or {parts} * values.size != size:
        return 0
    flat = values.ravel()
{copy}
"""
_COPY_REAL = """
    for i in range(size):
        out[i] = flat[i]
    return values.itemsize
"""
# Each row of complex values becomes a row of real parts and a row of imaginary parts.
_COPY_COMPLEX = """
    width = size // rows
    for i in range(size // 2):
        out[i + i // width * width] = flat[i].real
        out[i + i // width * width + width] = flat[i].imag
    return flat.real.itemsize
"""
_DOUBLE = np.dtype(float)
_NUMBERS = (np.ndarray, np.number, np.bool_, float, int)

# The dtype and dimensions of an argument; None for a scalar.
Layout = tuple[np.dtype, int | None]


def describe_compiled(
    function: Any,
    arguments: tuple[Any, ...],
    n: int,
    spread: bool,
    matrix: bool,
    per_row: bool,
    parts: int,
) -> Call:
    """The call has no entry point if an argument is not numeric or Numba cannot type the call."""
    x = arguments[0] if spread else None
    if type(x) is np.ndarray and x.dtype is _DOUBLE and x.flags.carray:  # the usual case, quickly
        key = n, spread, matrix, parts, (_DOUBLE, x.ndim - per_row)
        return Call(function, arguments, spread, *_entry(function, key), arguments)
    if spread and not isinstance(arguments[0], _NUMBERS) and hasattr(arguments[0], "__array__"):
        arguments = (read_xdata(np.asarray(arguments[0])),)  # Numba cannot read a frame's column
    arrays = []
    layouts: list[Layout] = []
    for argument in arguments:
        if not isinstance(argument, _NUMBERS):
            return Call(function, arguments, spread)
        array = np.asarray(argument)
        if array.dtype.kind not in "biufc" or not array.dtype.isnative:
            return Call(function, arguments, spread)
        arrays.append(array if array.flags.carray else array.copy())
        layouts.append(
            (array.dtype, array.ndim - per_row if isinstance(argument, np.ndarray) else None)
        )

    entry = _entry(function, (n, spread, matrix, parts, *layouts))
    return Call(function, arguments, spread, *entry, tuple(arrays))


def _entry(function: Any, key: tuple[Any, ...]) -> tuple[int, Any]:
    """The address of an entry point, or 0, and the object that owns it."""
    # Kept on the function, so that the two are freed together.
    entries = function.__dict__.setdefault("_fmlm_entries", {})
    # An entry point holds the code that the function had then, all of which `recompile` replaces.
    first = next(iter(function.overloads.values()), None)
    if key not in entries or entries[key][1] is not first:
        n, spread, matrix, parts, *layouts = key
        entry = _compile(function, layouts, n, spread, matrix, parts)
        first = next(iter(function.overloads.values()), None)
        entries[key] = (entry.address if entry else 0, entry), first
    return entries[key][0]


def _compile(
    function: Any, layouts: list[Layout], n: int, spread: bool, matrix: bool, parts: int
) -> Any:
    names = {"function": function, "carray": numba.carray, "asarray": np.asarray}
    fixed = []
    axes = 0
    for index, (dtype, ndim) in enumerate(layouts):
        names[f"dtype{index}"] = dtype
        if ndim is None:
            fixed.append(f"carray(data[{index}], 1, dtype{index})[0]")
            continue
        shape = "".join(f"shapes[{axes + axis}], " for axis in range(ndim))
        fixed.append(f"carray(data[{index}], ({shape}), dtype{index})")
        axes += ndim
    # The function gets a copy of x, which it may write to.
    arguments = (
        [*fixed, *(f"x[{j}]" for j in range(n))] if spread else [f"carray(x, {n}).copy()", *fixed]
    )
    copy = _COPY_REAL if parts == 1 else _COPY_COMPLEX
    exec(
        _ENTRY.format(arguments=", ".join(arguments), ndim=1 + matrix, parts=parts, copy=copy),
        names,
    )
    try:
        return numba.cfunc(_SIGNATURE)(names["entry"])
    except (NumbaError, TypeError):
        # The interpreter will call it, and raise the error if there is one.
        return None
