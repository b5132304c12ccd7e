"""A whole run: rounds, validation, checkpoints."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from time import monotonic
from typing import Any

import numpy as np

from fmlm import _checks
from fmlm.federated.engine import Engine, ThreadEngine
from fmlm.fedopt.checkpoint import Checkpoint
from fmlm.fedopt.client import Client, LocalClients, Model, check_model
from fmlm.fedopt.epochs import PoissonEpochs, epoch_request
from fmlm.fedopt.result import Result, Round
from fmlm.fedopt.rounds import Rounds, State
from fmlm.fedopt.server import FedAdam, FedAvg
from fmlm.fedopt.validation import shards, validated


def run(
    model: Model,
    clients: Mapping[Any, Any] | Engine,
    *,
    rounds: int,
    server: FedAvg | FedAdam | None = None,
    epochs: int | PoissonEpochs = 1,
    client_rate: float = 0.1,
    batch_size: int = 20,
    clients_per_round: int = 10,
    drop_rate: float = 0.0,
    validation: tuple[Any, Any] | None = None,
    validate_every: int = 1,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 10.0,
    context: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    timeout: float = 3600.0,
    callback: Callable[[Result], bool | None] | None = None,
) -> Result:
    """Train a model by rounds of local SGD and averaging.

    Each round samples clients uniformly without replacement. They train from the server's weights,
    and the server steps along the mean of their changes, weighted by their numbers of rows.

    Parameters
    ----------
    model : NetworkModel, TorchModel or another Model
    clients : mapping of label to (X, y), or Engine
        The rows of each client, or an engine whose sites are `Client` objects: `DaskClients`.
    rounds : int
        The round to end on, counting those in the checkpoint.
    server : FedAvg or FedAdam, default FedAvg()
    epochs : int or PoissonEpochs
        Passes that a client makes over its rows in a round.
    client_rate, batch_size
        Of the clients' SGD.
    clients_per_round : int
        All clients take part if there are no more than this.
    drop_rate : float
        The chance that a sampled client takes no part.
    validation : (X, y), optional
        Rows held by the server, scored every ``validate_every`` rounds and after the last.
    seed : int
        Decides the cohorts, the epochs, the order of rows and the model's own random draws.
    checkpoint : path, optional
        A file to resume from if it exists. It is written every ``checkpoint_seconds`` and whenever
        the run ends, by an error or Ctrl-C too. A run with other settings or rows is refused.
    context : mapping, optional
        More JSON values that must be the same to resume, such as a checksum of remote rows.
    n_jobs : int, optional
        Threads for clients in this process; every core by default. Results do not depend on it.
    timeout : float
        Seconds after which a client in this process counts as lost.
    callback : callable, optional
        Called with the `Result` so far after each round. Returning True ends the run.

    Raises
    ------
    RoundError
        If a client raises or is lost, or no reply of a round is usable. While other replies are,
        an unusable one (NaN, a wrong shape) is named in a `ClientWarning` and gets no weight.

    Examples
    --------
    >>> from fmlm import fedopt
    >>> X = np.linspace(-1, 1, 200)[:, None]
    >>> clients = {site: (X[site::4], X[site::4] ** 2) for site in range(4)}
    >>> result = fedopt.run(fedopt.NetworkModel((1, 8, 1)), clients, rounds=200, epochs=5)
    >>> result.history[-1].train_loss < 0.01
    True
    """
    rounds = _checks.integer("rounds", rounds)
    validate_every = _checks.integer("validate_every", validate_every)
    server = FedAvg() if server is None else server
    _check_types(model, clients, server)
    local = LocalClients(model, {} if isinstance(clients, Engine) else clients)
    if isinstance(clients, Engine):
        local.columns = getattr(clients, "columns", local.columns)
    holdout = None if validation is None else local.client("validation", validation)
    if holdout and not len(holdout.y):
        raise ValueError("validation has no rows")

    with ExitStack() as stack:
        threads, validator = (
            stack.enter_context(ThreadEngine(sites, n_jobs=n_jobs, timeout=timeout))
            for sites in (local, shards(holdout) if holdout else {})
        )
        plan = Rounds(
            clients if isinstance(clients, Engine) else threads,
            server,
            model.n_trained,
            _checks.integer("clients_per_round", clients_per_round),
            _checks.fraction("drop_rate", drop_rate),
            _checks.count("seed", seed),
            {
                "rate": _checks.positive("client_rate", client_rate),
                "batch_size": _checks.integer("batch_size", batch_size),
                **epoch_request(epochs),
            },
        )
        if not plan.labels:
            raise ValueError("there are no clients")

        state = State(0, model.initial_weights.copy(), {})
        history: list[Round] = []
        file = None
        if checkpoint is not None:
            settings = _settings(model, plan, local, holdout) | {"validate_every": validate_every}
            file = Checkpoint(checkpoint, {**settings, **(context or {})})
            state, history = _open(file, state, rounds)
            # `state` is only ever rebound to a finished round, so it is safe to save at any time.
            stack.callback(lambda: file.save(state, history))

        saved_at = monotonic()
        while state.round < rounds:
            following, record = plan.play(state)
            if holdout and record.round % validate_every == 0:
                record = validated(record, following.weights, validator)
            history.append(record)
            state = following
            if file and monotonic() - saved_at >= checkpoint_seconds:
                file.save(state, history)
                saved_at = monotonic()
            if callback and callback(Result(model, state.weights, history, local.columns[0])):
                break

        # This extra score stays out of the checkpoint: a resumed history equals an unbroken one.
        last = history[-1]
        if holdout and last.round % validate_every:
            last = validated(last, state.weights, validator)
        return Result(model, state.weights, [*history[:-1], last], local.columns[0])


def _check_types(model: Any, clients: Any, server: Any) -> None:
    check_model(model)
    if not isinstance(clients, Mapping | Engine):
        raise TypeError(
            f"clients must map labels to (X, y), or be an engine; got {type(clients).__name__}"
        )
    if not isinstance(server, FedAvg | FedAdam):
        raise TypeError(f"server must be FedAvg(...) or FedAdam(...), got {server!r}")


def _open(file: Checkpoint, initial: State, rounds: int) -> tuple[State, list[Round]]:
    if not file.path.exists():
        file.save(initial, [])  # a path that cannot be written fails before any work is done
    state, history = file.load()
    if state.round > rounds:
        raise ValueError(f"{file.path} is at round {state.round}, past the {rounds} asked for")
    return state, history


def _settings(
    model: Model, plan: Rounds, local: LocalClients, holdout: Client | None
) -> dict[str, Any]:
    """Everything that decides a run's results."""
    rows = map(local.__getitem__, plan.labels) if local and local.in_memory else ()
    return {
        "model": model.description,
        "server": repr(plan.server),
        "clients_per_round": plan.clients_per_round,
        "drop_rate": plan.drop_rate,
        "seed": plan.seed,
        **{f"client {name}": value for name, value in plan.training.items()},
        "the checksum of the clients": _checksum(rows, list(map(str, plan.labels))),
        "the checksum of the validation rows": _checksum([holdout]) if holdout else None,
    }


def _checksum(holders: Iterable[Client], labels: list[str] | None = None) -> str:
    digest = hashlib.sha256(repr(labels).encode())
    for holder in holders:
        for array in (holder.X, holder.y):
            digest.update(repr(array.shape).encode())
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
