"""A client: a pure function of its rows and a request.

A training request holds ``task="train"``, ``weights``, ``rate``, ``batch_size``, the controller's
``epochs``, ``epoch_limit`` and ``epoch_rate``, and ``seed``, ``round`` and ``client``, which
decide everything random. Its reply holds ``change`` (shaped like the weights), ``rows``,
``epochs``, ``loss`` and ``accuracy``. A request with ``task="evaluate"`` and ``weights`` is
answered with ``rows``, ``loss`` and ``accuracy``. A client without rows answers ``rows=0`` alone.
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from fmlm._dask import together
from fmlm._frames import Names, text_names
from fmlm._tables import require_rows
from fmlm.federated.engine import Message
from fmlm.fedopt.epochs import draw_epochs
from fmlm.fedopt.rows import read_pair, read_rows

_BLOWN_UP = 1e3


class Model(Protocol):
    """What clients train. It keeps no weights between calls, and threads may share it."""

    initial_weights: np.ndarray
    """The whole state, as one vector."""
    n_trained: int
    """How many leading entries are parameters. The rest are statistics, which are only averaged."""
    description: str
    """Tells this model from others in a checkpoint."""

    def prepare(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert finite rows to what `train` and `evaluate` take, or raise ValueError."""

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
        """Run SGD over the rows listed in ``order``; return new weights, mean loss and accuracy."""

    def evaluate(self, weights: np.ndarray, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
        """Return the mean loss and the accuracy, which is NaN where there are no classes."""

    def predict(self, weights: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Return the outputs for rows."""


def check_model(model: Any) -> None:
    if not hasattr(model, "initial_weights"):
        raise TypeError(
            f"model must be a NetworkModel or a TorchModel(module), got {type(model).__name__}"
        )


class Client:
    """One holder of rows, as an engine calls it: ``reply = client(request)``.

    Parameters
    ----------
    model : Model
    X, y : array-like or data frame
        The rows and their targets.
    columns : pair of lists of str, optional
        The order in which to take the columns of ``X`` and of ``y``, where they are data frames.
    """

    def __init__(
        self, model: Model, X: Any, y: Any, columns: tuple[Names, Names] = (None, None)
    ) -> None:
        check_model(model)
        (X, y), (input_names, target_names) = together(X, y), columns
        X, y = read_rows(X, "X", input_names), read_rows(y, "y", target_names)
        require_rows(y, "y", len(X))
        self.model = model
        if len(y):
            X, y = model.prepare(X, y)
        self.X: np.ndarray = X
        self.y: np.ndarray = y

    def __call__(self, request: Message) -> Message:
        rows, weights = len(self.y), request["weights"]
        if rows == 0:
            return {"rows": 0}
        if request["task"] == "evaluate":
            loss, accuracy = self.model.evaluate(weights, self.X, self.y)
            return {"rows": rows, "loss": loss, "accuracy": accuracy}
        generator = _generator(request)
        epochs = draw_epochs(request, generator)
        # One list for all epochs, so that batches run across their boundaries.
        order = generator.permuted(np.broadcast_to(np.arange(rows), (epochs, rows)), axis=1).ravel()
        change, loss, accuracy = self.model.train(
            weights,
            self.X,
            self.y,
            order,
            batch_size=min(request["batch_size"], len(order)),
            rate=request["rate"],
            seed=int(generator.integers(2**62)),
        )
        # SGD can blow up without overflowing. A large loss alone may be the data's own.
        if loss > _BLOWN_UP and loss > _BLOWN_UP * self.model.evaluate(weights, self.X, self.y)[0]:
            loss = math.inf
        change -= weights
        return {
            "change": change,
            "rows": rows,
            "epochs": epochs,
            "loss": loss,
            "accuracy": accuracy,
        }

    def cost(self, request: Message) -> int:
        """The number of examples that a request will process."""
        training = request["task"] == "train"
        return len(self.y) * (draw_epochs(request, _generator(request)) if training else 1)


def _generator(request: Message) -> np.random.Generator:
    key = (request["round"], request["client"])
    return np.random.default_rng(np.random.SeedSequence(request["seed"], spawn_key=key))


class LocalClients(Mapping[Hashable, Client]):
    """The clients for a mapping of labels to ``(X, y)``, with data frames aligned by name.

    A dict is checked and converted at once. Any other mapping is read only when a client is
    sampled, so it may hold more than memory does.
    """

    def __init__(self, model: Model, data: Mapping[Any, Any]) -> None:
        self._model, self._data = model, data
        self.in_memory = isinstance(data, dict)
        self.columns: tuple[Names, Names] = (None, None)
        labels = sorted(data, key=str)
        self._kept: dict[Hashable, Client] = {}
        for label in labels if self.in_memory else labels[:1]:
            self._kept[label] = self[label]

    def __getitem__(self, label: Hashable) -> Client:
        if label in self._kept:
            return self._kept[label]
        return self.client(f"client {label!r}", self._data[label])

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def client(self, name: str, pair: Any) -> Client:
        """A client on ``(X, y)``. The first data frames seen set the order of the columns."""
        X, y = read_pair(pair, name)
        self.columns = (self.columns[0] or text_names(X), self.columns[1] or text_names(y))
        try:
            return Client(self._model, X, y, self.columns)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
