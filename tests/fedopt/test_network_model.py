import subprocess
import sys

import numpy as np
import pytest
from scipy.special import log_softmax

from fmlm import fedopt


def outputs_of(model, weights, X):
    *hidden, last = model.architecture.split(weights)
    for layer in hidden:
        X = np.tanh(X @ layer[:-1] + layer[-1])
    return X @ last[:-1] + last[-1]


def logits_of(model, weights, X):
    logits = outputs_of(model, weights, X)
    return np.column_stack([0 * logits, logits]) if logits.shape[1] == 1 else logits


def loss_of(model, weights, X, y):
    if model.loss.name == "squared_error":
        return np.mean((outputs_of(model, weights, X) - y) ** 2)
    return -log_softmax(logits_of(model, weights, X), axis=1)[np.arange(len(y)), y].mean()


@pytest.mark.parametrize(("rows", "batch_size"), [(1, 20), (43, 20), (2500, 2000)])
@pytest.mark.parametrize("loss", ["squared_error", "cross_entropy"])
@pytest.mark.parametrize("widths", [(3, 1), (3, 5, 1), (3, 4, 5, 3)])
def test_steps_follow_finite_differences(widths, loss, rows, batch_size):
    generator, model = np.random.default_rng(0), fedopt.NetworkModel(widths, loss=loss)
    X, y = generator.normal(size=(rows, 3)), generator.normal(size=(rows, widths[-1]))
    if loss == "cross_entropy":
        y = generator.integers(max(widths[-1], 2), size=rows)
    order, start = generator.permutation(rows), generator.normal(size=model.n_trained)

    expected, total = start.copy(), 0.0
    for batch in np.split(order, range(batch_size, rows, batch_size)):
        total += len(batch) * loss_of(model, expected, X[batch], y[batch])
        ahead, behind = (
            np.array([loss_of(model, expected + shift, X[batch], y[batch]) for shift in shifts])
            for shifts in np.multiply.outer([1e-6, -1e-6], np.eye(len(start)))
        )
        expected -= 0.05 * (ahead - behind) / 2e-6

    prepared = model.prepare(X, y)
    weights, mean, _ = model.train(
        start, *prepared, order, batch_size=batch_size, rate=0.05, seed=0
    )
    np.testing.assert_allclose(weights, expected, atol=1e-5)
    assert mean == pytest.approx(total / rows, rel=1e-4)
    np.testing.assert_allclose(
        model.predict(start, X).reshape(rows, -1), outputs_of(model, start, X), atol=1e-5
    )
    accuracy = np.nan
    if loss == "cross_entropy":
        accuracy = np.mean(logits_of(model, start, X).argmax(axis=1) == y)
    assert model.evaluate(start, *prepared) == pytest.approx(
        (loss_of(model, start, X, y), accuracy), rel=1e-4, nan_ok=True
    )


def test_a_federation_learns_with_the_same_bits_on_any_threads():
    generator = np.random.default_rng(0)
    inputs = [generator.normal(size=(size, 2)) for size in (0, 1, 19, 21, 300, 500)]
    clients = {index: (X, X[:, 0] * X[:, 1] > 0) for index, X in enumerate(inputs)}
    model = fedopt.NetworkModel((2, 16, 2), "relu", "cross_entropy")
    one, two = (
        fedopt.run(model, clients, rounds=30, validation=clients[5], n_jobs=n) for n in (1, 2)
    )
    np.testing.assert_array_equal(one.weights, two.weights)
    assert one.history == two.history
    assert one.history[-1].validation_accuracy > 0.95


def test_divergence_is_an_error_that_names_its_causes():
    X = np.random.default_rng(0).normal(size=(500, 2)) * 1e4
    with pytest.raises(fedopt.RoundError, match="lower client_rate, or scale"):
        fedopt.run(fedopt.NetworkModel((2, 1)), {"a": (X, X[:, 0])}, rounds=3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([(3,)], "widths must list"),
        ([5], "widths must list"),
        ([(2, 0, 1)], "a width must be"),
        ([(10**5, 10**5)], "the limit is"),
        ([(2, 1), "swish"], "activation must be"),
        ([(3, 1)], r"client 'a': X has the shape \(4, 2\)"),
        ([(2, 2)], r"client 'a': y has the shape \(4,\)"),
        ([(2, 3), "tanh", "cross_entropy"], "y has the class 3"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fedopt.run(fedopt.NetworkModel(*arguments), {"a": (np.eye(4, 2), range(4))}, rounds=1)


def test_it_needs_no_torch():
    code = (
        "import sys, fmlm; model = fmlm.fedopt.NetworkModel((1, 1));"
        "fmlm.fedopt.run(model, {0: ([1], [1])}, rounds=1); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
