"""The joint step: the sites' sums add up to the system of the stacked Jacobian."""

import numpy as np

from fmlm import _core
from fmlm.training.planning import uses_dual
from fmlm.training.progress import WINDOW, Monitor, Snapshot
from fmlm.training.sites import Sites
from fmlm.training.task import Task


class _Loop:
    """Runs the core's LM loop on the sum of all datasets."""

    problem: _core.NetworkProblem | _core.MinibatchProblem
    _control: _core.StepControl

    def __init__(self, sites: Sites, task: Task, start: Snapshot, team: _core.Team) -> None:
        self._task, self._ceiling = task, start.ceiling
        self.sums = sites.connect(task, team)
        self._state = state = _core.State()
        state.rejected_steps = start.rejected_steps
        state.losses = start.losses.tolist()
        state.dampings = start.dampings.tolist()
        state.relative_decreases = start.decreases.tolist()

    def run(self, monitor: Monitor | None, spent: float = 0.0) -> _core.Stop:
        """Take steps until a rule ends the fit. ``spent`` seconds of ``max_time`` are gone."""
        options = self._task.options
        return _core.minimize(
            self.problem,
            self._control,
            self._state,
            options.max_iter,
            options.max_time,
            spent,
            options.tol,
            WINDOW,
            (lambda: monitor(self.problem.errors(), self.snapshot())) if monitor else None,
        )

    def snapshot(self) -> Snapshot:
        state, terms = self._state, self.problem.terms
        return Snapshot(
            self.problem.weights,
            self.evidence.penalties,
            np.array(terms.output_weights),
            np.array(terms.thresholds),
            terms.float32,
            np.array([self._control.value] if isinstance(self._control, _core.Damping) else []),
            self._ceiling,
            state.rejected_steps,
            np.array(state.losses),
            np.array(state.dampings),
            np.array(state.relative_decreases),
        )

    best = snapshot  # every step is an improvement

    @property
    def evidence(self) -> _core.Evidence:
        return self.problem.evidence

    @property
    def phase_times(self) -> dict[str, float]:
        state = self._state
        return {
            "curvature": state.linearize_time,
            "solving": state.solve_time,
            "trials": state.trial_time,
        }


class JointSteps(_Loop):
    """Each step factors the dense curvature."""

    problem: _core.NetworkProblem

    def __init__(self, sites: Sites, task: Task, start: Snapshot, team: _core.Team) -> None:
        super().__init__(sites, task, start, team)
        local = isinstance(self.sums, _core.LocalSums)
        self.dual = uses_dual(task.architecture, task.links, int(task.rows.sum()), local)
        self.problem = _core.NetworkProblem(
            task.architecture.core,
            task.loss.core,
            task.sharing,
            self.sums,
            team,
            _core.NetworkSettings(
                task.counts,
                task.units,
                task.options.goal,
                self.dual,
                shortcuts=local and not task.options.exact,
            ),
            task.evidence(start.penalties, start.ceiling),
            start.terms,
            start.weights,
            epoch=len(start.losses),
        )
        count = task.counts.sum()
        first = start.damping[0] if len(start.damping) else 1e-3 * count
        self._control = _core.Damping(first, maximum=1e10 * count)

    @property
    def sampled(self) -> bool:
        return self.problem.sampled


class BatchSteps(_Loop):
    """Each step is a stretch of Kronecker-factored steps on batches of rows in this process."""

    problem: _core.MinibatchProblem
    sampled = True

    def __init__(
        self, sites: Sites, task: Task, start: Snapshot, team: _core.Team, most_work: float = np.inf
    ) -> None:
        super().__init__(sites, task, start, team)
        assert isinstance(self.sums, _core.LocalSums)
        self.problem = _core.MinibatchProblem(
            self.sums,
            team,
            _core.NetworkSettings(task.counts, task.units, task.options.goal),
            task.evidence(start.penalties, start.ceiling),
            start.terms,
            start.weights,
            len(start.losses),
            most_work,
        )
        self.sums = self.problem.judge  # so that no pass over very many rows follows the fit
        self._control = _core.Pace(task.options.tol)

    def run(self, monitor: Monitor | None, spent: float = 0.0) -> _core.Stop:
        self.problem.finish_within(self._task.options.max_time - spent)
        return super().run(monitor, spent)
