"""Stand-ins for a model's parameters, which record the arithmetic that is done with them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_MOST_INSTRUCTIONS = 20_000
_TESTS = ("less", "less_equal", "equal")


class Untraceable(Exception):
    """Its message completes "Python, since ..."."""


class NeedsNumber(Untraceable):
    """The model asked for a parameter as a float."""


class Tape:
    """Each instruction is a kernel's name with the indices of its operands, or a leaf."""

    def __init__(self, points: int) -> None:
        self.points = points
        self.instructions: list[tuple[Any, ...]] = []
        # The instructions that were true when the model branched on them.
        self.guards: list[int] = []
        self._indices: dict[tuple[Any, ...], int] = {}

    def add(self, *instruction: Any) -> int:
        """An instruction that is already there is used again."""
        if instruction not in self._indices:
            if len(self.instructions) == _MOST_INSTRUCTIONS:
                raise Untraceable(f"the model takes more than {_MOST_INSTRUCTIONS:,} operations")
            self._indices[instruction] = len(self.instructions)
            self.instructions.append(instruction)
        return self._indices[instruction]

    def lift(self, value: Any) -> "Traced":
        if isinstance(value, Traced):
            return value
        array = np.asarray(value)
        if array.dtype.kind not in "biuf" or isinstance(value, np.ma.MaskedArray):
            raise Untraceable(f"the model computes with {type(value).__name__} of {array.dtype}")
        if array.size not in (1, self.points):
            raise Untraceable(
                f"the model combines a parameter with an array of shape {array.shape}"
            )
        array = array.astype(float)
        return Traced(
            self, self.add("numbers", array.tobytes()), array, np.asarray(value).dtype == bool
        )

    def apply(self, name: str, *operands: Any) -> "Traced":
        lifted = [self.lift(operand) for operand in operands]
        value = np.asarray(KERNELS[name][0](*(each.value for each in lifted)), float)
        if value.size not in (1, self.points):
            raise Untraceable(f"the model broadcasts to shape {value.shape}")
        return Traced(self, self.add(name, *(each.index for each in lifted)), value, name in _TESTS)


class Traced(NDArrayOperatorsMixin):
    """A number, or one for each point. `value` is what it is at the parameters of the trace."""

    def __init__(self, tape: Tape, index: int, value: Any, logical: bool = False) -> None:
        self.tape, self.index, self.value, self.logical = tape, index, value, logical

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        # For `total += term`, which then names the result `total`.
        (out,) = options.pop("out", (None,))
        name = ufunc.__name__
        in_place = out is None or (out is inputs[0] and getattr(out, "base", None) is None)
        known = name in KERNELS or name in _COMPOSED
        if method != "__call__" or options or not in_place or not known:
            raise Untraceable(f"the model uses {name} in a way that cannot be traced")
        operands = [self.tape.lift(each) for each in inputs]
        if name in ("add", "subtract") and all(each.logical for each in operands):
            raise Untraceable("the model adds truth values")
        if name in _COMPOSED:
            return _COMPOSED[name](*operands)
        return self.tape.apply(name, *operands)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function.__name__ not in _FUNCTIONS:
            raise Untraceable(f"the model calls numpy.{function.__name__} on a parameter")
        return _FUNCTIONS[function.__name__](*arguments, **options)

    def __array_namespace__(self, **_: Any) -> Any:
        """With SCIPY_ARRAY_API set, SciPy asks for this before it calls a ufunc."""
        return np

    def __bool__(self) -> bool:
        if self.value.size > 1:
            raise Untraceable("the model branches on an array")
        truth = bool(self.value)
        self.tape.guards.append((self if truth else self == 0).index)
        return truth

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise Untraceable("the model puts a parameter into an array")

    def __float__(self) -> float:
        raise NeedsNumber("the model turns a parameter into a plain number, as `math` does")

    def __setitem__(self, index: Any, value: Any) -> None:
        """Only one number can be assigned, to some of the points."""
        mask = index
        if not isinstance(index, Traced):
            mask = np.zeros(self.shape, bool)
            mask[index] = True
        value = self.tape.lift(value)
        if value.value.size > 1 or not self.tape.lift(mask).logical:
            raise Untraceable("the model assigns an array to some of its points")
        changed = _where(mask, value, self)
        self.index, self.value = changed.index, changed.value

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def reshape(self, *shape: Any) -> "Traced":
        return Traced(self.tape, self.index, self.value.reshape(*shape), self.logical)

    def ravel(self) -> "Traced":
        return self.reshape(-1)

    flatten = ravel


def _apply(name: str, *operands: Any) -> Any:
    tape = next(each.tape for each in operands if isinstance(each, Traced))
    return tape.apply(name, *operands)


def _where(condition: Any, a: Any, b: Any) -> Any:
    return _apply("where", condition, a, b)


def chain(a: Any, b: Any) -> Any:
    """A product that is zero if either factor is, even if the other is not finite."""
    return _apply("chain", a, b)


def _number(a: Traced) -> float | None:
    constant = a.tape.instructions[a.index][0] == "numbers" and a.value.size == 1
    return a.value.item() if constant else None


def _power(a: Any, b: Traced) -> Any:
    """Small whole and half powers are far quicker as products."""
    exponent = _number(b)
    if exponent is None or not 0 < abs(exponent) <= 8 or 2 * exponent % 1:
        return _apply("power", a, b)
    if exponent < 0:
        return 1 / a**-exponent
    if exponent % 1:
        return np.sqrt(a) if exponent == 0.5 else _apply("power", a, b)
    if exponent == 1:
        return a
    half = a ** (exponent // 2)
    return half * half * a if exponent % 2 else half * half


def _divide(a: Any, b: Traced) -> Any:
    """One division serves all the points."""
    return a * _apply("divide", 1, b) if b.value.size < a.value.size else _apply("divide", a, b)


def _sinc(a: Any) -> Any:
    # Near zero the quotient's slope would be lost in rounding.
    t = math.pi * a
    return _where(abs(t) < 1e-2, 1 - t * t / 6 * (1 - t * t / 20 * (1 - t * t / 42)), np.sin(t) / t)


def _expit(a: Any) -> Any:
    tail = np.exp(-abs(a))
    return _where(a < 0, tail, 1) / (1 + tail)


def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    a = a if a_min is None else np.maximum(a, a_min)
    return a if a_max is None else np.minimum(a, a_max)


def _special(name: str) -> Callable[..., Any]:
    def function(a: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(a)

    return function


def _truth(a: Traced) -> Any:
    if not a.logical:
        raise Untraceable("the model does logic on numbers")
    return a


_ERF_SLOPE = 2 / math.sqrt(math.pi)
# For each of the core's kernels: the same in NumPy, and its slopes by each operand, as functions of
# the result and the operands. None is a slope of zero.
KERNELS: dict[str, tuple[Any, ...]] = {
    "add": (np.add, lambda r, a, b: 1, lambda r, a, b: 1),
    "subtract": (np.subtract, lambda r, a, b: 1, lambda r, a, b: -1),
    "multiply": (np.multiply, lambda r, a, b: b, lambda r, a, b: a),
    "divide": (np.divide, lambda r, a, b: 1 / b, lambda r, a, b: -r / b),
    "chain": (np.multiply,),
    "where": (np.where, None, lambda r, a, b, c: _where(a, 1, 0), lambda r, a, b, c: a == 0),
    "less": (np.less,),
    "less_equal": (np.less_equal,),
    "equal": (np.equal,),
    "floor": (np.floor,),
    "copysign": (np.copysign, lambda r, a, b: np.copysign(1, a) * np.copysign(1, b)),
    "power": (
        np.power,
        lambda r, a, b: chain(b, a ** (b - 1)),
        lambda r, a, b: chain(r, np.log(a)),
    ),
    "arctan2": (
        np.arctan2,
        lambda r, a, b: b / (a * a + b * b),
        lambda r, a, b: -a / (a * a + b * b),
    ),
    "sqrt": (np.sqrt, lambda r, a: 0.5 / r),
    "exp": (np.exp, lambda r, a: r),
    "expm1": (np.expm1, lambda r, a: np.exp(a)),
    "log": (np.log, lambda r, a: 1 / a),
    "log1p": (np.log1p, lambda r, a: 1 / (1 + a)),
    "sin": (np.sin, lambda r, a: np.cos(a)),
    "cos": (np.cos, lambda r, a: -np.sin(a)),
    "tan": (np.tan, lambda r, a: 1 + r * r),
    "arcsin": (np.arcsin, lambda r, a: (1 - a * a) ** -0.5),
    "arccos": (np.arccos, lambda r, a: -((1 - a * a) ** -0.5)),
    "arctan": (np.arctan, lambda r, a: 1 / (1 + a * a)),
    "sinh": (np.sinh, lambda r, a: np.cosh(a)),
    "cosh": (np.cosh, lambda r, a: np.sinh(a)),
    "tanh": (np.tanh, lambda r, a: np.cosh(a) ** -2),
    "arcsinh": (np.arcsinh, lambda r, a: (1 + a * a) ** -0.5),
    "erf": (_special("erf"), lambda r, a: _ERF_SLOPE * np.exp(-a * a)),
    "erfc": (_special("erfc"), lambda r, a: -_ERF_SLOPE * np.exp(-a * a)),
    "gamma": (_special("gamma"), lambda r, a: r * _apply("digamma", a)),
    "digamma": (_special("digamma"),),
}
# Ufuncs that are made of others.
_COMPOSED: dict[str, Callable[..., Any]] = {
    "power": _power,
    "float_power": _power,
    "divide": _divide,
    "negative": lambda a: -1 * a,
    "positive": lambda a: 1 * a,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "absolute": lambda a: np.copysign(a, 1),
    "fabs": lambda a: np.copysign(a, 1),
    "sign": lambda a: _where(a == 0, 0, np.copysign(1, a)),
    "heaviside": lambda a, b: _where(a == 0, b, a > 0),
    # A NaN in either operand is passed on.
    "maximum": lambda a, b: _where(b < a, a, _where(a == a, b, a)),
    "minimum": lambda a, b: _where(a < b, a, _where(a == a, b, a)),
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "not_equal": lambda a, b: (a == b) == 0,
    "logical_not": lambda a: a == 0,
    "logical_and": lambda a, b: _where(a, b, 0) != 0,
    "logical_or": lambda a, b: _where(a, 1, b) != 0,
    "invert": lambda a: _truth(a) == 0,
    "bitwise_and": lambda a, b: np.logical_and(_truth(a), _truth(b)),
    "bitwise_or": lambda a, b: np.logical_or(_truth(a), _truth(b)),
    "exp2": lambda a: np.exp(a * math.log(2)),
    "log2": lambda a: np.log(a) / math.log(2),
    "log10": lambda a: np.log(a) / math.log(10),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "deg2rad": lambda a: a * (math.pi / 180),
    "radians": lambda a: a * (math.pi / 180),
    "isnan": lambda a: a != a,
    "beta": lambda a, b: _apply("gamma", a) / _apply("gamma", a + b) * _apply("gamma", b),
    "expit": _expit,
    "ndtr": lambda a: 0.5 * _apply("erfc", a * -math.sqrt(0.5)),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    # With one argument it serves as an index, for which the condition itself will do.
    "where": lambda condition, *sides: _where(condition, *sides) if sides else condition != 0,
    "clip": _clip,
    "sinc": _sinc,
    "ravel": Traced.ravel,
}
