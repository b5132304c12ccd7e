import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fmlm

torch = pytest.importorskip("torch")
nn = torch.nn

X = np.random.default_rng(0).uniform(-2, 2, (200, 2))
Y = np.column_stack([np.sin(X[:, 0]) + X[:, 1], X[:, 0] * X[:, 1]])


def network(*layers):
    module = nn.Sequential(*layers or (nn.Linear(2, 12), nn.Tanh(), nn.Linear(12, 2)))
    generator = torch.Generator().manual_seed(0)
    for parameter in module.parameters():
        nn.init.uniform_(parameter, -0.6, 0.6, generator)
    return module


def outputs(module, rows=X):
    return module(torch.tensor(rows, dtype=next(module.parameters()).dtype)).double().detach()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_it_fits_in_place_and_keeps_the_type(dtype):
    module = network().to(dtype)
    before = list(module.parameters())
    model = fmlm.interop.fit_torch(
        module, torch.tensor(X, dtype=dtype, requires_grad=True), torch.tensor(Y), max_iter=30
    )
    assert all(
        a is b and a.dtype == dtype for a, b in zip(before, module.parameters(), strict=True)
    )
    assert model.score(X, Y) > 0.999
    assert_allclose(outputs(module), model.predict(X), atol=100 * torch.finfo(dtype).eps + 1e-12)


def test_it_starts_from_the_modules_own_weights():
    inner = nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Identity(), nn.Linear(3, 3))
    module = network(
        nn.Linear(2, 4), nn.Sigmoid(), inner, nn.Linear(3, 5), nn.Softplus(), nn.Linear(5, 2)
    ).double()
    before = outputs(module, 3 + X)
    model = fmlm.interop.fit_torch(module, 3 + X, 10 * Y, max_iter=0)
    assert_allclose(model.predict(3 + X), before, atol=1e-12)
    assert_allclose(outputs(module, 3 + X), before, atol=1e-12)


def test_weights_and_a_single_linear_layer():
    module, weights = nn.Linear(2, 2).double(), torch.arange(200) % 3
    fmlm.interop.fit_torch(module, X, Y, weights, alpha=0, tol=0)
    design = np.column_stack([X, np.ones(200)]).repeat(weights, axis=0)
    solution = np.linalg.lstsq(design, Y.repeat(weights, axis=0))[0]
    assert_allclose(module.weight.detach(), solution[:2].T, atol=1e-6)


def pruned():
    from torch.nn.utils import prune

    return prune.random_unstructured(nn.Linear(2, 2), "weight", 0.5)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([nn.Linear(2, 2), nn.Dropout(), nn.Linear(2, 2)], "Dropout"),
        ([nn.Linear(2, 2), nn.GELU(), nn.Linear(2, 2)], "GELU"),
        ([nn.Linear(2, 2), nn.Softplus(beta=2), nn.Linear(2, 2)], "default beta"),
        ([nn.Tanh(), nn.Linear(2, 2)], "must follow a Linear"),
        ([nn.Linear(2, 2), nn.Tanh()], "ends in a Linear"),
        ([], "ends in a Linear"),
        ([nn.Linear(2, 2, bias=False)], "no bias"),
        ([nn.Linear(2, 2).requires_grad_(False)], "frozen"),
        ([nn.Linear(2, 2)] * 2, "tied"),
        ([pruned()], "pruning"),
        ([nn.Linear(2, 3), nn.Linear(2, 2)], "has 3 outputs"),
        ([nn.Linear(5, 2)], "5-2 network does not fit"),
    ],
)
def test_what_cannot_be_fitted_is_named(layers, message):
    with pytest.raises(ValueError, match=message):
        fmlm.interop.fit_torch(nn.Sequential(*layers), X, Y)


def test_a_failure_leaves_the_module_as_it_was():
    module = network()
    before = copy.deepcopy(module)
    with pytest.raises(ZeroDivisionError):
        fmlm.interop.fit_torch(module, X, Y, callback=lambda epoch: 1 / 0)
    with pytest.raises(TypeError, match="takes activation from the module"):
        fmlm.interop.fit_torch(module, X, Y, activation="relu")
    assert torch.equal(outputs(module), outputs(before))


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (lambda module: module.register_forward_hook(lambda *_: None), "hook.*the module"),
        (lambda module: module[1].register_forward_pre_hook(lambda *_: None), "hook.*layer 1"),
        (lambda module: module[2].register_full_backward_hook(lambda *_: None), "hook.*layer 2"),
        (lambda module: module[0].weight.register_hook(torch.neg), "hook.*0.weight"),
        (lambda module: setattr(module[1], "forward", torch.sin), "forward of layer 1"),
    ],
)
def test_a_module_that_does_more_than_its_layers_say_is_refused(alter, message):
    alter(module := network())
    with pytest.raises(ValueError, match=message):
        fmlm.interop.fit_torch(module, X, Y)


def test_held_out_tensors():
    module, held = network(), (torch.tensor(X[150:]), torch.tensor(Y[150:]))
    model = fmlm.interop.fit_torch(module, X[:150], Y[:150], max_iter=9, validation=held)
    error = (outputs(module, X[150:]) - held[1]).square().mean()
    assert error == pytest.approx(min(model.validation_curve_), rel=1e-3)
