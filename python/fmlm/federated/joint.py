"""The joint step: the sites' sums add up to the system of the stacked Jacobian."""

import numpy as np

from fmlm import _core
from fmlm.federated.planning import uses_dual
from fmlm.federated.progress import WINDOW, Monitor, Snapshot
from fmlm.federated.task import Sites, Task


class JointSteps:
    """Runs the core's LM loop on the sum of all datasets."""

    def __init__(self, sites: Sites, task: Task, start: Snapshot, team: _core.Team) -> None:
        self._task = task
        self.connection = sites.connect(task, team)
        local = isinstance(self.connection, _core.LocalSites)
        self.dual = uses_dual(task.architecture, task.links, int(task.rows.sum()), local)
        self.problem = _core.NetworkProblem(
            task.architecture.core,
            task.sharing,
            self.connection,
            team,
            _core.NetworkSettings(
                task.units,
                task.options.goal,
                task.negligible,
                self.dual,
                shortcuts=local and not task.options.exact,
            ),
            task.objective(start.penalties),
            start.terms,
            start.weights,
            epoch=len(start.losses),
        )
        self._state = state = _core.State()
        count = task.counts.sum()
        state.damping.value = start.damping[0] if len(start.damping) else 1e-3 * count
        state.damping.maximum = 1e10 * count
        state.rejected_steps = start.rejected_steps
        state.losses = start.losses.tolist()
        state.dampings = start.dampings.tolist()
        state.relative_decreases = start.decreases.tolist()

    def run(self, monitor: Monitor | None) -> _core.Stop:
        """Take steps until a rule ends the fit."""
        options = self._task.options
        return _core.minimize(
            self.problem,
            self._state,
            options.max_iter,
            options.max_time,
            options.tol,
            WINDOW,
            (lambda: monitor(self.problem.errors(), self.snapshot())) if monitor else None,
        )

    def snapshot(self) -> Snapshot:
        state, terms = self._state, self.problem.terms
        return Snapshot(
            self.problem.weights,
            np.array(self.problem.objective.penalties),
            np.array(terms.output_weights),
            np.array(terms.thresholds),
            terms.single,
            np.array([state.damping.value]),
            state.rejected_steps,
            np.array(state.losses),
            np.array(state.dampings),
            np.array(state.relative_decreases),
        )

    best = snapshot  # every step is an improvement

    @property
    def objective(self) -> _core.Objective:
        return self.problem.objective

    @property
    def sampled(self) -> bool:
        return self.problem.sampled

    @property
    def phase_times(self) -> dict[str, float]:
        state = self._state
        return {
            "curvature": state.linearize_time,
            "solving": state.solve_time,
            "trials": state.trial_time,
        }
