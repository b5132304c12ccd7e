"""Which form of the linear system to use, in which precision, and whether it fits in memory."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fmlm.network import Architecture
from fmlm.sharing import Links, RandomMasks
from fmlm.training.task import Task

# The largest matrix that is factored. One factorisation of this order takes about a minute.
MAX_ORDER = 30_000


@dataclass(frozen=True)
class Form:
    """What one way of solving for a step takes."""

    order: int  # of its largest matrix
    work: float  # multiply-adds in an epoch
    memory: float  # bytes


def primal_form(
    architecture: Architecture, rows: int, shared: int, own: list[int], live: int
) -> Form:
    """``own`` counts each dataset's private weights, and ``live`` the most that one uses."""
    blocks = shared**2 / 2 + sum(count * (shared + count / 2) for count in own)
    factoring = (
        shared**3 / 6
        + sum(count * (shared**2 + count * shared + count**2 / 3) for count in own) / 2
    )
    curvature = live**2 * (rows / 3 + 20 * len(own))
    copies = 8 * 8 * len(own) * architecture.size
    return Form(max(shared, live), curvature + factoring, 16 * blocks + 6 * live**2 + copies)


def dual_form(architecture: Architecture, rows: int, stored: int, datasets: int) -> Form:
    residuals = rows * architecture.outputs + 4 * datasets
    vectors = 2 * sum(architecture.widths)
    depth = vectors if stored == architecture.size and datasets == 1 else stored
    work = residuals * (residuals**2 / 6 + residuals * depth / 2 + 100 * architecture.size)
    memory = 4 * residuals**2 + 16 * residuals * vectors + 8 * 16 * datasets * architecture.size
    return Form(rows * architecture.outputs, work, memory)


def uses_dual(architecture: Architecture, links: Links, rows: int, local: bool = True) -> bool:
    """Choose the quicker form, and refuse the fit if it is too large."""
    shared, own = int(links.shared.any(axis=0).sum()), links.own.sum(axis=1).tolist()
    primal = primal_form(architecture, rows, shared, own, int(links.live.sum(axis=1).max()))
    dual = dual_form(architecture, rows, shared + sum(own), len(own))
    chosen = (
        dual if local and dual.order < shared + sum(own) and dual.work < primal.work else primal
    )
    _require_room(architecture, rows, chosen)
    return chosen is dual


def check_size(architecture: Architecture, rows: int, datasets: int, sharing: object) -> None:
    """Refuse a hopeless fit before anything is allocated for it. Masks may drop most weights."""
    masked = isinstance(sharing, RandomMasks | Mapping)
    size = architecture.size // (datasets if masked else 1)
    primal = primal_form(architecture, rows, size, [0] * datasets, size)
    dual = dual_form(architecture, rows, size, datasets)
    _require_room(architecture, rows, min(primal, dual, key=lambda form: form.memory))


def _require_room(architecture: Architecture, rows: int, form: Form) -> None:
    if form.memory < 2**27:
        return
    from fmlm._memory import available_bytes

    available = available_bytes()
    if form.order > MAX_ORDER or form.memory > available:
        raise MemoryError(
            f"A {architecture} network has {architecture.size:,} weights. Fitting it to {rows:,} "
            f"rows needs {form.memory / 2**30:,.1f} GiB of memory ({available / 2**30:,.1f} GiB is "
            f"free) and a matrix of order {form.order:,} (the limit is {MAX_ORDER:,}). Shrink "
            "hidden_layer_sizes or the number of inputs, or fit to fewer rows."
        )


def suits_float32(task: Task) -> bool:
    """Whether to start with float32 tiles. A small fit is quick anyway, and stays in float64."""
    residuals = int(np.sum(task.rows)) * task.architecture.outputs
    return residuals > 256 and residuals * task.architecture.size**2 > 1e7
