"""A site: a pure function of its rows and a request. ``docs/federation.md`` lists the fields."""

import json
import zlib
from dataclasses import replace
from functools import cached_property, partial
from logging import getLogger
from typing import Any, Self

import numpy as np

from fmlm import _core
from fmlm._dask import together
from fmlm._frames import has_text_names, text_names
from fmlm._tables import TableError, read_matrix, read_weights, require_rows
from fmlm._threads import thread_count
from fmlm.federated.engine import Message, Refusal
from fmlm.federated.limits import Limits
from fmlm.federated.privacy.guard import encode
from fmlm.federated.privacy.queries import QUERIES, add_up
from fmlm.federated.privacy.whitening import architecture_of
from fmlm.network import LOSSES, Architecture, Array, Scaling
from fmlm.sharing import Links
from fmlm.training.datasets import Dataset, solve_locally
from fmlm.training.sites import LocalRequest
from fmlm.training.summary import Inquiry

LOSS_SUMS = 5  # for each output, as in cpp/network/loss.hpp
_OBSERVATIONS = ("point_weights", "point_counts", "scatter", "repeats", "neighbour_error", "signal")


class FaultyRows(Refusal):
    """Its message may name a row."""


def needs_trust(what: str) -> str:
    return f"{what} cannot be private. The site's owner can allow it with trust_coordinator"


class Site:
    """One holder of rows, as an engine calls it: ``reply = site(request)``.

    Parameters
    ----------
    X, y : array-like or data frame
    sample_weight : array-like, optional
    limits : Limits, optional
        Where the rows belong to another organisation than the coordinator's. Without, the site
        sends exact sums.
    """

    def __init__(
        self, X: Any, y: Any, sample_weight: Any = None, *, limits: Limits | None = None
    ) -> None:
        if not isinstance(limits, Limits | None):
            raise TypeError(f"limits must be None or fmlm.federated.Limits(...), got {limits!r}")
        X, y, sample_weight = together(X, y, sample_weight)
        try:
            inputs, targets = read_matrix(X, "X", least_rows=0), read_matrix(y, "y", least_rows=0)
            require_rows(targets, "y", len(inputs))
            weights = read_weights(sample_weight, len(inputs))
        except TableError as error:
            raise FaultyRows(str(error)) from None
        self._tables = [inputs, targets] if weights is None else [inputs, targets, weights]
        self._names, self._text_names = {"X": text_names(X), "y": text_names(y)}, has_text_names(X)
        self._dataset = Dataset.weighted(inputs, targets, weights)
        self._limits = limits or Limits(0, 0, trust_coordinator=True)
        self._guard = self._limits.guard()
        if not self._guard:  # a refusal is an exact fact about the rows
            self._limits.check_columns(self._dataset, self._names)
        self._reordered: dict[bytes, Dataset] = {}

    @classmethod
    def holding(cls, rows: Any, limits: Limits | None = None) -> Self:
        """A site for what a loader returns."""
        if not isinstance(rows, tuple | list) or len(rows) not in (2, 3):
            raise Refusal(
                f"its rows must be (X, y) or (X, y, sample_weight), got a {type(rows).__name__}"
            )
        try:
            return cls(*rows, limits=limits)
        except FaultyRows as fault:
            if limits is None or limits.trust_coordinator:
                raise
            getLogger("fmlm").error("The site cannot use its rows: %s", fault)
        raise Refusal("it cannot use its rows; its own log has the details")

    @cached_property
    def checksum(self) -> int:
        return _checksum(self._tables)

    def __call__(self, request: Message, n_jobs: int | None = 1) -> Message:
        if request["task"] in QUERIES:
            return {"total": self._total(request, thread_count(n_jobs))}
        if request["task"] == "summary" and self._guard:
            return {**self._columns(), **self._guard.terms()}
        if request["task"] == "summary":
            return self._summary(
                Inquiry(
                    LOSSES[request.get("loss", "squared_error")],
                    request.get("observations", True),
                    request.get("tames", True),
                    threads=thread_count(n_jobs),
                )
            )
        if request["task"] not in ("sums", "steps"):
            raise Refusal(f"it knows no task {request['task']!r}")
        architecture, dataset, inputs, targets = self.admit(request)
        rows = dataset.rows(inputs, targets, request["weight_gain"])
        answer = _sums if request["task"] == "sums" else _steps
        with _core.Team(thread_count(n_jobs)) as team:
            return answer(architecture, rows, request, team)

    def __sizeof__(self) -> int:
        """Tells Dask what the site would cost to move."""
        return sum(table.nbytes for table in self._tables)

    def admit(self, request: Message) -> tuple[Architecture, Dataset, Scaling, Scaling]:
        """A request's network, the rows in its order of columns, and their scalings."""
        dataset = self.rows_for(request)
        architecture = architecture_of(request)
        self._limits.check_network(len(self._dataset), architecture.size)
        return (
            architecture,
            dataset,
            Scaling(request["input_center"], request["input_scale"]),
            Scaling(request["target_center"], request["target_scale"]),
        )

    def rows_for(self, request: Message) -> Dataset:
        """The rows in a request's order of columns, for an exact reply."""
        if self._guard:
            raise Refusal(needs_trust(f"the task {request['task']!r}"))
        if request["checksum"] != self.checksum:
            raise Refusal("its rows have changed since the fit began")
        return self._in_order(request, request["tames"])

    def _in_order(self, request: Message, tames: bool) -> Dataset:
        inputs, targets = request["input_order"], request["target_order"]
        key = inputs.tobytes() + targets.tobytes() + bytes([tames])
        if (dataset := self._reordered.get(key)) is None:
            own = self._tamed if tames else self._dataset
            dataset = replace(own, X=_ordered(own.X, inputs, "X"), y=_ordered(own.y, targets, "y"))
            self._reordered = {key: dataset}
        return dataset

    def _total(self, request: Message, threads: int) -> Array:
        """A sum of the private step. A site that trusts the coordinator adds no noise to it."""
        exact = partial(add_up, self._in_order(request, False), request, threads)
        if self._guard:
            return self._guard.release(request, exact)
        if "widths" in request:
            self._limits.check_network(len(self._dataset), architecture_of(request).size)
        return encode(exact())

    def _columns(self) -> Message:
        return {
            "inputs": self._dataset.X.shape[1],
            "targets": self._dataset.y.shape[1],
            "weighted": len(self._tables) == 3,
            "text_names": self._text_names,
            "input_names": json.dumps(self._names["X"]),
            "target_names": json.dumps(self._names["y"]),
        }

    @cached_property
    def _tamed(self) -> Dataset:
        return self._dataset.tamed()

    def _summary(self, inquiry: Inquiry) -> Message:
        if not len(self._dataset):
            return {"rows": 0}
        summary = (self._tamed if inquiry.tames else self._dataset).summarize(inquiry)
        return {
            **self._columns(),
            "rows": summary.rows,
            "checksum": self.checksum,
            "weight": summary.inputs.weight,
            "wholeness": summary.wholeness,
            **{name: getattr(summary.observations, name) for name in _OBSERVATIONS},
            "input_mean": summary.inputs.mean,
            "input_squares": summary.inputs.squares,
            "bulk_mean": summary.bulk.mean,
            "bulk_squares": summary.bulk.squares,
            "reach": summary.reach,
            "target_mean": summary.targets.mean,
            "target_squares": summary.targets.squares,
        }


def _checksum(tables: list[Array]) -> int:
    """A CRC-32 of the values, whatever their layout in memory."""
    running = 0
    for table in tables:
        step = max(2**16 // table.shape[1], 1)
        for first in range(0, len(table), step):
            running = zlib.crc32(table[first : first + step].tobytes(), running)
    return running


def _ordered(table: Array, order: Array, title: str) -> Array:
    own = np.arange(table.shape[1])
    if not np.array_equal(np.sort(order), own):
        raise Refusal(f"the request does not take each of {title}'s columns once")
    return table if np.array_equal(order, own) else table[:, order]


def _sums(
    architecture: Architecture, rows: _core.Rows, request: Message, team: _core.Team
) -> Message:
    """The sums at each of some points. Those that are not wanted, or overflow, are zero."""
    live = request["live"][None]
    sharing = Links(live, np.zeros_like(live), np.zeros(architecture.size)).core
    local = _core.LocalSums(architecture.core, LOSSES[request["loss"]].core, sharing, [rows], team)
    points, order = len(request["weights"]), int(live.sum())
    losses = np.zeros((points, LOSS_SUMS * architecture.outputs))
    gradients = np.zeros((points, architecture.size))
    curvatures = np.zeros((request["wants_curvature"].sum(), order * (order + 1) // 2))
    overflowed, unfilled = np.zeros(points, bool), iter(curvatures)
    for k in range(points):
        terms = _core.Terms(
            request["output_weights"][k, None], request["thresholds"][k, None], request["single"][k]
        )
        point, parts = _core.Request(request["weights"][k, None], terms), [losses[k], gradients[k]]
        if request["wants_gradient"]:
            losses[k], gradients[k] = (part[0] for part in local.evaluate(point))
        if request["wants_curvature"][k]:
            parts.append(next(unfilled))
            parts[-1][:] = local.curvature(point)[0]
        overflowed[k] = not all(np.isfinite(part).all() for part in parts)
        for part in parts if overflowed[k] else ():
            part[:] = 0
    return {
        "losses": losses,
        "gradients": gradients,
        "curvatures": curvatures,
        "overflowed": overflowed,
    }


def _steps(
    architecture: Architecture, rows: _core.Rows, request: Message, team: _core.Team
) -> Message:
    local = LocalRequest(
        Links(request["shared"], request["own"], request["base"]),
        request["weights"],
        request["penalties"],
        request["thresholds"],
        request["dampings"],
        request["single"],
        request["dual"],
        request["wants_determined"],
    )
    found = solve_locally(architecture, LOSSES[request["loss"]], rows, local, team)
    return {"steps": found.steps, "determined": found.determined, "single": found.float32}
