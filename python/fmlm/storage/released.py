"""The migrations from format 1, which release 0.1 wrote.

Its records were that release's classes. They come here as objects with the same attributes, from a
file or from a pickle.
"""

import json
import sys
from collections.abc import Sequence
from types import ModuleType, SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from fmlm.network import Moments, Scaling
from fmlm.storage import schema
from fmlm.training.scalings import typical_scaling
from fmlm.training.summary import Summary

# The classes that its pickles name, and that are no longer there.
_MOVED = {
    "fmlm.federated.fit": ["Fit"],
    "fmlm.federated.monitors": ["Epoch"],
    "fmlm.federated.posterior": ["Posterior"],
    "fmlm.federated.progress": ["Result", "Snapshot"],
}


def stand_in_for_moved_modules() -> None:
    """Let those pickles find bare holders of attributes. Their package calls this on import."""
    for name, classes in _MOVED.items():
        sys.modules[name] = module = ModuleType(name)
        for kind in classes:
            setattr(module, kind, type(kind, (SimpleNamespace,), {"__module__": name}))


def model(old: Any) -> schema.Model:
    parameters = {name: _parameter(name, value) for name, value in old.parameters.items()}
    return {"estimator": old.estimator, "parameters": parameters, "learned": learned(old.learned)}


def learned(old: Any) -> schema.Learned:
    return {
        "fits": [_fit(fit) for fit in old.fits],
        "inputs": _fields(old.inputs, "count names textual labels_at"),
        "targets": _fields(old.targets, "count names textual labels_at"),
        "classes": old.classes,
    }


def checkpoint(old: Any) -> schema.Checkpoint:
    return {
        "identity": old.identity,
        "inputs": None,  # it held no scalings: see `scalings`
        "targets": None,
        "links": _fields(old.links, "shared own base"),
        "snapshot": _snapshot(old.snapshot, len(old.identity["hidden_layer_sizes"])),
    }


def scalings(summaries: Sequence[Summary], pooled: bool) -> tuple[list[Scaling], list[Scaling]]:
    """The inputs' and the targets' scalings in which a checkpoint's weights are."""
    inputs = [Scaling.standard(Moments.merge([summary.inputs for summary in summaries]))] * len(
        summaries
    )
    targets = [Scaling.standard(summary.targets) for summary in summaries]
    if not pooled:
        return inputs, targets
    typical = typical_scaling(targets).extended(Moments.merge([each.targets for each in summaries]))
    for number, (own, summary) in enumerate(zip(targets, summaries, strict=True)):
        slack = 2 * np.exp(8 / max(summary.weight - 1, 0.5))
        alike = (own.scale == 0) | (
            (own.scale / slack < typical.scale) & (typical.scale < own.scale * slack)
        )
        scale = np.where(alike, typical.scale, own.scale)
        near = alike & (np.abs(own.center - typical.center) < 2 * scale)
        targets[number] = Scaling(np.where(near, typical.center, own.center), scale)
    return inputs, targets


def rounds(file: BinaryIO) -> schema.Rounds:
    with np.lib.npyio.NpzFile(file) as archive:
        history, prefix = archive["history"], "server_"
        return {
            "identity": json.loads(archive["settings"].item()),
            "weights": archive["weights"],
            "memory": {k.removeprefix(prefix): archive[k] for k in archive if k.startswith(prefix)},
            "history": {name: history[name] for name in history.dtype.names or ()},
        }


def _parameter(name: str, old: Any) -> Any:
    if name == "sharing" and isinstance(old, dict):
        return {"kind": "masks", "by_label": old}
    if name == "sharing" and old is not None:
        kind = {"PartialPooling": "pooling", "RandomMasks": "random_masks"}[old.kind]
        return vars(old) | {"kind": kind}
    return _fields(old, "legacy state") if isinstance(old, SimpleNamespace) else old


def _fit(old: Any) -> schema.Fit:
    architecture, result = old.architecture, "reason message epochs rejected_steps time phase_times"
    return _fields(old, "labels errors effective_weights similarity validation_losses") | {
        "widths": list(architecture.widths),
        "activations": list(architecture.activations),
        "loss": architecture.loss,
        "links": _fields(old.links, "shared own base"),
        "inputs": [_fields(old.inputs, "center scale")] * len(old.targets),
        "targets": [_fields(scaling, "center scale") for scaling in old.targets],
        "snapshot": _snapshot(old.snapshot, len(architecture.activations)),
        "result": _fields(old.result, f"{result} kernel sampled precision level threads"),
        "posterior": old.posterior and _posterior(old.posterior),
        "privacy": None,
    }


def _snapshot(old: Any, hidden_layers: int) -> schema.Snapshot:
    # The penalties were one vector: the inputs', the later layers', and then these four.
    last = ("hidden_biases", "output_biases", "weight_offsets", "bias_offsets")
    inputs, layers, rest = np.split(old.penalties, [-hidden_layers - len(last), -len(last)])
    penalties = {"inputs": inputs, "layers": layers, **dict(zip(last, rest.tolist(), strict=True))}
    kept = "weights output_weights thresholds damping rejected_steps losses dampings decreases"
    return _fields(old, kept) | {"penalties": penalties, "float32": old.single, "ceiling": np.inf}


def _fields(old: Any, names: str) -> Any:
    return {name: getattr(old, name) for name in names.split()}


def _posterior(old: Any) -> Any:
    form = "dual" if len(old.factors) == 1 else "primal"
    return {"form": form, **_fields(old, "factors penalties scale noise")}
