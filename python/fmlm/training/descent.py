"""A fit's steps: one descent and, if that took structure for noise, a second."""

from collections import Counter
from dataclasses import replace
from time import perf_counter

import numpy as np

from fmlm import _core
from fmlm.training.average import AveragedSteps
from fmlm.training.datasets import LocalSites
from fmlm.training.joint import BatchSteps, JointSteps
from fmlm.training.planning import work_for_batches
from fmlm.training.progress import Monitor, Snapshot
from fmlm.training.sites import Sites
from fmlm.training.starts import second_start
from fmlm.training.task import Task

# A fit is made again only if it leaves this share of the targets' variation unexplained, and has
# room to do better: it uses less than this share of its weights.
_POOR, _ROOM = 0.1, 1 / 3
_SETTLED = (_core.Reason.converged, _core.Reason.stalled)


class Descent:
    """A constant is a local optimum of the evidence, and on XOR or a quick wave the nearest one.

    That shows when nearest neighbours predict the targets better than the fitted network does.
    """

    def __init__(
        self, sites: Sites, task: Task, start: Snapshot, method: str, team: _core.Team
    ) -> None:
        self._sites, self._task, self._team, self._method = sites, task, team, method
        is_local = method == "joint" and isinstance(sites, LocalSites)
        self._batch_work = work_for_batches(task) if is_local else 0
        self.steps = self._begin(start)
        self._first: Snapshot | None = None
        self._earlier_times: Counter[str] = Counter()

    def run(self, monitor: Monitor | None) -> _core.Stop:
        started = perf_counter()
        stop = self._descend(monitor, started)
        if stop.reason not in _SETTLED or not self._missed():
            return stop
        self._first = self.steps.best()
        self._follow(self._begin(second_start(self._task, self._first)))
        return self._descend(monitor, started)

    def _begin(self, start: Snapshot) -> JointSteps | BatchSteps | AveragedSteps:
        arguments = self._sites, self._task, start, self._team
        if self._method == "average":
            return AveragedSteps(*arguments)
        # A snapshot has a damping once dense steps have taken over.
        if self._batch_work == np.inf or (self._batch_work and not len(start.damping)):
            return BatchSteps(*arguments, self._batch_work)
        return JointSteps(*arguments)

    def _descend(self, monitor: Monitor | None, started: float) -> _core.Stop:
        """Dense steps follow batches that have had their share, or that fell short of a goal."""
        stop = self.steps.run(monitor, perf_counter() - started)
        if not isinstance(self.steps, BatchSteps) or stop.reason not in _SETTLED:
            return stop
        wants_more = self._task.options.goal > 0 and self._batch_work < np.inf
        if self.steps.problem.work <= self._batch_work and not wants_more:
            return stop
        start = replace(self.steps.best(), decreases=np.empty(0))
        self._follow(JointSteps(self._sites, self._task, start, self._team))
        return self.steps.run(monitor, perf_counter() - started)

    def _follow(self, steps: JointSteps | BatchSteps | AveragedSteps) -> None:
        self._earlier_times.update(self.steps.phase_times)
        self.steps = steps

    def best(self) -> Snapshot:
        """The whole history, with the first descent's end if the second was stopped above that."""
        last, first = self.steps.best(), self._first
        if first is None or last.losses[-1] < first.losses[-1]:
            return last
        return replace(first, losses=last.losses, dampings=last.dampings)

    @property
    def phase_times(self) -> dict[str, float]:
        return {
            name: time + self._earlier_times[name] for name, time in self.steps.phase_times.items()
        }

    @property
    def kernel(self) -> str:
        if isinstance(self.steps, BatchSteps):
            return "kronecker"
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
        left = min(task.squares(self.steps.sums.losses(request)).sum() / variation.sum(), 1)
        errors = [summary.observations.neighbour_error for summary in task.summaries]
        theirs = np.average(errors, weights=variation)
        # Whether the neighbours' ratio of signal to noise is twice the fit's.
        return bool(left > _POOR and (1 - theirs) * left > 2 * theirs * (1 - left) + 1e-9)
