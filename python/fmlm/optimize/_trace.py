"""Turns a model in plain NumPy into a program for the core, with exact derivatives."""

import dis
import sys
import weakref
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from fmlm import _core
from fmlm.optimize._settings import Array, Function
from fmlm.optimize._tape import KERNELS, NeedsNumber, Tape, Traced, Untraceable, chain

# The libraries whose own code is not watched, and the builtins that change nothing.
_TRUSTED = ("numpy", "scipy", "fmlm", "math")
_HARMLESS = {"abs", "divmod", "isinstance", "len", "max", "min", "pow", "round", "sum", "get"}
_WRITES = ("STORE_GLOBAL", "STORE_ATTR", "DELETE_")
_RANDOM = {"random", "normal", "standard_normal", "uniform", "poisson", "integers", "rvs"}


class Program(NamedTuple):
    """The fields of the core's `Program`, in order."""

    instructions: list[tuple[Any, ...]]
    points: int
    value: int
    value_end: int
    slopes: list[int]
    guards: list[int]


def trace(
    model: Function, x: Any, start: Array, points: int, lower: Array, upper: Array
) -> Program:
    """Raises `Untraceable` unless the record agrees with real calls, all within the bounds."""
    # Two steps of unlike sizes, so that no symmetry of the start hides a mistake.
    steps = (
        0.01 * np.where(start == 0, 1, start) * np.sin(np.outer([1, 2], 1 + np.arange(len(start))))
    )
    trials = np.clip([start, *(start + steps)], lower, upper)
    with np.errstate(all="ignore"):
        try:
            subject = model
            try:
                tape, result = _record(subject, x, trials[1], points)
            except NeedsNumber:
                subject = _without_float(model)
                tape, result = _record(subject, x, trials[1], points)
            if _record(subject, x, trials[1], points)[0].instructions != tape.instructions:
                raise Untraceable("the model differs from call to call")
            program = _differentiate(tape, result, len(start))
            checked = sum(_check(program, model, x, trial) for trial in trials)
        except Untraceable:
            raise
        except Exception as error:
            raise Untraceable(f"tracing raised {error!r}") from None
    if not checked:
        raise Untraceable("the model is not finite at the start")
    return program


def _record(model: Function, x: Any, params: Array, points: int) -> tuple[Tape, Traced]:
    if not isinstance(x, (np.ndarray, tuple, dict)) and hasattr(x, "shape") and len(x.shape) == 1:
        x = np.asarray(x)  # a series; the check against real calls shows whether that matters
    tape, effects = Tape(points), []

    def watch(frame: FrameType, event: str, called: Any) -> None:
        # What a trusted library does, itself or through others, is not the model's doing.
        caller: FrameType | None = frame
        while caller is not None and not _is_trusted(caller.f_globals):
            caller = caller.f_back
        if caller is frame or caller is None or caller.f_code is not _record.__code__:
            return
        if event == "call" and _has_effects(frame.f_code):
            effects.append(f"`{frame.f_code.co_name}` writes to an object or draws random numbers")
        if event == "c_call" and called.__name__ not in _HARMLESS:
            home = called.__module__ or type(called.__self__).__module__
            if home.partition(".")[0] not in _TRUSTED or "random" in home:
                effects.append(f"the model calls `{called.__name__}`, which may have side effects")
        if effects:  # before they happen with a stand-in
            raise Untraceable(effects[0])

    if sys.getprofile() is not None:
        raise Untraceable("a profiler is running")
    stand_ins = [
        Traced(tape, tape.add("parameter", j), np.asarray(p)) for j, p in enumerate(params)
    ]
    alive = [weakref.ref(each) for each in stand_ins]
    sys.setprofile(watch)
    try:
        returned = model(x, *stand_ins)
    finally:
        sys.setprofile(None)
    result = tape.lift(returned)
    if len(result.shape) > 1:
        raise Untraceable("the model's result is not a vector")
    result = result.ravel()  # another object, in case the model returned a parameter
    del stand_ins, returned
    if effects or any(each() is not None for each in alive):
        raise Untraceable(effects[0] if effects else "the model keeps its parameters")
    return tape, result


def _is_trusted(names: dict[str, Any]) -> bool:
    return names.get("__name__", "").partition(".")[0] in _TRUSTED


def _without_float(function: Any, depth: int = 4) -> Any:
    """A copy of a function, and of those that it names, whose `float` lets a stand-in pass."""
    if not isinstance(function, FunctionType) or depth == 0:
        return function
    names = dict(function.__globals__)
    if _is_trusted(names):
        return function
    for name in names.keys() & function.__code__.co_names:
        names[name] = _without_float(names[name], depth - 1)
    names.setdefault("float", lambda value: value if isinstance(value, Traced) else float(value))
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _has_effects(code: CodeType) -> bool:
    """Items may be assigned in the function's own variables, and nowhere else."""
    own = code.co_varnames[code.co_argcount + code.co_kwonlyargcount :]
    # Where in the source each use of such a variable begins.
    places = set()
    for step in dis.get_instructions(code):
        place = step.positions and (step.positions.lineno, step.positions.col_offset)
        loaded = step.argval[0] if isinstance(step.argval, tuple) and step.argval else step.argval
        if step.opname.startswith("LOAD_FAST") and loaded in own:
            places.add(place)
        if step.opname.startswith(_WRITES) or (
            step.opname in ("STORE_SUBSCR", "STORE_SLICE") and place not in places
        ):
            return True
        if step.opname == "STORE_DEREF" and step.argval in code.co_freevars:
            return True
    return not _RANDOM.isdisjoint(code.co_names)


def _differentiate(tape: Tape, result: Traced, n: int) -> Program:
    """One reverse sweep. Each point has an adjoint of its own, so it gives the whole Jacobian."""
    end = len(tape.instructions)
    nodes: list[Traced] = []
    moves: list[bool] = []
    for index, (name, *rest) in enumerate(tape.instructions):
        if name in ("numbers", "parameter"):
            value = np.frombuffer(rest[0]) if name == "numbers" else np.ones(1)
            moves.append(name == "parameter")
        else:  # from here on only a value's size matters
            value = max((nodes[k].value for k in rest), key=len)
            moves.append(any(moves[k] for k in rest))
        nodes.append(Traced(tape, index, value))

    one = tape.lift(1.0)
    adjoints = {result.index: one}
    for index in reversed(range(n, end)):
        name, *operands = tape.instructions[index]
        if index not in adjoints or name == "numbers":
            continue
        for k, rule in zip(operands, KERNELS[name][1:], strict=False):
            if rule is None or not moves[k]:
                continue
            slope = tape.lift(rule(nodes[index], *(nodes[i] for i in operands)))
            factors = [each for each in (adjoints[index], slope) if each.index != one.index]
            term = chain(*factors) if len(factors) == 2 else factors[0] if factors else one
            adjoints[k] = tape.apply("add", adjoints[k], term) if k in adjoints else term
    slopes = [tape.lift(adjoints.get(j, 0.0)).index for j in range(n)]
    instructions = [
        (name, np.frombuffer(rest[0])) if name == "numbers" else (name, *rest)
        for name, *rest in tape.instructions
    ]
    return Program(instructions, tape.points, result.index, end, slopes, tape.guards)


def _check(program: Program, model: Function, x: Any, params: Array) -> bool:
    """Whether the program could be compared with the model at these parameters."""
    if (found := _core.run_program(program, params)) is None:
        return False
    real = np.asarray(model(x, *params), float)
    size = np.abs(real[np.isfinite(real)]).max(initial=0)
    if not np.allclose(found[0], real, rtol=1e-10, atol=1e-12 * size, equal_nan=True):
        raise Untraceable("the trace does not match a real call")
    return bool(np.isfinite(real).any())
