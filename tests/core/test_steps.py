"""Steps, effective weights and posteriors, against one stacked Jacobian in NumPy."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import oracle
from fmlm import _core
from fmlm.network import Architecture
from fmlm.network.loss import SQUARED_ERROR
from fmlm.sharing import PartialPooling, RandomMasks
from fmlm.sharing.links import live_weights
from fmlm.training.average import AveragedSteps
from fmlm.training.datasets import Dataset, LocalSites
from fmlm.training.joint import JointSteps
from fmlm.training.posterior import Posterior
from fmlm.training.starts import fresh
from fmlm.training.summary import Inquiry
from fmlm.training.task import Options

OPTIONS = Options(alpha=0.0, goal=0.0, tol=0.0, max_iter=12, max_time=np.inf, exact=True)


class Study:
    def __init__(self, widths, sharing, sizes, seed=0, activation="tanh"):
        rng = np.random.default_rng(seed)
        self.net = Architecture(widths, (activation,) * (len(widths) - 2))
        inputs = [rng.normal(size=(rows, widths[0])) for rows in sizes]
        mixes = [rng.normal(size=(widths[0], widths[-1])) for _ in sizes]
        datasets = [Dataset(X, np.sin(X @ mix)) for X, mix in zip(inputs, mixes, strict=True)]
        self.sites = LocalSites(
            list(range(len(sizes))), datasets, Inquiry(SQUARED_ERROR, False, False)
        )
        self.task, start = fresh(
            self.net,
            SQUARED_ERROR,
            sharing,
            self.sites.labels,
            self.sites.summarize(),
            OPTIONS,
            rng,
        )
        self.start = replace(
            start, float32=False, weights=start.weights + 0.2 * rng.normal(size=len(start.weights))
        )
        # For each dataset, the 0/1 matrix that takes stored weights to network weights.
        links = self.task.links
        used, eye = links.shared.any(axis=0), np.eye(self.net.size)
        self.maps = [
            np.hstack(
                [(eye * links.shared[d])[:, used]]
                + [eye[:, own] * (e == d) for e, own in enumerate(links.own)]
            )
            for d in range(len(sizes))
        ]

    def linearize(self, stored):
        """Each dataset's residuals and Jacobian."""
        parts = []
        for dataset, targets, to_network in zip(
            self.sites.datasets, self.task.targets, self.maps, strict=True
        ):
            X = (dataset.X - self.task.inputs[0].center) / self.task.inputs[0].scale
            outputs, J = oracle.outputs_and_jacobian(
                self.net.widths, self.net.activations, to_network @ stored, X
            )
            residuals = (dataset.y - targets.center) / targets.scale - outputs
            parts.append((residuals.ravel(), J.reshape(-1, self.net.size) @ to_network))
        return parts


STUDIES = {
    "one dataset": ((3, 20, 2), None, [70]),
    "deep": ((4, 9, 8, 1), None, [150]),
    "pooled": ((3, 17, 2), PartialPooling(), [40, 9, 75]),
    "masks": ((2, 150, 1), RandomMasks(), [60, 31, 90]),
    "deep masks": ((3, 12, 10, 2), RandomMasks(0.4), [20, 45]),
    "nothing shared": ((2, 30, 1), RandomMasks(1.0), [30, 30]),
}


@pytest.mark.parametrize("float32", [False, True], ids=["float64", "float32"])
@pytest.mark.parametrize("dual", [False, True], ids=["primal", "dual"])
@pytest.mark.parametrize("name", STUDIES)
def test_joint_system_equals_the_stacked_jacobian(name, dual, float32):
    study = Study(*STUDIES[name])
    task, weights = study.task, study.start.weights
    ratios = task.groups.ratios
    penalties = ratios.with_values(np.random.default_rng(1).uniform(0.5, 2, len(ratios.all)))
    with _core.Team(2) as team:
        problem = _core.NetworkProblem(
            task.architecture.core,
            task.loss.core,
            task.sharing,
            study.sites.connect(task, team),
            team,
            _core.NetworkSettings(task.counts, task.units, dual=dual),
            task.evidence(penalties, 0),
            replace(study.start, float32=float32).terms,
            weights,
        )
        objective = problem.linearize()
        step, determined = problem.step(0.3), problem.determined()
        posterior = Posterior(
            "dual" if dual else "primal",
            problem.posterior(0.0),
            task.groups.by_weight(penalties),
            1.0,
            0 * task.units,
        )

    parts = study.linearize(weights)
    e, J = np.concatenate([e for e, _ in parts]), np.vstack([J for _, J in parts])
    penalty = task.groups.by_weight(penalties)
    H = J.T @ J + np.diag(penalty)
    tolerance = 1e-2 if float32 else 1e-9
    assert objective == pytest.approx(e @ e + penalty @ weights**2, rel=1e-5 if float32 else 1e-12)
    expected = np.linalg.solve(H + 0.3 * np.eye(len(H)), J.T @ e - penalty * weights)
    np.testing.assert_allclose(step, expected, atol=tolerance * np.abs(expected).max(), rtol=0)
    covariance = np.linalg.inv(H)
    np.testing.assert_allclose(determined, 1 - penalty * np.diag(covariance), atol=tolerance)

    probes = np.random.default_rng(2).normal(size=(1, study.net.size, 5))
    for d, to_network in enumerate(study.maps):
        stored = to_network.T @ probes[0]
        np.testing.assert_allclose(
            posterior.variance(task.links, d, probes)[:, 0],
            np.diag(stored.T @ covariance @ stored),
            rtol=1e-9,
        )


def averaged_epoch(study, weights, damping):
    """One epoch of the averaged rule."""
    parts = study.linearize(weights)
    before = np.array([e @ e for e, _ in parts])
    live = [J.any(axis=0) for _, J in parts]
    tries = []
    for _ in range(6):
        total = np.zeros(len(weights))
        for (e, J), columns, mu in zip(parts, live, damping, strict=True):
            J = J[:, columns]
            total[columns] += np.linalg.solve(J.T @ J + mu * np.eye(J.shape[1]), J.T @ e)
        moved = weights + total / np.sum(live, axis=0)
        after = np.array([e @ e for e, _ in study.linearize(moved)])
        if np.all(after < before):
            return moved, damping / 10
        tries.append((after.sum(), moved, damping / 10))
        damping = np.where(after < before, damping, 10 * damping)
    return min(tries, key=lambda attempt: attempt[0])[1:]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["masks", "deep masks", "pooled"])
def test_averaged_step_follows_the_rule(name, seed):
    study = Study(*STUDIES[name], seed=seed)
    seen = [replace(study.start, damping=np.ones(len(study.maps)))]
    with _core.Team(1) as team:
        AveragedSteps(study.sites, study.task, study.start, team).run(
            lambda _, now: seen.append(now)
        )
    assert len(seen) == OPTIONS.max_iter + 1
    assert seen[-1].rejected_steps > 0
    for before, after in pairwise(seen):
        weights, damping = averaged_epoch(study, before.weights, before.damping)
        np.testing.assert_allclose(after.weights, weights, atol=1e-7)
        np.testing.assert_allclose(after.damping, damping)


def test_each_weight_is_in_the_group_of_its_role():
    task = Study((2, 3, 2, 1), PartialPooling(), [5, 5]).task
    names = _core.ByGroup(
        inputs=[1, 2],
        layers=[3, 4],
        hidden_biases=5,
        output_biases=6,
        weight_offsets=7,
        bias_offsets=8,
    )
    layers = [1, 1, 1, 2, 2, 2, 5, 5, 5], [3] * 6 + [5, 5], [4, 4, 6]
    assert task.groups.by_weight(names).tolist() == [*np.concatenate(layers), *[7, 7, 8] * 2]


@pytest.mark.parametrize("seed", range(3))
def test_the_damping_follows_nielsens_rule(seed):
    study = Study((3, 9, 8, 1), None, [150], seed)
    seen = [replace(study.start, damping=np.array([1e-4]))]
    with _core.Team(1) as team:
        JointSteps(study.sites, study.task, seen[0], team).run(lambda _, now: seen.append(now))
    assert seen[-1].rejected_steps > 2
    for before, after in pairwise(seen):
        ((e, J),), (damping,), rise = study.linearize(before.weights), before.damping, 2
        while True:
            step = np.linalg.solve(J.T @ J + damping * np.eye(J.shape[1]), J.T @ e)
            ((moved, _),) = study.linearize(before.weights + step)
            gain = (e @ e - moved @ moved) / (step @ (J.T @ e + damping * step))
            if gain > 0:
                break
            damping, rise = damping * rise, 2 * rise
        assert after.dampings[-1] == pytest.approx(damping)
        assert after.damping == pytest.approx(damping * max(1 / 3, 1 - (2 * gain - 1) ** 3))


@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu", "softplus"])
def test_only_zero_columns_are_dropped(activation):
    rng = np.random.default_rng(0)
    net = Architecture((3, 8, 7, 2), (activation,) * 2)
    masks = rng.random((20, net.size)) < 0.3
    for mask, live in zip(masks, live_weights(net, masks), strict=True):
        weights = mask * rng.uniform(0.1, 1, net.size)  # positive, so that every ReLU is on
        J = oracle.outputs_and_jacobian(net.widths, net.activations, weights, rng.random((9, 3)))[1]
        np.testing.assert_array_equal(live, mask & J.any(axis=(0, 1)))
