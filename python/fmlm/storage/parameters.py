"""An estimator's parameters, to and from the plain values that a file can hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fmlm.sharing import PartialPooling, RandomMasks

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
Generator = np.random.RandomState | np.random.Generator


def parameters_record(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """All but the callback, which is code."""
    saved = {name: value for name, value in parameters.items() if name != "callback"}
    if saved.get("sharing") is not None:
        saved["sharing"] = _sharing_record(saved["sharing"])
    if isinstance(saved["random_state"], Generator):
        saved["random_state"] = _generator_record(saved["random_state"])
    return _plain(saved)


def read_parameters(saved: Mapping[str, Any]) -> dict[str, Any]:
    parameters = dict(saved)
    if saved.get("sharing") is not None:
        parameters["sharing"] = _read_sharing(**saved["sharing"])
    if isinstance(saved.get("random_state"), dict):
        parameters["random_state"] = _read_generator(**saved["random_state"])
    return parameters


def _plain(value: Any) -> Any:
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        return np.asarray(value)
    if hasattr(value, "items"):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return tuple(map(_plain, value)) if isinstance(value, tuple | range) else value


def _sharing_record(sharing: Any) -> dict[str, Any]:
    if isinstance(sharing, Mapping):
        return {"kind": "masks", "by_label": sharing}
    return {
        "kind": "random_masks" if isinstance(sharing, RandomMasks) else "pooling",
        **vars(sharing),
    }


def _read_sharing(kind: str, **fields: Any) -> Any:
    if kind == "masks":
        return fields["by_label"]
    return {"pooling": PartialPooling, "random_masks": RandomMasks}[kind](**fields)


def _generator_record(generator: Generator) -> dict[str, Any]:
    state: Any
    if isinstance(generator, np.random.RandomState):
        legacy, state = True, generator.get_state(legacy=False)
    else:
        legacy, state = False, generator.bit_generator.state
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise TypeError(f"Cannot save a random_state of {state['bit_generator']}; use a seed.")
    return {"legacy": legacy, "state": state}


def _read_generator(legacy: bool, state: dict[str, Any]) -> Generator:
    # NumPy uses these positions as indices without checking them.
    if not (
        state["bit_generator"] in _BIT_GENERATORS
        and 0 <= state["state"].get("pos", 0) <= 624
        and 0 <= state.get("buffer_pos", 0) <= 4
    ):
        raise ValueError("its random_state is impossible")
    bits = getattr(np.random, state["bit_generator"])()
    bits.state = state
    # Sampling by rejection would never end on a stream that is stuck at one value.
    if len(np.unique(bits.random_raw(2000)[-8:])) < 2:
        raise ValueError("its random_state is degenerate")
    bits.state = state
    return np.random.RandomState(bits) if legacy else np.random.Generator(bits)
