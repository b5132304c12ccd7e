"""fmlm's own network as the model of a federation. It needs no PyTorch."""

from collections.abc import Sequence

import numpy as np

from fmlm import _checks, _core
from fmlm.fedopt.rows import class_indices
from fmlm.network import ACTIVATIONS, LOSSES, Architecture

_LOSS = _checks.one_of(*(name for name, loss in LOSSES.items() if not loss.robust))
MAX_WEIGHTS = 50_000_000


class NetworkModel:
    """A fully connected network with linear outputs, trained in float32 by the compiled core.

    SGD needs inputs and targets of about unit size, and nothing is scaled here.

    Parameters
    ----------
    widths : sequence of int
        The number of inputs, of units in each hidden layer, and of outputs.
    activation : {"tanh", "relu", "logistic", "softplus", "identity"}
    loss : {"squared_error", "cross_entropy"}
        The mean over rows and outputs; or over rows, with the outputs as logits and the targets as
        class numbers. A single output is the logit of class 1 against class 0.
    seed : int
        Of the initial weights.
    """

    def __init__(
        self,
        widths: Sequence[int],
        activation: str = "tanh",
        loss: str = "squared_error",
        seed: int = 0,
    ) -> None:
        if np.ndim(widths) != 1 or len(widths) < 2:
            raise ValueError(f"widths must list the inputs, any layers and the outputs: {widths!r}")
        _checks.one_of(*ACTIVATIONS)("activation", activation)
        self.loss = LOSSES[_LOSS("loss", loss)]
        sizes = tuple(_checks.integer("a width", width) for width in widths)
        self.architecture = shape = Architecture(sizes, (activation,) * (len(sizes) - 2))
        if shape.size > MAX_WEIGHTS:
            raise ValueError(f"{shape} has {shape.size:,} weights; the limit is {MAX_WEIGHTS:,}")
        generator = np.random.default_rng(_checks.count("seed", seed))
        self.initial_weights = shape.initial_weights(generator, for_sgd=True).astype(np.float32)
        self.n_trained = shape.size
        self.description = f"{shape} {activation} from seed {seed} under {loss}"

    def prepare(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs, *_, outputs = self.architecture.widths
        if not self.loss.classifies:
            return _table("X", X, inputs), _table("y", y, outputs)
        y, classes = class_indices(y), max(outputs, 2)
        if y.max() >= classes:
            raise ValueError(f"y has the class {y.max()}, but the network has 0 to {classes - 1}")
        return _table("X", X, inputs), _table("y", y, 1)

    def train(
        self,
        weights: np.ndarray,
        X: np.ndarray,
        y: np.ndarray,
        order: np.ndarray,
        *,
        batch_size: int,
        rate: float,
        seed: int,
    ) -> tuple[np.ndarray, float, float]:
        weights = weights.astype(np.float32)
        rows = _core.Rows(*_unscaled(X), *_unscaled(y), index=order)
        return weights, *_core.descend(
            self.architecture.core, self.loss.core, weights, rows, batch_size, rate
        )

    def evaluate(self, weights: np.ndarray, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
        rows = _core.Rows(*_unscaled(X), *_unscaled(y))
        return _core.score(
            self.architecture.core, self.loss.core, weights.astype(np.float32, copy=False), rows
        )

    def predict(self, weights: np.ndarray, X: np.ndarray) -> np.ndarray:
        """The outputs, shaped (rows,) if there is one and else (rows, outputs)."""
        inputs, *_, outputs = self.architecture.widths
        rows = _core.Rows(*_unscaled(_table("X", X, inputs)))
        values = self.architecture.core.predict(
            weights.astype(float), rows, 1, np.zeros(outputs), np.ones(outputs)
        )
        return values[:, 0] if outputs == 1 else values


def _table(name: str, values: np.ndarray, columns: int) -> np.ndarray:
    if np.prod(values.shape[1:]) != columns:
        raise ValueError(f"{name} has the shape {values.shape}; the network takes {columns} a row")
    return np.require(values.reshape(-1, columns), np.float32, ["C", "A"])


def _unscaled(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return table, np.zeros(table.shape[1]), np.ones(table.shape[1])
