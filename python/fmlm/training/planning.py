"""Which kind of step to take, in which precision, and whether it fits in memory."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fmlm.network import Architecture
from fmlm.sharing import Links, RandomMasks
from fmlm.training.task import Task

# The largest matrix that is factored. One factorisation of this order takes about a minute.
MAX_ORDER = 30_000
MAX_WEIGHTS = 10_000_000  # on batches

# Batches go first if a dense step costs as much as so many rows' passes, with so many weights.
_DEAR_ROWS, _FEW_WEIGHTS = 60_000, 1_000
# Their evidence needs a row of each dataset, and grows with the square of those.
_MANY_DATASETS = 200
# Dense steps take over once the batches have done the work of this many. A goal is often one
# that only they can reach.
_HANDOVER, _HANDOVER_WITH_A_GOAL = 30, 1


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


def batch_form(architecture: Architecture, datasets: int) -> Form:
    tiles = 8_000 * sum(architecture.widths) * (1 + architecture.outputs / 10)
    return Form(0, 0, (200 + 40 * datasets) * architecture.size + tiles)


def uses_dual(architecture: Architecture, links: Links, rows: int, local: bool = True) -> bool:
    """Choose the quicker dense form, and refuse the fit if it is too large."""
    form, is_dual = _dense_form(architecture, links, rows, local)
    _require_room(architecture, rows, form)
    return is_dual


def work_for_batches(task: Task) -> float:
    """The multiply-adds that batches get before dense steps take over: none, some or all."""
    architecture, links, rows = task.architecture, task.links, int(task.rows.sum())
    if task.options.exact or architecture.size <= _FEW_WEIGHTS:
        return 0
    form, is_dual = _dense_form(architecture, links, rows, local=True)
    if not _has_room(form):
        _require_room(architecture, rows, batch_form(architecture, len(task.rows)))
        return np.inf
    # Offsets cost the dense step little, and its curvature comes from a sample of the rows.
    weights = int(np.count_nonzero(~links.is_offset)) or len(links.places)
    sampled = primal_form(architecture, min(rows, 5 * weights), weights, [0], weights)
    work = form.work if is_dual else min(form.work, sampled.work)
    is_dear = weights > _FEW_WEIGHTS and work > _DEAR_ROWS * architecture.core.pass_cost
    suits = architecture.activations and len(task.rows) <= _MANY_DATASETS
    steps = _HANDOVER_WITH_A_GOAL if task.options.goal else _HANDOVER
    return steps * work if is_dear and suits else 0


def check_size(
    architecture: Architecture, rows: int, datasets: int, sharing: object, exact: bool
) -> None:
    """Refuse a hopeless fit before anything is allocated for it. Masks may drop most weights."""
    masked = isinstance(sharing, RandomMasks | Mapping)
    size = architecture.size // (datasets if masked else 1)
    forms = [
        primal_form(architecture, rows, size, [0] * datasets, size),
        dual_form(architecture, rows, size, datasets),
    ]
    if not exact and architecture.size <= MAX_WEIGHTS:
        forms.append(batch_form(architecture, datasets))
    _require_room(architecture, rows, min(forms, key=lambda form: form.memory))


def _dense_form(
    architecture: Architecture, links: Links, rows: int, local: bool
) -> tuple[Form, bool]:
    shared, own = int(links.shared.any(axis=0).sum()), links.own.sum(axis=1).tolist()
    primal = primal_form(architecture, rows, shared, own, int(links.live.sum(axis=1).max()))
    dual = dual_form(architecture, rows, shared + sum(own), len(own))
    is_dual = local and dual.order < shared + sum(own) and dual.work < primal.work
    return dual if is_dual else primal, is_dual


def _has_room(form: Form) -> bool:
    return form.memory < 2**27 or (form.order <= MAX_ORDER and form.memory <= _available())


def _available() -> int:
    from fmlm._memory import available_bytes

    return available_bytes()


def _require_room(architecture: Architecture, rows: int, form: Form) -> None:
    if _has_room(form):
        return
    matrix = f" and a matrix of order {form.order:,} (the limit is {MAX_ORDER:,})"
    raise MemoryError(
        f"A {architecture} network has {architecture.size:,} weights. Fitting it to {rows:,} rows "
        f"needs {form.memory / 2**30:,.1f} GiB of memory ({_available() / 2**30:,.1f} GiB is free)"
        f"{matrix if form.order else ''}. Shrink hidden_layer_sizes or the number of inputs. With "
        f"curvature='auto', the joint step takes up to {MAX_WEIGHTS:,} weights in one process."
    )


def suits_float32(task: Task) -> bool:
    """Whether to start with float32 tiles. A small fit is quick anyway, and stays in float64."""
    residuals = int(np.sum(task.rows)) * task.architecture.outputs
    return residuals > 256 and residuals * task.architecture.size**2 > 1e7
