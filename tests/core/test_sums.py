"""The loss, gradient and curvature that a site sums, against NumPy and finite differences."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
from fmlm import _core
from fmlm.network import ACTIVATIONS, LOSSES, Architecture, Network, Scaling
from fmlm.sharing import Links
from fmlm.training.datasets import Dataset


@dataclass
class Case:
    architecture: Architecture
    rows: int
    density: float  # of the mask
    seed: int = 0
    loss_name: str = "squared_error"

    def __post_init__(self):
        rng, net = np.random.default_rng(self.seed), self.architecture
        self.X = rng.normal(size=(self.rows, net.widths[0]))
        self.y = rng.normal(size=(self.rows, net.outputs))
        self.output_weights = rng.uniform(0.5, 2, net.outputs)
        if self.loss_name == "cross_entropy":
            self.y = rng.integers(max(net.outputs, 2), size=(self.rows, 1)).astype(float)
            self.output_weights[:] = 1
        self.thresholds = rng.uniform(0.5, 2, net.outputs) * (
            1 if self.loss_name == "huber" else np.inf
        )
        self.weight = rng.uniform(0.1, 2, self.rows)
        self.mask = rng.random(net.size) < self.density
        self.mask[-1] = True
        self.weights = rng.normal(size=net.size) * self.mask / np.sqrt(max(net.widths))

    def sites(self, threads=1):
        net = self.architecture
        links = Links(self.mask[None], np.zeros((1, net.size), bool), np.zeros(net.size))
        scalings = Scaling.identity(net.widths[0]), Scaling.identity(net.outputs)
        rows = Dataset(self.X, self.y, self.weight[:, None]).rows(*scalings)
        return _core.LocalSums(
            net.core, LOSSES[self.loss_name].core, links.core, [rows], _core.Team(threads)
        )

    def request(self, float32=False, weights=None):
        terms = _core.Terms(self.output_weights[None], self.thresholds[None], float32)
        return _core.Request((self.weights if weights is None else weights)[None], terms)

    def loss(self, sums):
        return sums[0, : self.architecture.outputs] @ self.output_weights

    def expected(self):
        net = self.architecture
        outputs, J = oracle.outputs_and_jacobian(net.widths, net.activations, self.weights, self.X)
        losses, descent, metric = oracle.loss_terms(
            self.loss_name, outputs, self.y, self.output_weights, self.thresholds
        )
        weighted = (self.weight[:, None, None] * J).reshape(-1, net.size)
        return (
            self.weight @ losses,
            weighted.T @ descent.ravel(),
            weighted.T @ (metric @ J).reshape(-1, net.size),
        )


@st.composite
def cases(draw, activations=ACTIVATIONS):
    hidden = draw(st.lists(st.integers(1, 14), max_size=3))
    architecture = Architecture(
        (draw(st.integers(1, 9)), *hidden, draw(st.integers(1, 4))),
        tuple(draw(st.sampled_from(activations)) for _ in hidden),
    )
    loss = draw(st.sampled_from(list(LOSSES)))
    rows = draw(st.sampled_from([1, 7, 16, 65, 390, 1700]))
    return Case(
        architecture, rows, draw(st.sampled_from([1, 1, 0.9, 0.4])), draw(st.integers(0, 99)), loss
    )


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 1)
    )


def check_sums(case, float32):
    tolerance = 2e-5 if float32 else 1e-12
    loss, gradient, curvature = case.expected()
    sites, request = case.sites(), case.request(float32)
    sums, actual_gradient = sites.evaluate(request)
    assert_close(case.loss(sums), loss, tolerance)
    assert_close(actual_gradient[0], gradient, tolerance)
    live = curvature[np.ix_(case.mask, case.mask)]
    assert_close(sites.curvature(request)[0], live[np.triu_indices(len(live))], tolerance)
    direction = np.random.default_rng(0).normal(size=len(gradient))
    assert_close(
        sites.curvature_times(request, direction[None])[0], curvature @ direction, tolerance
    )


@settings(max_examples=120)
@given(cases(), st.booleans())
def test_sums_match_numpy(case, float32):
    check_sums(case, float32)


@pytest.mark.parametrize(
    ("widths", "density", "kernel"),
    [
        ((21, 61, 3), 1, "structured"),
        ((2, 400, 1), 0.62, "gathered"),
        ((5, 40, 30, 2), 1, "structured"),
    ],
)
def test_large_networks_match_numpy_with_the_same_bits_on_any_threads(widths, density, kernel):
    case = Case(Architecture(widths, ("tanh",) * (len(widths) - 2)), 900, density)
    assert case.sites().plan(0)[0] == kernel
    check_sums(case, float32=True)
    one, three = (case.sites(threads).curvature(case.request(True))[0] for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


@settings(max_examples=25)
@given(cases(activations=["tanh", "logistic", "softplus", "identity"]))
def test_sums_match_finite_differences(case):
    sites, net = case.sites(), case.architecture
    slopes = oracle.differences(
        lambda w: case.loss(sites.evaluate(case.request(weights=w))[0]), case.weights
    )
    assert_close(sites.evaluate(case.request())[1][0], -slopes / 2, 1e-6)

    scalings = Scaling.identity(net.widths[0]), Scaling.identity(net.outputs)
    J = oracle.differences(lambda w: Network(net, w, *scalings).predict(case.X, 1), case.weights)
    network = Network(net, case.weights, *scalings)
    assert_close(network.weight_jacobian(case.X, 1).transpose(2, 0, 1), J, 1e-7)
    metric = oracle.loss_terms(
        case.loss_name, network.predict(case.X, 1), case.y, case.output_weights, case.thresholds
    )[2]
    J = J[:, :, case.mask]
    live = np.tensordot(case.weight[:, None, None] * J, metric @ J, axes=([0, 1], [0, 1]))
    assert_close(sites.curvature(case.request())[0], live[np.triu_indices(len(live))], 1e-6)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_are_accurate_near_zero_and_far_from_it(activation):
    z = np.concatenate(
        [sign * np.geomspace(1e-200, 1e200, 4001) for sign in (-1, 1)]
        + [np.linspace(-40, 40, 8001)]
    )
    network = Network(
        Architecture((1, 1, 1), (activation,)),
        np.array([1.0, 0, 1, 0]),
        Scaling.identity(1),
        Scaling.identity(1),
    )
    np.testing.assert_allclose(
        network.predict(z[:, None], 1)[:, 0],
        oracle.ACTIVATIONS[activation][0](z),
        rtol=4e-15,
        atol={"softplus": 3e-16, "logistic": 1e-300}.get(activation, 0),
    )
