"""A fit's steps: one descent and, if that took structure for noise, a second."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from fmlm import _core
from fmlm.training.average import AveragedSteps
from fmlm.training.joint import JointSteps
from fmlm.training.progress import Monitor, Snapshot
from fmlm.training.sites import Sites
from fmlm.training.starts import second_start
from fmlm.training.task import Task

# A fit is made again only if it leaves this share of the targets' variation unexplained, and has
# room to do better: it uses less than this share of its weights.
_POOR, _ROOM = 0.1, 1 / 3


class Descent:
    """A constant is a local optimum of the evidence, and on XOR or a quick wave the nearest one.

    That shows when nearest neighbours predict the targets better than the fitted network does.
    """

    def __init__(
        self, sites: Sites, task: Task, start: Snapshot, method: str, team: _core.Team
    ) -> None:
        self._sites, self._task, self._team = sites, task, team
        self._kind = JointSteps if method == "joint" else AveragedSteps
        self.steps = self._kind(sites, task, start, team)
        self._first: Snapshot | None = None
        self._first_times: dict[str, float] = {}

    def run(self, monitor: Monitor | None) -> _core.Stop:
        started = perf_counter()
        stop = self.steps.run(monitor)
        if stop.reason not in (_core.Reason.converged, _core.Reason.stalled) or not self._missed():
            return stop
        self._first, self._first_times = self.steps.best(), self.steps.phase_times
        start = second_start(self._task, self._first)
        self.steps = self._kind(self._sites, self._task, start, self._team)
        return self.steps.run(monitor, perf_counter() - started)

    def best(self) -> Snapshot:
        """The whole history, with the first descent's end if the second was stopped above that."""
        last, first = self.steps.best(), self._first
        if first is None or last.losses[-1] < first.losses[-1]:
            return last
        return replace(first, losses=last.losses, dampings=last.dampings)

    @property
    def phase_times(self) -> dict[str, float]:
        return {
            name: time + self._first_times.get(name, 0)
            for name, time in self.steps.phase_times.items()
        }

    @property
    def kernel(self) -> str:
        if not isinstance(self.steps.sums, _core.LocalSums):
            return "remote"
        return "dual" if self.steps.dual else self.steps.sums.plan(0)[0]

    def _missed(self) -> bool:
        task, gamma, end = self._task, self.steps.evidence.gamma, self.steps.best()
        is_free = (
            task.architecture.activations and task.links.shared.any() and end.ceiling == np.inf
        )
        if gamma is None or not is_free or gamma.all.sum() >= _ROOM * len(end.weights):
            return False
        if not (variation := task.variation.sum(axis=1)).any():
            return False
        request = _core.Request(task.sharing.networks(end.weights), end.terms)
        left = min(task.squares(self.steps.sums.evaluate(request)[0]).sum() / variation.sum(), 1)
        errors = [summary.observations.neighbour_error for summary in task.summaries]
        theirs = np.average(errors, weights=variation)
        # Whether the neighbours' ratio of signal to noise is twice the fit's.
        return bool(left > _POOR and (1 - theirs) * left > 2 * theirs * (1 - left) + 1e-9)
