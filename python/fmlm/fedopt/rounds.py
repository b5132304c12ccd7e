"""One round: sample clients, average their changes, step the server."""

import hashlib
import math
import warnings
from collections.abc import Hashable
from contextlib import closing
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fmlm.federated.engine import Engine, Failure, Message, message_bytes
from fmlm.fedopt.result import Round
from fmlm.fedopt.server import FedAdam, FedAvg, Memory


class RoundError(RuntimeError):
    """A round could not be completed. A checkpoint, if there is one, holds the round before."""


class ClientWarning(RuntimeWarning):
    """A client's reply was unusable, and the round went on without it."""


class State(NamedTuple):
    """All that the server carries from one round to the next."""

    round: int
    weights: np.ndarray
    memory: Memory


@dataclass
class Rounds:
    """The rounds of one run. Each depends only on the state before it, the seed and the rows."""

    engine: Engine
    server: FedAvg | FedAdam
    n_trained: int
    clients_per_round: int
    drop_rate: float
    seed: int
    training: Message
    """The fields that all training requests share."""

    def __post_init__(self) -> None:
        self.labels = sorted(self.engine.labels, key=str)

    def play(self, state: State) -> tuple[State, Round]:
        number, weights = state.round + 1, state.weights
        shared = {"task": "train", "weights": weights, "seed": self.seed, "round": number}
        requests = {
            label: {**shared, **self.training, "client": _identifier(label)}
            for label in self._cohort(number)
        }
        tally = _Tally(np.zeros_like(weights))
        faults = []
        with closing(self.engine.exchange(requests)) as replies:
            for label, reply in replies:
                if isinstance(reply, Failure):
                    # Going on without it would let a passing fault change the result.
                    message = f"round {number}: client {label!r} {reply.reason}"
                    raise RoundError(message) from reply.error
                if fault := _fault(reply, requests[label]):
                    faults.append(f"client {label!r} {fault}")
                elif reply["rows"]:
                    tally.add(reply)
        _report(number, faults, tally.clients)

        record = Round(
            number, rejected=len(faults), bytes_down=sum(map(message_bytes, requests.values()))
        )
        if not tally.clients:
            return state._replace(round=number), record
        return self._step(state, tally.change / tally.rows), tally.fill(record)

    def _cohort(self, number: int) -> list[Hashable]:
        generator = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(number,)))
        size = min(self.clients_per_round, len(self.labels))
        sampled = np.sort(generator.choice(len(self.labels), size, replace=False))
        return [self.labels[index] for index in sampled[generator.random(size) >= self.drop_rate]]

    def _step(self, state: State, change: np.ndarray) -> State:
        with np.errstate(all="ignore"):
            step, memory = self.server.step(change[: self.n_trained], state.memory)
            change[: self.n_trained] = step
            weights = state.weights + change
        if not all(np.isfinite(array).all() for array in (weights, *memory.values())):
            raise RoundError(
                f"round {state.round + 1}: the server's step overflowed. "
                "Lower the rates, or standardise the data."
            )
        return State(state.round + 1, weights, memory)


@dataclass
class _Tally:
    """Sums over a round's usable replies, added as they come."""

    change: np.ndarray
    clients: int = 0
    rows: int = 0
    epochs: int = 0
    examples: int = 0
    loss: float = 0.0
    correct: float = 0.0
    bytes: int = 0

    def add(self, reply: Message) -> None:
        rows, epochs = int(reply["rows"]), int(reply["epochs"])
        with np.errstate(all="ignore"):
            self.change += rows * reply["change"]
        self.clients += 1
        self.rows += rows
        self.epochs += epochs
        self.examples += rows * epochs
        self.loss += rows * epochs * float(reply["loss"])
        self.correct += rows * epochs * float(reply["accuracy"])
        self.bytes += message_bytes(reply)

    def fill(self, record: Round) -> Round:
        return record._replace(
            train_loss=self.loss / self.examples,
            train_accuracy=self.correct / self.examples,
            local_epochs=self.epochs / self.clients,
            clients=self.clients,
            examples=self.examples,
            bytes_up=self.bytes,
        )


def _identifier(label: Hashable) -> int:
    """A number for a client that depends on neither the process nor the other clients."""
    return int.from_bytes(hashlib.blake2b(str(label).encode(), digest_size=7).digest())


def _fault(reply: Any, request: Message) -> str | None:
    """Why a reply to a training request cannot be used, if it cannot."""
    rows = reply.get("rows") if hasattr(reply, "get") else None
    if not isinstance(rows, Integral) or not 0 <= int(rows) < 2**53:
        return f"sent {rows!r} as its number of rows"
    if rows == 0:
        return None
    change, weights = reply.get("change"), request["weights"]
    if not isinstance(change, np.ndarray) or change.dtype.kind != "f":
        return "sent no array of floats as its change"
    if change.shape != weights.shape:
        return f"sent a change of shape {change.shape} for weights of shape {weights.shape}"
    epochs, loss, accuracy = (reply.get(name) for name in ("epochs", "loss", "accuracy"))
    least, most = sorted((request["epochs"], request["epoch_limit"]))
    if not isinstance(epochs, Integral) or not least <= epochs <= most:
        return f"sent {epochs!r} as its number of epochs"
    if not isinstance(loss, Real) or not isinstance(accuracy, Real):
        return "sent no loss or no accuracy"
    if not (math.isfinite(loss) and np.isfinite(change).all()):
        return "sent NaN or infinity, as when SGD diverges: lower client_rate, or scale the data"
    return None


def _report(number: int, faults: list[str], n_averaged: int) -> None:
    if faults and not n_averaged:
        listed = "".join(f"\n  {fault}" for fault in faults[:10])
        raise RoundError(f"round {number}: no client's reply was usable:{listed}")
    for fault in faults:
        warnings.warn(f"{fault}; it gets no weight in the round", ClientWarning, stacklevel=4)
