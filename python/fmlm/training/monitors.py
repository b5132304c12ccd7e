"""What watches a fit between its steps: early stopping, the progress bar and callbacks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from fmlm import _core
from fmlm.network import Array
from fmlm.training.datasets import LocalSites
from fmlm.training.progress import Monitor, Snapshot
from fmlm.training.task import Task


@dataclass(frozen=True)
class Epoch:
    """What a callback is told after each accepted step.

    Attributes
    ----------
    number : int
        Steps taken so far, from 1.
    loss : float
        The training loss, as in ``loss_curve_``.
    dataset_losses : ndarray
        The same for each dataset, in the order of ``datasets_``.
    validation_loss : float or None
        With ``early_stopping=True``.
    damping : float
    """

    number: int
    loss: float
    dataset_losses: Array
    validation_loss: float | None
    damping: float


# A true result ends the fit.
Watcher = Callable[[Epoch, Snapshot], object]


class EarlyStopping:
    """Remembers the weights with the lowest loss on held-out rows, and says when to give up."""

    def __init__(self, sites: LocalSites, patience: int) -> None:
        self.sites, self._patience = sites, patience
        self._weight = sum(dataset.total_weight for dataset in sites.datasets)
        self._best: Snapshot | None = None
        self._waited, self._penalty = 0, np.inf
        self.losses: list[float] = []
        self.verdict: _core.Stop | None = None

    def observe(self, held_out: _core.Sums, task: Task, snapshot: Snapshot) -> None:
        terms = _core.Terms(snapshot.output_weights, snapshot.thresholds, False)
        sums = held_out.losses(_core.Request(task.sharing.networks(snapshot.weights), terms))
        total = self._weight * task.weight_gain
        self.losses.append(float((task.squares(sums) * task.units).sum() / total))
        is_best = int(np.argmin(self.losses)) == len(self.losses) - 1
        if is_best:
            self._best = snapshot
        # While the evidence still doubles the penalty, the fit has yet to show what it can do.
        penalty = snapshot.penalties.hidden_biases  # it follows the common level
        if is_best or penalty > 2 * self._penalty:
            self._waited = 0
        else:
            self._waited += 1
        self._penalty = penalty
        if self._waited >= self._patience:
            message = (
                f"The validation loss has not fallen below {min(self.losses):.4g} for "
                f"n_iter_no_change={self._patience} steps; the best weights were restored."
            )
            self.verdict = _core.Stop(_core.Reason.early_stopping, message)

    def restore(self, last: Snapshot) -> Snapshot:
        return replace(last, weights=(self._best or last).weights)


def watching(
    task: Task, team: _core.Team, stopping: EarlyStopping | None, watchers: Sequence[Watcher]
) -> Monitor | None:
    """Combine early stopping and the watchers. ``None`` keeps Python out of the loop."""
    if not stopping and not watchers:
        return None
    held_out = stopping.sites.connect(task, team) if stopping else None

    def monitor(errors: Array, snapshot: Snapshot) -> bool:
        if stopping and held_out:
            stopping.observe(held_out, task, snapshot)
        epoch = Epoch(
            len(snapshot.losses),
            float(snapshot.losses[-1]),
            errors,
            stopping.losses[-1] if stopping else None,
            float(snapshot.dampings[-1]),
        )
        wishes = [watcher(epoch, snapshot) for watcher in watchers]
        return any(wishes) or bool(stopping and stopping.verdict)

    return monitor


@contextmanager
def progress_bar(max_iter: int) -> Iterator[Callable[[Epoch], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (
        "epoch",
        BarColumn(),
        MofNCompleteColumn(),
        "{task.description}",
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True)) as progress:
        bar = progress.add_task("", total=max_iter)
        yield lambda epoch: progress.update(
            bar,
            completed=epoch.number,
            description=f"loss {epoch.loss:.3e}  damping {epoch.damping:.1e}",
        )
