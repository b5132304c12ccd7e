"""The engine that keeps sites on the workers of a Dask cluster."""

import math
import operator
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import CancelledError
from functools import cached_property, partial
from itertools import cycle
from time import monotonic, sleep
from typing import Any

import numpy as np

from fmlm import _checks
from fmlm._dask import is_partitioned, joined
from fmlm._extras import needs_extra
from fmlm.federated.engine import Failure, Message, Refusal, Replies

with needs_extra("dask"):
    from dask import is_dask_collection
    from distributed import Client, Future, KilledWorker, wait

# An array of this many bytes goes to the workers once, not inside each site's task.
_LARGE = 2**20
# Seconds that an exchange waits for a cluster without workers to get one.
_EMPTY_PATIENCE = 60.0
_POLL_SECONDS = 1.0


class DaskEngine:
    """Makes each site on a worker when it is first asked, and again if that worker dies.

    A site's source is a tuple of tables, each in this process or a future or a Dask collection; a
    future or a delayed value of such a tuple; or a function that returns one.
    """

    def __init__(
        self, client: Client, sources: Mapping[Any, Any], *, timeout: float, retries: int
    ) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"client must be a distributed.Client, got {type(client).__name__}")
        if not isinstance(sources, Mapping) or not sources:
            raise TypeError("expected a mapping of at least one label to (X, y) or a loader")
        self._client, self._sources = client, sources
        self._timeout = _checks.seconds("timeout", timeout)
        self._retries = _checks.count("retries", retries)
        self._sites: dict[Hashable, Future] = {}

    @property
    def labels(self) -> Sequence[Hashable]:
        return list(self._sources)

    def exchange(self, requests: Mapping[Any, Message]) -> Replies:
        for attempt in range(self._retries + 1):
            try:
                calls = deque(zip(requests, self._submit(requests), strict=True))
            except OSError as error:  # a worker died while it was being sent an array
                if attempt == self._retries:
                    failure = Failure(f"could not be reached: {error}", lost=True, error=error)
                    yield from ((label, failure) for label in requests)
                    return
                sleep(_POLL_SECONDS)
                continue
            try:
                while calls:
                    label, outcome = calls[0][0], self._await(calls[0][1])
                    if isinstance(outcome, Failure):
                        self._sites.pop(label, None)
                        if outcome.lost and outcome.error and attempt < self._retries:
                            break
                    calls.popleft()
                    yield label, outcome
            finally:
                if unfinished := [call for _, call in calls if not call.done()]:
                    self._client.cancel(unfinished)
            if not calls:
                return
            requests = {label: requests[label] for label, _ in calls}

    def _maker(self) -> Callable[[Any], Any]:
        """The function that a worker applies to a site's rows to get the site."""
        raise NotImplementedError

    def _arguments(self, label: Hashable) -> tuple[Any, ...]:
        """Those of the maker that follow the rows."""
        return ()

    def _caller(self, sites: int) -> Callable[[Any, Message], Message]:
        """The function with which a worker has one of so many sites answer."""
        return operator.call

    @cached_property
    def _make_site(self) -> Future:
        """The maker may hold a large model, so it goes to the cluster once for all sites."""
        return self._client.submit(operator.itemgetter(0), [self._maker()], pure=False)

    def _submit(self, requests: Mapping[Any, Message]) -> list[Future]:
        self._make([label for label in requests if not _usable(self._sites.get(label))])
        caller, placed = self._caller(len(requests)), {}
        tasks, large = [], []
        for request in requests.values():
            arrays = {name: value for name, value in request.items() if _is_large(value)}
            for array in arrays.values():
                if id(array) not in placed:
                    placed[id(array)] = self._scatter(array)
            large.append({name: placed[id(array)] for name, array in arrays.items()})
            # Inside a partial, Dask does not take a request's strings for keys of its own.
            small = {name: value for name, value in request.items() if name not in arrays}
            tasks.append(partial(_answer, caller, small))
        sites = [self._sites[label] for label in requests]
        return self._client.map(operator.call, tasks, sites, large, key="fmlm-answer", pure=False)

    def _make(self, labels: list[Hashable]) -> None:
        if not labels:
            return
        # In turn, and by threads, since Dask would put tasks that arrive one by one on one worker.
        # A paused worker would keep its rows waiting. Only the scheduler says which are running.
        running = self._client.sync(self._client.scheduler.ncores_running)
        threads = sorted((k, name) for name, count in running.items() for k in range(count))
        workers = [name for _, name in threads] or [None]
        first = len(self._sites) % len(workers)
        for label, worker in zip(labels, cycle(workers[first:] + workers[:first])):
            # Inside a partial, Dask leaves the arguments as they are.
            make = partial(_made, self._arguments(label))
            self._sites[label] = self._client.submit(
                make, self._make_site, self._rows(label, worker), pure=False
            )

    @cached_property
    def _computed(self) -> dict[int, Future]:
        """The sources' Dask collections by their ids, all from one graph: see ``_dask.py``."""
        sources = self._sources.values() if isinstance(self._sources, dict) else ()
        tables = [table for source in sources for table in _parts(source)]
        return self._compute(tables)

    def _compute(self, tables: Sequence[Any]) -> dict[int, Future]:
        lazy = {
            id(table): joined(table) if is_partitioned(table) else table
            for table in tables
            if is_dask_collection(table) and not isinstance(table, Future)
        }
        futures = self._client.compute(list(lazy.values()), optimize_graph=False) if lazy else []
        return dict(zip(lazy, futures, strict=True))

    def _rows(self, label: Hashable, worker: str | None) -> Any:
        source = self._sources[label]
        if callable(source) and not is_dask_collection(source):
            preferred = {"workers": [worker], "allow_other_workers": True} if worker else {}
            return self._client.submit(source, pure=False, **preferred)
        # A mapping that is not a dict may make its values when they are asked for.
        computed = self._computed or self._compute(_parts(source))
        tables = tuple(
            table
            if table is None or isinstance(table, Future)
            else computed.get(id(table)) or self._scatter(table, worker)
            for table in _parts(source)
        )
        return tables if isinstance(source, tuple | list) else tables[0]

    def _scatter(self, value: Any, worker: str | None = None) -> Future:
        patience = min(self._timeout, _EMPTY_PATIENCE)
        return self._client.scatter([value], worker, hash=False, timeout=patience)[0]

    def _await(self, call: Future) -> Message | Failure:
        started = staffed = monotonic()
        while (left := started + self._timeout - monotonic()) > 0:
            try:
                # Apart, because a timeout on the result would also cut its download short.
                wait(call, min(left, _POLL_SECONDS))
                return call.result(left if left < math.inf else None)
            except (CancelledError, KilledWorker) as error:
                return Failure(f"was lost with its worker: {error}", lost=True, error=error)
            except Refusal as error:
                return Failure(error.reason)
            except Exception as error:
                if call.status == "error" or not isinstance(error, TimeoutError):
                    return Failure(f"raised {type(error).__name__}: {error}", error=error)
            if self._client.nthreads():
                staffed = monotonic()
            if monotonic() - staffed >= _EMPTY_PATIENCE:
                return Failure("was lost: the cluster has no workers", lost=True)
        return Failure(f"did not answer within {self._timeout:g} s", lost=True)


def _made(arguments: tuple[Any, ...], maker: Callable[..., Any], rows: Any) -> Any:
    return maker(rows, *arguments)


def _parts(source: Any) -> Sequence[Any]:
    return source if isinstance(source, tuple | list) else [source]


def _usable(site: Future | None) -> bool:
    return site is not None and site.status not in ("cancelled", "error")


def _is_large(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.nbytes >= _LARGE


def _answer(caller: Callable[..., Message], small: Message, site: Any, large: Message) -> Message:
    return caller(site, {**small, **large})
