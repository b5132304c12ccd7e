"""The averaged step of Akbal and Efe's Algorithm 2, with a damping for each dataset."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from fmlm import _core
from fmlm.network import Array
from fmlm.training.planning import uses_dual
from fmlm.training.progress import WINDOW, Monitor, Snapshot
from fmlm.training.sites import LocalRequest, LocalSteps, Sites
from fmlm.training.task import Task

TRIES = 6
FACTOR = 10.0
DAMPING_RANGE = (1e-15, 1e15)


class AveragedSteps:
    """Each dataset finds its own LM step, and the steps are averaged weight by weight.

    In an epoch, dataset d solves ``(JᵀJ + μ_d I) Δ_d = Jᵀe`` over its live weights, and the merged
    step is ``Σ Δ_d / M``, where M counts the datasets for which a weight is live. The datasets
    whose error did not fall raise their damping tenfold and solve again. After six tries the one
    with the lowest total error is taken, with its dampings, even if it is no improvement. Then
    every damping falls tenfold.

    A penalty on a weight is divided evenly among the datasets that use it.
    """

    sampled = False

    def __init__(self, sites: Sites, task: Task, start: Snapshot, team: _core.Team) -> None:
        self._sites, self._task, self._team = sites, task, team
        self.sums = sites.connect(task, team)
        datasets = range(len(task.targets))
        self._links = [task.links.of(d) for d in datasets]
        self._stored = [task.links.stored_by(d) for d in datasets]
        self._users = np.bincount(np.concatenate(self._stored))
        self._duals = [
            uses_dual(task.architecture, self._links[d], int(task.rows[d])) for d in datasets
        ]
        self.dual = all(self._duals)
        self.evidence = task.evidence(start.penalties, start.ceiling)
        if len(start.damping) != len(datasets):
            start = replace(start, damping=np.ones(len(datasets)))
        self._now = self._best = start
        self._losses = self._best_losses = self._evaluate(start.weights)
        self.phase_times = {"curvature": 0.0, "trials": 0.0}

    def snapshot(self) -> Snapshot:
        return self._now

    def best(self) -> Snapshot:
        """The history so far, with the best weights seen."""
        return replace(self._now, weights=self._best.weights)

    def run(self, monitor: Monitor | None, spent: float = 0.0) -> _core.Stop:
        """Take steps until a rule ends the fit. ``spent`` seconds of ``max_time`` are gone."""
        started = perf_counter() - spent
        while not (stop := self._goal_met()):
            if stop := self._limit_reached(perf_counter() - started):
                return stop
            self._epoch()
            if monitor and monitor(self._task.errors(self._losses), self._now):
                return _core.asked_to_stop()
        self._best = self._now
        return stop

    def _limit_reached(self, seconds: float) -> _core.Stop | None:
        options, now = self._task.options, self._now
        # The error does not fall steadily, so progress is that of the best weights, over longer.
        window = 5 * WINDOW
        recent = now.decreases[-window:]
        error = self._task.squares(self._best_losses).mean(axis=1).sum() / self._task.counts.sum()
        leniency = 1 if options.goal else _core.leniency_for(error)
        stop = (
            _core.out_of_steps(len(now.losses), options.max_iter)
            or _core.out_of_time(seconds, options.max_time)
            or _core.progress_ended(recent.tolist(), window, options.tol, leniency)
        )
        if stop or now.damping.max() <= DAMPING_RANGE[1] or recent.any():
            return stop
        return _core.Stop(
            _core.Reason.stalled, "No damping lowers every dataset's error; method='joint' may."
        )

    def _epoch(self) -> None:
        now, started = self._now, perf_counter()
        tune = _core.Evidence.is_due(len(now.losses))
        ladders = np.outer(now.damping, FACTOR ** np.arange(TRIES))
        replies = self._local_steps(ladders, tune and self._task.options.alpha is None)
        solved = perf_counter()
        weights, sums, rungs, tries = self._search(replies)
        self.phase_times["curvature"] += solved - started
        self.phase_times["trials"] += perf_counter() - solved

        record = self._costs(self._best_losses, self._best.weights).sum()
        gain = max(record - self._costs(sums, weights).sum(), 0)
        used = now.damping * FACTOR**rungs
        self._losses = sums
        self._now = replace(
            now,
            weights=weights,
            float32=all(reply.float32 for reply in replies),
            damping=np.clip(used / FACTOR, DAMPING_RANGE[0], FACTOR * DAMPING_RANGE[1]),
            rejected_steps=now.rejected_steps + tries - 1,
            losses=np.append(
                now.losses, np.average(self._task.errors(sums), weights=self._task.counts)
            ),
            dampings=np.append(now.dampings, np.exp(np.log(used).mean())),
            decreases=np.append(now.decreases, gain / record if gain else 0),
        )
        if gain > 0:
            self._best, self._best_losses = self._now, sums
        if tune:
            self._tune(replies)

    def _local_steps(self, ladders: Array, wants_determined: bool) -> list[LocalSteps]:
        now, shares = self._now, self._penalty_shares()
        requests = [
            LocalRequest(
                self._links[d],
                now.weights[stored],
                shares[stored],
                now.thresholds[d],
                ladders[d],
                now.float32,
                self._duals[d],
                wants_determined,
            )
            for d, stored in enumerate(self._stored)
        ]
        return list(self._sites.local_steps(self._task, requests, self._team))

    def _search(self, replies: list[LocalSteps]) -> tuple[Array, Array, Array, int]:
        """The weights, loss sums and dampings' rungs of the try taken, and the tries made."""
        before = self._costs(self._losses, self._now.weights)
        rungs = np.zeros(len(replies), int)
        lowest, best = np.inf, (self._now.weights, self._losses, rungs + TRIES)
        for tries in range(1, TRIES + 1):
            steps = [reply.steps[rung] for reply, rung in zip(replies, rungs, strict=True)]
            weights = self._now.weights + self._merge(steps)
            sums = self._evaluate(weights)
            after = self._costs(sums, weights)
            if np.all(after < before):
                return weights, sums, rungs, tries
            if after.sum() < lowest:
                lowest, best = after.sum(), (weights, sums, rungs)
            rungs = rungs + ~(after < before)
        return *best, TRIES

    def _tune(self, replies: list[LocalSteps]) -> None:
        now = self._now
        if self._task.options.alpha is None:
            # No site sees the joint curvature; each weight takes its users' mean estimate.
            determined = self._merge([reply.determined for reply in replies])
            self.evidence.estimate(determined, self._losses, now.terms, len(now.losses))
            self.evidence.tune_penalties(now.weights)
            self._now = replace(now, penalties=self.evidence.penalties)
        if self._task.loss.robust:
            self._now = replace(
                self._now, thresholds=self.evidence.tuned_thresholds(self._losses, now.terms)
            )
            self._losses = self._evaluate(now.weights)
            self._best_losses = self._evaluate(self._best.weights)

    def _merge(self, by_dataset: list[Array]) -> Array:
        return np.bincount(np.concatenate(self._stored), np.concatenate(by_dataset)) / self._users

    def _evaluate(self, weights: Array, float32: bool = True) -> Array:
        now = self._now
        terms = _core.Terms(now.output_weights, now.thresholds, float32 and now.float32)
        request = _core.Request(self._task.sharing.networks(weights), terms)
        return self.sums.evaluate(request)[0]

    def _penalty_shares(self) -> Array:
        return self._task.groups.by_weight(self._now.penalties) / self._users

    def _costs(self, sums: Array, weights: Array) -> Array:
        """Each dataset's loss plus its share of the penalty."""
        penalties = self._penalty_shares() * weights**2
        losses = sums[:, : self._task.architecture.outputs].sum(axis=1)
        return losses + [penalties[stored].sum() for stored in self._stored]

    def _goal_met(self) -> _core.Stop | None:
        goal = self._task.options.goal
        if self._task.errors(self._losses).max() > goal:
            return None
        # Predictions are made in float64, and it is they that must meet the goal.
        sums = self._evaluate(self._now.weights, float32=False)
        return _core.goal_met(self._task.errors(sums).max(), goal)
